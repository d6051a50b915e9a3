// The mock driver, with tensor maps and the kernels of kernels.ptx. No word of its maps is an address.
#define cuLaunchKernel launch_other_kernel
#define cuModuleLoadData load_other_module
#define cuModuleGetGlobal_v2 get_other_variable
#define cuDeviceGetAttribute get_other_attribute
#include "../c/mock_driver.c"
#undef cuDeviceGetAttribute
#undef cuLaunchKernel
#undef cuModuleLoadData
#undef cuModuleGetGlobal_v2

struct map { uint64_t size, box, inverted_address, unused[13]; };
static struct map *constant_maps;

int cuTensorMapEncodeTiled(struct map *map, int type, int rank, uint64_t address, uint64_t *sizes, void *strides, uint32_t *box) {
    return *map = (struct map){*sizes, *box, ~address, {rand()}}, 0;
}
int cuTensorMapReplaceAddress(struct map *map, uint64_t address) { return map->inverted_address = ~address, 0; }
// Attribute 81 is the shared memory of a multiprocessor, which limits a box.
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return attribute == 81 ? (*value = 65536, 0) : get_other_attribute(value, attribute, device);
}
int cuModuleLoadData(void **module) { return constant_maps = allocate_low(512), make(module); }
int cuModuleGetGlobal_v2(void **address, size_t *size) { return *address = constant_maps, *size = 256, 0; }

int cuLaunchKernel(struct function *kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared, void *stream, char **args) {
    drain_stream(NULL);
    char space = kernel->name[0];
    struct map *maps = space == 'c' ? constant_maps : space == 'g' ? *(void **)args[0] : args[0] + (space == 's' ? 64 : 0);
    uint32_t *source = (void *)~maps[0].inverted_address, *destination = (void *)~maps[1].inverted_address;
    for (size_t i = 0; i < maps[1].box && i < maps[1].size; i++) destination[i] = i < maps[0].size ? source[i] : 0;
    return 0;
}
