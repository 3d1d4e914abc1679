/* Collectives at sizes that make Open MPI choose different algorithms. Only the all-to-all counts
 * as payload, since the algorithm decides who sends what in the others. */
#include "tests/mpi/cases.h"

#include <stdlib.h>

/* The word at `index` of what rank `owner` contributes. */
static uint32_t word_of(int owner, size_t index)
{
    return ((uint32_t) owner + 1) * 2654435761U + (uint32_t) index * 40503U;
}

static uint32_t *contribution(size_t count)
{
    uint32_t *words = allocate(count * sizeof(uint32_t));
    for (size_t i = 0; i < count; i++) {
        words[i] = word_of(job.rank, i);
    }
    return words;
}

static void verify_block(const char *operation, const uint32_t *words, size_t count, int owner,
                         size_t first)
{
    for (size_t i = 0; i < count; i++) {
        expect(word_of(owner, first + i) == words[i], "%s: word %zu of %zu from rank %d is wrong",
               operation, i, count, owner);
    }
}

static void try_broadcast(size_t count, int root)
{
    uint32_t *words = contribution(count);
    MPI_Bcast(words, (int) count, MPI_UINT32_T, root, MPI_COMM_WORLD);
    verify_block("broadcast", words, count, root, 0);
    free(words);
}

/* Reduces over the ranks whose number has this rank's remainder by `stride`. */
static void try_reduction(size_t count, int stride)
{
    MPI_Comm group;
    MPI_Request request;
    uint32_t *words = contribution(count);
    MPI_Comm_split(MPI_COMM_WORLD, job.rank % stride, 0, &group);
    MPI_Allreduce(MPI_IN_PLACE, words, (int) count, MPI_UINT32_T, MPI_BXOR, group);
    uint32_t *again = contribution(count);
    MPI_Iallreduce(MPI_IN_PLACE, again, (int) count, MPI_UINT32_T, MPI_BXOR, group, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    for (size_t i = 0; i < count; i++) {
        uint32_t sum = 0;
        for (int owner = job.rank % stride; owner < job.size; owner += stride) {
            sum ^= word_of(owner, i);
        }
        expect(sum == words[i] && sum == again[i], "reduction: word %zu of %zu is wrong", i, count);
    }
    MPI_Comm_free(&group);
    free(again);
    free(words);
}

static void try_gather_and_scatter(size_t count, int root)
{
    uint32_t *own = contribution(count);
    uint32_t *all = allocate((size_t) job.size * count * sizeof(uint32_t));
    uint32_t *returned = allocate(count * sizeof(uint32_t));

    MPI_Allgather(own, (int) count, MPI_UINT32_T, all, (int) count, MPI_UINT32_T, MPI_COMM_WORLD);
    for (int owner = 0; owner < job.size; owner++) {
        verify_block("allgather", all + (size_t) owner * count, count, owner, 0);
    }
    MPI_Scatter(all, (int) count, MPI_UINT32_T, returned, (int) count, MPI_UINT32_T, root,
                MPI_COMM_WORLD);
    verify_block("scatter", returned, count, job.rank, 0);
    free(returned);
    free(all);
    free(own);
}

static void try_all_to_all(size_t count)
{
    uint32_t *out = contribution((size_t) job.size * count);
    uint32_t *in = allocate((size_t) job.size * count * sizeof(uint32_t));

    MPI_Alltoall(out, (int) count, MPI_UINT32_T, in, (int) count, MPI_UINT32_T, MPI_COMM_WORLD);
    for (int peer = 0; peer < job.size; peer++) {
        verify_block("alltoall", in + (size_t) peer * count, count, peer,
                     (size_t) job.rank * count);
        if (peer != job.rank) {
            count_payload(peer, count * sizeof(uint32_t));
        }
    }
    free(in);
    free(out);
}

TEST_CASE(collectives)
{
    const size_t sizes[] = {4, 400, 12 * KIB, 300 * KIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const size_t count = capped(sizes[i]) / sizeof(uint32_t);
        const int root = (int) i % job.size;
        try_broadcast(count, root);
        try_reduction(count, 1);
        try_reduction(count, 2);
        try_gather_and_scatter(count, root);
        try_all_to_all(count);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}
