// Starts argv[1] child processes in sequence. In each, four threads make calls until a signal ends it at a random time.
// Prints, for each child, the numbers of memsets and of queries that had returned.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CU(name, ...) ((int (*)())dlsym(cuda, #name))(__VA_ARGS__)

static void *cuda, *context, *buffer;
static _Atomic long *returned_counts;

static void *make_calls_forever(void *unused) {
    CU(cuCtxSetCurrent, context);
    for (;;) {
        CU(cuMemsetD32Async, buffer, 7, (size_t)1, NULL), returned_counts[0]++;
        for (int poll = 0; poll < 5; poll++) CU(cuCtxGetCurrent, &unused), returned_counts[1]++;
    }
}

int main(int argc, char **argv) {
    returned_counts = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int child = 0; child < atoi(argv[1]); child++) {
        int delay_us = rand() % 3000;
        returned_counts[0] = returned_counts[1] = 0;
        if (!fork()) {
            cuda = dlopen("libcuda.so.1", RTLD_NOW);
            CU(cuInit, 0), CU(cuDevicePrimaryCtxRetain, &context, 0), CU(cuCtxSetCurrent, context);
            CU(cuMemAlloc_v2, &buffer, (size_t)4);
            for (int thread = 0; thread < 4; thread++) pthread_create(&(pthread_t){0}, NULL, make_calls_forever, NULL);
            usleep(delay_us);
            kill(getpid(), (int[]){SIGKILL, SIGSEGV, SIGABRT}[child % 3]);
            pause();
        }
        wait(NULL);
        dprintf(1, "%ld %ld\n", returned_counts[0], returned_counts[1]);
    }
}
