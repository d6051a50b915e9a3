"""Generates the cases that may fault. Each fault costs a new process."""
import dataclasses
import random
from collections.abc import Iterator

from cases import Case, Map, count_bytes, format_instruction, format_shared_edit, generate_case, generate_map

TILED = Map(2, 256, [40, 12], [160], [16, 4], [1, 1])
IM2COL = Map(2, 256, [8, 6, 5, 3], [32, 192, 960], [8, 40], [1, 1, 1, 1], lower=[-1, -1], upper=[-1, -1])


def make_case(name: str, operation: str, base: Map, coordinates: list[int], changes: dict[str, object] = {}, **overrides: object) -> Case:
    map = dataclasses.replace(base, **changes)
    case = Case(f"{name} ({operation})", map, format_instruction(operation, map), coordinates, count_bytes(map) * (operation == "load"))
    return dataclasses.replace(case, **overrides)


def generate_edge_cases(rng: random.Random) -> Iterator[Case]:
    unpadded = {"lower": [0, 0], "upper": [0, 0]}
    for operation in ("load", "store"):
        yield make_case("inner element stride of bytes", operation, TILED, [16, 0], {"element": 0, "box": [48, 4], "element_strides": [5, 1]})
        yield make_case("swizzled inner element stride", operation, TILED, [0, 0], {"swizzle": 2, "element_strides": [2, 1]})
        yield make_case("interleaved im2col channels", operation, IM2COL, [0] * 4, unpadded | {"interleave": 1, "strides": [128, 768, 3840]})
        yield make_case("unaligned coordinate", operation, TILED, [1, 0])
        yield make_case("negative row", operation, TILED, [0, -1])
        yield make_case("negative column", operation, TILED, [-4, 0])
        yield make_case("largest coordinates", operation, TILED, [2**31 - 4, 2**31 - 1])
        yield make_case("unaligned tile", operation, TILED, [0, 0], shared_offset=64)
        yield make_case("tile outside shared memory", operation, TILED, [0, 0], shared_offset=1 << 17)
        yield make_case("unmapped rows", operation, TILED, [0, 0], {"strides": [1 << 36]})
        yield make_case("zero stride", operation, TILED, [0, 11], {"strides": [0]})
        for stride in (2, 3):
            yield make_case("inner element stride", operation, TILED, [4, 0], {"element_strides": [stride, 1]})
        yield make_case("im2col inner element stride", operation, IM2COL, [0, 0, 0, 0], unpadded | {"element_strides": [2, 1, 1, 1]})
        yield make_case("im2col base before the box", operation, IM2COL, [0, 0, 1, 0], {"lower": [1, 1]})
        yield make_case("im2col base after the box", operation, IM2COL, [0, 5, 0, 0], {"lower": [0, 0]})
        yield make_case("im2col base below the box", operation, IM2COL, [0, 0, 4, 0], {"lower": [0, 0]})
        yield make_case("im2col negative lower corner", operation, IM2COL, [0, 0, 0, 0])
        yield make_case("im2col positive upper corner", operation, IM2COL, [0, 0, 0, 0], {"lower": [0, 0], "upper": [1, 1]})
        yield make_case("im2col negative image", operation, IM2COL, [0, 0, 0, -1], unpadded)
    for size in (2**31, 2**31 + 1, 2**32 - 1, 2**32):
        yield make_case(f"width {size}", "load", TILED, [0, 0], {"dimensions": [size, 12]})
        yield make_case(f"height {size}", "load", TILED, [0, 0], {"dimensions": [40, size]})
    yield make_case("im2col unaligned channel", "load", IM2COL, [1, 0, 0, 0])
    yield make_case("im2col large offsets", "load", IM2COL, [0, 0, 0, 0], offsets=[257, 0])
    yield make_case("unaligned coordinate", "prefetch", TILED, [1, 0])
    yield make_case("higher rank", "load", TILED, [0, 0], body=format_instruction("load", generate_map(rng, 3)))
    yield make_case("lower rank", "load", TILED, [0, 0], body=format_instruction("load", generate_map(rng, 1)))
    yield make_case("tiled copy of an im2col map", "load", IM2COL, [0] * 4, body=format_instruction("load", generate_map(rng, 4)))
    yield make_case("im2col copy of a tiled map", "load", generate_map(rng, 4), [0] * 4, body=format_instruction("load", IM2COL))
    yield make_case("map in shared memory", "load", TILED, [0, 0], setup=format_shared_edit([], False) + " cvta.shared.u64 map, shared_map;")
    yield make_case("garbage map", "load", TILED, [0, 0], setup="mov.u64 map, tensor;", has_values=True)
    yield make_case("null map", "load", TILED, [0, 0], setup="mov.u64 map, 0;")
    yield make_case("unaligned map", "load", TILED, [0, 0], setup="add.u64 map, global_map, 32;")
    yield make_case("zeroed map", "load", TILED, [0, 0], setup=format_shared_edit([], True))
    for field, width, value in [("box_dim", 32, "0, 3"), ("box_dim", 32, "1, 0"), ("box_dim", 32, "1, 258"), ("global_dim", 32, "1, 0"),
                                ("global_stride", 64, "0, 168"), ("global_address", 64, "wide"), ("element_stride", 32, "1, 0"),
                                ("element_stride", 32, "1, 10"), ("swizzle_mode", 32, "1"), ("fill_mode", 32, "1"), ("interleave_layout", 32, "1")]:
        edit = f"add.u64 wide, tensor, 8; tensormap.replace.tile.{field}.shared::cta.b1024.b{width} [w1], {value};"
        yield make_case(f"replaced {field} {value}", "load", TILED, [32, 0], setup=format_shared_edit([edit], False))
    for operation, elements in [("add", [1, 5]), ("min", [7, 8]), ("inc", [3, 4]), ("and", [5, 6, 7])]:
        for element in elements:
            yield generate_case(rng, f"reduce {operation} {element}", operation, generate_map(rng, 1, element=element), has_values=True)
