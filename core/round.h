/* One round of progress: poll the links, hand out events, then flush. The common steps are
 * inline, so that a component pays for no call. */
#ifndef RDMUD_ROUND_H
#define RDMUD_ROUND_H

#include "core/rc/lifecycle.h"
#include "core/receive/receive.h"

#define RDMUD_QUIET_AFTER (20 * RDMUD_MILLISECOND)

/* Polls every rail that is due, except `polled`, and then acts on control messages and on the
 * events of connections. */
int rdmud_round_poll_rest(rdmud_engine_t *engine, const rdmud_rail_t *polled, bool every_link,
                          rdmud_time_t now);

enum {
    RDMUD_TIMELESS_ROUNDS = 16 /* one round in this many looks at the timers and the other links */
};

/* The next three are the steps of rdmud_engine_poll without `every_link`. The first two need no
 * time. */

/* Polls the busiest link into the engine's `arrivals`, and returns their number. */
static RDMUD_IN_LINE int rdmud_round_begin(rdmud_engine_t *engine)
{
    const rdmud_rail_t *rail = engine->busy_rail;
    return RDMUD_UNLIKELY(NULL == rail) ? 0 : rail->link->ops->poll(rail->link, engine->arrivals);
}

/* Whether the busiest link is one of connections. */
static inline bool rdmud_round_is_connected(const rdmud_engine_t *engine)
{
    return NULL != engine->busy_rail && NULL != engine->busy_rail->rc;
}

/* Takes a single message from a connection, which ends the poll. Otherwise it returns false. */
static RDMUD_IN_LINE bool rdmud_round_take_timeless(rdmud_engine_t *engine, int count)
{
    return 1 == count && NULL != engine->busy_rail->rc
           && 0 != ++engine->single_polls % RDMUD_TIMELESS_ROUNDS
           && rdmud_fast_receive_connected(engine, engine->arrivals[0]);
}

/* Takes those `count` arrivals, polls the other links, and returns the result of the poll. */
static RDMUD_IN_LINE int rdmud_round_go_on(rdmud_engine_t *engine, int count, rdmud_time_t now)
{
    rdmud_rail_t *rail = engine->busy_rail;
    if (0 != count) {
        rdmud_rail_note_activity(rail, now);
        if (1 != count || NULL != rail->rc
            || !rdmud_fast_receive(engine, engine->arrivals[0], RDMUD_PACKET_WHOLE, now)) {
            rdmud_receive(engine, rail, count, now);
            rdmud_rail_note_poll(rail, count, now);
        } else if (now < engine->others_due) {
            return 1;
        }
    } else if (NULL != rail) {
        rdmud_rail_note_poll(rail, 0, now);
        if (now - rail->active_at > RDMUD_QUIET_AFTER) {
            engine->busy_rail = NULL;
        }
    }
    return count + rdmud_round_poll_rest(engine, rail, false, now);
}

/* Whether rdmud_engine_next_event would return an event. */
static inline bool rdmud_round_has_events(const rdmud_engine_t *engine)
{
    return 0
           != ((uintptr_t) engine->finished_sends.head | (uintptr_t) engine->finished_rmas.head
               | (uintptr_t) engine->fast_message | (uintptr_t) engine->shelf.head
               | (uintptr_t) engine->fresh.head);
}

static inline bool rdmud_round_has_queued_work(const rdmud_engine_t *engine)
{
    return 0
           != ((uintptr_t) engine->ready.head | (uintptr_t) engine->stalled.head
               | (uintptr_t) engine->control.head | (uintptr_t) engine->incast.waiters.head
               | engine->choking);
}

/* Whether a flush may have work even though no timer has expired. */
static inline bool rdmud_round_has_chores(const rdmud_engine_t *engine)
{
    return rdmud_round_has_queued_work(engine)
           || (NULL != engine->connections.head && rdmud_connections_have_work(engine));
}

/* Stands in for rdmud_engine_flush if that would have nothing to do. Otherwise it returns false,
 * and the caller must flush. */
static inline bool rdmud_round_end_idly(rdmud_engine_t *engine, rdmud_time_t now)
{
    if (rdmud_timers_next_due(&engine->timers) <= now || rdmud_round_has_chores(engine)) {
        return false;
    }
    engine->flushes++;
    return true;
}

/* The same after rdmud_round_take_timeless. Timers, and the events of connections, wait for the
 * next round that knows the time. */
static inline bool rdmud_round_end_timeless(rdmud_engine_t *engine)
{
    if (rdmud_round_has_queued_work(engine)) {
        return false;
    }
    engine->flushes++;
    return true;
}

#endif
