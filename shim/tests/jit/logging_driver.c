// The mock driver, with a JIT compiler that appends to the logs and leaves an unused buffer untouched.
#include "../../../tests/c/mock_driver.c"

struct log { char *buffer; long capacity, len, *size; };
struct jit { struct log info, error; long verbose, *threads, *wall_time; int has_undefined; };

static struct jit *create_jit(unsigned count, const int *options, long *values) {
    struct jit *jit = calloc(1, sizeof *jit);
    for (unsigned i = 0; i < count; i++) {
        struct log *log = options[i] < 5 ? &jit->info : &jit->error;
        if (options[i] == 1) jit->threads = &values[i];
        if (options[i] == 2) jit->wall_time = &values[i];
        if (options[i] == 3 || options[i] == 5) log->buffer = (char *)values[i];
        if (options[i] == 4 || options[i] == 6) log->capacity = values[i], log->size = &values[i], values[i] = 0;
        if (options[i] == 12) jit->verbose = values[i];
    }
    *(float *)jit->wall_time = (uintptr_t)jit >> 12 & 0xffff;
    return jit;
}

static void append_log(struct log *log, const char *text) {
    snprintf(log->buffer + log->len, log->capacity - log->len, "%s", text);
    *log->size = log->len = strlen(log->buffer);
}

static int compile_ptx(struct jit *jit, const char *ptx) {
    if (strstr(ptx, "nonsense")) return append_log(&jit->error, "unknown instruction \xe9"), 218;
    if (jit->verbose) append_log(&jit->info, "4 registers\n");
    if (jit->threads) *jit->threads = (*jit->threads + 31) / 32 * 32;
    jit->has_undefined |= !!strstr(ptx, "missing");
    return 0;
}

int cuModuleLoadDataEx(void **module, const char *ptx, unsigned count, int *options, long *values) {
    return compile_ptx(*module = create_jit(count, options, values), ptx);
}
int cuLibraryLoadData(void **library, const char *ptx, int *options, long *values, unsigned count) {
    return cuModuleLoadDataEx(library, ptx, count, options, values);
}
int cuLibraryGetModule(void **module) { return make(module); }

int cuLinkCreate_v2(unsigned count, int *options, long *values, struct jit **link) {
    return *link = create_jit(count, options, values), 0;
}
int cuLinkAddData_v2(struct jit *link, int kind, const char *ptx) { return compile_ptx(link, ptx); }
int cuLinkComplete(struct jit *link, const char **image, size_t *size) {
    if (link->has_undefined) return append_log(&link->error, "undefined reference"), 999;
    if (link->verbose) append_log(&link->info, "linked");
    return *image = "code", *size = 4, 0;
}
int cuLinkDestroy(struct jit *link) { return free(link), 0; }
