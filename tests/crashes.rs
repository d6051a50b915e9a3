//! Tests that the trace of a killed process contains every call that had returned.

use cutape_trace::{EndStatus, Process, Trace};

use crate::support::{BUILD_DIRECTORY, Fixture, run_command};

#[test]
fn killed_multithreaded_processes_log_every_returned_call() {
    let fixture = Fixture::new();
    let stdout = run_command(fixture.create_record_command().arg(BUILD_DIRECTORY.join("crashes")).arg("200"))
        .expect_success();
    let (trace, mut total_count) = (Trace::open(&fixture.get_path("trace")).unwrap(), 0);
    assert_eq!(trace.open_processes().count(), 200);
    for (process, line) in trace.open_processes().zip(stdout.lines()) {
        let Process { mut calls, .. } = process.unwrap();
        let logged_calls: Vec<_> = calls.by_ref().map(|line| line.unwrap().1).collect();
        for (function, returned_count) in
            ["cuMemsetD32Async", "cuCtxGetCurrent"].into_iter().zip(line.split(' '))
        {
            let logged_count: u64 = logged_calls
                .iter()
                .filter(|call| call.function.name == function)
                .map(|call| call.repeat_count)
                .sum();
            // Each of the four threads may have been killed after its call was logged but before it returned.
            assert!(
                (0..=4).contains(&logged_count.wrapping_sub(returned_count.parse().unwrap())),
                "{logged_count} of {returned_count} {function}"
            );
            total_count += logged_count;
        }
        assert_eq!(calls.ending, EndStatus::Incomplete);
    }
    assert!(total_count > 2000);
}
