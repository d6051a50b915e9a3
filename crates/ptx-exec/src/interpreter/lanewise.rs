//! Op handlers that apply a function of up to four 64-bit operands in every active lane.

use super::registers::{RegisterView, join_words};
use super::{Interpreter, ThreadMask};
use crate::code::{Flow, Op, OpHandler, OpResult};
use crate::ir::VReg;
use crate::simd::{self, Isa, Lanes, VectorizedHandler, WARP_SIZE};

pub trait LaneFunction: Fn([u64; 4]) -> u64 + Send + Sync + 'static {}

impl<F: Fn([u64; 4]) -> u64 + Send + Sync + 'static> LaneFunction for F {}

/// The low and high words of each operand, for one warp.
struct Operands<'a>([&'a Lanes; 8]);

impl<'a> Operands<'a> {
    #[inline(always)]
    fn load(registers: &'a RegisterView<'_>, vregs: &[VReg; 10], warp: usize) -> Self {
        macro_rules! gather { ($($index:literal)*) => { [$(registers.get_lanes(vregs[$index], warp)),*] }; }
        Self(gather!(0 1 2 3 4 5 6 7))
    }

    #[inline(always)]
    fn get_lane(&self, lane: usize) -> [u64; 4] {
        macro_rules! gather {
            ($($index:literal)*) => { [$(join_words(self.0[$index][lane], self.0[$index + 1][lane])),*] };
        }
        gather!(0 2 4 6)
    }
}

/// If `ALL_LANES` is set, the function also runs on the unspecified values in inactive lanes, so that the
/// loop vectorizes.
struct Lanewise<F, const ALL_LANES: bool>(F);

impl<F: LaneFunction, const ALL_LANES: bool> VectorizedHandler for Lanewise<F, ALL_LANES> {
    /// After inlining, the operands and words that the function ignores are never loaded.
    #[inline(always)]
    fn run(
        &self,
        isa: impl Isa,
        interpreter: &mut Interpreter<'_>,
        op: &Op,
        active: &ThreadMask,
    ) -> OpResult {
        let mut registers = interpreter.block.registers.as_view();
        let (reads, [low_vreg, high_vreg, ..], is_wide) =
            (op.reads.padded, op.writes.padded, op.writes.len() == 2);
        for warp in active.iter_warps() {
            let (operands, mut low, mut high) =
                (Operands::load(&registers, &reads, warp), [0; WARP_SIZE], [0; WARP_SIZE]);
            for lane in 0..WARP_SIZE {
                if ALL_LANES || active.get_lanes(warp) >> lane & 1 == 1 {
                    let value = self.0(operands.get_lane(lane));
                    (low[lane], high[lane]) = (value as u32, (value >> 32) as u32);
                }
            }
            registers.write(isa, low_vreg, warp, active.get_lanes(warp), &low);
            if is_wide {
                registers.write(isa, high_vreg, warp, active.get_lanes(warp), &high);
            }
        }
        Ok(Flow::Next)
    }
}

/// Builds a vectorized handler, which runs fast but is slow to compile.
pub fn build_vector_handler(lane_function: impl LaneFunction) -> OpHandler {
    simd::build_handler(Lanewise::<_, true>(lane_function))
}

/// Builds a scalar handler for a rare instruction form. All scalar handlers share one compiled loop.
pub fn build_scalar_handler(lane_function: Box<dyn LaneFunction>) -> OpHandler {
    simd::build_handler(Lanewise::<_, false>(lane_function))
}

/// Builds an op handler from a per-lane expression, which is written once for all of its specializations.
///
/// - `lanewise!(|a, b| ..)` is always vectorized.
/// - `lanewise!(scalar, |a, b| ..)` is never vectorized.
/// - `lanewise!(ty in [U32, U64], |a, b| ..)` is vectorized with a constant `ty` for each listed value, and
///   is scalar for any other value.
macro_rules! lanewise {
    (|$($operand:ident),*| $body:expr) => {
        $crate::interpreter::build_vector_handler(#[inline(always)] move |[$($operand,)* ..]: [u64; 4]| $body)
    };
    (scalar, |$($operand:ident),*| $body:expr) => {
        $crate::interpreter::build_scalar_handler(Box::new(move |[$($operand,)* ..]: [u64; 4]| $body))
    };
    ($key:tt in [], $($closure:tt)*) => { lanewise!(scalar, $($closure)*) };
    ($key:tt in [$case:expr $(, $rest:expr)*], |$($operand:ident),*| $body:expr) => {
        if $key == $case {
            lanewise!(|$($operand),*| {
                let $key = const { $case };
                $body
            })
        } else {
            lanewise!($key in [$($rest),*], |$($operand),*| $body)
        }
    };
}

pub(crate) use lanewise;
