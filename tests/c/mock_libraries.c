// A small cuRAND, NVRTC and cuBLAS, on top of the mock driver. This one file is built once for each soname.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct op { void (*run)(struct op *); uint64_t arg[6]; };
int mock_enqueue(void (*run)(struct op *), const uint64_t arg[6]);
int cuCtxGetCurrent(void **context);
#define ENQUEUE(run, ...) mock_enqueue(run, (uint64_t[6]){__VA_ARGS__})

static int create_object(uint64_t **object) { return *object = calloc(1, 256), 0; }

int curandCreateGenerator(uint64_t **generator) { return cuCtxGetCurrent(&(void *){0}), create_object(generator); }
int curandSetStream(void) { return 0; }
int curandSetPseudoRandomGeneratorSeed(uint64_t *generator, uint64_t seed) { return *generator = seed << 20, 0; }
int curandGetVersion(int *version) { return *version = VERSION, 0; }
static void run_generate(struct op *op) {
    for (size_t i = 0; i < op->arg[1]; i++) ((uint32_t *)op->arg[0])[i] = (op->arg[2] + i) * 0x9e3779b97f4a7c15 >> 32;
}
int curandGenerate(uint64_t *generator, uint64_t output, size_t count) { return ENQUEUE(run_generate, output, count, *generator += count); }

// The output "PTX" is the first line of value.h, the only header that the program includes.
int nvrtcCreateProgram(uint64_t **program) { return create_object(program); }
int nvrtcCompileProgram(char *program, int count, const char **options) {
    char path[4096];
    snprintf(path, sizeof path, "%s/value.h", options[count - 1] + 2);
    FILE *header = fopen(path, "r");
    return header && fgets(program, 256, header) ? fclose(header) : 6;
}
int nvrtcGetPTXSize(char *program, size_t *size) { return *size = strlen(program) + 1, 0; }
int nvrtcGetPTX(char *program, char *ptx) { return strcpy(ptx, program), 0; }
int nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0; }

int cublasLtCreate(uint64_t **handle) { return create_object(handle); }
int cublasLtMatmulDescCreate(uint64_t **matmul) { return create_object(matmul); }
int cublasLtMatrixLayoutCreate(uint64_t **layout) { return create_object(layout); }
int cublasLtMatmulDescSetAttribute(uint64_t *matmul, int attribute, void *value, size_t size) { return memcpy(matmul + attribute, value, size), 0; }
static void run_matmul(struct op *op) {
    uint32_t *d = (void *)op->arg[0], *a = (void *)op->arg[1], *bias = (void *)op->arg[2];
    for (int i = 0; i < 16; i++) d[i] = a[i] * a[15 - i] + bias[i % 4];
}
int cublasLtMatmul(long handle, uint64_t *desc, long alpha, uint64_t a, long a_layout, long b, long b_layout, long beta,
                   long c, long c_layout, uint64_t d) {
    (void)handle, (void)alpha, (void)a_layout, (void)b, (void)b_layout, (void)beta, (void)c, (void)c_layout;
    return ENQUEUE(run_matmul, d, a, desc[8]);
}

// cutape has no signature for cublasSswap_v2_64, so it does not know which memory the call writes.
static void run_swap(struct op *op) {
    uint32_t *x = (void *)op->arg[0], *y = (void *)op->arg[1], first = *x;
    *x = *y, *y = first;
}
int cublasCreate_v2(uint64_t **handle) { return create_object(handle); }
int cublasSswap_v2_64(long handle, int n, uint64_t x, int incx, uint64_t y) { return (void)handle, (void)n, (void)incx, ENQUEUE(run_swap, x, y); }
