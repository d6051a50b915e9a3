#!/bin/sh
# Records answers.zst. It needs a GPU of compute capability 9.0, python3 and zstd.
set -eu
cd "$(dirname "$0")"
answers=$(mktemp)
python3 -B record.py "$answers" 2 25 edge
zstd -19 -f --rm "$answers" -o answers.zst
