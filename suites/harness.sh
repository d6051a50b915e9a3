#!/usr/bin/env bash
# Tests `#[cutape::test]` from a crate outside the checkout, under `cargo test` and cargo-nextest, with the workspace's
# debug shim. Needs gdb, and the debug `cutape` that `cargo build` makes.
# Usage: harness.sh [DIRECTORY]   The crate is built in DIRECTORY, which is kept, or else in a temporary directory.
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=${1:-$(mktemp -d)}
[ $# -gt 0 ] || trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/user/{traces/scenarios,target/debug/build}
cd "$scratch/user"

cp -rp "$checkout"/suites/harness/{src,tests} .
cp -rp "$checkout"/harness/tests/{double.ptx,negate.cubin,statics.rs,support} tests
# In this copy, the example's tests expect the planted bugs to be fixed, and so fail.
sed 's/Bug::Fixed/Bug::Planted/' "$checkout/example/tests/planted_bugs.rs" > tests/planted_bugs.rs
cp -rT "$checkout/harness/traces/guide/negates_random_numbers" traces/scenarios/differs_from_its_recording
sed "s|CHECKOUT|$checkout|" "$checkout/suites/harness/Cargo.toml.in" > Cargo.toml
[ -e Cargo.lock ] || cp "$checkout/Cargo.lock" .
# With CUTAPE_WORKSPACE_SHIM, the harness preloads the newest shim in this directory, and builds no optimised one.
ln -sfn "$checkout/target/debug/build/cutape-shim" target/debug/build/cutape-shim
export CUTAPE_WORKSPACE_SHIM=1 CARGO_TARGET_DIR=$PWD/target CARGO_TERM_COLOR=never PATH=$checkout/target/debug:$PATH
export RUN_LOG=$PWD/runs.log RUST_BACKTRACE=0 INSTA_UPDATE=no
cargo test --quiet --no-run 2> build.log || { cat build.log && exit 1; }

failure_count=0
report_failure() {
    failure_count=$((failure_count + 1))
    printf 'FAILED at line %s, under %s: %s\n' "${BASH_LINENO[-3]}" "$runner" "$1" >&2
    sed 's/^/    | /' output.log | tail -n 30 >&2
}

# Runs the command `${@:2}` with its output in output.log. `$1` is `passes` or `fails`.
expect_status() {
    local result=passes
    "${@:2}" > output.log 2>&1 || result=fails
    [ "$result" = "$1" ] || report_failure "the command $result: ${*:2}"
}

# Checks that the last command's output matches each extended regular expression.
expect_output() {
    for pattern; do grep -Eq -- "$pattern" output.log || report_failure "no line matches: $pattern"; done
}

expect_no_output() {
    ! grep -Eq -- "$1" output.log || report_failure "a line matches: $1"
}

expect_true() {
    "$@" || report_failure "this is false: $*"
}

# Runs the tests of the file `$2` whose names contain `$3`, as `expect_status $1`, under any wrapper in `${@:4}`.
run_tests() {
    rm -f "$RUN_LOG"
    case $runner in
        cargo-test) expect_status "$1" "${@:4}" cargo test --quiet --test "$2" -- --show-output "$3" ;;
        nextest) expect_status "$1" "${@:4}" cargo nextest run --test "$2" --success-output final "$3" ;;
    esac
}

# Runs the command `cutape $1` that a failed test has printed, and keeps that test's output in test.log.
run_printed_command() {
    [ "$1" = export ] || cp output.log test.log
    expect_status passes sh -c "$(grep -Em1 "^ *cutape $1 " test.log || echo false)"
}

check_failure_traces() {
    rm -rf target/cutape tests/*.proptest-regressions proptest-regressions
    run_tests fails scenarios makes_a_nan
    run_printed_command show
    expect_output 'NaN.*\broot\b|\broot\b.*NaN'
    run_printed_command export
    expect_true test -s target/cutape/user.scenarios.makes_a_nan.html
    IS_FIXED=1 run_tests passes scenarios makes_a_nan
    expect_true test ! -e target/cutape

    run_tests fails scenarios fails_only_once
    expect_output 'passed when it was run again' CUTAPE_FAILURE_TRACE=first-run
    CUTAPE_FAILURE_TRACE=first-run run_tests fails scenarios fails_only_once
    expect_output 'cutape show'
    expect_true test "$(wc -l < "$RUN_LOG")" = 1
    CUTAPE_FAILURE_TRACE=off run_tests fails scenarios fails_only_once
    expect_true test ! -e target/cutape

    run_tests fails scenarios aborts
    expect_output SIGABRT 'cuDeviceGet.*INVALID_DEVICE'
    run_printed_command show
    expect_output 'cuMemAllocAsync.*77'
    run_tests fails scenarios launches_an_oversized_block
    expect_output 'cuLaunchKernel \(call [0-9]+\) returned CUDA_ERROR_INVALID_VALUE.*2048'
}

check_planted_bugs() {
    run_tests fails planted_bugs off_by_one
    expect_output 'Fail\(.*, 257\)'
    run_printed_command show
    expect_output 'cuMemcpyHtoDAsync.*mem#1\+1024.*size=0'
    expect_true test "$(grep -c cuMemAllocAsync output.log)" = 1
    run_tests fails planted_bugs leak_on_an_error_path
    expect_output 'cuMemsetD8_v2, returns CUDA_ERROR_UNKNOWN'
    run_printed_command show
    expect_output "^ *$(grep -Eom1 'cuMemAlloc_v2 \(call [0-9]+' test.log | grep -Eo '[0-9]+$') .*cuMemAlloc" 'leak'
    run_tests fails planted_bugs redundant_upload
    expect_output '\+ *cuMemcpyHtoDAsync\(dst=mem#4'
    run_printed_command show
    expect_true test "$(grep -c cuMemcpyHtoDAsync output.log)" = 6
}

check_statics() {
    run_tests passes statics ''
    # The second run starts with the seed that the first has saved.
    for _ in 1 2; do
        run_tests fails scenarios overruns_with_a_static_context
        expect_output 'minimal failing input: n = 1001$' 'the trace of the shrunk case'
        run_printed_command show
        call_numbers=$(grep -Eo 'out-of-bounds.*\(call [0-9]+' test.log | grep -Eo '[0-9]+$' | sort -u | xargs)
        expect_output "^ *$call_numbers .*cuLaunchKernel" out-of-bounds
        expect_no_output 'leak'
        expect_true test "$(grep -Ec '^ *[0-9]+ .*cuLaunchKernel' output.log)" = 1
    done
    run_tests fails scenarios depends_on_earlier_cases
    expect_output 'does not fail in the same way when it runs alone'
}

check_unused_options() {
    run_tests fails scenarios injects_into_the_wrong_function
    expect_output 'call 1 of cuMemAlloc never fired' 'cuMemAllocAsync \(1 call\)'
    run_tests passes scenarios allows_too_much
    expect_output '`allow = "race:misspelled"` matched no finding in test allows_too_much'
}

check_wrapper_options() {
    run_tests passes scenarios wrapped::
    run_tests passes scenarios wrapped:: cutape emulate --memory 1MiB --device t4 --gpus 2 --
    expect_output 'the test has 2 x .*T4 with 1048576 bytes' 'the case has 4 x .*T4 with 1048576 bytes' \
        'test wrapped::sets_its_memory sets its own machine, so it ignores --memory$'
    run_tests passes scenarios wrapped::prints cutape emulate --trace "$checkout/traces/example" --
    expect_output 'the test has 1 x NVIDIA H200'
    run_tests fails scenarios wrapped::doubles cutape emulate --fail cuLaunchKernel --
    expect_output CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
    expect_no_output 'never fired'
    # Only one of the processes calls the first function, and none calls the second.
    run_tests passes scenarios wrapped:: cutape emulate --fail cuMemFree:2 --
    run_tests fails scenarios wrapped::doubles cutape emulate --fail cuMemAlloc --
    expect_output 'cuMemAlloc.*never' cuMemAllocAsync
    run_tests fails scenarios wrapped::doubles cutape emulate --budget 3 --
    expect_output 'hang:' 'cutape show --check --budget 3 '

    rm -rf trace
    run_tests passes scenarios wrapped::doubles cutape emulate -o trace --live='cuLaunch*' --without MEMORY_POOLS_SUPPORTED --
    expect_output 'cuLaunchKernel.*double'
    expect_status passes cutape show trace
    expect_output 'cuMemAlloc_v2' 'cuLaunchKernel.*double'

    run_tests fails scenarios wrapped::frees_twice cutape emulate --deny warnings --findings findings.jsonl --
    expect_true test "$(grep -c '"double-free"' findings.jsonl)" = 1
    run_tests passes scenarios wrapped::frees_twice cutape emulate --deny warnings --allow double-free --
    run_tests passes scenarios leaks_memory cutape emulate --allow leak --
    expect_no_output 'matched no'
    run_tests fails scenarios leaks_memory cutape emulate --backtrace --findings findings.jsonl --
    expect_true grep -q '"kind":"leak"' findings.jsonl
    expect_output 'is at tests/scenarios.rs'
    run_tests passes scenarios wrapped::doubles cutape replay "$checkout/traces/example" --
    expect_output 'ignores the trace of `cutape replay`'
}

check_composition() {
    run_tests passes composition ''
    expect_output '15 passed'
    expect_true test "$(sort -u "$RUN_LOG" | wc -l) $(wc -l < "$RUN_LOG")" = '15 15'
    run_tests fails scenarios leaks_behind_a_panic
    expect_output 'leak: mem#1 \(9 bytes\)'
    CUTAPE_IN_PROCESS=1 run_tests passes composition before_tokio
    CUTAPE_IN_PROCESS=1 run_tests fails scenarios leaks_memory
    expect_output 'leak: mem#1 \(5 bytes\)'
}

check_comparison() {
    run_tests fails scenarios differs_from_its_recording
    expect_output 'the first two comparisons passed' 'differs from the recording in 1 of 3 values' 'index 1: recorded -0'
}

# cargo-nextest runs no doctests, and a debugger starts the executable itself.
check_doctests_and_debugger() {
    rm -f "$RUN_LOG"
    expect_status passes cargo test --doc
    expect_true test "$(sort "$RUN_LOG" | xargs)" = 'merged doctest standalone doctest'
    executable=$(cargo test --test scenarios --no-run 2>&1 | sed -n 's/.*Executable.*(\(.*\))/\1/p')
    for switch in 1 ''; do
        CUTAPE_IN_PROCESS=$switch IS_FIXED=1 expect_status passes gdb -batch -nx -ex 'break run_pipeline' -ex run \
            -ex backtrace -ex continue --args "$executable" makes_a_nan
        expect_output 'hit Breakpoint 1, .*run_pipeline' '1 passed'
    done
    CUTAPE_IN_PROCESS=1 expect_status fails "$executable" wrapped::
    expect_output 'only a single test can run in-process'
}

for runner in cargo-test nextest; do
    for check in ${CHECKS:-failure_traces planted_bugs statics unused_options wrapper_options composition comparison}; do
        echo "== $check, under $runner"
        "check_$check"
    done
done
runner=cargo-test
echo "== doctests and gdb"
check_doctests_and_debugger
[ "$failure_count" = 0 ] || { echo "harness.sh: $failure_count checks failed" >&2 && exit 1; }
