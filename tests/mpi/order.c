/* Messages with one tag arrive in order, however many wait. ob1 numbers them in 16 bits, so one
 * that is overtaken by 65,536 others loses its place without any error. */
#include "tests/mpi/cases.h"
#include "tests/mpi/memory_watch.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    TAG = 30,
    PAST_WRAP = 70000,
    THREADS = 2,
    LONGEST_EAGER = 7500, /* words */
};

/* Message i holds the words i, i + stride, and so on, of one array that counts up. */
typedef struct stream {
    MPI_Comm comm;
    int serial; /* of its files */
    int count;
    int period; /* each message at a multiple of this is long, and the others are one word */
    int long_words;
    int stride;
    bool is_synchronous; /* of the long messages */
    int64_t *words;
    MPI_Request *requests;
    MPI_Datatype long_type;
} stream_t;

static stream_t mixed_stream(MPI_Comm comm, int serial, int stride)
{
    return (stream_t){.comm = comm,
                      .serial = serial,
                      .count = 2 * PAST_WRAP,
                      .period = 100,
                      .long_words = 500,
                      .stride = stride};
}

static stream_t long_stream(int serial, int stride)
{
    return (stream_t){.comm = MPI_COMM_WORLD,
                      .serial = serial,
                      .count = 1000,
                      .period = 1,
                      .long_words = LONGEST_EAGER,
                      .stride = stride};
}

static int words_in(const stream_t *stream, int index)
{
    return 0 == index % stream->period ? stream->long_words : 1;
}

static void begin_sending(stream_t *stream)
{
    const int length = stream->count + stream->long_words * stream->stride;
    stream->words = allocate((size_t) length * sizeof(int64_t));
    for (int i = 0; i < length; i++) {
        stream->words[i] = i;
    }
    stream->requests = allocate((size_t) stream->count * sizeof(MPI_Request));
    MPI_Type_vector(stream->long_words, 1, stream->stride, MPI_INT64_T, &stream->long_type);
    MPI_Type_commit(&stream->long_type);
}

static void post(const stream_t *stream, int first, int end)
{
    for (int i = first; i < end; i++) {
        const int words = words_in(stream, i);
        (stream->is_synchronous && 1 != words ? MPI_Issend : MPI_Isend)(
            &stream->words[i], 1, 1 == words ? MPI_INT64_T : stream->long_type, job.partner, TAG,
            stream->comm, &stream->requests[i]);
        count_payload(job.partner, (size_t) words * sizeof(int64_t));
    }
}

static void finish_sending(stream_t *stream)
{
    leave_file(job.rank, stream->serial);
    MPI_Waitall(stream->count, stream->requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&stream->long_type);
    free(stream->requests);
    free(stream->words);
}

static void receive_once_all_wait(const stream_t *stream)
{
    int64_t *words = allocate((size_t) stream->long_words * sizeof(int64_t));
    expect(await_file(job.partner, stream->serial), "the sender could not post its sends");
    for (int i = 0; i < stream->count; i++) {
        MPI_Status status;
        int length;
        MPI_Recv(words, stream->long_words, MPI_INT64_T, job.partner, TAG, stream->comm, &status);
        MPI_Get_count(&status, MPI_INT64_T, &length);
        expect(i == words[0], "receive %d got message %lld", i, (long long) words[0]);
        expect(words_in(stream, i) == length, "message %d has %d words", i, length);
        for (int k = 1; k < length; k++) {
            expect(i + k * stream->stride == words[k], "word %d of message %d is wrong", k, i);
        }
    }
    free(words);
}

static void *run_stream(void *argument)
{
    stream_t *stream = argument;
    if (job.leads) {
        begin_sending(stream);
        post(stream, 0, stream->count);
        finish_sending(stream);
    } else {
        receive_once_all_wait(stream);
    }
    return NULL;
}

static void run_alone(stream_t stream)
{
    run_stream(&stream);
}

TEST_CASE(order_contiguous)
{
    run_alone(mixed_stream(MPI_COMM_WORLD, 0, 1));
}

TEST_CASE(order_strided)
{
    run_alone(mixed_stream(MPI_COMM_WORLD, 0, 2));
}

/* Where ob1 has a choice of BTLs, it takes each in turn for these sends. */
TEST_CASE(order_synchronous)
{
    stream_t stream = mixed_stream(MPI_COMM_WORLD, 0, 1);
    stream.is_synchronous = true;
    run_alone(stream);
}

/* Each thread has its own communicator, and they compete for the descriptors. */
THREADED_TEST_CASE(order_threads)
{
    stream_t streams[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        streams[i] = mixed_stream(MPI_COMM_NULL, i, 1 + i);
        MPI_Comm_dup(MPI_COMM_WORLD, &streams[i].comm);
    }
    for (int i = 0; i < THREADS; i++) {
        expect(0 == pthread_create(&threads[i], NULL, run_stream, &streams[i]), "no thread");
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&streams[i].comm);
    }
}

#if OMPI_MAJOR_VERSION >= 5
/* ob1 changes the header of the sends in mid-stream, when it first hears from the receiver. */
static void change_header_midway(stream_t stream)
{
    MPI_Request greeting;
    if (job.leads) {
        begin_sending(&stream);
        post(&stream, 0, PAST_WRAP);
        leave_file(job.rank, -1 - stream.serial);
        MPI_Recv(NULL, 0, MPI_BYTE, job.partner, TAG, stream.comm, MPI_STATUS_IGNORE);
        post(&stream, PAST_WRAP, stream.count);
        finish_sending(&stream);
    } else {
        expect(await_file(job.partner, -1 - stream.serial), "the sender did not begin");
        MPI_Isend(NULL, 0, MPI_BYTE, job.partner, TAG, stream.comm, &greeting);
        receive_once_all_wait(&stream);
        MPI_Wait(&greeting, MPI_STATUS_IGNORE);
    }
}

/* Of two communicators, at least one has an index that does not pick the main context. It needs six
 * ranks: among fewer, rank 0 hears from its partner while a communicator is made. */
TEST_CASE(order_extended_cid)
{
    MPI_Group world;
    MPI_Comm comms[2];
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int i = 0; i < 2; i++) {
        MPI_Comm_create_from_group(world, 0 == i ? "first" : "second", MPI_INFO_NULL,
                                   MPI_ERRORS_ARE_FATAL, &comms[i]);
    }
    for (int i = 0; i < 2 && (0 == job.rank || 0 == job.partner); i++) {
        change_header_midway(mixed_stream(comms[i], i, 1));
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
    MPI_Group_free(&world);
}
#endif

/* 60 MB of eager sends wait. It needs memory_watch.so, and prints what the sender holds for them:
 * the most while they are contiguous, and what is left afterwards when they have gaps. */
TEST_CASE(waiting_sends)
{
    expect(NULL != memory_watch_read, "preload memory_watch.so");
    run_alone(long_stream(0, 1));
    const size_t peak = memory_watch_read().peak_bytes;
    run_alone(long_stream(1, 2));
    if (job.leads) {
        fprintf(stderr, "cases: waiting_bytes=%zu\ncases: kept_bytes=%zu\n", peak,
                memory_watch_read().bytes);
    }
}

/* With progress=manual the receiver acknowledges nothing, so these complete only as copies. */
TEST_CASE(copied_sends)
{
    stream_t streams[] = {long_stream(0, 1), long_stream(1, 2)};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        streams[i].count = 4;
        if (job.leads) {
            int are_done = 0;
            begin_sending(&streams[i]);
            post(&streams[i], 0, streams[i].count);
            MPI_Testall(streams[i].count, streams[i].requests, &are_done, MPI_STATUSES_IGNORE);
            expect(are_done, "sends wait although there is room to copy them");
            finish_sending(&streams[i]);
        } else {
            receive_once_all_wait(&streams[i]);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void limit_address_space(size_t room)
{
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    expect(NULL != file && 1 == fscanf(file, "%zu", &pages), "cannot read /proc/self/statm");
    fclose(file);
    const rlim_t most = pages * (size_t) getpagesize() + room;
    expect(0 == setrlimit(RLIMIT_AS, &(struct rlimit){most, most}), "cannot limit the memory");
}

/* The BTL must end this job: its sends need more memory than there is. Their requests are made
 * first, so that it is not ob1 that runs out. */
TEST_CASE(sends_beyond_memory)
{
    stream_t stream = long_stream(0, 2);
    stream.count = 5000;
    MPI_Barrier(MPI_COMM_WORLD);
    if (!job.leads) {
        expect(await_file(job.partner, 0), "the job was not ended");
        return;
    }
    begin_sending(&stream);
    for (int i = 0; i < stream.count; i++) {
        MPI_Send_init(stream.words, 1, stream.long_type, job.partner, TAG, MPI_COMM_WORLD,
                      &stream.requests[i]);
    }
    limit_address_space(32 * MIB);
    MPI_Startall(stream.count, stream.requests);
    expect(false, "sends were left to wait without memory");
}
