//! The metadata of an image's kernels and variables. The analysis is conservative: a property that says "may"
//! can be a false positive.

use std::ops::Range;

use crate::behavior::Behavior;
use crate::syntax::ClusterDirectives;

/// A `.global` or `.const` variable, declared at module scope or inside a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub size: u64,
    pub is_constant: bool,
    pub is_managed: bool,
    /// The hash of the declaration and initializer, and of the variable's bytes in a cubin that the device
    /// runs in place of the PTX. For an image without PTX, the hash of the whole image and `name`.
    pub fingerprint: u128,
    /// `None` for machine code, and if the initializer has a value that only the driver can compute.
    pub initial_value: Option<InitialValue>,
}

/// The contents of a variable when its module has just been loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InitialValue {
    /// The leading bytes of the variable. The remaining bytes are zero.
    pub bytes: Vec<u8>,
    pub pointers: Vec<InitialPointer>,
}

/// A pointer in an initial value: the eight bytes at `position` are the address of byte `offset` of
/// `variable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InitialPointer {
    pub position: u64,
    /// An index into [`Image::variables`](crate::Image::variables).
    pub variable: usize,
    /// A two's complement offset. It may be negative, so it must be added with wrapping.
    pub offset: u64,
}

/// The state that a launch of one kernel can depend on and modify.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    pub name: String,
    /// For PTX, the hash of `.version`, `.target` and the tokens of this kernel, its transitive callees and
    /// the variables that they reference. Comments, white space and debug information are excluded. If the
    /// device runs a cubin in place of the PTX, their machine code is included. For an image without PTX, the
    /// hash of the whole image and `name`.
    pub fingerprint: u128,
    /// `None` for machine code.
    pub params: Option<Vec<Param>>,
    /// The variables that the kernel or its callees reference, and those that their initializers point to.
    /// The order depends only on the inputs of `fingerprint`. For machine code, all variables of the image.
    pub variables: Vec<VariableUse>,
    /// Integer literals that may be device addresses, which some code generators embed in PTX. The caller
    /// must treat each valid address as reachable. `writes_through_loaded_pointer` and `stores_loaded_value`
    /// describe how the kernel uses them.
    pub literal_addresses: Vec<u64>,
    /// The kernel may write through an address that was loaded from memory, or whose origin is unknown.
    pub writes_through_loaded_pointer: bool,
    /// The kernel may store a value loaded from memory into memory that outlives the launch, and so copy
    /// pointers.
    pub stores_loaded_value: bool,
    /// The kernel may use state that outlives a launch and is not a variable, such as the device heap.
    pub has_hidden_state: bool,
    pub behavior: Behavior,
    /// The size in bytes of the static shared memory that the kernel and its callees declare or reference.
    pub static_shared_size: Option<u64>,
    /// The size in bytes, per thread, of the local memory that the kernel and its callees declare.
    pub local_size: Option<u64>,
    /// The block dimensions in the `.maxntid` directive.
    pub max_threads: Option<[u32; 3]>,
    /// The block dimensions in the `.reqntid` directive.
    pub required_threads: Option<[u32; 3]>,
    pub cluster: ClusterDirectives,
}

/// One kernel parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    pub offset: u32,
    pub size: u32,
    /// The sorted, merged byte ranges that may be loaded. They cover the whole parameter if its address is
    /// taken.
    pub read_ranges: Vec<Range<u32>>,
    /// The use of each 8-byte word, counted from the start of the parameter.
    pub word_uses: Vec<PointerUse>,
}

/// How a kernel uses the address of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VariableUse {
    /// An index into [`Image::variables`](crate::Image::variables).
    pub index: usize,
    pub usage: PointerUse,
}

/// The uses that a kernel may make of a value that could be an address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PointerUse {
    /// The address of a store or an atomic may derive from the value.
    pub is_written_through: bool,
    /// The value, or one derived from it, may be stored to memory that outlives the launch.
    pub is_stored: bool,
}

impl PointerUse {
    /// The worst case, which is assumed for code that cannot be analyzed.
    pub const ANY: Self = Self { is_written_through: true, is_stored: true };
}
