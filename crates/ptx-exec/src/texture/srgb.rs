//! The hardware's table of linear values for sRGB codes.

/// Each row has the values of eight consecutive codes: a shared exponent, biased as in `f16`, and eight mantissas.
/// It was read back from an H100.
const SEGMENTS: [(u8, [u8; 8]); 32] = [
    (6, [0, 20, 40, 60, 80, 100, 120, 140]),
    (7, [80, 90, 100, 110, 120, 132, 144, 156]),
    (8, [85, 92, 99, 107, 115, 123, 131, 140]),
    (8, [150, 159, 169, 180, 190, 201, 213, 224]),
    (9, [118, 125, 131, 138, 145, 152, 159, 166]),
    (9, [174, 182, 190, 198, 206, 215, 224, 233]),
    (10, [121, 126, 131, 136, 141, 146, 151, 156]),
    (10, [162, 168, 173, 179, 185, 191, 197, 204]),
    (11, [105, 108, 112, 115, 118, 122, 125, 129]),
    (11, [133, 136, 140, 144, 148, 152, 156, 160]),
    (11, [164, 169, 173, 177, 182, 186, 191, 195]),
    (11, [200, 205, 209, 214, 219, 224, 229, 234]),
    (12, [120, 122, 125, 128, 130, 133, 136, 139]),
    (12, [142, 145, 148, 151, 154, 157, 160, 163]),
    (12, [166, 169, 172, 176, 179, 182, 186, 189]),
    (12, [192, 196, 199, 203, 206, 210, 214, 217]),
    (12, [221, 225, 229, 232, 236, 240, 244, 248]),
    (13, [126, 128, 130, 132, 134, 136, 138, 141]),
    (13, [143, 145, 147, 149, 152, 154, 156, 158]),
    (13, [161, 163, 165, 168, 170, 173, 175, 178]),
    (13, [180, 182, 185, 188, 190, 193, 195, 198]),
    (13, [200, 203, 206, 209, 211, 214, 217, 219]),
    (13, [222, 225, 228, 231, 234, 237, 240, 242]),
    (14, [123, 124, 126, 127, 129, 130, 132, 133]),
    (14, [135, 137, 138, 140, 141, 143, 145, 146]),
    (14, [148, 150, 151, 153, 155, 156, 158, 160]),
    (14, [161, 163, 165, 167, 169, 170, 172, 174]),
    (14, [176, 178, 179, 181, 183, 185, 187, 189]),
    (14, [191, 193, 195, 197, 199, 201, 203, 205]),
    (14, [207, 209, 211, 213, 215, 217, 219, 221]),
    (14, [223, 225, 227, 229, 232, 234, 236, 238]),
    (15, [120, 121, 122, 123, 125, 126, 127, 128]),
];

/// Returns the biased exponent and the 8-bit mantissa of `code`.
pub fn split_srgb(code: u32) -> (i32, u32) {
    let (exponent, mantissas) = SEGMENTS[code as usize / 8];
    (exponent.into(), mantissas[code as usize % 8].into())
}

pub fn decode_srgb(code: u32) -> f32 {
    let (exponent, mantissa) = split_srgb(code);
    mantissa as f32 * 2_f32.powi(exponent - 22)
}

/// Returns the code nearest to the linear `value`, or `None` if that is so close to a tie that the hardware's
/// approximate conversion may give either code.
pub fn encode_srgb(value: f32) -> Option<u32> {
    const MAX_ERROR: f64 = 0.02;
    let value = f64::from(value).clamp(0.0, 1.0);
    let code =
        255.0 * if value > 0.003_130_8 { 1.055 * value.powf(1.0 / 2.4) - 0.055 } else { 12.92 * value };
    (value.is_nan() || (code.fract() - 0.5).abs() > MAX_ERROR).then_some(code.round() as u32)
}
