/* A shared counter, whose owner is busy computing and only now and then calls MPI. */
#include <mpi.h>
#include <stdint.h>

#include "bench/micro/probes.h"
#include "bench/micro/support.h"

static const double SECONDS_BETWEEN_CALLS = 200e-6;

/* Adds 1 to the counter for about `seconds`, and returns the mean time of an addition. */
static double count_up(MPI_Win window, int64_t *expected, double seconds)
{
    const int64_t one = 1;
    int64_t first = *expected;
    double start = now();
    do {
        int64_t before;
        MPI_Fetch_and_op(&one, &before, MPI_INT64_T, 1, 0, MPI_SUM, window);
        MPI_Win_flush(1, window);
        if (before != (*expected)++) {
            fail("the counter skipped or repeated a value");
        }
    } while (now() < start + seconds);
    return (now() - start) / (double) (*expected - first);
}

static void compute_until_told(void)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, TAG_CONTROL, MPI_COMM_WORLD, &request);
    for (int is_told = 0; !is_told; MPI_Test(&request, &is_told, MPI_STATUS_IGNORE)) {
        compute(SECONDS_BETWEEN_CALLS);
    }
}

void probe_fetch_and_op(int size, double seconds)
{
    int64_t *counter;
    if (size != (int) sizeof *counter) {
        fail("fetch-and-op works on %zu bytes, not %d", sizeof *counter, size);
    }
    MPI_Win window;
    MPI_Win_allocate(size, size, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &window);
    *counter = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_leader()) {
        int64_t expected = 0;
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        count_up(window, &expected, WARM_UP_SHARE * seconds);
        print_figure("fetch-and-op", size, 1e6 * count_up(window, &expected, seconds), "us");
        MPI_Win_unlock(1, window);
        MPI_Send(NULL, 0, MPI_BYTE, 1, TAG_CONTROL, MPI_COMM_WORLD);
    } else {
        compute_until_told();
    }
    MPI_Win_free(&window);
}
