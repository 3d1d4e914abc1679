/* How things stand with a peer, for telling the user. */
#ifndef RDMUD_VIEW_H
#define RDMUD_VIEW_H

#include "core/engine.h"

typedef struct rdmud_peer_way {
    const rdmud_link_t *link;
    int path; /* among its contact's; RDMUD_UNKNOWN_PATH if it is only the way its packets came */
    uint32_t mtu;
    bool is_connected;
} rdmud_peer_way_t;

typedef struct rdmud_peer_view {
    rdmud_name_t name;
    rdmud_peer_way_t way;
    int rails; /* that have carried its large messages */
    bool has_answered;
    bool has_carried;
    bool has_used_rc;
    uint64_t waiting_messages; /* sent to it, and not yet acknowledged */
    uint64_t waiting_bytes;
    uint64_t waiting_accesses; /* unfinished parts of puts, gets and atomics */
} rdmud_peer_view_t;

rdmud_peer_way_t rdmud_peer_way(const rdmud_peer_t *peer);

/* Walks through all that waits for the peer. */
rdmud_peer_view_t rdmud_peer_view(const rdmud_engine_t *engine, const rdmud_peer_t *peer);

/* The peer after `peer` in no particular order: the first for NULL, and NULL after the last. */
const rdmud_peer_t *rdmud_engine_next_peer(const rdmud_engine_t *engine, const rdmud_peer_t *peer);

#endif
