//! Graphs: construction, modification, instantiation and queries.

use cutape_api::{Call, CallSite, HandleId, HandleKind, Status, ThreadNumber, Value};
use cutape_args::{
    DriverCaptureQuery, DriverKernelNodeEdit, DriverNodeListQuery, FunctionId, Identify, LaunchDimensions,
};
use cutape_tracker::{
    GraphId, LaunchConfig, NodeId, NodeKind, NodeLists, Rejection, Tracker, ensure_valid, invalid_value,
    reject, rejection,
};

use super::{
    handles::{allocate_handle, reuse_or_create_handle},
    launches::{Launcher, get_volume},
    modules::registers::validate_register_count,
    state::DriverState,
};
use crate::{
    error::{ModelResult, fail_as_unsupported},
    handler::{accept_call, handlers, set_output, validate_flag_bits},
};

// The flags of `CUgraphInstantiate_flags`.
const AUTO_FREE: u64 = 1;
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
const NODE_PRIORITY: u64 = 8;

/// The maximum number of entries that a query writes to one output array.
const MAX_OUTPUT_LEN: usize = 1 << 24;

handlers! {
    CuGraphCreate, Driver => |state, call, _| {
        validate_flag_bits(call.flags(), 0)?;
        state.create_handle(call.graph_mut(), HandleKind::Graph).map(drop)
    };
    CuGraphClone, Driver => |state, call, _| {
        state.create_handle(call.clone_mut(), HandleKind::Graph).map(drop)
    };
    CuGraphAddEmptyNode | CuGraphAddMemcpyNode | CuGraphAddMemsetNode | CuGraphAddHostNode
    | CuGraphAddChildGraphNode | CuGraphAddEventRecordNode
    | CuGraphAddEventWaitNode, Device => |state, call, _| {
        state.create_handle(call.node_mut(), HandleKind::Node).map(drop)
    };
    CuGraphAddKernelNodeV2, Context => |state, call, _| {
        Launcher::new(state).prepare_kernel_node(call.as_ref())?;
        state.create_handle(call.node_mut(), HandleKind::Node).map(drop)
    };
    CuGraphKernelNodeSetParamsV2, Context => |state, call, _| {
        Launcher::new(state).prepare_kernel_node(call.as_ref())
    };
    CuGraphExecKernelNodeSetParamsV2, Context => |state, call, site| {
        let edit: &DriverKernelNodeEdit = call.as_ref();
        Launcher::new(state).prepare_kernel_node(edit)?;
        let node = edit.launch().expect("`prepare_kernel_node` rejects a null `launch`");
        let config = LaunchConfig::from(LaunchDimensions::from(node));
        validate_register_count(state, node.function(), get_volume(config.block), call.thread, site)
    };
    CuGraphAddDependencies | CuGraphAddDependenciesV2 | CuGraphRemoveDependencies
    | CuGraphRemoveDependenciesV2 | CuGraphDestroyNode | CuGraphMemcpyNodeSetParams
    | CuGraphMemsetNodeSetParams | CuGraphHostNodeSetParams
    | CuGraphEventRecordNodeSetEvent | CuGraphEventWaitNodeSetEvent | CuGraphExecMemcpyNodeSetParams
    | CuGraphExecMemsetNodeSetParams | CuGraphExecHostNodeSetParams | CuGraphExecEventRecordNodeSetEvent
    | CuGraphExecEventWaitNodeSetEvent | CuGraphNodeSetEnabled, Driver => accept_call;

    DriverNodeListQuery, Driver => |state, call, _| write_node_lists(&mut state.tracker, call);
    CuGraphNodeFindInClone, Driver => |state, call, _| {
        let NodeLists { graph, lists } = list_queried_nodes(&mut state.tracker, call)?;
        set_output!(call.set_twin(get_node_handle(&mut state.tracker, graph, lists[0][0])))
    };
    DriverCaptureQuery, Device => |state, call, _| write_capture_info(&mut state.tracker, call);
    CuStreamEndCapture, Device => |state, call, _| {
        let Some(NodeLists { graph, .. }) = state.tracker.list_nodes(call)? else {
            reject!(Status::ILLEGAL_STATE, "the stream is not being captured")
        };
        write_graph_handle(&mut state.tracker, graph, call.graph_mut())
    };
    CuGraphNodeGetType, Driver => |state, call, _| {
        let (_, node) = state.tracker.resolve_node(call)?;
        set_output!(call.set_kind(node.task.kind as u32))
    };
    CuGraphNodeGetEnabled, Driver => |state, call, _| {
        let (_, node) = state.tracker.resolve_node(call)?;
        node.task.kind.check_can_be_disabled()?;
        set_output!(call.set_enabled(node.is_enabled))
    };
    CuGraphKernelNodeGetParamsV2, Driver => |state, call, _| {
        set_output!(call.set_launch(get_kernel_node_params(&state.tracker, call)?))
    };
    CuGraphMemcpyNodeGetParams, Driver => |state, call, _| {
        set_output!(call.set_copy(get_node_params(&state.tracker, call, NodeKind::Copy)?))
    };
    CuGraphMemsetNodeGetParams, Driver => |state, call, _| {
        set_output!(call.set_fill(get_node_params(&state.tracker, call, NodeKind::Fill)?))
    };
    CuGraphEventRecordNodeGetEvent, Driver => |state, call, _| {
        set_output!(call.set_recorded(get_node_params(&state.tracker, call, NodeKind::RecordEvent)?))
    };
    CuGraphEventWaitNodeGetEvent, Driver => |state, call, _| {
        set_output!(call.set_awaited(get_node_params(&state.tracker, call, NodeKind::WaitEvent)?))
    };

    CuGraphInstantiateV2, Context => |state, call, site| {
        validate_graph_registers(state, call.graph(), call.thread, site)?;
        state.create_handle(call.executable_mut(), HandleKind::Executable).map(drop)
    };
    CuGraphInstantiateWithFlags, Context => |state, call, site| {
        validate_instantiation_flags(call.flags())?;
        validate_graph_registers(state, call.graph(), call.thread, site)?;
        state.create_handle(call.executable_mut(), HandleKind::Executable).map(drop)
    };
    CuGraphInstantiateWithParams, Context => |state, call, site| {
        let params = call.how().ok_or_else(|| Rejection::from_null("how"))?;
        validate_instantiation_flags(params.flags() & !UPLOAD)?;
        let (failed_node, result) = (Value::Null, 0.into());
        call.set_how(Value::List(vec![
            params.raw_flags().clone(),
            params.raw_stream().clone(),
            failed_node,
            result,
        ]));
        validate_graph_registers(state, call.graph(), call.thread, site)?;
        state.create_handle(call.executable_mut(), HandleKind::Executable).map(drop)
    };
    CuGraphExecGetFlags, Driver => |state, call, _| {
        let (_, executable) = state.tracker.resolve_graph(call.executable())?;
        set_output!(call.set_flags(executable.flags.unwrap_or(0) & !UPLOAD))
    };
    CuGraphExecUpdateV2, Device => |state, call, _| {
        let (graph, _) = state.tracker.resolve_graph(call.graph())?;
        let mismatch = state.tracker.find_update_mismatch(call)?;
        let node =
            mismatch.and_then(|(_, node)| node).map(|node| get_node_handle(&mut state.tracker, graph, node));
        let result = mismatch.map_or(0, |(reason, _)| reason as u32);
        call.set_outcome(Value::List(vec![result.into(), node.into(), Value::Null]));
        match mismatch {
            Some((reason, _)) => reject!(Status::GRAPH_EXEC_UPDATE_FAILURE, "{reason}"),
            None => Ok(()),
        }
    };
    CuGraphUpload, Device => |state, call, _| {
        state.tracker.resolve_stream(call)?;
        ensure_handle("executable graph", call.executable())
    };
    CuGraphDestroy, Driver => |_, call, _| ensure_handle("graph", call.graph());
    CuGraphExecDestroy, Driver => |_, call, _| ensure_handle("executable graph", call.executable());
    CuDeviceGraphMemTrim, Driver => |state, call, _| state.devices.get(call.device()).map(drop);
}

/// Unlike most functions, those of graphs return `INVALID_VALUE` for an invalid handle.
fn ensure_handle(object_name: &str, handle: Option<HandleId>) -> ModelResult {
    let reject = || Rejection::from_handle(object_name, None).with_status(Status::INVALID_VALUE);
    Ok(handle.map(drop).ok_or_else(reject)?)
}

fn list_queried_nodes(tracker: &mut Tracker, call: &Call) -> ModelResult<NodeLists> {
    Ok(tracker.list_nodes(call)?.ok_or_else(|| invalid_value!("the arguments refer to no graph"))?)
}

/// Returns the handle of `node`. A captured node gets its handle when the program first queries it.
fn get_node_handle(tracker: &mut Tracker, graph: GraphId, node: NodeId) -> HandleId {
    tracker.graphs.get(graph).and_then(|graph| graph.get_node(node)?.handle).unwrap_or_else(|| {
        let handle = allocate_handle(&mut tracker.symbols, HandleKind::Node);
        tracker.graphs.bind_node_handle(graph, node, handle);
        handle
    })
}

/// Stores the handle of the captured `graph` in `output`. Every query returns the same handle.
fn write_graph_handle(tracker: &mut Tracker, graph: GraphId, output: &mut Value) -> ModelResult {
    reuse_or_create_handle(&mut tracker.symbols, output, HandleKind::Graph, tracker.graphs.find_handle(graph))
}

/// Returns the data of `edge_count` edges. Every edge has the default type, whose data is zero.
fn build_edge_data(edge_count: usize) -> Value {
    std::iter::repeat_n(0, edge_count).collect()
}

/// Returns the output that receives the node list at `list_index`. Only an edge query has two lists.
fn get_list_output(call: &mut DriverNodeListQuery, list_index: usize) -> &mut Value {
    use FunctionId::*;
    let output = match call.id() {
        cuGraphGetNodes => call.nodes_mut(),
        cuGraphGetRootNodes => call.roots_mut(),
        cuGraphGetEdges | cuGraphGetEdges_v2 if list_index == 0 => call.from_mut(),
        cuGraphGetEdges | cuGraphGetEdges_v2 => call.to_mut(),
        cuGraphNodeGetDependencies | cuGraphNodeGetDependencies_v2 => call.after_mut(),
        _ => call.before_mut(),
    };
    output.expect("each function declares the output that its match arm selects")
}

/// With null outputs, writes only the node count. Otherwise fills `count` entries, with nulls after the last node.
fn write_node_lists(tracker: &mut Tracker, call: &mut DriverNodeListQuery) -> ModelResult {
    let NodeLists { graph, lists } = list_queried_nodes(tracker, call)?;
    let (capacity, node_count) = (call.count() as usize, lists[0].len());
    let null_count = (0..lists.len()).filter(|index| get_list_output(call, *index).is_null()).count();
    ensure_valid!(!call.raw_count().is_null(), "`count` is null");
    ensure_valid!([0, lists.len()].contains(&null_count), "only one of `from` and `to` is null");
    if null_count > 0 {
        return set_output!(call.set_count(node_count));
    }
    ensure_valid!(
        capacity > 0 || node_count == 0,
        "`count` is 0 but the output is not null, and there are {node_count} entries"
    );
    for (index, nodes) in lists.into_iter().enumerate() {
        let handles = nodes.into_iter().map(|node| Some(get_node_handle(tracker, graph, node)));
        let entries = handles.chain(std::iter::repeat(None)).take(capacity.min(MAX_OUTPUT_LEN));
        *get_list_output(call, index) = entries.collect();
    }
    let written_count = capacity.min(node_count);
    call.set_edges(build_edge_data(written_count));
    set_output!(call.set_count(written_count))
}

fn write_capture_info(tracker: &mut Tracker, call: &mut DriverCaptureQuery) -> ModelResult {
    let queue = tracker.resolve_stream(call)?;
    set_output!(call.set_status(tracker.streams.get_capture_status(queue)? as u32))?;
    let Some(NodeLists { graph, lists }) = tracker.list_nodes(call)? else { return Ok(()) };
    call.set_id(graph.0);
    // The first version of the function has no further outputs.
    let Some(dependencies) = lists.first() else { return Ok(()) };
    if let Some(output) = call.graph_mut().filter(|output| !output.is_null()) {
        write_graph_handle(tracker, graph, output)?;
    }
    call.set_count(dependencies.len());
    call.set_edges(build_edge_data(dependencies.len()));
    if let Some(output) = call.last_mut().filter(|output| !output.is_null()) {
        *output = dependencies.iter().map(|node| get_node_handle(tracker, graph, *node)).collect();
    }
    Ok(())
}

/// Returns the parameter struct of the `node` argument of `call`, which must be of `expected_kind`.
fn get_node_params(tracker: &Tracker, call: &Call, expected_kind: NodeKind) -> ModelResult<Value> {
    let (_, node) = tracker.resolve_node(call)?;
    node.task.kind.check_is(expected_kind)?;
    match &node.task.params {
        Value::Unset => fail_as_unsupported("the parameters of this captured node"),
        params => Ok(params.clone()),
    }
}

fn get_kernel_node_params(tracker: &Tracker, call: &Call) -> ModelResult<Value> {
    let mut node_params = get_node_params(tracker, call, NodeKind::Kernel)?;
    if let Value::List(fields) = &mut node_params
        && let [function, .., extra] = &mut fields[..]
    {
        let kernel = function.handle().and_then(|function| tracker.modules.get_kernel(function));
        let params = kernel.and_then(|kernel| kernel.params.as_ref()).ok_or_else(|| {
            rejection!(Status::INVALID_HANDLE, "the module of the node's kernel has been unloaded")
        })?;
        if !params.iter().all(|param| param.read_ranges.first() == Some(&(0..param.size))) {
            return fail_as_unsupported(
                "the arguments of a kernel that does not read all of its parameter bytes",
            );
        }
        // The arguments are returned in `kernelParams`, even if the program passed them in `extra`.
        *extra = Value::Null;
    }
    Ok(node_params)
}

/// A kernel node is checked for registers when its graph is instantiated, and not when it is added.
fn validate_graph_registers(
    state: &mut DriverState,
    graph: Option<HandleId>,
    thread: ThreadNumber,
    site: CallSite,
) -> ModelResult {
    let blocks = state.tracker.resolve_graph(graph)?.1.list_kernel_blocks();
    blocks.into_iter().try_for_each(|(function, block)| {
        validate_register_count(state, Some(function), get_volume(block), thread, site)
    })
}

fn validate_instantiation_flags(flags: u64) -> ModelResult {
    match flags & !NODE_PRIORITY {
        0 | AUTO_FREE => Ok(()),
        DEVICE_LAUNCH => fail_as_unsupported("a graph that is launched from the device"),
        _ => reject!(
            Status::INVALID_VALUE,
            "`flags` is {flags:#x}, which is not a valid combination of CUDA_GRAPH_INSTANTIATE_FLAG_*"
        ),
    }
}
