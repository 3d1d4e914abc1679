/* Messages of every class of size, and of each length near a limit of the transport. */
#include "tests/mpi/cases.h"

enum {
    TAG = 1,
    SMALL_SIZES = 300, /* covers inline data and ob1's fast path */
    HEADER_ROOM = 128  /* limits include headers, so the switch comes up to this much earlier */
};

typedef void transfer_t(uint64_t serial, size_t size);

static void sweep(transfer_t *transfer, uint64_t *serial, size_t first, size_t last, size_t step)
{
    for (size_t size = first; size <= capped(last); size += step) {
        transfer((*serial)++, size);
    }
}

static void for_each_size(transfer_t *transfer)
{
    const size_t step = job.effort < 100 ? (size_t) (100 / job.effort) : 1;
    uint64_t serial = 0;

    sweep(transfer, &serial, 0, SMALL_SIZES, step);
    for (size_t i = 0; i < job.limit_count; i++) {
        const size_t limit = job.limits[i];
        sweep(transfer, &serial, limit > HEADER_ROOM ? limit - HEADER_ROOM : 0, limit + 2, step);
    }
    for (size_t size = 512; size <= MIB; size *= 2) {
        sweep(transfer, &serial, size - 1, size + 1, 1);
    }
    for (size_t size = 4 * MIB + 1; size < job.max_size; size *= 4) {
        transfer(serial++, size);
    }
    transfer(serial, job.max_size);
}

static void ping_pong(uint64_t serial, size_t size)
{
    if (job.leads) {
        send_message(job.partner, TAG, serial, size);
    }
    receive_message(job.partner, TAG, serial, size);
    if (!job.leads) {
        send_message(job.partner, TAG, serial, size);
    }
}

static void both_ways(uint64_t serial, size_t size)
{
    exchange_messages(job.partner, job.partner, TAG, serial, size);
}

/* Once into a posted receive, once unexpected. */
static void to_self(uint64_t serial, size_t size)
{
    exchange_messages(job.rank, job.rank, TAG, 2 * serial, size);

    MPI_Request request;
    message_t message = message_to(job.rank, 2 * serial + 1, size);
    MPI_Isend(MESSAGE_ARGS(message, TAG), &request);
    MPI_Probe(job.rank, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    receive_message(job.rank, TAG, 2 * serial + 1, size);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    message_free(&message);
}

TEST_CASE(ping_pong)
{
    for_each_size(ping_pong);
}

TEST_CASE(both_ways)
{
    for_each_size(both_ways);
}

TEST_CASE(self)
{
    for_each_size(to_self);
}
