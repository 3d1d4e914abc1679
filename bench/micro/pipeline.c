/* Programs that compute between their sends and their next MPI call. A transport that holds
 * messages back until that call makes the two ranks compute in turn, and not at the same time. */
#include <math.h>
#include <mpi.h>
#include <stdlib.h>

#include "bench/micro/probes.h"
#include "bench/micro/stamps.h"
#include "bench/micro/support.h"

enum {
    STAGE_MESSAGES = 4,
    LONGEST_BURST = 64,
    STREAM_WINDOWS = 100,
    MIN_PAUSES = 11
};
static const double STAGE_SECONDS = 200e-6;
static const double SHORTEST_COMPUTATION = 5e-6;
static const double LONGEST_COMPUTATION = 1e-3;
static const double PAUSE_SECONDS = 3e-3;

/* In each step rank 1 sends a burst, both ranks may compute, and the leader answers. */
typedef struct pipeline {
    double *message;
    int size;
    unsigned short random[3]; /* the same on both ranks */
    samples_t ages;           /* of each message on arrival, since its own MPI_Send */
    samples_t burst_times;    /* from a burst's first MPI_Send until its last message arrives */
} pipeline_t;

static pipeline_t new_pipeline(int size)
{
    return (pipeline_t){.message = stamped_buffer(size), .size = size, .random = {1, 2, 3}};
}

static void free_pipeline(pipeline_t *pipeline)
{
    samples_free(&pipeline->ages);
    samples_free(&pipeline->burst_times);
    free(pipeline->message);
}

static void run_step(pipeline_t *pipeline, int count, double sender_computes,
                     double leader_computes)
{
    if (!is_leader()) {
        send_stamped(pipeline->message, pipeline->size, count);
        compute(sender_computes);
        MPI_Recv(NULL, 0, MPI_BYTE, 0, TAG_REPLY, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    double ages[LONGEST_BURST];
    samples_add(&pipeline->burst_times,
                receive_stamped(pipeline->message, pipeline->size, count, ages));
    for (int i = 0; i < count; i++) {
        samples_add(&pipeline->ages, ages[i]);
    }
    compute(leader_computes);
    MPI_Send(NULL, 0, MPI_BYTE, 1, TAG_REPLY, MPI_COMM_WORLD);
}

static void regular_step(void *context)
{
    run_step(context, STAGE_MESSAGES, STAGE_SECONDS, STAGE_SECONDS);
}

void probe_pipeline(int size, double seconds)
{
    pipeline_t pipeline = new_pipeline(size);
    print_figure("pipeline", size, 1e6 * time_steps(regular_step, &pipeline, seconds), "us");
    free_pipeline(&pipeline);
}

/* Each factor of two between the bounds is equally likely. */
static double any_scale(pipeline_t *pipeline, double least, double most)
{
    return least * pow(most / least, erand48(pipeline->random));
}

/* The share of steps without computing changes now and then, so that there are streaks of every
 * length, and nothing to be learnt from them. */
static void run_irregular_steps(pipeline_t *pipeline, long steps)
{
    double computing_share = 0.5;
    for (long step = 0; step < steps; step++) {
        if (erand48(pipeline->random) < 0.02) {
            computing_share = erand48(pipeline->random);
        }
        int count = (int) any_scale(pipeline, 1, LONGEST_BURST);
        double computing = erand48(pipeline->random) < computing_share
                               ? any_scale(pipeline, SHORTEST_COMPUTATION, LONGEST_COMPUTATION)
                               : 0;
        run_step(pipeline, count, computing, computing);
    }
}

/* The steps are counted and not timed, so that every transport runs the very same ones. */
void probe_irregular(int size, double seconds)
{
    const double usual_step = 200e-6;
    long steps = (long) (seconds / usual_step) + 1;
    pipeline_t pipeline = new_pipeline(size);
    run_irregular_steps(&pipeline, steps / 4);
    pipeline.ages.count = pipeline.burst_times.count = 0;
    double start = now();
    run_irregular_steps(&pipeline, steps);
    if (is_leader()) {
        print_figure("irregular-step", size, 1e6 * (now() - start) / (double) steps, "us");
        print_figure("irregular-burst", size, 1e6 * samples_mean(&pipeline.burst_times), "us");
        print_figure("irregular-age-p99", size, 1e6 * samples_quantile(&pipeline.ages, 0.99), "us");
        print_figure("irregular-age-max", size, 1e6 * samples_quantile(&pipeline.ages, 1), "us");
    }
    free_pipeline(&pipeline);
}

void probe_sudden_pause(int size, double seconds)
{
    pipeline_t pipeline = new_pipeline(size);
    samples_t oldest = {0};
    double end = now() + seconds;
    for (int pauses = 0; agree(pauses < MIN_PAUSES || now() < end); pauses++) {
        for (int window = 0; window < STREAM_WINDOWS; window++) {
            run_step(&pipeline, LONGEST_BURST, 0, 0);
        }
        pipeline.ages.count = pipeline.burst_times.count = 0;
        run_step(&pipeline, LONGEST_BURST, PAUSE_SECONDS, 0);
        if (is_leader()) {
            samples_add(&oldest, samples_quantile(&pipeline.ages, 1));
        }
    }
    if (is_leader()) {
        print_figure("sudden-pause", size, 1e6 * samples_quantile(&oldest, 0.5), "us");
        print_figure("sudden-pause-max", size, 1e6 * samples_quantile(&oldest, 1), "us");
    }
    samples_free(&oldest);
    free_pipeline(&pipeline);
}
