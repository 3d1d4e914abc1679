/* Traffic between every pair of ranks, on the same host and not. */
#include "tests/mpi/cases.h"

#include <stdlib.h>

enum {
    PAIR_TAG = 6,
    BURST = 12
};

static size_t size_of(int serial)
{
    const size_t sizes[] = {16, 0, 3000, 200, 80 * KIB, 1};
    return capped(sizes[(size_t) serial % COUNT_OF(sizes)]);
}

static void receive_from_anyone(int *next_from)
{
    MPI_Status status;
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    const int sender = status.MPI_SOURCE;
    const int serial = next_from[sender]++;
    expect(serial == status.MPI_TAG, "message %d of rank %d came in place of %d", status.MPI_TAG,
           sender, serial);
    receive_message(sender, MPI_ANY_TAG, (uint64_t) serial, size_of(serial));
}

/* Each rank in turn hears from all the others through wildcards. Run first, this has rank 0
 * receive from peers that Open MPI has not yet told the transport about. */
TEST_CASE(wildcards)
{
    int *next_from = allocate((size_t) job.size * sizeof(int));
    for (int root = 0; root < job.size; root++) {
        for (int serial = 0; serial < BURST; serial++) {
            if (root != job.rank) {
                send_message(root, serial, (uint64_t) serial, size_of(serial));
                continue;
            }
            for (int sender = 1; sender < job.size; sender++) {
                receive_from_anyone(next_from);
            }
        }
    }
    free(next_from);
}

static void exchange_with_all(int rounds, size_t (*size_for)(int serial))
{
    const size_t peers = (size_t) job.size;
    message_t *out = allocate(peers * sizeof(message_t));
    MPI_Request *requests = allocate(peers * sizeof(MPI_Request));

    for (int serial = 0; serial < rounds; serial++) {
        for (int peer = 0; peer < job.size; peer++) {
            out[peer] = message_to(peer, (uint64_t) serial, size_for(serial));
            MPI_Isend(MESSAGE_ARGS(out[peer], PAIR_TAG), &requests[peer]);
        }
        for (int peer = 0; peer < job.size; peer++) {
            receive_message(peer, PAIR_TAG, (uint64_t) serial, size_for(serial));
        }
        MPI_Waitall(job.size, requests, MPI_STATUSES_IGNORE);
        for (int peer = 0; peer < job.size; peer++) {
            message_free(&out[peer]);
        }
    }
    free(requests);
    free(out);
}

/* Run first, this makes first contacts cross: both sides send before either has received. */
TEST_CASE(all_pairs)
{
    exchange_with_all(BURST, size_of);
}

static size_t largest_size(int serial)
{
    (void) serial;
    return job.max_size;
}

/* One message of the largest size from each rank to each, all at once. */
TEST_CASE(all_to_all)
{
    exchange_with_all(1, largest_size);
}
