//! Graphs, whether built explicitly or captured, and their executables.

mod edit;
mod launch;
mod listing;
mod resolver;
mod task;

use std::{collections::BTreeSet, sync::Arc};

use cutape_api::{AllocationId, HandleId, HandleKind};
use rustc_hash::FxHashMap;

use crate::VectorClock;
pub(crate) use edit::GraphEdit;
pub use edit::UpdateMismatch;
pub use listing::NodeLists;
pub(crate) use resolver::GraphResolver;
pub(crate) use task::Action;
pub use task::{NodeKind, Task};

/// The number of the call that created a graph or began its capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GraphId(pub u64);

/// Increases as nodes are added. A node has the same ID in the clones and the executables of its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u64);

#[derive(Clone, Debug)]
pub struct Node {
    pub id: NodeId,
    /// A captured or a cloned node has no handle until the program requests one.
    pub handle: Option<HandleId>,
    pub task: Task,
    pub is_enabled: bool,
    pub(crate) dependencies: Vec<NodeId>,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Sorted by ID.
    nodes: Vec<Node>,
    /// The graph that this one was cloned or instantiated from.
    source: Option<GraphId>,
    /// The instantiation flags, if this is an executable.
    pub flags: Option<u64>,
}

impl Graph {
    /// Lists the function and the block dimensions of each kernel node whose parameters are known, in child graphs too.
    pub fn list_kernel_blocks(&self) -> Vec<(HandleId, [u64; 3])> {
        let list_blocks = |Node { task, .. }: &Node| match &task.action {
            task::Action::Child(child) => child.list_kernel_blocks(),
            task::Action::Op(crate::plan::Op::Compute(op)) => {
                let function = task.params.list().first().and_then(cutape_api::Value::handle);
                Vec::from_iter(function.zip(op.launch.as_ref().map(|launch| launch.config.block)))
            }
            _ => Vec::new(),
        };
        self.nodes.iter().flat_map(list_blocks).collect()
    }
}

#[derive(Default)]
pub struct Graphs {
    by_id: FxHashMap<GraphId, Arc<Graph>>,
    graph_handles: FxHashMap<HandleId, GraphId>,
    node_handles: FxHashMap<HandleId, (GraphId, NodeId)>,
    last_node_id: u64,
    /// The clock after the last launch of each executable, because its launches are serialized.
    last_launches: FxHashMap<GraphId, VectorClock>,
    /// The memory that allocation nodes own, each with whether it is allocated now. A free keeps the address.
    memory: FxHashMap<AllocationId, bool>,
}

impl Graph {
    fn find_index(&self, id: NodeId) -> Option<usize> {
        self.nodes.binary_search_by_key(&id, |node| node.id).ok()
    }

    pub fn get_node(&self, id: NodeId) -> Option<&Node> {
        Some(&self.nodes[self.find_index(id)?])
    }

    fn get_node_mut(&mut self, id: NodeId) -> Option<&mut Node> {
        self.find_index(id).map(|index| &mut self.nodes[index])
    }

    fn has_memory_nodes(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.task.kind, NodeKind::Allocate | NodeKind::Free))
    }

    /// Returns the sorted edges, each as the indices of its source and its target.
    fn list_edges(&self) -> Vec<(usize, usize)> {
        let nodes = self.nodes.iter().enumerate();
        let edges = nodes.flat_map(|(to, node)| node.dependencies.iter().map(move |from| (*from, to)));
        let mut edges: Vec<_> = edges.filter_map(|(from, to)| Some((self.find_index(from)?, to))).collect();
        edges.sort_unstable();
        edges
    }

    /// Sorts the nodes by their dependencies, and otherwise by ID. Nodes on or after a cycle are omitted.
    fn sort_topologically(&self) -> Vec<&Node> {
        let (edges, mut order) = (self.list_edges(), Vec::with_capacity(self.nodes.len()));
        let mut in_degrees: Vec<_> = self.nodes.iter().map(|node| node.dependencies.len()).collect();
        let mut ready: BTreeSet<_> = (0..in_degrees.len()).filter(|index| in_degrees[*index] == 0).collect();
        while let Some(index) = ready.pop_first() {
            order.push(&self.nodes[index]);
            let first_edge = edges.partition_point(|(from, _)| *from < index);
            for &(_, to) in edges[first_edge..].iter().take_while(|(from, _)| *from == index) {
                in_degrees[to] -= 1;
                ready.extend((in_degrees[to] == 0).then_some(to));
            }
        }
        order
    }

    /// Returns `nodes` and all their transitive dependencies.
    pub(crate) fn find_ancestors(&self, nodes: &[NodeId]) -> BTreeSet<NodeId> {
        let (mut visited, mut stack) = (BTreeSet::new(), nodes.to_vec());
        while let Some(id) = stack.pop() {
            stack.extend(
                self.get_node(id)
                    .filter(|_| visited.insert(id))
                    .into_iter()
                    .flat_map(|node| &node.dependencies),
            );
        }
        visited
    }
}

impl Graphs {
    pub(crate) fn insert(&mut self, id: GraphId, handle: Option<HandleId>, graph: Graph) {
        self.by_id.insert(id, Arc::new(graph));
        self.bind_handle(id, handle);
    }

    pub(crate) fn bind_handle(&mut self, id: GraphId, handle: Option<HandleId>) {
        self.graph_handles.extend(handle.map(|handle| (handle, id)));
    }

    pub fn find_handle(&self, id: GraphId) -> Option<HandleId> {
        self.graph_handles.iter().find(|(_, bound_id)| **bound_id == id).map(|(handle, _)| *handle)
    }

    pub fn get(&self, id: GraphId) -> Option<&Arc<Graph>> {
        self.by_id.get(&id)
    }

    fn get_mut(&mut self, id: GraphId) -> Option<&mut Graph> {
        self.by_id.get_mut(&id).map(Arc::make_mut)
    }

    /// Removes a graph or an executable, and returns the handles of its nodes.
    pub(crate) fn remove(&mut self, id: GraphId) -> Vec<HandleId> {
        self.last_launches.remove(&id);
        self.by_id.remove(&id).iter().flat_map(|graph| &graph.nodes).filter_map(|node| node.handle).collect()
    }

    /// Removes `handle` if it refers to a node, a graph or an executable. Returns the handles of removed nodes.
    pub(crate) fn remove_handle(&mut self, handle: HandleId) -> Vec<HandleId> {
        match handle.kind {
            HandleKind::Node => _ = self.node_handles.remove(&handle),
            HandleKind::Graph | HandleKind::Executable
                if let Some(id) = self.graph_handles.remove(&handle) =>
            {
                return self.remove(id);
            }
            _ => {}
        }
        Vec::new()
    }

    pub(crate) fn add_node(
        &mut self,
        graph: GraphId,
        task: Task,
        dependencies: Vec<NodeId>,
    ) -> Option<NodeId> {
        self.last_node_id += 1;
        let id = NodeId(self.last_node_id);
        self.get_mut(graph)?.nodes.push(Node { id, handle: None, task, is_enabled: true, dependencies });
        Some(id)
    }

    pub fn bind_node_handle(&mut self, graph: GraphId, id: NodeId, handle: HandleId) -> Option<()> {
        self.get_mut(graph)?.get_node_mut(id)?.handle = Some(handle);
        self.node_handles.insert(handle, (graph, id));
        Some(())
    }

    /// Returns whether an allocation node owns `allocation`.
    pub fn owns_allocation(&self, allocation: AllocationId) -> bool {
        self.memory.contains_key(&allocation)
    }

    /// Returns whether graph memory is allocated now, or `None` if no allocation node owns `allocation`.
    pub(crate) fn get_allocated_flag(&self, allocation: AllocationId) -> Option<bool> {
        self.memory.get(&allocation).copied()
    }

    pub(crate) fn set_allocated_flag(&mut self, allocation: AllocationId, is_allocated: bool) {
        self.memory.insert(allocation, is_allocated);
    }

    /// Clears the allocated flag of `allocation` if it is graph memory.
    pub(crate) fn mark_freed(&mut self, allocation: AllocationId) {
        if let Some(is_allocated) = self.memory.get_mut(&allocation) {
            *is_allocated = false;
        }
    }

    pub(crate) fn get_last_launch(&self, executable: GraphId) -> Option<&VectorClock> {
        self.last_launches.get(&executable)
    }

    pub(crate) fn set_last_launch(&mut self, executable: GraphId, end_clock: VectorClock) {
        self.last_launches.insert(executable, end_clock);
    }
}
