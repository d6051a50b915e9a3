//! Times every kernel of a PTX file: `cargo run --release --example speed -- FILE [N] [THREADS] [RUNS]`
//!
//! Each kernel has the signature `f(const uint32_t *in, uint32_t *out, uint32_t n)`, and is launched as N /
//! 256 blocks of 256 threads. Each output line has the kernel's name, a checksum of `out`, the fastest run
//! time, and millions of warp instructions per second. `classes.ptx` has a kernel for each class of
//! instruction.

use std::error::Error;
use std::time::{Duration, Instant};

use cutape_ptx::Image;
use cutape_ptx_exec::{Bytes, InstrumentationOptions, Launch, Region};

const INPUT_ADDRESS: u64 = 0x1000_0020_0000;
const OUTPUT_ADDRESS: u64 = 0x2000_0020_0000;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let parse_argument =
        |index: usize, default: u32| arguments.get(index).map_or(Ok(default), |text| text.parse());
    let (count, threads, run_count) =
        (parse_argument(1, 1 << 20)?, parse_argument(2, 1)? as usize, parse_argument(3, 10)?);
    let image = Image::parse(
        std::fs::read(arguments.first().ok_or("usage: speed FILE [N] [THREADS] [RUNS]")?)?.into(),
        90,
    )?;

    let next_state =
        |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
    let states = std::iter::successors(Some(1), next_state).skip(1).take(count as usize);
    let input: Vec<_> = states.flat_map(|state| ((state >> 32) as u32).to_le_bytes()).collect();
    let mut output = vec![0; input.len()];
    let params = [INPUT_ADDRESS, OUTPUT_ADDRESS, count.into()].map(u64::to_le_bytes).concat();
    let launch = Launch {
        grid: [count / 256, 1, 1],
        block: [256, 1, 1],
        params: &params,
        host_thread_count: threads,
        ..Launch::default()
    };

    // Most kernels fill a new buffer, so the output starts unwritten, except for the first 1024 bytes, which
    // hold a histogram's bins.
    let unwritten = OUTPUT_ADDRESS + 1024..OUTPUT_ADDRESS + input.len() as u64;
    let options = InstrumentationOptions { unwritten: std::slice::from_ref(&unwritten), footprints: true };

    for name in image.kernel_names() {
        let program = cutape_ptx_exec::Program::compile(&image, name)?;
        let (mut min_duration, mut instructions) = (Duration::MAX, 0);
        for _ in 0..run_count {
            output.fill(0);
            let mut memory = [
                Region { base: INPUT_ADDRESS, bytes: Bytes::ReadOnly(&input) },
                Region { base: OUTPUT_ADDRESS, bytes: Bytes::Writable(&mut output) },
            ];
            let start = Instant::now();
            let (result, report) = program.run_instrumented(&launch, &mut memory, &options);
            (min_duration, instructions) = (min_duration.min(start.elapsed()), result.instruction_count);
            report.hazards.first().map_or(Ok(()), |hazard| Err(hazard.to_string()))?;
            result.fault.map_or(Ok(()), Err)?;
        }
        let words = output.as_chunks().0.iter().map(|word| u64::from(u32::from_le_bytes(*word)));
        let checksum = words.fold(14695981039346656037, |sum, word| (sum ^ word).wrapping_mul(1099511628211));
        let seconds = min_duration.as_secs_f64();
        println!(
            "{name}\t{checksum:016x}\t{:.4} ms\t{:.0} M/s",
            seconds * 1e3,
            instructions as f64 / seconds / 1e6
        );
    }
    Ok(())
}
