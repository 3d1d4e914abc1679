/* Under the MTL, messages are matched and moved while the program is outside MPI. No case relies on
 * timing to show that: a rank stays outside until the transfer is over, so the job fails if the
 * transfer needs it. The leading rank of each pair sends. */
#include "tests/mpi/cases.h"

#include <stdlib.h>
#include <string.h>

enum {
    DATA_TAG = 3,
    OTHER_TAG,
    STRIDED_TAG,
    BLOCK = 1000, /* bytes, of a type whose gaps are as long */
    PATIENCE_NAPS = 60000,
};

static const size_t sizes[] = {4 * MIB, 8, 3000, 40 * KIB, 200 * KIB};

static void expect_file(int serial)
{
    expect(await_file(job.partner, serial), "step %d did not happen outside MPI", serial);
}

/* Looks at a receive buffer, which MPI forbids, until it holds its whole message. */
static void await_bytes(const message_t *in)
{
    void *wanted = allocate(in->size);
    pattern_write(wanted, in->size, in->seed);
    for (int naps = 0; 0 != memcmp(wanted, in->bytes, in->size); naps++) {
        expect(naps < PATIENCE_NAPS, "%zu bytes did not arrive outside MPI", in->size);
        stay_outside_mpi(0.001);
    }
    free(wanted);
}

static void send_synchronously(int tag, uint64_t serial, size_t size)
{
    message_t out = message_to(job.partner, serial, size);
    MPI_Ssend(MESSAGE_ARGS(out, tag));
    message_free(&out);
}

static void wait_and_verify(MPI_Request *request, message_t *in)
{
    MPI_Status status;
    MPI_Wait(request, &status);
    message_verify(in, &status);
}

/* A blocking send completes while its receiver is outside MPI. When this case runs first, the two
 * ranks have never met. */
TEST_CASE(overlap_receiver)
{
    for (int i = 0; i < 2 * (int) COUNT_OF(sizes); i++) {
        size_t size = capped(sizes[i % COUNT_OF(sizes)]);
        if (job.leads) {
            expect_file(i);
            send_synchronously(DATA_TAG, i, size);
            leave_file(job.rank, i);
            continue;
        }
        MPI_Request request;
        message_t in = message_from(job.partner, i, size);
        MPI_Irecv(MESSAGE_ARGS(in, DATA_TAG), &request);
        leave_file(job.rank, i);
        expect_file(i);
        await_bytes(&in);
        wait_and_verify(&request, &in);
    }
}

/* Neither rank calls MPI between the start of a transfer and its end. The receive comes first or
 * last, and the ranks may have been idle for long. */
TEST_CASE(overlap_both)
{
    for (int i = 0; i < 8; i++) {
        size_t size = capped(0 == (i & 1) ? 4 * MIB : 100 * KIB);
        bool goes_first = job.leads == (0 == (i & 2));
        MPI_Request request;
        message_t message =
            job.leads ? message_to(job.partner, i, size) : message_from(job.partner, i, size);
        if (!goes_first) {
            expect_file(2 * i);
            stay_outside_mpi(0 == (i & 4) ? 0 : 0.05);
        }
        if (job.leads) {
            MPI_Isend(MESSAGE_ARGS(message, DATA_TAG), &request);
            leave_file(job.rank, 2 * i);
            expect_file(2 * i + 1);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            message_free(&message);
        } else {
            MPI_Irecv(MESSAGE_ARGS(message, DATA_TAG), &request);
            leave_file(job.rank, 2 * i);
            await_bytes(&message);
            leave_file(job.rank, 2 * i + 1);
            wait_and_verify(&request, &message);
        }
    }
}

/* The same buffers again and again, as a solver has them. Some messages are shorter, and some
 * receives are cancelled. */
TEST_CASE(overlap_again)
{
    const size_t room = capped(MIB);
    message_t message =
        job.leads ? message_to(job.partner, 0, room) : message_from(job.partner, 0, room);
    if (job.leads) {
        discount_payload(job.partner, room);
    }
    for (int i = 0; i < 40; i++) {
        message.size = 5 == i % 10 ? 8 : (i < 20 ? room / 2 : room);
        if (job.leads) {
            message_refill(&message, i);
            expect_file(i);
            MPI_Ssend(MESSAGE_ARGS(message, DATA_TAG));
            leave_file(job.rank, i);
            continue;
        }
        MPI_Request request;
        message_reuse(&message, i);
        MPI_Irecv(message.bytes, (int) room, MPI_BYTE, job.partner, DATA_TAG, MPI_COMM_WORLD,
                  &request);
        if (7 == i % 10) {
            MPI_Cancel(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Irecv(MESSAGE_ARGS(message, DATA_TAG), &request);
        }
        leave_file(job.rank, i);
        expect_file(i);
        await_bytes(&message);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    message_free(&message);
}

/* A buffer whose data lies in every other block. */
typedef struct strided {
    unsigned char *bytes;
    MPI_Datatype type;
    size_t blocks;
} strided_t;

static strided_t make_strided(size_t blocks)
{
    strided_t strided = {.bytes = allocate(2 * blocks * BLOCK), .blocks = blocks};
    MPI_Type_vector((int) blocks, BLOCK, 2 * BLOCK, MPI_BYTE, &strided.type);
    MPI_Type_commit(&strided.type);
    return strided;
}

static void free_strided(strided_t *strided)
{
    MPI_Type_free(&strided->type);
    free(strided->bytes);
}

static void post_strided(const strided_t *in, MPI_Request *request)
{
    MPI_Irecv(in->bytes, 1, in->type, job.partner, STRIDED_TAG, MPI_COMM_WORLD, request);
}

static void verify_strided(strided_t *in, uint64_t serial, MPI_Request *request)
{
    MPI_Status status;
    message_t flat = message_from(job.partner, serial, in->blocks * BLOCK);
    MPI_Wait(request, &status);
    for (size_t i = 0; i < in->blocks; i++) {
        memcpy(flat.bytes + i * BLOCK, in->bytes + 2 * i * BLOCK, BLOCK);
    }
    message_verify(&flat, &status);
    free_strided(in);
}

static strided_t start_strided_send(uint64_t serial, size_t blocks, MPI_Request *request)
{
    strided_t out = make_strided(blocks);
    message_t flat = message_to(job.partner, serial, blocks * BLOCK);
    for (size_t i = 0; i < blocks; i++) {
        memcpy(out.bytes + 2 * i * BLOCK, flat.bytes + i * BLOCK, BLOCK);
    }
    message_free(&flat);
    MPI_Isend(out.bytes, 1, out.type, job.partner, STRIDED_TAG, MPI_COMM_WORLD, request);
    return out;
}

static int error_class_of_wait(MPI_Request *request, MPI_Status *status)
{
    int class = MPI_SUCCESS;
    MPI_Error_class(MPI_Wait(request, status), &class);
    return class;
}

static bool is_cancelled(MPI_Request *request, MPI_Status *status)
{
    int flag = 0;
    MPI_Cancel(request);
    MPI_Wait(request, status);
    MPI_Test_cancelled(status, &flag);
    return flag;
}

/* The messages of overlap_order, as they are sent. */
enum {
    STRIDED,    /* matched, but only the program can unpack it */
    WILD,       /* goes to the receive of any source and tag */
    UNEXPECTED, /* has no receive */
    TRUNCATED,
    TOO_LATE, /* its receive is cancelled after the match */
    LAST,
    ORDER_COUNT
};

static void send_in_order(int round, size_t size)
{
    const int tags[] = {STRIDED_TAG, OTHER_TAG, OTHER_TAG, DATA_TAG, DATA_TAG};
    message_t out[LAST];
    MPI_Request requests[LAST];
    expect_file(round);
    for (int i = 0; i < LAST; i++) {
        out[i] = message_to(job.partner, i, size);
        MPI_Isend(MESSAGE_ARGS(out[i], tags[i]), &requests[i]);
    }
    discount_payload(job.partner, size / 2); /* of the truncated message */
    send_synchronously(DATA_TAG, LAST, size);
    MPI_Wait(&requests[WILD], MPI_STATUS_IGNORE);
    MPI_Waitall(2, &requests[TRUNCATED], MPI_STATUSES_IGNORE);
    leave_file(job.rank, round);
    MPI_Waitall(LAST, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < LAST; i++) {
        message_free(&out[i]);
    }
}

static void receive_in_order(int round, size_t size)
{
    const size_t little = size / 2 + 1;
    strided_t strided = make_strided(size / BLOCK);
    message_t in[ORDER_COUNT + 1];
    MPI_Request requests[ORDER_COUNT + 1];
    MPI_Status status;
    post_strided(&strided, &requests[STRIDED]);
    for (int i = WILD; i <= ORDER_COUNT; i++) {
        in[i] = message_from(job.partner, i, size);
        if (UNEXPECTED != i) {
            MPI_Irecv(in[i].bytes, (int) (TRUNCATED == i ? little : size), MPI_BYTE,
                      0 == i % 2 ? job.partner : MPI_ANY_SOURCE, WILD == i ? MPI_ANY_TAG : DATA_TAG,
                      MPI_COMM_WORLD, &requests[i]);
        }
    }
    leave_file(job.rank, round);
    expect_file(round);
    await_bytes(&in[LAST]);
    pattern_check(in[WILD].bytes, size, in[WILD].seed, "the first message for a wildcard");
    pattern_check(in[TRUNCATED].bytes, little, in[TRUNCATED].seed, "a truncated message");
    for (size_t i = 0; i < 2 * size; i++) {
        expect(0 == strided.bytes[i], "a convertor ran outside MPI");
    }

    expect(!is_cancelled(&requests[TOO_LATE], &status), "a matched receive was cancelled");
    message_verify(&in[TOO_LATE], &status);
    expect(is_cancelled(&requests[ORDER_COUNT], &status), "a spare receive was not cancelled");
    message_expect_untouched(&in[ORDER_COUNT], 0);
    message_free(&in[ORDER_COUNT]);
    MPI_Probe(job.partner, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    expect(OTHER_TAG == status.MPI_TAG, "the probe found the tag %d", status.MPI_TAG);
    MPI_Recv(MESSAGE_ARGS(in[UNEXPECTED], OTHER_TAG), &status);
    message_verify(&in[UNEXPECTED], &status);
    expect(MPI_ERR_TRUNCATE == error_class_of_wait(&requests[TRUNCATED], &status),
           "a truncation was not reported");
    message_expect_untouched(&in[TRUNCATED], little);
    message_free(&in[TRUNCATED]);
    wait_and_verify(&requests[WILD], &in[WILD]);
    wait_and_verify(&requests[LAST], &in[LAST]);
    verify_strided(&strided, STRIDED, &requests[STRIDED]);
}

/* Messages that the helper cannot move hold up none of the later ones, and each goes to the receive
 * of its own turn. */
TEST_CASE(overlap_order)
{
    const size_t blocks[] = {2, 9, 50, 300};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    exchange_messages(job.partner, job.partner, DATA_TAG, 0, 8);
    for (int i = 0; i < (int) COUNT_OF(blocks); i++) {
        size_t size = capped(blocks[i] * BLOCK) / BLOCK * BLOCK;
        (job.leads ? send_in_order : receive_in_order)(i, size);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

/* The first chunk of a send with gaps is packed early, even if the receive turns out to want
 * nothing, or less than that chunk. */
TEST_CASE(overlap_packing)
{
    const size_t rooms[] = {0, BLOCK, 0, 300 * (size_t) BLOCK};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < COUNT_OF(rooms); i++) {
        const size_t size = 300 * (size_t) BLOCK;
        MPI_Request request;
        if (job.leads) {
            strided_t out = start_strided_send(i, size / BLOCK, &request);
            discount_payload(job.partner, size - rooms[i]);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            free_strided(&out);
            continue;
        }
        message_t in = message_from(job.partner, i, size);
        MPI_Irecv(in.bytes, (int) rooms[i], MPI_BYTE, job.partner, STRIDED_TAG, MPI_COMM_WORLD,
                  &request);
        int class = error_class_of_wait(&request, MPI_STATUS_IGNORE);
        expect((size == rooms[i] ? MPI_SUCCESS : MPI_ERR_TRUNCATE) == class, "the error is %d",
               class);
        pattern_check(in.bytes, rooms[i], in.seed, "a message with gaps");
        message_expect_untouched(&in, rooms[i]);
        message_free(&in);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

/* Leaves MPI for no time at all, or for up to a few of the helper's intervals. */
static void dither(unsigned *dice)
{
    if (0 != rand_r(dice) % 3) {
        stay_outside_mpi(1e-6 * (rand_r(dice) % 400));
    }
}

static void dither_until_done(MPI_Request request, unsigned *dice)
{
    for (int is_done = 0; !is_done; MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE)) {
        dither(dice);
    }
}

/* Each round of overlap_races has three messages: two with one tag, and between them one with
 * gaps. */
static void send_racing(uint64_t serial, size_t size, unsigned *dice)
{
    MPI_Request requests[3];
    message_t first = message_to(job.partner, serial, size);
    message_t second = message_to(job.partner, serial + 1, size);
    dither(dice);
    (0 == serial % 3 ? MPI_Issend : MPI_Isend)(MESSAGE_ARGS(first, DATA_TAG), &requests[0]);
    strided_t strided = start_strided_send(serial, size / BLOCK, &requests[1]);
    dither(dice);
    MPI_Isend(MESSAGE_ARGS(second, DATA_TAG), &requests[2]);
    dither_until_done(requests[1], dice);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    free_strided(&strided);
    message_free(&first);
    message_free(&second);
}

static void receive_racing(uint64_t serial, size_t size, unsigned *dice)
{
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Message probed;
    message_t first = message_from(job.partner, serial, size);
    message_t second = message_from(job.partner, serial + 1, size);
    strided_t strided = make_strided(size / BLOCK);
    MPI_Irecv(MESSAGE_BUFFER(first), MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[0]);
    post_strided(&strided, &requests[1]);
    dither(dice);
    if (is_cancelled(&requests[0], &status)) {
        message_expect_untouched(&first, 0);
        MPI_Irecv(MESSAGE_ARGS(first, DATA_TAG), &requests[0]);
    } else {
        message_verify(&first, &status);
    }
    /* The first message has a receive, so a probe can see only the second. */
    for (int is_there = 0; !is_there;
         MPI_Improbe(job.partner, MPI_ANY_TAG, MPI_COMM_WORLD, &is_there, &probed, &status)) {
        dither(dice);
    }
    MPI_Mrecv(MESSAGE_BUFFER(second), &probed, &status);
    message_verify(&second, &status);
    dither_until_done(requests[1], dice);
    verify_strided(&strided, serial, &requests[1]);
    if (NULL != first.bytes) {
        wait_and_verify(&requests[0], &first);
    }
}

/* Cancels, probes and packing at any point of the helper's work. This wants a progress_interval of
 * about 50 us, so that the helper comes and goes all the time. */
TEST_CASE(overlap_races)
{
    const size_t blocks[] = {1, 2, 9, 50, 100, 700};
    unsigned dice = (unsigned) job.rank;
    for (int i = 0; i < scaled(300); i++) {
        size_t size = capped(blocks[i % COUNT_OF(blocks)] * BLOCK) / BLOCK * BLOCK;
        (job.leads ? send_racing : receive_racing)(2 * (uint64_t) i + i / 6, size, &dice);
        exchange_messages(job.partner, job.partner, OTHER_TAG, i, 0);
    }
}
