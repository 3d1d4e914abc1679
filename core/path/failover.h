/* Changing a peer's path. When the path falls silent, pings find another that works, or a packet
 * size that passes. Later pings bring the peer back to a better path. A side that moves tells the
 * other, which follows. */
#ifndef RDMUD_FAILOVER_H
#define RDMUD_FAILOVER_H

#include "core/flow.h"
#include "core/receive/packet.h"

/* A probe is due, after `flow->recovery.silence`. Sends a round of pings, or acts on the earlier
 * ones. */
void rdmud_failover_search(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* For a peer that `is_away`: now and then pings the paths that it would rather be on. */
void rdmud_failover_review(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* `peer` is NULL for a sender that is unknown. */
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
