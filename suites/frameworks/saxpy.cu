#include <cstdio>

__global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

int main() {
    float host[4] = {1, 2, 3, 4}, *x, *y;
    cudaMalloc(&x, sizeof host);
    cudaMalloc(&y, sizeof host);
    cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
    cudaMemcpy(y, x, sizeof host, cudaMemcpyDeviceToDevice);
    saxpy<<<1, 32>>>(4, 2.5f, x, y);
    cudaError_t status = cudaMemcpy(host, y, sizeof host, cudaMemcpyDeviceToHost);
    printf("%d %g %g\n", status, host[0], host[3]);
}
