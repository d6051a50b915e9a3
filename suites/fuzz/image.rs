//! Treats the fuzzer's input as a module image: parses it, analyses its kernels, and runs them with a small
//! instruction budget.
#![no_main]

use cutape_ptx::{
    Image,
    memory::Bytes,
    validation::{Compilation, list_errors},
};
use cutape_ptx_exec::{InstrumentationOptions, Launch, Region};

const BASE_ADDRESS: u64 = 0x1000_0000_0000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(image) = Image::parse(bytes.into(), 90) else { return };
    _ = image
        .module()
        .map(|module| list_errors(module, Compilation { capability: 90, is_relocatable: false }));
    for name in image.kernel_names().take(4) {
        let (Ok(kernel), Ok(program)) =
            (image.get_kernel(name), cutape_ptx_exec::Program::compile(&image, name))
        else {
            continue;
        };
        let size = kernel.params.iter().flatten().last().map_or(0, |last| last.offset + last.size);
        let params =
            Vec::from_iter((BASE_ADDRESS + 64).to_le_bytes().into_iter().cycle().take(size as usize));
        let launch = Launch {
            grid: [2, 1, 1],
            block: [40, 1, 1],
            dynamic_shared_size: 1024,
            params: &params,
            variables: &vec![BASE_ADDRESS; kernel.variables.len()],
            budget: 2000,
            ..Launch::default()
        };
        let mut memory: [u8; 4096] = std::array::from_fn(|index| index as u8);
        let regions = &mut [Region { base: BASE_ADDRESS, bytes: Bytes::Writable(&mut memory) }];
        let unwritten = BASE_ADDRESS + 128..BASE_ADDRESS + 256;
        program.run_instrumented(
            &launch,
            regions,
            &InstrumentationOptions { unwritten: &[unwritten], footprints: true },
        );
    }
});
