/* Latency, by the method of osu_latency. */
#include <mpi.h>
#include <stdlib.h>

#include "bench/micro/probes.h"
#include "bench/micro/support.h"

typedef struct ping_pong {
    char *out;
    char *in;
    int size;
} ping_pong_t;

static void ping(void *context)
{
    const ping_pong_t *game = context;
    MPI_Send(game->out, game->size, MPI_BYTE, 1, TAG_DATA, MPI_COMM_WORLD);
    MPI_Recv(game->in, game->size, MPI_BYTE, 1, TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void pong(void *context)
{
    const ping_pong_t *game = context;
    MPI_Recv(game->in, game->size, MPI_BYTE, 0, TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(game->out, game->size, MPI_BYTE, 0, TAG_DATA, MPI_COMM_WORLD);
}

void probe_latency(int size, double seconds)
{
    ping_pong_t game = {.out = touched_buffer(size), .in = touched_buffer(size), .size = size};
    double round_trip = time_steps(is_leader() ? ping : pong, &game, seconds);
    print_figure("latency", size, 1e6 * round_trip / 2, "us");
    free(game.out);
    free(game.in);
}
