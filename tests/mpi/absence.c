/* Ranks that stop calling MPI, for a while or for good, while messages are under way. */
#include "tests/mpi/cases.h"

#include <signal.h>

enum {
    TAG = 7
};

static void reach_computing_partner(void)
{
    const size_t sizes[] = {8, 3000, capped(MIB)};
    if (!job.leads) {
        stay_outside_mpi(job.pause);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (job.leads) {
            send_message(job.partner, TAG, i, sizes[i]);
        } else {
            receive_message(job.partner, TAG, i, sizes[i]);
        }
    }
    exchange_messages(job.partner, job.partner, TAG, COUNT_OF(sizes), 8);
}

/* Must run first: the computing rank has then never heard of the sender. */
TEST_CASE(compute_before)
{
    reach_computing_partner();
}

TEST_CASE(compute_after)
{
    exchange_messages(job.partner, job.partner, TAG, 0, 64);
    reach_computing_partner();
}

static void pass_burst(uint64_t first, int count, size_t size)
{
    for (int i = 0; i < count; i++) {
        if (job.leads) {
            send_message(job.partner, TAG, first + (uint64_t) i, size);
        } else {
            receive_message(job.partner, TAG, first + (uint64_t) i, size);
        }
    }
}

/* After its last send completes, the sender calls no MPI until the receiver has everything. */
TEST_CASE(unattended)
{
    const struct {
        int count;
        size_t size;
    } bursts[] = {{1, 8}, {2, 8}, {3, 8}, {200, 24}, {1, 3000}, {20, 1000}, {1, 200 * KIB}};

    for (int round = 0; round < scaled(20) * (int) COUNT_OF(bursts); round++) {
        const int count = bursts[(size_t) round % COUNT_OF(bursts)].count;
        const size_t size = capped(bursts[(size_t) round % COUNT_OF(bursts)].size);
        pass_burst((uint64_t) round << 32, count, size);
        if (job.leads) {
            expect(await_file(job.partner, round),
                   "%d completed sends of %zu bytes did not all arrive", count, size);
        } else {
            leave_file(job.rank, round);
        }
    }
}

/* The shortest of jobs: the sender goes straight from its sends to MPI_Finalize. */
TEST_CASE(last_word)
{
    pass_burst(0, 8, 1000);
}

/* Must run last: the sender is in MPI_Finalize long before the receiver looks for its messages. */
TEST_CASE(compute_last)
{
    exchange_messages(job.partner, job.partner, TAG, 0, 8);
    if (!job.leads) {
        stay_outside_mpi(job.pause);
    }
    pass_burst(1, 100, 1000);
}

/* Ends the job with no chance to clean up. */
TEST_CASE(killed)
{
    raise(SIGKILL);
}
