//! Names the calls that make a recorded trace too large to commit.

use std::{
    cmp::Reverse,
    collections::HashMap,
    ffi::OsStr,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use bytesize::ByteSize;
use cutape_api::{Blob, Call, KernelName, Semantics, Value};
use cutape_inspect::{EscapedText, ObjectId, visit_objects};
use cutape_trace::{Process, Trace};

/// Git stores every version of a trace, and each is about as large as the first.
const MAX_COMMITTABLE_SIZE: ByteSize = ByteSize::mib(10);
const MAX_LISTED_COUNT: usize = 5;
/// A file is listed only if it is at least this percentage of the trace.
const MIN_LISTED_PERCENT: u64 = 1;

/// What a file of a trace holds, which determines how to make it smaller.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contents {
    Result,
    Input,
    Code,
    Calls,
}

impl Contents {
    fn get_help(self) -> &'static str {
        match self {
            Self::Result => {
                "use smaller inputs, or reduce a result on the GPU and download only what is checked"
            }
            Self::Input => "record without --inputs, which replay does not need",
            Self::Code => "compile for one architecture, and only the kernels that are used",
            Self::Calls => "run fewer iterations, or record fewer tests in one trace",
        }
    }
}

struct Origin {
    contents: Contents,
    description: String,
}

struct TraceFile {
    path: PathBuf,
    size: u64,
    /// Set for the listed files once their first use is found.
    origin: Option<Origin>,
}

/// The latest launch or library kernel that was given an allocation.
#[derive(Clone)]
struct Computation {
    number: u64,
    function_name: &'static str,
    kernel_name: Option<Arc<str>>,
}

/// Returns a message that lists the largest parts of the trace at `path`, or `None` if the trace is small.
pub fn describe_large_trace(path: &Path) -> Result<Option<String>> {
    let mut files = list_files(path)?;
    let total_size = ByteSize(files.iter().map(|file| file.size).sum());
    if total_size <= MAX_COMMITTABLE_SIZE {
        return Ok(None);
    }
    files.sort_by(|left, right| (right.size, &left.path).cmp(&(left.size, &right.path)));
    let significant_count =
        files.partition_point(|file| file.size * 100 >= total_size.0 * MIN_LISTED_PERCENT);
    let file_count = files.len();
    // If no file is significant, the largest ones still show which calls make the many small ones.
    files.truncate(if significant_count == 0 {
        MAX_LISTED_COUNT
    } else {
        significant_count.min(MAX_LISTED_COUNT)
    });
    let trace = Trace::open(path)?;
    for process_path in &trace.files {
        find_origins(process_path, trace.files.len() > 1, &mut files)?;
    }

    let mut message = format!(
        "the trace has {total_size} in {file_count} files, which is large to commit; the largest are:"
    );
    for TraceFile { path, size, origin } in &files {
        let description =
            origin.as_ref().map_or_else(|| format_file_name(path), |origin| origin.description.clone());
        write!(message, "\n  {}: {description}", ByteSize(*size))?;
    }
    let mut contents = Vec::from_iter(files.iter().filter_map(|file| Some(file.origin.as_ref()?.contents)));
    contents.sort_unstable();
    contents.dedup();
    for help in contents.into_iter().map(Contents::get_help).chain(["or store the trace with Git LFS"]) {
        write!(message, "\n  help: {help}")?;
    }
    Ok(Some(message))
}

fn list_files(directory: &Path) -> Result<Vec<TraceFile>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        match entry.metadata()? {
            metadata if metadata.is_dir() => files.extend(list_files(&entry.path())?),
            metadata => files.push(TraceFile { path: entry.path(), size: metadata.len(), origin: None }),
        }
    }
    Ok(files)
}

fn format_file_name(path: &Path) -> String {
    EscapedText(&path.file_name().unwrap_or_default().to_string_lossy()).to_string()
}

/// Sets the origin of each of `files` that is the process file at `process_path`, or a payload that it uses first.
fn find_origins(process_path: &Path, names_process: bool, files: &mut [TraceFile]) -> Result<()> {
    let process_name = format_file_name(process_path);
    let mut computations = HashMap::<ObjectId, Computation>::new();
    let mut line_counts = HashMap::<&str, u64>::new();
    for line in Process::open(process_path)?.calls {
        let (_, call) = line?;
        let number = call.number;
        *line_counts.entry(call.function.name).or_default() += 1;
        if matches!(call.function.semantics, Semantics::Launch | Semantics::LibraryKernel) {
            let computation = Computation {
                number,
                function_name: call.function.name,
                kernel_name: call.kernel_name.clone(),
            };
            visit_objects(&call, &mut |id| {
                if matches!(id, ObjectId::Memory(_)) {
                    computations.insert(id, computation.clone());
                }
            });
        }
        visit_payloads(&call, &mut |blob, contents| {
            let hash = blob.hash.to_string();
            let is_payload = |file: &&mut TraceFile| {
                file.origin.is_none() && file.path.file_stem() == Some(OsStr::new(&hash))
            };
            if let Some(file) = files.iter_mut().find(is_payload) {
                let process = if names_process { format!(" of {process_name}") } else { String::new() };
                let site = format!("{} (call {number}{process})", call.function.name);
                file.origin = Some(Origin {
                    contents,
                    description: describe_payload(&call, &site, contents, &computations),
                });
            }
        });
    }
    let most_frequent = line_counts.iter().min_by_key(|(function, count)| (Reverse(**count), **function));
    if let Some((file, (function, count))) =
        files.iter_mut().find(|file| file.path == process_path).zip(most_frequent)
    {
        let total_count: u64 = line_counts.values().sum();
        let description =
            format!("{process_name}, in which {count} of {total_count} lines are calls of {function}");
        file.origin = Some(Origin { contents: Contents::Calls, description });
    }
    Ok(())
}

/// Calls `visit` for each blob of `call` that has a payload file.
fn visit_payloads(call: &Call, visit: &mut impl FnMut(&Blob, Contents)) {
    fn visit_value(value: &Value, visit: &mut impl FnMut(&Blob)) {
        value.blob().into_iter().filter(|blob| blob.is_stored).for_each(|blob| visit(blob));
        value.list().iter().for_each(|item| visit_value(item, visit));
    }
    for (param, value) in call.fields().iter() {
        let contents = match call.function.semantics {
            Semantics::Launch | Semantics::Copy | Semantics::LibraryKernel => Contents::Input,
            _ if param.ty.is_output() && call.function.library != cutape_api::Library::Nvrtc => {
                Contents::Result
            }
            _ => Contents::Code,
        };
        visit_value(value, &mut |blob| visit(blob, contents));
    }
    for (snapshots, contents) in [(&call.reads, Contents::Input), (&call.writes, Contents::Result)] {
        snapshots
            .iter()
            .filter(|snapshot| snapshot.data.is_stored)
            .for_each(|snapshot| visit(&snapshot.data, contents));
    }
}

fn describe_payload(
    call: &Call,
    site: &str,
    contents: Contents,
    computations: &HashMap<ObjectId, Computation>,
) -> String {
    match contents {
        Contents::Input => return format!("an input of {site}"),
        Contents::Code | Contents::Calls => return format!("the code in {site}"),
        Contents::Result => {}
    }
    let mut used = Vec::new();
    visit_objects(call, &mut |id| used.extend(computations.get(&id).map(|computation| (id, computation))));
    let source =
        used.into_iter().max_by_key(|(_, computation)| computation.number).map(|(id, computation)| {
            let kernel = computation
                .kernel_name
                .as_deref()
                .map(|name| format!(" of {:?}", KernelName::new(name).name()));
            let Computation { number, function_name, .. } = computation;
            format!(", from {id} after {function_name} (call {number}){}", kernel.unwrap_or_default())
        });
    format!("a result of {site}{}", source.unwrap_or_default())
}
