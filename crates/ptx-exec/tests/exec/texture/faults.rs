//! Tests of the faults, the footprints and the hazards of texture and surface instructions.

use cutape_ptx_exec::Hazard;
use cutape_ptx_exec::texture::{AddressMode, Filter, Object, Sampler, Storage};

use super::cases::{F32, U8, U32};
use super::{Case, Outcome, Row, TEXEL_ADDRESS};

const SAMPLE_2D: &str = "tex.2d.v4.f32.f32 {%d0, %d1, %d2, %d3}, [%object, {%r0, %r1}];";
const LOAD_2D: &str = "suld.b.2d.b32.trap {%d0}, [%object, {%r0, %r1}];";

fn create_row(x: u32, y: u32) -> Row {
    std::array::from_fn(|index| [x, y].get(index).copied().unwrap_or(0))
}

fn create_texture_case(code: &str, format: i32) -> Case {
    let sampler =
        Sampler { filter: Filter::Linear, address_modes: [AddressMode::Clamp; 3], ..Sampler::default() };
    Case { sampler: Some(sampler), ..Case::new(code, format, 1, [6, 5, 0]) }
}

fn run_row(case: &Case, row: Row) -> Outcome {
    case.run_rows(&case.compile_kernel(), case.build_object(), &[row], &[])
}

#[test]
fn fault_messages() {
    let (surface, texture) = (Case::new(LOAD_2D, U32, 1, [6, 5, 0]), create_texture_case(SAMPLE_2D, F32));
    let mut overrun = create_texture_case("tex.1d.v4.f32.s32 {%d0, %d1, %d2, %d3}, [%object, {%r0}];", F32);
    (overrun.image.storage, overrun.image.extent) = (Storage::Linear, [100, 0, 0]);
    let freed = Object::Freed("mem#3, which has been freed".into());
    let outcomes = [
        run_row(&surface, create_row(24, 0)),
        run_row(&surface, create_row(0, u32::MAX)),
        run_row(&surface, create_row(5, 0)),
        run_row(&Case { code: SAMPLE_2D.into(), ..surface.clone() }, Row::default()),
        run_row(&Case { code: LOAD_2D.into(), ..texture.clone() }, Row::default()),
        run_row(&create_texture_case(&format!("mov.b64 %object, -1; {SAMPLE_2D}"), F32), Row::default()),
        texture.run_rows(&texture.compile_kernel(), freed, &[Row::default()], &[]),
        run_row(&overrun, create_row(30, 0)),
        run_row(&create_texture_case(SAMPLE_2D, U32), Row::default()),
        run_row(&create_texture_case(&SAMPLE_2D.replace(';', ", %r2;"), U8), Row::default()),
    ];
    insta::assert_snapshot!(outcomes.map(|outcome| outcome.fault.unwrap().kind.to_string()).join("\n"));
}

#[test]
fn footprint_has_only_the_texels_that_take_part() {
    let case = create_texture_case(SAMPLE_2D, F32);
    let list_read_ranges = |x: f32, y: f32| {
        let outcome = run_row(&case, create_row(x.to_bits(), y.to_bits()));
        Vec::from_iter(outcome.report.footprints[2].read.iter().map(|range| (range.start, range.end)))
    };
    assert_eq!(list_read_ranges(2.0, 1.0), [(4, 12), (28, 36)]);
    assert_eq!(list_read_ranges(1.5, 0.5), [(4, 8)]);
}

#[test]
fn surface_writes_reach_the_footprint() {
    let code = "sust.b.2d.b32.zero [%object, {%r0, %r1}], {%r0}; sured.b.add.2d.u32.zero [%object, {%r2, %r1}], %r0;";
    let outcome = run_row(&Case::new(code, U32, 1, [6, 5, 0]), create_row(8, 1));
    let footprint = &outcome.report.footprints[2];
    let ranges = [&footprint.written, &footprint.atomic_written].map(|ranges| Vec::from_iter(ranges.iter()));
    assert_eq!(ranges.concat(), [32..36, 24..28]);
}

#[test]
fn use_of_an_unwritten_texel_is_a_hazard() {
    let case = create_texture_case(SAMPLE_2D, F32);
    let list_hazards = |x: f32| {
        let (rows, unwritten) = ([create_row(x.to_bits(), 0)], TEXEL_ADDRESS + 8..TEXEL_ADDRESS + 12);
        case.run_rows(&case.compile_kernel(), case.build_object(), &rows, &[unwritten]).report.hazards
    };
    assert_eq!(list_hazards(1.5), []);
    assert!(
        matches!(&list_hazards(2.0)[..], [Hazard::UnwrittenRead(read)] if read.address == TEXEL_ADDRESS + 8)
    );
}
