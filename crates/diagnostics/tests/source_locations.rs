//! Source locations have the same text as in the standard library's backtraces.

use std::backtrace::Backtrace;

use cutape_diagnostics::{environment, source_locations};

#[test]
fn location_lists_the_users_frames_from_the_innermost() {
    // SAFETY: this is the only test in the binary, so no other thread accesses the environment.
    unsafe { std::env::set_var(environment::BACKTRACE, "1") };
    let (location, line) = (source_locations::capture_location().unwrap(), line!());
    let frames = Vec::from_iter(location.split(", from "));
    assert!(frames[0].contains(&format!("tests/source_locations.rs:{line}:")), "{location}");
    // The second frame is the closure that `#[test]` generates, which both backtraces contain.
    let expected = Backtrace::force_capture().to_string().replace("at ./", "at ");
    assert!(expected.contains(&format!("at {}\n", frames[1])), "{location}\n{expected}");
}
