//! Generates the inputs of the recorded cases from their seeds, as `../gpu/tensor_inputs.py` does.

const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    Normal,
    Wide,
    Any,
    Tiny,
    Small,
    Large,
    Huge,
    Sparse,
    Special,
    Power,
    Extreme,
    Underflow,
    RootSubnormal,
    Zero,
    NegativeZero,
    Positive,
}
use Distribution::*;

/// The distributions of A, B and C in consecutive blocks.
const SCENARIOS: [[Distribution; 3]; 28] = [
    [Normal, Normal, Normal],
    [Wide, Wide, Wide],
    [Normal, Normal, Huge],
    [Special, Special, Special],
    [Any, Any, Any],
    [Tiny, Normal, Tiny],
    [Tiny, Tiny, Zero],
    [Tiny, Wide, Zero],
    [Small, Small, Tiny],
    [Small, Small, Zero],
    [Sparse, Sparse, Sparse],
    [Huge, Normal, Huge],
    [Large, Large, Huge],
    [Zero, Zero, Zero],
    [Power, Power, Power],
    [Zero, Normal, Tiny],
    [Sparse, Huge, Normal],
    [NegativeZero, Positive, NegativeZero],
    [Wide, Wide, Zero],
    [Positive, Positive, Positive],
    [Sparse, Tiny, Zero],
    [Power, Power, Zero],
    [Sparse, Sparse, Special],
    [Special, Sparse, Normal],
    [Extreme, Extreme, Wide],
    [Extreme, Extreme, Zero],
    [Underflow, Underflow, Zero],
    [RootSubnormal, RootSubnormal, Zero],
];

pub fn get_scenario(block: usize) -> [Distribution; 3] {
    SCENARIOS[block % SCENARIOS.len()]
}

/// Returns the outputs of SplitMix64.
fn iter_random(seed: u64) -> impl Iterator<Item = u64> {
    (1..).map(move |index: u64| {
        let state = seed.wrapping_add(index.wrapping_mul(GOLDEN_GAMMA));
        let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        state ^ state >> 31
    })
}

fn generate_float(exponent_bits: u64, fraction_bits: u64, distribution: Distribution, random: u64) -> u64 {
    let (top, fraction_mask) = ((1_u64 << exponent_bits) - 1, (1 << fraction_bits) - 1);
    let bias = top / 2;
    let (low, high) = match distribution {
        Wide | Sparse | Power => (bias - 7, bias + 6),
        Any => (0, top - 1),
        Tiny => (0, 2),
        Huge => (top - 3, top - 1),
        Small => ((bias / 2).saturating_sub(12), bias / 2 + 1),
        RootSubnormal => ((bias / 2).saturating_sub(20), bias / 2 - 3),
        Large => (bias + bias / 2 - 1, bias + bias / 2 + 1),
        _ => (bias - 2, bias + 1),
    };
    let control = random.wrapping_mul(GOLDEN_GAMMA) >> 32;
    let (exponent, fraction) = (low + (control >> 8) % (high - low + 1), random & fraction_mask);
    let (exponent, fraction) = match (distribution, control & 255) {
        (Tiny, choice @ ..128) => (exponent, fraction >> (choice % fraction_bits)),
        (RootSubnormal, ..96) => (0, 0),
        (Power | RootSubnormal, choice) => (exponent, (choice < 32).into()),
        (Extreme, choice) => (bias - 7 + choice % 2 * 14, 0),
        (Zero | NegativeZero, _) | (Sparse | Underflow, ..160) | (Special, ..48) => (0, 0),
        (Underflow, choice @ ..208) => (2 + choice % 2, 0),
        (Underflow, choice) => (0, 1 + choice % 3),
        (Special, 248..254) => (top, 0),
        (Special, 254) => (top, fraction),
        (Special, 255) => (top, fraction_mask),
        _ => (exponent, fraction),
    };
    let sign = distribution == NegativeZero || distribution != Positive && random >> 63 == 1;
    (u64::from(sign) << exponent_bits | exponent) << fraction_bits | fraction
}

/// Returns the size in bytes and the bits of a value of `type_name`.
fn generate_value(type_name: &str, distribution: Distribution, random: u64) -> (usize, u64) {
    let make_float = |size: usize, exponent_bits| {
        (size, generate_float(exponent_bits, 8 * size as u64 - 1 - exponent_bits, distribution, random))
    };
    let make_metadata = |groups: &[u64]| {
        (
            1,
            groups[random as u16 as usize % groups.len()]
                | groups[(random >> 48) as usize % groups.len()] << 4,
        )
    };
    match type_name {
        "e4m3" => make_float(1, 4),
        "e5m2" => make_float(1, 5),
        "f16" => make_float(2, 5),
        "bf16" => make_float(2, 8),
        "f32" => make_float(4, 8),
        "f64" => make_float(8, 11),
        "ordered" => make_metadata(&[4, 8, 9, 12, 13, 14]),
        "unordered" => make_metadata(&[4, 8, 9, 12, 13, 14, 1, 2, 3, 6, 7, 11]),
        "whole" => make_metadata(&[4, 14]),
        "s32" if distribution != Normal => {
            (4, ((random & 0x3ffff) >> ((random >> 32) % 12)) ^ (0x7fff_ffff + (random >> 63)))
        }
        _ => (4, random),
    }
}

/// Each of `sections` has the form `type_name:operand_index:byte_count`.
pub fn generate_input(sections: &[&str], block_count: usize, seed: u64) -> Vec<u8> {
    let mut input = Vec::new();
    for block in 0..block_count {
        for (index, section) in sections.iter().enumerate() {
            let fields: Vec<_> = section.split(':').collect();
            let [operand_index, byte_count] = [1, 2].map(|field| fields[field].parse::<usize>().unwrap());
            let (distribution, end) = (get_scenario(block)[operand_index], input.len() + byte_count);
            let mut random = iter_random(seed << 32 | (block << 8 | index) as u64);
            while input.len() < end {
                let (size, value) = generate_value(fields[0], distribution, random.next().unwrap());
                input.extend_from_slice(&value.to_le_bytes()[..size]);
            }
        }
    }
    input
}
