//! Runs one test with no child process, so that a debugger's breakpoints are hit.
//!
//! The shim must be preloaded when a program starts, so the process executes its own program again. A debugger follows
//! that by default, unlike a fork.

use std::{
    env, fs,
    os::unix::process::CommandExt,
    process::Command,
    sync::{LazyLock, Once},
};

use cutape_diagnostics::Severity;

use super::{
    BoxedError, EntryPoint,
    launcher::{Backend, Launcher},
    wrapper,
};

const VARIABLE: &str = "CUTAPE_IN_PROCESS";

/// Replaces the process if `VARIABLE` is 1, or if it is unset and a debugger is attached. Otherwise returns.
pub fn exec_if_requested(launcher: &Launcher) -> Result<(), BoxedError> {
    static HAS_DEBUGGER: LazyLock<bool> = LazyLock::new(|| is_debugger_attached().unwrap_or(false));
    let is_explicit = match env::var(VARIABLE).unwrap_or_default().as_str() {
        "1" => true,
        "" if *HAS_DEBUGGER => false,
        "" | "0" => return Ok(()),
        other => return Err(format!("{VARIABLE} must be 0 or 1, not {other:?}").into()),
    };
    let obstacle = match launcher.test.entry_point {
        _ if launcher.backend == Backend::Record => "a test cannot be recorded in-process".into(),
        EntryPoint::Test if count_selected_tests()? != 1 => {
            format!(
                "only a single test can run in-process\n  help: select one, as in `-- --exact {}`",
                launcher.test.name
            )
        }
        _ => return Err(launcher.build_command()?.args(env::args_os().skip(1)).exec().into()),
    };
    if is_explicit {
        return Err(format!("{VARIABLE} is set, but {obstacle}").into());
    }
    static NOTE: Once = Once::new();
    NOTE.call_once(|| {
        wrapper::show_message(
            Severity::Note,
            format!("note: breakpoints in tests are not hit, because {obstacle}"),
        )
    });
    Ok(())
}

/// Other tracers, such as strace, follow child processes if the user asks for that.
fn is_debugger_attached() -> Option<bool> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let tracer_id = status.lines().find_map(|line| line.strip_prefix("TracerPid:"))?.trim();
    let name = fs::read_to_string(format!("/proc/{tracer_id}/comm")).ok()?;
    Some(name.contains("gdb") || name.contains("lldb"))
}

/// Asks libtest how many tests this process's arguments select.
fn count_selected_tests() -> Result<usize, BoxedError> {
    let mut command = Command::new(env::current_exe()?);
    let mut arguments = env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        // An IDE may select JSON output.
        if argument == "--format" {
            arguments.next();
        } else if !argument.as_encoded_bytes().starts_with(b"--format=") {
            command.arg(argument);
        }
    }
    let output = command.arg("--list").output()?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter(|line| line.ends_with(": test")).count())
}
