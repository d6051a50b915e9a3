//! The allocations that hold the variables of modules, and the device heap. Each is created on first use.

use std::sync::Arc;

use cutape_api::{AllocationId, Blob, CallSite, HandleId, Hash, MemoryKind};
use cutape_ptx::Variable;

use crate::{Allocations, Modules, Origin, Segment, command::VariableLookup};

/// The index under which `Module::variables` holds the allocation from `get_or_create_variable_group`.
const GROUP_INDEX: usize = usize::MAX;

impl Modules {
    /// Returns the variable, with its index in the image.
    pub(crate) fn find_variable(&self, lookup: VariableLookup) -> Option<(usize, &Variable)> {
        let variables = self.get_module(lookup.module)?.image.as_ref()?.variables();
        variables.iter().enumerate().find(|(_, variable)| variable.name == lookup.name)
    }

    /// Returns the allocation of the variable at `index`. A new one is initialized, as are the variables that its
    /// initializer points to. Returns `None` for a managed variable that `bind_variable` has not created.
    pub(crate) fn get_or_create_variable(
        &mut self,
        module: HandleId,
        index: usize,
        context: Option<HandleId>,
        memory: &mut Allocations,
        site: CallSite,
    ) -> Option<AllocationId> {
        let mut uninitialized = Vec::new();
        let requested = self.allocate_variable(module, index, context, memory, &mut uninitialized)?;
        let image = self.get_module(module)?.image.clone()?;
        while let Some((index, id)) = uninitialized.pop() {
            let variable = &image.variables()[index];
            let segments = match &variable.initial_value {
                Some(initial) if initial.pointers.is_empty() => {
                    vec![
                        Segment::fill(&[0], site, variable.size),
                        Segment::upload(Arc::new(Blob::from_plain_bytes(&initial.bytes[..])), site),
                    ]
                }
                initial => {
                    let pointers = initial.iter().flat_map(|initial| &initial.pointers);
                    let targets = pointers.filter_map(|pointer| {
                        self.allocate_variable(module, pointer.variable, context, memory, &mut uninitialized)
                    });
                    let origin = Origin::Result { execution: None, targets: targets.collect() };
                    vec![Segment::new(Hash(variable.fingerprint), origin, site, variable.size)]
                }
            };
            let contents = &mut memory.get_synced_mut(id)?.contents;
            segments.into_iter().for_each(|segment| contents.write(0, segment));
        }
        Some(requested)
    }

    /// Returns an allocation that points to the variables at `indices`, so that one input can represent them all.
    pub(crate) fn get_or_create_variable_group(
        &mut self,
        module: HandleId,
        indices: impl Iterator<Item = usize>,
        context: Option<HandleId>,
        memory: &mut Allocations,
        site: CallSite,
    ) -> Option<AllocationId> {
        let module = self.canonicalize(module);
        let group = get_or_create_placeholder(
            &mut self.modules.get_mut(&module)?.variables,
            (context, GROUP_INDEX),
            context,
            memory,
        );
        // The group has no targets when it is new, and after a call with unknown effects.
        let contents = &memory.get_synced_mut(group)?.contents;
        if contents.iter_targets().next().is_none() {
            let source_id = contents.version().with_salt(0_u8);
            let targets = indices
                .map(|index| self.get_or_create_variable(module, index, context, memory, site))
                .collect::<Option<_>>()?;
            memory.overwrite(
                group,
                Segment::new(source_id, Origin::Result { execution: None, targets }, site, 1),
            );
        }
        Some(group)
    }

    /// Returns the allocation of the variable at `index`. If that is new, appends it to `uninitialized`.
    fn allocate_variable(
        &mut self,
        module: HandleId,
        index: usize,
        context: Option<HandleId>,
        memory: &mut Allocations,
        uninitialized: &mut Vec<(usize, AllocationId)>,
    ) -> Option<AllocationId> {
        let module = self.canonicalize(module);
        let module = self.modules.get_mut(&module)?;
        let variable = module.image.as_ref()?.variables().get(index)?;
        // All contexts share a managed variable of a library.
        let context = module.context.or(context.filter(|_| !variable.is_managed));
        if let Some(&id) = module.variables.get(&(context, index)).filter(|id| memory.get(**id).is_some()) {
            return Some(id);
        } else if variable.is_managed {
            return None;
        }
        let id = memory.insert(None, variable.size, MemoryKind::Variable, context);
        memory.get_mut(id)?.is_constant = variable.is_constant;
        module.variables.insert((context, index), id);
        uninitialized.push((index, id));
        Some(id)
    }

    /// Records that the program has obtained the address of a variable, whose allocation it knows as `public_id`.
    pub(crate) fn bind_variable(
        &mut self,
        lookup: VariableLookup,
        public_id: AllocationId,
        context: Option<HandleId>,
        memory: &mut Allocations,
        site: CallSite,
    ) -> Option<()> {
        let (index, variable) = self.find_variable(lookup)?;
        let (size, is_managed, module) =
            (variable.size, variable.is_managed, self.canonicalize(lookup.module));
        match self.get_or_create_variable(module, index, context, memory, site) {
            Some(id) if !is_managed => memory.set_public_id(id, public_id),
            None if is_managed => {
                let module = self.modules.get_mut(&module)?;
                let id = memory.insert(Some(public_id), size, MemoryKind::Managed, module.context);
                module.variables.insert((module.context, index), id);
            }
            _ => {}
        }
        Some(())
    }

    pub fn get_heap(&self, context: Option<HandleId>) -> Option<AllocationId> {
        self.heaps.get(&context).copied()
    }

    pub(crate) fn get_or_create_heap(
        &mut self,
        context: Option<HandleId>,
        memory: &mut Allocations,
    ) -> AllocationId {
        get_or_create_placeholder(&mut self.heaps, context, context, memory)
    }
}

/// Returns the live allocation under `key` in `table`, or else inserts a new one-byte allocation of `context`.
fn get_or_create_placeholder<K: Eq + std::hash::Hash>(
    table: &mut rustc_hash::FxHashMap<K, AllocationId>,
    key: K,
    context: Option<HandleId>,
    memory: &mut Allocations,
) -> AllocationId {
    let live = table.get(&key).copied().filter(|id| memory.get(*id).is_some());
    let id = live.unwrap_or_else(|| memory.insert(None, 1, MemoryKind::Variable, context));
    table.insert(key, id);
    id
}
