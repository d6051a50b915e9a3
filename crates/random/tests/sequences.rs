//! Properties of every generator. The end-to-end tests compare the values with those of a GPU.

use cutape_random::{
    Algorithm, Distribution, Error, Generator, GeneratorLocation, Precision, ScramblingTables, Width,
    compute_direction_vectors,
};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

const SOBOL: Algorithm = Algorithm::Sobol { width: Width::Bits32, scrambled: false };
const ALGORITHMS_WITH_OFFSETS: &[Algorithm] =
    &[Algorithm::Xorwow, Algorithm::Mrg32k3a, Algorithm::Philox, SOBOL];
const BITS: Distribution = Distribution::Bits(Width::Bits32);

fn create_normal(precision: Precision) -> Distribution {
    Distribution::Normal { precision, mean: 1.0, deviation: 2.0, log: false }
}

fn create_generator(algorithm: Algorithm, seed: u64) -> Generator {
    let mut generator = Generator::new(algorithm, GeneratorLocation::Device);
    assert_eq!(generator.set_seed(seed).is_err(), generator.is_quasi());
    generator
}

fn generate_bytes(generator: &mut Generator, distribution: Distribution, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count * distribution.value_size()];
    generator.fill(distribution, &mut bytes).unwrap();
    bytes
}

fn decode_words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn splitting_a_call_changes_no_value(
        algorithm in select([ALGORITHMS_WITH_OFFSETS, &[Algorithm::Mtgp32]].concat()),
        distribution in select(vec![
            BITS,
            Distribution::Uniform(Precision::Double),
            create_normal(Precision::Single),
            create_normal(Precision::Double),
            Distribution::Poisson(3000.0),
        ]),
        seed: u64,
        counts in prop::collection::vec(prop_oneof![0..9_usize, 0..40_000_usize], 1..6),
    ) {
        let length_multiple = if matches!(distribution, Distribution::Normal { .. }) { 2 } else { 1 };
        let mut split = create_generator(algorithm, seed);
        let parts: Vec<u8> = counts.iter().flat_map(|count| generate_bytes(&mut split, distribution, count * length_multiple)).collect();
        prop_assert!(parts == generate_bytes(&mut create_generator(algorithm, seed), distribution, counts.iter().sum::<usize>() * length_multiple));
    }

    #[test]
    fn an_offset_skips_that_many_words(algorithm in select(ALGORITHMS_WITH_OFFSETS), seed: u64, offset in 0..400_000_usize) {
        let mut skipping = create_generator(algorithm, seed);
        skipping.set_offset(offset as u64).unwrap();
        let unskipped = generate_bytes(&mut create_generator(algorithm, seed), BITS, offset + 5000);
        prop_assert!(generate_bytes(&mut skipping, BITS, 5000) == unskipped[4 * offset..]);
    }
}

/// The first outputs that the generators' authors publish.
#[test]
fn engines_produce_their_published_values() {
    assert_eq!(
        decode_words(&generate_bytes(&mut create_generator(Algorithm::Mt19937, 5489), BITS, 1)),
        [3_499_211_612]
    );
    assert_eq!(
        decode_words(&generate_bytes(&mut create_generator(Algorithm::Philox, 0), BITS, 4)),
        [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]
    );
}

#[test]
fn mt19937_generators_with_different_seeds_are_independent() {
    let sequential =
        [1, 2].map(|seed| generate_bytes(&mut create_generator(Algorithm::Mt19937, seed), BITS, 60));
    let (mut generators, mut interleaved) =
        ([1, 2].map(|seed| create_generator(Algorithm::Mt19937, seed)), [vec![], vec![]]);
    (0..6).for_each(|turn| interleaved[turn % 2].extend(generate_bytes(&mut generators[turn % 2], BITS, 20)));
    assert_eq!(interleaved, sequential);
}

#[test]
fn poisson_values_have_the_poisson_distribution() {
    const COUNT: usize = 200_000;
    for mean in [1e-9, 0.5, 10.0, 1999.0, 2000.0, 400_000.0] {
        let mut values = decode_words(&generate_bytes(
            &mut create_generator(Algorithm::Xorwow, 1),
            Distribution::Poisson(mean),
            COUNT,
        ));
        values.sort_unstable();
        let (mut log_mass, mut cumulative, mut distance) = (-mean, 0.0, 0.0_f64);
        for value in 0..=values[COUNT - 1] {
            cumulative += f64::exp(log_mass);
            log_mass += (mean / f64::from(value + 1)).ln();
            distance = distance.max(
                (values.partition_point(|element| *element <= value) as f64 / COUNT as f64 - cumulative)
                    .abs(),
            );
        }
        // The Kolmogorov-Smirnov critical value at a significance level of 0.001.
        assert!(distance < 1.95 / (COUNT as f64).sqrt(), "{distance} for a mean of {mean}");
    }
}

#[test]
fn a_scrambled_point_is_the_plain_point_xor_the_scramble_constant() {
    let mut generator = create_generator(Algorithm::Sobol { width: Width::Bits32, scrambled: true }, 0);
    assert_eq!(generator.validate_request(BITS, 1), Err(Error::MissingScramblingTables));
    let mut plain = create_generator(SOBOL, 0);
    [&mut generator, &mut plain].into_iter().for_each(|generator| generator.set_dimensions(3).unwrap());
    let constants = (0..20_000_u64).flat_map(|dimension| (dimension << 32 | 7).to_le_bytes()).collect();
    generator.set_scrambling_tables(
        ScramblingTables::new(Width::Bits64, compute_direction_vectors(Width::Bits64).into(), constants)
            .unwrap(),
    );
    let expected = decode_words(&generate_bytes(&mut plain, BITS, 300))
        .into_iter()
        .zip(0..)
        .map(|(point, index)| point ^ (index / 100));
    assert_eq!(decode_words(&generate_bytes(&mut generator, BITS, 300)), Vec::from_iter(expected));
}
