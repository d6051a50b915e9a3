// Prints the CUDA runtime's statuses and outputs. `probe SECTION...` runs each section in a process of its own.
// Build with -DMAJOR=13 or 12. record.sh writes the expected files, on a GPU.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime.h"

// Prints the status, and also the last error if it differs.
static int print_status(const char *call, int status) {
    int last = cudaGetLastError();
    printf(last == status ? "%s: %d\n" : "%s: %d, last %d\n", call, status, last);
    return status;
}
// T tests a call, and V prints a value. Both print their source text, so the names in them are in the expected files.
#define T(...) print_status(#__VA_ARGS__, __VA_ARGS__)
#define V(value) printf("  %s = %ld\n", #value, (long)(value))
#define DIM(x, y, z) ((Dim){x, y, z})
#define ONE DIM(1, 1, 1)

FATBIN(kernels);
FATBIN(managed);
// The runtime identifies a kernel or a variable by the address of its host stub.
static char scale[1], shape[1], nothing[1], trap[1], absent[1], stranger[1], add_to_total[1];
static int factors[4], launches, absent_variable, *total;
static Ptr fatbin;

static int host[64], *device, number;
static unsigned flags;
static size_t size;
static Ptr handle, stream;

static void print_ints(const int *ints, int count) {
    for (int index = 0; index < count; index++) printf(" %s%d", index ? "" : " ", ints[index]);
    puts("");
}

static void upload(void) {
    for (int index = 0; index < 64; index++) host[index] = index + 1;
    if (!device) cudaMalloc(&device, sizeof host);
    cudaMemcpy(device, host, sizeof host, H2D);
}

static void download(int count) {
    int copy[64] = {0};
    cudaMemcpy(copy, device, count * sizeof(int), D2H);
    print_ints(copy, count);
}

static int has_context(void) {
    Ptr context = 0;
    return cuCtxGetCurrent(&context) == 0 && context;
}

static int is_primary_active(void) {
    unsigned flags;
    int active = 0;
    cuDevicePrimaryCtxGetState(0, &flags, &active);
    return active;
}

static int count = 6;
static Ptr args[] = {&device, &count};
static int launch(Ptr stream) { return cudaLaunchKernel(scale, DIM(2, 1, 1), DIM(4, 1, 1), args, 0, stream); }

static void names(void) {
    for (int code = -1; code <= 10001; code++)
        if (strcmp(cudaGetErrorName(code), cudaGetErrorName(-1)) || code < 0)
            printf("%d %s: %s\n", code, cudaGetErrorName(code), cudaGetErrorString(code));
}

static void *run_second_thread(void *unused) {
    V(cudaPeekAtLastError());
    T(cudaGetDevice(&number)), V(has_context());
    T(cudaStreamQuery(0)), V(has_context());
    return 0;
}

static void errors(void) {
    V(cudaSetDevice(99)), V(cudaFree(0)), V(cudaPeekAtLastError()), V(cudaPeekAtLastError());
    pthread_t thread;
    pthread_create(&thread, 0, run_second_thread, 0), pthread_join(thread, 0);
    V(cudaMalloc(0, 4)), V(cudaGetLastError()), V(cudaGetLastError());
    upload();
    T(cudaLaunchKernel(trap, ONE, ONE, 0, 0, 0));
    T(cudaDeviceSynchronize()), V(cudaGetLastError()), V(cudaPeekAtLastError());
    T(cudaMalloc(&handle, 4)), T(cudaFree(device)), T(cudaMemcpy(host, device, 4, D2H)), T(launch(0));
    T(cudaStreamCreate(&stream)), T(cudaGetDevice(&number)), T(cudaGetDeviceCount(&number)), T(cudaSetDevice(0));
    T(cudaDeviceGetAttribute(&number, 1, 0)), T(cudaMalloc(&handle, 0)), T(cudaFree(0));
    T(cudaDeviceReset());
}

static void start_up(void) {
    V(cuCtxGetCurrent(&handle));
    T(cudaRuntimeGetVersion(&number)), V(number), T(cudaRuntimeGetVersion(0));
    T(cudaDriverGetVersion(&number)), V(number), T(cudaDriverGetVersion(0));
    T(cudaGetDeviceCount(&number)), V(number), T(cudaGetDeviceCount(0)), V(cuCtxGetCurrent(&handle));
    T(cudaGetDevice(&number)), V(number), T(cudaGetDevice(0)), V(is_primary_active());
    T(cudaDeviceGetAttribute(&number, 10, 0)), V(number), V(is_primary_active());
    T(cudaGetDeviceFlags(&flags)), V(flags), V(is_primary_active());
    T(cudaDeviceReset()), V(is_primary_active());
    T(cudaSetDeviceFlags(4)), V(is_primary_active()), V(has_context()), T(cudaGetDeviceFlags(&flags)), V(flags);
    T(cudaSetDeviceFlags(3)), T(cudaSetDeviceFlags(0x100));
    T(cudaSetDevice(0)), V(is_primary_active()), V(has_context());
    T(cudaSetDeviceFlags(8 | 1)), T(cudaGetDeviceFlags(&flags)), V(flags), T(cudaGetDeviceFlags(0));
    T(cudaInitDevice(0, 2, 1)), T(cudaGetDeviceFlags(&flags)), V(flags), T(cudaInitDevice(7, 0, 0));
    T(cudaSetDevice(-1)), T(cudaSetDevice(1));
    T(cudaGetDriverEntryPoint("cuCtxGetCurrent", &handle, 0, &number)), V(number), V(handle != 0);
    T(cudaGetDriverEntryPointByVersion("cuNothing", &handle, 12000, 0, &number)), V(number), V(handle != 0);
    T(cudaGetDriverEntryPointByVersion("cuMemAllocAsync", &handle, 10000, 0, &number)), V(number), V(handle != 0);
}

static void devices(void) {
    unsigned properties[300];
    memset(properties, 0x77, sizeof properties);
    T(cudaGetDeviceProperties(properties, 0)), V(is_primary_active());
    printf("  %s\n", (char *)properties);
    // These differ between two GPUs of the same model: the UUID, and the PCI address.
    memset(properties + 64, 0, 16), memset(properties + (MAJOR == 12 ? 146 : 142), 0, 12);
    for (int row = 60; row < 264; row += 12) print_ints((int *)properties + row, 12);
    T(cudaGetDeviceProperties(properties, 1)), T(cudaGetDeviceProperties(0, 0));
    T(cudaDeviceGetAttribute(&number, 0, 0)), T(cudaDeviceGetAttribute(&number, 999, 0));
    T(cudaDeviceGetAttribute(&number, 1, 1)), T(cudaDeviceGetAttribute(0, 1, 0));
    char id[32];
    T(cudaDeviceGetPCIBusId(id, 32, 0)), T(cudaDeviceGetByPCIBusId(&number, id)), V(number);
    T(cudaDeviceCanAccessPeer(&number, 0, 0)), V(number), T(cudaDeviceCanAccessPeer(&number, 0, 1));
    T(cudaDeviceEnablePeerAccess(0, 0)), T(cudaDeviceEnablePeerAccess(1, 0)), T(cudaDeviceDisablePeerAccess(0));
    T(cudaDeviceGetLimit(&size, 0)), V(size), T(cudaDeviceSetLimit(0, 2048)), T(cudaDeviceGetLimit(&size, 0)), V(size);
    T(cudaDeviceGetLimit(&size, 99)), T(cudaDeviceGetLimit(0, 0));
    T(cudaDeviceGetStreamPriorityRange(host, host + 1)), print_ints(host, 2);
    T(cudaDeviceSetCacheConfig(2)), T(cudaDeviceGetCacheConfig(&number)), V(number), T(cudaDeviceSetCacheConfig(9));
}

static void contexts(void) {
    upload(), T(launch(0)), T(cudaMemcpyFromSymbol(&number, &launches, 4, 0, D2H)), V(number);
    Ptr own, current;
    cuCtxCreate_v2(&own, 0, 0);
    T(cudaMemcpyFromSymbol(&number, &launches, 4, 0, D2H)), V(number), cuCtxGetCurrent(&current), V(current == own);
    T(cudaSetDevice(0)), cuCtxGetCurrent(&current), V(current == own);
    cuCtxSetCurrent(own), cuCtxDestroy_v2(own), V(has_context());
    T(cudaMemcpyFromSymbol(&number, &launches, 4, 0, D2H)), V(number), V(has_context());
    T(cudaDeviceReset()), V(is_primary_active()), V(has_context());
    T(cudaGetDevice(&number)), V(is_primary_active());
    T(cudaMemcpyFromSymbol(&number, &launches, 4, 0, D2H)), V(number), V(is_primary_active());
    device = 0, upload(), T(launch(0)), download(6);
    cuDevicePrimaryCtxReset_v2(0), V(is_primary_active());
    T(cudaMalloc(&handle, 4)), V(is_primary_active()), T(cudaFree(handle));
}

static void print_pointer_attributes(const char *label, In ptr) {
    struct { int kind, device; In on_device, on_host; long reserved[9]; } attributes;
    memset(&attributes, 0x77, sizeof attributes);
    int status = cudaPointerGetAttributes(&attributes, ptr);
    printf("%s: %d, kind %d, device %d, %s on the device, %s on the host, then %lx\n", label, status, attributes.kind, attributes.device,
           !attributes.on_device ? "not" : attributes.on_device == ptr ? "same" : "other",
           !attributes.on_host ? "not" : attributes.on_host == ptr ? "same" : "other", attributes.reserved[MAJOR == 12 ? 0 : 8]);
}

// The model always reports this flag, whereas the driver does so only in some contexts.
enum { PORTABLE = 1 };

static void memory(void) {
    char *pinned, *shared, *pooled;
    T(cudaMalloc(&device, 256)), T(cudaMalloc(0, 256)), T(cudaMalloc(0, 0));
    handle = host, T(cudaMalloc(&handle, 0)), V(handle == 0);
    handle = host, T(cudaMalloc(&handle, 1ul << 50)), V(handle == 0);
    handle = host, T(cudaMallocHost(&handle, 0)), V(handle == 0), T(cudaMallocHost(0, 4));
    handle = host, T(cudaMallocManaged(&handle, 0, 1)), V(handle == 0), T(cudaMallocManaged(&handle, 4, 0));
    handle = host, size = 7, T(cudaMallocPitch(&handle, &size, 0, 4)), V(handle == 0), V(size);
    handle = host, T(cudaMallocAsync(&handle, 0, 0)), V(handle == 0), T(cudaMallocPitch(&handle, 0, 4, 4));
    T(cudaMallocHost(&pinned, 64)), T(cudaHostGetFlags(&flags, pinned)), V(flags & ~PORTABLE);
    T(cudaHostAlloc(&handle, 64, 4)), T(cudaHostGetFlags(&flags, handle)), V(flags & ~PORTABLE), T(cudaFreeHost(handle));
    T(cudaHostAlloc(&handle, 64, 64)), T(cudaHostGetFlags(&flags, device));
    T(cudaHostGetDevicePointer(&handle, pinned + 4, 0)), V(handle == pinned + 4), T(cudaHostGetDevicePointer(&handle, host, 0));
    T(cudaMallocManaged(&shared, 4096, 1)), T(cudaMallocAsync(&pooled, 64, 0));
    print_pointer_attributes("device", device + 1), print_pointer_attributes("pinned", pinned + 1), print_pointer_attributes("managed", shared);
    print_pointer_attributes("pooled", pooled), print_pointer_attributes("pageable", host), print_pointer_attributes("null", 0);
    T(cudaPointerGetAttributes(0, device));
    char *page = aligned_alloc(4096, 4096);
    T(cudaHostRegister(page, 4096, 0)), T(cudaHostRegister(page, 4096, 0)), print_pointer_attributes("registered", page);
    T(cudaHostUnregister(page)), T(cudaHostUnregister(page));
    T(ADVISE(shared, 4096, 3, 0)), T(cudaMemRangeGetAttribute(&number, 4, 2, shared, 4096)), V(number);
    T(PREFETCH(shared, 4096, 0)), T(cudaMemRangeGetAttribute(&number, 4, 4, shared, 4096)), V(number);
    T(PREFETCH(device, 256, 0)), T(cudaDeviceSynchronize());
    Ptr pool;
    T(cudaDeviceGetDefaultMemPool(&pool, 0)), size = 1 << 20, T(cudaMemPoolSetAttribute(pool, 4, &size));
    size = 0, T(cudaMemPoolGetAttribute(pool, 4, &size)), V(size);
    T(cudaMallocFromPoolAsync(&handle, 64, pool, 0)), T(cudaFreeAsync(handle, 0)), T(cudaFreeAsync(pooled, 0));
    size_t free;
    T(cudaMemGetInfo(&free, &size)), V(free < size);
    T(cudaFree(0)), T(cudaFreeHost(0)), T(cudaFreeAsync(0, 0)), T(cudaFree(device + 1)), T(cudaFree(pinned));
    T(cudaFreeHost(device)), T(cudaFreeHost(pinned)), T(cudaFree(shared)), T(cudaFree(device)), T(cudaFree(device));
}

static void copies(void) {
    int other[64] = {0}, *pinned;
    upload(), cudaMallocHost(&pinned, 256);
    T(cudaMemcpy(other, host, 16, H2H)), print_ints(other, 5);
    T(cudaMemcpy(device + 1, device + 8, 8, D2D)), T(cudaMemcpy(device + 3, host + 20, 4, INFER)), download(5);
    T(cudaMemcpy(other, device, 16, INFER)), print_ints(other, 5);
    T(cudaMemcpy(other, host + 30, 8, INFER)), print_ints(other, 3);
    T(cudaMemcpy(device, host, 4, 7)), T(cudaMemcpy(device, host, 0, 7)), T(cudaMemcpy(0, 0, 0, H2D));
    T(cudaMemcpy(0, host, 4, H2D)), T(cudaMemcpy(other, 0, 4, D2H)), T(cudaMemcpy(device, 0, 4, H2D));
    T(cudaMemcpy(other, host, 4, H2D)), T(cudaMemcpy(other, host, 4, D2H)), T(cudaMemcpy(device, host, 4, D2H));
    T(cudaMemcpy(other, device, 4, H2D)), T(cudaMemcpy(device, host, 4, D2D)), T(cudaMemcpy(device, device + 9, 4, H2D));
    T(cudaMemcpy(other, device, 4, H2H)), T(cudaMemcpy(device, host + 5, 4, H2H));
    upload(), T(cudaMemcpyAsync(pinned, device, 16, D2H, 0)), T(cudaMemcpyAsync(pinned + 4, pinned, 8, H2H, 0));
    T(cudaStreamSynchronize(0)), print_ints(pinned, 6);
    T(cudaMemcpyPeer(device, 0, device + 10, 0, 4)), T(cudaMemcpyPeerAsync(device + 1, 0, device + 20, 0, 4, 0)), download(3);
    T(cudaMemcpyPeer(device, 0, device + 10, 1, 4));
    T(cudaMemset(device, 0x101, 4)), T(cudaMemsetAsync(device + 1, 0, 4, 0)), download(3);
    T(cudaMemset(0, 0, 0)), T(cudaMemset(0, 0, 4)), T(cudaMemset(other, 0, 4));

    char *rows;
    size_t pitch;
    T(cudaMallocPitch(&rows, &pitch, 12, 3)), V(pitch);
    T(cudaMemcpy2D(rows, pitch, host, 16, 12, 3, H2D)), T(cudaMemset2D(rows + 4, pitch, 0, 4, 2));
    T(cudaMemcpy2DAsync(device, 12, rows, pitch, 12, 3, D2D, 0)), T(cudaMemset2DAsync(device, 12, 0, 4, 1, 0)), download(9);
    T(cudaMemcpy2D(other, 8, rows, pitch, 8, 3, INFER)), print_ints(other, 6);
    T(cudaMemcpy2D(other, 4, host, 8, 4, 3, H2H)), print_ints(other, 3);
    T(cudaMemcpy2D(rows, pitch, host, 8, 12, 3, H2D)), T(cudaMemcpy2D(rows, 8, host, 16, 12, 3, H2D));
    T(cudaMemcpy2D(rows, pitch, host, 8, 12, 1, H2D)), T(cudaMemcpy2D(0, 0, 0, 0, 0, 3, H2D));
    T(cudaMemcpy2D(0, 0, 0, 0, 4, 0, H2D)), T(cudaMemcpy2D(rows, pitch, host, 16, 12, 3, 7));
    T(cudaMemset2D(rows, 4, 0, 8, 2)), T(cudaMemset2D(0, 0, 0, 0, 2));

    Pitched box;
    T(cudaMalloc3D(&box, (Triple){8, 2, 3})), V(box.pitch), V(box.width), V(box.height);
    Copy3D copy = {{.memory = {host, 8, 8, 2}}, {.memory = box}, {8, 2, 3}, H2D};
    T(cudaMemcpy3D(&copy)), T(cudaMemset3D(box, 0, (Triple){4, 1, 2}));
    copy = (Copy3D){{.position = {0, 0, 1}, .memory = box}, {.memory = {other, 8, 8, 2}}, {8, 2, 2}, D2H};
    T(cudaMemcpy3D(&copy)), print_ints(other, 8);
    copy.extent.x = 16, T(cudaMemcpy3D(&copy)), copy.extent.x = 0, T(cudaMemcpy3D(&copy)), T(cudaMemcpy3D(0));
    cudaFree(box.ptr), cudaFree(rows), cudaFreeHost(pinned), cudaFree(device);
}

static void symbols(void) {
    upload(), T(cudaGetSymbolSize(&size, factors)), V(size);
    T(cudaMemcpyToSymbol(factors, host + 9, 8, 4, H2D)), T(cudaMemcpyToSymbolAsync(factors, device + 6, 4, 12, D2D, 0));
    T(launch(0)), download(6);
    T(cudaMemcpyFromSymbol(host, factors, 16, 0, INFER)), print_ints(host, 4);
    T(cudaMemcpyFromSymbolAsync(device, &launches, 4, 0, D2D, 0)), download(1);
    T(cudaGetSymbolAddress(&handle, &launches)), print_pointer_attributes("variable", handle);
    T(cudaMemcpy(&number, handle, 4, D2H)), V(number);
    T(cudaMemcpyToSymbol(factors, host, 20, 0, H2D)), T(cudaMemcpyToSymbol(factors, host, 4, 16, H2D));
    T(cudaMemcpyToSymbol(factors, host, 4, -4, H2D)), T(cudaMemcpyToSymbol(factors, host, 4, 0, D2H));
    T(cudaMemcpyFromSymbol(host, factors, 4, 0, H2D)), T(cudaMemcpyFromSymbol(host, factors, 4, 0, H2H));
    T(cudaMemcpyToSymbol(stranger, host, 4, 0, H2D)), T(cudaMemcpyToSymbol(stranger, host, 0, 0, H2D));
    T(cudaMemcpyToSymbol(0, host, 4, 0, H2D)), T(cudaGetSymbolAddress(&handle, factors + 1));
    T(cudaGetSymbolAddress(&handle, scale)), T(cudaGetSymbolSize(&size, &absent_variable));
    T(cudaGetSymbolSize(&size, "factors")), cudaFree(device);
}

static void launching(void) {
    upload(), T(cudaLaunchKernel(shape, DIM(2, 3, 4), DIM(5, 6, 2), args, 4, 0)), download(6);
    Dim grid, block;
    T(__cudaPushCallConfiguration(DIM(7, 8, 9), DIM(4, 3, 2), 16, (Ptr)2)), T(__cudaPushCallConfiguration(ONE, ONE, 0, 0));
    T(__cudaPopCallConfiguration(&grid, &block, &size, &stream)), V(grid.x);
    T(__cudaPopCallConfiguration(&grid, &block, &size, &stream)), V(size), V(stream);
    T(__cudaGetKernel(&handle, shape)), T(__cudaLaunchKernel(handle, grid, block, args, size, stream)), download(6);
    T(cudaGetKernel(&handle, scale)), T(cudaLaunchKernel(handle, ONE, DIM(2, 1, 1), args, 0, 0)), download(3);
    T(cudaGetFuncBySymbol(&handle, scale)), V(cuLaunchKernel(handle, 1, 1, 1, 2, 1, 1, 0, 0, args, 0)), download(3);
    T(cudaLaunchCooperativeKernel(shape, DIM(2, 1, 1), DIM(32, 1, 1), args, 4, 0)), download(6);
    LaunchAttribute priority = {8, 0, {-1}};
    T(cudaLaunchKernelExC(&(Config){DIM(3, 2, 1), DIM(8, 1, 2), 4, 0, &priority, 1}, shape, args)), download(6);
    T(cudaLaunchKernelExC(&(Config){ONE, DIM(0, 1, 1)}, nothing, 0));
    T(cudaLaunchKernel(nothing, ONE, ONE, 0, 0, 0)), T(cudaLaunchKernel(nothing, DIM(0, 1, 1), ONE, 0, 0, 0));
    T(cudaLaunchKernel(nothing, ONE, DIM(1025, 1, 1), 0, 0, 0)), T(cudaLaunchKernel(nothing, ONE, DIM(32, 32, 2), 0, 0, 0));
    T(cudaLaunchKernel(nothing, DIM(1, 65536, 1), ONE, 0, 0, 0)), T(cudaLaunchKernel(shape, ONE, DIM(256, 1, 1), args, 4, 0));
    T(cudaLaunchKernel(nothing, ONE, ONE, 0, 60000, 0)), T(cudaFuncSetAttribute(nothing, 8, 60000));
    T(cudaLaunchKernel(nothing, ONE, ONE, 0, 60000, 0)), T(cudaLaunchKernel(nothing, ONE, ONE, 0, 1ul << 32, 0));
    T(cudaLaunchKernel(0, ONE, ONE, 0, 0, 0));
    T(cudaLaunchKernel(absent, ONE, ONE, 0, 0, 0)), T(cudaFuncSetAttribute(absent, 8, 0)), T(cudaGetKernel(&handle, stranger));
    T(cudaFuncSetAttribute(nothing, 8, 1 << 20)), T(cudaFuncSetAttribute(nothing, 0, 1)), T(cudaFuncSetAttribute(nothing, 9, 50));
    T(cudaFuncSetCacheConfig(nothing, 1)), T(cudaFuncSetCacheConfig(0, 1));
    const char *name = "";
    T(cudaFuncGetName(&name, shape)), printf("  %s\n", name);
    size_t offset;
    T(cudaFuncGetParamInfo(scale, 1, &offset, &size)), V(offset), V(size), T(cudaFuncGetParamInfo(scale, 2, &offset, &size));
    Ptr library;
    upload(), T(cudaLibraryLoadData(&library, kernels_bytes, 0, 0, 0, 0, 0, 0));
    T(cudaLibraryGetKernel(&handle, library, "absent")), T(cudaLibraryGetKernel(&handle, library, "scale"));
    T(cudaLaunchKernel(handle, ONE, DIM(4, 1, 1), args, 0, 0)), download(4), T(cudaLibraryUnload(library));
    cudaFree(device);
}

// A runtime may treat an unregistered address as a handle, so these calls have their own process.
static void strangers(void) {
    static char zeros[4096];
    T(cudaLaunchKernel(zeros, ONE, ONE, 0, 0, 0)), T(cudaFuncSetAttribute(zeros, 8, 0));
    T(cudaFuncGetAttributes(host, zeros)), T(cudaGetFuncBySymbol(&handle, zeros));
    Ptr second = __cudaRegisterFatBinary(&kernels_wrapper);
    __cudaRegisterFunction(second, zeros, "nothing", "nothing", -1, 0, 0, 0, 0, 0), __cudaRegisterFatBinaryEnd(second);
    T(cudaLaunchKernel(zeros, ONE, ONE, 0, 0, 0)), T(cudaDeviceSynchronize());
    __cudaUnregisterFatBinary(second);
    T(cudaLaunchKernel(zeros, ONE, ONE, 0, 0, 0));

    // Two files register the same host stub, as they do for a template.
    const char *name = "";
    second = __cudaRegisterFatBinary(&kernels_wrapper);
    __cudaRegisterFunction(second, scale, "trap", "trap", -1, 0, 0, 0, 0, 0), __cudaRegisterFatBinaryEnd(second);
    T(cudaFuncGetName(&name, scale)), printf("  %s\n", name);
    __cudaUnregisterFatBinary(second);
    T(__cudaPopCallConfiguration(&ONE, &ONE, &size, &stream));
}

static volatile int released;
static void hold(Ptr unused) { while (!released) usleep(100); }
static void note(Ptr from, int status, Ptr data) { *(int *)data = 10 * (from == stream) + status; }

static void streams(void) {
    Ptr start, end, untimed;
    float time;
    T(cudaStreamCreate(&stream)), T(cudaStreamGetFlags(stream, &flags)), V(flags), T(cudaStreamCreate(0));
    T(cudaStreamCreateWithFlags(&handle, 8)), T(cudaStreamCreateWithPriority(&handle, 1, -2));
    T(cudaStreamGetFlags(handle, &flags)), V(flags), T(cudaStreamGetPriority(handle, &number)), V(number);
    T(cudaEventCreate(&start)), T(cudaEventCreate(&end)), T(cudaEventCreateWithFlags(&untimed, 2));
    T(cudaEventCreateWithFlags(&end, 4)), T(cudaEventCreate(0)), T(cudaEventElapsedTime(&time, start, end));
    upload(), T(launch(stream)), T(cudaEventRecord(start, stream)), T(cudaLaunchHostFunc(stream, hold, 0));
    T(cudaEventRecord(end, stream)), T(cudaStreamWaitEvent(handle, end, 0)), T(cudaEventRecord(untimed, handle));
    T(cudaStreamQuery(stream)), T(cudaEventQuery(end)), T(cudaEventElapsedTime(&time, start, end));
    T(cudaStreamAddCallback(stream, note, &number, 0)), released = 1;
    T(cudaEventSynchronize(untimed)), T(cudaStreamSynchronize(stream)), V(number), T(cudaStreamQuery(stream));
    T(cudaEventElapsedTime(&time, start, end)), V(time > 0), T(cudaEventElapsedTime(&time, start, untimed));
    T(cudaEventElapsedTime(0, start, end)), T(cudaEventRecord(0, 0)), T(cudaEventDestroy(0)), T(cudaStreamDestroy(0));
    T(cudaLaunchHostFunc(stream, 0, 0)), T(cudaStreamAddCallback(stream, note, &number, 1));
    T(cudaEventDestroy(start)), T(cudaEventDestroy(end)), T(cudaEventDestroy(untimed));
    T(cudaStreamDestroy(handle)), T(cudaStreamDestroy(stream)), cudaFree(device);

    // The legacy stream cannot be captured, so success shows that these calls use the per-thread stream.
    Ptr graph, *own = (Ptr)2;
    T(cudaMallocAsync_ptsz(&device, 256, 0)), T(cudaMemcpy_ptds(device, host, 256, H2D)), T(cudaStreamBeginCapture(own, 0));
    T(cudaMemsetAsync_ptsz(device, 0, 4, 0)), T(cudaMemcpyAsync_ptsz(device + 1, device + 9, 4, D2D, 0));
    T(cudaLaunchKernel_ptsz(scale, ONE, DIM(4, 1, 1), args, 0, 0)), T(cudaStreamEndCapture(own, &graph));
    T(cudaGraphGetNodes(graph, 0, &size)), V(size), T(cudaGraphDestroy(graph));
    T(cudaFreeAsync_ptsz(device, 0)), T(cudaStreamSynchronize_ptsz(0));
}

static void graphs(void) {
    Ptr graph, executable;
    upload(), cudaStreamCreate(&stream);
    T(cudaStreamBeginCapture(0, 0)), T(cudaStreamEndCapture(stream, &graph)), T(cudaStreamBeginCapture(stream, 0));
    T(cudaStreamIsCapturing(stream, &number)), V(number);
    T(launch(stream)), T(cudaMemcpyAsync(device, device + 5, 4, D2D, stream)), T(cudaStreamEndCapture(stream, &graph));
    T(cudaStreamGetCaptureInfo(stream, &number, 0, 0, 0, 0, 0)), V(number);
    T(cudaGraphInstantiate(&executable, graph, 0)), T(cudaGraphLaunch(executable, stream));
    T(cudaGraphLaunch(executable, stream)), download(6), T(cudaGraphExecDestroy(executable)), T(cudaGraphDestroy(graph));
    T(cudaStreamBeginCapture(stream, 0)), T(cudaMalloc(&handle, 4)), T(launch(stream)), T(cudaStreamEndCapture(stream, &graph));
    cudaStreamDestroy(stream), cudaFree(device);
}

static void built_graphs(void) {
    Ptr graph, executable, nodes[3];
    upload(), T(cudaGraphCreate(&graph, 0));
    T(cudaGraphAddMemsetNode(nodes, graph, 0, 0, &(MemsetNode){device, 0, 7, 4, 2, 1}));
    T(cudaGraphAddKernelNode(nodes + 1, graph, nodes, 1, &(KernelNode){scale, ONE, DIM(4, 1, 1), 0, args}));
    T(cudaGraphAddMemcpyNode1D(nodes + 2, graph, 0, 0, device + 4, device + 1, 4, D2D));
    T(DEPEND(graph, nodes + 1, nodes + 2)), T(cudaGraphInstantiate(&executable, graph, 0));
    T(cudaGraphLaunch(executable, 0)), download(6);
    KernelNode wider = {scale, ONE, DIM(6, 1, 1), 0, args};
    T(cudaGraphExecKernelNodeSetParams(executable, nodes[1], &wider)), T(cudaGraphLaunch(executable, 0)), download(6);
    T(cudaGraphKernelNodeSetParams(nodes[1], &(KernelNode){scale, ONE, ONE, 0, args}));
    T(cudaGraphExecUpdate(executable, graph, host)), V(host[0]), T(cudaGraphLaunch(executable, 0)), download(6);
    cudaGraphExecDestroy(executable), cudaGraphDestroy(graph), cudaFree(device);
}

static void managed(void) {
    Ptr second = __cudaRegisterFatBinary(&managed_wrapper);
    KERNEL(second, add_to_total), __cudaRegisterManagedVar(second, &total, "total", "total", 0, 4, 0, 0);
    __cudaRegisterFatBinaryEnd(second);
    V(total != 0), V(__cudaInitModule(second)), V(*total), V(is_primary_active()), print_pointer_attributes("managed", total);
    *total += 1, number = 10;
    T(cudaLaunchKernel(add_to_total, ONE, ONE, (Ptr[]){&number}, 0, 0)), T(cudaDeviceSynchronize()), V(*total);
    T(cudaGetSymbolAddress(&handle, total)), V(handle == total), T(cudaMemcpyFromSymbol(&number, total, 4, 0, D2H)), V(number);
}

// These results depend on the hardware, so they are checked by replay.
static void hardware(void) {
    int attributes[40];
    memset(attributes, 0x77, sizeof attributes);
    T(cudaFuncGetAttributes(attributes, shape)), print_ints(attributes, 40);
    T(cudaFuncSetAttribute(shape, 8, 50000)), T(cudaFuncGetAttributes(attributes, shape)), print_ints(attributes, 20);
    T(cudaFuncGetAttributes(0, shape));
    T(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, shape, 128, 20000)), V(number);
    T(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&number, scale, 256, 0, 0)), V(number);
    T(cudaOccupancyAvailableDynamicSMemPerBlock(&size, scale, 8, 128)), V(size);
}

// Runs the sections that are recorded as one process.
static void program(void) {
    static void (*const sections[])(void) = {symbols, launching, hardware, graphs, built_graphs};
    for (int index = 0; index < 5; index++) device = 0, sections[index]();
}

static void unregister_fatbin(void) { __cudaUnregisterFatBinary(fatbin); }

__attribute__((constructor)) static void register_all(void) {
    fatbin = __cudaRegisterFatBinary(&kernels_wrapper);
    KERNEL(fatbin, scale), KERNEL(fatbin, shape), KERNEL(fatbin, nothing), KERNEL(fatbin, trap), KERNEL(fatbin, absent);
    VARIABLE(fatbin, factors, 1), VARIABLE(fatbin, launches, 0), VARIABLE(fatbin, absent_variable, 0);
    __cudaRegisterFatBinaryEnd(fatbin);
    atexit(unregister_fatbin);
}

int main(int argc, char **argv) {
#define SECTION(name) {#name, name}
    struct { const char *name; void (*run)(void); } sections[] = {
        SECTION(names),     SECTION(errors),    SECTION(start_up), SECTION(devices), SECTION(contexts), SECTION(memory),  SECTION(copies), SECTION(symbols),
        SECTION(launching), SECTION(strangers), SECTION(streams),  SECTION(graphs),  SECTION(managed),  SECTION(program), SECTION(built_graphs), {0}};
    setvbuf(stdout, 0, _IOLBF, 0);
    for (int index = 1; index < argc; index++) {
        int section_index = 0, status;
        while (strcmp(sections[section_index].name, argv[index])) section_index++;
        printf("== %s\n", argv[index]);
        if (!fork()) alarm(60), sections[section_index].run(), exit(0);
        wait(&status);
        if (WIFSIGNALED(status)) printf("signal %d\n", WTERMSIG(status));
    }
}
