//! Identifies the calls that NVIDIA's libraries make, because a run with no GPU has only the program's calls.
//!
//! Most library calls have `nested` set. The calls of a library's exit handler do not, because no intercepted
//! call encloses them.

use cutape_api::{Call, HandleId, Semantics};
use cutape_args::{CallView, ModuleLifetimeCall};
use rustc_hash::FxHashSet;

#[derive(Default)]
pub struct LibraryCallDetector {
    /// The modules that libraries have loaded and not unloaded.
    modules: FxHashSet<HandleId>,
    /// The references that libraries hold to primary contexts. This many of the process's final releases are
    /// library calls.
    pub primary_retain_count: usize,
}

impl LibraryCallDetector {
    /// Returns true if a library made `call`.
    pub fn apply_call(&mut self, call: &Call) -> bool {
        let get_module = || ModuleLifetimeCall::of(call)?.module();
        match (call.function.semantics, call.is_nested && call.succeeded()) {
            (Semantics::UnloadModule, _)
                if get_module().is_some_and(|module| self.modules.remove(&module)) =>
            {
                return true;
            }
            (Semantics::LoadModule, true) => self.modules.extend(get_module()),
            (Semantics::RetainPrimary, true) => self.primary_retain_count += 1,
            (Semantics::ReleasePrimary, true) => {
                self.primary_retain_count = self.primary_retain_count.saturating_sub(1)
            }
            _ => {}
        }
        call.is_nested
    }
}
