// Usage: client LIBRARY FUNCTION... Opens LIBRARY, and calls each FUNCTION with an output pointer and the value 1.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *runtime = dlopen(argv[1], RTLD_NOW);
    for (int index = 2; index < argc; index++) {
        long output = 0;
        int status = ((int (*)(long *, long))dlsym(runtime, argv[index]))(&output, 1);
        printf("%d %ld\n", status, output < 100000 ? output : -1);
    }
}
