//! Executes `tex` and `tld4` for one thread.

use smallvec::SmallVec;

use super::access::Element;
use super::coordinates::{Axis, Position, UNIT_WEIGHT, count_normalized_bits, flush_operand};
use super::cubemap::{FACE_COUNT, cross_edge, distribute_corner_weight, select_face};
use super::filter::{Quad, Tap, compute_quad_weights, filter_channel, split_weight};
use super::format::{Encoding, Texel};
use super::level::{select_explicit_levels, select_gradient_levels, select_levels};
use super::objects::{AddressMode, Filter, Image, Sampler, Storage};
use super::{Operands, TextureError, TextureResult, ensure_supported};
use crate::FaultKind;
use crate::ir::texture::{Dimensions, LevelMode, Sample};
use crate::numeric::{FloatFormat, IntType};

/// Reads the texel at a global address.
pub type ReadElement<'a> = &'a mut dyn FnMut(u64) -> Result<Element, FaultKind>;

/// The execution of one instruction by one thread.
struct Fetch<'a> {
    sample: Sample,
    image: &'a Image,
    sampler: &'a Sampler,
    read_element: ReadElement<'a>,
    /// The bits of each coordinate.
    coordinates: [u32; 3],
    layer: u32,
    /// The bits of the level.
    level: u32,
    offsets: [i32; 3],
    gradients: [[f32; 3]; 2],
}

/// Where a sample lies in an image, at any level.
#[derive(Clone, Copy)]
struct Location {
    coordinates: [f64; 3],
    /// The index of the layer, or of the face among those of all layers.
    slice: u32,
}

pub fn sample_texture<'a>(
    sample: Sample,
    image: &'a Image,
    sampler: &'a Sampler,
    operands: &Operands,
    read_element: ReadElement<'a>,
) -> TextureResult<[u32; 4]> {
    let [x, y, z, layer, level, x_offset, mut y_offset, z_offset, gradients @ ..] = *operands;
    let gradients = [0, 3].map(|first| [0, 1, 2].map(|axis| f32::from_bits(gradients[first + axis])));
    let dimensions = get_hardware_dimensions(sample);
    if dimensions != sample.geometry.dimensions {
        // The compiler passes the whole offset register, whose next field is the offset of the added axis.
        y_offset = x_offset >> 4;
    }
    let offset_type = IntType { bits: if sample.gathered_channel.is_some() { 6 } else { 4 }, signed: true };
    let offsets = [x_offset, y_offset, z_offset].map(|offset| offset_type.extend(offset.into()) as i32);
    let mut fetch = Fetch {
        sample,
        image,
        sampler,
        read_element,
        coordinates: [x, y, z],
        layer,
        level,
        offsets,
        gradients,
    };
    let results = match sample.gathered_channel {
        _ if dimensions != image.get_hardware_dimensions() => [0; 4],
        Some(channel) => fetch.gather_channel(channel)?,
        None if sample.has_integer_coordinates => fetch.load_texel()?,
        None if image.storage == Storage::Linear => [0; 4],
        None => fetch.filter_texels()?,
    };
    let convert_to_half = |word| FloatFormat::F16.round_from_f32(f32::from_bits(word)) as u32;
    Ok(if sample.has_half_results { results.map(convert_to_half) } else { results })
}

/// `tex.1d` with a float coordinate samples a 2D image at y = 0.
fn get_hardware_dimensions(sample: Sample) -> Dimensions {
    match sample.geometry.dimensions {
        Dimensions::One if !sample.geometry.is_layered && !sample.has_integer_coordinates => Dimensions::Two,
        dimensions => dimensions,
    }
}

impl Fetch<'_> {
    fn get_encoding(&self, channel: usize) -> Encoding {
        self.image.format.get_encoding(channel, self.sampler.flags)
    }

    /// Applies `convert` to each channel that the format has. The other channels are zero.
    fn try_map_channels(
        &self,
        convert: impl Fn(Encoding, usize) -> TextureResult<u32>,
    ) -> TextureResult<[u32; 4]> {
        let mut results = [0; 4];
        for (channel, result) in results.iter_mut().enumerate().take(self.image.format.count_channels()) {
            *result = convert(self.get_encoding(channel), channel)?;
        }
        Ok(results)
    }

    fn decode_texel(&self, texel: Texel) -> TextureResult<[u32; 4]> {
        self.try_map_channels(|encoding, channel| Ok(encoding.decode_channel(texel[channel])))
    }

    fn read_texel(&mut self, level: usize, slice: u32, [x, y, z]: [u32; 3]) -> TextureResult<Texel> {
        let format = self.image.format;
        let address =
            self.image.get_row_address(level, slice, y, z) + u64::from(x) * u64::from(format.get_size());
        Ok(format.unpack_texel((self.read_element)(address)?))
    }

    /// Integer coordinates ignore the sampler's address modes, filters and level limits.
    fn load_texel(&mut self) -> TextureResult<[u32; 4]> {
        let is_linear = self.image.storage == Storage::Linear;
        ensure_supported(self.sample.level_mode != LevelMode::Gradient, "gradients need float coordinates")?;
        ensure_supported(
            !(is_linear
                && (self.sample.geometry.is_layered || self.sample.level_mode == LevelMode::Explicit)),
            "linear memory has no layers or levels",
        )?;
        let offsets = if is_linear { [0; 3] } else { self.offsets };
        let (level, indices) = (
            self.level as usize,
            [0, 1, 2].map(|axis| self.coordinates[axis].wrapping_add_signed(offsets[axis])),
        );
        let is_in_range = level < self.image.level_addresses.len()
            && self.layer < self.image.count_slices()
            && indices.iter().zip(self.image.get_level_extent(level)).all(|(index, size)| *index < size);
        if !is_in_range {
            ensure_supported(
                self.sample.level_mode != LevelMode::Explicit || level >= self.image.level_addresses.len(),
                "an integer coordinate is outside an explicit level",
            )?;
            return Ok([0; 4]);
        }
        let texel = self.read_texel(level, self.layer, indices)?;
        self.decode_texel(texel)
    }

    fn is_seamless(&self) -> bool {
        self.image.is_cubemap && self.sampler.has_flag(Sampler::SEAMLESS_CUBEMAP)
    }

    fn get_location(&self) -> Location {
        let layer = self.layer.min(self.image.layer_count.saturating_sub(1));
        let coordinates = self.coordinates.map(f32::from_bits);
        if self.image.is_cubemap {
            let (face, [s, t]) = select_face(coordinates);
            Location { coordinates: [s, t, 0.0], slice: layer * FACE_COUNT + face }
        } else {
            Location { coordinates: coordinates.map(flush_operand), slice: layer }
        }
    }

    fn get_axes(&self, level: usize) -> [Axis; 3] {
        let (image, sampler) = (self.image, self.sampler);
        let has_normalized_flag = sampler.has_flag(Sampler::NORMALIZED_COORDINATES) || image.is_cubemap;
        let is_normalized = has_normalized_flag || image.level_addresses.len() > 1;
        let extent = image.get_level_extent(level);
        let bits = count_normalized_bits(extent, image.storage == Storage::MipmappedArray);
        [0, 1, 2].map(|axis| {
            let address_mode = match sampler.address_modes[axis] {
                _ if self.is_seamless() => AddressMode::Clamp,
                AddressMode::Wrap | AddressMode::Mirror if !has_normalized_flag => AddressMode::Clamp,
                address_mode => address_mode,
            };
            let normalized_bits = is_normalized.then_some(bits[axis]);
            Axis { size: extent[axis], address_mode, normalized_bits }
        })
    }

    /// The position along an axis that the hardware's image lacks is zero.
    fn locate_sample(&self, location: Location, axes: &[Axis; 3], filter: Filter) -> [Position; 3] {
        let axis_count = self.image.get_hardware_dimensions().count_axes();
        [0, 1, 2].map(|axis| match axis < axis_count {
            true => axes[axis].locate_coordinate(location.coordinates[axis], self.offsets[axis], filter),
            false => Position::default(),
        })
    }

    /// Returns the texel or the border color at `indices`, or `None` beyond a corner of a seamless cubemap.
    fn resolve_texel(
        &mut self,
        level: usize,
        slice: u32,
        axes: &[Axis; 3],
        indices: [i64; 3],
    ) -> TextureResult<Option<Texel>> {
        if self.is_seamless() {
            let face = slice % FACE_COUNT;
            let Some((new_face, [x, y])) = cross_edge(face, [indices[0], indices[1]], axes[0].size) else {
                return Ok(None);
            };
            return self.read_texel(level, slice - face + new_face, [x, y, 0]).map(Some);
        }
        Ok(Some(match [0, 1, 2].map(|axis| axes[axis].resolve_index(indices[axis])) {
            [Some(x), Some(y), Some(z)] => self.read_texel(level, slice, [x, y, z])?,
            _ => self
                .try_map_channels(|encoding, channel| encoding.encode_border(self.sampler.border[channel]))?,
        }))
    }

    /// Returns the first level to read, and the weight of the next.
    fn select_levels(&self) -> TextureResult<(usize, u32)> {
        let (image, sampler) = (self.image, self.sampler);
        match self.sample.level_mode {
            _ if image.level_addresses.len() == 1 => Ok((0, 0)),
            LevelMode::Base => Ok(select_levels(image, sampler, 0)),
            LevelMode::Explicit => select_explicit_levels(image, sampler, f32::from_bits(self.level)),
            LevelMode::Gradient => select_gradient_levels(image, sampler, self.gradients),
        }
    }

    /// Appends the one or two quads of `level`, which share `weight`.
    fn append_quads(
        &mut self,
        quads: &mut SmallVec<Quad, 4>,
        location: Location,
        level: usize,
        weight: u32,
    ) -> TextureResult<()> {
        let (axes, filter) = (self.get_axes(level), self.sampler.filter);
        let mut positions = self.locate_sample(location, &axes, filter);
        if !(self.is_seamless() && filter == Filter::Linear) {
            positions = [0, 1, 2].map(|axis| axes[axis].clamp_position(positions[axis]));
        } else if positions[..2].iter().any(|position| !(-1..axes[0].size.into()).contains(&position.index)) {
            return Err(TextureError::Unsupported("the direction's components are subnormal"));
        }
        let [x, y, z] = positions;
        // The hardware may or may not propagate an infinity from the next face.
        let is_at_last_center =
            |position: Position| position.fraction == 0 && position.index + 1 == i64::from(axes[0].size);
        let reaches_next_face =
            self.is_seamless() && filter == Filter::Linear && [x, y].into_iter().any(is_at_last_center);
        ensure_supported(
            !(reaches_next_face && matches!(self.get_encoding(0), Encoding::Float(_))),
            "the sample is exactly at the center of an edge texel of a seamless cubemap of floats",
        )?;
        let depth_weights = split_weight(weight, z.fraction, 0);
        for (z_step, weight) in (0..=i64::from(z.fraction > 0)).zip(depth_weights) {
            let (mut weights, mut texels) = (compute_quad_weights(weight, x.fraction, y.fraction), [None; 4]);
            for y_step in 0..=usize::from(y.fraction > 0) {
                for x_step in 0..=usize::from(x.fraction > 0) {
                    let indices = [x.index + x_step as i64, y.index + y_step as i64, z.index + z_step];
                    let tap_index = 2 * y_step + x_step;
                    texels[tap_index] = self.resolve_texel(level, location.slice, &axes, indices)?;
                    if texels[tap_index].is_none() {
                        ensure_supported(
                            x.fraction > 0 && y.fraction > 0,
                            "the sample is on a corner texel's axis",
                        )?;
                        distribute_corner_weight(&mut weights, tap_index);
                    }
                }
            }
            quads.push(std::array::from_fn(|index| {
                Some(Tap { texel: texels[index]?, weight: weights[index] })
            }));
        }
        Ok(())
    }

    fn filter_texels(&mut self) -> TextureResult<[u32; 4]> {
        let (image, sampler) = (self.image, self.sampler);
        ensure_supported(
            sampler.max_anisotropy <= 1 || self.sample.level_mode != LevelMode::Gradient,
            "anisotropic filtering is not implemented",
        )?;
        ensure_supported(
            !(2050..=8192).contains(&image.extent[2]) || self.get_axes(0)[2].normalized_bits.is_none(),
            "the precision of a normalized coordinate is not known for a depth of 2050 to 8192",
        )?;
        let is_mipmapped = image.storage == Storage::MipmappedArray;
        let (level, level_fraction) = self.select_levels()?;
        let (location, mut quads) = (self.get_location(), SmallVec::new());
        self.append_quads(&mut quads, location, level, UNIT_WEIGHT - level_fraction)?;
        if level_fraction > 0 {
            self.append_quads(&mut quads, location, level + 1, level_fraction)?;
        }
        let is_filtered =
            sampler.filter == Filter::Linear || is_mipmapped && sampler.level_filter == Filter::Linear;
        if let (false, Some(tap)) = (is_filtered, quads[0][0]) {
            return self.decode_texel(tap.texel);
        }
        self.try_map_channels(|encoding, channel| filter_channel(encoding, &quads, channel))
    }

    /// Returns `channel` of the texels at (0, 1), (1, 1), (1, 0) and (0, 0) of the quad.
    fn gather_channel(&mut self, channel: usize) -> TextureResult<[u32; 4]> {
        ensure_supported(self.image.storage != Storage::MipmappedArray, "the array is mipmapped")?;
        let (location, axes, mut results) = (self.get_location(), self.get_axes(0), [0; 4]);
        let [x, y, _] = self.locate_sample(location, &axes, Filter::Linear);
        if channel >= self.image.format.count_channels() {
            return Ok(results);
        }
        let encoding = self.get_encoding(channel);
        for (result, [x_step, y_step]) in results.iter_mut().zip([[0, 1], [1, 1], [1, 0], [0, 0]]) {
            let texel =
                self.resolve_texel(0, location.slice, &axes, [x.index + x_step, y.index + y_step, 0])?;
            let texel =
                texel.ok_or(TextureError::Unsupported("the quad is at a corner of a seamless cubemap"))?;
            let quad = [Some(Tap { texel, weight: UNIT_WEIGHT }), None, None, None];
            *result = match encoding {
                Encoding::Integer(_) => encoding.decode_channel(texel[channel]),
                _ => filter_channel(encoding, &[quad], channel)?,
            };
        }
        Ok(results)
    }
}
