// The runtime's functions that the probe calls, and the registrations that nvcc would write for it.
#include <stddef.h>

typedef void *Ptr;
typedef const void *In;
typedef struct { unsigned x, y, z; } Dim;
typedef struct { int kind, id; } Location;
typedef struct { int id, pad, value[16]; } LaunchAttribute;
typedef struct { Dim grid, block; size_t shared; Ptr stream; LaunchAttribute *attributes; unsigned count; } Config;
typedef struct { In function; Dim grid, block; unsigned shared; Ptr *args, *extra; } KernelNode;
typedef struct { Ptr ptr; size_t pitch; unsigned value, element_size; size_t width, height; } MemsetNode;
typedef struct { size_t x, y, z; } Triple;
typedef struct { Ptr ptr; size_t pitch, width, height; } Pitched;
typedef struct { Ptr array; Triple position; Pitched memory; } CopyOperand;
typedef struct { CopyOperand src, dst; Triple extent; int kind; } Copy3D;
enum { H2H, H2D, D2H, D2D, INFER };

#if MAJOR == 12
#define cudaGetDeviceProperties cudaGetDeviceProperties_v2
#define cudaStreamGetCaptureInfo(stream, status, id, graph, after, edges, count) \
    cudaStreamGetCaptureInfo_v2(stream, status, id, graph, after, count)
int cudaStreamGetCaptureInfo_v2(Ptr, int *, Ptr, Ptr, Ptr, Ptr), cudaMemAdvise(In, size_t, int, int),
    cudaMemPrefetchAsync(In, size_t, int, Ptr), cudaGraphAddDependencies(Ptr, Ptr *, Ptr *, size_t);
#define ADVISE(ptr, size, advice, device) cudaMemAdvise(ptr, size, advice, device)
#define PREFETCH(ptr, size, device) cudaMemPrefetchAsync(ptr, size, device, 0)
#define DEPEND(graph, from, to) cudaGraphAddDependencies(graph, from, to, 1)
#else
int cudaStreamGetCaptureInfo(Ptr, int *, Ptr, Ptr, Ptr, Ptr, Ptr), cudaMemAdvise(In, size_t, int, Location),
    cudaMemPrefetchAsync(In, size_t, Location, unsigned, Ptr), cudaGraphAddDependencies(Ptr, Ptr *, Ptr *, Ptr, size_t);
#define ADVISE(ptr, size, advice, device) cudaMemAdvise(ptr, size, advice, (Location){1, device})
#define PREFETCH(ptr, size, device) cudaMemPrefetchAsync(ptr, size, (Location){1, device}, 0, 0)
#define DEPEND(graph, from, to) cudaGraphAddDependencies(graph, from, to, 0, 1)
#endif

const char *cudaGetErrorName(int), *cudaGetErrorString(int);
int cudaGetLastError(void), cudaPeekAtLastError(void), cudaRuntimeGetVersion(int *), cudaDriverGetVersion(int *),
    cudaGetDriverEntryPoint(In, Ptr, size_t, int *), cudaGetDriverEntryPointByVersion(In, Ptr, unsigned, size_t, int *);
int cudaGetDeviceCount(int *), cudaGetDevice(int *), cudaSetDevice(int), cudaInitDevice(int, unsigned, unsigned),
    cudaGetDeviceProperties(Ptr, int), cudaDeviceGetAttribute(int *, int, int), cudaGetDeviceFlags(unsigned *),
    cudaSetDeviceFlags(unsigned), cudaDeviceSynchronize(void), cudaDeviceReset(void), cudaDeviceGetLimit(size_t *, int),
    cudaDeviceSetLimit(int, size_t), cudaDeviceCanAccessPeer(int *, int, int), cudaDeviceEnablePeerAccess(int, unsigned),
    cudaDeviceDisablePeerAccess(int), cudaDeviceGetStreamPriorityRange(int *, int *), cudaDeviceGetCacheConfig(int *),
    cudaDeviceSetCacheConfig(int), cudaDeviceGetPCIBusId(char *, int, int), cudaDeviceGetByPCIBusId(int *, In);
int cudaMalloc(Ptr, size_t), cudaMallocHost(Ptr, size_t), cudaHostAlloc(Ptr, size_t, unsigned), cudaFree(Ptr),
    cudaMallocManaged(Ptr, size_t, unsigned), cudaMallocPitch(Ptr, size_t *, size_t, size_t), cudaFreeHost(Ptr),
    cudaMalloc3D(Pitched *, Triple), cudaHostRegister(Ptr, size_t, unsigned), cudaHostUnregister(Ptr),
    cudaHostGetDevicePointer(Ptr, Ptr, unsigned), cudaHostGetFlags(unsigned *, Ptr), cudaMemGetInfo(size_t *, size_t *),
    cudaMallocAsync(Ptr, size_t, Ptr), cudaFreeAsync(Ptr, Ptr), cudaMallocAsync_ptsz(Ptr, size_t, Ptr),
    cudaFreeAsync_ptsz(Ptr, Ptr), cudaPointerGetAttributes(Ptr, In), cudaDeviceGetDefaultMemPool(Ptr *, int),
    cudaMemPoolSetAttribute(Ptr, int, Ptr), cudaMemPoolGetAttribute(Ptr, int, Ptr),
    cudaMallocFromPoolAsync(Ptr, size_t, Ptr, Ptr), cudaMemRangeGetAttribute(Ptr, size_t, int, In, size_t);
int cudaMemcpy(Ptr, In, size_t, int), cudaMemcpy_ptds(Ptr, In, size_t, int), cudaMemcpyAsync(Ptr, In, size_t, int, Ptr),
    cudaMemcpyAsync_ptsz(Ptr, In, size_t, int, Ptr), cudaMemcpy2D(Ptr, size_t, In, size_t, size_t, size_t, int),
    cudaMemcpy2DAsync(Ptr, size_t, In, size_t, size_t, size_t, int, Ptr), cudaMemcpy3D(const Copy3D *),
    cudaMemcpyPeer(Ptr, int, In, int, size_t), cudaMemcpyPeerAsync(Ptr, int, In, int, size_t, Ptr),
    cudaMemset(Ptr, int, size_t), cudaMemsetAsync(Ptr, int, size_t, Ptr), cudaMemsetAsync_ptsz(Ptr, int, size_t, Ptr),
    cudaMemset2D(Ptr, size_t, int, size_t, size_t), cudaMemset2DAsync(Ptr, size_t, int, size_t, size_t, Ptr),
    cudaMemset3D(Pitched, int, Triple), cudaMemcpyToSymbol(In, In, size_t, size_t, int),
    cudaMemcpyFromSymbol(Ptr, In, size_t, size_t, int), cudaMemcpyToSymbolAsync(In, In, size_t, size_t, int, Ptr),
    cudaMemcpyFromSymbolAsync(Ptr, In, size_t, size_t, int, Ptr), cudaGetSymbolAddress(Ptr, In),
    cudaGetSymbolSize(size_t *, In);
int cudaStreamCreate(Ptr *), cudaStreamCreateWithFlags(Ptr *, unsigned), cudaStreamCreateWithPriority(Ptr *, unsigned, int),
    cudaStreamDestroy(Ptr), cudaStreamSynchronize(Ptr), cudaStreamSynchronize_ptsz(Ptr), cudaStreamQuery(Ptr),
    cudaStreamGetFlags(Ptr, unsigned *), cudaStreamGetPriority(Ptr, int *), cudaStreamWaitEvent(Ptr, Ptr, unsigned),
    cudaLaunchHostFunc(Ptr, void (*)(Ptr), Ptr), cudaStreamAddCallback(Ptr, void (*)(Ptr, int, Ptr), Ptr, unsigned),
    cudaEventCreate(Ptr *), cudaEventCreateWithFlags(Ptr *, unsigned), cudaEventRecord(Ptr, Ptr), cudaEventQuery(Ptr),
    cudaEventSynchronize(Ptr), cudaEventElapsedTime(float *, Ptr, Ptr), cudaEventDestroy(Ptr);
int cudaStreamBeginCapture(Ptr, int), cudaStreamEndCapture(Ptr, Ptr *), cudaStreamIsCapturing(Ptr, int *),
    cudaGraphInstantiate(Ptr *, Ptr, size_t), cudaGraphLaunch(Ptr, Ptr), cudaGraphDestroy(Ptr), cudaGraphExecDestroy(Ptr),
    cudaGraphCreate(Ptr *, unsigned), cudaGraphGetNodes(Ptr, Ptr *, size_t *),
    cudaGraphAddKernelNode(Ptr *, Ptr, Ptr *, size_t, KernelNode *),
    cudaGraphKernelNodeSetParams(Ptr, KernelNode *), cudaGraphExecKernelNodeSetParams(Ptr, Ptr, KernelNode *),
    cudaGraphExecUpdate(Ptr, Ptr, Ptr), cudaGraphAddMemsetNode(Ptr *, Ptr, Ptr *, size_t, MemsetNode *),
    cudaGraphAddMemcpyNode1D(Ptr *, Ptr, Ptr *, size_t, Ptr, In, size_t, int);
int cudaLaunchKernel(In, Dim, Dim, Ptr *, size_t, Ptr), cudaLaunchKernel_ptsz(In, Dim, Dim, Ptr *, size_t, Ptr),
    cudaLaunchCooperativeKernel(In, Dim, Dim, Ptr *, size_t, Ptr), cudaLaunchKernelExC(const Config *, In, Ptr *),
    __cudaLaunchKernel(In, Dim, Dim, Ptr *, size_t, Ptr), __cudaGetKernel(Ptr *, In), cudaGetKernel(Ptr *, In),
    __cudaPushCallConfiguration(Dim, Dim, size_t, Ptr), __cudaPopCallConfiguration(Dim *, Dim *, size_t *, Ptr *),
    cudaGetFuncBySymbol(Ptr *, In), cudaFuncGetAttributes(Ptr, In), cudaFuncSetAttribute(In, int, int),
    cudaFuncSetCacheConfig(In, int), cudaFuncGetName(const char **, In), cudaFuncGetParamInfo(In, size_t, size_t *, size_t *),
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *, In, int, size_t),
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *, In, int, size_t, unsigned),
    cudaOccupancyAvailableDynamicSMemPerBlock(size_t *, In, int, int),
    cudaLibraryLoadData(Ptr *, In, Ptr, Ptr, unsigned, Ptr, Ptr, unsigned), cudaLibraryGetKernel(Ptr *, Ptr, In),
    cudaLibraryUnload(Ptr);
int cuCtxGetCurrent(Ptr *), cuCtxSetCurrent(Ptr), cuCtxCreate_v2(Ptr *, unsigned, int), cuCtxDestroy_v2(Ptr),
    cuDevicePrimaryCtxGetState(int, unsigned *, int *), cuDevicePrimaryCtxReset_v2(int),
    cuLaunchKernel(Ptr, int, int, int, int, int, int, int, Ptr, Ptr *, Ptr *);

Ptr __cudaRegisterFatBinary(In);
char __cudaInitModule(Ptr);
void __cudaRegisterFatBinaryEnd(Ptr), __cudaUnregisterFatBinary(Ptr),
    __cudaRegisterFunction(Ptr, In, In, In, int, Ptr, Ptr, Ptr, Ptr, Ptr),
    __cudaRegisterVar(Ptr, Ptr, In, In, int, size_t, int, int),
    __cudaRegisterManagedVar(Ptr, Ptr, In, In, int, size_t, int, int);

#define FATBIN(name) \
    __asm__(".pushsection .rodata\n.balign 8\n" #name "_bytes: .incbin \"" #name ".fatbin\"\n.popsection"); \
    extern const char name##_bytes[] __attribute__((visibility("hidden"))); \
    static struct { int magic, version; In fatbin, unused; } name##_wrapper = {0x466243b1, 1, name##_bytes}
#define KERNEL(fatbin, name) __cudaRegisterFunction(fatbin, name, #name, #name, -1, 0, 0, 0, 0, 0)
#define VARIABLE(fatbin, name, constant) __cudaRegisterVar(fatbin, &name, #name, #name, 0, sizeof name, constant, 0)
