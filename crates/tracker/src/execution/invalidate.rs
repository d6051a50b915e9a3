//! Makes unknown the bytes that an operation would have written, had it been able to run.

use cutape_api::{AllocationId, Hash};
use rustc_hash::FxHashSet;

use crate::{
    Backend, Origin, PitchedLayout, Segment, host_visible::CoherentMemory, lineage::compute_op::ComputeOp,
    plan::CopyOperand, streams::Epoch,
};

impl CoherentMemory<'_> {
    pub fn invalidate_outputs<B: Backend>(&mut self, op: &ComputeOp, epoch: Option<Epoch>, backend: &mut B) {
        let written =
            op.roots.iter().filter(|root| root.usage.is_written_through).map(|root| root.allocation);
        let mut outputs =
            Vec::from_iter(written.chain(op.iter_outputs().map(|(address, _)| address.allocation)));
        if op.writes_through_loaded_pointer {
            outputs.extend(self.find_pointer_targets(op));
        }
        for id in outputs {
            self.invalidate_allocation(id, epoch, backend);
        }
    }

    pub fn invalidate_allocation<B: Backend>(
        &mut self,
        id: AllocationId,
        epoch: Option<Epoch>,
        backend: &mut B,
    ) {
        let Some(allocation) = self.allocations.get(id).filter(|allocation| !allocation.is_constant) else {
            return;
        };
        let segment = Segment::new(Hash::default(), Origin::Clobbered, self.call.site, allocation.size);
        if allocation.kind.is_host_visible() {
            let dst = CopyOperand::Device(id, PitchedLayout::linear(0, segment.len));
            self.scatter(&dst, &[segment], epoch, backend).expect("allocation is live: checked above");
        } else {
            self.allocations.overwrite(id, segment);
        }
    }

    /// Finds the allocations that `op` could reach by loading aligned pointers.
    fn find_pointer_targets(&self, op: &ComputeOp) -> Vec<AllocationId> {
        let mut pending = Vec::from_iter(op.roots.iter().map(|root| root.allocation));
        let (mut visited, mut targets) = (FxHashSet::default(), Vec::new());
        while let Some(id) = pending.pop() {
            let Some(allocation) = self.allocations.get(id).filter(|_| visited.insert(id)) else { continue };
            let mut scan = |offset, bytes: &[u8]| {
                targets.extend(
                    self.symbols
                        .find_pointers(bytes, offset)
                        .iter()
                        .map(|relocation| relocation.target.allocation)
                        .inspect(|id| pending.push(*id)),
                );
            };
            self.symbols.get_host_memory(id).inspect(|host| host.read(|bytes| scan(0, bytes)));
            allocation
                .buffers
                .list_overlapping(0..allocation.size)
                .for_each(|(_, buffer)| buffer.visit_resident(&mut scan));
            targets.extend(allocation.contents.iter_targets().inspect(|id| pending.push(*id)));
        }
        targets
    }
}
