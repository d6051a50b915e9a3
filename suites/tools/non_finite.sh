#!/usr/bin/env bash
# Checks the search for NaNs and infinities on kernels that nvcc has compiled. Needs nvcc, cuBLAS and cuRAND.
# With `record` as its argument, the traces come from a GPU instead of the emulator.
set -euo pipefail
here=$(realpath "$(dirname "$0")") cutape=$(realpath "${CUTAPE:-target/debug/cutape}") scratch=$(mktemp -d)
wrapper=${1:-emulate}
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
nvcc -arch=sm_90 -o program "$here/non_finite.cu" -lcublas -lcurand

expect_output() {
    "$cutape" "$wrapper" --inputs -o trace -- ./program "$1" > /dev/null 2> stderr || { cat stderr; return 1; }
    "$cutape" show trace --check --allow leak --failed > shown 2>&1
    grep -qE "$2" shown || { echo "expected /$2/ for $1, in:"; cat shown; return 1; }
}
expect_output none 'no kernel or library call computed a NaN'
expect_output kernel 'kernel ops::root .* first to write a NaN: mem#[0-9]+\[37\] \(f32\)'
expect_output library 'cublasSgemm_v2 .* first to write an infinity'
echo "3 traces are as expected"
