#include "core/flow.h"

rdmud_flow_t *rdmud_flow_create(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    rdmud_flow_t *flow = rdmud_pool_get(&engine->pool, sizeof(*flow));
    if (NULL == flow) {
        return NULL;
    }
    *flow = (rdmud_flow_t){.peer = peer,
                           .sent.spans_end = &flow->sent.spans,
                           .recovery = {.probe_at = RDMUD_NEVER, .loss_at = RDMUD_NEVER},
                           .ack.due_at = RDMUD_NEVER,
                           .watch.due_at = RDMUD_NEVER};
    if (!rdmud_timers_add(&engine->timers, &flow->timer, now + engine->config.min_timeout)) {
        rdmud_pool_note_shortage(&engine->pool);
        rdmud_pool_put(&engine->pool, flow, sizeof(*flow));
        return NULL;
    }
    peer->flow = flow;
    return flow;
}

void rdmud_flow_free(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_timers_remove(&engine->timers, &flow->timer);
    flow->peer->flow = NULL;
    rdmud_pool_put(&engine->pool, flow, sizeof(*flow));
}

void rdmud_engine_plan_retry(rdmud_engine_t *engine, rdmud_time_t now)
{
    uint64_t packets = engine->counters.sent_packets + engine->counters.acks;
    if (packets != engine->packets_when_stuck || 0 == engine->stuck_since) {
        engine->packets_when_stuck = packets;
        engine->stuck_since = now;
    }
    rdmud_time_t delay = engine->ack_delay + (now - engine->stuck_since) / 4;
    engine->retry_at = now + RDMUD_MIN(delay, engine->config.max_timeout);
}

void rdmud_flows_retry_stalled(rdmud_engine_t *engine)
{
    rdmud_flow_queue_t *stalled = &engine->stalled;
    rdmud_flow_t *first = stalled->head;
    RDMUD_QUEUE_POP(stalled);
    RDMUD_QUEUE_PUSH(stalled, first);
    if (NULL != engine->ready.head) {
        stalled->tail->next = engine->ready.head;
        stalled->tail = engine->ready.tail;
    }
    engine->ready = *stalled;
    stalled->head = NULL;
}
