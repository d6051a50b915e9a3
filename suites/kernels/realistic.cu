// Realistic kernels, whose results do not depend on scheduling. Each runs as 4 blocks of 96 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out, unsigned n)
#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define T threadIdx.x
constexpr int THREADS = 96;

__device__ inline float unit(unsigned x) { return (x >> 8) * (1.0f / 16777216); }
__device__ inline float centred(unsigned x) { return unit(x) * 8.3f - 4.1f; }
__device__ inline unsigned bits(float x) { return __float_as_uint(x); }
__device__ inline unsigned bits(double x) { return __double2loint(x) ^ __double2hiint(x); }
__device__ inline unsigned bits(__half2 x) { return __half_as_ushort(x.x) | __half_as_ushort(x.y) << 16; }
__device__ inline unsigned bits(__nv_bfloat162 x) { return __bfloat16_as_ushort(x.x) | __bfloat16_as_ushort(x.y) << 16; }
template <class First, class... Rest> __device__ unsigned mix(First first, Rest... rest) {
  unsigned all = bits(first);
  return ((all = all * 31 + bits(rest)), ...), all;
}

template <class Operator> __device__ float over_block(float x, Operator combine) {
  __shared__ float parts[3];
  for (int step = 16; step; step /= 2) x = combine(x, __shfl_xor_sync(~0u, x, step));
  __syncthreads();
  if (T % 32 == 0) parts[T / 32] = x;
  __syncthreads();
  return combine(combine(parts[0], parts[1]), parts[2]);
}
__device__ float block_sum(float x) { return over_block(x, [](float a, float b) { return a + b; }); }

KERNEL(softmax) {
  float x = centred(in[I]), e = expf(x - over_block(x, [](float a, float b) { return fmaxf(a, b); }));
  float total = block_sum(e);
  out[I] = mix(e / total, x - logf(total));
}
KERNEL(layer_norm) {
  float x = centred(in[I]), mean = block_sum(x) / THREADS, spread = block_sum((x - mean) * (x - mean)) / THREADS;
  out[I] = bits((x - mean) * rsqrtf(spread + 1e-5f) * unit(in[T]) + unit(in[T + 1]));
}
KERNEL(activations) {
  float x = centred(in[I]);
  out[I] = mix(0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x))), x / (1 + expf(-x)),
               0.5f * x * (1 + erff(x * 0.70710678f)), log1pf(expf(x)), x > 0 ? x : expm1f(x));
}
KERNEL(intrinsics) {
  float x = centred(in[I]), y = unit(in[n - 1 - I]) + 0.1f;
  out[I] = mix(__expf(x), __logf(y), __sinf(x), __cosf(9 * x), __tanf(x), __powf(y, x), __fdividef(x, y) + y,
               __exp10f(x), __frsqrt_rn(y), __saturatef(x), __fmul_ru(x, y), __fsqrt_rd(y));
}
#define FUNCTIONS(name, ...)                                                                                       \
  KERNEL(name##_float) { float x = centred(in[I]), y = unit(in[I ^ 1]) + 0.1f; out[I] = mix(__VA_ARGS__); }        \
  KERNEL(name##_double) { double x = in[I] * 2e-9 - 4.1, y = in[I ^ 1] * 2e-10 + 0.1; out[I] = mix(__VA_ARGS__); }
FUNCTIONS(circular, sin(x), cos(x * 1000000), tan(x), sinpi(x), atan2(x, y), asin(y / 2), acos(y / 2), atan(x))
FUNCTIONS(exponential, exp(x), exp2(x), exp10(x), log(y), log2(y), log10(y), pow(y, x), expm1(x), log1p(y))
FUNCTIONS(hyperbolic, sinh(x), cosh(x), tanh(x), asinh(x), acosh(y + 1), atanh(y / 2))
FUNCTIONS(roots, sqrt(y), rsqrt(y), cbrt(x), rcbrt(x), hypot(x, y), fmod(x, y), remainder(x, y), ldexp(x, T), round(x))
FUNCTIONS(special, erf(x), erfc(x), erfinv(y / 2), lgamma(x), tgamma(x), normcdf(x), normcdfinv(y / 2), j0(x), y1(y))

KERNEL(black_scholes) {
  float price = 5 + 25 * unit(in[I]), strike = 1 + 99 * unit(in[I ^ 1]), years = 0.25f + 9.75f * unit(in[I ^ 2]);
  auto normal = [](float d) {
    float k = 1 / (1 + 0.2316419f * fabsf(d));
    float tail = 0.39894228f * expf(-0.5f * d * d) * k * (0.3193815f + k * (-0.3565638f + k * 1.781478f));
    return d > 0 ? 1 - tail : tail;
  };
  float d = (logf(price / strike) + 0.065f * years) / (0.3f * sqrtf(years));
  out[I] = bits(price * normal(d) - strike * expf(-0.02f * years) * normal(d - 0.3f * sqrtf(years)));
}
KERNEL(n_body) {
  __shared__ float4 bodies[THREADS];
  float3 own = {centred(in[I]), centred(in[I ^ 1]), centred(in[I ^ 2])}, pull = {};
  bodies[T] = {own.x, own.y, own.z, unit(in[I ^ 3])};
  __syncthreads();
  for (int other = 0; other < n / 4; other++) {
    float4 b = bodies[other];
    float x = b.x - own.x, y = b.y - own.y, z = b.z - own.z, r = rsqrtf(x * x + y * y + z * z + 0.01f);
    float force = b.w * r * r * r;
    pull.x += x * force, pull.y += y * force, pull.z += z * force;
  }
  out[I] = mix(pull.x, pull.y, pull.z);
}
KERNEL(mandelbrot) {
  float re = unit(in[I]) * 2.5f - 2, im = unit(in[I ^ 1]) * 2 - 1, x = 0, y = 0;
  for (int step = 0; step < n / 8 && x * x + y * y < 4; step++) {
    float next = x * x - y * y + re;
    y = 2 * x * y + im, x = next;
  }
  out[I] = mix(x, y);
}
KERNEL(ray_and_spheres) {
  float x = centred(in[I]), y = centred(in[I ^ 1]), z = 9, scale = 1 / sqrtf(x * x + y * y + z * z), nearest = 1e9f;
  x *= scale, y *= scale, z *= scale;
  for (int sphere = 0; sphere < n / 32; sphere++) {
    float cx = centred(in[sphere]), cy = centred(in[sphere + 20]), along = cx * x + cy * y + 8 * z;
    float gap = along * along - (cx * cx + cy * cy + 62);
    if (gap > 0) nearest = fminf(nearest, along - sqrtf(gap));
  }
  out[I] = mix(nearest, (y * z - x * nearest) * scale);
}
KERNEL(adam_step) {
  float weight = centred(in[I]), first = 0, second = 0;
  for (int step = 1; step <= n / 64; step++) {
    float slope = centred(in[(I + step) % n]) + 0.01f * weight;
    first = 0.9f * first + 0.1f * slope, second = 0.999f * second + 0.001f * slope * slope;
    weight -= 0.001f * (first / (1 - powf(0.9f, step))) / (sqrtf(second / (1 - powf(0.999f, step))) + 1e-8f);
  }
  out[I] = bits(weight);
}
KERNEL(butterflies) {
  __shared__ float2 points[64];
  if (T < 64) points[__brev(T) >> 26] = {centred(in[I]), centred(in[I ^ 1])};
  for (int half = 1; half < 64; half *= 2) {
    __syncthreads();
    if (T >= 32) continue;
    int at = T / half * 2 * half + T % half;
    float sine, cosine;
    sincospif(-float(T % half) / half, &sine, &cosine);
    float2 a = points[at], b = points[at + half], turned = {b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
    points[at] = {a.x + turned.x, a.y + turned.y}, points[at + half] = {a.x - turned.x, a.y - turned.y};
  }
  __syncthreads();
  out[I] = mix(points[T % 64].x, points[T % 64].y);
}
KERNEL(runge_kutta) {
  double x = unit(in[I]), v = unit(in[I ^ 1]), h = 1.0 / n;
  auto force = [](double x, double v) { return 1.3 * (1 - x * x) * v - x; };
  for (int step = 0; step < n / 16; step++) {
    double a = force(x, v), b = force(x + h / 2 * v, v + h / 2 * a), c = force(x + h / 2 * (v + h / 2 * a), v + h / 2 * b);
    x += h * v + h * h / 6 * (a + b + c), v += h / 6 * (a + 2 * b + 3 * c);
  }
  out[I] = mix(x, v);
}
KERNEL(halves) {
  __half2 x = __floats2half2_rn(centred(in[I]), unit(in[I])), y = __floats2half2_rn(unit(in[I ^ 1]), 1.5f), sum = x;
  for (int step = 0; step < n / 128; step++) sum = sum * y + __hmul2(x, x) - __lowhigh2highlow(y);
  __half one = x.x * y.x + x.y;
  out[I] = mix(sum, h2exp(x), h2log(y), h2rsqrt(y), h2sqrt(y), x / y, h2sin(x), __hmax2(x, y), __half2(one, hrcp(one)));
}
KERNEL(brain_floats) {
  __nv_bfloat162 x = __floats2bfloat162_rn(centred(in[I]), unit(in[I])), y = __floats2bfloat162_rn(unit(in[I ^ 1]), 1.5f);
  out[I] = mix(x * y + x, __hfma2_relu(x, y, y), h2exp(x), x / y, h2rsqrt(y), float(x.x * y.x - x.y),
               float(__nv_fp8_e4m3(centred(in[I]))), float(__nv_fp8_e5m2(x.x)));
}

KERNEL(work_efficient_scan) {
  __shared__ unsigned sums[128];
  for (int at = T; at < 128; at += THREADS) sums[at] = in[blockIdx.x * 64 + at] % 1000;
  for (int step = 1; step < 128; step *= 2) {
    __syncthreads();
    if (int at = (T + 1) * 2 * step - 1; at < 128) sums[at] += sums[at - step];
  }
  for (int step = 32; step; step /= 2) {
    __syncthreads();
    if (int at = (T + 1) * 2 * step - 1; at + step < 128) sums[at + step] += sums[at];
  }
  __syncthreads();
  out[I] = sums[T + 32];
}
KERNEL(bitonic_sort) {
  extern __shared__ unsigned keys[];
  for (int at = T; at < 128; at += THREADS) keys[at] = in[blockIdx.x * 64 + at];
  for (int size = 2; size <= 128; size *= 2)
    for (int step = size / 2; step; step /= 2) {
      __syncthreads();
      int low = 2 * T - T % step;
      if (T < 64 && keys[low] > keys[low + step] == !(low & size)) {
        unsigned kept = keys[low];
        keys[low] = keys[low + step], keys[low + step] = kept;
      }
    }
  __syncthreads();
  out[I] = keys[T];
}
KERNEL(volatile_reduction) {
  __shared__ unsigned parts[THREADS];
  parts[T] = in[I];
  __syncthreads();
  if (T >= 32) return;
  volatile unsigned *own = parts + T;
  unsigned sum = own[0] + own[32] + own[64];
  for (int step = 16; step; step /= 2) *own = sum, __syncwarp(), sum += own[step], __syncwarp();
  if (T == 0) out[blockIdx.x] = sum;
}
KERNEL(shared_histogram) {
  __shared__ unsigned bins[256];
  for (int at = T; at < 256; at += THREADS) bins[at] = 0;
  __syncthreads();
  for (int byte = 0; byte < 4; byte++) atomicAdd(&bins[((const unsigned char *)in)[4 * I + byte]], 1);
  __syncthreads();
  for (int at = T; at < 256; at += THREADS) atomicAdd(&out[at], bins[at]);
}
KERNEL(library_blocks) {
  using Sort = cub::BlockRadixSort<unsigned, THREADS, 3>;
  using Scan = cub::BlockScan<unsigned, THREADS>;
  using Reduce = cub::BlockReduce<float, THREADS, cub::BLOCK_REDUCE_RAKING>;
  using Histogram = cub::BlockHistogram<unsigned char, THREADS, 3, THREADS>;
  __shared__ union { Sort::TempStorage sort; Scan::TempStorage scan; Reduce::TempStorage reduce; } room;
  __shared__ Histogram::TempStorage counting;
  __shared__ unsigned bins[THREADS];
  unsigned keys[3] = {in[I], in[I] * 7, in[I] >> 3};
  unsigned char samples[3] = {(unsigned char)(keys[0] % 96), (unsigned char)(keys[1] % 9), 5};
  Sort(room.sort).Sort(keys);
  __syncthreads();
  Scan(room.scan).ExclusiveSum(keys, keys);
  __syncthreads();
  float total = Reduce(room.reduce).Sum(unit(keys[1]), 77);
  Histogram(counting).Histogram(samples, bins);
  __syncthreads();
  out[I] = keys[2] + bins[T] + (T == 0 ? bits(total) : 0);
}
KERNEL(groups) {
  __shared__ unsigned copied[THREADS];
  auto block = cg::this_thread_block();
  auto tile = cg::tiled_partition<8>(block);
  auto warp = cg::tiled_partition<32>(block);
  cg::memcpy_async(block, copied, in + blockIdx.x * THREADS, sizeof copied);
  cg::wait(block);
  unsigned x = copied[THREADS - 1 - T];
  auto alike = cg::labeled_partition(warp, x % 3);
  x += cg::reduce(tile, x, cg::plus<unsigned>()) + cg::inclusive_scan(warp, x) + tile.shfl_down(x, 3);
  out[I] = x + cg::exclusive_scan(alike, x) + bits(cg::reduce(warp, unit(x), cg::plus<float>())) + tile.ballot(x & 1);
  cg::this_grid().sync();
  x = out[n - 1 - I];
  cg::this_grid().sync();
  out[I] ^= x * 3;
}
KERNEL(wide_integers) {
  unsigned long long a = in[I] * 0x9e3779b97f4a7c15ull, b = (a >> in[I ^ 1] % 63) | 1;
  unsigned __int128 product = (unsigned __int128)a * b + a;
  unsigned long long all = a / b ^ a % b ^ (long long)a / -(long long)b ^ a / 1000003 ^ product % (b + 2) ^ __umul64hi(a, a);
  all += __popcll(a) + __clzll(b) + __ffsll(a) + __brevll(b) + (unsigned long long)(double(a) / 7) + (long long)float(b >> 2);
  out[I] = all ^ all >> 32 ^ __vsadu4(a, b) ^ __vaddss2(a, b) ^ __vcmpgts4(a, b) ^ __dp4a(int(a), int(b), 3) ^ __hadd(int(a), int(b));
}
KERNEL(interpreter) {
  unsigned stack[8] = {in[I], I}, top = 1;
  for (unsigned code = in[I ^ 5]; code; code >>= 4) switch (unsigned &x = stack[top % 8]; code & 15) {
      case 0: stack[++top % 8] = x; break;
      case 1: x += stack[--top % 8]; break;
      case 2: x = __funnelshift_l(x, x, top); break;
      case 3: x = __byte_perm(x, code, 0x5140); break;
      case 4: x /= code; break;
      case 5: x = bits(float(x) * 0.37f); break;
      case 6: x = abs(int(x)) % 1009; break;
      case 7: top += 3;
      case 8: x ^= 0x5bd1e995; break;
      case 9: x = short(x) * (signed char)code; break;
      default: x = x * 33 + top;
    }
  out[I] = stack[top % 8] + stack[0];
}
__device__ void quicksort(int *items, int count) {
  if (count < 2) return;
  int below = 0;
  for (int at = 0; at < count; at++)
    if (int item = items[at]; item <= items[count - 1]) items[at] = items[below], items[below++] = item;
  quicksort(items, below - 1), quicksort(items + below, count - below);
}
KERNEL(recursive_sort) {
  int items[7];
  for (int at = 0; at < 7; at++) items[at] = in[(I + at * at) % n];
  quicksort(items, 7);
  out[I] = items[T % 7];
}
