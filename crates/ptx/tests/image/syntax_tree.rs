//! The syntax tree of a function.

use cutape_ptx::syntax::{Constant, Guard, Opcode, Operand, SourcePosition, Symbol, Target};

use crate::parse_module;

#[test]
fn names_resolve_to_the_innermost_block() {
    let image = parse_module(
        ".entry k() { .reg .pred p; .reg .b32 %r<4000000000>;
            bra k;
            { .reg .b32 %r<2>; k: add.s32 %r1, %r2, -1; @!p bra k; }
            .loc 1 7 3
         k: mov.u32 %r1, %tid.x;
         }
         .file 1 \"k.cu\"",
    );
    let module = image.module().unwrap();
    let function = module.get_function(0).unwrap().unwrap();
    let [_, add, branch, mov] = &function.instructions[..] else { panic!("{function:?}") };
    let register = |index| Operand::Symbol(Symbol::Register(index));

    assert_eq!(function.targets, [Target::Instruction(3), Target::Instruction(1)]);
    assert_eq!(add.operands, [register(1), register(2), Operand::Constant(Constant::Signed(-1))]);
    assert_eq!(mov.operands, [register(3), Operand::Special("%tid.x".into())]);
    assert_eq!(branch.guard, Some(Guard { register: 0, is_negated: true }));
    assert_eq!(
        (function.forms[add.form].opcode, &function.forms[add.form].modifiers[..]),
        (Opcode::Add, &[".s32".into()][..])
    );
    assert_eq!((mov.line, mov.source), (6, Some(SourcePosition { file: 1, line: 7, column: 3 })));
    assert_eq!(module.get_file_path(1), Some("k.cu"));
}

#[test]
fn hopper_operands_and_cluster_directives_are_parsed() {
    let image = parse_module(
        ".entry k(.param .align 64 .b8 map[128]) .reqnctapercluster 2, 4 .explicitcluster .maxnreg 40 {
            .reg .pred p; .reg .b32 %r<4>; .reg .b64 %rd<2>; .reg .b128 wide; .shared .b64 barrier;
            tex.2d.v4.s32.s32 {%r0, %r1, _, _}|p, [%rd0, {%r2, %r3}];
            cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes
                [%r0], [%rd0 + 128, {%r2}], [barrier];
            elect.sync _|p, -1;
            mov.b128 wide, {%rd0, %rd1};
         }",
    );
    let function = image.module().unwrap().get_function(0).unwrap().unwrap();
    let [tex, copy, elect, _] = &function.instructions[..] else { panic!("{function:?}") };
    let register = |index| Operand::Symbol(Symbol::Register(index));
    let address = |offset, coordinates| Operand::Address {
        base: Some(Symbol::Register(4)),
        offset,
        coordinates: vec![Operand::Vector(coordinates)],
    };
    let texels = Operand::Vector(vec![register(2), register(3), Operand::Sink, Operand::Sink]);

    assert_eq!(
        tex.operands,
        [Operand::Pair([texels, register(0)].into()), address(0, vec![register(5), register(6)])]
    );
    assert_eq!(copy.operands[1], address(128, vec![register(5)]));
    assert_eq!(elect.operands[0], Operand::Pair([Operand::Sink, register(0)].into()));
    assert_eq!((function.cluster.required_dimensions, function.cluster.is_explicit), (Some([2, 4, 1]), true));
    assert_eq!((function.max_register_count, function.registers[1].ty.size), (Some(40), 16));
}
