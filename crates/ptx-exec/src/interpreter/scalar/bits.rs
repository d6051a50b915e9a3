//! Handlers of shifts and bit-field operations.

use crate::code::OpHandler;
use crate::interpreter::{join_words, lanewise};
use crate::ir::BitOp;
use crate::numeric::{IntType, bits};

pub fn build_handler(operation: BitOp, ty: IntType) -> OpHandler {
    use BitOp::*;
    match operation {
        ShiftLeft => {
            lanewise!(ty in [IntType::U32, IntType::U64, IntType::U16], |a, b| ty.shift_left(a, b as u32))
        }
        ShortShiftLeft => lanewise!(|a, b| {
            let (low, high, count) = (a as u32, (a >> 32) as u32, b as u32);
            join_words(
                low.wrapping_shl(count),
                high.wrapping_shl(count) | low.wrapping_shr(count.wrapping_neg()),
            )
        }),
        ShiftRight => lanewise!(
            ty in [IntType::U32, IntType::S32, IntType::U64, IntType::S64, IntType::U16],
            |a, b| ty.shift_right(a, b as u32)
        ),
        FunnelShift { is_left, is_wrapping } => {
            let key = (is_left, is_wrapping);
            lanewise!(key in [(true, true), (false, true)], |a, b, c| {
                let (is_left, is_wrapping) = key;
                let (joined, count) = (join_words(a as u32, b as u32), limit_shift_count(c, is_wrapping));
                if is_left { joined << count >> 32 } else { (joined >> count) & 0xffff_ffff }
            })
        }
        Permute(Some(table)) => {
            lanewise!(scalar, |a, b, c| bits::permute_bytes(a as u32, b as u32, table[c as usize % 4]).into())
        }
        Permute(None) => lanewise!(|a, b, c| bits::permute_bytes(a as u32, b as u32, c as u32).into()),
        TruthTable => {
            lanewise!(|a, b, c, d| bits::apply_truth_table(a as u32, b as u32, c as u32, d as u32).into())
        }
        CountOnes => lanewise!(ty in [IntType::U32, IntType::U64], |a| ty.truncate(a).count_ones().into()),
        CountLeadingZeros => {
            lanewise!(ty in [IntType::U32], |a| (ty.truncate(a).leading_zeros() + ty.bits - 64).into())
        }
        Reverse => lanewise!(ty in [IntType::U32], |a| a.reverse_bits() >> (64 - ty.bits)),
        FindHighestBit { is_shift_amount } => {
            lanewise!(scalar, |a| bits::find_highest_bit(ty, a, is_shift_amount))
        }
        FindNthSetBit => {
            lanewise!(scalar, |a, b, c| bits::find_nth_set_bit(a as u32, b as u32, c as i32).into())
        }
        ExtractField => lanewise!(ty in [IntType::U32], |a, b, c| bits::extract_field(ty, a, b, c)),
        InsertField => {
            lanewise!(ty in [IntType::U32, IntType::U64], |a, b, c, d| bits::insert_field(ty, a, b, c, d))
        }
        MakeMask { is_wrapping } => lanewise!(scalar, |a, b| {
            bits::make_low_mask(limit_shift_count(b, is_wrapping)) << limit_shift_count(a, is_wrapping)
        }),
        ExtendField { is_wrapping } => {
            lanewise!(scalar, |a, b| bits::extract_field(ty, a, 0, limit_shift_count(b, is_wrapping).into()))
        }
        Append => lanewise!(|a, b, c| {
            let count = c as u32 % 32;
            (a as u32 & !(u32::MAX << count) | (b as u32) << count).into()
        }),
        LaneMask(condition) => lanewise!(scalar, |a| {
            (0..32).filter(|lane| ty.compare(*lane, a) & condition != 0).map(|lane| 1_u64 << lane).sum()
        }),
    }
}

#[inline(always)]
fn limit_shift_count(count: u64, is_wrapping: bool) -> u32 {
    if is_wrapping { count as u32 % 32 } else { (count as u32).min(32) }
}
