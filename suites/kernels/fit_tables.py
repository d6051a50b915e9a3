"""Measures a GPU's `.approx` instructions, and prints the tables that reproduce them. It needs NumPy and CuPy.

Usage: fit_tables.py > crates/ptx-exec/src/numeric/tables.rs
Each function is divided into segments of 2^17 positions. A least-squares fit finds a segment's slope and curvature
to within one step. Only one of the neighbouring pairs then has a constant term that reproduces every result.
"""
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import cupy
import numpy as np

# The constant, slope and curvature of one quadratic segment.
Segment = tuple[int, int, int]

POSITIONS = np.arange(1 << 17)
SQUARES = sum((POSITIONS >> bit & 1) * ((POSITIONS % (1 << bit) >> 18 - bit) + (1 << 2 * bit - 19)) for bit in range(10, 17))
TANH_SEGMENT_COUNTS = [1, 1, 1, 2, 2, 4, 4, 4, 8, 16, 8]


def list_binade(exponent: int) -> np.ndarray:
    """Returns every float32 in [2^exponent, 2^(exponent + 1))."""
    return (np.arange(1 << 23, dtype=np.uint32) | np.uint32(127 + exponent << 23)).view(np.float32)


def measure_instruction(name: str, *exponents: int) -> np.ndarray:
    kernel = cupy.ElementwiseKernel("float32 x", "float32 y", f'asm("{name}.approx.f32 %0, %1;" : "=f"(y) : "f"(x))')
    return np.concatenate([kernel(cupy.asarray(list_binade(exponent))).get() for exponent in exponents])


def fit_segments(
    results: np.ndarray, scale: int, bias: int, steps: tuple[int, int] = (1, 1), integer_part: int = 0
) -> Iterator[Segment]:
    """Fits each segment of `results`: 2^-scale times the quadratic, plus `integer_part`, truncated; NaN if unknown."""
    for segment in results.reshape(-1, 1 << 17):
        is_known = ~np.isnan(segment)
        low, x, square = (segment[is_known].astype(float) - integer_part) * 2.0**scale, POSITIONS[is_known], SQUARES[is_known]
        high = low + np.maximum(np.spacing(segment[is_known]).astype(float) * 2.0**scale, 1)
        guess = np.linalg.lstsq(np.stack([x * 0 + 1.0, x, square], 1), (low + high) / 2 - low[0], rcond=None)[0]
        candidates = [[(round(value / step) + offset) * step for offset in (0, -1, 1)] for value, step in zip(guess[1:], steps)]
        for slope, curvature in itertools.product(*candidates):
            rest = slope * x + curvature * square + bias
            constant = -(-int((low - rest).max()) >> 14)
            if constant << 14 < (high - rest).min():
                yield constant, slope, curvature
                break
        else:
            raise ValueError("no quadratic fits")


def exclude_first(results: np.ndarray) -> np.ndarray:
    """Marks `results[0]` as unknown: the result for a power of two is exact, and does not come from the table."""
    results[0] = np.nan
    return results


def measure_quarter_sine() -> np.ndarray:
    """Returns the sine of each position, from the first quarter of a turn and its mirror image in the second."""
    results = np.full(1 << 23, np.nan, np.float32)
    for exponent in range(-3, 2):
        index = (list_binade(exponent).astype(float) * float(np.float32(0.15915493667125701904)) * 2**25).astype(int)
        results[np.where(index >> 23, ~index, index)[index < 1 << 24] % (1 << 23)] = measure_instruction("sin", exponent)[index < 1 << 24]
    return results


def print_table(name: str, bias: int, segments: Iterable[Segment]) -> None:
    print(f"\n#[rustfmt::skip]\npub const {name}: Table = Table {{ bias: {bias}, pieces: &[")
    rows = [f"[{constant}, {slope}, {curvature}]," for constant, slope, curvature in segments]
    for index in range(0, len(rows), 3):
        print("   ", *rows[index : index + 3])
    print("] };")


def fit_and_print_table(name: str, bias: int, results: np.ndarray, **options: Any) -> None:
    print_table(name, bias, fit_segments(results, 40, bias, **options))


print("//! Fitted to an H200's results by `suites/kernels/fit_tables.py`, which writes this file.")
print("\nuse super::approximate::Table;")
reciprocals = np.full(1 << 24, np.nan, np.float32)
reciprocals[::2] = exclude_first(measure_instruction("rcp", 0))
fit_and_print_table("RECIPROCAL", 4046, reciprocals)
fit_and_print_table("RECIPROCAL_ROOT", -1, exclude_first(measure_instruction("rsqrt", 0, 1)))
fit_and_print_table("ROOT", -1, measure_instruction("sqrt", 0, 1))
fit_and_print_table("EXP2", 8072, measure_instruction("ex2", 0) / 2, steps=(4, 4))
fit_and_print_table("LOG2", 3348, measure_instruction("lg2", 1), steps=(4, 8), integer_part=1)
fit_and_print_table("SINE", 0, measure_quarter_sine(), steps=(8, 8))
segments: list[Segment] = []
for exponent, count in enumerate(TANH_SEGMENT_COUNTS, -8):
    results = measure_instruction("tanh", exponent)[:: 64 // count]
    segments += fit_segments(results, 42 - min(exponent + 1, 0), 0, steps=(8, 16) if exponent < 2 else (32, 64))
print_table("TANH", 0, segments)
