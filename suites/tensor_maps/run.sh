#!/usr/bin/env bash
# Checks that the emulated tensor map functions return an H100's statuses for the seeded arguments of encode.c.
# Usage: suites/tensor_maps/run.sh [record]    With `record`, on a GPU, it regenerates the answers.
set -euo pipefail
here=$(dirname "$0") cutape=${CUTAPE:-cutape} scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cc -O1 -o "$scratch/encode" "$here/encode.c" -ldl
# The seed determines the arguments, so the answers keep only the statuses.
print_statuses() { "$@" "$scratch/encode" 2 20000 | sed 's/^kind=.* status=/status=/'; }
if [ "${1-}" = record ]; then
    print_statuses | gzip -9n > "$here/h100.gz"
else
    print_statuses "$cutape" emulate --allow leak -- | diff <(zcat "$here/h100.gz") -
    echo "tensor maps: all $(zcat "$here/h100.gz" | wc -l) answers"
fi
