// Runs the PTX in argv[1] on a second thread, which the main thread joins, and prints the statuses.
// `a` holds the address of 8 zeroed bytes, and `block` that of a new 64-byte block of the device heap.
// With argv[2], the main thread first sleeps for that many seconds, and then sets the bytes to 1.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CU(name, ...) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))(__VA_ARGS__)
enum { HEAP_LIMIT = 2, NON_BLOCKING = 1 };
static void *context, *module, *kernel, *stream, *memory;

static void *run_kernel(void *unused) {
    CU(cuCtxSetCurrent, context);
    CU(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&memory}, NULL);
    printf("synchronize: %d\n", CU(cuCtxSynchronize, 0));
    printf("set the heap limit: %d\n", CU(cuCtxSetLimit, HEAP_LIMIT, (size_t)1 << 25));
    return unused;
}

int main(int argc, char **argv) {
    char ptx[2000];
    pthread_t thread;
    snprintf(ptx, sizeof ptx, ".version 8.0\n.target sm_80\n.address_size 64\n"
        ".extern .func (.param .u64 r) malloc(.param .u64 size); .extern .func free(.param .u64 block);\n"
        ".visible .entry run(.param .u64 memory) { .reg .u64 a, block, d; .reg .u32 v; .reg .pred p;\n"
        "ld.param.u64 a, [memory]; mov.u64 d, 64; call (block), malloc, (d);\n%s\nret; }", argv[1]);
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxSetCurrent, context);
    CU(cuModuleLoadData, &module, ptx);
    CU(cuModuleGetFunction, &kernel, module, "run");
    CU(cuStreamCreate, &stream, NON_BLOCKING);
    CU(cuMemAlloc_v2, &memory, (size_t)8);
    CU(cuMemsetD8_v2, memory, 0, (size_t)8);
    CU(cuCtxSynchronize, 0);
    pthread_create(&thread, NULL, run_kernel, NULL);
    if (argc > 2) sleep(atoi(argv[2])), CU(cuStreamWriteValue32_v2, stream, memory, 1, 0);
    pthread_join(thread, NULL);
}
