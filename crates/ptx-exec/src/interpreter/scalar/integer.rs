//! Handlers of integer arithmetic.

use crate::code::OpHandler;
use crate::interpreter::{join_words, lanewise};
use crate::ir::{IntegerOp, ProductPart};
use crate::numeric::{IntType, bits};

pub fn build_handler(operation: IntegerOp, ty: IntType) -> OpHandler {
    use IntegerOp::*;
    match operation {
        Add => build_add_handler(ty.bits),
        Subtract => build_subtract_handler(ty.bits),
        SaturatingAdd => lanewise!(scalar, |a, b| ty.saturate(ty.to_i128(a) + ty.to_i128(b))),
        SaturatingSubtract => lanewise!(scalar, |a, b| ty.saturate(ty.to_i128(a) - ty.to_i128(b))),
        Multiply(part) => build_multiply_handler(ty, part),
        WideShift(count) => build_wide_shift_handler(ty, count),
        MultiplyAdd => lanewise!(|a, b, c| (a as u32).wrapping_mul(b as u32).wrapping_add(c as u32).into()),
        MultiplyAdd24 { shift, is_saturating } => lanewise!(scalar, |a, b, c| {
            let sum = ty.to_i128(IntType { bits: 24, ..ty }.multiply_wide(a, b) >> shift) + ty.to_i128(c);
            if is_saturating { ty.saturate(sum) } else { sum as u64 }
        }),
        Divide => lanewise!(ty in [IntType::U32, IntType::S32], |a, b| ty.divide(a, b)[0]),
        Remainder => lanewise!(ty in [IntType::U32, IntType::S32], |a, b| ty.divide(a, b)[1]),
        Abs => lanewise!(ty in [IntType::S32], |a| ty.max(a, a.wrapping_neg())),
        Min { has_relu: true } => lanewise!(scalar, |a, b| ty.max(ty.min(a, b), 0)),
        Max { has_relu: true } => lanewise!(scalar, |a, b| ty.max(ty.max(a, b), 0)),
        Min { .. } => lanewise!(ty in [IntType::U32, IntType::S32, IntType::U64], |a, b| ty.min(a, b)),
        Max { .. } => lanewise!(ty in [IntType::U32, IntType::S32, IntType::U64], |a, b| ty.max(a, b)),
        AddAbsDiff => {
            lanewise!(scalar, |a, b, c| c.wrapping_add(ty.to_i128(a).abs_diff(ty.to_i128(b)) as u64))
        }
        AddWithCarry { complements, is_carry_out } => lanewise!(scalar, |a, b, carry| {
            let b = if complements { !b } else { b };
            let sum = u128::from(ty.truncate(a)) + u128::from(ty.truncate(b)) + u128::from(carry & 1);
            (if is_carry_out { sum >> ty.bits } else { sum }) as u64
        }),
        DotProduct { byte_type, shift } => {
            let key = ([ty, byte_type], shift);
            lanewise!(key in [([IntType::S8; 2], 0), ([IntType::U8; 2], 0)], |a, b, c| {
                let (types, shift) = key;
                bits::accumulate_dot_product(types, a as u32, b as u32 >> shift, c as u32).into()
            })
        }
        Compare(condition) => lanewise!(
            ty in [IntType::U32, IntType::S32, IntType::U64, IntType::S64, IntType::S16, IntType::U16],
            |a, b| (ty.compare(a, b) & condition != 0).into()
        ),
    }
}

/// Adds two 64-bit values as pairs of words, so that vectorized code keeps 32-bit lanes.
#[inline(always)]
fn add_words(a: u64, b: u64) -> u64 {
    let low = (a as u32).wrapping_add(b as u32);
    join_words(low, ((a >> 32) as u32).wrapping_add((b >> 32) as u32).wrapping_add((low < a as u32).into()))
}

fn build_add_handler(bits: u32) -> OpHandler {
    if bits == 64 {
        lanewise!(|a, b| add_words(a, b))
    } else {
        lanewise!(|a, b| (a as u32).wrapping_add(b as u32).into())
    }
}

fn build_subtract_handler(bits: u32) -> OpHandler {
    if bits < 64 {
        return lanewise!(|a, b| (a as u32).wrapping_sub(b as u32).into());
    }
    lanewise!(|a, b| {
        let borrow = u32::from((a as u32) < b as u32);
        join_words(
            (a as u32).wrapping_sub(b as u32),
            ((a >> 32) as u32).wrapping_sub((b >> 32) as u32).wrapping_sub(borrow),
        )
    })
}

fn build_multiply_handler(ty: IntType, part: ProductPart) -> OpHandler {
    match part {
        ProductPart::Low if ty.bits == 64 => lanewise!(|a, b| a.wrapping_mul(b)),
        ProductPart::Low => lanewise!(|a, b| (a as u32).wrapping_mul(b as u32).into()),
        ProductPart::High => lanewise!(ty in [IntType::U32, IntType::S32], |a, b| ty.multiply_high(a, b)),
        ProductPart::Wide => {
            lanewise!(ty in [IntType::U32, IntType::S32, IntType::U16], |a, b| ty.multiply_wide(a, b))
        }
    }
}

/// Builds a widening left shift by `count` bits, from 1 to 31, which nearly every address calculation uses.
fn build_wide_shift_handler(ty: IntType, count: u32) -> OpHandler {
    lanewise!(ty in [IntType::U32, IntType::S32], |a| {
        join_words((a as u32) << (count % 32), ty.shift_right(a, (32 - count) % 32) as u32)
    })
}
