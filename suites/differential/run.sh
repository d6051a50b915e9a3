#!/usr/bin/env bash
# Compares the model with h200.gz, which is `differential 900 1 | cut -f 2 | gzip` from a real GPU.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo build --quiet --bin cutape --example differential
target/debug/cutape emulate -- target/debug/examples/differential 900 1 2> target/differential.log |
    paste - <(gzip -dc suites/differential/h200.gz) |
    awk -F '\t' '$2 != $3 && wrong++ < 10 { print $1 ": the GPU gave" $3 ", and the model" $2 }
        END { print "random calls: " NR - wrong " of " NR " steps agree"; exit wrong > 0 }'
