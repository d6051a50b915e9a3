//! A plugin that bypasses the shim makes the run fail, with an error that names the plugin.

use crate::support::{CommandOutput, Fixture, run_checked, run_command};

const RECORD: &str = "rm -rf trace; LD_LIBRARY_PATH=gpu LD_PRELOAD=$SHIM CUTAPE_RECORD=trace ./host";

fn build_plugins() -> Fixture {
    let fixture = Fixture::new("isolated");
    run_checked(&mut fixture.create_command(
        "mkdir gpu
         cc -shared -fPIC $SOURCES/../../../tests/c/mock_driver.c -o gpu/libcuda.so.1 -Wl,-Bsymbolic,-soname,libcuda.so.1
         cc $SOURCES/host.c -o host -ldl
         plugin=\"cc -shared -fPIC $SOURCES/plugin.c -ldl\"
         $plugin -DLINKED -o linked.so gpu/libcuda.so.1
         $plugin -DLINKED -DAT_LOAD -o at_load.so gpu/libcuda.so.1
         $plugin -DLOOKED_UP -o looked_up.so
         $plugin -o unrelated.so
         cc -shared -x c /dev/null -x none -o indirect.so -Wl,--no-as-needed ./linked.so",
    ));
    fixture
}

#[test]
fn recording_fails_for_a_plugin_that_binds_to_the_driver_directly() {
    let fixture = build_plugins();
    for (plugin, steps, cause) in [
        ("linked", "deepbind call", "RTLD_DEEPBIND"),
        ("looked_up", "deepbind call", "RTLD_DEEPBIND"),
        ("indirect", "deepbind call", "RTLD_DEEPBIND"),
        ("at_load", "deepbind", "RTLD_DEEPBIND"),
        ("at_load", "deepbind close", "RTLD_DEEPBIND"),
        ("linked", "namespace call close", "dlmopen"),
        ("looked_up", "namespace call", "dlmopen"),
    ] {
        let CommandOutput { exit_code, stderr, .. } =
            run_command(&mut fixture.create_command(&format!("{RECORD} ./{plugin}.so {steps}")));
        let expected = format!("./{plugin}.so, which is opened with {cause}\n  help: open it");
        assert_eq!(
            (exit_code, stderr.matches(&expected).count()),
            (Some(86), 1),
            "{plugin} {steps}: {stderr}"
        );
    }
}

#[test]
fn recording_accepts_a_plugin_with_intercepted_calls_or_no_cuda_calls() {
    let fixture = build_plugins();
    for arguments in ["./linked.so open deepbind call", "./looked_up.so open call"] {
        let stdout =
            run_checked(&mut fixture.create_command(&format!("{RECORD} {arguments}; cat trace/*.jsonl")));
        assert!(stdout.starts_with("1\n") && stdout.contains("cuDeviceGetCount"), "{arguments}: {stdout}");
    }
    for steps in ["deepbind call close", "namespace call close"] {
        assert_eq!(
            run_checked(
                &mut fixture.create_command(&format!("{RECORD} ./unrelated.so {steps}; test ! -e trace"))
            ),
            "1\n"
        );
    }
    assert_eq!(run_checked(&mut fixture.create_command(&format!("{RECORD} libcuda.so.1 deepbind"))), "");
}

#[test]
fn with_no_gpu_a_deep_bound_plugin_calls_the_model() {
    let fixture = build_plugins();
    for plugin in ["linked", "looked_up", "indirect"] {
        let script = format!("LD_LIBRARY_PATH=gpu CUTAPE_EMULATE=3 ./host ./{plugin}.so deepbind call");
        assert_eq!(run_checked(&mut fixture.create_preloaded_command(&script)), "3\n", "{plugin}");
    }
}

#[test]
fn with_no_gpu_a_plugin_in_another_namespace_fails() {
    let fixture = build_plugins();
    let script = "LD_LIBRARY_PATH=gpu CUTAPE_EMULATE=3 ./host ./linked.so namespace call";
    let CommandOutput { exit_code, stderr, .. } = run_command(&mut fixture.create_preloaded_command(script));
    assert!(exit_code == Some(86) && stderr.contains("opened with dlmopen"), "{exit_code:?} {stderr}");
}
