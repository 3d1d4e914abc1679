/* Several threads of each rank in MPI at once, all to the same peer, from their first message. */
#include "tests/mpi/cases.h"

#include <pthread.h>

enum {
    FIRST_TAG = 100,
    THREADS = 4,
    BURST = 25
};

static size_t size_of(int index)
{
    const size_t sizes[] = {8, 8, 100, 0, 1400, 8, 5000, 8, 32, 8, 8, 150 * KIB};
    return capped(sizes[(size_t) index % COUNT_OF(sizes)]);
}

static void receive_probed(int tag, uint64_t serial, size_t size)
{
    MPI_Message handle;
    MPI_Status status;
    message_t message = message_from(job.partner, serial, size);
    MPI_Mprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &handle, MPI_STATUS_IGNORE);
    MPI_Mrecv(MESSAGE_BUFFER(message), &handle, &status);
    message_verify(&message, &status);
}

static void *exchange_bursts(void *tag_pointer)
{
    const int tag = *(const int *) tag_pointer;
    message_t out[BURST];
    MPI_Request requests[BURST];

    for (int round = 0; round < scaled(40); round++) {
        const uint64_t first = ((uint64_t) tag << 32) + (uint64_t) round * BURST;
        for (int i = 0; i < BURST; i++) {
            out[i] = message_to(job.partner, first + (uint64_t) i, size_of(round + i));
            MPI_Isend(MESSAGE_ARGS(out[i], tag), &requests[i]);
        }
        for (int i = 0; i < BURST; i++) {
            if (FIRST_TAG == tag) {
                receive_probed(tag, first + (uint64_t) i, size_of(round + i));
            } else {
                receive_message(job.partner, tag, first + (uint64_t) i, size_of(round + i));
            }
        }
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < BURST; i++) {
            message_free(&out[i]);
        }
    }
    return NULL;
}

void case_threads(void)
{
    pthread_t threads[THREADS];
    int tags[THREADS];
    for (int i = 0; i < THREADS; i++) {
        tags[i] = FIRST_TAG + i;
        expect(0 == pthread_create(&threads[i], NULL, exchange_bursts, &tags[i]), "no thread");
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
}
