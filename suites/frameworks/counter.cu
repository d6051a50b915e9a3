#include <cstdio>

__managed__ int counter = 5;

__global__ void count() { atomicAdd(&counter, 1); }

int main() {
    counter *= 2;
    count<<<2, 32>>>();
    cudaDeviceSynchronize();
    printf("%d\n", counter);
}
