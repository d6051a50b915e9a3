//! Gives an element type to each byte that a kernel or a library job has accessed.

use std::{ops::Range, sync::Arc};

use cutape_api::{Address, AllocationId, Value};
use cutape_args::{FunctionId, Identify};
use cutape_blas::{BatchLayout, Element, Matrix, Reduction, Scalar, VectorUpdate};
use cutape_ptx::Kernel;
use cutape_tracker::{Access, Computation, Footprint, Launch};
use rustc_hash::FxHashMap;

use super::{
    evidence::{Evidence, InferredType, PointerTypes},
    ptx_types::{KernelTypes, PointerOrigin, infer_types},
    signature::list_pointee_types,
};
use crate::computed::{Destination, Job};

/// The pointers and the floating-point scalars of one computation.
#[derive(Default)]
pub struct Operands {
    direct: Vec<(Address, PointerTypes)>,
    /// The types for an allocation that none of `direct` points into.
    indirect: PointerTypes,
    /// The name and the value of each scalar.
    pub scalars: Vec<(String, f64)>,
    /// The type and the value of a result that a library returns in host memory.
    pub host_result: Option<(Element, f64)>,
    pub variable_names: Vec<(AllocationId, String)>,
}

/// The bytes of one allocation that a computation has read, or those that it has written.
#[derive(Clone)]
pub struct TypedAccess {
    pub allocation: AllocationId,
    pub bytes: Footprint,
    /// The offset at which each part of the allocation starts, in ascending order. The first is 0.
    pub parts: Vec<(u64, Evidence)>,
}

impl TypedAccess {
    /// Splits `ranges` of the allocation at the starts of the parts.
    pub fn split_ranges(
        &self,
        ranges: impl Iterator<Item = Range<u64>>,
    ) -> impl Iterator<Item = (Range<u64>, Evidence)> {
        ranges.flat_map(move |range| {
            let ends = self.parts.iter().skip(1).map(|(start, _)| *start).chain([u64::MAX]);
            let parts = self.parts.iter().zip(ends).map(move |((start, evidence), end)| {
                (range.start.max(*start)..range.end.min(end), *evidence)
            });
            parts.filter(|(range, _)| !range.is_empty())
        })
    }
}

/// The types of each kernel that has been launched, by its address. The `Arc` keeps the address from being reused.
#[derive(Default)]
pub struct KernelTypeCache(FxHashMap<usize, (Arc<Kernel>, KernelTypes)>);

/// Combines the types in the PTX with those in the kernel's C++ name.
fn analyze_kernel(launch: &Launch) -> KernelTypes {
    let source = launch.image.get_source(&launch.kernel.name).ok().flatten();
    let mut types = source.as_ref().map_or_default(infer_types);
    let pointees = list_pointee_types(&launch.kernel.name);
    if launch.kernel.params.as_ref().is_none_or(|params| params.len() != pointees.len()) {
        return types;
    }
    for (origin, PointerTypes { loads, stores }) in &mut types.pointers {
        let PointerOrigin::Argument { index, offset: 0 } = *origin else { continue };
        let Some(declared) = pointees[index].map(Evidence::from_element) else { continue };
        for evidence in
            [loads, stores].into_iter().flatten().filter(|evidence| !evidence.intersects(Evidence::EXPLICIT))
        {
            // A program may keep integers in a buffer that it declares as floats.
            if !(evidence.intersects(Evidence::INTEGER) && evidence.infer_type() == InferredType::NotFloat) {
                *evidence = declared | Evidence::COMPUTED;
            }
        }
    }
    types
}

fn find_pointer(argument: &Value, offset: u64) -> Option<Address> {
    match argument {
        Value::Blob(blob) => {
            blob.relocations.iter().find(|pointer| pointer.offset == offset).map(|pointer| pointer.target)
        }
        _ => argument.address().filter(|_| offset == 0),
    }
}

/// Returns the name and the value of the kernel argument `index`, if it is a scalar with the size of `element`.
pub fn decode_scalar(index: usize, argument: Option<&Value>, element: Element) -> Option<(String, f64)> {
    let &Value::Bits { size, bits } = argument? else { return None };
    (u64::from(size) == element.size())
        .then(|| (format!("params[{index}]"), element.decode_to_f64(&bits.to_le_bytes())[0]))
}

fn unite(evidence: &mut Option<Evidence>, other: Option<Evidence>) {
    if let Some(other) = other {
        *evidence.get_or_insert_default() |= other;
    }
}

impl Operands {
    pub fn collect(computation: &Computation, cache: &mut KernelTypeCache) -> Self {
        let mut operands = Self::default();
        if let Some(job) = computation.job::<Job>() {
            operands.add_job(job, computation);
        } else if let Some(launch) = computation.launch() {
            let entry = cache.0.entry(Arc::as_ptr(&launch.kernel).addr());
            let (_, types) = entry.or_insert_with(|| (launch.kernel.clone(), analyze_kernel(launch)));
            operands.add_launch(launch, types, computation);
        }
        operands
    }

    fn add_launch(&mut self, launch: &Launch, types: &KernelTypes, computation: &Computation) {
        let arguments = Vec::from_iter(computation.iter_arguments());
        let source = launch.image.get_source(&launch.kernel.name).ok().flatten();
        let variables = Vec::from_iter(
            source.iter().flat_map(|source| &source.variable_indices).zip(computation.iter_variables()),
        );
        if let Some(source) = &source {
            let get_name = |index: usize| source.module.variables[index].declaration.name.clone();
            self.variable_names =
                variables.iter().map(|(index, allocation)| (*allocation, get_name(**index))).collect();
        }
        for &(origin, types) in &types.pointers {
            let address = match origin {
                PointerOrigin::Indirect => {
                    self.indirect = types;
                    continue;
                }
                PointerOrigin::Argument { index, offset } => {
                    arguments.get(index).and_then(|argument| find_pointer(argument, offset))
                }
                PointerOrigin::Variable(index) => variables
                    .iter()
                    .find(|(variable, _)| **variable == index)
                    .map(|(_, allocation)| allocation.with_offset(0)),
            };
            self.direct.extend(address.map(|address| (address, types)));
        }
        for &(index, element) in &types.float_params {
            self.scalars.extend(decode_scalar(index, arguments.get(index).copied(), element));
        }
    }

    fn add_operand(&mut self, raw_address: u64, element: Element, computation: &Computation) {
        let evidence = Some(Evidence::from_element(element) | Evidence::COMPUTED);
        let address = computation.tracker.symbols.resolve_address(raw_address);
        self.direct
            .extend(address.map(|address| (address, PointerTypes { loads: evidence, stores: evidence })));
    }

    fn add_matrix(&mut self, matrix: &Matrix, is_output: bool, computation: &Computation) {
        if matrix.batch_layout != BatchLayout::PointerArray {
            return self.add_operand(matrix.address, matrix.element, computation);
        }
        self.add_operand(matrix.address, Element::I32, computation);
        let evidence = if is_output { &mut self.indirect.stores } else { &mut self.indirect.loads };
        unite(evidence, Some(Evidence::from_element(matrix.element) | Evidence::COMPUTED));
    }

    fn add_scalar(&mut self, name: &str, scalar: Scalar, computation: &Computation) {
        match scalar {
            Scalar::Immediate(value) => self.scalars.push((name.into(), value)),
            Scalar::InMemory { address, element, .. } => self.add_operand(address, element, computation),
        }
    }

    fn add_job(&mut self, job: &Job, computation: &Computation) {
        let (matrices, scalars) = match *job {
            Job::NoOp => return,
            Job::Store(extent, _) => {
                use FunctionId::*;
                let element = match computation.site.function.id() {
                    curandGenerateUniform | curandGenerateNormal | curandGenerateLogNormal => Element::F32,
                    curandGenerateUniformDouble
                    | curandGenerateNormalDouble
                    | curandGenerateLogNormalDouble => Element::F64,
                    _ => Element::I32,
                };
                return self.add_operand(extent.address, element, computation);
            }
            Job::Products { ref products, .. } => {
                for product in products {
                    let (bias, auxiliary) =
                        (product.epilogue.bias.map(|(_, bias)| bias), product.epilogue.auxiliary);
                    for input in [product.a, product.b, product.c].iter().chain(&bias).chain(&auxiliary) {
                        self.add_matrix(input, false, computation);
                    }
                    self.add_matrix(&product.d, true, computation);
                    product.scales.iter().for_each(|scale| self.add_scalar("alpha", *scale, computation));
                    self.add_scalar("beta", product.beta, computation);
                }
                return;
            }
            Job::Update(VectorUpdate::Scale { alpha, x }) => (vec![x], vec![("alpha", alpha)]),
            Job::Update(VectorUpdate::AddScaled { alpha, x, y }) => (vec![x, y], vec![("alpha", alpha)]),
            Job::Update(VectorUpdate::Copy { x, y } | VectorUpdate::Swap { x, y }) => {
                (vec![x, y], Vec::new())
            }
            Job::Update(VectorUpdate::Rotate { x, y, cos, sin }) => {
                (vec![x, y], vec![("c", cos), ("s", sin)])
            }
            Job::Reduction(reduction, ref destination) => {
                let (inputs, element) = match reduction {
                    Reduction::AbsoluteSum(x) | Reduction::Norm(x) => (vec![x], x.element),
                    Reduction::Dot(x, y) => (vec![x, y], x.element),
                    Reduction::MaxIndex(x) | Reduction::MinIndex(x) => (vec![x], Element::I32),
                };
                match destination {
                    Destination::Device(address) => self.add_operand(*address, element, computation),
                    Destination::Host { memory, .. } => {
                        self.host_result = memory
                            .read(|bytes| element.decode_to_f64(bytes).first().map(|value| (element, *value)))
                    }
                }
                (inputs, Vec::new())
            }
        };
        matrices.iter().for_each(|matrix| self.add_matrix(matrix, false, computation));
        scalars.into_iter().for_each(|(name, scalar)| self.add_scalar(name, scalar, computation));
    }

    /// If several pointers are into one allocation, as into a pool, a byte belongs to the nearest one before it.
    pub fn add_types(&self, access: &Access, is_write: bool, computation: &Computation) -> TypedAccess {
        let select = |types: &PointerTypes| if is_write { types.stores } else { types.loads };
        let canonicalize = |allocation| computation.tracker.memory.canonicalize(allocation);
        let pointers = self
            .direct
            .iter()
            .filter(|(address, _)| canonicalize(address.allocation) == canonicalize(access.allocation));
        let mut parts =
            Vec::from_iter(pointers.filter_map(|(address, types)| {
                Some((address.signed_offset().max(0) as u64, select(types)?))
            }));
        parts.sort_by_key(|(offset, _)| *offset);
        parts.dedup_by(|(offset, evidence), (kept_offset, kept)| {
            (offset == kept_offset).then(|| *kept |= *evidence).is_some()
        });
        match parts.first_mut() {
            Some((offset, _)) => *offset = 0,
            None => parts.push((0, select(&self.indirect).unwrap_or(Evidence::UNTYPED))),
        }
        TypedAccess { allocation: access.allocation, bytes: access.bytes.clone(), parts }
    }
}
