// Mipmapped arrays, and the validation of texture and surface objects.
#include "../rules/rules.h"

enum { U8 = 1, U16 = 2, U32 = 3, S8 = 8, S32 = 10, F16 = 16, F32 = 32, UNORM_8X2 = 0xc1, UNORM_1010102 = 0x50 };
enum { LAYERED = 1, SURFACE = 2, CUBEMAP = 4, GATHER = 8 };
enum { AS_INTEGER = 1, NORMALIZED = 2, SRGB = 16 };
struct shape { size_t width, height, depth; unsigned format, channels, flags; };
struct resource { size_t kind; void *backing; unsigned format, channels; size_t size, height, pitch; char reserved[88]; unsigned flags; };
struct sampling { unsigned modes[3], filter, flags, anisotropy, level_filter; float bias, min_level, max_level, border[4]; int reserved[12]; };
struct view { size_t format, width, height, depth; unsigned first_level, last_level, first_layer, last_layer, reserved[16]; };

#define SHAPE(...) &(struct shape){__VA_ARGS__}
#define OF_ARRAY(array) &(struct resource){0, array}
#define OF_MIPMAP(mipmap) &(struct resource){1, mipmap}
#define LINEAR(...) &(struct resource){2, __VA_ARGS__}
#define PITCHED(...) &(struct resource){3, __VA_ARGS__}
#define SAMPLING(...) &(struct sampling){__VA_ARGS__}
#define VIEW(...) &(struct view){__VA_ARGS__}

static handle array, mipmap, level, again;
static uint64_t object;

// Prints the shape of each level of a new mipmapped array.
static void list_levels(struct shape *shape, unsigned level_count) {
    int status = CALL(cuMipmappedArrayCreate, &mipmap, shape, level_count);
    printf("%s: %zux%zux%zu, flags %u, %u levels: %d", topic, shape->width, shape->height, shape->depth, shape->flags, level_count, status);
    if (!status) {
        for (unsigned index = 0; !(status = CALL(cuMipmappedArrayGetLevel, &level, mipmap, index)); index++) {
            struct shape actual = {0};
            SETUP(cuArray3DGetDescriptor_v2, &actual, level);
            printf(", %zux%zux%zu/%u", actual.width, actual.height, actual.depth, actual.flags);
        }
        printf(", then %d", status);
        SETUP(cuMipmappedArrayDestroy, mipmap);
    }
    printf("\n");
}

static void mipmaps(void) {
    initialize_device();
    size_t shapes[][5] = {
        {20, 0, 0, 0, 3}, {20, 9, 0, 0, 0}, {20, 9, 0, 0, 1}, {20, 9, 0, 0, 99}, {4, 3, 17, 0, 99}, {4, 0, 17, LAYERED, 99},
        {4, 3, 17, LAYERED, 99}, {2, 2, 6, CUBEMAP, 99}, {2, 2, 12, CUBEMAP | LAYERED, 99}, {8, 8, 0, SURFACE, 2}, {8, 8, 0, GATHER, 2},
        {0, 0, 0, 0, 1}, {8, 0, 4, 0, 1}, {8, 4, 6, CUBEMAP, 1}, {32768, 0, 0, 0, 2}, {32769, 0, 0, 0, 2}, {32769, 0, 0, 0, 1},
        {32768, 2, 0, 0, 2}, {32769, 2, 0, 0, 2}, {2, 32769, 0, 0, 2}, {32769, 2, 0, SURFACE, 2}, {16384, 2, 2, 0, 2}, {16385, 2, 2, 0, 2},
    };
    for (size_t index = 0; index < sizeof shapes / sizeof *shapes; index++)
        list_levels(SHAPE(shapes[index][0], shapes[index][1], shapes[index][2], U8, 1, shapes[index][3]), shapes[index][4]);
    TRY(cuMipmappedArrayCreate, &mipmap, SHAPE(8, 8, 0, U8, 3), 2);
    TRY(cuMipmappedArrayCreate, &mipmap, NULL, 2);
    TRY(cuMipmappedArrayCreate, NULL, SHAPE(8, 8, 0, U8, 1), 2);
    SETUP(cuMipmappedArrayCreate, &mipmap, SHAPE(8, 8, 0, U32, 1, SURFACE), 2);
    SETUP(cuMipmappedArrayGetLevel, &level, mipmap, 1);
    SETUP(cuMipmappedArrayGetLevel, &again, mipmap, 1);
    SHOW(level == again);
    TRY(cuMipmappedArrayGetLevel, NULL, mipmap, 1);
    TRY(cuMipmappedArrayGetLevel, &again, NULL, 1);
    TRY(cuMipmappedArrayDestroy, NULL);
    TRY(cuSurfObjectCreate, &object, OF_MIPMAP(mipmap));
    TRY(cuSurfObjectCreate, &object, OF_ARRAY(level));
    TRY(cuMipmappedArrayDestroy, mipmap);
}

static void print_sampling(struct resource *resource, struct sampling *sampling) {
    struct sampling actual = {0};
    SETUP(cuTexObjectCreate, &object, resource, sampling, NULL);
    SETUP(cuTexObjectGetTextureDesc, &actual, object);
    printf("%s: kind %zu: modes %u %u %u, filters %u %u, flags %u, anisotropy %u, levels %g %g %g\n", topic, resource->kind,
           actual.modes[0], actual.modes[1], actual.modes[2], actual.filter, actual.level_filter, actual.flags, actual.anisotropy,
           actual.bias, actual.min_level, actual.max_level);
}

static void descriptors(void) {
    char *memory;
    initialize_device();
    SETUP(cuMemAlloc_v2, &memory, Z(4096));
    TRY(cuTexObjectCreate, &object, LINEAR(memory, F32, 1, 4096), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory + 4, F32, 1, 64), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory + 256, F32, 1, 64), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory + 512, F32, 1, 64), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, F32, 1, 0), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, F32, 1, 3), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, F32, 1, 7), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, F32, 1, 8192), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, U8, 1, Z(1) << 28), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, U8, 1, (Z(1) << 28) + 1), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, F32, 3, 48), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, 77, 1, 64), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, UNORM_8X2, 2, 64), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, UNORM_8X2, 1, 64), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(NULL, F32, 1, 64), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, F32, 1, 64, .flags = 1), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, U32, 1, 64), SAMPLING(.filter = 1), NULL);
    TRY(cuTexObjectCreate, &object, LINEAR(memory, F32, 1, 64), SAMPLING(), VIEW(0x16, 16));
    TRY(cuTexObjectCreate, &object, PITCHED(memory, F32, 1, 8, 4, 32), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory + 32, F32, 1, 8, 4, 32), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory, F32, 1, 8, 4, 48), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory, F32, 1, 9, 4, 32), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory, F32, 1, 0, 4, 32), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory, F32, 1, 8, 0, 32), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory, F32, 1, 8, 4, 0), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory, F32, 1, 8, 65000, 32), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory, F32, 1, 8, 65001, 32), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory, U8, 1, 131073, 1, 262144), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, PITCHED(memory, F32, 1, 8, 1, 2097152), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, &(struct resource){4}, SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, OF_ARRAY(NULL), SAMPLING(), NULL);
    TRY(cuTexObjectCreate, &object, OF_MIPMAP(NULL), SAMPLING(), NULL);
    TRY(cuSurfObjectCreate, &object, OF_ARRAY(NULL));
    TRY(cuSurfObjectCreate, &object, LINEAR(memory, F32, 1, 64));

    TRY(cuArray3DCreate_v2, &array, SHAPE(8, 8, 0, UNORM_8X2, 1));
    TRY(cuArray3DCreate_v2, &array, SHAPE(8, 8, 0, UNORM_1010102, 1));
    SETUP(cuArray3DCreate_v2, &array, SHAPE(8, 8, 0, U8, 4));
    TRY(cuSurfObjectCreate, &object, OF_ARRAY(array));
    TRY(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING({4}), NULL);
    TRY(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING({0, 0, 4}), NULL);
    TRY(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING(.filter = 2), NULL);
    TRY(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING(.level_filter = 2), NULL);
    TRY(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING(.filter = 1, .flags = AS_INTEGER), NULL);
    TRY(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING(.level_filter = 1, .flags = AS_INTEGER), NULL);
    TRY(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING(.flags = 4), NULL);
    TRY(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING(.flags = 128), NULL);
    TRY(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING(.anisotropy = 99), NULL);
    size_t views[][8] = {
        {3, 8, 8}, {0, 8, 8}, {0x16, 8, 8}, {1, 8, 8}, {0x30, 8, 8}, {3, 4, 8}, {3, 8, 4}, {3, 8, 8, 1}, {3, 8, 8, 0, 1, 1},
        {3, 8, 8, 0, 0, 1}, {3, 8, 8, 0, 0, 0, 1, 1}, {3, 8, 8, 0, 0, 0, 0, 1}, {0},
    };
    for (size_t index = 0; index < sizeof views / sizeof *views; index++) {
        size_t *row = views[index];
        struct view view = {row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7]};
        printf("%s: view %zu: %d\n", topic, index, CALL(cuTexObjectCreate, &object, OF_ARRAY(array), SAMPLING(), &view));
    }
    SETUP(cuMipmappedArrayCreate, &mipmap, SHAPE(8, 8, 3, U8, 4, LAYERED), 3);
    TRY(cuTexObjectCreate, &object, OF_MIPMAP(mipmap), SAMPLING(.level_filter = 1, .flags = AS_INTEGER), NULL);
    TRY(cuTexObjectCreate, &object, OF_MIPMAP(mipmap), SAMPLING(), VIEW(3, 8, 8, 3, 1, 2, 1, 2));
    TRY(cuTexObjectCreate, &object, OF_MIPMAP(mipmap), SAMPLING(), VIEW(3, 8, 8, 3, 2, 1, 1, 2));
    TRY(cuTexObjectCreate, &object, OF_MIPMAP(mipmap), SAMPLING(), VIEW(3, 8, 8, 3, 1, 3, 1, 2));
    TRY(cuTexObjectCreate, &object, OF_MIPMAP(mipmap), SAMPLING(), VIEW(3, 8, 8, 3, 1, 2, 2, 1));
    TRY(cuTexObjectCreate, &object, OF_MIPMAP(mipmap), SAMPLING(), VIEW(3, 8, 8, 3, 1, 2, 1, 3));
    struct sampling sampling = {{0, 2, 3}, 1, SRGB, 0, 1, 0.3, 0.7, 99, {0.3}};
    print_sampling(OF_ARRAY(array), &sampling);
    print_sampling(OF_MIPMAP(mipmap), &sampling);
    print_sampling(LINEAR(memory, U8, 4, 64), &sampling);
}

// `tex.level` of each level of a mipmapped array, after a copy has changed the second.
static void sampling(void) {
    static const char SOURCE[] = PTX
        ".visible .entry sample(.param .u64 p, .param .u32 object) { .reg .u64 a, t; .reg .b32 v<4>, i; .reg .f32 l;\n"
        "ld.param.u64 a, [p]; ld.param.u32 i, [object]; cvt.u64.u32 t, i; ld.u32 i, [a]; cvt.rn.f32.u32 l, i;\n"
        "tex.level.2d.v4.u32.f32 {v0, v1, v2, v3}, [t, {0f3e000000, 0f3e000000}], l; st.u32 [a], v0; ret; }\n";
    handle sample;
    initialize_device();
    SETUP(cuModuleLoadData, &module, SOURCE);
    SETUP(cuModuleGetFunction, &sample, module, "sample");
    SETUP(cuMipmappedArrayCreate, &mipmap, SHAPE(2, 2, 0, U32, 1), 2);
    SETUP(cuTexObjectCreate, &object, OF_MIPMAP(mipmap), SAMPLING(.flags = NORMALIZED, .max_level = 9), NULL);
    for (uint32_t index = 0; index < 3; index++) {
        uint32_t texels[] = {10 + index, 20, 30, 40}, level_index = index > 0, width = 2 >> level_index;
        SETUP(cuMipmappedArrayGetLevel, &level, mipmap, level_index);
        struct copy copy = {{.type = HOST, .host = texels}, {.type = ARRAY, .array = level}, 4 * width, width, 1};
        SETUP(cuMemcpy3D_v2, &copy);
        SETUP(cuMemsetD32_v2, x, level_index, Z(1));
        launch_kernel(sample, NULL, x, object);
        SHOW(word(x));
    }
}

int main(int argc, char **argv) {
    TOPIC(mipmaps);
    TOPIC(descriptors);
    TOPIC(sampling);
}
