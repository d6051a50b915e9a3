//! Builds C programs, and runs them with the shim preloaded directly, without the `cutape` command.

use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
};

use cutape_bundle::Bundle;
use tempfile::TempDir;

pub fn get_source_directory(module_name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(module_name)
}

/// A temporary working directory for shell scripts. In a script, `$SOURCES` is the directory of the test module
/// and `$SHIM` is the path of the shim.
pub struct Fixture {
    working_directory: TempDir,
    source_directory: PathBuf,
    bundle: Bundle,
}

impl Fixture {
    pub fn new(module_name: &str) -> Self {
        Self {
            working_directory: TempDir::new().unwrap(),
            source_directory: get_source_directory(module_name),
            bundle: Bundle::unpack().unwrap(),
        }
    }

    /// Returns a command that runs `script` with nothing preloaded.
    pub fn create_command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.working_directory);
        command.env("SOURCES", &self.source_directory).env("SHIM", self.bundle.get_shim_path());
        command
    }

    /// Returns a command that runs `script` with the shim and the link stubs preloaded, as `cutape emulate` does.
    pub fn create_preloaded_command(&self, script: &str) -> Command {
        let mut command = self.create_command(script);
        self.bundle.preload(&mut command, true);
        command
    }
}

#[derive(Debug, PartialEq)]
pub struct CommandOutput {
    /// `None` if a signal terminated the process.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn new(exit_code: i32, stdout: impl Into<String>, stderr: impl Into<String>) -> Self {
        Self { exit_code: Some(exit_code), stdout: stdout.into(), stderr: stderr.into() }
    }
}

pub fn run_command(command: &mut Command) -> CommandOutput {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    CommandOutput { exit_code: status.code(), stdout, stderr }
}

/// Returns the stdout of `command`. Panics if the command fails or cutape reports an error.
#[track_caller]
pub fn run_checked(command: &mut Command) -> String {
    let CommandOutput { exit_code, stdout, stderr } = run_command(command);
    assert!(exit_code == Some(0) && !stderr.contains("cutape: error"), "{exit_code:?}\n{stdout}{stderr}");
    stdout
}
