//! Checks the signature of a function: its parameters, and the directives that follow them.

use super::isa::{Isa, Requirement};
use crate::error::{ImageError, Result};
use crate::syntax::{ClusterDirectives, Function, FunctionItem, Symbol};

/// The maximum total size of a kernel's parameters, in bytes, before and from [`LARGE_PARAMS_VERSION`].
const MAX_PARAMS_SIZES: [u64; 2] = [4352, 32764];
const LARGE_PARAMS_VERSION: (u32, u32) = (8, 1);

pub(super) fn validate_directives(isa: Isa, item: &FunctionItem, function: &Function) -> Result<()> {
    let reject = |message: &str| Err(ImageError::syntax(item.line, format!("`{}` {message}", item.name)));
    if let Some(line) = function.subtraction_line {
        return Err(ImageError::syntax(line, "an address cannot subtract; write `[base+-4]` for `[base-4]`"));
    }
    let cluster = function.cluster;
    if cluster != ClusterDirectives::default() {
        Requirement::parse("7.8/90")
            .validate(isa, item.line, || format!("a cluster directive of `{}`", item.name))?;
    }
    if function.max_threads.is_some() && function.required_threads.is_some() {
        return reject("has both `.maxntid` and `.reqntid`");
    }
    if cluster.required_dimensions.is_some() && cluster.max_block_count.is_some() {
        return reject("has both `.reqnctapercluster` and `.maxclusterrank`");
    }
    if function.max_threads.or(function.required_threads).is_some_and(|dimensions| dimensions.contains(&0)) {
        return reject("has a block dimension of 0");
    }
    let params_size = function.params.iter().fold(0_u64, |end, param| match param {
        Symbol::Local(index) => end.saturating_add(function.locals[*index].size),
        _ => end,
    });
    let max_size = MAX_PARAMS_SIZES[usize::from(isa.version >= LARGE_PARAMS_VERSION)];
    if item.is_kernel && params_size > max_size && !isa.is_newer_than_table() {
        let (major, minor) = isa.version;
        return reject(&format!(
            "has {params_size} bytes of parameters; the limit in PTX {major}.{minor} is {max_size}"
        ));
    }
    Ok(())
}
