//! Why an image has only machine code, and how to build it with PTX.

use std::fmt;

/// An architecture that code is compiled for. Among those that a device can run, the driver prefers the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// The number in `sm_90`.
    pub arch: u32,
    pub scope: TargetScope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetScope {
    Portable,
    /// A target such as `sm_100f`, which runs within one major version.
    Family,
    /// A target such as `sm_90a`, which runs on exactly one architecture.
    Architecture,
}

impl Target {
    /// Parses the part after `sm_` or `compute_`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (number, scope) = match (text.strip_suffix('a'), text.strip_suffix('f')) {
            (Some(number), _) => (number, TargetScope::Architecture),
            (_, Some(number)) => (number, TargetScope::Family),
            _ => (text, TargetScope::Portable),
        };
        Some(Self { arch: number.parse().ok()?, scope })
    }
}

/// Displays the part after `sm_` or `compute_`.
impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.scope {
            TargetScope::Portable => "",
            TargetScope::Family => "f",
            TargetScope::Architecture => "a",
        };
        write!(formatter, "{}{suffix}", self.arch)
    }
}

const REBUILD_HELP: &str = "or rebuild under `cutape emulate`, which keeps the PTX (first delete the old objects, \
    as with `cargo clean -p CRATE`)";

/// The way in which an image with no usable PTX was made. Each message ends with the fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MissingPtx {
    #[error(
        "the image is a cubin with no PTX; add `-lineinfo` to the options of nvcc, ptxas, NVRTC or nvJitLink, which \
        embeds the PTX (for Triton, unset TRITON_DISABLE_LINE_INFO), or load the PTX in place of the cubin; if the \
        program caches what it compiles, clear that cache"
    )]
    Cubin,
    #[error(
        "the fatbin has machine code for sm_{0}, and no PTX for that target; add \
        `-gencode arch=compute_{0},code=compute_{0}` to nvcc (in CMake, add {0}-virtual to CUDA_ARCHITECTURES), \
        {REBUILD_HELP}"
    )]
    Fatbin(Target),
    #[error(
        "the image is linked from relocatable objects, and one has no PTX for sm_{0}; add \
        `-gencode arch=compute_{0},code=compute_{0}` to each nvcc command that compiles an object, {REBUILD_HELP}"
    )]
    Object(Target),
    #[error(
        "the image is linked with link-time optimization, and an object has LTO IR and no PTX for sm_{0}; add \
        `-gencode arch=compute_{0},code=compute_{0}` to each nvcc command that compiles an object, or remove `-dlto`"
    )]
    LtoObject(Target),
}
