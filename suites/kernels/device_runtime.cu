// The device heap, launches from device code, 128-bit atomics and dependent launches, on seeded random operands.
// Build: nvcc -arch=sm_90 -rdc=true device_runtime.cu    Run: a.out SEED    device_runtime.h100 has a GPU's output for 1.
#include <cstdio>
#include <cstdlib>

const int THREAD_COUNT = 96, WORD_COUNT = 8 * THREAD_COUNT;
struct Node { Node *next; unsigned value; };
__device__ Node *lists[THREAD_COUNT];
__device__ unsigned scale = 3;

__global__ void build_lists(unsigned *words) {
    for (unsigned count = words[threadIdx.x] % 5; count; count--) {
        Node *node = (Node *)malloc(sizeof(Node) + words[count] % 100);
        *node = {lists[threadIdx.x], words[threadIdx.x + count] + (unsigned)((size_t)node % 16)};
        lists[threadIdx.x] = node;
    }
}
__global__ void free_lists(unsigned *words) {
    for (Node *&node = lists[threadIdx.x], *next; node; node = next)
        words[threadIdx.x] = words[threadIdx.x] * 31 + node->value, next = node->next, free(node);
    words[THREAD_COUNT + threadIdx.x] = malloc(size_t(1) << 30) == nullptr;
}

__global__ void mix(unsigned *words, unsigned salt, int depth) {
    unsigned *word = words + blockIdx.x * blockDim.x + threadIdx.x;
    *word = *word * scale + salt;
    __syncthreads();
    if (depth && !threadIdx.x && !blockIdx.x) mix<<<2, 24, 0, cudaStreamTailLaunch>>>(words, salt + 1, depth - 1);
}
__global__ void launch_children(unsigned *words) {
    cudaStream_t first, second;
    cudaEvent_t event;
    unsigned *own = words + 48 * threadIdx.x, salt = *own;
    cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking), cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    mix<<<1, 48, 0, cudaStreamTailLaunch>>>(own, 7, 1);
    mix<<<3, 16, 0, first>>>(own, salt, salt % 4);
    cudaEventRecord(event, first), cudaStreamWaitEvent(second, event, 0);
    mix<<<1, 40, 0, second>>>(own, 11, 0);
    mix<<<1, 8, 0, cudaStreamFireAndForget>>>(words + 400 + 8 * threadIdx.x, salt, 0);
    cudaEventDestroy(event), cudaStreamDestroy(first), cudaStreamDestroy(second);
    words[500 + threadIdx.x] = cudaGetLastError();
}

struct alignas(16) Wide { unsigned words[4]; };
__global__ void exchange_wide(unsigned *words) {
    __shared__ Wide cells[THREAD_COUNT];
    Wide *global = (Wide *)words + 2 * threadIdx.x, *shared = cells + threadIdx.x, operand = global[1], expected = *shared = *global;
    // Half of the comparisons fail, each in one bit.
    expected.words[operand.words[0] % 4] ^= (operand.words[1] & 1) << operand.words[2] % 32;
    Wide old = atomicCAS(global, expected, operand), shared_old = atomicCAS(shared, expected, operand);
    old.words[3] += shared_old.words[1];
    Wide swapped = atomicExch(global + 1, atomicExch(shared, old));
    for (int index = 0; index < 4; index++) global[1].words[index] += swapped.words[3 - index] + 5 * shared->words[index];
}

__global__ void depend(unsigned *words) {
    cudaTriggerProgrammaticLaunchCompletion(), cudaGridDependencySynchronize();
    words[threadIdx.x] = words[threadIdx.x] * 5 + 1;
}

void print_hash(const char *name, unsigned *device_words) {
    unsigned words[WORD_COUNT], hash = 0;
    int status = cudaMemcpy(words, device_words, sizeof words, cudaMemcpyDefault);
    for (unsigned word : words) hash = (hash ^ word) * 16777619 + (hash >> 13);
    printf("%s: status %d, hash %08x\n", name, status, hash);
}

int main(int, char **arguments) {
    unsigned words[WORD_COUNT], *device_words, state = atoi(arguments[1]);
    for (unsigned &word : words) state = state * 1664525 + 1013904223, word = state ^ state >> 15;
    cudaMalloc(&device_words, sizeof words), cudaMemcpy(device_words, words, sizeof words, cudaMemcpyDefault);
    build_lists<<<1, THREAD_COUNT>>>(device_words), free_lists<<<1, THREAD_COUNT>>>(device_words);
    print_hash("heap", device_words);
    launch_children<<<1, 8>>>(device_words);
    print_hash("device launches", device_words);
    exchange_wide<<<1, THREAD_COUNT>>>(device_words);
    print_hash("128-bit atomics", device_words);
    cudaLaunchAttribute overlap = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {.gridDim = 1, .blockDim = THREAD_COUNT, .attrs = &overlap, .numAttrs = 1};
    for (int round = 0; round < 3; round++) cudaLaunchKernelEx(&config, depend, device_words);
    print_hash("dependent launches", device_words);
    cudaFree(device_words);
}
