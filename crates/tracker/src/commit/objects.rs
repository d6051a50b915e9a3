//! Routes each state change to its component, and cascades the destruction of objects.

use cutape_api::{AllocationId, HandleId, HandleKind, MemoryKind, ThreadNumber, Value};

use crate::{
    Backend, Graph, GraphId, HostRegion, Module, PitchedLayout, Plan, QueueId, ReadPurpose, Segment,
    Subresource, Tracker,
    command::{SharedObject, StateChange},
    graphs::Task,
    plan::Op,
};

impl Tracker {
    /// `plan` is `None` if the call had no plan. Returns `None`, and skips the rest of `change`, if
    /// `change` refers to an unknown object.
    #[inline(always)]
    pub(super) fn update_objects<B: Backend>(
        &mut self,
        change: StateChange,
        plan: Option<&Plan>,
        thread: ThreadNumber,
        backend: &mut B,
    ) -> Option<()> {
        let (site, queue) = (self.call.site, plan.and_then(|plan| plan.queue));
        match change {
            StateChange::Context(change) => {
                let destroyed = self.contexts.apply_change(change, thread)?;
                self.destroy_context_objects(destroyed, backend);
            }
            StateChange::SetPeerAccess { peer, is_enabled } => {
                self.contexts.set_peer_access(self.contexts.get_current(thread)?, peer, is_enabled)
            }
            StateChange::SetLimit { limit, value } => {
                self.device_state.set_limit(self.contexts.get_current(thread)?, limit, value)
            }
            StateChange::SetPoolAccess(access) => self.device_state.set_pool_access(access),
            StateChange::SynchronizeContext => self.host_writes.record_context_wait(site),

            StateChange::Allocate { allocation, size, kind, is_read_only } => {
                let has_context = !matches!(kind, MemoryKind::StreamOrdered | MemoryKind::Reserved);
                self.memory.insert(
                    Some(allocation),
                    size,
                    kind,
                    self.contexts.get_current(thread).filter(|_| has_context),
                );
                if kind == MemoryKind::Registered {
                    self.symbols.mark_registered(allocation);
                }
                if is_read_only {
                    self.device_state.mark_read_only(allocation);
                }
                self.enqueue_allocation(allocation, queue?, thread, backend);
            }
            StateChange::Free(_) if queue.is_some_and(|queue| self.streams.captures.contains(queue)) => {}
            StateChange::Free(allocation) => {
                self.graphs.mark_freed(allocation);
                // A stream-ordered free is an operation of the plan.
                if queue.is_none() {
                    self.free_synchronously(allocation, backend);
                }
            }
            StateChange::CreateArray { array, shape } => {
                self.arrays.insert(array, shape, self.contexts.get_current(thread), &mut self.memory);
            }
            StateChange::Mipmap(change) => self.arrays.apply_mipmap_change(
                change,
                self.contexts.get_current(thread),
                &mut self.memory,
            )?,
            StateChange::CreateSampler(id, command) => {
                let sampler = self.arrays.build_sampler(&command).ok()?;
                self.arrays.samplers.insert(id.to_key(self.contexts.get_current(thread)), sampler);
            }
            StateChange::DestroySampler(id) => {
                _ = self.arrays.samplers.remove(&id.to_key(self.contexts.get_current(thread)))
            }
            StateChange::CreatePhysical { physical, size, properties } => {
                self.mappings.create_physical(physical, size, properties.clone())
            }
            StateChange::RetainPhysical(physical) => self.mappings.retain_physical(physical),
            StateChange::Map { address, size, physical } => {
                let tracked_physical = if plan.is_some() { Some(physical?) } else { None };
                self.mappings.map(address, size, tracked_physical, &mut self.memory)?;
                if self.mappings.is_shared(physical?) {
                    self.mappings.mark_shared(SharedObject::Allocation(address.allocation), &mut self.memory);
                }
            }
            StateChange::Unmap { address, size } => self.mappings.unmap(address, size, &mut self.memory)?,
            StateChange::SetAccess { address, size, access } => {
                self.mappings.set_access(address, size, access, &mut self.memory)?
            }

            StateChange::CreateStream { stream, is_blocking } => {
                self.streams.create_stream(stream, self.contexts.get_current(thread)?, is_blocking)
            }
            StateChange::CreateEvent { event, flags } => {
                self.streams.create_event(event, self.contexts.get_current(thread), flags)
            }
            // An external event in a capture is a node, which the plan has added.
            StateChange::RecordEvent(_) | StateChange::WaitEvent(_) if plan?.graph.is_some() => {}
            StateChange::RecordEvent(event) => self.streams.record_event(event, queue?, thread),
            StateChange::WaitEvent(event) => {
                // Only the emulated driver needs short clocks, and only it commits each asynchronous call directly
                // after planning it.
                let queue = if self.race_detector.is_enabled {
                    self.streams.continue_chain(queue?, event)
                } else {
                    queue?
                };
                self.streams.wait_for_event(event, queue, thread);
            }
            StateChange::StartHostFunction(callback) => {
                self.start_host_function(self.streams.find_callback_queue(callback)?, thread, backend)
            }
            StateChange::EndHostFunction(callback) => {
                self.end_host_function(self.streams.find_callback_queue(callback)?, backend)
            }
            StateChange::CompleteStream(completion) => {
                self.as_coherent_memory().expose_saved_ranges(completion.writes, backend);
                let queue = self.streams.resolve(completion.stream?, thread, &self.contexts).ok()?;
                self.as_coherent_memory().complete_stream(queue, completion.printed, backend);
            }
            StateChange::StallStream(stream) => {
                let queue = self.streams.resolve(stream, thread, &self.contexts).ok()?;
                self.host_writes.completions.record_stall(queue, &self.streams);
            }

            StateChange::LoadModule(load) => {
                let context =
                    self.contexts.get_current(thread).filter(|_| load.module.kind == HandleKind::Module);
                self.modules.load(load, context, self.call.salt, backend);
            }
            StateChange::UnloadModule(module) => {
                let module = self.modules.canonicalize(module);
                self.unload_modules(|handle, _| handle == module);
            }
            StateChange::GetFunction { function, module, name } => {
                self.modules.add_function(function, module, name)?
            }
            StateChange::GetVariable { lookup, allocation } => {
                self.modules.bind_variable(
                    lookup,
                    allocation,
                    self.contexts.get_current(thread),
                    &mut self.memory,
                    site,
                )?;
                if let Err(error) =
                    self.kernel_addresses.check_relocatable(self.memory.canonicalize(allocation))
                {
                    backend.report_execution_error(site, error);
                }
            }
            StateChange::AddAlias { alias, original } => self.modules.add_alias(alias, original),
            StateChange::DescribeKernel(description) => self.modules.describe_kernel(description)?,

            StateChange::BeginCapture { mode } => {
                self.streams.captures.begin(GraphId(site.number), queue?, thread, mode);
                self.graphs.insert(GraphId(site.number), None, Graph::default());
            }
            StateChange::EndCapture { stream, graph } => {
                let queue = self.streams.resolve(stream, thread, &self.contexts).ok()?;
                self.end_capture(queue, graph);
            }
            StateChange::CreateGraph(graph) => {
                self.graphs.insert(GraphId(site.number), graph, Graph::default())
            }
            StateChange::ListNodes { query, graph, outputs } => {
                let nodes = self.run_node_query(query, thread).ok()??;
                self.graphs.bind_listed_handles(nodes, graph, &outputs);
            }

            StateChange::SetMapFlags { resource, flags } => {
                self.graphics_resources.entry(resource).or_default().map_flags = flags
            }
            StateChange::MapGraphics { resources, stream } => {
                for resource in resources.iter().filter_map(Value::handle) {
                    self.graphics_resources.entry(resource).or_default().stream = stream.clone();
                }
            }
            StateChange::UnmapGraphics { resources } => resources
                .iter()
                .filter_map(Value::handle)
                .for_each(|resource| self.release_subresources(resource)),
            StateChange::UploadGraphics { resource, subresource, bytes } => {
                self.upload_subresource(resource, subresource, bytes, thread, backend)?
            }

            StateChange::UpdateDescriptor(handle, call) => self.descriptors.apply_call(
                self.modules.canonicalize(handle),
                call,
                site.number,
                &self.modules,
            ),
            StateChange::Destroy(handle) => {
                self.streams.destroy(handle);
                if self.mappings.release_physical(handle) {
                    self.remove_handle(handle);
                }
            }
        }
        Some(())
    }

    fn enqueue_allocation<B: Backend>(
        &mut self,
        allocation: AllocationId,
        queue: QueueId,
        thread: ThreadNumber,
        backend: &mut B,
    ) {
        if self.streams.captures.contains(queue) {
            self.graphs.set_allocated_flag(allocation, false);
            self.streams.captures.add_node(
                queue,
                Task::from_op(Op::Allocate(allocation), Value::Unset),
                &mut self.graphs,
            );
        } else {
            self.enqueue_op(queue, &Op::Allocate(allocation), thread, backend);
        }
    }

    /// Ends the capture that began on `origin`. With no `handle` the capture has failed, and its graph is destroyed.
    fn end_capture(&mut self, origin: QueueId, handle: Option<HandleId>) {
        let Some(graph) = self.streams.captures.end(origin) else { return };
        match (handle, self.graphs.find_handle(graph)) {
            (Some(_), _) => self.graphs.bind_handle(graph, handle),
            (None, Some(earlier_handle)) => self.remove_handle(earlier_handle),
            (None, None) => self.graphs.remove(graph).into_iter().for_each(|node| self.remove_handle(node)),
        }
    }

    /// Creates the allocation for `subresource` of a mapped `resource`, and fills it with the host memory `bytes`.
    fn upload_subresource<B: Backend>(
        &mut self,
        resource: HandleId,
        subresource: Subresource,
        bytes: &Value,
        thread: ThreadNumber,
        backend: &mut B,
    ) -> Option<()> {
        let context = self.contexts.get_current(thread);
        self.graphics_resources.get_mut(&resource)?.subresources.push(subresource);
        let allocation = match subresource {
            Subresource::Buffer(allocation, size) => {
                self.memory.insert(Some(allocation), size, MemoryKind::Device, context)
            }
            Subresource::Image(array, shape) => {
                self.arrays.insert(array, shape, context, &mut self.memory)?
            }
        };
        let Value::Host(memory) = bytes else { return None };
        let region = HostRegion::Pageable(memory.clone(), PitchedLayout::linear(0, subresource.size()));
        let segment =
            self.as_coherent_memory().read_host(&region, ReadPurpose::Copy { device_offset: 0 }, backend);
        self.memory.overwrite(allocation, segment);
        Some(())
    }

    fn release_subresources(&mut self, resource: HandleId) {
        let Some(resource) = self.graphics_resources.get_mut(&resource) else { return };
        for subresource in std::mem::take(&mut resource.subresources) {
            match subresource {
                Subresource::Buffer(allocation, _) => self.free_allocation(allocation),
                Subresource::Image(array, _) => self.remove_handle(array),
            }
        }
    }

    fn unload_modules(&mut self, predicate: impl Fn(HandleId, &Module) -> bool) {
        let handles = self.modules.unload_if(predicate, &mut self.memory, &mut self.symbols);
        handles.into_iter().for_each(|handle| self.remove_handle(handle));
    }

    fn destroy_context_objects<B: Backend>(&mut self, context: HandleId, backend: &mut B) {
        if self.race_detector.is_enabled {
            let clock = self.streams.get_context_clock(context);
            self.as_coherent_memory().order_host_after(&clock, backend);
        }
        self.live_resources.remove_handle(context);
        self.device_state.remove_context(context);
        self.streams.remove_context(context).into_iter().for_each(|handle| self.remove_handle(handle));
        self.unload_modules(|_, module| module.context == Some(context));
        self.arrays.remove_samplers(context);
        self.arrays
            .list_in_context(context, &self.memory)
            .into_iter()
            .for_each(|array| self.remove_handle(array));
        self.memory
            .list_in_context(context)
            .into_iter()
            .for_each(|allocation| self.free_allocation(allocation));
    }

    /// Graph memory only loses its contents, because it keeps its address for the next launch.
    pub(super) fn free_allocation(&mut self, id: AllocationId) {
        if self.race_detector.is_enabled {
            let is_graph_memory = self.graphs.owns_allocation(self.memory.canonicalize(id));
            let mut memory = self.as_coherent_memory();
            let (race_detector, inputs) = memory.split_race_detector();
            race_detector.record_free(id, is_graph_memory, inputs);
        }
        match self.memory.get(id).filter(|_| self.graphs.owns_allocation(id)) {
            Some(allocation) => self.memory.overwrite(id, Segment::unwritten(allocation.size)),
            None => self.symbols.remove_memory(self.memory.remove(id).unwrap_or(id)),
        }
    }

    /// Removes `handle`, and the objects that it owns, from every component.
    pub(super) fn remove_handle(&mut self, handle: HandleId) {
        let released = self.arrays.remove_handle(handle);
        released.allocations.into_iter().for_each(|allocation| self.free_allocation(allocation));
        released.handles.into_iter().for_each(|handle| self.remove_handle(handle));
        self.descriptors.remove(handle);
        self.graphics_resources.remove(&handle);
        self.graphs.remove_handle(handle).into_iter().for_each(|node| self.remove_handle(node));
        self.live_resources.remove_handle(handle);
        self.symbols.remove_handle(handle);
    }
}
