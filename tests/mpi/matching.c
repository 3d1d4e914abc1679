/* Which receive gets which message: wildcards, large tags, probes and cancellation. */
#include "tests/mpi/cases.h"

#include <limits.h>
#include <stdlib.h>

enum {
    TAG = 8,
    DEAL = 60, /* messages, and receives, in one round */
    UNMATCHED = -1
};

/* Pairs of them are equal in their low 16, 24 or 30 bits. */
static const int tags[] = {0, 1, 65537, (1 << 24) + 1, (1 << 30) - 1, INT_MAX};

typedef struct deal {
    uint64_t first_serial;
    int sent_tag[DEAL];
    int wanted_source[DEAL];
    int wanted_tag[DEAL];
    int message_of[DEAL]; /* each receive, or UNMATCHED */
    bool is_taken[DEAL];  /* each message */
} deal_t;

static size_t size_of(int index)
{
    const size_t sizes[] = {8, 0, 100, 16, 3000, 8, 8, 40, 24, 1, 100 * KIB};
    return capped(sizes[(size_t) index % COUNT_OF(sizes)]);
}

/* Both partners draw the same. Each receive in turn takes the oldest message that it accepts, which
 * is also the outcome when the receives wait for the messages. */
static deal_t draw_deal(int round)
{
    deal_t deal = {.first_serial = (uint64_t) round * DEAL};
    unsigned seed = (unsigned) round;
    for (int i = 0; i < DEAL; i++) {
        deal.sent_tag[i] = tags[(size_t) rand_r(&seed) % COUNT_OF(tags)];
    }
    for (int i = 0; i < DEAL; i++) {
        const int tag = tags[(size_t) rand_r(&seed) % COUNT_OF(tags)];
        deal.wanted_tag[i] = 0 == rand_r(&seed) % 4 ? MPI_ANY_TAG : tag;
        deal.wanted_source[i] = 0 == rand_r(&seed) % 3 ? MPI_ANY_SOURCE : job.partner;
        deal.message_of[i] = UNMATCHED;
        for (int m = 0; m < DEAL && UNMATCHED == deal.message_of[i]; m++) {
            if (!deal.is_taken[m]
                && (MPI_ANY_TAG == deal.wanted_tag[i] || tag == deal.sent_tag[m])) {
                deal.is_taken[m] = true;
                deal.message_of[i] = m;
            }
        }
    }
    return deal;
}

static message_t room_for(const deal_t *deal, int index)
{
    return UNMATCHED == index
               ? message_from(job.partner, 0, 8)
               : message_from(job.partner, deal->first_serial + (uint64_t) index, size_of(index));
}

/* Cancels the receive. Returns true if that worked, and else fills the status. */
static bool cancel(MPI_Request *request, const message_t *message, MPI_Status *status)
{
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, status);
    MPI_Test_cancelled(status, &cancelled);
    if (cancelled) {
        message_expect_untouched(message, 0);
    }
    return cancelled;
}

static void finish_receives(const deal_t *deal, message_t *in, MPI_Request *receives)
{
    MPI_Status status;
    for (int i = 0; i < DEAL; i++) {
        if (UNMATCHED == deal->message_of[i]) {
            expect(cancel(&receives[i], &in[i], &status), "receive %d took a message", i);
            message_free(&in[i]);
            continue;
        }
        MPI_Wait(&receives[i], &status);
        expect(deal->sent_tag[deal->message_of[i]] == status.MPI_TAG, "receive %d got the tag %d",
               i, status.MPI_TAG);
        message_verify(&in[i], &status);
    }
    for (int m = 0; m < DEAL; m++) {
        if (!deal->is_taken[m]) {
            receive_message(job.partner, MPI_ANY_TAG, deal->first_serial + (uint64_t) m,
                            size_of(m));
        }
    }
}

/* The barrier's own messages, whose tags are negative, pass the waiting wildcards. */
static void play_deal(const deal_t *deal, int posted_first, int sent_first)
{
    message_t in[DEAL];
    message_t out[DEAL];
    MPI_Request receives[DEAL];
    MPI_Request sends[DEAL];
    for (int half = 0; half < 2; half++) {
        for (int i = half ? posted_first : 0; i < (half ? DEAL : posted_first); i++) {
            in[i] = room_for(deal, deal->message_of[i]);
            MPI_Irecv(MESSAGE_BUFFER(in[i]), deal->wanted_source[i], deal->wanted_tag[i],
                      MPI_COMM_WORLD, &receives[i]);
        }
        for (int i = half ? sent_first : 0; i < (half ? DEAL : sent_first); i++) {
            out[i] = message_to(job.partner, deal->first_serial + (uint64_t) i, size_of(i));
            MPI_Isend(MESSAGE_ARGS(out[i], deal->sent_tag[i]), &sends[i]);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    finish_receives(deal, in, receives);
    MPI_Waitall(DEAL, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < DEAL; i++) {
        message_free(&out[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

TEST_CASE(matching)
{
    int *largest_tag;
    int found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest_tag, &found);
    expect(found && INT_MAX == *largest_tag, "tags do not reach %d", INT_MAX);

    for (int round = 0; round < 3 * scaled(20); round++) {
        const deal_t deal = draw_deal(round);
        const int posted_first = round % 3 * DEAL / 2;
        play_deal(&deal, posted_first, DEAL - posted_first);
    }
}

static void expect_envelope(const MPI_Status *status, const message_t *message, int tag)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    expect(message->peer == status->MPI_SOURCE && tag == status->MPI_TAG
               && message->size == (size_t) count,
           "a probe for %zu bytes with the tag %d found %d with the tag %d, from rank %d",
           message->size, tag, count, status->MPI_TAG, status->MPI_SOURCE);
}

/* Of three messages the first two have one tag. Matched probes hide them, until they are received
 * in the opposite order. The loops make progress through nothing but the probe. */
static void probe_three(message_t in[3])
{
    MPI_Message handles[2];
    MPI_Request request;
    MPI_Status status;
    int found = 0;
    while (!found) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
    }
    expect_envelope(&status, &in[0], TAG);
    MPI_Mprobe(job.partner, MPI_ANY_TAG, MPI_COMM_WORLD, &handles[0], &status);
    expect_envelope(&status, &in[0], TAG);
    for (found = 0; !found;) {
        MPI_Improbe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &found, &handles[1], &status);
    }
    expect_envelope(&status, &in[1], TAG);
    MPI_Probe(job.partner, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    expect_envelope(&status, &in[2], TAG + 1);
    MPI_Iprobe(job.partner, TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    expect(!found, "a probe found a message that was already matched");

    MPI_Recv(MESSAGE_ARGS(in[2], MPI_ANY_TAG), &status);
    message_verify(&in[2], &status);
    MPI_Imrecv(MESSAGE_BUFFER(in[1]), &handles[1], &request);
    MPI_Wait(&request, &status);
    message_verify(&in[1], &status);
    MPI_Mrecv(MESSAGE_BUFFER(in[0]), &handles[0], &status);
    message_verify(&in[0], &status);
    expect(MPI_MESSAGE_NULL == handles[0] && MPI_MESSAGE_NULL == handles[1], "a handle lives on");
}

TEST_CASE(probes)
{
    for (int first = 0; first < 33; first += 3) {
        message_t in[3];
        message_t out[3];
        MPI_Request sends[3];
        for (int i = 0; i < 3; i++) {
            in[i] = message_from(job.partner, (uint64_t) (first + i), size_of(first + i));
            out[i] = message_to(job.partner, (uint64_t) (first + i), size_of(first + i));
            MPI_Isend(MESSAGE_ARGS(out[i], TAG + i / 2), &sends[i]);
        }
        probe_three(in);
        MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 3; i++) {
            message_free(&out[i]);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

/* The message comes sooner or later than the cancellation. If it were both delivered and kept, or
 * neither, the next receive would get the wrong one. */
static void race_cancel(MPI_Request *receive, message_t *room, int round)
{
    MPI_Request send;
    MPI_Status status;
    int complete = 0;
    message_t out = message_to(job.partner, (uint64_t) round, room->size);
    message_reuse(room, (uint64_t) round);

    MPI_Start(receive);
    MPI_Isend(MESSAGE_ARGS(out, TAG), &send);
    for (int polls = round % 8 * (round % 8); polls > 0 && !complete; polls--) {
        MPI_Request_get_status(*receive, &complete, MPI_STATUS_IGNORE);
    }
    if (cancel(receive, room, &status)) {
        expect(!complete, "a complete receive was cancelled");
        receive_message(job.partner, TAG, (uint64_t) round, room->size);
        message_expect_untouched(room, 0);
    } else {
        pattern_check(room->bytes, room->size, room->seed, "a receive that was not cancelled");
    }
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    message_free(&out);
}

/* One persistent receive serves many rounds, so it is restarted after either outcome. */
TEST_CASE(cancel)
{
    const size_t sizes[] = {8, 3000, capped(100 * KIB)};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        MPI_Request receive;
        message_t room = message_from(job.partner, 0, sizes[i]);
        MPI_Recv_init(MESSAGE_BUFFER(room), 1 == i ? MPI_ANY_SOURCE : job.partner, TAG,
                      MPI_COMM_WORLD, &receive);
        for (int round = 0; round < 8 * scaled(20); round++) {
            race_cancel(&receive, &room, round);
        }
        MPI_Request_free(&receive);
        message_free(&room);
    }
}
