#include <cstdio>
#include <vector>

__global__ void add(const float *a, const float *b, float *sum, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) sum[i] = a[i] + b[i];
}

int main() {
    const int count = 50000, size = count * sizeof(float);
    std::vector<float> a(count), b(count), sum(count);
    for (int i = 0; i < count; i++) a[i] = i / 3.f, b[i] = 1.f / (i + 1);
    float *device[3];
    for (float *&buffer : device) cudaMalloc(&buffer, size);
    cudaMemcpy(device[0], a.data(), size, cudaMemcpyHostToDevice);
    cudaMemcpy(device[1], b.data(), size, cudaMemcpyHostToDevice);
    add<<<(count + 255) / 256, 256>>>(device[0], device[1], device[2], count);
    cudaMemcpy(sum.data(), device[2], size, cudaMemcpyDeviceToHost);
    for (float *buffer : device) cudaFree(buffer);
    int right = 0;
    for (int i = 0; i < count; i++) right += sum[i] == a[i] + b[i];
    printf("%d of %d sums are right: %s\n", right, count, cudaGetErrorString(cudaGetLastError()));
    return right != count;
}
