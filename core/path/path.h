/* The paths to a peer, and which of them its packets take. A peer has one path at a time. */
#ifndef RDMUD_PATH_H
#define RDMUD_PATH_H

#include "core/state.h"

/* Remembers the contact's paths, and takes the first that has a route. A peer that is already
 * known from its packets stays on their rail. Returns 0 or an errno value. EINPROGRESS means
 * that a link is still resolving the best route, and that nothing has changed. */
int rdmud_path_choose(rdmud_engine_t *engine, rdmud_peer_t *peer, const rdmud_contact_t *contact);

/* Gives a new peer or subflow this route, with the smallest MTU. */
void rdmud_path_follow(rdmud_peer_t *peer, rdmud_rail_t *rail, const rdmud_route_t *route);

/* Returns the size of packet that the peer may send to us, on whichever of our paths to it it
 * answers. */
uint16_t rdmud_path_safe_mtu(const rdmud_peer_t *peer);

/* Takes the PMTU that a stranger has stated, unless one is known already. `mtu` comes off the
 * wire. */
void rdmud_peer_learn_mtu(rdmud_peer_t *peer, uint64_t mtu);

/* A way is a path whose route has been resolved, so that packets can be sent on it. */
typedef struct rdmud_way {
    rdmud_rail_t *rail;
    rdmud_route_t route;
    uint16_t mtu;
    uint8_t path;
} rdmud_way_t;

static inline rdmud_way_t rdmud_current_way(const rdmud_peer_t *peer)
{
    return (rdmud_way_t){peer->rail, peer->route, peer->mtu, peer->path};
}

static inline int rdmud_path_count(const rdmud_peer_t *peer)
{
    return NULL == peer->main->paths ? 0 : peer->main->paths->count;
}

/* Resolves one of the peer's paths. Returns 0 or an errno value, as a link's `route_to` does. */
int rdmud_way_of(rdmud_engine_t *engine, const rdmud_peer_t *peer, int path, rdmud_way_t *way);

/* Makes the peer's new packets go this way. */
void rdmud_path_take(rdmud_peer_t *peer, const rdmud_way_t *way);

/* Records that the peer's `mtu` is the PMTU, and no longer a safe guess. */
static inline void rdmud_path_trust_mtu(rdmud_peer_t *peer)
{
    peer->knows_mtu = true;
}

/* Records that the peer's `mtu` has been lowered because its path drops larger packets. */
static inline void rdmud_path_note_narrowed(rdmud_peer_t *peer)
{
    if (peer->path < rdmud_path_count(peer)) {
        peer->main->paths->entries[peer->path].address.mtu = peer->mtu;
    }
    rdmud_path_trust_mtu(peer);
    peer->is_narrowed = true;
}

/* Records that a subflow is not on its own path. */
static inline void rdmud_path_note_away(rdmud_peer_t *subflow)
{
    subflow->is_away = true;
}

#endif
