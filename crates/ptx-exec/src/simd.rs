//! Compiles an op handler for each vector instruction set, and selects one at run time.
//!
//! Handlers are loops over the lanes of a warp, which the compiler vectorizes. [`Isa`] provides the few
//! operations that it does not vectorize. All of the crate's `unsafe` code is in this module, and relies on
//! one invariant: an `Avx2` or `Avx512` value is constructed only after the CPU features have been detected.

use super::code::{Op, OpHandler, OpResult};
use super::interpreter::{Interpreter, ThreadMask};

pub const WARP_SIZE: usize = 32;

/// One word for each thread of a warp.
pub type Lanes = [u32; WARP_SIZE];

/// Builds a vector from `get_value(lane)`. Unlike `array::from_fn`, this function is always inlined, so it is
/// compiled with the caller's target features.
#[inline(always)]
pub fn map_lanes(mut get_value: impl FnMut(usize) -> u32) -> Lanes {
    let mut lanes = [0; WARP_SIZE];
    for (lane, word) in lanes.iter_mut().enumerate() {
        *word = get_value(lane);
    }
    lanes
}

/// Expands each bit of a byte to a word of all zeros or all ones. A lookup table hides the selection from the
/// compiler, which would otherwise emit AVX2 masked stores; those are very slow on AMD CPUs.
static BYTE_TO_LANE_MASKS: [[u32; 8]; 256] = {
    let (mut table, mut index) = ([[0; 8]; 256], 0);
    while index < 256 * 8 {
        table[index / 8][index % 8] = (((index / 8) >> (index % 8)) as u32 & 1).wrapping_neg();
        index += 1;
    }
    table
};

pub trait Isa: Copy {
    /// Returns the mask of the lanes where `a > b`.
    #[inline(always)]
    fn compare_greater(self, a: &Lanes, b: &Lanes) -> u32 {
        (0..WARP_SIZE).fold(0, |bits, lane| bits | u32::from(a[lane] > b[lane]) << lane)
    }

    /// Subtracts `b` from each lane, wrapping. The compiler scalarizes a plain loop if its lanes are also
    /// read individually.
    #[inline(always)]
    fn subtract_scalar(self, a: &Lanes, b: u32) -> Lanes {
        map_lanes(|lane| a[lane].wrapping_sub(b))
    }

    /// Returns `values[indices[lane] % WARP_SIZE]` for each lane.
    #[inline(always)]
    fn permute(self, values: &Lanes, indices: &Lanes) -> Lanes {
        map_lanes(|lane| values[indices[lane] as usize % WARP_SIZE])
    }

    /// Takes the lanes of `if_set` whose bit in `mask` is 1, and the other lanes from `if_clear`.
    #[inline(always)]
    fn select(self, mask: u32, if_set: &Lanes, if_clear: &Lanes) -> Lanes {
        if mask == u32::MAX {
            return *if_set;
        }
        let lane_masks = mask.to_le_bytes().map(|bits| &BYTE_TO_LANE_MASKS[usize::from(bits)]);
        map_lanes(|lane| if_clear[lane] ^ (if_set[lane] ^ if_clear[lane]) & lane_masks[lane / 8][lane % 8])
    }

    #[inline(always)]
    fn compare_nonzero(self, lanes: &Lanes) -> u32 {
        self.compare_greater(lanes, &[0; WARP_SIZE])
    }
}

#[derive(Clone, Copy)]
pub struct Portable;

impl Isa for Portable {}

/// An op handler that benefits from vector instructions. Implementations of `run` must be
/// `#[inline(always)]`.
pub trait VectorizedHandler: Send + Sync + 'static {
    fn run(&self, isa: impl Isa, interpreter: &mut Interpreter<'_>, op: &Op, active: &ThreadMask)
    -> OpResult;
}

pub fn build_handler(handler: impl VectorizedHandler) -> OpHandler {
    #[cfg(target_arch = "x86_64")]
    match *x86::LEVEL {
        // SAFETY: `LEVEL` is `Avx512` only if the CPU has the features that `build_avx512_handler` enables.
        x86::Level::Avx512 => return unsafe { x86::build_avx512_handler(handler) },
        // SAFETY: `LEVEL` is `Avx2` only if the CPU has the features that `build_avx2_handler` enables.
        x86::Level::Avx2 => return unsafe { x86::build_avx2_handler(handler) },
        x86::Level::Portable => {}
    }
    Box::new(move |interpreter, op, active| handler.run(Portable, interpreter, op, active))
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    use std::sync::LazyLock;

    use super::{Isa, Lanes, OpHandler, VectorizedHandler};

    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    pub enum Level {
        Portable,
        Avx2,
        Avx512,
    }

    pub static LEVEL: LazyLock<Level> = LazyLock::new(|| {
        macro_rules! has_features {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let detected = if !has_features!("avx2" "fma" "bmi1" "bmi2" "lzcnt" "popcnt") {
            Level::Portable
        } else if has_features!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl") {
            Level::Avx512
        } else {
            Level::Avx2
        };
        detected.min(match std::env::var("CUTAPE_SIMD").as_deref() {
            Ok("portable") => Level::Portable,
            Ok("avx2") => Level::Avx2,
            _ => Level::Avx512,
        })
    });

    // A closure inherits the target features of the function that defines it.
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    pub fn build_avx2_handler(handler: impl VectorizedHandler) -> OpHandler {
        Box::new(move |interpreter, op, active| handler.run(Avx2, interpreter, op, active))
    }

    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
    pub fn build_avx512_handler(handler: impl VectorizedHandler) -> OpHandler {
        Box::new(move |interpreter, op, active| handler.run(Avx512, interpreter, op, active))
    }

    #[derive(Clone, Copy)]
    struct Avx2;

    #[inline(always)]
    fn to_m256_vectors(lanes: &Lanes) -> [__m256i; 4] {
        // SAFETY: both types are 128 bytes, and any bits are valid in either.
        unsafe { transmute(*lanes) }
    }

    #[inline(always)]
    fn from_m256_vectors(mut get_vector: impl FnMut(usize) -> __m256i) -> Lanes {
        // SAFETY: both types are 128 bytes, and any bits are valid in either.
        unsafe { transmute([get_vector(0), get_vector(1), get_vector(2), get_vector(3)]) }
    }

    impl Isa for Avx2 {
        #[inline(always)]
        fn compare_greater(self, a: &Lanes, b: &Lanes) -> u32 {
            let (a, b, mut less_or_equal) = (to_m256_vectors(a), to_m256_vectors(b), 0);
            for part in 0..4 {
                // SAFETY: `self` shows that the CPU has AVX2.
                let bits = unsafe {
                    let is_min = _mm256_cmpeq_epi32(_mm256_min_epu32(a[part], b[part]), a[part]);
                    _mm256_movemask_ps(_mm256_castsi256_ps(is_min))
                };
                less_or_equal |= (bits as u32) << (8 * part);
            }
            !less_or_equal
        }

        #[inline(always)]
        fn subtract_scalar(self, a: &Lanes, b: u32) -> Lanes {
            // SAFETY: `self` shows that the CPU has AVX2.
            from_m256_vectors(
                #[inline(always)]
                |part| unsafe { _mm256_sub_epi32(to_m256_vectors(a)[part], _mm256_set1_epi32(b as i32)) },
            )
        }

        #[inline(always)]
        fn permute(self, values: &Lanes, indices: &Lanes) -> Lanes {
            let (values, indices) = (to_m256_vectors(values), to_m256_vectors(indices));
            from_m256_vectors(
                #[inline(always)]
                |part| {
                    let lane_indices = indices[part];
                    // SAFETY: `self` shows that the CPU has AVX2.
                    unsafe {
                        let is_odd = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(lane_indices));
                        let is_upper_half = _mm256_castsi256_ps(_mm256_slli_epi32::<27>(lane_indices));
                        let mut candidates = [_mm256_setzero_ps(); 4];
                        for source_part in 0..4 {
                            candidates[source_part] = _mm256_permutevar8x32_ps(
                                _mm256_castsi256_ps(values[source_part]),
                                lane_indices,
                            );
                        }
                        let lower_half = _mm256_blendv_ps(candidates[0], candidates[1], is_odd);
                        _mm256_castps_si256(_mm256_blendv_ps(
                            lower_half,
                            _mm256_blendv_ps(candidates[2], candidates[3], is_odd),
                            is_upper_half,
                        ))
                    }
                },
            )
        }
    }

    #[derive(Clone, Copy)]
    struct Avx512;

    #[inline(always)]
    fn to_m512_vectors(lanes: &Lanes) -> [__m512i; 2] {
        // SAFETY: both types are 128 bytes, and any bits are valid in either.
        unsafe { transmute(*lanes) }
    }

    #[inline(always)]
    fn from_m512_vectors(vectors: [__m512i; 2]) -> Lanes {
        // SAFETY: both types are 128 bytes, and any bits are valid in either.
        unsafe { transmute(vectors) }
    }

    impl Isa for Avx512 {
        #[inline(always)]
        fn subtract_scalar(self, a: &Lanes, b: u32) -> Lanes {
            let ([low, high], [b, _]) = (to_m512_vectors(a), to_m512_vectors(&[b; 32]));
            // SAFETY: `self` shows that the CPU has AVX-512.
            from_m512_vectors(unsafe { [_mm512_sub_epi32(low, b), _mm512_sub_epi32(high, b)] })
        }

        #[inline(always)]
        fn compare_greater(self, a: &Lanes, b: &Lanes) -> u32 {
            let (a, b) = (to_m512_vectors(a), to_m512_vectors(b));
            // SAFETY: `self` shows that the CPU has AVX-512.
            let (low, high) =
                unsafe { (_mm512_cmpgt_epu32_mask(a[0], b[0]), _mm512_cmpgt_epu32_mask(a[1], b[1])) };
            u32::from(low) | u32::from(high) << 16
        }

        #[inline(always)]
        fn permute(self, values: &Lanes, indices: &Lanes) -> Lanes {
            let ([low, high], lane_indices) = (to_m512_vectors(values), to_m512_vectors(indices));
            // SAFETY: `self` shows that the CPU has AVX-512.
            from_m512_vectors(unsafe {
                [
                    _mm512_permutex2var_epi32(low, lane_indices[0], high),
                    _mm512_permutex2var_epi32(low, lane_indices[1], high),
                ]
            })
        }

        #[inline(always)]
        fn select(self, mask: u32, if_set: &Lanes, if_clear: &Lanes) -> Lanes {
            let (if_set, if_clear) = (to_m512_vectors(if_set), to_m512_vectors(if_clear));
            // SAFETY: `self` shows that the CPU has AVX-512.
            from_m512_vectors(unsafe {
                [
                    _mm512_mask_blend_epi32(mask as u16, if_clear[0], if_set[0]),
                    _mm512_mask_blend_epi32((mask >> 16) as u16, if_clear[1], if_set[1]),
                ]
            })
        }
    }
}
