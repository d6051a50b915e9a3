// Calls each function named in argv with all arguments zero and a current context, and prints the number of functions.
#include <dlfcn.h>
#include <stdio.h>

#define EIGHT_ZEROS 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L

int main(int argc, char **argv) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *context;
#define CALL(name, ...) ((int (*)())dlsym(library, name))(__VA_ARGS__)
    CALL("cuInit", 0);
    for (int i = 1; i < argc; i++) {
        CALL("cuDevicePrimaryCtxRetain", &context, 0), CALL("cuCtxSetCurrent", context);
        CALL(argv[i], EIGHT_ZEROS, EIGHT_ZEROS, EIGHT_ZEROS, EIGHT_ZEROS);
    }
    printf("%d\n", argc - 1);
}
