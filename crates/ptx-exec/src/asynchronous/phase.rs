//! The counters of an mbarrier, in the GPU's encoding.

use crate::FaultKind;
use crate::ir::asynchronous::Arrival;

/// The largest arrival count, and the largest magnitude of the transaction count.
pub const COUNT_MASK: u32 = (1 << 20) - 1;
const EXPECTED_SHIFT: u32 = 1;
const TRANSACTION_SHIFT: u32 = 21;
const TRANSACTION_WIDTH: u32 = 21;
pub const PENDING_SHIFT: u32 = 43;
pub const PARITY_BIT: u32 = 63;
/// These bits are clear in a valid mbarrier.
const RESERVED_BITS: u64 = 1 | 1 << 42;

#[cold]
pub fn reject_update<T>(reason: String) -> Result<T, FaultKind> {
    Err(FaultKind::InvalidMbarrier { reason })
}

#[derive(Clone, Copy, Default)]
pub struct Phase {
    pub parity: u32,
    /// The number of arrivals that each later phase needs.
    pub expected_count: u32,
    pub pending_count: u32,
    /// The bytes that are expected and have not arrived.
    pub transaction_count: i32,
}

impl Phase {
    pub fn new(count: u32) -> Result<Self, FaultKind> {
        if count > COUNT_MASK {
            return reject_update(format!("the mbarrier's arrival count {count} exceeds {COUNT_MASK}"));
        }
        Ok(Self { expected_count: count, pending_count: count, ..Self::default() })
    }

    /// Returns `None` if no mbarrier operation has written `word`.
    #[inline(always)]
    pub fn decode(word: u64) -> Option<Self> {
        let get_count = |shift: u32| ((word >> shift) as u32).wrapping_neg() & COUNT_MASK;
        (word & RESERVED_BITS == 0).then(|| Self {
            parity: (word >> PARITY_BIT) as u32,
            expected_count: get_count(EXPECTED_SHIFT),
            pending_count: get_count(PENDING_SHIFT),
            transaction_count: -(((word >> TRANSACTION_SHIFT) as i32) << (32 - TRANSACTION_WIDTH)
                >> (32 - TRANSACTION_WIDTH)),
        })
    }

    #[inline(always)]
    pub fn encode(self) -> u64 {
        let encode_count = |count: u32| u64::from(count.wrapping_neg() & COUNT_MASK);
        u64::from(self.parity) << PARITY_BIT
            | encode_count(self.pending_count) << PENDING_SHIFT
            | u64::from(self.transaction_count.wrapping_neg() as u32 % (1 << TRANSACTION_WIDTH))
                << TRANSACTION_SHIFT
            | encode_count(self.expected_count) << EXPECTED_SHIFT
    }

    /// Adds `size_change` to the transaction count, then arrives `count` times, and starts the next phase if this one
    /// is complete.
    #[inline(always)]
    pub fn update(mut self, arrival: Arrival, count: u32, size_change: i32) -> Result<Self, FaultKind> {
        let transaction_count = i64::from(self.transaction_count) + i64::from(size_change);
        if transaction_count.unsigned_abs() > COUNT_MASK.into() {
            return reject_update(format!(
                "the mbarrier's transaction count {transaction_count} is outside -{COUNT_MASK} to {COUNT_MASK}"
            ));
        } else if count > self.pending_count {
            return reject_update(format!(
                "the arrival count {count} exceeds the {} arrivals that the mbarrier's phase still expects",
                self.pending_count
            ));
        }
        self.transaction_count = transaction_count as i32;
        self.pending_count -= count;
        self.expected_count = self.expected_count.saturating_sub(if arrival.is_drop { count } else { 0 });
        if self.pending_count == 0 && self.transaction_count == 0 {
            if arrival.must_not_complete {
                return reject_update("an arrival with `.noComplete` completes the mbarrier's phase".into());
            }
            (self.parity, self.pending_count) = (self.parity ^ 1, self.expected_count);
        }
        Ok(self)
    }
}
