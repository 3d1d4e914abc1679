#include "core/receive/incast.h"

#include "core/receive/assembly.h"

enum {
    REVIEWS_PER_TIMEOUT = 4,
    /* A peer with a connection needs no grant up to this length, which covers both components'
     * usual messages. Such peers are few, and refusing one would have its whole window resent. */
    CONNECTED_MESSAGE = 124 << 10,
};
/* Incast is reported for this long after the queue has emptied, since it is likely to fill
 * again. */
#define INCAST_MEMORY (20 * RDMUD_MILLISECOND)

static bool holds_grant(const rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_lane_t lane)
{
    const rdmud_buffer_t *buffer = flow->assemblies[lane];
    return NULL != buffer && &engine->incast.bytes == buffer->account;
}

static bool has_room(const rdmud_engine_t *engine)
{
    return engine->incast.bytes < engine->config.buffer_budget;
}

static void join_waiters(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                         uint32_t length)
{
    flow->incast.awaits_grant = true;
    flow->incast.waiter.lane = lane;
    flow->incast.waiter.length = length;
    RDMUD_QUEUE_PUSH(&engine->incast.waiters, &flow->incast.waiter);
    engine->incast.is_active = true;
    engine->counters.deferred_messages++;
}

bool rdmud_incast_request(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                          uint32_t length)
{
    rdmud_incast_t *incast = &engine->incast;
    if (flow->incast.awaits_grant) {
        return false;
    }
    if (length <= RDMUD_SMALL_MESSAGE && incast->small_bytes < engine->config.buffer_budget / 2) {
        return rdmud_assembly_open(engine, flow, lane, length, &incast->small_bytes);
    }
    if (NULL != flow->connection && length <= CONNECTED_MESSAGE) {
        return rdmud_assembly_open(engine, flow, lane, length, NULL);
    }
    /* A flow with a grant in its other lane must not wait. The lanes share one sequence, so it
     * could not finish that other message and would never give the grant up. */
    if ((NULL == incast->waiters.head && has_room(engine))
        || holds_grant(engine, flow, rdmud_other_lane(lane))) {
        return rdmud_assembly_open(engine, flow, lane, length, &incast->bytes);
    }
    join_waiters(engine, flow, lane, length);
    return false;
}

void rdmud_incast_announce(rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_header_t *header,
                           rdmud_time_t now)
{
    rdmud_incast_t *incast = &engine->incast;
    if (NULL != incast->waiters.head) {
        incast->waiter_seen_at = now;
    }
    incast->is_active = now - incast->waiter_seen_at < INCAST_MEMORY;
    header->flags |= incast->is_active ? RDMUD_FLAG_INCAST : 0;
    header->credit = flow->incast.awaits_grant ? 0 : header->credit;
}

/* A message that has begun to arrive keeps its buffer, outside the budget. A grant that was
 * never used lapses. */
static void revoke_grants(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        if (!holds_grant(engine, flow, lane)) {
            continue;
        }
        rdmud_buffer_t *buffer = flow->assemblies[lane];
        rdmud_assembly_uncharge(buffer);
        if (0 == buffer->filled) {
            rdmud_buffer_free(engine, rdmud_assembly_take(flow, lane));
            rdmud_flow_make_ready(engine, flow); /* it may be idle now */
        }
    }
}

/* A sender that is running retransmits within `max_timeout`, and one that has stopped must not
 * keep the others waiting. Silence is counted in reviews, which leaves out the time that this
 * process spent away from the engine. */
static void review_holders(rdmud_engine_t *engine, rdmud_time_t now)
{
    for (uint32_t i = 0; i < engine->timers.count; i++) {
        rdmud_flow_t *flow = rdmud_flow_at(engine, i);
        if (flow->peer->data_at >= engine->incast.reviewed_at) {
            flow->incast.silent_reviews = 0;
        } else if (++flow->incast.silent_reviews > REVIEWS_PER_TIMEOUT) {
            revoke_grants(engine, flow);
        }
    }
    engine->incast.reviewed_at = now;
}

static bool may_grant(const rdmud_engine_t *engine)
{
    return has_room(engine) && !rdmud_inbox_is_backed_up(engine);
}

rdmud_time_t rdmud_incast_due(const rdmud_engine_t *engine)
{
    if (has_room(engine)) {
        return may_grant(engine) ? 0 : RDMUD_NEVER;
    }
    return engine->incast.reviewed_at + engine->config.max_timeout / REVIEWS_PER_TIMEOUT;
}

void rdmud_incast_review(rdmud_engine_t *engine, rdmud_time_t now)
{
    if (!has_room(engine) && now >= rdmud_incast_due(engine)) {
        review_holders(engine, now);
    }
}

rdmud_flow_t *rdmud_incast_next(rdmud_engine_t *engine, bool *has_new_buffer)
{
    rdmud_incast_t *incast = &engine->incast;
    const rdmud_waiter_t *waiter = incast->waiters.head;
    if (NULL == waiter || !may_grant(engine)) {
        return NULL;
    }
    rdmud_flow_t *flow = RDMUD_CONTAINER_OF(waiter, rdmud_flow_t, incast.waiter);
    RDMUD_QUEUE_POP(&incast->waiters);
    flow->incast.awaits_grant = false;
    flow->incast.silent_reviews = 0;
    *has_new_buffer =
        NULL == flow->assemblies[waiter->lane]
        && rdmud_assembly_open(engine, flow, waiter->lane, waiter->length, &incast->bytes);
    return flow;
}
