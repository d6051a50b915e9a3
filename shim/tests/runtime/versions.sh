# Builds two runtimes that only return their version, a program linked against 12, and a plugin linked against 13.
for major in 12 13; do
    echo "libcudart.so.$major { global: *; };" > map
    echo "int cudaRuntimeGetVersion(int *out) { *out = $major; return 0; }" > runtime.c
    cc -shared -fPIC runtime.c -o libcudart.so.$major -Wl,-soname,libcudart.so.$major,--version-script=map
done
echo 'int cudaRuntimeGetVersion(int *); int version(void) { int value; cudaRuntimeGetVersion(&value); return value; }' > version.c
cc -shared -fPIC version.c -o plugin.so -Wl,-Bsymbolic ./libcudart.so.13
cat > main.c <<'END'
#include <dlfcn.h>
#include <stdio.h>
int version(void);
int main(void) {
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    int program_version = version(), plugin_version = ((int (*)(void))dlsym(plugin, "version"))();
    dlclose(plugin);
    printf("%d %d %s\n", program_version, plugin_version, dlopen("./plugin.so", RTLD_NOW | RTLD_NOLOAD) ? "pinned" : "closed");
}
END
cc main.c version.c -o main ./libcudart.so.12 -ldl
