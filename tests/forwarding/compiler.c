// With -DLIBRARY, an NVRTC that searches for headers as the real one does, and outputs their lines that are not directives.
// Otherwise, a program that compiles its first argument with the others as options, and prints the output.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef LIBRARY
static char source[256], output[256];
static const char **options;
static int option_count;

static int preprocess(FILE *file, const char *includer_path, int includer_index);

// Searches for `name` from options[first_index] on. Index -1 is the directory of the including file.
static int include_header(const char *name, const char *includer_path, int first_index) {
    for (int index = first_index; index < option_count; index++) {
        char path[256];
        const char *slash = strrchr(includer_path, '/');
        if (index < 0) sprintf(path, "%.*s%s", slash ? (int)(slash + 1 - includer_path) : 0, includer_path, name);
        else sprintf(path, "%s/%s", options[index] + strlen("-I"), name);
        FILE *header = fopen(path, "r");
        if (header) return preprocess(header, path, index);
    }
    return 6;
}

static int preprocess(FILE *file, const char *path, int index) {
    char line[256], name[256];
    int status = 0;
    while (!status && fgets(line, sizeof line, file)) {
        if (sscanf(line, "#include <%[^>]", name) == 1) status = include_header(name, path, 0);
        else if (sscanf(line, "#include \"%[^\"]", name) == 1) status = include_header(name, path, -1);
        else if (sscanf(line, "#include_next <%[^>]", name) == 1) status = include_header(name, path, index + 1);
        else if (sscanf(line, "#optional <%[^>]", name) == 1) include_header(name, path, 0);
        else strcat(output, line);
    }
    return fclose(file), status;
}

int nvrtcCreateProgram(void **program, const char *text) { return *program = strcpy(source, text), 0; }
int nvrtcCompileProgram(void *program, int count, const char **given_options) {
    return options = given_options, option_count = count, preprocess(fmemopen(source, strlen(source), "r"), "kernel.cu", -1);
}
int nvrtcGetPTXSize(void *program, size_t *size) { return *size = strlen(output) + 1, 0; }
int nvrtcGetPTX(void *program, char *text) { return strcpy(text, output), 0; }
#else
#define CALL(name, ...) ((int (*)(long, long, long, long, long, long))dlsym(nvrtc, #name))(__VA_ARGS__)

int main(int count, char **arguments) {
    static char output[256];
    void *nvrtc = dlopen("libnvrtc.so.13", RTLD_NOW);
    long program, size;
    CALL(nvrtcCreateProgram, (long)&program, (long)arguments[1], (long)"kernel.cu", 0, 0, 0);
    if (CALL(nvrtcCompileProgram, program, count - 2, (long)(arguments + 2), 0, 0, 0)) return 1;
    CALL(nvrtcGetPTXSize, program, (long)&size, 0, 0, 0, 0);
    CALL(nvrtcGetPTX, program, (long)output, 0, 0, 0, 0);
    fputs(output, stdout);
}
#endif
