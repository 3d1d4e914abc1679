/* RDMA reads and writes. A connection carries them (rc.h), and so does a datagram link that needs
 * no connection for them, as with EFA's SRD. Like link.h, this names no verbs type. */
#ifndef RDMUD_RDMA_H
#define RDMUD_RDMA_H

#include "link/link.h"

/* One RDMA read or write, of at least one byte. */
typedef struct rdmud_transfer {
    void *local;
    uint64_t remote;
    uint32_t length;
    uint32_t local_key;
    uint32_t remote_key;
    bool is_write;
    bool is_aside; /* the peer will be told of this write through another of its adapters */
    void *cookie;
} rdmud_transfer_t;

/* The RDMA of a datagram link. Transfers are unordered, and each may fail without harm to the
 * others. One fails if the peer's link has no route to ours yet.
 *
 * A transfer cannot be recalled. If the peer's host is dead, it lasts until the adapter gives up.
 * The link's `poll`
 * ends it by lending an empty arrival whose `owner` is the cookie. */
typedef struct rdmud_rdma {
    /* Starts a transfer that is not `is_aside`, or returns false. There must be `room`. */
    bool (*transfer)(rdmud_link_t *link, const rdmud_route_t *route,
                     const rdmud_transfer_t *transfer);

    /* The `link_index` of the peer's port at the end of a route. It is untrusted. */
    unsigned (*remote_link)(const rdmud_route_t *route);

    uint32_t room;      /* transfers that may be started now */
    uint32_t max_read;  /* bytes in one transfer; 0 if the device cannot read */
    uint32_t max_write; /* likewise */
} rdmud_rdma_t;

#endif
