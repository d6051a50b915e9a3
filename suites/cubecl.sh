#!/usr/bin/env bash
# Runs cutape on cubecl-cuda's own tests, unmodified, with a process for each test.
#
#   suites/cubecl.sh build   DIR            with Rust: fetches cubecl and builds its tests into DIR
#   suites/cubecl.sh record  DIR [PATTERN]  on a GPU machine: records the tests into one trace, and lists those that pass
#   suites/cubecl.sh replay  DIR [PATTERN]  anywhere: replays those tests, in a random order
#   suites/cubecl.sh emulate DIR [PATTERN]  anywhere: emulates the tests, and lists cutape's findings
#
# PATTERN is an extended regular expression that selects tests. If DIR/expected exists, only the tests that it lists run.
# cubecl needs NVRTC on LD_LIBRARY_PATH, and CUDA's headers under CUDA_PATH. JOBS is the number of parallel tests.
# DIR holds another project's code and recordings of it, so keep it out of the repository.
# Set CUTAPE to use a command other than the `cutape` on PATH.
set -euo pipefail

VERSION=0.11.4
export JOBS=${JOBS:-$(nproc)}

# `fetch_crate NAME` unpacks one of cubecl's crates into the directory NAME.
fetch_crate() {
    cargo info --quiet --registry crates-io "$1@$VERSION" > /dev/null
    cp -r "$(ls -d "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$1-$VERSION" | head -1)" "$1"
}

build() {
    local crate patched_crates=(cubecl-{llvm,runtime,server})
    rm -rf sources && mkdir sources && cd sources
    fetch_crate cubecl-cuda
    printf '\n[patch.crates-io]\n' >> cubecl-cuda/Cargo.toml
    for crate in "${patched_crates[@]}"; do
        fetch_crate "$crate"
        echo "$crate = { path = \"../$crate\" }" >> cubecl-cuda/Cargo.toml
    done
    # The `cpp` backend does not call LLVM, so its download is removed and its functions become stubs that trap.
    sed -i '/^\[build-dependencies/,/^$/d' cubecl-llvm/Cargo.toml
    echo 'fn main() {}' > cubecl-llvm/build.rs
    # Without the on-disk kernel cache, each run compiles its kernels.
    sed -i '/^default = \[/,/^]/ { /"persistence"/d }' cubecl-{runtime,server}/Cargo.toml
    cd cubecl-cuda
    CUDARC_CUDA_VERSION=13000 CARGO_TARGET_DIR=target CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0 \
        cargo rustc --lib --profile test --no-default-features --features std,cpp -- \
        -C link-arg=-Wl,--unresolved-symbols=ignore-all
    strip -o ../../tests "$(find target/debug -name 'cubecl_cuda-*' -type f -executable)"
    cd ../.. && rm -rf sources
    nm -Du tests | awk '$2 ~ /^(LLVM|cubecl_)/ { print "void " $2 "(void) { __builtin_trap(); }" }' | cc -shared -xc - -o llvm_stubs.so
}

# `run_test NAME PREFIX...` runs one test with PREFIX as a command prefix, and prints its result.
run_test() {
    if "${@:2}" ./tests --exact "$1" &> "logs/$1" < /dev/null; then echo "$1 pass"; else echo "$1 fail"; fi
}
export -f run_test

# `print_score LABEL PREFIX...` runs the selected tests, and prints their failures, a count and the time.
print_score() {
    local start=$SECONDS
    xargs -a names -P "$JOBS" -I NAME bash -c 'run_test "$@"' - NAME "${@:2}" > results
    sed -n 's/\(.*\) fail$/  \1 fails/p' results | sort
    echo "$1: $(grep -c ' pass$' results) of $(wc -l < names) in $((SECONDS - start)) s"
    ! grep -q ' fail$' results
}
export -f print_score

# A failing command would not replace an old trace, and some tests fail on a GPU.
record() {
    "$CUTAPE" record -o trace -- bash -c 'print_score recorded || true'
    sed -n 's/ pass$//p' results | sort > recorded
}

replay() {
    grep -xFf recorded names | shuf -o names
    "$CUTAPE" replay trace -- bash -c 'print_score replayed'
}

emulate() {
    local status=0
    print_score emulated "$CUTAPE" emulate -- || status=1
    (cd logs && grep -r '^cutape: ' | cut -c-250 | sort) || true
    return $status
}

case "${1-} $#" in
    "build 2" | record\ [23] | replay\ [23] | emulate\ [23]) ;;
    *) sed -n '2,/^set/s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
mkdir -p "$2" && cd "$2"
if [ "$1" != build ]; then
    CUTAPE=$(realpath "$(command -v "${CUTAPE:-cutape}")")
    export LD_PRELOAD=$PWD/llvm_stubs.so
    rm -rf logs && mkdir logs
    if [ -e expected ]; then cat expected; else ./tests --list | sed -n 's/: test$//p'; fi | grep -E "${3-}" > names
fi
"$1"
