// Runs five kernels, cuRAND and cuBLAS, and leaves the libraries' handles alive at exit. With the argument `kernel` the
// third kernel computes a NaN, and with `library` a cuBLAS call overflows.
#include <cstdio>
#include <cstring>

#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <curand.h>

constexpr int COUNT = 64;

namespace ops {
template <typename T> __global__ void scale(T *values, int *labels, T factor) {
    values[threadIdx.x] *= factor;
    labels[threadIdx.x] = -1;
}

__global__ void narrow(const float *input, __half *half_output, __nv_bfloat16 *brain_output, float offset) {
    half_output[threadIdx.x] = __float2half(input[threadIdx.x] + offset);
    brain_output[threadIdx.x] = __float2bfloat16(input[threadIdx.x] + offset);
}

__global__ void root(const __half *input, float *output, int negated_index) {
    float value = __half2float(input[threadIdx.x]);
    output[threadIdx.x] = sqrtf(threadIdx.x == negated_index ? -value : value);
}

__global__ void reverse(const float *input, float *output) {
    __shared__ float tile[COUNT];
    tile[threadIdx.x] = input[threadIdx.x];
    __syncthreads();
    output[threadIdx.x] = tile[COUNT - 1 - threadIdx.x];
}

__global__ void sum(const float *input, double *total) { atomicAdd(total, input[threadIdx.x]); }
} // namespace ops

template <typename T> T *allocate() {
    T *pointer;
    cudaMalloc(&pointer, COUNT * sizeof(T));
    cudaMemset(pointer, 0, COUNT * sizeof(T));
    return pointer;
}

int main(int argc, char **argv) {
    const char *bug = argc > 1 ? argv[1] : "";
    float *first = allocate<float>(), *second = allocate<float>();
    int *labels = allocate<int>();
    __half *halves = allocate<__half>();
    __nv_bfloat16 *brains = allocate<__nv_bfloat16>();
    double *total = allocate<double>(), result;

    curandGenerator_t generator;
    curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10);
    curandGenerateUniform(generator, second, COUNT);
    cublasHandle_t blas;
    cublasCreate(&blas);
    float alpha = strcmp(bug, "library") ? 1 : 3e38f, beta = 0;
    cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &alpha, second, 8, second, 8, &beta, first, 8);

    ops::scale<<<1, COUNT>>>(first, labels, 2.0f);
    ops::narrow<<<1, COUNT>>>(first, halves, brains, 1);
    ops::root<<<1, COUNT>>>(halves, second, strcmp(bug, "kernel") ? -1 : 37);
    ops::reverse<<<1, COUNT>>>(second, first);
    ops::sum<<<1, COUNT>>>(first, total);
    cudaError_t status = cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost);
    printf("%.2f\n", result);
    void *allocations[] = {first, second, labels, halves, brains, total};
    for (void *pointer : allocations) cudaFree(pointer);
    return status;
}
