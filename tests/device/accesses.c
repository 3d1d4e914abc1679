/* One-sided access from a GPU's buffers, and windows that may not lie there. */
#include "tests/device/buffer.h"
#include "tests/mpi/window.h"

#include <pthread.h>
#include <string.h>

enum {
    LARGEST = 3000 * BLOCK_SIZE, /* more than all the staging buffers */
    THREAD_COUNT = 4,
    THREAD_ROUNDS = 6,
    THREAD_SHARE = LARGEST / THREAD_COUNT,
    MOST_LONGS = 5000,
};

/* Puts a pattern and gets it back, within a passive epoch. */
static void put_and_get(const window_t *window, int peer, size_t offset, layout_t layout,
                        uint64_t serial)
{
    const uint64_t seed = pattern_seed(job.rank, peer, serial, layout.size);
    const MPI_Aint place = window->start[peer] + (MPI_Aint) offset;
    buffer_t out = buffer_make(layout, seed);
    buffer_t in = buffer_make(layout, ~seed);
    MPI_Put(BUFFER_ARGS(out), peer, place, (int) layout.size, MPI_BYTE, window->handle);
    MPI_Win_flush(peer, window->handle);
    MPI_Request request;
    MPI_Rget(BUFFER_ARGS(in), peer, place, (int) layout.size, MPI_BYTE, window->handle, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    buffer_check(&in, seed);
    buffer_check(&out, seed);
    window_count_payload(window, peer, layout.size);
    buffer_free(&out);
    buffer_free(&in);
}

/* The target looks too, lest a put and a get make the same mistake. */
static void transfer(const window_t *window, int peer, layout_t layout)
{
    static uint64_t serial;
    const size_t offset = ++serial % 8;
    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, window->handle);
    put_and_get(window, peer, offset, layout, serial);
    MPI_Win_unlock(peer, window->handle);
    window_begin_local(window);
    pattern_check(window->bytes + offset, layout.size,
                  pattern_seed(peer, job.rank, serial, layout.size), "the window");
    window_end_local(window);
}

TEST_CASE(device_accesses)
{
    static const size_t sizes[] = {1,      8, BLOCK_SIZE, 20 * BLOCK_SIZE, 128 * KIB, 128 * KIB + 1,
                                   LARGEST};
    warm_up();
    for (int flavour = FLAVOUR_CREATE; flavour <= FLAVOUR_DYNAMIC; flavour++) {
        window_t window = window_open((flavour_t) flavour, LARGEST + 8, MPI_INFO_NULL);
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            transfer(&window, job.partner, (layout_t){true, false, sizes[i]});
        }
        transfer(&window, job.partner, (layout_t){true, true, 200 * BLOCK_SIZE});
        transfer(&window, job.rank, (layout_t){true, false, 200 * BLOCK_SIZE});
        window_close(&window);
    }
}

static void expect_longs(const void *bytes, int count, long factor)
{
    for (int i = 0; i < count; i++) {
        const long found = ((const long *) bytes)[i];
        expect(factor * (i + 1) == found, "long %d of %d is %ld, not %ld", i, count, found,
               factor * (i + 1));
    }
}

/* osc/rdma uses atomics for a few elements, and gets and puts for more. */
static void accumulate(const window_t *window, int count)
{
    const layout_t layout = {.is_on_device = true, .size = (size_t) count * sizeof(long)};
    buffer_t origin = buffer_make(layout, 0);
    buffer_t result = buffer_make(layout, 0);
    for (int i = 0; i < count; i++) {
        ((long *) origin.bytes)[i] = i + 1;
    }
    MPI_Win_fence(0, window->handle);
    MPI_Accumulate(origin.address, count, MPI_LONG, job.partner, 0, count, MPI_LONG, MPI_REPLACE,
                   window->handle);
    MPI_Accumulate(origin.address, count, MPI_LONG, job.partner, 0, count, MPI_LONG, MPI_SUM,
                   window->handle);
    MPI_Get_accumulate(origin.address, count, MPI_LONG, result.address, count, MPI_LONG,
                       job.partner, 0, count, MPI_LONG, MPI_SUM, window->handle);
    MPI_Win_fence(0, window->handle);
    expect_longs(result.bytes, count, 2);
    expect_longs(window->bytes, count, 3);
    buffer_free(&origin);
    buffer_free(&result);
}

/* The window's first long is 3. One byte is too short for an atomic, so it goes by get and put. */
static void fetch_and_swap(const window_t *window)
{
    buffer_t buffer = buffer_make((layout_t){.is_on_device = true, .size = 7 * sizeof(long)}, 0);
    long *words = buffer.address;
    long *seen = memcpy(buffer.bytes, (long[]){10, 13, 77, 5, 0, 0, 0}, buffer.layout.size);
    MPI_Win_fence(0, window->handle);
    MPI_Fetch_and_op(&words[0], &words[4], MPI_LONG, job.partner, 0, MPI_SUM, window->handle);
    MPI_Compare_and_swap(&words[2], &words[1], &words[5], MPI_LONG, job.partner, 0, window->handle);
    MPI_Compare_and_swap(&words[3], &words[2], &words[6], MPI_BYTE, job.partner, 0, window->handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    expect(3 == seen[4] && 13 == seen[5] && 77 == seen[6], "the old values are %ld, %ld and %ld",
           seen[4], seen[5], seen[6]);
    expect_longs(window->bytes, 1, 5);
    buffer_free(&buffer);
}

TEST_CASE(device_accumulates)
{
    static const int counts[] = {1, 8, 100, MOST_LONGS};
    window_t window = window_open(FLAVOUR_CREATE, MOST_LONGS * sizeof(long), MPI_INFO_NULL);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        accumulate(&window, counts[i]);
    }
    fetch_and_swap(&window);
    window_close(&window);
}

typedef struct worker {
    pthread_t thread;
    const window_t *window;
    int index;
} worker_t;

static void *work(void *argument)
{
    const worker_t *worker = argument;
    device()->admit_thread();
    for (int round = 0; round < THREAD_ROUNDS; round++) {
        const layout_t layout = {.is_on_device = true, .size = THREAD_SHARE};
        const uint64_t serial = (uint64_t) (round * THREAD_COUNT + worker->index);
        put_and_get(worker->window, job.partner, (size_t) worker->index * THREAD_SHARE, layout,
                    serial);
        buffer_t out = buffer_make((layout_t){.is_on_device = 0 != round % 2, .size = layout.size},
                                   pattern_seed(job.rank, job.partner, serial, 0));
        buffer_t in = buffer_make(layout, 0);
        MPI_Sendrecv(BUFFER_ARGS(out), job.partner, worker->index, BUFFER_ARGS(in), job.partner,
                     worker->index, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        buffer_check(&in, pattern_seed(job.partner, job.rank, serial, 0));
        count_payload(job.partner, layout.size);
        buffer_free(&out);
        buffer_free(&in);
    }
    return NULL;
}

/* Together the threads want more staging buffers than there are. */
THREADED_TEST_CASE(device_threads)
{
    worker_t workers[THREAD_COUNT];
    warm_up();
    window_t window = window_open(FLAVOUR_CREATE, LARGEST, MPI_INFO_NULL);
    MPI_Win_lock(MPI_LOCK_SHARED, job.partner, 0, window.handle);
    for (int i = 0; i < THREAD_COUNT; i++) {
        workers[i] = (worker_t){.window = &window, .index = i};
        expect(0 == pthread_create(&workers[i].thread, NULL, work, &workers[i]), "no thread");
    }
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    MPI_Win_unlock(job.partner, window.handle);
    window_close(&window);
}

/* Each of the rest must end the job. */

TEST_CASE(device_window)
{
    MPI_Win window;
    device()->claim_rdma();
    MPI_Win_create(device()->memory, MIB, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
}

TEST_CASE(device_attach)
{
    MPI_Win window;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    device()->claim_rdma();
    MPI_Win_attach(window, device()->memory, MIB);
}

TEST_CASE(device_broken)
{
    window_t window = window_open(FLAVOUR_CREATE, MIB, MPI_INFO_NULL);
    device()->is_broken = true;
    MPI_Win_fence(0, window.handle);
    MPI_Get(device()->memory, MIB, MPI_BYTE, job.partner, 0, MIB, MPI_BYTE, window.handle);
    MPI_Win_fence(0, window.handle);
}
