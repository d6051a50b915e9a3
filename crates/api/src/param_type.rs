//! The C type, direction and length of a parameter.

use crate::{Enum, HandleKind, Scope};

/// A parameter of a function, or a field of a struct. Its *siblings* are the other parameters or fields.
#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub ty: ParamType,
}

/// The type of a parameter or a field. `Unsigned`, `Signed` and `Float` hold their size in bytes.
#[derive(Clone, Copy, Debug)]
pub enum ParamType {
    Unsigned(u8),
    Signed(u8),
    Float(u8),
    Enum(&'static Enum),
    /// An existing handle. If an output has no [`HandleId`](crate::HandleId) yet, decoding assigns one.
    Handle(HandleKind),
    /// A handle that the call creates.
    New(HandleKind),
    /// An address in an allocation that CUDA manages.
    Pointer(Access),
    /// An address at which the call creates an allocation.
    NewMemory(Len),
    /// The host operand of a copy, in pinned, managed or pageable memory.
    Buffer(Len),
    /// An operand of a copy whose address determines whether it is host or device memory.
    Unified(Len),
    /// Host memory that a library kernel fills before the call returns.
    HostOutput(Len),
    /// A pointer that is never dereferenced, as its target is irrelevant or has an unknown layout.
    Opaque,
    /// Bytes to skip, with their alignment.
    Padding {
        size: u16,
        align: u8,
    },

    /// A pointer to a value that the call reads.
    In(&'static ParamType),
    /// A pointer to a value that the call writes.
    Out(&'static ParamType),
    /// A pointer to a value that the call reads and writes.
    InOut(&'static ParamType),
    /// A pointer to memory that the library owns.
    LibraryOwned(&'static ParamType),

    /// A pointer to a short C string.
    Text,
    /// A pointer to a C string of any length.
    Source,
    /// A pointer to a module image, whose contents determine its length.
    Image,
    /// The path of a module image. It decodes as a struct of the path and the file's contents.
    ImageFile,
    /// A kernel's arguments, from this `void**` or else from the `extra` parameter.
    KernelArgs,
    /// A callback that maps a block size to bytes of shared memory. It decodes as its result for each of
    /// [`get_candidate_block_sizes`].
    SharedMemoryFunction,

    /// A buffer for a C string.
    Chars(Len),
    /// Untyped bytes that may hold addresses.
    Bytes(Len),
    /// Untyped bytes that hold no address.
    PlainBytes(Len),
    List(&'static ParamType, Len),
    Struct(&'static [Param]),
    /// A union, or a pointer whose use depends on another argument.
    Choice {
        size: u16,
        select: fn(&Scope) -> &'static ParamType,
    },
    /// A pointer that the library takes as host or device memory, depending on an attribute of a handle.
    /// `is_on_host` returns `None` if the handle is unknown.
    HostOrDevice {
        is_on_host: fn(&Scope) -> Option<bool>,
        host: &'static ParamType,
        device: Access,
    },
}

/// How a library kernel accesses the memory that a pointer refers to.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Read,
    /// The kernel may read and write anywhere in the allocation.
    Write,
    /// As `Write`, and the kernel may also write through the pointers stored in the allocation.
    WriteIndirect,
    /// The kernel overwrites this many bytes without reading them.
    Overwrite(Len),
}

/// A length, in elements for a list and otherwise in bytes.
#[derive(Clone, Copy, Debug)]
pub enum Len {
    Fixed(u64),
    /// The value of the named sibling parameter.
    Of(&'static str),
    Computed(fn(&Scope) -> u64),
    /// The output of the named query function, called with this call's first argument.
    Queried(&'static str),
}

/// Returns the block sizes that `cuOccupancyMaxPotentialBlockSize` tries. A `limit` of 0 means no limit.
pub fn get_candidate_block_sizes(limit: u64) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
    let max_size = if (1..1024).contains(&limit) { limit } else { 1024 };
    (0..max_size.div_ceil(32) as u32).map(move |warp_index| max_size.min(u64::from(warp_index + 1) * 32))
}

impl Len {
    /// Returns 0 for `Queried`, as only the shim can call the query function.
    pub fn evaluate(&self, scope: &Scope) -> u64 {
        match *self {
            Self::Fixed(len) => len,
            Self::Of(name) => scope.get_int(name),
            Self::Computed(compute) => compute(scope),
            Self::Queried(_) => 0,
        }
    }

    fn get_fixed_or_zero(self) -> usize {
        if let Self::Fixed(len) = self { len as usize } else { 0 }
    }
}

impl ParamType {
    /// Whether a value of this type decodes without its siblings, so that they may depend on it.
    #[inline]
    pub fn is_self_contained(&self) -> bool {
        let value_type = if let Self::Out(inner) | Self::InOut(inner) = self { inner } else { self };
        matches!(
            value_type,
            Self::Unsigned(_) | Self::Signed(_) | Self::Enum(_) | Self::Handle(_) | Self::Opaque
        )
    }

    /// Returns the indices of `params`, with the self-contained parameters first.
    pub fn get_decoding_order(params: &[Param]) -> impl Iterator<Item = usize> {
        let select_indices = move |expected| {
            (0..params.len()).filter(move |index| params[*index].ty.is_self_contained() == expected)
        };
        select_indices(true).chain(select_indices(false))
    }

    /// Returns the size and the alignment of the C type. Contents of variable length have size 0.
    pub fn get_layout(&self) -> (usize, usize) {
        match *self {
            Self::Unsigned(size) | Self::Signed(size) | Self::Float(size) => (size.into(), size.into()),
            Self::Enum(_) => (4, 4),
            Self::Handle(kind) | Self::New(kind) => (kind.repr().width, kind.repr().width),
            Self::Padding { size, align } => (size.into(), align.into()),
            Self::Choice { size, .. } => (size.into(), usize::from(size).min(8)),
            Self::Chars(len) | Self::Bytes(len) | Self::PlainBytes(len) => (len.get_fixed_or_zero(), 1),
            Self::List(element, len) => {
                let (size, align) = element.get_layout();
                (size * len.get_fixed_or_zero(), align)
            }
            Self::Struct(fields) => {
                let align = fields.iter().map(|field| field.ty.get_layout().1).max().unwrap_or(1);
                let end = Self::get_field_offsets(fields)
                    .last()
                    .map_or(0, |(offset, field)| offset + field.ty.get_layout().0);
                (end.next_multiple_of(align), align)
            }
            _ => (8, 8),
        }
    }

    /// Returns each of `fields` with its offset in the C struct.
    pub fn get_field_offsets(fields: &[Param]) -> impl Iterator<Item = (usize, &Param)> {
        fields.iter().scan(0_usize, |end, field| {
            let (size, align) = field.ty.get_layout();
            let offset = end.next_multiple_of(align);
            *end = offset + size;
            Some((offset, field))
        })
    }

    /// Returns the type of the decoded value, by dereferencing pointers and resolving unions.
    #[inline]
    pub fn get_value_type(&'static self, scope: &Scope) -> &'static ParamType {
        match *self {
            Self::Unsigned(_) | Self::Signed(_) | Self::Handle(_) | Self::Pointer(_) => self,
            _ => self.resolve_indirection(scope),
        }
    }

    fn resolve_indirection(&'static self, scope: &Scope) -> &'static ParamType {
        match *self {
            Self::In(inner) | Self::Out(inner) | Self::InOut(inner) | Self::LibraryOwned(inner) => {
                inner.get_value_type(scope)
            }
            Self::HostOrDevice { host, .. } => host.get_value_type(scope),
            Self::Choice { select, .. } => select(scope).get_value_type(scope),
            Self::ImageFile => &Self::Struct(&[
                Param { name: "path", ty: Self::Text },
                Param { name: "image", ty: Self::Image },
            ]),
            Self::KernelArgs => &Self::List(&Self::Bytes(Len::Fixed(0)), Len::Fixed(0)),
            Self::SharedMemoryFunction => &Self::List(&Self::Unsigned(8), Len::Fixed(0)),
            _ => self,
        }
    }

    /// Whether the call only writes this parameter.
    #[inline]
    pub fn is_output(&self) -> bool {
        matches!(self, Self::Out(_))
    }
}
