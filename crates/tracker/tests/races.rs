//! The race detector against a brute-force ordering of random programs.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use cutape_api::{AllocationId, Blob, Call, HandleId, HandleKind, ThreadNumber, Value};
use cutape_host_memory::HostMemory;
use cutape_tracker::{Backend, Executor, Hazard, HostRegion, ReadPurpose, Segment, Tracker, TrackerView};
use proptest::{prelude::*, test_runner::RngSeed};

/// Stream 0 is the legacy one, stream 1 synchronizes with it, and the others do not.
const STREAM_COUNT: usize = 24;
const EVENT_COUNT: usize = 2;
const BUFFER_COUNT: usize = 2;
const SIZE: u64 = 8;

type BufferRange = (usize, Range<u64>);

#[derive(Clone, Debug)]
enum Step {
    Fill(usize, BufferRange),
    /// Copies from the same range of the other buffer.
    Copy(usize, BufferRange),
    /// Copies to pageable memory, so the host waits for it.
    Download(usize, BufferRange),
    /// Frees a buffer, and allocates a replacement.
    Reallocate(usize, usize),
    Record(usize, usize),
    Wait(usize, usize),
    SyncStream(usize),
    SyncEvent(usize),
    SyncAll,
}

fn generate_step(stream_count: usize) -> impl Strategy<Value = Step> {
    let bytes = || {
        (0..BUFFER_COUNT, 0..SIZE, 1..=SIZE)
            .prop_map(|(buffer, start, len)| (buffer, start..SIZE.min(start + len)))
    };
    prop_oneof![
        4 => (0..stream_count, bytes()).prop_map(|(stream, bytes)| Step::Fill(stream, bytes)),
        3 => (0..stream_count, bytes()).prop_map(|(stream, bytes)| Step::Copy(stream, bytes)),
        1 => (0..stream_count, bytes()).prop_map(|(stream, bytes)| Step::Download(stream, bytes)),
        1 => (0..stream_count, 0..BUFFER_COUNT).prop_map(|(stream, buffer)| Step::Reallocate(stream, buffer)),
        5 => (0..stream_count, 0..EVENT_COUNT).prop_map(|(stream, event)| Step::Record(stream, event)),
        5 => (0..stream_count, 0..EVENT_COUNT).prop_map(|(stream, event)| Step::Wait(stream, event)),
        2 => (0..stream_count).prop_map(Step::SyncStream),
        2 => (0..EVENT_COUNT).prop_map(Step::SyncEvent),
        1 => Just(Step::SyncAll),
    ]
}

/// Makes each of some streams wait for the one before and then write, which gives long vector clocks.
fn generate_chain() -> impl Strategy<Value = Vec<Step>> {
    Just(Vec::from_iter(0..STREAM_COUNT)).prop_shuffle().prop_map(|streams| {
        let link =
            |stream| [Step::Wait(stream, 0), Step::Fill(stream, (0, 0..SIZE)), Step::Record(stream, 0)];
        streams.into_iter().take(16).flat_map(link).collect()
    })
}

struct NullBackend;

impl Executor for NullBackend {}

impl Backend for NullBackend {
    fn read_host(&mut self, _: TrackerView, _: &HostRegion, _: ReadPurpose) -> Option<Arc<Blob>> {
        None
    }

    fn write_host(&mut self, _: TrackerView, _: &HostRegion, _: &[Segment]) {}
}

/// A set of call numbers.
type CallSet = BTreeSet<u64>;

/// Runs each call through the tracker, and through a reference model that stores the predecessors of each stream.
struct Fixture {
    tracker: Tracker,
    call_count: u64,
    buffers: [AllocationId; BUFFER_COUNT],
    streams: [CallSet; STREAM_COUNT],
    events: [CallSet; EVENT_COUNT],
    host: CallSet,
    /// Each access so far: its call, its allocation, its range, and whether it writes.
    accesses: Vec<(u64, AllocationId, Range<u64>, bool)>,
    race_count: usize,
}

fn create_handle(kind: HandleKind, index: usize) -> Value {
    HandleId { kind, number: index as u32 + 1 }.into()
}

fn get_stream(index: usize) -> Value {
    if index == 0 { Value::Null } else { create_handle(HandleKind::Stream, index) }
}

impl Fixture {
    fn new() -> Self {
        let mut tracker = Tracker::new(90, "test");
        tracker.race_detector.is_enabled = true;
        let (call_count, streams, events, host, accesses, race_count) = Default::default();
        let mut fixture = Self {
            tracker,
            call_count,
            buffers: [AllocationId(1), AllocationId(2)],
            streams,
            events,
            host,
            accesses,
            race_count,
        };
        fixture
            .commit_call("cuCtxCreate_v2", vec![create_handle(HandleKind::Context, 0), 0.into(), 0.into()]);
        (1..STREAM_COUNT).for_each(|index| {
            _ = fixture.commit_call("cuStreamCreate", vec![get_stream(index), (index > 1).into()])
        });
        (0..EVENT_COUNT).for_each(|index| {
            _ = fixture.commit_call("cuEventCreate", vec![create_handle(HandleKind::Event, index), 0.into()])
        });
        for id in fixture.buffers {
            fixture.commit_call("cuMemAllocAsync", vec![id.with_offset(0).into(), SIZE.into(), Value::Null]);
        }
        fixture.commit_call("cuCtxSynchronize", Vec::new());
        fixture
    }

    fn commit_call(&mut self, name: &str, args: Vec<Value>) -> Vec<Hazard> {
        let call = Call::new(cutape_api::find_function(name).unwrap(), ThreadNumber(1), args);
        let plan = self.tracker.plan(&call);
        assert!(plan.is_ok(), "{name}: {plan:?}");
        self.call_count += 1;
        self.tracker.commit(&call, &plan, self.call_count, &mut NullBackend);
        std::mem::take(&mut self.tracker.race_detector.unreported)
    }

    /// Returns the predecessors of a new command on the stream `stream`.
    fn advance_stream(&mut self, stream: usize) -> &mut CallSet {
        let peer = [1, 0].get(stream).map(|other| self.streams[*other].clone());
        self.streams[stream].extend(self.host.iter().chain(peer.iter().flatten()));
        &mut self.streams[stream]
    }

    fn check_operation(
        &mut self,
        stream: usize,
        name: &str,
        args: Vec<Value>,
        accesses: &[(AllocationId, Range<u64>, bool)],
    ) {
        let hazards = self.commit_call(name, [args, vec![get_stream(stream)]].concat());
        let (number, predecessors) = (self.call_count, self.advance_stream(stream).clone());
        for (accessed_id, range, is_write) in accesses {
            let conflicts = self.accesses.iter().filter(|(call, id, other, was_write)| {
                id == accessed_id
                    && range.start < other.end
                    && other.start < range.end
                    && (*is_write || *was_write)
                    && !predecessors.contains(call)
            });
            let conflicts: Vec<_> = conflicts.collect();
            let reported = hazards.iter().find_map(|hazard| match hazard {
                Hazard::Race { allocation: id, bytes, earlier, .. } if id == accessed_id => {
                    Some((earlier.0.site.number, bytes))
                }
                _ => None,
            });
            assert_eq!(reported.is_some(), !conflicts.is_empty(), "call {number} races with {conflicts:?}");
            if let Some((call, bytes)) = reported {
                let contains_bytes = |outer: &Range<u64>| {
                    outer.start <= bytes.start && bytes.start < bytes.end && bytes.end <= outer.end
                };
                assert!(
                    contains_bytes(range)
                        && conflicts.iter().any(|conflict| conflict.0 == call && contains_bytes(&conflict.2))
                );
                self.race_count += 1;
            }
        }
        self.accesses
            .extend(accesses.iter().map(|(id, range, is_write)| (number, *id, range.clone(), *is_write)));
        self.streams[stream].insert(number);
    }

    fn run_step(&mut self, step: Step) {
        let resolve_range = |fixture: &Self, (buffer, range): &BufferRange| {
            (fixture.buffers[*buffer], range.clone(), Value::from(range.end - range.start))
        };
        match step {
            Step::Fill(stream, bytes) => {
                let (id, range, len) = resolve_range(self, &bytes);
                self.check_operation(
                    stream,
                    "cuMemsetD8Async",
                    vec![id.with_offset(range.start).into(), 0.into(), len],
                    &[(id, range, true)],
                );
            }
            Step::Copy(stream, bytes) => {
                let ((dst, range, len), src) = (resolve_range(self, &bytes), self.buffers[1 - bytes.0]);
                let args =
                    vec![dst.with_offset(range.start).into(), src.with_offset(range.start).into(), len];
                self.check_operation(
                    stream,
                    "cuMemcpyDtoDAsync_v2",
                    args,
                    &[(dst, range.clone(), true), (src, range, false)],
                );
            }
            Step::Download(stream, bytes) => {
                let (id, range, len) = resolve_range(self, &bytes);
                let args = vec![Value::Host(HostMemory::default()), id.with_offset(range.start).into(), len];
                self.check_operation(stream, "cuMemcpyDtoHAsync_v2", args, &[(id, range, false)]);
                self.host.extend(&self.streams[stream]);
            }
            Step::Reallocate(stream, buffer) => {
                let (old, new) = (self.buffers[buffer], AllocationId(self.call_count as u32));
                self.check_operation(
                    stream,
                    "cuMemFreeAsync",
                    vec![old.with_offset(0).into()],
                    &[(old, 0..SIZE, true)],
                );
                self.check_operation(
                    stream,
                    "cuMemAllocAsync",
                    vec![new.with_offset(0).into(), SIZE.into()],
                    &[(new, 0..SIZE, true)],
                );
                self.buffers[buffer] = new;
            }
            Step::Record(stream, event) => {
                self.commit_call(
                    "cuEventRecord",
                    vec![create_handle(HandleKind::Event, event), get_stream(stream)],
                );
                self.events[event] = self.advance_stream(stream).clone();
            }
            // A wait for an event that was never recorded has no effect.
            Step::Wait(_, event)
                if self.tracker.get_event_clock(create_handle(HandleKind::Event, event).handle())
                    == Ok(None) => {}
            Step::Wait(stream, event) => {
                self.commit_call(
                    "cuStreamWaitEvent",
                    vec![get_stream(stream), create_handle(HandleKind::Event, event), 0.into()],
                );
                let predecessors = self.events[event].clone();
                self.advance_stream(stream).extend(predecessors);
            }
            Step::SyncStream(stream) => {
                self.commit_call("cuStreamSynchronize", vec![get_stream(stream)]);
                self.host.extend(
                    self.streams[stream].iter().chain(self.streams[1].iter().filter(|_| stream == 0)),
                );
            }
            Step::SyncEvent(event) => {
                self.commit_call("cuEventSynchronize", vec![create_handle(HandleKind::Event, event)]);
                self.host.extend(&self.events[event]);
            }
            Step::SyncAll => {
                self.commit_call("cuCtxSynchronize", Vec::new());
                self.host.extend(self.streams.iter().flatten());
            }
        }
    }
}

#[test]
fn race_is_reported_exactly_for_unordered_accesses() {
    check_programs(2000, prop::collection::vec(generate_step(4), 0..40));
}

#[test]
fn long_chains_of_streams_keep_races_exact() {
    let round = (generate_chain(), prop::collection::vec(generate_step(STREAM_COUNT), 0..30))
        .prop_map(|(chain, rest)| [chain, rest].concat());
    check_programs(200, prop::collection::vec(round, 1..4).prop_map(|rounds| rounds.concat()));
}

fn check_programs(case_count: u32, programs: impl Strategy<Value = Vec<Step>>) {
    let config = ProptestConfig {
        cases: case_count,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let totals = std::cell::Cell::new((0, 0));
    let result = proptest::test_runner::TestRunner::new(config).run(&programs, |steps| {
        let mut fixture = Fixture::new();
        steps.into_iter().for_each(|step| fixture.run_step(step));
        totals.update(|(race_count, accesses)| {
            (race_count + fixture.race_count, accesses + fixture.accesses.len())
        });
        Ok(())
    });
    result.unwrap();
    let (race_count, accesses) = totals.get();
    assert!(
        race_count * 10 > accesses && race_count * 10 < accesses * 9,
        "{race_count} of {accesses} race, so the programs do not cover both outcomes"
    );
}
