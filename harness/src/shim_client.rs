//! Sends requests to the shim that is preloaded into the test's process.

use std::sync::LazyLock;

use cutape_control::{ByteSpan, Checkpoint, ControlFunction, ProcessSummary, Request, collect_reply};
use serde::de::DeserializeOwned;

static CONTROL_FUNCTION: LazyLock<Option<ControlFunction>> = LazyLock::new(|| {
    std::env::var_os(cutape_control::environment::TEST)?;
    // SAFETY: the shim exports this function with this signature, and a preloaded library is never unloaded.
    unsafe { libloading::os::unix::Library::this().get::<ControlFunction>(b"cutape_control\0") }
        .ok()
        .map(|symbol| *symbol)
});

/// Panics unless this process runs the body of a test.
#[track_caller]
pub fn require_test() -> ControlFunction {
    CONTROL_FUNCTION.expect("this cutape function requires a test that is marked #[cutape::test]")
}

#[track_caller]
pub fn send_request<T: DeserializeOwned>(request: &Request) -> T {
    let control = require_test();
    let request = serde_json::to_vec(request).expect("`Request` is always serializable");
    // SAFETY: `request` outlives the call, and `collect_reply` passes a callback `reply` that matches
    // `out_buffer`.
    let reply = collect_reply(|out_buffer, reply| unsafe {
        control(ByteSpan::from_bytes(&request), out_buffer, reply)
    });
    reply
        .and_then(|reply| serde_json::from_slice(&reply).ok())
        .expect("the shim returned no valid reply, which is a bug in cutape")
}

#[track_caller]
pub fn get_mark() -> Checkpoint {
    send_request(&Request::GetCheckpoint)
}

pub fn get_summary() -> ProcessSummary {
    send_request(&Request::GetSummary)
}
