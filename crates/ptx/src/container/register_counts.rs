//! The number of registers that each kernel of a cubin uses.
//!
//! The section `.nv.info` is a list of attributes. Each has a format byte, an ID byte and a 16-bit field. In the
//! format [`FORMAT_SIZED`], that field is the size of the value that follows.

use std::borrow::Cow;

use super::elf::Elf;
use super::{cubin, find_machine_code};
use crate::error::Result;

const FORMAT_SIZED: u64 = 4;
/// The value of this attribute is a function's symbol index and its register count, each of 32 bits.
const ATTRIBUTE_REGISTER_COUNT: u64 = 0x2f;

/// Returns the name and the registers per thread of each function in the machine code that a device with `capability`
/// would run. The result is empty if `image` has no such code, or is damaged.
pub fn read_register_counts(image: &[u8], capability: u32) -> Vec<(String, u32)> {
    let cubin = if image.starts_with(&cubin::MAGIC) {
        Some(Cow::Borrowed(image))
    } else {
        find_machine_code(image, capability)
    };
    cubin.and_then(|cubin| read_attributes(&cubin).ok()).unwrap_or_default()
}

fn read_attributes(cubin: &[u8]) -> Result<Vec<(String, u32)>> {
    let elf = Elf::parse(cubin)?;
    let mut counts = Vec::new();
    let Some(section) = elf.sections.iter().find(|section| section.name == ".nv.info") else {
        return Ok(counts);
    };
    let (attributes, mut offset) = (elf.read_section(section)?, 0);
    while offset < attributes.0.len() {
        let is_sized = attributes.read_integer(offset, 1)? == FORMAT_SIZED;
        let value = attributes
            .get_slice(offset + 4, if is_sized { attributes.read_size(offset + 2, 2)? } else { 0 })?;
        if attributes.read_integer(offset + 1, 1)? == ATTRIBUTE_REGISTER_COUNT
            && let Some(symbol) = elf.symbols.get(value.read_size(0, 4)?)
        {
            counts.push((symbol.name.to_string(), value.read_integer(4, 4)? as u32));
        }
        offset += 4 + value.0.len();
    }
    Ok(counts)
}
