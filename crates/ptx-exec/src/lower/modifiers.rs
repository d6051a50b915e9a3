//! Consumes the modifiers of an instruction one at a time, and parses the types that they name.

use super::{LowerResult, UNSUPPORTED_FORM};
use crate::numeric::{Clamp, FloatFormat, FloatMode, IntType, Rounding};
use cutape_ptx::syntax::{self, InstructionForm, Space, TypeKind};

/// The type that a modifier such as `.u32` or `.f16x2` specifies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ty {
    /// The untyped `.bN` types are treated as unsigned.
    Int(IntType),
    /// Two 16-bit integers packed in a word.
    IntPair(IntType),
    Float(FloatFormat),
    FloatPair(FloatFormat),
    /// A predicate is stored as 0 or 1.
    Predicate,
}

impl Ty {
    pub const U32: Self = Self::Int(IntType::U32);
    pub const U64: Self = Self::Int(IntType::U64);

    fn parse(modifier: &str) -> Option<Self> {
        Some(match modifier {
            ".f16" => Self::Float(FloatFormat::F16),
            ".bf16" => Self::Float(FloatFormat::BF16),
            ".tf32" => Self::Float(FloatFormat::TF32),
            ".f32" => Self::Float(FloatFormat::F32),
            ".f64" => Self::Float(FloatFormat::F64),
            ".f16x2" => Self::FloatPair(FloatFormat::F16),
            ".bf16x2" => Self::FloatPair(FloatFormat::BF16),
            ".e4m3x2" => Self::FloatPair(FloatFormat::E4M3),
            ".e5m2x2" => Self::FloatPair(FloatFormat::E5M2),
            ".u16x2" => Self::IntPair(IntType::U16),
            ".s16x2" => Self::IntPair(IntType::S16),
            ".pred" => Self::Predicate,
            _ => {
                let ty = syntax::Type::parse(modifier).filter(|ty| ty.kind != TypeKind::Opaque)?;
                Self::Int(IntType { bits: 8 * u32::from(ty.size), signed: ty.kind == TypeKind::Signed })
            }
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Int(ty) => ty.bits,
            Self::Float(FloatFormat::TF32) | Self::IntPair(_) | Self::Predicate => 32,
            Self::Float(format) => format.bits(),
            Self::FloatPair(format) => 2 * format.bits(),
        }
    }

    pub fn count_words(self) -> usize {
        self.bits().div_ceil(32) as usize
    }

    pub fn get_format(self) -> LowerResult<FloatFormat> {
        match self {
            Self::Float(format) | Self::FloatPair(format) => Ok(format),
            _ => Err(UNSUPPORTED_FORM.into()),
        }
    }

    pub fn is_pair(self) -> bool {
        matches!(self, Self::IntPair(_) | Self::FloatPair(_))
    }
}

#[derive(Default)]
pub struct Modifiers<'m> {
    remaining: Vec<&'m str>,
    /// Whether the instruction has `.shared::cluster`, which `take_space` returns as `Space::Shared`.
    pub has_cluster_space: bool,
}

impl<'m> Modifiers<'m> {
    pub fn new(form: &'m InstructionForm) -> Self {
        let remaining: Vec<_> = form.modifiers.iter().map(|modifier| &**modifier).collect();
        Self { has_cluster_space: remaining.contains(&".shared::cluster"), remaining }
    }

    /// Removes the first modifier for which `parse` returns a value, and returns that value.
    pub fn take_with<T>(&mut self, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, parsed) = self
            .remaining
            .iter()
            .enumerate()
            .find_map(|(index, modifier)| Some((index, parse(modifier)?)))?;
        self.remaining.remove(index);
        Some(parsed)
    }

    pub fn take_choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take_with(|modifier| Some(choices.iter().find(|(name, _)| *name == modifier)?.1))
    }

    pub fn require_choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> LowerResult<T> {
        self.take_choice(choices).ok_or_else(|| UNSUPPORTED_FORM.into())
    }

    pub fn take(&mut self, name: &str) -> bool {
        self.take_choice(&[(name, ())]).is_some()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.remaining.contains(&name)
    }

    pub fn ignore(&mut self, names: &[&str]) {
        self.remaining.retain(|modifier| !names.contains(modifier));
    }

    pub fn ignore_all(&mut self) {
        self.remaining.clear();
    }

    pub fn has_float_type(&self) -> bool {
        self.remaining
            .iter()
            .any(|modifier| matches!(Ty::parse(modifier), Some(Ty::Float(_) | Ty::FloatPair(_))))
    }

    /// Takes a type modifier of any width, including `.b128`, which only moves, loads and stores support.
    pub fn take_any_type(&mut self) -> LowerResult<Ty> {
        self.take_with(Ty::parse).ok_or_else(|| "the type modifier is missing or not implemented".into())
    }

    pub fn take_type(&mut self) -> LowerResult<Ty> {
        Some(self.take_any_type()?).filter(|ty| ty.bits() <= 64).ok_or_else(|| UNSUPPORTED_FORM.into())
    }

    pub fn take_int_type(&mut self) -> LowerResult<IntType> {
        if let Ty::Int(ty) = self.take_type()? { Ok(ty) } else { Err(UNSUPPORTED_FORM.into()) }
    }

    pub fn take_space(&mut self) -> Option<Space> {
        self.take_with(Space::parse)
    }

    pub fn take_vector_len(&mut self) -> usize {
        self.take_with(syntax::parse_lane_count).map_or(1, usize::from)
    }

    pub fn take_rounding(&mut self) -> Option<Rounding> {
        use Rounding::*;
        self.take_choice(&[
            (".rn", Nearest),
            (".rna", NearestAway),
            (".rz", Zero),
            (".rm", Down),
            (".rp", Up),
        ])
    }

    pub fn take_float_mode(&mut self, format: FloatFormat) -> FloatMode {
        FloatMode {
            format,
            rounding: self.take_rounding().unwrap_or(Rounding::Nearest),
            flush_to_zero: self.take(".ftz"),
            clamp: self
                .take_choice(&[(".sat", Clamp::Unit), (".relu", Clamp::NonNegative)])
                .unwrap_or(Clamp::None),
        }
    }

    /// Returns true for a volatile or atomic load or store, which other threads can observe while the kernel
    /// runs.
    pub fn has_strong_semantics(&self) -> bool {
        self.remaining
            .iter()
            .any(|modifier| [".volatile", ".relaxed", ".acquire", ".release", ".cv"].contains(modifier))
    }

    /// Removes the modifiers that affect only caching and memory ordering. Returns true if the access may be
    /// polling for another thread's write.
    pub fn take_memory_semantics(&mut self) -> bool {
        let may_poll = self
            .remaining
            .iter()
            .any(|modifier| [".volatile", ".relaxed", ".acquire", ".cv", ".cg"].contains(modifier));
        self.ignore(&[".weak", ".volatile", ".relaxed", ".acquire", ".release", ".acq_rel", ".mmio"]);
        self.ignore(&[
            ".cta", ".cluster", ".gpu", ".sys", ".nc", ".ca", ".cg", ".cs", ".lu", ".cv", ".wb", ".wt",
        ]);
        self.remaining.retain(|modifier| {
            *modifier == CACHE_HINT || !(modifier.starts_with(".L1::") || modifier.starts_with(".L2::"))
        });
        may_poll
    }

    pub fn ensure_all_taken(&self) -> LowerResult {
        self.remaining.first().map_or(Ok(()), |modifier| {
            Err(format!("the modifier `{modifier}` is not implemented for this instruction"))
        })
    }
}

/// This modifier adds a trailing cache policy operand.
pub const CACHE_HINT: &str = ".L2::cache_hint";
