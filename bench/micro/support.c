#include "bench/micro/support.h"

#include <errno.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

bool is_leader(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return 0 == rank;
}

int peer_rank(void)
{
    return is_leader() ? 1 : 0;
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double) time.tv_sec + 1e-9 * (double) time.tv_nsec;
}

void compute(double seconds)
{
    double end = now() + seconds;
    while (now() < end) {
    }
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

void *touched_buffer(size_t size)
{
    void *buffer;
    if (0 != posix_memalign(&buffer, (size_t) sysconf(_SC_PAGESIZE), size)) {
        fail("no memory for a buffer of %zu bytes", size);
    }
    return memset(buffer, 'a', size);
}

long agree(long value)
{
    if (is_leader()) {
        MPI_Send(&value, 1, MPI_LONG, 1, TAG_CONTROL, MPI_COMM_WORLD);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, TAG_CONTROL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(&value, 1, MPI_LONG, 0, TAG_CONTROL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, TAG_CONTROL, MPI_COMM_WORLD);
    }
    return value;
}

/* Batches at most double, because a few lucky steps on a lossy link say little of the next. */
static long next_batch(long steps, double spent, double seconds)
{
    if (spent >= seconds) {
        return 0;
    }
    double affordable = (double) steps * (seconds - spent) / spent;
    return affordable < (double) steps ? (long) affordable + 1 : steps;
}

/* Steps run in agreed batches, so neither the clock nor the decision to stop is timed. */
static double run_batches(void (*step)(void *context), void *context, double seconds)
{
    double spent = 0;
    long steps = 0;
    long batch = agree(1);
    do {
        double start = now();
        for (long i = 0; i < batch; i++) {
            step(context);
        }
        spent += now() - start;
        steps += batch;
        batch = agree(next_batch(steps, spent, seconds));
    } while (batch > 0);
    return spent / (double) steps;
}

double time_steps(void (*step)(void *context), void *context, double seconds)
{
    run_batches(step, context, WARM_UP_SHARE * seconds);
    return run_batches(step, context, seconds);
}

void samples_add(samples_t *samples, double value)
{
    if (samples->count == samples->capacity) {
        size_t capacity = 0 == samples->capacity ? 1024 : 2 * samples->capacity;
        double *values = reallocarray(samples->values, capacity, sizeof *values);
        if (NULL == values) {
            fail("no memory for %zu samples", capacity);
        }
        samples->values = values;
        samples->capacity = capacity;
    }
    samples->values[samples->count++] = value;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *) left;
    double b = *(const double *) right;
    return (a > b) - (a < b);
}

double samples_quantile(samples_t *samples, double fraction)
{
    qsort(samples->values, samples->count, sizeof *samples->values, compare_doubles);
    size_t index = (size_t) (fraction * (double) samples->count);
    return samples->values[index < samples->count ? index : samples->count - 1];
}

double samples_mean(const samples_t *samples)
{
    double sum = 0;
    for (size_t i = 0; i < samples->count; i++) {
        sum += samples->values[i];
    }
    return sum / (double) samples->count;
}

void samples_free(samples_t *samples)
{
    free(samples->values);
    *samples = (samples_t){0};
}

void print_figure(const char *metric, int size, double value, const char *unit)
{
    if (is_leader()) {
        printf("%s\t%d\t%.3f\t%s\n", metric, size, value, unit);
    }
}
