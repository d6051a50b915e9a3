//! The `.nv.callgraph` section of a cubin.
//!
//! Each entry is two 32-bit symbol indices. An entry whose first field is zero starts a group, and its second
//! field identifies the group. An entry of the group [`DIRECT_CALLS`] is a caller and a callee. An entry of
//! any other group starts with a function that makes indirect calls or whose address is taken.

use object::{LittleEndian as LE, U32};

use super::elf::Elf;

const DIRECT_CALLS: usize = 0xffff_ffff;

/// Returns, for each symbol, whether it is a function that may call `vprintf`.
pub(super) fn find_printing_functions(elf: &Elf<'_>) -> Vec<bool> {
    let imports = elf
        .symbols
        .iter()
        .enumerate()
        .filter(|(_, symbol)| symbol.is_function() && symbol.section_index == 0);
    if !imports.clone().any(|(_, symbol)| symbol.name == "vprintf") {
        return vec![false; elf.symbols.len()];
    }
    // Another import, such as the device runtime's launch function, may run any kernel of the image.
    let printing_imports = imports.filter(|(_, symbol)| crate::analysis::may_print(&symbol.name));
    find_callers(elf, printing_imports.map(|(index, _)| index).collect())
        .unwrap_or(vec![true; elf.symbols.len()])
}

/// Returns, for each symbol, whether it may transitively call one of `callees`. Returns `None` if the call
/// graph is absent or incomplete.
fn find_callers(elf: &Elf<'_>, callees: Vec<usize>) -> Option<Vec<bool>> {
    let section = elf.sections.iter().find(|section| section.name == ".nv.callgraph")?;
    let mut callers = vec![Vec::new(); elf.symbols.len()];
    let mut worklist = Vec::new();
    let mut group = 0;
    for entry in elf.read_section(section).ok()?.as_entries::<[U32<LE>; 2]>() {
        match (entry[0].get(LE) as usize, entry[1].get(LE) as usize) {
            (0, marker) => group = marker,
            (caller, callee) if group == DIRECT_CALLS => callers.get_mut(callee)?.push(caller),
            (function, _) => worklist.push(function),
        }
    }
    if callees.iter().any(|callee| callers[*callee].is_empty()) {
        return None;
    }
    worklist.extend(callees);
    let mut is_caller = vec![false; elf.symbols.len()];
    while let Some(function) = worklist.pop() {
        if !std::mem::replace(is_caller.get_mut(function)?, true) {
            worklist.extend(&callers[function]);
        }
    }
    Some(is_caller)
}
