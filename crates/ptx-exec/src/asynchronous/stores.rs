//! Bulk copies from shared to global memory, which each thread commits in groups.

use std::ops::Range;

use cutape_ptx::syntax::Space;

use super::bulk::build_writer;
use crate::FaultKind;
use crate::code::{Flow, OpResult};
use crate::fault::ThreadFault;
use crate::instrumentation::AccessKind;
use crate::instrumentation::checks::Accessor;
use crate::interpreter::{Interpreter, ThreadMask};
use crate::ir::asynchronous::BulkReduction;
use crate::simd::WARP_SIZE;

/// A block that issues more stores without a wait completes the older half, as a GPU would have done.
const MAX_PENDING_STORES: usize = 4096;

pub struct StorePart {
    pub address: u64,
    pub positions: Range<u32>,
}

struct PendingStore {
    accessor: Accessor,
    pc: u32,
    /// The number of commits that the thread has made since it issued the store.
    age: u32,
    parts: Vec<StorePart>,
    /// The bytes of all parts, once they have been read.
    data: Option<Vec<u8>>,
    reduction: Option<BulkReduction>,
}

#[derive(Default)]
pub struct StoreQueue(Vec<PendingStore>);

impl PendingStore {
    fn is_issued_by(&self, threads: &ThreadMask) -> bool {
        let thread = self.accessor.get_thread();
        threads.get_lanes(thread / WARP_SIZE) >> (thread % WARP_SIZE) & 1 == 1
    }
}

impl StoreQueue {
    pub fn commit(&mut self, active: &ThreadMask) {
        for store in self.0.iter_mut().filter(|store| store.is_issued_by(active)) {
            store.age = store.age.saturating_add(1);
        }
    }
}

impl Interpreter<'_> {
    pub(super) fn issue_bulk_store(
        &mut self,
        thread: usize,
        parts: Vec<StorePart>,
        reduction: Option<BulkReduction>,
    ) -> Result<(), FaultKind> {
        let accessor = self.block.checks.happens_before.get_accessor(thread, true);
        for StorePart { address, positions } in &parts {
            self.validate_global_write(*address, positions.len())?;
            self.record_shared_range(accessor, AccessKind::Read, positions.clone(), &[]);
        }
        self.check_copy_source(thread, parts.iter().map(|part| part.positions.clone()));
        let stores = &mut self.block.asynchronous.stores.0;
        stores.push(PendingStore { accessor, pc: self.pc, age: 0, parts, data: None, reduction });
        if stores.len() > MAX_PENDING_STORES {
            self.complete_stores(false, |index, _| index < MAX_PENDING_STORES / 2)
                .map_err(|fault| fault.kind)?;
        }
        Ok(())
    }

    pub(super) fn wait_for_bulk_stores(
        &mut self,
        active: &ThreadMask,
        pending_count: u32,
        is_source_only: bool,
    ) -> OpResult {
        self.complete_stores(is_source_only, |_, store| {
            store.age > pending_count && store.is_issued_by(active)
        })?;
        Ok(Flow::Next)
    }

    /// Completes the stores of the running block: all of them or, if `requires_read_source`, those that have read
    /// their source.
    pub fn complete_all_bulk_stores(&mut self, requires_read_source: bool) -> Result<(), Box<ThreadFault>> {
        self.complete_stores(false, |_, store| store.data.is_some() || !requires_read_source)
    }

    fn complete_stores(
        &mut self,
        is_source_only: bool,
        is_selected: impl Fn(usize, &PendingStore) -> bool,
    ) -> Result<(), Box<ThreadFault>> {
        for (index, mut store) in
            std::mem::take(&mut self.block.asynchronous.stores.0).into_iter().enumerate()
        {
            if is_selected(index, &store) {
                let data = store.data.take().unwrap_or_else(|| self.read_store_source(&store));
                if !is_source_only {
                    self.write_store_destination(&store, &data)?;
                    continue;
                }
                store.data = Some(data);
            }
            self.block.asynchronous.stores.0.push(store);
        }
        Ok(())
    }

    fn read_store_source(&mut self, store: &PendingStore) -> Vec<u8> {
        let mut data = Vec::new();
        for StorePart { positions, .. } in &store.parts {
            data.extend_from_slice(
                self.block.memory.shared.get_bytes(positions.start, positions.len() as u32),
            );
            self.complete_shared_range(positions.clone(), store.accessor, store.accessor.into_completed());
        }
        data
    }

    /// Fails only if the destination was unmapped after the store was issued.
    fn write_store_destination(
        &mut self,
        store: &PendingStore,
        mut data: &[u8],
    ) -> Result<(), Box<ThreadFault>> {
        let access_kind = if store.reduction.is_some() { AccessKind::Update } else { AccessKind::Write };
        let write = build_writer(store.reduction, Space::Global);
        for StorePart { address, positions } in &store.parts {
            let source;
            (source, data) = data.split_at(positions.len());
            if let Err(kind) = self.write_global(*address, source, access_kind, &write) {
                self.pc = store.pc;
                return Err(kind.with_thread(store.accessor.get_thread()));
            }
        }
        Ok(())
    }
}
