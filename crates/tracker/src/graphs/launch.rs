//! What a launch needs to know about an executable.

use std::sync::Arc;

use cutape_api::HandleId;
use rustc_hash::FxHashMap;

use super::{Action, Graph, GraphId, GraphResolver, Node, NodeId};
use crate::{PlanError, ensure_valid, plan::Op};

const CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH: u64 = 1;
/// Further branches share these queues, which bounds the size of a vector clock. A GPU runs fewer at once.
const MAX_BRANCH_QUEUES: usize = 512;

impl Graph {
    /// Lists the operations of the enabled nodes, including those in child graphs.
    pub(crate) fn list_ops(&self) -> Vec<Op> {
        let list_node_ops = |node: &Node| match &node.task.action {
            Action::Op(op) => vec![op.clone()],
            Action::Child(child) => child.list_ops(),
            _ => Vec::new(),
        };
        self.nodes.iter().filter(|node| node.is_enabled).flat_map(list_node_ops).collect()
    }

    /// Iterates over the nodes in topological order, each with the index of its branch. A node continues the lowest
    /// branch that ends in one of its dependencies, and otherwise starts the next branch.
    pub(crate) fn assign_branches(&self) -> impl Iterator<Item = (&Node, usize)> {
        // Maps the last node of each branch to the index of that branch.
        let mut branch_ends: FxHashMap<NodeId, usize> = FxHashMap::default();
        let mut branch_count = 0;
        self.sort_topologically().into_iter().map(move |node| {
            let continued = node.dependencies.iter().filter_map(|id| Some((*branch_ends.get(id)?, id))).min();
            let index = continued.and_then(|(_, id)| branch_ends.remove(id)).unwrap_or_else(|| {
                branch_count += 1;
                (branch_count - 1) % MAX_BRANCH_QUEUES
            });
            branch_ends.insert(node.id, index);
            (node, index)
        })
    }
}

impl GraphResolver<'_> {
    /// Resolves `executable`. The memory that its last launch allocated must have been freed, unless it auto-frees.
    pub fn resolve_launchable(
        self,
        executable: Option<HandleId>,
    ) -> Result<(GraphId, Arc<Graph>), PlanError> {
        let (id, graph) = self.resolve_graph(executable)?;
        let has_live_allocation = graph.nodes.iter().any(|node| {
            matches!(node.task.action, Action::Op(Op::Allocate(allocation)) if self.graphs.get_allocated_flag(allocation) == Some(true))
        });
        let auto_frees = graph.flags.unwrap_or(0) & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH != 0;
        ensure_valid!(
            auto_frees || !has_live_allocation,
            "memory from the graph's last launch is not freed; free it, or instantiate with AUTO_FREE_ON_LAUNCH"
        );
        Ok((id, graph.clone()))
    }
}
