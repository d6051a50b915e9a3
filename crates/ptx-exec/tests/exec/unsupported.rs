//! Tests that an unsupported instruction fails with its name when it is executed, and that no PTX causes a panic.

use cutape_ptx::Image;
use cutape_ptx_exec::{CompileError, FaultKind, Launch};
use proptest::prelude::*;
use proptest::sample::select;

use super::{build_module, create_seeded_config, make_launch, run_with_output_words};

#[test]
fn unsupported_instruction_messages() {
    let bodies = [
        "multimem.ld_reduce.add.u32 a, [d];",
        "add.bogus.s32 a, a, b;",
        "min.f32 a, a, b, b;",
        "add.s64 d, a, b;",
        "mov.u32 a, %pm0;",
        "call (d), missing, (d);",
    ];
    let declarations = ".extern .func (.param .b64 r) missing(.param .b64 size);";
    let format_fault = |body| {
        format!(
            "{}\n",
            run_with_output_words(&build_module(declarations, body), make_launch(1, 1)).0.fault.unwrap()
        )
    };
    insta::assert_snapshot!(bodies.map(format_fault).concat());
}

#[test]
fn unsupported_instruction_fails_only_in_a_thread_that_executes_it() {
    let guarded_forms = ["@p st.bogus.u32 [address], 9;", "@!p bra END; st.bogus.u32 [address], 9; END:"];
    for guarded in guarded_forms {
        let image = build_module("", &format!("st.u32 [address], 7; setp.eq.u32 p, index, 2; {guarded}"));
        let (result, words) = run_with_output_words(&image, make_launch(1, 2));
        assert_eq!((result.fault, &words[..2]), (None, &[7, 7][..]));

        let (result, words) = run_with_output_words(&image, make_launch(1, 3));
        let fault = result.fault.unwrap();
        assert!(matches!(fault.kind, FaultKind::Unsupported(_)));
        assert_eq!((fault.thread, words[2]), ([2, 0, 0], 7));
    }
}

#[test]
fn machine_code_is_rejected() {
    let image =
        Image::parse(include_bytes!("../../../ptx/tests/fixtures/sample.cubin")[..].into(), 90).unwrap();
    let name = image.kernel_names().next().unwrap();
    assert_eq!(cutape_ptx_exec::Program::compile(&image, name).unwrap_err(), CompileError::MachineCode);
}

/// Each template is an instruction form, with `T` for a type, and its number of source operands.
const TEMPLATES: &str = "\
    add.T 2|sub.cc.T 2|addc.T 2|mul.hi.T 2|mul.wide.T 2|mad.lo.T 3|mad24.hi.T 3|fma.rz.T 3|div.T 2|\
    rem.T 2|abs.T 1|min.T 2|sqrt.rp.T 1|ex2.approx.T 1|shl.T 2|shr.T 2|not.T 1|bfe.T 3|bfi.T 4|brev.T 1|\
    clz.T 1|bfind.T 1|szext.wrap.T 2|setp.lt.T 2|set.eq.T.T 2|selp.T 3|slct.T.T 3|cvt.T.T 1|cvt.rn.T.T 1|\
    cvt.rn.satfinite.T.T 2|cvt.rzi.T.T 1|cvt.sat.T.T 1|mov.T 1|mov.v2.T 1|ld.T 1|ld.v2.T 1|st.T 1|\
    st.v2.T 1|atom.add.T 2|atom.cas.T 3|red.max.T 1|shfl.sync.up.T 4|redux.sync.min.T 2|\
    match.any.sync.T 2|bar.sync 1|bar.red.popc.T 2|alloca.T 1|stackrestore.T 0|call 1|vadd4.T.T.T 3|\
    dp4a.T.T 3|cvta.shared.T 1";
const TYPES: &str = "pred b8 s8 s16 u32 s32 u64 s64 b128 f16 bf16x2 f32 f64 tf32 e4m3x2 s16x2";
const OPERANDS: &str = "a a a b index index d d d address h p -1 0 40 1.5 {a,b} {d,d} _ \
    [address] [address] [d] [a] a|p (a) (d) f v v.y w";

fn generate_instruction() -> impl Strategy<Value = String> {
    let select_many = |list: &'static str, separator, count| {
        prop::collection::vec(select(list.split(separator).collect::<Vec<_>>()), count)
    };
    (select_many(TEMPLATES, '|', 1), select_many(TYPES, ' ', 3), select_many(OPERANDS, ' ', 5)).prop_map(
        |(template, types, operands)| {
            let (form, source_count) = template[0].split_once(' ').unwrap();
            let form = types.iter().fold(form.to_owned(), |form, ty| form.replacen('T', ty, 1));
            format!("{form} {};", operands[..=source_count.parse().unwrap()].join(","))
        },
    )
}

proptest! {
    #![proptest_config(create_seeded_config(30_000))]

    #[test]
    fn ill_typed_instructions_never_panic(instruction in generate_instruction()) {
        let body =
            format!(".reg .v2 .b32 v; .reg .b128 w; {instruction} st.u32 [address], a; st.u64 [out], d;");
        let image = build_module(".func f(.reg .b32 x) {}", &body);
        if cutape_ptx_exec::Program::compile(&image, "k").is_ok_and(|program| program.iter_unsupported().count() == 0) {
            run_with_output_words(&image, Launch { budget: 1000, ..make_launch(1, 33) });
        }
    }
}
