// Stream memory operations, stream attributes, and the ordering of peer copies.
#include "rules.h"

enum { AT_LEAST, EQUAL, ANY_BIT, NO_BIT };

static void wait_for_host(void) {
    volatile uint32_t *flag;
    uint32_t *input;
    initialize_device();
    SETUP(cuMemAllocHost_v2, &flag, Z(16));
    SETUP(cuMemAllocHost_v2, &input, Z(4));
    // Loading a kernel for the first time waits for the device.
    launch_kernel(step, a, y, 1);
    SETUP(cuCtxSynchronize);
    const uint32_t rows[][4] = {{AT_LEAST, 5, 4, 6}, {AT_LEAST, 0xfffffffe, 0xfffffff0, 1}, {EQUAL, 5, 6, 5}, {ANY_BIT, 6, 9, 2}, {NO_BIT, ~1u, 1, 0}};
    for (int row = 0; row < 5; row++) {
        *flag = rows[row][2], *input = 0;
        TRY(cuStreamWaitValue32_v2, a, flag, rows[row][1], rows[row][0]);
        SETUP(cuMemcpyHtoDAsync_v2, x, input, Z(4), a);
        launch_kernel(step, a, x, 1);
        usleep(5000);
        TRY(cuStreamQuery, a);
        *input = row + 1, *flag = rows[row][3];
        SHOW(word(x));
    }
    TRY(cuStreamWaitValue64_v2, a, flag + 2, Z(1) << 32, EQUAL);
    TRY(cuStreamQuery, a);
    flag[2] = 0, flag[3] = 1;
    TRY(cuStreamSynchronize, a);
    TRY(cuStreamWaitValue32_v2, a, (char *)x + 1, 0, EQUAL);
    TRY(cuStreamWaitValue64_v2, a, y + 1, Z(0), EQUAL);
    TRY(cuStreamWaitValue32_v2, a, NULL, 0, EQUAL);
    TRY(cuStreamWaitValue32_v2, a, x, 0, 9);
}

static void wait_for_stream(void) {
    initialize_device();
    launch_kernel(step, a, x, 1);
    SETUP(cuCtxSynchronize);
    TRY(cuStreamWaitValue32_v2, a, y, 1, EQUAL);
    launch_kernel(step, a, x, 3);
    launch_kernel(step, b, x, 2);
    TRY(cuStreamWriteValue32_v2, b, y, 1, 0);
    SHOW(word(x));
    TRY(cuStreamWaitValue32_v2, a, y, 1, EQUAL);
    TRY(cuStreamSynchronize, a);
}

static void batches(void) {
    struct operation { int kind; void *address; uint64_t value; unsigned flags; char rest[20]; };
    size_t first = 0;
    struct { int order, hints[4], flags; } in_order = {1};
    initialize_device();
    TRY(cuStreamBatchMemOp_v2, a, 2, (struct operation[]){{2, x, 4}, {5, x + 2, Z(3) << 32}}, 0);
    SHOW(word(x)); SHOW(word(x + 3));
    TRY(cuStreamBatchMemOp_v2, a, 0, (struct operation[]){{2, x, 4}}, 0);
    TRY(cuStreamBatchMemOp_v2, a, 1, (struct operation[]){{2, x, 4}}, 1);
    TRY(cuStreamBatchMemOp_v2, a, 1, (struct operation[]){{99, x, 4}}, 0);
    TRY(cuMemcpyBatchAsync_v2, (void *[]){y, y + 1}, (void *[]){x, x + 3}, (size_t[]){4, 4}, Z(2), &in_order, &first, Z(1), a);
    SHOW(word(y)); SHOW(word(y + 1));
    TRY(cuMemcpyBatchAsync_v2, (void *[]){y}, (void *[]){x}, (size_t[]){4}, Z(1), &in_order, &first, Z(1), NULL);
    TRY(cuMemcpyBatchAsync_v2, (void *[]){y}, (void *[]){x}, (size_t[]){4}, Z(0), &in_order, &first, Z(1), a);
    TRY(cuMemcpyBatchAsync_v2, (void *[]){y}, (void *[]){x}, (size_t[]){4}, Z(1), NULL, NULL, Z(0), a);
    TRY(cuMemcpyBatchAsync_v2, (void *[]){y}, (void *[]){x}, (size_t[]){999}, Z(1), &in_order, &first, Z(1), a);
}

static void identity(void) {
    uint64_t ids[5];
    int value[16] = {99};
    initialize_device();
    TRY(cuStreamGetId, a, &ids[0]); TRY(cuStreamGetId, b, &ids[1]); TRY(cuStreamGetId, NULL, &ids[2]);
    TRY(cuStreamGetId, Z(1), &ids[3]); TRY(cuStreamGetId, Z(2), &ids[4]); TRY(cuStreamGetId, a, NULL);
    SHOW(ids[0] == ids[1]); SHOW(ids[0] == ids[2]); SHOW(ids[2] == ids[3]); SHOW(ids[3] == ids[4]);
    enum { SYNCHRONIZATION_POLICY = 3, PRIORITY = 8 };
    TRY(cuStreamGetAttribute, a, SYNCHRONIZATION_POLICY, value); SHOW(value[0]);
    TRY(cuStreamSetAttribute, a, SYNCHRONIZATION_POLICY, (int[16]){3});
    TRY(cuStreamSetAttribute, a, SYNCHRONIZATION_POLICY, (int[16]){9});
    TRY(cuStreamSetAttribute, a, PRIORITY, (int[16]){-99});
    TRY(cuStreamCopyAttributes, b, a);
    TRY(cuStreamGetAttribute, b, SYNCHRONIZATION_POLICY, value); SHOW(value[0]);
    TRY(cuStreamGetAttribute, b, PRIORITY, value); SHOW(value[0]);
    TRY(cuStreamGetPriority, b, value); SHOW(value[0]);
    TRY(cuStreamGetAttribute, a, 2, value);
    TRY(cuProfilerStart); TRY(cuProfilerStop);
}

static void block_until_released(void *released) {
    while (!*(volatile int *)released) usleep(100);
}

static int is_idle_after_delay(handle stream_context, handle stream) {
    usleep(30000);
    SETUP(cuCtxSetCurrent, stream_context);
    return CALL(cuStreamQuery, stream) == 0;
}

// Finds which streams of two contexts are ordered with a copy between those contexts.
static void peer_order(void) {
    handle other_context, other_stream;
    uint32_t *other_buffer;
    initialize_device();
    SETUP(cuCtxCreate_v2, &other_context, 0, 0);
    SETUP(cuStreamCreate, &other_stream, NON_BLOCKING);
    SETUP(cuMemAlloc_v2, &other_buffer, Z(256));
    SETUP(cuMemsetD8_v2, other_buffer, 0, Z(256));
    SETUP(cuCtxSynchronize);
    const char *copies[] = {"cuMemcpyPeer", "async, legacy", "async, own stream", "cuMemcpyDtoD"};
    const char *names[] = {"their legacy stream", "their stream", "our other stream"};
    for (int copy = 0; copy < 4; copy++)
        for (int is_inbound = 0; is_inbound < 2; is_inbound++)
            for (int concurrent_index = 0; concurrent_index < 3; concurrent_index++) {
                handle copy_stream = copy == 2 ? a : NULL, stream_context = concurrent_index < 2 ? other_context : context, stream = (handle[]){NULL, other_stream, b}[concurrent_index];
                int waits[2];
                for (int copy_first = 0; copy_first < 2; copy_first++) {
                    int released = 0;
                    SETUP(cuCtxSetCurrent, copy_first ? context : stream_context);
                    SETUP(cuLaunchHostFunc, copy_first ? copy_stream : stream, block_until_released, &released);
                    SETUP(cuCtxSetCurrent, context);
                    uint32_t *to = is_inbound ? x : other_buffer, *from = is_inbound ? other_buffer : x;
                    handle to_context = is_inbound ? context : other_context, from_context = is_inbound ? other_context : context;
                    if (copy == 0) SETUP(cuMemcpyPeer, to, to_context, from, from_context, Z(4));
                    else if (copy == 3) SETUP(cuMemcpyDtoD_v2, to, from, Z(4));
                    else SETUP(cuMemcpyPeerAsync, to, to_context, from, from_context, Z(4), copy_stream);
                    SETUP(cuCtxSetCurrent, stream_context);
                    if (copy_first) SETUP(cuMemsetD8Async, concurrent_index < 2 ? other_buffer + 8 : x + 8, 0, Z(4), stream);
                    waits[copy_first] = copy_first ? !is_idle_after_delay(stream_context, stream) : !is_idle_after_delay(context, copy_stream);
                    released = 1;
                    SETUP(cuCtxSetCurrent, other_context); SETUP(cuCtxSynchronize);
                    SETUP(cuCtxSetCurrent, context); SETUP(cuCtxSynchronize);
                }
                printf("%s: %s %s and %s: after it %d, before it %d\n", topic, copies[copy], is_inbound ? "in" : "out", names[concurrent_index], waits[0], waits[1]);
            }
}

int main(int argc, char **argv) { TOPIC(wait_for_host), TOPIC(wait_for_stream), TOPIC(batches), TOPIC(identity), TOPIC(peer_order); }
