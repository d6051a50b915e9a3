// Measures how the time of a workload grows with its size N.  Usage: scale WORKLOAD N    Prints milliseconds.
#include <pthread.h>
#include <time.h>

#include "../rules/rules.h"

static double get_time_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void calls(long size) {
    for (long call = 0; call < size; call++) launch_kernel(step, a, x, 1);
    word(x);
}

static void allocations(long size) {
    uint32_t **buffers = calloc(size, sizeof *buffers);
    for (long index = 0; index < size; index++) { SETUP(cuMemAllocAsync, &buffers[index], Z(64), a); launch_kernel(store, a, buffers[index], index); }
    word(buffers[size / 2]);
    for (long index = 0; index < size; index++) SETUP(cuMemFreeAsync, buffers[index], a);
}

// Each stream waits for an event of the one before.
static void stream_chain(long count) {
    for (long index = 0; index < count; index++) {
        handle stream;
        SETUP(cuStreamCreate, &stream, NON_BLOCKING);
        SETUP(cuStreamWaitEvent, stream, event, 0);
        SETUP(cuMemsetD32Async, x, 1, Z(1), stream);
        SETUP(cuEventRecord, event, stream);
        if (index % 2) SETUP(cuStreamDestroy_v2, stream);
    }
    word(x);
}

// Memset nodes with no edges.
static void graph_branches(long count) {
    handle graph, node, executable;
    uint32_t *words;
    SETUP(cuMemAlloc_v2, &words, Z(4 * count));
    SETUP(cuGraphCreate, &graph, 0);
    for (long index = 0; index < count; index++) {
        struct { uint32_t *destination; size_t pitch; uint32_t value, element_size; size_t width, height; } fill = {words + index, 4, 1, 4, 1, 1};
        SETUP(cuGraphAddMemsetNode, &node, graph, NULL, Z(0), &fill, context);
    }
    SETUP(cuGraphInstantiateWithFlags, &executable, graph, Z(0));
    SETUP(cuGraphLaunch, executable, a);
    word(words);
}

// Each launch follows one entry of a table of pointers.
static void pointer_table(long count) {
    handle indirect_module, kernel;
    uint32_t **entries = calloc(count, sizeof *entries), **table;
    SETUP(cuModuleLoadData, &indirect_module, PTX ".entry indirect(.param .u64 p, .param .u32 unused) {\n"
        ".reg .u64 a; ld.param.u64 a, [p]; ld.u64 a, [a]; st.u32 [a], 1; ret; }");
    SETUP(cuModuleGetFunction, &kernel, indirect_module, "indirect");
    for (long index = 0; index < count; index++) SETUP(cuMemAlloc_v2, &entries[index], Z(4));
    SETUP(cuMemAlloc_v2, &table, count * sizeof *table);
    SETUP(cuMemcpyHtoD_v2, table, entries, count * sizeof *table);
    for (long index = 0; index < count; index++) launch_kernel(kernel, NULL, (uint32_t *)(table + index), 0);
    word(entries[0]);
}

// Each stream fills its own word of one buffer.
static void streams(long size) {
    handle *stream_handles = calloc(size, sizeof *stream_handles);
    uint32_t *words;
    SETUP(cuMemAlloc_v2, &words, Z(4 * size));
    for (long index = 0; index < size; index++) { SETUP(cuStreamCreate, &stream_handles[index], NON_BLOCKING); SETUP(cuMemsetD32Async, words + index, index, Z(1), stream_handles[index]); }
    word(words);
    for (long index = 0; index < size; index++) SETUP(cuStreamDestroy_v2, stream_handles[index]);
}

// Uploads incompressible bytes, runs a kernel on them, and downloads them.
static uint64_t *random_data;
static void payload(long size) {
    uint32_t *buffer;
    SETUP(cuMemAlloc_v2, &buffer, Z(size));
    SETUP(cuMemcpyHtoDAsync_v2, buffer, random_data, Z(size), a);
    launch_kernel(step, a, buffer, 1);
    SETUP(cuMemcpyDtoHAsync_v2, random_data, buffer, Z(size), a);
    SETUP(cuStreamSynchronize, a);
}

static void plain_copies(long size) {
    for (int round = 0; round < 5; round++) memcpy((char *)random_data + size, random_data, size), ++*random_data, memcpy(random_data, (char *)random_data + size, size);
}

static void copies(long size) {
    static uint32_t *buffer;
    if (!buffer) SETUP(cuMemAlloc_v2, &buffer, Z(size));
    for (int round = 0; round < 5; round++) { SETUP(cuMemcpyHtoD_v2, buffer, random_data, Z(size)); SETUP(cuMemcpyDtoH_v2, random_data, buffer, Z(size)); ++*random_data; }
}

static void *launch_long_kernel(void *iteration_count) {
    handle spin_module, kernel;
    SETUP(cuCtxSetCurrent, context);
    SETUP(cuModuleLoadData, &spin_module, PTX ".entry spin(.param .u64 p, .param .u32 n) { .reg .u64 a; .reg .u32 n, v; .reg .pred more;\n"
       "ld.param.u64 a, [p]; ld.param.u32 n, [n]; mov.u32 v, 1;\n"
       "L: mad.lo.u32 v, v, 3, n; sub.u32 n, n, 1; setp.ne.u32 more, n, 0; @more bra L; st.u32 [a], v; }");
    SETUP(cuModuleGetFunction, &kernel, spin_module, "spin");
    launch_kernel(kernel, b, y, (long)iteration_count);
    return NULL;
}

// Makes 1,000 launches while another thread's kernel runs a loop of N iterations.
static pthread_t long_kernel_thread;
static void beside_a_long_kernel(long size) {
    for (int call = 0; call < 1000; call++) launch_kernel(step, a, x, 1);
}

int main(int argc, char **argv) {
#define WORKLOAD(name) {#name, name}
    const struct { const char *name; void (*body)(long); } workloads[] = {
        WORKLOAD(calls), WORKLOAD(allocations), WORKLOAD(streams), WORKLOAD(stream_chain), WORKLOAD(graph_branches), WORKLOAD(pointer_table),
        WORKLOAD(payload), WORKLOAD(plain_copies), WORKLOAD(copies), WORKLOAD(beside_a_long_kernel)};
    long size = atol(argv[2]), selected = 0;
    while (strcmp(workloads[selected].name, topic = argv[1])) selected++;
    cuda = dlopen("libcuda.so.1", RTLD_NOW);
    initialize_device();
    random_data = malloc(2 * size + 8);
    for (uint64_t index = 0, state = 1; index < size / 4; index++) random_data[index] = state = state * 6364136223846793005u + 1;
    if (strstr(topic, "copies")) workloads[selected].body(size);
    if (workloads[selected].body == beside_a_long_kernel) pthread_create(&long_kernel_thread, NULL, launch_long_kernel, (void *)size), usleep(20000);
    double start_ms = get_time_ms();
    workloads[selected].body(size);
    printf("%.3f\n", get_time_ms() - start_ms);
    if (long_kernel_thread) pthread_join(long_kernel_thread, NULL);
}
