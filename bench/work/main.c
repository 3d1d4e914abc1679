/* What one message of each size takes on verbs, counted from outside the MPI library.
 *   mpirun -np 2 count_work MEETING_FILE DEVICE BYTES...
 * The ranks must be on one host, and use the Soft-RoCE device that is named. Prints lines of
 * metric, bytes, value and unit. bench/README.md defines the figures. */
#include <limits.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/meeting.h"
#include "bench/micro/support.h"
#include "bench/work/meters.h"

enum {
    WARM_UP_TRIPS = 400, /* enough to earn a connection */
    SAMPLES = 3,
    BATCH_BYTES = 1 << 20,
    MOST_TRIPS = 64,       /* of a batch */
    LEAST_COPY_SEEN = 64,  /* shorter copies are often inline code, which no meter sees */
    QUIET_TESTS = 50,      /* a turn ends when nothing has happened in so many MPI_Tests */
    QUIET_MILLISECONDS = 5 /* and for so long */
};

typedef struct shared {
    atomic_long visits;
    atomic_int turn; /* the rank whose turn it is */
    atomic_bool has_arrived;
    pid_t processes[2];
    int crossings;
} shared_t;

static shared_t *shared;
static const char *device;
static char *out;
static char *in;

static void play(int size, int trips)
{
    for (int turn = 0; turn < 2 * trips; turn++) {
        if (is_leader() == (0 == turn % 2)) {
            MPI_Send(out, size, MPI_BYTE, peer_rank(), TAG_DATA, MPI_COMM_WORLD);
        } else {
            MPI_Recv(in, size, MPI_BYTE, peer_rank(), TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

/* Both ranks' counts for each message of a ping-pong. A rank that loses its processor draws probes
 * and acks, so the least of a few batches is taken. */
static void count_ping_pong(int size)
{
    int trips = size > BATCH_BYTES ? 1 : BATCH_BYTES / size;
    trips = trips > MOST_TRIPS ? MOST_TRIPS : trips;
    long counts[1 + SAMPLES][METER_COUNT];
    for (int batch = 0; batch <= SAMPLES; batch++) {
        play(size, trips);
        for (meter_t i = 0; i < METER_COUNT; i++) {
            counts[batch][i] = read_meter(i);
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, counts, (1 + SAMPLES) * METER_COUNT, MPI_LONG, MPI_SUM,
                  MPI_COMM_WORLD);
    int least = 0;
    for (int batch = 0; batch < SAMPLES; batch++) {
        for (meter_t i = 0; i < METER_COUNT; i++) {
            counts[batch][i] = counts[batch + 1][i] - counts[batch][i];
        }
        least = counts[batch][WORK_REQUESTS] < counts[least][WORK_REQUESTS] ? batch : least;
    }
    double messages = 2 * trips;
    if (counts[least][DOORBELLS] < 2 * trips) {
        fail("the messages did not pass the provider's post functions");
    }
    if (size >= LEAST_COPY_SEEN) {
        print_figure("copies", size, (double) counts[least][COPIED_BYTES] / size / messages,
                     "per B");
    }
    print_figure("work-requests", size, (double) counts[least][WORK_REQUESTS] / messages,
                 "per msg");
    print_figure("doorbells", size, (double) counts[least][DOORBELLS] / messages, "per msg");
}

/* Grows while this rank or the device does anything. */
static long activity(void)
{
    char path[PATH_MAX];
    long packets;
    snprintf(path, sizeof path, "/sys/class/infiniband/%s/ports/1/hw_counters/sent_pkts", device);
    FILE *file = fopen(path, "r");
    if (NULL == file || 1 != fscanf(file, "%ld", &packets)) {
        fail("cannot read %s", path);
    }
    fclose(file);
    return packets + read_meter(COPIED_BYTES) + read_meter(WORK_REQUESTS);
}

/* Makes progress until the rank can do no more without its peer. Returns whether it has finished.
 */
static bool progress_until_quiet(MPI_Request *request)
{
    int is_done = 0;
    for (long before = -1; !is_done && before != activity();) {
        before = activity();
        double end = now() + QUIET_MILLISECONDS / 1e3;
        for (int tests = 0; !is_done && (tests < QUIET_TESTS || now() < end); tests++) {
            MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        }
    }
    return is_done;
}

/* A sender whose request has finished may still have packets to send, so it tests `end`. */
static void take_turn(MPI_Request *request, MPI_Request *end, int size)
{
    long reads = read_meter(READS);
    if (is_leader() && 0 == shared->crossings) {
        MPI_Isend(out, size, MPI_BYTE, peer_rank(), TAG_DATA, MPI_COMM_WORLD, request);
    }
    shared->has_arrived = progress_until_quiet(is_leader() ? end : request);
    shared->crossings += !shared->has_arrived + 2 * (reads != read_meter(READS));
}

/* The ranks take turns, and each is stopped, with all its threads, during the other's. So every
 * change of turn stands for one crossing of a very long network, and RDMA reads for two more. */
static int count_crossings(int size)
{
    int peer = peer_rank();
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Request end = MPI_REQUEST_NULL;
    play(1, 2);
    if (is_leader()) {
        MPI_Irecv(NULL, 0, MPI_BYTE, peer, TAG_CONTROL, MPI_COMM_WORLD, &end);
        shared->turn = shared->crossings = 0;
        shared->has_arrived = false;
    } else {
        MPI_Irecv(in, size, MPI_BYTE, peer, TAG_DATA, MPI_COMM_WORLD, &request);
    }
    meet(&shared->visits);
    for (;;) {
        while (peer == shared->turn && !shared->has_arrived) {
            usleep(100);
        }
        if (shared->has_arrived) {
            break;
        }
        kill(shared->processes[peer], SIGSTOP);
        take_turn(&request, &end, size);
        kill(shared->processes[peer], SIGCONT);
        shared->turn = peer;
    }
    int crossings = shared->crossings;
    if (!is_leader()) {
        MPI_Send(NULL, 0, MPI_BYTE, peer, TAG_CONTROL, MPI_COMM_WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Wait(&end, MPI_STATUS_IGNORE);
    return crossings;
}

static void count_round_trips(int size)
{
    samples_t samples = {0};
    for (int i = 0; i < SAMPLES; i++) {
        samples_add(&samples, count_crossings(size) / 2.0);
    }
    print_figure("round-trips", size, samples_quantile(&samples, 0.5), "per msg");
    samples_free(&samples);
}

int main(int argc, char **argv)
{
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int largest = 1;
    for (int i = 3; i < argc; i++) {
        ranks = atoi(argv[i]) < 1 ? 0 : ranks;
        largest = atoi(argv[i]) > largest ? atoi(argv[i]) : largest;
    }
    if (2 != ranks || argc < 4) {
        fail("usage: mpirun -np 2 count_work MEETING_FILE DEVICE BYTES...");
    }
    shared = share_memory(argv[1], sizeof *shared);
    shared->processes[1 - peer_rank()] = getpid();
    device = argv[2];
    out = memset(touched_buffer(largest), PAYLOAD_BYTE, largest);
    in = touched_buffer(largest);

    /* Taking turns comes last, because its long silences may make a transport change its ways. */
    play(1, WARM_UP_TRIPS);
    for (int i = 3; i < argc; i++) {
        count_ping_pong(atoi(argv[i]));
    }
    for (int i = 3; i < argc; i++) {
        count_round_trips(atoi(argv[i]));
    }
    free(out);
    free(in);
    return MPI_Finalize();
}
