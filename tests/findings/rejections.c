// Makes calls that the driver or a library rejects.  Usage: rejections CASE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void *handle;
#define CALL(library, name, ...) ((int (*)())dlsym(dlopen(library, RTLD_NOW), #name))(__VA_ARGS__)
#define CU(...) CALL("libcuda.so.1", __VA_ARGS__)
#define RUNTIME(...) CALL("libcudart.so.13", __VA_ARGS__)
#define BLAS(...) CALL("libcublas.so.13", __VA_ARGS__)
#define LT(...) CALL("libcublasLt.so.13", __VA_ARGS__)
#define RAND(...) CALL("libcurand.so.10", __VA_ARGS__)
#define NVRTC(...) CALL("libnvrtc.so.13", __VA_ARGS__)

#define SCALE "_ZN3ops5scaleIfLi4EEEvPT_i"
#define KERNEL(name, bounds) ".visible .entry " name "(.param .u64 data, .param .u32 value) " bounds " {\n" \
    ".reg .u64 %d; .reg .u32 %v; ld.param.u64 %d, [data]; ld.param.u32 %v, [value]; st.u32 [%d], %v; ret; }\n"
static const char PTX[] = ".version 8.0\n.target sm_70\n.address_size 64\n.visible .global .u32 counter;\n"
    KERNEL("saxpy", "") KERNEL("bounded", ".maxntid 64, 1, 1") KERNEL(SCALE, "");

static handle context, module, stream, unused;
static char *buffer, host[1024];
static int value;
static void *arguments[] = {&buffer, &value};

static void launch_kernel(const char *name, int grid, int width, int height, int shared_size, handle on, void **params) {
    handle kernel;
    CU(cuModuleGetFunction, &kernel, module, name);
    CU(cuLaunchKernel, kernel, grid, 1, 1, width, height, 1, shared_size, on, params, NULL);
}

static void launches(void) {
    launch_kernel("saxpy", 1, 2048, 1, 0, NULL, arguments);
    launch_kernel("saxpy", 1, 64, 32, 0, NULL, arguments);
    launch_kernel("bounded", 1, 128, 1, 0, NULL, arguments);
    launch_kernel("saxpy", 0, 32, 1, 0, NULL, arguments);
    launch_kernel("saxpy", 1, 32, 1, 64 << 10, NULL, arguments);
    launch_kernel("saxpy", 1, 32, 1, 1 << 20, NULL, arguments);
    launch_kernel("saxpy", 1, 32, 1, 0, NULL, NULL);
    CU(cuModuleGetFunction, &unused, module, "saxyp");
    CU(cuModuleGetFunction, &unused, module, "scale");
    CU(cuModuleGetFunction, &unused, module, "transpose");
    CU(cuModuleGetGlobal_v2, &unused, NULL, module, "count");
}

static void captures(void) {
    CU(cuStreamBeginCapture_v2, NULL, 0);
    CU(cuStreamBeginCapture_v2, stream, 0);
    CU(cuMemAlloc_v2, &unused, 64L);
    launch_kernel("saxpy", 1, 32, 1, 0, stream, arguments);
    CU(cuStreamEndCapture, stream, &unused);
    CU(cuStreamBeginCapture_v2, stream, 0);
    CU(cuStreamSynchronize, stream);
    CU(cuStreamEndCapture, stream, &unused);
    CU(cuStreamEndCapture, stream, &unused);
}

static void objects(void) {
    handle event;
    CU(cuDeviceGet, &value, 3);
    CU(cuDeviceGetCount, NULL);
    CU(cuStreamCreate, &unused, 6);
    CU(cuMemAlloc_v2, &unused, 0L);
    CU(cuMemAlloc_v2, &unused, 1L << 30);
    CU(cuMemcpyHtoD_v2, buffer + 16, host, 256L);
    CU(cuMemcpyHtoD_v2, NULL, host, 4L);
    CU(cuMemsetD32_v2, buffer + 2, 0, 1L);
    CU(cuMemAddressReserve, &unused, 4096L, 0L, 0L, 0L);
    CU(cuEventCreate, &event, 0), CU(cuEventElapsedTime_v2, &value, event, event), CU(cuEventDestroy_v2, event);
    CU(cuGraphicsGLRegisterBuffer, &unused, 1, 0);
    CU(cuCtxSetCurrent, NULL), CU(cuMemAlloc_v2, &unused, 64L), CU(cuCtxSetCurrent, context);
}

static void runtime(void) {
    // The driver rejects the query that this call makes, and the runtime handles that.
    RUNTIME(cudaPointerGetAttributes, host, host);
    RUNTIME(cudaSetDevice, 3);
    RUNTIME(cudaMalloc, &unused, 1L << 30);
    RUNTIME(cudaMemcpy, buffer, host, 4L, 9);
    RUNTIME(cudaMemcpy2D, buffer, 8L, host, 8L, 16L, 2L, 1);
    RUNTIME(cudaMemcpyToSymbol, "counter", host, 4L, 0L, 1);
}

static void libraries(void) {
    handle blas, layout, generator;
    float one = 1;
    BLAS(cublasCreate_v2, &blas);
    BLAS(cublasSgemm_v2, blas, 0, 0, 4, 2, 3, &one, buffer, 3, buffer, 3, &one, buffer, 4);
    BLAS(cublasSgemm_v2, blas, 0, 0, 4, 2, 3, &one, buffer, 4, NULL, 3, &one, buffer, 4);
    BLAS(cublasDestroy_v2, blas);
    LT(cublasLtMatrixLayoutCreate, &layout, 0, 4L, 4L, 4L);
    LT(cublasLtMatrixLayoutSetAttribute, layout, 2, host, 4L), LT(cublasLtMatrixLayoutDestroy, layout);
    RAND(curandCreateGenerator, &generator, 201);
    RAND(curandSetPseudoRandomGeneratorSeed, generator, 1L);
    RAND(curandSetQuasiRandomGeneratorDimensions, generator, 3), RAND(curandGenerate, generator, buffer, 4L);
    RAND(curandDestroyGenerator, generator);
    NVRTC(nvrtcCreateProgram, &unused, NULL, "name", 0, NULL, NULL);
}

static void empty_grid(void) { launch_kernel("saxpy", 0, 32, 1, 0, NULL, arguments); }
static void exit_with_1(void) { empty_grid(), exit(1); }
static void aborted(void) { empty_grid(), abort(); }
static void killed(void) { empty_grid(), raise(SIGKILL); }

static void failing_loop(void) {
    empty_grid();
    for (int index = 0; index < 1000; index++) CU(cuPointerGetAttribute, &value, 2, host + index);
    exit(1);
}

// The rejection in a child that succeeds does not explain why its parent fails.
static void successful_child(void) {
    empty_grid();
    if (!fork()) CU(cuInit, 1), exit(0);
    wait(NULL), exit(1);
}

static void unmapped_argument(void) { launch_kernel(SCALE, 1, 1, 1, 0, NULL, (void *[]){&buffer, (void *)64}); }
static void null_argument(void) { launch_kernel("saxpy", 1, 1, 1, 0, NULL, (void *[]){&buffer, NULL}); }
static void device_pointer_as_argument(void) { launch_kernel("saxpy", 1, 1, 1, 0, NULL, (void *[]){buffer, &value}); }

static void race(void) {
    CU(cuMemsetD8_v2, buffer, 0, 256L);
    launch_kernel(SCALE, 1, 1, 1, 0, stream, arguments);
}

static void *race_with_name(void *name) {
    pthread_setname_np(pthread_self(), name), CU(cuCtxSetCurrent, context), race();
    return NULL;
}

static void race_in_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, race_with_name, "worker-1"), pthread_join(thread, NULL);
}

// pytest sets this variable while the process runs.
static void race_in_pytest(void) { setenv("PYTEST_CURRENT_TEST", "test_ops.py::test_scale (call)", 1), race(); }

int main(int argc, char **argv) {
#define CASE(name) if (!strcmp(argv[1], #name)) name();
    CU(cuInit, 0), CU(cuCtxCreate_v2, &context, 0, 0), CU(cuModuleLoadData, &module, PTX);
    CU(cuStreamCreate, &stream, 1), CU(cuMemAlloc_v2, &buffer, 256L);
    CASE(launches) CASE(captures) CASE(objects) CASE(runtime) CASE(libraries)
    CASE(empty_grid) CASE(exit_with_1) CASE(aborted) CASE(killed) CASE(failing_loop) CASE(successful_child)
    CASE(unmapped_argument) CASE(null_argument) CASE(device_pointer_as_argument)
    CASE(race) CASE(race_in_thread) CASE(race_in_pytest)
    CU(cuCtxSynchronize), CU(cuMemFree_v2, buffer), CU(cuCtxDestroy_v2, context);
}
