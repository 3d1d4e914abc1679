/* Loss recovery: what a sender learns from acks and from silence.
 *
 * A packet is lost if one that was sent later has been acknowledged and a reordering window has
 * passed (RACK). It is then marked as waiting, and transmit.h sends it again. If no ack comes
 * within the probe timeout (PTO), the oldest packet is sent again to draw one.
 *
 * An echo also shows that a packet has arrived, and is the only evidence that RACK takes from a
 * retransmission. The echo of a probe overtakes all that was sent before it, so RACK then finds the
 * rest of a lost tail. service.c runs both timers.
 *
 * A reliable link reorders freely, so there the window is longer by `max_timeout` unless the link
 * has reported a loss. It stays finite because the peer's engine may drop a packet too.
 *
 * None of this applies to packets on a connection. They are only kept until their ack. */
#ifndef RDMUD_RECOVERY_H
#define RDMUD_RECOVERY_H

#include "core/send/span.h"

#define RDMUD_LONGEST_USUAL_RTT (20 * RDMUD_MILLISECOND)

enum {
    RDMUD_FAST_SAMPLING = 4 /* the fast path uses one echo in this many */
};

/* Retires what an ack covers, samples the RTT and looks for losses. Call it through
 * rdmud_recovery_take_ack, which skips an ack that says nothing new. */
bool rdmud_recovery_process_ack(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                const rdmud_header_t *header, const uint8_t *ranges,
                                size_t ranges_size, rdmud_time_t now);

/* Takes the ack, the echo and the credit from the header of any packet. `ranges` is
 * `ranges_size` bytes of rdmud_range_t, straight off the wire. Returns false, with nothing
 * changed, if the packet acknowledges something that was never sent. */
static inline bool rdmud_recovery_take_ack(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                           const rdmud_header_t *header, const uint8_t *ranges,
                                           size_t ranges_size, rdmud_time_t now)
{
    if (header->ack == peer->acked && header->credit == peer->credit
        && 0 == (header->flags & RDMUD_FLAG_ECHO) && header->kind < RDMUD_PACKET_ACK) {
        return true;
    }
    return rdmud_recovery_process_ack(engine, peer, header, ranges, ranges_size, now);
}

/* Marks as lost the packets that later ones overtook long enough ago, and sets `loss_at` for
 * those that are not old enough yet. */
void rdmud_recovery_find_losses(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Lengthens a PTO by the flow's back-off, limits it, and adds jitter. */
rdmud_time_t rdmud_recovery_back_off(const rdmud_engine_t *engine, const rdmud_flow_t *flow,
                                     rdmud_time_t timeout, rdmud_time_t now);

/* Starts the PTO afresh. */
static RDMUD_IN_LINE void rdmud_recovery_arm_probe(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                   rdmud_time_t now)
{
    rdmud_time_t timeout = rdmud_rtt_timeout(&flow->peer->rtt, engine->config.min_timeout);
    if (RDMUD_UNLIKELY(0 != flow->recovery.backoff || timeout > engine->config.max_timeout)) {
        timeout = rdmud_recovery_back_off(engine, flow, timeout, now);
    }
    flow->recovery.probe_interval = timeout;
    flow->recovery.probe_at = now + timeout;
    rdmud_flow_wake_by(engine, flow, flow->recovery.probe_at);
}

/* Records that the link has taken packets. Call it before they are counted as in flight. */
static RDMUD_IN_LINE void rdmud_recovery_note_sent(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                   rdmud_time_t now)
{
    flow->recovery.may_exceed_window = false;
    if (0 == flow->sent.in_flight) {
        rdmud_recovery_arm_probe(engine, flow, now);
    }
}

/* Sets the probe timer while no ack is awaited. This wait does not count as the peer's silence. */
static inline void rdmud_recovery_idle_until(rdmud_flow_t *flow, rdmud_time_t due)
{
    flow->recovery.probe_interval = 0;
    flow->recovery.probe_at = due;
}

/* Restarts the PTO as if the peer had just answered. */
void rdmud_recovery_forget_silence(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Call this when the PTO expires. It adds the PTO to the flow's silence, or stops the timer and
 * returns false if nothing waits for the peer. */
bool rdmud_recovery_count_silence(rdmud_flow_t *flow);

/* Has the oldest packet sent again as a probe, whose ack will tell the fate of all the others. */
void rdmud_recovery_probe(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Starts the PTO, unless it runs, for a connection that has long brought no ack. */
void rdmud_recovery_begin_asking(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Has what a broken connection was carrying sent again as datagrams. */
void rdmud_recovery_replay(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Sends the datagrams in flight again, without counting them as lost to congestion. */
void rdmud_recovery_restart(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Finishes every send to a peer that has left. */
void rdmud_recovery_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* The next functions are the steps of taking an ack. The fast path and the general one share them.
 */

static inline void rdmud_recovery_note_header(rdmud_peer_t *peer, const rdmud_header_t *header)
{
    peer->acked = header->ack;
    peer->credit = header->credit;
    peer->has_incast = 0 != (header->flags & RDMUD_FLAG_INCAST);
}

/* Remembers the most recently sent packet that has arrived, by which RACK judges the others. */
static inline void rdmud_recovery_note_delivered(rdmud_flow_t *flow, rdmud_time_t sent_at,
                                                 uint32_t seq, rdmud_time_t now)
{
    if (sent_at > flow->recovery.newest_sent_at
        || (sent_at == flow->recovery.newest_sent_at
            && rdmud_seq_before(flow->recovery.newest_seq, seq))) {
        flow->recovery.newest_sent_at = sent_at;
        flow->recovery.newest_seq = seq;
        flow->recovery.newest_rtt = now - sent_at;
    }
}

/* Takes an RTT sample. Of the packets that waited through one long pause of the peer, only the
 * first counts, because they all measure the same pause. */
static inline void rdmud_recovery_sample_rtt(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             rdmud_time_t sent_at, rdmud_time_t now)
{
    if (RDMUD_UNLIKELY(now - sent_at > RDMUD_LONGEST_USUAL_RTT)) {
        if (sent_at < flow->recovery.outlier_at) {
            return;
        }
        flow->recovery.outlier_at = now;
    }
    rdmud_rtt_sample(&flow->peer->rtt, now - sent_at, engine->config.min_timeout);
}

/* Records that the peer has heard from us, which ends its silence. */
static inline void rdmud_recovery_note_answer(rdmud_flow_t *flow)
{
    flow->peer->has_answered = true;
    flow->recovery.silence = 0;
}

/* Whether the PTO must run. Packets that wait behind those on a connection are left to its watch.
 */
static inline bool rdmud_recovery_needs_probe(const rdmud_flow_t *flow)
{
    return NULL != flow->sent.spans && (0 != flow->sent.in_flight || 0 == flow->sent.trusted);
}

/* Ends the back-off, and restarts the PTO for the packets that remain unacknowledged. */
static RDMUD_IN_LINE void rdmud_recovery_note_progress(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                       rdmud_time_t now)
{
    flow->recovery.backoff = 0;
    flow->recovery.probe_at = flow->recovery.loss_at = RDMUD_NEVER;
    if (rdmud_recovery_needs_probe(flow)) {
        rdmud_recovery_arm_probe(engine, flow, now);
    }
}

/* Whether a header acknowledges and echoes exactly the oldest packet, which the fast path sent,
 * while at most one later packet is in flight and nothing is being recovered. Such an ack cannot
 * reveal a loss or be a CTS, and so few packets do not grow a congestion window of more than
 * four. */
static RDMUD_IN_LINE bool rdmud_recovery_is_next_ack(const rdmud_flow_t *flow,
                                                     const rdmud_header_t *header)
{
    const rdmud_peer_t *peer = flow->peer;
    const rdmud_span_t *span = flow->sent.spans;
    return RDMUD_FLAG_ECHO == header->flags && NULL != span && span->is_fast
           && RDMUD_SPAN_IN_FLIGHT == span->state && span->seq == peer->acked
           && header->ack == span->seq + 1 && peer->next_seq - header->ack <= 1
           && (uint32_t) (span->sent_at >> RDMUD_STAMP_SHIFT) == header->echo
           && 0 == flow->recovery.backoff && RDMUD_NEVER == flow->recovery.loss_at
           && peer->cwnd.packets > 4;
}

/* The fast path of rdmud_recovery_take_ack, for such a header while the credit is unchanged and
 * nothing waits to be sent. Returns the acknowledged span, which the caller then owns.
 *
 * It differs from the general path in one way: it uses only every fourth echo, because using each
 * would add over 2% to the instructions of a small message. The RTT estimate therefore adapts
 * more slowly. RACK loses nothing, since the ack that reveals a loss takes the general path, with
 * its own echo. */
static RDMUD_IN_LINE rdmud_span_t *rdmud_recovery_take_next_ack(rdmud_engine_t *engine,
                                                                rdmud_flow_t *flow,
                                                                const rdmud_header_t *header,
                                                                rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_span_t *span = flow->sent.spans;
    rdmud_recovery_note_header(peer, header);
    if (0 == header->ack % RDMUD_FAST_SAMPLING || 0 == peer->rtt.mean) {
        flow->recovery.reported_end = peer->next_seq;
        rdmud_recovery_note_delivered(flow, span->sent_at, span->seq, now);
        rdmud_recovery_sample_rtt(engine, flow, span->sent_at, now);
    }
    rdmud_span_unlink(flow, &flow->sent.spans, 1, RDMUD_SPAN_IN_FLIGHT);
    rdmud_recovery_note_answer(flow);
    rdmud_recovery_note_progress(engine, flow, now);
    return span;
}

/* The same two for a packet on a connection, whose ack must cover just the oldest packet. */

static RDMUD_IN_LINE bool rdmud_recovery_is_next_trusted(const rdmud_flow_t *flow, uint32_t ack)
{
    const rdmud_span_t *span = flow->sent.spans;
    return NULL != span && span->is_fast && RDMUD_SPAN_TRUSTED == span->state
           && ack == span->seq + 1 && RDMUD_NEVER == flow->recovery.probe_at;
}

static RDMUD_IN_LINE rdmud_span_t *rdmud_recovery_take_next_trusted(rdmud_flow_t *flow,
                                                                    uint32_t ack)
{
    rdmud_span_t *span = flow->sent.spans;
    flow->peer->acked = ack;
    rdmud_span_unlink(flow, &flow->sent.spans, 1, RDMUD_SPAN_TRUSTED);
    return span;
}

#endif
