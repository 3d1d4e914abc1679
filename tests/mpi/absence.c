/* Ranks that stop calling MPI, for a while or for good, while messages are under way. */
#include "tests/mpi/cases.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TAG = 7,
    PATIENCE_MS = 30000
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
void case_compute_before(void)
{
    reach_computing_partner();
}

void case_compute_after(void)
{
    exchange_messages(job.partner, job.partner, TAG, 0, 64);
    reach_computing_partner();
}

static void receive_then_leave_file(const char *path, uint64_t first, int count, size_t size)
{
    for (int i = 0; i < count; i++) {
        receive_message(job.partner, TAG, first + (uint64_t) i, size);
    }
    FILE *file = fopen(path, "wx");
    expect(NULL != file && 0 == fclose(file), "cannot create %s", path);
}

static void send_then_await_file(const char *path, uint64_t first, int count, size_t size)
{
    for (int i = 0; i < count; i++) {
        send_message(job.partner, TAG, first + (uint64_t) i, size);
    }
    for (int waited_ms = 0; 0 != access(path, F_OK); waited_ms++) {
        expect(waited_ms < PATIENCE_MS, "%d completed sends of %zu bytes did not all arrive", count,
               size);
        stay_outside_mpi(0.001);
    }
}

/* After its last send completes, the sender calls no MPI until the receiver has everything. */
void case_unattended(void)
{
    const struct {
        int count;
        size_t size;
    } bursts[] = {{1, 8}, {2, 8}, {3, 8}, {200, 24}, {1, 3000}, {20, 1000}, {1, 200 * KIB}};

    for (int round = 0; round < scaled(20) * (int) COUNT_OF(bursts); round++) {
        const int count = bursts[(size_t) round % COUNT_OF(bursts)].count;
        const size_t size = capped(bursts[(size_t) round % COUNT_OF(bursts)].size);
        const uint64_t first = (uint64_t) round << 32;
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/arrived.%d.%d", job.folder,
                 job.leads ? job.partner : job.rank, round);
        if (job.leads) {
            send_then_await_file(path, first, count, size);
        } else {
            receive_then_leave_file(path, first, count, size);
        }
    }
}

/* The shortest of jobs: the sender goes straight from its sends to MPI_Finalize. */
void case_last_word(void)
{
    for (uint64_t serial = 0; serial < 8; serial++) {
        if (job.leads) {
            send_message(job.partner, TAG, serial, 1000);
        } else {
            receive_message(job.partner, TAG, serial, 1000);
        }
    }
}
