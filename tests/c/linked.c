// Links libcuda and libcurand directly, and then calls dlopen on each path in argv.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int cuInit(unsigned flags);
int curandGetVersion(int *version);

int main(int argc, char **argv) {
    int version = 0;
    printf("init %d\n", cuInit(0));
    if (argc > 1) curandGetVersion(&version), printf("linked %d\n", version);
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        int (*get_version)(int *) = library ? dlsym(library, "curandGetVersion") : NULL;
        if (get_version) get_version(&version), printf("opened %d, lacks %d\n", version, !dlsym(library, "curandGenerateSeeds"));
        else printf("absent\n");
    }
    printf("next %d\n", dlsym(RTLD_NEXT, "puts") == (void *)puts);
}
