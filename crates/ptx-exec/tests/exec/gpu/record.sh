#!/bin/sh
# Records answers.zst and tensor.zst. It needs a GPU of compute capability 9.0, nvcc, zstd, and python3 with NumPy.
set -eu
cd "$(dirname "$0")"
work=$(mktemp -d)
nvcc -arch=sm_90 -ptx programs.cu -o "$work/optimised.ptx"
# Unoptimised code, without the debug information that names local paths.
nvcc -arch=sm_90 -ptx -G programs.cu -o "$work/debug.ptx"
sed -Ei '/^\s*\.section/,$d; /^\s*\.(loc|file)\s/d; s/, debug//' "$work/debug.ptx"
python3 -B record.py "$work/answers" 32 "$work/optimised.ptx" "$work/debug.ptx"
zstd -19 -f "$work/answers" -o answers.zst
python3 -B record_tensor.py "$work/tensor" 3
zstd -19 -f "$work/tensor" -o tensor.zst
rm -r "$work"
