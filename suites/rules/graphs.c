// Graphs: topology, node types and updates.
#include "rules.h"

struct kernel_node { handle kernel; unsigned shape[7]; void **params, **extra; handle library_kernel, context; };
struct fill_node { void *to; size_t pitch; unsigned value, size; size_t width, height; };
struct host_node { void (*function)(void *); void *data; };
struct allocation_node { int pinned, handles, on_device, device; char rest[72]; void *access; size_t accesses, size; uint32_t *address; };
struct update { int result; handle node, from; };
#define KERNEL(kernel, address, value) &(struct kernel_node){kernel, {1, 1, 1, 1, 1, 1}, (void *[]){&address, &(int){value}}}
#define FILL(address, value) &(struct fill_node){address, 0, value, 4, 1, 1}
#define COPY(to, from) &(struct copy){{.type = DEVICE, .device = from}, {.type = DEVICE, .device = to}, 4, 1, 1}

static handle graph, other, ready, second, n[16], node, from[16], to[16];
static size_t count;
static int kind;

// Returns the index of `target` in `nodes`, or -1.
static int position(handle *nodes, handle target) {
    for (int index = 0; index < 16; index++) if (nodes[index] == target) return index;
    return -1;
}

// Prints the node types, edges and roots of `source_graph`, and stores its nodes in `n`.
static void print_graph(handle source_graph) {
    memset(n, 0, sizeof n);
    count = 16;
    SETUP(cuGraphGetNodes, source_graph, n, &count);
    printf("%s: kinds", topic);
    for (size_t index = 0; index < count; index++) { SETUP(cuGraphNodeGetType, n[index], &kind); printf(" %d", kind); }
    count = 16;
    SETUP(cuGraphGetEdges, source_graph, from, to, &count);
    printf(", edges");
    for (size_t index = 0; index < count; index++) printf(" %d>%d", position(n, from[index]), position(n, to[index]));
    count = 16;
    SETUP(cuGraphGetRootNodes, source_graph, from, &count);
    printf(", roots");
    for (size_t index = 0; index < count; index++) printf(" %d", position(n, from[index]));
    puts("");
}

// Zeroes `*x`, launches an executable graph, and returns `*x`.
static long run(handle executable) {
    SETUP(cuMemsetD32Async, x, 0, Z(1), a);
    SETUP(cuGraphLaunch, executable, a);
    return word(x);
}

static long run_graph(handle source_graph) {
    handle executable;
    int status = CALL(cuGraphInstantiateWithFlags, &executable, source_graph, Z(0));
    if (status) return -status;
    long result = run(executable);
    SETUP(cuGraphExecDestroy, executable);
    return result;
}

// Captures a graph of `length` sequential launches of `step`, with digits from `first` up.
static handle chain(int first, int length) {
    handle captured;
    SETUP(cuStreamBeginCapture_v2, a, 0);
    for (int index = 0; index < length; index++) launch_kernel(step, a, x, first + index);
    SETUP(cuStreamEndCapture, a, &captured);
    return captured;
}

static void count_up(void *total) { ++*(int *)total; }

static void captured_shape(void) {
    int total = 0, status;
    uint64_t id, same;
    handle *tails;
    initialize_device();
    TRY(cuStreamGetCaptureInfo_v2, a, &status, NULL, NULL, NULL, NULL); SHOW(status);
    SETUP(cuStreamBeginCapture_v2, a, 0);
    TRY(cuStreamGetCaptureInfo_v2, a, &status, &id, NULL, NULL, &count); SHOW(status); SHOW(count);
    SETUP(cuMemsetD32Async, y, 7, Z(1), a);
    SETUP(cuEventRecord, event, a);
    SETUP(cuStreamWaitEvent, b, event, 0);
    launch_kernel(step, a, x, 1);
    launch_kernel(step, b, y, 2);
    SETUP(cuLaunchHostFunc, b, count_up, &total);
    SETUP(cuEventRecord, event, b);
    SETUP(cuStreamWaitEvent, a, event, 0);
    TRY(cuStreamGetCaptureInfo_v2, a, &status, &same, &other, &tails, &count); SHOW(same == id); SHOW(count);
    handle tail = tails[1];
    TRY(cuStreamGetCaptureInfo, b, &status, &same); SHOW(same == id);
    SETUP(cuMemcpyDtoDAsync_v2, x + 1, y, Z(4), a);
    SETUP(cuStreamWaitEvent, a, event, 0);
    launch_kernel(step, a, x, 3);
    SETUP(cuStreamEndCapture, a, &graph);
    SHOW(graph == other);
    print_graph(graph);
    SHOW(position(n, tail));
    count = 16; TRY(cuGraphNodeGetDependencies, n[4], from, &count); SHOW(count); SHOW(position(n, from[0]));
    count = 16; TRY(cuGraphNodeGetDependentNodes, n[0], from, &count); SHOW(count); SHOW(position(n, from[0]));
    TRY(cuGraphNodeGetDependencies_v2, n[4], NULL, NULL, &count); SHOW(count);
    TRY(cuGraphNodeGetDependentNodes_v2, n[5], NULL, NULL, &count); SHOW(count);
    TRY(cuGraphGetEdges_v2, graph, NULL, NULL, NULL, &count); SHOW(count);
    SHOW(run_graph(graph)); SHOW(word(x + 1)); SHOW(total);
    TRY(cuGraphAddKernelNode_v2, &node, graph, &n[5], Z(1), KERNEL(step, x, 4));
    SHOW(run_graph(graph));
}

static void edits(void) {
    initialize_device();
    print_graph(graph = chain(1, 3));
    TRY(cuGraphRemoveDependencies, graph, &n[0], &n[2], Z(1));
    TRY(cuGraphRemoveDependencies, graph, NULL, NULL, Z(0));
    TRY(cuGraphRemoveDependencies, graph, &n[0], &n[1], Z(1));
    TRY(cuGraphAddDependencies_v2, graph, &n[2], &n[0], NULL, Z(1));
    print_graph(graph);
    SHOW(run_graph(graph));
    TRY(cuGraphClone, &other, graph);
    TRY(cuGraphNodeFindInClone, &node, n[1], other);
    TRY(cuGraphNodeFindInClone, &second, n[1], graph);
    TRY(cuGraphKernelNodeSetParams_v2, node, KERNEL(step, x, 9));
    TRY(cuGraphMemsetNodeSetParams, node, FILL(x, 1));
    TRY(cuGraphRemoveDependencies_v2, graph, &n[2], &n[0], NULL, Z(1));
    TRY(cuGraphDestroyNode, n[0]);
    TRY(cuGraphDestroyNode, NULL);
    print_graph(graph);
    SHOW(run_graph(graph)); SHOW(run_graph(other));
    print_graph(other);
    SHOW(position(n, node));
    struct kernel_node seen = {0};
    TRY(cuGraphKernelNodeGetParams_v2, node, &seen);
    SHOW(seen.kernel == step); SHOW(seen.shape[0]); SHOW(*(uint32_t **)seen.params[0] == x); SHOW(*(int *)seen.params[1]);
    TRY(cuGraphClone, &other, NULL);
}

static void kinds(void) {
    int total = 0, unused = 0;
    struct fill_node fill = {0};
    struct copy copy = {0};
    initialize_device();
    SETUP(cuGraphCreate, &graph, 0);
    TRY(cuGraphAddMemsetNode, &n[0], graph, NULL, Z(0), FILL(y, 5), context);
    TRY(cuGraphAddMemcpyNode, &n[1], graph, &n[0], Z(1), COPY(x, y), context);
    TRY(cuGraphAddChildGraphNode, &n[2], graph, &n[1], Z(1), other = chain(1, 2));
    SETUP(cuGraphDestroy, other);
    TRY(cuGraphAddHostNode, &n[3], graph, &n[2], Z(1), &(struct host_node){count_up, &total});
    TRY(cuGraphAddHostNode, &node, graph, NULL, Z(0), &(struct host_node){NULL, &unused});
    TRY(cuGraphAddEventRecordNode, &n[4], graph, &n[3], Z(1), event);
    TRY(cuGraphAddEventRecordNode, &node, graph, NULL, Z(0), NULL);
    TRY(cuGraphAddChildGraphNode, &node, graph, NULL, Z(0), NULL);
    print_graph(graph);
    SHOW(run_graph(graph)); SHOW(total);
    TRY(cuGraphMemsetNodeGetParams, n[0], &fill); SHOW(fill.to == y); SHOW(fill.value); SHOW(fill.size);
    TRY(cuGraphMemsetNodeGetParams, n[1], &fill);
    TRY(cuGraphMemcpyNodeGetParams, n[1], &copy); SHOW(copy.to.device == x); SHOW(copy.width);
    TRY(cuGraphEventRecordNodeGetEvent, n[4], &node); SHOW(node == event);
    TRY(cuGraphEventWaitNodeGetEvent, n[4], &node);
    TRY(cuGraphMemsetNodeSetParams, n[0], FILL(y + 1, 6));
    TRY(cuGraphMemcpyNodeSetParams, n[1], COPY(x, y + 1));
    TRY(cuGraphHostNodeSetParams, n[3], &(struct host_node){count_up, &unused});
    SHOW(run_graph(graph)); SHOW(total); SHOW(unused);
}

static void events(void) {
    handle done;
    initialize_device();
    SETUP(cuEventCreate, &done, 0);
    SETUP(cuStreamBeginCapture_v2, a, 0);
    TRY(cuStreamWaitEvent, a, event, 1);
    launch_kernel(step, a, x, 2);
    TRY(cuEventRecordWithFlags, done, a, 1);
    SETUP(cuStreamEndCapture, a, &graph);
    print_graph(graph);
    SETUP(cuGraphInstantiateWithFlags, &ready, graph, Z(0));
    launch_kernel(step, b, x, 1);
    SETUP(cuEventRecord, event, b);
    TRY(cuGraphLaunch, ready, a);
    TRY(cuStreamWaitEvent, b, done, 0);
    launch_kernel(step, b, x, 3);
    TRY(cuEventSynchronize, done);
    SHOW(word(x));
    TRY(cuGraphEventWaitNodeSetEvent, n[0], done);
    TRY(cuGraphExecEventRecordNodeSetEvent, ready, n[2], event);
    TRY(cuGraphAddEventWaitNode, &node, graph, NULL, Z(0), event);
    SHOW(run_graph(graph));
}

static void updates(void) {
    struct update update;
    uint64_t flags = 99;
    unsigned enabled = 99;
    initialize_device();
    print_graph(graph = chain(1, 2));
    struct { uint64_t flags; handle stream, node; int result; } how = {0, NULL, NULL, 99};
    TRY(cuGraphInstantiateWithParams, &ready, graph, &how); SHOW(how.result);
    TRY(cuGraphExecGetFlags, ready, &flags); SHOW(flags);
    TRY(cuGraphExecKernelNodeSetParams_v2, ready, n[1], KERNEL(step, x, 7));
    SHOW(run(ready)); SHOW(run_graph(graph));
    TRY(cuGraphExecKernelNodeSetParams_v2, ready, n[1], KERNEL(store, x, 8)); SHOW(run(ready));
    TRY(cuGraphExecMemsetNodeSetParams, ready, n[1], FILL(x, 1), context);
    TRY(cuGraphNodeSetEnabled, ready, n[1], 0); SHOW(run(ready));
    TRY(cuGraphNodeGetEnabled, ready, n[1], &enabled); SHOW(enabled);
    TRY(cuGraphExecUpdate_v2, ready, other = chain(5, 2), &update); SHOW(update.result); SHOW(run(ready));
    TRY(cuGraphNodeSetEnabled, ready, n[1], 1); SHOW(run(ready));
    handle first = n[0];
    print_graph(other);
    TRY(cuGraphExecKernelNodeSetParams_v2, ready, n[0], KERNEL(step, x, 3));
    TRY(cuGraphExecKernelNodeSetParams_v2, ready, first, KERNEL(step, x, 4)); SHOW(run(ready));
    TRY(cuGraphExecUpdate_v2, ready, chain(1, 3), &update); SHOW(update.result); SHOW(update.node == NULL);
    SETUP(cuGraphRemoveDependencies, other, &n[0], &n[1], Z(1));
    TRY(cuGraphExecUpdate_v2, ready, other, &update); SHOW(update.result); SHOW(position(n, update.node));
    SETUP(cuGraphDestroyNode, n[1]);
    SETUP(cuGraphAddMemsetNode, &n[1], other, &n[0], Z(1), FILL(x, 1), context);
    TRY(cuGraphExecUpdate_v2, ready, other, &update); SHOW(update.result); SHOW(position(n, update.node));
    TRY(cuGraphExecUpdate_v2, ready, NULL, &update);
    TRY(cuGraphExecUpdate_v2, NULL, other, &update);
    TRY(cuGraphExecUpdate_v2, ready, graph, NULL);
    SHOW(run(ready));

    SETUP(cuGraphCreate, &graph, 0);
    SETUP(cuGraphAddMemsetNode, &n[0], graph, NULL, Z(0), FILL(y, 5), context);
    SETUP(cuGraphAddMemcpyNode, &n[1], graph, &n[0], Z(1), COPY(x, y), context);
    SETUP(cuGraphAddEmptyNode, &n[2], graph, &n[1], Z(1));
    SETUP(cuGraphInstantiateWithFlags, &ready, graph, Z(0));
    TRY(cuGraphExecMemsetNodeSetParams, ready, n[0], FILL(y + 1, 6), context);
    TRY(cuGraphExecMemcpyNodeSetParams, ready, n[1], COPY(x, y + 1), context); SHOW(run(ready));
    TRY(cuGraphExecMemsetNodeSetParams, ready, n[0], &(struct fill_node){y, 0, 9, 4, 2, 1}, context); SHOW(run(ready));
    TRY(cuGraphExecMemsetNodeSetParams, ready, n[0], &(struct fill_node){y, 8, 9, 4, 2, 2}, context);
    TRY(cuGraphNodeSetEnabled, ready, n[2], 0);
}

static void memory(void) {
    uint32_t *scratch, *kept, *outer;
    initialize_device();
    SETUP(cuMemAllocAsync, &outer, Z(64), a);
    SETUP(cuStreamBeginCapture_v2, a, 0);
    TRY(cuMemAllocAsync, &scratch, Z(64), a);
    launch_kernel(store, a, scratch, 4);
    SETUP(cuMemcpyDtoDAsync_v2, x, scratch, Z(4), a);
    TRY(cuMemFreeAsync, scratch, a);
    TRY(cuMemFreeAsync, outer, a);
    TRY(cuStreamEndCapture, a, &graph);
    print_graph(graph);
    TRY(cuGraphClone, &other, graph);
    TRY(cuGraphDestroyNode, n[1]);
    TRY(cuGraphInstantiateWithFlags, &ready, graph, Z(0));
    TRY(cuGraphInstantiateWithFlags, &second, graph, Z(0));
    SHOW(run(ready)); SHOW(run(ready));

    SETUP(cuStreamBeginCapture_v2, a, 0);
    SETUP(cuMemAllocAsync, &kept, Z(64), a);
    launch_kernel(store, a, kept, 6);
    SETUP(cuStreamEndCapture, a, &graph);
    SETUP(cuGraphInstantiateWithFlags, &ready, graph, Z(0));
    TRY(cuMemFreeAsync, kept, a);
    TRY(cuGraphLaunch, ready, a); SHOW(word(kept));
    TRY(cuGraphLaunch, ready, a);
    TRY(cuMemFreeAsync, kept, a);
    TRY(cuMemFreeAsync, kept, a);
    TRY(cuGraphLaunch, ready, a); SHOW(word(kept));
    TRY(cuMemFree_v2, kept);
    SETUP(cuGraphExecDestroy, ready);
    TRY(cuGraphInstantiateWithFlags, &ready, graph, Z(1));
    TRY(cuGraphLaunch, ready, a);
    TRY(cuGraphLaunch, ready, a);
    SETUP(cuGraphExecDestroy, ready);
    SETUP(cuGraphDestroy, graph);
    SHOW(word(kept));
    TRY(cuMemFree_v2, kept);
    TRY(cuDeviceGraphMemTrim, 0);
}

int main(int argc, char **argv) {
    TOPIC(captured_shape), TOPIC(edits), TOPIC(kinds), TOPIC(events), TOPIC(updates), TOPIC(memory);
}
