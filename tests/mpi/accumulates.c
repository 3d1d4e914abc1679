/* The parts of osc/rdma's accumulate that rdmud steers it around. */
#include "tests/mpi/window.h"

#include <stdio.h>

enum {
    MOST_ELEMENTS = 40, /* osc/rdma changes its method above 32 */
    CELLS = 3 * MOST_ELEMENTS,
    FIRST_VALUE = 100,
    UNTOUCHED = -1,
    SPINNING = 100,
    TURNS = 10,
    MOST_WAIT = 500, /* turns of another rank, for each of those */
};

/* Runs of `run` ints, each followed by a gap of one. */
typedef struct layout {
    int run;
    bool is_derived;
} layout_t;

static int place_of(layout_t layout, int index)
{
    return index + index / layout.run;
}

/* Returns how many of the type make up `count` ints. */
static int make_type(layout_t layout, int count, MPI_Datatype *type)
{
    *type = MPI_INT;
    if (!layout.is_derived) {
        return count;
    }
    int places[MOST_ELEMENTS];
    for (int i = 0; i < count; i++) {
        places[i] = place_of(layout, i);
    }
    MPI_Type_create_indexed_block(count, 1, places, MPI_INT, type);
    MPI_Type_commit(type);
    return 1;
}

static void free_type(MPI_Datatype *type)
{
    if (MPI_INT != *type) {
        MPI_Type_free(type);
    }
}

/* `cells` follows what the partner's window must hold. */
static void fetch_and_add(const window_t *window, int *cells, int count, layout_t result,
                          layout_t target, MPI_Op op)
{
    int steps[CELLS], old[CELLS], wanted[CELLS];
    for (int i = 0; i < CELLS; i++) {
        steps[i] = 1 + i;
        old[i] = wanted[i] = UNTOUCHED;
    }
    for (int i = 0; i < count; i++) {
        wanted[place_of(result, i)] = cells[place_of(target, i)];
        cells[place_of(target, i)] += MPI_SUM == op ? steps[i] : 0;
    }
    MPI_Datatype result_type, target_type;
    const int results = make_type(result, count, &result_type);
    const int targets = make_type(target, count, &target_type);
    MPI_Get_accumulate(steps, count, MPI_INT, old, results, result_type, job.partner,
                       window->start[job.partner], targets, target_type, op, window->handle);
    MPI_Win_flush(job.partner, window->handle);
    window_count_payload(window, job.partner, MPI_SUM == op ? sizeof(int) : 0);
    free_type(&result_type);
    free_type(&target_type);
    for (int i = 0; i < CELLS; i++) {
        expect(wanted[i] == old[i],
               "of %d ints in runs of %d from runs of %d, place %d is %d, not %d", count,
               result.run, target.run, i, old[i], wanted[i]);
    }
}

TEST_CASE(get_accumulate)
{
    const layout_t plain = {CELLS, false}, whole = {CELLS, true}, ones = {1, true},
                   fives = {5, true};
    const layout_t pairs[][2] = {{whole, plain}, {ones, plain}, {plain, fives}, {fives, ones}};
    window_t window = window_open(FLAVOUR_CREATE, CELLS * sizeof(int), MPI_INFO_NULL);
    int cells[CELLS];
    window_begin_local(&window);
    for (int i = 0; i < CELLS; i++) {
        ((int *) window.bytes)[i] = cells[i] = FIRST_VALUE + i;
    }
    window_end_local(&window);
    if (job.leads) {
        MPI_Win_lock(MPI_LOCK_SHARED, job.partner, 0, window.handle);
        for (int count = 1; count <= MOST_ELEMENTS; count++) {
            for (size_t i = 0; i < COUNT_OF(pairs); i++) {
                fetch_and_add(&window, cells, count, pairs[i][0], pairs[i][1], MPI_SUM);
                fetch_and_add(&window, cells, count, pairs[i][0], pairs[i][1], MPI_NO_OP);
            }
        }
        MPI_Win_unlock(job.partner, window.handle);
    }
    window_close(&window);
}

static void add_by_swapping(const window_t *window)
{
    int64_t guess;
    int64_t found = 0;
    do {
        guess = found;
        const int64_t next = guess + 1;
        MPI_Compare_and_swap(&next, &guess, &found, MPI_INT64_T, 0, window->start[0],
                             window->handle);
        MPI_Win_flush(0, window->handle);
    } while (found != guess);
}

static int64_t add_by_fetching(const window_t *window)
{
    const int64_t one = 1;
    int64_t found;
    MPI_Fetch_and_op(&one, &found, MPI_INT64_T, 0, window->start[0], MPI_SUM, window->handle);
    MPI_Win_flush(0, window->handle);
    window_count_payload(window, 0, sizeof(one));
    return found;
}

/* Queue locks mix these two calls on one word. It needs four ranks, of which the two on the other
 * host than rank 0 take turns at each call. */
static void swap_beside_fetch(MPI_Info info)
{
    const int rounds = scaled(300);
    window_t window = window_open(FLAVOUR_CREATE, sizeof(int64_t), info);
    if (!job.leads) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.handle);
        for (int i = 0; i < rounds; i++) {
            if (0 == (i + job.rank) % 2) {
                add_by_swapping(&window);
            } else {
                add_by_fetching(&window);
            }
        }
        MPI_Win_unlock(0, window.handle);
    }
    window_begin_local(&window);
    const long long sum = *(const int64_t *) window.bytes;
    expect(sum == (0 == job.rank ? rounds * job.size / 2 : 0), "the updates add up to %lld", sum);
    window_end_local(&window);
    window_close(&window);
}

TEST_CASE(swap_beside_fetch)
{
    MPI_Info hint;
    MPI_Info_create(&hint);
    MPI_Info_set(hint, "acc_single_intrinsic", "true");
    swap_beside_fetch(MPI_INFO_NULL);
    swap_beside_fetch(hint);
    MPI_Info_free(&hint);
}

/* Prints osc_rdma_network_max_amo as it is after MPI_Init. */
TEST_CASE(atomic_limit)
{
    int provided, index, count;
    unsigned long limit = 0;
    MPI_T_cvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    expect(MPI_SUCCESS == MPI_T_cvar_get_index("osc_rdma_network_max_amo", &index)
               && MPI_SUCCESS == MPI_T_cvar_handle_alloc(index, NULL, &handle, &count)
               && MPI_SUCCESS == MPI_T_cvar_read(handle, &limit),
           "cannot read the variable");
    fprintf(stderr, "cases: network_max_amo=%lu\n", limit);
    MPI_T_cvar_handle_free(&handle);
    MPI_T_finalize();
}

/* Ends the job once this rank has served far more atomics than any one access needs. */
static void watch_for_spinning(void)
{
    int provided, index, count;
    unsigned long long atomics = 0;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    expect(MPI_SUCCESS
                   == MPI_T_pvar_get_index("btl_rdmud_atomics", MPI_T_PVAR_CLASS_COUNTER, &index)
               && MPI_SUCCESS == MPI_T_pvar_session_create(&session)
               && MPI_SUCCESS == MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count),
           "cannot read the counter");
    while (atomics < SPINNING) {
        stay_outside_mpi(0.01);
        MPI_T_pvar_read(session, handle, &atomics);
    }
    expect(false, "osc/rdma spins on its own lock");
}

/* For a job without the workaround for dynamic windows, on a release that needs it. */
TEST_CASE(dynamic_deadlock)
{
    window_t window = window_open(FLAVOUR_DYNAMIC, sizeof(int64_t), MPI_INFO_NULL);
    if (job.leads) {
        watch_for_spinning();
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.handle);
        add_by_fetching(&window);
        expect(false, "the access has finished");
    }
    window_close(&window);
}

/* One window, and one access to it. */
TEST_CASE(one_window)
{
    window_t window = window_open(FLAVOUR_CREATE, sizeof(int64_t), MPI_INFO_NULL);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.handle);
    add_by_fetching(&window);
    MPI_Win_unlock(0, window.handle);
    window_close(&window);
}

/* The last rank adds to a word without pause, until it finds that the one before it has had its few
 * turns at the target's lock. On one core, the target sees their requests in a fixed rhythm. It
 * needs four ranks. */
TEST_CASE(busy_lock)
{
    window_t window = window_open(FLAVOUR_CREATE, sizeof(int64_t), MPI_INFO_NULL);
    move_to_core(0);
    MPI_Win_lock_all(0, window.handle);
    if (job.size - 1 == job.rank) {
        int64_t own = 0;
        for (; add_by_fetching(&window) - own < TURNS; own++) {
            expect(own < TURNS * MOST_WAIT, "a waiter starved for %lld turns", (long long) own);
            if (0 == own) {
                leave_file(job.rank, 0);
            }
        }
        fprintf(stderr, "cases: busy_turns=%lld\n", (long long) own);
    } else if (job.size - 2 == job.rank) {
        expect(await_file(job.size - 1, 0), "the busy rank did not begin");
        for (int i = 0; i < TURNS; i++) {
            add_by_fetching(&window);
            stay_outside_mpi(0.001); /* so that it has to win the lock back */
        }
    }
    MPI_Win_unlock_all(window.handle);
    window_close(&window);
}
