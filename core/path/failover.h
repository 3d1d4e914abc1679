/* Failover and PMTU discovery. When a path falls silent, a search pings every path, to find one
 * that works or a packet size that passes. Later, reviews ping the better paths, to bring the
 * peer back to one. A side that moves tells the other, which follows. */
#ifndef RDMUD_FAILOVER_H
#define RDMUD_FAILOVER_H

#include "core/flow.h"
#include "core/receive/packet.h"

/* Call this at each PTO. After enough silence it sends a round of pings, or acts on the answers
 * to earlier rounds. */
void rdmud_failover_search(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Pings, now and then, the paths that a peer would rather be on. Call it while the peer
 * `is_away`. */
void rdmud_failover_review(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* Answers a ping. `peer` is NULL if the sender is unknown. */
void rdmud_failover_take_ping(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_rail_t *rail,
                              const rdmud_arrival_t *arrival, const rdmud_header_t *header,
                              const rdmud_payload_t *payload, rdmud_time_t now);
void rdmud_failover_take_pong(rdmud_engine_t *engine, rdmud_peer_t *peer,
                              const rdmud_payload_t *payload, rdmud_time_t now);

/* Discards what earlier pings have found. The count of rounds goes on, so that late answers to them
 * are not taken for new ones. */
static inline void rdmud_failover_forget_answers(rdmud_flow_t *flow)
{
    flow->search = (rdmud_search_t){.round = flow->search.round};
}

#endif
