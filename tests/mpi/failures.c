/* A rank is killed, under `mpirun --with-ft ulfm`. The survivors must be told, and then revoke,
 * shrink and go on. Each case must be its job's only one. The victim is the last rank, or the one
 * that the variable VICTIM names. */
#include "tests/mpi/failures.h"

#ifdef OMPI_HAVE_MPI_EXT_FTMPI
#    include <dlfcn.h>
#    include <pthread.h>
#    include <signal.h>
#    include <stdlib.h>
#    include <sys/mman.h>
#    include <unistd.h>

enum {
    TAG = 31,
    TRANSFERS = 6, /* each way, between the victim and each survivor */
    SEED = 77,
    THREADS = 3,
};

/* The serial numbers of the files by which ranks signal each other. */
enum {
    SENT,
    READY,
    STOPPED,
    BUSY,
};

int victim;

void choose_victim(void)
{
    const char *named = getenv("VICTIM");
    victim = NULL == named ? job.size - 1 : (int) strtol(named, NULL, 10);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

static void await_survivors(int serial)
{
    for (int rank = 0; rank < job.size; rank++) {
        expect(victim == rank || await_file(rank, serial), "rank %d never came", rank);
    }
}

static void stop_parent(void)
{
    kill(getppid(), SIGSTOP);
    await_stop(getppid());
}

/* The victim is stopped first, so that whatever the survivors start from here on stays unfinished.
 * A child kills it once each of them has called let_victim_die. */
void stop_victim(void)
{
    if (victim != job.rank) {
        leave_file(job.rank, READY);
        expect(await_file(victim, STOPPED), "the victim was never stopped");
        return;
    }
    await_survivors(READY);
    const pid_t rank = getpid();
    /* The strict device has this function, and tests/link/model/verbs.h gives the reason. */
    void (*run_alone)(void (*)(void)) = dlsym(RTLD_DEFAULT, "model_run_alone");
    if (0 == fork()) {
        if (NULL != run_alone) {
            run_alone(stop_parent);
        } else {
            stop_parent();
        }
        leave_file(victim, STOPPED);
        await_survivors(BUSY);
        kill(rank, SIGKILL);
        _exit(EXIT_SUCCESS);
    }
    for (;;) {
        pause();
    }
}

/* No survivor may hear of the death before all have started their work. */
void let_victim_die(void)
{
    leave_file(job.rank, BUSY);
}

void expect_failure(int error, const char *what)
{
    int class = MPI_SUCCESS;
    MPI_Error_class(error, &class);
    expect(MPIX_ERR_PROC_FAILED == class, "%s gave the error class %d", what, class);
}

/* Makes progress until every survivor has come here, so that a revocation cuts no check short. */
void meet_survivors(void)
{
    int flag = 1;
    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
}

static void exchange_in_ring(MPI_Comm comm, size_t size)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    const int to = (rank + 1) % (job.size - 1);
    const int from = (rank + job.size - 2) % (job.size - 1);
    message_t out = message_to(to + (to >= victim), 0, size);
    message_t in = message_from(from + (from >= victim), 0, size);
    MPI_Sendrecv(MESSAGE_BUFFER(out), to, TAG, MESSAGE_BUFFER(in), from, TAG, comm,
                 MPI_STATUS_IGNORE);
    message_verify(&in, NULL);
    message_free(&out);
}

static void count_in_window(MPI_Comm comm)
{
    static long count;
    const long one = 1;
    MPI_Win win;
    MPI_Win_create(&count, sizeof(count), sizeof(count), MPI_INFO_NULL, comm, &win);
    MPI_Win_fence(0, win);
    for (int rank = 0; rank < job.size - 1; rank++) {
        MPI_Accumulate(&one, 1, MPI_LONG, rank, 0, 1, MPI_LONG, MPI_SUM, win);
    }
    MPI_Win_fence(0, win);
    expect(job.size - 1 == count, "the survivors' window counted %ld", count);
    MPI_Win_free(&win);
}

MPI_Comm shrink_to_survivors(void)
{
    MPI_Comm comm;
    int size = 0;
    meet_survivors();
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    expect(MPI_SUCCESS == MPIX_Comm_shrink(MPI_COMM_WORLD, &comm), "cannot shrink");
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_size(comm, &size);
    expect(job.size - 1 == size, "%d ranks survived", size);
    return comm;
}

static void recover(bool with_window)
{
    MPI_Comm comm = shrink_to_survivors();
    exchange_in_ring(comm, 8);
    exchange_in_ring(comm, capped(4 * MIB));
    if (with_window) {
        count_in_window(comm);
    }
    MPI_Comm_free(&comm);
}

/* The pause may outlast rdmud's timeouts, which are then due before Open MPI hears of the death. */
TEST_CASE(killed_before_contact)
{
    MPI_Request request;
    choose_victim();
    stop_victim();
    MPI_Issend(&job.rank, 1, MPI_INT, victim, TAG, MPI_COMM_WORLD, &request);
    let_victim_die();
    stay_outside_mpi(job.pause);
    expect_failure(MPI_Wait(&request, MPI_STATUS_IGNORE), "a first send");
    expect_failure(MPI_Send(NULL, 0, MPI_BYTE, victim, TAG, MPI_COMM_WORLD), "a later send");
    recover(false);
}

/* Enough traffic with each survivor to earn a connection, where there can be one. */
void converse_with_victim(void)
{
    for (int rank = 0; rank < job.size; rank++) {
        for (int i = 0; i < 4 && (victim == rank) != (victim == job.rank); i++) {
            exchange_messages(rank, rank, TAG, (uint64_t) i, capped(MIB));
        }
    }
}

TEST_CASE(killed_while_idle)
{
    choose_victim();
    converse_with_victim();
    stop_victim();
    let_victim_die();
    expect_failure(MPI_Recv(NULL, 0, MPI_BYTE, victim, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                   "a receive");
    recover(false);
}

/* Pages of their own, so that any access after seal() is a crash. */
static void *map(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(MAP_FAILED != pages, "no memory for %zu bytes", size);
    return pages;
}

static void seal(void *pages, size_t size)
{
    expect(0 == mprotect(pages, size, PROT_NONE), "cannot protect a buffer");
}

/* Starts the receives from a rank and then the sends to it, each of `size` bytes. */
static void start_transfers(int rank, size_t size, void **buffers, MPI_Request *requests)
{
    for (int i = 0; i < 2 * TRANSFERS; i++) {
        buffers[i] = map(size);
        if (i < TRANSFERS) {
            MPI_Irecv(buffers[i], (int) size, MPI_BYTE, rank, TAG, MPI_COMM_WORLD, &requests[i]);
        } else {
            pattern_write(buffers[i], size, SEED);
            MPI_Isend(buffers[i], (int) size, MPI_BYTE, rank, TAG, MPI_COMM_WORLD, &requests[i]);
        }
    }
}

/* An adapter can still read from the stopped victim, so what comes from there may be complete. */
static void await_data_or_failure(MPI_Request *request, const void *buffer, size_t size)
{
    const int error = MPI_Wait(request, MPI_STATUS_IGNORE);
    if (MPI_SUCCESS == error) {
        pattern_check(buffer, size, SEED, "the victim's data");
    } else {
        expect_failure(error, "fetching the victim's data");
    }
}

/* The victim starts its sends and matches those of the survivors while they are outside MPI. They
 * take up both only after it has stopped, so every transfer has begun and no send can end. */
TEST_CASE(killed_in_transfer)
{
    const size_t size = capped(2 * MIB);
    void *buffers[2 * TRANSFERS];
    MPI_Request requests[2 * TRANSFERS];
    choose_victim();
    converse_with_victim();
    if (victim != job.rank) {
        start_transfers(victim, size, buffers, requests);
        leave_file(job.rank, SENT);
    } else {
        await_survivors(SENT);
        for (int step = 1; step < job.size; step++) {
            MPI_Probe((victim + step) % job.size, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        for (int step = 1; step < job.size; step++) {
            start_transfers((victim + step) % job.size, size, buffers, requests);
        }
    }
    stop_victim();
    for (int i = 0, found; i < 100; i++) {
        MPI_Iprobe(victim, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    let_victim_die();
    for (int i = 0; i < 2 * TRANSFERS; i++) {
        if (i < TRANSFERS) {
            await_data_or_failure(&requests[i], buffers[i], size);
        } else {
            expect_failure(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), "a send");
        }
        seal(buffers[i], size);
    }
    stay_outside_mpi(job.pause); /* for any retransmission to come due */
    recover(false);
}

static pthread_barrier_t sends_started;

static void exchange_with_neighbours(int tag)
{
    const int step = job.size - 1;
    const int next = (job.rank + 1) % job.size, previous = (job.rank + step) % job.size;
    const int to = victim == next ? (next + 1) % job.size : next;
    const int from = victim == previous ? (previous + step) % job.size : previous;
    for (int i = 0; i < 20; i++) {
        exchange_messages(to, from, tag, (uint64_t) i, 0 == i % 4 ? capped(256 * KIB) : 8);
    }
}

static void *outlive_victim(void *tag_pointer)
{
    const int tag = *(const int *) tag_pointer;
    const size_t size = capped(MIB);
    MPI_Request request;
    MPI_Issend(map(size), (int) size, MPI_BYTE, victim, tag, MPI_COMM_WORLD, &request);
    pthread_barrier_wait(&sends_started);
    exchange_with_neighbours(tag);
    expect_failure(MPI_Wait(&request, MPI_STATUS_IGNORE), "a thread's send");
    exchange_with_neighbours(tag);
    return NULL;
}

/* Whichever thread learns of the death, the others are busy with the survivors meanwhile. */
THREADED_TEST_CASE(killed_among_threads)
{
    pthread_t threads[THREADS];
    int tags[THREADS];
    choose_victim();
    converse_with_victim();
    stop_victim();
    pthread_barrier_init(&sends_started, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) {
        tags[i] = TAG + 1 + i;
        expect(0 == pthread_create(&threads[i], NULL, outlive_victim, &tags[i]), "no thread");
    }
    pthread_barrier_wait(&sends_started);
    let_victim_die();
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    recover(false);
}

MPI_Win open_epoch(size_t size)
{
    MPI_Win win;
    void *memory = map(size);
    pattern_write(memory, size, SEED);
    MPI_Win_create(memory, (MPI_Aint) size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int rank = 0; rank < job.size; rank++) {
        char byte;
        MPI_Get(&byte, 1, MPI_BYTE, rank, 0, 1, MPI_BYTE, win);
        expect(MPI_SUCCESS == MPI_Win_flush(rank, win), "a flush failed too early");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return win;
}

/* No access to the victim is under way, so osc/rdma can finish the epoch over any BTL. */
TEST_CASE(killed_in_quiet_epoch)
{
    choose_victim();
    MPI_Win win = open_epoch(KIB);
    stop_victim();
    let_victim_die();
    expect_failure(MPI_Recv(NULL, 0, MPI_BYTE, victim, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                   "a receive");
    MPI_Win_unlock_all(win);
    meet_survivors();
    MPI_Win_free(&win);
    recover(true);
}

TEST_CASE(killed_in_access)
{
    const int size = (int) capped(MIB);
    char *buffer = map(3 * (size_t) size);
    long old;
    const long one = 1;
    MPI_Request request;
    choose_victim();
    MPI_Win win = open_epoch(3 * (size_t) size);
    stop_victim();
    MPI_Put(buffer, size, MPI_BYTE, victim, size, size, MPI_BYTE, win);
    MPI_Get(buffer + size, size, MPI_BYTE, victim, 0, size, MPI_BYTE, win);
    MPI_Rget(buffer + size + size, size, MPI_BYTE, victim, 0, size, MPI_BYTE, win, &request);
    let_victim_die();
    MPI_Fetch_and_op(&one, &old, MPI_LONG, victim, size + size, MPI_SUM, win);
    await_data_or_failure(&request, buffer + size + size, (size_t) size);
    expect_failure(MPI_Win_flush(victim, win), "a flush");
    MPI_Rget_accumulate(&one, 1, MPI_LONG, &old, 1, MPI_LONG, victim, 0, 1, MPI_LONG, MPI_SUM, win,
                        &request);
    expect_failure(MPI_Wait(&request, MPI_STATUS_IGNORE), "a later accumulate");
    expect_failure(MPI_Win_unlock_all(win), "the end of the epoch");
    seal(buffer, 3 * (size_t) size);
    MPI_Win_lock(MPI_LOCK_SHARED, victim, 0, win);
    expect_failure(MPI_Win_unlock(victim, win), "a later epoch");
    meet_survivors();
    MPI_Win_free(&win);
    recover(true);
}
#endif
