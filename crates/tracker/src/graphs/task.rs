//! The operation of a graph node.

use std::sync::Arc;

use cutape_api::{HandleId, Value};

use super::Graph;
use crate::{
    command::FillCommand,
    plan::{CopyOperand, Op},
};

/// The type of a graph node. The values are those of `CUgraphNodeType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Kernel = 0,
    Copy = 1,
    Fill = 2,
    Host = 3,
    Child = 4,
    Empty = 5,
    WaitEvent = 6,
    RecordEvent = 7,
    Allocate = 10,
    Free = 11,
}

/// What a launch of the graph does for a node.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    NoOp,
    Op(Op),
    Child(Arc<Graph>),
    WaitEvent(HandleId),
    RecordEvent(HandleId),
}

/// The operation of a node, apart from its position in the graph.
#[derive(Clone, Debug)]
pub struct Task {
    pub kind: NodeKind,
    /// The parameters as the program would read them back, or `Unset` if they are unknown.
    pub params: Value,
    pub(crate) action: Action,
    /// For a memset of several rows: the width in bytes, the height and the pitch.
    fill_shape: Option<[u64; 3]>,
}

impl Task {
    fn new(kind: NodeKind, params: Value, action: Action) -> Self {
        Self { kind, params, action, fill_shape: None }
    }

    pub(crate) fn no_op(kind: NodeKind, params: Value) -> Self {
        Self::new(kind, params, Action::NoOp)
    }

    pub(crate) fn from_op(op: Op, params: Value) -> Self {
        let kind = match op {
            Op::Compute(_) => NodeKind::Kernel,
            Op::Copy { .. } | Op::Write { .. } => NodeKind::Copy,
            Op::Fill { .. } | Op::OutOfBounds => NodeKind::Fill,
            Op::HostFunction(_) => NodeKind::Host,
            Op::Allocate(_) => NodeKind::Allocate,
            Op::Free(_) => NodeKind::Free,
        };
        let fill_shape = match &op {
            Op::Fill { dst: CopyOperand::Device(_, layout), .. } if layout.height > 1 => {
                Some([layout.width, layout.height, layout.pitch])
            }
            _ => None,
        };
        Self { kind, params, action: Action::Op(op), fill_shape }
    }

    /// Takes the shape from the parameters of a memset node, because planning merges adjacent rows.
    pub(crate) fn with_fill_shape(mut self, fill: &FillCommand) -> Self {
        if fill.height > 1 && matches!(self.action, Action::Op(Op::Fill { .. })) {
            self.fill_shape = Some([fill.element_size as u64 * fill.width, fill.height, fill.pitch]);
        }
        self
    }

    pub(crate) fn record_event(event: HandleId) -> Self {
        Self::new(NodeKind::RecordEvent, event.into(), Action::RecordEvent(event))
    }

    pub(crate) fn wait_event(event: HandleId) -> Self {
        Self::new(NodeKind::WaitEvent, event.into(), Action::WaitEvent(event))
    }

    pub(crate) fn from_child(graph: Arc<Graph>) -> Self {
        Self::new(NodeKind::Child, Value::Unset, Action::Child(graph))
    }

    /// Returns whether this task can replace `old` in an executable, where a memset of several rows keeps its shape.
    pub(super) fn can_replace(&self, old: &Self) -> bool {
        self.fill_shape == old.fill_shape
    }

    pub(super) fn has_clusters(&self) -> bool {
        let Action::Op(Op::Compute(op)) = &self.action else { return false };
        op.launch.as_ref().is_some_and(|launch| launch.config.cluster.is_some())
    }
}
