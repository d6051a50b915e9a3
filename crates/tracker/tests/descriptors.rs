//! A descriptor that is an attribute of another descriptor is part of the key of each call that uses the outer one.

use std::sync::Arc;

use cutape_api::{Blob, Call, HandleId, HandleKind, Hash, ThreadNumber, Value};
use cutape_args::FunctionId;
use cutape_tracker::{Backend, Executor, HostRegion, PlanError, ReadPurpose, Segment, Tracker, TrackerView};

const OUTER: HandleId = HandleId { kind: HandleKind::Matmul, number: 1 };
/// A member of `cublasLtMatmulDescAttributes_t` and of `cublasLtMatrixLayoutAttribute_t`.
const KNOWN_ATTRIBUTE: u64 = 3;
/// Setting an attribute that is not a member of the enum extends the history instead.
const UNKNOWN_ATTRIBUTE: u64 = 9999;

struct NullBackend;

impl Executor for NullBackend {}

impl Backend for NullBackend {
    fn read_host(&mut self, _: TrackerView, _: &HostRegion, _: ReadPurpose) -> Option<Arc<Blob>> {
        None
    }

    fn write_host(&mut self, _: TrackerView, _: &HostRegion, _: &[Segment]) {}
}

struct Fixture(Tracker);

impl Fixture {
    fn new() -> Self {
        let mut fixture = Self(Tracker::new(90, "test"));
        fixture.commit_call(FunctionId::cublasLtMatmulDescCreate, vec![OUTER.into(), 68.into(), 0.into()]);
        fixture
    }

    fn commit_call(&mut self, function: FunctionId, args: Vec<Value>) {
        let call = Call::new(function.function(), ThreadNumber(1), args);
        let plan = self.0.plan(&call);
        self.0.commit(&call, &plan, self.0.get_last_call_number() + 1, &mut NullBackend);
    }

    fn create_layout(&mut self, number: u32, row_count: u64) -> Value {
        let layout = Value::from(HandleId { kind: HandleKind::Layout, number });
        self.commit_call(
            FunctionId::cublasLtMatrixLayoutCreate,
            vec![layout.clone(), 0.into(), row_count.into(), 4.into(), 4.into()],
        );
        layout
    }

    fn set_outer_attribute(&mut self, attribute: u64, value: Value) {
        self.commit_call(
            FunctionId::cublasLtMatmulDescSetAttribute,
            vec![OUTER.into(), attribute.into(), value, 8.into()],
        );
    }

    fn set_layout_attribute(&mut self, layout: &Value, value: Value) {
        self.commit_call(
            FunctionId::cublasLtMatrixLayoutSetAttribute,
            vec![layout.clone(), KNOWN_ATTRIBUTE.into(), value, 8.into()],
        );
    }

    fn compute_key(&self) -> Result<Hash, PlanError> {
        let args = vec![OUTER.into(), 0.into(), Value::Unset, 4.into(), Value::Unset];
        let call = Call::new(FunctionId::cublasLtMatmulDescGetAttribute.function(), ThreadNumber(1), args);
        Ok(self.0.build_query_key(&call)?.compute_hash())
    }
}

#[test]
fn key_depends_on_nested_attributes_and_not_on_the_nested_handle() {
    for (attribute, is_list) in
        [(KNOWN_ATTRIBUTE, false), (KNOWN_ATTRIBUTE, true), (UNKNOWN_ATTRIBUTE, false)]
    {
        let compute_key = |number, row_count| {
            let mut fixture = Fixture::new();
            let layout = fixture.create_layout(number, row_count);
            fixture.set_outer_attribute(attribute, if is_list { Value::List(vec![layout]) } else { layout });
            fixture.compute_key().unwrap()
        };
        assert_eq!(compute_key(1, 16), compute_key(2, 16));
        assert_ne!(compute_key(1, 16), compute_key(1, 32));
    }
}

#[test]
fn key_depends_on_a_later_change_at_the_second_level() {
    let mut fixture = Fixture::new();
    let (middle, inner) = (fixture.create_layout(1, 16), fixture.create_layout(2, 16));
    fixture.set_layout_attribute(&middle, inner.clone());
    fixture.set_outer_attribute(KNOWN_ATTRIBUTE, middle);
    let old_key = fixture.compute_key().unwrap();
    fixture.set_layout_attribute(&inner, 7.into());
    assert_ne!(fixture.compute_key().unwrap(), old_key);
}

#[test]
fn cycle_of_descriptors_has_no_key() {
    let mut fixture = Fixture::new();
    let layout = fixture.create_layout(1, 16);
    fixture.set_layout_attribute(&layout, OUTER.into());
    fixture.set_outer_attribute(KNOWN_ATTRIBUTE, layout);
    assert!(matches!(fixture.compute_key(), Err(PlanError::Unsupported(_))));
}
