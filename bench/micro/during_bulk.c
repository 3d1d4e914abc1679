/* Do small messages wait behind a large one? The leader starts a large send and plays ping-pong
 * with its receiver, whose every answer says whether the large message has arrived. */
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>

#include "bench/micro/probes.h"
#include "bench/micro/support.h"

enum {
    MIN_TRANSFERS = 3
};

typedef struct observations {
    samples_t round_trips;    /* with the last of each transfer, which may have waited longest */
    samples_t trips_overlaid; /* per transfer, the round trips that ended before it did */
    samples_t transfer_times;
} observations_t;

static void send_bulk(const char *bulk, int size, observations_t *seen)
{
    MPI_Request request;
    int64_t arrived = 0;
    int trips = 0;
    double start = now();
    MPI_Isend(bulk, size, MPI_BYTE, 1, TAG_BULK, MPI_COMM_WORLD, &request);
    while (!arrived) {
        double sent = now();
        MPI_Send(&arrived, 1, MPI_INT64_T, 1, TAG_DATA, MPI_COMM_WORLD);
        MPI_Recv(&arrived, 1, MPI_INT64_T, 1, TAG_REPLY, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        samples_add(&seen->round_trips, now() - sent);
        trips += !arrived;
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    samples_add(&seen->transfer_times, now() - start);
    samples_add(&seen->trips_overlaid, trips);
}

static void receive_bulk(char *bulk, int size)
{
    MPI_Request request;
    int arrived = 0;
    MPI_Irecv(bulk, size, MPI_BYTE, 0, TAG_BULK, MPI_COMM_WORLD, &request);
    while (!arrived) {
        int64_t word;
        MPI_Recv(&word, 1, MPI_INT64_T, 0, TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Request_get_status(request, &arrived, MPI_STATUS_IGNORE);
        word = arrived;
        MPI_Send(&word, 1, MPI_INT64_T, 0, TAG_REPLY, MPI_COMM_WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void transfer(char *bulk, int size, observations_t *seen)
{
    if (is_leader()) {
        send_bulk(bulk, size, seen);
    } else {
        receive_bulk(bulk, size);
    }
}

static void print_observations(observations_t *seen, int size)
{
    print_figure("bulk-time", size, 1e6 * samples_quantile(&seen->transfer_times, 0.5), "us");
    print_figure("bulk-round-trips", size, samples_quantile(&seen->trips_overlaid, 0.5), "trips");
    print_figure("bulk-rtt-median", size, 1e6 * samples_quantile(&seen->round_trips, 0.5), "us");
    print_figure("bulk-rtt-p99", size, 1e6 * samples_quantile(&seen->round_trips, 0.99), "us");
}

static void forget(observations_t *seen)
{
    samples_free(&seen->round_trips);
    samples_free(&seen->trips_overlaid);
    samples_free(&seen->transfer_times);
}

void probe_during_bulk(int size, double seconds)
{
    char *bulk = touched_buffer(size);
    observations_t seen = {0};
    transfer(bulk, size, &seen); /* warm-up */
    forget(&seen);

    double end = now() + seconds;
    for (int done = 0; agree(done < MIN_TRANSFERS || now() < end); done++) {
        transfer(bulk, size, &seen);
    }
    if (is_leader()) {
        print_observations(&seen, size);
    }
    forget(&seen);
    free(bulk);
}
