//! Changes to graphs. Each is validated when its call is planned, and applied when the call is committed.

use cutape_api::{CallSite, HandleId, Status};

use super::{Action, Graph, GraphId, GraphResolver, Graphs, Node, NodeId, NodeKind, Task};
use crate::{
    PlanError, Rejection,
    command::{EdgeList, ExecutableUpdate, NodeList, NodeRef},
    ensure, ensure_valid, invalid_value,
    plan::Op,
    reject,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Edge {
    from: NodeId,
    to: NodeId,
}

#[derive(Debug)]
pub(crate) enum GraphEdit {
    AddNode {
        task: Task,
        dependencies: Vec<NodeId>,
    },
    RemoveNode(NodeId),
    AddEdges(Vec<Edge>),
    RemoveEdges(Vec<Edge>),
    SetTask(NodeId, Task),
    SetEnabled(NodeId, bool),
    /// Holds one task for each node, or `None` if the driver should reject the update.
    UpdateTasks(Option<Vec<Task>>),
    /// Creates an executable with these `flags`, or a clone if there are none.
    Copy {
        flags: Option<u64>,
    },
}

/// The driver accepted an edit that does not apply to the tracked graph.
pub(crate) struct EditConflict;

/// The reason why an executable cannot be updated from a graph. The values are those of `CUgraphExecUpdateResult`.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum UpdateMismatch {
    #[error("the graph's nodes or edges differ from the executable's")]
    Topology = 2,
    #[error("a node's type differs from that of the executable's node")]
    Kind = 3,
    #[error("a node's parameters have changed in a way that an executable does not allow")]
    Parameters = 5,
}

impl NodeKind {
    pub fn check_can_be_disabled(self) -> Result<(), Rejection> {
        ensure_valid!(
            matches!(self, Self::Kernel | Self::Copy | Self::Fill),
            "the node's type is {self:?}; only kernel, copy and memset nodes can be disabled"
        );
        Ok(())
    }

    pub fn check_is(self, expected: Self) -> Result<(), Rejection> {
        ensure_valid!(self == expected, "the node's type is {self:?}, not {expected:?}");
        Ok(())
    }
}

type PlannedEdit = Result<(GraphId, GraphEdit), PlanError>;

impl Graph {
    /// The driver cannot clone or nest a graph with memory nodes, or remove its nodes or edges.
    pub(crate) fn check_no_memory_nodes(&self) -> Result<(), PlanError> {
        ensure!(!self.has_memory_nodes(), Status::NOT_SUPPORTED, "the graph has allocation or free nodes");
        Ok(())
    }

    /// Checks that the graph and its children have no cycle and no out-of-bounds memset.
    fn check_instantiable(&self) -> Result<(), PlanError> {
        ensure_valid!(self.sort_topologically().len() == self.nodes.len(), "the graph has a cycle");
        self.nodes.iter().try_for_each(|node| match &node.task.action {
            Action::Child(child) => child.check_instantiable(),
            Action::Op(Op::OutOfBounds) => {
                Err(invalid_value!("a memset of the graph is out of bounds").into())
            }
            _ => Ok(()),
        })
    }
}

impl GraphResolver<'_> {
    /// Resolves the graph and the `dependencies` of a new node, which must be distinct.
    pub fn resolve_dependencies(
        self,
        graph: Option<HandleId>,
        dependencies: NodeList,
    ) -> Result<(GraphId, Vec<NodeId>), PlanError> {
        let (graph, _) = self.resolve_graph(graph)?;
        let nodes = self.resolve_node_list(graph, dependencies)?;
        ensure_valid!(
            nodes.iter().enumerate().all(|(index, node)| !nodes[..index].contains(node)),
            "the dependencies have a node twice"
        );
        Ok((graph, nodes))
    }

    fn resolve_node_list(self, graph: GraphId, list: NodeList) -> Result<Vec<NodeId>, PlanError> {
        ensure_valid!(
            list.nodes.len() as u64 == list.count,
            "the list of nodes is null, but its count is {}",
            list.count
        );
        let nodes = list.nodes.iter().map(|node| {
            let (owner, id) = self.locate_node(node.handle())?;
            ensure_valid!(owner == graph, "a listed node belongs to another graph");
            Ok(id)
        });
        nodes.collect()
    }

    pub fn plan_node_removal(self, node: NodeRef) -> PlannedEdit {
        let (graph, node) = self.resolve_node(node)?;
        self.get_graph(graph)?.check_no_memory_nodes().map(|()| (graph, GraphEdit::RemoveNode(node.id)))
    }

    pub fn plan_enabled_change(self, node: NodeRef, is_enabled: bool) -> PlannedEdit {
        let (graph, node) = self.resolve_node(node)?;
        node.task.kind.check_can_be_disabled()?;
        Ok((graph, GraphEdit::SetEnabled(node.id, is_enabled)))
    }

    pub fn plan_task_change(self, node_ref: NodeRef, task: Task) -> PlannedEdit {
        let (graph, node) = self.resolve_node(node_ref)?;
        node.task.kind.check_is(task.kind)?;
        if node.task.has_clusters() && !task.has_clusters() {
            return Err(PlanError::Unsupported(
                "new parameters for a kernel node that has a cluster attribute",
            ));
        }
        ensure_valid!(
            matches!(node_ref, NodeRef::InGraph(_)) || task.can_replace(&node.task),
            "{}",
            UpdateMismatch::Parameters
        );
        Ok((graph, GraphEdit::SetTask(node.id, task)))
    }

    /// Plans the addition of the edges in `list` if `is_addition`, and otherwise their removal.
    pub fn plan_edge_change(self, list: &EdgeList, is_addition: bool) -> PlannedEdit {
        let (id, graph) = self.resolve_graph(list.graph)?;
        if list.has_programmatic_edge {
            return Err(PlanError::Unsupported("a programmatic dependency"));
        }
        let pairs =
            self.resolve_node_list(id, list.from)?.into_iter().zip(self.resolve_node_list(id, list.to)?);
        let edges = Vec::from_iter(pairs.map(|(from, to)| Edge { from, to }));
        for (index, edge) in edges.iter().enumerate() {
            let exists = graph.get_node(edge.to).is_some_and(|node| node.dependencies.contains(&edge.from));
            ensure_valid!(edge.from != edge.to, "edge {index} leads from a node to itself");
            ensure_valid!(
                exists != is_addition,
                "edge {index} {}",
                if exists { "already exists" } else { "does not exist" }
            );
            ensure_valid!(!edges[..index].contains(edge), "edge {index} repeats an earlier one");
        }
        match is_addition {
            true => Ok((id, GraphEdit::AddEdges(edges))),
            false => graph.check_no_memory_nodes().map(|()| (id, GraphEdit::RemoveEdges(edges))),
        }
    }

    pub fn plan_clone(self, graph: Option<HandleId>) -> PlannedEdit {
        let (id, graph) = self.resolve_graph(graph)?;
        graph.check_no_memory_nodes().map(|()| (id, GraphEdit::Copy { flags: None }))
    }

    /// A graph with memory nodes can have only one executable at a time.
    pub fn plan_instantiation(self, graph: Option<HandleId>, flags: u64) -> PlannedEdit {
        let (id, graph) = self.resolve_graph(graph)?;
        graph.check_instantiable()?;
        if graph.has_memory_nodes() && self.graphs.by_id.values().any(|other| other.source == Some(id)) {
            reject!(
                Status::NOT_SUPPORTED,
                "the graph has allocation or free nodes, and already has an executable"
            );
        }
        Ok((id, GraphEdit::Copy { flags: Some(flags) }))
    }

    pub fn plan_update(self, update: ExecutableUpdate) -> PlannedEdit {
        let (_, graph) = self.resolve_graph(update.graph)?;
        let tasks = self
            .find_mismatch(update)?
            .is_none()
            .then(|| graph.nodes.iter().map(|node| node.task.clone()).collect());
        Ok((self.resolve_graph(update.executable)?.0, GraphEdit::UpdateTasks(tasks)))
    }

    /// Compares the nodes in the order in which they were added. A returned node belongs to `update.graph`.
    pub fn find_mismatch(
        self,
        update: ExecutableUpdate,
    ) -> Result<Option<(UpdateMismatch, Option<NodeId>)>, PlanError> {
        let ((_, old), (_, new)) =
            (self.resolve_graph(update.executable)?, self.resolve_graph(update.graph)?);
        let is_child = |node: &Node| node.task.kind == NodeKind::Child;
        if [old, new].iter().any(|graph| graph.has_memory_nodes() || graph.nodes.iter().any(is_child)) {
            return Err(PlanError::Unsupported("an update of a graph with memory nodes or child graphs"));
        } else if old.nodes.len() != new.nodes.len() {
            return Ok(Some((UpdateMismatch::Topology, None)));
        }
        let list_dependency_indices = |graph: &Graph, node: &Node| {
            Vec::from_iter(node.dependencies.iter().map(|id| graph.find_index(*id)))
        };
        Ok(old.nodes.iter().zip(&new.nodes).find_map(|(old_node, new_node)| {
            let mismatch = match &new_node.task {
                _ if list_dependency_indices(old, old_node) != list_dependency_indices(new, new_node) => {
                    UpdateMismatch::Topology
                }
                task if task.kind != old_node.task.kind => UpdateMismatch::Kind,
                task if !task.can_replace(&old_node.task) => UpdateMismatch::Parameters,
                _ => return None,
            };
            Some((mismatch, Some(new_node.id)))
        }))
    }
}

impl Graphs {
    /// Applies `edit` to the graph `id`. `created` is the handle that the call at `site` has created, if any.
    /// Returns the handle of the removed node, if the edit removes one.
    pub(crate) fn apply_edit(
        &mut self,
        id: GraphId,
        edit: &GraphEdit,
        created: Option<HandleId>,
        site: CallSite,
    ) -> Result<Option<HandleId>, EditConflict> {
        let graph = self.get_mut(id).ok_or(EditConflict)?;
        match edit {
            GraphEdit::AddNode { task, dependencies } => {
                let node = self.add_node(id, task.clone(), dependencies.clone()).ok_or(EditConflict)?;
                created.and_then(|handle| self.bind_node_handle(id, node, handle)).ok_or(EditConflict)?;
            }
            GraphEdit::RemoveNode(node) => {
                let handle = graph
                    .nodes
                    .remove(graph.find_index(*node).ok_or(EditConflict)?)
                    .handle
                    .ok_or(EditConflict)?;
                graph.nodes.iter_mut().for_each(|other| other.dependencies.retain(|from| from != node));
                return Ok(Some(handle));
            }
            GraphEdit::AddEdges(edges) => {
                for edge in edges {
                    graph.get_node_mut(edge.to).ok_or(EditConflict)?.dependencies.push(edge.from);
                }
            }
            GraphEdit::RemoveEdges(edges) => {
                for edge in edges {
                    graph
                        .get_node_mut(edge.to)
                        .ok_or(EditConflict)?
                        .dependencies
                        .retain(|from| *from != edge.from);
                }
            }
            GraphEdit::SetTask(node, task) => {
                graph.get_node_mut(*node).ok_or(EditConflict)?.task = task.clone()
            }
            GraphEdit::SetEnabled(node, is_enabled) => {
                graph.get_node_mut(*node).ok_or(EditConflict)?.is_enabled = *is_enabled
            }
            GraphEdit::UpdateTasks(tasks) => graph
                .nodes
                .iter_mut()
                .zip(tasks.as_ref().ok_or(EditConflict)?)
                .for_each(|(node, task)| node.task = task.clone()),
            GraphEdit::Copy { flags } => {
                let nodes = graph.nodes.iter().map(|node| Node { handle: None, ..node.clone() }).collect();
                self.insert(GraphId(site.number), created, Graph { nodes, source: Some(id), flags: *flags });
            }
        }
        Ok(None)
    }
}
