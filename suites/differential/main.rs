//! Makes seeded random driver calls, valid and not, and prints each with its statuses and the bytes that it returned.
//!
//! A real driver and `cutape emulate` must print the same output. The calls avoid undefined behaviour: no
//! destroyed handle is used, memory is initialized when it is allocated, and each step waits for its work.

use std::{fmt::Write, sync::LazyLock};

use libloading::Library;
use proptest::{
    collection::vec,
    prelude::*,
    strategy::ValueTree,
    test_runner::{RngSeed, TestRunner},
};

const SIZES: [usize; 12] = [0, 1, 2, 3, 4, 8, 16, 30, 64, 256, 512, 1000];
const HOST_BYTES: usize = 1 << 16;
const CAPTURE_MODE_RELAXED: usize = 2;

fn call_driver(name: &str, args: &[usize]) -> i32 {
    type DriverFunction = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> i32;
    // SAFETY: `libcuda.so.1` is the real driver or the shim, and both are safe to load.
    static LIBRARY: LazyLock<Library> = LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.unwrap());
    let [a, b, c, d, e, f] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
    // SAFETY: every function used takes at most six integers, and each host buffer covers the largest size.
    unsafe { LIBRARY.get::<DriverFunction>(name).unwrap()(a, b, c, d, e, f) }
}

fn get_address<T: ?Sized>(value: &mut T) -> usize {
    std::ptr::from_mut(value).cast::<u8>().expose_provenance()
}

#[derive(Clone, Copy)]
struct Allocation {
    base: usize,
    size: usize,
    /// The name of the function that frees the allocation.
    free_function: &'static str,
}

#[derive(Default)]
struct TestCase {
    allocations: Vec<Allocation>,
    arrays: Vec<usize>,
    streams: Vec<usize>,
    events: Vec<usize>,
    capturing: Option<usize>,
    host: Vec<u8>,
    /// The random numbers that remain for the current step.
    choices: Vec<u16>,
    /// The choices and function names of the current step.
    calls: String,
    /// The statuses and output values of the current step.
    results: String,
}

impl TestCase {
    fn choose_below(&mut self, bound: usize) -> usize {
        let choice =
            self.choices.pop().expect("choices is not empty: a step uses at most 16") as usize % bound;
        write!(self.calls, " {choice}").unwrap();
        choice
    }

    fn choose_item<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.choose_below(items.len())])
    }

    fn choose_size(&mut self) -> usize {
        let size = SIZES[self.choices.pop().expect("choices is not empty: a step uses at most 16") as usize
            % SIZES.len()];
        write!(self.calls, " {size}B").unwrap();
        size
    }

    /// Chooses an address inside an allocation, because the memory past its end differs between runs.
    fn choose_pointer(&mut self) -> Option<usize> {
        let allocation = self.choose_item(&self.allocations.clone())?;
        write!(self.calls, "[{} {}]", allocation.free_function, allocation.size).unwrap();
        Some(
            allocation.base
                + Some(self.choose_size()).filter(|offset| *offset < allocation.size).unwrap_or(0),
        )
    }

    fn choose_stream(&mut self) -> Option<usize> {
        self.choose_item(&[&[0], &self.streams[..]].concat())
    }

    fn call_and_log(&mut self, name: &str, args: &[usize]) -> Option<()> {
        let status = call_driver(name, args);
        write!(self.calls, " {name}").unwrap();
        write!(self.results, " {status}").unwrap();
        (status == 0).then_some(())
    }

    /// Calls a function whose first parameter is an output, and returns that output.
    fn call_with_output(&mut self, name: &str, args: &[usize]) -> Option<usize> {
        let mut output = 0_usize;
        self.call_and_log(name, &[&[get_address(&mut output)], args].concat()).map(|()| output)
    }

    fn log_value(&mut self, value: usize) {
        write!(self.results, " ={value}").unwrap();
    }

    fn log_host_checksum(&mut self) {
        let checksum =
            self.host[..4096].iter().fold(0_usize, |checksum, byte| (checksum * 31 + *byte as usize) % 9973);
        self.log_value(checksum);
    }

    fn allocate_memory(&mut self) -> Option<()> {
        let size = self.choose_size();
        let (base, free_function) = match self.choose_below(5) {
            0 => (self.call_with_output("cuMemAllocHost_v2", &[size])?, "cuMemFreeHost"),
            1 => {
                let flags = self.choose_below(4);
                (self.call_with_output("cuMemAllocManaged", &[size, flags])?, "cuMemFree_v2")
            }
            _ => (self.call_with_output("cuMemAlloc_v2", &[size])?, "cuMemFree_v2"),
        };
        self.allocations.extend((base != 0).then_some(Allocation { base, size, free_function }));
        self.call_and_log("cuMemsetD8_v2", &[base, size, size])
    }

    fn create_array(&mut self) -> Option<()> {
        let (width, height) = (self.choose_size(), self.choose_item(&[0, 0, 1, 4])?);
        let (format, channels) =
            (self.choose_item(&[1, 1, 2, 0x20, 5])?, self.choose_item(&[1, 1, 2, 3, 4])?);
        let array = self.call_with_output(
            "cuArrayCreate_v2",
            &[get_address(&mut [width, height, format | channels << 32])],
        )?;
        self.arrays.push(array);
        let (row_bytes, host) = (width * channels * format.min(4), get_address(&mut self.host[..]));
        let mut copy = [0, 0, 1, host, 0, 0, row_bytes, 0, 0, 3, 0, 0, array, 0, row_bytes, height.max(1)];
        self.call_and_log("cuMemcpy2D_v2", &[get_address(&mut copy)])
    }

    /// Runs one of the steps that would be undefined, or would race, during a stream capture.
    fn run_non_capturable_step(&mut self) -> Option<()> {
        match self.choose_below(12) {
            0..=3 => self.allocate_memory()?,
            4 => self.create_array()?,
            5 => {
                let allocation = self.choose_item(&self.allocations.clone())?;
                let is_interior_pointer = self.choose_below(4) == 0 && allocation.size > 1;
                self.call_and_log(
                    allocation.free_function,
                    &[allocation.base + usize::from(is_interior_pointer)],
                )?;
                self.allocations.retain(|other| other.base != allocation.base);
            }
            6 => {
                let flags = self.choose_below(3);
                let stream = self.call_with_output("cuStreamCreate", &[flags])?;
                self.streams.push(stream);
            }
            7 => {
                let flags = self.choose_below(9);
                let event = self.call_with_output("cuEventCreate", &[flags])?;
                self.events.push(event);
            }
            8 => {
                let (stream, event) = (self.choose_stream()?, self.choose_item(&self.events.clone())?);
                self.call_and_log("cuStreamWaitEvent", &[stream, event, 0])?;
            }
            9 => {
                let (start, end) =
                    (self.choose_item(&self.events.clone())?, self.choose_item(&self.events.clone())?);
                self.call_with_output("cuEventElapsedTime", &[start, end])?;
            }
            10 => self.copy_pitched()?,
            _ => {
                let stream = self.choose_stream()?;
                self.call_and_log("cuStreamBeginCapture_v2", &[stream, CAPTURE_MODE_RELAXED])?;
                self.capturing = Some(stream);
            }
        }
        Some(())
    }

    fn end_capture(&mut self) -> Option<()> {
        let (stream, mut graph) = (self.capturing.take()?, 0_usize);
        self.call_and_log("cuStreamEndCapture", &[stream, get_address(&mut graph)])?;
        let executable = self.call_with_output("cuGraphInstantiateWithFlags", &[graph, 0])?;
        self.call_and_log("cuGraphLaunch", &[executable, stream])?;
        self.call_and_log("cuStreamSynchronize", &[stream])?;
        self.call_and_log("cuGraphExecDestroy", &[executable])?;
        self.call_and_log("cuGraphDestroy", &[graph])
    }

    /// Makes a 2D copy between the host and an allocation or an array.
    fn copy_pitched(&mut self) -> Option<()> {
        let host = [0, 0, 1, get_address(&mut self.host[..]), 0, 0, self.choose_size()];
        let [x, y] = [self.choose_item(&[0, 0, 0, 1, 4, 16])?, self.choose_item(&[0, 0, 1])?];
        let device = match self.choose_below(2) {
            0 => [0, 0, 2, 0, self.choose_pointer()?, 0, self.choose_size()],
            _ => [x, y, 3, 0, 0, self.choose_item(&self.arrays.clone())?, 0],
        };
        let (operands, extent) = (
            self.choose_item(&[[host, device], [device, host]])?,
            [self.choose_size(), self.choose_below(4)],
        );
        let result = self.call_and_log(
            "cuMemcpy2DUnaligned_v2",
            &[get_address(&mut [&operands.concat()[..], &extent].concat()[..])],
        );
        self.log_host_checksum();
        result
    }

    fn run_stream_step(&mut self) -> Option<()> {
        let (stream, host) = (self.choose_stream()?, get_address(&mut self.host[..]));
        match self.choose_below(12) {
            0 | 1 => {
                let name = self.choose_item(&["cuMemsetD8Async", "cuMemsetD16Async", "cuMemsetD32Async"])?;
                let args = [self.choose_pointer()?, self.choose_below(60000), self.choose_size(), stream];
                self.call_and_log(name, &args)?;
            }
            2 => {
                let name =
                    self.choose_item(&["cuMemsetD2D8Async", "cuMemsetD2D16Async", "cuMemsetD2D32Async"])?;
                let args = [
                    self.choose_pointer()?,
                    self.choose_size(),
                    self.choose_below(60000),
                    self.choose_size(),
                    self.choose_below(4),
                    stream,
                ];
                self.call_and_log(name, &args)?;
            }
            3 | 4 => {
                let name = self.choose_item(&["cuMemcpyAsync", "cuMemcpyDtoDAsync_v2"])?;
                let (destination, source, size) =
                    (self.choose_pointer()?, self.choose_pointer()?, self.choose_size());
                // The driver checks neither for an overlap nor for an overrun of pinned memory, so skip both.
                let is_in_bounds = |pointer: usize| {
                    let is_overrun = |allocation: &Allocation| {
                        (allocation.base..allocation.base + allocation.size).contains(&pointer)
                            && pointer + size > allocation.base + allocation.size
                    };
                    !self.allocations.iter().any(|allocation| {
                        allocation.free_function == "cuMemFreeHost" && is_overrun(allocation)
                    })
                };
                let find_allocation = |pointer| {
                    self.allocations.iter().position(|allocation| {
                        (allocation.base..allocation.base + allocation.size).contains(&pointer)
                    })
                };
                (find_allocation(destination) != find_allocation(source)
                    && is_in_bounds(destination)
                    && is_in_bounds(source))
                .then_some(())?;
                self.call_and_log(name, &[destination, source, size, stream])?;
            }
            5 | 6 if self.capturing.is_none() => {
                let args = [self.choose_pointer()?, host + self.choose_size(), self.choose_size(), stream];
                self.call_and_log("cuMemcpyHtoDAsync_v2", &args)?;
            }
            7 | 8 if self.capturing.is_none() => {
                let args = [host, self.choose_pointer()?, self.choose_size()];
                self.call_and_log("cuMemcpyDtoH_v2", &args)?;
                self.log_host_checksum();
            }
            9 => {
                let event = self.choose_item(&self.events.clone())?;
                self.call_and_log("cuEventRecord", &[event, stream])?;
            }
            10 => {
                let (name, event) = (
                    self.choose_item(&["cuEventQuery", "cuEventSynchronize"])?,
                    self.choose_item(&self.events.clone())?,
                );
                self.call_and_log(name, &[event])?;
            }
            11 => {
                // The attributes are the memory type, the managed flag, the range size, and an invalid one.
                let args = [self.choose_item(&[2, 8, 12, 99])?, self.choose_pointer()?];
                let value = self.call_with_output("cuPointerGetAttribute", &args)?;
                self.log_value(value);
            }
            _ => self.end_capture()?,
        }
        (self.capturing.is_some_and(|capturing| capturing != stream))
            .then(|| self.call_and_log("cuStreamSynchronize", &[stream]))?
    }

    fn run_step(&mut self, choices: Vec<u16>) {
        self.choices = choices;
        _ = if self.capturing.is_none() && self.choose_below(5) < 2 {
            self.run_non_capturable_step()
        } else {
            self.run_stream_step()
        };
        if self.capturing.is_none() {
            assert_eq!(call_driver("cuCtxSynchronize", &[]), 0, "{}", self.calls);
        }
    }

    fn tear_down(mut self) {
        self.end_capture();
        let destroy_all = |name, handles: Vec<usize>| {
            handles.into_iter().for_each(|handle| assert_eq!(call_driver(name, &[handle]), 0))
        };
        self.allocations
            .iter()
            .for_each(|allocation| destroy_all(allocation.free_function, vec![allocation.base]));
        destroy_all("cuArrayDestroy", self.arrays);
        destroy_all("cuStreamDestroy_v2", self.streams);
        destroy_all("cuEventDestroy_v2", self.events);
    }
}

fn main() {
    let parse_argument =
        |index| std::env::args().nth(index).and_then(|argument| argument.parse::<u64>().ok());
    let (case_count, seed) =
        parse_argument(1).zip(parse_argument(2)).expect("usage: differential CASES SEED");
    let mut runner =
        TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(seed), ..ProptestConfig::default() });
    let mut context = 0_usize;
    assert_eq!(
        [call_driver("cuInit", &[0]), call_driver("cuCtxCreate_v2", &[get_address(&mut context), 0, 0])],
        [0, 0]
    );
    for case in 0..case_count {
        let host = (0..HOST_BYTES).map(|offset| (offset % 251) as u8).collect();
        let mut test_case = TestCase { host, ..TestCase::default() };
        for choices in vec(vec(any::<u16>(), 16), 200).new_tree(&mut runner).unwrap().current() {
            test_case.run_step(choices);
            let (calls, results) =
                (std::mem::take(&mut test_case.calls), std::mem::take(&mut test_case.results));
            if !results.is_empty() {
                println!(
                    "{case}{}:{calls}\t{results}",
                    if test_case.capturing.is_some() { " capturing" } else { "" }
                );
            }
        }
        test_case.tear_down();
    }
    assert_eq!(call_driver("cuCtxDestroy_v2", &[context]), 0);
}
