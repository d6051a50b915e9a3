#!/usr/bin/env bash
# Checks that driver.c and runtime.cu print what they printed on an H200, and that opengl.c passes. Each is emulated,
# and then replayed from the emulator's trace. It needs nvcc and an EGL.
# Usage: suites/textures/run.sh [record]    With `record`, on a GPU, it first regenerates the answers.
set -euo pipefail
here=$(dirname "$0") cutape=${CUTAPE:-cutape} scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cc -O1 -o "$scratch/driver" "$here/driver.c" -ldl
cc -O1 -o "$scratch/opengl" "$here/opengl.c" -ldl
nvcc -w -arch=sm_90 -o "$scratch/runtime" "$here/runtime.cu"
for name in driver runtime opengl; do
    program=$scratch/$name answers=$here/$name.h200
    if [ $name = opengl ]; then
        answers=/dev/null
    elif [ "${1-}" = record ]; then
        "$program" > "$answers"
    fi
    for mode in "emulate -o $program.trace" "replay $program.trace"; do
        # The programs leak, which produces warnings.
        $cutape $mode -- "$program" 2> "$scratch/findings" | diff "$answers" - || { cat "$scratch/findings" && exit 1; }
    done
    echo "textures: $name, emulated and replayed"
done
