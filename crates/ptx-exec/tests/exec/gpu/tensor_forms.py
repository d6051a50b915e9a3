"""Lists one kernel for each form of the tensor-core instructions. The driver rejects those that are not valid PTX."""
import dataclasses
import itertools
import random
from collections.abc import Iterator

from tensor_inputs import SCENARIOS, Section

BITS = {"b1": 1, "s4": 4, "u4": 4, "s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8, "f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "s32": 32, "f64": 64}
INPUT_TYPES = {"tf32": "f32", "b1": "bits", "s4": "bits", "u4": "bits", "s8": "bits", "u8": "bits"}
LAYOUTS = ["row", "col"]
FP8, INT8, INT4 = (list(itertools.product(types, repeat=2)) for types in (["e4m3", "e5m2"], ["s8", "u8"], ["s4", "u4"]))
ROUNDINGS = ["", ".rn", ".rz", ".rm", ".rp"]


@dataclasses.dataclass
class Case:
    """A kernel under construction. Each block reads its own `sections` and writes its own `output_size` bytes."""
    name: str
    block_count: int
    thread_count: int = 32
    sections: list[Section] = dataclasses.field(default_factory=list)
    output_size: int = 0
    lines: list[str] = dataclasses.field(default_factory=list)

    def add_section(self, type_name: str, operand_index: int, byte_count: int) -> int:
        offset = sum(section.byte_count for section in self.sections)
        self.sections.append(Section(INPUT_TYPES.get(type_name, type_name), operand_index, byte_count))
        return offset

    def declare_registers(self, name: str, type_name: str, count: int) -> str:
        self.lines.append(f".reg .{type_name if type_name in ('f32', 'f64') else 'b32'} {name}<{count}>;")
        return "{" + ",".join(f"{name}{index}" for index in range(count)) + "}"

    def load_registers(self, name: str, type_name: str, count: int) -> str:
        size, vector = 8 if type_name == "f64" else 4, self.declare_registers(name, type_name, count)
        offset = self.add_section(type_name, "abc".find(name) % 3, count * size * self.thread_count)
        self.lines.append(f"mad.wide.u32 p,t,{size * count},in; add.u64 p,p,{offset};")
        self.lines += [f"ld.global.b{size * 8} {name}{index},[p+{index * size}];" for index in range(count)]
        return vector

    def store_registers(self, name: str, type_name: str, count: int) -> "Case":
        size = 8 if type_name == "f64" else 4
        self.lines.append(f"mad.wide.u32 p,t,{size * count},out;")
        self.lines += [f"st.global.b{size * 8} [p+{index * size}],{name}{index};" for index in range(count)]
        self.output_size = count * size * self.thread_count
        return self

    def load_shared(self, name: str, type_name: str, byte_count: int) -> None:
        offset = self.add_section(type_name, "ab".find(name), byte_count)
        self.lines.append(f""".shared .align 1024 .b8 tile_{name}[{byte_count}]; mul.lo.u32 i,t,16;
copy_{name}: cvt.u64.u32 p,i; add.u64 p,p,in; ld.global.v2.b64 {{x,y}},[p+{offset}]; mov.u32 s,tile_{name}; add.u32 s,s,i;
st.shared.v2.b64 [s],{{x,y}}; add.u32 i,i,{16 * self.thread_count}; setp.lt.u32 q,i,{byte_count}; @q bra copy_{name};
fence.proxy.async; bar.sync 0;""")

    def build_ptx(self) -> str:
        input_size, body = sum(section.byte_count for section in self.sections), "\n".join(self.lines)
        return f""".version 8.8
.target sm_90a
.address_size 64
.entry form(.param .u64 input, .param .u64 output, .param .u32 count) {{
.reg .b64 in,out,p,x,y; .reg .b32 t,i,s; .reg .pred q;
ld.param.u64 in,[input]; ld.param.u64 out,[output]; mov.u32 t,%tid.x; mov.u32 i,%ctaid.x;
mad.wide.u32 in,i,{input_size},in; mad.wide.u32 out,i,{self.output_size},out;
{body}
ret;
}}
"""


def count_blocks(accumulator_type: str) -> int:
    return 4 if accumulator_type == "s32" else len(SCENARIOS)


def count_registers(element_count: int, type_name: str, thread_count: int = 32) -> int:
    return element_count * min(BITS[type_name], 32) // 32 // thread_count


def build_product(opcode: str, types: tuple[str, ...], counts: list[int], metadata: str = "", selector: int = 0) -> Case:
    """`types` and `counts` give the element types and register counts of D, A, B and C."""
    case = Case(opcode + (f" {metadata} {selector}" if metadata else ""), count_blocks(types[0]))
    operands = [case.declare_registers("d", types[0], counts[0])]
    operands += [case.load_registers(*operand) for operand in zip("abc", types[1:], counts[1:])]
    if metadata:
        operands += [case.load_registers("e", metadata, 1).strip("{}"), str(selector)]
    case.lines.append(f"{opcode} {','.join(operands)};")
    return case.store_registers("d", types[0], counts[0])


def list_mma_variants() -> Iterator[tuple[tuple[str, ...], str, str]]:
    """Yields the types of D, A, B and C, and the modifiers before and after them."""
    for d, c in itertools.product(["f16", "f32"], repeat=2):
        yield from (((d, a, b, c), "", "") for a, b in [("f16", "f16")] + FP8)
    yield from ((("f32", a, a, "f32"), "", "") for a in ["bf16", "tf32"])
    yield from ((("f64",) * 4, "", rounding) for rounding in ROUNDINGS)
    yield from ((("s32", a, b, "s32"), saturation, "") for a, b in INT8 + INT4 for saturation in ["", ".satfinite"])
    yield from ((("s32", "b1", "b1", "s32"), "", f".{operation}.popc") for operation in ["and", "xor"])


def list_mma() -> Iterator[Case]:
    for types, prefix, suffix in list_mma_variants():
        d, a, _, c = types
        depth, tail = 128 // min(BITS[a], 32), f"{prefix}.{'.'.join(types)}{suffix}"
        shapes = [(16, depth), (16, depth * 2)] + [(8, depth)] * (d in ("s32", "f64")) + [(16, 16)] * (d == "f64")
        for m, k in shapes:
            counts = list(map(count_registers, [m * 8, m * k, k * 8, m * 8], types))
            yield build_product(f"mma.sync.aligned.m{m}n8k{k}.row.col{tail}", types, counts)
        if a == "f16":
            for layouts in itertools.product(LAYOUTS, repeat=2):
                yield build_product(f"mma.sync.aligned.m8n8k4.{'.'.join(layouts)}{tail}", types, [BITS[d] // 4, 2, 2, BITS[c] // 4])
        if a in ("b1", "f64") or d != c:
            continue
        for k, (variant, metadata) in itertools.product([depth * 2, depth * 4], [("sp", "unordered"), ("sp::ordered_metadata", "ordered")]):
            counts = list(map(count_registers, [128, 8 * k, k * 8, 128], types))
            for selector in range((8 if BITS[a] >= 16 else 4) // counts[1]):
                opcode = f"mma.{variant}.sync.aligned.m16n8k{k}.row.col{tail}"
                yield build_product(opcode, types, counts, "whole" if a == "tf32" else metadata, selector)
                if selector == 0 and a != "tf32":  # PTX leaves the result undefined for other metadata, but padding rows have it.
                    yield build_product(opcode, types, counts, "bits", selector)


def list_wmma_shapes() -> Iterator[tuple[str, int, int, int, list[str]]]:
    """Yields the type of A and B, M, N, K, and the accumulator's types."""
    for m, n in [(16, 16), (8, 32), (32, 8)]:
        yield from [("f16", m, n, 16, ["f16", "f32"]), ("bf16", m, n, 16, ["f32"]), ("s8", m, n, 16, ["s32"]), ("u8", m, n, 16, ["s32"])]
    yield from [("tf32", 16, 16, 8, ["f32"]), ("f64", 8, 8, 4, ["f64"]), ("s4", 8, 8, 32, ["s32"]), ("u4", 8, 8, 32, ["s32"]), ("b1", 8, 8, 128, ["s32"])]


def build_wmma_transfer(matrix: str, layout: str, shape: str, type_name: str, count: int, stride: str) -> Case:
    opcode = f"wmma.{'store' if matrix == 'd' else 'load'}.{matrix}.sync.aligned.{layout}.{shape}{'.global' if stride else ''}.{type_name}"
    case = Case(opcode + stride, 2)
    if matrix == "d":
        case.lines.append(f"{opcode} [out],{case.load_registers('c', type_name, count)}{stride};")
        case.output_size = 8192
        return case
    case.add_section("bits", 0, 8192)
    case.lines.append(f"{opcode} {case.declare_registers('d', type_name, count)},[in]{stride};")
    return case.store_registers("d", type_name, count)


def list_wmma() -> Iterator[Case]:
    for a, m, n, k, accumulator_types in list_wmma_shapes():
        shape = f"m{m}n{n}k{k}"
        a_count, b_count = (8 if a == "f16" else count_registers(size * k, a) for size in (m, n))
        fragments = [("a", a, a_count), ("b", a, b_count)]
        fragments += [(matrix, c, count_registers(m * n, c)) for matrix in "cd" for c in accumulator_types if a not in ("bf16", "u8", "u4")]
        for (matrix, type_name, count), layout in itertools.product(fragments, LAYOUTS):
            for stride in ["", f",{max(48, 384 // BITS[type_name])}"]:
                yield build_wmma_transfer(matrix, layout, shape, type_name, count, stride)
        for d, c, a_layout, b_layout in itertools.product(accumulator_types, accumulator_types, LAYOUTS, LAYOUTS):
            tail = f".{d}.{c}" if a == "f16" else f".{d}.{a}.{a}.{c}"
            variants = {"f64": [("", rounding + tail) for rounding in ROUNDINGS], "b1": [(".and.popc", tail), (".xor.popc", tail)]}
            for prefix, suffix in variants.get(a, [("", tail)] + [("", tail + ".satfinite")] * (d == "s32")):
                counts = [count_registers(m * n, d), a_count, b_count, count_registers(m * n, c)]
                yield build_product(f"wmma.mma{prefix}.sync.aligned.{a_layout}.{b_layout}.{shape}{suffix}", (d, a, a, c), counts)


def list_matrix_moves() -> Iterator[Case]:
    row_address = "mad.lo.u32 i,t,13,5; and.b32 i,i,31; mov.u32 s,tile_a; mad.lo.u32 s,i,16,s; cvt.u64.u32 p,s; cvta.shared.u64 p,p;"
    for count, transpose, space in itertools.product([1, 2, 4], ["", ".trans"], ["", ".shared", ".shared::cta"]):
        tail, address = f"matrix.sync.aligned.m8n8.x{count}{transpose}{space}.b16", "[s]" if space else "[p]"
        load, store = Case("ld" + tail, 1), Case("st" + tail, 1)
        for case in (load, store):
            case.load_shared("a", "bits", 512)
        load.lines += [row_address, f"ld{tail} {load.declare_registers('d', 'bits', count)},{address};"]
        yield load.store_registers("d", "bits", count)
        source, result = store.load_registers("c", "bits", count), store.declare_registers("d", "bits", 4)
        store.lines += [row_address, f"st{tail} {address},{source}; bar.sync 0;", f"mov.u32 s,tile_a; mad.lo.u32 s,t,16,s; ld.shared.v4.b32 {result},[s];"]
        yield store.store_registers("d", "bits", 4)
    case = Case("movmatrix.sync.aligned.m8n8.trans.b16", 1)
    case.load_registers("a", "bits", 1)
    case.lines.append(f"{case.name} a0,a0;")
    yield case.store_registers("a", "bits", 1)


def build_wgmma(types: tuple[str, str, str], modifier: str, sparse: bool, a_in_registers: bool, generator: random.Random | None) -> Case:
    """Without `generator`, the product has the smallest shape and plain operands; with it, they are random."""
    d, a, b = types
    choose = generator.choice if generator else lambda values: values[0]
    n, k = choose([8, 16, 24, 32, 48, 64] * 3 + [128, 256] + [40, 72] * (d != "s32")), 256 // BITS[a] << sparse
    opcode = f"wgmma.mma_async{'.sp' * sparse}.sync.aligned.m64n{n}k{k}" + (f".{d}.{a}.{b}{modifier}" if a == "b1" else f"{modifier}.{d}.{a}.{b}")
    case, count = Case(opcode, 2 if generator else count_blocks(d), 128), count_registers(64 * n, d, 128)
    operands, transposes = [], []
    for name, type_name, row_count, row_size in [("a", a, 64, 32), ("b", b, n, 32 << sparse)]:
        if name == "a" and a_in_registers:
            operands.append(case.load_registers("a", a, 4))
            continue
        swizzle, start, base_offset = choose([0, 1, 2, 3]), choose([0, 0, 32, 128, 512]), choose([0, 0, 0, 1, 5])
        leading, stride = choose([128, 256, 512, 16]), choose([row_size * 8, 128, 512, 1024 if row_count <= 128 else 256])
        transposes += [choose([0, 1])] * (BITS[a] == 16)
        case.load_shared(name, type_name, (24576 if name == "b" else 16384) if generator else max(row_count * row_size, 2048))
        fields = swizzle << 62 | base_offset << 49 | stride >> 4 << 32 | leading >> 4 << 16 | start >> 4
        case.lines.append(f".reg .b64 descriptor_{name}; mov.u32 s,tile_{name}; bfe.u32 s,s,4,14; cvt.u64.u32 p,s; add.u64 descriptor_{name},p,{fields:#x};")
        operands.append(f"descriptor_{name}")
        case.name += f" {name}={fields:#x}"
    operands.insert(0, case.load_registers("c", d, count))
    options = [choose(range(2 if BITS[a] >= 16 else 1))] * sparse + [choose([1, 1, 1, 0])]
    options += [choose([1, -1]) for _ in range(2 * (d != "s32"))] + transposes
    if sparse:
        metadata = "whole" if a == "tf32" else choose(["ordered", "bits"])
        operands.append(case.load_registers("e", metadata, 1).strip("{}"))
        case.name += f" {metadata}"
    case.name += " " + ",".join(map(str, options))
    case.lines.append(f"wgmma.fence.sync.aligned;\n{opcode} {','.join(map(str, operands + options))};")
    case.lines.append("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;")
    return case.store_registers("c", d, count)


def list_wgmma(seed: int) -> Iterator[Case]:
    generator = random.Random(seed)
    variants = [((d, a, b), "") for d in ["f16", "f32"] for a, b in [("f16", "f16")] + FP8] + [(("f32", a, a), "") for a in ["bf16", "tf32"]]
    variants += [(("s32", a, b), saturation) for a, b in INT8 for saturation in ["", ".satfinite"]] + [(("s32", "b1", "b1"), ".and.popc")]
    for (types, modifier), sparse, a_in_registers in itertools.product(variants, [False, True], [False, True]):
        if not (sparse and types[1] == "b1"):
            yield build_wgmma(types, modifier, sparse, a_in_registers, None)
            yield from (build_wgmma(types, modifier, sparse, a_in_registers, generator) for _ in range(8 if BITS[types[1]] == 16 else 1))


def list_cases(seed: int) -> list[Case]:
    cases = itertools.chain(list_matrix_moves(), list_mma(), list_wmma(), list_wgmma(seed))
    return list({case.name: case for case in cases}.values())
