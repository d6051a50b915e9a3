// Kernels that use libcu++'s barriers, pipelines and copies, and cooperative groups' clusters. Each runs as 4 blocks
// of 128 threads on 4096 input words, in clusters of 2 blocks if its name says so, and writes one word per thread.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/ptx>
#include <cuda_awbarrier_primitives.h>
#include <cuda_pipeline.h>

#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;
using Barrier = cuda::barrier<cuda::thread_scope_block>;
#define THREAD_COUNT 128u
#define TILE_COUNT 8u
#define TILE_SIZE (4 * THREAD_COUNT)

#define KERNEL(name) extern "C" __global__ void name(const unsigned *input, unsigned *output, unsigned)
#define RESULT output[blockIdx.x * THREAD_COUNT + threadIdx.x]
#define SOURCE(tile_index) (input + (blockIdx.x * TILE_COUNT + (tile_index)) * THREAD_COUNT)
#define TILES(count) __shared__ alignas(128) unsigned tiles[count][THREAD_COUNT]
#define FOR_EACH_TILE _Pragma("unroll 1") for (unsigned index = 0; index < TILE_COUNT; index++)

__device__ unsigned accumulate(unsigned sum, const unsigned *tile) { return sum * 31 + tile[(threadIdx.x + 45) % THREAD_COUNT]; }

template <class Size> __device__ unsigned copy_with_barrier(const unsigned *input, Size size) {
    TILES(1);
    __shared__ Barrier barrier;
    if (threadIdx.x == 0) init(&barrier, THREAD_COUNT), ptx::fence_proxy_async();
    __syncthreads();
    unsigned sum = 0;
    FOR_EACH_TILE {
        cuda::memcpy_async(cg::this_thread_block(), tiles[0], SOURCE(index), size, barrier);
        barrier.arrive_and_wait();
        sum = accumulate(sum, tiles[0]);
        barrier.wait(barrier.arrive());
    }
    return sum;
}
KERNEL(barrier_word_copy) { RESULT = copy_with_barrier(input, TILE_SIZE); }
KERNEL(barrier_bulk_copy) { RESULT = copy_with_barrier(input, cuda::aligned_size_t<16>(TILE_SIZE)); }

KERNEL(barrier_producer_consumer) {
    TILES(2);
    __shared__ Barrier empty[2], full[2];
    if (threadIdx.x < 2) init(&empty[threadIdx.x], 96), init(&full[threadIdx.x], 1), ptx::fence_proxy_async();
    __syncthreads();
    unsigned sum = 0;
    FOR_EACH_TILE {
        unsigned stage = index % 2, parity = index / 2 % 2;
        if (threadIdx.x >= 32) {
            full[stage].wait_parity(parity);
            sum = accumulate(sum, tiles[stage]);
            (void)empty[stage].arrive();
        } else if (threadIdx.x == 0) {
            empty[stage].wait_parity(parity ^ 1);
            cuda::device::memcpy_async_tx(tiles[stage], SOURCE(index), cuda::aligned_size_t<16>(TILE_SIZE), full[stage]);
            (void)cuda::device::barrier_arrive_tx(full[stage], 1, TILE_SIZE);
        }
    }
    RESULT = sum;
}

KERNEL(barrier_drop) {
    TILES(1);
    __shared__ __mbarrier_t barrier;
    if (threadIdx.x == 0) __mbarrier_init(&barrier, THREAD_COUNT);
    __syncthreads();
    tiles[0][threadIdx.x] = SOURCE(0)[threadIdx.x];
    for (unsigned width = THREAD_COUNT / 2; width > 0; width /= 2) {
        if (threadIdx.x >= width) return (void)__mbarrier_arrive_and_drop(&barrier);
        __mbarrier_token_t token = __mbarrier_arrive(&barrier);
        while (!__mbarrier_test_wait(&barrier, token)) {}
        RESULT = tiles[0][threadIdx.x] += tiles[0][threadIdx.x + width];
    }
}

KERNEL(barrier_timeout) {
    __shared__ Barrier barrier;
    if (threadIdx.x == 0) init(&barrier, THREAD_COUNT + 1);
    __syncthreads();
    RESULT = 5 + barrier.try_wait_for(barrier.arrive(), cuda::std::chrono::milliseconds(20));
}

template <class Pipeline, class Copy> __device__ unsigned run_pipeline(Pipeline &pipeline, unsigned (*tiles)[THREAD_COUNT], Copy copy) {
    unsigned sum = 0, fetched = 0;
    FOR_EACH_TILE {
        _Pragma("unroll 1") for (; fetched < TILE_COUNT && fetched < index + 3; fetched++) {
            pipeline.producer_acquire();
            copy(tiles[fetched % 3], fetched);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        if (cuda::std::is_same_v<Pipeline, cuda::pipeline<cuda::thread_scope_thread>>) sum = sum * 31 + tiles[index % 3][threadIdx.x];
        else sum = accumulate(sum, tiles[index % 3]);
        pipeline.consumer_release();
    }
    return sum;
}
KERNEL(pipeline_thread) {
    TILES(3);
    auto pipeline = cuda::make_pipeline();
    RESULT = run_pipeline(pipeline, tiles, [&](unsigned *tile, unsigned index) { cuda::memcpy_async(tile + threadIdx.x, SOURCE(index) + threadIdx.x, 4, pipeline); });
}
KERNEL(pipeline_block) {
    TILES(3);
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 3> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    RESULT = run_pipeline(pipeline, tiles, [&](unsigned *tile, unsigned index) { cuda::memcpy_async(block, tile, SOURCE(index), cuda::aligned_size_t<16>(TILE_SIZE), pipeline); });
}

KERNEL(pipeline_partitioned) {
    TILES(2);
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    bool is_producer = threadIdx.x % 4 == 0;
    auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state, is_producer ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer);
    unsigned sum = 0;
    FOR_EACH_TILE {
        if (is_producer) {
            pipeline.producer_acquire();
            cuda::memcpy_async(tiles[index % 2] + threadIdx.x, SOURCE(index) + threadIdx.x, cuda::aligned_size_t<16>(16), pipeline);
            pipeline.producer_commit();
        } else {
            pipeline.consumer_wait();
            sum = accumulate(sum, tiles[index % 2]);
            pipeline.consumer_release();
        }
    }
    RESULT = sum;
}

KERNEL(pipeline_primitives) {
    TILES(2);
    unsigned sum = 0;
    FOR_EACH_TILE {
        __pipeline_memcpy_async(tiles[0] + threadIdx.x, SOURCE(index) + threadIdx.x, 4, 1);
        __pipeline_commit();
        cg::memcpy_async(cg::this_thread_block(), tiles[1], SOURCE(index), TILE_SIZE);
        cg::wait(cg::this_thread_block());
        sum = accumulate(accumulate(sum, tiles[0]), tiles[1]);
        __syncthreads();
    }
    RESULT = sum;
}

KERNEL(cluster_histogram) {
    TILES(1);
    auto cluster = cg::this_cluster();
    tiles[0][threadIdx.x] = 0;
    cluster.sync();
    FOR_EACH_TILE {
        unsigned value = SOURCE(index)[threadIdx.x];
        atomicAdd(cluster.map_shared_rank(&tiles[0][value % THREAD_COUNT], (value >> 8) % cluster.num_blocks()), value);
    }
    cluster.sync();
    RESULT = tiles[0][threadIdx.x] + cluster.thread_rank() + cluster.query_shared_rank(tiles);
}

KERNEL(cluster_exchange) {
    TILES(1);
    auto cluster = cg::this_cluster();
    unsigned sum = 0;
    FOR_EACH_TILE {
        tiles[0][threadIdx.x] = SOURCE(index)[threadIdx.x] ^ sum;
        cluster.sync();
        sum = accumulate(sum, cluster.map_shared_rank(tiles[0], cluster.block_rank() ^ 1));
        cluster.barrier_wait(cluster.barrier_arrive());
    }
    RESULT = sum;
}

KERNEL(cluster_multicast_pipeline) {
    TILES(2);
    __shared__ uint64_t empty[2], full[2];
    auto cluster = cg::this_cluster();
    if (threadIdx.x < 2) ptx::mbarrier_init(&empty[threadIdx.x], 2 * THREAD_COUNT), ptx::mbarrier_init(&full[threadIdx.x], 1), ptx::fence_proxy_async();
    cluster.sync();
    unsigned sum = 0, half = cluster.block_rank() * THREAD_COUNT / 2;
    FOR_EACH_TILE {
        unsigned stage = index % 2, parity = index / 2 % 2;
        if (threadIdx.x == 0) {
            while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, &empty[stage], parity ^ 1)) {}
            ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &full[stage], TILE_SIZE);
            ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tiles[stage] + half, SOURCE(index), TILE_SIZE / 2, &full[stage], uint16_t(3));
        }
        while (!ptx::mbarrier_try_wait_parity(&full[stage], parity)) {}
        sum = accumulate(sum, tiles[stage]);
        for (unsigned rank = 0; rank < 2; rank++) ptx::mbarrier_arrive(ptx::sem_release, ptx::scope_cluster, ptx::space_cluster, cluster.map_shared_rank(&empty[stage], rank));
    }
    cluster.sync();
    RESULT = sum;
}
