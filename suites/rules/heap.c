// The heap of device code, and 128-bit atomics.
#include "rules.h"

enum { HEAP_LIMIT = 2 };
static const char HEAP_KERNELS[] = ".version 8.3\n.target sm_90\n.address_size 64\n"
    ".extern .func (.param .u64 r) malloc(.param .u64 size);\n.extern .func free(.param .u64 block);\n.global .u64 saved;\n"
    // Stores the size in a new block of that size, and reports whether the allocation succeeded.
    ".visible .entry create(.param .u64 p, .param .u32 size) { .reg .u64 a, block; .reg .u32 v; .reg .pred ok; .param .u64 in, out;\n"
    "ld.param.u32 v, [size]; cvt.u64.u32 a, v; st.param.u64 [in], a; call (out), malloc, (in); ld.param.u64 block, [out];\n"
    "st.global.u64 [saved], block; setp.ne.u64 ok, block, 0; @ok st.u32 [block], v;\n"
    "selp.u32 v, 1, 0, ok; ld.param.u64 a, [p]; st.u32 [a], v; ret; }\n"
    ".visible .entry release(.param .u64 p, .param .u32 unused) { .reg .u64 a, block; .reg .u32 v; .param .u64 in;\n"
    "ld.global.u64 block, [saved]; ld.u32 v, [block]; ld.param.u64 a, [p]; st.u32 [a], v;\n"
    "st.param.u64 [in], block; call free, (in); ret; }\n"
    // Replaces 16 zero bytes with copies of `value`, and then exchanges them with the next 16.
    ".visible .entry swap(.param .u64 p, .param .u32 value) { .reg .u64 a, h; .reg .u32 v; .reg .b128 zero, new, old;\n"
    "ld.param.u64 a, [p]; ld.param.u32 v, [value]; mov.b64 h, {v, v}; mov.b128 new, {h, h}; mov.u64 h, 0; mov.b128 zero, {h, h};\n"
    "atom.cas.b128 old, [a], zero, new; atom.global.exch.b128 new, [a+16], old; ret; }\n";
static handle create, release, swap;

static void load_kernels(void) {
    initialize_device();
    SETUP(cuModuleLoadData, &module, HEAP_KERNELS);
    SETUP(cuModuleGetFunction, &create, module, "create");
    SETUP(cuModuleGetFunction, &release, module, "release");
    SETUP(cuModuleGetFunction, &swap, module, "swap");
}

static void limits(void) {
    size_t size;
    initialize_device();
    TRY(cuCtxSetLimit, HEAP_LIMIT, Z(64)); SETUP(cuCtxGetLimit, &size, HEAP_LIMIT); SHOW(size);
    TRY(cuCtxSetLimit, HEAP_LIMIT, Z(64 << 20));
    load_kernels();
    for (int round = 0; round < 5; round++) {
        launch_kernel(create, a, x, 20000000 + round); SHOW(word(x));
        launch_kernel(release, a, x, 0); SHOW(word(x));
    }
    launch_kernel(create, a, x, 65 << 20); SHOW(word(x));
}

static void wide_atomics(void) {
    load_kernels();
    launch_kernel(swap, a, x, 7); SHOW(word(x + 3)); SHOW(word(x + 7));
    launch_kernel(swap, a, x, 8); SHOW(word(x + 3)); SHOW(word(x + 7));
}

int main(int argc, char **argv) {
    TOPIC(limits);
    TOPIC(wide_atomics);
}
