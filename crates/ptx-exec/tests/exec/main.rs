//! Tests of the interpreter, in one binary so that they link once.

mod accesses;
mod asynchronous;
mod device_runtime;
mod faults;
mod footprints;
mod grids;
mod hazards;
mod infinite_loops;
mod recorded;
#[path = "../../../ptx/tests/image/seeded.rs"]
mod seeded;
mod tensor;
mod tensor_map;
mod texture;
mod unsupported;

use std::ops::Range;

use cutape_ptx::{Image, Kernel, Variable};
use cutape_ptx_exec::{AccessReport, Bytes, Footprint, InstrumentationOptions, Launch, LaunchResult, Region};
use seeded::create_seeded_config;

const INPUT_ADDRESS: u64 = 0x1000_0000_0000;
const OUTPUT_ADDRESS: u64 = 0x1001_0000_0100;

fn get_variable_address(index: usize) -> u64 {
    0x1002_0000_0000 + ((index as u64) << 24)
}

fn make_launch(block_count: u32, thread_count: u32) -> Launch<'static> {
    Launch { grid: [block_count, 1, 1], block: [thread_count, 1, 1], budget: 50_000_000, ..Launch::default() }
}

fn run_kernel(
    image: &Image,
    name: &str,
    config: Launch<'_>,
    input: &[u8],
    output: &mut [u8],
) -> LaunchResult {
    run_instrumented(image, name, config, (input, output), &[]).0
}

/// Runs the kernel `name(input, output, thread_count)`, and checks its footprints against the static
/// analysis.
fn run_instrumented(
    image: &Image,
    name: &str,
    config: Launch<'_>,
    (input, output): (&[u8], &mut [u8]),
    unwritten: &[Range<u64>],
) -> (LaunchResult, AccessReport) {
    let kernel = image.get_kernel(name).unwrap();
    let addresses: Vec<_> = kernel.variables.iter().map(|used| get_variable_address(used.index)).collect();
    let get_initial_bytes = |(index, variable): (usize, &Variable)| {
        let mut bytes = image.get_initial_bytes(index, get_variable_address).unwrap();
        bytes.resize(variable.size as usize, 0);
        bytes
    };
    let mut variables: Vec<_> = image.variables().iter().enumerate().map(get_initial_bytes).collect();
    let mut memory = vec![
        Region { base: INPUT_ADDRESS, bytes: Bytes::ReadOnly(input) },
        Region { base: OUTPUT_ADDRESS, bytes: Bytes::Writable(output) },
    ];
    for (index, bytes) in variables.iter_mut().enumerate() {
        memory.push(Region { base: get_variable_address(index), bytes: Bytes::Writable(bytes) });
    }
    let params = [INPUT_ADDRESS, OUTPUT_ADDRESS, u64::from(config.grid[0]) * u64::from(config.block[0])]
        .map(u64::to_le_bytes)
        .concat();
    let launch = Launch { params: &params, variables: &addresses, ..config };
    let (result, report) = cutape_ptx_exec::Program::compile(image, name).unwrap().run_instrumented(
        &launch,
        &mut memory,
        &InstrumentationOptions { unwritten, footprints: true },
    );
    assert_footprints_predicted(&kernel, &report.footprints);
    (result, report)
}

/// Asserts that the static analysis of `kernel` predicts `footprints`: those of the two buffers, followed by
/// one per variable of the module.
fn assert_footprints_predicted(kernel: &Kernel, footprints: &[Footprint]) {
    for (region, footprint) in footprints.iter().enumerate() {
        let predicted = match region.checked_sub(2) {
            Some(index) => kernel.variables.iter().find(|used| used.index == index).map(|used| used.usage),
            None => kernel
                .params
                .as_ref()
                .map(|params| &params[region])
                .filter(|param| !param.read_ranges.is_empty())
                .map(|param| param.word_uses[0]),
        };
        let name = &kernel.name;
        assert!(
            predicted.is_some() || *footprint == Footprint::default(),
            "kernel {name} accesses region {region}, which the analysis did not predict"
        );
        let may_write =
            predicted.is_some_and(|usage| usage.is_written_through || kernel.writes_through_loaded_pointer);
        let is_written = !footprint.written.is_empty() || !footprint.atomic_written.is_empty();
        assert!(
            may_write || !is_written,
            "kernel {name} writes region {region}, which the analysis predicted to be read-only"
        );
    }
}

/// Builds a module whose kernel `k` has `body` on line 3. In `body`, `index` is the thread's linear index in
/// the grid, and `address` points to word `index` of `out`.
fn build_module(declarations: &str, body: &str) -> Image {
    let text = format!(
        ".version 9.0 .target sm_90 .address_size 64 {declarations}
        .entry k(.param .u64 input, .param .u64 output, .param .u32 count) {{ \
            .reg .b16 h; .reg .b32 thread, block, index, a, b; .reg .b64 in, out, address, d; .reg .pred p; \
            ld.param.u64 in, [input]; ld.param.u64 out, [output]; mov.u32 thread, %tid.x; \
            mov.u32 block, %ctaid.x; mov.u32 a, %ntid.x; mad.lo.u32 index, block, a, thread; \
            mad.wide.u32 address, index, 4, out;
            {body}
        }}"
    );
    Image::parse(text.as_bytes().into(), 90).unwrap()
}

/// Runs `k` with one zeroed output word per thread, and returns the result and the words.
fn run_with_output_words(image: &Image, config: Launch<'_>) -> (LaunchResult, Vec<u32>) {
    let mut output = vec![0; 4 * (config.grid[0] * config.block[0]) as usize];
    let result = run_kernel(image, "k", config, &[0; 64], &mut output);
    (result, output.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect())
}
