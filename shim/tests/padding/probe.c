// Prints all that could show the padding of an allocation. The output must be the same with and without the
// recorder. With the argument `gaps` it prints the distance between allocations, which must differ.
// Build with `cc probe.c -ldl`; it needs no CUDA header.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef uint64_t u64;
enum { HOST_POINTER = 4, RANGE_START = 11, RANGE_SIZE = 12, USED_CURRENT = 7, USED_HIGH = 8, CPU = -1 };
enum Kind { DEVICE, MANAGED, PINNED, HOST_ALLOC, ASYNC, FROM_POOL, PITCHED, KIND_COUNT };
static const char *const KIND_NAMES[] = {"device", "managed", "pinned", "host_alloc", "async", "from_pool", "pitched"};

static void *driver;
static u64 stream, default_pool, created_pool;

static int call_driver(const char *name, const u64 *args) {
    return ((int (*)(u64, u64, u64, u64, u64, u64))dlsym(driver, name))(args[0], args[1], args[2], args[3], args[4], args[5]);
}
#define CALL(name, ...) call_driver(#name, (u64[6]){__VA_ARGS__})
#define ADDRESS(variable) ((u64)&(variable))

// A pitched allocation has rows of 512 bytes, so `size` is rounded up.
static u64 allocate(enum Kind kind, u64 *size) {
    u64 base = 0, pitch = 0, height = (*size + 511) / 512;
    int status = kind == DEVICE       ? CALL(cuMemAlloc_v2, ADDRESS(base), *size)
                 : kind == MANAGED    ? CALL(cuMemAllocManaged, ADDRESS(base), *size, 1)
                 : kind == PINNED     ? CALL(cuMemAllocHost_v2, ADDRESS(base), *size)
                 : kind == HOST_ALLOC ? CALL(cuMemHostAlloc, ADDRESS(base), *size, 2)
                 : kind == ASYNC      ? CALL(cuMemAllocAsync, ADDRESS(base), *size, stream)
                 : kind == FROM_POOL  ? CALL(cuMemAllocFromPoolAsync, ADDRESS(base), *size, created_pool, stream)
                                      : CALL(cuMemAllocPitch_v2, ADDRESS(base), ADDRESS(pitch), 500, height, 4);
    if (status) printf("%s %lu: allocation status %d\n", KIND_NAMES[kind], *size, status);
    if (kind == PITCHED) *size = pitch * height;
    CALL(cuStreamSynchronize, stream);
    return base;
}

static void free_allocation(enum Kind kind, u64 base) {
    if (kind == PINNED || kind == HOST_ALLOC) CALL(cuMemFreeHost, base);
    else if (kind == ASYNC || kind == FROM_POOL) CALL(cuMemFreeAsync, base, stream);
    else CALL(cuMemFree_v2, base);
}

static void print_range(const char *label, u64 address) {
    u64 start = 0, range = 0, single = 0, batched = 0, host = 0, outputs[] = {ADDRESS(host), ADDRESS(batched)};
    int attributes[] = {HOST_POINTER, RANGE_SIZE};
    int range_status = CALL(cuMemGetAddressRange_v2, ADDRESS(start), ADDRESS(range), address);
    int single_status = CALL(cuPointerGetAttribute, ADDRESS(single), RANGE_SIZE, address);
    int batched_status = CALL(cuPointerGetAttributes, 2, ADDRESS(attributes), ADDRESS(outputs), address);
    printf(" %s=%d:%lu,%d:%lu,%d:%lu,%d", label, range_status, range, single_status, single, batched_status, batched,
           host == address);
}

static void print_allocation(enum Kind kind, u64 size) {
    static char buffer[16];
    u64 base = allocate(kind, &size), end = base + size;
    printf("%s %lu:", KIND_NAMES[kind], size);
    print_range("last", end - 1);
    print_range("end", end);
    printf(" copy=%d", CALL(cuMemcpyHtoD_v2, end - 8, ADDRESS(buffer), 8));
    printf(",%d", CALL(cuMemcpyHtoD_v2, end - 8, ADDRESS(buffer), 9));
    printf(" memset=%d", CALL(cuMemsetD8_v2, end - 8, 0, 8));
    printf(",%d", CALL(cuMemsetD8_v2, end - 8, 0, 9));
    if (kind == MANAGED) {
        for (u64 extra = 0; extra < 2; extra++) {
            printf(" prefetch=%d", CALL(cuMemPrefetchAsync, base, size + extra, CPU, stream));
            printf(" advise=%d", CALL(cuMemAdvise, base, size + extra, 1, 0));
            printf(" attach=%d", CALL(cuStreamAttachMemAsync, stream, base, size + extra, 1));
        }
    }
    puts("");
    CALL(cuStreamSynchronize, stream);
    free_allocation(kind, base);
    CALL(cuStreamSynchronize, stream);
}

static void print_usage(const char *label, u64 pool) {
    u64 current = 0, high = 0;
    CALL(cuMemPoolGetAttribute, pool, USED_CURRENT, ADDRESS(current));
    CALL(cuMemPoolGetAttribute, pool, USED_HIGH, ADDRESS(high));
    printf(" %s=%lu/%lu", label, current, high);
}

// The padded peak comes at `three`, and the unpadded peak at `one`.
static void print_pool(enum Kind kind, u64 pool) {
    u64 zero = 0, large = 1700, small = 512, bases[3];
    printf("%s pool:", KIND_NAMES[kind]);
    CALL(cuMemPoolSetAttribute, pool, USED_HIGH, ADDRESS(zero));
    print_usage("empty", pool);
    bases[0] = allocate(kind, &large);
    print_usage("one", pool);
    free_allocation(kind, bases[0]);
    print_usage("enqueued_free", pool);
    for (int index = 0; index < 3; index++) bases[index] = allocate(kind, &small);
    print_usage("three", pool);
    free_allocation(kind, bases[2]);
    print_usage("enqueued_free", pool);
    CALL(cuStreamSynchronize, stream);
    CALL(cuMemPoolSetAttribute, pool, USED_HIGH, ADDRESS(zero));
    print_usage("reset", pool);
    bases[2] = allocate(kind, &small);
    for (int index = 0; index < 3; index++) free_allocation(kind, bases[index]);
    CALL(cuStreamSynchronize, stream);
    print_usage("freed", pool);
    puts("");
}

static void print_gaps(void) {
    for (enum Kind kind = 0; kind < KIND_COUNT; kind++) {
        printf("%s:", KIND_NAMES[kind]);
        for (const u64 *next = (u64[]){256, 257, 512, 0}; *next; next++) {
            u64 size = *next, first = allocate(kind, &size);
            printf(" %ld", allocate(kind, &size) - (first + size));
        }
        puts("");
    }
}

// Only for the mock: it has 1 MiB, and reports the size of an allocation that is made during capture.
static void print_exact_sizes(void) {
    u64 size = 1 << 20;
    print_allocation(DEVICE, size);
    CALL(cuStreamBeginCapture_v2, stream, 0);
    CALL(cuMemAllocAsync, ADDRESS(size), 512, stream);
}

// Only for the mock, which reports whether each captured memset overruns.
static void print_captured_memsets(void) {
    u64 size = 512, base = allocate(DEVICE, &size);
    CALL(cuStreamBeginCapture_v2, stream, 0);
    for (u64 excess = 0; excess < 2; excess++) {
        CALL(cuMemsetD32Async, base, 0, 128 + excess, stream);
        CALL(cuMemsetD2D32Async, base, 64, 0, 16, 8 + excess, stream);
    }
}

int main(int count, char **arguments) {
    u64 context;
    int properties[22] = {1, 0, 1};
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, ADDRESS(context), 0);
    CALL(cuCtxSetCurrent, context);
    CALL(cuStreamCreate, ADDRESS(stream), 1);
    CALL(cuDeviceGetDefaultMemPool, ADDRESS(default_pool), 0);
    CALL(cuMemPoolCreate, ADDRESS(created_pool), ADDRESS(properties));
    if (count > 1 && !strcmp(arguments[1], "capture")) return print_captured_memsets(), 0;
    if (count > 1) return strcmp(arguments[1], "gaps") ? print_exact_sizes() : print_gaps(), 0;
    for (enum Kind kind = 0; kind < KIND_COUNT; kind++)
        for (const u64 *size = (u64[]){100, 300, 512, 4096, 0}; *size; size++) print_allocation(kind, *size);
    print_pool(ASYNC, default_pool);
    print_pool(FROM_POOL, created_pool);
}
