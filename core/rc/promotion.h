/* Which peers get a connection. A peer whose heat reaches `rc_threshold` gets one while there
 * are fewer than `rc_max`. After that it displaces the coldest connected peer, but only if it is
 * several times hotter. */
#ifndef RDMUD_PROMOTION_H
#define RDMUD_PROMOTION_H

#include "core/flow.h"

/* Adds the peer's latest traffic to its heat, and offers it a connection if it has earned one or
 * if a coming transfer of `length` bytes will. Only traffic that has moved displaces a peer. */
void rdmud_promotion_consider(rdmud_engine_t *engine, rdmud_flow_t *flow, uint64_t length,
                              rdmud_time_t now);

static inline void rdmud_promotion_review(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                          rdmud_time_t now)
{
    rdmud_promotion_consider(engine, flow, 0, now);
}

/* Returns whether a connection to this peer may be opened now. If only `rc_max` forbids it and
 * the peer is hot enough, this starts to retire another connection. */
bool rdmud_promotion_admits(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* Call this when an attempt has ended. It delays our next offer, by twice as long each time. */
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
