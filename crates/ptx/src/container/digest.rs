//! Hashes the cubin that was assembled from a PTX module, one function or variable at a time.
//!
//! Each section and symbol is attributed to the PTX name that it belongs to. Data that belongs to no PTX
//! name, or is not recognized, is included in the hash of every kernel. Digests are sums, so they do not
//! depend on the order of sections and symbols. Symbols are hashed by name, because their indices depend on
//! the other kernels.

use foldhash::{HashMap, HashSet};
use object::LittleEndian as LE;
use object::elf::{Rel64, Rela64, SHT_REL, SHT_RELA};

use super::cubin::{USER_CONSTANT_SECTION, is_variable_section};
use super::elf::{Elf, Section, Symbol};
use super::reader::{ByteReader, validate_size};
use crate::error::{ImageError, Result};
use crate::hash::{create_hasher, hash_bytes};

/// The constant bank that holds the addresses of global variables and imported functions.
const ADDRESS_TABLE: &str = ".nv.constant4";
const ATTRIBUTES_PREFIX: &str = ".nv.info.";
/// The format of an attribute that has a length and a payload.
const EIFMT_SVAL: u64 = 4;
/// The attributes that hold symbol indices: the parameter bank and the imported functions.
const SYMBOL_ATTRIBUTES: [u64; 2] = [0x0a, 0x0f];

/// A section whose name is one of these prefixes followed by a function name belongs to that function.
const FUNCTION_PREFIXES: [&str; 7] = [
    ".text.",
    ATTRIBUTES_PREFIX,
    ".nv.shared.",
    ".nv.local.",
    ".nv.constant0.",
    ".nv.constant2.",
    ".nv.capmerc.text.",
];
/// Prefixes of the sections with debug information, tool versions, or a second copy of the tables.
const IGNORED_PREFIXES: [&str; 4] = [".debug_", ".nv_debug", ".note.", ".nv.merc."];
/// Sections that only index or summarize the code.
const IGNORED_SECTIONS: [&str; 7] =
    [".shstrtab", ".strtab", ".symtab", ".nv.info", ".nv.callgraph", ".nv.prototype", ".nv.rel.action"];

#[derive(Debug, Default)]
pub(crate) struct CubinDigest {
    /// The hash of all data that belongs to no PTX name.
    common: u128,
    by_name: HashMap<String, ItemDigest>,
}

#[derive(Clone, Copy, Debug, Default)]
struct ItemDigest {
    /// The hash of a function's sections or of a variable's initial bytes, with their relocations.
    definition: u128,
    /// The hash of the constant bank offsets by which machine code refers to the item.
    location: u128,
}

impl CubinDigest {
    /// `names` are the functions and variables of the PTX. A file that cannot be parsed is hashed whole.
    pub fn new(cubin: &[u8], names: &HashSet<&str>) -> Self {
        let hash_parts = |elf: Elf<'_>| {
            let symbol_hashes = elf.symbols.iter().map(|symbol| hash_bytes(symbol.name.as_bytes())).collect();
            let by_name = names.iter().map(|name| (name.to_string(), ItemDigest::default())).collect();
            let digest = Self { common: 0, by_name };
            DigestBuilder { elf: &elf, symbol_hashes, digest, byte_budget: cubin.len() * 4 }.build().ok()
        };
        let digest = Elf::parse(cubin).ok().filter(|elf| !elf.sections.is_empty()).and_then(hash_parts);
        digest.unwrap_or_else(|| Self { common: hash_bytes(cubin), by_name: HashMap::default() })
    }

    /// Returns the hash of the machine code of a kernel that depends on the functions and variables in
    /// `names`.
    pub fn hash_kernel<'a>(&self, names: impl Iterator<Item = &'a str>) -> u128 {
        let items = names.filter_map(|name| self.by_name.get(name));
        items.fold(self.common, |sum, item| sum.wrapping_add(item.definition).wrapping_add(item.location))
    }

    /// Returns the hash of the initial bytes of the variable `name`.
    pub fn hash_variable(&self, name: &str) -> u128 {
        self.by_name.get(name).map_or(self.common, |item| item.definition)
    }

    fn add_definition(&mut self, name: &str, hash: u128) {
        let sum = self.by_name.get_mut(name).map_or(&mut self.common, |item| &mut item.definition);
        *sum = sum.wrapping_add(hash);
    }

    fn add_location(&mut self, name: &str, hash: u128) {
        let sum = self.by_name.get_mut(name).map_or(&mut self.common, |item| &mut item.location);
        *sum = sum.wrapping_add(hash);
    }
}

struct Relocation<'a> {
    offset: u64,
    symbol: &'a Symbol<'a>,
    /// The hash of the relocation type, the symbol name and the explicit addend.
    hash: u128,
}

struct DigestBuilder<'a> {
    elf: &'a Elf<'a>,
    symbol_hashes: Vec<u128>,
    digest: CubinDigest,
    /// The number of bytes that may still be read. The limit keeps the time linear when ranges overlap.
    byte_budget: usize,
}

impl<'a> DigestBuilder<'a> {
    fn build(mut self) -> Result<CubinDigest> {
        let elf = self.elf;
        let mut relocations = HashMap::<usize, Vec<_>>::default();
        let mut data_sections = Vec::new();
        for (index, section) in
            elf.sections.iter().enumerate().filter(|(_, section)| !is_ignored(&section.name))
        {
            if [SHT_REL, SHT_RELA].contains(&section.header.sh_type.get(LE)) {
                let entries = self.read_relocations(section)?;
                relocations.entry(section.header.sh_info.get(LE) as usize).or_default().extend(entries);
            } else {
                data_sections.push(index);
            }
        }
        relocations.values_mut().for_each(|entries| entries.sort_by_key(|entry| entry.offset));
        let get_relocations = |section| relocations.get(&section).map_or(&[][..], Vec::as_slice);

        for index in data_sections {
            let section = &elf.sections[index];
            if section.name == ADDRESS_TABLE {
                self.add_address_table(section, get_relocations(index))?;
            } else if !is_variable_section(&section.name) {
                self.add_section(section, get_relocations(index))?;
            }
        }
        for symbol in elf.symbols.iter().filter(|symbol| symbol.is_object()) {
            if let Some(section) =
                elf.sections.get(symbol.section_index).filter(|section| is_variable_section(&section.name))
            {
                self.add_variable(symbol, section, get_relocations(symbol.section_index))?;
            }
        }
        Ok(self.digest)
    }

    fn consume_budget(&mut self, byte_count: usize) -> Result<()> {
        let byte_budget = self.byte_budget.checked_sub(byte_count);
        self.byte_budget =
            byte_budget.ok_or_else(|| ImageError::damaged("the ELF sections or symbols overlap"))?;
        Ok(())
    }

    fn read_relocations(&mut self, section: &Section<'_>) -> Result<Vec<Relocation<'a>>> {
        let contents = self.elf.read_section(section)?;
        self.consume_budget(contents.0.len())?;
        let resolve_entry = |entry: Rela64<LE>, addend: &[u8]| {
            let is_mips64el = false;
            let index = entry.r_sym(LE, is_mips64el) as usize;
            let symbol = self.elf.symbols.get(index).ok_or_else(|| {
                ImageError::damaged(format!("an ELF relocation's symbol index {index} is out of range"))
            })?;
            let type_bytes = entry.r_type(LE, is_mips64el).0.to_le_bytes();
            let hash = hash_fields(&[&type_bytes, &self.symbol_hashes[index].to_le_bytes(), addend]);
            Ok(Relocation { offset: entry.r_offset.get(LE), symbol, hash })
        };
        if section.header.sh_type.get(LE) == SHT_RELA {
            let entries = contents.as_entries::<Rela64<LE>>().iter();
            entries.map(|entry| resolve_entry(*entry, &entry.r_addend.get(LE).to_le_bytes())).collect()
        } else {
            contents
                .as_entries::<Rel64<LE>>()
                .iter()
                .map(|entry| resolve_entry((*entry).into(), &[]))
                .collect()
        }
    }

    fn add_section(&mut self, section: &Section<'_>, relocations: &[Relocation<'_>]) -> Result<()> {
        let bytes = self.elf.read_section(section)?;
        self.consume_budget(bytes.0.len())?;
        let contents = if section.name.starts_with(ATTRIBUTES_PREFIX) {
            hash_attributes(bytes)?
        } else {
            hash_bytes(bytes.0)
        };
        let hash = hash_fields(&[
            section.name.as_bytes(),
            &validate_size(section.header.sh_size.get(LE))?.to_le_bytes(),
            &contents.to_le_bytes(),
            &hash_relocations(relocations, 0).to_le_bytes(),
        ]);
        let function = FUNCTION_PREFIXES.iter().find_map(|prefix| section.name.strip_prefix(prefix));
        self.digest.add_definition(function.unwrap_or_default(), hash);
        Ok(())
    }

    fn add_address_table(&mut self, section: &Section<'_>, relocations: &[Relocation<'_>]) -> Result<()> {
        let table = self.elf.read_section(section)?;
        for relocation in relocations {
            self.consume_budget(relocation.symbol.name.len())?;
            let implicit_addend = table.get_slice(relocation.offset as usize, 8)?.0;
            let hash = hash_fields(&[
                &relocation.offset.to_le_bytes(),
                &relocation.hash.to_le_bytes(),
                implicit_addend,
            ]);
            self.digest.add_location(&relocation.symbol.name, hash);
        }
        Ok(())
    }

    fn add_variable(
        &mut self,
        symbol: &Symbol<'_>,
        section: &Section<'_>,
        relocations: &[Relocation<'_>],
    ) -> Result<()> {
        let bytes = match self.elf.read_section(section)? {
            ByteReader([]) => &[][..],
            contents => contents.get_slice(symbol.value as usize, symbol.size as usize)?.0,
        };
        let count_before = |offset| relocations.partition_point(|relocation| relocation.offset < offset);
        let relocations =
            &relocations[count_before(symbol.value)..count_before(symbol.value.saturating_add(symbol.size))];
        self.consume_budget(bytes.len() + relocations.len())?;
        let (name, relocation_hash) = (symbol.name.as_bytes(), hash_relocations(relocations, symbol.value));
        let hash = hash_fields(&[name, &symbol.size.to_le_bytes(), bytes, &relocation_hash.to_le_bytes()]);
        self.digest.add_definition(&symbol.name, hash);
        if section.name == USER_CONSTANT_SECTION {
            self.digest.add_location(&symbol.name, hash_fields(&[name, &symbol.value.to_le_bytes()]));
        }
        Ok(())
    }
}

fn is_ignored(section_name: &str) -> bool {
    IGNORED_SECTIONS.contains(&section_name)
        || IGNORED_PREFIXES.iter().any(|prefix| section_name.starts_with(prefix))
}

fn hash_fields(fields: &[&[u8]]) -> u128 {
    let mut hasher = create_hasher();
    for field in fields {
        hasher.write(&field.len().to_le_bytes());
        hasher.write(field);
    }
    hasher.finish_128()
}

/// Hashes `relocations`, with their offsets taken relative to `base_offset`.
fn hash_relocations(relocations: &[Relocation<'_>], base_offset: u64) -> u128 {
    let hash_entry = |relocation: &Relocation<'_>| {
        hash_fields(&[&(relocation.offset - base_offset).to_le_bytes(), &relocation.hash.to_le_bytes()])
    };
    relocations.iter().map(hash_entry).fold(0, u128::wrapping_add)
}

/// Hashes a function's attribute records, except [`SYMBOL_ATTRIBUTES`].
fn hash_attributes(records: ByteReader<'_>) -> Result<u128> {
    let mut hasher = create_hasher();
    let mut offset = 0;
    while offset < records.0.len() {
        let header = records.get_slice(offset, 4)?;
        let len = 4 + if header.read_integer(0, 1)? == EIFMT_SVAL { header.read_size(2, 2)? } else { 0 };
        if !SYMBOL_ATTRIBUTES.contains(&header.read_integer(1, 1)?) {
            hasher.write(records.get_slice(offset, len)?.0);
        }
        offset += len;
    }
    Ok(hasher.finish_128())
}
