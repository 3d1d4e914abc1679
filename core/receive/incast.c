#include "core/receive/incast.h"

#include "core/receive/inbox.h"

enum {
    REVIEWS_PER_TIMEOUT = 4
};
/* A line that has just emptied will likely form again. */
#define CROWD_MEMORY (20 * RDMUD_MILLISECOND)

static bool open_assembly(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                          uint32_t length, size_t *account)
{
    rdmud_parcel_t *parcel = rdmud_parcel_create(engine, flow->peer, RDMUD_PARCEL_MESSAGE, length);
    if (NULL == parcel) {
        return false;
    }
    parcel->account = account;
    *account += parcel->block_size;
    flow->assemblies[lane] = parcel;
    return true;
}

static bool holds_a_place(const rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_lane_t lane)
{
    const rdmud_parcel_t *parcel = flow->assemblies[lane];
    return NULL != parcel && &engine->admission.bytes == parcel->account;
}

static bool has_room(const rdmud_engine_t *engine)
{
    return engine->admission.bytes < engine->config.buffer_budget;
}

static void join_line(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                      uint32_t length)
{
    flow->is_in_line = true;
    flow->ticket.lane = lane;
    flow->ticket.length = length;
    RDMUD_QUEUE_PUSH(&engine->admission.line, &flow->ticket);
    engine->admission.is_crowded = true;
    engine->counters.deferred_messages++;
}

bool rdmud_admission_request(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                             uint32_t length)
{
    rdmud_admission_t *admission = &engine->admission;
    if (flow->is_in_line) {
        return false;
    }
    if (length <= RDMUD_SMALL_MESSAGE
        && admission->small_bytes < engine->config.buffer_budget / 2) {
        return open_assembly(engine, flow, lane, length, &admission->small_bytes);
    }
    /* The lanes share a sequence, so a flow that waited with a place would never give it up. */
    if ((NULL == admission->line.head && has_room(engine))
        || holds_a_place(engine, flow, rdmud_other_lane(lane))) {
        return open_assembly(engine, flow, lane, length, &admission->bytes);
    }
    join_line(engine, flow, lane, length);
    return false;
}

void rdmud_admission_announce(rdmud_engine_t *engine, const rdmud_flow_t *flow,
                              rdmud_header_t *header, rdmud_time_t now)
{
    rdmud_admission_t *admission = &engine->admission;
    if (NULL != admission->line.head) {
        admission->line_seen_at = now;
    }
    admission->is_crowded = now - admission->line_seen_at < CROWD_MEMORY;
    header->flags |= admission->is_crowded ? RDMUD_FLAG_CROWDED : 0;
    header->credit = flow->is_in_line ? 0 : header->credit;
}

/* What it has begun stays, outside the budget, and an unused invitation lapses. */
static void take_places_from(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        if (!holds_a_place(engine, flow, lane)) {
            continue;
        }
        rdmud_parcel_t *parcel = flow->assemblies[lane];
        rdmud_parcel_leave_account(parcel);
        if (0 == parcel->filled) {
            flow->assemblies[lane] = NULL;
            rdmud_parcel_free(engine, parcel);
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
        if (flow->peer->data_at >= engine->admission.reviewed_at) {
            flow->silent_reviews = 0;
        } else if (++flow->silent_reviews > REVIEWS_PER_TIMEOUT) {
            take_places_from(engine, flow);
        }
    }
    engine->admission.reviewed_at = now;
}

static bool may_invite(const rdmud_engine_t *engine)
{
    return has_room(engine) && !rdmud_inbox_is_backed_up(engine);
}

rdmud_time_t rdmud_admission_due(const rdmud_engine_t *engine)
{
    if (has_room(engine)) {
        return may_invite(engine) ? 0 : RDMUD_NEVER;
    }
    return engine->admission.reviewed_at + engine->config.max_timeout / REVIEWS_PER_TIMEOUT;
}

void rdmud_admission_review(rdmud_engine_t *engine, rdmud_time_t now)
{
    if (!has_room(engine) && now >= rdmud_admission_due(engine)) {
        review_holders(engine, now);
    }
}

rdmud_flow_t *rdmud_admission_next(rdmud_engine_t *engine, bool *has_new_buffer)
{
    rdmud_admission_t *admission = &engine->admission;
    const rdmud_ticket_t *ticket = admission->line.head;
    if (NULL == ticket || !may_invite(engine)) {
        return NULL;
    }
    rdmud_flow_t *flow = RDMUD_CONTAINER_OF(ticket, rdmud_flow_t, ticket);
    RDMUD_QUEUE_POP(&admission->line);
    flow->is_in_line = false;
    flow->silent_reviews = 0;
    *has_new_buffer =
        NULL == flow->assemblies[ticket->lane]
        && open_assembly(engine, flow, ticket->lane, ticket->length, &admission->bytes);
    return flow;
}
