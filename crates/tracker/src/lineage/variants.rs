//! Distinguishes the executions of a nondeterministic kernel that share one key.
//!
//! Such a key has several recorded results, and so has every key that depends on it. A replay must take them all
//! from the same recorded execution, or a copy of a value could differ from the value.

use std::{ops::Deref, sync::Arc};

use cutape_api::{Hash, Hasher};
use rustc_hash::FxHashMap;

use super::{compute_op::ComputeOp, reachability::ReachableSet};
use crate::Allocations;

/// A longer list is replaced by its hash.
const MAX_EXECUTIONS: usize = 16;

/// The executions of nondeterministic kernels that a result depends on, in the order of its reachable inputs.
#[derive(Clone, Debug, Default)]
pub struct Variant(Option<Arc<[Hash]>>);

impl Deref for Variant {
    type Target = [Hash];

    fn deref(&self) -> &[Hash] {
        self.0.as_deref().unwrap_or_default()
    }
}

/// How often each nondeterministic key has run on each variant of its inputs.
#[derive(Default)]
pub struct Variants(FxHashMap<Hash, u32>);

impl Variants {
    /// Returns the variant of the results of `op`, which is about to write them, and counts the execution.
    pub(super) fn assign_variant(
        &mut self,
        op: &ComputeOp,
        reachable: &ReachableSet,
        key: Hash,
        memory: &Allocations,
    ) -> Variant {
        let mut executions = Vec::new();
        let allocations = reachable.entries.iter().filter_map(|entry| memory.get(entry.allocation));
        for execution in allocations
            .flat_map(|allocation| allocation.contents.iter_variants())
            .flat_map(|variant| variant.iter())
        {
            if !executions.contains(execution) {
                executions.push(*execution);
            }
            if executions.len() > MAX_EXECUTIONS {
                executions = vec![hash_executions(Hash::default(), &executions)];
            }
        }
        if op.launch.as_ref().is_some_and(|launch| launch.kernel.behavior.is_nondeterministic) {
            let id = hash_executions(key, &executions);
            let count = self.0.entry(id).or_default();
            // The inputs' executions identify the first run on those inputs, which keeps the lists short.
            if *count > 0 || executions.is_empty() {
                executions.push(id.with_salt(*count));
            }
            *count = count.saturating_add(1);
        }
        Variant((!executions.is_empty()).then(|| executions.into()))
    }
}

fn hash_executions(key: Hash, executions: &[Hash]) -> Hash {
    let mut hasher = Hasher::new("variant");
    executions.iter().fold(hasher.write_hash(key), |hasher, execution| hasher.write_hash(*execution)).finish()
}
