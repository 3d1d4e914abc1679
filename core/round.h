/* For a user that counts its instructions: the steps of a round, inline. */
#ifndef RDMUD_ROUND_H
#define RDMUD_ROUND_H

#include "core/lone_receive.h"

enum {
    RDMUD_SHORT_POLLS = 16 /* one in so many goes on to the other rails, which so cannot starve */
};
#define RDMUD_QUIET_AFTER (20 * RDMUD_MILLISECOND)

/* The slow parts of the next two. */
void rdmud_round_receive(rdmud_engine_t *engine, rdmud_rail_t *rail, int count, rdmud_time_t now);
int rdmud_round_poll_rest(rdmud_engine_t *engine, const rdmud_rail_t *polled, bool every_link,
                          rdmud_time_t now);

static RDMUD_IN_LINE int rdmud_round_poll_rail(rdmud_engine_t *engine, rdmud_rail_t *rail,
                                               rdmud_time_t now)
{
    rail->polled_at = now;
    int count = rail->link->ops->poll(rail->link, engine->arrivals);
    if (0 != count) {
        rail->active_at = now;
        if (RDMUD_UNLIKELY(1 != count
                           || !rdmud_lone_receive(engine, rail, engine->arrivals[0], now))) {
            rdmud_round_receive(engine, rail, count, now);
        }
    }
    return count;
}

/* As rdmud_engine_poll without `every_link`. */
static RDMUD_IN_LINE int rdmud_round_poll(rdmud_engine_t *engine, rdmud_time_t now)
{
    rdmud_rail_t *rail = engine->busy_rail;
    if (RDMUD_UNLIKELY(NULL == rail || now - rail->active_at > RDMUD_QUIET_AFTER)) {
        return rdmud_round_poll_rest(engine, NULL, false, now);
    }
    int count = rdmud_round_poll_rail(engine, rail, now);
    if (0 != count && NULL != engine->lone && 0 != ++engine->short_polls % RDMUD_SHORT_POLLS) {
        return count;
    }
    return count + rdmud_round_poll_rest(engine, rail, false, now);
}

/* Whether rdmud_engine_next_event has one. */
static inline bool rdmud_round_has_events(const rdmud_engine_t *engine)
{
    return 0
           != ((uintptr_t) engine->sent.head | (uintptr_t) engine->finished.head
               | (uintptr_t) engine->lone | (uintptr_t) engine->shelf.head
               | (uintptr_t) engine->fresh.head);
}

/* Whether there may be work that no timer stands for. */
static inline bool rdmud_round_has_chores(const rdmud_engine_t *engine)
{
    return 0
               != ((uintptr_t) engine->ready.head | (uintptr_t) engine->stalled.head
                   | (uintptr_t) engine->control.head | engine->choking)
           || (NULL != engine->connections.head && rdmud_connections_have_work(engine));
}

/* As rdmud_engine_flush if that has nothing to send; else returns false. */
static inline bool rdmud_round_end_idly(rdmud_engine_t *engine, rdmud_time_t now)
{
    if (rdmud_timers_next_due(&engine->timers) <= now || rdmud_round_has_chores(engine)) {
        return false;
    }
    engine->flushes++;
    return true;
}

#endif
