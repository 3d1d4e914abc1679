/* Words that all ranks update at once, their owner too, and a target that is not in MPI. */
#include "tests/mpi/window.h"

#include <stdlib.h>

typedef struct words {
    int64_t tickets; /* by fetch-and-op */
    int64_t sum;     /* by accumulate */
    int64_t swapped; /* by compare-and-swap */
    int64_t locked;  /* by get and put, under an exclusive lock */
    int32_t narrow;  /* by fetch-and-op, downwards, so that a wide one would borrow */
    int32_t neighbour;
} words_t;

#define WORD(window, owner, field) \
    (owner), (window)->start[owner] + (MPI_Aint) offsetof(words_t, field)

static const int64_t large_step = 0x100000001;

static void increment_by_swapping(const window_t *window, int owner)
{
    int64_t guess = 0;
    for (;;) {
        const int64_t next = guess + 1;
        int64_t found;
        MPI_Compare_and_swap(&next, &guess, &found, MPI_INT64_T, WORD(window, owner, swapped),
                             window->handle);
        MPI_Win_flush(owner, window->handle);
        if (found == guess) {
            return;
        }
        guess = found;
    }
}

/* Returns the ticket that it drew. */
static int64_t update_each_word(const window_t *window, int owner)
{
    const int64_t one = 1;
    const int32_t minus_one = -1;
    int64_t ticket;
    int64_t locked;
    int32_t narrow;
    MPI_Win_lock(MPI_LOCK_SHARED, owner, 0, window->handle);
    MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, WORD(window, owner, tickets), MPI_SUM,
                     window->handle);
    MPI_Accumulate(&large_step, 1, MPI_INT64_T, WORD(window, owner, sum), 1, MPI_INT64_T, MPI_SUM,
                   window->handle);
    MPI_Fetch_and_op(&minus_one, &narrow, MPI_INT32_T, WORD(window, owner, narrow), MPI_SUM,
                     window->handle);
    increment_by_swapping(window, owner);
    MPI_Win_unlock(owner, window->handle);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, owner, 0, window->handle);
    MPI_Get(&locked, 1, MPI_INT64_T, WORD(window, owner, locked), 1, MPI_INT64_T, window->handle);
    MPI_Win_flush(owner, window->handle);
    locked++;
    MPI_Put(&locked, 1, MPI_INT64_T, WORD(window, owner, locked), 1, MPI_INT64_T, window->handle);
    MPI_Win_unlock(owner, window->handle);
    window_count_payload(window, owner, sizeof(locked));
    return ticket;
}

static void check_words(const window_t *window, int64_t updates)
{
    window_begin_local(window);
    const words_t *words = (const words_t *) window->bytes;
    expect(updates == words->tickets && updates * large_step == words->sum
               && updates == words->swapped && updates == words->locked && -updates == words->narrow
               && 0 == words->neighbour,
           "%lld updates of flavour %d left %lld, %#llx, %lld, %lld, %d and %d",
           (long long) updates, window->flavour, (long long) words->tickets, (long long) words->sum,
           (long long) words->swapped, (long long) words->locked, words->narrow, words->neighbour);
    window_end_local(window);
}

static void contend_in(const window_t *window, int owner)
{
    const int rounds = scaled(100);
    const int total = rounds * job.size;
    int *draws = allocate((size_t) total * sizeof(int));
    for (int round = 0; round < rounds; round++) {
        const int64_t ticket = update_each_word(window, owner);
        expect(ticket >= 0 && ticket < total, "drew the ticket %lld", (long long) ticket);
        draws[ticket]++;
    }
    check_words(window, owner == job.rank ? total : 0);
    MPI_Allreduce(MPI_IN_PLACE, draws, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int ticket = 0; ticket < total; ticket++) {
        expect(1 == draws[ticket], "ticket %d was drawn %d times", ticket, draws[ticket]);
    }
    free(draws);
}

static void contend(flavour_t flavour, MPI_Info info, int owner)
{
    window_t window = window_open(flavour, sizeof(words_t), info);
    contend_in(&window, owner);
    window_close(&window);
}

/* With this hint Open MPI may leave out the target's lock, and rely on the transport's atomics. */
static MPI_Info single_word_hint(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    return info;
}

TEST_CASE(atomics)
{
    MPI_Info hint = single_word_hint();
    for (flavour_t flavour = 0; flavour < FLAVOUR_SHARED; flavour++) {
        contend(flavour, MPI_INFO_NULL, (int) flavour % job.size);
        contend(flavour, hint, job.size - 1);
    }
    MPI_Info_free(&hint);
}

static int close_at_finalize(MPI_Comm self, int key, void *window, void *unused)
{
    (void) self;
    (void) unused;
    window_close(window);
    return MPI_Comm_free_keyval(&key);
}

/* For jobs that repeat their cases, in one window: over any transport, osc/rdma never gives back
 * the 32 KiB that it takes for each window with such operations. */
TEST_CASE(lasting_atomics)
{
    static window_t window;
    static int turn;
    if (0 == turn) {
        int key;
        MPI_Info hint = single_word_hint();
        window = window_open(FLAVOUR_CREATE, sizeof(words_t), hint);
        MPI_Info_free(&hint);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_at_finalize, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, &window);
    }
    window_begin_local(&window);
    *(words_t *) window.bytes = (words_t){0};
    window_end_local(&window);
    contend_in(&window, turn++ % job.size);
}

static void write_and_read_back(const window_t *window, size_t size)
{
    const MPI_Aint at = window->start[job.partner] + (MPI_Aint) sizeof(words_t);
    unsigned char *out = allocate(size);
    unsigned char *in = allocate(size);
    pattern_write(out, size, window->flavour);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job.partner, 0, window->handle);
    MPI_Put(out, (int) size, MPI_BYTE, job.partner, at, (int) size, MPI_BYTE, window->handle);
    MPI_Win_flush(job.partner, window->handle);
    MPI_Get(in, (int) size, MPI_BYTE, job.partner, at, (int) size, MPI_BYTE, window->handle);
    MPI_Win_unlock(job.partner, window->handle);
    window_count_payload(window, job.partner, size);
    pattern_check(in, size, window->flavour, "a get from a computing target");
    free(in);
    free(out);
}

/* The targets call no MPI until their origins have finished. */
TEST_CASE(passive_target)
{
    const size_t size = capped(300 * KIB);
    const int rounds = scaled(40);
    for (flavour_t flavour = 0; flavour < FLAVOUR_SHARED; flavour++) {
        window_t window = window_open(flavour, sizeof(words_t) + size, MPI_INFO_NULL);
        if (job.leads) {
            expect(await_file(job.partner, flavour), "the target never left MPI");
            stay_outside_mpi(0.02); /* until no timer is left to wake the target's helper */
            for (int round = 0; round < rounds; round++) {
                expect(round == update_each_word(&window, job.partner), "a ticket is out of turn");
            }
            write_and_read_back(&window, size);
            leave_file(job.rank, flavour);
        } else {
            leave_file(job.rank, flavour);
            expect(await_file(job.partner, flavour), "a computing target served nothing");
        }
        check_words(&window, job.leads ? 0 : rounds);
        window_close(&window);
    }
}
