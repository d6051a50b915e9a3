//! Every form of gemm: plain, strided, batched and grouped, with its types in its name or in its arguments.

use cutape_api::Value;
use cutape_args::{CublasGemm, FunctionId, Identify};
use cutape_blas::{
    BatchLayout,
    Element::{self, Bf16, F16, F32, F64, I8},
    Epilogue, Matrix, Product, Scalar,
};
use cutape_tracker::{ensure, rejection};

use super::{
    EXECUTION_FAILED, INVALID_VALUE, NOT_SUPPORTED, OperandReader,
    types::{ComputeType, ComputeVariant, is_eight_bit_float, parse_element_type},
};
use crate::{computed::Job, error::ModelResult};

const COMPUTE_32F_FAST_TF32: i32 = 77;

#[derive(Clone, Copy)]
struct GemmTypes {
    /// The element type of A and B.
    factors: Element,
    /// The element type of C.
    result: Element,
    compute: ComputeType,
}

/// The arguments that describe one of A, B and C.
struct MatrixArguments<'a> {
    name: &'static str,
    pointer: &'a Value,
    leading_dimension: &'a Value,
    stride: Option<i64>,
}

pub fn build_job(reader: OperandReader, call: &CublasGemm) -> ModelResult<Job> {
    let types = get_types(reader, call)?;
    let Some((group_count, group_sizes)) = call.groups().zip(call.group_sizes()) else {
        let is_strided_ex = call.id() == FunctionId::cublasGemmStridedBatchedEx;
        let batch_count = call.batches().unwrap_or(1);
        let status = if is_strided_ex { EXECUTION_FAILED } else { INVALID_VALUE };
        ensure!(batch_count >= 0, status, "the batch count is {batch_count}, which is negative");
        return Ok(match build_product(reader, call, types, 0, batch_count as u64)? {
            Some(product) => Job::Products { products: vec![product], reports_faults: false },
            None => Job::NoOp,
        });
    };
    ensure!(!reader.are_scalars_on_device, NOT_SUPPORTED, "a grouped product needs CUBLAS_POINTER_MODE_HOST");
    ensure!(
        group_count == 0 || (group_count > 0 && !call.args.iter().any(Value::is_null)),
        INVALID_VALUE,
        "the group count is {group_count}; it must not be negative, and no array may be null"
    );
    ensure!(
        group_sizes.len() == group_count as usize,
        INVALID_VALUE,
        "the group count is {group_count}, but there are {} sizes",
        group_sizes.len()
    );
    let (mut products, mut first_batch) = (Vec::new(), 0);
    for (group, group_size) in group_sizes.iter().enumerate() {
        let batch_count = u64::try_from(group_size.int() as i64)
            .map_err(|_| rejection!(INVALID_VALUE, "the size of group {group} is negative"))?;
        let mut reader = reader;
        reader.group = group;
        products.extend(build_product(reader, call, types, first_batch, batch_count)?);
        first_batch += batch_count;
    }
    Ok(Job::Products { products, reports_faults: true })
}

/// The type that the letter in the function's name stands for. `None` for the `cublasGemm*Ex` functions.
fn get_named_type(function: FunctionId) -> Option<Element> {
    use FunctionId::*;
    match function {
        cublasHgemm | cublasHgemmBatched | cublasHgemmStridedBatched => Some(F16),
        cublasSgemm_v2
        | cublasSgemmBatched
        | cublasSgemmStridedBatched
        | cublasSgemmGroupedBatched
        | cublasSgemmEx => Some(F32),
        cublasDgemm_v2 | cublasDgemmBatched | cublasDgemmStridedBatched | cublasDgemmGroupedBatched => {
            Some(F64)
        }
        _ => None,
    }
}

fn get_types(reader: OperandReader, call: &CublasGemm) -> ModelResult<GemmTypes> {
    let named_type = get_named_type(call.id());
    let get_type = |data_type: Option<i32>| match data_type {
        Some(data_type) => parse_element_type(data_type.into()),
        None => Ok(named_type.expect("a gemm with no type parameters has a type letter")),
    };
    let (factors, result) = (get_type(call.a_type())?, get_type(call.c_type())?);
    ensure!(
        !is_eight_bit_float(factors),
        INVALID_VALUE,
        "`a` has the type {factors:?}, which only cuBLASLt multiplies"
    );
    let mut compute = match named_type {
        Some(element) => ComputeType { element, variant: ComputeVariant::Plain },
        None => {
            let status = if call.batches().is_some() { INVALID_VALUE } else { NOT_SUPPORTED };
            call.compute().and_then(|code| ComputeType::parse(code.into())).ok_or_else(|| {
                rejection!(
                    status,
                    "`compute` is {}, which is not a real compute type",
                    call.compute().unwrap_or(0)
                )
            })?
        }
    };
    let b_type = get_type(call.b_type())?;
    ensure!(
        b_type == factors,
        NOT_SUPPORTED,
        "`a` has the type {factors:?} and `b` has {b_type:?}; they must be equal"
    );
    compute.ensure_supported_types(factors, result)?;
    if call.groups().is_some() {
        let is_supported = match (compute.element, factors, compute.variant) {
            (F32, F32 | F16 | Bf16, ComputeVariant::Plain) | (F64, F64, ComputeVariant::Plain) => {
                factors == result
            }
            (F32, F32, variant) => {
                variant == ComputeVariant::Pedantic || call.compute() == Some(COMPUTE_32F_FAST_TF32)
            }
            _ => false,
        };
        ensure!(
            is_supported,
            NOT_SUPPORTED,
            "a grouped product does not support {factors:?} factors and a {result:?} result with this compute type"
        );
    }
    // CUBLAS_TENSOR_OP_MATH (1) and CUBLAS_TF32_TENSOR_OP_MATH (3) allow tensor cores for 32-bit floats.
    let math_mode = reader.get_setting(FunctionId::cublasSetMathMode) & 15;
    if compute.variant == ComputeVariant::Plain && matches!(math_mode, 1 | 3) {
        compute.variant = ComputeVariant::Fast;
    }
    Ok(GemmTypes { factors, result, compute })
}

/// Returns `None` if the product is empty. The matrices start at entry `first_batch` of each pointer array.
fn build_product(
    reader: OperandReader,
    call: &CublasGemm,
    types: GemmTypes,
    first_batch: u64,
    batch_count: u64,
) -> ModelResult<Option<Product>> {
    let [m, n, k] = [call.m(), call.n(), call.k()].map(|argument| reader.get_integer(argument));
    let has_pointer_arrays = call.batches().or(call.groups()).is_some() && call.stride_a().is_none();
    let build_matrix = |arguments: MatrixArguments, element, (rows, columns): (i64, i64), operation| {
        let (is_transposed, leading_dimension) =
            (operation != 0, reader.get_integer(arguments.leading_dimension));
        let (rows, columns) = if is_transposed { (columns, rows) } else { (rows, columns) };
        let name = arguments.name;
        ensure!(
            (0..=2).contains(&operation),
            INVALID_VALUE,
            "`trans{name}` is {operation}, which is not one of CUBLAS_OP_*"
        );
        ensure!(
            rows >= 0 && columns >= 0,
            INVALID_VALUE,
            "`m`, `n` and `k` are {m}, {n} and {k}; none may be negative"
        );
        ensure!(
            leading_dimension >= rows.max(1),
            INVALID_VALUE,
            "`ld{name}` is {leading_dimension}, but `{name}` is stored as {rows} x {columns} in column-major order"
        );
        ModelResult::Ok(Matrix {
            name: arguments.name,
            address: reader.get_address(arguments.pointer).wrapping_add(8 * first_batch),
            element,
            row_count: rows as u64,
            column_count: columns as u64,
            leading_dimension,
            batch_layout: if has_pointer_arrays {
                BatchLayout::PointerArray
            } else {
                BatchLayout::Strided(arguments.stride.unwrap_or(0))
            },
            is_transposed,
        })
    };
    let a = MatrixArguments {
        name: "a",
        pointer: call.raw_a(),
        leading_dimension: call.lda(),
        stride: call.stride_a(),
    };
    let b = MatrixArguments {
        name: "b",
        pointer: call.raw_b(),
        leading_dimension: call.ldb(),
        stride: call.stride_b(),
    };
    let c = MatrixArguments {
        name: "c",
        pointer: call.raw_c(),
        leading_dimension: call.ldc(),
        stride: call.stride_c(),
    };
    let a = build_matrix(a, types.factors, (m, k), reader.get_integer(call.transa()))?;
    let b = build_matrix(b, types.factors, (k, n), reader.get_integer(call.transb()))?;
    let c = build_matrix(c, types.result, (m, n), 0)?;
    // These are the values of `cublasGemmAlgo_t`.
    ensure!(
        call.algorithm().is_none_or(|algorithm| matches!(algorithm, -1..=23 | 99..=115 | 999)),
        INVALID_VALUE,
        "`algorithm` is {}, which is not a cublasGemmAlgo_t",
        call.algorithm().unwrap_or(0)
    );
    if m == 0 || n == 0 || batch_count == 0 {
        return Ok(None);
    }
    let product = Product {
        a,
        b,
        c,
        d: c,
        scales: vec![reader.get_scalar("alpha", call.alpha(), types.compute.element)?],
        beta: reader.get_scalar("beta", call.beta(), types.compute.element)?,
        batch_count,
        arithmetic: types.compute.select_arithmetic(types.factors, c.shape()),
        epilogue: Epilogue::default(),
    };
    check_pointers(&product)?;
    for Matrix { name, address, element, .. } in list_direct_operands(&product) {
        ensure!(
            address.is_multiple_of(element.size()),
            NOT_SUPPORTED,
            "`{name}` is not aligned to its {}-byte elements",
            element.size()
        );
    }
    Ok(Some(product))
}

/// The matrices that the product accesses, except those that it reaches through a pointer array.
fn list_direct_operands(Product { a, b, c, d, scales, beta, .. }: &Product) -> impl Iterator<Item = &Matrix> {
    let is_zero = |scalar| matches!(scalar, Scalar::Immediate(0.0));
    let reads_factors = a.shape().1 != 0 && !is_zero(scales[0]);
    let operands = [(a, reads_factors), (b, reads_factors), (c, !is_zero(*beta)), (d, true)];
    operands.into_iter().filter_map(|(matrix, is_used)| {
        (is_used && matrix.batch_layout != BatchLayout::PointerArray).then_some(matrix)
    })
}

/// The checks that the library makes on addresses, without accessing memory.
pub fn check_pointers(product: &Product) -> ModelResult {
    for matrix in list_direct_operands(product) {
        ensure!(matrix.address != 0, INVALID_VALUE, "the matrix `{}` is null", matrix.name);
    }
    let Product { a, b, d, .. } = product;
    // The library multiplies 8-bit integers four at a time.
    let is_word_aligned =
        |matrix: &Matrix| matrix.leading_dimension % 4 == 0 && matrix.address.is_multiple_of(4);
    ensure!(
        a.element != I8 || d.element == F32 || (is_word_aligned(a) && is_word_aligned(b)),
        NOT_SUPPORTED,
        "8-bit integer factors need addresses and leading dimensions ({} and {}) that are multiples of 4",
        a.leading_dimension,
        b.leading_dimension
    );
    Ok(())
}
