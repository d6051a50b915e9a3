// Runs a small CUDA program given as arguments, one step each: "JOB STEP A B C D", with numbers for A to D.
// Jobs share only the context. The program needs no CUDA header, and exits at the first call that fails.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernels.h"

enum { WORD_COUNT = 16, PINNED = 4, MANAGED = 5, TABLE = 6, FIRST_SCRATCH_SLOT = 8, SCRATCH_PINNED = 8, SLOT_COUNT = 13 };
static const size_t BUFFER_SIZE = WORD_COUNT * 4, POINTER_SIZE = 8, WORD_SIZE = 4;

// A slot holds the address of a buffer. Slots below PINNED are device buffers, slots from TABLE up are buffers that
// hold one pointer, and slots from FIRST_SCRATCH_SLOT up are scratch buffers.
static struct job { uint64_t slot[SLOT_COUNT]; void *stream, *event, *module, *generator, *lt; } jobs[2];
static void *context;

static int (*find_function(const char *library, const char *name))() {
    void *handle = dlopen(library, RTLD_NOW), *function = handle ? dlsym(handle, name) : NULL;
    if (!function) fprintf(stderr, "%s\n", dlerror()), exit(3);
    return function;
}
static int ignores_failures;
static void check_status(const char *name, int status) {
    if (status) printf("%s failed with %d\n", name, status);
    if (status && !ignores_failures) exit(1);
}
#define CALL(library, name, ...) check_status(#name, find_function(library, #name)(__VA_ARGS__))
#define CU(...) CALL("libcuda.so.1", __VA_ARGS__)
#define RAND(...) CALL("libcurand.so.10", __VA_ARGS__)
#define LT(...) CALL("libcublasLt.so.13", __VA_ARGS__)
#define RTC(...) CALL("libnvrtc.so.13", __VA_ARGS__)

// Fills `words` with floats near 1. Only word 9 depends on `seed`.
static uint32_t *fill_pattern(uint32_t *words, uint64_t seed) {
    for (int i = 0; i < WORD_COUNT; i++) words[i] = 0x3f800000 + (i == 9 ? seed : (uint32_t)i);
    return words;
}

// Prints the line in one call, because the main thread may exit while a host function prints.
static void print_words(int job, const uint32_t *words) {
    char line[16 + WORD_COUNT * 9];
    int length = sprintf(line, "%d:", job);
    for (int i = 0; i < WORD_COUNT; i++) length += sprintf(line + length, " %x", words[i]);
    strcpy(line + length, "\n"), fputs(line, stdout);
}

static void launch_kernel(struct job *job, const char *name, unsigned threads, uint64_t a, uint64_t b, uint64_t c) {
    void *function;
    uint64_t padding = getpid();
    CU(cuModuleGetFunction, &function, job->module, name);
    CU(cuLaunchKernel, function, 1, 1, 1, threads, 1, 1, 0, job->stream, (void *[]){&a, &b, &c, &padding}, NULL);
}

// Loads kernels.ptx with `factor` as the multiplier of `mix`, and with the number `comment` in a PTX comment.
static void load_module(struct job *job, uint64_t factor, uint64_t comment) {
    static char ptx[sizeof KERNELS + 64];
    sprintf(ptx, "// %lu\n%s", comment, KERNELS);
    strstr(ptx, "factor, 3")[8] = '0' + factor % 10;
    CU(cuModuleLoadData, &job->module, ptx);
}

// Launches a kernel with one 8 KiB argument. The kernel stores the last word of it at the address in the first word.
static void launch_with_large_argument(struct job *job, uint64_t destination, uint64_t value) {
    void *module, *function;
    CU(cuModuleLoadData, &module, ".version 8.1\n.target sm_70\n.address_size 64\n.entry wide(.param .align 8 .b8 all[8192]) {\n"
       ".reg .u64 to, value; ld.param.u64 to, [all]; ld.param.u64 value, [all + 8184]; st.u64 [to], value; }");
    CU(cuModuleGetFunction, &function, module, "wide");
    CU(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, job->stream, (void *[]){(uint64_t[1024]){destination, [1023] = value}}, NULL);
}

static void run_matmul(struct job *job, uint64_t result, uint64_t matrix, uint64_t bias) {
    void *desc, *layout;
    if (!job->lt) LT(cublasLtCreate, &job->lt);
    LT(cublasLtMatmulDescCreate, &desc, 68, 0);
    LT(cublasLtMatmulDescSetAttribute, desc, 7, &(int){4}, WORD_SIZE);
    LT(cublasLtMatmulDescSetAttribute, desc, 8, &bias, POINTER_SIZE);
    LT(cublasLtMatrixLayoutCreate, &layout, 0, 4L, 4L, 4L);
    LT(cublasLtMatmul, job->lt, desc, &(float){1}, matrix, layout, matrix, layout, &(float){0}, result, layout, result, layout, NULL, NULL, 0L, job->stream);
}

static void compile_with_nvrtc(void) {
    void *program;
    size_t size;
    char option[4096], *ptx;
    snprintf(option, sizeof option, "-I%s", getenv("HEADERS"));
    RTC(nvrtcCreateProgram, &program, "#include <value.h>\n__global__ void k(int *p) { *p = VALUE; }", "k.cu", 0, NULL, NULL);
    RTC(nvrtcCompileProgram, program, 1, (char *[]){option});
    RTC(nvrtcGetPTXSize, program, &size);
    RTC(nvrtcGetPTX, program, ptx = malloc(size));
    printf("%s", ptx);
}

// A host function that prints the pinned buffer and then overwrites it. `data` holds the job ID, the address and a seed.
static void print_and_overwrite(void *data) {
    uint64_t *arguments = data;
    print_words(arguments[0], (uint32_t *)arguments[1]);
    fill_pattern((uint32_t *)arguments[1], arguments[2]);
}

static void *query_context(void *count) {
    for (uintptr_t i = 0; i < (uintptr_t)count; i++) CU(cuCtxSetCurrent, context), CU(cuCtxGetCurrent, &(void *){0});
    return NULL;
}

#define STEP(word) else if (!strcmp(name, #word))
#include "client_features.h"

static int is_pinned(uint64_t slot) { return slot == PINNED || slot == SCRATCH_PINNED; }

static void run_step(int job_id, const char *name, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    struct job *job = &jobs[job_id];
    uint64_t *slot = job->slot, address;
    uint32_t words[WORD_COUNT];
    void *stream = job->stream, *handle;
    if (!strcmp(name, "stream")) CU(cuStreamCreate, &job->stream, 1);
    STEP(load) load_module(job, a, b);
    STEP(alloc) {
        size_t size = b ? b : BUFFER_SIZE;
        if (is_pinned(a)) CU(cuMemAllocHost_v2, &slot[a], size);
        else if (a == MANAGED) CU(cuMemAllocManaged, &slot[a], size, 1);
        else CU(cuMemAlloc_v2, &slot[a], size);
    }
    STEP(alloc_unused) CU(cuMemAlloc_v2, &address, a + 1);
    STEP(free) { if (is_pinned(a)) CU(cuMemFreeHost, slot[a]); else CU(cuMemFree_v2, slot[a]); }
    STEP(ignore_failures) ignores_failures = 1;
    STEP(sync) CU(cuStreamSynchronize, stream);
    STEP(record_event) {
        if (!job->event) CU(cuEventCreate, &job->event, 2);
        CU(cuEventRecord, job->event, stream);
    }
    STEP(wait_for_event) { if (job->event) CU(cuEventSynchronize, job->event); }
    STEP(upload) CU(cuMemcpyAsync, slot[a] + c * WORD_SIZE, fill_pattern(words, b), BUFFER_SIZE - c * WORD_SIZE, stream);
    STEP(upload_word) CU(cuMemcpyAsync, slot[a], &b, POINTER_SIZE, stream);
    STEP(fill) CU(cuMemsetD32Async, slot[a] + c * WORD_SIZE, b, WORD_COUNT - c - d, stream);
    STEP(copy) {
        uint64_t destination_index = d % (WORD_COUNT + 1 - c), source_index = a == b ? destination_index : d / 4 % (WORD_COUNT + 1 - c);
        CU(cuMemcpyAsync, slot[a] + destination_index * WORD_SIZE, slot[b] + source_index * WORD_SIZE, c * WORD_SIZE, stream);
    }
    STEP(download) {
        if (b) CU(cuMemcpyAsync, words, slot[a], b * WORD_SIZE, stream);
        CU(cuMemcpyAsync, words + b, slot[a] + b * WORD_SIZE, BUFFER_SIZE - b * WORD_SIZE, stream), print_words(job_id, words);
    }
    STEP(host_write) CU(cuStreamSynchronize, stream), fill_pattern((uint32_t *)slot[a], b);
    STEP(host_write_no_sync) fill_pattern((uint32_t *)slot[a], b);
    STEP(host_read) CU(cuStreamSynchronize, stream), print_words(job_id, (uint32_t *)slot[a]);
    STEP(host_function) CU(cuLaunchHostFunc, stream, print_and_overwrite, memcpy(malloc(24), (uint64_t[]){job_id, slot[PINNED], a}, 24));
    STEP(upload_pointer) CU(cuMemcpyAsync, slot[a], &slot[b], POINTER_SIZE, stream);
    STEP(print_pointee) {
        CU(cuMemcpyAsync, &address, slot[a], POINTER_SIZE, stream);
        for (int i = 0; i < FIRST_SCRATCH_SLOT; i++) if (slot[i] == address) printf("%d: points to slot %d\n", job_id, i);
    }
    STEP(variable) {
        CU(cuModuleGetGlobal_v2, &address, &(size_t){0}, job->module, a ? "scale" : "counter");
        CU(cuMemcpyAsync, address, &b, WORD_SIZE, stream);
    }
    STEP(mix) launch_kernel(job, name, d, slot[a], slot[b], c);
    STEP(peek) launch_kernel(job, name, WORD_COUNT, slot[a], slot[b], 0);
    STEP(poke) launch_kernel(job, name, WORD_COUNT, slot[a], b, 0);
    STEP(keep) launch_kernel(job, name, 1, slot[a], slot[b], 0);
    STEP(globals) launch_kernel(job, name, WORD_COUNT, slot[a], 0, 0);
    STEP(bump) launch_kernel(job, name, 1, 0, 0, 0);
    STEP(fault) launch_kernel(job, name, 1, 0, 0, 0);
    STEP(wide) launch_with_large_argument(job, slot[a], b);
    STEP(seed) {
        RAND(curandCreateGenerator, &job->generator, 100), RAND(curandSetStream, job->generator, stream);
        RAND(curandSetPseudoRandomGeneratorSeed, job->generator, a);
    }
    STEP(random) RAND(curandGenerate, job->generator, slot[a] + b * WORD_SIZE, WORD_COUNT - b);
    STEP(matmul) run_matmul(job, slot[a], slot[b], slot[c]);
    STEP(compile) compile_with_nvrtc();
    STEP(swap) CALL("libcublas.so.13", cublasCreate_v2, &handle), CALL("libcublas.so.13", cublasSswap_v2_64, handle, 1, slot[a], 1, slot[b], 1);
    STEP(round_trip) {
        char *bytes = memset(malloc(a), 1, a);
        CU(cuMemAlloc_v2, &slot[0], a), CU(cuMemcpyAsync, slot[0], bytes, a, stream), launch_kernel(job, "mix", WORD_COUNT, slot[0], slot[0], 0);
        CU(cuMemcpyAsync, bytes, slot[0], a, stream), print_words(job_id, (uint32_t *)bytes);
    }
    STEP(copy_oversized) printf("%d\n", find_function("libcuda.so.1", "cuMemcpyAsync")(slot[0], words, (size_t)1 << 60, stream));
    STEP(poll) for (uint64_t i = 0; i < a; i++) CU(cuCtxGetCurrent, &handle);
    STEP(threads) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, query_context, (void *)a);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }
    STEP(sync_by_proc_address) {
        CU(cuGetProcAddress_v2, "cuStreamSynchronize", &handle, 12000, a, &(int){0});
        check_status("cuStreamSynchronize", ((int (*)())handle)(NULL));
    }
    STEP(undeclared) {
        int (*call)(long, long, long, long, long, long, long, long, double, long, float, long) = (void *)find_function("libcuda.so.1", "cuGraphAddNode");
        int status = call(1, 2, 3, 4, 5, 6, 7, 8, 0.5, 9, 0.25f, 10), error = errno;
        printf("%d %d\n", status, error);
    }
    STEP(fork) { if (fork()) wait(NULL); else CU(cuDriverGetVersion, &(int){0}), exit(0); }
    STEP(signal) raise(a);
    STEP(exit) exit(a);
    else if (!run_feature_step(name, a, b, c)) fprintf(stderr, "no step %s\n", name), exit(3);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    CU(cuInit, 0), CU(cuDevicePrimaryCtxRetain, &context, 0), CU(cuCtxSetCurrent, context);
    for (int i = 1; i < argc; i++) {
        int job_id;
        char name[32];
        uint64_t operands[4] = {0};
        if (sscanf(argv[i], "%d %31s %lu %lu %lu %lu", &job_id, name, operands, operands + 1, operands + 2, operands + 3) < 2) return 3;
        run_step(job_id, name, operands[0], operands[1], operands[2], operands[3]);
    }
}
