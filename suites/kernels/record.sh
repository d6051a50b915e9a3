#!/usr/bin/env bash
# Records what a GPU computes for realistic and random kernels.  Usage: suites/kernels/record.sh OUT.zst SEED FILES [WITH]
# It needs a GPU of compute capability 9.0, nvcc, python3 and zstd. To compare, on any machine:
#   ANSWERS=OUT.zst cargo test -p cutape-ptx-exec --test exec whole_kernels
# WITH adds `calls` or `local` arrays to the random kernels.
# FILES is the number of source files, each with 20 random kernels. All kernels are built three ways: `plain`, `fast` (fast maths), and
# `loose`, which leaves every fusion to the assembler, as a compiler that does not fuse would.
set -euo pipefail
here=$(realpath "$(dirname "$0")") out=$(realpath "$1") scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$here/realistic.cu" .
for seed in $(seq "$2" $(($2 + $3 - 1))); do python3 "$here/floats.py" "$seed" 20 "${@:4}" > "random$seed.cu"; done
for source in *.cu; do
    echo "$source -o plain-${source%.cu}.ptx"
    echo "$source -o fast-${source%.cu}.ptx --use_fast_math"
    echo "$source -o loose-${source%.cu}.ptx -fmad=false"
done | xargs -L1 -P"$(nproc)" nvcc -std=c++17 -arch=sm_90 -ptx -w
sed -Ei 's/\b(mul|add|sub)\.rn\./\1./' loose-*.ptx
python3 -B "$here/../../crates/ptx-exec/tests/exec/gpu/record.py" answers none ./*.ptx
zstd -qf answers -o "$out"
