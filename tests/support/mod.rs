//! Builds the C programs, and runs them under `cutape`.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use cutape_api::Hash;
use tempfile::TempDir;

const SOURCES: [(&str, &str); 12] = [
    ("crashes.c", include_str!("../c/crashes.c")),
    ("device_code.c", include_str!("../c/device_code.c")),
    ("mistakes.c", include_str!("../c/mistakes.c")),
    ("zeros.c", include_str!("../c/zeros.c")),
    ("client.c", include_str!("../c/client.c")),
    ("linked.c", include_str!("../c/linked.c")),
    ("mock_driver.c", include_str!("../c/mock_driver.c")),
    ("mock_libraries.c", include_str!("../c/mock_libraries.c")),
    ("client_features.h", include_str!("../c/client_features.h")),
    ("mock_kernels.h", include_str!("../c/mock_kernels.h")),
    ("features.ptx", include_str!("../c/features.ptx")),
    ("kernels.ptx", include_str!("../c/kernels.ptx")),
];

const BUILD_SCRIPT: &str = r#"
    embed() { echo "static const char $1[] ="; sed 's/.*/"&\\n"/' "$2"; echo ';'; }
    embed KERNELS kernels.ptx > kernels.h
    embed FEATURES features.ptx > features.h
    mkdir mock other
    library() { cc -shared -fPIC -Wl,-Bsymbolic,-soname,"$(basename "$1")" -o "$@"; }
    library mock/libcuda.so.1 mock_driver.c -ldl -lpthread
    for name in libcurand.so.10 libnvrtc.so.13 libcublas.so.13 libcublasLt.so.13; do
        echo "$name { global: *; };" > version.map
        library mock/$name mock_libraries.c -DVERSION=10 mock/libcuda.so.1 -Wl,--version-script=version.map
    done
    library other/libcurand.so.9 mock_libraries.c -DVERSION=9 mock/libcuda.so.1
    cc -rdynamic -o client client.c -ldl -lpthread
    cc -g -fdebug-prefix-map="$(pwd -P)"=. -o mistakes mistakes.c -ldl
    cc -o crashes crashes.c -ldl -lpthread
    cc -o device_code device_code.c -ldl -lpthread
    cc -o zeros zeros.c -ldl
    cc -o linked linked.c mock/libcuda.so.1 mock/libcurand.so.10 -ldl -Wl,--enable-new-dtags,-rpath,'$ORIGIN/other'
"#;

/// The directory of the compiled programs and mock libraries. Its name is a hash of their sources.
pub static BUILD_DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources: String = SOURCES.iter().map(|source| source.1).chain([BUILD_SCRIPT]).collect();
    let root = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let directory = root.join(Hash::of(sources.as_bytes()).to_short_string());
    if !directory.exists() {
        fs::create_dir_all(root).unwrap();
        let staging_directory = TempDir::new_in(root).unwrap();
        SOURCES.iter().for_each(|(name, text)| fs::write(staging_directory.path().join(name), text).unwrap());
        let output =
            run_command(Command::new("sh").args(["-ec", BUILD_SCRIPT]).current_dir(&staging_directory));
        assert_eq!(output.status, 0, "{}", output.stderr);
        // The rename fails if another test process has already created `directory`.
        _ = fs::rename(&staging_directory, &directory);
    }
    directory
});

pub fn get_cutape_path() -> PathBuf {
    env::var_os("CUTAPE").map_or(env!("CARGO_BIN_EXE_cutape").into(), Into::into)
}

#[derive(Debug)]
pub struct CommandOutput {
    /// The exit status, or the negated number of the signal that ended the process.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    /// The detail lines of the leak warning, which is removed from `stderr`.
    pub leaks: String,
    /// The notes on the latest error statuses and on unmatched `--allow` rules, which are removed from `stderr`.
    pub summary: String,
}

/// Runs `command` to completion. Removes the emulator note, the summary and the leak warning from its stderr.
pub fn run_command(command: &mut Command) -> CommandOutput {
    let output = command.output().unwrap();
    let status = output.status.code().or(output.status.signal().map(|signal| -signal)).unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    // Replay prints this note for each trace that the emulator wrote.
    let is_emulator_note = |line: &&str| line.starts_with("cutape: note: the results in ");
    let stderr: String = stderr.split_inclusive('\n').filter(|line| !is_emulator_note(line)).collect();
    let (stderr, summary) = split_summary(&stderr);
    // The client frees only what its steps free, so most runs end with a leak warning.
    let (stderr, leaks) = stderr.split_once("cutape: warning: leak: the program ends with leaks\n").map_or(
        (stderr.clone(), String::new()),
        |(before, rest)| {
            let (leaks, after): (Vec<_>, Vec<_>) =
                rest.split_inclusive('\n').partition(|line| line.starts_with("  "));
            (before.to_owned() + &after.concat(), leaks.concat())
        },
    );
    CommandOutput { status, stdout, stderr, leaks, summary }
}

/// Returns `stderr` without the notes of `CommandOutput::summary`, and those notes.
fn split_summary(stderr: &str) -> (String, String) {
    let mut is_in_summary = false;
    stderr.split_inclusive('\n').partition(|line| {
        is_in_summary = (is_in_summary && line.starts_with("  "))
            || ["cutape: note: the command failed, and", "cutape: note: --allow"]
                .iter()
                .any(|prefix| line.starts_with(prefix));
        !is_in_summary
    })
}

impl CommandOutput {
    /// Asserts that the status is 0 and stderr is empty, and returns stdout.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert_eq!((self.status, &*self.stderr), (0, ""), "{}", self.stdout);
        self.stdout
    }
}

/// Converts a `list` such as `alloc 0; upload 0 7` to arguments of `client.c`, all for job 0.
pub fn parse_steps(list: &str) -> Vec<String> {
    list.split(';').map(|step| format!("0 {}", step.trim())).collect()
}

/// A temporary working directory for commands. The default trace is its subdirectory `trace`.
pub struct Fixture(TempDir);

impl Fixture {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.0)
            .env("HEADERS", self.get_path("include"))
            .env("XDG_CACHE_HOME", BUILD_DIRECTORY.join("cache"));
        command
    }

    /// Creates a command that loads the mock driver, or the real driver if `CUTAPE_TEST_GPU` is set.
    pub fn create_driver_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.create_command(program);
        // A lazy load waits for running kernels, so a kernel that polls would not get its input.
        command.env("CUDA_MODULE_LOADING", "EAGER");
        command.envs(
            env::var_os("CUTAPE_TEST_GPU")
                .is_none()
                .then(|| ("LD_LIBRARY_PATH", BUILD_DIRECTORY.join("mock"))),
        );
        command
    }

    /// Creates the command `cutape ARGS`, without the mock driver.
    pub fn create_cutape_command(&self, args: &str) -> Command {
        let mut command = self.create_command(get_cutape_path());
        command.args(args.split(' '));
        command
    }

    /// Runs the client on the driver, without cutape.
    pub fn run_native(&self, steps: &[String]) -> CommandOutput {
        run_command(self.create_driver_command(BUILD_DIRECTORY.join("client")).args(steps))
    }

    pub fn create_record_command(&self) -> Command {
        let mut command = self.create_driver_command(get_cutape_path());
        command.args(["record", "-o", "trace", "--"]);
        command
    }

    pub fn record_steps(&self, steps: &[String]) -> CommandOutput {
        run_command(self.create_record_command().arg(BUILD_DIRECTORY.join("client")).args(steps))
    }

    /// Runs the client under `cutape ARGS --`.
    pub fn run_with_cutape(&self, args: &str, steps: &[String]) -> CommandOutput {
        run_command(
            self.create_cutape_command(args).arg("--").arg(BUILD_DIRECTORY.join("client")).args(steps),
        )
    }

    pub fn replay_steps(&self, steps: &[String]) -> CommandOutput {
        self.run_with_cutape("replay trace", steps)
    }

    pub fn show_trace(&self) -> String {
        run_command(&mut self.create_cutape_command("show trace")).expect_success()
    }

    /// Formats the status, stdout and stderr of `output`, with the fixture's directory removed from paths.
    pub fn format_transcript(&self, output: &CommandOutput) -> String {
        let transcript = format!("status {}\n{}{}", output.status, output.stdout, output.stderr);
        transcript.replace(&format!("{}/", self.0.path().display()), "")
    }
}
