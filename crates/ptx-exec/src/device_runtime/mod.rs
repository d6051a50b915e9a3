//! The functions that device code can call to allocate memory and to launch kernels.

mod heap;
mod launches;

pub use heap::{Arena, DeviceHeap, HeapLocation};
pub use launches::{ChildLaunch, LaunchQueue};

use crate::code::OpHandler;
use crate::interpreter::{Interpreter, MAX_THREADS};
use crate::ir::RuntimeCall;
use crate::launch::compute_volume;
use crate::memory::{AccessRequest, Addressing, OpenMode};
use crate::{Bytes, FaultKind, UnsupportedInstruction};

/// The value of `cudaStreamTailLaunch`.
const TAIL_STREAM: u64 = 3;
/// The handle of every stream and event that device code creates.
const CREATED_HANDLE: u64 = 0x0f60_0000 << 32;
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_BLOCK_DEPTH: u32 = 64;
/// Device code cannot opt in to more shared memory than this.
const MAX_SHARED_SIZE: u32 = 48 << 10;

/// The limits of a context that device code can observe.
#[derive(Clone, Copy, Debug)]
pub struct RuntimeLimits {
    pub arena: Arena,
    /// The value of `CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT`.
    pub pending_launch_count: u64,
}

impl Default for RuntimeLimits {
    fn default() -> Self {
        Self { arena: Arena { id: 0, size: 8 << 20 }, pending_launch_count: 2048 }
    }
}

/// A kernel that device code can launch.
#[derive(Clone, Copy)]
pub struct ChildKernel {
    pub address: u64,
    pub param_size: usize,
    pub static_shared_size: u32,
}

pub struct DeviceRuntime<'a> {
    pub heap: &'a mut DeviceHeap,
    pub launches: &'a mut LaunchQueue,
    pub kernels: &'a [ChildKernel],
}

/// A call that would fail is refused, so the calls that report errors always return success.
fn refuse_call(name: &str, reason: String) -> FaultKind {
    FaultKind::Unsupported(UnsupportedInstruction { instruction: name.into(), reason })
}

impl DeviceRuntime<'_> {
    fn free_block(&mut self, address: u64) -> Result<u64, FaultKind> {
        if address == 0 || self.heap.free(address).is_some() {
            Ok(0)
        } else {
            Err(FaultKind::InvalidFree { address })
        }
    }

    /// Returns the address of the parameter buffer for a launch of the kernel at `address`.
    fn prepare_launch(
        &mut self,
        address: u64,
        [grid, block]: [[u32; 3]; 2],
        dynamic_shared_size: u32,
        limits: RuntimeLimits,
    ) -> Result<u64, FaultKind> {
        let kernel_index = self.kernels.iter().position(|kernel| kernel.address == address);
        let kernel_index = kernel_index.ok_or_else(|| {
            refuse_call(
                "<<<...>>>",
                "the code of the parent kernel does not name the kernel that it launches".into(),
            )
        })?;
        let kernel = self.kernels[kernel_index];
        let is_valid = (0..3).all(|axis| (1..=MAX_GRID[axis]).contains(&grid[axis]))
            && (1..=MAX_THREADS as u64).contains(&compute_volume(block))
            && block[2] <= MAX_BLOCK_DEPTH
            && dynamic_shared_size.saturating_add(kernel.static_shared_size) <= MAX_SHARED_SIZE;
        if !is_valid {
            let reason = format!(
                "a GPU rejects the grid {grid:?}, the block {block:?} or the {dynamic_shared_size} bytes of dynamic shared memory"
            );
            return Err(refuse_call("<<<...>>>", reason));
        }
        if self.launches.count_pending() as u64 >= limits.pending_launch_count {
            let reason = format!(
                "{} launches are pending, so on a GPU this one succeeds only if some have finished; raise cudaLimitDevRuntimePendingLaunchCount",
                limits.pending_launch_count
            );
            return Err(refuse_call("<<<...>>>", reason));
        }
        let buffer = self.heap.allocate(kernel.param_size as u64, None);
        let buffer =
            buffer.ok_or_else(|| refuse_call("<<<...>>>", "the heap has no addresses left".into()))?;
        self.launches.prepared.insert(
            buffer,
            ChildLaunch { kernel_index, grid, block, dynamic_shared_size, params: Vec::new() },
        );
        Ok(buffer)
    }

    fn enqueue_launch(&mut self, buffer: u64, stream: u64) -> Result<u64, FaultKind> {
        let prepared = self
            .launches
            .prepared
            .remove(&buffer)
            .and_then(|launch| Some(ChildLaunch { params: self.heap.free(buffer)?, ..launch }));
        let launch = prepared.ok_or_else(|| FaultKind::IllegalInstruction {
            reason: format!("{buffer:#x} is not the parameter buffer of a pending launch"),
        })?;
        (if stream == TAIL_STREAM { &mut self.launches.tail_launches } else { &mut self.launches.children })
            .push(launch);
        Ok(0)
    }
}

impl Interpreter<'_> {
    fn write_pointer(&mut self, thread: usize, address: u64, value: u64) -> Result<u64, FaultKind> {
        let request =
            AccessRequest { addressing: Addressing::Generic, address, size: 8, open_mode: OpenMode::Write };
        if let Bytes::Writable(bytes) = self.access_bytes(thread, request)? {
            bytes.copy_from_slice(&value.to_le_bytes());
        }
        Ok(0)
    }

    fn call_runtime(&mut self, thread: usize, function: RuntimeCall) -> Result<u64, FaultKind> {
        let (limits, [first, second]) = (self.launch.runtime_limits, self.read_operands(thread));
        let (reads, registers) = (&self.code.ops[self.pc as usize].reads, self.block.registers.as_view());
        let mut runtime = self
            .global
            .get_runtime()
            .expect("a kernel that calls the runtime has ordered blocks, which run on one host thread");
        match function {
            RuntimeCall::Malloc => Ok(runtime.heap.allocate(first, Some(limits.arena)).unwrap_or(0)),
            RuntimeCall::Free => runtime.free_block(first),
            RuntimeCall::CudaMalloc => {
                let address = runtime.heap.allocate(second, Some(limits.arena));
                let address = address.ok_or_else(|| {
                    refuse_call("cudaMalloc", format!("{second} more bytes exceed the heap limit"))
                })?;
                self.write_pointer(thread, first, address)
            }
            RuntimeCall::PrepareLaunch => {
                // Each dimension has three words, which are padded to two pairs.
                let dimensions =
                    [2, 6].map(|start| [0, 1, 2].map(|axis| registers.get(reads[start + axis], thread)));
                runtime.prepare_launch(first, dimensions, registers.get(reads[10], thread), limits)
            }
            RuntimeCall::Launch => runtime.enqueue_launch(first, second),
            RuntimeCall::CreateHandle => self.write_pointer(thread, first, CREATED_HANDLE),
            RuntimeCall::Succeed => Ok(0),
        }
    }
}

pub fn build_handler(function: RuntimeCall) -> OpHandler {
    Box::new(move |interpreter, op, active| {
        interpreter.run_per_thread(active, |interpreter, thread| {
            let result = interpreter.call_runtime(thread, function)?;
            interpreter.block.registers.as_view().set_words(&op.writes, thread, result);
            Ok(())
        })
    })
}
