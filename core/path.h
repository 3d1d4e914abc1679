/* Which way a peer's packets go. A peer has one path at a time. When that falls silent, pings find
 * another that works, or a size of packet that passes; later pings bring it back to a better one.
 * A side that moves tells the other, which follows. */
#ifndef RDMUD_PATH_H
#define RDMUD_PATH_H

#include "core/inbox.h"

/* Remembers the contact's paths, and takes the first that has a route. A peer that is known from
 * its packets stays on their rail. Returns 0 or an errno value: EINPROGRESS, with nothing changed,
 * while a link is still looking for the best. */
int rdmud_path_choose(rdmud_engine_t *engine, rdmud_peer_t *peer, const rdmud_contact_t *contact);

/* For a new peer or strand: takes the way that its packet came. */
void rdmud_path_follow(rdmud_peer_t *peer, rdmud_rail_t *rail, const rdmud_route_t *route);

/* What a peer may send to us, whichever of our paths to it it answers on. */
uint16_t rdmud_path_safe_mtu(const rdmud_peer_t *peer);

/* A probe is due, after `flow->silence`. Sends a round of pings, or acts on the earlier ones. */
void rdmud_path_search(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* For a peer that `is_away`: now and then pings the paths that it would rather be on. */
void rdmud_path_review(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* `peer` is NULL for a sender that is unknown. */
void rdmud_path_take_ping(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_rail_t *rail,
                          const rdmud_arrival_t *arrival, const rdmud_header_t *header,
                          const rdmud_payload_t *payload, rdmud_time_t now);
void rdmud_path_take_pong(rdmud_engine_t *engine, rdmud_peer_t *peer,
                          const rdmud_payload_t *payload, rdmud_time_t now);

/* Packets are going missing: lets the link look at its device, unless it has just done so. */
void rdmud_rail_tend(rdmud_rail_t *rail, rdmud_time_t now);

#endif
