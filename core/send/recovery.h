/* What the sender learns from acks and from silence: which packets arrived and which were lost. */
#ifndef RDMUD_RECOVERY_H
#define RDMUD_RECOVERY_H

#include "core/flow.h"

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

/* Starts the wait for an ack afresh. */
void rdmud_recovery_arm_probe(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Its two halves. */
static inline bool rdmud_recovery_must_back_off(const rdmud_engine_t *engine,
                                                const rdmud_flow_t *flow, rdmud_time_t timeout)
{
    return 0 != flow->backoff || timeout > engine->config.max_timeout;
}

static inline void rdmud_recovery_probe_after(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                              rdmud_time_t timeout, rdmud_time_t now)
{
    flow->probe_interval = timeout;
    flow->probe_at = now + timeout;
    rdmud_flow_wake_by(engine, flow, flow->probe_at);
}

/* Starts the wait for an ack as if the peer had just answered. */
void rdmud_recovery_forget_silence(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* The probe timeout has expired. Adds it to `flow->silence`, or stops the timer and returns false
 * if nothing waits for the peer. */
bool rdmud_recovery_count_silence(rdmud_flow_t *flow);

/* After that, resends one packet, whose ack will tell the fate of all the others. */
void rdmud_recovery_probe(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Sends all that is in flight again, without counting it as lost to congestion. */
void rdmud_recovery_restart(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Finishes every send to a peer that has left. */
void rdmud_recovery_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow);

#endif
