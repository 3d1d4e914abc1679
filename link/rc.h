/* Reliable connections and RDMA beside a datagram link. Like link.h, this names no verbs type.
 *
 * Each side of a connection is an endpoint: an RC QP with its buffers. The connections of one port
 * together form one more link. Its routes are endpoints, and its `route_to` and `route_back` fail.
 * What it is given as datagrams arrives once and in order, through `poll` as usual, and may be as
 * long as the lesser `max_message` of the two ports. An arrival is aligned to 8 bytes. It names the
 * owner of its endpoint, and none is lent once that has been closed or forgotten. While a
 * connection is full, `send` takes nothing; it does not queue. Any connection may break at any time
 * and lose what it was carrying, without harm to the others. */
#ifndef RDMUD_RC_H
#define RDMUD_RC_H

#include "link/rdma.h"

/* The address of an endpoint, which the peer needs in order to connect. It travels over datagrams,
 * and is untrusted when it arrives. */
typedef struct rdmud_rc_token {
    uint8_t opaque[64];
} rdmud_rc_token_t;

typedef enum rdmud_rc_event_kind {
    RDMUD_RC_OPENED, /* an `open` that was in progress is done, and the token is filled in */
    RDMUD_RC_CLOSED, /* a `close` that was in progress is done, and the endpoint is gone */
    RDMUD_RC_UP,     /* comes once; the endpoint can receive, and can send once its peer is up */
    RDMUD_RC_BROKEN, /* comes once, any time after `open`; only `close` or `forget` may follow */
    RDMUD_RC_DONE,   /* a transfer's bytes are in place, at the peer too */
} rdmud_rc_event_kind_t;

typedef struct rdmud_rc_event {
    rdmud_rc_event_kind_t kind;
    void *owner;  /* as given to `open` */
    void *cookie; /* RDMUD_RC_DONE: as given in the transfer */
} rdmud_rc_event_t;

typedef struct rdmud_rc rdmud_rc_t;

typedef struct rdmud_rc_ops {
    /* Creates an endpoint. Returns 0 or an errno value. With EINPROGRESS the route is already set
     * and the endpoint may be closed; RDMUD_RC_OPENED or RDMUD_RC_BROKEN follows, and `token` must
     * stay valid until then. If the port is full but an endpoint is being destroyed, the new one
     * waits for that. The port's shared queues and buffers may not be created until the first
     * call. */
    int (*open)(rdmud_rc_t *rc, void *owner, rdmud_route_t *route, rdmud_rc_token_t *token);

    /* Connects the endpoint to the peer's. The peer makes the same call, earlier or later, and
     * exactly one of the two passes `leads`. If this returns 0, RDMUD_RC_UP or RDMUD_RC_BROKEN
     * follows, unless the peer never connects. If it returns an errno value, only `close` may
     * follow. */
    int (*connect)(rdmud_rc_t *rc, const rdmud_route_t *route, const rdmud_rc_token_t *token,
                   bool leads);

    /* Destroys an endpoint in any state. Returns 0 if it is gone. Otherwise returns EINPROGRESS,
     * and the only further event for it is RDMUD_RC_CLOSED. Once it is gone, the adapter no longer
     * touches the user's memory on its behalf. Arrivals that are on loan stay valid. */
    int (*close)(rdmud_rc_t *rc, const rdmud_route_t *route);

    /* Like `close`, but no event follows. It may also be called while a `close` is in progress. It
     * is the only operation that blocks: if the endpoint has unfinished transfers, it waits until
     * the endpoint is gone. */
    void (*forget)(rdmud_rc_t *rc, const rdmud_route_t *route);

    /* Starts a transfer of at most `max_transfer` bytes, or returns false. A connection may have
     * `transfer_depth` unfinished transfers. Below that limit, only a broken connection refuses
     * one. */
    bool (*transfer)(rdmud_rc_t *rc, const rdmud_route_t *route, const rdmud_transfer_t *transfer);

    /* Takes the next event, if there is one. Any call except the link's `pin` and `unpin` may cause
     * events. The descriptor from `arm` also becomes readable for the events that `poll` would
     * find. */
    bool (*next_event)(rdmud_rc_t *rc, rdmud_rc_event_t *event);
} rdmud_rc_ops_t;

/* Belongs to the datagram link whose `rc` points to it, and is closed with that. */
struct rdmud_rc {
    rdmud_link_t link; /* `send_room` is never 0; `address` is the datagram link's */
    const rdmud_rc_ops_t *ops;
    bool has_events;      /* if false, `next_event` has nothing and need not be called */
    uint32_t window;      /* short datagrams that a connection is sure to take before it is full */
    uint32_t max_message; /* from the datagram link's MTU up to RDMUD_MAX_MTU; it never changes */
    uint32_t transfer_depth; /* at least 1 */
    uint32_t max_transfer;
};

/* Returns the link that pins memory for this port, or NULL if the port has no adapter. On iWARP
 * that is only the link of its connections. */
static inline rdmud_link_t *rdmud_pinning_link(rdmud_link_t *link)
{
    if (NULL != link->ops->pin) {
        return link;
    }
    return NULL == link->rc ? NULL : &link->rc->link;
}

/* Closes the link's connections, if it has any. */
static inline void rdmud_rc_detach(rdmud_link_t *link)
{
    if (NULL != link->rc) {
        link->rc->link.ops->close(&link->rc->link);
    }
}

#endif
