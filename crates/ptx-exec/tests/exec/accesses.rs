//! Tests that each access is checked and executed like a scalar access, for any distribution of a warp's
//! addresses.

use cutape_ptx_exec::FaultKind;
use proptest::prelude::*;
use proptest::sample::select;

use super::{build_module, create_seeded_config, make_launch, run_kernel, run_with_output_words};

const THREAD_COUNT: i64 = 70;

/// Returns PTX in which one thread copies `len` bytes from the address `from` to the address `to`.
fn build_copy_loop(to: &str, from: &str, len: usize) -> String {
    format!(
        "{{ bar.sync 0; setp.ne.u32 p, thread, 0; @p bra done; mov.u64 d, 0;
        next: add.u64 address, d, {from}; ld.u8 h, [address]; add.u64 address, d, {to}; st.u8 [address], h;
        add.u64 d, d, 1; setp.lt.u64 p, d, {len}; @p bra next; done: bar.sync 0; }}"
    )
}

proptest! {
    #![proptest_config(create_seeded_config(1000))]

    /// Each active thread increments one unit.
    #[test]
    fn strided_updates_match_scalar_reference(
        shared: bool,
        size in select(&[1_i64, 2, 4, 8][..]),
        stride in select(&[1_i64, 1, -1, 2, 3, -5][..]),
        first in -2_i64..360,
        misalignment in select(&[0_i64, 0, 0, 0, 0, 1][..]),
        padding in -3_i64..200,
        active in prop_oneof![Just(u32::MAX), any::<u32>(), (1..32).prop_map(|shift| u32::MAX << shift)],
    ) {
        let offsets = (0..THREAD_COUNT).filter(|thread| active >> (thread % 32) & 1 == 1);
        let offsets: Vec<_> = offsets.map(|thread| (first + thread * stride) * size + misalignment).collect();
        let len = (offsets.iter().max().unwrap_or(&0) + size + padding).max(1) as usize;
        let ((space, base), bits) = (if shared { (".shared", "tile") } else { (".global", "out") }, 8 * size);
        let copies = [build_copy_loop("in", "out", len), build_copy_loop("out", "in", len)];
        let [before, after] = copies.map(|text| if shared { text } else { String::new() });
        let body = format!(
            ".shared .align 8 .b8 tile[{len}]; cvta.shared.u64 in, tile; {before}
            mov.u32 a, %lanemask_eq; and.b32 a, a, {active}; setp.eq.u32 p, a, 0; @p bra skip;
            mov.u64 address, {base}; mad.wide.s32 address, thread, {}, address;
            ld{space}.u{bits} d, [address+{offset}]; add.u64 d, d, 1; st{space}.u{bits} [address+{offset}], d;
            skip: {after}",
            stride * size,
            offset = first * size + misalignment,
        );
        let mut expected: Vec<_> = (0..len).map(|offset| (offset % 251) as u8).collect();
        let mut bytes = expected.clone();
        let launch = make_launch(1, THREAD_COUNT as u32);
        let fault = run_kernel(&build_module("", &body), "k", launch, &[], &mut bytes).fault;

        let is_invalid = |offset: i64| offset % size != 0 || offset < 0 || (offset + size) as usize > len;
        let invalid_offset = offsets.iter().find(|offset| is_invalid(**offset));
        match (invalid_offset, fault.map(|fault| fault.kind)) {
            (None, None) => {
                offsets.iter().for_each(|offset| expected[*offset as usize] += 1);
                prop_assert_eq!(bytes, expected);
            }
            (Some(offset), Some(FaultKind::Misaligned { .. })) => prop_assert!(offset % size != 0),
            (Some(offset), Some(FaultKind::IllegalAddress { .. })) => prop_assert!(offset % size == 0),
            other => prop_assert!(false, "{other:?}"),
        }
    }
}

#[test]
fn vector_element_order_is_preserved_in_every_space() {
    let input: Vec<u8> = (0..32).map(|index| 7 * index + 1).collect();
    for (ty, size, count) in [("u8", 1, 4), ("s16", 2, 4), ("f32", 4, 2), ("u32", 4, 4), ("f64", 8, 2)] {
        let names: Vec<_> = (0..count).map(|index| format!("v{index}")).collect();
        let [forward, backward] =
            [names.clone(), names.into_iter().rev().collect()].map(|names| names.join(","));
        let expected: Vec<_> = input[..size * count].chunks(size).rev().flatten().copied().collect();
        for space in ["shared", "local"] {
            let form = format!("v{count}.{ty}");
            let body = format!(
                ".reg .{ty} v<4>; .{space} .align 16 .b8 cell[16];
                ld.global.nc.{form} {{{forward}}}, [in]; st.{space}.{form} [cell], {{{backward}}};
                ld.{space}.{form} {{{forward}}}, [cell]; st.global.{form} [out], {{{forward}}};"
            );
            let mut output = vec![0; size * count];
            assert_eq!(
                run_kernel(&build_module("", &body), "k", make_launch(1, 1), &input, &mut output).fault,
                None
            );
            assert_eq!(output, expected, "{body}");
        }
    }
}

#[test]
fn narrow_parameters_and_constants_are_extended() {
    let body = "ld.param.s8 a, [count]; ld.const.s16 d, [minus+2]; st.u32 [out], a; st.u64 [out+8], d;";
    let (_, words) =
        run_with_output_words(&build_module(".const .s16 minus[2] = {-1, -2};", body), make_launch(1, 200));
    assert_eq!(words[..4], [-56, 0, -2, -1].map(i32::cast_unsigned));
}
