// Returns the number of devices: through its own imports with -DLINKED, and through dlsym with -DLOOKED_UP.
#include <dlfcn.h>

int cuInit(unsigned), cuDeviceGetCount(int *);

int get_device_count(void) {
    int count = 0;
#if defined LINKED
    cuInit(0), cuDeviceGetCount(&count);
#elif defined LOOKED_UP
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    ((int (*)(unsigned))dlsym(driver, "cuInit"))(0);
    ((int (*)(int *))dlsym(driver, "cuDeviceGetCount"))(&count);
#else
    count = !!dlsym(dlopen("libc.so.6", RTLD_NOW), "puts");
#endif
    return count;
}

#ifdef AT_LOAD
__attribute__((constructor)) static void run_at_load(void) { get_device_count(); }
#endif
