#!/usr/bin/env bash
# Compares cuRAND and cuBLAS under `emulate` with an H200's results.
#
#   suites/libraries/run.sh check   anywhere: lists the cases that differ, and fails unless they are those of differences.txt
#   suites/libraries/run.sh ask     on a GPU machine: regenerates the results, for the cases that the scripts print
set -euo pipefail
here=$(dirname "$(realpath "$0")") scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cc -O1 -o "$scratch/calls" "$here/calls.c" -ldl -lm

case ${1-} in
    ask)
        "$here/cublas.sh" | "$scratch/calls" | gzip -9n > "$here/cublas.h200.gz"
        { "$here/curand.sh" device 11 30 101 121 141 161 201 203 && "$here/curand.sh" device 12 6 142; } |
            "$scratch/calls" | gzip -9n > "$here/curand.h200.gz"
        ;;
    check)
        for library in curand cublas; do
            gzip -dc "$here/$library.h200.gz" > "$scratch/gpu"
            # Some cases fault on purpose, which fails the run.
            "${CUTAPE:-cutape}" emulate -- "$scratch/calls" < "$scratch/gpu" > "$scratch/emulated" 2> /dev/null || true
            cut -f2 "$scratch/emulated" | paste "$scratch/gpu" - | awk -F'\t' -v library=$library '$2 != $3 { print } { same += $2 == $3 }
                END { print library ": " same " of " NR " cases agree" > "/dev/stderr" }'
        done | diff <(grep -v '^#' "$here/differences.txt") -
        ;;
    *) sed -n '2,/^set/s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
