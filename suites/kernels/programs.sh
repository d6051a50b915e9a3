#!/usr/bin/env bash
# Checks that each program here that has a GPU's output prints the same under `emulate`, with no finding. Needs nvcc.
set -euo pipefail
here=$(dirname "$0") cutape=${CUTAPE:-cutape} scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for answers in "$here"/*.h?00; do
    "$cutape" emulate -- nvcc -arch=sm_90 -rdc=true -o "$scratch/program" "${answers%.*}.cu" -lcuda
    "$cutape" emulate --deny warnings -- "$scratch/program" 1 | diff "$answers" -
    echo "$(basename "${answers%.*}"): all $(wc -l < "$answers") answers"
done
