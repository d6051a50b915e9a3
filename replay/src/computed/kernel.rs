//! Runs a kernel's PTX, one time slice at a time.

use std::{
    num::NonZero,
    sync::{Arc, LazyLock},
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use cutape_api::{AllocationId, CallSite};
use cutape_diagnostics::{Severity, report};
use cutape_ptx::Kernel;
use cutape_ptx_exec::{
    self as exec, Execution, FaultKind, Footprint, Program, QUANTUM, SliceEnd, texture::TextureTable,
};
use cutape_tracker::{Access, AccessKind, Computation, Launch};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{
    Executor, Progress, convert_memory_error,
    device_heap::{prepare_runtime, report_crowded_heap},
    encode_argument, faults, get_raw_address,
    textures::build_texture_table,
};
use crate::error::{DisplayKernel, DisplaySite, Failure, ModelError, ModelResult};

/// A kernel counts as polling after this many consecutive stalled slices.
const POLLING_THRESHOLD: u32 = 8;
/// The time slice of a kernel that polls, in warp instructions.
const POLLING_QUANTUM: u64 = QUANTUM / 8;
const FIRST_PROGRESS_TIME: Duration = Duration::from_secs(15);

/// How a suspended kernel ends at its next slice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Termination {
    /// The kernel ends with a `hang` diagnostic.
    Hang,
    /// The kernel ends with no diagnostic, because its device has faulted or its context has been destroyed.
    Abort,
}

/// A launch that has started.
pub struct RunningKernel {
    /// The thread that runs the next slice. `None` until the kernel is first suspended.
    pub owner: Option<ThreadId>,
    pub termination: Option<Termination>,
    /// The number of warp instructions in the last slice.
    pub slice_instructions: u64,
    program: Arc<Program>,
    params: Vec<u8>,
    /// The addresses of the module variables that the kernel uses.
    variables: Vec<u64>,
    textures: Option<TextureTable>,
    execution: Execution,
    stalled_slice_count: u32,
    /// The number of warp instructions in all stalled slices. These do not count towards the budget.
    stalled_instructions: u64,
    has_polled: bool,
    /// The total time of the slices after the first.
    running_time: Duration,
    /// Whether the launch comes from a trace, so that no host program can write what it polls.
    is_from_trace: bool,
}

impl RunningKernel {
    pub fn is_polling(&self) -> bool {
        self.stalled_slice_count >= POLLING_THRESHOLD
    }

    /// Returns `Some` if the last slice completed a cycle of states.
    pub fn get_repetition(&self) -> Option<exec::Repetition> {
        self.execution.repetition
    }

    /// Reports a note each time that the running time doubles, from `FIRST_PROGRESS_TIME` on.
    fn report_progress(&mut self, launch: &Launch, site: CallSite, budget: u64, slice_time: Duration) {
        let previous_time = self.running_time;
        self.running_time += slice_time;
        let get_level = |time: Duration| (time.as_secs() / FIRST_PROGRESS_TIME.as_secs()).checked_ilog2();
        if get_level(self.running_time) == get_level(previous_time) {
            return;
        }
        let exec::Progress { finished_block_count, ptx_line } = self.execution.get_progress(&self.program);
        let position = ptx_line.map_or_default(|line| format!(", and a thread is at PTX line {line}"));
        let state = match self.is_polling() {
            true => "it is polling memory that has not changed".into(),
            false => format!(
                "it has used {} of its budget of {budget} warp instructions",
                self.execution.result.instruction_count - self.stalled_instructions
            ),
        };
        report(
            Severity::Note,
            format_args!(
                "{} of {} has run for {} s: {finished_block_count} of {} blocks have finished{position}; {state}",
                DisplaySite(site),
                DisplayKernel(&launch.kernel.name),
                self.running_time.as_secs(),
                launch.config.grid.iter().map(|size| *size as u128).product::<u128>()
            ),
        );
    }

    fn start(launch: &Launch, computation: &Computation, is_from_trace: bool) -> ModelResult<Self> {
        let program =
            get_program(launch).map_err(|error| create_not_computable_failure(launch, error.to_string()))?;
        let (mut params, view) = (Vec::with_capacity(64), computation.tracker.as_view());
        for (param, argument) in launch.kernel.params.iter().flatten().zip(computation.iter_arguments()) {
            params.resize(param.offset as usize, 0);
            params.extend_from_slice(&encode_argument(argument, view));
        }
        Ok(Self {
            owner: None,
            termination: None,
            slice_instructions: 0,
            textures: program.uses_textures().then(|| build_texture_table(computation)).transpose()?,
            program,
            params,
            variables: computation
                .iter_variables()
                .map(|allocation| get_raw_address(allocation, 0, view).unwrap_or(0))
                .collect(),
            execution: Execution::default(),
            stalled_slice_count: 0,
            stalled_instructions: 0,
            has_polled: false,
            running_time: Duration::ZERO,
            is_from_trace,
        })
    }

    fn run_slice(
        &mut self,
        executor: &mut Executor,
        launch: &Launch,
        computation: &mut Computation,
    ) -> SliceEnd {
        static CORE_COUNT: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
        let budget = match self.termination {
            Some(_) => 0,
            None => executor.instruction_budget.saturating_add(self.stalled_instructions),
        };
        let exec_launch = exec::Launch {
            grid: launch.config.grid.map(|size| size as u32),
            block: launch.config.block.map(|size| size as u32),
            cluster: launch.config.cluster,
            dynamic_shared_size: launch.config.shared_size as u32,
            cooperative: launch.is_cooperative,
            params: &self.params,
            variables: &self.variables,
            textures: self.textures.as_ref(),
            runtime_limits: prepare_runtime(&mut executor.heap, launch, computation),
            budget,
            host_thread_count: *CORE_COUNT,
            multiprocessor_count: executor.multiprocessor_count,
        };
        let quantum = match computation.queue {
            None => u64::MAX,
            Some(_) => (executor.instruction_budget / 4)
                .clamp(1, if self.is_polling() { POLLING_QUANTUM } else { QUANTUM }),
        };
        let instructions_before = self.execution.result.instruction_count;
        let start_time = (instructions_before > 0).then(Instant::now);
        let end =
            self.execution.run_slice(&self.program, &exec_launch, computation, &mut executor.heap, quantum);
        self.slice_instructions = self.execution.result.instruction_count - instructions_before;
        match end {
            SliceEnd::Stalled { .. } => {
                self.stalled_slice_count = self.stalled_slice_count.saturating_add(1);
                self.stalled_instructions += self.slice_instructions;
                self.has_polled = true;
            }
            _ => self.stalled_slice_count = 0,
        }
        if let Some(start_time) = start_time.filter(|_| end != SliceEnd::Finished) {
            self.report_progress(launch, computation.site, executor.instruction_budget, start_time.elapsed());
        }
        end
    }

    /// Tells the race detector which bytes all slices accessed, and returns their allocations.
    fn record_accesses(
        &mut self,
        computation: &mut Computation,
    ) -> impl Iterator<Item = AllocationId> + use<> {
        let mut footprints = self.execution.list_footprints(computation);
        for (mapping, footprint) in &mut footprints {
            let Footprint { read, written, atomic_read, atomic_written } = std::mem::take(footprint);
            let usages =
                [AccessKind::Write, AccessKind::Read, AccessKind::AtomicWrite, AccessKind::AtomicRead];
            for (usage, bytes) in usages.into_iter().zip([written, read, atomic_written, atomic_read]) {
                computation.tracker.race_detector.record_accesses((!bytes.is_empty()).then(|| Access {
                    allocation: AllocationId(mapping.allocation),
                    usage,
                    bytes: bytes.into(),
                }));
            }
        }
        if let Some(queue) = computation.queue.filter(|_| self.has_polled) {
            computation.release_host_memory();
            computation.tracker.order_after_polled_writes(queue);
        }
        footprints.into_iter().map(|(mapping, _)| AllocationId(mapping.allocation))
    }
}

fn create_not_computable_failure(launch: &Launch, reason: String) -> Failure {
    ModelError::NotComputable(format!("kernel {}", DisplayKernel(&launch.kernel.name)), reason).into()
}

impl Executor {
    /// Runs the next slice of the kernel that is suspended on the stream of `computation`, or else starts `launch`.
    pub(super) fn run_kernel(
        &mut self,
        launch: &Launch,
        computation: &mut Computation,
        is_from_trace: bool,
    ) -> ModelResult<Progress> {
        let mut kernel = match computation.queue.and_then(|queue| self.suspended_kernels.remove(&queue)) {
            Some(kernel) if kernel.termination == Some(Termination::Abort) => {
                return Ok(Progress::Finished { fault: None });
            }
            Some(kernel) => *kernel,
            None => RunningKernel::start(launch, computation, is_from_trace)?,
        };
        loop {
            match (kernel.run_slice(self, launch, computation), computation.queue) {
                (SliceEnd::Finished, _) => return self.finish_kernel(&mut kernel, launch, computation),
                (SliceEnd::Stalled { polls_host_memory: true }, _)
                    if kernel.is_from_trace && kernel.is_polling() =>
                {
                    return Err(create_not_computable_failure(
                        launch,
                        "it polls host memory, and a trace does not say when the host wrote there".into(),
                    ));
                }
                (_, Some(queue)) => {
                    kernel.owner = Some(thread::current().id());
                    self.suspended_kernels.insert(queue, Box::new(kernel));
                    return Ok(Progress::Suspended);
                }
                (_, None) => {}
            }
        }
    }

    fn finish_kernel(
        &mut self,
        kernel: &mut RunningKernel,
        launch: &Launch,
        computation: &mut Computation,
    ) -> ModelResult<Progress> {
        let fault = kernel.execution.result.fault.take();
        if let Some(error) = computation.memory_error.filter(|_| fault.is_some()) {
            return Err(convert_memory_error(error, computation.site));
        }
        if let Some(fault) = fault.as_ref().filter(|fault| matches!(fault.kind, FaultKind::Unsupported(_))) {
            return Err(create_not_computable_failure(launch, fault.to_string()));
        }
        self.printf_output.append(&mut kernel.execution.result.printf_output);
        for hazard in kernel.execution.take_hazards() {
            faults::diagnose_hazard(&hazard, launch, computation).emit();
        }
        report_crowded_heap(&mut self.heap, launch, computation.site);
        let accessed = kernel.record_accesses(computation);
        let fault = fault.map(|fault| faults::report_fault(&fault, self, launch, accessed, computation));
        Ok(Progress::Finished { fault })
    }
}

/// Returns the compiled kernel of `launch`. Each kernel is compiled once per process, as each image is parsed once.
fn get_program(launch: &Launch) -> Result<Arc<Program>, exec::CompileError> {
    struct CacheEntry {
        /// Keeps the kernel alive, so that its address is not reused as a key.
        _kernel: Arc<Kernel>,
        program: Result<Arc<Program>, exec::CompileError>,
    }
    static PROGRAMS_BY_KERNEL_ADDRESS: LazyLock<Mutex<FxHashMap<usize, CacheEntry>>> =
        LazyLock::new(Mutex::default);

    let compile_kernel = || CacheEntry {
        _kernel: launch.kernel.clone(),
        program: Program::compile(&launch.image, &launch.kernel.name).map(Arc::new),
    };
    let kernel_address = Arc::as_ptr(&launch.kernel).addr();
    PROGRAMS_BY_KERNEL_ADDRESS.lock().entry(kernel_address).or_insert_with(compile_kernel).program.clone()
}
