// Usage: host PLUGIN STEP... Each step opens PLUGIN in some way, calls it, or closes it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
    void *plugin = NULL;
    for (int i = 2; i < count; i++) {
        const char *path = arguments[1], *step = arguments[i];
        if (!strcmp(step, "open")) plugin = dlopen(path, RTLD_LAZY);
        if (!strcmp(step, "deepbind")) plugin = dlopen(path, RTLD_LAZY | RTLD_DEEPBIND);
        if (!strcmp(step, "namespace")) plugin = dlmopen(LM_ID_NEWLM, path, RTLD_LAZY);
        if (!plugin) return puts(dlerror()), 1;
        if (!strcmp(step, "call")) printf("%d\n", ((int (*)(void))dlsym(plugin, "get_device_count"))());
        if (!strcmp(step, "close")) dlclose(plugin);
    }
}
