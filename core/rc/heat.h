/* Heat measures how busy each peer is, which decides who gets a connection.
 *
 * A peer's heat is the number of packets exchanged with it, halved for each `rc_half_life` that
 * this engine spends communicating. It does not decay while the program computes, so the phases
 * of one program do not evict each other's connections. */
#ifndef RDMUD_HEAT_H
#define RDMUD_HEAT_H

#include "core/flow.h"

enum {
    RDMUD_MAX_HEAT = 1 << 29
};

/* Returns the heat that a transfer of `length` bytes is credited with before it has begun. That
 * is none on a path that has been losing packets. */
uint64_t rdmud_heat_promised(const rdmud_peer_t *peer, uint64_t length);

/* Counts bytes that move by RDMA, and returns how many packets they stand for. */
uint32_t rdmud_heat_count_bytes(rdmud_engine_t *engine, rdmud_flow_t *flow, uint64_t length);

/* Now and then tells the peer of such packets, since its processor sees none. */
void rdmud_heat_tell(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t packets,
                     rdmud_time_t now);

/* Loss costs RC a timeout where it costs datagrams a round trip, so it counts against a peer. */
void rdmud_heat_count_loss(const rdmud_flow_t *flow, uint32_t packets);

static inline bool rdmud_heat_needs_review(const rdmud_engine_t *engine, const rdmud_peer_t *peer)
{
    return peer->traffic >= engine->review_traffic;
}

static inline void rdmud_heat_count(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t packets)
{
    if (NULL != flow->peer->rail->connected) {
        flow->peer->traffic += packets;
        if (RDMUD_UNLIKELY(rdmud_heat_needs_review(engine, flow->peer))) {
            rdmud_flow_make_ready(engine, flow);
        }
    }
}

/* Applies the decay, adds the peer's latest traffic, and returns its heat. */
uint32_t rdmud_heat_of(const rdmud_engine_t *engine, rdmud_peer_t *peer);

/* Advances the clock by which heat decays. */
void rdmud_heat_advance_clock(rdmud_engine_t *engine, rdmud_time_t now);

#endif
