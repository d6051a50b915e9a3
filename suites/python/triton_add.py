"""A vector addition with Triton, which assembles a cubin with ptxas."""

import numpy as np
import triton
import triton.language as tl
from support.device_array import DeviceArray, activate_context


@triton.jit
def add_vectors(left: tl.tensor, right: tl.tensor, output: tl.tensor, count: int, BLOCK_SIZE: tl.constexpr) -> None:
    offsets = tl.program_id(axis=0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < count
    tl.store(output + offsets, tl.load(left + offsets, mask=mask) + tl.load(right + offsets, mask=mask), mask=mask)


activate_context()
left, right = np.random.default_rng(0).random((2, 100_003), dtype=np.float32)
arrays = [DeviceArray(values) for values in (left, right, np.zeros_like(left))]
add_vectors[(triton.cdiv(left.size, 1024),)](*arrays, left.size, BLOCK_SIZE=1024)
sums = arrays[2].download()
for array in arrays:
    array.free()
np.testing.assert_array_equal(sums, left + right)
print(f"Triton: {left.size} sums are correct")
