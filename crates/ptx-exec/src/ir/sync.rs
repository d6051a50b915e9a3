//! Barriers and warp-collective instructions.

use crate::numeric::CommutativeOp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    Sync,
    Arrive,
    Count,
    All,
    Any,
}

#[derive(Clone, Copy, Debug)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

/// An instruction that the threads of a warp execute together.
#[derive(Clone, Copy, Debug)]
pub enum Collective {
    Sync,
    ActiveMask,
    Shuffle(Shuffle),
    Ballot,
    All,
    Any,
    Uniform,
    MatchAny,
    MatchAll,
    Elect,
    Reduce(CommutativeOp),
}
