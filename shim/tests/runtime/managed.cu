// Built as kernels.cu is.
extern "C" {
__managed__ int total = 5;

__global__ void add_to_total(int amount) { total += amount; }
}
