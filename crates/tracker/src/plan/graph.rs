//! Plans stream captures, graph edits and graph launches.

use cutape_api::{HandleId, Status, Value};

use super::{GraphPlan, Op, Plan, PlanError, Planner};
use crate::{
    GraphId, NodeKind,
    command::{GraphCommand, NodeCommand, StreamRef},
    graphs::{GraphEdit, GraphResolver, Task},
    invalid_value, rejection,
};

impl<'a> Planner<'a> {
    fn as_graph_resolver(&self) -> GraphResolver<'a> {
        GraphResolver::new(self.graphs, self.memory)
    }

    pub(super) fn plan_begin_capture(&mut self, stream: StreamRef) -> Result<Plan, PlanError> {
        match self.resolve_stream(stream)? {
            queue if self.streams.is_legacy(queue) => Err(rejection!(
                Status::STREAM_CAPTURE_UNSUPPORTED,
                "the legacy stream cannot be captured; create a stream"
            )
            .into()),
            queue if self.streams.captures.contains(queue) => {
                Err(rejection!(Status::ILLEGAL_STATE, "the stream is already being captured").into())
            }
            queue => Ok(Plan::on_queue(queue, None)),
        }
    }

    pub(super) fn plan_end_capture(&mut self, stream: StreamRef) -> Result<Plan, PlanError> {
        let queue = self.resolve_stream(stream)?;
        self.streams.captures.validate_end(queue, self.thread, self.graphs).map(|()| Plan::default())
    }

    pub(super) fn plan_graph_launch(
        &mut self,
        executable: Option<HandleId>,
        stream: StreamRef,
    ) -> Result<Plan, PlanError> {
        let (id, graph) = self.as_graph_resolver().resolve_launchable(executable)?;
        let queue = self.resolve_usable_stream(stream)?;
        let plan = Plan::on_queue(queue, None);
        Ok(match self.streams.captures.contains(queue) {
            true => plan.with_graph(GraphPlan::Capture(Task::from_child(graph))),
            false => Plan { ops: graph.list_ops().into(), ..plan }.with_graph(GraphPlan::Launch(id, graph)),
        })
    }

    pub(super) fn plan_graph_edit(&mut self, command: GraphCommand) -> Result<Plan, PlanError> {
        let (graph, edit) = self.validate_graph_edit(command)?;
        Ok(Plan::default().with_graph(GraphPlan::Edit(graph, edit)))
    }

    fn validate_graph_edit(&mut self, command: GraphCommand) -> Result<(GraphId, GraphEdit), PlanError> {
        let graphs = self.as_graph_resolver();
        match command {
            GraphCommand::AddNode { graph, dependencies, operation } => {
                let (graph, dependencies) = graphs.resolve_dependencies(graph, dependencies)?;
                Ok((graph, GraphEdit::AddNode { task: self.build_task(operation.as_deref())?, dependencies }))
            }
            GraphCommand::SetNodeParams { node, operation } => {
                graphs.plan_task_change(node, self.build_task(operation.as_deref())?)
            }
            GraphCommand::RemoveNode(node) => graphs.plan_node_removal(node),
            GraphCommand::SetNodeEnabled { node, is_enabled } => graphs.plan_enabled_change(node, is_enabled),
            GraphCommand::AddEdges(edges) => graphs.plan_edge_change(&edges, true),
            GraphCommand::RemoveEdges(edges) => graphs.plan_edge_change(&edges, false),
            GraphCommand::Clone { graph } => graphs.plan_clone(graph),
            GraphCommand::Instantiate { graph, flags } => graphs.plan_instantiation(graph, flags),
            GraphCommand::UpdateExecutable(update) => graphs.plan_update(update),
        }
    }

    /// Plans the operation of a node in the same way as the equivalent stream call.
    fn build_task(&mut self, operation: Option<&NodeCommand>) -> Result<Task, PlanError> {
        let to_task = |kind, plan: Plan, params: &Value| match plan.ops.into_iter().next() {
            Some(op) if op.is_pageable_copy() => {
                Err(PlanError::Unsupported("a copy of pageable memory in a graph"))
            }
            Some(op) => Ok(Task::from_op(op, params.clone())),
            None => Ok(Task::no_op(kind, params.clone())),
        };
        match operation.ok_or_else(|| {
            invalid_value!("the node's parameters are null, or have a null or invalid handle")
        })? {
            NodeCommand::Empty => Ok(Task::no_op(NodeKind::Empty, Value::Unset)),
            NodeCommand::Launch { launch, params } => {
                to_task(NodeKind::Kernel, self.plan_launch(launch)?, params)
            }
            NodeCommand::Copy { copy, params } => to_task(NodeKind::Copy, self.plan_copy(copy)?, params),
            NodeCommand::Fill { fill, params } => {
                Ok(to_task(NodeKind::Fill, self.plan_fill(fill)?, params)?.with_fill_shape(fill))
            }
            NodeCommand::HostFunction(callback) => {
                Ok(Task::from_op(Op::HostFunction(*callback), Value::Unset))
            }
            NodeCommand::Child(graph) => {
                let (_, child) = self.as_graph_resolver().resolve_graph(Some(*graph))?;
                child.check_no_memory_nodes().map(|()| Task::from_child(child.clone()))
            }
            NodeCommand::RecordEvent(event) => Ok(Task::record_event(*event)),
            NodeCommand::WaitEvent(event) => Ok(Task::wait_event(*event)),
        }
    }
}
