//! FMA contraction: finds the multiplications and additions that NVIDIA's assembler, `ptxas`, fuses into one
//! operation with a single rounding. The pass runs on PTX syntax, before lowering.
//!
//! A product is a `mul` with no rounding modifier, or an approximate division. It is fused if every use of
//! it, through moves and sign changes, is an `add` or `sub` with the same type and `.ftz` modifier. Those
//! uses must be in its basic block, unless a factor is in constant memory, a parameter or a literal.
//!
//! Not modeled: fusions that appear only after `ptxas` has inlined a call, forwarded an `st.local` to an
//! `ld.local`, or unrolled a loop differently from `unroll_loops`.

mod dead_stores;
mod flow;
mod scan;
mod unroll;

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

pub use unroll::unroll_loops;

use cutape_ptx::syntax::{Function, Operand};
use flow::{
    BlockBoundary, RegisterAccesses, find_block_boundaries, get_register_index, is_arithmetic,
    list_register_accesses,
};
use scan::ProductScan;

/// The fusion decisions for a function, keyed by instruction index.
#[derive(Default)]
pub struct Fusions {
    pub products: HashSet<usize>,
    pub sums: HashMap<usize, ProductTerm>,
    /// The approximate instructions whose last operand is a compile-time constant.
    pub constant_folded: HashSet<usize>,
}

/// An operand of an addition that is the result of the instruction `product`.
#[derive(Clone, Copy)]
pub struct ProductTerm {
    pub product: usize,
    pub negated: bool,
    /// The index of the operand in the addition: 0 or 1.
    pub operand: usize,
    /// Set if the product's only use is a sign change with `.ftz`. Such a product is duplicated into each
    /// sum, regardless of other uses.
    is_duplicated: bool,
}

/// Returns the fusions of `function`, and whether each of its registers is read.
pub fn find_fusions(function: &Function, is_kernel: bool) -> (Fusions, Vec<bool>) {
    let mut accesses: Vec<_> = function
        .instructions
        .iter()
        .map(|instruction| list_register_accesses(function, instruction))
        .collect();
    let [read_counts, write_counts] = count_register_accesses(function, &accesses);
    let mut fusions = select_fusions(scan_products(function, is_kernel, &accesses));

    let dead_stores = dead_stores::find_dead_stores(function, is_kernel, &write_counts);
    for &(instruction_index, register) in &dead_stores {
        let reads = &mut accesses[instruction_index].reads;
        reads.swap_remove(
            reads
                .iter()
                .position(|read| *read == register)
                .expect("the stored register is in the reads of its store"),
        );
    }
    if !dead_stores.is_empty() {
        select_late_fusions(
            scan_products(function, is_kernel, &accesses),
            &find_block_boundaries(function),
            &mut fusions,
        );
    }
    (fusions, read_counts.iter().map(|count| *count > 0).collect())
}

fn iter_result_registers(function: &Function) -> impl Iterator<Item = usize> {
    function.results.iter().filter_map(|symbol| get_register_index(&Operand::Symbol(*symbol)))
}

/// Returns the read count and the write count of each register.
fn count_register_accesses(function: &Function, accesses: &[RegisterAccesses]) -> [Vec<usize>; 2] {
    let [mut read_counts, mut write_counts] = [(); 2].map(|()| vec![0; function.registers.len()]);
    iter_result_registers(function).for_each(|register| read_counts[register] += 1);
    for RegisterAccesses { reads, writes } in accesses {
        reads.iter().for_each(|register| read_counts[*register] += 1);
        writes.iter().for_each(|register| write_counts[*register] += 1);
    }
    [read_counts, write_counts]
}

/// Runs a `ProductScan` over `function`, skipping arithmetic whose result is never read.
fn scan_products(function: &Function, is_kernel: bool, accesses: &[RegisterAccesses]) -> scan::ScanResult {
    let [mut read_counts, write_counts] = count_register_accesses(function, accesses);
    // `use_counts` has an upper bound on the number of reads of each instruction's results.
    let (boundaries, mut use_counts) = (find_block_boundaries(function), vec![0; accesses.len()]);
    let is_dead = |instruction_index: usize, use_count| {
        use_count == 0 && is_arithmetic(function.forms[function.instructions[instruction_index].form].opcode)
    };
    // For each register that the rest of the basic block overwrites, the number of reads before that write.
    let mut reads_before_write = HashMap::default();
    for (instruction_index, RegisterAccesses { reads, writes }) in accesses.iter().enumerate().rev() {
        if boundaries[instruction_index + 1].is_some() {
            reads_before_write.clear();
        }
        use_counts[instruction_index] = writes
            .iter()
            .map(|register| reads_before_write.insert(*register, 0).unwrap_or(read_counts[*register]))
            .sum();
        for register in reads {
            if is_dead(instruction_index, use_counts[instruction_index]) {
                read_counts[*register] -= 1;
            } else {
                reads_before_write.entry(*register).and_modify(|count| *count += 1);
            }
        }
    }

    let mut scan = ProductScan::new(function, is_kernel, write_counts, iter_result_registers(function));
    for (instruction_index, (boundary, RegisterAccesses { reads, writes })) in
        boundaries.into_iter().zip(accesses).enumerate()
    {
        boundary.inspect(|boundary| scan.end_block(*boundary));
        if !is_dead(instruction_index, use_counts[instruction_index]) {
            scan.visit_instruction(instruction_index, reads, writes, use_counts[instruction_index]);
        }
    }
    scan.end_block(BlockBoundary::Join);
    scan.finish()
}

/// Selects the fusions. Products with one use are fused first. A sum of two products fuses the one with fewer
/// uses, or the left one in a tie. The other product must then be rounded, so no later sum fuses it.
fn select_fusions(
    scan::ScanResult { sums, mut rounded_products, constant_folded }: scan::ScanResult,
) -> Fusions {
    let mut use_counts = HashMap::<usize, usize>::default();
    for (_, terms) in &sums {
        for term in terms.iter().flatten() {
            let count = use_counts.entry(term.product).or_default();
            *count = if term.is_duplicated { 1 } else { *count + 1 };
        }
        let products = terms.map(|term| term.map(|term| term.product));
        rounded_products.extend(products[0].filter(|_| products[0] == products[1]));
    }
    let mut fusions = Fusions { constant_folded, ..Fusions::default() };
    for max_use_count in [1, usize::MAX] {
        for (instruction_index, terms) in &sums {
            let candidates = terms.iter().flatten().filter(|term| !rounded_products.contains(&term.product));
            let best = candidates
                .min_by_key(|term| use_counts[&term.product])
                .filter(|term| use_counts[&term.product] <= max_use_count);
            if let (Some(&term), Entry::Vacant(entry)) = (best, fusions.sums.entry(*instruction_index)) {
                entry.insert(term);
                fusions.products.insert(term.product);
                rounded_products.extend(
                    terms[1 - term.operand].filter(|other| !other.is_duplicated).map(|other| other.product),
                );
            }
        }
    }
    fusions
}

/// Adds the fusions that dead store elimination enables. `ptxas` removes dead stores after its main fusion
/// pass, and then fuses only a product whose single use is in the same basic block.
fn select_late_fusions(
    scan_result: scan::ScanResult,
    boundaries: &[Option<BlockBoundary>],
    fusions: &mut Fusions,
) {
    let mut use_counts = HashMap::<usize, usize>::default();
    for term in scan_result.sums.iter().flat_map(|(_, terms)| terms).flatten() {
        *use_counts.entry(term.product).or_default() += 1;
    }
    let blocks = Vec::from_iter(boundaries.iter().scan(0, |block, boundary| {
        *block += usize::from(boundary.is_some());
        Some(*block)
    }));
    for (instruction_index, terms) in scan_result.sums {
        let is_fusible = |&ProductTerm { product, .. }: &ProductTerm| {
            use_counts[&product] == 1
                && blocks[product] == blocks[instruction_index]
                && !scan_result.rounded_products.contains(&product)
        };
        if let (Some(term), Entry::Vacant(entry)) =
            (terms.into_iter().flatten().find(is_fusible), fusions.sums.entry(instruction_index))
        {
            fusions.products.insert(entry.insert(term).product);
        }
    }
}
