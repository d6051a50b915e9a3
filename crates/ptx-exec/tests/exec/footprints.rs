//! Tests that a footprint has exactly the bytes that were accessed, for any access pattern.

use std::ops::Range;

use cutape_ptx_exec::{Bytes, Footprint, InstrumentationOptions, Launch, Region};
use proptest::prelude::*;
use proptest::sample::select;

use super::{OUTPUT_ADDRESS, build_module, create_seeded_config, make_launch, run_instrumented};

const BUFFER_SIZE: usize = 40_000;

fn list_true_ranges(is_accessed: &[bool]) -> Vec<Range<u64>> {
    let mut offset = 0;
    let to_range = |run: &[bool]| {
        offset += run.len() as u64;
        run[0].then(|| offset - run.len() as u64..offset)
    };
    is_accessed.chunk_by(|a, b| a == b).filter_map(to_range).collect()
}

proptest! {
    #![proptest_config(create_seeded_config(500))]

    /// Each active thread accesses unit `(index / repeats * stride + index / 16 * skip) % period`.
    #[test]
    fn footprints_match_scalar_reference(
        kind_index in 0..5_usize,
        size in select(&[1_usize, 2, 4, 8][..]),
        (repeats, skip) in (select(&[1_usize, 1, 1, 2, 4096][..]), select(&[0_usize, 0, 0, 48][..])),
        (stride, period) in (select(&[1_usize, 1, 2, 7, 4999][..]), select(&[5000_usize, 5000, 61][..])),
        active in prop_oneof![Just(u32::MAX), Just(u32::MAX), any::<u32>()],
        (blocks, threads) in (1..40_u32, select(&[7_u32, 64, 256][..])),
        // The second base address puts a multiple of 2^32 inside the buffer.
        base in select(&[OUTPUT_ADDRESS, OUTPUT_ADDRESS - 0x1100][..]),
    ) {
        let (bits, size) = if kind_index == 4 { (32, 4) } else { (8 * size, size) };
        let access = [
            format!("ld.global.u{bits} d, [address+8]"),
            format!("st.u{bits} [address+8], d"),
            format!("ld.volatile.u{bits} d, [address+8]"),
            format!("st.release.gpu.global.u{bits} [address+8], d"),
            "red.add.u32 [address+8], 1".into(),
        ];
        let body = format!(
            "mov.u32 a, %lanemask_eq; and.b32 a, a, {active}; setp.eq.u32 p, a, 0; @p ret;
            div.u32 a, index, {repeats}; mul.lo.u32 a, a, {stride}; shr.u32 b, index, 4;
            mad.lo.u32 a, b, {skip}, a; rem.u32 a, a, {period}; mad.wide.u32 address, a, {size}, out; {};",
            access[kind_index]
        );
        let mut is_accessed = vec![false; BUFFER_SIZE + 8];
        for index in (0..blocks * threads).filter(|index| active >> (index % threads % 32) & 1 == 1) {
            let unit = (index as usize / repeats * stride + index as usize / 16 * skip) % period;
            is_accessed[8 + unit * size..][..size].fill(true);
        }
        let mut expected = [const { Vec::new() }; 4];
        expected[kind_index.min(3)] = list_true_ranges(&is_accessed);

        let params = [0, base, 0].map(u64::to_le_bytes).concat();
        let program = cutape_ptx_exec::Program::compile(&build_module("", &body), "k").unwrap();
        let (result, report) = program.run_instrumented(
            &Launch { params: &params, ..make_launch(blocks, threads) },
            &mut [Region { base, bytes: Bytes::Writable(&mut vec![0; is_accessed.len()]) }],
            &InstrumentationOptions { unwritten: &[], footprints: true },
        );
        prop_assert_eq!(result.fault, None);
        let Footprint { read, written, atomic_read, atomic_written } = &report.footprints[0];
        let actual = [read, written, atomic_read, atomic_written].map(|ranges| Vec::from_iter(ranges.iter()));
        prop_assert_eq!(actual, expected);
    }

    /// Each thread reads two fields of a struct and writes a third. A negative `stride` starts at the last
    /// struct.
    #[test]
    fn field_footprints_intersect_only_where_fields_overlap(
        stride in select(&[8_i64, 16, 64, -16, 24, 128][..]),
        [first, second, third] in [0..8_u64, 0..4, 0..2],
        threads in select(&[64_u32, 100][..]),
        range in (0..3000_u64, 0..20_u64).prop_map(|(start, len)| start..start + len),
    ) {
        let (count, fields) = (3 * u64::from(threads), [(first, 1), (2 * second, 2), (4 * third, 4)]);
        let [a, b, c] = fields.map(|(offset, _)| offset + if stride < 0 { 16 * (count - 1) } else { 0 });
        let body = format!(
            "mad.wide.s32 address, index, {stride}, out;
            ld.u8 h, [address+{a}]; ld.u16 h, [address+{b}]; st.u32 [address+{c}], 1;"
        );
        let (image, launch) = (build_module("", &body), make_launch(3, threads));
        let (_, report) = run_instrumented(&image, "k", launch, (&[], &mut [0; BUFFER_SIZE]), &[]);
        let [read, written] = [&fields[..2], &fields[2..]].map(|fields| {
            let is_in_field = |offset: u64|
                fields.iter().any(|(start, len)| (*start..start + len).contains(&offset));
            let struct_size = stride.unsigned_abs();
            Vec::from_iter((0..count * struct_size).map(|offset| is_in_field(offset % struct_size)))
        });
        let footprint = &report.footprints[1];
        prop_assert_eq!(Vec::from_iter(footprint.read.iter()), list_true_ranges(&read));
        let get_start = |range: Option<Range<u64>>| range.map(|range| range.start as usize);
        let first_overlap = read.iter().zip(&written).position(|(read, written)| *read && *written);
        prop_assert_eq!(get_start(footprint.read.find_first_overlap(&footprint.written)), first_overlap);
        let first_in_range =
            (range.start as usize..range.end as usize).find(|offset| read.get(*offset) == Some(&true));
        prop_assert_eq!(get_start(footprint.read.find_first_in(range)), first_in_range);
    }
}
