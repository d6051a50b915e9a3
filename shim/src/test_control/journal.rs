//! The program's own calls and objects, with IDs that are the same on a GPU and in the model.
//!
//! NVIDIA's libraries create objects of their own, which consume ID numbers only on a real GPU. The journal
//! therefore renumbers objects in the order in which the program first sees them.

use std::{ops::Range, sync::Arc};

use cutape_api::{AllocationId, Call, HandleId, HandleKind, Semantics, Status, ThreadNumber, Value};
use cutape_tracker::{ResourceId, Tracker};
use rustc_hash::FxHashMap;

use cutape_control::{DeviceState, Object};
use cutape_trace::write_call;

/// The size in bytes at which a segment is full. The journal keeps at least this many bytes of the latest lines.
const SEGMENT_SIZE: usize = 64 << 20;

#[derive(Default)]
pub struct Journal {
    /// The number of calls before `previous`, whose lines have been dropped.
    dropped_count: usize,
    previous: Segment,
    current: Segment,
    /// The journal's number for each of the tracker's IDs.
    numbers: FxHashMap<ResourceId, u32>,
    /// The last number that was assigned for each kind of handle, and under `None` for allocations.
    last_numbers: FxHashMap<Option<HandleKind>, u32>,
}

/// The trace lines of consecutive calls.
#[derive(Default)]
struct Segment {
    text: Vec<u8>,
    /// The range in `text` of each call's line.
    lines: Vec<Range<u32>>,
    /// The total length of `lines`, in which a shared line counts once for each call.
    size: usize,
    /// The last query of each function, by function index. Wrapper libraries repeat the same few queries before
    /// every call, so a repeated query shares the line of the previous one.
    last_queries: FxHashMap<usize, CachedQuery>,
}

/// A query with the tracker's IDs, and the range of its line.
struct CachedQuery {
    thread: ThreadNumber,
    status: Status,
    args: Vec<Value>,
    line: Range<u32>,
}

impl Segment {
    fn iter_lines(&self, skip_count: usize) -> impl Iterator<Item = &[u8]> {
        self.lines.iter().skip(skip_count).map(|line| &self.text[line.start as usize..line.end as usize])
    }
}

impl Journal {
    fn assign_number(&mut self, resource: ResourceId) -> u32 {
        let kind = if let ResourceId::Handle(id) = resource { Some(id.kind) } else { None };
        *self.numbers.entry(resource).or_insert_with(|| {
            let last_number = self.last_numbers.entry(kind).or_default();
            *last_number += 1;
            *last_number
        })
    }

    fn renumber_handle(&mut self, id: HandleId) -> HandleId {
        HandleId { number: self.assign_number(ResourceId::Handle(id)), ..id }
    }

    fn renumber_allocation(&mut self, id: AllocationId) -> AllocationId {
        AllocationId(self.assign_number(ResourceId::Memory(id)))
    }

    fn renumber_value(&mut self, value: &mut Value) {
        match value {
            Value::Handle(id) => *id = self.renumber_handle(*id),
            Value::Address(address) => address.allocation = self.renumber_allocation(address.allocation),
            Value::List(elements) => elements.iter_mut().for_each(|element| self.renumber_value(element)),
            Value::Blob(blob) if !blob.relocations.is_empty() => {
                for relocation in Arc::make_mut(blob).relocations.iter_mut() {
                    relocation.target.allocation = self.renumber_allocation(relocation.target.allocation);
                }
            }
            _ => {}
        }
    }

    pub fn append_call(&mut self, call: &Call) {
        let args = &call.args[..call.function.params().len()];
        let line = match call.function.semantics {
            Semantics::Untracked => self.write_query_line(call, args),
            _ => self.write_line(call, args),
        };
        self.current.size += line.len();
        self.current.lines.push(line);
        if self.current.size > SEGMENT_SIZE {
            self.dropped_count += self.previous.lines.len();
            self.previous = std::mem::take(&mut self.current);
        }
    }

    /// As [`Self::write_line`], but reuses the line of the function's last query if that was identical.
    fn write_query_line(&mut self, call: &Call, args: &[Value]) -> Range<u32> {
        let Call { thread, status, function, .. } = *call;
        if let Some(query) = self.current.last_queries.get(&function.index)
            && (query.thread, query.status, &query.args[..]) == (thread, status, args)
        {
            return query.line.clone();
        }
        let line = self.write_line(call, args);
        self.current
            .last_queries
            .insert(function.index, CachedQuery { thread, status, args: args.into(), line: line.clone() });
        line
    }

    /// Appends the line of `call` with renumbered `args` to the current segment's text, and returns its range.
    fn write_line(&mut self, call: &Call, args: &[Value]) -> Range<u32> {
        let mut args = args.to_vec();
        args.iter_mut().for_each(|value| self.renumber_value(value));
        let renumbered_call = Call {
            status: call.status,
            kernel_name: call.kernel_name.clone(),
            ..Call::new(call.function, call.thread, args)
        };
        let (start, text) = (self.current.text.len(), &mut self.current.text);
        write_call(text, &renumbered_call, &mut |_| false);
        text.push(b'\n');
        start as u32..text.len() as u32
    }

    /// Returns the number of calls so far, including those whose lines have been dropped.
    pub fn get_call_count(&self) -> usize {
        self.dropped_count + self.previous.lines.len() + self.current.lines.len()
    }

    /// Returns the lines of all calls after the first `call_count`. Fails if some of them have been dropped.
    pub fn get_lines_since(&self, call_count: usize) -> Result<String, String> {
        let skip_count = call_count.checked_sub(self.dropped_count).ok_or_else(|| {
            format!("the first {} calls are no longer kept; use `cutape::calls_in`", self.dropped_count)
        })?;
        let current_lines = self.current.iter_lines(skip_count.saturating_sub(self.previous.lines.len()));
        Ok(self.previous.iter_lines(skip_count).chain(current_lines).map(String::from_utf8_lossy).collect())
    }

    /// Lists the live objects and the peer links, for `cutape::state`.
    pub fn describe_state(&mut self, tracker: &Tracker) -> DeviceState {
        let mut state = DeviceState::default();
        for entry in tracker.live_resources.list_entries() {
            let (name, details) = match (entry.id, entry.memory) {
                (ResourceId::Memory(id), Some((kind, size))) => {
                    (self.renumber_allocation(id).to_string(), format!("{size} bytes, {}", kind.label()))
                }
                (ResourceId::Memory(_), None) => continue,
                (ResourceId::Handle(id), _) => {
                    (self.renumber_handle(id).to_string(), self.describe_handle(id, tracker))
                }
            };
            state.objects.push(Object { name, details, size: entry.memory.map(|(_, size)| size) });
        }
        let peer_links = tracker.contexts.peer_links().map(|(context, peer)| {
            (self.renumber_handle(context).to_string(), self.renumber_handle(peer).to_string())
        });
        state.peer_links = peer_links.collect();
        state
    }

    fn describe_handle(&mut self, id: HandleId, tracker: &Tracker) -> String {
        if let Some(context) = tracker.contexts.get(id) {
            return format!("device {}{}", context.device, if context.is_primary { ", primary" } else { "" });
        }
        tracker.streams.describe_stream(id).map_or_else(String::new, |(context, is_blocking)| {
            format!(
                "{}, in {}",
                if is_blocking { "blocking" } else { "non-blocking" },
                self.renumber_handle(context)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use cutape_args::{CallView, CuDeviceGetName, FunctionId};

    use super::*;

    #[test]
    fn repeated_queries_are_listed_until_their_segment_is_dropped() {
        let name = Value::from("x".repeat(SEGMENT_SIZE / 4).as_str());
        let create_query = |device: i32| {
            Call::new(
                FunctionId::cuDeviceGetName.function(),
                ThreadNumber(1),
                vec![name.clone(), 1.into(), device.into()],
            )
        };
        let list_devices = |journal: &Journal, call_count| {
            let parse_device = |line: &str| {
                let call = cutape_trace::parse_call(line.as_bytes()).unwrap().unwrap();
                CuDeviceGetName::of(&call).unwrap().device()
            };
            journal.get_lines_since(call_count).map(|lines| Vec::from_iter(lines.lines().map(parse_device)))
        };
        let mut journal = Journal::default();
        [0, 0, 1, 1, 1, 0].map(create_query).iter().for_each(|call| journal.append_call(call));
        assert_eq!(list_devices(&journal, 3), Ok(vec![1, 1, 0]));
        [0, 0, 2].map(create_query).iter().for_each(|call| journal.append_call(call));
        assert!(list_devices(&journal, 3).is_err());
        assert_eq!((journal.get_call_count(), list_devices(&journal, 7)), (9, Ok(vec![0, 2])));
    }
}
