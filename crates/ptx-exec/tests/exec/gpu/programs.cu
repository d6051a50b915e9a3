// Kernels whose results do not depend on scheduling. Each runs as 4 blocks of 96 threads.
#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out, unsigned n)
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define FUNCTION __device__ __noinline__
extern "C" __device__ int printf(const char *, ...);

FUNCTION unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
FUNCTION unsigned odd(unsigned n, unsigned *trail);
FUNCTION unsigned even(unsigned n, unsigned *trail) {
  unsigned own = *trail * 3 + n;
  return n ? odd(n - 1, &own) ^ own : *trail;
}
FUNCTION unsigned odd(unsigned n, unsigned *trail) { return *trail += n, n ? even(n - 1, trail) + 1 : 7; }
KERNEL(recursion) {
  unsigned trail = in[INDEX];
  out[INDEX] = fibonacci(in[INDEX] % 8) + even(in[INDEX] >> 30, &trail);
}

FUNCTION unsigned twice(unsigned x) { return 2 * x; }
FUNCTION unsigned square(unsigned x) { return x * x; }
__device__ unsigned (*operations[3])(unsigned) = {twice, square, fibonacci};
KERNEL(function_pointers) { out[INDEX] = operations[in[INDEX] % 3](in[INDEX] >> 29); }

struct Shape { __device__ virtual unsigned area(unsigned x) const { return x + 1; } };
struct Box : Shape { unsigned side; __device__ unsigned area(unsigned x) const override { return x * side; } };
FUNCTION unsigned measure(const Shape *shape, unsigned x) { return shape->area(x); }
KERNEL(virtual_calls) {
  Shape plain;
  Box box;
  box.side = threadIdx.x;
  out[INDEX] = measure(in[INDEX] & 1 ? &plain : &box, in[INDEX]);
}

struct Mixed { signed char tiny; double real; short small[3]; };
FUNCTION Mixed advance(Mixed m, int by) { return m.tiny += by, m.real *= m.tiny, m.small[by % 3] = -by, m; }
KERNEL(structs_by_value) {
  Mixed m = advance(advance({(signed char)in[INDEX], 1.5, {1, 2, 3}}, threadIdx.x), in[INDEX] >> 24);
  out[INDEX] = m.tiny + (int)m.real + m.small[0] * 5 + m.small[1] * 7 + m.small[2];
}

__constant__ unsigned primes[5] = {2, 3, 5, 7, 11};
__device__ unsigned weights[4] = {9, 8, 7, 6};
__device__ const unsigned *last_weight = &weights[3];
FUNCTION unsigned follow(const unsigned *pointer) { return *pointer + 16 * __isShared(pointer) + 32 * __isLocal(pointer); }
KERNEL(generic_pointers) {
  extern __shared__ unsigned dynamic[];
  __shared__ unsigned fixed[96];
  unsigned local[4] = {1, in[INDEX], 3, n}, x = in[INDEX];
  fixed[threadIdx.x] = x, dynamic[threadIdx.x] = ~x;
  __syncthreads();
  const unsigned *choices[] = {&local[x >> 30], &fixed[x % 96], &dynamic[x % 95], &primes[x % 5], last_weight, &in[x % n]};
  out[INDEX] = follow(choices[threadIdx.x % 6]) + primes[x >> 30];
}

KERNEL(local_sort) {
  unsigned char items[12];
  for (int i = 0; i < 12; i++) {
    int at = i;
    unsigned char item = in[(INDEX + i) % n];
    for (; at > 0 && items[at - 1] > item; at--) items[at] = items[at - 1];
    items[at] = item;
  }
  for (int i = 0; i < 12; i++) out[INDEX] = out[INDEX] * 31 + items[i];
}

KERNEL(tangled_loops) {
  unsigned x = in[INDEX], sum = 0;
  if (x & 1) goto middle;
  for (; x > 9; x /= 3) {
    switch (x % 7) {
      case 0: continue;
      case 1: sum += 5;
      case 2: sum ^= x; break;
      case 3: if (x % 11 == 0) return; break;
      case 5: sum *= 3; break;
      default: sum--;
    }
  middle:
    sum += x >> 3;
  }
  out[INDEX] = sum;
}

KERNEL(shuffles_across_branches) {
  unsigned x = in[INDEX];
  if (x & 1) x = __shfl_xor_sync(~0u, x * 3, 1) + 1;
  else x = __shfl_xor_sync(~0u, x / 5, 2) * 7;
  unsigned members = __ballot_sync(~0u, x & 4);
  if (x & 4) x += __reduce_add_sync(members, x) + __match_any_sync(members, x & 3);
  x += __shfl_down_sync(threadIdx.x & 16 ? 0xffff0000 : 0xffff, x, 3, 16);
  if (threadIdx.x % 32 > 20) return;
  out[INDEX] = x + __ballot_sync(~0u, x & 8);
}

KERNEL(barrier_votes) {
  if (threadIdx.x >= 64) return;
  out[INDEX] = __syncthreads_count(in[INDEX] & 1) * 4 + __syncthreads_and(in[INDEX]) * 2 + __syncthreads_or(!in[INDEX]);
}

KERNEL(producer_and_consumer) {
  __shared__ unsigned box[32];
  unsigned lane = threadIdx.x % 32;
  for (int round = 0; round < 3 && threadIdx.x < 64; round++) {
    if (threadIdx.x >= 32) {
      box[lane] = in[INDEX] + round;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[INDEX] += box[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

KERNEL(spin_lock) {
  while (atomicCAS(&out[0], 0, 1)) {}
  __threadfence();
  *(volatile unsigned *)&out[1] += in[INDEX];
  __threadfence();
  atomicExch(&out[0], 0);
}

KERNEL(waits_for_a_later_block) {
  volatile unsigned *flags = out;
  if (threadIdx.x) return;
  if (blockIdx.x + 1 < gridDim.x) while (!flags[blockIdx.x + 1]) {}
  flags[blockIdx.x] = flags[blockIdx.x + 1] * 3 + 1;
}

KERNEL(asynchronous_copies) {
  __shared__ uint4 tile[96];
  unsigned to = __cvta_generic_to_shared(&tile[threadIdx.x]);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(in + threadIdx.x * 4), "r"(blockIdx.x * 4 + 4));
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
  uint4 v = tile[95 - threadIdx.x];
  out[INDEX] = v.x + 3 * v.y + 5 * v.z + 7 * v.w;
}

KERNEL(fused_polynomial) {
  float x = in[INDEX] * 0x1p-31f, y = in[n - 1 - INDEX] * 0x1p-33f, sum = x * y - y * y;
  for (unsigned i = 0; i < in[INDEX] % 5; i++) sum = sum * x - (y * i + x * x);
  double wide = (double)sum * y - x / 3.0 * sum;
  out[INDEX] = __float_as_uint(sum) ^ __double2loint(wide);
}

KERNEL(printing) {
  if (INDEX) return;
  out[0] = printf("%d|%5u|%-5x|%#X|%05d|%+d|% d|%.3d|%#o|%c|%%|%hd\n", -1, 2, 255, 255, -42, 3, 4, 5, 8, 'z', 70000);
  out[1] = printf("%lld|%lu|%llx|%p|%p|%s|%8s|%-8.2s|%*d\n", -1ll << 40, ~0ul, 1ull << 60, (void *)0x1234, (void *)0, "a", "bc", "def", 4, 7);
  const double reals[] = {0.0, -2.5, 1e-5, 123456789.125, 1e100, 0.1, 99999.95, __longlong_as_double(0x7ffll << 52)};
  for (double x : reals) printf("%f|%.0f|%e|%.2E|%g|%#g|%G|%010.3f|%-9.1f|%a|%.1a\n", x, x, x, x, x, x, x, x, x, x, x);
  out[2] = printf("plain\n");
}
