// Samples each level of an OpenGL texture through its mapped mipmapped array, after a kernel has written one texel
// through a surface. It needs any EGL, such as Mesa's llvmpipe. The exit status is 1 if a value is wrong.
#include "../rules/rules.h"

static void *(*get_gl_function)(const char *);
#define GL(name, ...) ((intptr_t(*)())get_gl_function(#name))(__VA_ARGS__)
#define EXPECT(value, expected) do { if ((value) != (expected)) { SHOW(value); exit(1); } } while (0)

enum { FLAT = 0x0de1, LAYERED = 0x8c1a, R32UI = 0x8236, RED_INTEGER = 0x8d94, UINT = 0x1405, SURFACE = 4, LEVEL_COUNT = 3 };
struct resource { size_t kind; handle backing; char reserved[128]; };
struct sampling { unsigned modes[4], flags, filters[2]; float bias, min_level, max_level, rest[16]; };

// `sample` replaces the level at `p` with the first texel of that level in the last layer.
static const char SOURCE[] = PTX
    ".visible .entry sample(.param .u64 p, .param .u32 object) { .reg .u64 a, t; .reg .b32 v<4>, i; .reg .f32 l, c;\n"
    "ld.param.u64 a, [p]; ld.param.u32 i, [object]; cvt.u64.u32 t, i; ld.u32 i, [a]; cvt.rn.f32.u32 l, i; mov.f32 c, 0.1; mov.u32 i, 9;\n"
    "tex.level.a2d.v4.u32.f32 {v0, v1, v2, v3}, [t, {i, c, c, c}], l; st.u32 [a], v0; ret; }\n"
    ".visible .entry paint(.param .u64 p, .param .u32 object) { .reg .u64 t; .reg .b32 v, z;\n"
    "ld.param.u32 v, [object]; cvt.u64.u32 t, v; mov.u32 v, 77; mov.u32 z, 0; sust.b.2d.b32.trap [t, {z, z}], {v}; ret; }\n";

static void check_texture(unsigned target, int layer_count) {
    handle resource, mipmap, array, sample, paint;
    uint32_t name, texels[2 * 16];
    uint64_t texture, surface;
    SETUP(cuModuleGetFunction, &sample, module, "sample");
    SETUP(cuModuleGetFunction, &paint, module, "paint");
    GL(glCreateTextures, target, 1, &name);
    if (target == FLAT) GL(glTextureStorage2D, name, LEVEL_COUNT, R32UI, 4, 4);
    else GL(glTextureStorage3D, name, LEVEL_COUNT, R32UI, 4, 4, layer_count);
    for (int level = 0, width = 4; level < LEVEL_COUNT; level++, width /= 2) {
        for (int index = 0; index < 2 * 16; index++) texels[index] = 10 * level + index / (width * width);
        if (target == FLAT) GL(glTextureSubImage2D, name, level, 0, 0, width, width, RED_INTEGER, UINT, texels);
        else GL(glTextureSubImage3D, name, level, 0, 0, 0, width, width, layer_count, RED_INTEGER, UINT, texels);
    }
    SETUP(cuGraphicsGLRegisterImage, &resource, name, target, SURFACE);
    SETUP(cuGraphicsMapResources, 1, &resource, NULL);
    SETUP(cuGraphicsResourceGetMappedMipmappedArray, &mipmap, resource);
    SETUP(cuTexObjectCreate, &texture, &(struct resource){1, mipmap}, &(struct sampling){.flags = 2, .max_level = 9}, NULL);
    if (target == FLAT) {
        SETUP(cuMipmappedArrayGetLevel, &array, mipmap, 1);
        SETUP(cuSurfObjectCreate, &surface, &(struct resource){0, array});
        launch_kernel(paint, NULL, x, surface);
        SETUP(cuSurfObjectDestroy, surface);
    }
    for (int level = 0; level < LEVEL_COUNT; level++) {
        SETUP(cuMemsetD32_v2, x, level, Z(1));
        launch_kernel(sample, NULL, x, texture);
        EXPECT(word(x), target == FLAT && level == 1 ? 77 : 10 * level + layer_count - 1);
    }
    SETUP(cuTexObjectDestroy, texture);
    SETUP(cuGraphicsUnmapResources, 1, &resource, NULL);
    SETUP(cuGraphicsUnregisterResource, resource);
    GL(glGetTextureImage, name, 1, RED_INTEGER, UINT, sizeof texels, texels);
    EXPECT(texels[0], target == FLAT ? 77 : 10);
}

int main(void) {
    enum { ON_DEVICE = 0x313f, DESKTOP_GL = 0x30a2 };
    handle device;
    topic = "opengl";
    cuda = dlopen("libcuda.so.1", RTLD_NOW);
    get_gl_function = dlsym(dlopen("libEGL.so.1", RTLD_NOW), "eglGetProcAddress");
    GL(eglQueryDevicesEXT, 1, &device, &(int){0});
    handle display = (handle)GL(eglGetPlatformDisplayEXT, ON_DEVICE, device, NULL);
    GL(eglInitialize, display, NULL, NULL);
    GL(eglBindAPI, DESKTOP_GL);
    GL(eglMakeCurrent, display, NULL, NULL, GL(eglCreateContext, display, NULL, NULL, NULL));
    initialize_device();
    SETUP(cuModuleLoadData, &module, SOURCE);
    check_texture(FLAT, 1);
    check_texture(LAYERED, 2);
}
