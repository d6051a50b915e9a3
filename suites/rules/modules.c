// The linker, occupancy, and kernel queries.
#include "rules.h"

enum { PTX_INPUT = 1 };
static const char CALLER[] = PTX ".extern .func (.param .u32 r) twice(.param .u32 v);\n.extern .global .u32 offset;\n"
    ".func (.param .u32 r) own() { st.param.u32 [r], 100; ret; }\n"
    ".visible .entry linked(.param .u64 p, .param .u32 value) { .reg .u64 a; .reg .u32 v, w; .param .u32 in; .param .u32 out;\n"
    "ld.param.u64 a, [p]; ld.param.u32 v, [value]; st.param.u32 [in], v; call (out), twice, (in); ld.param.u32 v, [out];\n"
    "call (out), own, (); ld.param.u32 w, [out]; add.u32 v, v, w; ld.global.u32 w, [offset]; add.u32 v, v, w; st.u32 [a], v; ret; }\n";
static const char CALLEE[] = PTX ".visible .global .u32 offset = 5000;\n"
    ".func (.param .u32 r) own() { st.param.u32 [r], 2; ret; }\n"
    ".visible .func (.param .u32 r) twice(.param .u32 v) { .reg .u32 t, f; .param .u32 out;\n"
    "call (out), own, (); ld.param.u32 f, [out]; ld.param.u32 t, [v]; mul.lo.u32 t, t, f; st.param.u32 [r], t; ret; }\n";
#define ADD(text) cuLinkAddData_v2, link, PTX_INPUT, text, sizeof text, "input", 0, NULL, NULL
#define TRY_ADD(text) PRINT_VALUE("add " #text, APPLY(CALL, ADD(text)))
#define APPLY(macro, ...) macro(__VA_ARGS__)

static void linker(void) {
    handle link, image, linked, kernel;
    size_t size;
    initialize_device();
    TRY(cuLinkCreate_v2, 0, NULL, NULL, &link);
    TRY_ADD(CALLER); TRY_ADD(CALLEE);
    TRY(cuLinkComplete, link, &image, &size); SHOW(size > 0);
    TRY(cuModuleLoadData, &linked, image);
    TRY(cuLinkDestroy, link);
    TRY(cuModuleGetFunction, &kernel, linked, "linked");
    launch_kernel(kernel, a, x, 21); SHOW(word(x));

    SETUP(cuLinkCreate_v2, 0, NULL, NULL, &link);
    TRY_ADD(CALLER);
    TRY(cuLinkComplete, link, &image, &size);
    SETUP(cuLinkCreate_v2, 0, NULL, NULL, &link);
    TRY_ADD(CALLEE); TRY_ADD(CALLEE);
    SETUP(cuLinkCreate_v2, 0, NULL, NULL, &link);
    TRY_ADD(PTX ".entry broken( {");
    SETUP(cuLinkCreate_v2, 0, NULL, NULL, &link);
    TRY(cuLinkAddData_v2, link, 99, CALLEE, sizeof CALLEE, "input", 0, NULL, NULL);
    TRY(cuLinkAddData_v2, link, PTX_INPUT, NULL, Z(0), "input", 0, NULL, NULL);
    TRY(cuLinkAddFile_v2, link, PTX_INPUT, "absent.ptx", 0, NULL, NULL);
    TRY(cuLinkCreate_v2, 0, NULL, NULL, NULL);
    TRY(cuLinkDestroy, NULL);
}

static size_t per_thread(int threads) { return threads * 100; }

static void occupancy(void) {
    int blocks, grid, block;
    size_t shared;
    handle tiled, bounded, extra_module;
    initialize_device();
    SETUP(cuModuleLoadData, &extra_module, PTX ".visible .entry tiled(.param .u64 p) { .shared .align 4 .b8 tile[20000]; .reg .u64 a; .reg .u32 v;\n"
       "mov.u32 v, %tid.x; st.shared.u32 [tile], v; bar.sync 0; ld.shared.u32 v, [v]; ld.param.u64 a, [p]; st.u32 [a], v; ret; }\n"
       ".visible .entry bounded() .maxntid 200 { ret; }\n");
    SETUP(cuModuleGetFunction, &tiled, extra_module, "tiled");
    SETUP(cuModuleGetFunction, &bounded, extra_module, "bounded");
    const int rows[][2] = {{1, 0}, {33, 0}, {96, 0}, {1000, 0}, {1025, 0}, {0, 0}, {-1, 0}, {32, 1}, {32, 6273}, {32, 7000}, {64, 29152},
                           {64, 29153}, {64, 49152}, {64, 49153}, {200, 0}, {201, 0}, {225, 0}, {64, 999999}};
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        printf("%s: %d threads and %d bytes:", topic, rows[row][0], rows[row][1]);
        for (handle *kernel = (handle[]){step, tiled, bounded, NULL}; *kernel; kernel++) {
            int status = CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, *kernel, rows[row][0], Z(rows[row][1]));
            printf(" %d", status ? -status : blocks);
            status = CALL(cuOccupancyMaxPotentialBlockSize, &grid, &block, *kernel, NULL, Z(rows[row][1]), rows[row][0]);
            status ? printf(" (-%d)", status) : printf(" (%d x %d)", grid, block);
        }
        puts("");
    }
    TRY(cuOccupancyMaxPotentialBlockSize, &grid, &block, step, per_thread, Z(0), 0); SHOW(grid); SHOW(block);
    TRY(cuOccupancyMaxPotentialBlockSizeWithFlags, &grid, &block, tiled, per_thread, Z(5), 250, 1); SHOW(grid); SHOW(block);
    TRY(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, &blocks, step, 64, Z(0), 7);
    TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, NULL, step, 64, Z(0));
    TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, NULL, 64, Z(0));
    const int block_configs[][2] = {{1, 64}, {4, 64}, {5, 64}, {7, 64}, {11, 64}, {12, 64}, {32, 64}, {33, 64}, {3, 1024}, {0, 64}, {1, 0}, {1, 2000}};
    for (size_t row = 0; row < sizeof block_configs / sizeof *block_configs; row++)
        for (handle *kernel = (handle[]){step, tiled, NULL}; *kernel; kernel++) {
            int status = CALL(cuOccupancyAvailableDynamicSMemPerBlock, &shared, *kernel, block_configs[row][0], block_configs[row][1]);
            printf("%s: room with %d blocks of %d = %ld\n", topic, block_configs[row][0], block_configs[row][1], status ? -status : (long)shared);
        }
    SETUP(cuFuncSetAttribute, step, 8, 200000);
    TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, step, 64, Z(100000)); SHOW(blocks);
    TRY(cuOccupancyAvailableDynamicSMemPerBlock, &shared, step, 2, 64); SHOW(shared);
    for (int percent = 0; percent <= 100; percent += 20) {
        SETUP(cuFuncSetAttribute, step, 9, percent);
        TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, step, 32, Z(10000)); SHOW(blocks);
    }
    for (int cache = 1; cache <= 3; cache++) {
        SETUP(cuFuncSetCacheConfig, tiled, cache);
        TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, tiled, 32, Z(0)); SHOW(blocks);
    }
    SETUP(cuFuncSetAttribute, step, 9, -1);
    for (int blocks = 264; blocks <= 265; blocks++)
        TRY(cuLaunchCooperativeKernel, bounded, blocks * 16, 1, 1, 32, 1, 1, 0, a, NULL);
}

static void queries(void) {
    int loaded = 9;
    initialize_device();
    TRY(cuFuncIsLoaded, &loaded, step); SHOW(loaded);
}

int main(int argc, char **argv) { TOPIC(linker), TOPIC(occupancy), TOPIC(queries); }
