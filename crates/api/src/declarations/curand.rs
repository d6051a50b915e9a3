//! cuRAND's host API.

use super::prelude::*;

const GENERATOR: ParamType = Handle(HandleKind::Generator);
const NEW_GENERATOR: ParamType = Out(&New(HandleKind::Generator));
const SOBOL_DIMENSION_COUNT: u64 = 20_000;

/// Only a host generator has the attribute `host_type`.
fn is_host_generator(scope: &Scope) -> Option<bool> {
    scope.get_attribute("generator", "host_type").map(|host_type| *host_type != crate::Value::Unset)
}

macro_rules! output {
    ($size:literal) => {{
        const LEN: Len = Computed(|scope| scope.get_int("count").saturating_mul($size));
        HostOrDevice { is_on_host: is_host_generator, host: &HostOutput(LEN), device: Overwrite(LEN) }
    }};
}

const OUTPUT_32: ParamType = output!(4);
const OUTPUT_64: ParamType = output!(8);

api! {
    Curand;
    fn curandCreateGenerator(generator: NEW_GENERATOR, generator_type: Enum(&GENERATOR_TYPE)) => Create;
    fn curandCreateGeneratorHost(generator: NEW_GENERATOR, host_type: Enum(&GENERATOR_TYPE)) => Create;
    fn curandDestroyGenerator(generator: GENERATOR) => Destroy;
    fn curandSetStream(generator: GENERATOR, stream: STREAM) => SetStream;
    fn curandSetPseudoRandomGeneratorSeed(generator: GENERATOR, seed: U64) => Append;
    fn curandSetGeneratorOffset(generator: GENERATOR, offset: U64) => Append;
    fn curandSetGeneratorOrdering(generator: GENERATOR, ordering: Enum(&ORDERING)) => Append;
    fn curandSetQuasiRandomGeneratorDimensions(generator: GENERATOR, dimensions: U32) => Append;
    fn curandGenerateSeeds(generator: GENERATOR) => Append;

    fn curandGenerate(generator: GENERATOR, output: OUTPUT_32, count: U64) => LibraryKernel;
    fn curandGenerateLongLong(generator: GENERATOR, output: OUTPUT_64, count: U64) => LibraryKernel;
    fn curandGenerateUniform(generator: GENERATOR, output: OUTPUT_32, count: U64) => LibraryKernel;
    fn curandGenerateUniformDouble(generator: GENERATOR, output: OUTPUT_64, count: U64) => LibraryKernel;
    fn curandGenerateNormal(generator: GENERATOR, output: OUTPUT_32, count: U64, mean: F32, stddev: F32) => LibraryKernel;
    fn curandGenerateNormalDouble(generator: GENERATOR, output: OUTPUT_64, count: U64, mean: F64,
        stddev: F64) => LibraryKernel;
    fn curandGenerateLogNormal(generator: GENERATOR, output: OUTPUT_32, count: U64, mean: F32, stddev: F32) => LibraryKernel;
    fn curandGenerateLogNormalDouble(generator: GENERATOR, output: OUTPUT_64, count: U64, mean: F64,
        stddev: F64) => LibraryKernel;
    fn curandGeneratePoisson(generator: GENERATOR, output: OUTPUT_32, count: U64, lambda: F64) => LibraryKernel;
    fn curandGeneratePoissonMethod(generator: GENERATOR, output: OUTPUT_32, count: U64, lambda: F64, method: U32)
        => LibraryKernel;

    fn curandCreatePoissonDistribution(lambda: F64, distribution: Out(&New(HandleKind::Distribution))) => Create;
    fn curandDestroyDistribution(distribution: Handle(HandleKind::Distribution)) => Destroy;
    fn curandGetDirectionVectors32(vectors: Out(&In(&PlainBytes(Fixed(SOBOL_DIMENSION_COUNT * 32 * 4)))), set: Enum(&VECTOR_SET))
        => RecordedQuery;
    fn curandGetDirectionVectors64(vectors: Out(&In(&PlainBytes(Fixed(SOBOL_DIMENSION_COUNT * 64 * 8)))), set: Enum(&VECTOR_SET))
        => RecordedQuery;
    fn curandGetScrambleConstants32(constants: Out(&In(&PlainBytes(Fixed(SOBOL_DIMENSION_COUNT * 4))))) => RecordedQuery;
    fn curandGetScrambleConstants64(constants: Out(&In(&PlainBytes(Fixed(SOBOL_DIMENSION_COUNT * 8))))) => RecordedQuery;
    fn curandGetVersion(version: Out(&I32)) => RecordedQuery;
    fn curandGetProperty(property: U32, value: Out(&I32)) => RecordedQuery;
}
