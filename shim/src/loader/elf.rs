//! Reads the ELF headers of the loaded files: their segments, dependencies and imports.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    ops::Range,
    slice,
};

use cutape_api::Library;

use super::libdl::get_address_info;

pub const PAGE_SIZE: usize = 4096;

const DT_NULL: usize = 0;
const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
/// The number of relative relocations at the start of `DT_RELA`.
const DT_RELACOUNT: usize = 0x6fff_fff9;
const DT_GNU_HASH: usize = 0x6fff_fef5;
/// `R_X86_64_64`, `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`, which each store the address of a symbol.
const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

/// `Elf64_Dyn`.
#[repr(C)]
struct DynamicEntry {
    tag: usize,
    value: usize,
}

/// A loaded file, as a possible importer of one library.
pub struct Importer {
    pub base: usize,
    /// The file's `DT_NEEDED` entry for that library.
    pub needed_soname: Option<CString>,
}

pub fn contains_bytes(haystack: &[u8], needle: &[u8]) -> bool {
    // SAFETY: each pointer is given with the length of its slice.
    !unsafe { libc::memmem(haystack.as_ptr().cast(), haystack.len(), needle.as_ptr().cast(), needle.len()) }
        .is_null()
}

pub fn get_file_name(path: &CStr) -> &[u8] {
    path.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}

/// Whether `path` is a copy of `library`. Python wheels rename the libraries that they bundle, as in
/// `libcudart-9335f6a2.so.12`.
pub fn is_file_of(library: Library, path: &CStr) -> bool {
    let suffix = get_file_name(path).strip_prefix(library.file_stem().trim_end_matches(".so").as_bytes());
    matches!(suffix, Some([b'.' | b'-', ..]))
}

/// Whether `address` is in a loaded file that is not a copy of `library`.
pub fn is_in_other_library(library: Library, address: usize) -> bool {
    get_address_info(address).is_some_and(|info| !is_file_of(library, &info.path))
}

/// Returns the file that contains `address`, with its dependency on `library`.
pub fn find_importer(address: usize, library: Library) -> Option<Importer> {
    find_in_files(&mut |file| {
        file.find_segment(address)?;
        Some(Importer { base: file.get_base(), needed_soname: file.find_needed_soname(library) })
    })
}

/// Returns the addresses of the loaded segment that contains `address`.
pub fn get_segment(address: usize) -> Option<Range<usize>> {
    find_in_files(&mut |file| file.find_segment(address))
}

/// Returns the `DT_NEEDED` entry for `library` of the first file that has one.
pub fn find_first_needed_soname(library: Library) -> Option<CString> {
    find_in_files(&mut |file| file.find_needed_soname(library))
}

/// The number of files that the loader has ever loaded.
pub fn get_load_count() -> u64 {
    find_in_files(&mut |file| Some(file.0.dlpi_adds)).unwrap_or(0)
}

/// A word that the loader fills with the address of another file's symbol.
pub struct Import {
    /// The path of the importing file, which is empty for the executable.
    pub path: CString,
    pub name: String,
    /// The address of the word.
    pub slot: usize,
    /// Whether the loader has write-protected the page of `slot`.
    pub is_read_only: bool,
}

/// The imports whose names satisfy `is_selected`, of all files that need `library`.
pub fn find_imports(library: Library, is_selected: impl Fn(&str) -> bool) -> Vec<Import> {
    let mut imports = Vec::new();
    find_in_files(&mut |file| {
        if file.find_needed_soname(library).is_some() {
            imports.extend(file.get_imports(&is_selected));
        }
        None::<()>
    });
    imports
}

/// Visits the files of the default namespace, in load order.
pub fn visit_loaded_files(mut visit: impl FnMut(&LoadedFile)) {
    find_in_files(&mut |file| {
        visit(&file);
        None::<()>
    });
}

/// A file that stays loaded for the lifetime `'a`.
pub struct LoadedFile<'a>(&'a libc::dl_phdr_info);

impl LoadedFile<'_> {
    pub fn get_base(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// Returns the path, which is empty for the executable.
    pub fn get_path(&self) -> &CStr {
        // SAFETY: the loader gives each file's name as a C string.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    pub fn is_executable(&self) -> bool {
        self.get_path().is_empty()
    }

    pub fn contains_address(&self, address: usize) -> bool {
        self.find_segment(address).is_some()
    }

    /// Returns the program headers, as they are stored in the file.
    pub fn get_header_bytes(&self) -> &[u8] {
        let headers = self.get_headers();
        // SAFETY: `Elf64_Phdr` has no padding.
        unsafe { slice::from_raw_parts(headers.as_ptr().cast(), size_of_val(headers)) }
    }

    /// Whether the dynamic symbol table has an undefined symbol called `name`. Unlike [`Self::has_import`], this
    /// usually reads no relocations, of which a large file has millions.
    pub fn has_undefined_symbol(&self, name: &CStr) -> bool {
        let find_symbol = || {
            let gnu_table = self.get_table_address(DT_GNU_HASH).map(|address| address as *const u32);
            let hash_table = gnu_table.or_else(|| Some(self.get_table_address(DT_HASH)? as *const u32))?;
            let symbols = self.get_table_address(DT_SYMTAB)? as *const libc::Elf64_Sym;
            let strings = self.get_table_address(DT_STRTAB)? as *const c_char;
            // SAFETY: the second word of `DT_HASH` is the symbol count, and that of `DT_GNU_HASH` is the count of
            // symbols that are not hashed. Each `st_name` is an offset in `strings`.
            unsafe {
                // If no symbol is hashed, GNU ld stores 1 in place of the count.
                if gnu_table.is_some() && hash_table.add(1).read() == 1 {
                    return self.has_import(name.to_str().ok()?).then_some(0);
                }
                // An undefined function is hashed only if an executable that is not position-independent takes its
                // address.
                let hashed_indices = gnu_table.map_or(0..0, |table| find_gnu_hash_chain(table, name));
                (0..hash_table.add(1).read() as usize).chain(hashed_indices).find(|index| {
                    let symbol = &*symbols.add(*index);
                    symbol.st_shndx == 0
                        && libc::strcmp(strings.add(symbol.st_name as usize), name.as_ptr()) == 0
                })
            }
        };
        find_symbol().is_some()
    }

    /// Iterates over the `DT_NEEDED` entries.
    pub fn get_dependencies(&self) -> impl Iterator<Item = &CStr> {
        // SAFETY: the value of each entry is an offset in the string table.
        self.get_dynamic_values(DT_NEEDED).filter_map(|offset| unsafe { self.get_string(offset) })
    }

    pub fn has_import(&self, name: &str) -> bool {
        self.get_imports(|import_name| import_name == name).next().is_some()
    }

    /// Whether a read-only segment contains `bytes`.
    pub fn contains_constant(&self, bytes: &[u8]) -> bool {
        let is_read_only = |header: &&libc::Elf64_Phdr| {
            header.p_type == libc::PT_LOAD && header.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
        };
        self.get_headers().iter().filter(is_read_only).any(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as *const u8;
            // SAFETY: the segment is mapped and readable.
            contains_bytes(unsafe { slice::from_raw_parts(start, header.p_filesz as usize) }, bytes)
        })
    }

    /// Iterates over the address ranges that hold the file's static variables.
    pub fn get_writable_segments(&self) -> impl Iterator<Item = Range<usize>> {
        let is_writable =
            |header: &&libc::Elf64_Phdr| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0;
        self.get_headers().iter().filter(is_writable).map(|header| self.get_address_range(header))
    }

    /// Returns the addresses of the file's thread-local variables for the calling thread, if they are allocated.
    pub fn get_thread_local_block(&self) -> Option<Range<usize>> {
        let (start, size) = (self.0.dlpi_tls_data as usize, self.get_segments(libc::PT_TLS).next()?.len());
        (start != 0).then(|| start..start + size)
    }

    fn get_address_range(&self, header: &libc::Elf64_Phdr) -> Range<usize> {
        let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    }

    fn get_headers(&self) -> &[libc::Elf64_Phdr] {
        // SAFETY: the loader gives `dlpi_phnum` headers.
        unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) }
    }

    /// Iterates over the address ranges of the segments of `segment_type`.
    fn get_segments(&self, segment_type: u32) -> impl Iterator<Item = Range<usize>> {
        let headers = self.get_headers().iter().filter(move |header| header.p_type == segment_type);
        headers.map(|header| self.get_address_range(header))
    }

    fn find_segment(&self, address: usize) -> Option<Range<usize>> {
        self.get_segments(libc::PT_LOAD).find(|segment| segment.contains(&address))
    }

    /// Iterates over the values of the dynamic section's entries that have `tag`.
    fn get_dynamic_values(&self, tag: usize) -> impl Iterator<Item = usize> {
        // SAFETY: a `PT_DYNAMIC` segment is a mapped array of entries.
        let get_entries = |segment: Range<usize>| unsafe {
            slice::from_raw_parts(
                segment.start as *const DynamicEntry,
                segment.len() / size_of::<DynamicEntry>(),
            )
        };
        let entries = self.get_segments(libc::PT_DYNAMIC).flat_map(get_entries);
        entries
            .take_while(|entry| entry.tag != DT_NULL)
            .filter(move |entry| entry.tag == tag)
            .map(|entry| entry.value)
    }

    fn get_table_address(&self, tag: usize) -> Option<usize> {
        // The loader has added the base to the value, unless the dynamic section is read-only.
        let (value, base) = (self.get_dynamic_values(tag).next()?, self.0.dlpi_addr as usize);
        Some(if value < base { value + base } else { value })
    }

    /// # Safety
    /// `offset` must be the offset of a string in this file's string table.
    unsafe fn get_string(&self, offset: usize) -> Option<&CStr> {
        // SAFETY: by this function's contract.
        Some(unsafe { CStr::from_ptr((self.get_table_address(DT_STRTAB)? + offset) as *const c_char) })
    }

    fn find_needed_soname(&self, library: Library) -> Option<CString> {
        self.get_dependencies().find(|name| is_file_of(library, name)).map(Into::into)
    }

    /// Omits the leading relative relocations, which are most of a large file's and refer to no symbol.
    fn get_relocations(&self) -> impl Iterator<Item = &libc::Elf64_Rela> {
        let get_table = |(address_tag, size_tag, skip_count)| -> Option<&[libc::Elf64_Rela]> {
            let count = self.get_dynamic_values(size_tag).next()? / size_of::<libc::Elf64_Rela>();
            // SAFETY: the dynamic section gives the address and the size of this mapped table.
            unsafe { slice::from_raw_parts(self.get_table_address(address_tag)? as *const _, count) }
                .get(skip_count..)
        };
        let relative_count = self.get_dynamic_values(DT_RELACOUNT).next().unwrap_or(0);
        [(DT_RELA, DT_RELASZ, relative_count), (DT_JMPREL, DT_PLTRELSZ, 0)]
            .into_iter()
            .filter_map(get_table)
            .flatten()
    }

    /// Iterates over the imports whose names satisfy `is_selected`.
    pub fn get_imports(&self, is_selected: impl Fn(&str) -> bool) -> impl Iterator<Item = Import> {
        // SAFETY: each relocation is this file's.
        self.get_relocations()
            .filter_map(move |relocation| unsafe { self.get_import(relocation, &is_selected) })
    }

    /// # Safety
    /// `relocation` must be one of this file's relocations.
    unsafe fn get_import(
        &self,
        relocation: &libc::Elf64_Rela,
        is_selected: impl Fn(&str) -> bool,
    ) -> Option<Import> {
        let slot = self.0.dlpi_addr.wrapping_add(relocation.r_offset) as usize;
        let is_address =
            ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32)) && relocation.r_addend == 0;
        (is_address && slot.is_multiple_of(8)).then_some(())?;
        let symbols = self.get_table_address(DT_SYMTAB)? as *const libc::Elf64_Sym;
        // SAFETY: the high half of `r_info` is an index into the symbol table.
        let symbol = unsafe { &*symbols.add((relocation.r_info >> 32) as usize) };
        let is_undefined = symbol.st_shndx == 0;
        // SAFETY: `st_name` is an offset in the string table.
        let name =
            is_undefined.then(|| unsafe { self.get_string(symbol.st_name as usize) })??.to_str().ok()?;
        // The loader rounds both ends of a `PT_GNU_RELRO` segment down to a page.
        let protects_slot =
            |segment: Range<usize>| (segment.start..segment.end / PAGE_SIZE * PAGE_SIZE).contains(&slot);
        is_selected(name).then(|| Import {
            path: self.get_path().into(),
            name: name.into(),
            slot,
            is_read_only: self.get_segments(libc::PT_GNU_RELRO).any(protects_slot),
        })
    }
}

/// Returns the indices of the dynamic symbols that are in the same bucket as `name`.
///
/// # Safety
/// `table` must be the `DT_GNU_HASH` table of a loaded file.
unsafe fn find_gnu_hash_chain(table: *const u32, name: &CStr) -> Range<usize> {
    let hash = name
        .to_bytes()
        .iter()
        .fold(5381_u32, |hash, byte| hash.wrapping_mul(33).wrapping_add((*byte).into()));
    // SAFETY: the table has a header of 4 words, a Bloom filter of 64-bit words, the buckets, and one word for each
    // hashed symbol, whose lowest bit marks the end of a chain.
    unsafe {
        let [bucket_count, first_hashed_index, filter_len, _] =
            table.cast::<[u32; 4]>().read().map(|word| word as usize);
        let buckets = table.add(4 + 2 * filter_len);
        let start =
            (hash as usize).checked_rem(bucket_count).map_or(0, |bucket| buckets.add(bucket).read() as usize);
        if start == 0 {
            return 0..0;
        }
        let is_last = |index: &usize| buckets.add(bucket_count + index - first_hashed_index).read() & 1 == 1;
        start..(start..).find(is_last).map_or(start, |last_index| last_index + 1)
    }
}

/// Calls `select` for each loaded file, and returns its first result that is `Some`.
pub fn find_in_files<T>(select: &mut dyn FnMut(LoadedFile) -> Option<T>) -> Option<T> {
    type Search<'a, T> = (&'a mut dyn FnMut(LoadedFile) -> Option<T>, Option<T>);

    unsafe extern "C" fn visit<T>(file: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid file description, and the `search` that it was given below.
        let (file, (select, result)) = unsafe { (&*file, &mut *search.cast::<Search<T>>()) };
        *result = select(LoadedFile(file));
        result.is_some().into()
    }

    let mut search: Search<T> = (select, None);
    // SAFETY: `visit` takes this search, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit::<T>), (&raw mut search).cast()) };
    search.1
}
