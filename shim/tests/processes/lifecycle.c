// Makes CUDA calls around fork, exec, dlclose, signals and exit. `copy_and_print` copies `name` to the device and
// back, and prints the result.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(name, ...) ((int (*)())dlsym(driver, #name))(__VA_ARGS__)

static void *copy_and_print(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *buffer;
    char result[64] = "";
    size_t size = strlen(name);
    CALL(cuInit, 0), CALL(cuDevicePrimaryCtxRetain, &context, 0), CALL(cuCtxSetCurrent, context);
    CALL(cuMemAlloc_v2, &buffer, size), CALL(cuMemcpyAsync, buffer, name, size, NULL);
    CALL(cuMemcpyAsync, result, buffer, size, NULL), CALL(cuMemFree_v2, buffer);
    dprintf(1, "%s\n", result);
    return driver;
}

static int is_destructor_enabled;
static void run_exit_handler(void) { copy_and_print("handler"); }
static void run_key_destructor(void *unused) { copy_and_print("key"); }
__attribute__((destructor)) static void run_destructor(void) { if (is_destructor_enabled) copy_and_print("destructor"); }

static void *run_thread_with_destructors(void *unused) {
    extern int __cxa_thread_atexit_impl(void *(*)(const char *), const void *, void *);
    pthread_key_t key;
    pthread_key_create(&key, run_key_destructor), pthread_setspecific(key, "");
    __cxa_thread_atexit_impl(copy_and_print, "thread_local", &is_destructor_enabled);
    return copy_and_print("thread");
}

static void *query_forever(void *driver) {
    for (int device_count;; sched_yield()) CALL(cuDeviceGetCount, &device_count);
}

int main(int argc, char **argv) {
    pthread_t thread;
    alarm(60);
#define CASE(name) if (!strcmp(argv[1], name))
    CASE("once") copy_and_print("once");
    CASE("exec") copy_and_print("before"), execl(argv[0], argv[0], "once", NULL);
    CASE("reopen") dlclose(copy_and_print("first")), dlclose(copy_and_print("second"));
    CASE("interrupt") copy_and_print("before"), signal(SIGINT, SIG_DFL), raise(SIGINT);
    CASE("late") {
        atexit(run_exit_handler), is_destructor_enabled = 1;
        pthread_create(&thread, 0, run_thread_with_destructors, 0), pthread_join(thread, 0);
    }
    CASE("many") {
        copy_and_print("parent");
        for (int child = 0; child < 16; child++) if (!fork()) copy_and_print("child"), exit(0);
    }
    CASE("busy") {
        pthread_create(&thread, 0, query_forever, copy_and_print("parent"));
        for (int child = 0; child < 16; child++) if (!fork()) alarm(60), exit(0);
    }
    int status, failed = 0;
    while (wait(&status) > 0) failed |= status;
    return failed != 0;
}
