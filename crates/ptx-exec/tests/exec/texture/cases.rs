//! Generates random objects, instructions and operands. Any change here invalidates `answers.zst`.

use cutape_ptx_exec::texture::{AddressMode, Filter, Sampler, Storage};

use super::{Case, Row};

// Members of `CUarray_format`.
pub const U8: i32 = 0x01;
const U16: i32 = 0x02;
pub const U32: i32 = 0x03;
const S8: i32 = 0x08;
const S16: i32 = 0x09;
const S32: i32 = 0x0a;
const F16: i32 = 0x10;
pub const F32: i32 = 0x20;
const UNORM_8X1: i32 = 0xc0;
const UNORM_1010102: i32 = 0x50;

const LARGE_SIZES: [u32; 7] = [8192, 8193, 16384, 16385, 20001, 32768, 65536];
/// Longer images repeat their first bytes.
const MAX_RANDOM_BYTES: usize = 4000;
const ROW_COUNT: usize = 32;
const SPECIAL_FLOATS: [u32; 16] = [
    0,
    0x8000_0000,
    1,
    0x807f_ffff,
    0x0080_0000,
    0x7f7f_ffff,
    0xff7f_ffff,
    0x7f80_0000,
    0xff80_0000,
    0x7fc0_0001,
    0xff80_0001,
    0x3f80_0000,
    0xbf80_0000,
    0x4b80_0001,
    0xcf00_0000,
    0xb380_0000,
];
const SPECIAL_HALVES: [u16; 12] =
    [0, 0x8000, 1, 0x83ff, 0x0400, 0x7bff, 0xfbff, 0x7c00, 0xfc00, 0x7e01, 0x3c00, 0x8155];
const SPECIAL_INTEGERS: [i32; 8] = [i32::MIN, i32::MAX, 65535, 65536, 65537, -65535, 1 << 24, 32768];

/// The state of a SplitMix64 generator.
struct Generator(u64);

pub fn generate_cases(seed: u64) -> impl Iterator<Item = Case> {
    let mut generator = Generator(seed << 32);
    std::iter::repeat_with(move || match generator.generate_below(6) {
        0 => generator.generate_surface_case(),
        _ => generator.generate_texture_case(),
    })
}

/// Returns the geometry modifier that matches the image of `case`, and its coordinate operands.
fn get_geometry(case: &Case) -> (&'static str, &'static str) {
    match (case.image.extent, case.image.layer_count > 0, case.image.is_cubemap) {
        (_, false, true) if case.sampler.is_some() => ("cube", "%r0, %r1, %r2, %r2"),
        (_, true, true) if case.sampler.is_some() => ("acube", "%r3, %r0, %r1, %r2"),
        ([_, 0, _], false, _) => ("1d", "%r0"),
        ([_, 0, _], true, _) => ("a1d", "%r3, %r0"),
        ([_, _, 0], false, false) => ("2d", "%r0, %r1"),
        ([_, _, 0], ..) => ("a2d", "%r3, %r0, %r1, %r1"),
        _ => ("3d", "%r0, %r1, %r2, %r2"),
    }
}

/// Returns a vector operand of `count` registers from `%r{first}`, padded to a power of two.
fn format_vector(first: usize, count: usize) -> String {
    let registers = (0..count.next_power_of_two()).map(|index| format!("%r{}", first + index.min(count - 1)));
    format!("{{{}}}", Vec::from_iter(registers).join(", "))
}

impl Generator {
    fn generate_word(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
    }

    fn generate_below(&mut self, limit: u32) -> u32 {
        self.generate_word() % limit
    }

    /// Returns true once in `period` calls, on average.
    fn generate_chance(&mut self, period: u32) -> bool {
        self.generate_below(period) == 0
    }

    fn choose_item<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.generate_below(items.len() as u32) as usize]
    }

    fn generate_uniform(&mut self, low: f32, high: f32) -> f32 {
        (f64::from(low) + f64::from(high - low) * f64::from(self.generate_word()) / 2_f64.powi(32)) as f32
    }

    /// Returns the bits of a number whose exponent is within `spread` of zero.
    fn generate_float(&mut self, spread: u32) -> u32 {
        self.generate_word() & 0x807f_ffff | (127 - spread + self.generate_below(2 * spread + 1)) << 23
    }

    /// Returns a coordinate along an axis of `size` texels, often one at which a weight or an index changes.
    fn generate_coordinate(&mut self, size: u32, is_normalized: bool) -> u32 {
        let (size, divisor) = (size as f32, if is_normalized { size as f32 } else { 1.0 });
        let coordinate = match self.generate_below(16) {
            0 => return self.choose_item(&SPECIAL_FLOATS),
            1 => return self.generate_float(30),
            2..6 => self.generate_uniform(-2.0 * size, 3.0 * size),
            _ => self.generate_uniform(-1.0, size + 1.0),
        };
        let Some(step) = self.choose_item(&[None, None, Some(0.5), Some(1.0 / 512.0)]) else {
            return (coordinate / divisor).to_bits();
        };
        let boundary = (coordinate / step).round() * step / divisor;
        boundary.to_bits().wrapping_add(self.generate_below(3)).wrapping_sub(1)
    }

    fn generate_index(&mut self, size: u32) -> u32 {
        match self.generate_below(16) {
            0 => self.choose_item(&SPECIAL_INTEGERS) as u32,
            1..4 => self.generate_below(size + 6).wrapping_sub(3),
            _ => self.generate_below(size.max(1)),
        }
    }

    fn generate_texels(&mut self, format: i32, size: usize) -> Vec<u8> {
        let (spread, has_specials) = (self.choose_item(&[0, 2, 7, 15]), self.generate_chance(4));
        let mut bytes = Vec::new();
        while bytes.len() < size.min(MAX_RANDOM_BYTES) {
            let is_special = has_specials && self.generate_chance(4);
            match format {
                F32 if is_special => bytes.extend(self.choose_item(&SPECIAL_FLOATS).to_le_bytes()),
                F32 => bytes.extend(self.generate_float(2 * spread).to_le_bytes()),
                F16 if is_special => bytes.extend(self.choose_item(&SPECIAL_HALVES).to_le_bytes()),
                F16 => {
                    let exponent = 15 - spread + self.generate_below(2 * spread + 1);
                    bytes.extend(((self.generate_word() & 0x83ff | exponent << 10) as u16).to_le_bytes());
                }
                _ if is_special => {
                    bytes.extend(self.choose_item(&[[0, 0], [0, 0x80], [0xff; 2], [0x80; 2], [0xff, 0x7f]]))
                }
                _ => bytes.extend(self.generate_word().to_le_bytes()),
            }
        }
        bytes.into_iter().cycle().take(size).collect()
    }

    /// Returns a case with random texels in one of `storages`, and with no instruction or rows.
    fn generate_image(&mut self, storages: &[Storage]) -> Case {
        let storage = self.choose_item(storages);
        let is_array = matches!(storage, Storage::Array | Storage::MipmappedArray);
        let formats = [U8, U8, U16, U32, S8, S16, S32, F16, F16, F32, F32, F32, UNORM_8X1, UNORM_1010102];
        let format = self.choose_item(&formats[..if is_array { 14 } else { 12 }]);
        let count_index = if format == UNORM_1010102 { 2 } else { self.generate_below(3) };
        let format = if format == UNORM_8X1 {
            format + (3 * self.generate_below(4) + count_index) as i32
        } else {
            format
        };
        let is_cubemap = self.generate_chance(7);
        let axis_count = match storage {
            Storage::Linear => 1,
            _ if !is_array || is_cubemap => 2,
            _ => self.choose_item(&[1, 2, 2, 3]),
        };
        let max_size = if is_cubemap { 6 } else { [0, 300, 13, 6][axis_count] };
        let mut extent =
            std::array::from_fn(|axis| if axis < axis_count { 1 + self.generate_below(max_size) } else { 0 });
        if is_array && is_cubemap {
            extent[1] = extent[0];
        } else if storages.len() > 1 && count_index == 0 && self.generate_chance(8) {
            // The precision of a normalized coordinate depends on the largest extent.
            let sizes = match storage {
                _ if axis_count == 3 => &LARGE_SIZES[..3],
                Storage::Array => &LARGE_SIZES[..],
                _ => &LARGE_SIZES[..6],
            };
            extent = extent.map(|size| size.min(3));
            extent[self.generate_below(axis_count as u32) as usize] = self.choose_item(sizes);
        }
        let mut case = Case::new("", format, 1 << count_index, extent);
        let image = &mut case.image;
        (image.storage, image.is_cubemap) = (storage, is_array && is_cubemap);
        if is_array
            && axis_count < 3
            && extent.iter().all(|size| *size < LARGE_SIZES[0])
            && self.generate_chance(4)
        {
            image.layer_count = 1 + self.generate_below(3);
        }
        let max_level_count = extent.into_iter().fold(1, u32::max).ilog2() + 1;
        let level_count = if storage == Storage::MipmappedArray {
            (1 + self.generate_below(8)).min(max_level_count)
        } else {
            1
        };
        let mut size = 0;
        image.level_addresses.clear();
        for level in 0..level_count {
            image.level_addresses.push(size.into());
            let [width, height, depth] = extent.map(|extent| (extent >> level).max(1));
            let mut row_size = width * image.format.get_size();
            if let Storage::Pitched(pitch) = &mut image.storage {
                row_size = row_size.next_multiple_of(32);
                *pitch = row_size;
            }
            size += row_size * height * depth * image.count_slices();
        }
        case.texels = self.generate_texels(format, size as usize);
        case
    }

    fn generate_sampler(&mut self, case: &Case) -> Sampler {
        let mut flags = 0;
        for (flag, period) in [
            (Sampler::READ_AS_INTEGER, if matches!(case.format, U8 | U16 | S8 | S16) { 4 } else { u32::MAX }),
            (Sampler::NORMALIZED_COORDINATES, 2),
            (Sampler::SRGB, if case.format == U8 { 3 } else { 16 }),
            (Sampler::DISABLE_TRILINEAR_OPTIMIZATION, 2),
            (Sampler::SEAMLESS_CUBEMAP, 2),
        ] {
            flags |= if self.generate_chance(period) { flag } else { 0 };
        }
        let is_integer = flags & Sampler::READ_AS_INTEGER != 0 || matches!(case.format, U32 | S32);
        let filters =
            if is_integer { &[Filter::Point][..] } else { &[Filter::Point, Filter::Linear, Filter::Linear] };
        let has_level_limits = self.generate_chance(3);
        let generate_border = |_| match self.generate_below(6) {
            0 => self.choose_item(&SPECIAL_FLOATS),
            1 => self.generate_float(20),
            _ => self.generate_uniform(-1.2, 1.2).to_bits(),
        };
        Sampler {
            border: std::array::from_fn(generate_border),
            address_modes: [(); 3].map(|()| self.choose_item(&AddressMode::ALL)),
            filter: self.choose_item(filters),
            flags,
            max_anisotropy: self.generate_below(2),
            level_filter: self.choose_item(filters),
            level_bias: if has_level_limits { self.generate_uniform(-2.0, 2.0) } else { 0.0 },
            min_level: if has_level_limits { self.generate_uniform(-0.5, 2.0) } else { 0.0 },
            max_level: if has_level_limits { self.generate_uniform(0.0, 6.0) } else { 16.0 },
        }
    }

    fn generate_texture_case(&mut self) -> Case {
        use Storage::*;
        let mut case = self.generate_image(&[
            Array,
            Array,
            Array,
            Array,
            MipmappedArray,
            MipmappedArray,
            Linear,
            Pitched(0),
        ]);
        let sampler = self.generate_sampler(&case);
        case.sampler = Some(sampler);
        let (image, (geometry, coordinates)) = (&case.image, get_geometry(&case));
        let is_mipmapped = image.storage == MipmappedArray;
        if self.generate_chance(40) {
            case.code = self.generate_queries("txq", is_mipmapped);
            case.rows = vec![[self.generate_below(image.level_addresses.len() as u32); 12]];
            return case;
        }
        let axis_count =
            if image.is_cubemap { 3 } else { image.extent.iter().filter(|size| **size > 0).count() };
        let is_gather =
            image.storage == Array && image.extent[1] > 0 && image.extent[2] == 0 && self.generate_chance(6);
        let has_integers =
            image.storage == Linear || !is_gather && !image.is_cubemap && self.generate_chance(10);
        let level_mode = match self.generate_below(if is_mipmapped { 8 } else { 40 }) {
            _ if is_gather || image.storage == Linear => "",
            0..5 => ".level",
            5 if !has_integers => ".grad",
            6 => ".base",
            _ => "",
        };
        let mut operands = format!("[%object, {{{coordinates}}}]");
        match level_mode {
            ".level" => operands += ", %r4",
            ".grad" => {
                operands += &format!(", {}, {}", format_vector(4, axis_count), format_vector(7, axis_count))
            }
            _ => {}
        }
        if level_mode != ".grad" && !image.is_cubemap && self.generate_chance(6) {
            operands += &format!(", {}", format_vector(7, axis_count));
        }
        let coordinate_type = if has_integers { "s32" } else { "f32" };
        let result_type =
            self.choose_item(&["f32", "f32", "f32", "f32", "f32", "f32", "u32", "s32", "f16", "f16x2"]);
        let opcode = format!("tex{level_mode}.{geometry}");
        let code = match result_type {
            _ if is_gather => {
                let channel = self.choose_item(&["r", "r", "g", "b", "a"]);
                format!("tld4.{channel}.{geometry}.v4.f32.f32 {{%d0, %d1, %d2, %d3}}, {operands};")
            }
            "f16" => format!(
                "{opcode}.v4.f16.{coordinate_type} {{%h0, %h1, %h2, %h3}}, {operands}; \
                mov.b32 %d0, {{%h0, %h1}}; mov.b32 %d1, {{%h2, %h3}};"
            ),
            "f16x2" => format!("{opcode}.v2.f16x2.{coordinate_type} {{%d0, %d1}}, {operands};"),
            _ => format!("{opcode}.v4.{result_type}.{coordinate_type} {{%d0, %d1, %d2, %d3}}, {operands};"),
        };
        let is_normalized = is_mipmapped || sampler.flags & Sampler::NORMALIZED_COORDINATES != 0;
        let generate_row = |_| {
            let mut row = Row::default();
            for axis in 0..axis_count {
                row[axis] = match image.is_cubemap {
                    true if self.generate_chance(40) => self.choose_item(&SPECIAL_FLOATS),
                    true if self.generate_chance(8) => self.choose_item(&[-1.0_f32, 1.0, 0.0]).to_bits(),
                    true => self.generate_uniform(-1.0, 1.0).to_bits(),
                    false if has_integers => self.generate_index(image.extent[axis]),
                    false => self.generate_coordinate(image.extent[axis], is_normalized),
                };
                row[7 + axis] = self.generate_below(16).wrapping_sub(8);
                if level_mode == ".grad" {
                    let scale = if is_normalized { 0.6 } else { 3.0 };
                    for first in [4, 7] {
                        row[first + axis] = (self.generate_uniform(-scale, scale)
                            * self.generate_uniform(0.0, 1.0))
                        .to_bits();
                    }
                }
            }
            row[3] = if image.layer_count > 0 { self.generate_index(image.layer_count) } else { 0 };
            if level_mode == ".level" {
                let level_count = image.level_addresses.len() as u32;
                row[4] = if has_integers {
                    self.generate_index(level_count)
                } else {
                    self.generate_coordinate(level_count, false)
                };
            }
            row
        };
        (case.rows, case.code) = ((0..ROW_COUNT).map(generate_row).collect(), code);
        case
    }

    fn generate_queries(&mut self, opcode: &str, is_mipmapped: bool) -> String {
        let (names, level) = match (opcode, self.generate_below(3)) {
            ("txq", 0) if is_mipmapped => (&["level.width", "level.height", "level.depth"][..], ", %r0"),
            _ => (&["width", "height", "depth"][..], ""),
        };
        let format_query = |(index, name)| format!("{opcode}.{name}.b32 %d{index}, [%object]{level};");
        Vec::from_iter(names.iter().enumerate().map(format_query)).join(" ")
    }

    fn generate_surface_case(&mut self) -> Case {
        let mut case = self.generate_image(&[Storage::Array]);
        if self.generate_chance(20) {
            (case.code, case.rows) = (self.generate_queries("suq", false), vec![Row::default()]);
            return case;
        }
        let (image, (geometry, coordinates)) = (&case.image, get_geometry(&case));
        let (address, mode) =
            (format!("[%object, {{{coordinates}}}]"), self.choose_item(&["clamp", "zero", "trap"]));
        let texel_size = image.format.get_size();
        let operation = self.generate_below(if geometry.starts_with('a') { 2 } else { 4 });
        let mut size = if self.generate_chance(4) { 1 << self.generate_below(5) } else { texel_size };
        let (mut element_size, mut step) = (size >> self.generate_below(size.ilog2().min(2) + 1), size);
        element_size = element_size.min(8);
        let (count, bits) = ((size / element_size) as usize, 8 * element_size);
        let vector = ["", "", ".v2", "", ".v4"][count];
        let registers = match bits {
            64 => ["%q0", "%q1"].as_slice(),
            32 => &["%d0", "%d1", "%d2", "%d3"],
            _ => &["%h0", "%h1", "%h2", "%h3"],
        };
        let (registers, types) =
            (registers[..count].join(", "), format!("{geometry}{vector}.b{bits}.{mode}"));
        let code = match operation {
            0 => {
                let copy = match bits {
                    64 => "mov.b64 {%d0, %d1}, %q0; mov.b64 {%d2, %d3}, %q1;",
                    32 => "",
                    _ => "mov.b32 %d0, {%h0, %h1}; mov.b32 %d1, {%h2, %h3};",
                };
                let clear = "mov.b64 {%h0, %h1, %h2, %h3}, 0; mov.b64 %q1, 0;";
                format!("{clear} suld.b.{types} {{{registers}}}, {address}; {copy}")
            }
            1 => format!(
                "mov.b64 %q0, {{%r4, %r5}}; mov.b64 %q1, {{%r6, %r7}}; mov.b64 {{%h0, %h1, %h2, %h3}}, %q0; \
                sust.b.{types} {address}, {{{}}};",
                if bits == 32 { ["%r4", "%r5", "%r6", "%r7"][..count].join(", ") } else { registers }
            ),
            2 => {
                let form = self.choose_item(&[
                    "add.u32", "add.s32", "add.u64", "min.u32", "min.s32", "max.u32", "max.s32", "min.s64",
                    "max.u64", "and.b32", "or.b32",
                ]);
                let (name, ty) = form.split_once('.').unwrap();
                size = if ty.ends_with("64") { 8 } else { 4 };
                step = size;
                let value = if size == 8 { "%q0" } else { "%r4" };
                format!(
                    "mov.b64 %q0, {{%r4, %r5}}; sured.b.{name}.{geometry}.{ty}.{mode} {address}, {value};"
                )
            }
            _ => {
                (size, step) = (texel_size, 1);
                format!("sust.p.{geometry}.v4.b32.{mode} {address}, {{%r4, %r5, %r6, %r7}};")
            }
        };
        let sizes =
            [image.extent[0] * texel_size / size, image.extent[1], image.extent[2], image.count_slices()];
        // A surface with no valid position would trap.
        if sizes[0] == 0 && mode == "trap" {
            return self.generate_surface_case();
        }
        let (mut rows, mut positions) = (Vec::new(), Vec::new());
        for _ in 0..ROW_COUNT {
            let mut row: Row = std::array::from_fn(|_| match self.generate_below(3) {
                0 => self.generate_uniform(-1.2, 1.2).to_bits(),
                _ => self.generate_word() >> self.choose_item(&[0, 0, 15, 23]),
            });
            let position = sizes.map(|size| {
                if mode == "trap" { self.generate_below(size.max(1)) } else { self.generate_index(size) }
            });
            row[..4].copy_from_slice(&position);
            row[0] = row[0].wrapping_mul(step);
            // Two stores to one position would race.
            let mut clamped = [row[0] as i32 / step as i32, row[1] as i32, row[2] as i32, row[3] as i32];
            clamped
                .iter_mut()
                .zip(sizes)
                .for_each(|(index, size)| *index = (*index).clamp(0, size.max(1) as i32 - 1));
            if operation.is_multiple_of(2) || !positions.contains(&clamped) {
                positions.push(clamped);
                rows.push(row);
            }
        }
        (case.rows, case.code) = (rows, code);
        case
    }
}
