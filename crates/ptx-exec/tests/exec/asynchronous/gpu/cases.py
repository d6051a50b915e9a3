"""The test kernels for asynchronous operations and clusters. Each is a body for `kernel.ptx`."""
import dataclasses
import pathlib
import random
import struct
from collections.abc import Iterator

TEMPLATE = pathlib.Path(__file__).with_name("kernel.ptx").read_text()
INPUT_SIZE = 8192
Dimensions = tuple[int, int, int]
COMPLETE = "mbarrier::complete_tx::bytes"
RANK = "mov.u32 rank, %cluster_ctarank;"
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"


@dataclasses.dataclass
class Case:
    name: str
    body: str
    thread_count: int = 32
    grid: Dimensions = (1, 1, 1)
    cluster: Dimensions | None = None
    row_size: int = 64
    """The bytes of output per thread."""
    data: bytes | None = None
    """The input, if it is not the common random input."""
    may_fault: bool = False

    def build_ptx(self) -> str:
        return TEMPLATE.replace("ROW_SIZE", str(self.row_size)).replace("BODY", self.body)

    def get_output_size(self) -> int:
        return self.grid[0] * self.grid[1] * self.grid[2] * self.thread_count * self.row_size


def emit(*registers: str) -> str:
    """Appends each register to the thread's output row, as 8 bytes."""
    def convert(name: str) -> str:
        if name in ("p", "q"):
            return f"selp.u64 wide, 1, 0, {name};"
        return f"mov.b64 wide, {name};" if name in ("state", "d", "e") else f"cvt.u64.u32 wide, {name};"
    return "".join(f"{{ .reg .b64 wide; {convert(name)} st.global.u64 [cursor], wide; add.u64 cursor, cursor, 8; }}\n" for name in registers)


def wait(operand: str = "0", address: str = "barrier", form: str = "try_wait.parity.shared", hint: str = "") -> str:
    """Waits on an mbarrier. The loop is bounded, so that a wrong case cannot hang the GPU."""
    limit = 500 if "try" in form else 2_000_000
    return f"""{{ .reg .pred done; .reg .b32 attempt; mov.u32 attempt, 0; retry: add.u32 attempt, attempt, 1;
setp.gt.u32 done, attempt, {limit}; @done trap; mbarrier.{form}.b64 done, [{address}], {operand}{hint}; @!done bra retry; }}\n"""


def initialize(count: int | str, sync: str = "bar.sync 0;") -> str:
    return f"@leader mbarrier.init.shared.b64 [barrier], {count}; fence.proxy.async; {sync}\n"


def fill_tile(input_offset: int = 0) -> str:
    """Copies 64 bytes per thread from the input to the tile. Each block has other bytes."""
    return f"""mad.lo.u32 a, thread, 64, tile; mul.lo.u32 b, thread, 64; mad.lo.u32 b, block, 16, b; mad.wide.u32 d, b, 1, in;\n""" + "".join(
        f"ld.global.v4.u32 {{r0, r1, r2, r3}}, [d+{input_offset + offset}]; st.shared.v4.u32 [a+{offset}], {{r0, r1, r2, r3}};\n" for offset in range(0, 64, 16))


def dump_tile(owner: str = "thread") -> str:
    """Appends the 64 bytes of the tile that belong to thread `owner`."""
    return f"mad.lo.u32 a, {owner}, 64, tile;\n" + "".join(f"ld.shared.u64 d, [a+{offset}];" + emit("d") for offset in range(0, 64, 8))


# The bytes of an mbarrier are not compared: the GPU caches them. The low word of a state is arbitrary.
DUMP_BARRIER = "mbarrier.test_wait.parity.shared.b64 p, [barrier], 0;" + emit("p")
DUMP_STATE = "shr.u64 d, state, 32;" + emit("d")
SEQUENCE_OPERATIONS = [
    "mbarrier.init.shared.b64 [barrier], a;",
    "mbarrier.arrive.shared.b64 state, [barrier];",
    "mbarrier.arrive.release.cta.shared::cta.b64 state, [barrier], a;",
    "mbarrier.arrive.noComplete.shared.b64 state, [barrier], a;",
    "mbarrier.arrive_drop.shared.b64 state, [barrier];",
    "mbarrier.arrive_drop.shared.b64 state, [barrier], a;",
    "mbarrier.arrive_drop.noComplete.shared.b64 state, [barrier], a;",
    "mbarrier.arrive.expect_tx.shared.b64 state, [barrier], a;",
    "mbarrier.arrive_drop.expect_tx.shared.b64 state, [barrier], a;",
    "mbarrier.expect_tx.relaxed.cta.shared.b64 [barrier], a;",
    "mbarrier.complete_tx.relaxed.cta.shared.b64 [barrier], a;",
]
STEP_COUNT = 16


def generate_sequence(generator: random.Random) -> list[tuple[int, int]]:
    """Returns valid steps for one mbarrier: each is an index into SEQUENCE_OPERATIONS, and an operand."""
    expected = pending = generator.choice([1, 2, 3, 5, 32, 1024, (1 << 20) - 1, generator.randrange(1, 1 << 20)])
    transactions, steps = 0, [(0, expected)]
    while len(steps) < STEP_COUNT:
        operation = generator.randrange(1, len(SEQUENCE_OPERATIONS))
        text = SEQUENCE_OPERATIONS[operation]
        is_arrival, has_size = "arrive" in text, "_tx" in text
        size = generator.choice([0, 16, abs(transactions), abs(transactions), generator.randrange(1 << 20)])
        count = generator.choice([1, pending, generator.randint(1, max(pending, 1))]) if text.endswith("a;") and not has_size else 1
        new_transactions = transactions + (0 if not has_size else -size if "complete_tx" in text else size)
        if abs(new_transactions) >= 1 << 20 or is_arrival and (
                not 0 < count <= pending - ("noComplete" in text) or "drop" in text and count >= expected):
            continue
        transactions, pending, expected = new_transactions, pending - count * is_arrival, expected - count * ("drop" in text)
        pending = expected if (pending, transactions) == (0, 0) else pending
        steps.append((operation, size if has_size else count))
    return steps


def list_mbarrier_cases(generator: random.Random) -> Iterator[Case]:
    dispatch = "".join(f"setp.eq.u32 p, b, {index}; @p {text}\n" for index, text in enumerate(SEQUENCE_OPERATIONS))
    body = f"""mad.lo.u32 barrier, thread, 8, barrier; mad.wide.u32 in, index, {8 * STEP_COUNT}, in; mov.u32 i, 0; mov.u64 state, 0;
step: ld.global.v2.u32 {{b, a}}, [in]; add.u64 in, in, 8; {dispatch} {DUMP_STATE}
mbarrier.test_wait.shared.b64 p, [barrier], state; selp.u32 c, 1, 0, p;
mbarrier.test_wait.parity.shared.b64 p, [barrier], 0; @p or.b32 c, c, 2;
mbarrier.test_wait.parity.shared.b64 p, [barrier], 1; @p or.b32 c, c, 4;
mov.u32 a, 0; setp.eq.u32 p, b, 3; setp.eq.or.u32 p, b, 6, p; @p mbarrier.pending_count.b64 a, state; {emit("c", "a")}
add.u32 i, i, 1; setp.lt.u32 p, i, {STEP_COUNT}; @p bra step;"""
    data = b"".join(struct.pack("<2I", *step) for _ in range(64) for step in generate_sequence(generator))
    yield Case("mbarrier sequences", body, thread_count=1, grid=(64, 1, 1), row_size=24 * STEP_COUNT, data=data)
    for count in (8, 32, 40):
        for form in ("arrive", "arrive_drop")[: 1 + (count > 32)]:
            yield Case(f"warp {form} on count {count}", initialize(count) + f"mbarrier.{form}.shared.b64 state, [barrier]; bar.sync 0;" + DUMP_STATE + DUMP_BARRIER, may_fault=count < 32)
    yield Case("warp noComplete", initialize(1000) + "add.u32 a, thread, 1; mbarrier.arrive.noComplete.shared.b64 state, [barrier], a; mbarrier.pending_count.b64 a, state; bar.sync 0;" + DUMP_STATE + emit("a") + DUMP_BARRIER)
    yield Case("pending_count of any state", "mad.wide.u32 d, thread, 8, in; ld.global.u64 state, [d]; mbarrier.pending_count.b64 a, state;" + emit("a"))
    yield Case("test of any state", initialize(1) + "mad.wide.u32 d, thread, 8, in; ld.global.u64 state, [d]; mbarrier.test_wait.shared.b64 p, [barrier], state; cvt.u32.u64 a, state; mbarrier.test_wait.parity.shared.b64 q, [barrier], a;" + emit("p", "q"))
    yield Case("inval", initialize(5) + "mbarrier.arrive.shared.b64 _, [barrier]; mbarrier.inval.shared.b64 [barrier];" + initialize(1) + "mbarrier.arrive.shared.b64 state, [barrier];" + DUMP_STATE + DUMP_BARRIER, thread_count=1)
    yield Case("try_wait timeout", initialize(2) + "mbarrier.try_wait.parity.shared.b64 p, [barrier], 0, 1000; mbarrier.try_wait.parity.shared.b64 q, [barrier], 1; bar.sync 0;" + emit("p", "q") + DUMP_BARRIER)
    exchange = fill_tile() + "mbarrier.arrive{0}.b64 state, [{1}];{2} xor.b32 c, thread, 37;" + dump_tile("c")
    for space, address, operand, form, hint in [
        (".shared", "barrier", "state", "test_wait.shared", ""), (".shared", "barrier", "state", "try_wait.shared", ", 10000000"),
        (".relaxed.cta.shared", "barrier", "0", "test_wait.parity.acquire.cta.shared::cta", ""), ("", "e", "state", "try_wait", ""),
        (".release.cluster", "e", "0", "try_wait.parity.acquire.cluster", ""),
    ]:
        body = exchange.replace("{0}", space).replace("{1}", address).replace("{2}", wait(operand, address, form, hint))
        yield Case(f"exchange {form}{hint}", "cvta.shared.u64 e, shared_barriers;" + initialize(64) + body.replace("mbarrier.arrive.relaxed", "fence.acq_rel.cta; mbarrier.arrive.relaxed"), thread_count=64)
    for name, count, text in [
        ("init 0", 0, ""), ("init 2^20", 1 << 20, ""), ("init 2^20 + 3", (1 << 20) + 3, ""),
        ("arrive 0", 2, "mov.u32 a, 0; mbarrier.arrive.shared.b64 state, [barrier], a;"),
        ("arrive underflow", 2, "mbarrier.arrive.shared.b64 state, [barrier], 3;"),
        ("arrive at zero", 1, "mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 16; mbarrier.arrive.shared.b64 state, [barrier];"),
        ("drop all", 2, "mbarrier.arrive_drop.shared.b64 state, [barrier], 2;"),
        ("complete_tx overflow", 2, "mbarrier.complete_tx.shared.b64 [barrier], 1048575; mbarrier.complete_tx.shared.b64 [barrier], 2;"),
        ("arrive after inval", 2, "mbarrier.inval.shared.b64 [barrier]; mbarrier.arrive.shared.b64 state, [barrier];"),
        ("misaligned", 2, "mbarrier.arrive.shared.b64 state, [barrier+4];"),
        ("out of bounds", 2, "mbarrier.arrive.shared.b64 state, [barrier+400000];"),
        ("global address", 2, "mbarrier.arrive.b64 state, [in];"),
    ]:
        body = f"mov.u64 state, 0; mov.u32 c, %nctaid.x; mul.lo.u32 c, c, {count};" + initialize("c") + text + DUMP_STATE + DUMP_BARRIER
        yield Case(f"mbarrier {name}", body, thread_count=1, may_fault=True)


def list_copy_cases() -> Iterator[Case]:
    setup = fill_tile(4096) + "mad.wide.u32 e, thread, 64, in; ld.global.u32 r4, [e]; createpolicy.fractional.L2::evict_last.b64 state;"
    for cache, size in [("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)]:
        copy = f"cp.async.{cache}.shared.global"
        yield Case(f"{copy} {size}", setup + f"""{copy} [a], [e], {size}; rem.u32 b, r4, {size + 1}; {copy}.L2::128B [a+16], [e+16], {size}, b; cp.async.commit_group;
setp.lt.s32 p, r4, 0; {copy} [a+32], [e+32], {size}, p; cp.async.commit_group; cp.async.commit_group;
{copy}.L2::cache_hint [a+48], [e+48], {size}, b, state; cp.async.wait_group 2; ld.shared.u32 c, [a]; {emit("c")}
cp.async.wait_group 1; ld.shared.u32 c, [a+32]; {emit("c")} cp.async.wait_all;""" + dump_tile(), row_size=80)
    for suffix, count in [("", 64), (".noinc", 128)]:
        yield Case(f"cp.async.mbarrier.arrive{suffix}", initialize(count) + setup + f"""cp.async.cg.shared::cta.global [a], [e], 16; cp.async.commit_group; cp.async.ca.shared.global [a+24], [e], 8;
cp.async.mbarrier.arrive{suffix}.shared.b64 [barrier]; mbarrier.arrive.shared.b64 _, [barrier];""" + wait() + "xor.b32 c, thread, 33;" + dump_tile("c") + DUMP_BARRIER, thread_count=64, row_size=72)
    yield Case("cp.async with no source bytes", setup + "mov.u64 e, 0; mov.u32 b, %ctaid.x; cp.async.ca.shared.global [a], [e], 16, b; cp.async.wait_all;" + dump_tile(), may_fault=True)
    for name, text in [("misaligned source", "cp.async.ca.shared.global [a], [e+4], 8;"), ("misaligned destination", "cp.async.ca.shared.global [a+4], [e], 8;"),
                       ("misaligned source of no bytes", "mov.u32 b, %ctaid.x; cp.async.ca.shared.global [a], [e+4], 8, b;")]:
        yield Case(f"cp.async {name}", setup + text + "cp.async.wait_all;" + dump_tile(), may_fault=True)


SPECIAL_FLOATS = {"f16": (2, 10), "bf16": (2, 7), "f32": (4, 23), "f64": (8, 52)}


def generate_operands(generator: random.Random, ty: str) -> bytes:
    """Returns two halves of operands. Floats pair every edge value with every other, then have close exponents."""
    size, fraction_width = SPECIAL_FLOATS.get(ty, (int(ty[-2:]) // 8, 0))
    sign, count = 1 << (8 * size - 1), INPUT_SIZE // 2 // size
    unit = 1 << fraction_width
    edges = [0, 1, 2, sign - 1, sign - unit, sign - unit - 1, sign - unit + 1, sign - unit // 2 - 1, unit, unit + 1]
    edges += [edge | sign for edge in edges]
    pairs = [(left, right) for left in edges for right in edges]
    while len(pairs) < count:
        left = generator.getrandbits(8 * size)
        pairs.append((left, left ^ generator.getrandbits(generator.choice([2, fraction_width + 3, 8 * size])) ^ generator.choice([0, sign])))
    return b"".join(pair[half].to_bytes(size, "little") for half in (0, 1) for pair in pairs)


INTEGER_REDUCTIONS = [(operation, "b32") for operation in ("and", "or", "xor")] + [("inc", "u32"), ("dec", "u32"), ("add", "u64")] + [
    (operation, ty) for operation in ("add", "min", "max") for ty in ("u32", "s32")]
GLOBAL_REDUCTIONS = INTEGER_REDUCTIONS + [(operation, "b64") for operation in ("and", "or", "xor")] + [
    (operation, ty) for operation in ("min", "max") for ty in ("u64", "s64", "f16", "bf16")] + [
    ("add.noftz", "f16"), ("add.noftz", "bf16"), ("add", "f32"), ("add", "f64")]
PUBLISH = "fence.proxy.async; bar.sync 0;"
EXPECT = "@leader mbarrier.arrive.expect_tx.shared.b64 _, [barrier], {};"
BULK_WAIT = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"


def list_bulk_cases(operands: dict[str, bytes]) -> Iterator[Case]:
    for space in ("cluster", "cta"):
        load = f"cp.async.bulk.shared::{space}.global.{COMPLETE}"
        yield Case(f"bulk load {space}", initialize(1) + fill_tile(4096) + PUBLISH + f"""createpolicy.fractional.L2::evict_first.b64 state;
@leader cp.async.bulk.prefetch.L2.global [in], 1024; @leader cp.async.bulk.prefetch.L2.global.L2::cache_hint [in], 16, state;
@leader {load} [tile+16], [in+48], 1008, [barrier]; {EXPECT.format(1040)} mov.u32 b, %ntid.x;
@leader {load}.L2::cache_hint [tile+1536], [in], b, [barrier], state;""" + wait() + dump_tile() + DUMP_BARRIER, row_size=72)
    store = "cp.async.bulk.global.shared::cta.bulk_group"
    yield Case("bulk store", fill_tile() + f"""fence.proxy.async; mad.lo.u32 a, thread, 64, tile; {store} [cursor], [a], 32; cp.async.bulk.commit_group;
{store} [cursor+32], [a+48], 16; cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 1; st.shared.u32 [a], 7;
cp.async.bulk.wait_group 0; ld.global.u32 b, [cursor+32]; st.global.u32 [cursor+60], b;""", grid=(2, 1, 1))
    yield Case("bulk store with only a read wait", fill_tile() + f"fence.proxy.async; {store} [cursor], [a], 64; cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; st.shared.u32 [a], 7;")
    copy_row = "mad.wide.u32 d, thread, 64, in;" + "".join(f"ld.global.u64 e, [d+{offset}]; st.global.u64 [cursor+{offset}], e;" for offset in range(0, 64, 8))
    for operation, ty in GLOBAL_REDUCTIONS:
        yield Case(f"bulk reduce global {operation}.{ty}", copy_row + fill_tile(4096) + PUBLISH + f"@leader cp.reduce.async.bulk.global.shared::cta.bulk_group.{operation}.{ty} [out], [tile], 4096;" + BULK_WAIT, thread_count=64, data=operands[ty])
    load = f"cp.async.bulk.shared::cluster.global.{COMPLETE}"
    for name, size, text in [
        ("load of 0 bytes", 0, f"{load} [tile], [in], b, [barrier];"),
        ("load from a misaligned address", 32, f"{load} [tile], [in+8], b, [barrier];"), ("load to a misaligned address", 32, f"{load} [tile+8], [in], b, [barrier];"),
        ("load out of bounds", 32, f"{load} [tile+400000], [in], b, [barrier];"), ("load from null", 32, f"mov.u64 d, 0; {load} [tile], [d], b, [barrier];"),
        ("store to a misaligned address", 32, f"{store} [out+136], [tile], b;"),
        ("store from a misaligned address", 32, f"{store} [out+128], [tile+8], b;"), ("prefetch from null", 32, "mov.u64 d, 0; cp.async.bulk.prefetch.L2.global [d], b;"),
        ("prefetch from a misaligned address", 32, "cp.async.bulk.prefetch.L2.global [in+8], b;"),
    ]:
        completion = EXPECT.format(size) + wait() if "load" in name else BULK_WAIT
        yield Case(f"bulk {name}", initialize(1) + fill_tile(4096) + PUBLISH + f"mov.u32 b, %nctaid.x; mul.lo.u32 b, b, {size};" + text + completion + dump_tile(), thread_count=1, row_size=256, may_fault=True)


def list_cluster_cases(operands: dict[str, bytes]) -> Iterator[Case]:
    names = [f"%{name}.{axis}" for name in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid") for axis in "xyz"] + ["%cluster_ctarank", "%cluster_nctarank"]
    registers = "".join(f"mov.u32 a, {name};" + emit("a") for name in names) + "mov.pred p, %is_explicit_cluster;" + emit("p")
    for grid, cluster in [((4, 6, 2), (2, 3, 1)), ((2, 4, 4), (2, 2, 2)), ((3, 2, 1), None), ((3, 2, 1), (1, 1, 1))]:
        yield Case(f"special registers {cluster}", registers, thread_count=1, grid=grid, cluster=cluster, row_size=120)
    pair = {"grid": (4, 1, 1), "cluster": (2, 1, 1)}
    quad = {"grid": (4, 2, 1), "cluster": (2, 2, 1)}
    addresses = emit("tile") + f"""mapa.shared::cluster.u32 a, tile, thread; getctarank.shared::cluster.u32 b, a; getctarank.shared::cluster.u32 c, tile; {emit("a", "b", "c")}
cvta.shared.u64 d, shared_tile; mapa.u64 e, d, thread; isspacep.shared p, e; isspacep.shared::cluster q, e; getctarank.u64 b, e; sub.u64 state, e, d; {emit("p", "q", "b", "state")}
isspacep.global p, e; isspacep.shared::cluster q, in; cvta.to.shared::cluster.u64 state, e; cvt.u32.u64 b, state; {emit("p", "q", "b")}
cvt.u64.u32 state, a; cvta.shared::cluster.u64 state, state; sub.u64 state, state, d; {emit("state")}
cvta.to.shared.u64 state, d; cvt.u32.u64 b, state; cvt.u64.u32 state, tile; mapa.shared::cluster.u64 state, state, thread; cvt.u32.u64 c, state; {emit("b", "c")}
and.b32 a, tile, 0xffffff; cvt.u64.u32 state, a; cvta.shared.u64 state, state; sub.u64 state, state, d; {emit("state")}"""
    yield Case("addresses", addresses, thread_count=4, row_size=128, **quad)
    yield Case("addresses with no cluster", addresses, thread_count=1, grid=(2, 1, 1), row_size=128)
    start = RANK + initialize(1, "") + fill_tile() + "fence.mbarrier_init.release.cluster; fence.proxy.async;" + CLUSTER_SYNC + """
mov.u32 c, %cluster_nctarank; add.u32 i, rank, 1; rem.u32 i, i, c; mad.lo.u32 a, thread, 64, tile; mapa.shared::cluster.u32 r6, a, i; mapa.shared::cluster.u32 r7, barrier, i;\n"""
    generic = "cvt.u64.u32 e, a; cvta.shared.u64 e, e; mapa.u64 e, e, i;"
    for name, text in [
        ("load and store", "ld.shared::cluster.v2.u32 {r0, r1}, [r6]; st.shared::cluster.v2.u32 [r6+8], {r1, r0}; ld.shared::cluster.u8 b, [r6+17]; st.shared::cluster.u16 [r6+22], b;"),
        ("generic load and store", generic + "ld.v4.u32 {r0, r1, r2, r3}, [e]; st.v4.u32 [e+16], {r3, r2, r1, rank};"),
        ("lanes in different blocks", "rem.u32 b, thread, c; mapa.shared::cluster.u32 b, a, b; ld.shared::cluster.u32 b, [b]; st.shared.u32 [a+4], b;"),
        ("atomics", generic + """mapa.shared::cluster.u32 b, a, 0; red.shared::cluster.add.u32 [b], index; atom.shared::cluster.exch.b32 r0, [r6+4], rank; atom.max.s32 r1, [e+8], r0;
atom.cluster.shared::cluster.cas.b32 r2, [r6+12], r1, r0; atom.add.u64 d, [e+16], 77; st.shared.u32 [a+24], r2; red.shared::cluster.add.f32 [r6+32], r0; red.add.f32 [e+36], r0; red.add.f64 [e+40], d;"""),
        ("mbarrier arrive", "st.shared::cluster.u32 [r6], index; bar.sync 0; @leader mbarrier.arrive.release.cluster.shared::cluster.b64 _, [r7];" + wait(form="try_wait.parity.acquire.cluster.shared") + "ld.shared.u32 b, [a]; st.shared.u32 [a+4], b;"),
        ("mbarrier transactions", "@leader mbarrier.expect_tx.relaxed.cluster.shared::cluster.b64 [r7], 8; @leader mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [r7], 16; @leader mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [r7], 24;" + wait()),
        ("mbarrier generic arrive", "cvta.shared.u64 e, shared_barriers; mapa.u64 e, e, i; @leader mbarrier.arrive.release.cluster.b64 _, [e];" + wait()),
        ("st.async", EXPECT.format(64 * 52) + f"""cvt.u64.u32 d, index; st.async.weak.shared::cluster.{COMPLETE}.u32 [r6], index, [r7]; st.async.shared::cluster.{COMPLETE}.b64 [r6+8], d, [r7];
st.async.shared::cluster.{COMPLETE}.v2.f32 [r6+16], {{r0, r1}}, [r7]; st.async.shared::cluster.{COMPLETE}.v4.b32 [r6+32], {{r3, r2, r1, rank}}, [r7];
st.async.shared::cluster.{COMPLETE}.v2.u64 [r6+48], {{d, d}}, [r7];""" + wait(form="try_wait.parity.acquire.cluster.shared")),
        ("st.async generic", EXPECT.format(256) + generic + f"cvt.u64.u32 d, r7; cvta.shared::cluster.u64 d, d; st.async.{COMPLETE}.u32 [e], index, [d];" + wait()),
        ("bulk copy", EXPECT.format(64 * 32) + f"cp.async.bulk.shared::cluster.shared::cta.{COMPLETE} [r6+32], [a], 32, [r7];" + wait()),
        ("multicast", "and.b32 b, rank, 1; mad.lo.u32 b, b, 512, 256;" + EXPECT.format("b") + f"""{{ .reg .b16 mask; setp.eq.and.u32 p, rank, 0, leader; mov.b16 mask, 15;
@p cp.async.bulk.shared::cluster.global.{COMPLETE}.multicast::cluster [tile], [in+1024], 256, [barrier], mask; mov.b16 mask, 10;
@p cp.async.bulk.shared::cluster.global.{COMPLETE}.multicast::cluster [tile+1024], [in], 512, [barrier], mask; }}""" + wait()),
        ("bulk load to another block", EXPECT.format(64 * 16) + f"mad.wide.u32 d, index, 16, in; cp.async.bulk.shared::cluster.global.{COMPLETE} [r6], [d], 16, [r7];" + wait()),
        ("split barrier", "st.shared::cluster.u32 [r6], index; barrier.cluster.arrive.release.aligned; st.shared.u32 [a+8], rank; barrier.cluster.wait.acquire.aligned; ld.shared.u32 b, [a]; st.shared.u32 [a+4], b; barrier.cluster.arrive.relaxed; barrier.cluster.wait;"),
    ]:
        shape = quad if name in ("multicast", "lanes in different blocks", "atomics") else pair
        yield Case(f"cluster {name}", start + text + CLUSTER_SYNC + dump_tile() + DUMP_BARRIER, thread_count=64, row_size=72, **shape)
    yield Case("cluster barrier with exited threads", RANK + "setp.gt.u32 p, thread, 40; setp.eq.or.u32 p, rank, 1, p; @p exit;" + CLUSTER_SYNC + emit("rank"), thread_count=96, row_size=8, **quad)
    yield Case("cluster barrier with no cluster", fill_tile() + CLUSTER_SYNC + "xor.b32 c, thread, 33;" + dump_tile("c"), thread_count=64)
    for operation, ty in INTEGER_REDUCTIONS:
        size, value = (8, "d") if ty == "u64" else (4, "b")
        per_thread = "".join(f"ld.shared.b{8 * size} {value}, [a+{offset}]; @p red.async.relaxed.cluster.shared::cluster.{COMPLETE}.{operation}.{ty} [r6+{offset}], {value}, [r7];" for offset in range(0, 64, size))
        for name, text in [("red.async", per_thread), ("bulk reduce shared", f"@p cp.reduce.async.bulk.shared::cluster.shared::cta.{COMPLETE}.{operation}.{ty} [r6], [a], 64, [r7];")]:
            body = "mad.wide.u32 in, block, 4080, in;" + start + f"setp.eq.u32 p, rank, 1; @!p bra receive; {text} bra finish; receive:" + EXPECT.format(2048) + wait() + dump_tile() + "finish:" + CLUSTER_SYNC
            yield Case(f"{name} {operation}.{ty}", body, grid=(2, 1, 1), cluster=(2, 1, 1), data=operands[ty])
    for name, text in [
        ("load from a rank outside it", "mapa.shared::cluster.u32 b, a, 5; ld.shared::cluster.u32 b, [b];" + emit("b")),
        ("mapa of a large rank", "mad.lo.u32 b, thread, 77, 9; mapa.shared::cluster.u32 b, a, b;" + emit("b")),
        ("shared::cta load of a remote address", "ld.shared.u32 b, [r6]; ld.shared.u32 c, [a];" + emit("b", "c")),
        ("shared::cta load without rank bits", "and.b32 b, a, 0xffffff; ld.shared.u32 b, [b]; ld.shared.u32 c, [a];" + emit("b", "c")),
        ("shared::cluster load without rank bits", "and.b32 b, a, 0xffffff; ld.shared::cluster.u32 b, [b]; ld.shared.u32 c, [a];" + emit("b", "c")),
        ("remote load out of bounds", "ld.shared::cluster.u32 b, [r6+400000];" + emit("b")),
        ("wait on a remote mbarrier", "mbarrier.test_wait.parity.shared.b64 p, [r7], 1;" + emit("p")),
        ("load from an exited block", "setp.eq.u32 p, rank, 1; @p exit; nanosleep.u32 1000000; nanosleep.u32 1000000;" + CLUSTER_SYNC + "ld.shared::cluster.u32 b, [r6];" + emit("b")),
        ("arrival at an exited block", "setp.eq.u32 p, rank, 1; @p exit; nanosleep.u32 1000000; nanosleep.u32 1000000;" + CLUSTER_SYNC + "@leader mbarrier.arrive.release.cluster.shared::cluster.b64 _, [r7];"),
        ("st.async to the own block", EXPECT.format(128) + f"st.async.shared::cluster.{COMPLETE}.u32 [a], index, [barrier];" + wait() + dump_tile()),
        ("bulk copy to the own block", EXPECT.format(1024) + f"cp.async.bulk.shared::cluster.shared::cta.{COMPLETE} [a+32], [a], 32, [barrier];" + wait() + dump_tile()),
        ("multicast outside it", f"{{ .reg .b16 mask; mov.b16 mask, 4; @leader cp.async.bulk.shared::cluster.global.{COMPLETE}.multicast::cluster [tile], [in], 256, [barrier], mask; }} nanosleep.u32 1000000;"),
    ]:
        yield Case(f"cluster {name}", start + text + CLUSTER_SYNC, grid=(2, 1, 1), cluster=(2, 1, 1), may_fault=True)
    for name, size, text in [
        ("st.async", 128, f"st.async.shared::cluster.{COMPLETE}.u32 [a], index, [barrier];"),
        ("bulk copy", 1024, f"cp.async.bulk.shared::cluster.shared::cta.{COMPLETE} [a+32], [a], 32, [barrier];"),
        ("multicast", 256, f"{{ .reg .b16 mask; mov.b16 mask, 1; @leader cp.async.bulk.shared::cluster.global.{COMPLETE}.multicast::cluster [tile], [in], 256, [barrier], mask; }}"),
    ]:
        body = initialize(1) + fill_tile() + PUBLISH + EXPECT.format(size) + text + wait() + dump_tile()
        yield Case(f"{name} with no cluster", body, may_fault=True)
        yield Case(f"{name} in a cluster of one block", body, cluster=(1, 1, 1), may_fault=True)


def list_cases(seed: int) -> list[Case]:
    generator = random.Random(seed)
    operands = {ty: generate_operands(generator, ty) for ty in ("b32", "b64", *SPECIAL_FLOATS)}
    operands |= {sign + width: operands["b" + width] for sign in "us" for width in ("32", "64")}
    cases = [*list_mbarrier_cases(generator), *list_copy_cases(), *list_bulk_cases(operands), *list_cluster_cases(operands)]
    common_input = generator.randbytes(INPUT_SIZE + 256)
    return [dataclasses.replace(case, data=case.data or common_input) for case in cases]
