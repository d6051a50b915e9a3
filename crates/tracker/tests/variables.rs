//! A kernel that cannot be analysed depends on, and may write, each of its module's variables, however many.

use std::sync::Arc;

use cutape_api::{AllocationId, Blob, Call, HandleId, HandleKind, Hash, ThreadNumber, Value};
use cutape_tracker::{
    Backend, ExecutionId, Executor, HostRegion, KeyedOp, ReadPurpose, Segment, Tracker, TrackerView,
};

const MODULE: HandleId = HandleId { kind: HandleKind::Module, number: 1 };
const FUNCTION: HandleId = HandleId { kind: HandleKind::Function, number: 1 };
const LAST_VARIABLE: AllocationId = AllocationId(1);
const VARIABLE_COUNTS: [usize; 2] = [2, 100];

#[derive(Default)]
struct LastKeyBackend(Hash);

impl Executor for LastKeyBackend {}

impl Backend for LastKeyBackend {
    fn read_host(&mut self, _: TrackerView, _: &HostRegion, _: ReadPurpose) -> Option<Arc<Blob>> {
        None
    }

    fn write_host(&mut self, _: TrackerView, _: &HostRegion, _: &[Segment]) {}

    fn execute_keyed_op(&mut self, op: &KeyedOp) -> Option<ExecutionId> {
        self.0 = op.key;
        Some(ExecutionId { key: op.key, occurrence: 0 })
    }
}

struct Program {
    tracker: Tracker,
    key: LastKeyBackend,
    variable_count: usize,
}

impl Program {
    fn with_variables(variable_count: usize) -> Self {
        let mut program =
            Self { tracker: Tracker::new(90, "test"), key: LastKeyBackend::default(), variable_count };
        let declared: String =
            (1..=variable_count).map(|index| format!(".global .u32 v{index};\n")).collect();
        let image = Blob::from_plain_bytes(
            format!(".version 7.0\n.target sm_70\n.address_size 64\n{declared}").as_bytes(),
        );
        program.commit_call(
            "cuCtxCreate_v2",
            vec![HandleId { kind: HandleKind::Context, number: 1 }.into(), 0.into(), 0.into()],
        );
        program.commit_call("cuModuleLoadData", vec![MODULE.into(), image.into()]);
        program.commit_call("cuModuleGetFunction", vec![FUNCTION.into(), MODULE.into(), "has_no_ptx".into()]);
        program.commit_call(
            "kernel_described",
            vec![FUNCTION.into(), "has_no_ptx".into(), Value::List(Vec::new())],
        );
        program
    }

    fn commit_call(&mut self, name: &str, args: Vec<Value>) -> &mut Self {
        let call = Call::new(cutape_api::find_function(name).unwrap(), ThreadNumber(1), args);
        let plan = self.tracker.plan(&call);
        self.tracker.commit(&call, &plan, self.tracker.get_last_call_number() + 1, &mut self.key);
        self
    }

    fn look_up_last_variable(&mut self) -> &mut Self {
        let name = format!("v{}", self.variable_count);
        self.commit_call(
            "cuModuleGetGlobal_v2",
            vec![LAST_VARIABLE.with_offset(0).into(), 4.into(), MODULE.into(), name.as_str().into()],
        )
    }

    fn set_last_variable(&mut self, value: u32) -> &mut Self {
        self.look_up_last_variable()
            .commit_call("cuMemsetD32_v2", vec![LAST_VARIABLE.with_offset(0).into(), value.into(), 1.into()])
    }

    fn launch_kernel(&mut self) -> Hash {
        let dimensions = [1, 1, 1, 1, 1, 1, 0].map(Value::from);
        let rest = [Value::Null, Value::List(Vec::new()), Value::Null];
        self.commit_call("cuLaunchKernel", [&[FUNCTION.into()][..], &dimensions, &rest].concat()).key.0
    }

    fn is_last_variable_known(&mut self) -> bool {
        self.tracker
            .peek_segments(LAST_VARIABLE.with_offset(0), 4, &mut self.key)
            .unwrap()
            .iter()
            .all(Segment::is_known)
    }
}

#[test]
fn key_depends_on_variable_contents_and_not_on_its_lookup() {
    for count in VARIABLE_COUNTS {
        let key_with = |value| Program::with_variables(count).set_last_variable(value).launch_kernel();
        assert_eq!(key_with(5), key_with(5));
        assert_ne!(key_with(5), key_with(6));
        assert_eq!(
            Program::with_variables(count).look_up_last_variable().launch_kernel(),
            Program::with_variables(count).launch_kernel()
        );
    }
}

#[test]
fn launch_makes_variable_unknown_even_after_call_with_unknown_effects() {
    for count in VARIABLE_COUNTS {
        let mut program = Program::with_variables(count);
        for _ in 0..2 {
            assert!(program.set_last_variable(5).is_last_variable_known());
            program.launch_kernel();
            assert!(!program.is_last_variable_known());
            program.commit_call("cuGraphAddNode", Vec::new());
        }
    }
}
