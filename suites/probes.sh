#!/usr/bin/env bash
# Checks the shim and the device model against a real driver's answers.  Usage: suites/probes.sh PROBES
# PROBES has driver/exports.txt, driver/proc_address.tsv, conformance/, hazards/, clients/ and kernels/.
set -euo pipefail
probes=$(realpath "$1") cutape=${CUTAPE:-cutape} scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

nm -D --defined-only "$("$cutape" shim-path)" | awk '{ print $3 }' > "$scratch/exports"
if grep -vxFf "$scratch/exports" "$probes/driver/exports.txt"; then echo "those are not exported" && exit 1; fi
echo "exports: all $(wc -l < "$probes/driver/exports.txt") of the driver's"

cat > "$scratch/addresses.c" <<'C'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int main(void) {
    int (*get)() = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"), version;
    for (char name[99]; scanf("%98s %d %*s %*s", name, &version) == 2; puts("")) {
        printf("%s\t%d", name, version);
        for (long flags = 1; flags <= 2; flags++) {
            void *function = NULL;
            Dl_info info;
            get(name, &function, version, flags, NULL);
            printf("\t%s", function && dladdr(function, &info) ? info.dli_sname : "-");
        }
    }
}
C
cc -o "$scratch/addresses" "$scratch/addresses.c" -ldl
tail -n +2 "$probes/driver/proc_address.tsv" > "$scratch/expected"
"$cutape" emulate -- "$scratch/addresses" < "$scratch/expected" | diff "$scratch/expected" -
echo "cuGetProcAddress: all $(wc -l < "$scratch/expected") rows"

for probe in driver_cases gl_cases; do
    cc -O1 -o "$scratch/$probe" "$probes/conformance/$probe.c" -ldl -lpthread
    # The cases misuse the driver on purpose, which produces warnings.
    "$cutape" emulate -- "$scratch/$probe" > "$scratch/answers" 2> "$scratch/findings" || { cat "$scratch/findings" && exit 1; }
    echo -n "$probe: "
    bash "$probes/conformance/score" "$probes/conformance/$probe.expected" < "$scratch/answers"
done

cc -O1 -o "$scratch/curand_cases" "$probes/conformance/curand_cases.c" -ldl -lm
# The probe also uses two unsupported features: NVIDIA's scrambled tables, and the dynamic ordering.
"$cutape" emulate -- "$scratch/curand_cases" device 1234 > "$scratch/answers" 2> "$scratch/findings" || true
if grep 'error:' "$scratch/findings" | grep -Ev 'scrambled Sobol|dynamic ordering'; then exit 1; fi
echo -n "curand_cases: "
bash "$probes/conformance/score" "$probes/conformance/curand_cases.expected" < "$scratch/answers"
"$(dirname "$0")/libraries/run.sh" check

cc -O1 -o "$scratch/hazards" "$probes/hazards/hazards.c" -ldl
for case in $("$scratch/hazards"); do
    "$cutape" emulate --deny warnings -- "$scratch/hazards" "$case" good 2>&1 | diff /dev/null -
    "$cutape" emulate --deny warnings -- "$scratch/hazards" "$case" bad 2> "$scratch/findings" && exit 1
    echo "$case: $(grep -m1 -Eo '(error|warning): [a-z-]+' "$scratch/findings")"
done

cargo run --quiet -p cutape-ptx-exec --example runnable -- "$probes"/clients/ptx-{forms,directives}.tsv
cc -O2 -o "$scratch/run_kernels" "$probes/kernels/run_kernels.c" -ldl
"$cutape" emulate -- "$scratch/run_kernels" "$probes/kernels/common.ptx" 1048576 2> /dev/null | diff "$probes/kernels/common.expected" -
echo "kernels: all $(wc -l < "$probes/kernels/common.expected")"
