//! Which parameters are written through or stored. Each row is the body of a kernel with two parameters in
//! the registers `a` and `b`, and the expected use of `a`, of `b`, and of loaded values, in the notation of
//! `format_uses`.

use crate::{HEADER, SAMPLE, analyze_kernel, format_uses, parse_image};

pub const FUNCTIONS: &str = "
    .extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 values);
    .extern .func (.param .b64 r) malloc(.param .b64 size);
    .extern .func (.param .b64 r) unknown_callee(.param .b64 p);
    .func (.param .b64 r) same(.param .b64 p) { .reg .b64 x; ld.param.b64 x, [p]; st.param.b64 [r], x; }
    .func clear(.reg .b64 p) { st.u32 [p], 0; }
    .func clear_alias(.reg .b64 p);
    .alias clear_alias, clear;
    .func swap(.reg .b64 p, .reg .b64 q) { st.u32 [p], 0; call swap, (q, p); }
    .func spilled(.param .b64 p) { .reg .b64 x; mov.b64 x, p; ld.local.b64 x, [x]; st.u32 [x], 0; }
    .func (.reg .b64 r) fetch(.reg .b64 p) { ld.b64 r, [p]; }
    .entry child(.param .b64 p) { .reg .b64 x; ld.param.b64 x, [p]; st.u32 [x], 0; }";

pub fn build_kernel_text(body: &str) -> String {
    format!(
        ".entry k(.param .u64 pa, .param .u64 pb) {{
            .reg .b64 a, b, x, y; .reg .b32 lo, hi, v; .reg .pred p; .reg .v2 .b64 both;
            .local .b64 stack[4]; .shared .b64 tile[4]; .param .b64 in, out;
            ld.param.u64 a, [pa]; ld.param.u64 b, [pb]; {body} }}"
    )
}

macro_rules! cases {
    ($($name:ident: $body:literal => $expected:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(format_uses(&analyze_kernel(&[FUNCTIONS, &build_kernel_text($body)].concat())), $expected);
        }
    )*};
}

cases! {
    copy: "ld.global.u32 v, [a]; st.global.u32 [b], v;" => "- w | s";
    generic_copy: "ld.u32 v, [a]; st.u32 [b], v;" => "- w | s";
    stored_pointer: "st.global.u64 [b], a;" => "s w | -";
    loaded_address: "ld.global.u64 x, [a]; st.global.u32 [x], 0;" => "- - | w";
    stored_then_loaded: "st.u64 [b], a; ld.u64 x, [b]; st.u32 [x], 0;" => "ws w | w";
    comparison: "setp.eq.u64 p, a, 0; selp.u32 v, 1, 0, p; st.u32 [b], v;" => "- w | -";
    select: "selp.b64 x, a, b, p; st.u32 [x], 0;" => "w w | -";
    halves: "mov.b64 {lo, hi}, a; mov.b64 x, {lo, hi}; st.u32 [x], 0;" => "w - | -";
    stored_half: "cvt.u32.u64 lo, a; st.u32 [b], lo;" => "s w | -";
    shuffle:
        "cvt.u32.u64 v, a; shfl.sync.idx.b32 lo|p, v, 0, 31, -1; mov.b64 x, {lo, hi}; st.u8 [x], 0;" => "w - | -";
    vector_register: "mov.b64 both.x, a; mov.b64 x, both.y; st.u32 [x], 0;" => "w - | -";
    vector_store: "st.v2.u64 [b], {x, a};" => "s w | -";
    use_before_definition: "again: st.u32 [x], 0; mov.b64 x, a; bra again;" => "w - | -";
    shadowed_register: "{ .reg .b64 a; mov.b64 a, b; st.u32 [a], 0; }" => "- w | -";
    through_local: "st.local.u64 [stack], a; ld.local.u64 x, [stack]; st.u32 [x], 0;" => "w - | -";
    through_shared: "st.shared.u64 [tile], a; ld.shared.u64 x, [tile]; st.u32 [x], 0;" => "w - | -";
    generic_spill: "cvta.local.u64 y, stack; st.u64 [y], a; ld.u64 x, [y]; st.u32 [x], 0;" => "w - | -";
    spill_is_not_a_store:
        "cvta.local.u64 y, stack; st.u64 [y], a; ld.u32 v, [b]; st.u32 [b], v;" => "- w | s";
    spilled_stack_address:
        "cvta.local.u64 y, stack; st.local.u64 [stack], a; st.shared.u64 [tile], y;
         ld.shared.u64 x, [tile]; ld.u64 b, [x]; st.global.u32 [b], 0;" => "w w | -";
    shared_or_global: "cvta.shared.u64 y, tile; selp.b64 x, y, b, p; st.u64 [x], a;" => "s w | -";
    shared_index: "st.shared.u32 [a], 0;" => "- - | -";
    alloca: "alloca.u64 y, 8; st.local.u64 [y], a; ld.u64 x, [y]; st.u32 [x], 0;" => "w - | -";
    param_address: "mov.b64 y, pa; ld.param.u64 x, [y]; st.u32 [x], 0;" => "w - | -";
    param_as_global: "cvta.param.u64 y, pa; ld.global.u64 x, [y]; st.u32 [x], 0;" => "w - | w";
    param_overrun: "ld.param.u64 x, [pa+8]; st.u32 [x], 0;" => "- w | -";
    param_at_absolute_offset: "ld.param.u64 x, [8]; st.global.u64 [b], x;" => "s ws | -";
    null_address: "st.global.u32 [0], 1;" => "- - | w";
    literal_address: "selp.b64 x, a, 0x7f0000001000, p; st.u32 [x], 0;" => "w - | w";
    mask_is_not_an_address: "and.b64 x, a, 0x7fffffffff00; st.u32 [x], 0;" => "w - | -";
    atomic: "atom.global.add.u32 v, [a], 1;" => "w - | -";
    atomic_exchange: "atom.cas.b64 x, [b], 0, a; st.u32 [x], 0;" => "ws w | w";
    reduction: "red.global.add.u64 [b], a;" => "s w | -";
    discard: "discard.global.L2 [a], 128;" => "w - | -";
    prefetch: "prefetch.global.L2 [a]; cp.async.bulk.prefetch.L2.global [b], 16;" => "- - | -";
    async_copy:
        "cp.async.ca.shared.global [tile], [a], 8; ld.shared.u64 x, [tile]; st.u8 [x], 0;" => "- - | w";
    bulk_store:
        "st.shared.u64 [tile], a; cp.async.bulk.global.shared::cta.bulk_group [b], [tile], 16;" => "s w | -";
    bulk_reduce: "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [b], [tile], 16;" => "- w | -";
    tensor_load: "cp.async.bulk.tensor.1d.shared::cluster.global [tile], [a, {v}], [tile+8];" => "- - | -";
    tensor_store: "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [a, {v}], [tile];" => "w - | w";
    tensor_map_edit: "tensormap.replace.tile.global_address.global.b1024.b64 [b], a;" => "s w | -";
    tensor_store_through_param:
        "cvta.param.u64 y, pb; cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [y, {0}], [tile];" => "- w | w";
    tensor_reduce: "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.tile.bulk_group [a, {v}], [tile];" => "w - | w";
    tensor_round_trip:
        "cp.async.bulk.tensor.1d.shared::cta.global [tile], [a, {v}], [tile+8];
         cp.async.bulk.global.shared::cta.bulk_group [b], [tile], 16;" => "- w | s";
    tensor_prefetch: "prefetch.tensormap [a]; cp.async.bulk.prefetch.tensor.1d.L2.global [b, {v}];" => "- - | -";
    tensor_map_built_on_device:
        "tensormap.replace.tile.global_address.shared::cta.b1024.b64 [tile], a;
         tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [b], [tile], 128;
         cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [b, {v}], [tile];" => "ws w | w";
    bulk_store_size: "cvt.u32.u64 v, a; cp.async.bulk.global.shared::cta.bulk_group [b], [tile], v;" => "w w | -";
    wmma_stride: "cvt.u32.u64 v, a; wmma.store.d.sync.aligned.row.m16n16k16.f16 [b], {lo, hi}, v;" => "ws w | -";
    wide_atomic:
        ".reg .b128 q; mov.b128 q, {a, x}; atom.global.exch.b128 q, [b], q; mov.b128 {x, y}, q; st.u8 [y], 0;" => "ws w | ws";
    remote_store:
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [tile], a, [tile+8];
         ld.shared.u64 x, [tile]; st.u8 [x], 0;" => "w - | -";
    surface_reduction: "sured.b.add.1d.u64.trap [b, {lo}], a;" => "ws w | w";
    async_store: "st.async.release.gpu.global.u64 [b], a;" => "s w | -";
    matrix_store:
        "cvt.u32.u64 v, a; stmatrix.sync.aligned.m8n8.x1.b16 [y], {v};
         ld.shared.u64 x, [tile]; st.u64 [b], x;" => "s w | -";
    wmma:
        "wmma.load.c.sync.aligned.row.m16n16k16.f16 {lo, hi}, [a];
         wmma.store.d.sync.aligned.row.m16n16k16.f16 [b], {lo, hi};" => "- w | s";
    multimem: "multimem.ld_reduce.add.u32 v, [a]; multimem.st.u32 [b], v;" => "- w | s";
    surface: "tex.1d.v4.u32.s32 {v, _, _, _}|p, [a, {lo}]; sust.b.1d.b32.trap [b, {lo}], {v};" => "- w | ws";
    unknown_variant: "multimem.cp.async.bulk [a], [tile];" => "ws - | ws";
    call_and_return:
        "st.param.b64 [in], a; call (out), same, (in); ld.param.b64 x, [out]; st.u8 [x], 0;" => "w - | -";
    register_arguments: "call.uni clear, (b);" => "- w | -";
    alias: "call clear_alias, (b);" => "- w | -";
    recursion: "call swap, (a, b);" => "w w | -";
    callee_takes_address: "st.param.b64 [in], b; call spilled, (in);" => "- w | -";
    callee_loads_from_stack:
        "cvta.local.u64 y, stack; st.u64 [y], a; call (x), fetch, (y); st.u8 [x], 0;" => "w - | -";
    printf: "st.local.u64 [stack], a; cvta.local.u64 y, stack; call (v), vprintf, (b, y);" => "- - | -";
    heap: "call (x), malloc, (8); st.u32 [x], 0;" => "- - | w hidden";
    unknown_function: "call (x), unknown_callee, (a);" => "ws - | ws hidden";
    unknown_function_reads_stack:
        "st.local.u64 [stack], b; cvta.local.u64 y, stack; call (x), unknown_callee, (y);" => "- ws | ws hidden";
}

#[test]
fn a_call_through_a_pointer_may_reach_any_function() {
    let call = build_kernel_text("ld.u64 x, [a]; any: .callprototype _ (.reg .b64 _); call x, (b), any;");
    let clear = ".func clear(.reg .b64 p) { st.u32 [p], 0; }";
    assert_eq!(format_uses(&analyze_kernel(&[clear, &call].concat())), "- w | -");
    assert_eq!(format_uses(&analyze_kernel(&call)), "- ws | ws hidden");
}

#[test]
fn an_instruction_from_a_later_isa_has_unknown_effects() {
    let text = [&HEADER.replace("9.0", "9.9"), &build_kernel_text("frobnicate.b64 x, a;")[..]].concat();
    assert_eq!(format_uses(&parse_image(text).unwrap().get_kernel("k").unwrap()), "ws - | ws");
}

#[test]
fn literal_addresses_are_listed() {
    let body = build_kernel_text("mov.b64 x, 0x7f0000001000; ld.u32 v, [x]; mul.lo.u64 y, a, 0x100000001b3;");
    assert_eq!(analyze_kernel(&body).literal_addresses, [0x7f00_0000_1000]);
}

#[test]
fn compiled_code_writes_only_its_output() {
    assert_eq!(format_uses(&parse_image(SAMPLE).unwrap().get_kernel("gather").unwrap()), "- - w - - | s");
}

#[test]
fn a_debug_build_writes_its_output_through_the_stack() {
    let gather = parse_image(include_str!("../fixtures/debug.ptx")).unwrap().get_kernel("gather").unwrap();
    assert!(gather.params.as_ref().unwrap()[0].word_uses[2].is_written_through);
}
