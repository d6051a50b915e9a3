//! The element and compute types of a matrix product, and which combinations the library supports.

use cutape_api::constants::{COMPUTE_TYPE, DATA_TYPE};
use cutape_blas::{
    ArithmeticPrecision,
    Element::{self, Bf16, E4m3, E5m2, F16, F32, F64, I8, I32},
};
use cutape_tracker::{ensure, rejection};

use super::NOT_SUPPORTED;
use crate::error::{ModelResult, fail_as_unsupported};

/// Converts a `cudaDataType_t`.
pub fn parse_element_type(code: i64) -> ModelResult<Element> {
    let reject = || {
        rejection!(NOT_SUPPORTED, "the data type {} is not supported", DATA_TYPE.format_value(code as i32))
    };
    Ok(match DATA_TYPE.find_short_name(code as i32).ok_or_else(reject)? {
        "R_16F" => F16,
        "R_16BF" => Bf16,
        "R_32F" => F32,
        "R_64F" => F64,
        "R_8I" => I8,
        "R_32I" => I32,
        "R_8F_E4M3" => E4m3,
        "R_8F_E5M2" => E5m2,
        "C_32F" | "C_64F" | "C_16F" | "C_16BF" | "C_8I" => return fail_as_unsupported("complex matrices"),
        _ => return Err(reject().into()),
    })
}

pub fn is_eight_bit_float(element: Element) -> bool {
    matches!(element, E4m3 | E5m2)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ComputeVariant {
    Plain,
    Pedantic,
    /// 32-bit inputs may be rounded to a narrower type. An H200 uses TF32, whichever type is allowed.
    Fast,
    Emulated,
}

/// A `cublasComputeType_t`.
#[derive(Clone, Copy)]
pub struct ComputeType {
    /// The type of the sums, and of alpha and beta.
    pub element: Element,
    pub variant: ComputeVariant,
}

impl ComputeType {
    /// `code` may also be a `cudaDataType_t`, as it was before CUDA 11.
    pub fn parse(code: i64) -> Option<Self> {
        let name = COMPUTE_TYPE.find_short_name(code as i32).or(DATA_TYPE.find_short_name(code as i32))?;
        let mut parts = name.split('_');
        let (is_real, element) = (parts.next()? != "C", parts.next()?);
        let element = [("16F", F16), ("32F", F32), ("64F", F64), ("32I", I32)]
            .iter()
            .find(|(name, _)| *name == element)?
            .1;
        let variant = match parts.next() {
            None => ComputeVariant::Plain,
            Some("PEDANTIC") => ComputeVariant::Pedantic,
            Some("FAST") => ComputeVariant::Fast,
            Some(_) => ComputeVariant::Emulated,
        };
        is_real.then_some(Self { element, variant })
    }

    /// Fails unless every form of gemm supports the element types `factors` for A and B and `result` for C.
    pub fn ensure_supported_types(self, factors: Element, result: Element) -> ModelResult {
        let is_supported = matches!(
            (self.element, factors, result),
            (F16 | F32, F16, F16)
                | (F32, Bf16, Bf16)
                | (F32, F16 | Bf16 | I8 | F32, F32)
                | (F64, F64, F64)
                | (I32, I8, I32)
        );
        ensure!(
            is_supported,
            NOT_SUPPORTED,
            "{factors:?} factors and a {result:?} result are not supported with the compute type {:?}",
            self.element
        );
        Ok(())
    }

    /// A product with one row or column does not use the tensor cores.
    pub fn select_arithmetic(self, factors: Element, (m, n): (u64, u64)) -> ArithmeticPrecision {
        match (self.element, self.variant) {
            (F64 | I32, _) => ArithmeticPrecision::Double,
            (_, ComputeVariant::Fast) if factors == F32 && m > 1 && n > 1 => ArithmeticPrecision::TensorFloat,
            _ => ArithmeticPrecision::Single,
        }
    }
}
