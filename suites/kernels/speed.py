"""Compares the speed of the executor with scalar C, on cores 2 and 3 if they exist.  Usage: speed.py SPEED KERNELS

SPEED is the `speed` example of cutape-ptx-exec, built for release. KERNELS is a directory with common.ptx and native.c.
"""
import os
import subprocess
import sys
import tempfile
from statistics import geometric_mean, median

ROUND_COUNT, SIZE = 3, "1048576"
speed_example, kernel_directory = sys.argv[1:]
first_core, second_core = sorted(os.sched_getaffinity(0))[:4][-2:]


def measure_kernels(cores: str, *command: str, **environment: str) -> dict[str, float]:
    """Runs `command` pinned to `cores`, and returns the milliseconds that it prints for each kernel."""
    text = subprocess.check_output(["taskset", "-c", cores, *command], stderr=subprocess.STDOUT, env=os.environ | environment, text=True)
    rows = [line.split() for line in text.splitlines()]
    return {row[0]: float(row[row.index("ms") - 1]) for row in rows if "ms" in row}


with tempfile.TemporaryDirectory() as scratch:
    subprocess.check_call(["gcc", "-O2", "-mfma", "-fno-tree-vectorize", f"{kernel_directory}/native.c", "-o", f"{scratch}/c", "-lm"])
    executor_command = speed_example, f"{kernel_directory}/common.ptx", SIZE
    rounds = [
        [
            measure_kernels(f"{first_core}", f"{scratch}/c", SIZE),
            measure_kernels(f"{first_core}", *executor_command, "1", "3"),
            measure_kernels(f"{first_core}", *executor_command, "1", "3", CUTAPE_SIMD="avx2"),
            measure_kernels(f"{first_core},{second_core}", *executor_command, "2", "3"),
        ]
        for _ in range(ROUND_COUNT)
    ]
table = {name: [median(round_times[name] for round_times in column) for column in zip(*rounds)] for name in rounds[0][0]}
print("| Kernel | C, ms | One thread, ms | With AVX2, ms | Two threads, ms |")
for name, row in table.items():
    print(f"| `{name}` |", *(f"{time:.3g} |" for time in row))
c_ms, one_thread_ms, avx2_ms, two_threads_ms = map(geometric_mean, zip(*table.values()))
print(f"one thread {one_thread_ms / c_ms:.2f} times C, with AVX2 {avx2_ms / c_ms:.2f}; two threads {one_thread_ms / two_threads_ms:.2f} times as fast")
