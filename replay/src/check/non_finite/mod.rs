//! Finds the first computation that wrote a NaN, and an earlier one that wrote an infinity.
//!
//! [`OutputSearch`] scans the bytes that each computation wrote. By then a computation may have overwritten its inputs,
//! so [`InputSearch`] scans those in a second execution of the trace.

mod evidence;
mod message;
mod operands;
mod ptx_types;
mod scan;
mod signature;

use std::sync::Arc;

use cutape_api::{AllocationId, CallSite};
pub use cutape_blas::Element;
use cutape_ptx::Kernel;
use cutape_tracker::{Access, AccessKind, Computation};
use evidence::{Evidence, InferredType};
use operands::{KernelTypeCache, Operands, TypedAccess, decode_scalar};
use rustc_hash::{FxHashMap, FxHashSet};
use scan::{Class, Hit, Hits};

use crate::computed::Phase;

/// An element type that the user states. An integer type excludes the memory from the search.
#[derive(Clone, Copy, Debug)]
pub struct StatedType {
    /// The allocation, by its ID in the trace. `None` for all memory whose type is not evident.
    pub allocation: Option<AllocationId>,
    pub element: Element,
}

/// Identifies a computation in both executions. A graph launch has several.
#[derive(Clone)]
struct ComputationId {
    site: CallSite,
    index: u32,
    kernel: Option<Arc<Kernel>>,
}

/// The number of computations of each call that have finished.
#[derive(Default)]
struct ComputationCounts(FxHashMap<u64, u32>);

impl ComputationCounts {
    fn identify(&mut self, computation: &Computation, phase: Phase) -> ComputationId {
        let count = self.0.entry(computation.site.number).or_default();
        let index = *count;
        *count += u32::from(phase == Phase::Finished);
        ComputationId {
            site: computation.site,
            index,
            kernel: computation.launch().map(|launch| launch.kernel.clone()),
        }
    }
}

/// The first write of a value of `class`.
pub struct FirstWrite {
    class: Class,
    writer: ComputationId,
    hit: Hit,
    /// The bytes that `writer` read.
    reads: Vec<TypedAccess>,
    /// The non-finite scalar arguments, with their names.
    scalars: Vec<(String, f64)>,
    /// The non-finite values in `reads` before `writer` ran. It is `None` until the second execution reaches `writer`.
    inputs: Option<Hits>,
    /// The earlier computations that stored, with no evident type, a value that is of `class` as `writer` reads it.
    untyped_writes: Vec<(ComputationId, Hit)>,
}

#[derive(Default)]
pub struct OutputSearch {
    /// The stated types, by the model's allocation IDs.
    pub stated_types: FxHashMap<Option<AllocationId>, Element>,
    cache: KernelTypeCache,
    counts: ComputationCounts,
    /// The allocations whose last writer stored integers.
    integer_allocations: FxHashSet<AllocationId>,
    variable_names: FxHashMap<AllocationId, String>,
    first_writes: Vec<FirstWrite>,
    /// The first write of bytes of no evident type that would be non-finite under some type.
    first_ambiguous_write: Option<(ComputationId, AllocationId)>,
    finished_count: u64,
}

fn list_accesses(computation: &Computation, kinds: &[AccessKind]) -> Vec<Access> {
    let accesses = computation.tracker.race_detector.get_running_accesses().iter();
    accesses.filter(|access| kinds.contains(&access.usage)).cloned().collect()
}

const WRITES: &[AccessKind] = &[AccessKind::Write, AccessKind::AtomicWrite];
const READS: &[AccessKind] = &[AccessKind::Read, AccessKind::AtomicRead, AccessKind::AtomicWrite];

impl OutputSearch {
    fn has_found(&self, class: Class) -> bool {
        self.first_writes.iter().any(|write| write.class == class)
    }

    fn list_typed_accesses(
        &self,
        computation: &Computation,
        operands: &Operands,
        is_write: bool,
    ) -> Vec<TypedAccess> {
        let add_types = |access: &Access| {
            let mut typed = operands.add_types(access, is_write, computation);
            for (_, evidence) in &mut typed.parts {
                let is_evident = matches!(evidence.infer_type(), InferredType::Float(_))
                    || *evidence == Evidence::INTEGER | Evidence::COMPUTED;
                let stated = self
                    .stated_types
                    .get(&Some(access.allocation))
                    .or(self.stated_types.get(&None).filter(|_| !is_evident));
                *evidence =
                    stated.map_or(*evidence, |element| Evidence::from_element(*element) | Evidence::COMPUTED);
            }
            typed
        };
        list_accesses(computation, if is_write { WRITES } else { READS }).iter().map(add_types).collect()
    }

    pub fn observe(&mut self, computation: &mut Computation, phase: Phase) {
        if phase == Phase::Before || self.has_found(Class::Nan) {
            return;
        }
        self.finished_count += 1;
        let (writer, operands) =
            (self.counts.identify(computation, phase), Operands::collect(computation, &mut self.cache));
        self.variable_names.extend(operands.variable_names.iter().cloned());
        let reads = self.list_typed_accesses(computation, &operands, false);
        // A kernel may copy integers with floating-point loads and stores.
        let reads_integers = reads.iter().any(|read| self.integer_allocations.contains(&read.allocation));
        let mut hits = Hits::default();
        operands.host_result.inspect(|(element, value)| hits.add_value(None, *element, *value));
        for write in self.list_typed_accesses(computation, &operands, true) {
            let mut has_only_integers = true;
            for (range, evidence) in write.split_ranges(write.bytes.iter()) {
                let is_copy = !evidence.intersects(Evidence::COMPUTED);
                has_only_integers &= if is_copy {
                    reads_integers
                } else {
                    !evidence.has_float() && evidence.intersects(Evidence::INTEGER)
                };
                match evidence.infer_type() {
                    InferredType::Float(_) if is_copy && reads_integers => {}
                    InferredType::Float(element) => {
                        hits.scan_range(computation, write.allocation, range, element)
                    }
                    InferredType::Unknown if self.first_ambiguous_write.is_none() => {
                        let mut possible_hits = Hits::default();
                        for element in evidence
                            .get_float()
                            .map_or(vec![Element::F16, Element::Bf16], |element| vec![element])
                        {
                            // A non-finite f32 or f64 has a non-finite f16 in its high bytes.
                            possible_hits.scan_range(computation, write.allocation, range.clone(), element);
                        }
                        self.first_ambiguous_write =
                            (!possible_hits.is_empty()).then(|| (writer.clone(), write.allocation));
                    }
                    _ => {}
                }
            }
            match has_only_integers {
                true => self.integer_allocations.insert(write.allocation),
                false => self.integer_allocations.remove(&write.allocation),
            };
        }
        let first_hit =
            [Class::Nan, Class::Infinity].into_iter().find_map(|class| Some((class, hits.get(class)?)));
        if let Some((class, hit)) = first_hit.filter(|(class, _)| !self.has_found(*class)) {
            // An untyped argument that is stored unchanged is an input too.
            let stored_arguments = computation
                .iter_arguments()
                .enumerate()
                .filter_map(|(index, argument)| decode_scalar(index, Some(argument), hit.element))
                .filter(|(_, value)| value.to_bits() == hit.value.to_bits());
            let scalars = operands
                .scalars
                .into_iter()
                .chain(stored_arguments)
                .filter(|(_, value)| !value.is_finite())
                .collect();
            self.first_writes.push(FirstWrite {
                class,
                writer,
                hit,
                reads,
                scalars,
                inputs: None,
                untyped_writes: Vec::new(),
            });
        }
    }

    /// Returns the search for the second execution, if one is needed.
    pub fn start_input_search(&mut self) -> Option<InputSearch> {
        let first_writes = std::mem::take(&mut self.first_writes);
        (!first_writes.is_empty()).then(|| InputSearch { first_writes, counts: ComputationCounts::default() })
    }
}

#[derive(Default)]
pub struct InputSearch {
    first_writes: Vec<FirstWrite>,
    counts: ComputationCounts,
}

/// Scans the `ranges` of the allocation of `read`, under the types with which `read` loads them.
fn scan_as_read(
    hits: &mut Hits,
    computation: &mut Computation,
    read: &TypedAccess,
    ranges: &cutape_tracker::Footprint,
) {
    for (range, evidence) in read.split_ranges(ranges.iter()) {
        if let Some(element) = evidence.get_float() {
            hits.scan_range(computation, read.allocation, range, element);
        }
    }
}

impl InputSearch {
    pub fn is_complete(&self) -> bool {
        self.first_writes.iter().all(|write| write.inputs.is_some())
    }

    pub fn observe(&mut self, computation: &mut Computation, phase: Phase) {
        let id = self.counts.identify(computation, phase);
        for first in self.first_writes.iter_mut().filter(|write| write.inputs.is_none()) {
            let mut hits = Hits::default();
            if phase == Phase::Finished {
                for write in list_accesses(computation, WRITES) {
                    for read in first.reads.iter().filter(|read| read.allocation == write.allocation) {
                        scan_as_read(&mut hits, computation, read, &write.bytes);
                    }
                }
                first.untyped_writes.extend(hits.get(first.class).map(|hit| (id.clone(), hit)));
            } else if (id.site.number, id.index) == (first.writer.site.number, first.writer.index) {
                first.reads.iter().for_each(|read| scan_as_read(&mut hits, computation, read, &read.bytes));
                first.inputs = Some(hits);
            }
        }
    }
}
