//! The cuRAND emulator.

use std::{
    iter,
    sync::{Arc, OnceLock},
};

use cutape_api::{
    Blob, Call, HandleId, HandleKind, Status, ThreadNumber, Value,
    constants::{GENERATOR_TYPE, ORDERING, VECTOR_SET},
};
use cutape_args::{
    CallView, CurandCreatePoissonDistribution, CurandGeneration, CurandTableQuery, FunctionId, Identify,
};
use cutape_blas::Extent;
use cutape_host_memory::buffers;
use cutape_random::{
    Algorithm, Distribution, Error, Generator, GeneratorLocation, Ordering, Precision, ScramblingTables,
    Width, compute_direction_vectors, is_poisson_mean,
};
use cutape_tracker::{Rejection, ensure, rejection};

use super::{
    LibraryEmulator, emulated, ensure_host_output, get_raw_address, handle_object_call, recorded_or,
};
use crate::{
    computed::{Job, MAX_OPERAND_SIZE},
    driver::state::DriverState,
    error::{Failure, ModelError, ModelResult, fail_as_unsupported},
    handler::{HandlerEntry, accept_call, handlers},
};

const NOT_INITIALIZED: Status = Status(101);
const ALLOCATION_FAILED: Status = Status(102);
const TYPE_ERROR: Status = Status(103);
const OUT_OF_RANGE: Status = Status(104);
const LENGTH_NOT_MULTIPLE: Status = Status(105);
const LAUNCH_FAILURE: Status = Status(201);
const PREEXISTING_FAILURE: Status = Status(202);
const INITIALIZATION_FAILED: Status = Status(203);

const SCRAMBLED_VECTORS_32: u64 = 102;
const SCRAMBLED_VECTORS_64: u64 = 104;

const VERSION: [u32; 3] = [10, 4, 0];

type TableLoader = fn(&Call) -> Option<Arc<[u8]>>;

/// Gets a scrambling table from an installed libcurand. The shim sets this, as only it can load a library.
pub static INSTALLED_TABLE: OnceLock<TableLoader> = OnceLock::new();

pub struct Curand;

impl LibraryEmulator for Curand {
    fn get_handlers(&self) -> &'static [HandlerEntry] {
        HANDLERS
    }

    fn prepare_job(&self, state: &mut DriverState, call: &Call) -> ModelResult<Job> {
        prepare_generation(state, CurandGeneration::of(call).ok_or(ModelError::NeedsTrace)?)
    }
}

handlers! {
    CurandGeneration, Nothing => accept_call;
    CurandGetVersion, Nothing => recorded_or!(|call| {
        ensure_output(call.set_version(VERSION[0] * 1000 + VERSION[1] * 100 + VERSION[2]), "version")
    });
    CurandGetProperty, Nothing => recorded_or!(|call| {
        let component = *VERSION.get(call.property() as usize)
            .ok_or_else(|| rejection!(OUT_OF_RANGE, "`property` is {}; the range is 0..=2", call.property()))?;
        ensure_output(call.set_value(component), "value")
    });
    CurandCreateGenerator, Nothing => emulated!(|state, call| {
        let algorithm = parse_algorithm(call.raw_generator(), call.generator_type())?;
        state.ensure_no_fault(INITIALIZATION_FAILED)?;
        state.bind_runtime_context(call)?;
        create_generator(state, call.generator_mut(), algorithm, GeneratorLocation::Device)
    });
    CurandCreateGeneratorHost, Nothing => emulated!(|state, call| {
        let algorithm = parse_algorithm(call.raw_generator(), call.host_type())?;
        create_generator(state, call.generator_mut(), algorithm, GeneratorLocation::Host)
    });
    CurandSetPseudoRandomGeneratorSeed, Nothing => emulated!(|state, call| {
        Ok(get_generator(state, call.generator())?.set_seed(call.seed())?)
    });
    CurandSetGeneratorOffset, Nothing => emulated!(|state, call| {
        Ok(get_generator(state, call.generator())?.set_offset(call.offset())?)
    });
    CurandSetQuasiRandomGeneratorDimensions, Nothing => emulated!(|state, call| {
        Ok(get_generator(state, call.generator())?.set_dimensions(call.dimensions() as u32)?)
    });
    CurandSetGeneratorOrdering, Nothing => emulated!(|state, call| {
        Ok(get_generator(state, call.generator())?.set_ordering(parse_ordering(call.ordering())?)?)
    });
    CurandGenerateSeeds, Nothing => emulated!(|state, call| {
        if get_generator(state, call.generator())?.location() == GeneratorLocation::Device {
            state.ensure_no_fault(PREEXISTING_FAILURE)?;
        }
        get_generator(state, call.generator())?.restart();
        Ok(())
    });
    CurandCreatePoissonDistribution, Nothing => emulated!(create_distribution);
    CurandTableQuery, Nothing => emulated!(query_table);
    CurandSetStream | CurandDestroyDistribution, Nothing => |state, call, site| handle_object_call(state, call, site);
    CurandDestroyGenerator, Nothing => |state, call, site| {
        handle_object_call(state, call, site)?;
        call.generator().and_then(|generator| state.libraries.generators.remove(&generator));
        Ok(())
    };
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::WrongType { algorithm, feature } => {
                rejection!(TYPE_ERROR, "the generator is {algorithm:?}, which has no {feature}").into()
            }
            Error::UnsupportedOrdering { algorithm, ordering } => rejection!(
                OUT_OF_RANGE,
                "this {algorithm:?} generator does not support the ordering {ordering:?}"
            )
            .into(),
            Error::DimensionsOutOfRange { dimensions, max_dimensions } => {
                rejection!(OUT_OF_RANGE, "`dimensions` is {dimensions}; the range is 1..={max_dimensions}")
                    .into()
            }
            Error::MeanOutOfRange(mean) => {
                rejection!(OUT_OF_RANGE, "`lambda` is {mean}; it must be positive and at most 400000").into()
            }
            Error::LengthNotMultiple { count, length_multiple } => rejection!(
                LENGTH_NOT_MULTIPLE,
                "`count` is {count}; it must be a multiple of {length_multiple}"
            )
            .into(),
            Error::MissingScramblingTables => ModelError::NeedsScrambling.into(),
            Error::DynamicOrdering => {
                ModelError::Unsupported("the dynamic ordering, which differs from one GPU to the next".into())
                    .into()
            }
            Error::UndefinedOutput => ModelError::ProgramBug(
                "an MTGP32 generator's ordering was changed after it was used, and cuRAND then gives \
                unwritten memory"
                    .into(),
            )
            .into(),
        }
    }
}

/// cuRAND returns `NOT_INITIALIZED` if the output `parameter` is null.
fn ensure_output(is_non_null: bool, parameter: &str) -> ModelResult {
    ensure!(is_non_null, NOT_INITIALIZED, "`{parameter}` is null");
    Ok(())
}

/// Checks the arguments of a call that creates a generator in `output`. Returns `None` for `CURAND_RNG_TEST`.
fn parse_algorithm(output: &Value, generator_type: i32) -> ModelResult<Option<Algorithm>> {
    ensure_output(!output.is_null(), "generator")?;
    Ok(
        match GENERATOR_TYPE.find_short_name(generator_type).ok_or_else(|| {
            rejection!(TYPE_ERROR, "the type is {generator_type}, which is not one of {GENERATOR_TYPE:?}")
        })? {
            "TEST" => None,
            "PSEUDO_DEFAULT" | "PSEUDO_XORWOW" => Some(Algorithm::Xorwow),
            "PSEUDO_MRG32K3A" => Some(Algorithm::Mrg32k3a),
            "PSEUDO_MTGP32" => Some(Algorithm::Mtgp32),
            "PSEUDO_MT19937" => Some(Algorithm::Mt19937),
            "PSEUDO_PHILOX4_32_10" => Some(Algorithm::Philox),
            sobol => {
                Some(Algorithm::Sobol { width: parse_width(sobol), scrambled: sobol.contains("SCRAMBLED") })
            }
        },
    )
}

fn parse_ordering(ordering: i32) -> ModelResult<Ordering> {
    Ok(
        match ORDERING.find_short_name(ordering).ok_or_else(|| {
            rejection!(OUT_OF_RANGE, "`ordering` is {ordering}, which is not one of {ORDERING:?}")
        })? {
            "PSEUDO_BEST" => Ordering::Best,
            "PSEUDO_DEFAULT" => Ordering::Default,
            "PSEUDO_SEEDED" => Ordering::Seeded,
            "PSEUDO_LEGACY" => Ordering::Legacy,
            "PSEUDO_DYNAMIC" => Ordering::Dynamic,
            _ => Ordering::Quasi,
        },
    )
}

/// The word size in the name of a Sobol generator type or direction vector set.
fn parse_width(constant_name: &str) -> Width {
    if constant_name.contains("64") { Width::Bits64 } else { Width::Bits32 }
}

fn create_generator(
    state: &mut DriverState,
    output: &mut Value,
    algorithm: Option<Algorithm>,
    location: GeneratorLocation,
) -> ModelResult {
    let handle = state.create_handle(output, HandleKind::Generator)?;
    state
        .libraries
        .generators
        .extend(algorithm.map(|algorithm| (handle, Generator::new(algorithm, location))));
    Ok(())
}

fn get_generator(state: &mut DriverState, handle: Option<HandleId>) -> ModelResult<&mut Generator> {
    let handle =
        handle.ok_or_else(|| Rejection::from_handle("generator", None).with_status(NOT_INITIALIZED))?;
    let generator = state.libraries.generators.get_mut(&handle);
    generator.map_or_else(|| fail_as_unsupported("cuRAND's test generator"), Ok)
}

/// Only kernels can sample the distribution, and a kernel that does so faults on its handle.
fn create_distribution(state: &mut DriverState, call: &mut CurandCreatePoissonDistribution) -> ModelResult {
    ensure_output(!call.raw_distribution().is_null(), "distribution")?;
    if !is_poisson_mean(call.lambda()) {
        return Err(Error::MeanOutOfRange(call.lambda()).into());
    }
    state.create_handle(call.distribution_mut(), HandleKind::Distribution).map(drop)
}

fn query_table(state: &mut DriverState, call: &mut CurandTableQuery) -> ModelResult {
    use FunctionId::{curandGetDirectionVectors64, curandGetScrambleConstants64};
    let is_64_bit = matches!(call.id(), curandGetDirectionVectors64 | curandGetScrambleConstants64);
    let width = if is_64_bit { Width::Bits64 } else { Width::Bits32 };
    let Some(set) = call.set() else {
        let constants = load_scrambling_table(state, call.thread, ScramblingTable::Constants, width)?;
        return ensure_output(call.set_constants(Blob::from_plain_bytes(constants)), "constants");
    };
    let set_name =
        VECTOR_SET.find_short_name(set).filter(|name| parse_width(name) == width).ok_or_else(|| {
            rejection!(OUT_OF_RANGE, "`set` is {set}, which is not a vector set of this word size")
        })?;
    let vectors = match set_name.starts_with("SCRAMBLED") {
        true => load_scrambling_table(state, call.thread, ScramblingTable::Vectors, width)?,
        false => compute_direction_vectors(width).into(),
    };
    ensure_output(call.set_vectors(Blob::from_plain_bytes(vectors)), "vectors")
}

#[derive(Clone, Copy, PartialEq)]
enum ScramblingTable {
    Vectors,
    Constants,
}

/// The tables are NVIDIA's own, so they come from the trace or from an installed libcurand.
fn load_scrambling_table(
    state: &mut DriverState,
    thread: ThreadNumber,
    table: ScramblingTable,
    width: Width,
) -> ModelResult<Arc<[u8]>> {
    use {FunctionId::*, ScramblingTable::*};
    let (function, set) = match (table, width) {
        (Vectors, Width::Bits32) => (curandGetDirectionVectors32, Some(SCRAMBLED_VECTORS_32)),
        (Vectors, Width::Bits64) => (curandGetDirectionVectors64, Some(SCRAMBLED_VECTORS_64)),
        (Constants, Width::Bits32) => (curandGetScrambleConstants32, None),
        (Constants, Width::Bits64) => (curandGetScrambleConstants64, None),
    };
    let args = iter::once(Value::Unset).chain(set.map(Value::Int)).collect();
    let mut query = Call::new(function.function(), thread, args);
    if let Some(result) = state.find_recorded_results(&query)?.into_iter().next() {
        state.apply_recorded_result(&mut query, result)?;
    }
    let output = CurandTableQuery::of(&query).and_then(|query| query.vectors().or(query.constants()));
    let recorded = output.and_then(Value::blob).and_then(|blob| blob.bytes.clone());
    match recorded.or_else(|| INSTALLED_TABLE.get()?(&query)) {
        Some(bytes) => Ok(bytes),
        None if width == Width::Bits64 => Err(ModelError::NeedsScrambling.into()),
        // Each 32-bit entry is the high half of the corresponding 64-bit entry.
        None => {
            let wide_table = load_scrambling_table(state, thread, table, Width::Bits64)?;
            let rows = wide_table.as_chunks::<8>().0.chunks(if table == Vectors { 64 } else { 1 });
            Ok(rows.flat_map(|row| row.iter().take(32)).flat_map(|entry| &entry[4..]).copied().collect())
        }
    }
}

fn get_distribution(call: &CurandGeneration) -> ModelResult<Distribution> {
    use FunctionId::*;
    let build_normal = |precision, log| {
        let [mean, deviation] = [call.mean(), call.stddev()].map(|value| {
            let bits = value.map_or(0, Value::int);
            match precision {
                Precision::Single => f32::from_bits(bits as u32).into(),
                Precision::Double => f64::from_bits(bits),
            }
        });
        Distribution::Normal { precision, mean, deviation, log }
    };
    Ok(match (call.id(), call.lambda()) {
        (curandGenerate, _) => Distribution::Bits(Width::Bits32),
        (curandGenerateLongLong, _) => Distribution::Bits(Width::Bits64),
        (curandGenerateUniform, _) => Distribution::Uniform(Precision::Single),
        (curandGenerateUniformDouble, _) => Distribution::Uniform(Precision::Double),
        (curandGenerateNormal, _) => build_normal(Precision::Single, false),
        (curandGenerateNormalDouble, _) => build_normal(Precision::Double, false),
        (curandGenerateLogNormal, _) => build_normal(Precision::Single, true),
        (curandGenerateLogNormalDouble, _) => build_normal(Precision::Double, true),
        (curandGeneratePoisson, Some(lambda)) => Distribution::Poisson(lambda),
        _ => return fail_as_unsupported("cuRAND's internal choice of a Poisson method"),
    })
}

/// Random numbers depend on no device memory, so they are generated now and stored when the job runs.
fn prepare_generation(state: &mut DriverState, call: &CurandGeneration) -> ModelResult<Job> {
    let (count, generator) = (call.count(), get_generator(state, call.generator())?);
    let (distribution, location, is_quasi) =
        (get_distribution(call)?, generator.location(), generator.is_quasi());
    match (generator.validate_request(distribution, count), generator.algorithm()) {
        (Err(Error::MissingScramblingTables), Algorithm::Sobol { width, .. }) => {
            let vectors = load_scrambling_table(state, call.thread, ScramblingTable::Vectors, width)?;
            let constants = load_scrambling_table(state, call.thread, ScramblingTable::Constants, width)?;
            let scrambling =
                ScramblingTables::new(width, vectors, constants).ok_or(ModelError::NeedsScrambling)?;
            get_generator(state, call.generator())?.set_scrambling_tables(scrambling);
        }
        (result, _) => result?,
    }
    if location == GeneratorLocation::Host {
        return generate_on_host(state, call, distribution).map(|()| Job::NoOp);
    }

    if count > 0 {
        state.ensure_no_fault(LAUNCH_FAILURE)?;
    }
    state.bind_runtime_context(call)?;
    if state.tracker.is_captured(call)? && !is_quasi {
        return fail_as_unsupported("pseudorandom numbers in a graph");
    }
    let (element_size, output) = (distribution.value_size() as u64, call.output());
    let address = get_raw_address(&state.tracker.symbols, output);
    let extent = Extent::contiguous("output", address, element_size, count.saturating_mul(element_size));
    let capacity = output
        .address()
        .and_then(|start| Some(state.tracker.memory.get(start.allocation)?.size - start.offset));
    if extent.run_size > capacity.unwrap_or(0).min(MAX_OPERAND_SIZE) {
        return Ok(Job::Store(extent, None));
    }
    ensure!(
        buffers::check_available(extent.run_size as usize).is_ok(),
        ALLOCATION_FAILED,
        "the host cannot allocate {} bytes for the output",
        extent.run_size
    );
    let mut bytes: Arc<[u8]> = iter::repeat_n(0, extent.run_size as usize).collect();
    let out_buffer = Arc::get_mut(&mut bytes).expect("bytes is unshared: allocated above");
    get_generator(state, call.generator())?.fill(distribution, out_buffer)?;
    Ok(Job::Store(extent, Some(bytes)))
}

fn generate_on_host(
    state: &mut DriverState,
    call: &CurandGeneration,
    distribution: Distribution,
) -> ModelResult {
    let output = match call.output() {
        Value::Host(output) => output,
        _ if call.count() == 0 => return state.bind_runtime_context(call),
        _ => return Err(ModelError::ProgramBug("a host generator is given a null pointer".into()).into()),
    };
    ensure_host_output(&state.tracker.symbols, "output", output)?;
    let generator = get_generator(state, call.generator())?;
    Ok(output.write(|out_buffer| generator.fill(distribution, out_buffer))?)
}
