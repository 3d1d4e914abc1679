/* Long runs of small messages. All have one tag, so MPI must deliver them in order, and each is
 * verified against its place in the run. */
#include "tests/mpi/cases.h"

#include <stdlib.h>

enum {
    HOARD_TAG = 40,
    TAG = 5,
    WINDOW = 500
};

/* Mostly tiny, so that they share packets; now and then one that needs several. */
static size_t size_of(int serial)
{
    return 0 == serial % 97 ? (size_t) (serial % 5000) : (size_t) (4 + serial % 61);
}

static void exchange_window(int first)
{
    static message_t in[WINDOW];
    static message_t out[WINDOW];
    static MPI_Request receives[WINDOW];
    static MPI_Request sends[WINDOW];
    static MPI_Status statuses[WINDOW];

    for (int i = 0; i < WINDOW; i++) {
        in[i] = message_from(job.partner, (uint64_t) (first + i), size_of(first + i));
        out[i] = message_to(job.partner, (uint64_t) (first + i), size_of(first + i));
        MPI_Irecv(MESSAGE_ARGS(in[i], TAG), &receives[i]);
    }
    for (int i = 0; i < WINDOW; i++) {
        MPI_Isend(MESSAGE_ARGS(out[i], TAG), &sends[i]);
    }
    MPI_Waitall(WINDOW, receives, statuses);
    MPI_Waitall(WINDOW, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < WINDOW; i++) {
        message_verify(&in[i], &statuses[i]);
        message_free(&out[i]);
    }
}

/* More than 65,536 messages at full effort, so that ob1's sequence numbers wrap. */
TEST_CASE(flood)
{
    const int count = scaled(70000);
    for (int first = 0; first < count; first += WINDOW) {
        exchange_window(first);
    }
    for (int i = 0; i < count; i++) {
        if (job.leads) {
            send_message(job.partner, TAG, (uint64_t) i, size_of(i));
        } else {
            receive_message(job.partner, TAG, (uint64_t) i, size_of(i));
        }
    }
}

/* The receiver is outside MPI while far more arrives than its queues hold. */
TEST_CASE(flood_absent)
{
    const int count = scaled(30000);
    if (!job.leads) {
        stay_outside_mpi(job.pause / 5);
        for (int i = 0; i < count; i++) {
            receive_message(job.partner, TAG, (uint64_t) i, 10 * size_of(i));
        }
        return;
    }
    message_t *messages = allocate((size_t) count * sizeof(message_t));
    MPI_Request *requests = allocate((size_t) count * sizeof(MPI_Request));
    for (int i = 0; i < count; i++) {
        messages[i] = message_to(job.partner, (uint64_t) i, 10 * size_of(i));
        MPI_Isend(MESSAGE_ARGS(messages[i], TAG), &requests[i]);
    }
    for (int i = 0; i < count; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        message_free(&messages[i]);
    }
    free(requests);
    free(messages);
}

/* Both sides pile up unexpected messages, in instalments so that a sender can learn of a full
 * receiver, and then receive the newest first. */
TEST_CASE(unexpected)
{
    const int count = 4 * scaled(1000);
    message_t *messages = allocate((size_t) count * sizeof(message_t));
    MPI_Request *requests = allocate((size_t) count * sizeof(MPI_Request));
    for (int i = 0; i < count; i++) {
        messages[i] = message_to(job.partner, (uint64_t) i, 2000 + size_of(i));
        MPI_Isend(MESSAGE_ARGS(messages[i], TAG + 1 + i), &requests[i]);
        if (0 == (i + 1) % (count / 4)) {
            exchange_messages(job.partner, job.partner, TAG, (uint64_t) i, 8);
        }
    }
    for (int i = count - 1; i >= 0; i--) {
        receive_message(job.partner, TAG + 1 + i, (uint64_t) i, 2000 + size_of(i));
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++) {
        message_free(&messages[i]);
    }
    free(requests);
    free(messages);
}

/* One rank of each pair makes blocking sends, which the other receives only after it has spent the
 * job's pause in MPI on something else. */
TEST_CASE(hoard)
{
    if (!job.leads) {
        MPI_Probe(job.partner, HOARD_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int waits = 0; waits < 100 * job.pause; waits++) {
            int found;
            MPI_Iprobe(job.partner, HOARD_TAG + 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            stay_outside_mpi(0.01);
        }
    }
    for (uint64_t serial = 0; serial < 100; serial++) {
        if (job.leads) {
            send_message(job.partner, HOARD_TAG, serial, 1000);
        } else {
            receive_message(job.partner, HOARD_TAG, serial, 1000);
        }
    }
}
