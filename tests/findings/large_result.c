// Downloads 12 MiB that a kernel has written and that do not compress, and a small result.  Usage: large_result PTX
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

#define CU(name, ...) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))(__VA_ARGS__)

static void compute_and_download(void *kernel, size_t size) {
    uint16_t *host = malloc(size);
    uint64_t buffer, zero = 0;
    for (size_t index = 0; index < size / 2; index++) host[index] = rand();
    CU(cuMemAlloc_v2, &buffer, size), CU(cuMemcpyAsync, buffer, host, size, NULL);
    CU(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&buffer, &buffer, &zero, &zero}, NULL);
    CU(cuMemcpyAsync, host, buffer, size, NULL);
}

int main(int argc, char **argv) {
    void *context, *module, *kernel;
    CU(cuInit, 0), CU(cuDevicePrimaryCtxRetain, &context, 0), CU(cuCtxSetCurrent, context);
    CU(cuModuleLoadData, &module, argv[1]), CU(cuModuleGetFunction, &kernel, module, "mix");
    compute_and_download(kernel, 8 << 10);
    compute_and_download(kernel, 12 << 20);
}
