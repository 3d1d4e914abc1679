/* Requests, messages and communicators that are reused or freed as early as MPI allows. */
#include "tests/mpi/cases.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    TAG = 16,
    UNUSED_TAG = 17,
    STARTS = 4
};

static void receive_after_free(uint64_t serial, size_t size)
{
    MPI_Comm comm;
    MPI_Comm successor;
    MPI_Request send;
    MPI_Message handle;
    MPI_Status status;
    message_t out = message_to(job.partner, serial, size);
    message_t in = message_from(job.partner, serial, size);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (job.leads) {
        MPI_Isend(MESSAGE_BUFFER(out), job.partner, TAG, comm, &send);
    } else {
        discount_payload(job.partner, size);
        for (int found = 0; !found;) {
            MPI_Improbe(job.partner, TAG, comm, &found, &handle, &status);
        }
    }
    MPI_Comm_free(&comm);
    /* It would take the place of the freed one, and has other ranks. */
    MPI_Comm_dup(MPI_COMM_SELF, &successor);
    MPI_Comm_free(&successor);
    if (job.leads) {
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        message_free(&in);
    } else {
        MPI_Mrecv(MESSAGE_BUFFER(in), &handle, &status);
        message_verify(&in, &status);
    }
    message_free(&out);
}

/* The message that follows shows that this one has arrived, since it is small and they keep order.
 */
static void receive_unattended(uint64_t serial)
{
    MPI_Request request;
    message_t in = message_from(job.partner, serial, 8);
    MPI_Irecv(MESSAGE_ARGS(in, TAG), &request);
    MPI_Request_free(&request);
    MPI_Barrier(MPI_COMM_WORLD); /* Its receives must not get the request that was freed. */
    send_message(job.partner, TAG, serial, 8);
    exchange_messages(job.partner, job.partner, TAG, serial + 1, 8);
    message_verify(&in, NULL);
}

/* A matched probe's message is received after its communicator was freed, and a receive is
 * matched after its request was. */
TEST_CASE(probe_outlives)
{
    const size_t sizes[] = {8, 0, 3000, capped(300 * KIB)};
    mallopt(M_PERTURB, 0xA5); /* Freed memory must not go on looking right. */
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        receive_after_free(i, sizes[i]);
        receive_unattended(i);
    }
    mallopt(M_PERTURB, 0);
}

static void send_and_lose_buffer(uint64_t serial, size_t size, int witness)
{
    MPI_Request request;
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(MAP_FAILED != bytes, "no memory");
    pattern_write(bytes, size, pattern_seed(job.rank, job.partner, serial, size));
    count_payload(job.partner, size);
    MPI_Isend(bytes, (int) size, MPI_BYTE, job.partner, TAG, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    receive_message(witness, TAG, serial, 8);
    /* The address stays taken, so that nothing readable can come there. */
    expect(bytes == mmap(bytes, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
           "cannot unmap");
    stay_outside_mpi(0.002);
}

/* Rank 0 frees its request, hears from a third rank that the message has arrived, and unmaps it.
 * On a lossy network, its ack may be yet to come. Needs four ranks. */
TEST_CASE(unmapped_early)
{
    const int receiver = job.size / 2;
    const int witness = 1;
    exchange_messages(job.partner, job.partner, TAG, 0, 8);
    for (uint64_t serial = 0; serial < (uint64_t) scaled(200); serial++) {
        const size_t size = 0 == serial % 2 ? 40000 : 200000;
        if (0 == job.rank) {
            send_and_lose_buffer(serial, size, witness);
        } else if (receiver == job.rank) {
            receive_message(0, TAG, serial, size);
            send_message(witness, TAG, serial, 8);
        } else if (witness == job.rank) {
            receive_message(receiver, TAG, serial, 8);
            send_message(0, TAG, serial, 8);
        }
    }
}

/* A message that is never received must not reach the next communicator. */
TEST_CASE(left_behind)
{
    for (uint64_t serial = 0; serial < 2; serial++) {
        MPI_Comm comm;
        MPI_Status status;
        message_t out = message_to(job.partner, serial, 8);
        message_t in = message_from(job.partner, serial, 8);
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Send(MESSAGE_BUFFER(out), job.partner, TAG, comm);
        MPI_Probe(job.partner, TAG, comm, &status);
        if (0 == serial) {
            message_free(&in);
        } else {
            MPI_Recv(MESSAGE_BUFFER(in), job.partner, TAG, comm, &status);
            message_verify(&in, &status);
        }
        message_free(&out);
        MPI_Comm_free(&comm);
    }
}

/* A send whose request is freed, and for which no receive comes. Must run last. */
TEST_CASE(never_received)
{
    static char bytes[MIB];
    MPI_Request request;
    MPI_Isend(bytes, sizeof(bytes), MPI_BYTE, job.partner, UNUSED_TAG, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    exchange_messages(job.partner, job.partner, TAG, 0, 8);
}

/* For partners that have no path. A receive may name a rank that never sends, so the job must go on
 * until that rank does. A large receive looks up its source at once. */
TEST_CASE(unreachable_source)
{
    if (job.leads) {
        MPI_Request requests[2];
        int has_any_come = 0;
        message_t messages[] = {message_from(job.partner, 0, MIB), message_from(job.partner, 1, 8)};
        MPI_Irecv(MESSAGE_ARGS(messages[0], TAG), &requests[0]);
        MPI_Irecv(MESSAGE_ARGS(messages[1], TAG), &requests[1]);
        MPI_Testany(2, requests, &(int){0}, &has_any_come, MPI_STATUS_IGNORE);
        expect(!has_any_come, "a receive has completed without a message");
        fputs("cases: the receives are posted\n", stderr);
        leave_file(job.rank, 0);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else {
        expect(await_file(job.partner, 0), "the receiver did not post");
        send_message(job.partner, TAG, 0, MIB);
    }
    expect(false, "a message has passed without a path");
}

/* Every start completes before the first is received, so each needs a copy of its own. */
static void restart_buffered(size_t size)
{
    MPI_Request request;
    message_t message = message_to(job.partner, 0, size);
    MPI_Bsend_init(MESSAGE_ARGS(message, TAG), &request);
    for (int i = 0; i < STARTS; i++) {
        if (i > 0) {
            message_refill(&message, (uint64_t) i);
        }
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    message_free(&message);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < STARTS; i++) {
        receive_message(job.partner, TAG, (uint64_t) i, size);
    }
}

TEST_CASE(buffered_restarts)
{
    const size_t sizes[] = {0, 8, capped(3000), capped(30 * KIB), capped(300 * KIB)};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int room = 2 * STARTS * (int) (sizes[i] + MPI_BSEND_OVERHEAD);
        void *buffer = allocate((size_t) room);
        MPI_Buffer_attach(buffer, room);
        restart_buffered(sizes[i]);
        MPI_Buffer_detach(&buffer, &room); /* returns only when all the room was given back */
        free(buffer);
    }
}

static void *make_progress(void *must_stop)
{
    move_to_core(1);
    while (!atomic_load((atomic_bool *) must_stop)) {
        int found;
        MPI_Iprobe(job.partner, UNUSED_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void *restart_at_once(void *unused)
{
    (void) unused;
    move_to_core(0);
    MPI_Request request = MPI_REQUEST_NULL;
    message_t message = message_to(job.partner, 0, 64);
    for (int i = 0; i < scaled(20000); i++) {
        if (i > 0) {
            message_refill(&message, (uint64_t) i);
        }
        if (MPI_REQUEST_NULL == request) {
            MPI_Ssend_init(MESSAGE_ARGS(message, TAG), &request);
        }
        MPI_Start(&request);
        for (int complete = 0; !complete;) {
            MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
        }
        if (0 == (i + 1) % STARTS || i + 1 == scaled(20000)) {
            MPI_Request_free(&request);
        }
    }
    message_free(&message);
    return NULL;
}

/* A persistent send is restarted or freed the moment that another thread completes it. */
THREADED_TEST_CASE(threads_restart)
{
    if (!job.leads) {
        for (int i = 0; i < scaled(20000); i++) {
            receive_message(job.partner, TAG, (uint64_t) i, 64);
        }
        return;
    }
    pthread_t sender;
    pthread_t poller;
    atomic_bool must_stop = false;
    expect(0 == pthread_create(&poller, NULL, make_progress, &must_stop), "no thread");
    expect(0 == pthread_create(&sender, NULL, restart_at_once, NULL), "no thread");
    pthread_join(sender, NULL);
    atomic_store(&must_stop, true);
    pthread_join(poller, NULL);
}

static void use_and_free(int first, int end)
{
    for (int i = first; i < end; i++) {
        MPI_Comm comm;
        MPI_Status status;
        message_t out = message_to(job.partner, (uint64_t) i, 8);
        message_t in = message_from(job.partner, (uint64_t) i, 8);
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Sendrecv(MESSAGE_BUFFER(out), job.partner, i, MESSAGE_BUFFER(in), job.partner, i, comm,
                     &status);
        MPI_Comm_free(&comm);
        message_free(&out);
        message_verify(&in, &status);
    }
}

/* At full effort, more communicators in turn than 16 bits can number. They leave nothing behind:
 * the smallest block lost with each would pass the allowance. */
TEST_CASE(communicator_churn)
{
    const int count = scaled(100000);
    use_and_free(0, count / 10);
    const size_t before = mallinfo2().uordblks;
    use_and_free(count / 10, count);
    const size_t after = mallinfo2().uordblks;
    expect(after < before + MIB, "the heap grew by %zu bytes", after - before);
}
