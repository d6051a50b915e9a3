//! `tensormap.replace`.

use cutape_ptx::tensor_map::{ElementType, Interleave, MAX_RANK, OutOfBoundsFill, Swizzle, TensorMap};

use super::create_fault;
use crate::FaultKind;
use crate::interpreter::join_words;
use crate::ir::tensor_map::MapField;

/// The values of `.elemtype`, whose order differs from that of `CUtensorMapDataType`.
const ELEMENT_TYPES: [ElementType; 13] = {
    use ElementType::*;
    [U8, U16, U32, S32, U64, S64, F16, F32, F32Ftz, F64, Bf16, Tf32, Tf32Ftz]
};

/// `operands` are the words of the new value and the dimension index.
pub fn replace_field(mut map: TensorMap, field: MapField, operands: &[u32]) -> Result<TensorMap, FaultKind> {
    let (value, index) = (join_words(operands[0], operands[1]), operands[2] as usize);
    // The hardware stores a count less one, and drops the bits that the field lacks.
    let wrap_count = |max: u64| value.wrapping_sub(1) % max + 1;
    let mut assign = || {
        match field {
            MapField::Address => map.address = value,
            MapField::Rank => map.rank = (value < MAX_RANK as u64).then_some(value as usize + 1)?,
            MapField::BoxDimension => *map.box_dimensions.get_mut(index)? = wrap_count(256) as u32,
            MapField::Dimension => *map.dimensions.get_mut(index)? = wrap_count(1 << 32),
            MapField::Stride => *map.strides.get_mut(index)? = (value % (1 << 40)) & !15,
            MapField::ElementStride => *map.element_strides.get_mut(index)? = wrap_count(8) as u32,
            MapField::ElementType => map.element_type = *ELEMENT_TYPES.get(value as usize)?,
            MapField::Interleave => map.interleave = Interleave::from_value(value)?,
            MapField::Swizzle => {
                map.swizzle = Swizzle::from_value(value).filter(|swizzle| *swizzle <= Swizzle::Bytes128)?
            }
            MapField::Fill => map.fill = OutOfBoundsFill::from_value(value)?,
        }
        Some(())
    };
    assign().ok_or_else(|| {
        create_fault(format!(
            "the value {value} at index {index} is invalid for the {field:?} field of a tensor map"
        ))
    })?;
    Ok(map)
}
