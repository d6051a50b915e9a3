//! Identifies the test or the thread that made a call.

use std::{backtrace::Backtrace, cell::RefCell, env, ffi::CStr, fmt, fs, sync::LazyLock};

use cutape_api::EscapedText;
use serde::{Deserialize, Serialize};

use crate::environment;

/// Linux truncates a thread's name to this many bytes.
const MAX_THREAD_NAME_LEN: usize = 15;
/// The names of the threads that cutape starts have this prefix. They do not tell which thread made a call.
const OWN_THREAD_PREFIX: &str = "cutape-";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Label {
    Test(String),
    Thread(String),
}

/// Whether to recover a truncated thread name from a backtrace. The first backtrace of a process can take a second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NameRecovery {
    Backtrace,
    CachedOnly,
}

impl Label {
    /// Returns the test that a runner names in the environment, or else the calling thread's name, if it has its own.
    pub(crate) fn get_current(recovery: NameRecovery) -> Option<Self> {
        find_test_in_environment().map(Self::Test).or_else(|| {
            let name = read_thread_name().filter(|name| !name.starts_with(OWN_THREAD_PREFIX))?;
            Some(if name.len() < MAX_THREAD_NAME_LEN {
                Self::Thread(name)
            } else {
                complete_name(name, recovery)
            })
        })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Test(name) => write!(formatter, "in test {}", EscapedText(name)),
            Self::Thread(name) => write!(formatter, "in thread {}", EscapedText(name)),
        }
    }
}

fn find_test_in_environment() -> Option<String> {
    let read_variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    // pytest can run inside a Rust test, and is then the more specific. It appends the phase to the test's ID.
    let pytest_id = read_variable(environment::PYTEST_TEST)
        .map(|value| value.strip_suffix(" (call)").map(str::to_owned).unwrap_or(value));
    pytest_id
        .or_else(|| read_variable(environment::TEST))
        .or_else(|| read_variable(environment::NEXTEST_TEST))
}

/// Returns `None` if the calling thread has the name of the process, which is the default.
fn read_thread_name() -> Option<String> {
    static PROCESS_NAME: LazyLock<Vec<u8>> =
        LazyLock::new(|| fs::read("/proc/self/comm").unwrap_or_default());
    let mut buffer = [0_u8; MAX_THREAD_NAME_LEN + 1];
    // SAFETY: `PR_GET_NAME` writes at most 16 bytes, which is the length of `buffer`.
    unsafe { libc::prctl(libc::PR_GET_NAME, buffer.as_mut_ptr()) };
    let name = CStr::from_bytes_until_nul(&buffer).ok()?.to_bytes();
    (!name.is_empty() && PROCESS_NAME.strip_suffix(b"\n")? != name)
        .then(|| String::from_utf8_lossy(name).into())
}

/// libtest names each thread after its test's path, so the test's function in a backtrace completes a `prefix` that
/// Linux has truncated.
fn complete_name(prefix: String, recovery: NameRecovery) -> Label {
    struct CachedLabel {
        prefix: String,
        label: Label,
    }
    thread_local!(static CACHE: RefCell<Option<CachedLabel>> = const { RefCell::new(None) });

    // `try_with` fails during the thread's destructors.
    let cached = CACHE.try_with(|cache| {
        cache.borrow().as_ref().filter(|cached| cached.prefix == prefix).map(|cached| cached.label.clone())
    });
    if let Ok(Some(label)) = cached {
        return label;
    }
    let truncated_label = Label::Thread(format!("{prefix}..."));
    if recovery == NameRecovery::CachedOnly || !prefix.chars().all(is_path_character) {
        return truncated_label;
    }
    let label =
        find_test_path(&Backtrace::force_capture().to_string(), &prefix).map_or(truncated_label, Label::Test);
    _ = CACHE.try_with(|cache| cache.replace(Some(CachedLabel { prefix, label: label.clone() })));
    label
}

fn is_path_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | ':')
}

/// Returns the path, without its crate, of the outermost function in `backtrace` whose path starts with `prefix`.
fn find_test_path(backtrace: &str, prefix: &str) -> Option<String> {
    let paths = backtrace.split(|character| !is_path_character(character));
    let path =
        paths.filter_map(|path| Some(path.split_once("::")?.1)).rfind(|path| path.starts_with(prefix))?;
    Some(path.trim_end_matches(':').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncated_thread_name_is_completed_from_the_backtrace() {
        let prefix = read_thread_name().unwrap();
        assert_eq!(
            complete_name(prefix.clone(), NameRecovery::CachedOnly),
            Label::Thread("label::tests::t...".into())
        );
        let expected =
            Label::Test("label::tests::truncated_thread_name_is_completed_from_the_backtrace".into());
        assert_eq!(complete_name(prefix.clone(), NameRecovery::Backtrace), expected);
        assert_eq!(complete_name(prefix, NameRecovery::CachedOnly), expected);
    }
}
