//! Marks as unknown the memory that a recorded call wrote on the GPU but not in the model.

use cutape_api::{Access, Call, CallSite, Hash, ParamType, Semantics, Value};
use cutape_args::{CallView, CheckedTransfer, FunctionId, Identify};
use cutape_tracker::{Origin, Segment};

use super::checker::Checker;

const PINNED_MEMORY_CHANGED: &str = "work that was not checked may have changed pinned memory";

impl Checker {
    /// Accounts for the effects of `recorded`, which the model has not reproduced.
    pub fn invalidate_results(&mut self, recorded: &Call, reason: &str) {
        use Semantics::*;
        let semantics = recorded.function.semantics;
        let is_device_op = writes_device_memory(recorded);
        // A failed call counts too: a library call may fail with a fault that it has caused itself.
        self.has_skipped_op |= is_device_op;
        // The call may have ordered streams, or made the host wait, as a download does.
        if matches!(semantics, WaitValue | GraphicsExported | UnknownEffects | Batch | LaunchGraph)
            || !recorded.writes.is_empty()
            || (matches!(semantics, RecordEvent | WaitEvent | Synchronize | Query) && recorded.succeeded())
        {
            self.model.state.lock().tracker.presume_all_ordered();
        }
        if !is_device_op || !recorded.succeeded() {
            return;
        }
        self.record_gap(recorded, reason);
        let site = CallSite { number: recorded.number, function: recorded.function };
        if self.is_capturing() {
            let site = self.create_invalidation_site(recorded);
            // The captured graph lacks the call, so it cannot be launched.
            return self
                .model
                .with_tracker(|tracker| tracker.memory.invalidate_all_memory(site, Hash::default()));
        }
        match list_output_pointers(recorded) {
            Some(pointers) => self.invalidate_allocations(&pointers, site),
            None => self.invalidate_all_memory(recorded),
        }
    }

    /// The tracker ignores an invalidation whose number does not exceed that of the last one, and the calls of several
    /// threads may be out of order.
    fn create_invalidation_site(&mut self, recorded: &Call) -> CallSite {
        self.last_invalidation_number = recorded.number.max(self.last_invalidation_number + 1);
        CallSite { number: self.last_invalidation_number, function: recorded.function }
    }

    pub fn invalidate_all_memory(&mut self, recorded: &Call) {
        let site = self.create_invalidation_site(recorded);
        let memory = &mut self.model.state.lock().tracker.memory;
        self.divergence_reason =
            self.divergence_reason.or(memory.has_host_visible().then_some(PINNED_MEMORY_CHANGED));
        memory.invalidate_contents(site);
    }

    /// Invalidates each whole allocation that one of the recorded `pointers` points into.
    fn invalidate_allocations(&mut self, pointers: &[&Value], site: CallSite) {
        let memory = &mut self.model.state.lock().tracker.memory;
        for address in pointers.iter().filter_map(|pointer| self.ids.translate_address(pointer.address()?)) {
            let Some(allocation) = memory.get(address.allocation) else { continue };
            let (size, is_host_visible) = (allocation.size, allocation.kind.is_host_visible());
            memory
                .overwrite(address.allocation, Segment::new(Hash::default(), Origin::Clobbered, site, size));
            self.divergence_reason =
                self.divergence_reason.or(is_host_visible.then_some(PINNED_MEMORY_CHANGED));
        }
    }
}

/// Whether `call` may write device memory.
pub fn writes_device_memory(call: &Call) -> bool {
    use Semantics::*;
    matches!(
        call.function.semantics,
        Batch | Copy | Fill | UnknownEffects | Launch | LaunchGraph | LibraryKernel
    )
}

/// Returns the device pointers through which `call` writes. `None` if it may write any memory.
fn list_output_pointers(call: &Call) -> Option<Vec<&Value>> {
    if matches!(call.id(), FunctionId::cuStreamWriteValue32_v2 | FunctionId::cuStreamWriteValue64_v2) {
        return None;
    }
    if let Some(transfer) = CheckedTransfer::of(call) {
        return match transfer.dst() {
            Value::Host(_) if call.function.semantics == Semantics::Copy => Some(Vec::new()),
            destination @ Value::Address(_) => Some(vec![destination]),
            _ => None,
        };
    }
    if call.function.semantics != Semantics::LibraryKernel
        || call.function.library.info().has_descriptor_outputs
    {
        return None;
    }
    let mut pointers = Vec::new();
    for (param, value) in call.fields().iter() {
        if let ParamType::Pointer(access) | ParamType::HostOrDevice { device: access, .. } = &param.ty {
            match access {
                Access::Read => {}
                Access::WriteIndirect => return None,
                _ => pointers.push(value),
            }
        }
    }
    Some(pointers)
}
