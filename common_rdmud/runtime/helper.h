/* The helper thread keeps the protocol going while the program is outside MPI. It calls nothing in
 * Open MPI, so the BTL's messages wait in the engine until the program returns. For the MTL's, see
 * assist.h.
 *
 * While the program is polling, it keeps putting off the helper's alarm, so the helper sleeps. If
 * the alarm rings, the helper gives the program half a progress_interval to poll again. When that
 * passes, or nothing is pending, the helper takes over: it sleeps until a packet arrives or the
 * engine's deadline comes. If that deadline is far off, the helper is dormant and must be told of
 * new work. A link that cannot wake the helper is polled once in each progress_interval.
 *
 * While the helper watches closely, it takes over as soon as RDMUD_SHORT_PAUSE has passed, and
 * stays in charge until the program has polled a few times in a row. That costs a polling program
 * a system call in most such pauses, and a computing one an interruption. The helper watches
 * for a few intervals after peers have accessed a window, if the program has also been away.
 *
 * Except for starting and stopping, the caller of these functions holds the context's lock. */
#ifndef RDMUD_HELPER_H
#define RDMUD_HELPER_H

#include "common_rdmud/runtime/context.h"

#define RDMUD_SHORT_PAUSE RDMUD_LONGEST_HOLD

enum {
    RDMUD_HELPER_MUST_FLUSH = -1
};

/* Returns 0 or an errno value. */
int rdmud_helper_start(rdmud_context_t *context);

/* Does nothing if it is not running. */
void rdmud_helper_stop(rdmud_context_t *context);

/* Makes the helper take over after one interval, unless the program polls first. */
void rdmud_helper_wake(rdmud_context_t *context);

/* The out-of-line part of rdmud_helper_note_hold. */
void rdmud_helper_cover_hold(rdmud_context_t *context, rdmud_time_t since, rdmud_time_t now);

/* Tells that messages have been held back `since` a time at most half a short pause ago. Unless the
 * program polls, the helper sends them within a short pause of that time. */
static inline void rdmud_helper_note_hold(rdmud_context_t *context, rdmud_time_t since,
                                          rdmud_time_t now)
{
    rdmud_helper_t *helper = &context->helper;
    atomic_store_explicit(&helper->polls_left, RDMUD_HELPER_MUST_FLUSH, memory_order_relaxed);
    if (RDMUD_UNLIKELY(since != helper->held_since
                       || atomic_load(&helper->alarm_at) < now + RDMUD_SHORT_PAUSE / 4)) {
        rdmud_helper_cover_hold(context, since, now);
    }
}

/* Runs one round of progress but delivers no events, which wait for a later round. Returns the
 * number of arrivals. */
int rdmud_progress_without_delivery(rdmud_context_t *context);

/* Tells that the program is polling, and puts off the alarm if that is near. `now` must come from
 * a fresh reading of the clock. */
void rdmud_helper_put_off(rdmud_context_t *context, rdmud_time_t now);

/* Calls rdmud_helper_put_off once in several polls, so that most of them need no clock. The count
 * is not an atomic decrement; if that overwrites the helper's 0, the helper only looks again. */
static RDMUD_IN_LINE void rdmud_helper_note_poll(rdmud_context_t *context)
{
    int left = atomic_load_explicit(&context->helper.polls_left, memory_order_relaxed) - 1;
    if (RDMUD_UNLIKELY(left <= 0)) {
        rdmud_helper_put_off(context, rdmud_now());
    } else {
        atomic_store_explicit(&context->helper.polls_left, left, memory_order_relaxed);
    }
}

/* Makes sure that the alarm rings within one interval, even if it had been put off further. */
static inline void rdmud_helper_expect_work(rdmud_context_t *context)
{
    if (RDMUD_UNLIKELY(RDMUD_PACE_DOZING == context->helper.pace)) {
        rdmud_helper_wake(context);
    }
    context->helper.pace = RDMUD_PACE_BUSY;
}

#endif
