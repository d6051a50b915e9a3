//! The level 1 routines, and gemv.

use cutape_api::Value;
use cutape_args::{CublasGemv, CublasVectorRoutine, FunctionId::*, Identify};
use cutape_blas::{
    ArithmeticPrecision, BatchLayout, Element, Epilogue, Matrix, Product, Reduction, VectorUpdate,
};
use cutape_tracker::{ensure, reject};

use super::{INVALID_VALUE, MAPPING_ERROR, OperandReader, gemm::check_pointers};
use crate::{
    computed::{Destination, Job},
    error::{ModelResult, fail_as_unsupported},
    libraries::ensure_host_output,
};

pub fn build_job(reader: OperandReader, call: &CublasVectorRoutine) -> ModelResult<Job> {
    let element = match call.id() {
        cublasDasum_v2 | cublasDnrm2_v2 | cublasIdamax_v2 | cublasIdamin_v2 | cublasDdot_v2
        | cublasDcopy_v2 | cublasDswap_v2 | cublasDrot_v2 | cublasDscal_v2 | cublasDaxpy_v2 => Element::F64,
        _ => Element::F32,
    };
    // A routine on one vector treats it as empty unless `incx` is positive.
    let len = if call.incy().is_some() || call.incx() > 0 { call.n().max(0) as u64 } else { 0 };
    let x = Matrix::vector("x", reader.get_address(call.raw_x()), element, len, call.incx().into());
    let y = call.raw_y().zip(call.incy()).map_or(x, |(pointer, increment)| {
        Matrix::vector("y", reader.get_address(pointer), element, len, increment.into())
    });
    let reduction = match call.id() {
        cublasSasum_v2 | cublasDasum_v2 => Reduction::AbsoluteSum(x),
        cublasSnrm2_v2 | cublasDnrm2_v2 => Reduction::Norm(x),
        cublasSdot_v2 | cublasDdot_v2 => Reduction::Dot(x, y),
        cublasIsamax_v2 | cublasIdamax_v2 => Reduction::MaxIndex(x),
        cublasIsamin_v2 | cublasIdamin_v2 => Reduction::MinIndex(x),
        _ if len == 0 => return Ok(Job::NoOp),
        _ => return build_update(reader, call, x, y).map(Job::Update),
    };
    let destination = match call.result() {
        None | Some(Value::Null) => reject!(INVALID_VALUE, "`result` is null"),
        Some(Value::Host(host)) => {
            ensure_host_output(&reader.tracker.symbols, "result", host)?;
            Destination::Host { memory: host.clone(), fault_status: MAPPING_ERROR }
        }
        Some(pointer) => Destination::Device(reader.get_address(pointer)),
    };
    Ok(Job::Reduction(reduction, destination))
}

fn check_output_vector(vector: Matrix) -> ModelResult<Matrix> {
    match vector.leading_dimension == 0 && vector.column_count > 1 {
        true => fail_as_unsupported("a result with an increment of zero, whose elements race on a GPU"),
        false => Ok(vector),
    }
}

fn build_update(
    reader: OperandReader,
    call: &CublasVectorRoutine,
    x: Matrix,
    y: Matrix,
) -> ModelResult<VectorUpdate> {
    let get_scalar =
        |name, argument: Option<&Value>| reader.get_scalar(name, argument.unwrap_or(&Value::Null), x.element);
    let y = check_output_vector(y)?;
    Ok(match call.id() {
        cublasSscal_v2 | cublasDscal_v2 => {
            VectorUpdate::Scale { alpha: get_scalar("alpha", call.alpha())?, x }
        }
        cublasSaxpy_v2 | cublasDaxpy_v2 => {
            VectorUpdate::AddScaled { alpha: get_scalar("alpha", call.alpha())?, x, y }
        }
        cublasScopy_v2 | cublasDcopy_v2 => VectorUpdate::Copy { x, y },
        cublasSswap_v2 | cublasDswap_v2 => VectorUpdate::Swap { x: check_output_vector(x)?, y },
        cublasSrot_v2 | cublasDrot_v2 => VectorUpdate::Rotate {
            x: check_output_vector(x)?,
            y,
            cos: get_scalar("cos", call.cos())?,
            sin: get_scalar("sin", call.sin())?,
        },
        function => {
            unreachable!("{function:?} is in CublasVectorRoutine, but is neither a reduction nor an update")
        }
    })
}

pub fn build_gemv_job(reader: OperandReader, call: &CublasGemv) -> ModelResult<Job> {
    if call.m() <= 0 || call.n() <= 0 {
        return Ok(Job::NoOp);
    }
    ensure!(
        call.lda() >= call.m(),
        INVALID_VALUE,
        "`lda` is {}, which is less than `m`, {}",
        call.lda(),
        call.m()
    );
    let element = if call.id() == cublasDgemv_v2 { Element::F64 } else { Element::F32 };
    let a = Matrix {
        name: "a",
        address: reader.get_address(call.raw_a()),
        element,
        row_count: call.m() as u64,
        column_count: call.n() as u64,
        leading_dimension: call.lda().into(),
        batch_layout: BatchLayout::Strided(0),
        is_transposed: match call.trans() {
            0 | 3 => false,
            1 | 2 => true,
            _ => return fail_as_unsupported("an operation that is not a `cublasOperation_t`"),
        },
    };
    let x = Matrix::vector("x", reader.get_address(call.raw_x()), element, a.shape().1, call.incx().into());
    let y = Matrix::vector("y", reader.get_address(call.raw_y()), element, a.shape().0, call.incy().into());
    let product = Product {
        a,
        b: x,
        c: y,
        d: check_output_vector(y)?,
        scales: vec![reader.get_scalar("alpha", call.alpha(), element)?],
        beta: reader.get_scalar("beta", call.beta(), element)?,
        batch_count: 1,
        arithmetic: if element == Element::F64 {
            ArithmeticPrecision::Double
        } else {
            ArithmeticPrecision::Single
        },
        epilogue: Epilogue::default(),
    };
    check_pointers(&product)?;
    Ok(Job::Products { products: vec![product], reports_faults: false })
}
