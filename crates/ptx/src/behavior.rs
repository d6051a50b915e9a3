//! Properties of a kernel's execution other than its write set. The analysis is conservative: a property that
//! says "may" can be a false positive. Every property includes the kernel's callees.

/// Whether a kernel may observe global memory that changes while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Polling {
    Never,
    /// The kernel uses the result of a global atomic, has global loads with a fence or with `.cg`, or cannot
    /// be analyzed.
    Possible,
    /// A `.volatile`, `.relaxed`, `.acquire`, `.mmio` or `.cv` load may access global memory.
    Explicit,
}

/// An 8-byte word of a kernel parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ParamWord {
    /// An index into [`Kernel::params`](crate::Kernel::params).
    pub param_index: usize,
    /// An index into [`Param::word_uses`](crate::Param::word_uses).
    pub word_index: usize,
}

/// The default value describes a kernel whose code is unknown: the worst case, except that `may_print` is
/// false.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Behavior {
    pub polling: Polling,
    /// The kernel may call `vprintf`. The message of a failed assertion is not included.
    pub may_print: bool,
    /// Equal inputs may give different results: the kernel reads a timer or a scheduling register, polls,
    /// allocates, or has an order-dependent atomic. Data races between plain accesses are not detected.
    pub is_nondeterministic: bool,
    /// The kernel's result may depend on `CU_LIMIT_STACK_SIZE`: it has recursion, an indirect call or
    /// `alloca`.
    pub has_dynamic_stack: bool,
    /// The base address of a global access may be a value loaded from global memory. A loaded index that is
    /// scaled, or is narrower than 64 bits, is not a base address.
    pub dereferences_loaded_pointer: bool,
    /// The sorted parameter words that may be stored or be the base address of a global access. `None` means
    /// all.
    pub address_words: Option<Vec<ParamWord>>,
}

impl Default for Behavior {
    fn default() -> Self {
        Self {
            polling: Polling::Possible,
            may_print: false,
            is_nondeterministic: true,
            has_dynamic_stack: true,
            dereferences_loaded_pointer: true,
            address_words: None,
        }
    }
}
