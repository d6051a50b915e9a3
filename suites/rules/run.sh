#!/usr/bin/env bash
# Checks that each program here, emulated and replayed, prints its answers file: its output on the GPU in that file's extension.
# Usage: suites/rules/run.sh [record]    With `record`, on a GPU, it regenerates the answers and the recordings.
set -euo pipefail
here=$(dirname "$0") cutape=${CUTAPE:-cutape} scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for source in "$here"/*.c; do
    name=$(basename "$source" .c)
    program=$scratch/$name answers=$(find "$here" -name "$name.h?00") trace=$here/../../traces/$name
    cc -O1 -o "$program" "$source" -ldl
    if [ "${1-}" = record ]; then
        "$program" > "$answers"
        "$cutape" record --inputs -o "$trace" -- "$program" | diff "$answers" -
        continue
    fi
    for mode in emulate "replay $trace"; do
        # The programs misuse the driver on purpose, which produces warnings.
        $cutape $mode -- "$program" 2> "$scratch/findings" | diff "$answers" - || { cat "$scratch/findings" && exit 1; }
    done
    echo "$name: all $(wc -l < "$answers") answers, emulated and replayed"
done
