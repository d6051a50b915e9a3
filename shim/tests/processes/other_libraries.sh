# Builds another preloaded library, and a program whose plugin finds its own plugin only through its RUNPATH.
cat > other.c <<'END'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
int cuInit(unsigned flags) { return printf("saw cuInit\n"), NEXT(cuInit)(flags); }
FILE *fopen(const char *path, const char *mode) { return printf("saw %s\n", path), NEXT(fopen)(path, mode); }
END
cat > main.c <<'END'
#include <dlfcn.h>
#include <stdio.h>
int cuInit(unsigned);
int main(void) {
    printf("init %d\n", cuInit(0));
    printf("file %d\n", !!fopen("main.c", "r"));
    printf("plugin %d\n", ((int (*)(void))dlsym(dlopen("./outer.so", RTLD_NOW), "outer"))());
    printf("hidden %d\n", !dlopen("absent.so", RTLD_NOW) && dlerror() && !dlerror());
}
END
cat > outer.c <<'END'
#include <dlfcn.h>
int outer(void) { return *(volatile int *)dlsym(dlopen("inner.so", RTLD_NOW), "inner"); }
END
mkdir deep
echo 'int inner = 7;' | cc -shared -fPIC -xc - -o deep/inner.so
cc -shared -fPIC outer.c -o outer.so -ldl -Wl,--enable-new-dtags,-rpath,'$ORIGIN/deep'
cc -shared -fPIC other.c -o other.so -ldl
cc main.c -o main gpu/libcuda.so.1 -ldl
