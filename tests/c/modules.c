// Prints the statuses of loading invalid PTX, and the limits that follow from a kernel's register count.
// Usage: modules invalid | registers. modules.h100 has the output of both on an H100 with driver 580.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void *driver;
#define CU(name, ...) ((int (*)())dlsym(driver, #name))(__VA_ARGS__)
#define ITEM_COUNT(array) (int)(sizeof(array) / sizeof(*array))

static const struct {
    const char *name, *version, *target, *declarations, *body;
} CASES[] = {
    {"valid", "8.0", "sm_90a", ".extern .func unused();", "wgmma.fence.sync.aligned;"},
    {"new_version", "9.2", "sm_90", "?", ""},
    {"undefined_version", "7.9", "sm_80", "", ""},
    {"old_version", "7.0", "sm_90", "", ""},
    {"new_target", "9.0", "sm_120", "", ""},
    {"undefined_suffix", "9.0", "sm_90f", "", ""},
    {"instruction_target", "8.0", "sm_75", "", ".reg .b16 h; tanh.approx.bf16 h, h;"},
    {"instruction_suffix", "8.0", "sm_90", "", "wgmma.fence.sync.aligned;"},
    {"instruction_version", "7.8", "sm_90", "", ".reg .pred p; elect.sync a|p, -1;"},
    {"unknown_type", "8.0", "sm_90", "", "mul.f33 a, a, a;"},
    {"operand_count", "8.0", "sm_90", "", "add.s32 a, a;"},
    {"register_size", "8.0", "sm_90", "", "add.s64 a, a, a;"},
    {"short_address", "8.0", "sm_90", "", "st.global.u32 [a], a;"},
    {"undeclared_label", "8.0", "sm_90", "", "bra end;"},
    {"unresolved_function", "8.0", "sm_90", ".extern .func f();", "call f;"},
    {"shared_227_kib", "8.0", "sm_90", "", ".shared .b8 tile[232448]; st.volatile.shared.u8 [tile], a;"},
    {"shared_228_kib", "8.0", "sm_90", "", ".shared .b8 tile[233472]; st.volatile.shared.u8 [tile], a;"},
    {"constant_size", "8.0", "sm_90", ".const .b8 table[65537];", ""},
};

static void load_invalid_code(void) {
    for (int index = 0; index < ITEM_COUNT(CASES); index++) {
        char ptx[512], log[256] = "";
        snprintf(ptx, sizeof(ptx),
                 ".version %s\n.target %s\n.address_size 64\n.global .u32 counter; %s\n.visible .entry run() {\n.reg .b32 a; %s\n}\n",
                 CASES[index].version, CASES[index].target, CASES[index].declarations, CASES[index].body);
        int options[] = {5, 6}; // CU_JIT_ERROR_LOG_BUFFER and its size
        size_t values[] = {(size_t)log, sizeof(log)}, size;
        void *module, *library, *link, *output;
        printf("%s: module %d", CASES[index].name, CU(cuModuleLoadDataEx, &module, ptx, 2, options, values));
        printf(", log %s", *log && values[1] == strlen(log) ? "filled" : *log ? "truncated" : "empty");
        printf(", library %d", CU(cuLibraryLoadData, &library, ptx, NULL, NULL, 0, NULL, NULL, 0L));
        printf(", kernel %d", CU(cuLibraryGetKernel, &output, library, "run"));
        printf(", variable %d", CU(cuLibraryGetGlobal, &output, &size, library, "counter"));
        printf(", unload %d", CU(cuLibraryUnload, library));
        CU(cuLinkCreate_v2, 0, NULL, NULL, &link);
        printf(", link input %d\n", CU(cuLinkAddData_v2, link, 1, ptx, strlen(ptx) + 1, "input", 0, NULL, 0L));
        CU(cuLinkDestroy, link);
    }
}

// The kernel keeps 70 values live, and returns at once if its parameter is null.
static void *load_large_kernel(void) {
    static char ptx[8192];
    char *end = stpcpy(ptx, ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry run(.param .u64 data) {\n"
                            ".reg .pred p; .reg .b64 x; .reg .f32 f<70>; ld.param.u64 x, [data]; setp.eq.u64 p, x, 0; @p ret;\n");
    for (int index = 0; index < 70; index++) end += sprintf(end, "ld.volatile.global.f32 f%d, [x+%d];\n", index, 4 * index);
    for (int index = 0; index < 70; index++) end += sprintf(end, "st.volatile.global.f32 [x+%d], f%d;\n", 4 * index, 69 - index);
    strcpy(end, "}\n");
    void *module, *function;
    CU(cuModuleLoadData, &module, ptx);
    CU(cuModuleGetFunction, &function, module, "run");
    return function;
}

static void query_register_limits(void) {
    void *function = load_large_kernel(), *data = NULL, *params[] = {&data};
    const int block_sizes[] = {256, 768, 769, 1024, 1025};
    for (int index = 0; index < ITEM_COUNT(block_sizes); index++) {
        int size = block_sizes[index], block_count = -1;
        printf("%d threads: launch %d", size, CU(cuLaunchKernel, function, 1, 1, 1, size, 1, 1L, 0L, NULL, params, NULL));
        CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &block_count, function, size, 0L);
        printf(", resident blocks %d\n", block_count);
    }
    int register_count = -1, max_block_size = -1;
    CU(cuFuncGetAttribute, &register_count, 4, function);
    CU(cuFuncGetAttribute, &max_block_size, 0, function);
    printf("%d registers, at most %d threads, wait %d\n", register_count, max_block_size, CU(cuCtxSynchronize));
}

int main(int argument_count, char **arguments) {
    void *context;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxSetCurrent, context);
    for (int index = 1; index < argument_count; index++) {
        if (!strcmp(arguments[index], "invalid")) load_invalid_code();
        else query_register_limits();
    }
    return CU(cuDevicePrimaryCtxRelease_v2, 0);
}
