//! Finds the local stores that `ptxas` eliminates. A product that only such a store uses does not need
//! rounding.
//!
//! `ptxas` promotes a kernel's small arrays of words to registers if their addresses do not escape. A stored
//! word is then dead unless a load may read it. An index that is not a literal may alias any word.

use foldhash::HashMap;

use super::flow::get_register_index;
use cutape_ptx::syntax::{Function, Opcode, Operand, Space, Symbol, Target, Type};

/// A set with one bit per word of a function's local arrays.
type WordSet = u128;

/// The maximum total size of promoted arrays. The exact limit of `ptxas` is between this value and 384.
const MAX_PROMOTED_SIZE: u64 = 320;

fn are_arrays_promoted(function: &Function) -> bool {
    let arrays = function.locals.iter().filter(|local| local.space == Space::Local);
    arrays.fold(0, |total, local| local.size.saturating_add(total)) <= MAX_PROMOTED_SIZE
        && function.forms.iter().all(|form| match (form.opcode, form.has_modifier(".local")) {
            (Opcode::Ld | Opcode::St, true) => {
                form.modifiers.last().and_then(|ty| Type::parse(ty)).is_some_and(|ty| ty.size == 4)
            }
            (opcode, is_local) => !is_local && !matches!(opcode, Opcode::Call | Opcode::Brx),
        })
}

/// Returns the offset of each local array in their concatenation, and the offset held by each register that
/// has a constant address in them.
fn find_constant_addresses(function: &Function, write_counts: &[usize]) -> HashMap<Symbol, i64> {
    let (mut constant_addresses, mut next_offset) = (HashMap::default(), 0);
    for (index, array) in function.locals.iter().enumerate().filter(|(_, local)| local.space == Space::Local)
    {
        constant_addresses.insert(Symbol::Local(index), next_offset);
        next_offset += array.size.next_multiple_of(4) as i64;
    }
    for instruction in &function.instructions {
        let (to, from, step) = match (function.forms[instruction.form].opcode, &instruction.operands[..]) {
            (Opcode::Mov, [to, Operand::Symbol(from)]) => (to, from, Some(0)),
            (Opcode::Add, [to, Operand::Symbol(from), Operand::Constant(step)]) => {
                (to, from, step.as_integer())
            }
            _ => continue,
        };
        let address =
            constant_addresses.get(from).zip(step).map(|(base, step)| base.wrapping_add(step as i64));
        constant_addresses.extend(
            get_register_index(to)
                .filter(|index| write_counts[*index] == 1)
                .map(Symbol::Register)
                .zip(address),
        );
    }
    constant_addresses
}

/// Returns the control flow predecessors of each instruction.
fn list_predecessors(function: &Function) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); function.instructions.len() + 1];
    for (instruction_index, instruction) in function.instructions.iter().enumerate() {
        let opcode = function.forms[instruction.form].opcode;
        if let (Opcode::Bra, [Operand::Label(label)]) = (opcode, &instruction.operands[..])
            && let Target::Instruction(to) = function.targets[*label]
        {
            predecessors[to].push(instruction_index);
        }
        if instruction.guard.is_some() || !matches!(opcode, Opcode::Bra | Opcode::Ret | Opcode::Exit) {
            predecessors[instruction_index + 1].push(instruction_index);
        }
    }
    predecessors
}

/// Returns each value operand of a load or a store, with its word if the address is constant.
fn list_words<'f>(
    address: &Operand,
    values: &'f Operand,
    constant_addresses: &HashMap<Symbol, i64>,
) -> impl Iterator<Item = (&'f Operand, Option<WordSet>)> + use<'f> {
    let start = match address {
        Operand::Address { base: Some(base), offset, .. } => {
            constant_addresses.get(base).map(|base_offset| base_offset.wrapping_add(*offset))
        }
        _ => None,
    };
    let values =
        if let Operand::Vector(elements) = values { &elements[..] } else { std::slice::from_ref(values) };
    let get_word = move |position| WordSet::checked_shl(1, u32::try_from(start? / 4 + position).ok()?);
    values.iter().zip((0..).map(get_word))
}

/// Returns the instruction index and the source register of each dead stored word. `write_counts` is indexed
/// by register.
pub fn find_dead_stores(function: &Function, is_kernel: bool, write_counts: &[usize]) -> Vec<(usize, usize)> {
    let has_local_load =
        function.forms.iter().any(|form| form.opcode == Opcode::Ld && form.has_modifier(".local"));
    if !is_kernel || !has_local_load || !are_arrays_promoted(function) {
        return Vec::new();
    }
    let (constant_addresses, predecessors) =
        (find_constant_addresses(function, write_counts), list_predecessors(function));
    let (mut worklist, mut stored) = (Vec::new(), Vec::new());
    let mut killed: Vec<WordSet> = vec![0; function.instructions.len()];
    for (instruction_index, instruction) in function.instructions.iter().enumerate() {
        let form = &function.forms[instruction.form];
        match (form.opcode, form.has_modifier(".local"), &instruction.operands[..]) {
            (Opcode::Ld, true, [values, address]) => worklist.extend(
                list_words(address, values, &constant_addresses)
                    .map(|(_, word)| (instruction_index, word.unwrap_or(WordSet::MAX))),
            ),
            (Opcode::St, true, [address, values]) => {
                for (value, word) in list_words(address, values, &constant_addresses) {
                    killed[instruction_index] |= word.filter(|_| instruction.guard.is_none()).unwrap_or(0);
                    stored.extend(
                        get_register_index(value)
                            .map(|index| (instruction_index, index, word.unwrap_or(WordSet::MAX))),
                    );
                }
            }
            _ => {}
        }
    }
    let mut live_out: Vec<WordSet> = vec![0; function.instructions.len()];
    while let Some((instruction_index, live)) = worklist.pop() {
        for &predecessor in &predecessors[instruction_index] {
            let newly_live = live & !live_out[predecessor];
            live_out[predecessor] |= newly_live;
            worklist.extend(
                Some((predecessor, newly_live & !killed[predecessor])).filter(|(_, words)| *words != 0),
            );
        }
    }
    let dead =
        stored.into_iter().filter(|(instruction_index, _, word)| live_out[*instruction_index] & word == 0);
    dead.map(|(instruction_index, index, _)| (instruction_index, index)).collect()
}
