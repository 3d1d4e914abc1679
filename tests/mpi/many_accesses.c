/* Very many small accesses in one epoch, by both partners at once, in bounded memory. */
#include "tests/mpi/cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    USUAL_COUNT = 1000000,
    ACCUMULATE_SHARE = 100, /* osc/rdma waits a round trip or more for each accumulate */
    MOST_GROWTH_KIB = 16 << 10,
};

typedef enum access {
    ACCESS_PUT,
    ACCESS_GET,
    ACCESS_ACCUMULATE,
    ACCESS_COUNT
} access_t;

typedef enum epoch {
    EPOCH_FENCE,
    EPOCH_LOCK,
    EPOCH_LOCK_ALL,
    EPOCH_COUNT
} epoch_t;

typedef struct trial {
    MPI_Win window;
    long *cells; /* the window's */
    long *origin;
    access_t access;
    epoch_t epoch;
    int stride; /* in cells; with 1 each cell has its own call, and with 2 one call does all */
    int count;
    int serial;
} trial_t;

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* What a rank's cell or origin holds before the epoch. */
static long first_value(const trial_t *trial, int rank, bool in_window, int index)
{
    return ((((long) trial->serial * job.size + rank) * 2 + in_window) << 32) + index;
}

static void open_epoch(const trial_t *trial)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (EPOCH_FENCE == trial->epoch) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, trial->window);
    } else if (EPOCH_LOCK == trial->epoch) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job.partner, 0, trial->window);
    } else {
        MPI_Win_lock_all(0, trial->window);
    }
}

static void close_epoch(const trial_t *trial)
{
    if (EPOCH_FENCE == trial->epoch) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, trial->window);
    } else if (EPOCH_LOCK == trial->epoch) {
        MPI_Win_unlock(job.partner, trial->window);
    } else {
        MPI_Win_unlock_all(trial->window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void access_once(const trial_t *trial, int index, MPI_Datatype type)
{
    long *origin = trial->origin + index;
    if (ACCESS_PUT == trial->access) {
        MPI_Put(origin, 1, type, job.partner, index, 1, type, trial->window);
    } else if (ACCESS_GET == trial->access) {
        MPI_Get(origin, 1, type, job.partner, index, 1, type, trial->window);
    } else {
        MPI_Accumulate(origin, 1, type, job.partner, index, 1, type, MPI_SUM, trial->window);
    }
}

static void access_all(const trial_t *trial)
{
    if (1 == trial->stride) {
        for (int i = 0; i < trial->count; i++) {
            access_once(trial, i, MPI_LONG);
        }
    } else {
        MPI_Datatype strided;
        MPI_Type_vector(trial->count, 1, trial->stride, MPI_LONG, &strided);
        MPI_Type_commit(&strided);
        access_once(trial, 0, strided);
        MPI_Type_free(&strided);
    }
    count_payload(job.partner,
                  ACCESS_PUT == trial->access ? (size_t) trial->count * sizeof(long) : 0);
}

static void verify(const trial_t *trial)
{
    for (int i = 0; i < trial->count * trial->stride; i++) {
        long cell = first_value(trial, job.rank, true, i);
        long origin = first_value(trial, job.rank, false, i);
        if (0 == i % trial->stride && ACCESS_GET == trial->access) {
            origin = first_value(trial, job.partner, true, i);
        } else if (0 == i % trial->stride) {
            cell = first_value(trial, job.partner, false, i)
                   + (ACCESS_ACCUMULATE == trial->access ? cell : 0);
        }
        expect(cell == trial->cells[i] && origin == trial->origin[i],
               "in trial %d, cell %d holds %lx and its origin %lx, not %lx and %lx", trial->serial,
               i, trial->cells[i], trial->origin[i], cell, origin);
    }
}

static void fill(const trial_t *trial, int count)
{
    for (int i = 0; i < count; i++) {
        trial->cells[i] = first_value(trial, job.rank, true, i);
        trial->origin[i] = first_value(trial, job.rank, false, i);
    }
}

/* The measure is the peak of the whole process, so that osc/rdma's requests count too. An earlier
 * case's peak would hide it, so each of these must be the first of its job. */
static void run_trials(int trials)
{
    const int most = scaled(USUAL_COUNT);
    const size_t size = 2 * (size_t) most * sizeof(long);
    trial_t trial = {.cells = allocate(size), .origin = allocate(size)};
    fill(&trial, 2 * most);
    MPI_Win_create(trial.cells, (MPI_Aint) size, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &trial.window);
    const long before = peak_kib();
    for (; trial.serial < trials; trial.serial++) {
        trial.access = (access_t) (trial.serial / EPOCH_COUNT);
        trial.epoch = (epoch_t) (trial.serial % EPOCH_COUNT);
        trial.stride = 1 + trial.serial % 2;
        trial.count = ACCESS_ACCUMULATE == trial.access ? most / ACCUMULATE_SHARE : most;
        fill(&trial, trial.count * trial.stride);
        open_epoch(&trial);
        access_all(&trial);
        close_epoch(&trial);
        verify(&trial);
        expect(peak_kib() - before <= MOST_GROWTH_KIB, "by trial %d, %d accesses took %ld KiB",
               trial.serial, trial.count, peak_kib() - before);
    }
    fprintf(stderr, "cases: %d accesses grew rank %d by %ld KiB\n", most, job.rank,
            peak_kib() - before);
    MPI_Win_free(&trial.window);
    free(trial.cells);
    free(trial.origin);
}

/* Every kind of access meets every kind of epoch, and each is tried both singly and strided. */
TEST_CASE(many_accesses)
{
    run_trials(ACCESS_COUNT * EPOCH_COUNT);
}

/* Only single puts under a fence, for slow rigs. */
TEST_CASE(many_puts)
{
    run_trials(1);
}
