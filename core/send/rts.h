/* The sender's side of receive/incast.h. While a peer reports incast, a large message begins with
 * an RTS: a first fragment of only a few bytes. Nothing new follows until the CTS, which is an
 * ack that covers the RTS or restores the credit. */
#ifndef RDMUD_RTS_H
#define RDMUD_RTS_H

#include "core/flow.h"

enum {
    RDMUD_RTS_BYTES = 64
};

/* Whether the receiver needs a large reassembly buffer for this send, which may be NULL. */
static inline bool rdmud_needs_grant(const rdmud_send_t *send)
{
    return NULL != send && send->length > RDMUD_SMALL_MESSAGE && !send->is_control
           && RDMUD_PACKET_WHOLE != send->kind;
}

/* Whether the next packet of this send must be an RTS. */
static inline bool rdmud_rts_is_needed(const rdmud_peer_t *peer, const rdmud_send_t *send)
{
    return RDMUD_UNLIKELY(peer->has_incast) && 0 == send->cursor && rdmud_needs_grant(send);
}

/* A sender that holds a grant in one lane gets one in the other at once. If its lanes overlapped,
 * it would seldom have to queue behind other senders again, so during incast they take turns. */
static inline bool rdmud_rts_must_yield(const rdmud_flow_t *flow, rdmud_lane_t lane)
{
    const rdmud_send_t *other = flow->send.queues[rdmud_other_lane(lane)].head;
    return rdmud_needs_grant(other) && (0 != other->cursor || lane == flow->rts.lane);
}

/* Whether new packets must wait for the CTS. They do not if nothing is unacknowledged, because no
 * probe would then make up for a lost CTS. */
static inline bool rdmud_rts_blocks(const rdmud_flow_t *flow)
{
    return flow->rts.awaits_cts && NULL != flow->sent.spans;
}

/* Whether the packet with this number is the RTS whose CTS is awaited. */
static inline bool rdmud_rts_is(const rdmud_flow_t *flow, uint32_t seq)
{
    return flow->rts.awaits_cts && seq == flow->rts.seq;
}

static inline void rdmud_rts_note_sent(rdmud_flow_t *flow, uint32_t seq, rdmud_lane_t lane)
{
    flow->rts = (rdmud_rts_t){.seq = seq, .lane = lane, .awaits_cts = true};
}

/* Ends the wait if this ack is the CTS. */
static inline void rdmud_rts_take_ack(rdmud_flow_t *flow, uint32_t ack, bool restores_credit)
{
    flow->rts.awaits_cts &= !restores_credit && !rdmud_seq_before(flow->rts.seq, ack);
}

#endif
