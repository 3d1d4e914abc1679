/* For a user that counts its instructions: whether the later steps of a round have work. */
#ifndef RDMUD_ROUND_H
#define RDMUD_ROUND_H

#include "core/connection.h"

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
