#!/usr/bin/env bash
# On a GPU machine: writes the probe's output with NVIDIA's runtime, and a recording of it, to this directory.
# Usage: record.sh PATH/libcudart.so.MAJOR
set -euo pipefail
runtime=$(realpath -s "$1") major=${1##*.}
cd "$(dirname "$0")"
trap 'rm -f probe$major' EXIT
cc -DMAJOR="$major" probe.c -o "probe$major" "$runtime" -Wl,-rpath,"$(dirname "$runtime")" -lcuda -lpthread
"./probe$major" names errors start_up devices contexts memory copies symbols launching strangers streams graphs \
    built_graphs managed > "answers$major.txt"
"${CUTAPE:-cutape}" record -o "trace$major" -- "./probe$major" program managed > "recorded$major.txt"
