/* Communicators that come and go, that are alive by the thousand, and that renumber the ranks. */
#include "tests/mpi/cases.h"

#include <stdlib.h>

enum {
    TAG = 9
};

/* The partner is `rank` in `comm`. */
static void receive_on(MPI_Comm comm, int rank, uint64_t serial, size_t size)
{
    MPI_Status status;
    message_t message = message_from(job.partner, serial, size);
    MPI_Recv(MESSAGE_BUFFER(message), 0 == serial % 2 ? rank : MPI_ANY_SOURCE, TAG, comm, &status);
    expect(rank == status.MPI_SOURCE, "the source is %d, not %d", status.MPI_SOURCE, rank);
    message_verify(&message, NULL);
}

/* Frees the communicator while the send may still be under way. */
static void exchange_and_free(MPI_Comm *comm, int rank, uint64_t serial)
{
    MPI_Request request;
    message_t message = message_to(job.partner, serial, 0 == serial % 3 ? capped(100 * KIB) : 50);
    MPI_Isend(MESSAGE_BUFFER(message), rank, TAG, *comm, &request);
    receive_on(*comm, rank, serial, message.size);
    MPI_Comm_free(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    message_free(&message);
}

/* Each is used at once, while its other end may be unfinished. */
static void come_and_go(void)
{
    for (int round = 0; round < scaled(100); round++) {
        MPI_Comm comm;
        MPI_Request request;
        MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
        for (int complete = 0; !complete;) {
            stay_outside_mpi(job.leads ? 0 : 1e-4);
            MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
        }
        exchange_and_free(&comm, job.partner, (uint64_t) round);
    }
}

static void renumber(void)
{
    const int half = job.size / 2;
    for (uint64_t serial = 0; serial < 4; serial++) {
        MPI_Comm comm;
        MPI_Comm own_half;
        MPI_Comm_split(MPI_COMM_WORLD, 0, -job.rank, &comm);
        exchange_and_free(&comm, job.size - 1 - job.partner, serial);

        MPI_Comm_split(MPI_COMM_WORLD, job.leads, 0, &own_half);
        MPI_Intercomm_create(own_half, 0, MPI_COMM_WORLD, job.leads ? half : 0, TAG, &comm);
        exchange_and_free(&comm, job.partner % half, serial);
        MPI_Comm_free(&own_half);
    }
}

/* Only the communicator tells these messages apart, and the last is received first. */
static void keep_many(int count)
{
    MPI_Comm *comms = allocate((size_t) count * sizeof(MPI_Comm));
    MPI_Request *requests = allocate((size_t) count * sizeof(MPI_Request));
    message_t *messages = allocate((size_t) count * sizeof(message_t));
    for (int i = 0; i < count; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        messages[i] = message_to(job.partner, (uint64_t) i, 16);
        MPI_Isend(MESSAGE_BUFFER(messages[i]), job.partner, TAG, comms[i], &requests[i]);
    }
    for (int i = count - 1; i >= 0; i--) {
        receive_on(comms[i], job.partner, (uint64_t) i, 16);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++) {
        message_free(&messages[i]);
        MPI_Comm_free(&comms[i]);
    }
    free(messages);
    free(requests);
    free(comms);
}

TEST_CASE(communicators)
{
    come_and_go();
    renumber();
    keep_many(job.effort < 100 ? scaled(500) : 2100);
}
