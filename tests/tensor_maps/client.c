// Runs one job per argument. A job copies a box between two new tensors with one of the kernels in argv[1], and prints the
// destination. Its fields are: kernel, first source value, source size, box, source offset, L2 promotion, and launch count.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *cuda, *module;
#define CALL(name, ...) do { if (((int (*)())dlsym(cuda, #name))(__VA_ARGS__)) exit(1); } while (0)
#define COPY(destination, source, size) CALL(cuMemcpyAsync, destination, source, (size_t)(size), NULL)

static void run_job(const char *job) {
    struct { _Alignas(64) char header[64], maps[2][128]; } fields = {"header"};
    char name[16], *source, *destination, *device_maps;
    uint32_t first, box, offset, promotion, launch_count, values[16], one = 1;
    uint64_t size, destination_size = 16, stride = 0;
    sscanf(job, "%15s %u %lu %u %u %u %u", name, &first, &size, &box, &offset, &promotion, &launch_count);
    for (int i = 0; i < 16; i++) values[i] = first + i;
    CALL(cuMemAlloc_v2, &source, sizeof values);
    CALL(cuMemAlloc_v2, &destination, sizeof values);
    COPY(source, values, sizeof values);
    CALL(cuMemsetD32Async, destination, 99, (size_t)16, NULL);
    CALL(cuTensorMapEncodeTiled, fields.maps[0], 2, 1, source + offset, &size, &stride, &box, &one, 0, 0, promotion, 0);
    CALL(cuTensorMapEncodeTiled, fields.maps[1], 2, 1, source, &destination_size, &stride, &box, &one, 0, 0, 0, 0);
    CALL(cuTensorMapReplaceAddress, fields.maps[1], destination);

    void *kernel, *argument = name[0] == 's' ? (void *)&fields : name[0] == 'p' ? (void *)fields.maps : &device_maps;
    if (name[0] == 'c') CALL(cuModuleGetGlobal_v2, &device_maps, &size, module, "constant_maps");
    if (name[0] == 'g') CALL(cuMemAlloc_v2, &device_maps, sizeof fields.maps);
    if (argument == &device_maps) COPY(device_maps, fields.maps, sizeof fields.maps);
    CALL(cuModuleGetFunction, &kernel, module, name);
    while (launch_count--) CALL(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, &argument, NULL);
    COPY(values, destination, sizeof values);
    for (int i = 0; i < 9; i++) printf("%u%c", values[i], i < 8 ? ' ' : '\n');
}

int main(int argc, char **argv) {
    void *context;
    cuda = dlopen("libcuda.so.1", RTLD_NOW);
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);
    CALL(cuModuleLoadData, &module, argv[1]);
    for (int i = 2; i < argc; i++) run_job(argv[i]);
}
