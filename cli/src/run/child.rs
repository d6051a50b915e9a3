//! Runs the user's command, forwards signals to it, and propagates its exit status.

use std::{
    ffi::c_int,
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode, ExitStatus},
    sync::atomic::{AtomicI32, Ordering},
};

static CHILD_PID: AtomicI32 = AtomicI32::new(0);

/// The signals to forward. Those that a terminal generates (`SI_KERNEL`) also reach the child directly, and
/// are not forwarded.
const FORWARDED_SIGNALS: [c_int; 4] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP];

extern "C" fn forward_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let child = CHILD_PID.load(Ordering::Relaxed);
    // SAFETY: the kernel passes a valid `info`, and `kill` is async-signal-safe.
    unsafe {
        if child != 0 && (*info).si_code != libc::SI_KERNEL {
            libc::kill(child, signal);
        }
    }
}

/// Runs `command` to completion. This process survives `FORWARDED_SIGNALS`, so that it can still finish the
/// trace.
pub fn run_command(command: &mut Command) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    CHILD_PID.store(child.id() as i32, Ordering::Relaxed);
    // SAFETY: a zeroed `sigaction` is valid, and `forward_signal` has the signature that `SA_SIGINFO`
    // requires.
    unsafe {
        let flags = libc::SA_SIGINFO | libc::SA_RESTART;
        let action = libc::sigaction {
            sa_sigaction: forward_signal as *const () as usize,
            sa_flags: flags,
            ..std::mem::zeroed()
        };
        FORWARDED_SIGNALS
            .into_iter()
            .for_each(|signal| _ = libc::sigaction(signal, &action, std::ptr::null_mut()));
    }
    let status = child.wait();
    CHILD_PID.store(0, Ordering::Relaxed);
    status
}

/// Returns the child's exit code, or raises the signal that terminated the child.
pub fn propagate_exit_status(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // SAFETY: these functions take only integers. Core dumps are disabled so as not to overwrite the child's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
