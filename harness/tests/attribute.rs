//! Tests the outcomes of `#[cutape::test]`. The tests in `failing` are ignored, and only
//! `failure_messages_state_the_cause` runs them.

use std::{path::Path, process::Command};

use cudarc::driver::{CudaContext, DriverError, result};

fn leak_allocation(bytes: usize) {
    CudaContext::new(0).unwrap().default_stream().alloc_zeros::<u8>(bytes).unwrap().leak();
}

fn free_twice() {
    let _context = CudaContext::new(0).unwrap();
    // SAFETY: the memory is never accessed, and the driver rejects the second free.
    unsafe {
        let memory = result::malloc_sync(8).unwrap();
        assert_eq!([result::free_sync(memory).is_ok(), result::free_sync(memory).is_ok()], [true, false]);
    }
}

fn call_unsupported_function() {
    result::init().unwrap();
    // SAFETY: the emulator rejects the call without reading the handle.
    _ = unsafe { cudarc::driver::sys::cuGreenCtxDestroy(std::ptr::null_mut()) };
}

#[cutape::test(gpus = 3, memory = 1 << 20, without = "MEMORY_POOLS_SUPPORTED")]
fn options_configure_the_machine() -> Result<(), DriverError> {
    assert_eq!(CudaContext::device_count()?, 3);
    let context = CudaContext::new(2)?;
    assert_eq!(context.mem_get_info()?, (1 << 20, 1 << 20));
    let _all_memory = context.default_stream().alloc_zeros::<u8>(1 << 20)?;
    assert!(context.default_stream().alloc_zeros::<u8>(1).is_err());
    assert!(cutape::calls().lines()[0].starts_with("cuMemAlloc("));
    Ok(())
}

#[cutape::test(profile = "../traces/example")]
fn a_profile_provides_its_compiler_output() {
    let source =
        include_str!("../../example/src/main.rs").split("r#\"").nth(1).unwrap().split("\"#").next().unwrap();
    assert!(cudarc::nvrtc::compile_ptx(source).unwrap().to_src().contains(".entry count_inside"));
}

#[cutape::test]
fn threads_share_the_machine() {
    let stream = CudaContext::new(0).unwrap().default_stream();
    let data =
        std::thread::scope(|scope| scope.spawn(|| stream.clone_htod(&[5_u8]).unwrap()).join().unwrap());
    assert_eq!(stream.clone_dtoh(&data).unwrap(), [5]);
}

#[cutape::test]
#[should_panic(expected = "on purpose")]
fn a_panic_can_be_expected() {
    panic!("this is on purpose");
}

#[cutape::test(allow_leaks)]
fn leaks_can_be_allowed() {
    leak_allocation(1);
    assert_eq!(cutape::state().allocated_bytes(), 1);
}

#[cutape::test]
fn warnings_do_not_fail() {
    free_twice();
}

mod failing {
    use super::*;

    macro_rules! failing {
        ($($name:ident($($option:tt)*) $(#[$extra:meta])? $(-> $output:ty)? $body:block)*) => {$(
            #[cutape::test($($option)*)]
            #[ignore = "it fails on purpose"]
            $(#[$extra])?
            fn $name() $(-> $output)? $body
        )*};
    }

    failing! {
        by_a_leak() { println!("printed"); leak_allocation(100) }
        by_a_warning(deny_warnings) { free_twice() }
        by_an_ignored_error() { call_unsupported_function() }
        by_an_error() -> Result<(), DriverError> { CudaContext::new(9).map(drop) }
        by_leaving_early() { std::process::exit(0) }
        by_not_panicking() #[should_panic] {}
        by_another_panic() #[should_panic = "this"] { panic!("that") }
        by_a_leak_behind_a_panic() #[should_panic] { leak_allocation(1); panic!("expected") }
        by_a_missing_trace(replay) {}
        by_an_unfired_injection(allow_leaks) { cutape::fail("cuMemAlloc", 1); leak_allocation(1) }
        by_an_unmatched_allow(allow = "race:reduce", deny_warnings) {}
        by_a_comparison_with_no_recording() { cutape::compare_with_recording(0.0, || 1); }
    }
}

#[test]
fn failure_messages_state_the_cause() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["failing::", "--ignored", "--test-threads=1"])
        .env("RUST_BACKTRACE", "0")
        .env_remove("CUTAPE_TESTS");
    let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(output.contains("0 passed; 12 failed"), "{output}");
    let target_directory = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    assert!(target_directory.join("cutape/harness.attribute.failing.by_a_leak/process-1.jsonl").exists());
    let details = output.split("\nfailures:\n").nth(1).unwrap();
    let details = details
        .replace(target_directory.to_str().unwrap(), "TARGET")
        .replace(env!("CARGO_MANIFEST_DIR"), "CRATE");
    let is_relevant =
        |line: &&str| !line.is_empty() && !line.starts_with("thread ") && !line.starts_with("note: run with");
    // The model's tests check the text of each reason.
    insta::with_settings!({ filters => vec![(r"(returned CUDA_\w+): .*", "$1: REASON")] }, {
        insta::assert_snapshot!(details.lines().filter(is_relevant).collect::<Vec<_>>().join("\n"));
    });
}

#[test]
fn output_is_captured() {
    let capture_stderr = |options: &[&str]| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg("warnings_do_not_fail").args(options).env_remove("CUTAPE_TESTS");
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    assert_eq!(capture_stderr(&[]), "");
    assert!(capture_stderr(&["--nocapture"]).starts_with("cutape: warning: double-free: cuMemFree_v2"));
}
