//! Derives a kernel's [`Behavior`] from its instructions, its call graph and its value-flow graph.

use foldhash::HashMap;

use super::dependencies::{CallOperands, Dependencies};
use super::effect::Effect;
use super::flow::MemoryReads;
use super::graph::{Node, NodeUses};
use super::is_output_only_function;
use crate::behavior::{Behavior, ParamWord, Polling};
use crate::syntax::{Function, Instruction, InstructionForm, Module, Opcode, Operand, Symbol};

/// Prefixes of the special registers whose values follow from the launch configuration and the device model.
const DETERMINISTIC_REGISTERS: [&str; 16] = [
    "%tid",
    "%ntid",
    "%ctaid",
    "%nctaid",
    "%laneid",
    "%lanemask_",
    "%cluster",
    "%nclusterid",
    "%is_explicit_cluster",
    "%nwarpid",
    "%nsmid",
    "%total_smem_size",
    "%aggr_smem_size",
    "%dynamic_smem_size",
    "%reserved_smem_offset",
    "WARP_SZ",
];

pub(super) fn get_behavior(
    module: &Module,
    dependencies: &Dependencies<'_>,
    memory_reads: &MemoryReads,
    uses: &NodeUses,
    address_words: Vec<ParamWord>,
) -> Behavior {
    let is_any_global = |addresses: &[Node]| addresses.iter().any(|address| uses.is_global_address(*address));
    let external_functions = dependencies.functions.iter().filter(|(_, function)| function.is_none());
    let external_names: Vec<_> =
        external_functions.map(|(index, _)| module.functions[*index].name.as_str()).collect();
    let list_functions = || dependencies.functions.iter().filter_map(|(_, function)| *function);
    let has_opcode =
        |opcode| list_functions().any(|function| function.forms.iter().any(|form| form.opcode == opcode));

    let has_fence = has_opcode(Opcode::Fence) || has_opcode(Opcode::Membar);
    // A load that bypasses the L1 cache observes other multiprocessors' stores, so older code polls with it.
    let bypasses_l1 = list_functions()
        .flat_map(|function| &function.forms)
        .any(|form| form.opcode == Opcode::Ld && form.has_modifier(".cg"));
    let polling = if is_any_global(&memory_reads.coherent_loads) {
        Polling::Explicit
    } else if memory_reads.has_unknown_code
        || is_any_global(&memory_reads.fetching_atomics)
        || (has_fence || bypasses_l1) && is_any_global(&memory_reads.loads)
    {
        Polling::Possible
    } else {
        Polling::Never
    };
    Behavior {
        polling,
        may_print: external_names.iter().any(|name| may_print(name)),
        is_nondeterministic: polling != Polling::Never
            || !memory_reads.fetching_atomics.is_empty()
            || !external_names.iter().all(|name| is_output_only_function(name))
            || list_functions().any(has_nondeterministic_instruction),
        has_dynamic_stack: memory_reads.has_unknown_code
            || dependencies.calls_indirectly
            || has_opcode(Opcode::Alloca)
            || has_recursion(dependencies),
        dereferences_loaded_pointer: uses.is_base_address(Node::LOADED),
        address_words: Some(address_words),
    }
}

/// Whether a call of `function`, which the module does not define, may write to the `printf` buffer.
pub(crate) fn may_print(function: &str) -> bool {
    !matches!(function, "__assertfail" | "malloc" | "free")
}

/// Whether a load with `form` observes stores that other agents make while the kernel runs.
pub(super) fn is_coherent_load(form: &InstructionForm) -> bool {
    [".volatile", ".relaxed", ".acquire", ".mmio", ".cv"].iter().any(|modifier| form.has_modifier(modifier))
}

/// For each register of `function`, whether it is returned or is an operand other than an atomic's result.
pub(super) fn find_used_registers(function: &Function) -> Vec<bool> {
    let mut is_used = vec![false; function.registers.len()];
    let mut mark_used = |symbol| {
        if let Some(Symbol::Register(index)) = symbol {
            is_used[index] = true;
        }
    };
    function.results.iter().for_each(|result| mark_used(Some(*result)));
    for instruction in &function.instructions {
        let result_count = usize::from(function.forms[instruction.form].opcode == Opcode::Atom);
        for operand in instruction.operands.iter().skip(result_count) {
            operand.for_each_leaf(&mut |leaf| mark_used(leaf.symbol()));
        }
    }
    is_used
}

fn has_nondeterministic_instruction(function: &Function) -> bool {
    function.forms.iter().any(is_order_dependent) || function.instructions.iter().any(reads_varying_register)
}

/// Whether the effect of `form` depends on the order in which threads execute it.
fn is_order_dependent(form: &InstructionForm) -> bool {
    let is_reduction = matches!(form.opcode, Opcode::Atom | Opcode::Red | Opcode::Sured)
        || Effect::from_form(form) != Effect::NoDataFlow
            && [".red", ".reduce", ".ld_reduce"].iter().any(|variant| form.has_modifier(variant));
    let is_order_sensitive = |modifier: &str| {
        matches!(modifier, ".exch" | ".cas" | ".inc" | ".dec")
            || [".f16", ".f32", ".f64", ".bf16", ".e4m3", ".e5m2"].iter().any(|ty| modifier.starts_with(ty))
    };
    // The element type of a tensor reduction is in its map, and may be a floating-point type.
    let is_tensor_sum = form.has_modifier(".tensor") && form.has_modifier(".add");
    is_tensor_sum
        || matches!(form.opcode, Opcode::Activemask | Opcode::Clusterlaunchcontrol)
        || is_reduction && form.modifiers.iter().any(|modifier| is_order_sensitive(modifier))
}

fn reads_varying_register(instruction: &Instruction) -> bool {
    let mut is_varying = false;
    for operand in &instruction.operands {
        operand.for_each_leaf(&mut |leaf| {
            if let Operand::Special(name) = leaf {
                is_varying |= !DETERMINISTIC_REGISTERS.iter().any(|prefix| name.starts_with(prefix));
            }
        });
    }
    is_varying
}

/// Whether the graph of direct calls has a cycle, by Kahn's algorithm.
fn has_recursion(dependencies: &Dependencies<'_>) -> bool {
    let list_callees = |function: &Function| -> Vec<usize> {
        let calls = function
            .instructions
            .iter()
            .filter(|instruction| function.forms[instruction.form].opcode == Opcode::Call);
        calls.filter_map(|call| CallOperands::new(&call.operands).callee).collect()
    };
    let mut callees: HashMap<_, _> = dependencies
        .functions
        .iter()
        .map(|(index, function)| (*index, function.map_or_default(list_callees)))
        .collect();
    let mut caller_counts = HashMap::<usize, usize>::default();
    callees.values().flatten().for_each(|callee| *caller_counts.entry(*callee).or_default() += 1);
    let mut roots: Vec<_> = callees
        .keys()
        .copied()
        .filter(|function_index| !caller_counts.contains_key(function_index))
        .collect();
    while let Some(root) = roots.pop() {
        for callee in callees.remove(&root).unwrap_or_default() {
            let caller_count = caller_counts.entry(callee).or_default();
            *caller_count -= 1;
            roots.extend((*caller_count == 0).then_some(callee));
        }
    }
    !callees.is_empty()
}
