/* Does a large message move while its ranks are outside MPI? The leader sends it to a posted
 * receive. One rank or both then stay away for far longer than the transfer takes, before they wait
 * for it. */
#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <time.h>

#include "bench/micro/probes.h"
#include "bench/micro/support.h"

enum {
    MIN_TRIALS = 7,
    TRANSFERS_PER_ABSENCE = 3,
    CLOCK_READINGS = 1000,
    READINGS_PER_GAP = 50
};
static const double EXTRA_ABSENCE = 2e-3;
/* Lets the receiver leave MPI before the message starts. */
static const double SETTLE_SECONDS = 200e-6;

typedef enum activity {
    WAITS,
    SLEEPS,
    COMPUTES
} activity_t;

/* What a transfer costs a rank that stays away, in seconds. */
enum {
    IN_MPI,
    STOLEN,
    COST_COUNT
};

/* Two readings of the clock that lie further apart than this had something else run between. */
static double shortest_gap(void)
{
    double start = now();
    for (int i = 1; i < CLOCK_READINGS; i++) {
        now();
    }
    return READINGS_PER_GAP * (now() - start) / CLOCK_READINGS;
}

/* Computes for `seconds`, and returns for how much of that time another thread or an interrupt had
 * the processor. */
static double compute_and_watch(double seconds, double gap)
{
    double stolen = 0;
    double last = now();
    for (double end = last + seconds; last < end;) {
        double step = now() - last;
        stolen += step > gap ? step : 0;
        last += step;
    }
    return stolen;
}

static void sleep_for(double seconds)
{
    double whole = floor(seconds);
    nanosleep(&(struct timespec){(time_t) whole, (long) (1e9 * (seconds - whole))}, NULL);
}

/* Both ranks get the larger of their two costs. */
static void run_trial(char *buffer, int size, activity_t activity, double absence,
                      double costs[COST_COUNT])
{
    MPI_Request request;
    double gap = shortest_gap();
    if (is_leader()) {
        agree(0);
        compute(SETTLE_SECONDS);
    }
    double start = now();
    if (is_leader()) {
        MPI_Isend(buffer, size, MPI_BYTE, 1, TAG_BULK, MPI_COMM_WORLD, &request);
    } else {
        MPI_Irecv(buffer, size, MPI_BYTE, 0, TAG_BULK, MPI_COMM_WORLD, &request);
    }
    double posting = now() - start;
    if (!is_leader()) {
        agree(0);
    }
    costs[STOLEN] = COMPUTES == activity ? compute_and_watch(absence, gap) : 0;
    if (SLEEPS == activity) {
        sleep_for(absence);
    }
    start = now();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    costs[IN_MPI] = WAITS == activity ? 0 : posting + now() - start;
    MPI_Allreduce(MPI_IN_PLACE, costs, COST_COUNT, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

/* `stolen_metric` is NULL if no rank computes. */
static void measure(const char *hidden_metric, const char *stolen_metric, activity_t sender,
                    activity_t receiver, int size, double seconds)
{
    double alone = 1e-9 * (double) agree((long) (1e9 * one_way_time(size, seconds / 2)));
    double absence = TRANSFERS_PER_ABSENCE * alone + EXTRA_ABSENCE;
    char *buffer = touched_buffer(size);
    samples_t samples[COST_COUNT] = {0};
    for (int trial = 0; trial < MIN_TRIALS || trial * absence < seconds; trial++) {
        double costs[COST_COUNT];
        run_trial(buffer, size, is_leader() ? sender : receiver, absence, costs);
        samples_add(&samples[IN_MPI], 100 * costs[IN_MPI] / alone);
        samples_add(&samples[STOLEN], 100 * costs[STOLEN] / alone);
    }
    print_figure(hidden_metric, size, fmax(0, 100 - samples_quantile(&samples[IN_MPI], 0.5)), "%");
    if (NULL != stolen_metric) {
        print_figure(stolen_metric, size, samples_quantile(&samples[STOLEN], 0.5), "%");
    }
    samples_free(&samples[IN_MPI]);
    samples_free(&samples[STOLEN]);
    free(buffer);
}

void probe_overlap_asleep(int size, double seconds)
{
    measure("hidden-asleep", NULL, WAITS, SLEEPS, size, seconds);
}

void probe_overlap_receiver(int size, double seconds)
{
    measure("hidden-receiver", "stolen-receiver", WAITS, COMPUTES, size, seconds);
}

void probe_overlap_sender(int size, double seconds)
{
    measure("hidden-sender", "stolen-sender", COMPUTES, WAITS, size, seconds);
}

void probe_overlap_both(int size, double seconds)
{
    measure("hidden-both", "stolen-both", COMPUTES, COMPUTES, size, seconds);
}
