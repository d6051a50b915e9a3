//! NVRTC's include path options.

use std::sync::Arc;

use crate::{Call, Scope, Value};

/// Splits the `options` of an `nvrtcCompileProgram` call into its include paths and its other options.
///
/// The paths differ between checkouts, so cache keys use the contents of the included files instead.
pub fn split_include_paths(call: &Call) -> (Vec<Arc<str>>, Vec<Arc<str>>) {
    let (mut paths, mut other_options) = (Vec::new(), Vec::new());
    let mut options = Scope::of(call.fields()).get_value("options").list().iter().filter_map(Value::text);
    while let Some(option) = options.next() {
        let path = option.strip_prefix("--include-path").or_else(|| option.strip_prefix("-I"));
        match path.map(|path| path.trim_start_matches(['=', ' '])) {
            Some("") => paths.extend(options.next().cloned()),
            Some(path) => paths.push(path.into()),
            None => other_options.push(option.clone()),
        }
    }
    (paths, other_options)
}
