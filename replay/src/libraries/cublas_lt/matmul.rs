//! `cublasLtMatmul`, and the heuristic that reports whether the library has a kernel for a product.

use cutape_api::{Blob, Value, constants::DATA_TYPE};
use cutape_args::{CublasLtHeuristicQuery, CublasLtMatmul, CublasLtProduct};
use cutape_blas::{
    Activation, BatchLayout, Bias,
    Element::{self, Bf16, E5m2, F16, F32, I8, I32},
    Epilogue, Matrix, Product, Scalar,
};
use cutape_tracker::{Tracker, ensure, reject, rejection};

use super::descriptors::Descriptor;
use crate::{
    computed::Job,
    error::{ModelResult, fail_as_unsupported},
    libraries::cublas::{
        EXECUTION_FAILED, INVALID_VALUE, NOT_SUPPORTED,
        gemm::check_pointers,
        get_handle,
        operands::OperandReader,
        types::{ComputeType, ComputeVariant, is_eight_bit_float, parse_element_type},
    },
};

const WORKSPACE_ALIGNMENT: u64 = 256;
const MIN_EIGHT_BIT_FLOAT_CAPABILITY: u32 = 89;

/// The product that the descriptors of a call specify.
struct MatmulSpec<'a> {
    matmul: Descriptor<'a>,
    /// The addresses and scalars are not filled in yet.
    product: Product,
    /// The type of alpha and beta.
    scale: Element,
    /// Why the library has no kernel for the product. Any invalid argument takes precedence.
    missing_kernel: Option<&'static str>,
}

impl MatmulSpec<'_> {
    /// The emulator uses no workspace, but the library refuses a bias gradient if the workspace is empty.
    fn get_min_workspace_size(&self) -> u64 {
        if matches!(self.product.epilogue.bias, Some((Bias::Gradient, _))) { WORKSPACE_ALIGNMENT } else { 0 }
    }

    fn ensure_kernel(&self, workspace_size: u64) -> ModelResult {
        if let Some(feature) = self.missing_kernel {
            reject!(NOT_SUPPORTED, "the library has no kernel for {feature}");
        }
        let min_size = self.get_min_workspace_size();
        ensure!(
            min_size <= workspace_size,
            NOT_SUPPORTED,
            "the workspace has {workspace_size} bytes, but a bias gradient needs {min_size}"
        );
        Ok(())
    }
}

/// Returns at most one candidate, as the emulator has one algorithm.
pub fn query_heuristic(tracker: &Tracker, call: &mut CublasLtHeuristicQuery) -> ModelResult {
    get_handle(call.handle())?;
    let max_workspace_size =
        Descriptor::new(tracker, call.preference())?.get_attribute("MAX_WORKSPACE_BYTES") as u64;
    ensure!(call.room() > 0, INVALID_VALUE, "the requested count is {}; the minimum is 1", call.room());
    ensure!(
        !call.raw_candidates().is_null() && !call.raw_count().is_null(),
        INVALID_VALUE,
        "`candidates` or `count` is null"
    );
    let spec = read_spec(tracker, (*call).as_ref())?;
    let workspace_size = spec.get_min_workspace_size();
    let result = spec.ensure_kernel(max_workspace_size);
    call.set_count(result.is_ok());
    result?;
    let candidate = vec![
        Blob::from_plain_bytes([0; 64]).into(),
        workspace_size.into(),
        0.into(),
        1_f32.into(),
        Value::Unset,
    ];
    call.set_candidates(Value::List(vec![Value::List(candidate)]));
    Ok(())
}

pub fn build_job(mut reader: OperandReader, call: &CublasLtMatmul) -> ModelResult<Job> {
    let spec = read_spec(reader.tracker, call.as_ref())?;
    let kernel_result = spec.ensure_kernel(call.workspace_size());
    let MatmulSpec { matmul, mut product, scale, .. } = spec;
    let Product { a, b, c, d, epilogue, .. } = &mut product;
    [a.address, b.address, c.address, d.address] =
        [call.raw_a(), call.raw_b(), call.raw_c(), call.raw_d()].map(|pointer| reader.get_address(pointer));
    ensure!(
        c.address != d.address
            || (c.leading_dimension, c.batch_layout, c.element)
                == (d.leading_dimension, d.batch_layout, d.element),
        INVALID_VALUE,
        "`c` and `d` have the same address but different layouts"
    );
    let workspace = reader.get_address(call.raw_workspace());
    ensure!(
        call.workspace_size() == 0 || (workspace != 0 && workspace.is_multiple_of(WORKSPACE_ALIGNMENT)),
        INVALID_VALUE,
        "`workspace` is null or not aligned to {WORKSPACE_ALIGNMENT} bytes, and its size is {}",
        call.workspace_size()
    );
    ensure!(
        epilogue.bias.is_some() == (matmul.get_attribute("BIAS_POINTER") != 0),
        INVALID_VALUE,
        "BIAS_POINTER must be set if and only if the epilogue has a bias"
    );
    let has_auxiliary = matmul.get_attribute("EPILOGUE_AUX_POINTER") != 0;
    match epilogue.activation {
        Some(Activation::Relu | Activation::Gelu) => {
            ensure!(
                epilogue.auxiliary.is_some() == has_auxiliary,
                NOT_SUPPORTED,
                "EPILOGUE_AUX_POINTER must be set if and only if the epilogue has an auxiliary output"
            );
        }
        Some(_) => {
            ensure!(
                has_auxiliary,
                INVALID_VALUE,
                "the epilogue is a gradient, but EPILOGUE_AUX_POINTER is not set"
            );
        }
        None => {}
    }
    kernel_result?;
    let (rows, columns, batch_count) = (d.row_count, d.column_count, product.batch_count as i64);
    ensure!(
        rows != 0 && columns != 0 && batch_count > 0,
        EXECUTION_FAILED,
        "`d` is {rows} x {columns} with a batch count of {batch_count}; each must be positive"
    );

    reader.are_scalars_on_device = matmul.get_attribute("POINTER_MODE") == 1;
    product.scales = vec![reader.get_scalar("alpha", call.alpha(), scale)?];
    product.beta = reader.get_scalar("beta", call.beta(), scale)?;
    for (name, attribute) in [("the scale of a", "A_SCALE_POINTER"), ("the scale of b", "B_SCALE_POINTER")] {
        let address = matmul.get_attribute(attribute) as u64;
        ensure!(address.is_multiple_of(16), NOT_SUPPORTED, "{attribute} is not aligned to 16 bytes");
        product.scales.extend((address != 0).then_some(Scalar::InMemory { name, address, element: F32 }));
    }
    check_pointers(&product)?;
    Ok(Job::Products { products: vec![product], reports_faults: false })
}

fn read_layout(name: &'static str, layout: Descriptor, operation: i64) -> ModelResult<Matrix> {
    let element = parse_element_type(layout.get_attribute("TYPE"))?;
    let (rows, columns) = (layout.get_attribute("ROWS") as u64, layout.get_attribute("COLS") as u64);
    let (rows, columns, is_row_major) = match layout.get_attribute("ORDER") {
        0 => (rows, columns, false),
        1 => (columns, rows, true),
        2..=4 if matches!(element, I8 | I32) => {
            return fail_as_unsupported("matrices that are stored in tiles");
        }
        order => {
            reject!(NOT_SUPPORTED, "the ORDER of `{name}` is {order}, which {element:?} does not support")
        }
    };
    let batches = match layout.get_attribute("BATCH_MODE") {
        0 => BatchLayout::Strided(layout.get_attribute("STRIDED_BATCH_OFFSET")),
        1 => BatchLayout::PointerArray,
        mode => reject!(INVALID_VALUE, "the BATCH_MODE of `{name}` is {mode}; it must be 0 or 1"),
    };
    let transposed = is_row_major != matches!(operation, 1 | 2);
    Ok(Matrix {
        name,
        address: 0,
        element,
        row_count: rows,
        column_count: columns,
        leading_dimension: layout.get_attribute("LD"),
        batch_layout: batches,
        is_transposed: transposed,
    })
}

fn read_spec<'a>(tracker: &'a Tracker, call: &CublasLtProduct) -> ModelResult<MatmulSpec<'a>> {
    let c_layout = if call.raw_c_layout().is_null() { call.d_layout() } else { call.c_layout() };
    let matmul = Descriptor::new(tracker, call.matmul())?;
    let [a, b, c, d] = [call.a_layout(), call.b_layout(), c_layout, call.d_layout()]
        .map(|layout| Descriptor::new(tracker, layout));
    let layouts = [a?, b?, c?, d?];
    let (a, b) = (
        read_layout("a", layouts[0], matmul.get_attribute("TRANSA"))?,
        read_layout("b", layouts[1], matmul.get_attribute("TRANSB"))?,
    );
    let (c, d) = (read_layout("c", layouts[2], 0)?, read_layout("d", layouts[3], 0)?);
    let compute_code = matmul.get_attribute("COMPUTE_TYPE");
    let compute = ComputeType::parse(compute_code).ok_or_else(|| {
        rejection!(NOT_SUPPORTED, "COMPUTE_TYPE is {compute_code}, which is not a real compute type")
    })?;
    let (scale, mut missing_kernel) = check_types(matmul, compute, [a, b, c, d])?;
    ensure!(
        !is_eight_bit_float(a.element) || tracker.modules.capability >= MIN_EIGHT_BIT_FLOAT_CAPABILITY,
        NOT_SUPPORTED,
        "8-bit floats need sm_{MIN_EIGHT_BIT_FLOAT_CAPABILITY}, but the device is sm_{}",
        tracker.modules.capability
    );

    ensure!(matmul.get_attribute("TRANSC") == 0, NOT_SUPPORTED, "TRANSC must be CUBLAS_OP_N");
    let ((m, n), k, batches) = (d.shape(), a.shape().1, layouts[3].get_attribute("BATCH_COUNT"));
    ensure!(matmul.get_attribute("FILL_MODE") == 2, INVALID_VALUE, "FILL_MODE must be CUBLAS_FILL_MODE_FULL");
    ensure!(
        (a.shape(), b.shape(), c.shape()) == ((m, k), (k, n), (m, n)),
        INVALID_VALUE,
        "the shapes do not match: op(a) is {:?}, op(b) is {:?}, `c` is {:?} and `d` is {:?}",
        a.shape(),
        b.shape(),
        c.shape(),
        d.shape()
    );
    // A leading dimension of 0 broadcasts one column of C.
    for Matrix { name, leading_dimension, row_count, .. } in
        [a, b, d].into_iter().chain((c.leading_dimension != 0).then_some(c))
    {
        ensure!(
            u64::try_from(leading_dimension).is_ok_and(|leading| leading >= row_count),
            INVALID_VALUE,
            "the LD of `{name}` is {leading_dimension}; the minimum is {row_count}"
        );
    }
    ensure!(c.is_transposed == d.is_transposed, INVALID_VALUE, "`c` and `d` differ in ORDER");
    let get_batching =
        |layout: &Descriptor| (layout.get_attribute("BATCH_COUNT"), layout.get_attribute("BATCH_MODE"));
    ensure!(
        layouts.iter().all(|layout| get_batching(layout) == get_batching(&layouts[3])),
        INVALID_VALUE,
        "the layouts differ in (BATCH_COUNT, BATCH_MODE): {:?}",
        layouts.each_ref().map(get_batching)
    );
    match matmul.get_attribute("POINTER_MODE") {
        0 | 1 => {}
        2..=4 if a.element == F32 => missing_kernel = Some("F32 factors with a vector for alpha"),
        2..=4 => return fail_as_unsupported("a vector for alpha"),
        mode => reject!(INVALID_VALUE, "POINTER_MODE is {mode}; the range is 0..=4"),
    }

    let epilogue = read_epilogue(matmul, [a, b, d])?;
    if d.element == I32 && (epilogue.bias.is_some() || epilogue.activation.is_some()) {
        missing_kernel = Some("an I32 result with an epilogue");
    }
    let (beta, arithmetic) = (Scalar::Immediate(0.0), compute.select_arithmetic(a.element, (m, n)));
    let product =
        Product { a, b, c, d, scales: Vec::new(), beta, batch_count: batches as u64, arithmetic, epilogue };
    Ok(MatmulSpec { matmul, product, scale, missing_kernel })
}

/// Returns the type of alpha and beta, and the feature of these types that has no kernel, if any.
fn check_types(
    matmul: Descriptor,
    compute: ComputeType,
    [a, b, c, d]: [Matrix; 4],
) -> ModelResult<(Element, Option<&'static str>)> {
    let is_set = |names: &[&str]| names.iter().any(|name| matmul.get_attribute(name) != 0);
    let scales_result =
        is_set(&["C_SCALE_POINTER", "D_SCALE_POINTER", "AMAX_D_POINTER", "D_OUT_SCALE_POINTER"]);
    let (scale, missing_kernel) = if is_eight_bit_float(a.element) && is_eight_bit_float(b.element) {
        if is_eight_bit_float(d.element) || scales_result || is_set(&["A_SCALE_MODE", "B_SCALE_MODE"]) {
            return fail_as_unsupported(
                "8-bit floats as results, with a scaled result, or with scales by row or block",
            );
        }
        ensure!(
            compute.element == F32 && matches!(d.element, F16 | Bf16 | F32),
            NOT_SUPPORTED,
            "8-bit floats need the compute type F32, not {:?}, and a float result, not {:?}",
            compute.element,
            d.element
        );
        ensure!(
            (a.element, b.element) != (E5m2, E5m2) && a.is_transposed && !b.is_transposed,
            NOT_SUPPORTED,
            "8-bit floats need a transposed `a`, an untransposed `b`, and at most one E5M2 factor"
        );
        let is_aligned = |matrix: &Matrix| {
            [matrix.leading_dimension as u64, matrix.row_count]
                .iter()
                .all(|n| n.wrapping_mul(matrix.element.size()) % 16 == 0)
        };
        let misaligned = (![a, b, d].iter().all(is_aligned))
            .then_some("8-bit floats unless each column and leading dimension is a multiple of 16 bytes");
        (
            F32,
            misaligned.or((compute.variant == ComputeVariant::Pedantic)
                .then_some("8-bit floats with a pedantic compute type")),
        )
    } else {
        ensure!(
            a.element == b.element && !scales_result && !is_set(&["A_SCALE_POINTER", "B_SCALE_POINTER"]),
            INVALID_VALUE,
            "`a` is {:?} and `b` is {:?}; except for 8-bit floats, they must be equal and have no scales",
            a.element,
            b.element
        );
        match (compute.element, a.element, d.element) {
            (I32 | F32, I8, I8) => {
                (F32, (compute.element != I32).then_some("an I8 result with the compute type F32"))
            }
            _ => compute.ensure_supported_types(a.element, d.element).map(|()| (compute.element, None))?,
        }
    };
    ensure!(
        c.element == d.element,
        NOT_SUPPORTED,
        "`c` has the type {:?} and `d` has {:?}; they must be equal",
        c.element,
        d.element
    );
    ensure_type(matmul, "SCALE_TYPE", scale)?;
    Ok((scale, missing_kernel))
}

fn ensure_type(matmul: Descriptor, attribute: &str, expected: Element) -> ModelResult {
    let code = matmul.get_attribute(attribute);
    ensure!(
        parse_element_type(code).is_ok_and(|requested| requested == expected),
        INVALID_VALUE,
        "{attribute} is {}, but this product needs {expected:?}",
        DATA_TYPE.format_value(code as i32)
    );
    Ok(())
}

fn read_epilogue(matmul: Descriptor, [a, b, d]: [Matrix; 3]) -> ModelResult<Epilogue> {
    const AUXILIARY: i64 = 128;
    let code = matmul.get_attribute("EPILOGUE");
    ensure!(
        !d.is_transposed || (matches!(code, 0..=3 | 32) && matmul.get_attribute("BIAS_POINTER") == 0),
        NOT_SUPPORTED,
        "a row-major `d` supports neither a bias nor an auxiliary matrix (EPILOGUE is {code})"
    );
    let (activation, bias) = match code {
        0 | 1 => (None, None),
        4 => (None, Some(Bias::Added)),
        2 | 3 | 130 => (Some(Activation::Relu), None),
        6 | 134 => (Some(Activation::Relu), Some(Bias::Added)),
        32 | 160 => (Some(Activation::Gelu), None),
        36 | 164 => (Some(Activation::Gelu), Some(Bias::Added)),
        136 => (Some(Activation::ReluGradient), None),
        152 => (Some(Activation::ReluGradient), Some(Bias::Gradient)),
        192 => (Some(Activation::GeluGradient), None),
        208 => (Some(Activation::GeluGradient), Some(Bias::Gradient)),
        256 => {
            ensure!(
                !a.is_transposed && d.element != I32,
                NOT_SUPPORTED,
                "BGRADA needs an untransposed `a` and a result that is not I32"
            );
            (None, Some(Bias::GradientOfA))
        }
        512 => {
            ensure!(
                b.is_transposed && d.element != I32,
                NOT_SUPPORTED,
                "BGRADB needs a transposed `b` and a result that is not I32"
            );
            (None, Some(Bias::GradientOfB))
        }
        _ => reject!(INVALID_VALUE, "EPILOGUE is {code}, which is not a cublasLtEpilogue_t"),
    };
    // A type that the program sets must be the one that the library would choose.
    let check_type = |attribute, expected| match matmul.get_attribute(attribute) {
        -1 => Ok(expected),
        _ => ensure_type(matmul, attribute, expected).map(|()| expected),
    };

    let bias = bias.map(|role| {
        let expected = match d.element {
            I8 => F32,
            F32 if is_eight_bit_float(a.element) => Bf16,
            other => other,
        };
        let len = if role == Bias::GradientOfB { d.column_count } else { d.row_count };
        let vector = Matrix::vector(
            "the bias",
            matmul.get_attribute("BIAS_POINTER") as u64,
            check_type("BIAS_DATA_TYPE", expected)?,
            len,
            1,
        );
        ModelResult::Ok((
            role,
            Matrix {
                batch_layout: BatchLayout::Strided(matmul.get_attribute("BIAS_BATCH_STRIDE")),
                ..vector
            },
        ))
    });
    let auxiliary = (code & AUXILIARY != 0).then(|| {
        let (leading, stride) =
            (matmul.get_attribute("EPILOGUE_AUX_LD"), matmul.get_attribute("EPILOGUE_AUX_BATCH_STRIDE"));
        // For ReLU, the auxiliary matrix is a bit mask, and its leading dimension and stride are in bits.
        let (element, per_element, multiple) = match activation {
            Some(Activation::Relu | Activation::ReluGradient) => (I8, 8, 128),
            _ => (check_type("EPILOGUE_AUX_DATA_TYPE", d.element)?, 1, 8),
        };
        let address = matmul.get_attribute("EPILOGUE_AUX_POINTER") as u64;
        ensure!(
            address == 0 || (leading % multiple == 0 && leading >= d.row_count as i64),
            INVALID_VALUE,
            "EPILOGUE_AUX_LD is {leading}; it must be a multiple of {multiple}, and at least {}",
            d.row_count
        );
        ModelResult::Ok(Matrix {
            name: "the auxiliary matrix",
            address,
            element,
            row_count: d.row_count.div_ceil(per_element as u64),
            leading_dimension: leading / per_element,
            batch_layout: BatchLayout::Strided(stride / per_element),
            ..d
        })
    });
    Ok(Epilogue { bias: bias.transpose()?, activation, auxiliary: auxiliary.transpose()? })
}
