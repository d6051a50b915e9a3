//! Tracks the effects of CUDA calls: handles, allocations, lineage, ordering and races.
//!
//! The recorder, the trace loader and the emulated driver all use this crate, so they compute the same cache keys.
//! Each call is first [planned](Tracker::plan) from its inputs, and then [committed](Tracker::commit) with its
//! outputs. A [`Backend`] supplies everything that involves real bytes or results.
//!
//! # Terms
//!
//! | Term | Meaning |
//! | --- | --- |
//! | operation | One unit of work on a stream, such as a copy, a fill or a launch |
//! | compute operation | A kernel launch or a *library kernel*, which is a computation of a library such as cuBLAS |
//! | execution | One run of a compute operation |
//! | result | Bytes that a compute operation writes |
//! | lineage | The uploads, fills and results that the bytes of an allocation come from, as [`Segment`]s |
//! | reach | An operation reaches the allocations that its inputs point into, directly or through stored pointers |
//! | key, cache key | The hash of a compute operation and of the lineage that it reaches; replay finds results by it |
//! | target | An allocation that some bytes may point into |
//! | clobbered | Overwritten with unknown bytes, typically by a call whose effects the tracker does not model |
//! | host-visible | Pinned, registered or managed |
//! | live memory | The bytes in the running process. A tracker that reads a trace has none |
//! | queue | The sequence of operations that backs a stream; a *tick* is the number of an operation in it |
//! | sampler | A texture object or a surface object |
//! | executable | A `CUgraphExec` |
//! | site | A [`CallSite`]: the number and the function of a call, and not a source location |
//!
//! # Structure
//!
//! | Module | Role |
//! | --- | --- |
//! | `command` | Converts a call to typed data; no other module reads arguments |
//! | `plan` | Validates a command and lists its operations |
//! | `commit` | Applies a plan: the only module that changes several components in turn |
//! | `queries` | Public entry points that forward to one component |
//! | `symbol_table`, `objects`, `streams`, `graphs`, `memory` | Components: each owns one part of the state |
//! | `host_visible` | Pending device writes to pinned and managed memory |
//! | `lineage` | Reachability and cache keys, for a backend that looks results up |
//! | `execution` | Real bytes, for a backend that computes results |
//! | `races` | Race detection, which reads the other components and changes none |
//!
//! A component that needs another receives it as a parameter, or in a struct of references such as `CoherentMemory`.
#![forbid(unsafe_code)]

mod backend;
mod command;
mod commit;
mod execution;
mod graphs;
mod host_visible;
mod lineage;
mod memory;
mod objects;
mod plan;
mod queries;
mod races;
mod streams;
mod symbol_table;

use cutape_api::{CallSite, HandleId, Hash, ThreadNumber};
use rustc_hash::FxHashMap;

pub use backend::{Backend, DecodeCall, ExecutionError, ExecutionId, HostRegion, ReadPurpose, TrackerView};
pub use command::{LaunchAttributes, LaunchCommand, LaunchConfig, get_explicit_stream};
pub use execution::{Computation, ComputeStatus, Executor, MemoryError};
pub use graphs::{Graph, GraphId, Graphs, Node, NodeId, NodeKind, NodeLists, UpdateMismatch};
pub use host_visible::{Completion, CompletionNeed, Exposure, ForbiddenAccess, HostEffects, WriteExtent};
pub use lineage::{
    compute_op::Launch,
    describe::{BufferDescription, Input, KeyDescription, Pointer},
    key::{KeyedOp, QueryKey},
    variants::Variant,
};
pub use memory::{Allocation, Allocations, Origin, PitchedLayout, Segment, Source, copy_upload_bytes};
pub use objects::{
    arrays::{Array, ArrayShape, Arrays, Mipmap, Sampler, SamplerKey},
    contexts::{Context, Contexts},
    descriptors::DescriptorTable,
    graphics::{Resource, Subresource},
    live_resources::{LiveResource, LiveResources, ResourceId},
    mappings::{Mapping, Mappings},
    modules::{KernelHandle, Module, Modules, parse_image},
};
pub use plan::{LinearCopy, Plan, PlanError, Rejection};
pub use races::{Access, AccessKind, AccessOrigin, Footprint, FreedAllocation, Hazard, RaceDetector};
pub use streams::{CaptureStatus, Event, EventState, QueueId, StreamLabel, Streams, VectorClock};
pub use symbol_table::{SymbolTable, TensorMapArgumentError};

use graphs::GraphResolver;
use host_visible::{CoherentMemory, HostWrites};
use lineage::{
    LineageUpdater, addresses::KernelAddresses, device_state::DeviceState, late_inputs::LateInputs,
    variants::Variants,
};
use plan::Planner;

pub struct Tracker {
    pub symbols: SymbolTable,
    pub contexts: Contexts,
    pub streams: Streams,
    pub memory: Allocations,
    pub modules: Modules,
    pub descriptors: DescriptorTable,
    pub arrays: Arrays,
    pub mappings: Mappings,
    pub graphs: Graphs,
    pub graphics_resources: FxHashMap<HandleId, Resource>,
    pub live_resources: LiveResources,
    pub race_detector: RaceDetector,
    host_writes: HostWrites,
    kernel_addresses: KernelAddresses,
    late_inputs: LateInputs,
    device_state: DeviceState,
    variants: Variants,
    call: CurrentCall,
}

/// The call that the tracker is applying.
pub(crate) struct CurrentCall {
    /// The call that is being committed or, while a deferred operation runs, the call that enqueued it.
    pub site: CallSite,
    /// The highest call number that has been committed.
    pub last_number: u64,
    /// Keeps the unknown bytes of one tracker from matching those of another.
    pub salt: Hash,
}

impl CurrentCall {
    /// Returns the source ID of the bytes that this call clobbers.
    pub fn get_clobbered_source_id(&self) -> Hash {
        self.salt.with_salt(self.site.number)
    }
}

impl Tracker {
    /// `capability` is the compute capability of the device, such as 90 for `sm_90`. `role` must differ between
    /// trackers whose keys are compared.
    pub fn new(capability: u32, role: &str) -> Self {
        // No call has the number 0, so the function is arbitrary.
        let site = CallSite { number: 0, function: &cutape_api::FUNCTIONS[0] };
        Self {
            symbols: SymbolTable::default(),
            contexts: Contexts::default(),
            streams: Streams::default(),
            memory: Allocations::default(),
            modules: Modules::new(capability),
            descriptors: DescriptorTable::default(),
            arrays: Arrays::default(),
            mappings: Mappings::default(),
            graphs: Graphs::default(),
            graphics_resources: FxHashMap::default(),
            live_resources: LiveResources::default(),
            race_detector: RaceDetector::default(),
            host_writes: HostWrites::default(),
            kernel_addresses: KernelAddresses::default(),
            late_inputs: LateInputs::default(),
            device_state: DeviceState::default(),
            variants: Variants::default(),
            call: CurrentCall { site, last_number: 0, salt: Hash::of(role.as_bytes()) },
        }
    }

    /// Returns the number of the last call that was committed.
    pub fn get_last_call_number(&self) -> u64 {
        self.call.last_number
    }

    pub fn as_view(&self) -> TrackerView<'_> {
        TrackerView { symbols: &self.symbols, memory: &self.memory, site: self.call.site }
    }

    #[inline(always)]
    fn as_planner(&mut self, thread: ThreadNumber) -> Planner<'_> {
        Planner {
            streams: &mut self.streams,
            modules: &mut self.modules,
            memory: &mut self.memory,
            symbols: &self.symbols,
            contexts: &self.contexts,
            descriptors: &self.descriptors,
            arrays: &self.arrays,
            mappings: &self.mappings,
            graphs: &self.graphs,
            kernel_addresses: &self.kernel_addresses,
            call: &self.call,
            thread,
        }
    }

    #[inline(always)]
    fn as_lineage_updater(&mut self) -> LineageUpdater<'_> {
        LineageUpdater {
            memory: CoherentMemory {
                allocations: &mut self.memory,
                writes: &mut self.host_writes,
                streams: &mut self.streams,
                race_detector: &mut self.race_detector,
                kernel_addresses: &mut self.kernel_addresses,
                symbols: &self.symbols,
                mappings: &self.mappings,
                live_resources: &self.live_resources,
                call: &self.call,
            },
            late_inputs: &mut self.late_inputs,
            variants: &mut self.variants,
            device_state: &self.device_state,
            contexts: &self.contexts,
        }
    }

    #[inline(always)]
    fn as_coherent_memory(&mut self) -> CoherentMemory<'_> {
        self.as_lineage_updater().memory
    }

    fn as_graph_resolver(&self) -> GraphResolver<'_> {
        GraphResolver::new(&self.graphs, &self.memory)
    }
}
