//! Lowers the video instructions.

use super::compare::CONDITIONS;
use super::modifiers::Ty;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{ScalarOp, VRegPair};
use crate::numeric::IntType;
use crate::numeric::video::{FieldOp, FieldSelector, VideoMad, VideoOp};
use cutape_ptx::syntax::{Opcode, Operand, Symbol};

/// Splits `operand` into its register and the fields that its selector names. With no selector, the fields
/// are `first..first + count`.
fn split_selector(operand: &Operand, count: u32, first: u32) -> LowerResult<(Operand, FieldSelector)> {
    Ok(match operand {
        Operand::Part { register, selector } => (
            Operand::Symbol(Symbol::Register(*register)),
            FieldSelector::parse(selector).ok_or(UNSUPPORTED_FORM)?,
        ),
        base => (base.clone(), FieldSelector { bits: 32 / count, indices: (first..first + count).collect() }),
    })
}

impl Lowering<'_> {
    pub(super) fn lower_video(&mut self, opcode: Opcode, count: u32) -> LowerResult {
        let name = opcode.name().trim_end_matches(['2', '4']);
        let result = if name == "vset" { None } else { Some(self.modifiers.take_int_type()?) };
        let signed = [self.modifiers.take_int_type()?.signed, self.modifiers.take_int_type()?.signed];
        let operation = match name {
            "vadd" => FieldOp::Add,
            "vsub" => FieldOp::Subtract,
            "vavrg" => FieldOp::Average,
            "vabsdiff" => FieldOp::AbsDiff,
            "vmin" => FieldOp::Min,
            "vmax" => FieldOp::Max,
            "vshl" => FieldOp::ShiftLeft { is_wrapping: self.take_wrap_mode()? },
            "vshr" => FieldOp::ShiftRight { is_wrapping: self.take_wrap_mode()? },
            _ => FieldOp::Compare(self.modifiers.require_choice(&CONDITIONS)?),
        };
        let is_saturating = self.modifiers.take(".sat");
        let result = result.unwrap_or(IntType { bits: 32, signed: count == 1 && signed[0] });
        let secondary = self.modifiers.take_choice(&[
            (".add", FieldOp::Add),
            (".min", FieldOp::Min),
            (".max", FieldOp::Max),
        ]);

        let (target, target_fields) = split_selector(self.get_operand(0)?, count, 0)?;
        let ((a, a_fields), (b, b_fields)) = (
            split_selector(self.get_operand(1)?, count, 0)?,
            split_selector(self.get_operand(2)?, count, if count > 1 { count } else { 0 })?,
        );
        let has_field_count = |fields: &FieldSelector| fields.indices.len() == count as usize;
        let is_valid_index = |index: &u32| {
            (count == 1 || target_fields.bits * count == 32) && *index < 32 / target_fields.bits
        };
        let is_unsupported = operation.is_shift() && matches!(secondary, Some(FieldOp::Min | FieldOp::Max));
        if is_unsupported
            || !(has_field_count(&a_fields)
                && has_field_count(&b_fields)
                && target_fields.indices.iter().all(is_valid_index))
        {
            return Err(UNSUPPORTED_FORM.into());
        }
        let has_third_source = target_fields.bits < 32 || secondary.is_some();
        self.expect_operands(3 + usize::from(has_third_source))?;
        let third = if has_third_source {
            self.resolve_source(self.get_operand(3)?, Ty::U32)?
        } else {
            VRegPair::default()
        };
        let operands = [self.resolve_source(&a, Ty::U32)?, self.resolve_source(&b, Ty::U32)?, third];

        let video = VideoOp {
            operation,
            secondary,
            count,
            signed,
            result,
            is_saturating,
            target_fields,
            a_fields,
            b_fields,
        };
        let value = self.emit_compute(ScalarOp::Video(video.into()), Ty::U32, &operands);
        self.emit_write(&target, Ty::U32, &value)
    }

    pub(super) fn lower_video_mad(&mut self) -> LowerResult {
        self.modifiers.take_int_type()?;
        let signed = [self.modifiers.take_int_type()?.signed, self.modifiers.take_int_type()?.signed];
        let (increment, is_saturating) = (i64::from(self.modifiers.take(".po")), self.modifiers.take(".sat"));
        let shift = self.modifiers.take_choice(&[(".shr7", 7), (".shr15", 15)]).unwrap_or(0);
        self.expect_operands(4)?;
        let (mut negated, mut fields, mut operands) = (Vec::new(), Vec::new(), Vec::new());
        for operand in &self.operands[1..] {
            let inner = if let Operand::Negated(inner) = operand { inner } else { operand };
            let (base, selector_fields) = split_selector(inner, 1, 0)?;
            negated.push(inner != operand);
            fields.push(selector_fields);
            operands.push(self.resolve_source(&base, Ty::U32)?);
        }
        let negated = [negated[0] != negated[1], negated[2]];
        let video = VideoMad { fields, signed, negated, increment, shift, is_saturating };
        self.emit_assign(ScalarOp::VideoMad(video.into()), Ty::U32, &operands)
    }
}
