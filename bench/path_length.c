/* The user-space instructions that one small message costs its sender and its receiver together.
 *   mpirun -np 2 valgrind --tool=callgrind --toggle-collect=main --toggle-collect='counted_*' \
 *       --collect-atstart=yes --zero-before=begin_counting --dump-before=end_counting \
 *       path_length MESSAGES MEETING_FILE
 * Each rank sends and receives MESSAGES messages inside the counted_ functions. The first profile
 * has those calls, and all that other threads did meanwhile, so its total over MESSAGES is the
 * figure. Polling an empty queue would swamp that count. The ranks, which must be on one host,
 * therefore meet in MEETING_FILE (new, or empty) and wait only for a message that has already been
 * sent. */
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/meeting.h"
#include "bench/micro/support.h"

enum {
    TAG = 1,
    WARM_UP_MESSAGES = 1000,
    DELIVERY_MICROSECONDS = 300
};

typedef struct exchange {
    int64_t out;
    int64_t in;
    int peer;
    MPI_Request receive;
} exchange_t;

/* Not static, and never inlined: callgrind finds these by name. */
void begin_counting(exchange_t *exchange) __attribute__((noinline));
void end_counting(exchange_t *exchange) __attribute__((noinline));
void counted_start(exchange_t *exchange) __attribute__((noinline));
void counted_finish(exchange_t *exchange) __attribute__((noinline));

void begin_counting(exchange_t *exchange)
{
    exchange->out = 1;
}

void end_counting(exchange_t *exchange)
{
    exchange->out = 0;
}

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
    atomic_long *visits = share_memory(argv[2], sizeof *visits);
    exchange_t exchange = {.peer = 1 - rank};
    warm_up(&exchange);

    for (begin_counting(&exchange); exchange.out <= messages; exchange.out++) {
        meet(visits);
        counted_start(&exchange);
        meet(visits);
        usleep(DELIVERY_MICROSECONDS);
        counted_finish(&exchange);
        if (exchange.in != exchange.out) {
            fail("received the wrong message");
        }
    }
    end_counting(&exchange);
    return MPI_Finalize();
}
