// Whole kernels on tensor cores. Each is launched as 1024 blocks of 256 threads, of which it uses the first few.
// `input` holds 2^18 random words: two 512x512 matrices of 16-bit values, A and the transpose of B.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
#include <stdint.h>

#include <type_traits>

using namespace nvcuda;

#define KERNEL(name) extern "C" __global__ void name(const uint4 *input, float *output, uint32_t)
constexpr int SIZE = 512, ROW_CHUNKS = SIZE / 8, B_START = SIZE * ROW_CHUNKS;

// Clears the top exponent bit of each 16-bit value, so that it is finite and below 2.
__device__ uint4 load_chunk(const uint4 *input, int index) {
    uint4 chunk = input[index];
    return {chunk.x & 0xbfffbfff, chunk.y & 0xbfffbfff, chunk.z & 0xbfffbfff, chunk.w & 0xbfffbfff};
}

// Copies `row_count` rows of 128 bytes to `tile`, with the 128-byte swizzle.
__device__ void load_tile(uint4 *tile, const uint4 *source, int row_count) {
    for (int index = threadIdx.x; index < row_count * 8; index += 256)
        tile[index ^ index / 8 % 8] = load_chunk(source, index / 8 * ROW_CHUNKS + index % 8);
}

__device__ uint32_t get_chunk_address(const uint4 *tile, int row, int chunk) {
    return __cvta_generic_to_shared(tile + row * 8 + (chunk ^ row % 8));
}

// Loads 16 rows of 32 bytes, as an A fragment or as two B fragments.
__device__ uint4 load_matrices(const uint4 *tile, int row, int chunk) {
    uint4 fragment;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3},[%4];"
                 : "=r"(fragment.x), "=r"(fragment.y), "=r"(fragment.z), "=r"(fragment.w)
                 : "r"(get_chunk_address(tile, row + threadIdx.x % 16, chunk + threadIdx.x % 32 / 16)) : "memory");
    return fragment;
}

#define MMA(form, constraint)                                                                 \
    asm volatile("mma.sync.aligned." form " {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};" \
                 : constraint(d[0]), constraint(d[1]), constraint(d[2]), constraint(d[3])     \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))

__device__ void accumulate(float *d, uint4 a, uint32_t b0, uint32_t b1) { MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f"); }
__device__ void accumulate(int *d, uint4 a, uint32_t b0, uint32_t b1) { MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r"); }

// Stores the 16x8 fragment `d` at (`row`, `column`).
template <class T> __device__ void store_fragment(float *output, const T *d, int row, int column) {
    for (int index = 0; index < 4; index++)
        output[(row + threadIdx.x % 32 / 4 + index / 2 * 8) * SIZE + column + threadIdx.x % 4 * 2 + index % 2] = d[index];
}

// A block computes 128x64 results, and a warp computes 32x32.
template <class T> __device__ void multiply_with_mma(const uint4 *input, float *output) {
    __shared__ uint4 a_tile[128 * 8], b_tile[64 * 8];
    if (blockIdx.x >= 32) return;
    int row = blockIdx.x / 8 * 128, column = blockIdx.x % 8 * 64, warp_row = threadIdx.x / 64 * 32, warp_column = threadIdx.x & 32;
    T d[2][4][4] = {};
    for (int start = 0; start < ROW_CHUNKS; start += 8) {
        load_tile(a_tile, input + row * ROW_CHUNKS + start, 128);
        load_tile(b_tile, input + B_START + column * ROW_CHUNKS + start, 64);
        __syncthreads();
        for (int chunk = 0; chunk < 8; chunk += 2) {
            uint4 a[2], b[2];
            for (int i = 0; i < 2; i++) {
                a[i] = load_matrices(a_tile, warp_row + 16 * i, chunk);
                b[i] = load_matrices(b_tile, warp_column + 16 * i, chunk);
            }
            for (int i = 0; i < 4; i++) {
                accumulate(d[i / 2][i % 2 * 2], a[i / 2], b[i % 2].x, b[i % 2].z);
                accumulate(d[i / 2][i % 2 * 2 + 1], a[i / 2], b[i % 2].y, b[i % 2].w);
            }
        }
        __syncthreads();
    }
    for (int i = 0; i < 8; i++) store_fragment(output, d[i / 4][i % 4], row + warp_row + i / 4 * 16, column + warp_column + i % 4 * 8);
}

KERNEL(matmul_mma_f16) { multiply_with_mma<float>(input, output); }
KERNEL(matmul_mma_s8) { multiply_with_mma<int>(input, output); }

// A block computes 64x64 results.
template <class T, class Accumulator, class BLayout, int M, int N>
__device__ void multiply_with_wmma(const uint4 *input, float *output) {
    __shared__ __align__(32) uint4 tiles[2][64 * 8];
    if (blockIdx.x >= 64) return;
    constexpr bool IS_B_ROW_MAJOR = std::is_same<BLayout, wmma::row_major>::value;
    int row = blockIdx.x / 8 * 64, column = blockIdx.x % 8 * 64;
    wmma::fragment<wmma::matrix_a, M, N, 16, T, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, M, N, 16, T, BLayout> b;
    wmma::fragment<wmma::accumulator, M, N, 16, Accumulator> d[2];
    int warp_rows[2], warp_columns[2];
    for (int i = 0; i < 2; i++) {
        int tile = threadIdx.x / 32 * 2 + i;
        warp_rows[i] = tile / (64 / N) * M, warp_columns[i] = tile % (64 / N) * N;
        wmma::fill_fragment(d[i], Accumulator(0.125f));
    }
    for (int start = 0; start < ROW_CHUNKS; start += 8) {
        for (int index = threadIdx.x; index < 1024; index += 256)
            tiles[index / 512][index % 512] = load_chunk(input, (index < 512 ? row : SIZE + column - 64) * ROW_CHUNKS + index / 8 * ROW_CHUNKS + start + index % 8);
        __syncthreads();
        for (int k = 0; k < 64; k += 16)
            for (int i = 0; i < 2; i++) {
                wmma::load_matrix_sync(a, (T *)tiles[0] + warp_rows[i] * 64 + k, 64);
                wmma::load_matrix_sync(b, (T *)tiles[1] + (IS_B_ROW_MAJOR ? k * 64 + warp_columns[i] : warp_columns[i] * 64 + k), 64);
                wmma::mma_sync(d[i], a, b, d[i]);
            }
        __syncthreads();
    }
    for (int i = 0; i < 2; i++) {
        // The sign depends on which thread and register hold the element.
        for (int index = 0; index < d[i].num_elements; index++)
            if ((threadIdx.x + index) % 3 == 0) d[i].x[index] = -d[i].x[index];
        Accumulator *tile = (Accumulator *)output + (column + warp_columns[i]) * SIZE + row + warp_rows[i];
        wmma::store_matrix_sync(tile, d[i], SIZE, wmma::mem_col_major);
    }
}

KERNEL(matmul_wmma_f16) { multiply_with_wmma<half, float, wmma::col_major, 16, 16>(input, output); }
KERNEL(matmul_wmma_f16_sums) { multiply_with_wmma<half, half, wmma::row_major, 32, 8>(input, output); }
KERNEL(matmul_wmma_bf16) { multiply_with_wmma<nv_bfloat16, float, wmma::row_major, 8, 32>(input, output); }

__device__ uint64_t make_descriptor(const uint4 *tile) {
    return 1ull << 62 | 64ull << 32 | 1 << 16 | __cvta_generic_to_shared(tile) >> 4 & 0x3fff;
}

#define FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define ACCUMULATORS FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)

// A block computes 128x64 results. The tiles are double-buffered, with one group of products in flight.
KERNEL(matmul_wgmma_f16) {
    __shared__ __align__(1024) uint4 tiles[2][192 * 8];
    if (blockIdx.x >= 32) return;
    int row = blockIdx.x / 8 * 128, column = blockIdx.x % 8 * 64;
    float d[32] = {};
    for (int step = 0; step < 8; step++) {
        uint4 *a_tile = tiles[step % 2], *b_tile = a_tile + 128 * 8;
        load_tile(a_tile, input + row * ROW_CHUNKS + step * 8, 128);
        load_tile(b_tile, input + B_START + column * ROW_CHUNKS + step * 8, 64);
        asm volatile("fence.proxy.async;" ::: "memory");
        __syncthreads();
        asm volatile("wgmma.fence.sync.aligned;" : ACCUMULATORS);
        for (int chunk = 0; chunk < 8; chunk += 2)
            asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
                         "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31},%32,%33,1,1,1,0,0;"
                         : ACCUMULATORS
                         : "l"(make_descriptor(a_tile + threadIdx.x / 128 * 512 + chunk)), "l"(make_descriptor(b_tile + chunk)));
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
        __syncthreads();
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : ACCUMULATORS);
    for (int i = 0; i < 8; i++) store_fragment(output, d + 4 * i, row + threadIdx.x / 32 * 16, column + 8 * i);
}

__device__ uint32_t pack_halves(const float *values) {
    half2 pair = __floats2half2_rn(values[0], values[1]);
    return *(uint32_t *)&pair;
}

// Causal attention with an online softmax, over 512 positions and a head of 64 values.
KERNEL(attention_mma_f16) {
    __shared__ uint4 queries[128 * 8], keys[16 * 8], values[16 * 8];
    if (blockIdx.x >= 4) return;
    int lane = threadIdx.x % 32, warp_row = threadIdx.x / 32 * 16, row = blockIdx.x * 128 + warp_row;
    float d[8][4] = {}, maxima[2] = {-1e30f, -1e30f}, totals[2] = {};
    load_tile(queries, input + blockIdx.x * 128 * ROW_CHUNKS, 128);
    for (int start = 0; start < (blockIdx.x + 1) * 128; start += 16) {
        __syncthreads();
        load_tile(keys, input + start * ROW_CHUNKS + 8, 16);
        load_tile(values, input + start * ROW_CHUNKS + 16, 16);
        __syncthreads();
        if (start > row) continue;
        float scores[8] = {};
        for (int chunk = 0; chunk < 8; chunk += 2) {
            uint4 a = load_matrices(queries, warp_row, chunk), b = load_matrices(keys, 0, chunk);
            accumulate(scores, a, b.x, b.z);
            accumulate(scores + 4, a, b.y, b.w);
        }
        for (int i = 0; i < 8; i++)
            if (start + i / 4 * 8 + lane % 4 * 2 + i % 2 > row + lane / 4 + i / 2 % 2 * 8) scores[i] = -INFINITY;
        for (int half_index = 0; half_index < 2; half_index++) {
            float *s = scores + 2 * half_index, maximum = fmaxf(fmaxf(fmaxf(s[0], s[1]), fmaxf(s[4], s[5])), maxima[half_index]);
            for (int distance = 1; distance < 4; distance *= 2) maximum = fmaxf(maximum, __shfl_xor_sync(~0u, maximum, distance));
            float scale = exp2f(maxima[half_index] - maximum), sum = 0;
            for (int i = 0; i < 4; i++) sum += s[i / 2 * 4 + i % 2] = exp2f(s[i / 2 * 4 + i % 2] - maximum);
            maxima[half_index] = maximum, totals[half_index] = totals[half_index] * scale + sum;
            for (int i = 0; i < 16; i++) d[i / 2][2 * half_index + i % 2] *= scale;
        }
        uint4 a = {pack_halves(scores), pack_halves(scores + 2), pack_halves(scores + 4), pack_halves(scores + 6)};
        for (int i = 0; i < 8; i++) {
            uint32_t b0, b1;
            asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1},[%2];"
                         : "=r"(b0), "=r"(b1) : "r"(get_chunk_address(values, lane, i)) : "memory");
            accumulate(d[i], a, b0, b1);
        }
    }
    for (int i = 0; i < 4; i++) totals[i / 2] += __shfl_xor_sync(~0u, totals[i / 2], 1 + i % 2);
    for (int i = 0; i < 8; i++) {
        for (int index = 0; index < 4; index++) d[i][index] /= totals[index / 2];
        store_fragment(output, d[i], row, 8 * i);
    }
}
