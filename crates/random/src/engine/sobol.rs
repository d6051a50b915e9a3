//! Sobol's sequence in Gray-code order, with the direction numbers of Joe and Kuo ("Constructing Sobol sequences with
//! better two-dimensional projections", 2008), which come from the `sobol` crate.

use std::{
    array,
    sync::{Arc, LazyLock},
};

use sobol::params::JoeKuoD6;

use super::{ItemLayout, WordSource};

pub const MAX_DIMENSIONS: usize = 20_000;
/// Points are generated in blocks. A point is the XOR of the first point of its block and one of the first
/// `BLOCK_LEN` points of the sequence.
const BLOCK_LEN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Bits32,
    Bits64,
}

impl Width {
    pub fn size(self) -> usize {
        if self == Self::Bits32 { 4 } else { 8 }
    }

    /// The length in bytes of a table of direction vectors.
    pub fn table_size(self) -> usize {
        MAX_DIMENSIONS * 8 * self.size() * self.size()
    }
}

/// The tables of the scrambled generator types, which only NVIDIA's library has.
#[derive(Clone)]
pub struct ScramblingTables {
    width: Width,
    vectors: Arc<[u8]>,
    constants: Arc<[u8]>,
}

impl ScramblingTables {
    /// Returns `None` if `vectors` or `constants` has the wrong length for `width`.
    pub fn new(width: Width, vectors: Arc<[u8]>, constants: Arc<[u8]>) -> Option<Self> {
        let has_expected_len =
            vectors.len() == width.table_size() && constants.len() == MAX_DIMENSIONS * width.size();
        has_expected_len.then_some(Self { width, vectors, constants })
    }

    /// Returns entry `index` of `table`, left-aligned in 64 bits. A 32-bit entry is the high half of the
    /// 64-bit entry.
    fn read_entry(&self, table: &[u8], index: usize) -> u64 {
        let (size, mut bytes) = (self.width.size(), [0; 8]);
        bytes[8 - size..].copy_from_slice(&table[index * size..][..size]);
        u64::from_le_bytes(bytes)
    }
}

/// Computes the direction vectors of `dimension`, from the smallest table that has `dimension_count`
/// dimensions. The smaller tables decompress much faster.
fn compute_joe_kuo_vectors(dimension: usize, dimension_count: usize) -> [u64; 64] {
    static TABLES: [LazyLock<JoeKuoD6>; 3] = [
        LazyLock::new(JoeKuoD6::minimal),
        LazyLock::new(JoeKuoD6::standard),
        LazyLock::new(JoeKuoD6::extended),
    ];
    let mut vectors = array::from_fn(|bit| 1 << (63 - bit));
    if let Some(row) = dimension.checked_sub(1) {
        let row =
            &TABLES[usize::from(dimension_count > 100) + usize::from(dimension_count > 1000)].dim_params[row];
        let degree = row.m.len();
        vectors.iter_mut().zip(&row.m).for_each(|(vector, initial)| *vector *= u64::from(*initial));
        for bit in degree..64 {
            let oldest = vectors[bit - degree];
            let taps = (1..degree).map(|lag| vectors[bit - lag] * u64::from(row.a >> (degree - 1 - lag) & 1));
            vectors[bit] = taps.fold(oldest ^ oldest >> degree, |sum, tap| sum ^ tap);
        }
    }
    vectors
}

/// Returns the table of direction vectors that cuRAND calls JOEKUO6.
pub fn compute_direction_vectors(width: Width) -> Vec<u8> {
    let (size, mut table) = (width.size(), Vec::with_capacity(width.table_size()));
    for dimension in 0..MAX_DIMENSIONS {
        for vector in &compute_joe_kuo_vectors(dimension, MAX_DIMENSIONS)[..8 * size] {
            table.extend_from_slice(&vector.to_le_bytes()[8 - size..]);
        }
    }
    table
}

/// The generator of one dimension. A 64-bit point is two words, the low word first.
pub struct Sobol {
    width: Width,
    vectors: [u64; 64],
    constant: u64,
    first_points: [u64; BLOCK_LEN],
    next_index: u64,
}

impl Sobol {
    pub fn create_dimensions(
        width: Width,
        scrambling: Option<&ScramblingTables>,
        count: usize,
        offset: u64,
    ) -> impl Iterator<Item = Self> {
        (0..count).map(move |dimension| {
            let (vectors, constant) = match scrambling {
                None => (compute_joe_kuo_vectors(dimension, count), 0),
                Some(tables) => {
                    let bits = 8 * tables.width.size();
                    let read_vector = |bit| tables.read_entry(&tables.vectors, dimension * bits + bit % bits);
                    (array::from_fn(read_vector), tables.read_entry(&tables.constants, dimension))
                }
            };
            let mut first_points = [0; BLOCK_LEN];
            (1..BLOCK_LEN).for_each(|index| {
                first_points[index] = first_points[index - 1] ^ vectors[index.trailing_zeros() as usize]
            });
            Self { width, vectors, constant, first_points, next_index: offset }
        })
    }

    fn compute_point(&self, index: u64) -> u64 {
        let index = if self.width == Width::Bits32 { index & 0xffff_ffff } else { index };
        let (mut gray, mut sum) = (index ^ index >> 1, self.constant);
        while gray != 0 {
            sum ^= self.vectors[gray.trailing_zeros() as usize];
            gray &= gray - 1;
        }
        sum
    }
}

impl WordSource for Sobol {
    fn generate_words(&mut self, _: ItemLayout, out: &mut [u32]) {
        generate_points(self, out);
    }
}

vectorized! {
    fn generate_points(sobol: &mut Sobol, mut out: &mut [u32]) {
        let words_per_point = sobol.width.size() / 4;
        while !out.is_empty() {
            let block_offset = sobol.next_index as usize % BLOCK_LEN;
            let count = (out.len() / words_per_point).min(BLOCK_LEN - block_offset);
            let base = sobol.compute_point(sobol.next_index - block_offset as u64);
            let points = &sobol.first_points[block_offset..];
            let part = out.split_off_mut(..count * words_per_point).expect("out holds count points");
            if words_per_point == 1 {
                part.iter_mut().zip(points).for_each(|(out, point)| *out = ((base ^ point) >> 32) as u32);
            } else {
                for (out, point) in part.as_chunks_mut().0.iter_mut().zip(points) {
                    *out = [(base ^ point) as u32, ((base ^ point) >> 32) as u32];
                }
            }
            sobol.next_index = sobol.next_index.wrapping_add(count as u64);
        }
    }
}
