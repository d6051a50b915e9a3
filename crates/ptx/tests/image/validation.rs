//! The checks of the driver's compiler, and the register counts of kernels.

use cutape_ptx::syntax::Module;
use cutape_ptx::validation::{Compilation, validate_module};
use cutape_ptx::{estimate_register_pressure, read_register_counts};

use crate::containers::{CUBIN, PLAIN};
use crate::{HEADER, SAMPLE};

/// Lines of `VERSION TARGET`, ptxas's verdict and an instruction. `suites/ptxas/run.sh --sample` writes them.
const VERDICTS: &[u8] = include_bytes!("../fixtures/verdicts.tsv.zst");
const DECLARATIONS: &str = include_str!("../fixtures/declarations.txt");

/// Returns the first error in `ptx` for a device with `capability`, or with the module's own target.
fn find_error(ptx: &str, capability: Option<u32>) -> Option<String> {
    let result = Module::parse(ptx.as_bytes()).and_then(|module| {
        validate_module(
            &module,
            Compilation { capability: capability.unwrap_or(module.target), is_relocatable: false },
        )
    });
    result.err().map(|error| error.to_string())
}

fn create_module(isa: &str, body: &str) -> String {
    let (version, target) = isa.split_once(' ').unwrap();
    let (module_declarations, kernel_declarations) = DECLARATIONS.trim_end().split_once('\n').unwrap();
    format!(
        ".version {version} .target {target} .address_size 64 {module_declarations} .entry k(.param .u32 p) {{ {kernel_declarations}\n{body}; }}"
    )
}

#[test]
fn verdicts_agree_with_ptxas() {
    let verdicts = String::from_utf8(zstd::decode_all(VERDICTS).unwrap()).unwrap();
    let (mut invalid_count, mut detected_count) = (0, 0);
    for line in verdicts.lines() {
        let [isa, verdict, instruction] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let error = find_error(&create_module(isa, instruction), None);
        if verdict == "accepted" {
            assert_eq!(error, None, "{line}");
        } else {
            invalid_count += 1;
            detected_count += usize::from(error.is_some());
        }
    }
    assert!(
        invalid_count >= 2000 && detected_count * 100 >= invalid_count * 80,
        "{detected_count} of {invalid_count}"
    );
}

#[test]
fn compiler_output_is_valid() {
    for ptx in [SAMPLE, include_str!("../fixtures/debug.ptx"), include_str!("../fixtures/arch.ptx")] {
        assert_eq!(find_error(ptx, None), None);
    }
}

#[test]
fn messages_name_the_line_and_the_cause() {
    let instructions = [
        ("7.0 sm_90", "ret"),
        ("9.0 sm_85", "ret"),
        ("9.0 sm_120", "ret"),
        ("9.0 sm_100f", "ret"),
        ("8.0 sm_90", "mul.f33 %f32, %f32, %f32"),
        ("8.0 sm_90", "mul.s32 %s32, %s32, %s32"),
        ("8.0 sm_75", "tanh.approx.bf16 %b16, %b16"),
        ("7.8 sm_89", "cvt.rn.f16x2.e4m3x2 %b32, %b16"),
        ("8.0 sm_90", "wgmma.fence.sync.aligned"),
        ("9.0 sm_90a", "tcgen05.fence::after_thread_sync"),
        ("9.0 sm_90", "ld.global.v4.f64 {%f64, %f64, %f64, %f64}, [%b64]"),
        ("8.0 sm_80", "mov.u32 %b32, %cluster_ctarank"),
        ("8.0 sm_80", "shfl.down.b32 %b32, %b32, 1, 31"),
        ("8.0 sm_90", "add.s32 %s32, %s32"),
        ("8.0 sm_90", "add.s32 %s64, %s32, 1"),
        ("8.0 sm_90", "add.s32 %s32, %f32, 1"),
        ("8.0 sm_90", "add.f32 %f32, %f32, 1"),
        ("8.0 sm_90", "add.u32 %b32, %tid.x, 1"),
        ("8.0 sm_90", "ld.global.u32 %b32, g"),
        ("8.0 sm_90", "ld.global.u32 %b32, [s]"),
        ("8.0 sm_90", "ld.global.u32 %b32, [%b32]"),
        ("8.0 sm_90", "ld.global.u32 %b32, [%b64-4]"),
        ("8.0 sm_90", "ldmatrix.sync.aligned.m8n8.x4.b16 {%b32, %b32}, [%b64]"),
        ("8.0 sm_90", "call f, (1)"),
        ("8.0 sm_90", "ret; // \u{e9}\nret"),
    ];
    let items = [
        ".entry k() { call f; }\n.func f() { ret; }",
        ".extern .func f(); .entry k() { call f; }",
        ".func f();",
        ".entry k() .maxntid 32 .reqntid 32 {}",
        ".entry k(.param .b8 p[32765]) {}",
        ".const .b8 a[65536]; .const .b8 b;",
        ".shared .b8 a[200000]; .func f() { st.shared.u8 [a], 0; } .entry k() { .shared .b8 b[40000]; call f; }",
    ];
    let modules = instructions
        .map(|(isa, body)| create_module(isa, body))
        .into_iter()
        .chain(items.map(|items| [HEADER, items].concat()));
    let messages: Vec<_> = modules.map(|ptx| find_error(&ptx, Some(90)).expect(&ptx)).collect();
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_newer_version_may_have_unknown_forms() {
    let body = "frobnicate.u32 %b32; mul.f33 %f32, %f32, %f32; add.s32 %s32, %s32, %s32, %s32";
    assert_eq!(find_error(&create_module("9.1 sm_130", body), None), None);
    assert!(find_error(&create_module("9.1 sm_75", "tanh.approx.bf16 %b16, %b16"), None).is_some());
}

#[test]
fn array_elements_aliases_and_optional_arguments_are_valid() {
    let items = ".global .u32 a[1]; .func original(.param .b32 x, .param .b8 rest[]) { ret; }
        .func alias(.param .b32 x, .param .b8 rest[]); .alias alias, original;
        .entry k() { .reg .f32 f; ld.global.f32 f, a[0]; mov.f32 f, .5; call alias, (1); }";
    assert_eq!(find_error(&[HEADER, items].concat(), None), None);
}

#[test]
fn register_counts_are_read_from_machine_code() {
    let counts = read_register_counts(CUBIN, 90);
    // `ptxas --verbose` prints this count.
    assert_eq!(counts, [("gather".into(), 24)]);
    assert_eq!(read_register_counts(PLAIN, 90), []);
    assert_eq!(read_register_counts(SAMPLE.as_bytes(), 90), []);
}

#[test]
fn register_pressure_counts_values_that_live_across_a_loop() {
    let estimate_pressure = |branch: &str| {
        let kernel = format!(
            "{HEADER}.entry k() {{ .reg .b64 a, b; mov.b64 a, 0;
             again: st.u8 [a], 0; mov.b64 b, 0; st.u8 [b], 0; {branch} }}"
        );
        estimate_register_pressure(&Module::parse(kernel.as_bytes()).unwrap(), 0)
    };
    assert_eq!([estimate_pressure(""), estimate_pressure("bra again;")], [2, 4]);
}

#[test]
fn an_extracted_kernel_keeps_its_callees_and_no_other_kernel_body() {
    let items = ".entry a() { trap; } .func f() { ret; } .entry b() { call f; } .entry c() { trap; }";
    let module = Module::parse([HEADER, items].concat().as_bytes()).unwrap();
    assert_eq!(module.extract_kernel(2), [HEADER, &items.replace("{ trap; }", "{}")].concat());
}
