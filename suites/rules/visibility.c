// Visibility of device writes to a host that does not synchronize; addresses that kernels return; device printf.
#include <pthread.h>

#include "rules.h"

static const char EXTRA_KERNELS[] = PTX
    ".extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 arguments);\n"
    ".global .align 1 .b8 format[11] = {100, 101, 118, 105, 99, 101, 32, 37, 117, 10, 0};\n"  // "device %u\n"
    ".visible .entry print(.param .u64 p, .param .u32 value) { .local .align 8 .b8 list[8]; .reg .u64 f, l; .reg .u32 v;\n"
    "ld.param.u32 v, [value]; st.local.u32 [list], v; cvta.global.u64 f, format; cvta.local.u64 l, list;\n"
    "{ .param .b64 a; .param .b64 b; .param .b32 s; st.param.b64 [a], f; st.param.b64 [b], l; call.uni (s), vprintf, (a, b); } ret; }\n"
    ".visible .entry signal(.param .u64 p, .param .u32 value) { .reg .u64 a; .reg .u32 v;\n"
    "ld.param.u64 a, [p]; ld.param.u32 v, [value]; fence.sc.sys; st.volatile.u32 [a], v; ret; }\n"
    ".visible .entry store_before(.param .u64 p, .param .u32 value) { .reg .u64 a; .reg .u32 v;\n"
    "ld.param.u64 a, [p]; ld.param.u32 v, [value]; st.u32 [a + -4], v; ret; }\n"
    ".visible .entry store_after(.param .u64 p, .param .u32 value) { .reg .u64 a; .reg .u32 v;\n"
    "ld.param.u64 a, [p]; ld.param.u32 v, [value]; st.u32 [a + 4], v; ret; }\n"
    ".visible .entry store_self(.param .u64 p, .param .u32 value) { .reg .u64 a, b;\n"
    "ld.param.u64 a, [p]; add.u64 b, a, 24; st.u64 [a], b; ret; }\n";

static handle extra_module;

static void initialize_with_extra_kernels(void) {
    initialize_device();
    SETUP(cuModuleLoadData, &extra_module, EXTRA_KERNELS);
}

static handle get_kernel(const char *name) {
    handle kernel;
    SETUP(cuModuleGetFunction, &kernel, extra_module, name);
    return kernel;
}

static uint32_t *allocate_zeroed(size_t size, int is_managed) {
    void *memory;
    if (is_managed) SETUP(cuMemAllocManaged, &memory, size, 1);
    else SETUP(cuMemAllocHost_v2, &memory, size);
    return memset(memory, 0, size);
}

static uint32_t wait_until_set(volatile uint32_t *flag) {
    for (int attempt = 0; attempt < 5000 && !*flag; attempt++) usleep(1000);
    return *flag;
}

static void poll_flag(void) {
    initialize_with_extra_kernels();
    for (int is_managed = 0; is_managed < 2; is_managed++) {
        uint32_t *flag = allocate_zeroed(4, is_managed), *data = allocate_zeroed(64, 0);
        for (int round = 1; round <= 3; round++) {
            launch_kernel(step, a, x, round);
            SETUP(cuMemcpyDtoHAsync_v2, data, x, Z(4), a);
            launch_kernel(get_kernel("signal"), a, flag, round);
            SHOW(wait_until_set(flag));
            SHOW(*data);
            *flag = 0, *data = 0;
        }
        TRY(cuStreamSynchronize, a);
        SHOW(*flag + *data);
    }
}

static void poll_download(void) {
    initialize_device();
    for (size_t size = 4; size <= 64; size *= 16) {
        uint32_t *data = allocate_zeroed(size, 0);
        launch_kernel(step, a, x, 7);
        SETUP(cuMemcpyDtoHAsync_v2, data, x, Z(4), a);
        SHOW(wait_until_set(data));
    }
}

static void free_as_wait(void) {
    initialize_device();
    uint32_t *result = allocate_zeroed(4, 1), *download = allocate_zeroed(4096, 0);
    launch_kernel(store, a, result, 5);
    launch_kernel(store, a, x, 6);
    SETUP(cuMemcpyDtoHAsync_v2, download, x, Z(256), a);
    TRY(cuMemFree_v2, y);
    SHOW(*result);
    SHOW(*download);
}

static void write_beside_kernel(void) {
    initialize_device();
    uint32_t *words = allocate_zeroed(8192, 0);
    launch_kernel(store, a, words, 1);
    words[2000] = 2;
    launch_kernel(step, a, words + 2000, 3);
    TRY(cuStreamSynchronize, a);
    SHOW(words[0]);
    SHOW(words[2000]);
}

// Only the last result of such a loop is in the trace.
static void loop_on_large_buffer(void) {
    initialize_device();
    uint32_t *words = allocate_zeroed(4 << 20, 1);
    for (int digit = 1; digit <= 4; digit++) launch_kernel(step, a, words + 1000, digit);
    TRY(cuMemFree_v2, y);
    SHOW(words[1000]);
}

static void use_boundary_pointers(void) {
    uint32_t *first, *second, *stored;
    initialize_with_extra_kernels();
    SETUP(cuMemAlloc_v2, &first, Z(512));
    SETUP(cuMemAlloc_v2, &second, Z(512));
    launch_kernel(get_kernel("store_before"), a, first + 128, 8);
    launch_kernel(get_kernel("store_after"), a, second - 1, 9);
    launch_kernel(get_kernel("store_self"), a, x, 0);
    SHOW(word(first + 127));
    SHOW(word(second));
    SETUP(cuMemcpyDtoH_v2, &stored, x, sizeof stored);
    SHOW(stored - x);
}

static void print_from_kernels(void) {
    handle graph, executable;
    initialize_with_extra_kernels();
    launch_kernel(get_kernel("print"), a, NULL, 1);
    TRY(cuStreamSynchronize, a);
    SETUP(cuStreamBeginCapture_v2, a, 0);
    launch_kernel(get_kernel("print"), a, NULL, 2);
    launch_kernel(get_kernel("print"), a, NULL, 3);
    SETUP(cuStreamEndCapture, a, &graph);
    SETUP(cuGraphInstantiateWithFlags, &executable, graph, Z(0));
    SETUP(cuGraphLaunch, executable, a);
    TRY(cuCtxSynchronize);
}

static void *launch_on_pinned_memory(void *words) {
    SETUP(cuCtxSetCurrent, context);
    launch_kernel(store, b, words, 4);
    return NULL;
}

// The recorder's own wait must not invalidate another thread's capture.
static void write_during_capture(void) {
    handle graph;
    pthread_t thread;
    initialize_device();
    uint32_t *words = allocate_zeroed(4, 0);
    launch_kernel(store, a, x, 1);
    SETUP(cuStreamBeginCapture_v2, a, 0);
    pthread_create(&thread, NULL, launch_on_pinned_memory, words), pthread_join(thread, NULL);
    TRY(cuStreamEndCapture, a, &graph);
    TRY(cuStreamSynchronize, b);
    SHOW(*words);
}

static void download_behind_wait(void) {
    initialize_device();
    uint32_t *gate = allocate_zeroed(64, 0), *data = allocate_zeroed(64, 0);
    launch_kernel(step, a, x, 1);
    SETUP(cuCtxSynchronize);
    SETUP(cuStreamWaitValue32_v2, a, gate, 1, 1);
    launch_kernel(step, a, x, 2);
    SETUP(cuMemcpyDtoHAsync_v2, data, x, Z(4), a);
    *gate = 1;
    TRY(cuStreamSynchronize, a);
    SHOW(*data);
}

int main(int argc, char **argv) {
    TOPIC(poll_flag);
    TOPIC(poll_download);
    TOPIC(free_as_wait);
    TOPIC(write_beside_kernel);
    TOPIC(loop_on_large_buffer);
    TOPIC(use_boundary_pointers);
    TOPIC(print_from_kernels);
    TOPIC(write_during_capture);
    TOPIC(download_behind_wait);
}
