// Calls the tensor map functions with seeded arguments, of which about half are invalid, and prints each call and its status.
// Usage: encode SEED CALL_COUNT
#include "../rules/rules.h"

enum { TILED, IM2COL, IM2COL_WIDE };
static const int ELEMENT_SIZES[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4, 1, 1, 1, 1};
static uint64_t random_state;
static _Alignas(128) char storage[256];

static uint64_t draw_below(uint64_t limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (random_state >> 24) % limit;
}

#define CHOOSE(...) ((int64_t[]){__VA_ARGS__}[draw_below(sizeof((int64_t[]){__VA_ARGS__}) / 8)])
// Evaluates to `usual`, or once in `period` times to one of the edge values.
#define MUTATE(period, usual, ...) (draw_below(period) ? (int64_t)(usual) : CHOOSE(__VA_ARGS__))
#define PRINT_LIST(list, count) do { printf(" " #list "="); for (int i = 0; i < (count); i++) printf("%ld,", (long)list[i]); } while (0)

static void call_with_random_arguments(void) {
    int kind = MUTATE(20, draw_below(2), IM2COL_WIDE);
    int element = MUTATE(30, draw_below(13), 13, 14, 15, 16), size = ELEMENT_SIZES[element];
    int interleave = MUTATE(4, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3);
    int rank = MUTATE(20, kind || interleave ? 3 + draw_below(3) : 1 + draw_below(5), 0, 1, 2, 6);
    int swizzle = MUTATE(15, interleave == 2 ? 1 : draw_below(4), 0, 2, 3, 4, 5, 6, 7);
    int promotion = MUTATE(60, draw_below(4), 4), fill = MUTATE(20, element >= 6 && draw_below(2), 1, 1, 2);
    int map_offset = MUTATE(30, 0, 8, 16, 32, 64);
    int64_t address = MUTATE(10, 256, 0, 1, 8, 16, 16, 48, 1L << 47, 1L << 48, 1L << 49, 1L << 56, (1L << 57) - 256, 1L << 57, -256);
    int64_t dimensions[8], strides[8];
    int box[8], element_strides[8], lower[8], upper[8];
    for (int i = 0; i < 8; i++) {
        int limit = rank == 3 ? 32768 : rank == 4 ? 128 : 16;
        dimensions[i] = MUTATE(30, 1 + draw_below(40), 0, 1, 1L << 31, (1L << 31) + 1, (1L << 32) - 1, 1L << 32, (1L << 32) + 1);
        strides[i] = MUTATE(30, 32 * draw_below(1000), 0, 4, 8, 16, 48, (1L << 40) - 32, 1L << 40, -32);
        box[i] = MUTATE(8, 1 + draw_below(8), 0, 16, 32, 57, 64, 100, 114, 128, 228, 255, 256, 257);
        element_strides[i] = MUTATE(8, 1, 0, 2, 2, 2, 3, 3, 4, 5, 7, 8, 8, 9);
        lower[i] = MUTATE(15, draw_below(5) - 3, -limit - 1, -limit, limit - 1, limit, dimensions[i + 1] % 64, 10);
        upper[i] = MUTATE(15, draw_below(5) - 2, -limit - 1, -limit, limit - 1, limit, -dimensions[i + 1] % 64, -10);
    }
    box[0] = MUTATE(8, 16 * (1 + draw_below(1 << swizzle % 4)) / size, 0, 1, 2, 4, 8, 12, 16, 24, 32, 64, 128, 256, 257, 272);
    if (kind) box[1] = MUTATE(6, 1 + draw_below(200), 0, 256, 257, 456, 512, 912, 1024, 1025);
    printf("kind=%d element=%d rank=%d address=%ld map_offset=%d interleave=%d swizzle=%d promotion=%d fill=%d", kind, element, rank,
           address, map_offset, interleave, swizzle, promotion, fill);
    PRINT_LIST(dimensions, rank);
    PRINT_LIST(strides, rank - 1);
    PRINT_LIST(box, kind ? 2 : rank);
    PRINT_LIST(element_strides, rank);
    PRINT_LIST(lower, kind ? rank - 2 : 0);
    PRINT_LIST(upper, kind ? rank - 2 : 0);
    char *map = storage + map_offset, *tensor = address > 0 && address <= 256 ? (char *)x + address % 256 : (char *)address;
    int status = kind == TILED
        ? CALL(cuTensorMapEncodeTiled, map, element, rank, tensor, dimensions, strides, box, element_strides, interleave, swizzle, promotion, fill)
        : kind == IM2COL
        ? CALL(cuTensorMapEncodeIm2col, map, element, rank, tensor, dimensions, strides, lower, upper, box[0], box[1], element_strides,
               interleave, swizzle, promotion, fill)
        : CALL(cuTensorMapEncodeIm2colWide, map, element, rank, tensor, dimensions, strides, lower[0], upper[0], box[0], box[1],
               element_strides, interleave, 0, swizzle, promotion, fill);
    int64_t replacement = CHOOSE(0, 8, 16, 32, 256, 1L << 48, 1L << 57);
    printf(" status=%d replacement=%ld", status, replacement);
    tensor = replacement > 0 && replacement <= 256 ? (char *)y + replacement % 256 : (char *)replacement;
    printf(" replace_status=%d\n", status ? -1 : CALL(cuTensorMapReplaceAddress, map, tensor));
}

#define ENCODE(rank) TRY(cuTensorMapEncodeTiled, storage, 2, rank, x, SIZES, SIZES, BOX, ONES, 0, 0, 0, 0)
static const uint64_t SIZES[] = {16, 16};
static const uint32_t BOX[] = {4, 4}, ONES[] = {1, 1};

static void check_without_context(void) {
    topic = "without_context";
    x = (uint32_t *)4096;
    ENCODE(2);
    TRY(cuTensorMapReplaceAddress, storage, x);
    SETUP(cuInit, 0);
    ENCODE(2);
    ENCODE(0);
    TRY(cuTensorMapReplaceAddress, storage, x);
}

static void check_invalid_maps(void) {
    topic = "pointers";
    TRY(cuTensorMapReplaceAddress, memset(storage, 0, sizeof storage), x);
    TRY(cuTensorMapReplaceAddress, memset(storage, 77, sizeof storage), x);
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: encode SEED CALL_COUNT\n", stderr), 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    cuda = dlopen("libcuda.so.1", RTLD_NOW);
    check_without_context();
    initialize_device();
    random_state = atol(argv[1]);
    for (int remaining = atoi(argv[2]); remaining > 0; remaining--) call_with_random_arguments();
    check_invalid_maps();
}
