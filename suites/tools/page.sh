#!/usr/bin/env bash
# Tests the exported page in headless Chromium. Needs Node.js 26, and `chromium` on PATH or in CHROMIUM.
# With a path as its argument, it also saves the screenshot for the docs there.
set -euo pipefail
here=$(realpath "$(dirname "$0")") cutape=$(realpath "${CUTAPE:-target/debug/cutape}") scratch=$(mktemp -d)
picture=${1:+$(realpath "$1")}
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$here"/{page.test.mjs,pipeline.c} .
npm install --silent --no-save --prefix . playwright-core@1
cc -g -o pipeline pipeline.c -ldl -lpthread

"$cutape" emulate --backtrace -o traces/pipeline -- ./pipeline 6 racy 2> /dev/null || [ $? = 86 ]
"$cutape" export traces/pipeline -o small.html
"$cutape" emulate -o large -- ./pipeline 2500
"$cutape" export large --no-check -o large.html

# This trace has no finding, a C++ kernel name, and a call that fails at exit as those of NVIDIA's libraries do.
"$cutape" emulate -o correct -- ./pipeline 6
late_call='{"call":"cuCtxSynchronize","thread":1,"status":"CUDA_ERROR_DEINITIALIZED"}'
sed -i "s|\"kernel\":\"add_bias|\"kernel\":\"_ZN12_GLOBAL__N_13addIfEEvPT_|; s|^{\"end\".*|$late_call\n&|" correct/process-1.jsonl
"$cutape" export correct -o correct.html

# This trace has markup and script in a kernel name, a device name and a file name, and a process with no call.
mkdir hostile
markup='</script><img src=x onerror=document.body.remove()><!--'
sed "s|add_bias|$markup|g; s|NVIDIA H200|$markup|" traces/pipeline/process-1.jsonl > 'hostile/<img src=x>.jsonl'
head -1 traces/pipeline/process-1.jsonl > 'hostile/with no call at all.jsonl'
"$cutape" export hostile --no-check -o hostile.html

CHROMIUM=${CHROMIUM:-$(command -v chromium)} PICTURE=$picture node --test page.test.mjs
