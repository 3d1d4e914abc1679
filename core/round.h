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

/* Polls one link into the engine's `arrivals`, and returns their number. */
static inline int rdmud_round_poll_link(rdmud_engine_t *engine, rdmud_rail_t *rail,
                                        rdmud_time_t now)
{
    rail->polled_at = now;
    int count = rail->link->ops->poll(rail->link, engine->arrivals);
    if (0 != count) {
        rdmud_rail_note_activity(rail, now);
    }
    return count;
}

/* The same as rdmud_engine_poll without `every_link`. */
static RDMUD_IN_LINE int rdmud_round_poll(rdmud_engine_t *engine, rdmud_time_t now)
{
    rdmud_rail_t *rail = engine->busy_rail;
    if (RDMUD_UNLIKELY(NULL == rail || now - rail->active_at > RDMUD_QUIET_AFTER)) {
        return rdmud_round_poll_rest(engine, NULL, false, now);
    }
    int count = rdmud_round_poll_link(engine, rail, now);
    if (1 == count
        && (NULL == rail->rc
                ? rdmud_fast_receive(engine, engine->arrivals[0], RDMUD_PACKET_WHOLE, now)
                : rdmud_fast_receive_connected(engine, engine->arrivals[0]))) {
        if (now < engine->others_due) {
            return 1;
        }
    } else if (0 != count) {
        rdmud_receive(engine, rail, count, now);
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

/* Whether a flush may have work even though no timer has expired. */
static inline bool rdmud_round_has_chores(const rdmud_engine_t *engine)
{
    return 0
               != ((uintptr_t) engine->ready.head | (uintptr_t) engine->stalled.head
                   | (uintptr_t) engine->control.head | (uintptr_t) engine->incast.waiters.head
                   | engine->choking)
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

#endif
