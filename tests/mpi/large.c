/* Large messages between ranks that have not spoken before, for counting what RDMA moves. */
#include "tests/mpi/window.h"

#include <stdlib.h>

enum {
    LARGE_TAG = 70,
    SIDE = 3, /* ranks along each edge of the grid */
    DIRECTIONS = 27,
    STEPS = 2,
};
#define BLOCK (256 * KIB)

TEST_CASE(one_large)
{
    size_t size = capped(50 * 1000 * 1000);
    if (job.leads) {
        send_message(job.partner, LARGE_TAG, 0, size);
    } else {
        receive_message(job.partner, LARGE_TAG, 0, size);
    }
}

TEST_CASE(one_put)
{
    size_t size = capped(50 * 1000 * 1000);
    message_t out = message_to(job.partner, 0, size);
    window_t window = window_open(FLAVOUR_CREATE, size, MPI_INFO_NULL);
    MPI_Win_fence(0, window.handle);
    MPI_Put(MESSAGE_BUFFER(out), job.partner, 0, (int) size, MPI_BYTE, window.handle);
    MPI_Win_fence(0, window.handle);
    pattern_check(window.bytes, size, pattern_seed(job.partner, job.rank, 0, size), "a put");
    window_close(&window);
    message_free(&out);
}

/* The digits of a direction are the offsets along the axes of a periodic grid, each plus 1. */
static int neighbour(int direction)
{
    int rank = 0;
    for (int unit = 1; unit < job.size; unit *= SIDE) {
        rank += (job.rank / unit + direction / unit % SIDE - 1 + SIDE) % SIDE * unit;
    }
    return rank;
}

TEST_CASE(halo)
{
    expect(SIDE * SIDE * SIDE == job.size, "the grid needs 27 ranks");
    message_t in[DIRECTIONS];
    message_t out[DIRECTIONS];
    int count = 0;
    for (int direction = 0; direction < DIRECTIONS; direction++) {
        if (job.rank != neighbour(direction)) {
            in[count] = message_from(neighbour(direction), 0, BLOCK);
            out[count++] = message_to(neighbour(direction), 0, BLOCK);
        }
    }
    for (int step = 0; step < scaled(STEPS); step++) {
        MPI_Request requests[2 * DIRECTIONS];
        for (int i = 0; i < count && 0 != step; i++) {
            message_reuse(&in[i], (uint64_t) step);
            message_refill(&out[i], (uint64_t) step);
        }
        for (int i = 0; i < count; i++) {
            MPI_Irecv(MESSAGE_ARGS(in[i], LARGE_TAG), &requests[i]);
        }
        for (int i = 0; i < count; i++) {
            MPI_Isend(MESSAGE_ARGS(out[i], LARGE_TAG), &requests[count + i]);
        }
        MPI_Waitall(2 * count, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < count; i++) {
            pattern_check(in[i].bytes, BLOCK, in[i].seed, "a halo");
        }
    }
    for (int i = 0; i < count; i++) {
        message_verify(&in[i], NULL);
        message_free(&out[i]);
    }
}

TEST_CASE(transpose)
{
    unsigned char *in = allocate((size_t) job.size * BLOCK);
    unsigned char *out = allocate((size_t) job.size * BLOCK);
    for (uint64_t step = 0; step < (uint64_t) scaled(STEPS); step++) {
        for (int peer = 0; peer < job.size; peer++) {
            pattern_write(out + peer * BLOCK, BLOCK, pattern_seed(job.rank, peer, step, BLOCK));
            count_payload(peer, BLOCK);
        }
        MPI_Alltoall(out, BLOCK, MPI_BYTE, in, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
        for (int peer = 0; peer < job.size; peer++) {
            pattern_check(in + peer * BLOCK, BLOCK, pattern_seed(peer, job.rank, step, BLOCK),
                          "a block");
        }
    }
    free(in);
    free(out);
}
