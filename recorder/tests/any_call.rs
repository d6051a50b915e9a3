//! Properties that hold for every declared function, over arbitrary arguments.

use std::sync::Arc;

use cutape_api::{
    AllocationId, Blob, Call, FUNCTIONS, Fields, Function, HandleId, HandleKind, Param, ParamType, Returns,
    Scope, Status, ThreadNumber, Value,
};
use cutape_host_memory::HostMemory;
use cutape_trace::{parse_call, write_call};
use cutape_tracker::{Backend, Executor, HostRegion, ReadPurpose, Segment, Tracker, TrackerView};
use proptest::{
    prelude::*,
    test_runner::{RngAlgorithm, RngSeed, TestRng},
};
use serde_json::Value as Json;

/// Most numbers are small, so that calls refer to each other's objects. The others are extreme values.
fn generate_number(random: &mut TestRng) -> u64 {
    match random.next_u32() % 8 {
        0 => random.next_u64(),
        1 => u64::MAX,
        2 => 64,
        _ => random.next_u64() % 3,
    }
}

fn generate_fields(params: &'static [Param], random: &mut TestRng) -> Vec<Value> {
    let mut values = vec![Value::Unset; params.len()];
    for index in ParamType::get_decoding_order(params) {
        values[index] =
            generate_value(&params[index].ty, &Scope::of(Fields { params, values: &values }), random);
    }
    values
}

fn generate_value(ty: &'static ParamType, scope: &Scope, random: &mut TestRng) -> Value {
    let (number, small_number) = (generate_number(random), random.next_u32() % 2 + 1);
    let bytes = || number.to_le_bytes().repeat(small_number as usize);
    match *ty.get_value_type(scope) {
        ParamType::Unsigned(size) | ParamType::Float(size) => {
            Value::Int(number & u64::MAX >> (64 - 8 * size))
        }
        ParamType::Signed(_) | ParamType::Enum(_) => (number as i32).into(),
        ParamType::Padding { .. } => Value::Unset,
        _ if random.next_u32().is_multiple_of(12) => Value::Null,
        ParamType::Handle(HandleKind::Stream) if number == 2 => Value::Int(small_number.into()),
        ParamType::Handle(kind) | ParamType::New(kind) => HandleId { kind, number: small_number }.into(),
        ParamType::Pointer(_) | ParamType::NewMemory(_) | ParamType::Unified(_) => {
            AllocationId(small_number).with_offset(number).into()
        }
        ParamType::Buffer(_) | ParamType::HostOutput(_) => Value::Host(HostMemory::default()),
        ParamType::Text | ParamType::Chars(_) => {
            ["unknown", "a\"\n\u{1b}é", "mem#1"][number as usize % 3].into()
        }
        ParamType::Bytes(_) => Value::from_bytes(&bytes(), Vec::new()),
        ParamType::Source | ParamType::Image | ParamType::PlainBytes(_) => {
            Blob::from_plain_bytes(bytes()).into()
        }
        ParamType::List(item, _) => (0..small_number as usize)
            .map(|index| generate_value(item, &Scope { index, ..*scope }, random))
            .collect(),
        ParamType::Struct(params) => Value::List(generate_fields(params, random)),
        _ => Value::Unknown(0),
    }
}

fn generate_call(function: &'static Function, random: &mut TestRng) -> Call {
    let fails = function.returns == Returns::Status && random.next_u32().is_multiple_of(8);
    let status = Status(if fails { generate_number(random) as i32 } else { 0 });
    Call { status, ..Call::new(function, ThreadNumber(1), generate_fields(function.params(), random)) }
}

/// Serializes `json` with extra spaces and with its keys in random order.
fn shuffle_keys(json: &Json, random: &mut TestRng) -> String {
    match json {
        Json::Object(members) => {
            let mut members: Vec<_> = members
                .iter()
                .map(|(key, value)| format!("{key:?} : {}", shuffle_keys(value, random)))
                .collect();
            members.sort_by_cached_key(|_| random.next_u32());
            format!("{{ {} }}", members.join(" , "))
        }
        Json::Array(items) => {
            format!(
                "[ {} ]",
                items.iter().map(|item| shuffle_keys(item, random)).collect::<Vec<_>>().join(" , ")
            )
        }
        _ => json.to_string(),
    }
}

/// A backend that has no access to host memory.
struct NullBackend;

impl Executor for NullBackend {}

impl Backend for NullBackend {
    fn read_host(&mut self, _: TrackerView, _: &HostRegion, _: ReadPurpose) -> Option<Arc<Blob>> {
        None
    }

    fn write_host(&mut self, _: TrackerView, _: &HostRegion, _: &[Segment]) {}
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn call_round_trips_through_its_trace_line_in_any_key_order(seed: [u8; 32]) {
        let random = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &seed);
        for function in &FUNCTIONS {
            let call = generate_call(function, random);
            let mut line = Vec::new();
            write_call(&mut line, &call, &mut |_| false);
            prop_assert!(!call.to_string().contains(char::is_control));
            let json = serde_json::from_slice(&line).unwrap();
            for line in [String::from_utf8(line).unwrap(), shuffle_keys(&json, random)] {
                prop_assert_eq!(parse_call(line.as_bytes()), Ok(Some(call.clone())), "{}", line);
            }
        }
    }

    /// A trace is untrusted input, so its calls may be invalid.
    #[test]
    fn segments_cover_each_allocation_after_arbitrary_calls(seed: [u8; 32]) {
        let random = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &seed);
        let typed_functions: Vec<_> =
            FUNCTIONS.iter().filter(|function| function.declared_params.is_some() && function.name == function.canonical_name).collect();
        let mut tracker = Tracker::new(90, "test");
        for number in 1..8000 {
            let call = generate_call(typed_functions[random.next_u32() as usize % typed_functions.len()], random);
            let plan = tracker.plan(&call);
            _ = tracker.build_query_key(&call);
            tracker.commit(&call, &plan, number, &mut NullBackend);
            for (_, allocation) in tracker.memory.iter() {
                prop_assert_eq!(allocation.iter_segments().map(|segment| segment.len).sum::<u64>(), allocation.size);
            }
        }
    }
}
