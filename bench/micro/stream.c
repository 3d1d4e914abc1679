/* Message rate and bandwidth, by the methods of osu_mbw_mr, osu_bw and osu_bibw.
 * As there, the messages of a window share one buffer, which keeps the figure about the transport
 * and not about the size of the cache. */
#include <mpi.h>
#include <stdlib.h>

#include "bench/micro/probes.h"
#include "bench/micro/support.h"

enum {
    BANDWIDTH_WINDOW = 16,
    RATE_WINDOW = 64
};

typedef struct stream {
    char *out;
    char *in;
    int size;
    int window;
    int peer;
    MPI_Request requests[2 * RATE_WINDOW];
} stream_t;

static void post_sends(const stream_t *stream, MPI_Request *requests)
{
    for (int i = 0; i < stream->window; i++) {
        MPI_Isend(stream->out, stream->size, MPI_BYTE, stream->peer, TAG_DATA, MPI_COMM_WORLD,
                  &requests[i]);
    }
}

static void post_receives(const stream_t *stream, MPI_Request *requests)
{
    for (int i = 0; i < stream->window; i++) {
        MPI_Irecv(stream->in, stream->size, MPI_BYTE, stream->peer, TAG_DATA, MPI_COMM_WORLD,
                  &requests[i]);
    }
}

static void send_window(void *context)
{
    stream_t *stream = context;
    post_sends(stream, stream->requests);
    MPI_Waitall(stream->window, stream->requests, MPI_STATUSES_IGNORE);
    MPI_Recv(NULL, 0, MPI_BYTE, stream->peer, TAG_REPLY, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void receive_window(void *context)
{
    stream_t *stream = context;
    post_receives(stream, stream->requests);
    MPI_Waitall(stream->window, stream->requests, MPI_STATUSES_IGNORE);
    MPI_Send(NULL, 0, MPI_BYTE, stream->peer, TAG_REPLY, MPI_COMM_WORLD);
}

static void exchange_windows(void *context)
{
    stream_t *stream = context;
    post_receives(stream, stream->requests);
    post_sends(stream, stream->requests + stream->window);
    MPI_Waitall(2 * stream->window, stream->requests, MPI_STATUSES_IGNORE);
}

/* Counts one direction. */
static double messages_per_second(void (*step)(void *), int size, int window, double seconds)
{
    stream_t stream = {
        .out = touched_buffer(size),
        .in = touched_buffer(size),
        .size = size,
        .window = window,
        .peer = peer_rank(),
    };
    double per_window = time_steps(step, &stream, seconds);
    free(stream.out);
    free(stream.in);
    return window / per_window;
}

static double one_way_rate(int size, int window, double seconds)
{
    return messages_per_second(is_leader() ? send_window : receive_window, size, window, seconds);
}

void probe_rate(int size, double seconds)
{
    print_figure("rate", size, one_way_rate(size, RATE_WINDOW, seconds), "msg/s");
}

void probe_bandwidth(int size, double seconds)
{
    double rate = one_way_rate(size, BANDWIDTH_WINDOW, seconds);
    print_figure("bandwidth", size, rate * size / 1e6, "MB/s");
}

void probe_bandwidth_both_ways(int size, double seconds)
{
    double rate = messages_per_second(exchange_windows, size, BANDWIDTH_WINDOW, seconds);
    print_figure("bandwidth-both-ways", size, 2 * rate * size / 1e6, "MB/s");
}
