// The runtime's array, texture and surface calls. Each line of output is an expression and its value.
#include <cstdio>
#include <cstring>
#include <cuda_runtime.h>

#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))
#define SETUP(call) do { if (int status = call) printf("%s = %d\n", #call, status); } while (0)

static const cudaChannelFormatKind SIGNED = cudaChannelFormatKindSigned, UNSIGNED = cudaChannelFormatKindUnsigned, FLOAT = cudaChannelFormatKindFloat;
static const cudaMemcpyKind UP = cudaMemcpyHostToDevice, DOWN = cudaMemcpyDeviceToHost, ACROSS = cudaMemcpyDeviceToDevice, ANY = cudaMemcpyDefault;
static const cudaChannelFormatDesc F32 = {32, 0, 0, 0, FLOAT}, U8X4 = {8, 8, 8, 8, UNSIGNED};
static float input[512], output[512], *memory;

static unsigned hash_output() {
    unsigned hash = 0;
    for (size_t index = 0; index < sizeof output; index++) hash = hash * 31 + ((unsigned char *)output)[index];
    memset(output, 0, sizeof output);
    return hash;
}

static unsigned hash_memory(size_t count) {
    SETUP(cudaMemcpy(output, memory, 4 * count, DOWN));
    return hash_output();
}

static void print_info(cudaArray_t array) {
    cudaChannelFormatDesc format = {}, again = {};
    cudaExtent extent = {};
    unsigned flags = 0;
    SETUP(cudaArrayGetInfo(&format, &extent, &flags, array));
    SETUP(cudaGetChannelDesc(&again, array));
    printf("%d %d %d %d kind %d, %zux%zux%zu, flags %u, %d\n", format.x, format.y, format.z, format.w, format.f, extent.width, extent.height,
           extent.depth, flags, memcmp(&format, &again, sizeof format));
}

static void check_arrays() {
    cudaArray_t array;
    int formats[][5] = {
        {8, 0, 0, 0, 0}, {16, 16, 0, 0, 1}, {32, 32, 32, 32, 0}, {16, 0, 0, 0, 2}, {32, 32, 0, 0, 2}, {8, 0, 0, 0, 2}, {8, 8, 8, 0, 1}, {8, 16, 0, 0, 1},
        {64, 0, 0, 0, 2}, {0, 0, 0, 0, 1}, {8, 0, 8, 0, 1}, {8, 0, 0, 0, 3}, {8, 0, 0, 0, 99}, {8, 0, 0, 0, 5}, {8, 8, 0, 0, 6}, {8, 8, 8, 8, 7},
        {16, 0, 0, 0, 8}, {16, 16, 16, 16, 10}, {8, 8, 0, 0, 12}, {16, 16, 0, 0, 15}, {8, 0, 0, 0, 6}, {16, 0, 0, 0, 5}, {10, 10, 10, 2, 31},
    };
    for (int *row : formats) {
        cudaChannelFormatDesc format = cudaCreateChannelDesc(row[0], row[1], row[2], row[3], (cudaChannelFormatKind)row[4]);
        int status = cudaMallocArray(&array, &format, 5, 3);
        printf("format %d %d %d %d kind %d: %d\n", format.x, format.y, format.z, format.w, format.f, status);
        if (!status) { print_info(array); SETUP(cudaFreeArray(array)); }
    }
    size_t shapes[][4] = {{5, 0, 0, 0}, {5, 0, 3, 1}, {5, 4, 3, 2}, {4, 4, 6, 4}, {4, 4, 12, 5}, {4, 4, 0, 8}, {0, 0, 0, 0}, {0, 4, 0, 0}, {5, 0, 3, 0}, {5, 4, 0, 1}, {5, 4, 6, 4}, {1 << 20, 0, 0, 0}};
    for (size_t *row : shapes) {
        array = (cudaArray_t)1;
        int status = cudaMalloc3DArray(&array, &F32, {row[0], row[1], row[2]}, row[3]);
        printf("shape %zux%zux%zu, flags %zu: %d, null %d\n", row[0], row[1], row[2], row[3], status, !array);
        if (!status && array) { print_info(array); SETUP(cudaFreeArray(array)); }
    }
    SHOW(cudaMallocArray(&array, &F32, 0, 0));
    SHOW(cudaMallocArray(&array, &F32, 4, 4, cudaArrayLayered));
    SHOW(cudaMallocArray(&array, NULL, 4, 4));
    SHOW(cudaMallocArray(NULL, &F32, 4, 4));
    SHOW(cudaFreeArray(NULL));
    SHOW(cudaFreeMipmappedArray(NULL));
    SHOW(cudaArrayGetInfo(NULL, NULL, NULL, NULL));
    cudaChannelFormatDesc format;
    SHOW(cudaGetChannelDesc(&format, NULL));
}

static void check_copies() {
    cudaArray_t first, second, volume, bytes, line;
    cudaChannelFormatDesc u8 = cudaCreateChannelDesc<unsigned char>();
    SETUP(cudaMallocArray(&first, &F32, 8, 6));
    SETUP(cudaMallocArray(&second, &F32, 8, 6));
    SETUP(cudaMallocArray(&bytes, &u8, 32, 6));
    SETUP(cudaMallocArray(&line, &F32, 16));
    SETUP(cudaMalloc3DArray(&volume, &F32, {4, 3, 5}));
    SHOW(cudaMemcpy2DToArray(first, 0, 0, input, 40, 32, 6, UP));
    SHOW(cudaMemcpy2DToArrayAsync(first, 8, 1, input + 100, 16, 12, 2, ANY, 0));
    SHOW(cudaMemcpy2DFromArray(output, 36, first, 4, 1, 28, 5, DOWN)); SHOW(hash_output());
    SHOW(cudaMemcpy2DFromArrayAsync(memory, 32, first, 0, 0, 32, 6, ACROSS, 0)); SHOW(hash_memory(48));
    SHOW(cudaMemcpyToArray(second, 0, 0, input + 7, 192, UP));
    SHOW(cudaMemcpyToArrayAsync(second, 12, 1, input + 200, 100, UP, 0));
    SHOW(cudaMemcpy2DArrayToArray(second, 4, 4, first, 8, 1, 16, 2));
    SHOW(cudaMemcpyFromArray(output, second, 8, 0, 180, DOWN)); SHOW(hash_output());
    SHOW(cudaMemcpyArrayToArray(first, 4, 0, second, 16, 1, 96));
    SHOW(cudaMemcpyFromArray(output, first, 0, 0, 192, ANY)); SHOW(hash_output());
    SHOW(cudaMemcpyToArray(line, 0, 0, input, 64, UP));
    SHOW(cudaMemcpy2DFromArray(output, 64, line, 4, 0, 32, 1, DOWN)); SHOW(hash_output());
    SHOW(cudaMemcpy2DToArray(first, 0, 0, input, 16, 32, 2, UP));
    SHOW(cudaMemcpy2DToArray(first, 0, 0, input, 16, 32, 1, UP));
    SHOW(cudaMemcpy2DToArray(first, 0, 0, input, 64, 36, 2, UP));
    SHOW(cudaMemcpy2DToArray(first, 0, 0, input, 64, 32, 2, DOWN));
    SHOW(cudaMemcpy2DToArray(first, 0, 0, input, 64, 32, 2, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy2DToArray(first, 0, 0, input, 64, 0, 2, UP));
    SHOW(cudaMemcpy2DToArray(NULL, 0, 0, input, 64, 32, 2, UP));
    SHOW(cudaMemcpy2DFromArray(output, 64, first, 0, 0, 32, 2, UP));
    SHOW(cudaMemcpy2DArrayToArray(second, 0, 0, first, 0, 0, 16, 2, UP));
    SHOW(cudaMemcpyToArray(first, 0, 0, input, 196, UP));
    SHOW(cudaMemcpyToArray(first, 0, 0, input, 0, UP));
    SHOW(cudaMemcpyToArray(first, 0, 0, input, 4, DOWN));
    SHOW(cudaMemcpyToArray(NULL, 0, 0, input, 4, UP));

    cudaMemcpy3DParms copy = {NULL, {}, {input, 24, 6, 4}, volume, {}, {}, {4, 3, 5}, UP};
    SHOW(cudaMemcpy3D(&copy));
    copy = {volume, {1, 1, 2}, {}, NULL, {4, 1, 0}, {output, 32, 8, 4}, {3, 2, 3}, DOWN};
    SHOW(cudaMemcpy3D(&copy)); SHOW(hash_output());
    copy.kind = UP; SHOW(cudaMemcpy3D(&copy));
    copy.kind = DOWN; copy.dstPtr.pitch = 8; SHOW(cudaMemcpy3D(&copy));
    copy.dstPtr.pitch = 32; copy.srcPtr = copy.dstPtr; SHOW(cudaMemcpy3D(&copy));
    copy = {volume, {1, 0, 1}, {}, first, {2, 1, 0}, {}, {3, 2, 1}, ACROSS};
    SHOW(cudaMemcpy3DAsync(&copy, 0));
    SHOW(cudaMemcpy2DFromArray(output, 32, first, 8, 1, 12, 2, DOWN)); SHOW(hash_output());
    copy.dstArray = bytes; SHOW(cudaMemcpy3D(&copy));
    for (cudaArray_t array : {first, second, volume, bytes, line}) SETUP(cudaFreeArray(array));
}

__global__ void fetch_linear(cudaTextureObject_t texture, float *result) { result[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x - 2); }
__global__ void sample_2d(cudaTextureObject_t texture, float *result) { result[threadIdx.x] = tex2D<float>(texture, threadIdx.x * 0.037f - 0.4f, threadIdx.x * 0.11f); }
__global__ void sample_color(cudaTextureObject_t texture, float4 *result) { result[threadIdx.x] = tex2D<float4>(texture, threadIdx.x * 0.13f, threadIdx.x * 0.07f); }
__global__ void sample_level(cudaTextureObject_t texture, float *result) { result[threadIdx.x] = tex2DLod<float>(texture, threadIdx.x * 0.037f, 0.3f, threadIdx.x * 0.05f); }
__global__ void write_surface(cudaSurfaceObject_t surface) {
    float value = surf2Dread<float>(surface, 4 * threadIdx.x, threadIdx.y, cudaBoundaryModeZero);
    surf2Dwrite(value + threadIdx.y, surface, 4 * threadIdx.x, threadIdx.y, cudaBoundaryModeZero);
}

static cudaTextureObject_t create_texture(cudaResourceDesc resource, cudaTextureDesc sampling) {
    cudaTextureObject_t texture = 0;
    SETUP(cudaCreateTextureObject(&texture, &resource, &sampling, NULL));
    cudaResourceDesc actual_resource;
    cudaTextureDesc actual;
    SETUP(cudaGetTextureObjectResourceDesc(&actual_resource, texture));
    SETUP(cudaGetTextureObjectTextureDesc(&actual, texture));
    printf("kind %d, same resource %d, mode %d, filters %d %d, read mode %d, sRGB %d, normalized %d, level %g\n", actual_resource.resType,
           !memcmp(&actual_resource.res, &resource.res, resource.resType < 2 ? 8 : 28), actual.addressMode[0], actual.filterMode,
           actual.mipmapFilterMode, actual.readMode, actual.sRGB, actual.normalizedCoords, actual.maxMipmapLevelClamp);
    return texture;
}

static void check_objects() {
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    cudaTextureDesc sampling = {};
    resource.res.linear = {memory + 128, F32, 160};
    SETUP(cudaMemcpy(memory, input, sizeof input, UP));
    cudaTextureObject_t texture = create_texture(resource, sampling);
    fetch_linear<<<1, 64>>>(texture, memory); SHOW(hash_memory(64));
    SHOW(cudaDestroyTextureObject(texture));

    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {memory + 128, F32, 7, 5, 32};
    sampling.filterMode = cudaFilterModeLinear;
    sampling.normalizedCoords = 1;
    sampling.addressMode[0] = cudaAddressModeBorder;
    sampling.addressMode[1] = cudaAddressModeMirror;
    sampling.borderColor[0] = 2.5f;
    sample_2d<<<1, 64>>>(create_texture(resource, sampling), memory); SHOW(hash_memory(64));

    cudaArray_t array;
    cudaSurfaceObject_t surface;
    SETUP(cudaMallocArray(&array, &F32, 7, 5, cudaArraySurfaceLoadStore));
    SETUP(cudaMemcpy2DToArray(array, 0, 0, input, 28, 28, 5, UP));
    resource = {cudaResourceTypeArray, {{array}}};
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    cudaResourceDesc actual;
    SHOW(cudaGetSurfaceObjectResourceDesc(&actual, surface)); SHOW(actual.res.array.array == array);
    write_surface<<<1, dim3(8, 8)>>>(surface);
    sample_2d<<<1, 64>>>(create_texture(resource, sampling), memory); SHOW(hash_memory(64));
    SHOW(cudaDestroySurfaceObject(surface));

    cudaChannelFormatDesc formats[] = {F32, U8X4, {32, 0, 0, 0, SIGNED}, {16, 0, 0, 0, FLOAT}, {8, 0, 0, 0, cudaChannelFormatKindUnsignedNormalized8X1}};
    for (cudaChannelFormatDesc &format : formats) {
        SETUP(cudaMallocArray(&resource.res.array.array, &format, 7, 5));
        for (int mode = 0; mode < 8; mode++) {
            cudaTextureDesc modes = {};
            modes.readMode = (cudaTextureReadMode)(mode & 1);
            modes.filterMode = (cudaTextureFilterMode)(mode >> 1 & 1);
            modes.mipmapFilterMode = (cudaTextureFilterMode)(mode >> 2);
            int status = cudaCreateTextureObject(&texture, &resource, &modes, NULL);
            if (!status) SETUP(cudaGetTextureObjectTextureDesc(&modes, texture));
            printf("%d bits of kind %d, modes %d: %d, read mode %d\n", format.x, format.f, mode, status, modes.readMode);
        }
    }
    SHOW(cudaCreateTextureObject(&texture, NULL, &sampling, NULL));
    SHOW(cudaDestroyTextureObject(0));
    SHOW(cudaDestroySurfaceObject(0));

    SETUP(cudaMallocArray(&resource.res.array.array, &U8X4, 7, 5));
    SETUP(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, input, 28, 28, 5, UP));
    sampling.readMode = cudaReadModeNormalizedFloat;
    sampling.normalizedCoords = 0;
    sample_color<<<1, 64>>>(create_texture(resource, sampling), (float4 *)memory); SHOW(hash_memory(256));
    cudaResourceViewDesc view = {cudaResViewFormatFloat1, 7, 5}, actual_view = {};
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, &view));
    sampling.readMode = cudaReadModeElementType;
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, &view));
    sampling.filterMode = cudaFilterModePoint;
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampling, &view));
    SHOW(cudaGetTextureObjectResourceViewDesc(&actual_view, texture)); SHOW(actual_view.format);

    cudaMipmappedArray_t mipmap;
    SHOW(cudaMallocMipmappedArray(&mipmap, &F32, {8, 6, 0}, 3));
    for (unsigned level = 0; level < 3; level++) {
        SETUP(cudaGetMipmappedArrayLevel(&array, mipmap, level));
        print_info(array);
        SETUP(cudaMemcpy2DToArray(array, 0, 0, input + 100 * level, 32, 32 >> level, 6 >> level, UP));
    }
    SHOW(cudaGetMipmappedArrayLevel(&array, mipmap, 3));
    resource.resType = cudaResourceTypeMipmappedArray;
    resource.res.mipmap.mipmap = mipmap;
    sampling.filterMode = sampling.mipmapFilterMode = cudaFilterModeLinear;
    sampling.normalizedCoords = 1;
    sampling.maxMipmapLevelClamp = 2;
    sample_level<<<1, 64>>>(create_texture(resource, sampling), memory); SHOW(hash_memory(64));
    SHOW(cudaFreeMipmappedArray(mipmap));
}

int main() {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int index = 0; index < 512; index++) input[index] = index * 37 % 101 / 7.0f - 5;
    SETUP(cudaMalloc(&memory, sizeof input));
    check_arrays();
    check_copies();
    check_objects();
}
