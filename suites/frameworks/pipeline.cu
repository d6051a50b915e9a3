// Constants, globals, templates, a lambda, two streams, pinned and managed memory, and a graph.
#include <cstdio>
#include <cstdlib>

#define CHECK(call) \
    if (cudaError_t error = (call)) printf("%s: %s\n", #call, cudaGetErrorName(error)), exit(1)

struct Filter { float weights[3], bias; };
__constant__ Filter filter;
__device__ unsigned visits = 7;
namespace { __device__ long long totals[2]; }

template <typename T> __global__ void smooth(const T *in, T *out, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float sum = filter.bias;
    for (int tap = 0; tap < 3; tap++) sum += filter.weights[tap] * in[min(max(i + tap - 1, 0), count - 1)];
    out[i] = T(sum);
    atomicAdd(&visits, 1);
}

template <int Slot, typename T, typename Map> __global__ void reduce(const T *in, int count, Map map) {
    extern __shared__ long long partial[];
    partial[threadIdx.x] = 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x) partial[threadIdx.x] += map(in[i]);
    for (int half = blockDim.x / 2; __syncthreads(), half; half /= 2)
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    if (threadIdx.x == 0) totals[Slot] += partial[0];
}

template <int Slot, typename T> struct Lane {
    static const int count = 3000;
    T *host, *in, *out;
    cudaStream_t stream;

    Lane() {
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        CHECK(cudaMallocHost(&host, count * sizeof(T)));
        CHECK(cudaMallocAsync(&in, count * sizeof(T), stream));
        CHECK(cudaMallocManaged(&out, count * sizeof(T)));
        for (int i = 0; i < count; i++) host[i] = T(i * 37 % 101);
    }

    void enqueue() {
        CHECK(cudaMemcpyAsync(in, host, count * sizeof(T), cudaMemcpyHostToDevice, stream));
        smooth<<<(count + 127) / 128, 128, 0, stream>>>(in, out, count);
        reduce<Slot><<<1, 64, 64 * sizeof(long long), stream>>>(out, count, [] __device__(T x) { return (long long)(x * x); });
    }

    ~Lane() { cudaFreeAsync(in, stream), cudaFree(out), cudaFreeHost(host), cudaStreamDestroy(stream); }
};

int main() {
    cudaDeviceProp device;
    CHECK(cudaGetDeviceProperties(&device, 0));
    printf("sm_%d%d, warps of %d\n", device.major, device.minor, device.warpSize);
    CHECK(cudaMemcpyToSymbol(filter, &(const Filter &)Filter{{.25f, .5f, .25f}, 2}, sizeof(Filter)));
    CHECK(cudaDeviceSynchronize());

    Lane<0, float> floats;
    Lane<1, short> shorts;
    cudaEvent_t done;
    CHECK(cudaEventCreate(&done));
    floats.enqueue();
    CHECK(cudaEventRecord(done, floats.stream));
    CHECK(cudaStreamWaitEvent(shorts.stream, done));

    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(shorts.stream, cudaStreamCaptureModeGlobal));
    shorts.enqueue();
    CHECK(cudaStreamEndCapture(shorts.stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    for (int round = 0; round < 3; round++) CHECK(cudaGraphLaunch(executable, shorts.stream));
    CHECK(cudaDeviceSynchronize());

    unsigned visited;
    long long sums[2];
    CHECK(cudaMemcpyFromSymbol(&visited, visits, sizeof visited));
    CHECK(cudaMemcpyFromSymbol(sums, totals, sizeof sums));
    printf("%u visits, totals %lld and %lld, %g and %d\n", visited, sums[0], sums[1], floats.out[5], shorts.out[2999]);
    smooth<<<1, 2048>>>(floats.in, floats.out, 0);
    printf("too many threads: %s\n", cudaGetErrorName(cudaGetLastError()));
    cudaGraphExecDestroy(executable), cudaGraphDestroy(graph), cudaEventDestroy(done);
}
