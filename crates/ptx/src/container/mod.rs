//! The container formats of module images: fatbins, cubins and plain PTX text.

mod call_graph;
pub(crate) mod cubin;
pub(crate) mod digest;
mod elf;
mod fatbin;
mod link_input;
mod linked;
mod reader;
mod recovery;
mod register_counts;

use std::borrow::Cow;

pub use fatbin::ADDED_PTX_MARKER;
use fatbin::Fatbin;
use foldhash::HashSet;
pub use link_input::{ImageLinker, InputFormat, LinkInputError};
use linked::LinkedImage;
pub use linked::{get_linked_fatbin, pack_linked_image};
use reader::ByteReader;
pub use recovery::{FindCompiledPtx, recover_ptx};
pub use register_counts::read_register_counts;

use crate::error::Result;
use crate::missing_ptx::MissingPtx;
use crate::syntax::{LinkedPtx, Module};

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
/// The magic and the version of a wrapper that lists the fatbins of relocatable objects.
const LINKED_WRAPPER_HEADER: [u8; 8] = (2 << 32 | u32::from_le_bytes(WRAPPER_MAGIC) as u64).to_le_bytes();

/// The code that a device would run.
pub(crate) enum Code<'a> {
    Ptx {
        text: Cow<'a, [u8]>,
        /// The machine code that was assembled from `text`, if the device runs that instead.
        cubin: Option<Cow<'a, [u8]>>,
        /// The names that belong to several symbols of `cubin`.
        ambiguous_names: HashSet<String>,
    },
    Cubin {
        file: Cow<'a, [u8]>,
        missing_ptx: MissingPtx,
    },
}

impl<'a> Code<'a> {
    fn from_text(text: Cow<'a, [u8]>, cubin: Option<Cow<'a, [u8]>>) -> Self {
        Self::Ptx { text, cubin, ambiguous_names: HashSet::default() }
    }

    fn from_linked(linked: LinkedPtx, cubin: Option<Cow<'a, [u8]>>) -> Self {
        Self::Ptx { text: linked.text.into_bytes().into(), cubin, ambiguous_names: linked.ambiguous_names }
    }
}

/// Returns the code in `image` that a device with `capability` would run.
pub(crate) fn select_code(image: &[u8], capability: u32) -> Result<Code<'_>> {
    if let Some(fatbins) = image.strip_prefix(&LINKED_WRAPPER_HEADER) {
        LinkedImage::parse(fatbins)?.select_code(capability)
    } else if image.starts_with(&fatbin::MAGIC) {
        Fatbin::parse(image)?.select_code(capability)
    } else if image.starts_with(&cubin::MAGIC) {
        Ok(Code::Cubin { file: image.into(), missing_ptx: MissingPtx::Cubin })
    } else {
        Ok(Code::from_text(image.into(), None))
    }
}

/// Returns the `.version` of the PTX that a device with `capability` would compile, even if the rest is invalid.
pub fn read_ptx_version(image: &[u8], capability: u32) -> Option<(u32, u32)> {
    let Ok(Code::Ptx { text, cubin: None, .. }) = select_code(image, capability) else { return None };
    Module::parse_version(&text).ok()
}

/// Returns the cubin in a fatbin or a linked image that a device with `capability` would run.
pub fn find_machine_code(image: &[u8], capability: u32) -> Option<Cow<'_, [u8]>> {
    let bytes = get_linked_fatbin(image).or(image.starts_with(&fatbin::MAGIC).then_some(image))?;
    Fatbin::parse(bytes).ok()?.find_cubin(capability)?.decompress().ok()
}

/// The size of a module image in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageSize {
    /// PTX text, which ends at the first NUL.
    Text,
    /// A cubin or a fatbin of this many bytes.
    Binary(usize),
    /// The CUDA runtime's fatbin wrapper.
    Wrapper {
        /// The offset in the wrapper of the pointer to the fatbin.
        pointer_offset: usize,
        /// For relocatable device code, the offset of a pointer to a null-terminated array of pointers, each to
        /// the fatbin of one object. See [`pack_linked_image`].
        objects_offset: Option<usize>,
    },
}

/// Finds the length of a module image given only a pointer to it.
///
/// `read(offset, len)` returns that range of the caller's memory. It is called only for ranges that earlier
/// reads have shown to be inside the image, so a short C string is never read past its end.
pub fn measure_image<'a>(read: &dyn Fn(usize, usize) -> &'a [u8]) -> ImageSize {
    let starts_with =
        |magic: [u8; 4]| magic.iter().enumerate().all(|(offset, byte)| read(offset, 1) == [*byte]);
    if starts_with(WRAPPER_MAGIC) {
        let is_linked = read(0, LINKED_WRAPPER_HEADER.len()) == LINKED_WRAPPER_HEADER;
        ImageSize::Wrapper { pointer_offset: 8, objects_offset: is_linked.then_some(16) }
    } else if starts_with(fatbin::MAGIC) {
        ImageSize::Binary(
            fatbin::get_file_size(ByteReader(read(0, fatbin::HEADER_SIZE))).unwrap_or(fatbin::HEADER_SIZE),
        )
    } else if starts_with(cubin::MAGIC) {
        ImageSize::Binary(cubin::get_file_size(read).unwrap_or(cubin::HEADER_SIZE))
    } else {
        ImageSize::Text
    }
}

/// Returns `cubin` without the bytes after its last table or section. A damaged file is returned whole.
pub fn trim_cubin(cubin: &[u8]) -> &[u8] {
    let read = |offset, len| ByteReader(cubin).get_slice(offset, len).map_or_default(|range| range.0);
    cubin::get_file_size(&read).ok().and_then(|len| cubin.get(..len)).unwrap_or(cubin)
}
