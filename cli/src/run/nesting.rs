//! Detects nested wrapper commands. A process has one backend and one trace, so only the innermost wrapper
//! receives its calls.

use std::env;

use anyhow::{Result, bail};
use cutape_bundle::is_shim_preloaded;
use cutape_control::environment;

use super::job::Backend;

/// Fails if the options of an enclosing wrapper could not take effect for a command that uses `backend`.
pub fn check_outer_wrapper(backend: &Backend) -> Result<()> {
    let is_set = |name| is_shim_preloaded() && env::var_os(name).is_some_and(|value| !value.is_empty());
    let models = [(environment::REPLAY, "replay"), (environment::EMULATE, "emulate")];
    let outer_model = models.into_iter().find_map(|(variable, command)| is_set(variable).then_some(command));
    let inner = backend.get_command_name();
    match outer_model {
        Some(outer) if matches!(backend, Backend::Real) => bail!(
            "cannot run `cutape record` inside `cutape {outer}`, which has no GPU\n  \
             help: use `cutape {outer} -o TRACE` to write a trace of the run"
        ),
        outer if is_set(environment::RECORD) => bail!(
            "cannot run `cutape {inner}` inside `cutape {}`, whose trace would lack the command's calls\n  \
             help: remove one of the two wrappers",
            outer.unwrap_or("record")
        ),
        _ => Ok(()),
    }
}
