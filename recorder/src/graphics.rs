//! Logs the contents of a mapped graphics resource when the program first gets its pointer or array (an import), and
//! when the program unmaps it (an export).

use cutape_api::{Call, HandleId, HandleKind, ThreadNumber, Value};
use cutape_args::{CallView, CuGraphicsUnmapResources, FunctionId, MappedSubresourceQuery};
use cutape_host_memory::HostMemory;
use cutape_tracker::{Subresource, get_explicit_stream};
use parking_lot::MutexGuard;

use crate::{Recorder, State, create_observation};

/// The buffer of a graphics resource, or one of its arrays.
#[derive(Clone, Copy)]
pub(crate) struct MappedSubresource {
    resource: HandleId,
    subresource: Subresource,
}

/// The parts of a graphics resource that one call has made available to the program.
pub(crate) struct GraphicsImport {
    resource: HandleId,
    /// Omits the subresources that the program already had.
    subresources: Vec<Subresource>,
    /// A mipmapped array, with the array of each level.
    mipmap: Option<(HandleId, Vec<HandleId>)>,
}

impl Recorder {
    /// Returns what `call` has returned to the program, unless the program already had it. For a buffer, assigns the
    /// allocation ID and stores it in `call`.
    pub(crate) fn identify_new_subresource(
        &self,
        state: &mut MutexGuard<State>,
        call: &mut Call,
    ) -> Option<GraphicsImport> {
        let call = MappedSubresourceQuery::of_mut(call).filter(|call| call.succeeded() && !call.is_nested)?;
        let resource = call.resource()?;
        let known_subresources = &state.tracker.graphics_resources.get(&resource)?.subresources;
        let subresource = if let Some(mipmap) = call.mipmap() {
            return self.identify_new_mipmap(state, resource, mipmap);
        } else if let Some(array) = call.array() {
            // A layer of a mapped mipmapped array stays unknown, because it aliases one of the levels.
            let has_mipmap = known_subresources.iter().any(|known| known.has_layers());
            self.identify_new_image(state, array).filter(|_| !has_mipmap)?
        } else {
            let is_new = known_subresources.is_empty() && call.raw_ptr().is_some_and(|ptr| !ptr.is_null());
            let raw_resource = state.tracker.symbols.get_raw_handle(resource).filter(|_| is_new)?;
            let (address, size) =
                MutexGuard::unlocked(state, || self.driver.query_mapped_buffer(raw_resource))?;
            let allocation = state.tracker.symbols.bind_memory(address, size, None);
            call.set_ptr(allocation.with_offset(0));
            Subresource::Buffer(allocation, size)
        };
        Some(GraphicsImport { resource, subresources: vec![subresource], mipmap: None })
    }

    fn identify_new_image(&self, state: &mut MutexGuard<State>, array: HandleId) -> Option<Subresource> {
        let is_new = state.tracker.arrays.get(Some(array)).is_none();
        let raw_array = state.tracker.symbols.get_raw_handle(array).filter(|_| is_new)?;
        let shape = MutexGuard::unlocked(state, || self.driver.query_array_shape(raw_array))?;
        shape.get_size().ok().map(|_| Subresource::Image(array, shape))
    }

    fn identify_new_mipmap(
        &self,
        state: &mut MutexGuard<State>,
        resource: HandleId,
        mipmap: HandleId,
    ) -> Option<GraphicsImport> {
        let is_new = state.tracker.arrays.get_mipmap(Some(mipmap)).is_none();
        let raw_mipmap = state.tracker.symbols.get_raw_handle(mipmap).filter(|_| is_new)?;
        let raw_levels: Vec<_> = MutexGuard::unlocked(state, || {
            (0..u32::BITS).map_while(|level| self.driver.query_mipmap_level(raw_mipmap, level)).collect()
        });
        let symbols = &mut state.tracker.symbols;
        let identify_level = |raw_array| {
            symbols.find_handle_id(HandleKind::Array, raw_array).unwrap_or_else(|| {
                let array = symbols.allocate_handle_id(HandleKind::Array);
                symbols.bind_handle(array, raw_array)
            })
        };
        let levels: Vec<_> = raw_levels.into_iter().map(identify_level).collect();
        let is_level =
            |known: &Subresource| matches!(known, Subresource::Image(array, _) if levels.contains(array));
        // The mipmapped array stays unknown if it aliases a layer that the program already has.
        if !state.tracker.graphics_resources.get(&resource)?.subresources.iter().all(is_level) {
            return None;
        }
        let subresources = levels.iter().filter_map(|array| self.identify_new_image(state, *array)).collect();
        Some(GraphicsImport { resource, subresources, mipmap: Some((mipmap, levels)) })
    }

    /// Logs `graphics_lent` for each subresource of `import`, with its contents only if the map flags allow CUDA to
    /// read them.
    pub(crate) fn log_graphics_import(
        &self,
        state: &mut MutexGuard<State>,
        thread: ThreadNumber,
        import: GraphicsImport,
    ) {
        let Some(resource) = state.tracker.graphics_resources.get(&import.resource) else { return };
        let (stream, is_read) = (resource.stream.clone(), resource.is_read());
        for subresource in import.subresources {
            let contents = match is_read {
                true => self.download_contents(state, thread, subresource, &stream),
                false => Some(Value::Null),
            };
            if let Some(contents) = contents {
                let mapped = MappedSubresource { resource: import.resource, subresource };
                self.log_transfer(state, FunctionId::graphics_lent, mapped, contents, stream.clone(), thread);
            }
        }
        if let Some((mipmap, levels)) = import.mipmap {
            let args = vec![mipmap.into(), Value::from_iter(levels)];
            self.log_observation(state, create_observation(FunctionId::mipmap_mapped, thread, args));
        }
    }

    /// If `call` unmaps resources, logs `graphics_returned` for each subresource that CUDA may have written.
    pub(crate) fn log_graphics_exports(&self, state: &mut MutexGuard<State>, call: &Call) {
        let Some(call) = CuGraphicsUnmapResources::of(call).filter(|call| !call.is_nested) else { return };
        let list_subresources = |resource: HandleId| {
            let mapping =
                state.tracker.graphics_resources.get(&resource).filter(|mapping| mapping.is_written());
            let subresources = mapping.into_iter().flat_map(|mapping| &mapping.subresources);
            subresources.map(move |&subresource| MappedSubresource { resource, subresource })
        };
        let resources = call.resources().iter().filter_map(Value::handle);
        for mapped in Vec::from_iter(resources.flat_map(list_subresources)) {
            let stream = get_explicit_stream(call);
            if let Some(contents) = self.download_contents(state, call.thread, mapped.subresource, &stream) {
                self.log_transfer(
                    state,
                    FunctionId::graphics_returned,
                    mapped,
                    contents,
                    stream,
                    call.thread,
                );
            }
        }
    }

    /// Returns `None`, which leaves the contents unknown, if waiting for `stream` could deadlock behind a host
    /// function or invalidate a stream capture.
    fn download_contents(
        &self,
        state: &mut MutexGuard<State>,
        thread: ThreadNumber,
        subresource: Subresource,
        stream: &Value,
    ) -> Option<Value> {
        let tracker = &state.tracker;
        if tracker.streams.is_blocked()
            || tracker.streams.is_capturing()
            || tracker.contexts.get_usable(thread).is_err()
        {
            return None;
        }
        let (source, layout) = match subresource {
            Subresource::Buffer(allocation, _) => {
                (tracker.symbols.get_raw_address(allocation.with_offset(0))?, None)
            }
            Subresource::Image(array, shape) => {
                (tracker.symbols.get_raw_handle(array)?, shape.get_byte_extent().ok())
            }
        };
        let (raw_stream, buffer) =
            (state.get_raw_stream(stream)?, HostMemory::allocate(subresource.size() as usize).ok()?);
        MutexGuard::unlocked(state, || {
            buffer.write(|output| self.driver.download(source, layout, raw_stream, output))
        })?;
        Some(Value::Host(buffer))
    }

    fn log_transfer(
        &self,
        state: &mut State,
        function: FunctionId,
        MappedSubresource { resource, subresource }: MappedSubresource,
        contents: Value,
        stream: Value,
        thread: ThreadNumber,
    ) {
        let mut observation = subresource.to_observation(function, resource, contents, stream, thread);
        let (plan, capture) = (state.tracker.plan(&observation), self.create_capture(state));
        state.commit_and_log(&mut observation, &plan, capture);
    }
}
