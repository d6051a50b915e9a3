"""Seeded inputs of the tensor-core cases. `../tensor/inputs.rs` generates the same bytes."""
from typing import NamedTuple

import numpy as np

# Type name: (storage bits, exponent bits, fraction bits).
FLOAT_TYPES = {"e4m3": (8, 4, 3), "e5m2": (8, 5, 2), "f16": (16, 5, 10), "bf16": (16, 8, 7), "f32": (32, 8, 23), "f64": (64, 11, 52)}
# The valid 4-bit groups of sparsity metadata.
METADATA_GROUPS = {"ordered": [4, 8, 9, 12, 13, 14], "unordered": [4, 8, 9, 12, 13, 14, 1, 2, 3, 6, 7, 11], "whole": [4, 14]}
# The distributions of operands A, B and C. Block `i` uses scenario `i % len(SCENARIOS)`.
SCENARIOS = [scenario.split() for scenario in (
    "normal normal normal", "wide wide wide", "normal normal huge", "special special special", "any any any",
    "tiny normal tiny", "tiny tiny zero", "tiny wide zero", "small small tiny", "small small zero", "sparse sparse sparse",
    "huge normal huge", "large large huge", "zero zero zero", "power power power", "zero normal tiny", "sparse huge normal",
    "negative_zero positive negative_zero", "wide wide zero", "positive positive positive", "sparse tiny zero",
    "power power zero", "sparse sparse special", "special sparse normal", "extreme extreme wide", "extreme extreme zero",
    "underflow underflow zero", "root_subnormal root_subnormal zero")]


class Section(NamedTuple):
    """A part of each block's input. `operand_index` is 0, 1 or 2 for A, B or C."""
    type_name: str
    operand_index: int
    byte_count: int


def generate_random(seed: int, count: int) -> np.ndarray:
    """Returns the first `count` outputs of SplitMix64."""
    state = np.uint64(seed) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ state >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> 27) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> 31


def generate_floats(type_name: str, distribution: str, random: np.ndarray) -> np.ndarray:
    bits, exponent_bits, fraction_bits = FLOAT_TYPES[type_name]
    bias, top, fraction_mask = (1 << exponent_bits - 1) - 1, (1 << exponent_bits) - 1, (1 << fraction_bits) - 1
    low, high = {
        "wide": (bias - 7, bias + 6), "sparse": (bias - 7, bias + 6), "power": (bias - 7, bias + 6), "any": (0, top - 1),
        "tiny": (0, 2), "huge": (top - 3, top - 1), "small": (max(bias // 2 - 12, 0), bias // 2 + 1),
        "root_subnormal": (max(bias // 2 - 20, 0), bias // 2 - 3), "large": (bias + bias // 2 - 1, bias + bias // 2 + 1),
    }.get(distribution, (bias - 2, bias + 1))
    control = (random * np.uint64(0x9E3779B97F4A7C15)) >> 32
    exponent, fraction, sign, choice = low + (control >> 8) % (high - low + 1), random & fraction_mask, random >> 63, control & 255
    if distribution == "tiny":
        fraction = np.where(choice < 128, fraction >> choice % fraction_bits, fraction)
    if distribution in ("power", "root_subnormal"):
        fraction = np.where(choice < 32, 1, 0).astype(np.uint64)
    if distribution == "extreme":  # Large products cancel exactly, which shows the order of a sum.
        exponent, fraction = bias - 7 + choice % 2 * 14, np.zeros_like(fraction)
    if distribution == "underflow":  # In f16, a tiny product breaks a tie between zero and the smallest subnormal.
        exponent, fraction = np.where(choice < 208, 2 + choice % 2, 0), np.where(choice < 208, 0, 1 + choice % 3)
    magnitude = exponent << fraction_bits | fraction
    zero_count = {"zero": 256, "negative_zero": 256, "sparse": 160, "underflow": 160, "root_subnormal": 96, "special": 48}.get(distribution, 0)
    magnitude[choice < zero_count] = 0
    if distribution == "special":
        magnitude[choice >= 248] = top << fraction_bits
        magnitude[choice == 254] = top << fraction_bits | fraction[choice == 254]
        magnitude[choice == 255] = top << fraction_bits | fraction_mask
    sign = {"positive": np.uint64(0), "negative_zero": np.uint64(1)}.get(distribution, sign)
    return (sign << bits - 1 | magnitude).astype(f"<u{bits // 8}")


def generate_section(section: Section, distribution: str, seed: int) -> bytes:
    if section.type_name in FLOAT_TYPES:
        count = section.byte_count * 8 // FLOAT_TYPES[section.type_name][0]
        return generate_floats(section.type_name, distribution, generate_random(seed, count)).tobytes()
    if section.type_name in METADATA_GROUPS:
        groups, random = np.array(METADATA_GROUPS[section.type_name], np.uint8), generate_random(seed, section.byte_count)
        return (groups[(random & 0xFFFF) % len(groups)] | groups[(random >> 48) % len(groups)] << 4).tobytes()
    random = generate_random(seed, section.byte_count // 4)
    if section.type_name == "s32" and distribution != "normal":  # Near the limits, where sums saturate or wrap.
        random = (random & 0x3FFFF) >> (random >> 32) % 12 ^ 0x7FFFFFFF + (random >> 63)
    return random.astype("<u4").tobytes()


def generate_input(sections: list[Section], block_count: int, seed: int) -> bytes:
    return b"".join(
        generate_section(section, SCENARIOS[block % len(SCENARIOS)][section.operand_index], seed << 32 | block << 8 | index)
        for block in range(block_count) for index, section in enumerate(sections))
