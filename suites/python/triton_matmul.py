"""Matrix products with Triton on tensor cores. Each result must have the same bits as on an H100."""

import zlib
from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl

M, N, K = 200, 272, 320


@triton.jit
def multiply_matrices(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, m: int, n: int, k: int, b_row_stride: int, b_column_stride: int,
    INPUT: tl.constexpr, TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
) -> None:
    a, b = a.to(tl.pointer_type(INPUT)), b.to(tl.pointer_type(INPUT))
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)[:, None]
    columns = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)[None, :]
    depths = tl.arange(0, TILE_K)
    total = tl.zeros((TILE_M, TILE_N), tl.int32 if INPUT == tl.int8 else tl.float32)
    for start in range(0, k, TILE_K):
        a_tile = tl.load(a + rows % m * k + (start + depths)[None, :])
        b_tile = tl.load(b + (start + depths)[:, None] * b_row_stride + columns % n * b_column_stride)
        total = tl.dot(a_tile, b_tile, total, out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total.to(tl.float32, bitcast=True), mask=(rows < m) & (columns < n))


class Case(NamedTuple):
    input_type: tl.dtype
    tile: tuple[int, int, int]
    warp_count: int
    is_b_transposed: bool
    expected_checksum: int


# Triton uses wgmma for tiles of at least 64 rows, and mma.sync for smaller ones.
CASES = [
    Case(tl.float16, (128, 128, 64), 4, False, 0xC9350241),
    Case(tl.float16, (128, 256, 32), 8, True, 0x9F1C13B2),
    Case(tl.float16, (32, 32, 32), 2, False, 0xC9350241),
    Case(tl.bfloat16, (64, 64, 32), 4, False, 0x03AA1E21),
    Case(tl.bfloat16, (16, 64, 64), 4, True, 0xBA4EF33F),
    Case(tl.float32, (64, 64, 32), 4, True, 0x89F5CC92),
    Case(tl.float32, (32, 32, 16), 4, False, 0x6F68DAE5),
    Case(tl.float8e4nv, (64, 128, 64), 4, True, 0x7041F205),
    Case(tl.float8e5, (128, 64, 32), 8, False, 0x51C09BF0),
    Case(tl.int8, (64, 64, 64), 4, True, 0xA6D78CBB),
    Case(tl.int8, (32, 32, 64), 4, False, 0x45553786),
]


def generate_operand(input_type: tl.dtype, count: int, seed: int) -> np.ndarray:
    """Returns the bytes of `count` random values. Floats are finite, and less than 2 in magnitude."""
    size = input_type.primitive_bitwidth // 8
    data = np.frombuffer(np.random.RandomState(seed).bytes(count * size), np.uint8).reshape(count, size).copy()
    if input_type != tl.int8:
        data[:, -1] = data[:, -1] & 0xBF | (0x3C if input_type in (tl.bfloat16, tl.float32) else 0x20)
    return data.ravel()


def compute_checksum(case: Case, array_type: type) -> int:
    a, b = (array_type(generate_operand(case.input_type, size * K, size)) for size in (M, N))
    c = array_type(np.zeros(M * N, np.float32))
    grid = triton.cdiv(M, case.tile[0]), triton.cdiv(N, case.tile[1])
    b_strides = (1, K) if case.is_b_transposed else (N, 1)
    multiply_matrices[grid](a, b, c, M, N, K, *b_strides, case.input_type, *case.tile, num_warps=case.warp_count)
    checksum = zlib.crc32(c.download().tobytes())
    for array in (a, b, c):
        array.free()
    return checksum


if __name__ == "__main__":
    from support.device_array import DeviceArray, activate_context

    activate_context()
    for case in CASES:
        assert (checksum := compute_checksum(case, DeviceArray)) == case.expected_checksum, f"{case} gives {checksum:#010x}"
    print(f"Triton: {len(CASES)} matrix products have the GPU's bits")
