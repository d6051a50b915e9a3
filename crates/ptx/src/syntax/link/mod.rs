//! Links relocatable PTX modules into one module, by concatenating their top-level items.
//!
//! | Linkage | Rule |
//! | --- | --- |
//! | `.visible` | At most one definition, which overrides all others |
//! | `.common` | The largest definition is used |
//! | `.weak` | The first definition is used |
//! | None | Each input keeps its own definition, which is renamed if another input has the same name |

mod items;
mod writer;

use std::collections::{BTreeSet, hash_map::Entry};

use foldhash::{HashMap, HashSet};

use super::{Module, Space, Symbol};
use crate::error::ImageError;
use items::{Input, Linkage};

/// The functions that the driver defines.
pub(crate) const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    InvalidInput(#[from] ImageError),
    #[error("{0} is defined twice")]
    DuplicateDefinition(String),
    #[error("the link has no input")]
    NoInput,
}

#[derive(Default)]
pub struct Linker {
    inputs: Vec<Input>,
    /// The definition that is used for each name with external linkage.
    definitions: HashMap<String, Definition>,
}

#[derive(Clone, Copy)]
struct Definition {
    input_index: usize,
    linkage: Linkage,
}

/// The output of a [`Linker`].
#[derive(Debug)]
pub struct LinkedPtx {
    pub text: String,
    /// The referenced symbols that neither an input nor the driver defines. They stay `.extern` in `text`.
    pub undefined_names: BTreeSet<String>,
    /// The original names of the symbols that were renamed in some input.
    pub(crate) ambiguous_names: HashSet<String>,
}

impl Linker {
    /// Adds the PTX in `bytes`, up to the first NUL. Function bodies are not parsed. On an error, the linker
    /// is unchanged.
    pub fn add_input(&mut self, bytes: &[u8]) -> Result<(), LinkError> {
        let input = Input::new(Module::parse(bytes)?)?;
        let is_duplicate = |(name, linkage): &(&str, Linkage)| {
            *linkage == Linkage::Visible
                && self.definitions.get(*name).is_some_and(|other| other.linkage == Linkage::Visible)
        };
        if let Some((name, _)) = input.iter_definitions().find(is_duplicate) {
            return Err(LinkError::DuplicateDefinition(name.into()));
        }
        for (name, linkage) in input.iter_definitions().filter(|(_, linkage)| *linkage != Linkage::Private) {
            let definition = Definition { input_index: self.inputs.len(), linkage };
            match self.definitions.entry(name.into()) {
                Entry::Vacant(entry) => _ = entry.insert(definition),
                Entry::Occupied(mut entry) if linkage > entry.get().linkage => _ = entry.insert(definition),
                Entry::Occupied(_) => {}
            }
        }
        self.inputs.push(input);
        Ok(())
    }

    /// Returns a `.weak` or `.common` variable in global memory, of which another input may define a copy.
    pub fn find_weak_variable(&self) -> Option<&str> {
        let is_weak_variable = |(name, definition): &(&String, &Definition)| {
            let module = &self.inputs[definition.input_index].module;
            let is_global = |index: usize| module.variables[index].declaration.space == Space::Global;
            definition.linkage != Linkage::Visible
                && matches!(module.find_symbol(name), Some(Symbol::Variable(index)) if is_global(index))
        };
        self.definitions.iter().find(is_weak_variable).map(|(name, _)| name.as_str())
    }

    pub fn link(&self) -> Result<LinkedPtx, LinkError> {
        let mut writer = writer::Writer::new(&self.inputs).ok_or(LinkError::NoInput)?;
        let mut undefined_names = BTreeSet::new();
        let mut ambiguous_names = HashSet::default();
        let imports = self.inputs.iter().flat_map(Input::iter_imports);
        let mut used_names: HashSet<&str> =
            imports.chain(self.definitions.keys().map(|name| &**name)).collect();
        // No input contains this, so a name that ends with it and an input index is unique.
        let mut separator = String::from("$input");
        while self.inputs.iter().any(|input| input.module.text.contains(&separator)) {
            separator = separator.repeat(2);
        }
        for (input_index, input) in self.inputs.iter().enumerate() {
            let mut new_names = HashMap::default();
            for (name, _) in input.iter_definitions().filter(|(_, linkage)| *linkage == Linkage::Private) {
                if !used_names.insert(name) {
                    new_names.insert(name, format!("{name}{separator}{input_index}"));
                    ambiguous_names.insert(name.to_owned());
                }
            }
            let mut unreferenced_imports: HashSet<&str> = input
                .iter_imports()
                .filter(|name| !self.definitions.contains_key(*name) && !SYSTEM_CALLS.contains(name))
                .collect();
            let is_selected = |name: &str| self.definitions[name].input_index == input_index;
            writer.write_input(input, &new_names, is_selected, |referenced_name| {
                undefined_names.extend(unreferenced_imports.take(referenced_name).map(String::from));
            });
        }
        Ok(LinkedPtx { text: writer.into_text(), undefined_names, ambiguous_names })
    }
}
