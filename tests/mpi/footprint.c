/* How much memory rdmud holds. These cases need memory_watch.so, and print what they find. */
#include "tests/mpi/cases.h"
#include "tests/mpi/memory_watch.h"

#include <glob.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TAG = 20,
    CYCLE = 8, /* the MTL allocates for so many peers at once */
    BURST = 400,
};

static memory_use_t memory_use(void)
{
    expect(NULL != memory_watch_read, "preload memory_watch.so");
    return memory_watch_read();
}

static size_t count_files(const char *pattern)
{
    glob_t found;
    expect(0 == glob(pattern, GLOB_NOSORT, NULL, &found), "nothing matches %s", pattern);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static size_t resident_bytes(void)
{
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    expect(NULL != file && 1 == fscanf(file, "%*u %zu", &pages), "cannot read /proc/self/statm");
    fclose(file);
    return pages * (size_t) getpagesize();
}

static size_t count_mappings(const char *containing)
{
    size_t count = 0;
    char line[PATH_MAX + 128];
    FILE *file = fopen("/proc/self/maps", "r");
    expect(NULL != file, "cannot read /proc/self/maps");
    while (NULL != fgets(line, sizeof(line), file)) {
        count += NULL != strstr(line, containing);
    }
    fclose(file);
    return count;
}

size_t rdmud_bytes(void)
{
    return memory_use().bytes;
}

size_t mapped_rings(void)
{
    return count_mappings("memfd:rdmud");
}

void print_resources(int round)
{
    malloc_trim(0); /* or the resident size would show what glibc chose to keep */
    const struct mallinfo2 heap = mallinfo2();
    fprintf(stderr,
            "cases: resources rank=%d round=%d rdmud_bytes=%zu heap_bytes=%zu resident_bytes=%zu "
            "mappings=%zu descriptors=%zu threads=%zu\n",
            job.rank, round, memory_use().bytes, heap.uordblks + heap.hblkhd, resident_bytes(),
            count_mappings(""), count_files("/proc/self/fd/*"), count_files("/proc/self/task/*"));
}

/* Makes progress for longer than an ack may wait, and a flow may linger after it. */
static void settle(void)
{
    for (int i = 0; i < 4; i++) {
        int found;
        stay_outside_mpi(0.001);
        MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
}

static void contact(int peer)
{
    send_message(peer, TAG, 0, 8);
    leave_file(peer, 0);
    receive_message(peer, TAG, 0, 8);
    settle();
}

/* Meets these ranks one by one, and returns the bytes that each adds. The shared free lists and
 * tables grow too, now and then and as timing has it, so each place in the cycle counts with the
 * least that it ever added. */
static long cost_of_meeting(int first, int end)
{
    long least[CYCLE] = {0};
    for (int i = 0; i < end - first; i++) {
        const size_t before = memory_use().bytes;
        contact(first + i);
        const long added = (long) (memory_use().bytes - before);
        least[i % CYCLE] = i < CYCLE || added < least[i % CYCLE] ? added : least[i % CYCLE];
    }
    long sum = 0;
    for (int i = 0; i < CYCLE; i++) {
        sum += least[i];
    }
    return sum / CYCLE;
}

/* Must run first. Rank 0 prints what it holds before any traffic, and what an exchange with one
 * more rank leaves behind. Open MPI may have added those of its own host already. */
TEST_CASE(idle_peers)
{
    if (0 != job.rank) {
        expect(await_file(job.rank, 0), "rank 0 did not call");
        receive_message(0, TAG, 0, 8);
        send_message(0, TAG, 0, 8);
        expect(await_file(0, 0), "rank 0 did not finish");
        return;
    }
    fprintf(stderr, "cases: start_bytes=%zu\n", memory_use().bytes);
    const long near = cost_of_meeting(1, job.size / 2);
    const long far = cost_of_meeting(job.size / 2, job.size);
    fprintf(stderr, "cases: contact_bytes=%ld\n", (near + far) / 2);
    leave_file(0, 0);
}

/* Every rank but 0 has so many messages under way at once to rank 0, which has posted its receives
 * and then stays away. Unmatched messages would be the program's memory more than rdmud's. */
static void converge(int count, size_t size)
{
    const bool receives = 0 == job.rank;
    const int total = receives ? count * (job.size - 1) : count;
    message_t *messages = allocate((size_t) total * sizeof(message_t));
    MPI_Request *requests = allocate((size_t) total * sizeof(MPI_Request));
    for (int i = 0; receives && i < total; i++) {
        messages[i] = message_from(1 + i / count, (uint64_t) (i % count), size);
        MPI_Irecv(MESSAGE_ARGS(messages[i], TAG), &requests[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; !receives && i < total; i++) {
        messages[i] = message_to(0, (uint64_t) i, size);
        MPI_Isend(MESSAGE_ARGS(messages[i], TAG), &requests[i]);
    }
    stay_outside_mpi(job.pause / 5);
    MPI_Waitall(total, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < total; i++) {
        if (receives) {
            message_verify(&messages[i], NULL);
        } else {
            message_free(&messages[i]);
        }
    }
    free(requests);
    free(messages);
}

TEST_CASE(incast)
{
    converge(scaled(BURST), 2000);
    converge(scaled(BURST / 50), 60 * KIB);
    converge(1, capped(MIB));
}

/* Rank 0 has a message with a gap under way to every other rank at once, and stays away until
 * they have all asked for the data. */
TEST_CASE(packed_scatter)
{
    const int half = 256 * KIB;
    if (0 != job.rank) {
        MPI_Request request;
        message_t message = message_from(0, 0, 2 * (size_t) half);
        MPI_Irecv(MESSAGE_ARGS(message, TAG), &request);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        message_verify(&message, NULL);
        return;
    }
    MPI_Datatype halves;
    MPI_Type_vector(2, half, half + 1, MPI_BYTE, &halves);
    MPI_Type_commit(&halves);
    const size_t extent = 2 * (size_t) half + 1;
    unsigned char *bytes = allocate((size_t) job.size * extent);
    for (int peer = 1; peer < job.size; peer++) {
        message_t message = message_to(peer, 0, 2 * (size_t) half);
        memcpy(bytes + peer * extent, message.bytes, half);
        memcpy(bytes + peer * extent + half + 1, message.bytes + half, half);
        message_free(&message);
    }
    MPI_Request *requests = allocate((size_t) job.size * sizeof(MPI_Request));
    MPI_Barrier(MPI_COMM_WORLD);
    for (int peer = 1; peer < job.size; peer++) {
        MPI_Isend(bytes + peer * extent, 1, halves, peer, TAG, MPI_COMM_WORLD, &requests[peer]);
    }
    stay_outside_mpi(job.pause / 2);
    MPI_Waitall(job.size - 1, requests + 1, MPI_STATUSES_IGNORE);
    MPI_Type_free(&halves);
    free(requests);
    free(bytes);
}

/* Prints the most that any rank has held since the last such case. */
TEST_CASE(peak_memory)
{
    unsigned long own = memory_use().peak_bytes;
    unsigned long most = 0;
    MPI_Reduce(&own, &most, 1, MPI_UNSIGNED_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
    if (0 == job.rank) {
        fprintf(stderr, "cases: peak_bytes=%lu\n", most);
    }
}
