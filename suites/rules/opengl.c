// OpenGL interop, on any EGL: NVIDIA's, or Mesa's llvmpipe.
#include "rules.h"

static void *(*get_gl_function)(const char *);
#define GL(name, ...) ((intptr_t(*)())get_gl_function(#name))(__VA_ARGS__)

enum { WIDTH = 3, HEIGHT = 5, MAX_BYTES = 6 * 8 * 8 * 16, FLAT = 0x0de1, VOLUME = 0x806f, RECTANGLE = 0x84f5, CUBE = 0x8513,
       LAYERED = 0x8c1a, RENDERBUFFER = 0x8d41, RGBA = 0x1908, RGBA8 = 0x8058, BYTE = 0x1401,
       PACK_ROW_LENGTH = 0x0d02, UNPACK_ROW_LENGTH = 0x0cf2, READ_ONLY = 1, WRITE_DISCARD = 2, SURFACE = 4, GATHER = 8 };
static uint8_t first[MAX_BYTES], second[MAX_BYTES], seen[MAX_BYTES];
static struct { size_t width, height, depth; int format, channels, flags; } shape;
static handle resource, array, again;
static unsigned name;

static void initialize_gl(void) {
    enum { ON_DEVICE = 0x313f, DESKTOP_GL = 0x30a2, PACK_ALIGNMENT = 0x0d05, UNPACK_ALIGNMENT = 0x0cf5 };
    handle device;
    // Small byte values never form a NaN, whose bits OpenGL need not preserve.
    for (int index = 0; index < MAX_BYTES; index++) first[index] = 8 + index % 47, second[index] = 60 - index % 41;
    get_gl_function = dlsym(dlopen("libEGL.so.1", RTLD_NOW), "eglGetProcAddress");
    GL(eglQueryDevicesEXT, 1, &device, &(int){0});
    handle display = (handle)GL(eglGetPlatformDisplayEXT, ON_DEVICE, device, NULL);
    GL(eglInitialize, display, NULL, NULL);
    GL(eglBindAPI, DESKTOP_GL);
    GL(eglMakeCurrent, display, NULL, NULL, GL(eglCreateContext, display, NULL, NULL, NULL));
    GL(glPixelStorei, PACK_ALIGNMENT, 1);
    GL(glPixelStorei, UNPACK_ALIGNMENT, 1);
    initialize_device();
}

static void set_row_length(int pixels) {
    GL(glPixelStorei, PACK_ROW_LENGTH, pixels);
    GL(glPixelStorei, UNPACK_ROW_LENGTH, pixels);
}

// Downloads the subresource at `index` and `level` into `seen`, overwrites it with `second`, and returns its size.
static size_t exchange_subresource(int index, int level, size_t texel_size) {
    int status = CALL(cuGraphicsSubResourceGetMappedArray, &array, resource, index, level);
    if (status) return printf("%s: part %d, level %d: error %d\n", topic, index, level, status), 0;
    SETUP(cuArray3DGetDescriptor_v2, &shape, array);
    printf("%s: part %d, level %d: %zu x %zu x %zu, format %d, %d channels, flags %d\n", topic, index, level, shape.width,
           shape.height, shape.depth, shape.format, shape.channels, shape.flags);
    struct copy_operand in_array = {.type = ARRAY, .array = array};
    struct copy copy = {in_array, {.type = HOST, .host = seen}, shape.width * texel_size, shape.height ?: 1, shape.depth ?: 1};
    SETUP(cuMemcpy3D_v2, &copy);
    copy.from = (struct copy_operand){.type = HOST, .host = second}, copy.to = in_array;
    SETUP(cuMemcpy3D_v2, &copy);
    return copy.width * copy.height * copy.depth;
}

static void check_texture_format(unsigned internal, unsigned format, unsigned type, size_t texel_size) {
    unsigned kept;
    GL(glCreateTextures, FLAT, 1, &name);
    GL(glTextureStorage2D, name, 1, internal, WIDTH, HEIGHT);
    GL(glTextureSubImage2D, name, 0, 0, 0, WIDTH, HEIGHT, format, type, first);
    set_row_length(99);
    SETUP(cuGraphicsGLRegisterImage, &resource, name, FLAT, 0);
    SETUP(cuGraphicsMapResources, 1, &resource, NULL);
    size_t size = exchange_subresource(0, 0, texel_size);
    int arrived = !memcmp(seen, first, size);
    SETUP(cuGraphicsUnmapResources, 1, &resource, NULL);
    SETUP(cuGraphicsUnregisterResource, resource);
    GL(glGetIntegerv, UNPACK_ROW_LENGTH, &kept);
    set_row_length(0);
    GL(glGetTextureImage, name, 0, format, type, MAX_BYTES, seen);
    SHOW(arrived && kept == 99 && !memcmp(seen, second, size));
}

static void formats(void) {
    initialize_gl();
    // Each row has the internal formats for one, two and four channels, the transfer type, and the bytes per channel.
    const unsigned rows[][5] = {
        {0x8229, 0x822b, 0x8058, 0x1401, 1}, {0x822a, 0x822c, 0x805b, 0x1403, 2}, {0x822d, 0x822f, 0x881a, 0x140b, 2},
        {0x822e, 0x8230, 0x8814, 0x1406, 4}, {0x8231, 0x8237, 0x8d8e, 0x1400, 1}, {0x8232, 0x8238, 0x8d7c, 0x1401, 1},
        {0x8233, 0x8239, 0x8d88, 0x1402, 2}, {0x8234, 0x823a, 0x8d76, 0x1403, 2}, {0x8235, 0x823b, 0x8d82, 0x1404, 4},
        {0x8236, 0x823c, 0x8d70, 0x1405, 4}};
    const unsigned transfers[][3] = {{0x1903, 0x8227, RGBA}, {0x8d94, 0x8228, 0x8d99}};
    for (int row = 0; row < 10; row++)
        for (int column = 0; column < 3; column++)
            check_texture_format(rows[row][column], transfers[row >= 4][column], rows[row][3], rows[row][4] << column);
    SHOW((int)GL(glGetError));
}

// Creates a texture of two levels, 8 and 4 texels wide, and exchanges the last subresource of the second level.
static void check_subresources(unsigned target, int layers, int flags) {
    int is_volume = target == VOLUME, last = is_volume ? 0 : layers - 1, depth = is_volume ? layers / 2 : layers;
    GL(glCreateTextures, target, 1, &name);
    if (target == FLAT || target == CUBE) GL(glTextureStorage2D, name, 2, RGBA8, 8, 8);
    else GL(glTextureStorage3D, name, 2, RGBA8, 8, 8, layers);
    if (target == FLAT) GL(glTextureSubImage2D, name, 1, 0, 0, 4, 4, RGBA, BYTE, first);
    else GL(glTextureSubImage3D, name, 1, 0, 0, 0, 4, 4, depth, RGBA, BYTE, first);
    TRY(cuGraphicsGLRegisterImage, &resource, name, target, flags);
    SETUP(cuGraphicsMapResources, 1, &resource, NULL);
    exchange_subresource(last + 1, 0, 4), exchange_subresource(0, 4, 4);
    size_t size = exchange_subresource(last, 1, 4), before = last * size;
    SHOW(memcmp(seen, first + before, size) == 0);
    SETUP(cuGraphicsSubResourceGetMappedArray, &again, resource, last, 1); SHOW(again == array);
    SETUP(cuGraphicsUnmapResources, 1, &resource, NULL);
    GL(glGetTextureImage, name, 1, RGBA, BYTE, MAX_BYTES, seen);
    SHOW(memcmp(seen, first, before) == 0 && memcmp(seen + before, second, size) == 0);
    SETUP(cuGraphicsUnregisterResource, resource);
}

static void parts(void) {
    initialize_gl();
    check_subresources(FLAT, 1, SURFACE), check_subresources(FLAT, 1, GATHER), check_subresources(CUBE, 6, 0), check_subresources(LAYERED, 3, 0), check_subresources(VOLUME, 4, 0);
    GL(glCreateTextures, FLAT, 1, &name);
    TRY(cuGraphicsGLRegisterImage, &resource, name, FLAT, 0);
}

static void renderbuffer(void) {
    unsigned texture_name;
    initialize_gl();
    GL(glCreateTextures, FLAT, 1, &texture_name);
    GL(glTextureStorage2D, texture_name, 1, RGBA8, WIDTH, HEIGHT);
    GL(glTextureSubImage2D, texture_name, 0, 0, 0, WIDTH, HEIGHT, RGBA, BYTE, first);
    GL(glCreateRenderbuffers, 1, &name);
    GL(glNamedRenderbufferStorage, name, RGBA8, WIDTH, HEIGHT);
    GL(glCopyImageSubData, texture_name, FLAT, 0, 0, 0, 0, name, RENDERBUFFER, 0, 0, 0, 0, WIDTH, HEIGHT, 1);
    TRY(cuGraphicsGLRegisterImage, &resource, name, RENDERBUFFER, 0);
    SETUP(cuGraphicsMapResources, 1, &resource, NULL);
    size_t size = exchange_subresource(0, 0, 4);
    SHOW(memcmp(seen, first, size) == 0);
    SETUP(cuGraphicsUnmapResources, 1, &resource, NULL);
    GL(glCopyImageSubData, name, RENDERBUFFER, 0, 0, 0, 0, texture_name, FLAT, 0, 0, 0, 0, WIDTH, HEIGHT, 1);
    GL(glGetTextureImage, texture_name, 0, RGBA, BYTE, MAX_BYTES, seen);
    SHOW(memcmp(seen, second, size) == 0);
}

static void buffers(void) {
    uint32_t *pointer, *same, value;
    size_t size;
    initialize_gl();
    TRY(cuGLInit);
    GL(glCreateBuffers, 1, &name);
    TRY(cuGraphicsGLRegisterBuffer, &resource, name, 0);
    GL(glNamedBufferStorage, name, Z(1000), (uint32_t[250]){7}, 0);
    TRY(cuGraphicsGLRegisterBuffer, &resource, name, 3);
    TRY(cuGraphicsGLRegisterBuffer, &resource, name, SURFACE);
    TRY(cuGraphicsGLRegisterBuffer, &resource, name, 0);
    TRY(cuGraphicsMapResources, 2, (handle[]){resource, resource}, NULL);
    CALL(cuGraphicsUnmapResources, 1, &resource, NULL);
    for (int frame = 1; frame <= 4; frame++) {
        SETUP(cuGraphicsResourceSetMapFlags_v2, resource, frame == 3 ? WRITE_DISCARD : frame == 4 ? READ_ONLY : 0);
        SETUP(cuGraphicsMapResources, 1, &resource, a);
        TRY(cuGraphicsResourceGetMappedPointer_v2, &pointer, NULL, resource);
        TRY(cuGraphicsResourceGetMappedPointer_v2, NULL, &size, resource); SHOW(size);
        SETUP(cuGraphicsResourceGetMappedPointer_v2, &same, &size, resource); SHOW(same == pointer);
        if (frame == 3) SETUP(cuMemsetD32Async, pointer, 9, Z(250), a);
        if (frame == 4) SHOW(word(pointer)); else launch_kernel(step, a, pointer, frame);
        if (frame == 1) TRY(cuMemFree_v2, pointer);
        SETUP(cuGraphicsUnmapResources, 1, &resource, a);
        GL(glGetNamedBufferSubData, name, Z(0), Z(4), &value); SHOW(value);
    }
    TRY(cuGraphicsUnregisterResource, resource);
    SHOW((int)GL(glGetError));
}

int main(int argc, char **argv) { TOPIC(formats), TOPIC(parts), TOPIC(renderbuffer), TOPIC(buffers); }
