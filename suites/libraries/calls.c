/* Makes the cuRAND and cuBLAS calls on standard input, and prints each line again with its results.
 *
 * A line is one case: steps separated by " ; ", and then anything after a tab, which is ignored.
 * A step is a function and its arguments, or one of:
 *   fill AB CD E    fills the device buffers with small integers of these cudaDataTypes; X and S are floats
 *   put AT LIST     uploads a list to the address AT
 *   rough           prints the case's sums to three significant digits
 *   bits AT SIZE    prints a hash of the bytes there, and their first and last word
 *   near AT TYPE N  prints the first and last of N floats, to three decimals
 *   save AT SIZE    appends the bytes there to the file that $SAVE names
 *   sync            prints the status of cuCtxSynchronize
 * An argument is a number, or one of:
 *   A+8             an address in a buffer: A B C D E X S T R are on the device, and H is on the host
 *   =f1.5 =d1.5     a float or a double
 *   f:1,2           a host list of floats (f), doubles (d), halves (h), ints (i) or longs and pointers (l)
 *   >name           a buffer for an output, which is then `name` by value and &name by address
 *   ?4              a buffer for an output of this size, which is printed
 * The handles `h` and `lt` exist already. The results are each status and then, for each buffer that changed, the
 * number of changed elements and their weighted sum. A case that faults ends its process; the next case starts a new one.
 */
#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALL_BUFFER_SIZE = 16384, LARGE_BUFFER_SIZE = 48 << 20, COMPARED_BUFFER_COUNT = 7, SLOT_SIZE = 1024 };
static const char BUFFER_NAMES[] = "ABCDEXSTRH";
static long buffer[10];
static int types[COMPARED_BUFFER_COUNT], is_filled, is_rough;
static unsigned char before[COMPARED_BUFFER_COUNT][SMALL_BUFFER_SIZE], arena[1 << 16], *arena_next, *download;
static struct { char name[16]; long storage[SLOT_SIZE / 8]; } slots[32];
static int slot_count;
static FILE *results;

static void *find_function(const char *name) {
    static struct { char *name; void *function; } cache[256], *entry;
    for (entry = cache; entry->name; entry++)
        if (!strcmp(entry->name, name)) return entry->function;
    const char *soname = !strncmp(name, "curand", 6) ? "libcurand.so.10" : !strncmp(name, "cublasLt", 8) ? "libcublasLt.so.13"
        : !strncmp(name, "cublas", 6) ? "libcublas.so.13" : "libcuda.so.1";
    void *library = dlopen(soname, RTLD_NOW), *function = library ? dlsym(library, name) : NULL;
    if (!function) fprintf(stderr, "cannot find %s\n", name), exit(2);
    return entry->name = strdup(name), entry->function = function;
}

typedef int Call(long, long, long, long, long, long, long, long, long, long, long, long, long, long, long, long,
                 long, long, long, long, long, long, long, long, double, double);

static int call_function(const char *name, const long *args, const double *float_args) {
    return ((Call *)find_function(name))(args[0], args[1], args[2], args[3], args[4], args[5], args[6], args[7], args[8], args[9], args[10], args[11], args[12], args[13],
                                args[14], args[15], args[16], args[17], args[18], args[19], args[20], args[21], args[22], args[23], float_args[0], float_args[1]);
}
#define CALL(name, ...) call_function(#name, (long[24]){__VA_ARGS__}, (double[2]){0})

static int get_type_size(int type) { return type == 1 ? 8 : type == 2 || type == 14 ? 2 : type == 3 || type >= 28 ? 1 : 4; }

static double decode_small_float(unsigned bits, int exponent_bits, int fraction_bits) {
    int exponent = bits >> fraction_bits & ((1 << exponent_bits) - 1), fraction = bits & ((1 << fraction_bits) - 1);
    int scale = (exponent ? exponent : 1) - (1 << (exponent_bits - 1)) + 1 - fraction_bits;
    return ldexp(fraction + (exponent ? 1 << fraction_bits : 0), scale) * (bits >> (exponent_bits + fraction_bits) ? -1 : 1);
}

static double load_number(const void *address, int type) {
    switch (type) {
    case 1: return *(double *)address;
    case 2: return decode_small_float(*(uint16_t *)address, 5, 10);
    case 3: return *(int8_t *)address;
    case 10: return *(int32_t *)address;
    case 14: return decode_small_float(*(uint16_t *)address, 8, 7);
    case 28: return decode_small_float(*(uint8_t *)address, 4, 3);
    case 29: return decode_small_float(*(uint8_t *)address, 5, 2);
    default: return *(float *)address;
    }
}

static void store_number(void *address, int type, double value) {
    if (type == 1) *(double *)address = value;
    else if (type == 10) *(int32_t *)address = value;
    else if (get_type_size(type) == 4) *(float *)address = value;
    else for (int bits = 0; bits < 1 << 16; bits++) {
        memcpy(address, &bits, get_type_size(type));
        if (load_number(address, type) == value) return;
    }
}

static long *get_output_slot(const char *name) {
    for (int i = 0; i < slot_count; i++)
        if (!strcmp(slots[i].name, name)) return slots[i].storage;
    snprintf(slots[slot_count].name, sizeof slots->name, "%s", name);
    return memset(slots[slot_count++].storage, 0, SLOT_SIZE);
}

static long parse_argument(char *word) {
    const char *letter = strchr(BUFFER_NAMES, *word);
    if (letter) return buffer[letter - BUFFER_NAMES] + atol(word + 1);
    if (*word == '>' || *word == '&') return (long)get_output_slot(word + 1);
    if (*word < 'a') return strtoull(word, NULL, 0);
    if (word[1] != ':') return *get_output_slot(word);
    unsigned char *list = arena_next += -(uintptr_t)arena_next % 16;
    for (char *rest, *item = strtok_r(word + 2, ",", &rest); item; item = strtok_r(NULL, ",", &rest)) {
        int type = *word == 'd' ? 1 : *word == 'h' ? 2 : *word == 'i' ? 10 : 0;
        if (*word == 'l') *(long *)arena_next = parse_argument(item), arena_next += 8;
        else store_number(arena_next, type, atof(item)), arena_next += get_type_size(type);
    }
    return (long)list;
}

static void fill_buffers(const long *requested_types) {
    static unsigned char *cached_contents[COMPARED_BUFFER_COUNT][32];
    for (int buffer_index = 0; buffer_index < COMPARED_BUFFER_COUNT; buffer_index++) {
        int size = get_type_size(types[buffer_index] = buffer_index < 5 ? requested_types[buffer_index / 2] : 0);
        unsigned char **bytes = &cached_contents[buffer_index][types[buffer_index]];
        if (!*bytes) {
            double patterns[7];
            for (int i = 0; i < 7; i++) store_number(patterns + i, types[buffer_index], i - 3);
            *bytes = malloc(SMALL_BUFFER_SIZE);
            for (uint32_t i = 0, state = buffer_index + 1; i < SMALL_BUFFER_SIZE / size; i++)
                memcpy(*bytes + i * size, patterns + ((state = state * 1664525 + 1013904223) >> 16) % 7, size);
        }
        CALL(cuMemcpyHtoD_v2, buffer[buffer_index], (long)memcpy(before[buffer_index], *bytes, SMALL_BUFFER_SIZE), SMALL_BUFFER_SIZE);
    }
    is_filled = 1;
}

static unsigned char *read_buffer(long address, long size) {
    if (address >= buffer[9] && address < buffer[9] + LARGE_BUFFER_SIZE) return (unsigned char *)address;
    CALL(cuMemcpyDtoH_v2, (long)download, address, size);
    return download;
}

static void print_changes(void) {
    for (int buffer_index = 0; buffer_index < COMPARED_BUFFER_COUNT; buffer_index++) {
        unsigned char *after = read_buffer(buffer[buffer_index], SMALL_BUFFER_SIZE);
        if (!memcmp(after, before[buffer_index], SMALL_BUFFER_SIZE)) continue;
        int changed = 0, size = get_type_size(types[buffer_index]);
        double sum = 0;
        for (int i = 0; i < SMALL_BUFFER_SIZE / size; i++) {
            if (!memcmp(after + i * size, before[buffer_index] + i * size, size)) continue;
            double value = load_number(after + i * size, types[buffer_index]);
            if (value != load_number(before[buffer_index] + i * size, types[buffer_index])) changed++, sum += value * (i * 37 % 101 + 1);
        }
        if (changed && is_rough) fprintf(results, " %c:%.3g", BUFFER_NAMES[buffer_index], sum);
        else if (changed) fprintf(results, " %c:%d:%.12g", BUFFER_NAMES[buffer_index], changed, isnan(sum) ? NAN : sum);
    }
}

static void run_step(char *text) {
    long args[24] = {0};
    double floats[2] = {0};
    int count = 0, float_count = 0, printed_sizes[24] = {0};
    char *rest, *name = strtok_r(text, " ", &rest);
    for (char *word; (word = strtok_r(NULL, " ", &rest));) {
        if (*word == '=') store_number(floats + float_count++, word[1] == 'd', atof(word + 2));
        else if (*word != '?') args[count++] = parse_argument(word);
        else printed_sizes[count] = atoi(word + 1), args[count++] = (long)memset(arena_next += -(uintptr_t)arena_next % 16, 0xee, 64), arena_next += 64;
    }
    if (!strcmp(name, "fill")) fill_buffers(args);
    else if (!strcmp(name, "rough")) is_rough = 1;
    else if (!strcmp(name, "sync")) fprintf(results, " %d", CALL(cuCtxSynchronize, 0));
    else if (!strcmp(name, "put")) {
        CALL(cuMemcpyHtoD_v2, args[0], args[1], (long)arena_next - args[1]);
        for (int buffer_index = 0; buffer_index < COMPARED_BUFFER_COUNT; buffer_index++)
            if (args[0] >= buffer[buffer_index] && args[0] < buffer[buffer_index] + SMALL_BUFFER_SIZE) memcpy(before[buffer_index] + (args[0] - buffer[buffer_index]), (void *)args[1], (long)arena_next - args[1]);
    } else if (!strcmp(name, "bits")) {
        uint32_t *words = (uint32_t *)read_buffer(args[0], args[1]), hash = 0;
        for (long i = 0; i < args[1] / 4; i++) hash = ((hash << 5 | hash >> 27) ^ words[i]) * 0x9e3779b1;
        fprintf(results, " %08x:%08x:%08x", hash, words[0], words[args[1] / 4 - 1]);
    } else if (!strcmp(name, "near")) {
        unsigned char *values = read_buffer(args[0], args[2] * get_type_size(args[1]));
        fprintf(results, " %.3f:%.3f", load_number(values, args[1]), load_number(values + (args[2] - 1) * get_type_size(args[1]), args[1]));
    } else if (!strcmp(name, "save")) {
        FILE *file = fopen(getenv("SAVE"), "a");
        fwrite(read_buffer(args[0], args[1]), 1, args[1], file), fclose(file);
    } else {
        int status = call_function(name, args, floats);
        fprintf(results, " %d", status);
        for (int i = 0; i < count; i++)
            for (int byte = printed_sizes[i]; byte--;) fprintf(results, "%s%02x", byte == printed_sizes[i] - 1 ? "=" : "", ((unsigned char *)args[i])[byte]);
    }
    fflush(results);
}

/* Runs the cases from lines[*next] on. If HOST_ONLY is set it uses no device, for cuRAND's host generators. */
static void run_cases(char **lines, int count, int *next) {
    long context, blas = 0, lt = 0;
    int on_device = !getenv("HOST_ONLY");
    buffer[9] = (long)calloc(LARGE_BUFFER_SIZE, 1), download = malloc(LARGE_BUFFER_SIZE);
    if (on_device) {
        if (CALL(cuInit, 0) || CALL(cuDevicePrimaryCtxRetain, (long)&context, 0) || CALL(cuCtxSetCurrent, context)) exit(2);
        for (int buffer_index = 0; buffer_index < 9; buffer_index++) CALL(cuMemAlloc_v2, (long)&buffer[buffer_index], buffer_index == 8 ? LARGE_BUFFER_SIZE : SMALL_BUFFER_SIZE);
    }
    while (*next < count) {
        char *line = lines[(*next)++];
        fprintf(results, "%s\t", line), fflush(results);
        slot_count = is_filled = is_rough = 0, arena_next = arena;
        if (strstr(line, "cublas")) {
            if (!blas && (CALL(cublasCreate_v2, (long)&blas) || CALL(cublasLtCreate, (long)&lt))) exit(2);
            CALL(cublasSetPointerMode_v2, blas, 0), CALL(cublasSetMathMode, blas, 0);
            *get_output_slot("h") = blas, *get_output_slot("lt") = lt;
        }
        for (char *rest, *text = strtok_r(line, ";", &rest); text; text = strtok_r(NULL, ";", &rest)) run_step(text);
        int fault = on_device ? CALL(cuCtxSynchronize, 0) : 0;
        if (fault) fprintf(results, " fault %d\n", fault), exit(0);
        if (is_filled) print_changes();
        fputs("\n", results);
    }
    exit(0);
}

int main(void) {
    /* cuBLAS prints some errors on stdout, so stdout is redirected to stderr and the results use a duplicate. */
    results = fdopen(dup(1), "w"), dup2(2, 1);
    char **lines = NULL, *line = NULL;
    int count = 0, status, *next = mmap(NULL, sizeof *next, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (size_t capacity; getline(&line, &capacity, stdin) > 0; line = NULL) {
        lines = realloc(lines, ++count * sizeof *lines);
        lines[count - 1] = strtok(line, "\t\n");
    }
    while (*next < count) {
        fflush(results);
        if (!fork()) run_cases(lines, count, next);
        wait(&status);
        if (WIFSIGNALED(status)) fputs(" crash\n", results);
        else if (WEXITSTATUS(status)) return 2;
    }
}
