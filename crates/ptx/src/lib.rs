//! Parses CUDA module images, and analyzes which memory their kernels can access.
//!
//! [`Image`] takes PTX, a cubin or a fatbin, and returns a [`Kernel`] for each entry point: which parameter
//! bytes the kernel reads, which pointers it may write through, and which variables it references. Machine code
//! is not decoded, so the worst case is assumed for it. [`syntax`] has the parsed PTX.
//!
//! ```
//! let ptx = b".version 8.0 .target sm_80 .address_size 64
//!     .visible .entry copy(.param .u64 from, .param .u64 to) {
//!         .reg .u64 a, b; .reg .u32 value;
//!         ld.param.u64 a, [from]; ld.global.u32 value, [a];
//!         ld.param.u64 b, [to];   st.global.u32 [b], value;
//!     }";
//! let kernel = cutape_ptx::Image::parse(ptx[..].into(), 90)?.get_kernel("copy")?;
//! let written = kernel.params.iter().flatten().map(|param| param.word_uses[0].is_written_through);
//! assert!(written.eq([false, true]));
//! # Ok::<(), cutape_ptx::ImageError>(())
//! ```
//!
//! Time and memory are linear in the input. An image beyond one of these limits is an error:
//!
//! | Quantity | Limit |
//! | --- | --- |
//! | PTX text | 2 GiB |
//! | A fatbin entry, decompressed | 1 GiB |
//! | Initial values of a module | 256 MiB |
//! | Parameters of a kernel | 64 KiB |
//! | Nested blocks | 256 |
//! | Nested expressions and operands | 64 |
//! | Dimensions of an array | 16 |

#![forbid(unsafe_code)]

mod address_flow;
mod analysis;
mod behavior;
mod container;
mod error;
mod hash;
mod image;
pub mod memory;
mod metadata;
mod missing_ptx;
mod register_pressure;
pub mod syntax;
pub mod tensor_map;
pub mod validation;

pub use address_flow::{AllocationFlow, PointerBinding, PointerSource, PointerTable, StoredContent};
pub use behavior::{Behavior, ParamWord, Polling};
pub use container::{
    ADDED_PTX_MARKER, FindCompiledPtx, ImageLinker, ImageSize, InputFormat, LinkInputError,
    find_machine_code, get_linked_fatbin, measure_image, pack_linked_image, read_ptx_version,
    read_register_counts, recover_ptx, trim_cubin,
};
pub use error::ImageError;
pub use image::{Image, KernelSource};
pub use metadata::{InitialPointer, InitialValue, Kernel, Param, PointerUse, Variable, VariableUse};
pub use missing_ptx::{MissingPtx, Target, TargetScope};
pub use register_pressure::estimate_register_pressure;
