//! Checks that null pointers, stale handles and huge sizes return a status, in every function with declared
//! parameters.

use std::collections::HashMap;

use cutape::{
    Finding, Machine,
    proptest::{
        prelude::Rng,
        test_runner::{RngAlgorithm, TestRng},
    },
};
use cutape_api::{FUNCTIONS, Function, HandleKind, ParamType, Semantics};

const CALLS_PER_FUNCTION: usize = 12;
const INTEGER_ARGUMENTS: [u64; 7] = [0, 1, 1, 2, 64, 1 << 62, u64::MAX];

fn call_function(name: &str, arguments: &[u64]) {
    type W = u64;
    #[rustfmt::skip]
    type AnyFunction = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W);
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x] =
        std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: the shim is preloaded, a function ignores extra arguments, and each host pointer is null or
    // points to a large buffer. The test checks that the shim validates the other arguments.
    unsafe {
        let function = *libloading::os::unix::Library::this().get::<AnyFunction>(name.as_bytes()).unwrap();
        function(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x);
    }
}

/// Calls a function whose first argument is its output.
fn create_object(name: &str, arguments: &[u64]) -> u64 {
    let mut handle = 0;
    call_function(name, &[&[&raw mut handle as u64], arguments].concat());
    handle
}

/// Creates a `[live, destroyed]` pair of objects for each common handle kind. The key `None` stands for
/// device memory.
fn create_objects() -> HashMap<Option<HandleKind>, [u64; 2]> {
    call_function("cuInit", &[0]);
    let ptx = concat!(include_str!("double.ptx"), "\0").as_ptr() as u64;
    let array = [4_u64, 4, 1 | 1 << 32];
    let constructors: [(_, _, &[u64], _); 12] = [
        (Some(HandleKind::Context), "cuCtxCreate_v2", &[0, 0], "cuCtxDestroy_v2"),
        (None, "cuMemAlloc_v2", &[4096], "cuMemFree_v2"),
        (Some(HandleKind::Stream), "cuStreamCreate", &[1], "cuStreamDestroy_v2"),
        (Some(HandleKind::Event), "cuEventCreate", &[0], "cuEventDestroy_v2"),
        (Some(HandleKind::Module), "cuModuleLoadData", &[ptx], "cuModuleUnload"),
        (Some(HandleKind::Array), "cuArrayCreate_v2", &[array.as_ptr() as u64], "cuArrayDestroy"),
        (Some(HandleKind::Graph), "cuGraphCreate", &[0], "cuGraphDestroy"),
        (Some(HandleKind::Generator), "curandCreateGenerator", &[100], "curandDestroyGenerator"),
        (Some(HandleKind::Blas), "cublasCreate_v2", &[], "cublasDestroy_v2"),
        (Some(HandleKind::Lt), "cublasLtCreate", &[], "cublasLtDestroy"),
        (Some(HandleKind::Matmul), "cublasLtMatmulDescCreate", &[68, 0], "cublasLtMatmulDescDestroy"),
        (
            Some(HandleKind::Layout),
            "cublasLtMatrixLayoutCreate",
            &[0, 4, 4, 4],
            "cublasLtMatrixLayoutDestroy",
        ),
    ];
    let mut objects = HashMap::from(constructors.map(|(kind, create, arguments, destroy)| {
        let stale = create_object(create, arguments);
        call_function(destroy, &[stale]);
        (kind, [create_object(create, arguments), stale])
    }));
    let (module, graph) = (objects[&Some(HandleKind::Module)][0], objects[&Some(HandleKind::Graph)][0]);
    objects.extend([
        (
            Some(HandleKind::Function),
            [create_object("cuModuleGetFunction", &[module, c"double".as_ptr() as u64]), 8],
        ),
        (Some(HandleKind::Node), [create_object("cuGraphAddEmptyNode", &[graph]), 8]),
        (Some(HandleKind::Executable), [create_object("cuGraphInstantiateWithFlags", &[graph]), 8]),
        (Some(HandleKind::Pool), [create_object("cuDeviceGetDefaultMemPool", &[0]), 8]),
    ]);
    objects
}

fn call_with_random_arguments(function: &Function, random: &mut TestRng) {
    let objects = create_objects();
    let mut choose = |choices: &[u64]| choices[random.next_u32() as usize % choices.len()];
    for _ in 0..CALLS_PER_FUNCTION {
        let mut buffers = vec![[0_u64; 2048]; function.params().len()];
        let arguments = function.params().iter().zip(&mut buffers).filter_map(|(param, buffer)| {
            let get_candidates = |kind| {
                objects.get(&kind).map_or([0, 8, 8, 8, 8], |&[live, stale]| [0, stale, live, live, live])
            };
            Some(match param.ty {
                ParamType::Float(_) => return None,
                ParamType::Unsigned(_) | ParamType::Signed(_) | ParamType::Enum(_) | ParamType::Struct(_) => {
                    choose(&INTEGER_ARGUMENTS)
                }
                ParamType::Handle(HandleKind::Callback)
                | ParamType::SharedMemoryFunction
                | ParamType::Opaque => 0,
                ParamType::Handle(kind) => choose(&get_candidates(Some(kind))),
                ParamType::Pointer(_) | ParamType::Unified(_) => choose(&get_candidates(None)),
                _ => choose(&[0, 1, 1, 1]) * buffer.as_mut_ptr() as u64,
            })
        });
        call_function(function.name, &Vec::from_iter(arguments));
    }
}

#[cutape::test(allow_leaks)]
fn no_call_crashes() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    // A `WaitValue` call whose value is never written would hang a real GPU too.
    let is_tested = |function: &&Function| {
        function.name == function.canonical_name
            && function.declared_params.is_some()
            && function.semantics != Semantics::WaitValue
    };
    let functions =
        FUNCTIONS.iter().filter(is_tested).filter(|function| function.library != cutape_api::Library::Cutape);
    let mut bugs = Vec::new();
    for function in functions {
        eprintln!("{}", function.name);
        let case = || {
            let findings = cutape::check(|| call_with_random_arguments(function, &mut random))
                .err()
                .into_iter()
                .flat_map(|findings| findings.0);
            bugs.extend(findings.filter(
                |finding| matches!(finding, Finding::Error(text) if text.contains("a bug in cutape")),
            ));
            Ok(())
        };
        cutape::case_on(&Machine::default().budget(10_000), case).unwrap();
    }
    bugs.dedup();
    assert_eq!(bugs, []);
}
