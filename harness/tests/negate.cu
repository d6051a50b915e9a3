// nvcc -cubin -arch=sm_90 -o negate.cubin negate.cu
extern "C" __global__ void negate(unsigned n, float *data) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] = -data[i];
}
