/* The user-space instructions that one small message costs its sender and its receiver together.
 *   mpirun -np 2 valgrind --tool=callgrind --collect-atstart=no --toggle-collect='counted_*' \
 *       path_length MESSAGES MEETING_FILE
 * Each rank sends and receives MESSAGES messages inside the counted_ functions, so its total over
 * MESSAGES is the figure. Polling an empty queue would swamp that count. The ranks, which must be
 * on one host, therefore meet in MEETING_FILE (new, or empty) and wait only for a message that
 * has already been sent. */
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TAG = 1,
    WARM_UP_MESSAGES = 3000,
    DELIVERY_MICROSECONDS = 300
};

typedef struct exchange {
    int64_t out;
    int64_t in;
    int peer;
    MPI_Request receive;
} exchange_t;

/* Not static, and never inlined: callgrind finds these two by name. */
void counted_start(exchange_t *exchange) __attribute__((noinline));
void counted_finish(exchange_t *exchange) __attribute__((noinline));

void counted_start(exchange_t *exchange)
{
    MPI_Irecv(&exchange->in, 1, MPI_INT64_T, exchange->peer, TAG, MPI_COMM_WORLD,
              &exchange->receive);
    MPI_Send(&exchange->out, 1, MPI_INT64_T, exchange->peer, TAG, MPI_COMM_WORLD);
}

void counted_finish(exchange_t *exchange)
{
    MPI_Wait(&exchange->receive, MPI_STATUS_IGNORE);
}

static _Noreturn void fail(const char *problem)
{
    fprintf(stderr, "path_length: %s\n", problem);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

/* Returns a shared counter of the times that either rank has come to a meeting. */
static atomic_long *open_meeting(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || 0 != ftruncate(file, sizeof(atomic_long))) {
        fail("cannot create the meeting file");
    }
    atomic_long *visits = mmap(NULL, sizeof *visits, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (MAP_FAILED == visits) {
        fail("cannot map the meeting file");
    }
    close(file);
    return visits;
}

/* A barrier that makes no MPI progress. */
static void meet(atomic_long *visits)
{
    long both_here = (atomic_fetch_add(visits, 1) | 1) + 1;
    while (atomic_load(visits) < both_here) {
    }
}

/* Leaves behind the one-off costs: connections, growing pools, lazy symbol binding. */
static void warm_up(exchange_t *exchange)
{
    for (int i = 0; i < WARM_UP_MESSAGES; i++) {
        MPI_Irecv(&exchange->in, 1, MPI_INT64_T, exchange->peer, TAG, MPI_COMM_WORLD,
                  &exchange->receive);
        MPI_Send(&exchange->out, 1, MPI_INT64_T, exchange->peer, TAG, MPI_COMM_WORLD);
        MPI_Wait(&exchange->receive, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    int rank;
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long messages = 3 == argc ? strtol(argv[1], NULL, 10) : 0;
    if (2 != ranks || messages < 1) {
        fail("usage: mpirun -np 2 path_length MESSAGES MEETING_FILE");
    }
    atomic_long *visits = open_meeting(argv[2]);
    exchange_t exchange = {.peer = 1 - rank};
    warm_up(&exchange);

    for (exchange.out = 1; exchange.out <= messages; exchange.out++) {
        meet(visits);
        counted_start(&exchange);
        meet(visits);
        usleep(DELIVERY_MICROSECONDS);
        counted_finish(&exchange);
        if (exchange.in != exchange.out) {
            fail("received the wrong message");
        }
    }
    return MPI_Finalize();
}
