// The mock driver, with functions that no CUDA release in cutape's table has.
#define cuGetProcAddress_v2 get_declared_proc_address
#define cuDriverGetVersion get_declared_version
#include "../../../tests/c/mock_driver.c"
#undef cuGetProcAddress_v2
#undef cuDriverGetVersion

// The value is on the stack.
int cuMemFutureStore(uint32_t *destination, long b, long c, long d, long e, long f, uint32_t value) {
    return cuCtxSynchronize(), *destination = value, 0;
}
static int store_with_no_export(uint32_t *destination, long b, long c, long d, long e, long f, uint32_t value) {
    return cuMemFutureStore(destination, b, c, d, e, f, value);
}
int cuMemsetD32Async_v9(uint32_t *destination, long b, long c, long d, long e, long f, uint32_t value) {
    return cuMemFutureStore(destination, b, c, d, e, f, value);
}

int cuDriverGetVersion(int *version) { return *version = 13090, 0; }
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found) {
    *function = !strcmp(name, "cuMemFutureStore")   ? cuMemFutureStore
                : !strcmp(name, "cuMemsetD32Async") ? cuMemsetD32Async_v9
                                                    : store_with_no_export;
    return *found = 0;
}
