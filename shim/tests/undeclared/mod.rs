//! A driver function that is newer than the table is logged by name, and is reported as unsupported with no GPU.

use cutape_api::Semantics;
use cutape_trace::parse_call;

use crate::support::{CommandOutput, Fixture, run_checked, run_command};

fn build_programs() -> Fixture {
    let fixture = Fixture::new("undeclared");
    run_checked(&mut fixture.create_command(
        "mkdir gpu
         cc -shared -fPIC $SOURCES/newer_driver.c -o gpu/libcuda.so.1 -Wl,-Bsymbolic,-soname,libcuda.so.1 -lpthread
         cc $SOURCES/client.c -o client -ldl
         cc -DLINKED $SOURCES/client.c -o lazy -ldl gpu/libcuda.so.1 -Wl,-z,lazy
         cc -DLINKED $SOURCES/client.c -o relro -ldl gpu/libcuda.so.1 -fno-plt -Wl,-z,now,-z,relro
         cc -DLINKED $SOURCES/client.c -shared -fPIC -o plugin.so -ldl gpu/libcuda.so.1",
    ));
    fixture
}

/// Records `command`, and returns the names of the calls with unknown effects.
fn record_unknown_calls(fixture: &Fixture, command: &str) -> Vec<&'static str> {
    let script =
        format!("rm -rf trace; LD_LIBRARY_PATH=gpu LD_PRELOAD=$SHIM CUTAPE_RECORD=trace ./{command}");
    assert_eq!(run_checked(&mut fixture.create_command(&script)), "7\n", "{command}");
    let trace = run_checked(&mut fixture.create_command("tail -n +2 trace/process-1.jsonl"));
    let calls = trace.lines().filter_map(|line| parse_call(line.as_bytes()).unwrap());
    calls
        .filter(|call| call.function.semantics == Semantics::UnknownEffects)
        .map(|call| call.function.name)
        .collect()
}

#[test]
fn a_function_that_is_looked_up_is_logged_and_is_unsupported_in_replay() {
    let fixture = build_programs();
    for (command, name) in [
        ("client dlsym cuMemFutureStore", "cuMemFutureStore"),
        ("client default cuMemFutureStore", "cuMemFutureStore"),
        ("client query cuMemFutureStore", "cuMemFutureStore"),
        ("client query cuMemsetD32Async", "cuMemsetD32Async_v9"),
        ("client query cuMemUnexported", "cuMemUnexported"),
        ("client query cuMemsetD8Async", "cuMemsetD8Async_cuda13090"),
    ] {
        assert_eq!(record_unknown_calls(&fixture, command), [name], "{command}");
        let replayed = run_command(
            &mut fixture.create_command(&format!("LD_PRELOAD=$SHIM CUTAPE_REPLAY=trace ./{command}")),
        );
        let error = format!("cutape: error: {name} (call ");
        assert_eq!((replayed.exit_code, &*replayed.stdout), (Some(1), "status 801\n"), "{command}");
        assert!(
            replayed.stderr.starts_with(&error)
                && replayed.stderr.ends_with(") is not supported without a GPU\n"),
            "{}",
            replayed.stderr
        );
    }
}

#[test]
fn a_linked_function_is_logged() {
    let fixture = build_programs();
    for command in ["lazy linked -", "relro linked -", "client plugin -"] {
        assert_eq!(record_unknown_calls(&fixture, command), ["cuMemFutureStore"], "{command}");
    }
}

#[test]
fn the_built_in_driver_has_no_newer_function() {
    let fixture = build_programs();
    let emulated = run_command(
        &mut fixture.create_command("LD_PRELOAD=$SHIM CUTAPE_EMULATE=1 ./client dlsym cuMemFutureStore"),
    );
    assert_eq!(emulated, CommandOutput::new(3, "absent\n", ""));
}
