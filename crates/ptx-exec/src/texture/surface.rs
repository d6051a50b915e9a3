//! Executes `suld`, `sust` and `sured` for one thread.

use super::format::Encoding;
use super::objects::{Image, Sampler};
use super::{Operands, TextureError, TextureResult, ensure_supported};
use crate::FaultKind;
use crate::interpreter::{Interpreter, join_words};
use crate::ir::texture::{BoundaryMode, SurfaceAccess, SurfaceOperation};
use crate::numeric::{CommutativeOp, IntType};

/// Returns the address of the `size` bytes that `access` selects, or `None` if it has no effect.
fn locate_access(
    access: SurfaceAccess,
    image: &Image,
    size: u32,
    [x, y, z, layer]: [u32; 4],
) -> TextureResult<Option<u64>> {
    let dimensions = image.get_dimensions();
    let is_layered = image.layer_count > 0 || image.is_cubemap;
    ensure_supported(
        (access.geometry.dimensions, access.geometry.is_layered) == (dimensions, is_layered),
        "the instruction's geometry differs from that of the surface",
    )?;
    if !access.is_formatted && !x.is_multiple_of(size) {
        return Err(FaultKind::SurfaceMisaligned { x: x as i32, size }.into());
    }
    let [width, height, depth] = image.get_level_extent(0);
    let sizes = [width * image.format.get_size() / size, height, depth, image.count_slices()];
    let column = if access.is_formatted { x as i32 } else { x as i32 / size as i32 };
    // The hardware reads 16 bits of the layer.
    let indices = [column, y as i32, z as i32, i32::from(layer as u16)];
    let is_in_range = indices.iter().zip(sizes).all(|(index, size)| (*index as u32) < size);
    let [column, y, z, slice] = match access.boundary_mode {
        _ if is_in_range => indices.map(|index| index as u32),
        BoundaryMode::Clamp if sizes[0] > 0 => {
            std::array::from_fn(|axis| (indices[axis].max(0) as u32).min(sizes[axis] - 1))
        }
        BoundaryMode::Clamp | BoundaryMode::Zero => return Ok(None),
        BoundaryMode::Trap => {
            let x_size = if access.is_formatted { width } else { width * image.format.get_size() };
            let axes = (0..dimensions.count_coordinates()).chain(is_layered.then_some(3));
            let (coordinates, extent) = axes
                .map(|axis| {
                    (
                        [x as i32, indices[1], indices[2], indices[3]][axis],
                        [x_size, height, depth, sizes[3]][axis],
                    )
                })
                .unzip();
            return Err(FaultKind::SurfaceOutOfBounds { coordinates, extent, size }.into());
        }
    };
    Ok(Some(image.get_row_address(0, slice, y, z) + u64::from(column) * u64::from(size)))
}

/// A formatted minimum or maximum is signed if the surface's channels are.
fn apply_format(operation: CommutativeOp, image: &Image, size: u32) -> TextureResult<CommutativeOp> {
    match (operation, image.format.get_encoding(0, Sampler::READ_AS_INTEGER)) {
        (_, Encoding::Integer(IntType { bits: 32, signed })) if size == 4 && image.format.get_size() == 4 => {
            let ty = IntType { bits: 32, signed };
            Ok(match operation {
                CommutativeOp::Min(_) => CommutativeOp::Min(ty),
                CommutativeOp::Max(_) => CommutativeOp::Max(ty),
                _ => operation,
            })
        }
        _ => Err(TextureError::Unsupported("a formatted reduction needs one channel of 32-bit integers")),
    }
}

impl Interpreter<'_> {
    pub(super) fn access_surface(
        &mut self,
        access: SurfaceAccess,
        image: &Image,
        operands: &Operands,
        thread: usize,
    ) -> TextureResult<[u32; 4]> {
        let [x, y, z, layer, r, g, b, a, ..] = *operands;
        let (format, words) = (image.format, [r, g, b, a]);
        let size = if access.is_formatted { format.get_size() } else { access.size };
        let Some(address) = locate_access(access, image, size, [x, y, z, layer])? else { return Ok([0; 4]) };
        match access.operation {
            SurfaceOperation::Load => {
                let element = self.read_element(thread, address, size)?;
                return Ok(std::array::from_fn(|index| u32::from_le_bytes(element.as_chunks().0[index])));
            }
            SurfaceOperation::Store if access.is_formatted => {
                let mut texel = words;
                for (channel, word) in texel.iter_mut().enumerate().take(format.count_channels()) {
                    *word = format.get_encoding(channel, Sampler::READ_AS_INTEGER).encode_stored(*word)?;
                }
                let element = format.pack_texel(texel);
                self.write_element(thread, address, &element[..size as usize])?
            }
            SurfaceOperation::Store => self.write_element(
                thread,
                address,
                &words.map(u32::to_le_bytes).as_flattened()[..size as usize],
            )?,
            SurfaceOperation::Reduce(operation) => {
                let operation = if access.is_formatted {
                    apply_format(operation, image, access.size)?
                } else {
                    operation
                };
                self.update_element(thread, address, size, |old| operation.apply(old, join_words(r, g)))?
            }
        }
        Ok([0; 4])
    }
}
