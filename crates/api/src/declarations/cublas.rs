//! cuBLAS: handles, level 1, gemv and gemm.

use super::prelude::*;

const BLAS: ParamType = Handle(HandleKind::Blas);
const OP: ParamType = Enum(&OPERATION);
const TYPE: ParamType = Enum(&DATA_TYPE);
const COMPUTE: ParamType = Enum(&COMPUTE_TYPE);
const MUTABLE_PTR: ParamType = Pointer(Write);

/// Whether the handle's pointer mode is `CUBLAS_POINTER_MODE_HOST`, the default.
fn is_host_pointer_mode(scope: &Scope) -> Option<bool> {
    scope.get_attribute("handle", "pointer_mode").map(|mode| mode.int() == 0)
}

macro_rules! scalar {
    ($ty:expr) => {
        HostOrDevice { is_on_host: is_host_pointer_mode, host: &In(&$ty), device: Read }
    };
}

macro_rules! result {
    ($size:literal) => {
        HostOrDevice {
            is_on_host: is_host_pointer_mode,
            host: &HostOutput(Fixed($size)),
            device: Overwrite(Fixed($size)),
        }
    };
}

/// Returns the size of `alpha` and `beta` in the `Ex` calls: the size of the compute type, doubled for complex matrices.
fn get_scale_size(scope: &Scope) -> u64 {
    let is_complex =
        DATA_TYPE.find_short_name(scope.get_int("c_type") as i32).is_some_and(|name| name.starts_with("C_"));
    let real_bits = match scope.get_int("compute") as i32 {
        // Before CUDA 11 this argument was a data type, and the library still accepts one.
        code if code < 64 => DATA_TYPE.find_short_name(code).and_then(|name| name.get(2..4)),
        code => COMPUTE_TYPE.find_short_name(code).and_then(|name| name.get(8..10)),
    };
    real_bits.and_then(|bits| bits.parse::<u64>().ok()).map_or(0, |bits| (bits / 8) << u32::from(is_complex))
}

const SCALE: ParamType = scalar!(Bytes(Computed(get_scale_size)));
const HALF: ParamType = Bytes(Fixed(2));
const PER_GROUP: ParamType = In(&List(&I32, Of("groups")));
const GROUP_OPS: ParamType = In(&List(&OP, Of("groups")));
const GROUP_SCALES: ParamType =
    scalar!(PlainBytes(Computed(|scope| get_scale_size(scope).saturating_mul(scope.get_int("groups")))));

macro_rules! vector {
    ($($rest:tt)*) => { params![handle: BLAS, n: I32, x: PTR, incx: I32, $($rest)*] };
}

macro_rules! mutable_vector_pair {
    ($($rest:tt)*) => { params![handle: BLAS, n: I32, x: MUTABLE_PTR, incx: I32, y: MUTABLE_PTR, incy: I32, $($rest)*] };
}

macro_rules! gemv {
    ($ty:expr) => {
        params![handle: BLAS, trans: OP, m: I32, n: I32, alpha: scalar!($ty), a: PTR, lda: I32, x: PTR, incx: I32,
            beta: scalar!($ty), y: MUTABLE_PTR, incy: I32]
    };
}

/// Expands to the parameters that every gemm starts with, followed by `$rest`.
macro_rules! gemm_with {
    ($alpha:expr; $($rest:tt)*) => {
        params![handle: BLAS, transa: OP, transb: OP, m: I32, n: I32, k: I32, alpha: $alpha, a: PTR, $($rest)*]
    };
}

macro_rules! gemm {
    ($ty:expr) => {
        gemm_with![scalar!($ty); lda: I32, b: PTR, ldb: I32, beta: scalar!($ty), c: MUTABLE_PTR, ldc: I32]
    };
    (batched $ty:expr) => {
        gemm_with![scalar!($ty); lda: I32, b: PTR, ldb: I32, beta: scalar!($ty), c: Pointer(WriteIndirect),
            ldc: I32, batches: I32]
    };
    (grouped $size:literal) => {{
        const SCALES: ParamType = scalar!(PlainBytes(Computed(|scope| scope.get_int("groups").saturating_mul($size))));
        params![handle: BLAS, transa: GROUP_OPS, transb: GROUP_OPS, m: PER_GROUP, n: PER_GROUP, k: PER_GROUP,
            alpha: SCALES, a: PTR, lda: PER_GROUP, b: PTR, ldb: PER_GROUP, beta: SCALES, c: Pointer(WriteIndirect),
            ldc: PER_GROUP, groups: I32, group_sizes: PER_GROUP]
    }};
    (strided $ty:expr) => {
        gemm_with![scalar!($ty); lda: I32, stride_a: I64, b: PTR, ldb: I32, stride_b: I64, beta: scalar!($ty),
            c: MUTABLE_PTR, ldc: I32, stride_c: I64, batches: I32]
    };
}

api! {
    Cublas;
    fn cublasCreate_v2(handle: Out(&New(HandleKind::Blas))) => Create;
    fn cublasDestroy_v2(handle: BLAS) => Destroy;
    fn cublasSetStream_v2(handle: BLAS, stream: STREAM) => SetStream;
    fn cublasGetStream_v2(handle: BLAS, stream: Out(&STREAM)) => GetStream;
    fn cublasSetPointerMode_v2(handle: BLAS, pointer_mode: Enum(&POINTER_MODE)) => Set;
    fn cublasGetPointerMode_v2(handle: BLAS, pointer_mode: Out(&Enum(&POINTER_MODE))) => RecordedQuery;
    fn cublasSetMathMode(handle: BLAS, math_mode: U32) => Set;
    fn cublasGetMathMode(handle: BLAS, math_mode: Out(&U32)) => RecordedQuery;
    fn cublasSetAtomicsMode(handle: BLAS, atomics_mode: U32) => Set;
    fn cublasGetAtomicsMode(handle: BLAS, atomics_mode: Out(&U32)) => RecordedQuery;
    fn cublasSetSmCountTarget(handle: BLAS, sm_count: I32) => Set;
    fn cublasGetSmCountTarget(handle: BLAS, sm_count: Out(&I32)) => RecordedQuery;
    fn cublasSetWorkspace_v2(handle: BLAS, workspace: Pointer(Overwrite(Of("workspace_size"))),
        workspace_size: U64) => Set;
    fn cublasGetVersion_v2(handle: BLAS, version: Out(&I32)) => RecordedQuery;
    fn cublasGetProperty(property: U32, value: Out(&I32)) => RecordedQuery;
    fn cublasGetCudartVersion() -> Number => RecordedQuery;
    fn cublasGetStatusName(error: Enum(&CUBLAS_STATUS)) -> Text => Untracked;
    fn cublasGetStatusString(error: Enum(&CUBLAS_STATUS)) -> Text => Untracked;
    fn cublasXerbla(routine: Text, argument: I32) -> Nothing => Untracked;

    fn cublasSasum_v2 [vector![result: result!(4)]] => LibraryKernel;
    fn cublasDasum_v2 [vector![result: result!(8)]] => LibraryKernel;
    fn cublasSnrm2_v2 [vector![result: result!(4)]] => LibraryKernel;
    fn cublasDnrm2_v2 [vector![result: result!(8)]] => LibraryKernel;
    fn cublasIsamax_v2 [vector![result: result!(4)]] => LibraryKernel;
    fn cublasIdamax_v2 [vector![result: result!(4)]] => LibraryKernel;
    fn cublasIsamin_v2 [vector![result: result!(4)]] => LibraryKernel;
    fn cublasIdamin_v2 [vector![result: result!(4)]] => LibraryKernel;
    fn cublasSdot_v2 [vector![y: PTR, incy: I32, result: result!(4)]] => LibraryKernel;
    fn cublasDdot_v2 [vector![y: PTR, incy: I32, result: result!(8)]] => LibraryKernel;
    fn cublasScopy_v2 [vector![y: MUTABLE_PTR, incy: I32]] => LibraryKernel;
    fn cublasDcopy_v2 [vector![y: MUTABLE_PTR, incy: I32]] => LibraryKernel;
    fn cublasSswap_v2 [mutable_vector_pair![]] => LibraryKernel;
    fn cublasDswap_v2 [mutable_vector_pair![]] => LibraryKernel;
    fn cublasSrot_v2 [mutable_vector_pair![cos: scalar!(F32), sin: scalar!(F32)]] => LibraryKernel;
    fn cublasDrot_v2 [mutable_vector_pair![cos: scalar!(F64), sin: scalar!(F64)]] => LibraryKernel;
    fn cublasSscal_v2(handle: BLAS, n: I32, alpha: scalar!(F32), x: MUTABLE_PTR, incx: I32) => LibraryKernel;
    fn cublasDscal_v2(handle: BLAS, n: I32, alpha: scalar!(F64), x: MUTABLE_PTR, incx: I32) => LibraryKernel;
    fn cublasSaxpy_v2(handle: BLAS, n: I32, alpha: scalar!(F32), x: PTR, incx: I32, y: MUTABLE_PTR, incy: I32)
        => LibraryKernel;
    fn cublasDaxpy_v2(handle: BLAS, n: I32, alpha: scalar!(F64), x: PTR, incx: I32, y: MUTABLE_PTR, incy: I32)
        => LibraryKernel;

    fn cublasSgemv_v2 [gemv!(F32)] => LibraryKernel;
    fn cublasDgemv_v2 [gemv!(F64)] => LibraryKernel;
    fn cublasHgemm [gemm!(HALF)] => LibraryKernel;
    fn cublasSgemm_v2 [gemm!(F32)] => LibraryKernel;
    fn cublasDgemm_v2 [gemm!(F64)] => LibraryKernel;
    fn cublasHgemmBatched [gemm!(batched HALF)] => LibraryKernel;
    fn cublasSgemmBatched [gemm!(batched F32)] => LibraryKernel;
    fn cublasDgemmBatched [gemm!(batched F64)] => LibraryKernel;
    fn cublasHgemmStridedBatched [gemm!(strided HALF)] => LibraryKernel;
    fn cublasSgemmStridedBatched [gemm!(strided F32)] => LibraryKernel;
    fn cublasDgemmStridedBatched [gemm!(strided F64)] => LibraryKernel;
    fn cublasSgemmGroupedBatched [gemm!(grouped 4)] => LibraryKernel;
    fn cublasDgemmGroupedBatched [gemm!(grouped 8)] => LibraryKernel;
    fn cublasSgemmEx [gemm_with![scalar!(F32); a_type: TYPE, lda: I32, b: PTR, b_type: TYPE, ldb: I32,
        beta: scalar!(F32), c: MUTABLE_PTR, c_type: TYPE, ldc: I32]] => LibraryKernel;
    fn cublasGemmEx [gemm_with![SCALE; a_type: TYPE, lda: I32, b: PTR, b_type: TYPE, ldb: I32, beta: SCALE,
        c: MUTABLE_PTR, c_type: TYPE, ldc: I32, compute: COMPUTE, algorithm: I32]] => LibraryKernel;
    fn cublasGemmBatchedEx [gemm_with![SCALE; a_type: TYPE, lda: I32, b: PTR, b_type: TYPE, ldb: I32,
        beta: SCALE, c: Pointer(WriteIndirect), c_type: TYPE, ldc: I32, batches: I32, compute: COMPUTE,
        algorithm: I32]] => LibraryKernel;
    fn cublasGemmStridedBatchedEx [gemm_with![SCALE; a_type: TYPE, lda: I32, stride_a: I64, b: PTR,
        b_type: TYPE, ldb: I32, stride_b: I64, beta: SCALE, c: MUTABLE_PTR, c_type: TYPE, ldc: I32, stride_c: I64,
        batches: I32, compute: COMPUTE, algorithm: I32]] => LibraryKernel;
    fn cublasGemmGroupedBatchedEx(handle: BLAS, transa: GROUP_OPS, transb: GROUP_OPS, m: PER_GROUP, n: PER_GROUP,
        k: PER_GROUP, alpha: GROUP_SCALES, a: PTR, a_type: TYPE, lda: PER_GROUP, b: PTR, b_type: TYPE,
        ldb: PER_GROUP, beta: GROUP_SCALES, c: Pointer(WriteIndirect), c_type: TYPE, ldc: PER_GROUP, groups: I32,
        group_sizes: PER_GROUP, compute: COMPUTE) => LibraryKernel;
}
