/* Looking up the engine's rails, and keeping track of their use. */
#ifndef RDMUD_RAIL_H
#define RDMUD_RAIL_H

#include "core/state.h"

/* Returns NULL for a link that was never added. */
const rdmud_rail_t *rdmud_rail_of(const rdmud_engine_t *engine, const rdmud_link_t *link);

/* Lets the link check its device, unless it has just done so. Call this when packets go missing. */
void rdmud_rail_tend(rdmud_rail_t *rail, rdmud_time_t now);

/* Returns a time after which the link has lost nothing that it was given. */
static inline rdmud_time_t rdmud_rail_lossless_since(rdmud_rail_t *rail, rdmud_time_t now)
{
    if (!rail->link->is_reliable) {
        return RDMUD_NEVER;
    }
    if (rail->errors_seen != rail->link->errors) {
        rail->errors_seen = rail->link->errors;
        rail->lost_at = now;
    }
    return rail->lost_at;
}

/* See rdmud_engine_spares_link. */
static inline bool rdmud_rail_is_standby(const rdmud_rail_t *rail)
{
    return !rail->is_used && NULL == rail->rc && RDMUD_FABRIC_UDP == rail->link->address.fabric;
}

/* Records a send or an arrival. A rail that has been active lately is polled in every round. */
static inline void rdmud_rail_note_activity(rdmud_rail_t *rail, rdmud_time_t now)
{
    rail->active_at = now;
}

/* Packets are stamped before the link takes them, which for a train can take longer than the round
 * trip. The next poll shows how long. Beyond this limit, the program was doing something else. */
#define RDMUD_LONGEST_BATCH (200 * RDMUD_MICROSECOND)

static inline void rdmud_rail_note_batch(rdmud_rail_t *rail, rdmud_time_t now)
{
    rail->batch_at = now;
}

/* Records a poll of the link, after its `count` arrivals have been taken. */
static inline void rdmud_rail_note_poll(rdmud_rail_t *rail, int count, rdmud_time_t now)
{
    if (0 != rail->batch_at) {
        rail->batch_time = RDMUD_MIN(now - rail->batch_at, RDMUD_LONGEST_BATCH);
        rail->batch_at = 0;
    }
    if (count < RDMUD_MAX_POLL && !rail->link->may_hold_more) {
        rail->drained_at = now;
    }
}

/* Returns the longest that an arrival of the present poll can have waited in the link. */
static inline rdmud_time_t rdmud_rail_longest_wait(const rdmud_rail_t *rail, rdmud_time_t now)
{
    return now - RDMUD_MIN(rail->drained_at, now);
}

#endif
