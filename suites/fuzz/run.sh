#!/usr/bin/env bash
# Coverage-guided fuzzing with libFuzzer, which needs a C++ compiler.  Usage: suites/fuzz/run.sh image|kernel|trace DIR SECONDS
# DIR keeps the corpus, to which any seeds may be added. Inputs that crash or hang go to DIR/found.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..") target=$1 host=x86_64-unknown-linux-gnu
mkdir -p "$2"/{corpus,found,trace/payloads} && cd "$2"

coverage=(level=4 inline-8bit-counters pc-table trace-compares)
RUSTFLAGS="-Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" cargo build --quiet --release \
    --manifest-path "$root/suites/fuzz/Cargo.toml" --target-dir "$root/target/fuzz" --target $host --bin "$target"

if [ "$target" = image ]; then
    cp "$root"/crates/ptx/tests/fixtures/*.{ptx,fatbin,cubin} "$root"/{tests/c,crates/ptx-exec/examples}/*.ptx corpus
    # One small kernel for each instruction form that the tests cover.
    template=$(grep -v '^//\|ld.global\|setp' "$root/crates/ptx-exec/tests/exec/gpu/form.ptx") number=0
    zstd -dc "$root/crates/ptx-exec/tests/exec/gpu/answers.zst" | LC_ALL=C grep -aoP 'form\t\K[ -~]+(?=\t)' | while read -r form; do
        echo "${template/FORM/"$form"}" > "corpus/form-$((++number))"
    done
    zstd -dc "$root/crates/ptx-exec/tests/exec/gpu/tensor.zst" |
        LC_ALL=C awk '/^\.version/ { file = "corpus/tensor-" ++count } file { print > file } /^}$/ { close(file); file = "" }'
    cat "$root"/crates/{ptx/src/syntax,ptx-exec/src/lower{,/*}}/*.rs | grep -oE '"[.%]?[a-z_][a-z0-9_:.]*"' | sort -u > dictionary
elif [ "$target" = kernel ]; then
    head -c 1024 /dev/urandom > corpus/random
    echo '"\xff"' > dictionary
else
    for file in "$root"/traces/*/*.jsonl; do
        sed -n 2,120p "$file" > "corpus/$(basename "${file%/*}")-${file##*/}"
    done
    for payload in "$root"/traces/*/payloads/*; do cp "$payload" trace/payloads; done
    cat "$root"/traces/*/*.jsonl | grep -oE '"[A-Za-z_][A-Za-z0-9_#]{1,50}"' | sort -u > dictionary
fi

# `check` never frees its model, so the work is done by short-lived children.
CUTAPE_FUZZ_DIRECTORY=$PWD/trace "$root/target/fuzz/$host/release/$target" corpus -dict=dictionary -max_len=20000 -timeout=10 \
    -fork=1 -ignore_crashes=1 -max_total_time="$3" -artifact_prefix=found/ 2>&1 | tee log | grep -E '^#|^INFO: exiting' || true
grep -q '^INFO: exiting' log || { tail log; exit 1; }
! ls found | grep -v '^slow-unit'
