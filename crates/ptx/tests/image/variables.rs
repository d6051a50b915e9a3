//! Module variables, their initial values, and how kernels use them.

use cutape_ptx::{InitialPointer, InitialValue};

use crate::{format_use, parse_module};

/// Returns the size and initial value of the variable `x` in `declaration`.
fn parse_variable_x(declaration: &str) -> (u64, Option<InitialValue>) {
    let image = parse_module(&format!(
        ".shared .u8 s; .const .u8 c; .func f() {{}} {declaration}; .global .u32 g[4];"
    ));
    let variable = image.variables().iter().find(|variable| variable.name == "x").unwrap();
    (variable.size, variable.initial_value.clone())
}

#[test]
fn initializers_produce_the_expected_bytes() {
    for (declaration, size, bytes) in [
        (".global .u32 x", 4, &[][..]),
        (".global .s16 x = -2", 2, &[0xfe, 0xff]),
        (".const .b8 x[8] = {1, 010, 0x10, 0b11, 7U}", 8, &[1, 8, 16, 3, 7]),
        (
            ".global .u8 x[] = {1 + 2 * 3, 1 << 4 | 1, -7 / 2, 2 > 1 ? 5 : 6, ~0, WARP_SZ}",
            6,
            &[7, 17, 253, 5, 255, 32],
        ),
        (".global .u8 x[3][2] = {{1}, {2, 3}}", 6, &[1, 2, 3]),
        (".global .v2 .u8 x[] = {{1, 2}, {3, 4}}", 4, &[1, 2, 3, 4]),
        (".global .f32 x[2] = {-2.5e-1, 0f7FC00001}", 8, &[0, 0, 0x80, 0xbe, 1, 0, 0xc0, 0x7f]),
        (".global .f64 x = 1.0", 8, &[0, 0, 0, 0, 0, 0, 0xf0, 0x3f]),
        (".global .u8 w = 1, x = 0xFF00(0x1234)", 1, &[0x12]),
        (".extern .global .u8 x; .visible .global .u8 x = 9", 1, &[9]),
    ] {
        assert_eq!(
            parse_variable_x(declaration),
            (size, Some(InitialValue { bytes: bytes.into(), pointers: vec![] })),
            "{declaration}"
        );
    }
}

#[test]
fn initializers_record_their_pointers() {
    let packed: Vec<_> = (0..8).map(|byte| format!("{:#x}(generic(g)+4)", 0xff_u64 << (8 * byte))).collect();
    for (declaration, position, variable, offset) in [
        (".global .u64 x[2] = {0, g+8}", 8, 2, 8),
        (".global .u64 x = generic(c)", 0, 0, 0),
        (&format!(".global .u8 x[9] = {{1, {}}}", packed.join(", ")), 1, 2, 4),
    ] {
        assert_eq!(
            parse_variable_x(declaration).1.unwrap().pointers,
            [InitialPointer { position, variable, offset }],
            "{declaration}"
        );
    }
}

#[test]
fn driver_assigned_addresses_have_no_initial_value() {
    for declaration in [
        ".global .u64 x = f",
        ".global .u64 x = c",
        ".global .u32 x = g",
        ".global .u8 x = 0xFF(generic(g))",
        ".extern .global .u32 x",
    ] {
        assert_eq!(parse_variable_x(declaration).1, None, "{declaration}");
    }
}

#[test]
fn a_kernel_lists_referenced_variables_and_their_pointees() {
    let image = parse_module(
        ".global .u32 unrelated, target; .const .u64 pointer = generic(target);
         .global .attribute(.managed) .u32 total;
         .func count() { /* .global } */ .global .u32 calls = 1; red.global.add.u32 [calls], 1; }
         .entry k() { .reg .b64 x;
             ld.const.u64 x, [pointer]; st.u32 [x], 1; ld.u32 x, [total]; call count; }",
    );
    let actual: Vec<_> = (image.get_kernel("k").unwrap().variables.iter())
        .map(|variable_use| (&image.variables()[variable_use.index], format_use(variable_use.usage)))
        .map(|(variable, usage)| (&variable.name[..], variable.is_constant, variable.is_managed, usage))
        .collect();
    let expected = [
        ("pointer", true, false, "-"),
        ("total", false, true, "-"),
        ("target", false, false, "w"),
        ("calls", false, false, "w"),
    ];
    assert_eq!(actual, expected);
}

#[test]
fn a_texture_reference_is_hidden_state() {
    let image = parse_module(".global .texref t; .entry k() { .reg .b32 v; txq.width.b32 v, [t]; }");
    assert!(image.variables().is_empty() && image.get_kernel("k").unwrap().has_hidden_state);
}
