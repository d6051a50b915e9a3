//! Derives the direction and size of the copies and fills that a call performs.

use cutape_api::{Call, Semantics, Value};
use cutape_args::{CallView, CopyBatchOperands, MemoryCopy, MemoryCopyCopyFieldsSrcFields, MemoryFill};
use serde::Serialize;

use super::{LiveAllocations, MemoryClass};
use crate::ObjectId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    Upload,
    Download,
    OnDevice,
    OnHost,
    Fill,
}

pub struct Transfer {
    pub direction: Direction,
    pub bytes: u64,
    /// True if the source or the destination is in pageable memory.
    pub is_pageable: bool,
}

/// Calls `visit` for each copy or fill that `call` performs.
pub fn visit_transfers(call: &Call, allocations: &LiveAllocations, mut visit: impl FnMut(Transfer)) {
    if !call.succeeded() {
        return;
    }
    match call.function.semantics {
        Semantics::Fill => MemoryFill::of(call).map(describe_fill).into_iter().for_each(visit),
        Semantics::Copy => {
            MemoryCopy::of(call).and_then(|copy| describe_copy(copy, allocations)).into_iter().for_each(visit)
        }
        Semantics::Batch if let Some(batch) = CopyBatchOperands::of(call) => {
            for (index, size) in batch.sizes().iter().enumerate() {
                visit(classify_copy(
                    batch.dsts().get(index),
                    batch.srcs().get(index),
                    size.int(),
                    allocations,
                ));
            }
        }
        _ => {}
    }
}

fn describe_fill(fill: &MemoryFill) -> Transfer {
    let (element_size, _alignment) = fill.value_type().get_layout();
    let element_count = fill.width().unwrap_or(1).saturating_mul(fill.height().unwrap_or(1));
    let bytes = element_count.saturating_mul(element_size as u64);
    Transfer { direction: Direction::Fill, bytes, is_pageable: false }
}

fn describe_copy(copy: &MemoryCopy, allocations: &LiveAllocations) -> Option<Transfer> {
    let Some(pitched) = copy.copy() else {
        return Some(classify_copy(copy.dst(), copy.src(), copy.size()?, allocations));
    };
    let bytes = pitched.width().saturating_mul(pitched.height()).saturating_mul(pitched.depth().unwrap_or(1));
    let [dst, src] = [pitched.dst(), pitched.src()].map(|operand| get_pitched_pointer(operand?));
    Some(classify_copy(dst, src, bytes, allocations))
}

/// Returns `None` if `operand` is an array.
fn get_pitched_pointer(operand: MemoryCopyCopyFieldsSrcFields<'_>) -> Option<&Value> {
    [operand.host(), operand.device()].into_iter().find(|pointer| **pointer != Value::Unset)
}

fn classify_copy(
    dst: Option<&Value>,
    src: Option<&Value>,
    bytes: u64,
    allocations: &LiveAllocations,
) -> Transfer {
    let is_pageable = |pointer: Option<&Value>| matches!(pointer, Some(Value::Host(_) | Value::Unknown(_)));
    let is_on_host = |pointer: Option<&Value>| {
        let allocation = pointer.and_then(ObjectId::from_value).and_then(|id| allocations.get(id));
        is_pageable(pointer) || allocation.is_some_and(|allocation| allocation.class == MemoryClass::Pinned)
    };
    let direction = match (is_on_host(src), is_on_host(dst)) {
        (true, false) => Direction::Upload,
        (false, true) => Direction::Download,
        (false, false) => Direction::OnDevice,
        (true, true) => Direction::OnHost,
    };
    Transfer { direction, bytes, is_pageable: is_pageable(dst) || is_pageable(src) }
}
