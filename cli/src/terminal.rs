//! Colour selection, progress bars and broken-pipe handling for all commands.

use std::{
    fmt::Display,
    io::{self, ErrorKind, IsTerminal, Write},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use anstream::{AutoStream, ColorChoice, stream::RawStream};
use cutape_inspect::ColorMode;
use cutape_trace::Trace;
use indicatif::{ProgressBar, ProgressStyle};

pub fn set_colour_choice(choice: clap::ColorChoice) {
    match choice {
        clap::ColorChoice::Auto => {}
        clap::ColorChoice::Always => ColorChoice::Always.write_global(),
        clap::ColorChoice::Never => ColorChoice::Never.write_global(),
    }
}

pub fn detect_color_mode(stream: &impl RawStream) -> ColorMode {
    if AutoStream::choice(stream) == ColorChoice::Never { ColorMode::Off } else { ColorMode::On }
}

pub fn lock_stdout() -> io::StdoutLock<'static> {
    io::stdout().lock()
}

/// Prints `message` on stderr. A write error is ignored, because the exit code still reports the outcome.
pub fn print_message(message: impl Display) {
    _ = io::stderr().write_all(format!("cutape: {message}\n").as_bytes());
}

/// Returns true if `error` is caused by a reader of stdout, such as `head`, that has exited.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe))
}

/// Runs a closure periodically on a background thread until it is dropped.
pub struct Ticker(Option<(Sender<()>, JoinHandle<()>)>);

impl Ticker {
    /// Calls `action(false)` every `interval`, and `action(true)` once when the `Ticker` is dropped.
    pub fn start(interval: Duration, mut action: impl FnMut(bool) + Send + 'static) -> Self {
        let (stop_sender, stop_receiver) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stop_receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                action(false);
            }
            action(true);
        });
        Self(Some((stop_sender, thread)))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Some((stop_sender, thread)) = self.0.take() {
            drop(stop_sender);
            _ = thread.join();
        }
    }
}

/// If stderr is a terminal, shows a progress bar for the bytes of `traces` read, after a delay of 500 ms.
/// Drop the result before writing to stderr.
pub fn start_progress_bar(label: &'static str, traces: &[&Trace]) -> Option<Ticker> {
    const INTERVAL: Duration = Duration::from_millis(100);
    if !io::stderr().is_terminal() {
        return None;
    }
    let files = traces.iter().flat_map(|trace| &trace.files);
    let total_len = files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum();
    let style =
        ProgressStyle::with_template("{spinner} {msg} {bar:30} {bytes} of {total_bytes}, {elapsed}").ok()?;
    let (bar, initial_bytes_read) =
        (ProgressBar::hidden().with_style(style).with_message(label), Trace::get_bytes_read());
    bar.set_length(total_len);
    Some(Ticker::start(INTERVAL, move |is_last| {
        if is_last {
            return bar.finish_and_clear();
        } else if bar.is_hidden() && bar.elapsed() > INTERVAL * 5 {
            bar.set_draw_target(indicatif::ProgressDrawTarget::stderr());
        }
        bar.set_position((Trace::get_bytes_read() - initial_bytes_read).min(total_len));
        bar.tick();
    }))
}
