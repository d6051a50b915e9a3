//! Warp-collective ops: shuffles, votes, matches and reductions.
//!
//! An op reads three operands and a member mask, and writes a value and an optional predicate. Members may
//! arrive at different ops, as in the two arms of a branch. An op with a zero member mask never waits.

use super::mask::SetBits;
use super::registers::RegisterView;
use super::{BlockState, Interpreter, ThreadMask};
use crate::POISON;
use crate::code::{Flow, Op, OpHandler, OpResult};
use crate::ir::{Collective, Instruction, Shuffle};
use crate::simd::{self, Isa, Lanes, Portable, VectorizedHandler, WARP_SIZE, map_lanes};

type Operands<'a> = [&'a Lanes; 4];

#[inline(always)]
fn read_operands<'a>(registers: &'a RegisterView<'_>, op: &Op, warp: usize) -> Operands<'a> {
    let [a, b, c, members, ..] = op.reads.padded;
    [
        registers.get_lanes(a, warp),
        registers.get_lanes(b, warp),
        registers.get_lanes(c, warp),
        registers.get_lanes(members, warp),
    ]
}

#[inline(always)]
fn write_results(
    isa: impl Isa,
    registers: &mut RegisterView<'_>,
    op: &Op,
    warp: usize,
    lanes: u32,
    results: &[Lanes; 2],
) {
    if let [value, rest @ ..] = &op.writes[..] {
        registers.write(isa, *value, warp, lanes, &results[0]);
        if let [predicate] = rest {
            registers.write(isa, *predicate, warp, lanes, &results[1]);
        }
    }
}

impl Shuffle {
    pub fn get_source_lanes(self, registers: &RegisterView<'_>, op: &Op, warp: usize) -> Lanes {
        self.compute_route(read_operands(registers, op, warp))[0]
    }

    /// Returns the source lane of each lane, and whether the requested source was in bounds.
    #[inline(always)]
    fn compute_route(self, [_, b, c, _]: Operands<'_>) -> [Lanes; 2] {
        let (mut source_lanes, mut in_bounds) = ([0; WARP_SIZE], [0; WARP_SIZE]);
        for lane in 0..WARP_SIZE {
            let (lane_id, delta, segment) = (lane as i32, b[lane] as i32 & 31, c[lane] as i32 >> 8 & 31);
            let bound = lane_id & segment | c[lane] as i32 & 31 & !segment;
            let source = match self {
                Self::Up => lane_id - delta,
                Self::Down => lane_id + delta,
                Self::Butterfly => lane_id ^ delta,
                Self::Index => lane_id & segment | delta & !segment,
            };
            let is_in_bounds = if matches!(self, Self::Up) { source >= bound } else { source <= bound };
            (source_lanes[lane], in_bounds[lane]) =
                (if is_in_bounds { source } else { lane_id } as u32, is_in_bounds.into());
        }
        [source_lanes, in_bounds]
    }
}

#[inline(always)]
fn shuffle_values(
    isa: impl Isa,
    values: &Lanes,
    arrived_lanes: u32,
    [source_lanes, in_bounds]: &[Lanes; 2],
) -> [Lanes; 2] {
    [
        isa.permute(
            &isa.select(arrived_lanes, values, &[u32::from_ne_bytes([POISON; 4]); WARP_SIZE]),
            source_lanes,
        ),
        *in_bounds,
    ]
}

impl Collective {
    pub fn build_handler(self) -> OpHandler {
        match self {
            Self::Shuffle(Shuffle::Up) => simd::build_handler(ShuffleHandler(|| Shuffle::Up)),
            Self::Shuffle(Shuffle::Down) => simd::build_handler(ShuffleHandler(|| Shuffle::Down)),
            Self::Shuffle(Shuffle::Butterfly) => simd::build_handler(ShuffleHandler(|| Shuffle::Butterfly)),
            Self::Shuffle(Shuffle::Index) => simd::build_handler(ShuffleHandler(|| Shuffle::Index)),
            _ => simd::build_handler(self),
        }
    }

    #[inline(always)]
    fn evaluate(self, isa: impl Isa, operands: Operands<'_>, arrived_lanes: u32) -> [Lanes; 2] {
        match self {
            Self::Shuffle(mode) => {
                shuffle_values(isa, operands[0], arrived_lanes, &mode.compute_route(operands))
            }
            _ => self.evaluate_non_shuffle(operands, isa.compare_nonzero(operands[0]), arrived_lanes),
        }
    }

    fn evaluate_non_shuffle(
        self,
        [low, high, _, members]: Operands<'_>,
        votes: u32,
        arrived_lanes: u32,
    ) -> [Lanes; 2] {
        let peers =
            map_lanes(|lane| if members[lane] == 0 { arrived_lanes } else { members[lane] & arrived_lanes });
        let match_lanes = |lane: usize| {
            let matching =
                SetBits(peers[lane]).filter(|other| (low[*other], high[*other]) == (low[lane], high[lane]));
            matching.fold(0, |bits, other| bits | 1 << other)
        };
        let values = match self {
            Self::Sync | Self::ActiveMask | Self::Shuffle(_) => peers,
            Self::Ballot => map_lanes(|lane| peers[lane] & votes),
            Self::All => map_lanes(|lane| u32::from(peers[lane] & !votes == 0)),
            Self::Any => map_lanes(|lane| u32::from(peers[lane] & votes != 0)),
            Self::Uniform => map_lanes(|lane| u32::from([0, peers[lane]].contains(&(peers[lane] & votes)))),
            Self::MatchAny => map_lanes(match_lanes),
            Self::MatchAll => {
                map_lanes(|lane| if match_lanes(lane) == peers[lane] { peers[lane] } else { 0 })
            }
            Self::Elect => map_lanes(|lane| peers[lane].trailing_zeros()),
            Self::Reduce(operator) => {
                let (mut cached_peers, mut cached_value) = (0, 0);
                map_lanes(|lane| {
                    if cached_peers != peers[lane] {
                        (cached_peers, cached_value) = (
                            peers[lane],
                            SetBits(peers[lane]).fold(operator.identity(), |total, peer| {
                                operator.apply(total, low[peer].into())
                            }) as u32,
                        );
                    }
                    cached_value
                })
            }
        };
        let is_elect = matches!(self, Self::Elect);
        [
            values,
            map_lanes(|lane| {
                u32::from(if is_elect { values[lane] == lane as u32 } else { values[lane] != 0 })
            }),
        ]
    }
}

/// Returns true if the member mask of an active thread includes a live thread that is not active.
#[inline(always)]
fn must_wait(
    isa: impl Isa,
    BlockState { registers, scheduler, .. }: &mut BlockState,
    op: &Op,
    active: &ThreadMask,
) -> bool {
    let registers = registers.as_view();
    for warp in if scheduler.is_converged() { SetBits(0) } else { active.iter_warps() } {
        let inactive = scheduler.live_threads.get_lanes(warp) & !active.get_lanes(warp);
        let members = read_operands(&registers, op, warp)[3];
        if isa.compare_nonzero(&map_lanes(|lane| members[lane] & inactive)) & active.get_lanes(warp) != 0 {
            return true;
        }
    }
    false
}

impl VectorizedHandler for Collective {
    #[inline(always)]
    fn run(
        &self,
        isa: impl Isa,
        interpreter: &mut Interpreter<'_>,
        op: &Op,
        active: &ThreadMask,
    ) -> OpResult {
        if must_wait(isa, interpreter.block, op, active) {
            return Ok(Flow::Wait);
        }
        interpreter.block.record_collective(op, active);
        let mut registers = interpreter.block.registers.as_view();
        for warp in active.iter_warps().filter(|_| !op.writes.is_empty()) {
            let results = self.evaluate(isa, read_operands(&registers, op, warp), active.get_lanes(warp));
            write_results(isa, &mut registers, op, warp, active.get_lanes(warp), &results);
        }
        Ok(Flow::Next)
    }
}

/// A shuffle handler. `F` returns the shuffle mode, which makes the mode a compile-time constant.
struct ShuffleHandler<F>(F);

impl<F: Fn() -> Shuffle + Send + Sync + 'static> VectorizedHandler for ShuffleHandler<F> {
    #[inline(always)]
    fn run(
        &self,
        isa: impl Isa,
        interpreter: &mut Interpreter<'_>,
        op: &Op,
        active: &ThreadMask,
    ) -> OpResult {
        if must_wait(isa, interpreter.block, op, active) {
            return Ok(Flow::Wait);
        }
        interpreter.block.record_collective(op, active);
        let (mut registers, [values, b, c, ..]) = (interpreter.block.registers.as_view(), op.reads.padded);
        let mut route = self.0().compute_route(read_operands(&registers, op, 0));
        for warp in active.iter_warps() {
            if b.is_varying() || c.is_varying() {
                route = self.0().compute_route(read_operands(&registers, op, warp));
            }
            let results =
                shuffle_values(isa, registers.get_lanes(values, warp), active.get_lanes(warp), &route);
            write_results(isa, &mut registers, op, warp, active.get_lanes(warp), &results);
        }
        Ok(Flow::Next)
    }
}

impl BlockState {
    /// Completes the collective ops whose members have all arrived or exited.
    pub(super) fn resolve_collectives(&mut self, ops: &[Op]) {
        let mut registers = self.registers.as_view();
        let mut released = ThreadMask::default();
        for warp in self.scheduler.live_threads.iter_warps() {
            let waiting = self.scheduler.waiting.iter().filter_map(|group| {
                let (op, lanes) = (&ops[group.pc as usize], group.threads.get_lanes(warp));
                let Instruction::Collective(collective) = op.instruction else { return None };
                (lanes != 0).then_some((op, lanes, collective))
            });
            let (mut merged, mut arrived) = ([[0; WARP_SIZE]; 4], 0);
            for (op, lanes, _) in waiting.clone() {
                for (merged_operand, operand) in merged.iter_mut().zip(read_operands(&registers, op, warp)) {
                    *merged_operand = Portable.select(lanes, operand, merged_operand);
                }
                arrived |= lanes;
            }
            let members = &merged[3];
            let is_ready = |lane: &usize| {
                let needed = members[*lane] & self.scheduler.live_threads.get_lanes(warp);
                needed & !arrived == 0 && SetBits(needed).all(|other| members[other] == members[*lane])
            };
            let ready = SetBits(arrived).filter(is_ready).fold(0, |bits, lane| bits | 1 << lane);
            for (op, lanes, collective) in waiting {
                let results = collective.evaluate(Portable, merged.each_ref(), ready);
                write_results(Portable, &mut registers, op, warp, lanes & ready, &results);
            }
            if ready != 0 && self.checks.try_consume_event() {
                self.checks.happens_before.sync_lanes(warp, ready, members);
            }
            released.add(warp, ready);
        }
        self.scheduler.release(&released);
    }
}
