/* What the probes share: the two roles, the clock, buffers, timed repetition and output. */
#ifndef RDMUD_BENCH_SUPPORT_H
#define RDMUD_BENCH_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>

enum {
    TAG_DATA = 1,
    TAG_REPLY,
    TAG_BULK,
    TAG_CONTROL
};

#define WARM_UP_SHARE 0.25 /* of the time for which a probe then measures */

/* Rank 0 leads: it keeps the time, decides when to stop and prints. */
bool is_leader(void);
int peer_rank(void);

/* CLOCK_MONOTONIC in seconds. MPI_Wtime will not do, as each process has its own origin. */
double now(void);

/* Keeps the processor busy, outside MPI, until that much time has passed. */
void compute(double seconds);

/* Prints the message and ends the job. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Page-aligned memory, already written to so that no page fault is timed. Release with free. */
void *touched_buffer(size_t size);

/* Gives both ranks the leader's `value`. The leader returns only once its peer has it. */
long agree(long value);

/* Both ranks call `step` the same number of times, for a warm-up and then for about `seconds`.
 * Returns, on the leader, the mean seconds per timed step. */
double time_steps(void (*step)(void *context), void *context, double seconds);

/* Starts zeroed. */
typedef struct samples {
    double *values;
    size_t count;
    size_t capacity;
} samples_t;

void samples_add(samples_t *samples, double value);
/* Nearest-rank quantile, for `fraction` in [0, 1], of at least one sample. Sorts them. */
double samples_quantile(samples_t *samples, double fraction);
double samples_mean(const samples_t *samples);
void samples_free(samples_t *samples);

/* Prints one tab-separated line on the leader, and nothing on its peer. */
void print_figure(const char *metric, int size, double value, const char *unit);

#endif
