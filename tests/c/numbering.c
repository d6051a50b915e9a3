// Makes runs of queries and other calls from four threads, and then frees an allocation twice.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>

static void *driver, *context;
#define CALL(name, ...) ((int (*)())dlsym(driver, #name))(__VA_ARGS__)

static void do_nothing(void *unused) {}

static void *make_calls(void *unused) {
    CALL(cuCtxSetCurrent, context);
    for (int round = 0; round < 20; round++) {
        void *current;
        for (int index = 0; index < round; index++) {
            CALL(cuCtxGetCurrent, &current);
            sched_yield();
        }
        CALL(cuLaunchHostFunc, (void *)0, do_nothing, (void *)0);
        CALL(cuCtxSynchronize);
    }
    return 0;
}

int main(void) {
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    pthread_t threads[3];
    for (int index = 0; index < 3; index++) pthread_create(&threads[index], 0, make_calls, 0);
    make_calls(0);
    for (int index = 0; index < 3; index++) pthread_join(threads[index], 0);
    uint64_t pointer;
    CALL(cuMemAlloc_v2, &pointer, (uint64_t)8);
    CALL(cuMemFree_v2, pointer);
    CALL(cuMemFree_v2, pointer);
    return CALL(cuDevicePrimaryCtxRelease_v2, 0);
}
