/* The receiver's side of fast_send.h. A poll that finds just one such message leaves it in
 * `engine->fast_message`, ahead of all that the inbox holds or will hold. */
#ifndef RDMUD_FAST_RECEIVE_H
#define RDMUD_FAST_RECEIVE_H

#include "core/send/fast_send.h"

enum {
    RDMUD_FAST_SAMPLING = 4, /* round trips of a conversation for each that is measured */
};

/* For a header that acknowledges just one more packet, echoes a stamp and leaves the credit alone.
 * Returns false, with nothing changed, unless that is all there is to it. */
static RDMUD_IN_LINE bool rdmud_fast_take_ack(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                              const rdmud_header_t *header, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_span_t *span = flow->spans;
    /* With one more in flight at most, and that sent later, nothing can have been overtaken. */
    if (RDMUD_UNLIKELY(NULL == span || !span->is_fast || span->seq != peer->acked
                       || header->ack != span->seq + 1 || peer->next_seq - header->ack > 1
                       || (uint32_t) (span->sent_at >> RDMUD_STAMP_SHIFT) != header->echo
                       || 0 != flow->backoff || RDMUD_NEVER != flow->loss_at
                       || peer->cwnd.packets <= 4)) {
        return false;
    }
    peer->acked = header->ack;
    peer->has_answered = true;
    if (0 == header->ack % RDMUD_FAST_SAMPLING || 0 == peer->rtt.mean) {
        rdmud_rtt_sample(&peer->rtt, now - span->sent_at, engine->config.min_timeout);
    }
    flow->silence = 0;
    flow->in_flight--;
    engine->unfinished_sends--;
    flow->spans = span->next;
    if (NULL == flow->spans) {
        flow->spans_end = &flow->spans;
        flow->probe_at = RDMUD_NEVER;
    } else {
        rdmud_fast_arm_probe(engine, flow, now);
    }
    if (RDMUD_UNLIKELY(NULL != flow->spare)) {
        rdmud_fast_free_spare(engine, flow);
    }
    flow->spare = span;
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
    engine->fast_message = arrival;
    engine->fast_sender = peer->main;
    peer->expected++;
    peer->data_at = now;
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
    peer->data_at = now;
    engine->counters.received_packets++;
    rdmud_arrival_release(arrival);
    return true;
}

#endif
