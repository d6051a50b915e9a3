#!/usr/bin/env bash
# Records a GPU's answers to generated texture and surface cases, and compares the interpreter with them.
#
#   record.sh                   replaces answers.zst
#   record.sh SEED COUNT FILE   writes the answers to COUNT other cases to FILE
set -euo pipefail
here=$(dirname "$(realpath "$0")") scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

[ $# = 0 ] || export TEXTURE_CASES=$1,$2
TEXTURE_ANSWERS=$(realpath "${3:-$here/answers.zst}")
export TEXTURE_ANSWERS TEXTURE_CASES_PATH=$scratch/cases
cargo test -p cutape-ptx-exec --test exec texture::recorded::write_cases -- --ignored
python3 -B "$here/record.py" "$scratch/cases" "$scratch/answers"
zstd -19 -qf "$scratch/answers" -o "$TEXTURE_ANSWERS"
cargo test -p cutape-ptx-exec --test exec texture::recorded -- --nocapture
