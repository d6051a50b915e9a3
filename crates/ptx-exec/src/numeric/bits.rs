//! Instructions on bit fields and bytes.

use super::IntType;

#[inline(always)]
pub fn make_low_mask(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

/// Returns the position or length of a bit field from `operand`. The 32-bit instructions use only its low
/// byte.
#[inline(always)]
fn get_field_operand(ty: IntType, operand: u64) -> u32 {
    if ty.bits == 64 { operand as u32 } else { operand as u32 & 0xff }
}

#[inline(always)]
pub fn extract_field(ty: IntType, value: u64, position: u64, len: u64) -> u64 {
    let (shifted, len) = (ty.shift_right(value, get_field_operand(ty, position)), get_field_operand(ty, len));
    let unused_bits = ty.bits.saturating_sub(len);
    ty.shift_right(ty.shift_left(shifted, unused_bits), unused_bits)
}

#[inline(always)]
pub fn insert_field(ty: IntType, field: u64, base: u64, position: u64, len: u64) -> u64 {
    let position = get_field_operand(ty, position);
    let mask = ty.shift_left(!ty.shift_left(u64::MAX, get_field_operand(ty, len)), position);
    ty.truncate(base & !mask | ty.shift_left(field, position) & mask)
}

/// Returns the position of the highest bit that differs from the sign, or its distance from the top bit if
/// `is_shift_amount` is set.
pub fn find_highest_bit(ty: IntType, value: u64, is_shift_amount: bool) -> u64 {
    let magnitude = ty.truncate(if ty.to_i128(value) < 0 { !value } else { value });
    magnitude
        .checked_ilog2()
        .map_or(u32::MAX, |index| if is_shift_amount { ty.bits - 1 - index } else { index })
        .into()
}

/// Returns the position of the `nth` set bit of `mask`, counting from `base`, downward if `nth` is negative.
pub fn find_nth_set_bit(mask: u32, base: u32, nth: i32) -> u32 {
    let is_set = |index: &u32| mask >> index & 1 == 1;
    let skipped = nth.unsigned_abs().saturating_sub(1) as usize;
    let found = match nth {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(u32::MAX)
}

/// Each 4-bit digit of `selector` selects a byte of `low` and `high`, or replicates that byte's sign if the
/// digit's top bit is set.
#[inline(always)]
pub fn permute_bytes(low: u32, high: u32, selector: u32) -> u32 {
    let mut result = 0;
    for index in 0..4 {
        let digit = selector >> (4 * index);
        let byte = (if digit & 4 == 0 { low } else { high }) >> (digit % 4 * 8) & 0xff;
        result |= if digit & 8 == 0 { byte } else { (byte >> 7) * 0xff } << (8 * index);
    }
    result
}

/// Applies a truth table of three inputs to each bit.
#[inline(always)]
pub fn apply_truth_table(a: u32, b: u32, c: u32, table: u32) -> u32 {
    let get_literal = |value: u32, polarity: u32| if polarity != 0 { value } else { !value };
    let mut result = 0;
    for row in 0..8 {
        result |= get_literal(a, row & 4)
            & get_literal(b, row & 2)
            & get_literal(c, row & 1)
            & (table >> row & 1).wrapping_neg();
    }
    result
}

/// Multiplies each element packed in `a` by the corresponding byte of `b`, and adds the products to `sum`.
#[inline(always)]
pub fn accumulate_dot_product([element_type, byte_type]: [IntType; 2], a: u32, b: u32, mut sum: u32) -> u32 {
    for index in 0..32 / element_type.bits {
        let (a, b) = (
            element_type.extend_to_word((a >> (index * element_type.bits)).into()),
            byte_type.extend_to_word((b >> (index * 8)).into()),
        );
        sum = sum.wrapping_add(a.wrapping_mul(b));
    }
    sum
}
