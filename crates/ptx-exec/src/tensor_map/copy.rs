//! Validates a tensor copy as the hardware does, and converts it to a bulk transfer.

use cutape_ptx::syntax::Space;
use cutape_ptx::tensor_map::{ElementType, Interleave, MapKind, OutOfBoundsFill, Swizzle, TensorMap};

use super::geometry::{BoxLayout, BoxRequest, CHUNK_SIZE, LINE_SIZE, Run};
use super::{create_fault, decode_map, ensure_legal};
use crate::asynchronous::{BulkTransfer, GlobalBytes, TransferDirection, TransferRun};
use crate::interpreter::join_words;
use crate::ir::asynchronous::{BulkReduction, ReductionOperation, ReductionType};
use crate::ir::tensor_map::{CopyDirection, MAP_WORD_COUNT, TensorCopy};
use crate::memory::{Addressing, resolve_space};
use crate::{FaultKind, UnsupportedInstruction};

/// The NaN that fills elements outside the tensor, for every floating-point type.
const NAN_FILL: u64 = 0x7ff7_7ff7_7ff7_7ff7;
/// The encode functions accept a larger dimension than the hardware does.
const MAX_DIMENSION: u64 = 1 << 31;
/// This exceeds the shared memory of a block on every GPU.
const MAX_BOX_SIZE: u64 = 1 << 20;

/// `words` are those that `TensorMapInstruction::Copy` reads. Returns `None` for a prefetch.
pub fn plan_transfer(copy: TensorCopy, words: &[u32]) -> Result<Option<BulkTransfer>, FaultKind> {
    let (&[map_low, map_high, shared_address, mbarrier_address, mask], indices) = words[MAP_WORD_COUNT..]
        .split_first_chunk()
        .expect("a tensor copy has five operand words before its coordinates");
    let (coordinates, offsets) = indices.split_at(copy.rank);
    // The offsets share 16 bits.
    let offset_mask = (1 << (16 / offsets.len().max(1))) - 1;
    let request = BoxRequest {
        coordinates: std::array::from_fn(|index| coordinates.get(index).map_or(0, |word| *word as i32)),
        offsets: std::array::from_fn(|index| {
            offsets.get(index).map_or(0, |word| (word & offset_mask) as u16)
        }),
        shared_address,
        is_store: matches!(copy.direction, CopyDirection::Store | CopyDirection::Reduce(_)),
    };
    validate_map_address(join_words(map_low, map_high))?;
    let map = &decode_map(words)?;
    let layout = BoxLayout::new(map);
    validate_map(copy, map, &layout)?;
    validate_coordinates(map, &layout, &request)?;
    let direction = match copy.direction {
        CopyDirection::Prefetch => return Ok(None),
        CopyDirection::Load { is_multicast } => TransferDirection::ToShared {
            mbarrier_address,
            multicast_mask: is_multicast.then_some(mask as u16),
            convert: matches!(map.element_type, ElementType::Tf32 | ElementType::Tf32Ftz)
                .then_some(round_to_tf32),
        },
        CopyDirection::Store => TransferDirection::ToGlobal { reduction: None },
        CopyDirection::Reduce(operation) => {
            TransferDirection::ToGlobal { reduction: Some(get_reduction(operation, map.element_type)?) }
        }
    };

    let (space, address, write) = (Space::Shared, shared_address.into(), !request.is_store);
    let size = layout.get_shared_size().try_into().unwrap_or(u32::MAX);
    if !shared_address.is_multiple_of(LINE_SIZE) {
        return Err(FaultKind::Misaligned { space, address, size, write });
    } else if !map.address.is_multiple_of(CHUNK_SIZE.into()) {
        return Err(FaultKind::Misaligned {
            space: Space::Global,
            address: map.address,
            size,
            write: !write,
        });
    } else if layout.get_shared_size() > MAX_BOX_SIZE {
        return Err(FaultKind::IllegalAddress { space, address, size, write });
    }
    let fill = GlobalBytes::Fill(if map.fill == OutOfBoundsFill::Nan { NAN_FILL } else { 0 });
    let convert_run = |Run { global_address, shared_offset, len }| TransferRun {
        global: global_address.map_or(fill, GlobalBytes::Address),
        shared_offset,
        len,
    };
    Ok(Some(BulkTransfer {
        shared_address,
        runs: layout.list_runs(&request).into_iter().map(convert_run).collect(),
        direction,
    }))
}

/// Rounds each `f32` to the nearest even `tf32`.
fn round_to_tf32(bytes: &mut [u8]) {
    const MASK: u32 = !0x1fff;
    for element in bytes.as_chunks_mut().0 {
        let bits = u32::from_le_bytes(*element);
        let rounded =
            if f32::from_bits(bits).is_nan() { i32::MAX as u32 } else { bits + 0xfff + (bits >> 13 & 1) };
        *element = (rounded & MASK).to_le_bytes();
    }
}

fn get_reduction(
    operation: ReductionOperation,
    element_type: ElementType,
) -> Result<BulkReduction, FaultKind> {
    use {ElementType as Element, ReductionOperation::*};
    let ty = match (element_type, operation) {
        (Element::U32, _) => ReductionType::U32,
        (Element::S32, Add | Min | Max | And | Or | Xor) => ReductionType::S32,
        (Element::U64, Add | Min | Max | And | Or | Xor) => ReductionType::U64,
        (Element::S64, Min | Max) => ReductionType::S64,
        (Element::F16, Add | Min | Max) => ReductionType::F16,
        (Element::Bf16, Add | Min | Max) => ReductionType::Bf16,
        (Element::F32 | Element::Tf32, Add) => ReductionType::F32,
        (Element::F32Ftz | Element::Tf32Ftz, Add) => ReductionType::F32Ftz,
        (Element::F64, Add) => ReductionType::F64,
        _ => {
            return Err(create_fault(format!(
                "the reduction {operation:?} does not support a tensor of {element_type:?}"
            )));
        }
    };
    Ok(BulkReduction { operation, ty })
}

fn validate_map_address(address: u64) -> Result<(), FaultKind> {
    let size = TensorMap::SIZE as u32;
    match resolve_space(Addressing::Generic, address) {
        Space::Global if !address.is_multiple_of(TensorMap::ALIGNMENT as u64) => {
            Err(FaultKind::Misaligned { space: Space::Global, address, size, write: false })
        }
        Space::Shared | Space::Local => Err(FaultKind::MisplacedTensorMap),
        _ => Ok(()),
    }
}

/// `tensormap.replace` can leave a map that no encode function accepts.
fn validate_map(copy: TensorCopy, map: &TensorMap, layout: &BoxLayout<'_>) -> Result<(), FaultKind> {
    if map.element_type.is_packed() || map.swizzle > Swizzle::Bytes128 || map.kind > MapKind::Im2col {
        return Err(FaultKind::Unsupported(UnsupportedInstruction {
            instruction: "cp.async.bulk.tensor".into(),
            reason: format!("this map uses a feature of sm_100: {map}"),
        }));
    }
    ensure_legal!(
        map.rank == copy.rank,
        "the copy has {} dimensions, but its tensor map has {}",
        copy.rank,
        map.rank
    );
    ensure_legal!(
        copy.is_im2col == (map.kind == MapKind::Im2col),
        "the mode of the copy is {}, but its tensor map is {:?}",
        if copy.is_im2col { "im2col" } else { "tile" },
        map.kind
    );
    ensure_legal!(
        map.interleave == Interleave::None || map.rank >= 3,
        "an interleaved tensor map has {} dimensions; the minimum is 3",
        map.rank
    );
    ensure_legal!(
        map.fill == OutOfBoundsFill::Zero || map.element_type.is_float(),
        "the tensor map has NaN fill and the type {:?}",
        map.element_type
    );
    let dimensions = &map.dimensions[..map.rank];
    ensure_legal!(
        dimensions.iter().all(|size| *size <= MAX_DIMENSION),
        "the tensor's dimensions are {dimensions:?}; the maximum in a copy is {MAX_DIMENSION}, and a replaced 0 counts as 2^32"
    );
    let row_size = layout.get_row_size();
    ensure_legal!(
        row_size.is_multiple_of(CHUNK_SIZE),
        "a row of the box has {row_size} bytes; it must have a multiple of {CHUNK_SIZE}"
    );
    let span = map.swizzle.get_span().unwrap_or(row_size);
    ensure_legal!(
        row_size <= span,
        "a row of the box has {row_size} bytes; the maximum for its swizzle is {span}"
    );
    Ok(())
}

fn validate_coordinates(
    map: &TensorMap,
    layout: &BoxLayout<'_>,
    request: &BoxRequest,
) -> Result<(), FaultKind> {
    let coordinates = &request.coordinates[..map.rank];
    let step = (CHUNK_SIZE * 8 / map.element_type.get_bit_count()) as i32;
    ensure_legal!(
        map.interleave != Interleave::None || coordinates[0] % step == 0,
        "the first coordinate of the tensor copy is {}; it must be a multiple of {step}, which is {CHUNK_SIZE} bytes",
        coordinates[0]
    );
    ensure_legal!(
        !request.is_store || coordinates.iter().all(|coordinate| *coordinate >= 0),
        "the coordinates of the tensor store are {coordinates:?}; only a load may have negative ones"
    );
    for (number, index) in layout.get_spatial_indices().enumerate().filter(|_| map.kind == MapKind::Im2col) {
        let (range, coordinate) = (layout.get_pixel_range(number), coordinates[index]);
        ensure_legal!(
            range.contains(&coordinate.into()),
            "coordinate {index} of the im2col copy is {coordinate}, which is outside the bounding box {range:?}"
        );
        let size = map.dimensions[index] as i64;
        ensure_legal!(
            !request.is_store || (range.start >= 0 && range.end <= size),
            "the bounding box of the im2col store is {range:?} in dimension {index}, which exceeds the image's 0..{size}"
        );
    }
    Ok(())
}
