//! Resolves handles to graphs and nodes.

use std::sync::Arc;

use cutape_api::{HandleId, Status};

use super::{Graph, GraphId, Graphs, Node, NodeId};
use crate::{Allocations, PlanError, Rejection, command::NodeRef, ensure_valid, invalid_value};

/// Read-only access to the graphs that no call with unknown effects may have changed.
#[derive(Clone, Copy)]
pub(crate) struct GraphResolver<'a> {
    pub(super) graphs: &'a Graphs,
    /// The number of the last call with unknown effects.
    last_unknown_call: u64,
}

impl<'a> GraphResolver<'a> {
    pub fn new(graphs: &'a Graphs, memory: &Allocations) -> Self {
        Self { graphs, last_unknown_call: memory.get_last_unknown_call() }
    }

    pub(super) fn get_graph(self, id: GraphId) -> Result<&'a Arc<Graph>, PlanError> {
        if id.0 < self.last_unknown_call {
            return Err(PlanError::Unsupported("a graph that an unsupported call may have changed"));
        }
        Ok(self.graphs.get(id).ok_or_else(|| invalid_value!("the graph has been destroyed"))?)
    }

    /// Returns the graph or the executable that `handle` refers to.
    pub fn resolve_graph(self, handle: Option<HandleId>) -> Result<(GraphId, &'a Arc<Graph>), PlanError> {
        let id = *handle
            .and_then(|handle| self.graphs.graph_handles.get(&handle))
            .ok_or_else(|| reject_handle("graph", handle))?;
        Ok((id, self.get_graph(id)?))
    }

    /// Returns the node, with the graph or the executable that contains it.
    pub fn resolve_node(self, node: NodeRef) -> Result<(GraphId, &'a Node), PlanError> {
        let (owner, id) = match node {
            NodeRef::InGraph(node) => self.locate_node(node)?,
            NodeRef::InExecutable { node, executable } => {
                let (source, id) = self.locate_node(node)?;
                let (owner, executable) = self.resolve_graph(executable)?;
                ensure_valid!(
                    executable.source == Some(source),
                    "the node is not in the graph that the executable was instantiated from"
                );
                (owner, id)
            }
        };
        Ok((
            owner,
            self.get_graph(owner)?
                .get_node(id)
                .ok_or_else(|| invalid_value!("the node was removed, or was added after instantiation"))?,
        ))
    }

    pub(super) fn locate_node(self, handle: Option<HandleId>) -> Result<(GraphId, NodeId), PlanError> {
        handle
            .and_then(|handle| self.graphs.node_handles.get(&handle).copied())
            .ok_or_else(|| reject_handle("node", handle))
    }
}

fn reject_handle(object_name: &str, handle: Option<HandleId>) -> PlanError {
    Rejection::from_handle(object_name, handle).with_status(Status::INVALID_VALUE).into()
}
