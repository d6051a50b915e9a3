//! Recognizes a miss that comes from reused memory, as when tests share a pool and run in another order.
//!
//! The verdict selects only the explanation of the miss.

use cutape_tracker::{Input, KeyDescription, Origin, Pointer, Segment};

/// The bytes at a pointer argument.
struct Pointee<'a> {
    segment: &'a Segment,
    /// The offset of the pointer in `segment`.
    offset: u64,
    /// Whether the allocation also holds other data.
    is_suballocated: bool,
}

impl<'a> Pointee<'a> {
    fn find(call: &'a KeyDescription, pointer: Pointer) -> Option<Self> {
        let segments = &call.buffers.get(pointer.buffer_index)?.segments;
        let (start, segment) =
            Segment::iter_with_offsets(segments).take_while(|(start, _)| *start <= pointer.offset).last()?;
        Some(Self {
            segment,
            offset: pointer.offset - start,
            is_suballocated: pointer.offset > 0 || segments.len() > 1,
        })
    }

    fn is_from_host(&self) -> bool {
        matches!(self.segment.source.origin, Origin::Upload(_) | Origin::Fill(_))
    }

    fn has_same_bytes(&self, other: &Self) -> bool {
        let is_fill = matches!(self.segment.source.origin, Origin::Fill(_));
        self.segment.source.id == other.segment.source.id
            && (is_fill || self.segment.offset + self.offset == other.segment.offset + other.offset)
    }
}

/// Whether `call` is given part of an allocation, or the host has supplied new inputs since one of its results was
/// computed. Otherwise the results are more likely to be those of a repeated or omitted launch.
fn reuses_memory(call: &KeyDescription) -> bool {
    let list_call_numbers = |is_known: bool| {
        let segments = call.buffers.iter().flat_map(|buffer| &buffer.segments);
        segments
            .filter(move |segment| segment.is_known() == is_known)
            .filter_map(|segment| Some(segment.source.created_by?.number))
    };
    call.inputs
        .iter()
        .filter_map(|input| Pointee::find(call, input.pointer?))
        .any(|pointee| pointee.is_suballocated)
        || list_call_numbers(false)
            .min()
            .is_some_and(|result| list_call_numbers(true).any(|input| input > result))
}

/// Whether the calls have the same arguments and the same data at their input pointers, and differ in bytes that
/// earlier operations left in the allocations.
pub fn differs_only_in_stale_bytes(live: &KeyDescription, recorded: &KeyDescription) -> bool {
    let is_equivalent = |(live_input, recorded_input): (&Input, &Input)| {
        let (Some(live_pointer), Some(recorded_pointer)) = (live_input.pointer, recorded_input.pointer)
        else {
            return live_input.hash == recorded_input.hash;
        };
        let pointees = Pointee::find(live, live_pointer).zip(Pointee::find(recorded, recorded_pointer));
        pointees.is_some_and(|(live, recorded)| {
            // An output may hold anything. It holds host data on both sides only if its slot has been reused.
            let is_reused = live.is_suballocated || recorded.is_suballocated;
            live.has_same_bytes(&recorded)
                || live_pointer.is_written_through
                    && (is_reused || !(live.is_from_host() && recorded.is_from_host()))
        })
    };
    // If only uploads differ, the program has changed its inputs.
    let list_results = |call: &KeyDescription| {
        let segments = call.buffers.iter().flat_map(|buffer| &buffer.segments);
        Vec::from_iter(segments.filter(|segment| !segment.is_known()).map(|segment| segment.source.id))
    };
    live.inputs.len() == recorded.inputs.len()
        && (reuses_memory(live) || reuses_memory(recorded))
        && live.inputs.iter().zip(&recorded.inputs).all(is_equivalent)
        && list_results(live) != list_results(recorded)
}
