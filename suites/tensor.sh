#!/usr/bin/env bash
# Runs the kernels in suites/tensor/ on one thread, compares their checksums with an H100's, and times them against scalar C.
# Usage: suites/tensor.sh [SPEED]    SPEED is the `speed` example of cutape-ptx-exec, built for release. Needs nvcc.
set -euo pipefail
here=$(dirname "$0") scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
speed=${1:-$here/../target/release/examples/speed}

nvcc -arch=sm_90a -ptx "$here/tensor/kernels.cu" -o "$scratch/kernels.ptx"
cc -O2 -march=native -fno-tree-vectorize "$here/tensor/scalar_product.c" -o "$scratch/scalar_product"
baseline=$("$scratch/scalar_product") TIMEFORMAT=%U
echo "Scalar C takes $baseline ms of CPU time."
while read -r name expected; do
    # Each kernel runs in its own process, whose CPU time does not depend on the machine's load.
    awk -v name="$name" '/\.entry/ { is_other = index($0, " " name "(") == 0 } !is_other' "$scratch/kernels.ptx" > "$scratch/kernel.ptx"
    seconds=$({ time "$speed" "$scratch/kernel.ptx" 262144 1 3 > "$scratch/result" 2>&1 || true; } 2>&1)
    grep -q "$expected" "$scratch/result" || { echo "$name must have checksum $expected: $(cat "$scratch/result")" && exit 1; }
    awk -v name="$name" -v seconds="$seconds" -v baseline="$baseline" 'BEGIN {
        milliseconds = seconds * 1000 / 3
        printf "%-22s has the checksum of the GPU: %4.0f ms, %.2f times C\n", name, milliseconds, milliseconds / baseline
        exit name == "matmul_mma_f16" && milliseconds > 3 * baseline
    }'
done < "$here/tensor/checksums.tsv"
