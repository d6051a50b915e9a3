// Shared code of the programs whose output is compared with a GPU's. Each line of output is the source text of a call
// or an expression, and its value. A name inside TRY, SHOW or TOPIC is therefore part of the recorded answers.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void *handle;
static void *cuda;
static const char *topic;

#define CALL(name, ...) ((int (*)())dlsym(cuda, #name))(__VA_ARGS__)
#define PRINT_VALUE(text, value) do { long printed_value = (long)(value); printf("%s: %s = %ld\n", topic, text, printed_value); } while (0)
#define TRY(name, ...) PRINT_VALUE(#name "(" #__VA_ARGS__ ")", CALL(name, __VA_ARGS__))
#define SHOW(value) PRINT_VALUE(#value, value)
// Makes a setup call, which is printed only if it fails.
#define SETUP(name, ...) do { int call_status = CALL(name, __VA_ARGS__); if (call_status) PRINT_VALUE(#name "(" #__VA_ARGS__ ")", call_status); } while (0)
// Converts an argument to size_t, as the calls have no prototypes.
#define Z(number) ((size_t)(number))

// A topic is a group of checks. Each runs in its own process, so that a device fault affects no other topic.
// argv[1] selects the topics whose names start with it.
#define TOPIC(body) run_topic(#body, body, argc > 1 ? argv[1] : "")
static void run_topic(const char *name, void (*body)(void), const char *prefix) {
    int status;
    if (strncmp(name, prefix, strlen(prefix))) return;
    setvbuf(stdout, NULL, _IOLBF, 0);
    topic = name;
    if (!fork()) {
        alarm(20);
        cuda = dlopen("libcuda.so.1", RTLD_NOW);
        body();
        _exit(0);
    }
    if (wait(&status) > 0 && status) SHOW(status);
}

#define PTX ".version 8.0\n.target sm_70\n.address_size 64\n"
// step: *p = *p * 10 + digit, which shows what ran and in what order.
static const char KERNELS[] = PTX
    ".visible .entry step(.param .u64 p, .param .u32 digit) { .reg .u64 a; .reg .u32 v, d;\n"
    "ld.param.u64 a, [p]; ld.param.u32 d, [digit]; ld.u32 v, [a]; mad.lo.u32 v, v, 10, d; st.u32 [a], v; ret; }\n"
    ".visible .entry store(.param .u64 p, .param .u32 value) { .reg .u64 a; .reg .u32 v;\n"
    "ld.param.u64 a, [p]; ld.param.u32 v, [value]; st.u32 [a], v; ret; }\n";

enum { NON_BLOCKING = 1, NO_TIMING = 2 };
static handle context, module, step, store, a, b, event;
static uint32_t *x, *y;  // 256 zeroed bytes each, on the device

static void initialize_device(void) {
    SETUP(cuInit, 0);
    SETUP(cuDevicePrimaryCtxRetain, &context, 0);
    SETUP(cuCtxSetCurrent, context);
    SETUP(cuModuleLoadData, &module, KERNELS);
    SETUP(cuModuleGetFunction, &step, module, "step");
    SETUP(cuModuleGetFunction, &store, module, "store");
    SETUP(cuStreamCreate, &a, NON_BLOCKING);
    SETUP(cuStreamCreate, &b, NON_BLOCKING);
    SETUP(cuEventCreate, &event, NO_TIMING);
    SETUP(cuMemAlloc_v2, &x, Z(256));
    SETUP(cuMemAlloc_v2, &y, Z(256));
    SETUP(cuMemsetD8_v2, x, 0, Z(256));
    SETUP(cuMemsetD8_v2, y, 0, Z(256));
    SETUP(cuCtxSynchronize);
}

static void launch_kernel(handle kernel, handle stream, uint32_t *address, uint32_t value) {
    SETUP(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&address, &value}, NULL);
}

// Synchronizes the context, and returns the word at `address`, or -1 if the download fails.
static long word(uint32_t *address) {
    uint32_t value;
    SETUP(cuCtxSynchronize);
    return CALL(cuMemcpyDtoH_v2, &value, address, Z(4)) ? -1 : (long)value;
}

enum { HOST = 1, DEVICE = 2, ARRAY = 3 };
struct copy_operand { size_t x, y, z, level; int type; void *host, *device, *array, *reserved; size_t pitch, height; };
struct copy { struct copy_operand from, to; size_t width, height, depth; };
