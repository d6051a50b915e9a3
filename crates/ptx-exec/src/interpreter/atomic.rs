//! Atomic operations. Threads execute in lane order, and no other host thread has access to the same bytes.

use super::access::{AccessVisitor, LaneBatch, build_checked_handler};
use super::mask::{SetBits, for_each_lane};
use super::registers::{RegisterView, join_words};
use crate::Bytes;
use crate::asynchronous::refuse_remote_halves;
use crate::code::{Op, OpHandler};
use crate::ir::{Access, Atomic, AtomicOp, AtomicUpdate, FloatAtomicOp};
use crate::memory::{OpenMode, Window, read_le};
use crate::numeric::{ArithmeticOp, CommutativeOp, FloatFormat, FloatMode, IntType, MinMaxOptions};
use crate::simd::{Isa, WARP_SIZE};
use cutape_ptx::syntax::Space;

/// Computes the new value from `[old, b, c]`, where `b` and `c` are the op's operands, and from the address
/// space.
pub type UpdateFn = Box<dyn Fn([u64; 3], Space) -> u64 + Send + Sync>;

struct Update<F, const SIZE: usize>(F);

impl<F: Fn([u64; 3], Space) -> u64 + Send + Sync + 'static, const SIZE: usize> AccessVisitor
    for Update<F, SIZE>
{
    #[inline(always)]
    fn visit(
        &self,
        isa: impl Isa,
        window: &mut Window<'_>,
        registers: &mut RegisterView<'_>,
        op: &Op,
        batch: LaneBatch<'_>,
    ) {
        let Bytes::Writable(bytes) = &mut window.bytes else { return };
        let get_operand = |index: usize| registers.get_lanes(op.reads.padded[index], batch.warp);
        let (b, c) = ([get_operand(2), get_operand(3)], [get_operand(4), get_operand(5)]);
        let mut update_lane = |lane: usize| {
            let offset = batch.offsets[lane] as usize;
            let target = &mut bytes[offset..offset + SIZE];
            let old = read_le(target);
            let new = self.0(
                [old, join_words(b[0][lane], b[1][lane]), join_words(c[0][lane], c[1][lane])],
                window.space,
            );
            // An atomic that only polls must not undo a concurrent host write.
            if !window.is_host_visible || new != old {
                target.copy_from_slice(&new.to_le_bytes()[..SIZE]);
            }
            old
        };
        if op.writes.is_empty() {
            return for_each_lane(batch.lanes, |lane| _ = update_lane(lane));
        }
        let mut old_values = [[0; WARP_SIZE]; 2];
        for lane in SetBits(batch.lanes) {
            let old = update_lane(lane);
            (old_values[0][lane], old_values[1][lane]) = (old as u32, (old >> 32) as u32);
        }
        for (vreg, words) in op.writes.iter().zip(&old_values) {
            registers.write(isa, *vreg, batch.warp, batch.lanes, words);
        }
    }
}

/// An exchange or a compare-and-swap of 128 bits.
struct WideUpdate {
    compares: bool,
}

impl AccessVisitor for WideUpdate {
    fn visit(
        &self,
        _: impl Isa,
        window: &mut Window<'_>,
        registers: &mut RegisterView<'_>,
        op: &Op,
        batch: LaneBatch<'_>,
    ) {
        let Bytes::Writable(bytes) = &mut window.bytes else { return };
        for lane in SetBits(batch.lanes) {
            let [b, c] = [2, 6].map(|start| {
                [0, 1, 2, 3].map(|word| {
                    registers.get_lanes(op.reads.padded[start + word], batch.warp)[lane].to_le_bytes()
                })
            });
            let target = &mut bytes[batch.offsets[lane] as usize..][..16];
            for (vreg, word) in op.writes.iter().zip(target.as_chunks().0) {
                registers.get_lanes_mut(*vreg, batch.warp)[lane] = u32::from_le_bytes(*word);
            }
            if !self.compares || target == b.as_flattened() {
                target.copy_from_slice(if self.compares { c.as_flattened() } else { b.as_flattened() });
            }
        }
    }
}

pub fn build_handler(Atomic { access_info, update, is_reduction }: Atomic) -> OpHandler {
    let (access, open_mode) =
        (access_info.access, if is_reduction { OpenMode::Reduce } else { OpenMode::Update });
    // 32-bit addition is the most common atomic, so its update function is inlined.
    if let AtomicUpdate::Integer(AtomicOp::Combine(CommutativeOp::Add), IntType { bits: 32, .. }) = update {
        let add = |[old, b, _]: [u64; 3], _| old.wrapping_add(b);
        return build_checked_handler(access, open_mode, Update::<_, 4>(add));
    }
    let is_half_precision = matches!(update, AtomicUpdate::Float { format, .. } if format.bits() == 16);
    let update = build_update(update);
    let handler = match access.size {
        2 => build_checked_handler(access, open_mode, Update::<_, 2>(update)),
        4 => build_checked_handler(access, open_mode, Update::<_, 4>(update)),
        _ => build_checked_handler(access, open_mode, Update::<_, 8>(update)),
    };
    if is_half_precision { refuse_remote_halves(access, handler) } else { handler }
}

pub fn build_wide_handler(access: Access, compares: bool) -> OpHandler {
    build_checked_handler(access, OpenMode::Update, WideUpdate { compares })
}

pub fn build_update(update: AtomicUpdate) -> UpdateFn {
    match update {
        AtomicUpdate::Integer(operation, ty) => build_integer_update(operation, ty),
        AtomicUpdate::Float { operation, format, is_pair } => build_float_update(operation, format, is_pair),
    }
}

fn build_integer_update(operation: AtomicOp, ty: IntType) -> UpdateFn {
    match operation {
        AtomicOp::Combine(operator) => Box::new(move |[old, b, _], _| operator.apply(old, b)),
        AtomicOp::Exchange => Box::new(|[_, b, _], _| b),
        AtomicOp::CompareAndSwap => {
            Box::new(move |[old, b, c], _| if old == ty.truncate(b) { c } else { old })
        }
        AtomicOp::Increment => Box::new(|[old, b, _], _| if old >= b { 0 } else { old + 1 }),
        AtomicOp::Decrement => Box::new(|[old, b, _], _| if old == 0 || old > b { b } else { old - 1 }),
    }
}

fn build_float_update(operation: FloatAtomicOp, format: FloatFormat, is_pair: bool) -> UpdateFn {
    Box::new(move |[old, b, _], space| {
        // Atomic addition in global memory flushes `f32` subnormals, and does not quiet an `f64` NaN.
        let mode = FloatMode {
            flush_to_zero: format == FloatFormat::F32 && space == Space::Global,
            ..FloatMode::new(format)
        };
        let update_element = |old, b| match operation {
            FloatAtomicOp::Add if space == Space::Shared => mode.compute(ArithmeticOp::Add, b, old, 0),
            FloatAtomicOp::Add => {
                let unchanged_nan =
                    [b, old].into_iter().find(|term| format == FloatFormat::F64 && format.is_nan(*term));
                unchanged_nan.unwrap_or_else(|| mode.compute(ArithmeticOp::Add, old, b, 0))
            }
            FloatAtomicOp::Min | FloatAtomicOp::Max => mode.compute_min_max(
                MinMaxOptions {
                    is_max: operation == FloatAtomicOp::Max,
                    propagates_nan: false,
                    xors_signs: false,
                },
                old,
                b,
            ),
        };
        update_element(old, b) | if is_pair { update_element(old >> 16, b >> 16) << 16 } else { 0 }
    })
}
