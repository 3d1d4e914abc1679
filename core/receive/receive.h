/* Checking what comes off the wire, and putting data packets in order.
 *
 * The first branch is the fast path, which is inline so that a component pays for no call. It
 * takes an arrival that is a single packet in the usual order, and holds one message or only an
 * ack. Everything else goes to the general parser. Both change a flow only through the functions
 * of its owners. */
#ifndef RDMUD_RECEIVE_H
#define RDMUD_RECEIVE_H

#include "core/receive/reorder.h"
#include "core/send/fast_send.h"

/* Takes over the first `count` of the engine's arrivals, whatever they hold. */
void rdmud_receive(rdmud_engine_t *engine, rdmud_rail_t *rail, int count, rdmud_time_t now);

/* Whether an arrival is one aligned packet with our key, and is of this kind: RDMUD_PACKET_WHOLE
 * with a single message, or RDMUD_PACKET_ACK with no ranges. */
static RDMUD_IN_LINE bool rdmud_is_simple_packet(const rdmud_engine_t *engine,
                                                 const rdmud_arrival_t *arrival,
                                                 rdmud_packet_kind_t kind)
{
    const rdmud_small_packet_t *packet = (const void *) arrival->data;
    bool has_right_length = RDMUD_PACKET_ACK == kind ? sizeof(packet->header) == arrival->length
                                                     : arrival->length >= RDMUD_FAST_HEADS;
    return has_right_length && 0 == (uintptr_t) arrival->data % _Alignof(rdmud_small_packet_t)
           && arrival->length == arrival->stride && kind == packet->header.kind
           && packet->header.key == engine->config.key
           && (RDMUD_PACKET_ACK == kind
               || arrival->length - RDMUD_FAST_HEADS == packet->record.length);
}

/* The fast path for one of those two kinds, which should be a constant. It takes over the arrival,
 * or returns false with nothing changed. A message stays in the link's buffer, as the first that
 * the inbox will deliver. */
static RDMUD_IN_LINE bool rdmud_fast_receive(rdmud_engine_t *engine, rdmud_arrival_t *arrival,
                                             rdmud_packet_kind_t kind, rdmud_time_t now)
{
    bool is_data = RDMUD_PACKET_WHOLE == kind;
    if ((is_data && RDMUD_UNLIKELY(rdmud_inbox_has_messages(engine)))
        || !rdmud_is_simple_packet(engine, arrival, kind)) {
        return false;
    }
    const rdmud_header_t *header = (const void *) arrival->data;
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, header->sender);
    rdmud_flow_t *flow = NULL == peer ? NULL : peer->flow;
    if (RDMUD_UNLIKELY(NULL == flow || (is_data && header->seq != peer->expected)
                       || header->credit != peer->credit || rdmud_fast_has_obstacles(flow))) {
        return false;
    }
    if (rdmud_recovery_is_next_ack(flow, header)) {
        rdmud_fast_keep_spare(engine, flow,
                              rdmud_recovery_take_next_ack(engine, flow, header, now));
    } else if (!is_data || 0 != header->flags || header->ack != peer->acked) {
        return false;
    }
    engine->counters.received_packets++;
    rdmud_peer_note_data(peer, now);
    if (!is_data) {
        rdmud_arrival_release(arrival);
        return true;
    }
    rdmud_heat_count(engine, flow, 1);
    rdmud_inbox_add_fast(engine, peer, arrival, (const void *) (header + 1));
    rdmud_reorder_advance(peer);
    rdmud_ack_owe(engine, flow, header->stamp, now);
    if (flow->timer.due <= now && !rdmud_flow_has_operations(flow)) {
        (void) rdmud_flow_put_off(engine, flow, now); /* so that this round needs no flush */
    }
    return true;
}

/* The same for a single message on a connection whose watch is running. It needs no time. */
static RDMUD_IN_LINE bool rdmud_fast_receive_connected(rdmud_engine_t *engine,
                                                       rdmud_arrival_t *arrival)
{
    const rdmud_short_packet_t *packet = (const void *) arrival->data;
    rdmud_flow_t *flow = ((const rdmud_connection_t *) arrival->owner)->flow;
    rdmud_peer_t *peer = flow->peer;
    if (RDMUD_UNLIKELY(arrival->length < sizeof(*packet)
                       || arrival->length - sizeof(*packet) != packet->record.length
                       || packet->header.seq != peer->expected || !rdmud_watch_is_running(flow)
                       || rdmud_inbox_has_messages(engine) || rdmud_fast_has_obstacles(flow))) {
        return false;
    }
    uint32_t ack = packet->header.ack;
    if (rdmud_recovery_is_next_trusted(flow, ack)) {
        rdmud_fast_keep_spare(engine, flow, rdmud_recovery_take_next_trusted(flow, ack));
    } else if (ack != peer->acked) {
        return false;
    }
    engine->counters.received_packets++;
    rdmud_inbox_add_fast(engine, peer, arrival, &packet->record);
    rdmud_reorder_advance(peer);
    return true;
}

#endif
