//! A generator's settings, and how each call changes its offset in the sequence.

use crate::{
    Distribution, MAX_DIMENSIONS, ScramblingTables, Width,
    distribution::Sampler,
    engine::{
        WordSource, mrg32k3a::Mrg32k3a, mt19937::Mt19937, mtgp32::Mtgp32, philox::Philox, sobol::Sobol,
        xorwow::Xorwow,
    },
    is_poisson_mean,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Xorwow,
    Mrg32k3a,
    Philox,
    Mtgp32,
    Mt19937,
    Sobol { width: Width, scrambled: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Best,
    Default,
    Seeded,
    Legacy,
    /// The order depends on the GPU and on the distribution, so generation fails with
    /// [`Error::DynamicOrdering`].
    Dynamic,
    Quasi,
}

/// Whether cuRAND would generate on the host or on the device. A few validation and reseeding rules differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GeneratorLocation {
    Host,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    /// The generator's `algorithm` does not have the `feature`.
    WrongType {
        algorithm: Algorithm,
        feature: &'static str,
    },
    UnsupportedOrdering {
        algorithm: Algorithm,
        ordering: Ordering,
    },
    DimensionsOutOfRange {
        dimensions: u32,
        max_dimensions: usize,
    },
    MeanOutOfRange(f64),
    LengthNotMultiple {
        count: u64,
        length_multiple: u64,
    },
    /// Call [`Generator::set_scrambling_tables`] first.
    MissingScramblingTables,
    /// The ordering of a device MTGP32 generator changed in the middle of a round. cuRAND then returns
    /// uninitialized memory.
    UndefinedOutput,
    DynamicOrdering,
}

enum Engine {
    Xorwow(Xorwow),
    Mrg32k3a(Mrg32k3a),
    Philox(Philox),
    Mtgp32(Box<Mtgp32>),
    Mt19937(Mt19937),
}

pub struct Generator {
    algorithm: Algorithm,
    location: GeneratorLocation,
    seed: u64,
    ordering: Ordering,
    /// The offset at which the next engine starts. Generating values advances it.
    offset: u64,
    dimensions: u32,
    scrambling: Option<ScramblingTables>,
    engine: Option<Engine>,
    /// Whether the engine must be built again before the next draw.
    is_stale: bool,
}

fn ensure(condition: bool, error: Error) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(error) }
}

impl Generator {
    pub fn new(algorithm: Algorithm, location: GeneratorLocation) -> Self {
        let (seed, offset, dimensions, ordering) = (0, 0, 1, Ordering::Default);
        Self {
            algorithm,
            location,
            seed,
            ordering,
            offset,
            dimensions,
            scrambling: None,
            engine: None,
            is_stale: true,
        }
    }

    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    pub fn location(&self) -> GeneratorLocation {
        self.location
    }

    pub fn is_quasi(&self) -> bool {
        matches!(self.algorithm, Algorithm::Sobol { .. })
    }

    fn ensure_feature(&self, has_feature: bool, feature: &'static str) -> Result<(), Error> {
        ensure(has_feature, Error::WrongType { algorithm: self.algorithm, feature })
    }

    pub fn set_seed(&mut self, seed: u64) -> Result<(), Error> {
        self.ensure_feature(!self.is_quasi(), "seed")?;
        self.is_stale |= std::mem::replace(&mut self.seed, seed) != seed;
        Ok(())
    }

    pub fn set_offset(&mut self, offset: u64) -> Result<(), Error> {
        self.ensure_feature(!matches!(self.algorithm, Algorithm::Mtgp32 | Algorithm::Mt19937), "offset")?;
        (self.offset, self.engine, self.is_stale) = (offset, None, true);
        Ok(())
    }

    pub fn set_ordering(&mut self, ordering: Ordering) -> Result<(), Error> {
        let is_on_device = self.location == GeneratorLocation::Device;
        let is_supported = match ordering {
            _ if self.is_quasi() => ordering == Ordering::Quasi,
            Ordering::Default | Ordering::Legacy => true,
            Ordering::Best => is_on_device || self.algorithm != Algorithm::Mt19937,
            Ordering::Seeded => self.algorithm == Algorithm::Xorwow,
            Ordering::Dynamic => is_on_device && self.algorithm != Algorithm::Mt19937,
            Ordering::Quasi => false,
        };
        ensure(is_supported, Error::UnsupportedOrdering { algorithm: self.algorithm, ordering })?;
        self.is_stale |= std::mem::replace(&mut self.ordering, ordering) != ordering;
        Ok(())
    }

    pub fn set_dimensions(&mut self, dimensions: u32) -> Result<(), Error> {
        self.ensure_feature(self.is_quasi(), "dimensions")?;
        ensure(
            (1..=MAX_DIMENSIONS).contains(&(dimensions as usize)),
            Error::DimensionsOutOfRange { dimensions, max_dimensions: MAX_DIMENSIONS },
        )?;
        self.dimensions = dimensions;
        Ok(())
    }

    /// Implements `curandGenerateSeeds`.
    pub fn restart(&mut self) {
        self.is_stale = true;
    }

    pub fn set_scrambling_tables(&mut self, scrambling: ScramblingTables) {
        self.scrambling = Some(scrambling);
    }

    /// Returns the number of subsequences that cuRAND interleaves.
    fn get_stream_count(&self) -> usize {
        match (self.algorithm, self.ordering) {
            (Algorithm::Xorwow, _) | (Algorithm::Mrg32k3a, Ordering::Legacy) => 4096,
            (Algorithm::Mrg32k3a, _) => 81920,
            (Algorithm::Philox, _) => 65536,
            (Algorithm::Mtgp32, Ordering::Legacy) => 64,
            (Algorithm::Mtgp32, _) => 192,
            (Algorithm::Mt19937, _) => crate::engine::mt19937::STREAM_COUNT,
            (Algorithm::Sobol { .. }, _) => self.dimensions as usize,
        }
    }

    /// Checks that `count` values of `distribution` can be generated.
    pub fn validate_request(&self, distribution: Distribution, count: u64) -> Result<(), Error> {
        if count == 0 {
            return Ok(());
        }
        let is_64_bit = matches!(self.algorithm, Algorithm::Sobol { width: Width::Bits64, .. });
        match distribution {
            Distribution::Bits(width) => {
                self.ensure_feature(is_64_bit == (width == Width::Bits64), "integers of this width")?
            }
            Distribution::Poisson(mean) => ensure(is_poisson_mean(mean), Error::MeanOutOfRange(mean))?,
            _ => {}
        }
        let length_multiple =
            distribution.values_per_item(self.algorithm) as u64 * u64::from(self.dimensions);
        ensure(count.is_multiple_of(length_multiple), Error::LengthNotMultiple { count, length_multiple })?;
        ensure(self.ordering != Ordering::Dynamic, Error::DynamicOrdering)?;
        match (&self.engine, self.algorithm) {
            (_, Algorithm::Sobol { scrambled: true, .. }) => {
                ensure(self.scrambling.is_some(), Error::MissingScramblingTables)
            }
            (Some(Engine::Mtgp32(old_engine)), _) if self.location == GeneratorLocation::Device => {
                ensure(old_engine.can_continue_with(self.get_stream_count()), Error::UndefinedOutput)
            }
            _ => Ok(()),
        }
    }

    fn build_engine(&mut self) -> Engine {
        let (seed, stream_count, offset) = (self.seed, self.get_stream_count(), self.offset);
        match (self.algorithm, self.engine.take()) {
            (Algorithm::Xorwow, _) => {
                Engine::Xorwow(Xorwow::new(seed, stream_count, offset, self.ordering == Ordering::Seeded))
            }
            (Algorithm::Mrg32k3a, _) => Engine::Mrg32k3a(Mrg32k3a::new(seed, stream_count, offset)),
            (Algorithm::Philox, old_engine) => {
                let mut engine = Philox::new(seed, stream_count, offset);
                if let (Some(Engine::Philox(old_engine)), 0) = (old_engine, offset) {
                    engine.consumed_count = old_engine.consumed_count;
                }
                Engine::Philox(engine)
            }
            (Algorithm::Mtgp32, Some(Engine::Mtgp32(old_engine)))
                if self.location == GeneratorLocation::Device =>
            {
                Engine::Mtgp32(Box::new(Mtgp32::new(seed, stream_count, old_engine.drain_round())))
            }
            (Algorithm::Mtgp32, _) => Engine::Mtgp32(Box::new(Mtgp32::new(seed, stream_count, Vec::new()))),
            (Algorithm::Mt19937, _) => Engine::Mt19937(Mt19937::new(seed as u32)),
            (Algorithm::Sobol { .. }, _) => {
                unreachable!("Sobol has no engine state: Generator::fill computes each point from its index")
            }
        }
    }

    /// Fills `out` with little-endian values. A call that fails changes nothing.
    pub fn fill(&mut self, distribution: Distribution, out: &mut [u8]) -> Result<(), Error> {
        let count = out.len() / distribution.value_size();
        self.validate_request(distribution, count as u64)?;
        if count == 0 {
            return Ok(());
        }
        let (mut sampler, out) =
            (Sampler::new(self.algorithm, distribution), &mut out[..count * distribution.value_size()]);
        let offset_increment = if let Algorithm::Sobol { width, scrambled } = self.algorithm {
            let (dimensions, scrambling) =
                (self.get_stream_count(), self.scrambling.as_ref().filter(|_| scrambled));
            let parts = out.chunks_mut(out.len() / dimensions);
            for (mut dimension, out) in
                Sobol::create_dimensions(width, scrambling, dimensions, self.offset).zip(parts)
            {
                sampler.fill(&mut dimension, out);
            }
            count / dimensions
        } else {
            if std::mem::take(&mut self.is_stale) {
                self.engine = Some(self.build_engine());
            }
            let mut fill_items = |engine: &mut dyn WordSource, out| {
                sampler.fill(engine, out);
                count / distribution.values_per_item(self.algorithm)
            };
            match self.engine.as_mut().expect("engine is Some whenever is_stale is false") {
                Engine::Xorwow(engine) => fill_items(engine, out),
                Engine::Mrg32k3a(engine) => fill_items(engine, out),
                Engine::Philox(engine) => engine.fill(&mut sampler, distribution.value_size(), out),
                Engine::Mtgp32(engine) => fill_items(&mut **engine, out),
                Engine::Mt19937(engine) => fill_items(engine, out),
            }
        };
        self.offset = self.offset.wrapping_add(offset_increment as u64);
        Ok(())
    }
}
