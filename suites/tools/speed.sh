#!/usr/bin/env bash
# Times the commands that read traces, on one of 5 million calls (570 MB). Needs GNU time.
set -euo pipefail
here=$(dirname "$0") cutape=${CUTAPE:-target/release/cutape} scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cc -O2 -o "$scratch/pipeline" "$here/pipeline.c" -ldl -lpthread
"$cutape" emulate -o "$scratch/trace" -- "$scratch/pipeline" "${1:-125000}"
wc -lc "$scratch"/trace/*.jsonl

time_command() {
    env time -f "%e s, %U + %S s of CPU, %M KB: ${*//$scratch\//}" "$cutape" "$@" > /dev/null
}
time_command show "$scratch/trace"
time_command show --check "$scratch/trace"
time_command show --color always "$scratch/trace"
time_command show --object mem#7 "$scratch/trace"
time_command stats "$scratch/trace"
time_command check "$scratch/trace"
time_command diff "$scratch/trace" "$scratch/trace"
time_command export --no-check --format perfetto "$scratch/trace"
