// The statuses of each way to launch a block that needs too many registers. register_limits.h200 has a GPU's output.
#include <cstdio>
#include <cuda.h>
#include <cuda_runtime.h>

__global__ void hold_values(volatile float *data) {
    float values[120];
#pragma unroll
    for (int index = 0; index < 120; index++) values[index] = data[index];
#pragma unroll
    for (int index = 0; index < 120; index++) data[119 - index] = values[119 - index] * values[index];
}

int main() {
    float *data;
    int register_count;
    CUfunction function;
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec executable;
    void *arguments[] = {&data};
    cudaMalloc(&data, 4096), cudaGetFuncBySymbol(&function, (void *)hold_values);
    cuFuncGetAttribute(&register_count, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
    printf("regs %d launch %d coop %d\n", register_count, cuLaunchKernel(function, 1, 1, 1, 1024, 1, 1, 0, 0, arguments, 0),
        cuLaunchCooperativeKernel(function, 1, 1, 1, 1024, 1, 1, 0, 0, arguments));
    CUDA_KERNEL_NODE_PARAMS params = {function, 1, 1, 1, 1024, 1, 1, 0, arguments};
    cuGraphCreate(&graph, 0);
    printf("add %d\n", cuGraphAddKernelNode(&node, graph, 0, 0, &params));
    printf("inst %d\n", cuGraphInstantiate(&executable, graph, 0));
    cuGraphDestroy(graph);
    params.blockDimX = 32;
    cuGraphCreate(&graph, 0), cuGraphAddKernelNode(&node, graph, 0, 0, &params), cuGraphInstantiate(&executable, graph, 0);
    params.blockDimX = 1024;
    printf("set %d\n", cuGraphKernelNodeSetParams(node, &params));
    printf("execset %d\n", cuGraphExecKernelNodeSetParams(executable, node, &params));
    cuGraphExecDestroy(executable), cuGraphDestroy(graph), cudaFree(data);
}
