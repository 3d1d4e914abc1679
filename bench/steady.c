/* What one 8-byte message of a steady ping-pong takes, counted and not timed.
 *   mpirun -np 2 --mca mpi_event_tick_rate 0 steady btl|mtl SECONDS
 * Prints lines of metric, bytes, value and unit, for both ranks together. Packets, acks and posts
 * are rdmud's own counters. The kernel counts the system calls of each thread, which needs root and
 * tracefs. Soft-RoCE rings its doorbell by `write`, so those calls are told from the others.
 * Without the parameter above, Open MPI's event loop would add its own. */
#include <dirent.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench/micro/support.h"
#include "tests/mpi/memory_watch.h"

enum {
    SIZE = 8,
    WARM_UP_TRIPS = 400 /* enough to earn a connection */
};

/* The first are MPI_T's. */
typedef enum tally {
    MESSAGES,
    DATA_PACKETS,
    RC_PACKETS,
    ACKS,
    PINGS,
    POSTS,
    CALLS,
    WRITES,
    HELPER_CALLS,
    ALLOCATIONS,
    MICROSECONDS,
    TALLY_COUNT
} tally_t;

typedef struct meters {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle variables[CALLS];
    int tracepoints[TALLY_COUNT];
} meters_t;

static void read_line(char *line, int size, const char *path)
{
    FILE *file = fopen(path, "r");
    if (NULL == file || NULL == fgets(line, size, file)) {
        fail("cannot read %s", path);
    }
    fclose(file);
}

static pid_t helper_thread(void)
{
    pid_t helper = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; NULL != threads && NULL != (entry = readdir(threads));) {
        char path[PATH_MAX];
        char name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", entry->d_name);
        if ('.' != entry->d_name[0]) {
            read_line(name, sizeof name, path);
        }
        helper = 0 == strcmp(name, "rdmud-helper\n") ? atoi(entry->d_name) : helper;
    }
    if (0 == helper) {
        fail("rdmud has no helper thread");
    }
    closedir(threads);
    return helper;
}

static int open_tracepoint(const char *name, pid_t thread)
{
    char path[PATH_MAX];
    char id[32];
    snprintf(path, sizeof path, "/sys/kernel/tracing/events/%s/id", name);
    read_line(id, sizeof id, path);
    struct perf_event_attr event = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof event, .config = strtoull(id, NULL, 10)};
    int descriptor = (int) syscall(SYS_perf_event_open, &event, thread, -1, -1, 0);
    if (descriptor < 0) {
        fail("cannot count %s: %m", name);
    }
    return descriptor;
}

static void open_meters(meters_t *meters, const char *component)
{
    static const char *const keys[CALLS] = {"sent_messages", "sent_packets", "rc_packets",
                                            "acks",          "pings",        "posts"};
    MPI_T_pvar_session_create(&meters->session);
    for (tally_t i = 0; i < CALLS; i++) {
        char name[64];
        int index;
        int length;
        snprintf(name, sizeof name, "%s_rdmud_%s", component, keys[i]);
        if (MPI_SUCCESS != MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index)
            || MPI_SUCCESS
                   != MPI_T_pvar_handle_alloc(meters->session, index, NULL, &meters->variables[i],
                                              &length)) {
            fail("cannot read %s", name);
        }
    }
    meters->tracepoints[CALLS] = open_tracepoint("raw_syscalls/sys_enter", 0);
    meters->tracepoints[WRITES] = open_tracepoint("syscalls/sys_enter_write", 0);
    meters->tracepoints[HELPER_CALLS] = open_tracepoint("raw_syscalls/sys_enter", helper_thread());
}

static void read_meters(const meters_t *meters, int64_t tallies[TALLY_COUNT])
{
    for (tally_t i = 0; i < CALLS; i++) {
        MPI_T_pvar_read(meters->session, meters->variables[i], &tallies[i]);
    }
    for (tally_t i = CALLS; i <= HELPER_CALLS; i++) {
        if (sizeof tallies[i] != read(meters->tracepoints[i], &tallies[i], sizeof tallies[i])) {
            fail("cannot read a count of system calls");
        }
    }
    tallies[ALLOCATIONS] = (int64_t) memory_watch_read().allocations;
    tallies[MICROSECONDS] = (int64_t) (1e6 * now());
}

static void play(long trips)
{
    char ball[SIZE] = "";
    for (long turn = 0; turn < 2 * trips; turn++) {
        if (is_leader() == (0 == turn % 2)) {
            MPI_Send(ball, SIZE, MPI_BYTE, peer_rank(), TAG_DATA, MPI_COMM_WORLD);
        } else {
            MPI_Recv(ball, SIZE, MPI_BYTE, peer_rank(), TAG_DATA, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        }
    }
}

static void print_share(const char *metric, int64_t count, int64_t whole, const char *unit)
{
    print_figure(metric, SIZE, (double) count / (double) whole, unit);
}

static void print_tallies(const int64_t sum[TALLY_COUNT], long messages)
{
    if (sum[MESSAGES] < messages) {
        fail("rdmud carried only %ld of %ld messages", (long) sum[MESSAGES], messages);
    }
    print_share("packets", sum[DATA_PACKETS] + sum[ACKS] + sum[PINGS], messages, "per msg");
    print_share("rc-packets", sum[RC_PACKETS], messages, "per msg");
    print_share("separate-acks", sum[ACKS], messages, "per msg");
    print_share("posts", sum[POSTS], messages, "per msg");
    print_share("doorbell-calls", sum[WRITES], messages, "per msg");
    print_share("other-calls", sum[CALLS] - sum[WRITES], messages, "per msg");
    print_share("allocations", sum[ALLOCATIONS], messages, "per msg");
    print_share("helper-calls", 1000 * sum[HELPER_CALLS], sum[MICROSECONDS], "per ms");
}

int main(int argc, char **argv)
{
    int provided;
    int ranks;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (2 != ranks || 3 != argc || !(atof(argv[2]) > 0)) {
        fail("usage: mpirun -np 2 steady btl|mtl SECONDS");
    }
    meters_t meters;
    int64_t before[TALLY_COUNT];
    int64_t after[TALLY_COUNT];
    play(1);
    open_meters(&meters, argv[1]);
    double start = now();
    play(WARM_UP_TRIPS);
    long trips = agree(1 + (long) (WARM_UP_TRIPS * atof(argv[2]) / (now() - start)));

    read_meters(&meters, before);
    play(trips);
    read_meters(&meters, after);
    after[CALLS] -= HELPER_CALLS - CALLS + 1; /* the readings' own */
    for (tally_t i = 0; i < TALLY_COUNT; i++) {
        after[i] -= before[i];
    }
    MPI_Allreduce(MPI_IN_PLACE, after, TALLY_COUNT, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    print_tallies(after, 2 * trips);
    MPI_T_pvar_session_free(&meters.session);
    MPI_T_finalize();
    return MPI_Finalize();
}
