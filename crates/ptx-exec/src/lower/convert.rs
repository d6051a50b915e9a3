//! Lowers `cvt`.

use super::modifiers::Ty;
use super::operand::widen_to_pair;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{Conversion, FloatOp, ScalarOp, VReg};
use crate::numeric::{Clamp, FloatFormat, FloatMode, IntType, Rounding};

const INTEGER_ROUNDINGS: [(&str, Rounding); 4] =
    [(".rni", Rounding::Nearest), (".rzi", Rounding::Zero), (".rmi", Rounding::Down), (".rpi", Rounding::Up)];

impl Lowering<'_> {
    pub(super) fn lower_conversion(&mut self) -> LowerResult {
        if self.modifiers.take(".pack") {
            return self.lower_integer_pack();
        }
        let (to, from) = (self.modifiers.take_type()?, self.modifiers.take_type()?);
        match (to, from) {
            (Ty::Int(target), Ty::Int(source)) => self.lower_integer_conversion(target, source)?,
            (Ty::Float(format), Ty::Int(source)) if format != FloatFormat::TF32 => {
                let conversion =
                    Conversion::IntegerToFloat { to: self.modifiers.take_float_mode(format), from: source };
                self.lower_lanewise(conversion.into(), to, &[from])?;
            }
            (Ty::Int(target), Ty::Float(format)) if format != FloatFormat::TF32 => {
                let rounding = self.modifiers.require_choice(&INTEGER_ROUNDINGS)?;
                let mode = FloatMode {
                    rounding,
                    flush_to_zero: self.modifiers.take(".ftz") && format == FloatFormat::F32,
                    ..FloatMode::new(format)
                };
                self.modifiers.ignore(&[".sat"]);
                self.lower_lanewise(
                    Conversion::FloatToInteger { to: target, from: mode }.into(),
                    to,
                    &[from],
                )?;
            }
            _ => self.lower_float_conversion(to, from)?,
        }
        self.emit_high_word(self.get_operand(0)?, to);
        Ok(())
    }

    fn lower_integer_conversion(&mut self, target: IntType, source: IntType) -> LowerResult {
        let (to, from) = (Ty::Int(target), Ty::Int(source));
        if self.modifiers.take(".sat") {
            return self.lower_lanewise(
                Conversion::Saturate { to: target, from: source }.into(),
                to,
                &[from],
            );
        }
        let mut value = self.resolve_sources(&[from])?[0];
        // A conversion from `s8` to `u16` needs both a sign extension and a zero extension.
        for ty in [source, target] {
            if ty.bits < 32 && ty.bits <= target.bits {
                value = self.emit_compute(Conversion::Extend(ty).into(), Ty::U32, &[value]);
            }
        }
        let result = self.get_operand(0)?;
        if source.bits == 64 {
            return self.emit_write(result, to, &value);
        }
        self.emit_write(result, Ty::U32, &value)?;
        if target.bits == 64 {
            self.emit_high_word(result, from);
        }
        Ok(())
    }

    fn lower_float_conversion(&mut self, to: Ty, from: Ty) -> LowerResult {
        let integer_rounding = self.modifiers.take_choice(&INTEGER_ROUNDINGS);
        let is_satfinite = self.modifiers.take(".satfinite");
        let mode = self.modifiers.take_float_mode(to.get_format()?);
        // `.ftz` flushes only `f32` values, and has no effect on a conversion to `f16`.
        let flush_to_zero = mode.flush_to_zero && mode.format != FloatFormat::F16;
        let apply_ftz = |mode: FloatMode| FloatMode {
            flush_to_zero: flush_to_zero && mode.format == FloatFormat::F32,
            ..mode
        };
        let (target, source) = (apply_ftz(mode), apply_ftz(FloatMode::new(from.get_format()?)));
        let conversion = Conversion::Float { to: target, from: source, is_satfinite };
        let items = match (to, from, integer_rounding) {
            (_, Ty::Float(FloatFormat::TF32), _) => return Err(UNSUPPORTED_FORM.into()),
            (Ty::Float(_), _, Some(rounding)) if to == from => {
                return self.lower_lanewise(
                    ScalarOp::Float(FloatOp::RoundToIntegral, FloatMode { rounding, ..target }),
                    to,
                    &[from],
                );
            }
            (Ty::Float(_), _, None)
                if to == from && to.bits() > 16 && !target.flush_to_zero && mode.clamp == Clamp::None =>
            {
                let value = self.resolve_sources(&[from])?[0];
                return self.emit_write(self.get_operand(0)?, to, &value);
            }
            (Ty::Float(_), Ty::Float(_), None) => return self.lower_lanewise(conversion.into(), to, &[from]),
            (Ty::FloatPair(_), Ty::Float(_), None) => {
                self.resolve_sources(&[from; 2])?.into_iter().rev().collect()
            }
            (Ty::FloatPair(_), Ty::FloatPair(format), None) => {
                let packed = self.resolve_sources(&[from])?[0];
                [0, 1].map(|index| widen_to_pair(self.emit_unpack(&packed, format.bits(), index))).to_vec()
            }
            _ => return Err(UNSUPPORTED_FORM.into()),
        };
        let items: Vec<VReg> =
            items.iter().map(|item| self.emit_compute(conversion.into(), Ty::U32, &[*item])[0]).collect();
        let word = self.emit_pack(&items, mode.format.bits());
        self.emit_write(self.get_operand(0)?, to, &word)
    }

    /// Lowers `cvt.pack`, which saturates two integers and shifts them into the low bits of a third.
    fn lower_integer_pack(&mut self) -> LowerResult {
        let sub_byte_type =
            [(".u2", (2, false)), (".s2", (2, true)), (".u4", (4, false)), (".s4", (4, true))];
        let sub_byte_type =
            self.modifiers.take_choice(&sub_byte_type).map(|(bits, signed)| IntType { bits, signed });
        let element_type = sub_byte_type.map_or_else(|| self.modifiers.take_int_type(), Ok)?;
        if element_type.bits > 16 {
            return Err(UNSUPPORTED_FORM.into());
        }
        self.modifiers.ignore(&[".sat", ".s32", ".b32"]);
        self.lower_lanewise(
            Conversion::SaturateAndPack(element_type).into(),
            Ty::U32,
            &[Ty::U32; 3][..if element_type.bits == 16 { 2 } else { 3 }],
        )
    }
}
