/* Acks and credit: telling a peer what has arrived and how much more it may send. */
#ifndef RDMUD_ACK_H
#define RDMUD_ACK_H

#include "core/flow.h"
#include "core/rail.h"
#include "core/rc/connection.h"
#include "core/receive/inbox.h"

/* Sends a packet that only acknowledges. Returns false if the link did not take it. */
bool rdmud_ack_send(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Does the same, and demands an ack in return. It goes as a datagram if `connection` is NULL. */
bool rdmud_ack_ask(rdmud_engine_t *engine, rdmud_flow_t *flow, const rdmud_connection_t *connection,
                   rdmud_time_t now);

/* Acts on the ack timer. The ack leaves at this flush, and packets that were left in the reorder
 * buffer for lack of memory are tried again. */
void rdmud_ack_expire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Sends one FIN, unless the link has no room for it. */
void rdmud_ack_send_fin(rdmud_engine_t *engine, const rdmud_peer_t *peer);

/* Notes that the peer has demanded an ack, and so competes for receive room. */
void rdmud_credit_count_sender(rdmud_engine_t *engine, rdmud_peer_t *peer);

/* Sets each rail's credit from the latest census. */
void rdmud_credit_share(rdmud_engine_t *engine);

/* Takes the credit out of a header while unread messages pile up, and reports incast in it. */
void rdmud_credit_ration(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_header_t *header,
                         rdmud_time_t now);

/* Gives credit back to the senders that were told to wait, once enough messages have been read. */
void rdmud_credit_reopen(rdmud_engine_t *engine);

/* Has an ack leave at the next flush. */
static inline void rdmud_ack_soon(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    flow->ack.is_urgent = true;
    rdmud_flow_make_ready(engine, flow);
}

/* Records that a packet must be acknowledged. The ack waits a little for data to carry it. */
static inline void rdmud_ack_owe(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t stamp,
                                 rdmud_time_t now)
{
    if (0 == (flow->ack.flags & RDMUD_FLAG_ECHO)) {
        flow->ack.flags |= RDMUD_FLAG_ECHO;
        flow->ack.echo = stamp;
        flow->ack.owed_since = engine->flushes;
        flow->ack.due_at = now + engine->ack_delay;
        rdmud_flow_wake_by(engine, flow, flow->ack.due_at);
    }
}

/* Does the same, and notes how long the packet may have lain in the link. The ack then tells the
 * sender how much of the round trip was this process's, and not a queue's in the network. */
static inline void rdmud_ack_owe_timed(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t stamp,
                                       rdmud_time_t now)
{
    if (0 == (flow->ack.flags & RDMUD_FLAG_ECHO)) {
        flow->ack.is_timed = true;
        flow->ack.found_at = (uint32_t) now;
        flow->ack.unseen = rdmud_wire_microseconds(rdmud_rail_longest_wait(flow->peer->rail, now));
        rdmud_ack_owe(engine, flow, stamp, now);
    }
}

/* Has an ack report at once that the network has marked a packet. */
static inline void rdmud_ack_note_mark(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    engine->counters.marked_packets++;
    flow->ack.is_marked = true;
    rdmud_ack_soon(engine, flow);
}

/* Whether headers must take credit away, or report incast. */
static inline bool rdmud_credit_is_rationed(const rdmud_engine_t *engine)
{
    return rdmud_inbox_is_backed_up(engine) || engine->incast.is_active;
}

/* Fills the fields that can differ between two packets to one peer, except `seq` and `kind`. The
 * caller adds the flow's ack flags if the packet may count as an ack. */
static inline void rdmud_ack_refresh(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                     rdmud_header_t *header, rdmud_time_t now)
{
    const rdmud_peer_t *peer = flow->peer;
    header->key = peer->key;
    header->ack = peer->expected;
    header->stamp = (uint32_t) (now >> RDMUD_STAMP_SHIFT);
    header->echo = flow->ack.echo;
    header->credit = peer->rail->credit;
    header->flags = peer->wire_flags;
    if (RDMUD_UNLIKELY(rdmud_credit_is_rationed(engine))) {
        rdmud_credit_ration(engine, flow, header, now);
    }
}

/* Does the same for a header that is not initialised yet. */
static inline void rdmud_ack_fill(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                  rdmud_header_t *header, rdmud_time_t now)
{
    *header =
        (rdmud_header_t){.sender = rdmud_name_on_subflow(engine->config.name, flow->peer->name)};
    rdmud_ack_refresh(engine, flow, header, now);
}

/* Records that a packet has left with the ack flags and with every gap, so that no ack is owed. */
static inline void rdmud_ack_settle(rdmud_flow_t *flow)
{
    flow->ack.flags = 0;
    flow->ack.is_urgent = false;
    flow->ack.is_timed = false;
    flow->ack.due_at = RDMUD_NEVER;
}

/* Records, for the watch, that the peer has been sent an ack of all that has arrived. */
static inline void rdmud_ack_note_told(rdmud_flow_t *flow)
{
    flow->ack.told = flow->peer->expected;
}

/* Whether a data packet may stand in for the ack that is owed. It has no room for ranges, and an
 * echo without them would make the packets beyond a gap look lost. It has no flag for a mark of
 * ECN, and on a connection no room for an echo either. */
static inline bool rdmud_ack_may_ride(const rdmud_flow_t *flow, bool is_connected)
{
    return NULL == flow->out_of_order && !flow->ack.has_refused && !flow->ack.is_marked
           && !(is_connected && flow->ack.is_urgent && 0 != flow->ack.flags);
}

/* Has the peer told, once there is room, that a packet from the connection was dropped. */
static inline void rdmud_ack_note_refusal(rdmud_flow_t *flow)
{
    flow->ack.has_refused = true;
}

/* Restarts the ack's delay if it ran out before the first flush. However long delivery took, the
 * user has had no chance yet to send the data that would carry the ack. */
static inline void rdmud_ack_allow_for_delivery(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                rdmud_time_t now)
{
    if (RDMUD_UNLIKELY(flow->ack.due_at <= now) && flow->ack.owed_since + 1 == engine->flushes) {
        flow->ack.due_at = now + engine->ack_delay;
    }
}

/* Has the next ack report that a retransmission was spurious. */
static inline void rdmud_ack_note_spurious(rdmud_flow_t *flow)
{
    flow->ack.flags |= RDMUD_FLAG_SPURIOUS;
}

#endif
