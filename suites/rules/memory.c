// Attribute queries for pointers, ranges and physical allocations.
#include "rules.h"

enum { PAGE = 2 << 20, CONTEXT = 1, TYPE, DEVICE_POINTER, HOST_POINTER, SYNC_MEMOPS = 6, MANAGED = 8, ORDINAL, START = 11, SIZE, POOL = 17 };
struct properties { int pinned, handles, on_device, device; void *metadata; char flags[8]; };

static void print_pointer_attributes(const char *label, char *base) {
    char *pointer = base ? base + 8 : NULL;
    int attributes[] = {CONTEXT, TYPE, DEVICE_POINTER, HOST_POINTER, SYNC_MEMOPS, MANAGED, ORDINAL, 10, START, SIZE, 13, 14, 15, 16, POOL};
    printf("%s: %s:", topic, label);
    for (size_t index = 0; index < sizeof attributes / sizeof *attributes; index++)
        for (int is_batched = 0; is_batched < 2; is_batched++) {
            char *value = NULL;
            int status = is_batched ? CALL(cuPointerGetAttributes, 1, &attributes[index], (void *[]){&value}, pointer)
                              : CALL(cuPointerGetAttribute, &value, attributes[index], pointer);
            is_batched ? printf("/") : printf(" %d:", attributes[index]);
            if (status) printf("error%d", status);
            else if (value && (value == pointer || value == base || value == context)) printf(value == pointer ? "it" : value == base ? "base" : "context");
            else if (attributes[index] == POOL) printf("%d", value != NULL);
            else printf("%ld", attributes[index] == ORDINAL ? (int)(long)value : (long)value);
        }
    puts("");
}

static void pointers(void) {
    static char plain[64];
    char *pinned, *managed, *pooled, *registered = aligned_alloc(4096, 4096);
    initialize_device();
    SETUP(cuMemAllocHost_v2, &pinned, Z(64));
    SETUP(cuMemAllocManaged, &managed, Z(64), 1);
    SETUP(cuMemAllocAsync, &pooled, Z(64), a);
    SETUP(cuMemHostRegister_v2, registered, Z(4096), 0);
    print_pointer_attributes("device", (char *)x), print_pointer_attributes("pinned", pinned), print_pointer_attributes("managed", managed), print_pointer_attributes("pooled", pooled);
    print_pointer_attributes("registered", registered), print_pointer_attributes("pageable", plain), print_pointer_attributes("null", NULL);
    TRY(cuPointerSetAttribute, &(int){1}, SYNC_MEMOPS, x + 1);
    TRY(cuPointerSetAttribute, &(int){1}, SYNC_MEMOPS, plain);
    TRY(cuPointerSetAttribute, &(int){1}, MANAGED, x);
    print_pointer_attributes("device", (char *)x);
    TRY(cuPointerGetAttributes, 0, (int[]){TYPE}, (void *[]){plain}, x);
    TRY(cuPointerGetAttributes, 1, (int[]){99}, (void *[]){plain}, x);
    TRY(cuPointerGetAttributes, 1, (int[]){TYPE}, NULL, x);
}

static void ranges(void) {
    char *managed;
    int mostly = 9, preferred = 9, kind = 9, id = 9;
    initialize_device();
    SETUP(cuMemAllocManaged, &managed, Z(8192), 1);
    for (int device = -2; device <= 0; device++) {
        if (device > -2) SETUP(cuMemAdvise, managed, Z(8192), 3, device);
        TRY(cuMemRangeGetAttributes, (void *[]){&mostly, &preferred, &kind, &id}, (size_t[]){4, 4, 4, 4}, (int[]){1, 2, 5, 6}, Z(4), managed, Z(8192));
        SHOW(mostly); SHOW(preferred); SHOW(kind); SHOW(device == 0 ? id : 0);
    }
    TRY(cuMemRangeGetAttributes, (void *[]){&mostly}, (size_t[]){8}, (int[]){1}, Z(1), managed, Z(8192));
    TRY(cuMemRangeGetAttributes, (void *[]){&mostly}, (size_t[]){4}, (int[]){1}, Z(0), managed, Z(8192));
}

static void physical(void) {
    struct properties seen = {0};
    handle made, again;
    char *range;
    initialize_device();
    SETUP(cuMemCreate, &made, Z(PAGE), &(struct properties){1, 0, 1, 0}, Z(0));
    SETUP(cuMemAddressReserve, &range, Z(2 * PAGE), Z(0), NULL, Z(0));
    SETUP(cuMemMap, range, Z(PAGE), Z(0), made, Z(0));
    TRY(cuMemGetAllocationPropertiesFromHandle, &seen, made); SHOW(seen.pinned); SHOW(seen.on_device); SHOW(seen.device);
    TRY(cuMemRetainAllocationHandle, &again, range + 5); SHOW(again == made);
    TRY(cuMemRetainAllocationHandle, &again, range + PAGE);
    TRY(cuMemRetainAllocationHandle, &again, x);
    TRY(cuMemRelease, made);
    TRY(cuMemUnmap, range, Z(PAGE));
    TRY(cuMemMap, range + PAGE, Z(PAGE), Z(0), made, Z(0));
    TRY(cuMemRelease, made);
}

static void host_flags(void) {
    handle pinned, created_context;
    unsigned flags;
    initialize_device();
    for (int is_primary = 1; is_primary >= 0; is_primary--) {
        if (!is_primary) SETUP(cuCtxCreate_v2, &created_context, 0, 0);
        for (int requested_flags = 0; requested_flags < 8; requested_flags++) {
            SETUP(cuMemHostAlloc, &pinned, Z(64), requested_flags);
            SETUP(cuMemHostGetFlags, &flags, pinned); SHOW(flags);
            SETUP(cuMemFreeHost, pinned);
        }
    }
}

int main(int argc, char **argv) { TOPIC(pointers), TOPIC(ranges), TOPIC(physical), TOPIC(host_flags); }
