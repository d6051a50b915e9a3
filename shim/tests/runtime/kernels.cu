// The probe's device code. Rebuild with: nvcc -fatbin -gencode arch=compute_75,code=compute_75 kernels.cu
extern "C" {
__constant__ int factors[4] = {1, 2, 3, 4};
__device__ int launches = 100;

__global__ void scale(int *data, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) data[i] *= factors[i % 4];
    if (i == 0) launches++;
}

__global__ void __launch_bounds__(128) shape(int *out) {
    extern __shared__ int scratch[];
    __shared__ int sizes[6];
    if (blockIdx.x + blockIdx.y + blockIdx.z) return;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    if (thread == 0) {
        sizes[0] = gridDim.x, sizes[1] = gridDim.y, sizes[2] = gridDim.z;
        sizes[3] = blockDim.x, sizes[4] = blockDim.y, sizes[5] = blockDim.z;
        scratch[0] = 10;
    }
    __syncthreads();
    if (thread < 6) out[thread] = sizes[thread] * scratch[0];
}

__global__ void nothing() {}
__global__ void trap() { __trap(); }
}
