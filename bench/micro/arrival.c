/* Does a send leave at once, or wait for company? Rank 1 sends a burst and then computes; each
 * message carries the time at which its own MPI_Send was called, and the leader notes its age on
 * arrival. A message that waits for the sender's next MPI call shows as COMPUTE_SECONDS. */
#include <mpi.h>
#include <stdlib.h>

#include "bench/micro/probes.h"
#include "bench/micro/stamps.h"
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
    ALL_TEN,
    FIGURE_COUNT
};
static const char *const metrics[FIGURE_COUNT] = {
    [LONE] = "arrival-lone",
    [FIRST_OF_TWO] = "arrival-1st-of-2",
    [SECOND_OF_TWO] = "arrival-2nd-of-2",
    [LAST_OF_TEN] = "arrival-10th-of-10",
    [ALL_TEN] = "arrival-all-10",
};

/* On the leader, fills `ages` and returns the time that the whole burst took. */
static double run_burst(double *message, int size, int count, double *ages)
{
    agree(0); /* waits out the previous computation, so that every burst starts alike */
    if (is_leader()) {
        MPI_Send(NULL, 0, MPI_BYTE, 1, TAG_REPLY, MPI_COMM_WORLD);
        return receive_stamped(message, size, count, ages);
    }
    MPI_Recv(NULL, 0, MPI_BYTE, 0, TAG_REPLY, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    compute(SETTLE_SECONDS);
    send_stamped(message, size, count);
    compute(COMPUTE_SECONDS);
    return 0;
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
    figures[ALL_TEN] = run_burst(message, size, LONG_BURST, ages);
    figures[LAST_OF_TEN] = ages[LONG_BURST - 1];
}

void probe_arrival(int size, double seconds)
{
    double *message = stamped_buffer(size);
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
