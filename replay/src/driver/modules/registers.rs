//! The number of registers that a kernel uses per thread, and the limits that follow from it.
//!
//! Only NVIDIA's assembler knows that number. It is taken from the image's machine code, from a trace, or from an
//! installed ptxas. ptxas is slow, so it runs only if an estimate shows that its result can matter.

use std::{cell::OnceCell, sync::Arc};

use cutape_api::{Blob, Call, CallSite, EscapedText, HandleId, KernelName, Status, ThreadNumber, Value};
use cutape_args::{CallView, CuFuncGetAttribute, FunctionId};
use cutape_diagnostics::{Severity, report};
use cutape_ptx::{KernelSource, estimate_register_pressure, read_register_counts};
use cutape_tracker::ensure;
use rustc_hash::FxHashMap;

use super::{assembler, get_kernel_handle, validation::is_linked_ptx};
use crate::{
    driver::state::DriverState,
    error::{DisplaySite, ModelResult},
    recorded::CompilationKey,
};

const WARP_SIZE: u64 = 32;
/// A multiprocessor's registers are divided among this many partitions, and each warp runs in one.
const PARTITION_COUNT: u64 = 4;
const REGISTERS_PER_PARTITION: u64 = 16384;
/// The register count of a thread is rounded up to a multiple of this.
const REGISTER_GRANULARITY: u64 = 8;
const MAX_REGISTER_COUNT: u32 = 255;
/// A block of at most this many threads fits, whatever its register count.
const ALWAYS_FITTING_BLOCK_SIZE: u64 = 256;
/// `CU_FUNC_ATTRIBUTE_NUM_REGS`.
const NUM_REGS_ATTRIBUTE: u64 = 4;

/// Returns the number of threads for which one multiprocessor has registers.
pub fn get_max_thread_count(register_count: u32) -> u64 {
    let registers_per_warp =
        u64::from(register_count.max(1)).next_multiple_of(REGISTER_GRANULARITY) * WARP_SIZE;
    REGISTERS_PER_PARTITION / registers_per_warp * PARTITION_COUNT * WARP_SIZE
}

/// Returns the greatest register count with which one multiprocessor holds `thread_count` threads.
pub fn get_max_register_count(thread_count: u64) -> u32 {
    let warps_per_partition = thread_count.div_ceil(WARP_SIZE * PARTITION_COUNT).max(1);
    let count = REGISTERS_PER_PARTITION / WARP_SIZE / warps_per_partition / REGISTER_GRANULARITY
        * REGISTER_GRANULARITY;
    MAX_REGISTER_COUNT.min(count as u32)
}

/// The sources of register counts for one loaded module, and the results so far.
pub(super) struct ModuleRegisters {
    /// The image that the program passed, which may have machine code that the tracker's image lacks.
    image: Arc<Blob>,
    compilation: CompilationKey,
    assembler_options: Vec<String>,
    machine_code_counts: OnceCell<FxHashMap<String, u32>>,
    kernels: FxHashMap<HandleId, KernelRegisters>,
}

impl ModuleRegisters {
    pub fn new(image: Arc<Blob>, compilation: CompilationKey, options: &[Value], values: &[Value]) -> Self {
        let assembler_options = options
            .iter()
            .zip(values)
            .filter_map(|(option, value)| assembler::convert_jit_option(option, value))
            .collect();
        Self {
            image,
            compilation,
            assembler_options,
            machine_code_counts: OnceCell::new(),
            kernels: FxHashMap::default(),
        }
    }
}

enum KernelRegisters {
    Known(u32),
    Estimated {
        estimate: Estimate,
        /// The reason why ptxas has given no count, once it has been tried.
        failure: Option<String>,
        is_reported: bool,
    },
}

#[derive(Clone, Copy, Default)]
struct Estimate {
    likely_count: u32,
    /// A count that ptxas has not been seen to exceed for a kernel like this one.
    max_count: u32,
}

impl Estimate {
    fn new(source: &KernelSource) -> Self {
        let pressure = estimate_register_pressure(source.module, source.function_index);
        let function = source.module.get_function(source.function_index).ok().flatten();
        let block = source.kernel.max_threads.or(source.kernel.required_threads);
        let block_size = block.map(|block| block.into_iter().map(u64::from).fold(1, u64::saturating_mul));
        let declared_limit = function
            .and_then(|function| function.max_register_count)
            .or(block_size.filter(|size| *size <= 1024).map(get_max_register_count));
        let limit = declared_limit.unwrap_or(MAX_REGISTER_COUNT);
        Self {
            likely_count: pressure.min(limit),
            max_count: pressure.saturating_mul(2).saturating_add(16).min(limit),
        }
    }
}

/// Returns the register count of `function`. The result is `None` if the count is unknown, and may be `None` if it is
/// at most `harmless_count`. A note is reported, once for each kernel, if the count is unknown and probably higher.
pub fn find_register_count(
    state: &mut DriverState,
    function: Option<HandleId>,
    harmless_count: u32,
    thread: ThreadNumber,
    site: CallSite,
) -> ModelResult<Option<u32>> {
    let modules = &state.tracker.modules;
    let Some((function, module)) = function.zip(get_kernel_handle(modules, function)?.module) else {
        return Ok(None);
    };
    let key = modules.canonicalize(function);
    let Some(registers) = state.image_validator.registers.get(&module) else { return Ok(None) };
    match registers.kernels.get(&key) {
        Some(KernelRegisters::Known(count)) => return Ok(Some(*count)),
        Some(KernelRegisters::Estimated { estimate, .. }) if estimate.max_count <= harmless_count => {
            return Ok(None);
        }
        _ => {}
    }
    let recorded_count = if registers.kernels.contains_key(&key) {
        None
    } else {
        find_recorded_count(state, function, thread)?
    };

    let modules = &state.tracker.modules;
    let name = &*get_kernel_handle(modules, Some(function))?.name;
    let Some(registers) = state.image_validator.registers.get_mut(&module) else { return Ok(None) };
    let bytes = registers.image.bytes.as_deref().unwrap_or_default();
    // Under `replay`, results depend only on the image and the trace.
    let image = modules
        .get_module(module)
        .and_then(|module| module.image.as_deref())
        .filter(|_| state.backend.executes_kernels);
    let get_source = || image?.get_source(name).ok().flatten();
    let kernel = registers.kernels.entry(key).or_insert_with(|| {
        let counts = registers
            .machine_code_counts
            .get_or_init(|| read_register_counts(bytes, modules.capability).into_iter().collect());
        match recorded_count.or(counts.get(name).copied()) {
            Some(count) => KernelRegisters::Known(count),
            None => KernelRegisters::Estimated {
                estimate: get_source().map_or_default(|source| Estimate::new(&source)),
                failure: is_linked_ptx(bytes).then(|| "the emulated linker generates no machine code".into()),
                is_reported: false,
            },
        }
    });
    if let KernelRegisters::Estimated { estimate, failure: failure @ None, .. } = kernel
        && estimate.max_count > harmless_count
        && let Some(source) = get_source()
    {
        match assembler::count_registers(&source, modules.capability, &registers.assembler_options) {
            Ok(count) => *kernel = KernelRegisters::Known(count),
            Err(reason) => *failure = Some(reason),
        }
    }
    match kernel {
        KernelRegisters::Known(count) => return Ok(Some(*count)),
        KernelRegisters::Estimated { estimate, failure: Some(reason), is_reported: is_reported @ false }
            if estimate.likely_count > harmless_count.max(get_max_register_count(1024)) =>
        {
            *is_reported = true;
            report(
                Severity::Note,
                format_args!(
                    "{} has not checked the register limit of kernel {}, which may use about {} registers per thread: {}\n  \
                help: install ptxas, build a cubin for the device, or pass --trace with a recording that queries CU_FUNC_ATTRIBUTE_NUM_REGS",
                    DisplaySite(site),
                    KernelName::new(name),
                    estimate.likely_count,
                    EscapedText(reason)
                ),
            );
        }
        KernelRegisters::Estimated { .. } => {}
    }
    Ok(None)
}

fn find_recorded_count(
    state: &mut DriverState,
    function: HandleId,
    thread: ThreadNumber,
) -> ModelResult<Option<u32>> {
    if state.backend.recordings.is_none() {
        return Ok(None);
    }
    let query = Call::new(
        FunctionId::cuFuncGetAttribute.function(),
        thread,
        vec![Value::Unset, Value::Int(NUM_REGS_ATTRIBUTE), Value::Handle(function)],
    );
    let results = state.find_recorded_results(&query)?;
    let result =
        results.first().filter(|result| result.status == Status::SUCCESS).map(|result| result.to_call());
    // An emulated run records 0 for a count that it did not know.
    Ok(result
        .and_then(|call| Some(CuFuncGetAttribute::of(&call)?.raw_value().int() as u32))
        .filter(|count| *count > 0))
}

/// Fails if a multiprocessor has too few registers for a block of `block_size` threads of `function`.
#[inline]
pub fn validate_register_count(
    state: &mut DriverState,
    function: Option<HandleId>,
    block_size: u64,
    thread: ThreadNumber,
    site: CallSite,
) -> ModelResult {
    if block_size <= ALWAYS_FITTING_BLOCK_SIZE {
        return Ok(());
    }
    let max_count = get_max_register_count(block_size);
    let Some(count) = find_register_count(state, function, max_count, thread, site)? else {
        return validate_recorded_block_size(state, function, block_size);
    };
    ensure!(
        count <= max_count,
        Status::LAUNCH_OUT_OF_RESOURCES,
        "the block has {block_size} threads, but the kernel uses {count} registers per thread, which allows {}; launch smaller blocks, or declare `__launch_bounds__({block_size})`",
        get_max_thread_count(count)
    );
    Ok(())
}

/// Fails if a recorded launch of `function` had too few registers for a block of at most `block_size` threads.
fn validate_recorded_block_size(
    state: &mut DriverState,
    function: Option<HandleId>,
    block_size: u64,
) -> ModelResult {
    let Some(recordings) = &mut state.backend.recordings else { return Ok(()) };
    let kernel = get_kernel_handle(&state.tracker.modules, function)?;
    let Some(registers) = kernel.module.and_then(|module| state.image_validator.registers.get(&module))
    else {
        return Ok(());
    };
    ensure!(
        !recordings.get_module_failures()?.is_block_oversized(
            registers.compilation,
            &kernel.name,
            block_size
        ),
        Status::LAUNCH_OUT_OF_RESOURCES,
        "the block has {block_size} threads; a recorded launch of this kernel lacked the registers for as many or fewer"
    );
    Ok(())
}
