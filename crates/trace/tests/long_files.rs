//! Buffer boundaries and the read-ahead thread do not change the result of reading a long file.

use std::{fs, path::Path};

use cutape_args::{CallView, CuInit};
use cutape_trace::{EndStatus, Process};

const CALL_COUNT: u64 = 30_000;

/// Writes `CALL_COUNT` calls and then `tail`, reads the file, and returns the items after those calls. The `flags`
/// of each call is its line number, and one line is longer than any buffer.
fn write_and_read(name: &str, tail: &[u8]) -> (Vec<Result<u64, String>>, EndStatus) {
    let format_call = |line: u64| {
        let padding = " ".repeat(if line == 20_000 { 3 << 20 } else { line as usize % 97 });
        format!("{{\"call\":\"cuInit\",\"thread\":1,{padding}\"args\":{{\"flags\":{line}}},\"status\":0}}\n")
    };
    let text: String = (2..CALL_COUNT + 2).map(format_call).collect();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, [b"{\"cutape\":1,\"results\":\"gpu\"}\n", text.as_bytes(), tail].concat()).unwrap();
    let mut calls = Process::open(&path).unwrap().calls;
    let lines = calls.by_ref().map(|item| {
        let (line, call) = item.map_err(|error| error.to_string())?;
        assert_eq!(CuInit::of(&call).unwrap().flags(), line);
        Ok(line)
    });
    let lines: Vec<_> = lines.collect();
    fs::remove_file(path).unwrap();
    assert!(lines.iter().flatten().copied().eq(2..CALL_COUNT + 2));
    (lines[CALL_COUNT as usize..].to_vec(), calls.ending)
}

#[test]
fn long_file_reports_clean_incomplete_and_malformed_endings() {
    assert_eq!(write_and_read("clean", b"{\"end\":true}"), (vec![], EndStatus::Clean));
    assert_eq!(
        write_and_read("killed", &[&b"{\"call\":\"cu"[..], &[0; 4 << 20]].concat()),
        (vec![], EndStatus::Incomplete)
    );
    let (remaining, _) = write_and_read("damaged", b"nonsense\n{\"end\":true}\n");
    assert!(
        matches!(&remaining[..], [Err(error)] if error.ends_with("damaged:30002: expected `{` at column 1")),
        "{remaining:?}"
    );
}
