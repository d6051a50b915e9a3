//! Detects memory errors that a GPU does not report: unordered accesses, and reads of unwritten bytes.
//!
//! The detector receives the accesses of each operation as it runs, with its position in the happens-before order.
//! Two accesses to the same bytes race if one of them writes and neither precedes the other, whichever ran first.
//! There are no false positives: where the tracker cannot see how the host orders operations, it presumes an order.
//!
//! The detector reads the other components through [`RaceInputs`], and changes none of them.

mod access;
mod access_history;
mod host_watches;
mod quarantine;

use std::{ops::Range, sync::Arc};

use cutape_api::{Address, AllocationId, CallSite, MemoryKind};
use rustc_hash::FxHashMap;

use crate::{
    Allocations, QueueId, StreamLabel, Streams, SymbolTable,
    lineage::{compute_op::ComputeOp, key::Label},
    plan::{CopyOperand, Op},
    streams::{Epoch, StreamPosition},
};
pub use access::{Access, AccessKind, Footprint};
use access_history::AccessHistory;
use host_watches::Watches;
pub use quarantine::{FreedAllocation, Quarantine};

/// The operation that made an access, as a diagnostic describes it.
#[derive(Clone, Debug)]
pub struct AccessOrigin {
    pub site: CallSite,
    /// `None` for a free that is not stream-ordered.
    pub stream: Option<StreamLabel>,
    pub kernel: Option<Arc<cutape_ptx::Kernel>>,
}

/// A memory error that the detector has found in the program.
#[derive(Debug)]
pub enum Hazard {
    Race {
        allocation: AllocationId,
        bytes: Range<u64>,
        earlier: (AccessOrigin, AccessKind),
        later: (AccessOrigin, AccessKind),
    },
    /// The host wrote somewhere in `bytes` before it had waited for the operation that uses them.
    ChangedInFlight {
        allocation: AllocationId,
        bytes: Range<u64>,
        origin: AccessOrigin,
        detected_at: CallSite,
    },
    /// The host accessed the destination of `copy` before it had waited for that copy.
    EarlyHostAccess { address: Address, copy: CallSite, detected_at: CallSite },
    /// The call `download` copied `bytes` to the host, although nothing had written them.
    Unwritten { allocation: AllocationId, bytes: Range<u64>, download: CallSite },
}

/// The state that the detector reads.
#[derive(Clone, Copy)]
pub(crate) struct RaceInputs<'a> {
    pub symbols: &'a SymbolTable,
    pub memory: &'a Allocations,
    pub streams: &'a Streams,
    pub site: CallSite,
}

#[derive(Default)]
pub struct RaceDetector {
    /// Only the emulated driver enables detection.
    pub is_enabled: bool,
    /// The hazards that the owner of the tracker has yet to take.
    pub unreported: Vec<Hazard>,
    pub quarantine: Quarantine,
    histories: FxHashMap<AllocationId, AccessHistory>,
    watches: Watches,
    /// The accesses of the operation that is running.
    accesses: Vec<Access>,
}

impl RaceDetector {
    /// Adds `accesses` to those of the operation that is running.
    pub fn record_accesses(&mut self, accesses: impl IntoIterator<Item = Access>) {
        self.accesses.extend(accesses);
    }

    /// Returns the accesses of the operation that is running.
    pub fn get_running_accesses(&self) -> &[Access] {
        &self.accesses
    }

    /// Records the accesses of a transfer, an allocation or a free.
    pub(crate) fn record_op_accesses(&mut self, op: &Op, memory: &Allocations) {
        let to_access = |operand: &CopyOperand, usage| match operand {
            CopyOperand::Device(id, layout) => Some(Access {
                allocation: *id,
                usage,
                bytes: layout.as_contiguous().map_or_else(|| layout.iter().collect(), Footprint::from),
            }),
            CopyOperand::Host(..) => None,
        };
        let accesses = match op {
            Op::Copy { dst, src } => [to_access(src, AccessKind::Read), to_access(dst, AccessKind::Write)],
            Op::Fill { dst, is_atomic: true, .. } => [to_access(dst, AccessKind::AtomicWrite), None],
            Op::Write { dst, .. } | Op::Fill { dst, .. } => [to_access(dst, AccessKind::Write), None],
            Op::Allocate(id) => [Access::for_allocation(*id, AccessKind::Allocate, memory), None],
            Op::Free(id) => [Access::for_allocation(*id, AccessKind::Free, memory), None],
            _ => [None, None],
        };
        self.record_accesses(accesses.into_iter().flatten());
    }

    /// Records what is known about the accesses of `op` without executing it.
    pub(crate) fn record_declared_accesses(&mut self, op: &ComputeOp, memory: &Allocations) {
        self.record_accesses(op.iter_outputs().map(|(address, len)| Access {
            allocation: address.allocation,
            usage: AccessKind::Write,
            bytes: (address.offset..address.offset + len).into(),
        }));
        // The `Param` roots of a launch are implicit inputs, such as textures, that the kernel may never access.
        let arguments = op.roots.iter().filter(|root| {
            op.launch.is_none() || !matches!(op.fields[root.field_index].label, Label::Param(_))
        });
        self.record_accesses(
            arguments.filter_map(|root| Access::for_allocation(root.allocation, AccessKind::Unknown, memory)),
        );
    }

    pub(crate) fn report_unwritten_download(
        &mut self,
        allocation: AllocationId,
        bytes: Range<u64>,
        download: CallSite,
    ) {
        self.unreported.push(Hazard::Unwritten { allocation, bytes, download });
    }

    /// Returns the strongest kind of write that the running operation has made to host-visible memory.
    pub(crate) fn find_host_write(&self, symbols: &SymbolTable) -> Option<AccessKind> {
        let writes = self.accesses.iter().filter(|access| access.usage.is_write());
        writes
            .filter(|access| symbols.get_host_memory(access.allocation).is_some())
            .map(|access| access.usage)
            .max()
    }

    /// Returns whether another stream has written the bytes that the running kernel on `queue` accessed atomically.
    pub(crate) fn has_polled_other_stream(
        &self,
        queue: QueueId,
        streams: &Streams,
        memory: &Allocations,
    ) -> bool {
        let is_ordered = |epoch: Epoch| epoch.queue == queue || streams.is_before_host(epoch);
        let mut atomics = self
            .accesses
            .iter()
            .filter(|access| matches!(access.usage, AccessKind::AtomicRead | AccessKind::AtomicWrite));
        atomics.any(|access| {
            let history = self.histories.get(&memory.canonicalize(access.allocation));
            history
                .and_then(|history| {
                    history.find_conflict(access, |_, earlier| earlier.is_write(), is_ordered)
                })
                .is_some()
        })
    }

    /// Compares the accesses of the running operation with the history, and then moves them there.
    #[inline]
    pub(crate) fn check_accesses(
        &mut self,
        origin: &AccessOrigin,
        position: Option<StreamPosition>,
        inputs: RaceInputs,
    ) {
        if self.accesses.is_empty() {
            return;
        }
        let mut accesses = std::mem::take(&mut self.accesses);
        accesses
            .iter_mut()
            .for_each(|access| access.allocation = inputs.memory.canonicalize(access.allocation));
        let is_ordered = |earlier: Epoch| {
            inputs.streams.is_before_host(earlier)
                || position.is_some_and(|position| position.is_after(earlier))
        };
        let find_conflict = |access: &Access, conflicts: fn(AccessKind, AccessKind) -> bool| {
            self.histories.get(&access.allocation)?.find_conflict(access, conflicts, is_ordered)
        };
        for access in &accesses {
            let Some(conflict) = find_conflict(access, AccessKind::conflicts_with) else { continue };
            // A kernel that polls a flag synchronizes with the stream that sets the flag.
            let mut flag_writes =
                accesses.iter().filter_map(|access| find_conflict(access, AccessKind::polls));
            // The driver orders a free that is not stream-ordered after the allocation.
            let is_ordered_by_driver = origin.stream.is_none() && conflict.kind == AccessKind::Allocate;
            if !is_ordered_by_driver
                && flag_writes.all(|flag_write| flag_write.epoch.queue != conflict.epoch.queue)
            {
                let (earlier, later) = ((conflict.origin, conflict.kind), (origin.clone(), access.usage));
                self.unreported.push(Hazard::Race {
                    allocation: access.allocation,
                    bytes: conflict.bytes,
                    earlier,
                    later,
                });
            }
        }
        if let Some(StreamPosition { epoch, .. }) = position {
            self.watch_host_bytes(&accesses, origin, epoch, inputs);
            for access in accesses.drain(..).filter(|access| inputs.memory.get(access.allocation).is_some()) {
                let history = self.histories.entry(access.allocation).or_default();
                history.insert(access, origin, epoch, |epoch| inputs.streams.is_before_host(epoch));
            }
        }
        // The vector is reused, to avoid an allocation for each operation.
        accesses.clear();
        self.accesses = accesses;
    }

    /// Discards the history of `id`, which is about to be freed, and puts the allocation in quarantine.
    pub(crate) fn record_free(&mut self, id: AllocationId, is_graph_memory: bool, inputs: RaceInputs) {
        let id = inputs.memory.canonicalize(id);
        self.watches.remove_allocation(id);
        // Graph memory outlives its free, and later accesses race with that free.
        if is_graph_memory {
            return;
        }
        self.histories.remove(&id);
        if let Some(allocation) =
            inputs.memory.get(id).filter(|allocation| allocation.kind != MemoryKind::Registered)
            && let Some(public_id) = allocation.public_id
            && let Some(base) = inputs.symbols.get_raw_address(public_id.with_offset(0))
        {
            let freed =
                FreedAllocation { allocation: public_id, base, size: allocation.size, freed_by: inputs.site };
            self.quarantine.insert(freed, inputs.symbols.get_host_memory(public_id).cloned());
        }
    }
}
