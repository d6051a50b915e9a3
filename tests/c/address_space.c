// Programs for the emulator's address space and its scheduling of kernels. Run: ./address_space CASE [VARIANT]
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t u64;
typedef uint32_t u32;
#define MIB (1ul << 20)

static void *driver, *context;
static long variant;

#define TRY(name, ...) ((int (*)())dlsym(driver, #name))(__VA_ARGS__)
#define CALL(name, ...) check_status(#name, TRY(name, __VA_ARGS__))
static void check_status(const char *name, int status) {
    if (status) printf("%s returned %d\n", name, status), exit(3);
}

// Loads a kernel whose three 64-bit parameters are in x, y and z, and whose thread has the grid index `index`.
static void *load_kernel_with(const char *declarations, const char *body) {
    char ptx[4096];
    void *module, *kernel;
    sprintf(ptx, ".version 8.0 .target sm_80 .address_size 64 %s\n"
        ".visible .entry kernel(.param .u64 px, .param .u64 py, .param .u64 pz) {\n"
        ".reg .b64 x, y, z, wide; .reg .b32 index, u, v; .reg .pred p; ld.param.u64 x, [px]; ld.param.u64 y, [py];\n"
        "ld.param.u64 z, [pz]; mov.u32 u, %%ctaid.x; mov.u32 v, %%ntid.x; mov.u32 index, %%tid.x; mad.lo.u32 index, u, v, index;\n"
        "%s\nret; }", declarations, body);
    CALL(cuModuleLoadData, &module, ptx);
    CALL(cuModuleGetFunction, &kernel, module, "kernel");
    return kernel;
}
static void *load_kernel(const char *body) { return load_kernel_with("", body); }

static void launch_grid(void *kernel, u32 block_count, u32 thread_count, void *stream, u64 x, u64 y, u64 z) {
    CALL(cuLaunchKernel, kernel, block_count, 1, 1, thread_count, 1, 1, 0, stream, (void *[]){&x, &y, &z}, NULL);
}
static void launch(void *kernel, void *stream, u64 x, u64 y, u64 z) { launch_grid(kernel, 1, 1, stream, x, y, z); }
static u64 allocate(u64 size) { u64 address; CALL(cuMemAlloc_v2, &address, size); return address; }
static u64 allocate_filled(u64 size, u32 value) { u64 address = allocate(size); CALL(cuMemsetD32_v2, address, value, size / 4); return address; }
static u32 *allocate_pinned(u64 size) { void *address; CALL(cuMemAllocHost_v2, &address, size); return memset(address, 0, size); }
static void *create_stream(void) { void *stream; CALL(cuStreamCreate, &stream, 1); return stream; }
static void synchronize(void) { CALL(cuCtxSynchronize, 0); }
static u32 download(u64 address) { u32 value; CALL(cuMemcpyDtoH_v2, &value, address, 4ul); return value; }
static void print_word(u64 address) { printf("%x\n", download(address)); }
static long get_peak_mib(void) { struct rusage usage; getrusage(RUSAGE_SELF, &usage); return usage.ru_maxrss >> 10; }

#define COPY "ld.global.u32 u, [y]; st.global.u32 [x], u;"
// Waits until y[0] is not zero, and then copies y[1].
#define POLL "again: ld.acquire.sys.global.u32 u, [y]; setp.eq.u32 p, u, 0; @p bra again; ld.volatile.global.u32 u, [y+4]; st.global.u32 [x], u;"

static void print_addresses(void) {
    u64 previous = allocate(512), previous_pinned = (u64)allocate_pinned(4096);
    for (int index = 0; index < 8; index++) {
        u64 address = allocate(512), pinned = (u64)allocate_pinned(4096);
        printf("%lu %lu %ld\n", address, address - previous, labs((long)(pinned - previous_pinned)));
        previous = address, previous_pinned = pinned;
    }
}

// The kernel is given only the address XORed with a constant. `variant` selects device, pinned or managed memory.
static void encoded_pointer(void) {
    u64 input = variant == 0 ? allocate(4) : (u64)allocate_pinned(4), output = allocate(4), mask = 0x5a5a5a5a5a5a5a5a;
    if (variant == 2) CALL(cuMemAllocManaged, &input, 4ul, 1);
    CALL(cuMemsetD32Async, input, 7, 1ul, NULL);
    launch(load_kernel("xor.b64 y, y, z;" COPY), NULL, output, input ^ mask, mask);
    print_word(output);
}

static void overrun(void) {
    u64 first = allocate_filled(512, 0), second = allocate_filled(512, 0);
    launch(load_kernel(COPY), NULL, first + 512, second, 0);
    synchronize();
}

static void write_constant(void) {
    launch(load_kernel_with(".const .u32 limit = 1;", "mov.u64 x, limit; cvta.const.u64 x, x; st.u32 [x], 2;"), NULL, 0, 0, 0);
    synchronize();
}

static void unwritten_after_copy(void) {
    u64 source = allocate(8 * MIB), destination = allocate_filled(8 * MIB, 1);
    launch_grid(load_kernel("mad.wide.u32 x, index, 8, x; st.global.u32 [x], index;"), 4096, 256, NULL, source, 0, 0);
    CALL(cuMemcpyDtoD_v2, destination + 4, source, 8 * MIB - 4);
    print_word(destination + 4 + 8 * 0x12345);
    print_word(destination + 8 + 8 * 0x12345);
}

static void map_page(u64 address, u64 physical, u32 flags) {
    CALL(cuMemMap, address, 2 * MIB, 0ul, physical, 0ul);
    CALL(cuMemSetAccess, address, 2 * MIB, (u32[]){1, 0, flags}, 1ul);
}

// `variant`: 0 is valid, 1 reads an unmapped page, and 2 writes a read-only one.
static void reserved_range(void) {
    u64 range, physical[2], output = allocate_filled(4, 0), moved = 20ul << 30;
    void *copy = load_kernel(COPY);
    CALL(cuMemAddressReserve, &range, 32ul << 30, 0ul, 0ul, 0ul);
    for (int index = 0; index < 2; index++) {
        CALL(cuMemCreate, &physical[index], 2 * MIB, (u32[8]){1, 0, 1, 0}, 0ul);
        map_page(range + index * 2 * MIB, physical[index], 3);
    }
    CALL(cuMemcpyHtoD_v2, range + 2 * MIB - 4, (u32[]){5, 6}, 8ul);
    launch(copy, NULL, range + 2 * MIB + 4, range + 2 * MIB - 4, 0);
    synchronize();
    CALL(cuMemUnmap, range + 2 * MIB, 2 * MIB);
    map_page(range + moved, physical[1], 1);
    launch(copy, NULL, variant == 2 ? range + moved : output, range + (variant == 1 ? 2 * MIB : moved + 4), 0);
    print_word(output), print_word(range + moved);
    printf("small=%d\n", get_peak_mib() < 200);
}

static void sparse_buffer(void) {
    u64 size = 64ul << 30, pool = allocate_filled(size, 9);
    void *copy = load_kernel(COPY);
    for (u64 step = 1; step < 64; step++) {
        CALL(cuMemcpyDtoD_v2, allocate(4), pool, 4ul);
        launch(copy, NULL, pool + (step << 30), pool, 0);
    }
    print_word(pool + (63ul << 30)), print_word(pool + size - 4);
    printf("small=%d\n", get_peak_mib() < 200);
}

static void out_of_memory(void) {
    u64 address;
    setrlimit(RLIMIT_AS, &(struct rlimit){8ul << 30, 8ul << 30});
    printf("%d\n", TRY(cuMemAlloc_v2, &address, 16ul << 30));
    print_word(allocate_filled(MIB, 3));
}

// Each block increments its own buffer, whose address it loads from a table. The last block also writes to the table.
static void parallel_table(void) {
    enum { BLOCK_COUNT = 600 };
    u64 entries[BLOCK_COUNT + 1] = {0}, table = allocate(sizeof entries), total = 0;
    for (int index = 0; index < BLOCK_COUNT; index++) entries[index] = allocate_filled(1024, index);
    CALL(cuMemcpyHtoD_v2, table, entries, sizeof entries);
    launch_grid(load_kernel("mov.u32 u, %ctaid.x; mad.wide.u32 y, u, 8, x; ld.global.u64 y, [y]; mov.u32 v, %tid.x;\n"
        "mad.wide.u32 y, v, 4, y; ld.global.u32 u, [y]; mov.u32 v, 100; again: add.u32 u, u, 1; sub.u32 v, v, 1;\n"
        "setp.ne.u32 p, v, 0; @p bra again; st.global.u32 [y], u; setp.eq.u32 p, index, 153599; @p st.global.u32 [x+4800], u;"),
        BLOCK_COUNT, 256, NULL, table, 0, 0);
    for (int index = 0; index < BLOCK_COUNT; index++) total += download(entries[index] + 1020);
    printf("%lu %u\n", total, download(table + 8 * BLOCK_COUNT));
}

static void *set_flag_later(void *argument) {
    volatile u32 *mailbox = argument;
    usleep(300000);
    mailbox[1] = 7, mailbox[0] = 1;
    return NULL;
}

// `variant` selects the writer: 0 this thread, 1 another thread, 2 a host function, and 3 nothing.
static void poll_host(void) {
    u32 *mailbox = allocate_pinned(8);
    u64 output = allocate(4), copy = allocate(4);
    void *stream = create_stream();
    pthread_t thread;
    launch(load_kernel(POLL), stream, output, (u64)mailbox, 0);
    CALL(cuMemcpyDtoDAsync_v2, copy, output, 4ul, stream);
    printf("query=%d\n", TRY(cuStreamQuery, stream));
    if (variant == 0) set_flag_later(mailbox);
    if (variant == 1) pthread_create(&thread, NULL, set_flag_later, mailbox);
    if (variant == 2) CALL(cuLaunchHostFunc, create_stream(), set_flag_later, mailbox);
    CALL(cuStreamSynchronize, stream);
    print_word(copy);
}

// `variant` selects the writer on a later stream: 0 a copy, 1 a kernel, 2 a kernel that faults first, and 3 nothing.
static void poll_device(void) {
    u64 mailbox = allocate_filled(8, 0), output = allocate(4);
    void *producer = create_stream();
    synchronize();
    launch_grid(load_kernel(POLL), 3, 64, create_stream(), output, mailbox, 0);
    if (variant < 3) CALL(cuMemsetD32Async, mailbox + 4, 7, 1ul, producer);
    if (variant == 0) CALL(cuMemcpyHtoDAsync_v2, mailbox, &(u32){1}, 4ul, producer);
    if (variant == 1 || variant == 2) launch(load_kernel("st.release.gpu.global.u32 [x], 1;"), producer, variant == 1 ? mailbox : 0, 0, 0);
    synchronize();
    print_word(output);
}

// `variant` selects how the kernel reads the flag: 0 with a plain load after a fence, and 1 with an atomic.
static void poll_without_acquire(void) {
    u32 *mailbox = allocate_pinned(8);
    char body[256];
    sprintf(body, "again: fence.sc.sys; %s; setp.eq.u32 p, u, 0; @p bra again; ld.global.u32 u, [x+4]; st.global.u32 [x], u;",
        variant ? "atom.sys.global.add.u32 u, [x], 0" : "ld.global.u32 u, [x]");
    launch(load_kernel(body), NULL, (u64)mailbox, 0, 0);
    set_flag_later(mailbox);
    synchronize();
    printf("%u\n", mailbox[0]);
}

// The kernel acknowledges each request in the next word.
static void ping_pong(void) {
    volatile u32 *mailbox = allocate_pinned(4096);
    launch(load_kernel("again: ld.volatile.global.u32 u, [x]; st.volatile.global.u32 [x+4], u; setp.ne.u32 p, u, 200; @p bra again;"),
        NULL, (u64)mailbox, 0, 0);
    for (u32 request = 1; request <= 200; request++) {
        for (mailbox[0] = request; mailbox[1] != request;) usleep(10);
    }
    synchronize();
    printf("%u\n", mailbox[1]);
}

static volatile u32 *progress;
static void *run_long_kernel(void *kernel) {
    CALL(cuCtxSetCurrent, context);
    launch(kernel, create_stream(), (u64)progress, 0, 0);
    return NULL;
}

// The kernel has no atomic access, and so runs inside its launch call. It writes 1 when it starts and 2 when it ends.
static void beside_long_kernel(void) {
    pthread_t thread;
    progress = allocate_pinned(4);
    pthread_create(&thread, NULL, run_long_kernel,
        load_kernel("st.global.u32 [x], 1; mov.u32 u, 5000000; again: sub.u32 u, u, 1; setp.ne.u32 p, u, 0; @p bra again; st.global.u32 [x], 2;"));
    while (!*progress) usleep(100);
    for (int index = 0; index < 10; index++) download(allocate_filled(4, index));
    printf("%u", *progress);
    pthread_join(thread, NULL);
    printf(" %u\n", *progress);
}

// Each stream waits for the one before, except stream `variant`. Every third stream is not destroyed, and must stay usable.
static void stream_chain(void) {
    u64 output = allocate(4);
    void *event, *streams[51];
    CALL(cuEventCreate, &event, 2);
    for (int index = 1; index <= 50; index++) {
        void *stream = streams[index] = create_stream();
        if (index != variant) CALL(cuStreamWaitEvent, stream, event, 0);
        CALL(cuMemsetD32Async, output, index, 1ul, stream);
        CALL(cuEventRecord, event, stream);
        if (index % 3) CALL(cuStreamDestroy_v2, stream);
    }
    // A stream is not ordered after those that waited for it.
    if (variant < 0) CALL(cuMemsetD32Async, output, 0, 1ul, streams[-variant]);
    synchronize();
    print_word(output);
}

int main(int argc, char **argv) {
#define CASE(name) {#name, name}
    const struct { const char *name; void (*run)(void); } cases[] = {
        CASE(print_addresses), CASE(encoded_pointer), CASE(overrun), CASE(write_constant), CASE(unwritten_after_copy),
        CASE(reserved_range), CASE(sparse_buffer), CASE(out_of_memory), CASE(parallel_table), CASE(poll_host),
        CASE(poll_device), CASE(poll_without_acquire),
        CASE(ping_pong), CASE(beside_long_kernel), CASE(stream_chain)};
    variant = argc > 2 ? atol(argv[2]) : 0;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        if (!strcmp(argv[1], cases[index].name)) return cases[index].run(), 0;
    }
    return 2;
}
