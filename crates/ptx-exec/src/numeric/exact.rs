//! Arithmetic on finite numbers that keeps enough bits to round correctly in any direction.

use super::{FloatFormat, Rounding};

/// The value `significand * 2^exponent`. The lowest bit of `significand` may be a sticky bit.
#[derive(Clone, Copy, Debug)]
pub struct ExactFloat {
    is_negative: bool,
    exponent: i32,
    significand: u128,
}

impl ExactFloat {
    pub fn from_f64(value: f64) -> Self {
        let (biased_exponent, fraction) =
            ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & ((1 << 52) - 1));
        let significand = (fraction | u64::from(biased_exponent != 0) << 52).into();
        Self { is_negative: value.is_sign_negative(), exponent: biased_exponent.max(1) - 1075, significand }
    }

    pub fn from_integer(value: i128) -> Self {
        Self { is_negative: value < 0, exponent: 0, significand: value.unsigned_abs() }
    }

    /// Shifts the significand left so that its leading bit is at position `top_bit`.
    fn normalize(self, top_bit: u32) -> Self {
        let shift = top_bit - self.significand.checked_ilog2().unwrap_or(top_bit);
        Self { exponent: self.exponent - shift as i32, significand: self.significand << shift, ..self }
    }

    pub fn multiply(self, other: Self) -> Self {
        Self {
            is_negative: self.is_negative != other.is_negative,
            exponent: self.exponent + other.exponent,
            significand: self.significand * other.significand,
        }
    }

    /// `rounding` determines the sign of a zero sum.
    pub fn add(self, other: Self, rounding: Rounding) -> Self {
        let get_sort_key = |term: &Self| (term.significand != 0, term.exponent, term.significand);
        let (a, b) = (self.normalize(125), other.normalize(125));
        let (large, small) = if get_sort_key(&a) >= get_sort_key(&b) { (a, b) } else { (b, a) };
        let exponent_difference = large.exponent.abs_diff(small.exponent);
        let kept = small.significand.unbounded_shr(exponent_difference);
        let aligned = kept | u128::from(kept.unbounded_shl(exponent_difference) != small.significand);
        if large.is_negative == small.is_negative {
            return Self { significand: large.significand + aligned, ..large };
        }
        let significand = large.significand - aligned;
        let is_negative = if significand == 0 { rounding == Rounding::Down } else { large.is_negative };
        Self { is_negative, significand, ..large }
    }

    /// The divisor must not be zero.
    pub fn divide(self, divisor: Self) -> Self {
        let (a, b) = (self.normalize(125), divisor.normalize(60));
        Self {
            is_negative: a.is_negative != b.is_negative,
            exponent: a.exponent - b.exponent,
            significand: (a.significand / b.significand) | u128::from(a.significand % b.significand != 0),
        }
    }

    pub fn sqrt(self) -> Self {
        let high = self.normalize(124);
        let even = high.normalize(124 + (high.exponent & 1) as u32);
        let root = even.significand.isqrt();
        Self {
            exponent: even.exponent / 2,
            significand: root | u128::from(root * root != even.significand),
            ..self
        }
    }

    /// Returns true if the value, rounded with an unbounded exponent, is below the smallest normal number of
    /// `format`.
    pub fn is_tiny(self, format: FloatFormat, rounding: Rounding) -> bool {
        let doubled = Self { exponent: self.exponent + 1, ..self }.round(format, rounding);
        format.magnitude(doubled) < 2 * format.min_normal()
    }

    pub fn round(self, format: FloatFormat, rounding: Rounding) -> u64 {
        const HALF: u128 = 1 << 127;
        let sign = if self.is_negative { format.sign_bit() } else { 0 };
        let Some(top_bit) = self.significand.checked_ilog2() else { return sign };
        let min_exponent = 1 - format.bias();
        let leading_exponent = (self.exponent + top_bit as i32).max(min_exponent);
        let dropped_bits = leading_exponent - format.fraction_bits as i32 - self.exponent;
        let (kept, remainder) = match dropped_bits {
            ..=0 => (self.significand << -dropped_bits, 0),
            1..128 => (self.significand >> dropped_bits, self.significand << (128 - dropped_bits)),
            _ => (0, 1),
        };
        let is_away_from_zero = rounding == if self.is_negative { Rounding::Down } else { Rounding::Up };
        let (rounds_up, may_overflow) = match rounding {
            Rounding::Nearest => (remainder > HALF || (remainder == HALF && kept & 1 == 1), true),
            Rounding::NearestAway => (remainder >= HALF, true),
            _ => (is_away_from_zero && remainder != 0, is_away_from_zero),
        };
        // The leading bit, and any carry out of the fraction, add to the exponent field.
        let magnitude = (((leading_exponent - min_exponent) as u128) << format.fraction_bits)
            + kept
            + u128::from(rounds_up);
        sign | magnitude.min((format.infinity() - u64::from(!may_overflow)).into()) as u64
    }
}
