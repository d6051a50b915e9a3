//! A flow-insensitive value-flow analysis of what a kernel can read, write through and store.
//!
//! Every register, parameter word and kind of memory is a node of one [`graph`], with an edge wherever a
//! value can move. Instruction order and predicates are ignored, and all calls of a function share its nodes.
//! A loaded value derives from the contents of memory, not from the address of the load.
//!
//! The graph must over-approximate: a missing edge makes replay return a wrong result. The analysis does not
//! cover an address that is copied only by control flow (one bit at a time, through predicates), or pointer
//! arithmetic that leaves the original object.

mod address_role;
mod addresses;
mod behavior;
mod dependencies;
mod effect;
mod flow;
mod graph;
mod params;

use crate::container::digest::CubinDigest;
use crate::error::{ImageError, Result};
use crate::metadata::{Kernel, VariableUse};
use crate::syntax::{Module, Space, TypeKind};
pub(crate) use addresses::analyze_address_flow;
pub(crate) use behavior::may_print;
use dependencies::Dependencies;
use flow::FlowBuilder;
use graph::Node;

/// Analyzes `module.functions[index]`. The result's variable indices are those of `module.variables`.
///
/// `cubin` describes the machine code that a device runs in place of `module`, if there is any.
pub(crate) fn analyze_kernel(
    module: &Module,
    index: usize,
    capability: u32,
    cubin: Option<&CubinDigest>,
) -> Result<Kernel> {
    let entry = module.get_function(index)?.ok_or(ImageError::NoSuchKernel)?;
    let dependencies = Dependencies::collect(module, index)?;
    let flow = FlowBuilder::build(module, &dependencies, entry, capability)?;
    let uses = flow.graph.into_uses();

    let get_declaration = |index: usize| &module.variables[index].declaration;
    let variables = dependencies
        .variables
        .iter()
        .map(|&index| VariableUse { index, usage: uses.get_use(flow.variables[&index]) });
    // The host binds a texture or surface reference, outside any launch.
    let has_opaque_reference =
        dependencies.variables.iter().any(|index| get_declaration(*index).ty.kind == TypeKind::Opaque);
    let get_total_size = |space| {
        let declarations = dependencies
            .variables
            .iter()
            .map(|index| get_declaration(*index))
            .chain(dependencies.locals.iter().copied());
        declarations.filter(|variable| variable.space == space && !variable.is_external).fold(
            0_u64,
            |end, variable| {
                end.checked_next_multiple_of(variable.align).unwrap_or(end).saturating_add(variable.size)
            },
        )
    };

    let address_words = flow.params.list_address_words(&uses);
    Ok(Kernel {
        name: module.functions[index].name.clone(),
        fingerprint: dependencies.compute_fingerprint(module, cubin),
        params: Some(flow.params.finish(&uses)),
        variables: variables.collect(),
        literal_addresses: flow.literal_addresses.into_iter().collect(),
        writes_through_loaded_pointer: uses.get_use(Node::LOADED).is_written_through,
        stores_loaded_value: uses.get_use(Node::LOADED).is_stored,
        has_hidden_state: flow.has_hidden_state || has_opaque_reference,
        behavior: behavior::get_behavior(module, &dependencies, &flow.memory_reads, &uses, address_words),
        static_shared_size: Some(get_total_size(Space::Shared)),
        local_size: Some(get_total_size(Space::Local)),
        max_threads: entry.max_threads,
        required_threads: entry.required_threads,
        cluster: entry.cluster,
    })
}

/// Whether `module.variables[variable]` occupies device memory for the lifetime of the module.
pub(crate) fn has_module_lifetime(module: &Module, variable: usize) -> bool {
    let declaration = &module.variables[variable].declaration;
    matches!(declaration.space, Space::Global | Space::Const) && declaration.ty.kind != TypeKind::Opaque
}

/// Whether `function`, which the driver supplies, only reads memory and prints.
pub(crate) fn is_output_only_function(function: &str) -> bool {
    matches!(function, "vprintf" | "__assertfail")
}
