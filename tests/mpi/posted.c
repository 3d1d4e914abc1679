/* Messages of several packets whose receives are posted before they are sent. */
#include "tests/mpi/cases.h"

enum {
    GO_TAG = 2,
    DATA_TAG,
    BURST = 4,
};

static const size_t sizes[] = {6100, 9000, 16 * KIB, 48 * KIB, 64000};

static void send_when_told(uint64_t serial, int count, size_t size)
{
    receive_message(job.partner, GO_TAG, serial, 0);
    for (int i = 0; i < count; i++) {
        send_message(job.partner, DATA_TAG, serial + (uint64_t) i, size);
    }
}

/* All the receives match every message, so each must get the one of its own turn. The second has
 * too little room. */
static void receive_burst(uint64_t serial, size_t size)
{
    message_t in[BURST];
    MPI_Request requests[BURST];
    const size_t little = size / 2 + 1;
    for (int i = 0; i < BURST; i++) {
        in[i] = message_from(job.partner, serial + (uint64_t) i, size);
        MPI_Irecv(in[i].bytes, (int) (1 == i ? little : size), MPI_BYTE,
                  0 == i % 2 ? MPI_ANY_SOURCE : job.partner, DATA_TAG, MPI_COMM_WORLD,
                  &requests[i]);
    }
    send_message(job.partner, GO_TAG, serial, 0);
    for (int i = 0; i < BURST; i++) {
        MPI_Status status;
        int class = MPI_SUCCESS;
        MPI_Error_class(MPI_Wait(&requests[i], &status), &class);
        expect((1 == i ? MPI_ERR_TRUNCATE : MPI_SUCCESS) == class,
               "receive %d of %zu bytes gave the error %d", i, size, class);
        if (1 == i) {
            pattern_check(in[i].bytes, little, in[i].seed, "a truncated message");
            message_expect_untouched(&in[i], little);
            message_free(&in[i]);
        } else {
            message_verify(&in[i], &status);
        }
    }
}

TEST_CASE(posted)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < 4 * COUNT_OF(sizes); i++) {
        size_t size = capped(sizes[i % COUNT_OF(sizes)]);
        if (job.leads) {
            send_when_told(i * BURST, BURST, size);
        } else {
            receive_burst(i * BURST, size);
        }
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

/* Cancels once the first byte has come, or else after `polls`. The receive must either have all of
 * its message, or be untouched and leave the message for the next. */
static void cancel_midway(uint64_t serial, size_t size, int polls)
{
    message_t in = message_from(job.partner, serial, size);
    const volatile unsigned char *first = in.bytes;
    const unsigned char before = *first;
    MPI_Request request;
    MPI_Status status;
    int flag = 0;
    MPI_Irecv(MESSAGE_ARGS(in, DATA_TAG), &request);
    send_message(job.partner, GO_TAG, serial, 0);
    for (int i = 0; i != polls && before == *first; i++) {
        MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    }
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    if (flag) {
        message_expect_untouched(&in, 0);
        MPI_Recv(MESSAGE_ARGS(in, DATA_TAG), &status);
    }
    message_verify(&in, &status);
}

TEST_CASE(posted_cancel)
{
    for (int i = 0; i < scaled(60); i++) {
        size_t size = capped(sizes[(size_t) i % COUNT_OF(sizes)]);
        if (job.leads) {
            send_when_told((uint64_t) i, 1, size);
        } else {
            cancel_midway((uint64_t) i, size, 0 == i % 2 ? -1 : i);
        }
    }
}

/* Large messages, one at a time, whose receives come before their RTS or long after it. */
static void pass_large(bool is_late)
{
    for (int i = 0; i < 34; i++) {
        if (job.leads) {
            send_when_told((uint64_t) i, 1, capped(100 * KIB));
            send_message(job.partner, GO_TAG, (uint64_t) i, 0);
            continue;
        }
        MPI_Request request;
        MPI_Status status;
        message_t in = message_from(job.partner, (uint64_t) i, capped(100 * KIB));
        if (is_late) {
            send_message(job.partner, GO_TAG, (uint64_t) i, 0);
            MPI_Probe(job.partner, DATA_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            stay_outside_mpi(0.01);
        }
        MPI_Irecv(MESSAGE_ARGS(in, DATA_TAG), &request);
        if (!is_late) {
            send_message(job.partner, GO_TAG, (uint64_t) i, 0);
        }
        MPI_Wait(&request, &status);
        message_verify(&in, &status);
        receive_message(job.partner, GO_TAG, (uint64_t) i, 0);
    }
}

TEST_CASE(posted_large)
{
    pass_large(false);
}

TEST_CASE(late_large)
{
    pass_large(true);
}
