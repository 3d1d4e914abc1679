/* Read-only summaries of a peer's state, for reports and error messages. */
#ifndef RDMUD_VIEW_H
#define RDMUD_VIEW_H

#include "core/engine.h"

typedef struct rdmud_peer_way {
    const rdmud_link_t *link;
    /* The index among its contact's paths, or RDMUD_UNKNOWN_PATH if we only answer the way that
     * its packets came. */
    int path;
    uint32_t mtu;
    bool is_connected;
} rdmud_peer_way_t;

typedef struct rdmud_peer_view {
    rdmud_name_t name;
    rdmud_peer_way_t way;
    int rails; /* how many rails have carried its large messages */
    bool has_answered;
    bool has_carried;
    bool has_used_rc;
    uint64_t waiting_messages; /* sent to it, and not yet acknowledged */
    uint64_t waiting_bytes;
    uint64_t waiting_accesses; /* unfinished parts of puts, gets and atomics */
} rdmud_peer_view_t;

rdmud_peer_way_t rdmud_peer_way(const rdmud_peer_t *peer);

/* This takes time in proportion to what is waiting for the peer. */
rdmud_peer_view_t rdmud_peer_view(const rdmud_engine_t *engine, const rdmud_peer_t *peer);

/* Returns the peer after `peer`, in no particular order. NULL gives the first peer, and the last
 * peer gives NULL. */
const rdmud_peer_t *rdmud_engine_next_peer(const rdmud_engine_t *engine, const rdmud_peer_t *peer);

#endif
