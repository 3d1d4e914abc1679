#include "core/receive/incast.h"

#include "core/receive/inbox.h"

enum {
    REVIEWS_PER_TIMEOUT = 4
};
/* A line that has just emptied will likely form again. */
#define INCAST_MEMORY (20 * RDMUD_MILLISECOND)

static bool open_assembly(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                          uint32_t length, size_t *account)
{
    rdmud_buffer_t *buffer = rdmud_buffer_create(engine, flow->peer, RDMUD_BUFFER_MESSAGE, length);
    if (NULL == buffer) {
        return false;
    }
    buffer->account = account;
    *account += buffer->block_size;
    flow->assemblies[lane] = buffer;
    return true;
}

static bool holds_a_place(const rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_lane_t lane)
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
    flow->awaits_grant = true;
    flow->waiter.lane = lane;
    flow->waiter.length = length;
    RDMUD_QUEUE_PUSH(&engine->incast.waiters, &flow->waiter);
    engine->incast.is_active = true;
    engine->counters.deferred_messages++;
}

bool rdmud_incast_request(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                          uint32_t length)
{
    rdmud_incast_t *incast = &engine->incast;
    if (flow->awaits_grant) {
        return false;
    }
    if (length <= RDMUD_SMALL_MESSAGE && incast->small_bytes < engine->config.buffer_budget / 2) {
        return open_assembly(engine, flow, lane, length, &incast->small_bytes);
    }
    /* The lanes share a sequence, so a flow that waited with a place would never give it up. */
    if ((NULL == incast->waiters.head && has_room(engine))
        || holds_a_place(engine, flow, rdmud_other_lane(lane))) {
        return open_assembly(engine, flow, lane, length, &incast->bytes);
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
    header->credit = flow->awaits_grant ? 0 : header->credit;
}

/* What it has begun stays, outside the budget, and an unused invitation lapses. */
static void take_places_from(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        if (!holds_a_place(engine, flow, lane)) {
            continue;
        }
        rdmud_buffer_t *buffer = flow->assemblies[lane];
        rdmud_buffer_leave_account(buffer);
        if (0 == buffer->filled) {
            flow->assemblies[lane] = NULL;
            rdmud_buffer_free(engine, buffer);
            rdmud_flow_make_ready(engine, flow); /* it may be idle now */
        }
    }
}

/* A sender that runs repeats itself within `max_timeout`, and one that has stopped must not keep
 * the others waiting. Counting reviews leaves out the time that this process spent away. */
static void review_holders(rdmud_engine_t *engine, rdmud_time_t now)
{
    for (uint32_t i = 0; i < engine->timers.count; i++) {
        rdmud_flow_t *flow = rdmud_flow_at(engine, i);
        if (flow->peer->data_at >= engine->incast.reviewed_at) {
            flow->silent_reviews = 0;
        } else if (++flow->silent_reviews > REVIEWS_PER_TIMEOUT) {
            take_places_from(engine, flow);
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
    rdmud_flow_t *flow = RDMUD_CONTAINER_OF(waiter, rdmud_flow_t, waiter);
    RDMUD_QUEUE_POP(&incast->waiters);
    flow->awaits_grant = false;
    flow->silent_reviews = 0;
    *has_new_buffer = NULL == flow->assemblies[waiter->lane]
                      && open_assembly(engine, flow, waiter->lane, waiter->length, &incast->bytes);
    return flow;
}
