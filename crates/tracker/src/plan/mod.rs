//! Validates a command, and lists the operations that it would execute.

mod error;
mod graph;
mod launch;
mod library;
mod op;
mod rejection;
mod transfer;

use std::{any::Any, sync::Arc};

use cutape_api::{Address, AllocationId, Call, HandleId, Status, ThreadNumber};
use smallvec::SmallVec;

use crate::{
    Allocations, Arrays, Contexts, CurrentCall, DescriptorTable, Graph, GraphId, Graphs, Launch, Mappings,
    Modules, QueueId, Streams, SymbolTable, Tracker, VectorClock,
    command::{Command, EventCommand, LibraryCall, StreamRef, WaitTarget},
    graphs::{GraphEdit, Task},
    invalid_value,
    lineage::addresses::KernelAddresses,
    reject,
};
pub use error::PlanError;
pub(crate) use op::{CopyOperand, Op};
pub use rejection::Rejection;

const CU_EVENT_INTERPROCESS: u64 = 4;
/// The value of both `CU_EVENT_RECORD_EXTERNAL` and `CU_EVENT_WAIT_EXTERNAL`.
const EXTERNAL_EVENT_FLAG: u64 = 1;

/// The part of a plan that involves a graph.
#[derive(Debug)]
pub(crate) enum GraphPlan {
    Edit(GraphId, GraphEdit),
    /// `Plan::ops` then lists the operations of the graph, only so that their inputs can be read in advance.
    Launch(GraphId, Arc<Graph>),
    /// Adds a node to the capture of `Plan::queue`.
    Capture(Task),
}

#[derive(Debug, Default)]
pub struct Plan {
    pub(crate) queue: Option<QueueId>,
    pub(crate) ops: SmallVec<Op, 1>,
    /// The streams besides `queue` that `ops` are serialized with.
    pub(crate) peer_queues: SmallVec<QueueId, 2>,
    pub(crate) graph: Option<Box<GraphPlan>>,
    /// The clock that the call blocks for. If it is set, the operations of the call also complete before it returns.
    pub wait_clock: Option<VectorClock>,
}

/// A copy of contiguous bytes between allocations.
pub struct LinearCopy {
    pub destination: Address,
    pub source: Address,
    pub len: u64,
}

impl Plan {
    #[inline]
    fn on_queue(queue: QueueId, op: Option<Op>) -> Self {
        Self {
            queue: Some(queue),
            ops: op.map_or_else(SmallVec::new, |op| SmallVec::inline([op])),
            ..Self::default()
        }
    }

    fn with_graph(self, graph: GraphPlan) -> Self {
        Self { graph: Some(Box::new(graph)), ..self }
    }

    fn from_wait(clock: VectorClock) -> Self {
        Self { wait_clock: Some(clock), ..Self::default() }
    }

    /// Returns whether the call may change the host memory that it reads, which must then be read in advance.
    pub fn may_overwrite_inputs(&self) -> bool {
        self.ops.len() > 1 || matches!(self.ops.first(), Some(Op::Compute(_)))
    }

    /// Returns the launch if the only operation of the plan is a kernel launch.
    pub fn as_launch(&self) -> Option<&Launch> {
        if let [op] = &self.ops[..] { op.as_launch() } else { None }
    }

    /// Returns the copy if that is the only operation of the plan.
    pub fn as_linear_copy(&self) -> Option<LinearCopy> {
        let [Op::Copy { dst, src }] = &self.ops[..] else { return None };
        let [destination, source] = [dst, src].map(|operand| match operand {
            CopyOperand::Device(id, layout) => Some((*id, layout.as_contiguous()?)),
            CopyOperand::Host(..) => None,
        });
        let ((destination, destination_range), (source, source_range)) = destination.zip(source)?;
        Some(LinearCopy {
            destination: destination.with_offset(destination_range.start),
            source: source.with_offset(source_range.start),
            len: source_range.end - source_range.start,
        })
    }

    pub fn has_stream(&self) -> bool {
        self.queue.is_some()
    }

    pub fn may_print(&self) -> bool {
        self.ops.iter().filter_map(Op::as_launch).any(|launch| launch.kernel.behavior.may_print)
    }

    pub fn has_host_function(&self) -> bool {
        self.ops.iter().any(|op| matches!(op, Op::HostFunction(_)))
    }
}

impl Tracker {
    /// Plans `call` from its inputs. This changes no state that a result depends on, except that an error may
    /// invalidate a capture.
    pub fn plan(&mut self, call: &Call) -> Result<Plan, PlanError> {
        match Command::from_call(call)? {
            Command::NoOp => Ok(Plan::default()),
            command => self.as_planner(call.thread).plan_command(command),
        }
    }

    /// Plans a library kernel that the backend will compute from `job`. An invalid pointer is then a fault when the
    /// kernel executes, and not a `PlanError`.
    pub fn plan_computed(&mut self, call: &Call, job: Arc<dyn Any + Send + Sync>) -> Result<Plan, PlanError> {
        self.as_planner(call.thread).plan_library_kernel(LibraryCall::new(call), Some(job))
    }

    /// Returns whether the library kernel `call` would be captured into a graph.
    pub fn is_captured(&mut self, call: &Call) -> Result<bool, PlanError> {
        let queue = self.as_planner(call.thread).resolve_library_stream(LibraryCall::new(call))?;
        Ok(self.streams.captures.contains(queue))
    }
}

/// The state that planning uses.
pub(crate) struct Planner<'a> {
    /// Planning creates default streams on first use, and an error may invalidate a capture.
    pub streams: &'a mut Streams,
    /// Planning a launch creates the variables of the kernel on first use, in `modules` and `memory`.
    pub modules: &'a mut Modules,
    pub memory: &'a mut Allocations,
    pub symbols: &'a SymbolTable,
    pub contexts: &'a Contexts,
    pub descriptors: &'a DescriptorTable,
    pub arrays: &'a Arrays,
    pub mappings: &'a Mappings,
    pub graphs: &'a Graphs,
    pub kernel_addresses: &'a KernelAddresses,
    pub call: &'a CurrentCall,
    /// The calling thread.
    pub thread: ThreadNumber,
}

impl Planner<'_> {
    #[inline(always)]
    fn plan_command(&mut self, command: Command) -> Result<Plan, PlanError> {
        match command {
            Command::NoOp => Ok(Plan::default()),
            Command::Launch(launch) => self.plan_launch(&launch),
            Command::LibraryKernel(call) => self.plan_library_kernel(call, None),
            Command::Copy(copy) => self.plan_copy(&copy),
            Command::Fill(fill) => self.plan_fill(&fill),
            Command::Batch { stream, transfers } => self.plan_batch(stream, transfers),
            Command::DownloadGraphics(download) => self.plan_graphics_download(&download),

            Command::Allocate { stream } => Ok(Plan::on_queue(self.resolve_usable_stream(stream)?, None)),
            Command::Free { allocation, stream } => self.plan_free(allocation, stream),
            Command::Map { address, physical } => {
                self.mappings.validate_map(address, physical).map(|()| Plan::default())
            }
            Command::CreateArray(shape) => shape.get_size().map(|_| Plan::default()),
            Command::CreateSampler(sampler) => self.arrays.build_sampler(&sampler).map(|_| Plan::default()),

            Command::RecordEvent(command) => self.plan_event(command, true),
            Command::WaitEvent(command) => self.plan_event(command, false),
            Command::WaitValue { stream } => self.plan_value_wait(stream),
            Command::HostFunction { callback, stream } => {
                Ok(Plan::on_queue(self.resolve_usable_stream(stream)?, Some(Op::HostFunction(callback))))
            }
            Command::Synchronize(target) => self.get_wait_clock(target).map(Plan::from_wait),

            Command::BeginCapture { stream } => self.plan_begin_capture(stream),
            Command::EndCapture { stream } => self.plan_end_capture(stream),
            Command::EditGraph(command) => self.plan_graph_edit(command),
            Command::LaunchGraph { executable, stream } => self.plan_graph_launch(executable, stream),
        }
    }

    #[inline]
    fn resolve_stream(&mut self, stream: StreamRef) -> Result<QueueId, PlanError> {
        self.streams.resolve(stream, self.thread, self.contexts)
    }

    #[inline]
    fn resolve_usable_stream(&mut self, stream: StreamRef) -> Result<QueueId, PlanError> {
        let queue = self.resolve_stream(stream)?;
        self.streams.check_usable(queue).map(|()| queue)
    }

    /// Plans `op` on `queue`, which must have passed `check_usable`. With `is_synchronous`, the call waits for `op`.
    #[inline(always)]
    fn plan_op(&mut self, queue: QueueId, op: Op, is_synchronous: bool) -> Result<Plan, PlanError> {
        if is_synchronous {
            self.streams.captures.check_not_capturing(queue)?;
        }
        let wait_clock = is_synchronous.then(|| self.streams.get_next_dependencies(queue));
        let ops = SmallVec::inline([op]);
        Ok(Plan { queue: Some(queue), ops, peer_queues: SmallVec::new(), graph: None, wait_clock })
    }

    /// A capture can free only graph memory. Outside a capture, graph memory can be freed only after a launch has
    /// allocated it and not freed it.
    fn plan_free(
        &mut self,
        allocation: Option<AllocationId>,
        stream: Option<StreamRef>,
    ) -> Result<Plan, PlanError> {
        let queue = stream.map(|stream| self.resolve_usable_stream(stream)).transpose()?;
        let is_allocated = allocation.and_then(|allocation| self.graphs.get_allocated_flag(allocation));
        match queue.is_some_and(|queue| self.streams.captures.contains(queue)) {
            true if let Some(allocation) = allocation
                && is_allocated.is_none() =>
            {
                Err(invalid_value!(
                    "the stream is being captured, but {allocation} was not allocated by a graph"
                )
                .into())
            }
            false if is_allocated == Some(false) => {
                Err(invalid_value!("`ptr` is a graph's memory, and no launch has left it allocated").into())
            }
            _ => {
                Ok(queue.map_or_else(Plan::default, |queue| Plan::on_queue(queue, allocation.map(Op::Free))))
            }
        }
    }

    /// Plans a record of the event if `is_record`, and otherwise a wait for it.
    fn plan_event(&mut self, command: EventCommand, is_record: bool) -> Result<Plan, PlanError> {
        let queue = self.resolve_usable_stream(command.stream)?;
        let reject = || Rejection::from_handle("event", command.event);
        let handle: HandleId = command.event.ok_or_else(reject)?;
        let event = self.streams.events.get(&handle).ok_or_else(reject)?;
        match command.flags {
            0 => {}
            EXTERNAL_EVENT_FLAG if self.streams.captures.contains(queue) => {
                let task = if is_record { Task::record_event(handle) } else { Task::wait_event(handle) };
                return Ok(Plan::on_queue(queue, None).with_graph(GraphPlan::Capture(task)));
            }
            EXTERNAL_EVENT_FLAG => reject!(
                Status::ILLEGAL_STATE,
                "`flags` marks the event as external, but the stream is not being captured"
            ),
            flags => reject!(Status::INVALID_VALUE, "`flags` is {flags:#x}; it must be 0 or 1"),
        }
        if !is_record {
            self.streams.captures.check_event_wait(queue, &event.state)?;
        } else if event.context.is_some_and(|context| context != self.streams.get_context(queue)) {
            reject!(Status::INVALID_HANDLE, "{handle} and the stream belong to different contexts");
        } else if event.flags & CU_EVENT_INTERPROCESS != 0 && self.streams.captures.contains(queue) {
            reject!(
                Status::STREAM_CAPTURE_UNSUPPORTED,
                "{handle} is an interprocess event, which cannot be captured"
            );
        }
        Ok(Plan::on_queue(queue, None))
    }

    /// The plan is empty, because the caller of the tracker enqueues the wait as a host function after this call.
    fn plan_value_wait(&mut self, stream: StreamRef) -> Result<Plan, PlanError> {
        let queue = self.resolve_usable_stream(stream)?;
        match self.streams.captures.contains(queue) {
            true => Err(PlanError::Unsupported("a wait for a value in a graph")),
            false => Ok(Plan::default()),
        }
    }

    fn get_wait_clock(&mut self, target: WaitTarget) -> Result<VectorClock, PlanError> {
        match target {
            WaitTarget::Event(event) => Ok(self.streams.get_event_clock(event)?.unwrap_or_default()),
            WaitTarget::Stream(stream) => {
                let queue = self.resolve_usable_stream(stream)?;
                self.streams.captures.check_not_capturing(queue)?;
                Ok(self.streams.get_stream_clock(queue))
            }
            WaitTarget::Context(context) => {
                let context = context.map_or_else(|| self.contexts.get_usable(self.thread), Ok)?;
                self.streams.check_context_not_capturing(context)?;
                Ok(self.streams.get_context_clock(context))
            }
        }
    }
}
