"""Generates the cases that `record.py` runs."""
import dataclasses
import math
import random
from collections.abc import Iterator

ELEMENT_SIZES = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4]
FLOAT_TYPES = range(6, 13)
# The value of `.elemtype` for each CUtensorMapDataType.
PTX_ELEMENT_TYPES = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12]
REDUCTION_TYPES = {"add": [2, 3, 4, 6, 7, 8, 9, 10, 11, 12], "min": [2, 3, 4, 5, 6, 9], "max": [2, 3, 4, 5, 6, 9],
                   "inc": [2], "dec": [2], "and": [2, 3, 4], "or": [2, 3, 4], "xor": [2, 3, 4]}
TENSOR_BYTES, BUFFER_BYTES = 65536, 16384


@dataclasses.dataclass
class Map:
    """The arguments of an encode call. `lower` is None for a tiled map; `box` is [channels, pixels] for an im2col map."""
    element: int
    offset: int
    dimensions: list[int]
    strides: list[int]
    box: list[int]
    element_strides: list[int]
    interleave: int = 0
    swizzle: int = 0
    promotion: int = 0
    fill: int = 0
    lower: list[int] | None = None
    upper: list[int] | None = None


@dataclasses.dataclass
class Case:
    group: str
    map: Map
    body: str
    coordinates: list[int]
    byte_count: int = 0
    offsets: list[int] = dataclasses.field(default_factory=list)
    shared_offset: int = 0
    setup: str = ""
    has_values: bool = False
    block_count: int = 1
    mask: int = 1


def count_bytes(map: Map) -> int:
    unit = 8 << map.interleave if map.interleave else ELEMENT_SIZES[map.element]
    if map.lower is not None:
        return map.box[1] * (unit if map.interleave else map.box[0] * unit)
    counts = [-(-size // stride) for size, stride in zip(map.box, map.element_strides)]
    if map.interleave:
        del counts[-2]
    else:
        counts[0] = map.box[0]
    return unit * math.prod(counts)


def generate_map(rng: random.Random, rank: int, *, element: int | None = None, interleave: int = 0,
                 is_im2col: bool = False, is_strided: bool = False, is_narrow: bool = False) -> Map:
    """With `is_narrow`, a row of the box may be shorter than the swizzle's span."""
    while True:
        chosen = rng.randrange(11) if element is None else element
        size = ELEMENT_SIZES[chosen]
        swizzle = 1 if interleave == 2 else rng.randrange(4)
        chunk_count = rng.randint(1, 1 << swizzle) if is_narrow else 1 << swizzle
        row_bytes = 16 * (chunk_count if swizzle else rng.randint(1, 10))
        dimensions = [rng.randint(1, 24 if interleave else 300 // size)] + [rng.randint(1, 24 // rank + 2) for _ in range(rank - 1)]
        alignment = 32 if interleave == 2 else 16
        strides, extent = [], dimensions[0] * (alignment if interleave else size)
        for dimension in dimensions[1:]:
            strides.append((-(-extent // alignment) + rng.choice([0, 0, 1, 3])) * alignment)
            extent = strides[-1] * dimension
        box = [row_bytes // size] + [rng.randint(1, 20 // rank + 1) for _ in range(rank - 1)]
        element_strides = [rng.choice([1, 1, 2, 3, 8]) if is_strided and (index or interleave) else 1 for index in range(rank)]
        map = Map(chosen, alignment * rng.randrange(64), dimensions, strides, box, element_strides, interleave, swizzle,
                  rng.randrange(4), int(chosen in FLOAT_TYPES and rng.random() < 0.5))
        if is_im2col:
            map.box = [alignment // size if interleave else box[0], rng.randint(1, 48)]
            map.lower, map.upper = ([rng.randint(-2, 2) for _ in range(rank - 2)] for _ in range(2))
            if any(low >= size + high for low, high, size in zip(map.lower, map.upper, get_spatial_dimensions(map))):
                continue
        if extent <= TENSOR_BYTES - 4096 and count_bytes(map) <= BUFFER_BYTES // (8 if is_narrow or interleave else 2):
            return map


def get_spatial_dimensions(map: Map) -> list[int]:
    return map.dimensions[:-2] if map.interleave else map.dimensions[1:-1]


def format_instruction(operation: str, map: Map, qualifiers: str = "") -> str:
    rank, is_im2col = len(map.dimensions), map.lower is not None
    operand = "[map, {" + ", ".join(f"c{index}" for index in range(rank)) + "}]"
    offsets = ", {" + ", ".join(f"o{index}" for index in range(rank - 2)) + "}" if is_im2col else ""
    mode = ".im2col" if is_im2col else ".tile"
    if operation == "prefetch":
        return f"prefetch.tensormap [map]; cp.async.bulk.prefetch.tensor.{rank}d.L2.global{mode} {operand}{offsets};"
    if operation == "load":
        mask = ", mask" if qualifiers else ""
        return (f"cp.async.bulk.tensor.{rank}d.shared::cluster.global{mode}.mbarrier::complete_tx::bytes{qualifiers} "
                f"[scratch], {operand}, [barrier]{offsets}{mask};")
    mode += "_no_offs" if is_im2col else ""
    if operation == "store":
        return f"cp.async.bulk.tensor.{rank}d.global.shared::cta{mode}.bulk_group {operand}, [scratch];"
    return f"cp.reduce.async.bulk.tensor.{rank}d.global.shared::cta.{operation}{mode}.bulk_group {operand}, [scratch];"


def generate_case(rng: random.Random, group: str, operation: str, map: Map, **overrides: object) -> Case:
    is_load = operation in ("load", "prefetch")
    coordinates = [rng.choice([0, rng.randrange(size), rng.randint(-3 * is_load, size + 1)]) for size in map.dimensions]
    if not map.interleave:
        step = 16 // ELEMENT_SIZES[map.element]
        coordinates[0] = coordinates[0] // step * step
    offsets = []
    if map.lower is not None:
        if not is_load:
            # The bounding box of a store must be inside the image.
            sizes = get_spatial_dimensions(map)
            map.lower = [min(max(low, 0), size - 1) for low, size in zip(map.lower, sizes)]
            map.upper = [max(min(high, 0), low + 1 - size) for low, high, size in zip(map.lower, map.upper, sizes)]
        for index, size in enumerate(get_spatial_dimensions(map)):
            coordinates[index + (not map.interleave)] = rng.randrange(map.lower[index], size + map.upper[index])
            offsets.append(rng.randrange(4))
    case = Case(group, map, format_instruction(operation, map), coordinates, count_bytes(map) * (operation == "load"),
                offsets, 128 * rng.choice([0, 0, 8, rng.randrange(16)]))
    return dataclasses.replace(case, **overrides)


def format_replacements(map: Map, space: str, address: str) -> list[str]:
    """Returns the instructions that set each field of the map at `address` to that of `map`."""
    fields = [("rank", 32, len(map.dimensions) - 1), ("elemtype", 32, PTX_ELEMENT_TYPES[map.element]),
              ("interleave_layout", 32, map.interleave), ("swizzle_mode", 32, map.swizzle), ("fill_mode", 32, map.fill),
              ("global_address", 64, "wide")]
    for name, width, values in [("box_dim", 32, map.box), ("global_dim", 32, map.dimensions),
                                ("global_stride", 64, map.strides), ("element_stride", 32, map.element_strides)]:
        fields += [(name, width, f"{index}, {value}") for index, value in enumerate(values)]
    return [f"add.u64 wide, tensor, {map.offset};"] + [
        f"tensormap.replace.tile.{name}{space}.b1024.b{width} [{address}], {value};" for name, width, value in fields]


ACQUIRE = "mov.u64 map, global_map; fence.proxy.tensormap::generic.acquire.gpu [map], 128;"


def format_shared_edit(replacements: list[str], is_from_zero: bool) -> str:
    load = "mov.u32 w0, 0;" if is_from_zero else "mad.wide.u32 address, thread, 4, map; ld.u32 w0, [address];"
    return (f"{load} mov.u32 w1, shared_map; mad.lo.u32 w2, thread, 4, w1; st.shared.u32 [w2], w0; bar.warp.sync -1; "
            f"setp.ne.u32 p, thread, 0; @p bra edited; {' '.join(replacements)} edited: bar.warp.sync -1; "
            "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [global_map], [w1], 128; "
            + ACQUIRE)


def generate_replacement_case(rng: random.Random) -> Case:
    map = generate_map(rng, rng.randint(1, 5), element=rng.randrange(13), is_strided=rng.random() < 0.3)
    case = generate_case(rng, "replace", rng.choice(["load", "store"]), map, has_values=True)
    case.map = generate_map(rng, rng.randint(1, 5))
    if (method := rng.randrange(3)) == 0:
        replacements = " ".join(format_replacements(map, rng.choice(["", ".global"]), "global_map"))
        case.body = f"{replacements} fence.proxy.tensormap::generic.release.gpu; {ACQUIRE} {case.body}"
    else:
        case.setup = format_shared_edit(format_replacements(map, ".shared::cta", "w1"), method == 1)
    return case


def generate_valid_cases(rng: random.Random) -> Iterator[Case]:
    """Yields one case of each kind."""
    for operation in ("load", "store"):
        for rank in range(1, 6):
            yield generate_case(rng, f"tiled {operation}", operation, generate_map(rng, rank))
        for name, options in [("strided", {"is_strided": True}), ("narrow", {"is_narrow": True})]:
            yield generate_case(rng, f"{name} {operation}", operation, generate_map(rng, rng.randint(1, 5), **options))
        for rank in range(3, 6):
            map = generate_map(rng, rank, is_im2col=True, is_strided=rng.random() < 0.5, is_narrow=rng.random() < 0.2)
            yield generate_case(rng, f"im2col {operation}", operation, map)
        for interleave in (1, 2):
            for is_im2col in (False, True):
                map = generate_map(rng, rng.randint(3, 5), interleave=interleave, is_im2col=is_im2col, is_strided=rng.random() < 0.3)
                yield generate_case(rng, f"interleaved {'im2col ' * is_im2col}{operation}", operation, map)
        map = generate_map(rng, 2, element=rng.choice([7, 10, 11, 12]))
        yield generate_case(rng, f"conversion {operation}", operation, map, has_values=True)
    for operation in ("add", "add", rng.choice(["min", "max"]), rng.choice(list(REDUCTION_TYPES))):
        is_im2col = rng.random() < 0.2
        map = generate_map(rng, rng.randint(3 if is_im2col else 1, 4), element=rng.choice(REDUCTION_TYPES[operation]), is_im2col=is_im2col)
        yield generate_case(rng, f"reduce {operation} {map.element}", operation, map, has_values=True)
    yield generate_case(rng, "prefetch", "prefetch", generate_map(rng, rng.randint(3, 5), is_im2col=rng.random() < 0.5))
    setup = rng.choice([ACQUIRE, "mov.u64 map, constant_map; cvta.const.u64 map, map;"])
    yield generate_case(rng, "space", rng.choice(["load", "store"]), generate_map(rng, 2), setup=setup)
    map, block_count = generate_map(rng, 3, is_im2col=rng.random() < 0.5), rng.choice([2, 4])
    yield generate_case(rng, "multicast", "load", map, body=format_instruction("load", map, ".multicast::cluster"),
                        block_count=block_count, mask=rng.randrange(1, 1 << block_count))
    yield generate_replacement_case(rng)
