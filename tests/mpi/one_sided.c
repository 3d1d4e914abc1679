/* Every rank reads and writes a slot of its own in every rank's window, itself included, with each
 * operation under each kind of synchronisation. */
#include "tests/mpi/window.h"

#include <stdlib.h>
#include <string.h>

enum {
    MARGIN = 13, /* untouched bytes on either side of a slot's data, which they also misalign */
    STRIDE = 3
};

typedef enum synchronisation {
    SYNC_FENCE,
    SYNC_POST_START,
    SYNC_LOCK,
    SYNC_FLUSH,
    SYNC_REQUESTS,
    SYNC_COUNT
} synchronisation_t;

/* In this order. Each but the first moves the slot from one pattern to the next. */
typedef enum operation {
    OPERATION_GET,
    OPERATION_PUT,
    OPERATION_ACCUMULATE,
    OPERATION_GET_ACCUMULATE,
    OPERATION_COUNT
} operation_t;

static const char *const operation_names[] = {"get", "put", "accumulate", "get-accumulate"};

typedef struct epoch {
    const window_t *window;
    synchronisation_t synchronisation;
    operation_t operation;
    size_t size;
    uint64_t before; /* the serial numbers of the slots' patterns */
    uint64_t after;
} epoch_t;

typedef struct access {
    unsigned char *out;
    unsigned char *in;
    MPI_Request request;
} access_t;

static size_t slot_offset(int origin, size_t size)
{
    return MARGIN + (size_t) origin * (size + MARGIN);
}

static uint64_t slot_seed(const epoch_t *epoch, int origin, int target, uint64_t serial)
{
    return pattern_seed(origin, target, serial, epoch->size);
}

/* A put carries the new pattern, and an accumulate its difference from the old. */
static access_t prepare(const epoch_t *epoch, int target)
{
    const int origin = epoch->window->rank;
    const access_t access = {allocate(epoch->size), allocate(epoch->size), MPI_REQUEST_NULL};
    pattern_write(access.out, epoch->size, slot_seed(epoch, origin, target, epoch->after));
    if (epoch->operation >= OPERATION_ACCUMULATE) {
        pattern_write(access.in, epoch->size, slot_seed(epoch, origin, target, epoch->before));
        for (size_t i = 0; i < epoch->size; i++) {
            access.out[i] ^= access.in[i];
        }
        memset(access.in, 0, epoch->size);
    }
    window_count_payload(epoch->window, target, epoch->size);
    return access;
}

static void start_access(const epoch_t *epoch, int target, access_t *access)
{
    const window_t *window = epoch->window;
    const MPI_Aint at = window->start[target] + (MPI_Aint) slot_offset(window->rank, epoch->size);
    const int count = (int) epoch->size;
#define IN access->in, count, MPI_BYTE
#define OUT access->out, count, MPI_BYTE
#define SLOT target, at, count, MPI_BYTE
#define START(plain, with_request, ...)                                \
    (SYNC_REQUESTS == epoch->synchronisation                           \
         ? with_request(__VA_ARGS__, window->handle, &access->request) \
         : plain(__VA_ARGS__, window->handle))
    if (OPERATION_GET == epoch->operation) {
        START(MPI_Get, MPI_Rget, IN, SLOT);
    } else if (OPERATION_PUT == epoch->operation) {
        START(MPI_Put, MPI_Rput, OUT, SLOT);
    } else if (OPERATION_ACCUMULATE == epoch->operation) {
        START(MPI_Accumulate, MPI_Raccumulate, OUT, SLOT, MPI_BXOR);
    } else {
        START(MPI_Get_accumulate, MPI_Rget_accumulate, OUT, IN, SLOT, MPI_BXOR);
    }
}

/* Runs as soon as MPI calls the access complete at its origin. */
static void finish_access(const epoch_t *epoch, int target, access_t *access)
{
    if (OPERATION_GET == epoch->operation || OPERATION_GET_ACCUMULATE == epoch->operation) {
        pattern_check(access->in, epoch->size,
                      slot_seed(epoch, epoch->window->rank, target, epoch->before),
                      operation_names[epoch->operation]);
    }
    explicit_bzero(access->out, epoch->size);
    free(access->out);
    free(access->in);
}

static void access_actively(const epoch_t *epoch, access_t *accesses)
{
    const window_t *window = epoch->window;
    if (SYNC_FENCE == epoch->synchronisation) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window->handle);
    } else {
        MPI_Group everyone;
        MPI_Comm_group(window->comm, &everyone);
        MPI_Win_post(everyone, 0, window->handle);
        MPI_Win_start(everyone, 0, window->handle);
        MPI_Group_free(&everyone);
    }
    for (int target = 0; target < window->size; target++) {
        start_access(epoch, target, &accesses[target]);
    }
    if (SYNC_FENCE == epoch->synchronisation) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    } else {
        MPI_Win_complete(window->handle);
        MPI_Win_wait(window->handle);
    }
    for (int target = 0; target < window->size; target++) {
        finish_access(epoch, target, &accesses[target]);
    }
}

static void access_under_locks(const epoch_t *epoch, access_t *accesses)
{
    const window_t *window = epoch->window;
    for (int i = 0; i < window->size; i++) {
        const int target = (window->rank + i) % window->size;
        MPI_Win_lock(0 == i % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window->handle);
        start_access(epoch, target, &accesses[target]);
        MPI_Win_unlock(target, window->handle);
        finish_access(epoch, target, &accesses[target]);
    }
}

static void access_under_lock_all(const epoch_t *epoch, access_t *accesses)
{
    const window_t *window = epoch->window;
    MPI_Win_lock_all(0, window->handle);
    for (int target = 0; target < window->size; target++) {
        start_access(epoch, target, &accesses[target]);
    }
    for (int target = 0; target < window->size; target++) {
        if (SYNC_REQUESTS == epoch->synchronisation) {
            MPI_Wait(&accesses[target].request, MPI_STATUS_IGNORE);
        } else {
            MPI_Win_flush(target, window->handle);
        }
        finish_access(epoch, target, &accesses[target]);
    }
    MPI_Win_unlock_all(window->handle);
}

static void fill_slots(const epoch_t *epoch)
{
    const window_t *window = epoch->window;
    window_begin_local(window);
    for (int origin = 0; origin <= window->size; origin++) {
        unsigned char *slot = window->bytes + slot_offset(origin, epoch->size);
        pattern_write(slot - MARGIN, MARGIN, epoch->size);
        if (origin < window->size) {
            pattern_write(slot, epoch->size, slot_seed(epoch, origin, window->rank, epoch->after));
        }
    }
    window_end_local(window);
}

static void check_slots(const epoch_t *epoch)
{
    const window_t *window = epoch->window;
    window_begin_local(window);
    for (int origin = 0; origin <= window->size; origin++) {
        const unsigned char *slot = window->bytes + slot_offset(origin, epoch->size);
        pattern_check(slot - MARGIN, MARGIN, epoch->size, "the margin of a slot");
        if (origin < window->size) {
            pattern_check(slot, epoch->size, slot_seed(epoch, origin, window->rank, epoch->after),
                          operation_names[epoch->operation]);
        }
    }
    window_end_local(window);
}

static void try_each_operation(const window_t *window, synchronisation_t synchronisation,
                               size_t size)
{
    static uint64_t serial;
    access_t *accesses = allocate((size_t) window->size * sizeof(access_t));
    epoch_t epoch = {window, synchronisation, .size = size, .after = ++serial};
    fill_slots(&epoch);
    for (epoch.operation = 0; epoch.operation < OPERATION_COUNT; epoch.operation++) {
        epoch.before = epoch.after;
        epoch.after = OPERATION_GET == epoch.operation ? serial : ++serial;
        for (int target = 0; target < window->size; target++) {
            accesses[target] = prepare(&epoch, target);
        }
        if (synchronisation <= SYNC_POST_START) {
            access_actively(&epoch, accesses);
        } else if (SYNC_LOCK == synchronisation) {
            access_under_locks(&epoch, accesses);
        } else {
            access_under_lock_all(&epoch, accesses);
        }
        check_slots(&epoch);
    }
    free(accesses);
}

/* A strided put or get becomes more small operations at once than any queue holds. */
static void try_strided(int count)
{
    MPI_Datatype strided;
    window_t window = window_open(FLAVOUR_CREATE, (size_t) count * STRIDE, MPI_INFO_NULL);
    unsigned char *out = allocate((size_t) count);
    unsigned char *in = allocate((size_t) count);
    MPI_Type_vector(count, 1, STRIDE, MPI_BYTE, &strided);
    MPI_Type_commit(&strided);
    pattern_write(out, (size_t) count, (uint64_t) job.rank);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job.partner, 0, window.handle);
    MPI_Put(out, count, MPI_BYTE, job.partner, window.start[job.partner], 1, strided,
            window.handle);
    MPI_Win_flush(job.partner, window.handle);
    MPI_Get(in, count, MPI_BYTE, job.partner, window.start[job.partner], 1, strided, window.handle);
    MPI_Win_unlock(job.partner, window.handle);
    pattern_check(in, (size_t) count, (uint64_t) job.rank, "a strided get");

    pattern_write(in, (size_t) count, (uint64_t) job.partner);
    window_begin_local(&window);
    for (int i = 0; i < count * STRIDE; i++) {
        expect(window.bytes[i] == (0 == i % STRIDE ? in[i / STRIDE] : 0),
               "byte %d is wrong after a strided put", i);
    }
    window_end_local(&window);
    MPI_Type_free(&strided);
    free(in);
    free(out);
    window_close(&window);
}

/* The first access to a dynamic window waits several times, and these messages arrive meanwhile. */
static void try_dynamic_among_messages(void)
{
    enum {
        MESSAGES = 4
    };
    const size_t size = capped(MIB);
    window_t window = window_open(FLAVOUR_DYNAMIC, slot_offset(job.size, 8), MPI_INFO_NULL);
    unsigned char *bytes = allocate(2 * MESSAGES * size);
    MPI_Request requests[2 * MESSAGES];
    uint64_t value = 0;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window.handle);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Irecv(bytes + i * size, (int) size, MPI_BYTE, job.partner, 0, MPI_COMM_WORLD,
                  &requests[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = MESSAGES; i < 2 * MESSAGES; i++) {
        pattern_write(bytes + i * size, size, (uint64_t) i);
        MPI_Isend(bytes + i * size, (int) size, MPI_BYTE, job.partner, 0, MPI_COMM_WORLD,
                  &requests[i]);
    }
    MPI_Get(&value, 8, MPI_BYTE, job.partner, window.start[job.partner], 8, MPI_BYTE,
            window.handle);
    MPI_Win_unlock_all(window.handle);
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        pattern_check(bytes + i * size, size, (uint64_t) (MESSAGES + i),
                      "a message beside a window");
    }
    free(bytes);
    window_close(&window);
}

/* At less than full effort, each pairing of flavour and synchronisation gets only one size. */
TEST_CASE(windows)
{
    const size_t sizes[SYNC_COUNT] = {1, capped(600 * KIB), 8, capped(70 * KIB + 3), capped(3001)};
    for (flavour_t flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        window_t window = window_open(flavour, slot_offset(job.size, sizes[1]), MPI_INFO_NULL);
        for (synchronisation_t each = 0; each < SYNC_COUNT; each++) {
            for (size_t i = 0; i < (job.effort < 100 ? 1 : COUNT_OF(sizes)); i++) {
                try_each_operation(&window, each, sizes[(flavour + each + i) % COUNT_OF(sizes)]);
            }
        }
        window_close(&window);
    }
    try_strided(scaled(10000));
    try_dynamic_among_messages();
}

/* For jobs that repeat their cases: each time, the next pairing of flavour and synchronisation. */
TEST_CASE(next_window)
{
    static unsigned turn;
    const size_t size = 0 == turn % 2 ? capped(70 * KIB + 3) : 8;
    window_t window = window_open(turn % FLAVOUR_COUNT, slot_offset(job.size, size), MPI_INFO_NULL);
    try_each_operation(&window, turn / FLAVOUR_COUNT % SYNC_COUNT, size);
    window_close(&window);
    turn++;
}
