//! The shim's `vfprintf` captures the text of device `printf`, and no other text.

use crate::support::{Fixture, run_checked};

#[test]
fn driver_stdout_is_captured_only_while_recording() {
    let fixture = Fixture::new("device_output");
    run_checked(&mut fixture.create_command(
        "cc -DLIBRARY -shared -fPIC $SOURCES/printing.c -o libcuda.so.1 -Wl,-soname,libcuda.so.1
         cc $SOURCES/printing.c -o printing ./libcuda.so.1",
    ));
    let get_stderr = |environment: &str| {
        run_checked(
            &mut fixture
                .create_command(&format!("LD_LIBRARY_PATH=. {environment} ./printing 2>&1 > stdout.txt")),
        )
    };
    let host = "host: returned 11, wrote 11\n";
    assert_eq!(get_stderr("LD_PRELOAD=$SHIM"), format!("device: returned 13, wrote 13\n{host}"));
    let recorded = get_stderr("LD_PRELOAD=$SHIM CUTAPE_RECORD=trace");
    assert_eq!(recorded, format!("device: returned 13, wrote 0\n{host}"));
}
