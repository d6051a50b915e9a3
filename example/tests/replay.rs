//! Tests that the example replays from its recording on an H200.

use std::process::{Command, Output};

fn replay_example(args: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_example"));
    cutape_bundle::Bundle::unpack().unwrap().preload(&mut command, true);
    command
        .env("CUTAPE_REPLAY", concat!(env!("CARGO_MANIFEST_DIR"), "/../traces/example"))
        .args(args)
        .output()
        .unwrap()
}

#[test]
fn replay_prints_the_recorded_output() {
    let output = replay_example(&[]);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success());
    insta::assert_snapshot!(String::from_utf8_lossy(&output.stdout), @r"
    device: NVIDIA H200
    first point: (0.070020944, 0.16014557)
    cache config: CU_FUNC_CACHE_PREFER_L1
    823555 of 1048576 points are inside, so pi is about 3.1416
    ");
}

#[test]
fn another_seed_is_a_miss() {
    let output = replay_example(&["7"]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("seed was 42; here it is 7"));
}
