//! Pads the allocations of a recorded program, and hides the padding from it.
//!
//! A real driver packs allocations, so the address one past the end of an allocation can be the base of the
//! next. With unused bytes after each allocation, such a pointer has one owner. Only the driver sees the padded
//! size: arguments are restored and outputs are corrected before the recorder decodes them.

mod driver_call;
mod roles;
mod table;

use cutape_api::{Function, Status};
use cutape_tracker::PlanError;
use parking_lot::Mutex;

use crate::session::Session;
pub use driver_call::DriverCall;
use driver_call::{FillExtent, Operand, Output, PointerAttribute, PoolAttribute, is_live, query_pool};
use roles::Role;
use table::{Allocation, AllocationTable, PoolHandle};

/// The driver rounds each allocation up to a multiple of this many bytes.
const DRIVER_ALIGNMENT: u64 = 512;
/// At least this many unused bytes follow each allocation.
const MIN_GAP: u64 = 256;
/// An address in the first page, which belongs to no allocation.
const UNMAPPED_ADDRESS: u64 = 0x200;

/// The padded allocations of one process.
#[derive(Default)]
pub struct Padding(Mutex<AllocationTable>);

/// Whether a call of `function` to a real driver must go through [`Padding::forward_call`].
#[inline]
pub fn affects_function(function: &Function) -> bool {
    Role::from_function(function).is_some()
}

/// The bytes to add to `size`. Zero if the driver's own rounding leaves a large enough gap.
fn get_padding(size: u64) -> u64 {
    let rounding = size.wrapping_neg() % DRIVER_ALIGNMENT;
    if size == 0 || rounding >= MIN_GAP || size.checked_add(MIN_GAP).is_none() { 0 } else { MIN_GAP }
}

impl Padding {
    /// Makes `call`, and returns the status that it would have had with no padding.
    pub fn forward_call(&self, call: &mut DriverCall) -> Status {
        match Role::from_function(call.function()) {
            Some(Role::Allocate) => self.allocate_linear(call, |_| None),
            Some(Role::AllocatePitched) => self.allocate_pitched(call),
            Some(Role::AllocateFromPool) if call.is_stream_capturing() => call.invoke(),
            Some(Role::AllocateFromPool) => self.allocate_linear(call, query_pool),
            Some(Role::Free) => self.free_allocation(call),
            Some(Role::QueryPointer) => self.query_pointer(call),
            Some(Role::UseRange) => self.use_range(call),
            Some(Role::FillAsync) => self.fill_async(call),
            Some(Role::AttachAllocation) => self.attach_allocation(call),
            Some(Role::GetPoolAttribute) => self.get_pool_attribute(call),
            Some(Role::SetPoolAttribute) => self.set_pool_attribute(call),
            Some(Role::DestroyPool) => self.destroy_pool(call),
            None => call.invoke(),
        }
    }

    /// Whether the call overruns a padded allocation. The driver would accept it only because of the padding.
    pub fn is_overrun(&self, plan_error: &PlanError) -> bool {
        let PlanError::Overrun { allocation: allocation_id, .. } = plan_error else { return false };
        let base = Session::get()
            .with_tracker(|tracker| tracker.symbols.get_raw_address(allocation_id.with_offset(0)))
            .flatten();
        base.and_then(|base| self.find_padded(base)).is_some_and(|allocation| Some(allocation.base) == base)
    }

    fn find_padded(&self, address: u64) -> Option<Allocation> {
        self.0.lock().find_allocation(address).filter(|allocation| allocation.padding > 0)
    }

    fn allocate_linear(&self, call: &mut DriverCall, get_pool: fn(u64) -> Option<PoolHandle>) -> Status {
        let size = call.get_operand(Operand::Size);
        let (status, padding) = call.invoke_enlarged(Operand::Size, get_padding(size));
        if let Some(base) = call.get_allocated_address().filter(|_| size > 0) {
            let pool = get_pool(base);
            self.0.lock().insert(Allocation { base, size, padding, pool });
        }
        status
    }

    /// A pitch is a multiple of the driver's alignment, so one more row is enough.
    fn allocate_pitched(&self, call: &mut DriverCall) -> Status {
        let height = call.get_operand(Operand::Height);
        let (status, extra_rows) =
            call.invoke_enlarged(Operand::Height, u64::from((1..u64::MAX).contains(&height)));
        if let Some((base, pitch)) = call.get_allocated_address().zip(call.get_allocated_pitch()) {
            let (size, padding) = (pitch * height, pitch * extra_rows);
            self.0.lock().insert(Allocation { base, size, padding, pool: None });
        }
        status
    }

    /// The entry is removed first, as another thread may receive the address before this call returns.
    fn free_allocation(&self, call: &mut DriverCall) -> Status {
        let removed = self.0.lock().remove(call.get_operand(Operand::Ptr));
        let status = call.invoke();
        if let Some(allocation) = removed.filter(|_| status != Status::SUCCESS) {
            self.0.lock().insert(allocation);
        }
        status
    }

    fn query_pointer(&self, call: &mut DriverCall) -> Status {
        let address = call.get_operand(Operand::Ptr);
        let Some(allocation) = self.find_padded(address) else { return call.invoke() };
        // A pointer into the padding must get the result that the driver gives for a pointer in no allocation.
        let is_in_padding = address >= allocation.end() && is_live(&allocation);
        let status = call.invoke_with(Operand::Ptr, if is_in_padding { UNMAPPED_ADDRESS } else { address });
        if status == Status::SUCCESS {
            for (attribute, output) in call.get_pointer_outputs() {
                match attribute {
                    PointerAttribute::RangeSize => {
                        replace_output(output, allocation.padded_size(), allocation.size)
                    }
                    PointerAttribute::HostPointer => replace_output(output, UNMAPPED_ADDRESS, address),
                    PointerAttribute::RangeStartAddress | PointerAttribute::PoolHandle => {}
                }
            }
        }
        status
    }

    fn use_range(&self, call: &mut DriverCall) -> Status {
        let (address, size) = (call.get_operand(Operand::Ptr), call.get_operand(Operand::Size));
        match self.find_padded(address) {
            Some(allocation) if address.saturating_add(size) > allocation.end() && is_live(&allocation) => {
                Status::INVALID_VALUE
            }
            _ => call.invoke(),
        }
    }

    /// The driver accepts a captured memset that overruns, but fails to instantiate its graph. To keep that
    /// behaviour, a memset that ends in the padding is extended past it.
    fn fill_async(&self, call: &mut DriverCall) -> Status {
        let FillExtent { address, width, height, pitch, element_size } = call.get_fill_extent();
        let Some(allocation) = self.find_padded(address) else { return call.invoke() };
        let len =
            pitch.saturating_mul(height.saturating_sub(1)).saturating_add(width.saturating_mul(element_size));
        let end = address.saturating_add(len);
        let ends_in_padding = end > allocation.end() && end - allocation.end() <= allocation.padding;
        if width == 0 || height == 0 || !ends_in_padding || !is_live(&allocation) {
            call.invoke()
        } else if height > 1 && pitch > 0 {
            call.invoke_with(Operand::Height, height + allocation.padding.div_ceil(pitch))
        } else {
            call.invoke_with(Operand::Width, width + allocation.padding)
        }
    }

    /// The driver requires `size` to be zero or the size of the whole allocation.
    fn attach_allocation(&self, call: &mut DriverCall) -> Status {
        let (address, size) = (call.get_operand(Operand::Ptr), call.get_operand(Operand::Size));
        match self.find_padded(address) {
            Some(allocation) if size == allocation.size && is_live(&allocation) => {
                call.invoke_with(Operand::Size, allocation.padded_size())
            }
            _ => self.use_range(call),
        }
    }

    fn destroy_pool(&self, call: &mut DriverCall) -> Status {
        let status = call.invoke();
        if status == Status::SUCCESS {
            self.0.lock().remove_pool(call.get_pool());
        }
        status
    }

    fn get_pool_attribute(&self, call: &mut DriverCall) -> Status {
        let status = call.invoke();
        let usage = self.0.lock().get_usage_mut(call.get_pool()).copied();
        if let Some(((attribute, output), usage)) = call.get_pool_output().zip(usage) {
            let corrected = match attribute {
                PoolAttribute::UsedCurrent => output.get().saturating_sub(usage.padding),
                PoolAttribute::UsedHigh => usage.used_high.min(output.get()),
            };
            output.set(corrected);
        }
        status
    }

    fn set_pool_attribute(&self, call: &mut DriverCall) -> Status {
        let (status, pool) = (call.invoke(), call.get_pool());
        if status == Status::SUCCESS
            && call.get_pool_attribute() == Some(PoolAttribute::UsedHigh)
            && let Some(padded_high) = call.query_used_high()
            && let Some(usage) = self.0.lock().get_usage_mut(pool)
        {
            usage.used_high = padded_high.saturating_sub(usage.padding);
        }
        status
    }
}

fn replace_output(output: Output, expected: u64, replacement: u64) {
    if output.get() == expected {
        output.set(replacement);
    }
}
