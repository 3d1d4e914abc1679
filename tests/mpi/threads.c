/* Several threads of each rank in MPI at once, all to the same peer, from their first message. */
#include "tests/mpi/cases.h"

#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_TAG = 100,
    THREADS = 4,
    BURST = 25
};

void move_to_core(int index)
{
    cpu_set_t cores;
    memset(&cores, 0xff, sizeof(cores));
    expect(0 == sched_setaffinity(0, sizeof(cores), &cores)
               && 0 == sched_getaffinity(0, sizeof(cores), &cores),
           "cannot list the cores");
    int core = -1;
    for (int left = index % CPU_COUNT(&cores); left >= 0; left -= CPU_ISSET(core, &cores) ? 1 : 0) {
        core++;
    }
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    expect(0 == sched_setaffinity(0, sizeof(cores), &cores), "cannot move to core %d", core);
}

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

THREADED_TEST_CASE(threads)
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

static void *play_ping_pong(void *trips)
{
    for (int i = 0; i < *(const int *) trips; i++) {
        exchange_messages(job.partner, job.partner, FIRST_TAG, (uint64_t) i, 8);
    }
    return NULL;
}

/* One thread at a time calls MPI, for long enough to earn the bias of rdmud's locks. */
TEST_CASE_AT_LEVEL(threads_in_turn, MPI_THREAD_SERIALIZED)
{
    int trips = 200;
    for (int turn = 0; turn < 4; turn++) {
        pthread_t thread;
        play_ping_pong(&trips);
        expect(0 == pthread_create(&thread, NULL, play_ping_pong, &trips), "no thread");
        pthread_join(thread, NULL);
        stay_outside_mpi(0.01);
    }
}

/* Returns the number that follows `key` in the helper thread's status. */
static long helper_status(const char *key)
{
    glob_t threads;
    long number = -1;
    expect(0 == glob("/proc/self/task/*/status", 0, NULL, &threads), "cannot list the threads");
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char line[256];
        FILE *file = fopen(threads.gl_pathv[i], "r");
        for (bool is_helper = false; NULL != file && NULL != fgets(line, sizeof(line), file);) {
            is_helper |= 0 == strcmp(line, "Name:\trdmud-helper\n");
            if (is_helper && 0 == strncmp(line, key, strlen(key))) {
                number = strtol(line + strlen(key), NULL, 10);
            }
        }
        if (NULL != file) {
            fclose(file);
        }
    }
    globfree(&threads);
    expect(number >= 0, "rdmud has no helper thread");
    return number;
}

static long helper_sleeps(void)
{
    return helper_status("voluntary_ctxt_switches:");
}

/* Each rank must have one hardware thread, and its helper must run elsewhere. */
TEST_CASE(helper_apart)
{
    int trips = 10;
    play_ping_pong(&trips);
    cpu_set_t own;
    cpu_set_t helpers;
    cpu_set_t both;
    expect(0 == sched_getaffinity(0, sizeof(own), &own)
               && 0 == sched_getaffinity((pid_t) helper_status("Pid:"), sizeof(helpers), &helpers),
           "cannot ask where the threads run");
    CPU_AND(&both, &own, &helpers);
    expect(0 == CPU_COUNT(&both), "the helper may run on its rank's hardware thread");
}

/* The helper must sleep through a ping-pong that lasts for the pause, which should be more than
 * eight times `progress_interval`. It does wake if a rank loses its core for long, so each rank has
 * many attempts. */
TEST_CASE(helper_sleeps)
{
    int trips = 1;
    int has_slept = 0;
    for (int attempt = 0, have_all_slept = 0; !have_all_slept; attempt++) {
        expect(has_slept || attempt < 40, "the helper woke during every ping-pong");
        const long before = helper_sleeps();
        const double end = MPI_Wtime() + job.pause;
        for (int goes_on = 1; goes_on;) {
            play_ping_pong(&trips);
            goes_on = MPI_Wtime() < end;
            MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
        }
        has_slept |= before == helper_sleeps();
        MPI_Allreduce(&has_slept, &have_all_slept, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
}

typedef struct lane {
    int index;
    MPI_Comm comm;
} lane_t;

static void *stream_on_own_communicator(void *lane_pointer)
{
    const lane_t *lane = lane_pointer;
    message_t in[BURST];
    message_t out[BURST];
    MPI_Request requests[2 * BURST];

    move_to_core(lane->index);
    for (int round = 0; round < scaled(2000); round++) {
        const uint64_t first = ((uint64_t) lane->index << 32) + (uint64_t) round * BURST;
        for (int i = 0; i < BURST; i++) {
            in[i] = message_from(job.partner, first + (uint64_t) i, 8 + (size_t) i);
            out[i] = message_to(job.partner, first + (uint64_t) i, 8 + (size_t) i);
            MPI_Irecv(MESSAGE_BUFFER(in[i]), job.partner, FIRST_TAG, lane->comm, &requests[i]);
            MPI_Isend(MESSAGE_BUFFER(out[i]), job.partner, FIRST_TAG, lane->comm,
                      &requests[BURST + i]);
        }
        /* Of the threads that block, Open MPI lets only one make progress. */
        for (int complete = 0; !complete;) {
            MPI_Testall(2 * BURST, requests, &complete, MPI_STATUSES_IGNORE);
        }
        for (int i = 0; i < BURST; i++) {
            message_verify(&in[i], NULL);
            message_free(&out[i]);
        }
    }
    return NULL;
}

/* Two threads, each with a core and a communicator of its own. */
THREADED_TEST_CASE(threads_apart)
{
    pthread_t threads[2];
    lane_t lanes[2] = {{.index = 0}, {.index = 1}};
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &lanes[i].comm);
    }
    for (int i = 0; i < 2; i++) {
        expect(0 == pthread_create(&threads[i], NULL, stream_on_own_communicator, &lanes[i]),
               "no thread");
    }
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < 2; i++) {
        MPI_Comm_free(&lanes[i].comm);
    }
}
