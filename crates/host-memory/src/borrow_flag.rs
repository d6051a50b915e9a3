//! Checks Rust's aliasing rule at run time, as `RefCell` does, but across threads. No operation blocks.

use std::sync::atomic::{
    AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

/// The value of a flag while it is borrowed exclusively.
const EXCLUSIVE: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BorrowKind {
    Shared,
    Exclusive,
}

/// The number of shared borrows, or [`EXCLUSIVE`].
#[derive(Debug, Default)]
pub(crate) struct BorrowFlag(AtomicUsize);

impl BorrowFlag {
    /// Returns false, and changes nothing, if a borrow of `kind` conflicts with an existing borrow.
    #[inline]
    pub fn try_acquire(&self, kind: BorrowKind) -> bool {
        match kind {
            BorrowKind::Shared => self
                .0
                .try_update(Acquire, Relaxed, |count| (count < EXCLUSIVE - 1).then(|| count + 1))
                .is_ok(),
            BorrowKind::Exclusive => self.0.compare_exchange(0, EXCLUSIVE, Acquire, Relaxed).is_ok(),
        }
    }

    /// # Safety
    /// The caller must hold a borrow of `kind` from [`Self::try_acquire`], and must no longer use it.
    #[inline]
    pub unsafe fn release(&self, kind: BorrowKind) {
        match kind {
            BorrowKind::Shared => _ = self.0.fetch_sub(1, Release),
            BorrowKind::Exclusive => self.0.store(0, Release),
        }
    }
}
