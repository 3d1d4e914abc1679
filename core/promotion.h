/* Which peers deserve a connection.
 *
 * A peer's heat is the packets exchanged with it, halved each `rc_half_life` of the time that this
 * engine spends communicating. Time spent computing cools nobody, so the phases of one program do
 * not evict each other. A peer with `rc_threshold` of heat gets a free place, and takes the place
 * of the coldest connected peer only if it is several times hotter. */
#ifndef RDMUD_PROMOTION_H
#define RDMUD_PROMOTION_H

#include "core/flow.h"

enum {
    RDMUD_MAX_HEAT = 1 << 29
};

/* Adds the peer's latest traffic to its heat, and offers it a connection if it has earned one. */
void rdmud_promotion_review(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Whether a connection to this peer may be opened now. If not for lack of a place, and the peer is
 * hot enough, starts to free one. */
bool rdmud_promotion_admits(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* An attempt has ended. The wait before we start another doubles each time. */
void rdmud_promotion_hold_off(rdmud_peer_t *peer, rdmud_time_t now);

/* Counts an RDMA transfer, and now and then tells the peer, whose processor sees none. */
void rdmud_promotion_count_transfer(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t length,
                                    rdmud_time_t now);

/* Loss costs RC a timeout where it costs datagrams a round trip, so it counts against a peer. */
void rdmud_promotion_count_loss(const rdmud_flow_t *flow, uint32_t packets);

static inline bool rdmud_promotion_is_due(const rdmud_engine_t *engine, const rdmud_peer_t *peer)
{
    return peer->traffic >= engine->review_traffic;
}

static inline void rdmud_promotion_count(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                         uint32_t packets)
{
    if (NULL != flow->peer->rail->connected) {
        flow->peer->traffic += packets;
        if (RDMUD_UNLIKELY(rdmud_promotion_is_due(engine, flow->peer))) {
            rdmud_flow_make_ready(engine, flow);
        }
    }
}

#endif
