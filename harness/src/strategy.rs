//! proptest strategies for the edge cases of CUDA code.

use std::ops::RangeInclusive;

use proptest::{prelude::*, sample::select};

use crate::Machine;

/// Generates lengths in `range`. Half of them are within 1 of a bound of `range`, a power of two or a
/// multiple of the warp size. A failure shrinks towards the start of `range`.
#[track_caller]
pub fn len(range: RangeInclusive<usize>) -> impl Strategy<Value = usize> {
    assert!(!range.is_empty(), "strategy::len: `range` ({range:?}) is empty");
    let (min, max) = (*range.start(), *range.end());
    let boundaries = (0..usize::BITS)
        .map(|power| 1_usize << power)
        .chain((1..=32).map(|warps| warps * 32))
        .chain([min, max]);
    let edge_cases =
        boundaries.flat_map(|boundary| [boundary.saturating_sub(1), boundary, boundary.saturating_add(1)]);
    let edge_cases: Vec<_> = edge_cases.filter(|len| range.contains(len)).collect();
    LengthStrategy { min, source: prop_oneof![select(edge_cases), range].boxed() }
}

/// Shrinks every value by binary search, so that it finds the smallest failing length and not the smallest
/// failing edge case.
#[derive(Debug)]
struct LengthStrategy {
    min: usize,
    source: BoxedStrategy<usize>,
}

impl Strategy for LengthStrategy {
    type Tree = Box<dyn proptest::strategy::ValueTree<Value = usize>>;
    type Value = usize;

    fn new_tree(&self, runner: &mut proptest::test_runner::TestRunner) -> proptest::strategy::NewTree<Self> {
        let length = self.source.new_tree(runner)?.current();
        Ok(Box::new(LengthTree {
            min: self.min,
            excess: proptest::num::usize::BinarySearch::new(length - self.min),
        }))
    }
}

/// A value tree for `min + excess`.
struct LengthTree {
    min: usize,
    excess: proptest::num::usize::BinarySearch,
}

impl proptest::strategy::ValueTree for LengthTree {
    type Value = usize;

    fn current(&self) -> usize {
        self.min + self.excess.current()
    }

    fn simplify(&mut self) -> bool {
        self.excess.simplify()
    }

    fn complicate(&mut self) -> bool {
        self.excess.complicate()
    }
}

/// A grid and a block, as cudarc's `LaunchConfig` takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchShape {
    pub grid: (u32, u32, u32),
    pub block: (u32, u32, u32),
}

impl LaunchShape {
    pub fn threads(&self) -> u64 {
        [self.grid, self.block].into_iter().flat_map(<[u32; 3]>::from).map(u64::from).product()
    }
}

const MAX_THREADS_PER_BLOCK: usize = 1024;

/// Generates one-dimensional launches with at least `threads` threads, with any block size and up to two
/// extra blocks.
pub fn launch_covering(threads: usize) -> impl Strategy<Value = LaunchShape> {
    (len(1..=MAX_THREADS_PER_BLOCK), 0..3_usize).prop_map(move |(block, extra_blocks)| LaunchShape {
        grid: ((threads.div_ceil(block).max(1) + extra_blocks) as u32, 1, 1),
        block: (block as u32, 1, 1),
    })
}

/// Generates valid launches of up to three dimensions, with at most `blocks` blocks.
pub fn launch_shape(blocks: usize) -> impl Strategy<Value = LaunchShape> {
    /// Clamps `y` and `z` so that `x * y * z` is at most `max`.
    fn generate_extents(max: usize, max_z: usize) -> impl Strategy<Value = (u32, u32, u32)> {
        let small_extent = || prop_oneof![Just(1), 1..=8_usize];
        (len(1..=max), small_extent(), small_extent()).prop_map(move |(x, y, z)| {
            let y = y.min(max / x);
            (x as u32, y as u32, z.min(max / x / y).min(max_z) as u32)
        })
    }

    (generate_extents(blocks.max(1), 65535), generate_extents(MAX_THREADS_PER_BLOCK, 64))
        .prop_map(|(grid, block)| LaunchShape { grid, block })
}

/// Generates machines for [`case_on`](crate::case_on), with one to four GPUs of various sizes and up to two
/// capabilities removed. A failure shrinks towards the test's own machine.
pub fn machine() -> impl Strategy<Value = Machine> {
    const CAPABILITIES: [&str; 4] =
        ["MEMORY_POOLS_SUPPORTED", "MANAGED_MEMORY", "COOPERATIVE_LAUNCH", "HOST_REGISTER_SUPPORTED"];
    #[derive(Clone, Debug)]
    struct GpuSize {
        multiprocessor_count: i32,
        max_shared_bytes: i32,
        memory_gib: u64,
    }
    /// These approximate a T4, an RTX 4090, an A100 and an embedded board.
    const SIZES: [GpuSize; 4] = [
        GpuSize { multiprocessor_count: 40, max_shared_bytes: 65536, memory_gib: 16 },
        GpuSize { multiprocessor_count: 128, max_shared_bytes: 101376, memory_gib: 24 },
        GpuSize { multiprocessor_count: 108, max_shared_bytes: 166912, memory_gib: 40 },
        GpuSize { multiprocessor_count: 2, max_shared_bytes: 49152, memory_gib: 1 },
    ];

    let size = proptest::option::of(select(&SIZES[..]));
    (1..=4_usize, size, proptest::sample::subsequence(&CAPABILITIES[..], 0..=2)).prop_map(
        |(gpus, size, missing)| {
            let machine = missing.into_iter().fold(Machine::default().gpus(gpus), Machine::without);
            size.into_iter().fold(
                machine,
                |machine, GpuSize { multiprocessor_count, max_shared_bytes, memory_gib }| {
                    let machine = machine
                        .memory(memory_gib << 30)
                        .attribute("MULTIPROCESSOR_COUNT", multiprocessor_count);
                    machine.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", max_shared_bytes)
                },
            )
        },
    )
}
