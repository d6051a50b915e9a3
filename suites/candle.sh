#!/usr/bin/env bash
# Runs cutape on candle-core's own GPU tests, unmodified.
#
#   suites/candle.sh build   DIR   with Rust, and nvcc under CUDA_HOME: fetches candle and builds its tests into DIR
#   suites/candle.sh kernel  DIR   with the same, in a minute: builds one quantised source as candle does, and emulates it
#   suites/candle.sh record  DIR   on a GPU machine: runs them natively and recorded, and compares
#   suites/candle.sh replay  DIR   anywhere: replays them alone, together and on eight threads
#   suites/candle.sh emulate DIR   anywhere: emulates them, and lists cutape's findings
#
# DIR holds another project's code and recordings of it, so keep it out of the repository.
# Set CUTAPE to use a command other than the `cutape` on PATH, and INPUTS=1 to record uploads too.
set -euo pipefail

VERSION=0.11.1
BINARIES=({bilinear,conv,grad,layout,matmul,pool,quantized,tensor}_tests)
FILTERS=(_gpu cuda)

# `fetch_crate NAME DIRECTORY` unpacks one of candle's crates.
fetch_crate() {
    cargo new --quiet --vcs none --name fetch "$2.fetch"
    (cd "$2.fetch" && cargo add --quiet "$1@=$VERSION" && cargo vendor --quiet > /dev/null)
    mv "$2.fetch/vendor/$1" "$2" && rm -rf "$2.fetch"
}

# Under the wrapper, the build script gets the architecture from `nvidia-smi`, and nvcc keeps the quantised kernels' PTX.
run_cargo() { PATH=$CUDA_HOME/bin:$PATH CARGO_TARGET_DIR=target CARGO_PROFILE_DEV_DEBUG=0 "$CUTAPE" emulate -- cargo "$@"; }

# Removes the other sources from the build script, and quantises a ramp whose scale is 1.
kernel() {
    rm -rf kernels && fetch_crate candle-kernels kernels && cd kernels
    find src -maxdepth 1 -name '*.cu' ! -name fill.cu -delete
    sed -i -E '/^ +"src\/.*\.cu",$/ { /mmq_quantize/!d }' build.rs
    : > src/lib.rs
    cat > src/main.rs << 'END'
use {candle_kernels as _, std::ptr::null};
unsafe extern "C" {
    fn cudaMallocManaged(pointer: *mut *mut u8, size: usize, flags: u32) -> i32;
    fn cudaDeviceSynchronize() -> i32;
    fn launch_mmq_quantize_q8_1_D4(x: *const u8, ids: *const i32, y: *mut u8, type_x: i32, ne00: i64, s01: i64, s02: i64,
        s03: i64, ne0: i64, ne1: i64, ne2: i64, ne3: i64, stream: *const u8);
}
#[repr(C)]
struct Block([f32; 4], [i8; 128]);
fn main() {
    let expected: Vec<i8> = (0..512).map(|index| (127 - index % 32 * 7) as i8).collect();
    unsafe {
        let [mut input, mut output] = [std::ptr::null_mut(); 2];
        assert_eq!([&mut input, &mut output].map(|pointer| cudaMallocManaged(pointer, 2048, 1)), [0, 0]);
        expected.iter().enumerate().for_each(|(index, value)| input.cast::<f32>().add(index).write(f32::from(*value)));
        launch_mmq_quantize_q8_1_D4(input, null(), output, 0, 512, 512, 512, 512, 512, 1, 1, 1, null());
        assert_eq!(cudaDeviceSynchronize(), 0);
        for (block, expected) in output.cast::<[Block; 4]>().read().iter().zip(expected.chunks(128)) {
            assert_eq!((block.0, &block.1[..]), ([1.0; 4], expected));
        }
    }
    println!("quantize_mmq_q8_1 ran from its PTX");
}
END
    sed -i -e 's/^autobins = false/autobins = true/' Cargo.toml
    CUTAPE_ALLOW=leak run_cargo run --quiet
}

build() {
    local scratch binary
    scratch=$(mktemp -d)
    fetch_crate candle-core "$scratch/candle"
    (cd "$scratch/candle" && run_cargo test --no-run --features cuda "${BINARIES[@]/#/--test=}")
    for binary in "${BINARIES[@]}"; do
        strip -o "$binary" "$(find "$scratch/candle/target/debug/build/candle-core" -name "$binary-*" -type f -executable)"
    done
    rm -rf "$scratch"
}

# Each line of `names` is a binary and a test. `run_one_test BINARY TEST PREFIX...` and
# `run_binary BINARY THREADS PREFIX...` run tests with PREFIX as a command prefix.
run_one_test() { "${@:3}" "./$1" --exact "$2"; }
run_binary() { "${@:3}" "./$1" --test-threads "$2" "${FILTERS[@]}"; }
run_recorded() { "$CUTAPE" record ${INPUTS:+--inputs} -o "$@"; }

# Runs `$1 BINARY TEST` for each test, and prints the results.
for_each_test() {
    local binary name
    while read -r binary name; do
        echo "== $binary::$name" >> log
        if "$1" "$binary" "$name" &>> log < /dev/null; then echo "$binary::$name pass"; else echo "$binary::$name fail"; fi
    done < names
}

# Runs `$1 BINARY THREADS` for each binary, and prints its tests' results. A failing exit status from cutape counts too.
for_each_binary() {
    local binary status
    for binary in "${BINARIES[@]}"; do
        "$1" "$binary" "$2" > output 2>> log && status=0 || status=$?
        tee -a log < output | awk -v binary="$binary" -v status="$status" '
            $1 == "test" && $3 == "..." { print binary "::" $2, $4 == "ok" ? "pass" : "fail"; failed += $4 != "ok" }
            END { if (status && !failed) print binary, "exits with " status }'
    done
}

# Runs the command given, and prints its failures, a count and the time. Fails if there are any.
print_score() {
    local start=$EPOCHREALTIME
    "${@:2}" > results
    awk -v what="$1" -v start="$start" -v end="$EPOCHREALTIME" -v total="$(wc -l < names)" '
        $2 == "pass" { passed++; next } { print "  " $0 }
        END { printf "%s: %d of %d in %.2f s\n", what, passed, total, end - start; exit passed != total || NR != total }' results
}

record() {
    record_alone() { run_one_test "$1" "$2" run_recorded "each/$1.$2" --; }
    record_together() { run_binary "$1" "$2" run_recorded "together/$1" --; }
    print_score "bare, warming the driver's cache" for_each_binary run_binary 8
    print_score "bare, a process a binary" for_each_binary run_binary 1
    print_score "recorded, a process a binary" for_each_binary record_together 1
    print_score "bare, a process a test" for_each_test run_one_test
    print_score "recorded, a process a test" for_each_test record_alone
}

replay() {
    local status=0
    replay_alone() { run_one_test "$1" "$2" "$CUTAPE" replay "each/$1.$2" --; }
    replay_apart() { run_one_test "$1" "$2" "$CUTAPE" replay "together/$1" --; }
    replay_together() { run_binary "$1" "$2" "$CUTAPE" replay "together/$1" --; }
    print_score "recorded and replayed a process a test" for_each_test replay_alone || status=1
    print_score "recorded and replayed a process a binary" for_each_binary replay_together 1 || status=1
    print_score "recorded together, replayed alone" for_each_test replay_apart || status=1
    print_score "recorded on one thread, replayed on eight" for_each_binary replay_together 8 || status=1
    return $status
}

emulate() {
    emulate_alone() { run_one_test "$1" "$2" "$CUTAPE" emulate --; }
    local status=0
    print_score "emulated" for_each_test emulate_alone || status=1
    grep -o 'cutape: .*' log | sed -E 's/ \(call [0-9]+\)//g' | sort | uniq -c || true
    return $status
}

case "${1-} $#" in
    "build 2" | "kernel 2" | "record 2" | "replay 2" | "emulate 2") ;;
    *) sed -n '2,/^set/s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
CUTAPE=$(realpath "$(command -v "${CUTAPE:-cutape}")")
mkdir -p "$2" && cd "$2" && : > log
[[ $1 =~ build|kernel ]] || for binary in "${BINARIES[@]}"; do
    "$CUTAPE" emulate -- "./$binary" --list "${FILTERS[@]}" | sed -n "s/\(.*\): test$/$binary \1/p"
done > names
"$1"
