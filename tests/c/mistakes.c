// Each case has one bug, which a second argument fixes.  Usage: mistakes [CASE [fixed]]
// Statuses are ignored, as in a destructor. A snapshot of findings.rs has line and column numbers of this file.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef void *handle;
enum { WORD_COUNT = 64 };
#define BUFFER_SIZE ((size_t)WORD_COUNT * 4)
#define CU(name, ...) ((int (*)())dlsym(cuda, #name))(__VA_ARGS__)

static void *cuda;
static handle stream_a, stream_b, event, module;
static uint32_t *x, *y, *pinned, host[WORD_COUNT];
static int is_fixed;

// In each kernel, %t and %f are the addresses of word i * stride of `to` and `from`, for thread i.
#define KERNEL(name, body) ".visible .entry " name "(.param .u64 to, .param .u64 from, .param .u32 stride) {\n" \
    ".shared .align 4 .b8 tile[256]; .reg .u64 %t, %f; .reg .u32 %i, %v, %s;\n" \
    "ld.param.u64 %t, [to]; ld.param.u64 %f, [from]; ld.param.u32 %v, [stride]; mov.u32 %i, %tid.x; mul.lo.u32 %v, %v, %i;\n" \
    "mad.wide.u32 %t, %v, 4, %t; mad.wide.u32 %f, %v, 4, %f; mov.u32 %s, tile; mad.lo.u32 %s, %i, 4, %s;\n" body "\nret; }\n"
#define REVERSE(barrier) "ld.u32 %v, [%f]; st.shared.u32 [%s], %v;\n" barrier "\nxor.b32 %s, %s, 252; ld.shared.u32 %v, [%s]; st.u32 [%t], %v;"
static const char PTX[] = ".version 8.0\n.target sm_70\n.address_size 64\n"
    KERNEL("copy", "ld.u32 %v, [%f]; st.u32 [%t], %v;") KERNEL("count", "red.add.u32 [%t], 1;")
    KERNEL("reverse", REVERSE("bar.sync 0;")) KERNEL("hasty", REVERSE(""));

static void launch_kernel(const char *name, handle stream, void *to, void *from, int threads, int stride) {
    handle kernel;
    CU(cuModuleGetFunction, &kernel, module, name);
    CU(cuLaunchKernel, kernel, 1, 1, 1, threads, 1, 1, 0, stream, (void *[]){&to, &from, &stride}, NULL);
}

static void copy(handle stream, void *to, void *from) { launch_kernel("copy", stream, to, from, WORD_COUNT, 1); }

static void add_dependency(handle first, handle second) {
    CU(cuEventRecord, event, first);
    CU(cuStreamWaitEvent, second, event, 0);
}

static void event_too_early(void) {
    if (!is_fixed) add_dependency(stream_a, stream_b);
    copy(stream_a, y, x);
    if (is_fixed) add_dependency(stream_a, stream_b);
    CU(cuMemcpyDtoH_v2, host, x, BUFFER_SIZE);
    CU(cuMemcpyDtoHAsync_v2, host, y, BUFFER_SIZE, stream_b);
}

static void legacy_stream(void) {
    CU(cuMemsetD8_v2, x, 1, BUFFER_SIZE);
    if (is_fixed) add_dependency(NULL, stream_a);
    copy(stream_a, y, x);
}

static void interleaved(void) {
    launch_kernel("copy", stream_a, y, x, WORD_COUNT / 2, 2);
    launch_kernel("copy", stream_b, y + (is_fixed ? 1 : 2), x, WORD_COUNT / 2 - 1, 2);
}

static void atomics(void) {
    launch_kernel("count", stream_a, y, x, WORD_COUNT, 1);
    launch_kernel(is_fixed ? "count" : "copy", stream_b, y, x, WORD_COUNT, 1);
}

static void repeated(void) {
    for (int round = 0; round < 4; round++) CU(cuMemsetD8Async, x, 1, BUFFER_SIZE, round % 2 && !is_fixed ? stream_a : stream_b);
}

static void graph_branches(void) {
    handle graph, executable;
    CU(cuStreamBeginCapture_v2, stream_a, 0);
    add_dependency(stream_a, stream_b);
    copy(stream_a, y, x);
    if (is_fixed) add_dependency(stream_a, stream_b);
    copy(stream_b, x, y);
    add_dependency(stream_b, stream_a);
    CU(cuStreamEndCapture, stream_a, &graph);
    CU(cuGraphInstantiateWithFlags, &executable, graph, (size_t)0);
    CU(cuGraphLaunch, executable, stream_a);
    CU(cuGraphLaunch, executable, is_fixed ? stream_b : stream_a);
    CU(cuGraphExecDestroy, executable), CU(cuGraphDestroy, graph);
}

static void before_allocation(void) {
    uint32_t *buffer;
    CU(cuMemAllocAsync, &buffer, BUFFER_SIZE, stream_a);
    if (is_fixed) add_dependency(stream_a, stream_b);
    copy(stream_b, buffer, x);
    CU(cuMemFreeAsync, buffer, stream_b);
}

static void free_in_use(void) {
    uint32_t *buffer;
    CU(cuMemAllocAsync, &buffer, BUFFER_SIZE, stream_a);
    copy(stream_a, buffer, x);
    if (is_fixed) CU(cuStreamSynchronize, stream_a);
    CU(cuMemFree_v2, buffer);
}

static void kernel_after_free(void) {
    uint32_t *buffer;
    CU(cuMemAllocAsync, &buffer, BUFFER_SIZE, stream_a);
    if (!is_fixed) CU(cuMemFreeAsync, buffer, stream_a);
    copy(stream_a, buffer + 4 * !is_fixed, x);
    if (is_fixed) CU(cuMemFreeAsync, buffer, stream_a);
}

static void copy_after_free(void) {
    uint32_t *buffer, *staging;
    CU(cuMemAllocAsync, &buffer, BUFFER_SIZE, stream_a), CU(cuMemAllocHost_v2, &staging, BUFFER_SIZE);
    if (!is_fixed) CU(cuMemFreeAsync, buffer, stream_a), CU(cuMemFreeHost, staging);
    CU(cuMemcpyDtoDAsync_v2, buffer, x, BUFFER_SIZE, stream_a);
    CU(cuMemcpyHtoDAsync_v2, y, staging, BUFFER_SIZE, stream_a);
    if (is_fixed) CU(cuMemFreeAsync, buffer, stream_a), CU(cuMemFreeHost, staging);
}

static void copy_overrun(void) { CU(cuMemcpyDtoDAsync_v2, y + !is_fixed, x, BUFFER_SIZE, stream_a); }

static void staging_reused(void) {
    for (int round = 0; round < 2; round++) {
        pinned[is_fixed ? round : 0] = round + 1;
        CU(cuMemcpyHtoDAsync_v2, x + round, pinned + (is_fixed ? round : 0), (size_t)4, stream_a);
    }
}

static void kernel_source_changed(void) {
    launch_kernel("copy", stream_a, y, pinned, WORD_COUNT / 2, 1);
    pinned[is_fixed ? WORD_COUNT / 2 : 3] = 9;
}

static void read_too_early(void) {
    CU(cuMemsetD32Async, x, 5, (size_t)WORD_COUNT, stream_a);
    CU(cuMemcpyDtoHAsync_v2, pinned, x, BUFFER_SIZE, stream_a);
    if (is_fixed) CU(cuStreamSynchronize, stream_a);
    printf("%u\n", pinned[2]);
}

static void polled(void) {
    volatile uint32_t *flag;
    CU(cuMemAllocHost_v2, &flag, (size_t)4);
    CU(cuMemsetD32Async, x, 5, (size_t)WORD_COUNT, stream_a);
    if (!is_fixed) CU(cuStreamWriteValue32_v2, stream_a, flag, 1, 0);
    CU(cuMemcpyDtoHAsync_v2, pinned, x, BUFFER_SIZE, stream_a);
    if (is_fixed) CU(cuStreamWriteValue32_v2, stream_a, flag, 1, 0);
    while (!*flag) {}
    printf("%u\n", pinned[0]);
    CU(cuMemFreeHost, flag);
}

// The driver synchronizes the device before it frees memory, unless the memory belongs to a pool.
static void free_as_wait(void) {
    uint32_t *buffer;
    is_fixed ? CU(cuMemAlloc_v2, &buffer, BUFFER_SIZE) : CU(cuMemAllocAsync, &buffer, BUFFER_SIZE, stream_b);
    CU(cuMemsetD32Async, x, 5, (size_t)WORD_COUNT, stream_a);
    CU(cuMemcpyDtoHAsync_v2, pinned, x, BUFFER_SIZE, stream_a);
    CU(cuMemFree_v2, buffer);
    printf("%u\n", pinned[0]);
}

static void half_written(void) {
    uint32_t *buffer;
    CU(cuMemAlloc_v2, &buffer, BUFFER_SIZE);
    launch_kernel("copy", stream_a, buffer, x, is_fixed ? WORD_COUNT : WORD_COUNT / 2, 1);
    copy(stream_a, y, buffer);
    CU(cuMemcpyDtoHAsync_v2, host, buffer, BUFFER_SIZE, stream_a);
    CU(cuMemFree_v2, buffer);
}

static void missing_barrier(void) { launch_kernel(is_fixed ? "reverse" : "hasty", stream_a, y, x, WORD_COUNT, 1); }

static void stale_event(void) {
    handle other_event;
    CU(cuEventCreate, &other_event, 0);
    if (!is_fixed) CU(cuEventDestroy_v2, other_event);
    CU(cuEventRecord, other_event, stream_a);
    if (is_fixed) CU(cuEventDestroy_v2, other_event);
}

static void stale_context(void) {
    handle original_context, primary_context;
    uint32_t *buffer;
    CU(cuCtxGetCurrent, &original_context), CU(cuMemAllocAsync, &buffer, BUFFER_SIZE, stream_a);
    CU(cuDevicePrimaryCtxRetain, &primary_context, 0), CU(cuCtxSetCurrent, primary_context), CU(cuDevicePrimaryCtxRelease_v2, 0);
    if (is_fixed) CU(cuCtxSetCurrent, original_context);
    CU(cuMemFreeAsync, buffer, is_fixed ? stream_a : NULL);
    CU(cuCtxSetCurrent, original_context);
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
    const struct { const char *name; void (*body)(void); } cases[] = {
        CASE(event_too_early), CASE(legacy_stream), CASE(interleaved), CASE(atomics), CASE(repeated), CASE(graph_branches),
        CASE(before_allocation), CASE(free_in_use), CASE(kernel_after_free), CASE(copy_after_free), CASE(copy_overrun),
        CASE(staging_reused), CASE(kernel_source_changed), CASE(read_too_early), CASE(polled), CASE(half_written),
        CASE(missing_barrier), CASE(stale_event), CASE(stale_context), CASE(free_as_wait)};
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        handle context;
        if (argc == 1) puts(cases[index].name);
        if (argc == 1 || strcmp(argv[1], cases[index].name)) continue;
        cuda = dlopen("libcuda.so.1", RTLD_NOW), is_fixed = argc > 2;
        CU(cuInit, 0), CU(cuCtxCreate_v2, &context, 0, 0), CU(cuModuleLoadData, &module, PTX);
        CU(cuStreamCreate, &stream_a, 1), CU(cuStreamCreate, &stream_b, 1), CU(cuEventCreate, &event, 2);
        CU(cuMemAlloc_v2, &x, BUFFER_SIZE), CU(cuMemAlloc_v2, &y, BUFFER_SIZE), CU(cuMemAllocHost_v2, &pinned, BUFFER_SIZE);
        CU(cuMemsetD8_v2, x, 0, BUFFER_SIZE), CU(cuMemsetD8_v2, y, 0, BUFFER_SIZE), CU(cuCtxSynchronize);
        cases[index].body();
        CU(cuCtxSynchronize);
        CU(cuMemFree_v2, x), CU(cuMemFree_v2, y), CU(cuMemFreeHost, pinned), CU(cuCtxDestroy_v2, context);
    }
}
