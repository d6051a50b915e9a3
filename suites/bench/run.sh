#!/usr/bin/env bash
# Measures the cost of calls, and how it scales, in each mode.  Usage: suites/bench/run.sh [CALLCOST.c]
# On a GPU machine it also times the native driver, recording and Nsight Systems. Figures are medians of $ROUNDS rounds.
set -euo pipefail
here=$(dirname "$0") cutape=${CUTAPE:-cutape} rounds=${ROUNDS:-5} scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
nsys=$(command -v nsys || ls /opt/nvidia/nsight-compute/*/host/target-linux-x64/nsys 2> /dev/null | tail -1 || true)

modes=(record replay emulate) recorder=(emulate)
if nvidia-smi -L > /dev/null 2>&1; then modes=(bare ${nsys:+nsight} "${modes[@]}") recorder=(record); fi

run_in_mode() {
    case $1 in
        bare) "${@:2}" ;;
        nsight) "$nsys" profile -t cuda -s none --cpuctxsw=none --cuda-trace-all-apis=true -f true -o "$scratch/nsight" "${@:2}" ;;
        record) "$cutape" "${recorder[@]}" -o "$scratch/trace" -- "${@:2}" ;;
        replay) "$cutape" replay "$scratch/trace" -- "${@:2}" ;;
        emulate) "$cutape" emulate -- "${@:2}" ;;
    esac 2> /dev/null
}

# Reads lines of `MODE ROW VALUE`, and prints a table of medians.
print_medians() {
    sort -s -k3,3g | awk -v modes="${modes[*]}" '{ seen[$2, $1, count[$2, $1]++] = $3; rows[$2] }
        END { columns = split(modes, mode); printf "%-36s", ""; for (column = 1; column <= columns; column++) printf "%12s", mode[column]; print ""
              for (row in rows) { line = sprintf("%-36s", row)
                  for (column = 1; column <= columns; column++) line = line sprintf("%12s", seen[row, mode[column], int(count[row, mode[column]] / 2)])
                  print line | "sort" } }'
}

if [ $# -gt 0 ]; then
    cc -O2 -o "$scratch/callcost" "$1" -ldl -lpthread
    echo "Nanoseconds"
    for _ in $(seq "$rounds"); do
        for mode in "${modes[@]}"; do run_in_mode "$mode" "$scratch/callcost" | awk -v mode="$mode" '$3 == "ns" { print mode, $1, $2 }'; done
    done | print_medians
fi

if [ "${modes[0]}" = bare ] && python3 -c 'import torch' 2> /dev/null; then
    modes=(bare record)
    echo "Milliseconds a training step"
    for shape in 64:256 4096:2048; do
        for mode in "${modes[@]}"; do echo "$mode $shape $(run_in_mode "$mode" python3 "$here/train.py" "${shape%:*}" "${shape#*:}")"; done
    done | print_medians
fi

cc -O2 -o "$scratch/scale" "$here/scale.c" -ldl -lpthread
modes=(record replay emulate)
echo "Milliseconds"
for run in calls:{20000,200000} allocations:{5000,50000} streams:{300,3000} {stream_chain,graph_branches}:{1000,10000} \
    pointer_table:{100,1000} payload:{20000000,200000000} \
    {plain_copies,copies}:67108864 beside_a_long_kernel:{1,20000000}; do
    for mode in "${modes[@]}"; do
        # Only `emulate` executes kernels on the host.
        [[ $run == beside* && $mode != emulate ]] || echo "$mode $run $(run_in_mode "$mode" "$scratch/scale" "${run%:*}" "${run#*:}")"
    done
done | print_medians
