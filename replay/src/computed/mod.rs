//! Computes results on the CPU: it runs kernels, kernel mocks and library jobs.

mod backend;
mod device_heap;
mod faults;
mod invalid_address;
mod job;
mod kernel;
mod kernel_mock;
mod operands;
mod provider;
mod textures;

use cutape_api::{AllocationId, Status, Value};
use cutape_ptx_exec::DeviceHeap;
use cutape_tracker::{Computation, QueueId, TrackerView};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::ModelResult;
use backend::convert_memory_error;
pub use job::{Destination, Job};
use kernel::RunningKernel;
pub use kernel::Termination;
pub use kernel_mock::KernelMock;
pub use operands::MAX_OPERAND_SIZE;
pub use provider::ComputedResults;

/// The default limit on the warp instructions of one launch. It takes minutes to reach.
const DEFAULT_INSTRUCTION_BUDGET: u64 = 20_000_000_000;

enum Progress {
    Finished { fault: Option<Status> },
    Suspended,
}

/// When an [`Observer`] is called. A kernel that runs in several time slices has a `Before` for each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Before,
    Finished,
}

pub type Observer = Box<dyn FnMut(&mut Computation, Phase) + Send>;

pub struct Executor {
    /// Inspects each computation while a trace is re-executed.
    pub observer: Option<Observer>,
    pub kernel_mocks: FxHashMap<String, KernelMock>,
    /// Device `printf` output that has not been written to stdout yet.
    pub printf_output: Vec<u8>,
    /// The kernels that have started and not finished, by the stream that each blocks.
    pub suspended_kernels: FxHashMap<QueueId, Box<RunningKernel>>,
    /// The maximum number of warp instructions that one launch may execute.
    pub instruction_budget: u64,
    multiprocessor_count: u32,
    pub heap: DeviceHeap,
}

impl Executor {
    pub fn new(budget: Option<u64>, multiprocessor_count: u32) -> Self {
        Self {
            observer: None,
            kernel_mocks: FxHashMap::default(),
            printf_output: Vec::new(),
            suspended_kernels: FxHashMap::default(),
            instruction_budget: budget.unwrap_or(DEFAULT_INSTRUCTION_BUDGET),
            multiprocessor_count,
            heap: DeviceHeap::default(),
        }
    }

    /// Starts or resumes `computation`. `is_from_trace` is set if `check` has issued its call.
    fn run_computation(
        &mut self,
        computation: &mut Computation,
        is_from_trace: bool,
    ) -> ModelResult<Progress> {
        if let Some(job) = computation.job::<Job>() {
            return job.run(computation).map(|fault| Progress::Finished { fault });
        }
        let launch = computation.launch().expect("a computation that is not a job is a launch");
        let is_suspended =
            || computation.queue.is_some_and(|queue| self.suspended_kernels.contains_key(&queue));
        match self.kernel_mocks.get(&launch.kernel.name).filter(|_| !is_suspended()) {
            Some(kernel_mock) => {
                kernel_mock.run(launch, computation).map(|fault| Progress::Finished { fault })
            }
            None => self.run_kernel(launch, computation, is_from_trace),
        }
    }
}

fn get_raw_address(allocation: AllocationId, offset: u64, view: TrackerView) -> Option<u64> {
    view.symbols.get_raw_address(view.memory.get(allocation)?.public_id?.with_offset(offset))
}

/// Returns the bytes that a kernel receives for `argument`. A freed address becomes null.
fn encode_argument(argument: &Value, view: TrackerView) -> SmallVec<u8, 8> {
    match argument {
        Value::Address(address) => {
            get_raw_address(address.allocation, address.offset, view).unwrap_or(0).to_le_bytes().into()
        }
        Value::Bits { size, bits } => bits.to_le_bytes()[..usize::from(*size)].into(),
        other => other.blob().and_then(|blob| blob.bytes.as_deref()).unwrap_or_default().into(),
    }
}
