/* The last rank is killed while the GPU's copies for it are queued. See tests/mpi/failures.c. */
#include "tests/device/buffer.h"
#include "tests/device/exhaustion.h"
#include "tests/mpi/failures.h"

#ifdef OMPI_HAVE_MPI_EXT_FTMPI
enum {
    SIZE = 3 << 20, /* more than the staging chunks hold, so that some of it waits */
    TAG = 5,
    SIGNAL_TAG,
};

/* Open MPI calls this chain when it learns of a failure. rdmud is in it already. */
typedef void on_failure_t(MPI_Comm comm, int rank, bool is_remote);
extern on_failure_t *ompi_rank_failure_cbfunc;
static on_failure_t *next_in_chain;

static void release_copies(MPI_Comm comm, int rank, bool is_remote)
{
    device()->allowed_copies = SIZE_MAX;
    next_in_chain(comm, rank, is_remote);
}

static void hold_copies_until_failure(void)
{
    device()->allowed_copies = 0;
    next_in_chain = ompi_rank_failure_cbfunc;
    ompi_rank_failure_cbfunc = release_copies;
}

/* The victim's own buffers are on the host. */
static buffer_t start_transfer(int rank, bool is_send, MPI_Request *request)
{
    buffer_t buffer = buffer_make((layout_t){.is_on_device = victim != job.rank, .size = SIZE}, 0);
    if (is_send) {
        MPI_Isend(BUFFER_ARGS(buffer), rank, TAG, MPI_COMM_WORLD, request);
    } else {
        MPI_Irecv(BUFFER_ARGS(buffer), rank, TAG, MPI_COMM_WORLD, request);
    }
    return buffer;
}

static void serve_survivors(bool survivors_send)
{
    for (int rank = 0; rank < victim; rank++) {
        MPI_Request request;
        start_transfer(rank, !survivors_send, &request);
    }
    for (int rank = 0; rank < victim; rank++) {
        MPI_Recv(NULL, 0, MPI_BYTE, rank, SIGNAL_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    stop_victim();
}

static void await_queued_copies(MPI_Request *request)
{
    for (int is_done = 0; device()->unfinished_copies < 2;) {
        MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        expect(!is_done, "the transfer was not staged");
    }
    MPI_Send(NULL, 0, MPI_BYTE, victim, SIGNAL_TAG, MPI_COMM_WORLD);
}

/* The put's buffer is freed with the message's, before the put has failed. No real program may do
 * that, but it shows that the rest of the put starts no copy. */
static void lose_transfer(bool survivors_send)
{
    choose_victim();
    converse_with_victim();
    MPI_Win window = open_epoch(SIZE);
    if (victim == job.rank) {
        serve_survivors(survivors_send);
    }
    MPI_Request request;
    buffer_t put = buffer_make((layout_t){.is_on_device = true, .size = SIZE}, 0);
    hold_copies_until_failure();
    buffer_t message = start_transfer(victim, survivors_send, &request);
    await_queued_copies(&request);
    stop_victim();
    MPI_Put(BUFFER_ARGS(put), victim, 0, SIZE, MPI_BYTE, window);
    let_victim_die();
    expect_failure(MPI_Wait(&request, MPI_STATUS_IGNORE), "a staged message");
    device()->freed_size = (size_t) ((unsigned char *) message.address + SIZE - device()->memory);
    expect_failure(MPI_Win_unlock_all(window), "a staged put");
    meet_survivors();
    MPI_Win_free(&window);

    MPI_Comm comm = shrink_to_survivors();
    exhaust_staging(comm);
    MPI_Comm_free(&comm);
}

TEST_CASE(killed_in_device_send)
{
    lose_transfer(true);
}

/* A receive is staged only if ob1 fetches it, so this needs an adapter. */
TEST_CASE(killed_in_device_receive)
{
    lose_transfer(false);
}
#endif
