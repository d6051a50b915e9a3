//! Node queries. The emulated driver returns these lists, and the tracker uses them to bind the returned handles.

use cutape_api::{HandleId, Value};

use super::{Graph, GraphId, GraphResolver, Graphs, Node, NodeId};
use crate::{PlanError, command::NodeQuery, ensure_valid};

/// The nodes that a call requests.
pub struct NodeLists {
    pub graph: GraphId,
    /// One list for each output parameter that receives nodes, in the order of the declaration.
    pub lists: Vec<Vec<NodeId>>,
}

impl Graph {
    fn filter_nodes(&self, predicate: impl Fn(&Node) -> bool) -> Vec<NodeId> {
        self.nodes.iter().filter(|node| predicate(node)).map(|node| node.id).collect()
    }
}

impl GraphResolver<'_> {
    /// Panics for `NodeQuery::Capture`, whose result the streams hold.
    pub fn list_nodes(self, query: NodeQuery) -> Result<NodeLists, PlanError> {
        let list_in_graph = |handle, list: fn(&Graph) -> Vec<Vec<NodeId>>| {
            self.resolve_graph(handle).map(|(id, graph)| NodeLists { graph: id, lists: list(graph) })
        };
        match query {
            NodeQuery::Nodes { graph } => list_in_graph(graph, |graph| vec![graph.filter_nodes(|_| true)]),
            NodeQuery::Roots { graph } => {
                list_in_graph(graph, |graph| vec![graph.filter_nodes(|node| node.dependencies.is_empty())])
            }
            NodeQuery::Edges { graph } => list_in_graph(graph, |graph| {
                let edges = graph
                    .list_edges()
                    .into_iter()
                    .map(|(from, to)| (graph.nodes[from].id, graph.nodes[to].id));
                let (sources, targets) = edges.unzip();
                vec![sources, targets]
            }),
            NodeQuery::Dependencies(node) => {
                let (graph, node) = self.resolve_node(node)?;
                Ok(NodeLists { graph, lists: vec![node.dependencies.clone()] })
            }
            NodeQuery::Dependents(node) => {
                let (graph, node) = self.resolve_node(node)?;
                let dependents =
                    self.get_graph(graph)?.filter_nodes(|other| other.dependencies.contains(&node.id));
                Ok(NodeLists { graph, lists: vec![dependents] })
            }
            NodeQuery::ClonedNode { graph, original } => {
                let (graph, clone) = self.resolve_graph(graph)?;
                let (source, node) = self.locate_node(original)?;
                ensure_valid!(
                    clone.source == Some(source) && clone.get_node(node).is_some(),
                    "the graph has no clone of the node"
                );
                Ok(NodeLists { graph, lists: vec![vec![node]] })
            }
            NodeQuery::Capture { .. } => unreachable!("`Tracker::run_node_query` handles a capture"),
        }
    }
}

impl Graphs {
    /// Binds the handles that a query has returned: `graph_handle`, and one of `outputs` for each list of `nodes`.
    pub(crate) fn bind_listed_handles(
        &mut self,
        nodes: NodeLists,
        graph_handle: Option<HandleId>,
        outputs: &[&[Value]],
    ) {
        self.bind_handle(nodes.graph, graph_handle);
        for (handles, ids) in outputs.iter().zip(nodes.lists) {
            for (handle, id) in handles.iter().map(Value::handle).zip(ids) {
                handle.and_then(|handle| self.bind_node_handle(nodes.graph, id, handle));
            }
        }
    }
}
