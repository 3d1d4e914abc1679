/* Which peers deserve a connection. A peer with `rc_threshold` of heat gets a free place, and
 * takes the place of the coldest connected peer only if it is several times hotter. */
#ifndef RDMUD_PROMOTION_H
#define RDMUD_PROMOTION_H

#include "core/flow.h"

/* Adds the peer's latest traffic to its heat, and offers it a connection if it has earned one. */
void rdmud_promotion_review(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Whether a connection to this peer may be opened now. If not for lack of a place, and the peer is
 * hot enough, starts to free one. */
bool rdmud_promotion_admits(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* An attempt has ended. The wait before we start another doubles each time. */
void rdmud_promotion_hold_off(rdmud_peer_t *peer, rdmud_time_t now);

/* Makes the next hold-off the shortest one again. */
static inline void rdmud_promotion_forget_failures(rdmud_peer_t *peer)
{
    peer->rc_failures = 0;
}

/* Stops offering connections to a peer that has left. */
static inline void rdmud_promotion_rule_out(rdmud_peer_t *peer)
{
    peer->rc_after = RDMUD_NEVER;
}

#endif
