//! Polling, printing, nondeterminism, stack use and base addresses. Each row is the body of a kernel with two
//! parameters in the registers `a` and `b`.

use cutape_ptx::{Behavior, Polling};

use crate::containers::CUBIN;
use crate::provenance::{FUNCTIONS, build_kernel_text};
use crate::{SAMPLE, analyze_kernel, parse_image};

fn get_behavior(body: &str) -> Behavior {
    analyze_kernel(&[FUNCTIONS, &build_kernel_text(body)].concat()).behavior.clone()
}

#[test]
fn polling_requires_a_coherent_read_of_global_memory() {
    for (body, expected) in [
        ("ld.global.u32 v, [a];", Polling::Never),
        ("ld.volatile.global.u32 v, [a];", Polling::Explicit),
        ("ld.acquire.sys.u32 v, [a];", Polling::Explicit),
        ("ld.global.cv.u32 v, [a];", Polling::Explicit),
        ("ld.volatile.shared.u32 v, [tile];", Polling::Never),
        ("cvta.shared.u64 x, tile; ld.volatile.u32 v, [x];", Polling::Never),
        ("st.volatile.global.u32 [a], 1; membar.sys;", Polling::Never),
        ("ld.global.u32 v, [a]; fence.sc.gpu;", Polling::Possible),
        ("ld.global.cg.u32 v, [a];", Polling::Possible),
        ("atom.global.add.u32 v, [a], 1;", Polling::Never),
        ("atom.global.add.u32 v, [a], 0; setp.eq.u32 p, v, 0;", Polling::Possible),
        ("atom.shared.add.u32 v, [tile], 1; st.u32 [a], v;", Polling::Never),
        ("call (x), unknown_callee, (a);", Polling::Possible),
    ] {
        assert_eq!(get_behavior(body).polling, expected, "{body}");
    }
}

#[test]
fn nondeterminism_comes_from_timers_scheduling_and_order() {
    for (body, expected) in [
        ("mov.u32 v, %tid.x; mov.u32 lo, %laneid;", false),
        ("mov.u32 v, %clock;", true),
        ("mov.u64 x, %globaltimer;", true),
        ("mov.u32 v, %smid;", true),
        ("red.global.add.u32 [a], 1; atom.max.s32 v, [b], 1;", false),
        ("red.global.add.f32 [a], v;", true),
        ("cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [a, {v}], [tile];", true),
        ("cp.reduce.async.bulk.tensor.1d.global.shared::cta.max.bulk_group [a, {v}], [tile];", false),
        ("atom.shared.exch.b32 v, [tile], lo;", true),
        ("atom.shared.add.u32 v, [tile], 1; st.u32 [a], v;", true),
        ("ld.volatile.u32 v, [a];", true),
        ("call (x), malloc, (8);", true),
        ("call (v), vprintf, (a, b);", false),
    ] {
        assert_eq!(get_behavior(body).is_nondeterministic, expected, "{body}");
    }
}

#[test]
fn recursion_alloca_and_indirect_calls_need_a_dynamic_stack() {
    for (body, expected) in [
        ("call clear, (a); call clear, (b); call (x), malloc, (8);", false),
        ("call swap, (a, b);", true),
        ("alloca.u64 y, 8;", true),
        ("any: .callprototype _ (.reg .b64 _); call a, (b), any;", true),
    ] {
        assert_eq!(get_behavior(body).has_dynamic_stack, expected, "{body}");
    }
}

#[test]
fn printf_prints_and_assert_does_not() {
    assert!(get_behavior("call (v), vprintf, (a, b);").may_print);
    assert!(!get_behavior("call (x), malloc, (8);").may_print);
    assert!(!parse_image(SAMPLE).unwrap().get_kernel("gather").unwrap().behavior.may_print);
    assert_eq!(parse_image(CUBIN).unwrap().get_kernel("gather").unwrap().behavior, Behavior::default());
}

#[test]
fn a_loaded_index_is_not_a_base_address() {
    for (body, expected) in [
        ("ld.u64 x, [a]; ld.u32 v, [x];", true),
        ("ld.u64 x, [a]; add.s64 x, x, b; st.u32 [x], 0;", true),
        ("ld.u32 v, [a]; mul.wide.u32 x, v, 4; add.s64 y, b, x; ld.u32 lo, [y];", false),
        ("ld.u32 x, [a]; add.s64 y, b, x; ld.u8 lo, [y];", false),
        ("ld.u64 x, [a]; mad.lo.s64 y, x, 12, b; ld.u32 lo, [y];", false),
        ("ld.u64 x, [a]; shl.b64 y, x, 4; ld.u32 lo, [y];", true),
        ("ld.v2.u32 {lo, hi}, [a]; mov.b64 x, {lo, hi}; ld.u32 v, [x];", true),
        ("ld.u32 x, [a]; shl.b64 y, x, 32; add.s64 y, y, b; ld.u32 v, [y];", true),
        ("st.local.u64 [stack], a; ld.local.u64 x, [stack]; ld.u32 v, [x];", false),
        ("ld.u64 x, [a]; st.u64 [b], x;", false),
    ] {
        assert_eq!(get_behavior(body).dereferences_loaded_pointer, expected, "{body}");
    }
}

#[test]
fn address_words_are_dereferenced_or_stored() {
    for (body, expected) in [
        ("ld.u32 v, [a]; setp.eq.u64 p, b, 0;", &[0][..]),
        ("shl.b64 x, b, 2; add.s64 y, a, x; st.u32 [y], 0;", &[0]),
        ("add.s64 y, a, b; st.u32 [y], 0;", &[0, 1]),
        ("st.u64 [a], b;", &[0, 1]),
        ("st.shared.u64 [tile], b;", &[]),
        ("st.local.u64 [stack], b; cvta.local.u64 y, stack; call (v), vprintf, (0, y);", &[1]),
    ] {
        let params: Vec<_> =
            get_behavior(body).address_words.unwrap().iter().map(|word| word.param_index).collect();
        assert_eq!(params, expected, "{body}");
    }
}
