/* Does a send leave at once, or wait for company? Rank 1 sends a burst and then computes; each
 * message carries the time at which its own MPI_Send was called, and the leader notes its age on
 * arrival. A message that waits for the sender's next MPI call shows as COMPUTE_SECONDS. */
#include <mpi.h>
#include <stdlib.h>

#include "bench/micro/probes.h"
#include "bench/micro/support.h"

enum {
    LONG_BURST = 10,
    BURSTS_PER_TRIAL = 3,
    WARM_UP_TRIALS = 2,
    MIN_TRIALS = 11
};
static const double COMPUTE_SECONDS = 5e-3;
/* Lets the receiver get from its last send into its receive before the burst starts. */
static const double SETTLE_SECONDS = 50e-6;

enum {
    LONE,
    FIRST_OF_TWO,
    SECOND_OF_TWO,
    LAST_OF_TEN,
    FIGURE_COUNT
};
static const char *const metrics[FIGURE_COUNT] = {
    [LONE] = "arrival-lone",
    [FIRST_OF_TWO] = "arrival-1st-of-2",
    [SECOND_OF_TWO] = "arrival-2nd-of-2",
    [LAST_OF_TEN] = "arrival-10th-of-10",
};

static void compute(double seconds)
{
    double end = now() + seconds;
    while (now() < end) {
    }
}

static void send_burst(double *message, int size, int count)
{
    MPI_Recv(NULL, 0, MPI_BYTE, 0, TAG_REPLY, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    compute(SETTLE_SECONDS);
    for (int i = 0; i < count; i++) {
        *message = now();
        MPI_Send(message, size, MPI_BYTE, 0, TAG_DATA, MPI_COMM_WORLD);
    }
    compute(COMPUTE_SECONDS);
}

static void receive_burst(double *message, int size, int count, double *ages)
{
    MPI_Send(NULL, 0, MPI_BYTE, 1, TAG_REPLY, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) {
        MPI_Recv(message, size, MPI_BYTE, 1, TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        ages[i] = now() - *message;
        if (ages[i] < 0) {
            fail("a message arrived before it was sent: the ranks do not share a clock");
        }
    }
}

/* Fills `ages` on the leader only. */
static void run_burst(double *message, int size, int count, double *ages)
{
    agree(0); /* waits out the previous computation, so that every burst starts alike */
    if (is_leader()) {
        receive_burst(message, size, count, ages);
    } else {
        send_burst(message, size, count);
    }
}

/* One burst of each length, so that drift in the machine's speed hits all figures alike. */
static void run_trial(double *message, int size, double figures[FIGURE_COUNT])
{
    double ages[LONG_BURST] = {0};
    run_burst(message, size, 1, ages);
    figures[LONE] = ages[0];
    run_burst(message, size, 2, ages);
    figures[FIRST_OF_TWO] = ages[0];
    figures[SECOND_OF_TWO] = ages[1];
    run_burst(message, size, LONG_BURST, ages);
    figures[LAST_OF_TEN] = ages[LONG_BURST - 1];
}

void probe_arrival(int size, double seconds)
{
    if (size < (int) sizeof(double)) {
        fail("arrival needs at least %zu bytes for its time stamp, not %d", sizeof(double), size);
    }
    double *message = touched_buffer(size);
    double figures[FIGURE_COUNT];
    for (int trial = 0; trial < WARM_UP_TRIALS; trial++) {
        run_trial(message, size, figures);
    }

    samples_t samples[FIGURE_COUNT] = {0};
    /* Counted, not timed: an exchange between trials would warm the caches for one burst only. */
    double trials = seconds / (BURSTS_PER_TRIAL * COMPUTE_SECONDS);
    for (int trial = 0; trial < MIN_TRIALS || trial < trials; trial++) {
        run_trial(message, size, figures);
        for (int i = 0; i < FIGURE_COUNT; i++) {
            samples_add(&samples[i], figures[i]);
        }
    }
    for (int i = 0; i < FIGURE_COUNT; i++) {
        print_figure(metrics[i], size, 1e6 * samples_quantile(&samples[i], 0.5), "us");
        samples_free(&samples[i]);
    }
    free(message);
}
