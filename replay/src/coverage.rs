//! Generates `docs/coverage.md` from the declarations and the handlers, and checks that the file is current.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Write,
    fs,
    path::Path,
};

use cutape_api::{FUNCTIONS, Function, Library, Semantics};
use cutape_args::Identify;
use cutape_trace::Trace;

use crate::handler::{find_generic_handler, list_entries};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SupportLevel {
    Checked,
    Emulated,
    Replayed,
    Decoded,
    Logged,
}

const INTRODUCTION: &str = "# Coverage

Generated from the declarations by `UPDATE_DOCS=1 cargo test -p cutape-replay`. A name stands for the versions and
per-thread forms that share its declaration. Every function is forwarded while recording.

| State | In a trace | With no GPU |
| --- | --- | --- |
| Checked | Named arguments | As the next, and CI compares its answers with a GPU's |
| Emulated | Named arguments | The device model answers, under `replay` and `emulate`. What only hardware knows comes from a recording |
| Replayed | Named arguments | A recording answers. An installed NVRTC can answer its own calls under `emulate` |
| Decoded | Named arguments | Fails by name, with the library's NOT_SUPPORTED |
| Logged | Name and status | The same |

An emulated function may still refuse some arguments, and then says which.
";

/// Returns the functions that the traces and the differential suite call. CI compares their results with a GPU's.
fn list_checked_functions() -> HashSet<&'static str> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let suite_source = fs::read_to_string(root.join("suites/differential/main.rs")).unwrap();
    let identifiers = suite_source.split(|character: char| !character.is_alphanumeric() && character != '_');
    let mut checked: HashSet<_> =
        identifiers.filter_map(cutape_api::find_function).map(|function| function.canonical_name).collect();
    for directory in fs::read_dir(root.join("traces")).unwrap() {
        for process in Trace::open(&directory.unwrap().path()).unwrap().open_processes() {
            let calls = process.unwrap().calls.map(|line| line.unwrap().1);
            checked.extend(calls.filter(|call| !call.is_nested).map(|call| call.function.canonical_name));
        }
    }
    checked
}

fn get_support_level(function: &Function) -> SupportLevel {
    use Semantics::*;
    match function.semantics {
        _ if list_entries().any(|entry| entry.functions.contains(&function.id())) => SupportLevel::Emulated,
        _ if function.declared_params.is_none() => SupportLevel::Logged,
        semantics if find_generic_handler(semantics).is_none() => SupportLevel::Decoded,
        RecordedQuery | Create | Set | Append | LibraryKernel => SupportLevel::Replayed,
        _ if function.library == Library::Driver => SupportLevel::Emulated,
        _ => SupportLevel::Replayed,
    }
}

fn render_page() -> Result<String, std::fmt::Error> {
    let (mut page, checked) = (INTRODUCTION.to_owned(), list_checked_functions());
    for library in Library::TRACED {
        let mut names_by_level = BTreeMap::<SupportLevel, Vec<&str>>::new();
        for function in FUNCTIONS
            .iter()
            .filter(|function| function.library == library && function.name == function.canonical_name)
        {
            let level = match get_support_level(function) {
                SupportLevel::Emulated if checked.contains(function.name) => SupportLevel::Checked,
                level => level,
            };
            names_by_level.entry(level).or_default().push(function.name);
        }
        writeln!(page, "\n## {}", library.file_stem())?;
        for (level, mut names) in names_by_level {
            names.sort_unstable();
            writeln!(page, "\n<details><summary>{level:?} ({})</summary>\n", names.len())?;
            names.chunks(4).try_for_each(|line| writeln!(page, "`{}`", line.join("` `")))?;
            writeln!(page, "\n</details>")?;
        }
    }
    Ok(page)
}

#[test]
fn coverage_page_is_current() {
    let (path, page) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/coverage.md"), render_page().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run UPDATE_DOCS=1 cargo test -p cutape-replay");
}
