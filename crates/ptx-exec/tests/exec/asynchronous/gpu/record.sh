#!/bin/sh
# Usage: record.sh [SEED [OUTPUT]]    It needs a GPU of compute capability 9.0, nvcc, python3 and zstd.
set -eu
here=$(dirname "$0") work=$(mktemp -d)
nvcc -arch=sm_90a -ptx "$here/programs.cu" -o "$work/programs.ptx"
python3 -B "$here/record.py" "$work/answers" "${1-1}" "$work/programs.ptx"
zstd -19 -f "$work/answers" -o "${2-$here/answers.zst}"
rm -r "$work"
