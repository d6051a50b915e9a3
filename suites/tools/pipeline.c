// Two threads process batches with an upload, two kernels and a download, using one stream for each stage.
// The program also makes the queries and events that a safe wrapper would. Build: cc -O2 pipeline.c -ldl -lpthread
// Usage: pipeline BATCHES [racy]. A batch is 40 calls. With `racy_batch`, the middle batch lacks a wait.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREAD_COUNT = 2, WORD_COUNT = 128 };
static const size_t BUFFER_SIZE = WORD_COUNT * 4;
static void *cuda, *context, *scale, *bias;
static long batch_count, racy_batch = -1;

#define KERNEL(name, operation) \
    ".visible .entry " name "(.param .u64 to, .param .u64 from, .param .f32 k) {\n" \
    ".reg .b32 %r; .reg .f32 %f<2>; .reg .b64 %d<3>;\n" \
    "ld.param.u64 %d0,[to]; ld.param.u64 %d1,[from]; ld.param.f32 %f0,[k];\n" \
    "mov.u32 %r,%tid.x; mul.wide.u32 %d2,%r,4; add.s64 %d0,%d0,%d2; add.s64 %d1,%d1,%d2;\n" \
    "ld.global.f32 %f1,[%d1]; " operation ".rn.f32 %f1,%f1,%f0; st.global.f32 [%d0],%f1; ret;\n}\n"
static const char PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n" KERNEL("scale", "mul") KERNEL("add_bias", "add");

#define CALL(name, ...) ({ \
    static __thread int (*function)(); \
    if (!function) function = dlsym(cuda, #name); \
    if (function(__VA_ARGS__)) fputs(#name " failed\n", stderr), exit(1); \
})
#define CU(...) (CALL(cuCtxGetCurrent, &(void *){0}), CALL(__VA_ARGS__))

static void add_dependency(void *first, void *second) {
    void *event;
    CU(cuEventCreate, &event, 2), CU(cuEventRecord, event, first);
    CU(cuStreamWaitEvent, second, event, 0), CU(cuEventDestroy_v2, event);
}

static void launch_kernel(void *kernel, void *stream, uint64_t to, uint64_t from, float k) {
    CU(cuLaunchKernel, kernel, 1, 1, 1, WORD_COUNT, 1, 1, 0, stream, (void *[]){&to, &from, &k}, NULL);
}

static void *process_batches(void *thread_index) {
    void *upload, *compute, *download;
    float words[WORD_COUNT];
    CALL(cuCtxSetCurrent, context);
    CU(cuStreamCreate, &upload, 1), CU(cuStreamCreate, &compute, 1), CU(cuStreamCreate, &download, 1);
    for (long batch = (long)thread_index; batch < batch_count; batch += THREAD_COUNT) {
        uint64_t input, middle, output;
        for (int i = 0; i < WORD_COUNT; i++) words[i] = batch + i / 8.0f;
        CU(cuMemAllocAsync, &input, BUFFER_SIZE, upload), CU(cuMemcpyHtoDAsync_v2, input, words, BUFFER_SIZE, upload);
        add_dependency(upload, compute);
        CU(cuMemAllocAsync, &middle, BUFFER_SIZE, compute), launch_kernel(scale, compute, middle, input, 0.5f);
        CU(cuMemFreeAsync, input, compute), CU(cuMemAllocAsync, &output, BUFFER_SIZE, compute);
        launch_kernel(bias, compute, output, middle, 1), CU(cuMemFreeAsync, middle, compute);
        if (batch != racy_batch) add_dependency(compute, download);
        CU(cuMemcpyDtoHAsync_v2, words, output, (size_t)32, download);
        CU(cuMemFreeAsync, output, download), CU(cuStreamSynchronize, download), CU(cuStreamQuery, download);
    }
    CU(cuStreamSynchronize, compute);
    CU(cuStreamDestroy_v2, upload), CU(cuStreamDestroy_v2, compute), CU(cuStreamDestroy_v2, download);
    return NULL;
}

int main(int argc, char **argv) {
    void *module;
    pthread_t second_thread;
    if (argc < 2 || !(cuda = dlopen("libcuda.so.1", RTLD_NOW))) return 2;
    batch_count = atol(argv[1]), racy_batch = argc > 2 ? batch_count / 2 : -1;
    CALL(cuInit, 0), CALL(cuDevicePrimaryCtxRetain, &context, 0), CALL(cuCtxSetCurrent, context);
    CU(cuModuleLoadData, &module, PTX);
    CU(cuModuleGetFunction, &scale, module, "scale"), CU(cuModuleGetFunction, &bias, module, "add_bias");
    pthread_create(&second_thread, NULL, process_batches, (void *)1), process_batches(0), pthread_join(second_thread, NULL);
    CU(cuModuleUnload, module), CALL(cuDevicePrimaryCtxRelease_v2, 0);
}
