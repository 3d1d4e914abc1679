/* The fast path of sending: the first branch of rdmud_send_reserve and rdmud_send_commit, for a
 * tiny message with nothing queued before it. It is inline so that a component pays for no call.
 *
 * Each flow keeps one spare packet with its span, so that such a message needs no allocation and
 * no queue. The packet becomes the spare again when it is acknowledged. Everything else is
 * recorded by the same functions as on the general path. */
#ifndef RDMUD_FAST_SEND_H
#define RDMUD_FAST_SEND_H

#include "core/rc/watch.h"
#include "core/send/burst.h"
#include "core/send/send_queue.h"
#include "core/send/transmit.h"

static inline rdmud_copy_t *rdmud_fast_copy(const rdmud_span_t *span)
{
    return RDMUD_CONTAINER_OF(span->send, rdmud_copy_t, send);
}

/* Gives the flow a spare packet. Returns false if memory or the budget has run out. */
bool rdmud_fast_make_spare(rdmud_engine_t *engine, rdmud_flow_t *flow);
void rdmud_fast_free_spare(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Hands the reserved message to the general path. The result is that of rdmud_send_commit. */
bool rdmud_fast_give_up(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Whether anything waits to be sent, or a gap must be reported. ORing the words costs one
 * branch. */
static inline bool rdmud_fast_has_obstacles(const rdmud_flow_t *flow)
{
    return 0
           != ((uintptr_t) flow->send.queues[RDMUD_LANE_ORDERED].head
               | (uintptr_t) flow->send.queues[RDMUD_LANE_BULK].head
               | (uintptr_t) flow->out_of_order | flow->sent.waiting);
}

/* Works like rdmud_send_reserve, but must be followed by rdmud_fast_send. Returns NULL if the
 * message must take the general path. `flow` may be NULL. */
static RDMUD_IN_LINE uint8_t *rdmud_fast_reserve(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                 uint16_t tag, size_t length, rdmud_time_t now)
{
    if (RDMUD_UNLIKELY(length > RDMUD_FAST_LENGTH || NULL == flow || rdmud_fast_has_obstacles(flow)
                       || (NULL == flow->spare && !rdmud_fast_make_spare(engine, flow)))) {
        return NULL;
    }
    if (RDMUD_UNLIKELY(rdmud_burst_next_place(engine, flow, now) >= RDMUD_UNPACKED_MESSAGES
                       && engine->config.pack_bursts)) {
        return NULL;
    }
    rdmud_burst_count_message(flow);
    rdmud_send_note_accepted(engine, length);
    return rdmud_first_record(rdmud_fast_copy(flow->spare), tag, length);
}

/* Returns the flow's connection if its watch is running, or else NULL. rdmud_fast_reserve and
 * rdmud_fast_send_connected may then be given an earlier time instead of the present one, so that
 * the caller need not read a clock. `flow` may be NULL. */
static inline const rdmud_connection_t *rdmud_fast_watched_connection(const rdmud_flow_t *flow)
{
    return NULL != flow && rdmud_watch_is_running(flow) ? rdmud_connection_for_packets(flow) : NULL;
}

static RDMUD_IN_LINE void rdmud_fast_note_sent(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                               bool is_connected, rdmud_time_t now)
{
    rdmud_span_t *span = flow->spare;
    flow->spare = NULL;
    if (!is_connected) {
        span->sent_at = now;
    }
    rdmud_send_begin_unqueued(engine);
    rdmud_transmit_count(flow, 1);
    rdmud_transmit_note_sent(engine, flow, 1, 1, is_connected, true, now);
    rdmud_span_append(flow, span, 1, is_connected ? RDMUD_SPAN_TRUSTED : RDMUD_SPAN_IN_FLIGHT);
}

/* Each of the next two sends the spare packet, or returns false. That happens only while at most a
 * quarter of the window is in use, so the packet never has to demand an ack. */

static RDMUD_IN_LINE bool rdmud_fast_send_datagram(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                   rdmud_time_t now)
{
    const rdmud_peer_t *peer = flow->peer;
    rdmud_copy_t *copy = rdmud_fast_copy(flow->spare);
    uint32_t outstanding = 4 * (peer->next_seq - peer->acked + 1);
    if (RDMUD_UNLIKELY(outstanding > peer->cwnd.packets || outstanding > peer->credit
                       || flow->ack.is_marked)) {
        return false;
    }
    rdmud_ack_refresh(engine, flow, &copy->header, now);
    copy->header.seq = peer->next_seq;
    copy->header.kind = RDMUD_PACKET_WHOLE;
    copy->header.flags |= flow->ack.flags;
    rdmud_rail_t *rail = peer->rail;
    rdmud_rail_note_activity(rail, now);
    if (RDMUD_UNLIKELY(!rail->send_one(rail->link, &peer->route, &copy->header,
                                       (uint32_t) sizeof(copy->header) + copy->send.length))) {
        return false;
    }
    rdmud_fast_note_sent(engine, flow, false, now);
    return true;
}

static RDMUD_IN_LINE bool rdmud_fast_send_connected(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                    const rdmud_connection_t *connection,
                                                    rdmud_time_t now)
{
    const rdmud_peer_t *peer = flow->peer;
    rdmud_copy_t *copy = rdmud_fast_copy(flow->spare);
    uint32_t outstanding = 4 * (peer->next_seq - peer->acked + 1);
    if (RDMUD_UNLIKELY(outstanding > engine->config.window || outstanding > peer->credit
                       || flow->ack.is_urgent || rdmud_credit_is_rationed(engine))) {
        return false;
    }
    const rdmud_short_header_t header = {peer->next_seq, peer->expected};
    uint8_t *packet =
        memcpy((uint8_t *) (&copy->header + 1) - sizeof(header), &header, sizeof(header));
    rdmud_rail_t *rail = connection->rail;
    rdmud_rail_note_activity(rail, now);
    if (RDMUD_UNLIKELY(!rail->send_one(rail->link, &connection->route, packet,
                                       (uint32_t) sizeof(header) + copy->send.length))) {
        return false;
    }
    rdmud_fast_note_sent(engine, flow, true, now);
    return true;
}

/* Sends the reserved message. If this returns false, rdmud_fast_give_up must follow. */
static RDMUD_IN_LINE bool rdmud_fast_send(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                          rdmud_time_t now)
{
    const rdmud_connection_t *connection = rdmud_connection_for_packets(flow);
    if (NULL == connection) {
        return rdmud_fast_send_datagram(engine, flow, now);
    }
    rdmud_watch_keep(engine, flow, now);
    return rdmud_fast_send_connected(engine, flow, connection, now);
}

/* Keeps an acknowledged packet of the fast path as the spare for the next message. */
static RDMUD_IN_LINE void rdmud_fast_keep_spare(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                rdmud_span_t *span)
{
    rdmud_send_end_unqueued(engine);
    if (RDMUD_UNLIKELY(NULL != flow->spare)) {
        rdmud_fast_free_spare(engine, flow);
    }
    flow->spare = span;
}

#endif
