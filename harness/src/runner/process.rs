//! Runs one child process, and routes its output.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read},
    process::{Command, ExitStatus, Stdio},
    thread,
};

use super::protocol::{FILE_VARIABLE, Outcome, Plan};

/// A line that the child writes to stderr, so that the parent can tell which case has written the other lines.
#[derive(Clone, Copy)]
pub enum CaseMarker {
    Started,
    Passed,
    Failed,
}

impl CaseMarker {
    pub fn get_line(self) -> &'static str {
        match self {
            Self::Started => "\0cutape: case started\n",
            Self::Passed => "\0cutape: case passed\n",
            Self::Failed => "\0cutape: case failed\n",
        }
    }

    /// Splits `line`, which has no newline, into the text that precedes a marker, and that marker.
    fn split_line(line: &str) -> (&str, Option<Self>) {
        let strip_marker =
            |marker: Self| Some((line.strip_suffix(marker.get_line().trim_end())?, Some(marker)));
        [Self::Started, Self::Passed, Self::Failed].into_iter().find_map(strip_marker).unwrap_or((line, None))
    }
}

/// The handling of a child's output. The lines are printed with `println!` and `eprintln!`, which libtest captures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputMode {
    /// Prints all lines, except that stderr is held back from the start of the first failed case on.
    Print,
    /// Prints stdout, and holds back all of stderr.
    PrintStdout,
    /// Prints nothing, and holds back stderr from the start of the first failed case on.
    HoldFailedCases,
    /// Prints nothing, and holds back all of stderr.
    HoldAll,
}

pub struct FinishedProcess {
    pub status: ExitStatus,
    /// `None` if the process ended before the test did.
    pub outcome: Option<Outcome>,
    pub held_lines: Vec<String>,
}

pub fn run_process(command: &mut Command, plan: &Plan, mode: OutputMode) -> io::Result<FinishedProcess> {
    let file = tempfile::NamedTempFile::new()?;
    serde_json::to_writer(io::BufWriter::new(file.as_file()), plan)?;
    let mut child =
        command.env(FILE_VARIABLE, file.path()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr) =
        (child.stdout.take().expect("stdout is piped"), child.stderr.take().expect("stderr is piped"));
    let held_lines = thread::scope(|scope| {
        scope.spawn(|| {
            let is_banner = |index, line: &str| ["", "running 1 test"].get(index) == Some(&line);
            read_lines(stdout)
                .enumerate()
                .filter(|(index, line)| {
                    matches!(mode, OutputMode::Print | OutputMode::PrintStdout) && !is_banner(*index, line)
                })
                .for_each(|(_, line)| println!("{line}"));
        });
        route_stderr(stderr, mode)
    });
    let status = child.wait()?;
    Ok(FinishedProcess { status, outcome: serde_json::from_slice(&fs::read(file.path())?).ok(), held_lines })
}

fn read_lines(pipe: impl Read) -> impl Iterator<Item = String> {
    let lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
    lines.map(|line| String::from_utf8_lossy(&line).into_owned())
}

/// Returns the lines that `mode` holds back. They include those of a case that did not finish.
fn route_stderr(stderr: impl Read, mode: OutputMode) -> Vec<String> {
    let (mut held_lines, mut is_in_case, mut holds_all) =
        (Vec::new(), false, matches!(mode, OutputMode::PrintStdout | OutputMode::HoldAll));
    for line in read_lines(stderr) {
        let (text, marker) = CaseMarker::split_line(&line);
        held_lines.extend((marker.is_none() || !text.is_empty()).then(|| text.to_owned()));
        if let Some(marker) = marker {
            is_in_case = matches!(marker, CaseMarker::Started);
            holds_all |= matches!(marker, CaseMarker::Failed);
        }
        if !is_in_case && !holds_all {
            held_lines.drain(..).filter(|_| mode == OutputMode::Print).for_each(|line| eprintln!("{line}"));
        }
    }
    held_lines
}
