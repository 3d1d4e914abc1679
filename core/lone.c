#include "core/lone.h"

bool rdmud_lone_make_spare(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_span_t *span = rdmud_pool_get(&engine->pool, sizeof(*span));
    if (NULL == span) {
        return false;
    }
    rdmud_copy_t *copy = rdmud_send_new_packet(engine, flow, RDMUD_LONE_ROOM, false);
    if (NULL == copy) {
        rdmud_pool_put(&engine->pool, span, sizeof(*span));
        return false;
    }
    copy->send.queued = false;
    copy->send.unacked = 1;
    copy->header.sender = rdmud_name_on_strand(engine->config.name, flow->peer->name);
    copy->header.kind = RDMUD_PACKET_WHOLE;
    *span = (rdmud_span_t){.send = &copy->send,
                           .count = 1,
                           .stride = RDMUD_LONE_ROOM,
                           .state = RDMUD_SPAN_IN_FLIGHT,
                           .is_lone = true};
    flow->spare = span;
    return true;
}

static rdmud_copy_t *take_spare_apart(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_copy_t *copy = rdmud_lone_copy(flow->spare);
    rdmud_pool_put(&engine->pool, flow->spare, sizeof(*flow->spare));
    flow->spare = NULL;
    return copy;
}

void rdmud_lone_free_spare(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    if (NULL != flow->spare) {
        rdmud_send_free_copy(engine, flow, take_spare_apart(engine, flow));
    }
}

bool rdmud_lone_give_up(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    return rdmud_send_packet(engine, flow, take_spare_apart(engine, flow), now);
}

/* For a header that acknowledges just one more packet, echoes a stamp and leaves the credit alone.
 * Returns false, with nothing changed, unless that is all there is to it. */
static inline bool take_next_ack(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                 const rdmud_header_t *header, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_span_t *span = flow->spans;
    /* With one more in flight at most, and that sent later, nothing can have been overtaken. */
    if (RDMUD_UNLIKELY(NULL == span || !span->is_lone || span->seq != peer->acked
                       || header->ack != span->seq + 1 || peer->next_seq - header->ack > 1
                       || (uint32_t) (span->sent_at >> RDMUD_STAMP_SHIFT) != header->echo
                       || 0 != flow->backoff || RDMUD_NEVER != flow->loss_at
                       || peer->cwnd.packets <= 4)) {
        return false;
    }
    peer->acked = header->ack;
    peer->has_answered = true;
    rdmud_rtt_sample(&peer->rtt, now - span->sent_at, engine->config.min_timeout);
    flow->silence = 0;
    flow->in_flight--;
    engine->unfinished_sends--;
    flow->spans = span->next;
    if (NULL == flow->spans) {
        flow->spans_end = &flow->spans;
        flow->probe_at = RDMUD_NEVER;
    } else {
        rdmud_lone_arm_probe(engine, flow, now);
    }
    if (RDMUD_UNLIKELY(NULL != flow->spare)) {
        rdmud_lone_free_spare(engine, flow);
    }
    flow->spare = span;
    return true;
}

static inline bool is_one_message(const rdmud_engine_t *engine, const rdmud_arrival_t *arrival)
{
    const rdmud_lone_packet_t *packet = (const void *) arrival->data;
    return 0 == (uintptr_t) arrival->data % _Alignof(rdmud_lone_packet_t)
           && arrival->length >= RDMUD_LONE_HEADS && arrival->length == arrival->stride
           && RDMUD_PACKET_WHOLE == packet->header.kind && packet->header.key == engine->config.key
           && arrival->length - RDMUD_LONE_HEADS == packet->record.length;
}

bool rdmud_lone_receive(rdmud_engine_t *engine, const rdmud_rail_t *rail, rdmud_arrival_t *arrival,
                        rdmud_time_t now)
{
    /* With no byte unread, the shelf is empty too. */
    uintptr_t earlier =
        (uintptr_t) engine->lone | (uintptr_t) engine->fresh.head | engine->unread_bytes;
    if (RDMUD_UNLIKELY(0 != earlier || !is_one_message(engine, arrival))) {
        return false;
    }
    const rdmud_header_t *header = (const void *) arrival->data;
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, header->sender);
    rdmud_flow_t *flow = NULL == peer ? NULL : peer->flow;
    if (RDMUD_UNLIKELY(NULL == flow || header->seq != peer->expected
                       || header->credit != peer->credit || rdmud_lone_has_obstacles(flow)
                       || (!peer->has_used_rc && NULL != rail->rc))) {
        return false;
    }
    if (RDMUD_FLAG_ECHO == header->flags ? !take_next_ack(engine, flow, header, now)
                                         : 0 != header->flags || header->ack != peer->acked) {
        return false;
    }
    engine->lone = arrival;
    engine->lone_sender = peer->main;
    peer->expected++;
    peer->data_at = now;
    engine->counters.received_packets++;
    rdmud_promotion_count(engine, flow, 1);
    rdmud_ack_owe(engine, flow, header->stamp, now);
    if (flow->timer.due <= now) {
        (void) rdmud_flow_put_off(engine, flow, now); /* here, it spares the flush a round */
    }
    return true;
}
