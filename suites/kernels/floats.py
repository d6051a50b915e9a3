"""Prints random floating-point kernels, to test which operations the assembler fuses.  Usage: floats.py SEED COUNT [calls|local]"""
import random
import sys

seed, count = map(int, sys.argv[1:3])
MODE = "".join(sys.argv[3:])
rng = random.Random(seed)
VARIABLES = "abcd"


def generate_expression(depth: int) -> str:
    if depth == 0:
        return rng.choice([*VARIABLES, *VARIABLES, "T(1.7)", "T(0.3)", "scale", "T(table[n & 3])"])
    left, right = generate_expression(depth - 1), generate_expression(rng.randrange(depth))
    if MODE == "calls" and rng.random() < 0.25:
        return f"{rng.choice(['times', 'plus', 'mixed'])}<T>({left}, {right})"
    if rng.random() < 0.85:
        return f"({left} {rng.choice('**+-')} {right})"
    rare = [f"({left} / (fabs({right}) + 1))", f"(-{left})", f"fmax({left}, {right})", f"sqrt(fabs({left}))"]
    return rng.choice([*rare, f"({left} / T(3.1))", f"exp(-fabs({left}))", f"({generate_condition()} ? {left} : {right})"])


def generate_condition() -> str:
    return rng.choice([f"{generate_expression(1)} > {generate_expression(0)}", f"bits >> {rng.randrange(32)} & 1"])


def generate_index() -> str:
    return rng.choice(["0", "1", "2", "3", "bits & 3", "n & 3"])


def generate_block(depth: int, in_loop: bool) -> str:
    return "{ " + " ".join(generate_statement(depth - 1, in_loop) for _ in range(rng.randint(1, 3))) + " }"


def generate_statement(depth: int, in_loop: bool = False) -> str:
    choice = rng.random()
    if depth == 0 or choice < 0.5:
        if in_loop and rng.random() < 0.15:
            return f"if ({generate_condition()}) {rng.choice(['break', 'continue'])};"
        if MODE == "local" and rng.random() < 0.4:
            return f"kept[{generate_index()}] = {generate_expression(0)} * {generate_expression(0)}; {rng.choice(VARIABLES)} = kept[{generate_index()}] + {generate_expression(0)};"
        if rng.random() < 0.2:
            sums = [f"{name} = {rng.choice('pq')} {rng.choice('+-')} {rng.choice(['p', 'q', generate_expression(1)])};" for name in rng.sample(VARIABLES, 3)]
            return f"{{ T p = {generate_expression(0)} * {generate_expression(1)}, q = {generate_expression(0)} * {generate_expression(0)}; {' '.join(sums)} }}"
        return f"{rng.choice(VARIABLES)} = {generate_expression(2)};"
    if choice < 0.8:
        return f"if ({generate_condition()}) {generate_block(depth, in_loop)}" + (f" else {generate_block(depth, in_loop)}" if choice < 0.62 else "")
    iteration_count = rng.choice([f"(bits >> {3 * depth}) % 4", "n / 128", "2", "bits % 7"])
    return f"for (unsigned k = 0; k < {iteration_count}; k++) {generate_block(depth, True)}"


print("""
template <class T> __device__ __noinline__ T times(T x, T y) { return x * y; }
template <class T> __device__ __noinline__ T plus(T x, T y) { return x + y; }
template <class T> __device__ __noinline__ T mixed(T x, T y) { return x > y ? (x + 1) * y : (x - y) * x; }
__constant__ float table[4] = {0.83f, 1.21f, -0.67f, 0.44f};
__device__ inline float near_one(unsigned bits) { return __uint_as_float(bits >> 9 | 0x3f000000); }
__device__ inline unsigned hash(float x) { return x == x ? __float_as_uint(x) : 1; }
__device__ inline unsigned hash(double x) { return x == x ? __double2loint(x) ^ __double2hiint(x) : 1; }""")
for number in range(count):
    body = "\n  ".join(generate_statement(rng.choice([1, 2])) for _ in range(rng.randint(2, 4)))
    print(f"""
extern "C" __global__ void random_{seed}_{number}(const unsigned *in, unsigned *out, unsigned n) {{
  using T = {rng.choice(["float", "float", "float", "double"])};
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, bits = in[i];
  T a = near_one(bits), b = near_one(in[i ^ 1]), c = near_one(in[i ^ 2]), d = -near_one(in[i ^ 3]);
  T scale = near_one(n * 2654435761u);
  T kept[4] = {{a, b, c, d}};
  {body}
  out[i] = hash(a) ^ hash(b) * 3 ^ hash(c) * 5 ^ hash(d) * 7;
}}""")
