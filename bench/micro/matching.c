/* Tag matching with long queues. Each step queues `count` entries with consecutive tags, and
 * matches them from the last to the first, which is the worst order for a list. */
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>

#include "bench/micro/probes.h"
#include "bench/micro/support.h"

enum {
    FIRST_TAG = TAG_CONTROL + 1
};

typedef struct matching {
    int count;
    int source; /* that the receives name */
    int64_t *values;
    MPI_Request *requests;
} matching_t;

static void signal_peer(int peer)
{
    MPI_Send(NULL, 0, MPI_BYTE, peer, TAG_REPLY, MPI_COMM_WORLD);
}

static void await_peer(int peer)
{
    MPI_Recv(NULL, 0, MPI_BYTE, peer, TAG_REPLY, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void post_then_receive(void *context)
{
    const matching_t *run = context;
    for (int i = 0; i < run->count; i++) {
        MPI_Irecv(&run->values[i], 1, MPI_INT64_T, run->source, FIRST_TAG + i, MPI_COMM_WORLD,
                  &run->requests[i]);
    }
    signal_peer(1);
    for (int i = run->count - 1; i >= 0; i--) {
        MPI_Wait(&run->requests[i], MPI_STATUS_IGNORE);
    }
}

static void send_backwards(void *context)
{
    const matching_t *run = context;
    await_peer(0);
    for (int i = run->count - 1; i >= 0; i--) {
        MPI_Send(&run->values[i], 1, MPI_INT64_T, 0, FIRST_TAG + i, MPI_COMM_WORLD);
    }
}

/* The sender's signal follows its messages, so by then they have all arrived. */
static void receive_backwards(void *context)
{
    const matching_t *run = context;
    signal_peer(1);
    await_peer(1);
    for (int i = run->count - 1; i >= 0; i--) {
        MPI_Recv(&run->values[i], 1, MPI_INT64_T, run->source, FIRST_TAG + i, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }
}

/* Not with MPI_Send, which may wait for its receive. */
static void send_ahead(void *context)
{
    const matching_t *run = context;
    await_peer(0);
    for (int i = 0; i < run->count; i++) {
        MPI_Isend(&run->values[i], 1, MPI_INT64_T, 0, FIRST_TAG + i, MPI_COMM_WORLD,
                  &run->requests[i]);
    }
    signal_peer(0);
    MPI_Waitall(run->count, run->requests, MPI_STATUSES_IGNORE);
}

static void require_tags(int count)
{
    int *largest;
    int found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest, &found);
    if (!found || count - 1 > *largest - FIRST_TAG) {
        fail("this MPI has too few tags for %d entries", count);
    }
}

static void measure(const char *metric, bool unexpected, int source, int count, double seconds)
{
    require_tags(count);
    matching_t run = {
        .count = count,
        .source = source,
        .values = touched_buffer(count * sizeof(int64_t)),
        .requests = touched_buffer(count * sizeof(MPI_Request)),
    };
    void (*step)(void *) = unexpected ? receive_backwards : post_then_receive;
    if (!is_leader()) {
        step = unexpected ? send_ahead : send_backwards;
        for (int i = 0; i < count; i++) {
            run.values[i] = i;
        }
    }
    double per_step = time_steps(step, &run, seconds);
    for (int i = 0; i < count; i++) {
        if (i != run.values[i]) {
            fail("%s: receive %d got the wrong message", metric, i);
        }
    }
    print_figure(metric, count, 1e9 * per_step / count, "ns/msg");
    free(run.values);
    free(run.requests);
}

void probe_match_posted(int count, double seconds)
{
    measure("match-posted", false, 1, count, seconds);
}

void probe_match_posted_any(int count, double seconds)
{
    measure("match-posted-any", false, MPI_ANY_SOURCE, count, seconds);
}

void probe_match_unexpected(int count, double seconds)
{
    measure("match-unexpected", true, 1, count, seconds);
}

void probe_match_unexpected_any(int count, double seconds)
{
    measure("match-unexpected-any", true, MPI_ANY_SOURCE, count, seconds);
}
