//! Stream capture and graphs.

use super::{copies::COPY_3D, launches::KERNEL_NODE};
use crate::declarations::prelude::*;

const EXECUTABLE: ParamType = Handle(HandleKind::Executable);
const NEW_EXECUTABLE: ParamType = Out(&New(HandleKind::Executable));
const NEW_NODE: ParamType = Out(&New(HandleKind::Node));
const MODE: ParamType = Enum(&CAPTURE_MODE);
const STATUS: ParamType = Out(&Enum(&CAPTURE_STATUS));
const NODES: ParamType = List(&NODE, Of("count"));
/// The `CUgraphEdgeData` of each edge, which is 0 for a default dependency.
const EDGES: ParamType = List(&U64, Of("count"));
const MEMSET: ParamType =
    Struct(params![dst: PTR, pitch: U64, value: U32, element_size: U32, width: U64, height: U64]);
/// `CUDA_HOST_NODE_PARAMS`, a struct of a function and its user data.
const HOST_NODE: ParamType = In(&Handle(HandleKind::Callback));
const DEPENDENCIES: &[Param] = params![graph: GRAPH, from: In(&NODES), to: In(&NODES), count: U64];
const DEPENDENCIES_WITH_DATA: &[Param] =
    params![graph: GRAPH, from: In(&NODES), to: In(&NODES), edges: In(&EDGES), count: U64];

macro_rules! new_node {
    ($($rest:tt)*) => { params![node: NEW_NODE, graph: GRAPH, after: In(&NODES), count: U64, $($rest)*] };
}

api! {
    Driver;
    fn cuStreamBeginCapture | cuStreamBeginCapture_ptsz(stream: STREAM) => BeginCapture;
    fn cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz(stream: STREAM, mode: MODE) => BeginCapture;
    fn cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz(stream: STREAM, graph: GRAPH,
        after: In(&NODES), edges: In(&EDGES), count: U64, mode: MODE) => UnknownEffects;
    fn cuStreamEndCapture | cuStreamEndCapture_ptsz(stream: STREAM, graph: Out(&GRAPH)) => EndCapture;
    fn cuStreamIsCapturing | cuStreamIsCapturing_ptsz(stream: STREAM, status: STATUS) => Untracked;
    fn cuStreamGetCaptureInfo | cuStreamGetCaptureInfo_ptsz(stream: STREAM, status: STATUS, id: Out(&U64))
        => ListNodes;
    fn cuStreamGetCaptureInfo_v2 | cuStreamGetCaptureInfo_v2_ptsz(stream: STREAM, status: STATUS, id: Out(&U64),
        graph: Out(&GRAPH), last: Out(&LibraryOwned(&NODES)), count: Out(&U64)) => ListNodes;
    fn cuStreamGetCaptureInfo_v3 | cuStreamGetCaptureInfo_v3_ptsz(stream: STREAM, status: STATUS, id: Out(&U64),
        graph: Out(&GRAPH), last: Out(&LibraryOwned(&NODES)), edges: Out(&LibraryOwned(&EDGES)), count: Out(&U64))
        => ListNodes;
    fn cuStreamUpdateCaptureDependencies | cuStreamUpdateCaptureDependencies_ptsz(stream: STREAM,
        after: In(&NODES), count: U64, flags: U32) => UnknownEffects;
    fn cuStreamUpdateCaptureDependencies_v2 | cuStreamUpdateCaptureDependencies_v2_ptsz(stream: STREAM,
        after: In(&NODES), edges: In(&EDGES), count: U64, flags: U32) => UnknownEffects;
    fn cuThreadExchangeStreamCaptureMode(mode: InOut(&MODE)) => Untracked;

    fn cuGraphInstantiateWithFlags(executable: NEW_EXECUTABLE, graph: GRAPH, flags: U64) => Instantiate;
    fn cuGraphInstantiate_v2 | cuGraphInstantiate(executable: NEW_EXECUTABLE, graph: GRAPH, failed: Opaque,
        log: Opaque, log_size: U64) => Instantiate;
    fn cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz(executable: NEW_EXECUTABLE, graph: GRAPH,
        how: InOut(&Struct(params![flags: U64, stream: STREAM, failed: NODE, result: U32]))) => Instantiate;
    fn cuGraphExecGetFlags(executable: EXECUTABLE, flags: Out(&U64)) => Untracked;
    fn cuGraphExecUpdate_v2(executable: EXECUTABLE, graph: GRAPH,
        outcome: Out(&Struct(params![result: U32, node: NODE, from: NODE]))) => UpdateExecutable;
    fn cuGraphUpload | cuGraphUpload_ptsz(executable: EXECUTABLE, stream: STREAM) => Untracked;
    fn cuGraphLaunch | cuGraphLaunch_ptsz(executable: EXECUTABLE, stream: STREAM) => LaunchGraph;
    fn cuGraphDestroy(graph: GRAPH) => Destroy;
    fn cuGraphExecDestroy(executable: EXECUTABLE) => Destroy;

    fn cuGraphCreate(graph: Out(&New(HandleKind::Graph)), flags: U32) => CreateGraph;
    fn cuGraphClone(clone: Out(&New(HandleKind::Graph)), graph: GRAPH) => CloneGraph;
    fn cuGraphAddEmptyNode [new_node![]] => ExtendGraph;
    fn cuGraphAddKernelNode_v2 | cuGraphAddKernelNode [new_node![launch: In(&KERNEL_NODE)]] => ExtendGraph;
    fn cuGraphAddMemcpyNode [new_node![copy: In(&COPY_3D), context: CONTEXT]] => ExtendGraph;
    fn cuGraphAddMemsetNode [new_node![fill: In(&MEMSET), context: CONTEXT]] => ExtendGraph;
    fn cuGraphAddHostNode [new_node![callback: HOST_NODE]] => ExtendGraph;
    fn cuGraphAddChildGraphNode [new_node![child: GRAPH]] => ExtendGraph;
    fn cuGraphAddEventRecordNode [new_node![recorded: EVENT]] => ExtendGraph;
    fn cuGraphAddEventWaitNode [new_node![awaited: EVENT]] => ExtendGraph;
    fn cuGraphAddDependencies [DEPENDENCIES] => ExtendGraph;
    fn cuGraphAddDependencies_v2 [DEPENDENCIES_WITH_DATA] => ExtendGraph;
    fn cuGraphRemoveDependencies [DEPENDENCIES] => PruneGraph;
    fn cuGraphRemoveDependencies_v2 [DEPENDENCIES_WITH_DATA] => PruneGraph;
    fn cuGraphDestroyNode(node: NODE) => PruneGraph;

    fn cuGraphKernelNodeSetParams_v2 | cuGraphKernelNodeSetParams(node: NODE, launch: In(&KERNEL_NODE))
        => ChangeNode;
    fn cuGraphMemcpyNodeSetParams(node: NODE, copy: In(&COPY_3D)) => ChangeNode;
    fn cuGraphMemsetNodeSetParams(node: NODE, fill: In(&MEMSET)) => ChangeNode;
    fn cuGraphHostNodeSetParams(node: NODE, callback: HOST_NODE) => ChangeNode;
    fn cuGraphEventRecordNodeSetEvent(node: NODE, recorded: EVENT) => ChangeNode;
    fn cuGraphEventWaitNodeSetEvent(node: NODE, awaited: EVENT) => ChangeNode;
    fn cuGraphExecKernelNodeSetParams_v2 | cuGraphExecKernelNodeSetParams(executable: EXECUTABLE, node: NODE,
        launch: In(&KERNEL_NODE)) => ChangeNode;
    fn cuGraphExecMemcpyNodeSetParams(executable: EXECUTABLE, node: NODE, copy: In(&COPY_3D), context: CONTEXT)
        => ChangeNode;
    fn cuGraphExecMemsetNodeSetParams(executable: EXECUTABLE, node: NODE, fill: In(&MEMSET), context: CONTEXT)
        => ChangeNode;
    fn cuGraphExecHostNodeSetParams(executable: EXECUTABLE, node: NODE, callback: HOST_NODE) => ChangeNode;
    fn cuGraphExecEventRecordNodeSetEvent(executable: EXECUTABLE, node: NODE, recorded: EVENT) => ChangeNode;
    fn cuGraphExecEventWaitNodeSetEvent(executable: EXECUTABLE, node: NODE, awaited: EVENT) => ChangeNode;
    fn cuGraphNodeSetEnabled(executable: EXECUTABLE, node: NODE, enabled: U32) => ChangeNode;

    fn cuGraphGetNodes(graph: GRAPH, nodes: Out(&NODES), count: InOut(&U64)) => ListNodes;
    fn cuGraphGetRootNodes(graph: GRAPH, roots: Out(&NODES), count: InOut(&U64)) => ListNodes;
    fn cuGraphGetEdges(graph: GRAPH, from: Out(&NODES), to: Out(&NODES), count: InOut(&U64)) => ListNodes;
    fn cuGraphGetEdges_v2(graph: GRAPH, from: Out(&NODES), to: Out(&NODES), edges: Out(&EDGES),
        count: InOut(&U64)) => ListNodes;
    fn cuGraphNodeGetDependencies(node: NODE, after: Out(&NODES), count: InOut(&U64)) => ListNodes;
    fn cuGraphNodeGetDependencies_v2(node: NODE, after: Out(&NODES), edges: Out(&EDGES), count: InOut(&U64))
        => ListNodes;
    fn cuGraphNodeGetDependentNodes(node: NODE, before: Out(&NODES), count: InOut(&U64)) => ListNodes;
    fn cuGraphNodeGetDependentNodes_v2(node: NODE, before: Out(&NODES), edges: Out(&EDGES), count: InOut(&U64))
        => ListNodes;
    fn cuGraphNodeFindInClone(twin: Out(&NODE), original: NODE, graph: GRAPH) => ListNodes;

    fn cuGraphNodeGetType(node: NODE, kind: Out(&Enum(&NODE_TYPE))) => Untracked;
    fn cuGraphNodeGetEnabled(executable: EXECUTABLE, node: NODE, enabled: Out(&U32)) => Untracked;
    fn cuGraphKernelNodeGetParams_v2 | cuGraphKernelNodeGetParams(node: NODE, launch: Out(&KERNEL_NODE))
        => Untracked;
    fn cuGraphMemcpyNodeGetParams(node: NODE, copy: Out(&COPY_3D)) => Untracked;
    fn cuGraphMemsetNodeGetParams(node: NODE, fill: Out(&MEMSET)) => Untracked;
    fn cuGraphEventRecordNodeGetEvent(node: NODE, recorded: Out(&EVENT)) => Untracked;
    fn cuGraphEventWaitNodeGetEvent(node: NODE, awaited: Out(&EVENT)) => Untracked;
    fn cuGraphDebugDotPrint(graph: GRAPH, path: Text, flags: U32) => Untracked;
}
