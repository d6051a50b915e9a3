// Usage: probe [CASE...]. Prints the JIT outputs of loads and links; all cases by default.
// Build with `cc probe.c -o probe -ldl`. On a GPU, set CUDA_CACHE_DISABLE=1: a cached compilation logs less.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define HEADER ".version 7.8\n.target sm_75\n.address_size 64\n"
static const char VALID[] = HEADER ".visible .entry run() { ret; }\n";
static const char INVALID[] = HEADER ".visible .entry run() { nonsense; }\n";
static const char UNDEFINED[] = HEADER ".extern .func missing();\n.visible .entry run() { call missing; ret; }\n";

enum { THREADS_PER_BLOCK = 1, WALL_TIME, INFO_LOG, INFO_SIZE, ERROR_LOG, ERROR_SIZE, LOG_VERBOSE = 12 };
enum { PTX_INPUT = 1, STALE = '?' };

static void *driver;
#define CALL(name, ...) ((int (*)(long, long, long, long, long, long, long, long))dlsym(driver, #name))(PAD(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0))
#define PAD(a, b, c, d, e, f, g, h, ...) (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f), (long)(g), (long)(h)

static char info_log[1024], error_log[1024];
static int options[] = {INFO_LOG, INFO_SIZE, ERROR_LOG, ERROR_SIZE, WALL_TIME, LOG_VERBOSE, THREADS_PER_BLOCK};
static long values[7];

// Returns the number of options. `threads` is left out if it is zero.
static int reset_options(long capacity, long verbose, long threads) {
    long initial[] = {(long)info_log, capacity, (long)error_log, capacity, -1, verbose, threads};
    memcpy(values, initial, sizeof values);
    memset(info_log, STALE, sizeof info_log);
    memset(error_log, STALE, sizeof error_log);
    return threads ? 7 : 6;
}

// Prints the bytes up to the last one that has changed.
static void print_log(const char *name, const char *log, long size) {
    int end = sizeof info_log;
    while (end && log[end - 1] == STALE) end--;
    printf(" %s=%ld:\"", name, size);
    for (int i = 0; i < end; i++) printf(log[i] >= ' ' ? "%c" : "\\%o", (unsigned char)log[i]);
    putchar('"');
}

static void print_outputs(const char *call, int status) {
    printf("%s: %d", call, status);
    print_log("info", info_log, values[1]);
    print_log("error", error_log, values[3]);
    printf(" threads=%ld time=%s\n", values[6], values[4] == -1 ? "unset" : "set");
}

static void load_module(const char *ptx, int count) {
    long module;
    print_outputs("load", CALL(cuModuleLoadDataEx, &module, ptx, count, options, values));
}

static void load_library(const char *ptx, int count) {
    long library, module;
    int status = CALL(cuLibraryLoadData, &library, ptx, options, values, count);
    print_outputs("library", status);
    if (!status) print_outputs("module", CALL(cuLibraryGetModule, &module, library));
}

static void link_ptx(const char *ptx, int count) {
    long link, image, size;
    print_outputs("create", CALL(cuLinkCreate_v2, count, options, values, &link));
    int status = CALL(cuLinkAddData_v2, link, PTX_INPUT, ptx, strlen(ptx) + 1, "input.ptx");
    print_outputs("add", status);
    if (!status) print_outputs("complete", CALL(cuLinkComplete, link, &image, &size));
    print_outputs("destroy", CALL(cuLinkDestroy, link));
}

static const struct {
    const char *name;
    void (*run)(const char *, int);
    const char *ptx;
    long capacity, verbose, threads;
} CASES[] = {
    {"load", load_module, VALID, 1024},
    {"load_verbose", load_module, VALID, 1024, 1},
    {"load_threads", load_module, VALID, 1024, 0, 100},
    {"load_invalid", load_module, INVALID, 1024},
    {"load_truncated", load_module, INVALID, 8},
    {"link", link_ptx, VALID, 1024},
    {"link_verbose", link_ptx, VALID, 1024, 1},
    {"link_invalid", link_ptx, INVALID, 1024},
    {"link_undefined", link_ptx, UNDEFINED, 1024},
    {"library", load_library, VALID, 1024},
    {"library_verbose", load_library, VALID, 1024, 1},
    {"library_invalid", load_library, INVALID, 1024},
};

int main(int count, char **arguments) {
    long context;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        int is_selected = count == 1;
        for (int j = 1; j < count; j++) is_selected |= !strcmp(arguments[j], CASES[i].name);
        if (!is_selected) continue;
        if (count != 2) printf("# %s\n", CASES[i].name);
        CASES[i].run(CASES[i].ptx, reset_options(CASES[i].capacity, CASES[i].verbose, CASES[i].threads));
    }
}
