//! Fault injection: rules that make a chosen call fail.

use std::collections::BTreeMap;

use cutape_api::{EscapedText, FUNCTIONS, Function, Returns, Semantics, Status};
use cutape_diagnostics::find_nearest_names;
use serde::{Deserialize, Serialize};

/// A rule that makes one call return an error, without executing it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Injection {
    /// The function name without `_v2` or `_ptsz`. `None` matches each function that has a
    /// [default failure status](get_default_failure_status).
    pub function: Option<String>,
    /// The names of functions that never match.
    pub skipped: Vec<String>,
    /// The number of the matching call that fails, starting at 1. With 0, matching calls are only counted.
    pub nth: u64,
    /// `None` selects the function's default failure status.
    pub status: Option<i32>,
}

/// The outcome of an [`Injection`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InjectionResult {
    /// The number of matching calls.
    pub call_count: u64,
    /// The names of the function that failed and of its status.
    pub failed: Option<(String, String)>,
}

/// Removes suffixes such as `_v2` and `_ptsz`, which gives the name that a program's source uses.
pub fn strip_version_suffix(name: &str) -> &str {
    name.split_once('_').map_or(name, |(base_name, _)| base_name)
}

impl Injection {
    /// `status` is a full status name, a short one such as `OUT_OF_MEMORY`, or a number.
    pub fn new(name: &str, nth: u64, status: Option<&str>) -> Result<Self, String> {
        let function = FUNCTIONS
            .iter()
            .find(|function| {
                strip_version_suffix(function.name) == strip_version_suffix(name)
                    && function.returns == Returns::Status
            })
            .ok_or_else(|| format!("`{}` is not a CUDA function with a status", EscapedText(name)))?;
        let statuses = function.library.statuses();
        let parse_status = |text: &str| {
            let prefix = statuses.prefix;
            let full_names = [text.into(), format!("{prefix}{text}"), format!("{prefix}ERROR_{text}")];
            let code =
                full_names.iter().find_map(|full_name| statuses.find_value(full_name)).or(text.parse().ok());
            // Wrappers hold statuses in enums, so a code that the library never returns is undefined behavior.
            code.filter(|code| *code != 0 && statuses.find_name(*code).is_some())
                .ok_or_else(|| format!("`{}` is not an error that {name} can give", EscapedText(text)))
        };
        match nth {
            0 => Err("the call number is 0, but calls are numbered from 1".into()),
            _ => Ok(Self {
                function: Some(strip_version_suffix(name).into()),
                skipped: Vec::new(),
                nth,
                status: status.map(parse_status).transpose()?,
            }),
        }
    }

    /// Returns the error message for an injection that made no call fail. `call_counts` has the number of calls of
    /// each function, by its name with no version suffix.
    pub fn describe_unfired(&self, call_counts: &BTreeMap<String, u64>) -> String {
        let name = self.function.as_deref().unwrap_or("any function");
        let format_count = |count: u64| format!("{count} call{}", if count == 1 { "" } else { "s" });
        let cause = match call_counts.get(name) {
            Some(count) => format!("the function had only {}", format_count(*count)),
            None => "the function was not called".into(),
        };
        let mut message =
            format!("the failure injected into call {} of {name} never fired: {cause}", self.nth);
        let other_names = call_counts.keys().map(String::as_str).filter(|other| *other != name);
        let nearest = find_nearest_names(name, other_names);
        if !nearest.is_empty() {
            let entries =
                nearest.iter().map(|other| format!("{other} ({})", format_count(call_counts[*other])));
            message += &format!(
                "\n  help: functions with a similar name were called: {}",
                Vec::from_iter(entries).join(", ")
            );
        }
        message
    }
}

/// Returns the status with which `function` fails on resource exhaustion or a device fault. Returns `None` for a
/// function that fails only on invalid arguments, such as one that frees a resource.
pub fn get_default_failure_status(function: &Function) -> Option<Status> {
    use Semantics::*;
    let library = function.library.info();
    Some(match function.semantics {
        LibraryKernel => library.execution_failed,
        Launch | LaunchGraph => Status::LAUNCH_OUT_OF_RESOURCES,
        Copy | Fill | Synchronize => Status::UNKNOWN,
        Allocate(_) | Create | Compile | CreateArray | CreatePhysical | CreateContext | RetainPrimary
        | CreateStream | CreateEvent | LoadModule | Instantiate => library.allocation_failed,
        _ => return None,
    })
}
