//! Plans copies and fills of any layout.

use std::fmt;

use cutape_api::{AllocationId, HandleId, MemoryKind, Value};
use smallvec::SmallVec;

use super::{CopyOperand, Op, Plan, PlanError, Planner};
use crate::{
    PitchedLayout, QueueId, Rejection, Subresource,
    command::{
        CopyCommand, CopyEndpoint, FillCommand, GraphicsDownload, Location, StreamRef, TransferCommand,
    },
    ensure_valid, invalid_value,
    objects::mappings::{READ_ACCESS, WRITE_ACCESS},
};

/// The maximum number of disjoint rows in a transfer. Each costs memory, and real programs stay far below this.
const MAX_ROW_COUNT: u64 = 1 << 24;

/// The role of an operand in a transfer.
#[derive(Clone, Copy)]
enum Role {
    Source,
    Destination,
}

impl Role {
    fn get_required_access(self) -> u64 {
        match self {
            Self::Source => READ_ACCESS,
            Self::Destination => READ_ACCESS | WRITE_ACCESS,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Source => "source",
            Self::Destination => "destination",
        })
    }
}

/// The base of a copy endpoint.
#[derive(Clone, Copy)]
enum Base<'a> {
    Pointer(&'a Value),
    /// The start of an array's or a graphics resource's allocation.
    Allocation(AllocationId),
}

/// Returns whether memory of this `kind` is on the host. `None` is pageable memory.
fn is_host_memory(kind: Option<MemoryKind>) -> bool {
    matches!(kind, None | Some(MemoryKind::Pinned | MemoryKind::Registered))
}

impl Planner<'_> {
    pub(super) fn plan_copy(&mut self, copy: &CopyCommand) -> Result<Plan, PlanError> {
        let queue = self.resolve_usable_stream(copy.stream)?;
        if copy.extent.contains(&0) {
            return Ok(Plan::default());
        }
        let [dst_endpoint, src_endpoint] = copy
            .endpoints
            .as_ref()
            .ok_or_else(|| invalid_value!("the copy's descriptor is null, or has an invalid memory type"))?;
        let (dst_base, dst_layout) = self.resolve_layout(Role::Destination, dst_endpoint, copy.extent)?;
        let (src_base, src_layout) = self.resolve_layout(Role::Source, src_endpoint, copy.extent)?;
        let dst = self.build_operand(dst_base, dst_layout, Role::Destination)?;
        let src = self.build_operand(src_base, src_layout, Role::Source)?;

        let kinds = [self.get_memory_kind(&dst), self.get_memory_kind(&src)];
        let is_captured = self.streams.captures.contains(queue);
        if kinds.contains(&None) && is_captured {
            return Err(PlanError::Unsupported("a copy of pageable memory in a graph"));
        }
        // See "API synchronization behavior" in NVIDIA's driver reference.
        let involves_host = dst_endpoint.is_declared_host
            || src_endpoint.is_declared_host
            || kinds.into_iter().any(is_host_memory);
        let is_synchronous = (!copy.is_async && involves_host)
            || kinds[0].is_none()
            || (kinds.into_iter().all(is_host_memory) && !is_captured);
        let has_peers =
            !is_captured && self.contexts.len() > 1 && (!copy.is_async || self.streams.is_legacy(queue));
        let peer_queues = match has_peers {
            true => {
                self.list_peer_queues(queue, [(&dst, dst_endpoint.context), (&src, src_endpoint.context)])
            }
            false => SmallVec::new(),
        };
        let mut plan = self.plan_op(queue, Op::Copy { dst, src }, is_synchronous)?;
        if let Some(clock) = &mut plan.wait_clock {
            peer_queues.iter().for_each(|peer| clock.join(&self.streams.get_next_dependencies(*peer)));
        }
        Ok(Plan { peer_queues, ..plan })
    }

    pub(super) fn plan_fill(&mut self, fill: &FillCommand) -> Result<Plan, PlanError> {
        let queue = self.resolve_usable_stream(fill.stream)?;
        let (width, height) = (fill.width.saturating_mul(fill.element_size as u64), fill.height);
        if width == 0 || height == 0 {
            return Ok(Plan::default());
        }
        let pitch = if height > 1 { fill.pitch } else { width };
        let address = fill.dst.address().ok_or_else(|| reject_pointer(Role::Destination, fill.dst))?;
        ensure_valid!(pitch >= width, "`pitch` is {pitch}, which is less than the width of {width} bytes");
        ensure_valid!(
            (address.offset | pitch) % fill.element_size as u64 == 0,
            "the destination is {address} with pitch {pitch}; both must be aligned to {} bytes",
            fill.element_size
        );
        let layout = PitchedLayout { height, pitch, ..PitchedLayout::linear(0, width) };
        let dst = match self.build_operand(Base::Pointer(fill.dst), layout, Role::Destination) {
            Err(PlanError::Rejected(_) | PlanError::Overrun { .. })
                if self.streams.captures.contains(queue) =>
            {
                return Ok(Plan::on_queue(queue, Some(Op::OutOfBounds)));
            }
            dst => dst?,
        };
        let is_synchronous = !fill.is_async && is_host_memory(self.get_memory_kind(&dst));
        let pattern = fill.value.to_le_bytes()[..fill.element_size].into();
        self.plan_op(
            queue,
            Op::Fill { dst, pattern, len: layout.size(), is_atomic: fill.is_atomic },
            is_synchronous,
        )
    }

    pub(super) fn plan_batch(
        &mut self,
        stream: StreamRef,
        transfers: Result<Vec<TransferCommand>, PlanError>,
    ) -> Result<Plan, PlanError> {
        let mut batch = Plan::on_queue(self.resolve_usable_stream(stream)?, None);
        for transfer in &transfers? {
            let plan = match transfer {
                TransferCommand::Copy(copy) => self.plan_copy(copy),
                TransferCommand::Fill(fill) => self.plan_fill(fill),
            };
            batch.ops.extend(plan?.ops);
        }
        match batch.ops.iter().any(Op::is_pageable_copy) {
            true => Err(PlanError::Unsupported("a batch that copies pageable memory")),
            false => Ok(batch),
        }
    }

    /// Plans the synchronous copy by which the graphics API reads the contents of a mapped resource.
    pub(super) fn plan_graphics_download(&mut self, download: &GraphicsDownload) -> Result<Plan, PlanError> {
        let (queue, layout) =
            (self.resolve_usable_stream(download.stream)?, PitchedLayout::linear(0, download.size));
        let dst = self.build_operand(Base::Pointer(download.dst), layout, Role::Destination)?;
        let reject = || invalid_value!("the memory of the graphics resource has been destroyed");
        let allocation = match download.subresource.ok_or_else(reject)? {
            Subresource::Buffer(allocation, _) => allocation,
            Subresource::Image(array, _) => self.arrays.get(Some(array)).ok_or_else(reject)?.allocation,
        };
        let src = self.build_operand(Base::Allocation(allocation), layout, Role::Source)?;
        self.plan_op(queue, Op::Copy { dst, src }, true)
    }

    /// Returns the base of `endpoint`, and the rows that a copy of `extent` accesses relative to that base.
    #[inline(always)]
    fn resolve_layout<'a>(
        &self,
        role: Role,
        endpoint: &CopyEndpoint<'a>,
        extent: [u64; 3],
    ) -> Result<(Base<'a>, PitchedLayout), PlanError> {
        let origin = endpoint.origin;
        let get_end = |axis: usize| origin[axis].saturating_add(extent[axis]);
        let (base, pitch, slice_height) = match endpoint.location {
            Location::Linear(pointer) => {
                return Ok((Base::Pointer(pointer), PitchedLayout::linear(0, extent[0])));
            }
            Location::Array(array) => {
                let array =
                    self.arrays.get(array).ok_or_else(|| invalid_value!("the {role} is not a live array"))?;
                let array_extent = array.shape.get_byte_extent()?;
                ensure_valid!(
                    (0..3).all(|axis| get_end(axis) <= array_extent[axis]),
                    "the copy ends at {:?} (bytes, rows, slices), outside the {role} array's {array_extent:?}",
                    [0, 1, 2].map(get_end)
                );
                (Base::Allocation(array.allocation), array_extent[0], array_extent[1])
            }
            Location::Pitched { pointer, pitch, slice_height } => {
                let pitch = if pitch == 0 { get_end(0) } else { pitch };
                let slice_height = if slice_height == 0 { get_end(1) } else { slice_height };
                ensure_valid!(
                    pitch >= get_end(0),
                    "the {role} pitch is {pitch}, but each row ends at byte {}",
                    get_end(0)
                );
                ensure_valid!(
                    slice_height >= get_end(1) || extent[2] <= 1,
                    "the {role} height is {slice_height}, but each slice ends at row {}",
                    get_end(1)
                );
                (Base::Pointer(pointer), pitch, slice_height)
            }
        };
        Ok((base, PitchedLayout::from_box(origin, extent, pitch, slice_height)))
    }

    /// Checks that `layout` lies within the memory at `base`, and that a mapping there grants the access for `role`.
    fn build_operand(
        &self,
        base: Base,
        mut layout: PitchedLayout,
        role: Role,
    ) -> Result<CopyOperand, PlanError> {
        let reject_overflow = || invalid_value!("the end of the {role} overflows the address space");
        let address = match base {
            Base::Allocation(allocation) => allocation.with_offset(0),
            Base::Pointer(Value::Address(address)) => *address,
            Base::Pointer(Value::Host(memory)) => {
                layout.get_end().filter(|end| *end <= isize::MAX as u64).ok_or_else(reject_overflow)?;
                return Ok(CopyOperand::Host(memory.clone(), merge_rows(layout)?));
            }
            Base::Pointer(Value::Unknown(raw)) if self.kernel_addresses.may_be_returned(*raw) => {
                return Err(PlanError::Unsupported("an address that only a kernel has given the program"));
            }
            Base::Pointer(pointer) => return Err(reject_pointer(role, pointer).into()),
        };
        layout.start = layout.start.saturating_add(address.offset);
        let allocation = self
            .memory
            .get(address.allocation)
            .ok_or_else(|| invalid_value!("the {role} is {address}, which has been freed"))?;
        let end = layout.get_end().ok_or_else(reject_overflow)?;
        if end > allocation.size {
            return Err(PlanError::Overrun { allocation: address.allocation, end, size: allocation.size });
        }
        ensure_valid!(
            allocation.kind != MemoryKind::Reserved
                || self.mappings.is_accessible(
                    address.allocation,
                    layout.start..end,
                    role.get_required_access()
                ),
            "the {role}, bytes {}..{end} of {}, is not mapped or lacks the rights of cuMemSetAccess",
            layout.start,
            address.allocation
        );
        Ok(CopyOperand::Device(address.allocation, merge_rows(layout)?))
    }

    /// Returns `None` for pageable memory.
    fn get_memory_kind(&self, operand: &CopyOperand) -> Option<MemoryKind> {
        Some(self.memory.get(operand.allocation()?)?.kind)
    }

    /// Lists the legacy streams of the other contexts that own an operand, because a synchronous copy or a copy on
    /// the legacy stream is serialized with them. Each operand is paired with the context that the call specifies.
    fn list_peer_queues(
        &mut self,
        queue: QueueId,
        operands: [(&CopyOperand, Option<HandleId>); 2],
    ) -> SmallVec<QueueId, 2> {
        let own_context = self.streams.get_context(queue);
        let owners = operands.into_iter().filter_map(|(operand, specified_context)| {
            let allocation = self
                .memory
                .get(operand.allocation()?)
                .filter(|allocation| !allocation.kind.is_host_visible())?;
            allocation.context.or(specified_context)
        });
        owners
            .filter(|owner| *owner != own_context)
            .map(|owner| self.streams.get_default_queue(owner, None))
            .collect()
    }
}

fn reject_pointer(role: Role, pointer: &Value) -> Rejection {
    match pointer {
        Value::Null => invalid_value!("the {role} is null"),
        _ => invalid_value!("the {role} is not in a live CUDA allocation"),
    }
}

#[inline]
fn merge_rows(layout: PitchedLayout) -> Result<PitchedLayout, PlanError> {
    let layout = layout.merge_adjacent_rows();
    match layout.height.saturating_mul(layout.depth) > MAX_ROW_COUNT {
        true => Err(PlanError::Unsupported("a copy of more than 16 million separate rows")),
        false => Ok(layout),
    }
}
