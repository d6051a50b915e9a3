//! Graph edits and node queries.

use cutape_api::{Call, HandleId, Semantics, Value};
use cutape_args::{
    CallView, CuGraphClone, CuGraphExecUpdateV2, TrackedGraphEdit, TrackedGraphUse, TrackedInstantiation,
    TrackedNodeQuery,
};
use smallvec::SmallVec;

use super::{CopyCommand, FillCommand, LaunchCommand, StreamRef, cast};

pub(crate) enum GraphCommand<'a> {
    /// `operation` is `None` if the parameters of the node are null or invalid.
    AddNode {
        graph: Option<HandleId>,
        dependencies: NodeList<'a>,
        operation: Option<Box<NodeCommand<'a>>>,
    },
    RemoveNode(NodeRef),
    SetNodeParams {
        node: NodeRef,
        operation: Option<Box<NodeCommand<'a>>>,
    },
    SetNodeEnabled {
        node: NodeRef,
        is_enabled: bool,
    },
    AddEdges(EdgeList<'a>),
    RemoveEdges(EdgeList<'a>),
    Clone {
        graph: Option<HandleId>,
    },
    Instantiate {
        graph: Option<HandleId>,
        flags: u64,
    },
    UpdateExecutable(ExecutableUpdate),
}

/// The operation of a node. `params` is the struct that a later `cuGraph*NodeGetParams` call returns.
pub(crate) enum NodeCommand<'a> {
    Empty,
    Launch { launch: LaunchCommand<'a>, params: &'a Value },
    Copy { copy: CopyCommand<'a>, params: &'a Value },
    Fill { fill: FillCommand<'a>, params: &'a Value },
    HostFunction(HandleId),
    Child(HandleId),
    RecordEvent(HandleId),
    WaitEvent(HandleId),
}

/// A `node` argument.
#[derive(Clone, Copy)]
pub(crate) enum NodeRef {
    /// The node in the graph that owns it.
    InGraph(Option<HandleId>),
    /// The copy of `node` in `executable`.
    InExecutable { node: Option<HandleId>, executable: Option<HandleId> },
}

/// An array of node handles.
#[derive(Clone, Copy)]
pub(crate) struct NodeList<'a> {
    pub nodes: &'a [Value],
    /// The length that the call states. It differs from that of `nodes` if the array is null.
    pub count: u64,
}

pub(crate) struct EdgeList<'a> {
    pub graph: Option<HandleId>,
    pub from: NodeList<'a>,
    pub to: NodeList<'a>,
    /// Whether the `CUgraphEdgeData` of any edge is nonzero.
    pub has_programmatic_edge: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct ExecutableUpdate {
    pub executable: Option<HandleId>,
    pub graph: Option<HandleId>,
}

/// A request for node handles.
#[derive(Clone, Copy)]
pub(crate) enum NodeQuery {
    /// The capture of `stream`, and with `has_dependencies` the nodes that its next node will depend on.
    Capture {
        stream: StreamRef,
        has_dependencies: bool,
    },
    Nodes {
        graph: Option<HandleId>,
    },
    Roots {
        graph: Option<HandleId>,
    },
    Edges {
        graph: Option<HandleId>,
    },
    Dependencies(NodeRef),
    Dependents(NodeRef),
    /// The copy of the node `original` in the clone `graph`.
    ClonedNode {
        graph: Option<HandleId>,
        original: Option<HandleId>,
    },
}

impl<'a> GraphCommand<'a> {
    pub(super) fn from_call(call: &'a Call) -> Self {
        match call.function.semantics {
            Semantics::CloneGraph => Self::Clone { graph: cast::<CuGraphClone>(call).graph() },
            Semantics::UpdateExecutable => Self::UpdateExecutable(get_executable_update(call)),
            Semantics::Instantiate => {
                let call: &TrackedInstantiation = cast(call);
                let flags = call.how().map(|params| params.flags()).or(call.flags()).unwrap_or(0);
                Self::Instantiate { graph: call.graph(), flags }
            }
            _ => Self::from_edit(cast(call)),
        }
    }

    fn from_edit(call: &'a TrackedGraphEdit) -> Self {
        let to_node_list = |nodes: Option<&'a [Value]>| NodeList {
            nodes: nodes.unwrap_or(&[]),
            count: call.count().unwrap_or(0),
        };
        let get_operation = || NodeCommand::from_view(call).map(Box::new);
        let get_edges = || EdgeList {
            graph: call.graph(),
            from: to_node_list(call.from()),
            to: to_node_list(call.to()),
            has_programmatic_edge: call.edges().is_some_and(|edges| edges.iter().any(|edge| edge.int() != 0)),
        };
        match (call.function.semantics, call.raw_node().is_some()) {
            (Semantics::ExtendGraph, true) => Self::AddNode {
                graph: call.graph(),
                dependencies: to_node_list(call.after()),
                operation: get_operation(),
            },
            (Semantics::ExtendGraph, false) => Self::AddEdges(get_edges()),
            (Semantics::PruneGraph, true) => Self::RemoveNode(NodeRef::from_call(call)),
            (Semantics::PruneGraph, false) => Self::RemoveEdges(get_edges()),
            _ => match call.enabled() {
                Some(enabled) => {
                    Self::SetNodeEnabled { node: NodeRef::from_call(call), is_enabled: enabled != 0 }
                }
                None => Self::SetNodeParams { node: NodeRef::from_call(call), operation: get_operation() },
            },
        }
    }
}

impl<'a> NodeCommand<'a> {
    fn from_view(call: &'a TrackedGraphEdit) -> Option<Self> {
        Some(if let Some(params) = call.raw_launch() {
            Self::Launch { launch: LaunchCommand::from_node(call.launch()?), params }
        } else if let Some(params) = call.raw_copy() {
            Self::Copy {
                copy: CopyCommand::from_pitched(call.copy().map(Into::into), StreamRef::PerThread, true),
                params,
            }
        } else if let Some(params) = call.raw_fill() {
            Self::Fill { fill: FillCommand::from_node(call.fill()?)?, params }
        } else if let Some(callback) = call.raw_callback() {
            Self::HostFunction(callback.handle()?)
        } else if let Some(graph) = call.raw_child() {
            Self::Child(graph.handle()?)
        } else if let Some(event) = call.raw_recorded() {
            Self::RecordEvent(event.handle()?)
        } else if let Some(event) = call.raw_awaited() {
            Self::WaitEvent(event.handle()?)
        } else {
            Self::Empty
        })
    }
}

impl NodeRef {
    pub fn from_call(call: &Call) -> Self {
        let call = TrackedGraphUse::of(call);
        let node = call.and_then(TrackedGraphUse::node);
        match call.and_then(TrackedGraphUse::raw_executable) {
            Some(executable) => Self::InExecutable { node, executable: executable.handle() },
            None => Self::InGraph(node),
        }
    }
}

/// Returns the arguments of a `cuGraphExecUpdate_v2` call. Both are `None` for any other call.
pub(crate) fn get_executable_update(call: &Call) -> ExecutableUpdate {
    let call = CuGraphExecUpdateV2::of(call);
    ExecutableUpdate {
        executable: call.and_then(|call| call.executable()),
        graph: call.and_then(|call| call.graph()),
    }
}

impl NodeQuery {
    /// Converts a call that lists nodes. Any other call queries the capture of its stream.
    pub fn from_call(call: &Call) -> Self {
        let stream = StreamRef::from_call_or_default(call);
        let Some(query) = TrackedNodeQuery::of(call) else {
            return Self::Capture { stream, has_dependencies: false };
        };
        let graph = query.graph();
        if query.raw_stream().is_some() {
            Self::Capture { stream, has_dependencies: query.last().is_some() }
        } else if query.after().is_some() {
            Self::Dependencies(NodeRef::from_call(call))
        } else if query.before().is_some() {
            Self::Dependents(NodeRef::from_call(call))
        } else if query.nodes().is_some() {
            Self::Nodes { graph }
        } else if query.roots().is_some() {
            Self::Roots { graph }
        } else if let Some(original) = query.raw_original() {
            Self::ClonedNode { graph, original: original.handle() }
        } else {
            Self::Edges { graph }
        }
    }

    /// Returns the node handles that a finished `call` has returned, in the order of `NodeLists::lists`.
    pub(super) fn list_outputs(call: &TrackedNodeQuery) -> SmallVec<&[Value], 2> {
        let cloned_node = call.raw_twin().map(std::slice::from_ref);
        let outputs = [
            call.last(),
            call.nodes(),
            call.roots(),
            call.from(),
            call.to(),
            call.after(),
            call.before(),
            cloned_node,
        ];
        outputs.into_iter().flatten().collect()
    }
}
