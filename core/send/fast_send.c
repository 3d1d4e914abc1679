#include "core/send/fast_send.h"

#include "core/send/send.h"

bool rdmud_fast_make_spare(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    if (0 != flow->sent.trusted && rdmud_transmit_wants_memory_back(engine)) {
        return false; /* the general path will demand an ack */
    }
    rdmud_span_t *span = rdmud_pool_get(&engine->pool, sizeof(*span));
    if (NULL == span) {
        return false;
    }
    rdmud_copy_t *copy = rdmud_send_new_packet(engine, flow, RDMUD_FAST_ROOM, false);
    if (NULL == copy) {
        rdmud_pool_put(&engine->pool, span, sizeof(*span));
        return false;
    }
    copy->send.queued = false;
    copy->send.unacked = 1;
    copy->header.sender = rdmud_name_on_subflow(engine->config.name, flow->peer->name);
    *span = (rdmud_span_t){.send = &copy->send,
                           .count = 1,
                           .stride = RDMUD_FAST_ROOM,
                           .state = RDMUD_SPAN_IN_FLIGHT,
                           .is_fast = true};
    flow->spare = span;
    return true;
}

static rdmud_copy_t *take_spare_apart(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_copy_t *copy = rdmud_fast_copy(flow->spare);
    rdmud_pool_put(&engine->pool, flow->spare, sizeof(*flow->spare));
    flow->spare = NULL;
    return copy;
}

void rdmud_fast_free_spare(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    if (NULL != flow->spare) {
        rdmud_send_free_copy(engine, flow, take_spare_apart(engine, flow));
    }
}

bool rdmud_fast_give_up(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    return rdmud_send_packet(engine, flow, take_spare_apart(engine, flow), now);
}
