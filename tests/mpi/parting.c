/* A spawned job finalizes at an awkward moment, and its parent goes on. Each case runs in both. */
#include "tests/mpi/cases.h"

enum {
    TAG = 13,
    BACKLOG = 3000, /* messages */
};

/* Returns the communicator with the other job. */
static MPI_Comm meet(char *name, bool *is_parent)
{
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    *is_parent = MPI_COMM_NULL == parents;
    return *is_parent ? spawn_case(name, job.size - 1) : parents;
}

static void pass_to_parent(MPI_Comm comm, bool is_parent, uint64_t serial, size_t size)
{
    if (is_parent) {
        MPI_Status status;
        message_t in = message_from(job.rank, serial, size);
        MPI_Recv(MESSAGE_BUFFER(in), in.peer, TAG, comm, &status);
        message_verify(&in, &status);
    } else {
        message_t out = message_to(job.rank, serial, size);
        MPI_Send(MESSAGE_BUFFER(out), out.peer, TAG, comm);
        message_free(&out);
    }
}

/* Freeing a communicator, unlike disconnecting it, does not wait for the other job. */
static void part(MPI_Comm *other_job, bool is_parent)
{
    MPI_Comm_free(other_job);
    for (int i = 0; is_parent && i < 4; i++) {
        outlast_visitor();
    }
}

/* The main context has drained long before the one that carries the backlog. */
TEST_CASE(part_with_backlog)
{
    bool is_parent;
    MPI_Comm other_job = meet("part-with-backlog", &is_parent);
    MPI_Comm copies[2];
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(other_job, &copies[i]);
        MPI_Barrier(copies[i]);
    }
    for (uint64_t serial = 0; 0 == job.rank && serial < BACKLOG; serial++) {
        pass_to_parent(copies[1], is_parent, serial, 1000);
    }
    MPI_Comm_free(&copies[0]);
    MPI_Comm_free(&copies[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    part(&other_job, is_parent);
}

/* Under the MTL, a window gives the process an endpoint of the BTL as well. */
TEST_CASE(part_after_window)
{
    bool is_parent;
    MPI_Comm other_job = meet("part-after-window", &is_parent);
    MPI_Comm both;
    MPI_Win window;
    int rank;
    int word = -1;
    MPI_Intercomm_merge(other_job, !is_parent, &both);
    MPI_Comm_rank(both, &rank);
    const int opposite = (rank + job.size) % (2 * job.size);
    MPI_Win_create(&word, sizeof(word), sizeof(word), MPI_INFO_NULL, both, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, opposite, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    expect(opposite == word, "the window holds %d, not %d", word, opposite);
    MPI_Win_free(&window);
    MPI_Comm_free(&both);
    part(&other_job, is_parent);
    expect(!is_parent || mapped_rings() <= (size_t) job.size, "%zu rings are still mapped",
           mapped_rings());
}

/* The parent first sees a message when its sender has left. If the message is beyond the MTL's
 * budget, that sender is then told to wait. */
TEST_CASE(part_before_receipt)
{
    bool is_parent;
    MPI_Comm other_job = meet("part-before-receipt", &is_parent);
    MPI_Barrier(other_job);
    stay_outside_mpi(is_parent ? 2 : 0.2);
    if (is_parent) {
        MPI_Probe(job.rank, TAG, other_job, MPI_STATUS_IGNORE);
    }
    pass_to_parent(other_job, is_parent, 0, 8000);
    part(&other_job, is_parent);
}
