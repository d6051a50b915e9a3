"""Operand values: the edge cases of each type, most important first, and seeded random values."""
import itertools
import math
import random
import struct

FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52), "e4m3": (4, 3), "e5m2": (5, 2)}
# The values at which conversions to other types round, overflow or become subnormal.
BOUNDS = [0.5, 1.5, 2.5, 127.5, 128.5, 255.5, 448, 464, 480, 32767.5, 57344, 61440, 65504, 65520, 65535.5]
BOUNDS += [2.0**n for n in (-150, -149, -134, -133, -126, -25, -24, -17, -14, -10, -9, 31, 32, 63, 64, 126, 127)]
BOUNDS += [1 + k * 2.0**-n for n in (3, 4, 8, 11, 24) for k in (1, 3)] + [2.0**-126 * (1 - 2.0**-n) for n in (24, 25)]


def encode_float(value, exponent, fraction):
    """Encodes the positive `value`, rounded toward zero, in a format with these exponent and fraction widths."""
    min_exponent = 2 - 2 ** (exponent - 1)
    power = max(math.frexp(value)[1] - 1, min_exponent)
    bits = ((power - min_exponent) << fraction) + int(math.ldexp(value, fraction - power))
    return min(bits, (2**exponent - 1) << fraction)


def list_edge_values(kind):
    if kind == "pred":
        return [0, 1]
    if kind == "count":
        return [0, 1, 5, 8, 15, 16, 24, 31, 32, 33, 63, 64, 255, 256, 260, 2**32 - 1, 2**32 - 2]
    if kind.endswith("x2"):
        half = list_edge_values(kind[:-2])
        return [low | half[(3 * index + 1) % len(half)] << get_bit_width(kind[:-2]) for index, low in enumerate(half)]
    sign = 1 << get_bit_width(kind) - 1
    if kind not in FLOATS:
        values = [0, 1, -1, sign, sign - 1, 2, -2, 3, 7, -7, sign + 1, 0x80, 0xFF, 0x8000, 0x800000, 0xFFFFFFFF]
        values += [s * (2**n + k) for n in (7, 8, 11, 15, 16, 24, 31, 32, 53) for k in (-1, 1, 3) for s in (1, -1)]
        return [value % (2 * sign) for value in values]
    exponent, fraction = FLOATS[kind]
    normal, one = 1 << fraction, encode_float(1, exponent, fraction)
    infinity = sign - normal
    values = [0, sign, one, infinity | normal >> 1 | 1, sign | infinity | 1, infinity, sign | 1, infinity - 1]
    values += [sign | one, sign | infinity, normal, normal - 1, one - 1, one + 1, sign | infinity - 1]
    values += [encode_float(2.0 ** -(fraction + 1), exponent, fraction)]
    bounds = [encode_float(bound, exponent, fraction) for bound in BOUNDS]
    return values + [bits ^ flip for bits in bounds for flip in (0, sign)] + [(bits - 1) % sign for bits in bounds]


def get_bit_width(kind):
    if kind.endswith("x2"):
        return 2 * get_bit_width(kind[:-2])
    return 1 + sum(FLOATS[kind]) if kind in FLOATS else 32 if kind in ("pred", "count", "tf32") else int(kind[1:])


def generate_value(kind, rng):
    if kind == "pred" or rng.random() < 0.3:
        return rng.choice(list_edge_values(kind))
    if kind == "count":
        return rng.randrange(70)
    if kind.endswith("x2"):
        return generate_value(kind[:-2], rng) | generate_value(kind[:-2], rng) << get_bit_width(kind[:-2])
    if kind in FLOATS and rng.random() < 0.6:
        return encode_float(2 ** rng.uniform(-4, 4), *FLOATS[kind]) | rng.getrandbits(1) << get_bit_width(kind) - 1
    return rng.getrandbits(get_bit_width(kind)) >> rng.choice([0, 0, rng.randrange(get_bit_width(kind))])


def generate_rows(kinds, random_row_count):
    """Returns rows of four 64-bit operands, padded to whole warps: combinations of edge cases, then random rows."""
    rng, edge_count = random.Random(" ".join(kinds)), {1: None, 2: 16, 3: 7, 4: 4}[len(kinds)]
    table = list(itertools.product(*(list_edge_values(kind)[:edge_count] for kind in kinds)))
    table += [[generate_value(kind, rng) for kind in kinds] for _ in range(random_row_count + -len(table) % 32)]
    return b"".join(struct.pack("<4Q", *row, *[0] * (4 - len(row))) for row in table)
