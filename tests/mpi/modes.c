/* Standard, buffered, synchronous and ready sends: blocking, immediate and persistent. */
#include "tests/mpi/cases.h"

#include <stdlib.h>
#include <string.h>

enum {
    DATA_TAG = 2,
    SIGNAL_TAG = 3,
    MOST_STARTS = 3
};

typedef int blocking_send_t(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send_t(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

typedef struct send_mode {
    blocking_send_t *blocking;
    request_send_t *immediate;
    request_send_t *persistent;
    int starts; /* of one persistent request */
} send_mode_t;

static const send_mode_t modes[] = {
    {MPI_Send, MPI_Isend, MPI_Send_init, MOST_STARTS},
    /* Over any transport, ob1 4.1 sends stale bytes when a long buffered send is restarted. */
    {MPI_Bsend, MPI_Ibsend, MPI_Bsend_init, 1},
    {MPI_Ssend, MPI_Issend, MPI_Ssend_init, MOST_STARTS},
    {MPI_Rsend, MPI_Irsend, MPI_Rsend_init, MOST_STARTS},
};

static uint64_t serial;

static void signal_partner(void)
{
    send_message(job.partner, SIGNAL_TAG, 0, 0);
}

static void await_partner(void)
{
    receive_message(job.partner, SIGNAL_TAG, 0, 0);
}

/* Posts the receive before the partner sends, as ready mode demands. */
static void receive_posted(size_t size)
{
    MPI_Request request;
    MPI_Status status;
    message_t message = message_from(job.partner, serial++, size);
    MPI_Irecv(MESSAGE_ARGS(message, DATA_TAG), &request);
    signal_partner();
    MPI_Wait(&request, &status);
    message_verify(&message, &status);
}

static void send_in_each_form(const send_mode_t *mode, size_t size)
{
    MPI_Request request;
    message_t message = message_to(job.partner, serial++, size);
    await_partner();
    mode->blocking(MESSAGE_ARGS(message, DATA_TAG));
    message_free(&message);

    message = message_to(job.partner, serial++, size);
    await_partner();
    mode->immediate(MESSAGE_ARGS(message, DATA_TAG), &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    mode->persistent(MESSAGE_ARGS(message, DATA_TAG), &request);
    for (int i = 0; i < mode->starts; i++) {
        message_t next = message_to(job.partner, serial++, size);
        memcpy(message.bytes, next.bytes, size);
        message_free(&next);
        await_partner();
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    message_free(&message);
}

static void try_mode(const send_mode_t *mode, size_t size)
{
    if (job.leads) {
        send_in_each_form(mode, size);
        return;
    }
    for (int i = 0; i < 2 + mode->starts; i++) {
        receive_posted(size);
    }
}

/* A synchronous send that has arrived, but is not yet matched, must not be complete. */
static void try_unmatched_synchronous(size_t size)
{
    MPI_Status status;
    if (job.leads) {
        MPI_Request request;
        int complete;
        message_t message = message_to(job.partner, serial++, size);
        MPI_Issend(MESSAGE_ARGS(message, DATA_TAG), &request);
        await_partner();
        MPI_Test(&request, &complete, &status);
        expect(!complete, "a synchronous send of %zu bytes completed unmatched", size);
        signal_partner();
        MPI_Wait(&request, &status);
        message_free(&message);
        return;
    }
    MPI_Message handle;
    message_t message = message_from(job.partner, serial++, size);
    MPI_Probe(job.partner, DATA_TAG, MPI_COMM_WORLD, &status);
    signal_partner();
    await_partner();
    MPI_Mprobe(job.partner, DATA_TAG, MPI_COMM_WORLD, &handle, &status);
    MPI_Mrecv(message.bytes, (int) size, MPI_BYTE, &handle, &status);
    message_verify(&message, &status);
}

TEST_CASE(modes)
{
    const size_t sizes[] = {0, 8, 1000, capped(10 * KIB), capped(200 * KIB)};
    int room = (2 + MOST_STARTS) * (int) (200 * KIB + MPI_BSEND_OVERHEAD);
    void *buffer = allocate((size_t) room);

    MPI_Buffer_attach(buffer, room);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (size_t m = 0; m < COUNT_OF(modes); m++) {
            try_mode(&modes[m], sizes[i]);
        }
        try_unmatched_synchronous(sizes[i]);
        job.leads = !job.leads;
    }
    job.leads = job.rank < job.partner;
    MPI_Buffer_detach(&buffer, &room);
    free(buffer);
}
