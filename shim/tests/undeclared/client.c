// Usage: client ROUTE NAME. Uploads 1, stores 7 with the function NAME, and prints what it downloads.
// The route `linked` needs -DLINKED, as does the plugin that the route `plugin` opens.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

typedef int Store(void *, long, long, long, long, long, unsigned);
#ifdef LINKED
Store cuMemFutureStore;
int store_linked(void *address, long b, long c, long d, long e, long f, unsigned value) {
    return cuMemFutureStore(address, b, c, d, e, f, value);
}
#else
static Store *store_linked;
#endif

static void *driver;
#define CALL(name, ...) ((int (*)(long, long, long, long, long))dlsym(driver, #name))(__VA_ARGS__)

static Store *find_function(const char *route, const char *name) {
    Store *function = NULL;
    int found;
    if (!strcmp(route, "dlsym")) return dlsym(driver, name);
    if (!strcmp(route, "default")) return dlsym(RTLD_DEFAULT, name);
    if (!strcmp(route, "linked")) return store_linked;
    if (!strcmp(route, "plugin")) return dlsym(dlopen("./plugin.so", RTLD_LAZY), "store_linked");
    CALL(cuGetProcAddress_v2, (long)name, (long)&function, 13090, 0, (long)&found);
    return function;
}

int main(int count, char **arguments) {
    long context, address;
    unsigned value = 1;
    driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    CALL(cuInit, 0, 0, 0, 0, 0);
    CALL(cuDevicePrimaryCtxRetain, (long)&context, 0, 0, 0, 0);
    CALL(cuCtxSetCurrent, context, 0, 0, 0, 0);
    CALL(cuMemAlloc_v2, (long)&address, 4, 0, 0, 0);
    CALL(cuMemcpyAsync, address, (long)&value, 4, 0, 0);
    Store *store = find_function(arguments[1], arguments[2]);
    if (!store) return puts("absent"), 3;
    int status = store((void *)address, 0, 0, 0, 0, 0, 7);
    if (status) return printf("status %d\n", status), 1;
    CALL(cuMemcpyAsync, (long)&value, address, 4, 0, 0);
    printf("%u\n", value);
}
