#!/usr/bin/env bash
# Compares the PTX validator with the ptxas on PATH, which must be that of CUDA 13.0. Takes about a minute.
# Usage: suites/ptxas/run.sh [--seed N] [--scale N] [--opcodes REGEX] [--differences FILE] [--sample FILE]
# Compress the file of `--sample` with zstd to replace crates/ptx/tests/fixtures/verdicts.tsv.zst.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
cargo build --quiet --manifest-path "$root/Cargo.toml" -p cutape-ptx --example validate
python3 -B "$root/suites/ptxas/compare.py" --validator "${CARGO_TARGET_DIR:-$root/target}/debug/examples/validate" "$@"
