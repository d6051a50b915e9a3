//! The driver functions whose behaviour depends on the size of an allocation.

use cutape_api::Function;
use cutape_args::{FunctionId, Identify};

#[derive(Clone, Copy)]
pub enum Role {
    Allocate,
    AllocatePitched,
    AllocateFromPool,
    Free,
    /// Describes the allocation that contains `ptr`.
    QueryPointer,
    /// Requires `size` bytes at `ptr` to lie in one allocation. The tracker checks copies and memsets.
    UseRange,
    /// A memset that a stream may capture.
    FillAsync,
    AttachAllocation,
    GetPoolAttribute,
    SetPoolAttribute,
    DestroyPool,
}

impl Role {
    #[inline]
    pub fn from_function(function: &Function) -> Option<Self> {
        use FunctionId::*;
        Some(match function.id() {
            cuMemAlloc_v2 | cuMemAllocManaged | cuMemAllocHost_v2 | cuMemHostAlloc => Self::Allocate,
            cuMemAllocPitch_v2 => Self::AllocatePitched,
            cuMemAllocAsync | cuMemAllocFromPoolAsync => Self::AllocateFromPool,
            cuMemFree_v2 | cuMemFreeHost | cuMemFreeAsync => Self::Free,
            cuMemGetAddressRange_v2
            | cuPointerGetAttribute
            | cuPointerGetAttributes
            | cuPointerSetAttribute
            | cuMemHostGetDevicePointer_v2
            | cuMemHostGetFlags => Self::QueryPointer,
            cuMemAdvise
            | cuMemAdvise_v2
            | cuMemPrefetchAsync
            | cuMemPrefetchAsync_v2
            | cuMemRangeGetAttribute
            | cuMemRangeGetAttributes => Self::UseRange,
            cuStreamAttachMemAsync => Self::AttachAllocation,
            cuMemPoolGetAttribute => Self::GetPoolAttribute,
            cuMemPoolSetAttribute => Self::SetPoolAttribute,
            cuMemPoolDestroy => Self::DestroyPool,
            cuMemsetD8Async | cuMemsetD16Async | cuMemsetD32Async | cuMemsetD2D8Async
            | cuMemsetD2D16Async | cuMemsetD2D32Async => Self::FillAsync,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use cutape_args::PaddedCall;

    use super::*;
    use crate::abi::is_member;

    #[test]
    fn exactly_the_members_of_padded_call_have_a_role() {
        for function in &cutape_api::FUNCTIONS {
            assert_eq!(
                Role::from_function(function).is_some(),
                is_member::<PaddedCall>(function),
                "{}",
                function.name
            );
        }
    }
}
