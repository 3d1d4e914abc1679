/* What the sender learns from acks and from silence: which packets arrived and which were lost. */
#ifndef RDMUD_RECOVERY_H
#define RDMUD_RECOVERY_H

#include "core/send/span.h"

/* `ranges` is `ranges_size` bytes of rdmud_range_t, off the wire. */
bool rdmud_recovery_take_news(rdmud_engine_t *engine, rdmud_peer_t *peer,
                              const rdmud_header_t *header, const uint8_t *ranges,
                              size_t ranges_size, rdmud_time_t now);

/* Takes the acknowledging part of any packet. Returns false, with nothing changed, if it
 * acknowledges what was never sent. */
static inline bool rdmud_recovery_take_ack(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                           const rdmud_header_t *header, const uint8_t *ranges,
                                           size_t ranges_size, rdmud_time_t now)
{
    if (header->ack == peer->acked && header->credit == peer->credit
        && 0 == (header->flags & RDMUD_FLAG_ECHO) && header->kind < RDMUD_PACKET_ACK) {
        return true;
    }
    return rdmud_recovery_take_news(engine, peer, header, ranges, ranges_size, now);
}

/* Declares lost the packets that later ones overtook long enough ago, and sets `loss_at`. */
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
    flow->recovery.must_probe = false;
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

/* Starts the wait for an ack as if the peer had just answered. */
void rdmud_recovery_forget_silence(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* The probe timeout has expired. Adds it to `flow->recovery.silence`, or stops the timer and
 * returns false if nothing waits for the peer. */
bool rdmud_recovery_count_silence(rdmud_flow_t *flow);

/* After that, resends one packet, whose ack will tell the fate of all the others. */
void rdmud_recovery_probe(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Sends all that is in flight again, without counting it as lost to congestion. */
void rdmud_recovery_restart(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Finishes every send to a peer that has left. */
void rdmud_recovery_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow);

enum {
    RDMUD_FAST_SAMPLING = 4, /* round trips of a conversation for each that is measured */
};

/* For a header that acknowledges just one more packet, echoes a stamp and leaves the credit alone.
 * Returns false, with nothing changed, unless that is all there is to it. */
static RDMUD_IN_LINE bool rdmud_recovery_take_next_ack(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                       const rdmud_header_t *header,
                                                       rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_span_t *span = flow->sent.spans;
    /* With one more in flight at most, and that sent later, nothing can have been overtaken. */
    if (RDMUD_UNLIKELY(NULL == span || !span->is_fast || span->seq != peer->acked
                       || header->ack != span->seq + 1 || peer->next_seq - header->ack > 1
                       || (uint32_t) (span->sent_at >> RDMUD_STAMP_SHIFT) != header->echo
                       || 0 != flow->recovery.backoff || RDMUD_NEVER != flow->recovery.loss_at
                       || peer->cwnd.packets <= 4)) {
        return false;
    }
    peer->acked = header->ack;
    peer->has_answered = true;
    if (0 == header->ack % RDMUD_FAST_SAMPLING || 0 == peer->rtt.mean) {
        rdmud_rtt_sample(&peer->rtt, now - span->sent_at, engine->config.min_timeout);
    }
    flow->recovery.silence = 0;
    rdmud_span_unlink(flow, &flow->sent.spans, 1, RDMUD_SPAN_IN_FLIGHT);
    if (NULL == flow->sent.spans) {
        flow->recovery.probe_at = RDMUD_NEVER;
    } else {
        rdmud_recovery_arm_probe(engine, flow, now);
    }
    return true;
}

#endif
