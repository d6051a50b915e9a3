//! Treats the fuzzer's input as the decisions of a kernel generator, and runs that kernel. It covers the tensor-core,
//! asynchronous, cluster and texture instructions, with random tensor maps and textures.
#![no_main]

#[path = "../../crates/ptx-exec/tests/mutated_kernels/case.rs"]
mod case;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = case::Case::from_bytes(bytes).run_kernel();
});
