//! Executes texture and surface instructions.
//!
//! The arithmetic reproduces an H100's results. An instruction for which no rule matches them is refused.

mod access;
mod coordinates;
mod cubemap;
mod filter;
mod format;
mod level;
mod objects;
mod sample;
mod srgb;
mod surface;

pub use format::TexelFormat;
pub use objects::{AddressMode, Filter, Image, Object, Sampler, Storage, TextureTable, View};

use crate::code::{Op, OpHandler};
use crate::interpreter::{Interpreter, join_words};
use crate::ir::texture::TextureInstruction;
use crate::{FaultKind, UnsupportedInstruction};

/// The words that one thread reads after the handle, padded with zeros.
type Operands = [u32; 14];

/// Why an instruction has no result.
enum TextureError {
    Fault(FaultKind),
    /// The field is the reason why the instruction cannot be emulated.
    Unsupported(&'static str),
}

type TextureResult<T> = Result<T, TextureError>;

impl From<FaultKind> for TextureError {
    fn from(fault: FaultKind) -> Self {
        Self::Fault(fault)
    }
}

/// Refuses the instruction for `reason` unless `is_supported`.
fn ensure_supported(is_supported: bool, reason: &'static str) -> TextureResult<()> {
    if is_supported { Ok(()) } else { Err(TextureError::Unsupported(reason)) }
}

pub(crate) fn build_handler(instruction: &TextureInstruction) -> OpHandler {
    let instruction = *instruction;
    Box::new(move |interpreter, op, active| {
        interpreter.run_per_thread(active, |interpreter, thread| {
            interpreter.run_texture_instruction(instruction, op, thread).map_err(|error| match error {
                TextureError::Fault(fault) => fault,
                TextureError::Unsupported(reason) => FaultKind::Unsupported(UnsupportedInstruction {
                    instruction: instruction.get_opcode().name().into(),
                    reason: reason.into(),
                }),
            })
        })
    })
}

impl Interpreter<'_> {
    fn run_texture_instruction(
        &mut self,
        instruction: TextureInstruction,
        op: &Op,
        thread: usize,
    ) -> TextureResult<()> {
        use TextureInstruction::*;
        let registers = self.block.registers.as_view();
        let read_word = |index| op.reads.get(index).map_or(0, |vreg| registers.get(*vreg, thread));
        let handle = join_words(read_word(0), read_word(1));
        let operands: Operands = std::array::from_fn(|index| read_word(2 + index));
        let results = match (instruction, self.launch.textures.and_then(|table| table.objects.get(&handle))) {
            (Sample(sample), Some(Object::Texture(image, sampler))) => {
                let mut read_texel = |address| self.read_element(thread, address, image.format.get_size());
                sample::sample_texture(sample, image, sampler, &operands, &mut read_texel)?
            }
            (Surface(access), Some(Object::Surface(image))) => {
                self.access_surface(access, image, &operands, thread)?
            }
            (QueryTexture { axis }, Some(Object::Texture(image, _))) => {
                [image.query_texture_size(axis, operands[0] as usize); 4]
            }
            (QuerySurface { axis }, Some(Object::Surface(image))) => [image.query_surface_size(axis); 4],
            (_, Some(Object::Unsupported(reason))) => return Err(TextureError::Unsupported(reason)),
            (_, Some(Object::Freed(memory))) => {
                return Err(FaultKind::FreedTexture { handle, memory: memory.clone() }.into());
            }
            _ => {
                let is_surface = matches!(instruction, Surface(_) | QuerySurface { .. });
                return Err(FaultKind::InvalidTexture { handle, is_surface }.into());
            }
        };
        let mut registers = self.block.registers.as_view();
        op.writes.iter().zip(results).for_each(|(vreg, word)| registers.set(*vreg, thread, word));
        Ok(())
    }
}
