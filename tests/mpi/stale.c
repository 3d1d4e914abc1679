/* Messages that are sent after their receiver has freed the communicator. None may match in a later
 * one. MPI calls such a program erroneous, and only the MTL makes this promise. */
#include "tests/mpi/cases.h"

enum {
    TAG = 4,
    SIZE = 4096,
    ROUNDS = 40,
    STALE = ROUNDS, /* a serial number that no receive expects */
};

typedef MPI_Comm (*copy_t)(MPI_Comm original);

static MPI_Comm duplicate(MPI_Comm original)
{
    MPI_Comm comm;
    MPI_Comm_dup(original, &comm);
    return comm;
}

static void send_on(MPI_Comm comm, int rank, uint64_t serial)
{
    message_t message = message_to(job.partner, serial, SIZE);
    MPI_Send(MESSAGE_BUFFER(message), rank, TAG, comm);
    message_free(&message);
}

/* The stale message arrives between the two communicators. */
static void arrive_before_next(copy_t copy, uint64_t serial)
{
    MPI_Comm comm = copy(MPI_COMM_WORLD);
    if (job.leads) {
        receive_message(job.partner, TAG, serial, 8);
        send_on(comm, job.partner, STALE);
        MPI_Comm_free(&comm);
        comm = copy(MPI_COMM_WORLD);
        send_on(comm, job.partner, serial);
    } else {
        MPI_Status status;
        message_t message = message_from(job.partner, serial, SIZE);
        MPI_Comm_free(&comm);
        send_message(job.partner, TAG, serial, 8);
        comm = copy(MPI_COMM_WORLD);
        MPI_Recv(MESSAGE_BUFFER(message), job.partner, TAG, comm, &status);
        message_verify(&message, &status);
    }
    MPI_Comm_free(&comm);
}

/* The stale message finds a receive posted, in a communicator that its sender is no member of. The
 * receiver stays outside MPI until a later send has matched, so its helper meets both. */
static void arrive_during_next(copy_t copy, int serial)
{
    MPI_Comm comm = copy(MPI_COMM_WORLD);
    if (job.leads) {
        expect(await_file(job.partner, serial), "the receiver did not post");
        send_on(comm, job.partner, STALE);
        MPI_Ssend(NULL, 0, MPI_BYTE, job.partner, TAG, MPI_COMM_WORLD);
        leave_file(job.rank, serial);
    } else {
        MPI_Request any;
        MPI_Request later;
        MPI_Status status;
        int is_cancelled = 0;
        message_t message = message_from(job.partner, STALE, SIZE);
        MPI_Comm_free(&comm);
        comm = copy(MPI_COMM_SELF);
        MPI_Irecv(MESSAGE_BUFFER(message), MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &any);
        MPI_Irecv(NULL, 0, MPI_BYTE, job.partner, TAG, MPI_COMM_WORLD, &later);
        leave_file(job.rank, serial);
        expect(await_file(job.partner, serial), "the helper did not match");
        MPI_Wait(&later, MPI_STATUS_IGNORE);
        MPI_Cancel(&any);
        MPI_Wait(&any, &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        expect(is_cancelled, "a message for a freed communicator has matched");
        message_free(&message);
    }
    MPI_Comm_free(&comm);
}

/* The rounds send more than a small unexpected_budget holds, unless stale messages are dropped. */
static void send_stale_messages(copy_t copy)
{
    arrive_during_next(copy, 0);
    for (uint64_t serial = 0; serial < ROUNDS; serial++) {
        arrive_before_next(copy, serial);
    }
}

TEST_CASE(stale)
{
    send_stale_messages(duplicate);
}

#if OMPI_MAJOR_VERSION >= 5
static MPI_Comm copy_from_group(MPI_Comm original)
{
    MPI_Group group;
    MPI_Comm_group(original, &group);
    return comm_from_group(&group);
}

TEST_CASE(stale_from_groups)
{
    send_stale_messages(copy_from_group);
}
#endif
