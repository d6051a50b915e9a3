// The checks of cluster launches, the cluster attributes of a function, and the cluster occupancy queries.
#include "rules.h"

enum { COOPERATIVE = 2, CLUSTER_DIMENSION = 4, SCHEDULING_POLICY = 5, PREFERRED_DIMENSION = 11 };
enum { MAX_DYNAMIC_SHARED = 8, MUST_BE_SET = 10, WIDTH, HEIGHT, DEPTH, NON_PORTABLE, POLICY };
struct attribute { uint64_t id; uint32_t value[16]; };
struct config { uint32_t grid[3], block[3], shared; handle stream; struct attribute *attributes; uint32_t count; };

// Each kernel stores decimal digits: %is_explicit_cluster, then two each for the cluster's dimensions and %nctaid.x.
#define KERNEL(name, directives) ".visible .entry " #name "(.param .u64 p) " directives " { .reg .u64 a; .reg .u32 v, d; .reg .pred e;\n" \
    "mov.pred e, %is_explicit_cluster; selp.u32 v, 1, 0, e; mov.u32 d, %cluster_nctaid.x; mad.lo.u32 v, v, 100, d;\n" \
    "mov.u32 d, %cluster_nctaid.y; mad.lo.u32 v, v, 100, d; mov.u32 d, %cluster_nctaid.z; mad.lo.u32 v, v, 100, d;\n" \
    "mov.u32 d, %nctaid.x; mad.lo.u32 v, v, 100, d; ld.param.u64 a, [p]; st.u32 [a], v; ret; }\n"
static const char CLUSTER_KERNELS[] = ".version 9.0\n.target sm_90\n.address_size 64\n" KERNEL(plain, "") KERNEL(required, ".reqnctapercluster 2, 2")
    KERNEL(both, ".explicitcluster .reqnctapercluster 2, 1, 1") KERNEL(explicit, ".explicitcluster") KERNEL(limited, ".maxclusterrank 4")
    KERNEL(large, ".reqnctapercluster 16") KERNEL(scaled, ".reqntid 32 .reqnctapercluster 2 .blocksareclusters");
static handle plain, required, both, explicit, limited, large, scaled;

#define CLUSTER(...) {CLUSTER_DIMENSION, {__VA_ARGS__}}
#define ATTRIBUTES(...) a, (struct attribute[]){{0}, __VA_ARGS__} + 1, sizeof((struct attribute[]){{0}, __VA_ARGS__}) / sizeof(struct attribute) - 1
#define GRID(x, y, z, ...) &(struct config){{x, y, z}, {32, 1, 1}, 0, ATTRIBUTES(__VA_ARGS__)}
#define BLOCK(size, shared, ...) &(struct config){{1680, 1, 1}, {size, 1, 1}, shared, ATTRIBUTES(__VA_ARGS__)}
#define LOAD(name) SETUP(cuModuleGetFunction, &name, module, #name)

static void load_kernels(void) {
    SETUP(cuModuleLoadData, &module, CLUSTER_KERNELS);
    LOAD(plain); LOAD(required); LOAD(both); LOAD(explicit); LOAD(limited); LOAD(large); LOAD(scaled);
}

// The functions below return a negated status on failure.
static long launch(handle kernel, struct config *config) {
    int status = CALL(cuLaunchKernelEx, config, kernel, (void *[]){&x}, NULL);
    return status ? -status : word(x);
}
static long launch_without_attributes(handle kernel, int width, int height) {
    int status = CALL(cuLaunchKernel, kernel, width, height, 1, 32, 1, 1, 0, a, (void *[]){&x}, NULL);
    return status ? -status : word(x);
}
static long launch_graph(handle kernel, struct config *config) {
    handle graph, executable;
    SETUP(cuStreamBeginCapture_v2, a, 0);
    int status = CALL(cuLaunchKernelEx, config, kernel, (void *[]){&x}, NULL), end_status = CALL(cuStreamEndCapture, a, &graph);
    if (status || end_status) return -status - 1000 * end_status;
    SETUP(cuGraphInstantiateWithFlags, &executable, graph, Z(0));
    SETUP(cuGraphLaunch, executable, a);
    return word(x);
}
static long launch_node(handle kernel, int width, int height) {
    handle graph, node, executable;
    struct { handle kernel; uint32_t grid[3], block[3], shared; void **params, **extra; handle library_kernel, context; } params = {kernel, {width, height, 1}, {32, 1, 1}, 0, (void *[]){&x}};
    SETUP(cuGraphCreate, &graph, 0);
    int status = CALL(cuGraphAddKernelNode_v2, &node, graph, NULL, Z(0), &params);
    if (status) return -status;
    if ((status = CALL(cuGraphInstantiateWithFlags, &executable, graph, Z(0)))) return -1000 * status;
    SETUP(cuGraphLaunch, executable, a);
    return word(x);
}
static long get_attribute(handle kernel, int attribute) {
    int value, status = CALL(cuFuncGetAttribute, &value, attribute, kernel);
    return status ? -status : value;
}
static long count_clusters(handle kernel, struct config *config) {
    int count, status = CALL(cuOccupancyMaxActiveClusters, &count, kernel, config);
    return status ? -status : count;
}
static long get_max_size(handle kernel, struct config *config) {
    int size, status = CALL(cuOccupancyMaxPotentialClusterSize, &size, kernel, config);
    return status ? -status : size;
}

static void launches(void) {
    load_kernels();
    SHOW(launch(plain, GRID(4, 1, 1)));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(1, 1, 1))));
    SHOW(launch(plain, GRID(4, 2, 2, CLUSTER(2, 2, 2))));
    SHOW(launch(plain, GRID(7, 1, 1, CLUSTER(7, 1, 1))));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(0, 0, 0))));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 0, 0))));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(3, 1, 1))));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 2, 1))));
    SHOW(launch(plain, GRID(0, 1, 1, CLUSTER(9, 1, 1))));
    SHOW(launch(plain, GRID(9, 1, 1, CLUSTER(9, 1, 1))));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 1, 1), CLUSTER(4, 1, 1))));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 1, 1), {COOPERATIVE, {1}})));
    SHOW(launch(plain, BLOCK(1024, 0, CLUSTER(2, 1, 1), {COOPERATIVE, {1}})));
    SHOW(launch(plain, &(struct config){{264, 1, 1}, {1024, 1, 1}, 0, ATTRIBUTES(CLUSTER(8, 1, 1), {COOPERATIVE, {1}})}));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 1, 1), {SCHEDULING_POLICY, {2}})));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 1, 1), {SCHEDULING_POLICY, {3}})));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 1, 1), {PREFERRED_DIMENSION, {4, 1, 1}})));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 1, 1), {PREFERRED_DIMENSION, {3, 1, 1}})));
    SHOW(launch(plain, GRID(4, 1, 1, {PREFERRED_DIMENSION, {4, 1, 1}})));
    SHOW(launch_without_attributes(required, 4, 2));
    SHOW(launch_without_attributes(required, 4, 1));
    SHOW(launch(required, GRID(4, 2, 1, CLUSTER(2, 2, 1))));
    SHOW(launch(required, GRID(4, 2, 1, CLUSTER(4, 1, 1))));
    SHOW(launch(required, GRID(4, 2, 1, CLUSTER(1, 1, 1))));
    SHOW(launch(required, GRID(4, 2, 1, CLUSTER(0, 0, 0))));
    SHOW(launch_without_attributes(both, 4, 1));
    SHOW(launch_without_attributes(explicit, 4, 1));
    SHOW(launch(explicit, GRID(4, 1, 1, CLUSTER(1, 1, 1))));
    SHOW(launch(explicit, GRID(4, 1, 1, CLUSTER(4, 1, 1))));
    SHOW(launch_without_attributes(limited, 4, 1));
    SHOW(launch(limited, GRID(4, 2, 1, CLUSTER(2, 2, 1))));
    SHOW(launch(limited, GRID(5, 1, 1, CLUSTER(5, 1, 1))));
    SHOW(launch_without_attributes(large, 16, 1));
    SHOW(launch_without_attributes(scaled, 3, 1));
    SHOW(launch(scaled, GRID(4, 1, 1, CLUSTER(2, 1, 1))));
    SHOW(launch_graph(plain, GRID(6, 1, 1, CLUSTER(3, 1, 1))));
    SHOW(launch_graph(required, GRID(6, 2, 1)));
    SHOW(launch_node(required, 4, 2));
    SHOW(launch_node(required, 3, 2));
    SHOW(launch_node(explicit, 4, 1));
    SHOW(launch_node(scaled, 3, 1));
}

static void attributes(void) {
    load_kernels();
    handle kernels[] = {plain, required, both, explicit, limited, scaled};
    for (int index = 0; index < 6; index++)
        for (int attribute = MUST_BE_SET; attribute <= POLICY; attribute++)
            printf("clusters: kernel %d, attribute %d = %ld\n", index, attribute, get_attribute(kernels[index], attribute));
    TRY(cuFuncSetAttribute, plain, MUST_BE_SET, 1);
    TRY(cuFuncSetAttribute, plain, POLICY, 2);
    TRY(cuFuncSetAttribute, plain, POLICY, 3);
    TRY(cuFuncSetAttribute, plain, POLICY, -1);
    TRY(cuFuncSetAttribute, required, WIDTH, 2);
    TRY(cuFuncSetAttribute, required, WIDTH, 4);
    TRY(cuFuncSetAttribute, large, NON_PORTABLE, 2);
    SHOW(get_attribute(large, NON_PORTABLE));
    TRY(cuFuncSetAttribute, large, NON_PORTABLE, 1);
    SHOW(launch_without_attributes(large, 16, 1));
    TRY(cuFuncSetAttribute, plain, NON_PORTABLE, 1);
    SHOW(launch(plain, GRID(13, 1, 1, CLUSTER(13, 1, 1))));
    SHOW(launch(plain, GRID(17, 1, 1, CLUSTER(17, 1, 1))));
    SHOW(launch(plain, GRID(32, 1, 1, CLUSTER(32, 1, 1))));
    TRY(cuFuncSetAttribute, plain, WIDTH, -1);
    TRY(cuFuncSetAttribute, plain, WIDTH, 100);
    TRY(cuFuncSetAttribute, plain, WIDTH, 2);
    SHOW(launch_without_attributes(plain, 4, 1));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 1, 1))));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(4, 1, 1))));
    TRY(cuFuncSetAttribute, plain, HEIGHT, 1);
    TRY(cuFuncSetAttribute, plain, DEPTH, 1);
    SHOW(get_attribute(plain, WIDTH));
    SHOW(get_attribute(plain, MUST_BE_SET));
    SHOW(launch_without_attributes(plain, 4, 1));
    SHOW(launch_without_attributes(plain, 3, 1));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(2, 1, 1))));
    SHOW(launch(plain, GRID(4, 1, 1, CLUSTER(4, 1, 1))));
    SHOW(launch_node(plain, 4, 1));
    SHOW(count_clusters(plain, BLOCK(1024, 0)));
    SHOW(get_max_size(plain, BLOCK(1024, 0)));
    for (int attribute = WIDTH; attribute <= DEPTH; attribute++) TRY(cuFuncSetAttribute, plain, attribute, 0);
    SHOW(launch_without_attributes(plain, 3, 1));
}

static void occupancy(void) {
    load_kernels();
    SHOW(count_clusters(plain, BLOCK(1024, 0)));
    SHOW(count_clusters(plain, NULL));
    SHOW(count_clusters(plain, BLOCK(0, 0, CLUSTER(2, 1, 1))));
    SHOW(count_clusters(plain, BLOCK(2048, 0, CLUSTER(2, 1, 1))));
    SHOW(count_clusters(plain, BLOCK(32, 100000, CLUSTER(2, 1, 1))));
    SHOW(count_clusters(plain, BLOCK(32, 0, CLUSTER(16, 1, 1))));
    SHOW(count_clusters(plain, GRID(3, 1, 1, CLUSTER(2, 1, 1))));
    SHOW(count_clusters(plain, GRID(0, 0, 0, CLUSTER(2, 1, 1))));
    SHOW(count_clusters(explicit, BLOCK(1024, 0)));
    SHOW(count_clusters(both, BLOCK(1024, 0)));
    SHOW(count_clusters(both, BLOCK(1024, 0, CLUSTER(4, 1, 1))));
    SHOW(count_clusters(limited, BLOCK(1024, 0, CLUSTER(8, 1, 1))));
    SHOW(get_max_size(plain, BLOCK(1024, 0)));
    SHOW(get_max_size(plain, BLOCK(0, 0)));
    SHOW(get_max_size(plain, BLOCK(2048, 0)));
    SHOW(get_max_size(plain, BLOCK(32, 100000)));
    SHOW(get_max_size(plain, GRID(3, 1, 1, CLUSTER(2, 1, 1))));
    SHOW(get_max_size(both, BLOCK(1024, 0)));
    SHOW(get_max_size(explicit, BLOCK(1024, 0)));
    SHOW(get_max_size(limited, BLOCK(1024, 0)));
    SHOW(get_max_size(large, BLOCK(1024, 0)));
    SETUP(cuFuncSetAttribute, plain, NON_PORTABLE, 1);
    SETUP(cuFuncSetAttribute, plain, MAX_DYNAMIC_SHARED, 200000);
    SHOW(get_max_size(plain, BLOCK(32, 0)));
    SHOW(get_max_size(plain, BLOCK(1024, 200000)));
    const int blocks[][2] = {{1024, 200000}, {1024, 0}, {640, 0}, {256, 0}, {128, 0}, {32, 0}};
    for (int index = 0; index < 6; index++)
        for (uint32_t policy = 0; policy <= 2; policy++) {
            printf("clusters: %d threads, %d bytes, policy %u:", blocks[index][0], blocks[index][1], policy);
            for (uint32_t size = 1; size <= 16; size++)
                printf(" %ld", count_clusters(plain, &(struct config){{size, 1, 1}, {blocks[index][0], 1, 1}, blocks[index][1], ATTRIBUTES(CLUSTER(size, 1, 1), {SCHEDULING_POLICY, {policy}})}));
            puts("");
        }
}

static void clusters(void) {
    initialize_device();
    launches();
    attributes();
    occupancy();
}

int main(int argc, char **argv) {
    TOPIC(clusters);
}
