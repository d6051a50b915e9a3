// A libcuda with 1 MiB of memory. Like the real one, it packs allocations at 512 bytes, and checks ranges and
// counts pool usage by the requested size.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef uint64_t u64;
enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500, CAPACITY = 1 << 20 };
struct pool { u64 used, high; };
struct allocation { u64 base, size; struct pool *pool; };

static _Alignas(512) char memory[CAPACITY];
static struct allocation allocations[256];
static struct pool pools[2];
static int allocation_count, is_capturing;
static u64 offset;

static struct allocation *find_allocation(u64 address) {
    for (struct allocation *allocation = allocations; allocation < allocations + allocation_count; allocation++)
        if (address - allocation->base < allocation->size) return allocation;
    return NULL;
}
static int check_range(u64 address, u64 size) {
    struct allocation *allocation = find_allocation(address);
    return !allocation || address + size > allocation->base + allocation->size;
}
static int allocate(u64 *base, u64 size, struct pool *pool) {
    if (size > CAPACITY - offset) return OUT_OF_MEMORY;
    allocations[allocation_count++] = (struct allocation){*base = (u64)memory + offset, size, pool};
    offset += (size + 511) / 512 * 512;
    if (pool && (pool->used += size) > pool->high) pool->high = pool->used;
    return 0;
}

int cuInit(void) { return 0; }
int cuDevicePrimaryCtxRetain(void **context) { return *context = &offset, 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuStreamCreate(void **stream) { return *stream = &is_capturing, 0; }
int cuStreamSynchronize(void) { return 0; }
int cuStreamBeginCapture_v2(void) { return is_capturing = 1, 0; }
int cuStreamIsCapturing(void *stream, int *status) { return *status = is_capturing, 0; }

int cuMemAlloc_v2(u64 *base, u64 size) { return allocate(base, size, NULL); }
int cuMemAllocManaged(u64 *base, u64 size) { return allocate(base, size, NULL); }
int cuMemAllocHost_v2(u64 *base, u64 size) { return allocate(base, size, NULL); }
int cuMemHostAlloc(u64 *base, u64 size) { return allocate(base, size, NULL); }
int cuMemAllocPitch_v2(u64 *base, u64 *pitch, u64 width, u64 height) {
    return allocate(base, (*pitch = (width + 511) / 512 * 512) * height, NULL);
}
int cuMemAllocFromPoolAsync(u64 *base, u64 size, struct pool *pool) { return allocate(base, size, pool); }
int cuMemAllocAsync(u64 *base, u64 size) {
    if (is_capturing) printf("allocation node of %lu bytes\n", size);
    return allocate(base, size, pools);
}
int cuMemFree_v2(u64 base) {
    struct allocation *allocation = find_allocation(base);
    if (allocation->pool) allocation->pool->used -= allocation->size;
    allocation->size = 0;
    while (allocation_count && !allocations[allocation_count - 1].size) offset = allocations[--allocation_count].base - (u64)memory;
    return 0;
}
int cuMemFreeHost(u64 base) { return cuMemFree_v2(base); }
int cuMemFreeAsync(u64 base) { return cuMemFree_v2(base); }

int cuMemGetAddressRange_v2(u64 *base, u64 *size, u64 address) {
    struct allocation *allocation = find_allocation(address);
    return allocation ? (*base = allocation->base, *size = allocation->size, 0) : NOT_FOUND;
}
int cuPointerGetAttribute(u64 *value, int attribute, u64 address) {
    struct allocation *allocation = find_allocation(address);
    if (!allocation) return INVALID_VALUE;
    return *value = attribute == 11 ? allocation->base : attribute == 12 ? allocation->size : attribute == 17 ? (u64)allocation->pool : address, 0;
}
int cuPointerGetAttributes(unsigned count, int *attributes, u64 **values, u64 address) {
    for (unsigned index = 0; index < count; index++)
        if (cuPointerGetAttribute(values[index], attributes[index], address)) *values[index] = attributes[index] == 4 ? address : 0;
    return 0;
}
int cuMemcpyHtoD_v2(u64 destination, void *source, u64 size) { return check_range(destination, size); }
int cuMemsetD8_v2(u64 destination, char value, u64 size) { return check_range(destination, size); }
// The real driver accepts a captured memset that overruns, and then refuses to instantiate the graph.
int cuMemsetD2D32Async(u64 destination, u64 pitch, int value, u64 width, u64 height) {
    return printf("memset node: %d\n", check_range(destination, pitch * (height - 1) + 4 * width)), 0;
}
int cuMemsetD32Async(u64 destination, int value, u64 width) { return cuMemsetD2D32Async(destination, 0, value, width, 1); }
int cuMemPrefetchAsync(u64 address, u64 size) { return check_range(address, size); }
int cuMemAdvise(u64 address, u64 size) { return check_range(address, size); }
int cuStreamAttachMemAsync(void *stream, u64 base, u64 size) { return size && size != find_allocation(base)->size; }

int cuDeviceGetDefaultMemPool(struct pool **pool) { return *pool = &pools[0], 0; }
int cuMemPoolCreate(struct pool **pool) { return *pool = &pools[1], 0; }
int cuMemPoolGetAttribute(struct pool *pool, int attribute, u64 *value) { return *value = attribute == 7 ? pool->used : pool->high, 0; }
int cuMemPoolSetAttribute(struct pool *pool) { return pool->high = pool->used, 0; }
