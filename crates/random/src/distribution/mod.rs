//! Converts the words of an engine to the values of a distribution.

mod convert;
mod math;
mod poisson;

use poisson::Poisson;
pub use poisson::is_poisson_mean;

use crate::{
    Algorithm, Width,
    engine::{ItemLayout, WordSource},
};

/// The number of words that are generated before they are converted. A batch fits in the L1 cache.
const BATCH_LEN: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Single,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    Bits(Width),
    /// Values in the interval (0, 1].
    Uniform(Precision),
    /// If `log` is set, the values are the exponentials of the normal values.
    Normal {
        precision: Precision,
        mean: f64,
        deviation: f64,
        log: bool,
    },
    Poisson(f64),
}

impl Distribution {
    /// The size of one value in bytes.
    pub fn value_size(self) -> usize {
        match self {
            Self::Bits(width) => width.size(),
            Self::Uniform(Precision::Double) | Self::Normal { precision: Precision::Double, .. } => 8,
            _ => 4,
        }
    }

    /// XORWOW, MRG32k3a and Philox generate normal values in pairs, by the Box-Muller transform. The other
    /// algorithms invert the cumulative distribution function.
    pub(crate) fn values_per_item(self, algorithm: Algorithm) -> usize {
        let uses_box_muller =
            matches!(algorithm, Algorithm::Xorwow | Algorithm::Mrg32k3a | Algorithm::Philox);
        if uses_box_muller && matches!(self, Self::Normal { .. }) { 2 } else { 1 }
    }
}

/// Generates the values of one distribution from the words of one algorithm.
pub struct Sampler {
    algorithm: Algorithm,
    distribution: Distribution,
    item: ItemLayout,
    poisson: Option<Poisson>,
    words: Vec<u32>,
}

impl Sampler {
    pub fn new(algorithm: Algorithm, distribution: Distribution) -> Self {
        let words_per_value = match algorithm {
            Algorithm::Xorwow | Algorithm::Philox => distribution.value_size() / 4,
            Algorithm::Sobol { width, .. } => width.size() / 4,
            _ => 1,
        };
        let value_count = distribution.values_per_item(algorithm);
        let poisson =
            if let Distribution::Poisson(mean) = distribution { Some(Poisson::new(mean)) } else { None };
        // cuRAND derives Poisson values with a mean of 2000 or more from pairs of normal values. This crate
        // must consume the same words, or all later values would differ.
        let is_generated_in_pairs = matches!(distribution, Distribution::Poisson(2000.0..));
        let item =
            ItemLayout { word_count: value_count * words_per_value, value_count, is_generated_in_pairs };
        Self { algorithm, distribution, item, poisson, words: vec![0; BATCH_LEN] }
    }

    pub fn fill(&mut self, engine: &mut dyn WordSource, out: &mut [u8]) {
        let item_size = self.item.value_count * self.distribution.value_size();
        for out in out.chunks_mut(BATCH_LEN / self.item.word_count * item_size) {
            let words = &mut self.words[..out.len() / item_size * self.item.word_count];
            engine.generate_words(self.item, words);
            match self.distribution {
                Distribution::Bits(_) => convert::convert_to_bits(self.algorithm, words, out),
                Distribution::Uniform(precision) => {
                    convert::convert_to_uniform(self.algorithm, precision, words, out)
                }
                Distribution::Normal { precision, mean, deviation, log } => {
                    convert::convert_to_standard_normal(self.algorithm, precision, log, words, out);
                    convert::scale_normals(precision, mean, deviation, log, out);
                }
                Distribution::Poisson(_) => {
                    let poisson = self
                        .poisson
                        .as_ref()
                        .expect("poisson is Some for Distribution::Poisson: set by Sampler::new");
                    let high_words =
                        words.chunks_exact(self.item.word_count).map(|words| words[words.len() - 1]);
                    for (out, word) in out.as_chunks_mut().0.iter_mut().zip(high_words) {
                        *out = poisson.sample(word).to_le_bytes();
                    }
                }
            }
        }
    }
}
