/* Latency, by the method of osu_latency. */
#include <mpi.h>
#include <stdlib.h>

#include "bench/micro/probes.h"
#include "bench/micro/support.h"

enum {
    BLOCK_BYTES = 64 /* of a strided message; a gap of the same length follows each block */
};

typedef struct ping_pong {
    char *out;
    char *in;
    int count;
    MPI_Datatype type;
} ping_pong_t;

static void ping(void *context)
{
    const ping_pong_t *game = context;
    MPI_Send(game->out, game->count, game->type, 1, TAG_DATA, MPI_COMM_WORLD);
    MPI_Recv(game->in, game->count, game->type, 1, TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void pong(void *context)
{
    const ping_pong_t *game = context;
    MPI_Recv(game->in, game->count, game->type, 0, TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(game->out, game->count, game->type, 0, TAG_DATA, MPI_COMM_WORLD);
}

static double play(int count, MPI_Datatype type, size_t extent, double seconds)
{
    ping_pong_t game = {touched_buffer(extent), touched_buffer(extent), count, type};
    double round_trip = time_steps(is_leader() ? ping : pong, &game, seconds);
    free(game.out);
    free(game.in);
    return round_trip / 2;
}

double one_way_time(int size, double seconds)
{
    return play(size, MPI_BYTE, (size_t) size, seconds);
}

void probe_latency(int size, double seconds)
{
    print_figure("latency", size, 1e6 * one_way_time(size, seconds), "us");
}

void probe_warm_up(int size, double seconds)
{
    (void) one_way_time(size, 2 * seconds);
}

void probe_strided(int size, double seconds)
{
    if (0 != size % BLOCK_BYTES) {
        fail("strided needs a multiple of %d bytes, not %d", BLOCK_BYTES, size);
    }
    MPI_Datatype vector;
    MPI_Type_vector(size / BLOCK_BYTES, BLOCK_BYTES, 2 * BLOCK_BYTES, MPI_BYTE, &vector);
    MPI_Type_commit(&vector);
    print_figure("strided", size, 1e6 * play(1, vector, 2 * (size_t) size, seconds), "us");
    MPI_Type_free(&vector);
}
