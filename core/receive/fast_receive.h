/* The receiver's side of fast_send.h. A poll that finds just one such message leaves it in
 * `engine->fast_message`, ahead of all that the inbox holds or will hold. */
#ifndef RDMUD_FAST_RECEIVE_H
#define RDMUD_FAST_RECEIVE_H

#include "core/receive/reorder.h"
#include "core/send/fast_send.h"

/* Takes the next ack, and keeps the packet that it acknowledges as the flow's spare. */
static RDMUD_IN_LINE bool rdmud_fast_take_ack(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                              const rdmud_header_t *header, rdmud_time_t now)
{
    rdmud_span_t *span = flow->sent.spans;
    if (!rdmud_recovery_take_next_ack(engine, flow, header, now)) {
        return false;
    }
    rdmud_fast_keep_spare(engine, flow, span);
    return true;
}

static inline bool rdmud_is_one_message(const rdmud_engine_t *engine,
                                        const rdmud_arrival_t *arrival)
{
    const rdmud_small_packet_t *packet = (const void *) arrival->data;
    return 0 == (uintptr_t) arrival->data % _Alignof(rdmud_small_packet_t)
           && arrival->length >= RDMUD_FAST_HEADS && arrival->length == arrival->stride
           && RDMUD_PACKET_WHOLE == packet->header.kind && packet->header.key == engine->config.key
           && arrival->length - RDMUD_FAST_HEADS == packet->record.length;
}

/* Takes an arrival that is one message, in order, with at most the next ack. Returns false for any
 * other, having taken at most that ack, which may be repeated. */
static RDMUD_IN_LINE bool rdmud_fast_receive(rdmud_engine_t *engine, const rdmud_rail_t *rail,
                                             rdmud_arrival_t *arrival, rdmud_time_t now)
{
    /* With no byte unread, the shelf is empty too. */
    uintptr_t earlier =
        (uintptr_t) engine->fast_message | (uintptr_t) engine->fresh.head | engine->unread_bytes;
    if (RDMUD_UNLIKELY(0 != earlier || !rdmud_is_one_message(engine, arrival))) {
        return false;
    }
    const rdmud_header_t *header = (const void *) arrival->data;
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, header->sender);
    rdmud_flow_t *flow = NULL == peer ? NULL : peer->flow;
    if (RDMUD_UNLIKELY(NULL == flow || header->seq != peer->expected
                       || header->credit != peer->credit || rdmud_fast_has_obstacles(flow)
                       || (!peer->has_used_rc && NULL != rail->rc))) {
        return false;
    }
    if (RDMUD_FLAG_ECHO == header->flags ? !rdmud_fast_take_ack(engine, flow, header, now)
                                         : 0 != header->flags || header->ack != peer->acked) {
        return false;
    }
    rdmud_inbox_add_fast(engine, peer, arrival);
    rdmud_reorder_advance(peer);
    rdmud_peer_note_data(peer, now);
    engine->counters.received_packets++;
    rdmud_heat_count(engine, flow, 1);
    rdmud_ack_owe(engine, flow, header->stamp, now);
    if (flow->timer.due <= now) {
        (void) rdmud_flow_put_off(engine, flow, now); /* here, it spares the flush a round */
    }
    return true;
}

/* The same for an arrival that is nothing but the next ack, which it also gives back. */
static inline bool rdmud_fast_receive_ack(rdmud_engine_t *engine, rdmud_arrival_t *arrival,
                                          rdmud_time_t now)
{
    const rdmud_header_t *header = (const void *) arrival->data;
    if (sizeof(*header) != arrival->length || arrival->length != arrival->stride
        || 0 != (uintptr_t) arrival->data % _Alignof(rdmud_header_t)
        || RDMUD_PACKET_ACK != header->kind || RDMUD_FLAG_ECHO != header->flags
        || header->key != engine->config.key) {
        return false;
    }
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, header->sender);
    rdmud_flow_t *flow = NULL == peer ? NULL : peer->flow;
    if (NULL == flow || header->credit != peer->credit || rdmud_fast_has_obstacles(flow)
        || !rdmud_fast_take_ack(engine, flow, header, now)) {
        return false;
    }
    rdmud_peer_note_data(peer, now);
    engine->counters.received_packets++;
    rdmud_arrival_release(arrival);
    return true;
}

#endif
