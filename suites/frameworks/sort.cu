// A Thrust program. Thrust queries a kernel's attributes before it launches the kernel.
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

int main() {
    std::vector<int> numbers(20000);
    for (size_t i = 0; i < numbers.size(); i++) numbers[i] = i * 7919 % 10007;
    thrust::device_vector<int> device(numbers.begin(), numbers.end());
    thrust::sort(device.begin(), device.end());
    printf("median %d, sum %d\n", (int)device[10000], thrust::reduce(device.begin(), device.end()));
    thrust::inclusive_scan(device.begin(), device.end(), device.begin());
    printf("half the sum %d\n", (int)device[10000]);
}
