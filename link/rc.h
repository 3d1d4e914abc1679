/* Reliable connections and RDMA beside a datagram link. Like link.h, this names no verbs type.
 *
 * The connections of one port are together one more link: its routes are connections, and its
 * datagrams, of the same MTU as the datagram link's, arrive as usual. Its `route_to` and
 * `route_back` fail. `send` takes nothing, rather than queueing, while a connection is full.
 * Any connection may break at any time, losing what it carried; nothing else suffers. */
#ifndef RDMUD_RC_H
#define RDMUD_RC_H

#include "link/link.h"

/* What one end tells the other, over datagrams, so that it can connect. Untrusted on arrival. */
typedef struct rdmud_rc_token {
    uint8_t opaque[64];
} rdmud_rc_token_t;

typedef enum rdmud_rc_event_kind {
    RDMUD_RC_OPENED, /* after an `open` that was in progress: the token is filled in */
    RDMUD_RC_CLOSED, /* after a `close` that was in progress: the end is gone */
    RDMUD_RC_UP,     /* once: this end can receive, and can send as soon as the other end is up */
    RDMUD_RC_BROKEN, /* once, at any time after `open`; only `close` or `forget` may follow */
    RDMUD_RC_DONE,   /* a transfer's bytes are in place, at the peer too */
} rdmud_rc_event_kind_t;

typedef struct rdmud_rc_event {
    rdmud_rc_event_kind_t kind;
    void *owner;  /* as given to `open` */
    void *cookie; /* RDMUD_RC_DONE: as given in the transfer */
} rdmud_rc_event_t;

/* One RDMA read or write, of 1 to `max_transfer` bytes. */
typedef struct rdmud_transfer {
    void *local;
    uint64_t remote;
    uint32_t length;
    uint32_t local_key;
    uint32_t remote_key;
    bool is_write;
    bool is_aside; /* news of a write will reach the peer through another of its adapters */
    void *cookie;
} rdmud_transfer_t;

enum {
    RDMUD_ACCESS_LOCAL_WRITE = 1 << 0, /* as the destination of a get */
    RDMUD_ACCESS_REMOTE_READ = 1 << 1,
    RDMUD_ACCESS_REMOTE_WRITE = 1 << 2,
    RDMUD_ACCESS_REMOTE_ATOMIC = 1 << 3, /* by messages; adapters are never given this right */
};

/* Memory that one port's adapter may reach. */
typedef struct rdmud_pin {
    void *region; /* the link's */
    uint32_t local_key;
    uint32_t remote_key;
} rdmud_pin_t;

typedef struct rdmud_rc rdmud_rc_t;

typedef struct rdmud_rc_ops {
    /* Makes one end of a connection. Returns 0 or an errno value. With EINPROGRESS the route is set
     * and the end may be closed; RDMUD_RC_OPENED or RDMUD_RC_BROKEN follows, and `token` must last
     * until then. It waits for the place of an end that is still being destroyed. The port's shared
     * queues and buffers may wait for the first call. */
    int (*open)(rdmud_rc_t *rc, void *owner, rdmud_route_t *route, rdmud_rc_token_t *token);

    /* Joins it to the other end, which does the same, before or after. Exactly one of the two
     * `leads`. Returns 0, and then RDMUD_RC_UP or RDMUD_RC_BROKEN follows unless the other end
     * never connects; or an errno value, and then only `close` may follow. */
    int (*connect)(rdmud_rc_t *rc, const rdmud_route_t *route, const rdmud_rc_token_t *token,
                   bool leads);

    /* Destroys an end in any state. Returns 0 if it is gone. Or returns EINPROGRESS, and then the
     * one event that still names it is RDMUD_RC_CLOSED. Once it is gone, the adapter touches no
     * more of the user's memory for it. Arrivals that are on loan stay valid. */
    int (*close)(rdmud_rc_t *rc, const rdmud_route_t *route);

    /* The same, or after a `close` that is in progress, but no event follows. If the end has
     * unfinished transfers, this alone blocks until it is gone. */
    void (*forget)(rdmud_rc_t *rc, const rdmud_route_t *route);

    /* Starts a transfer, or returns false. At most `transfer_depth` may be unfinished on one
     * connection, and within that only a broken connection refuses. */
    bool (*transfer)(rdmud_rc_t *rc, const rdmud_route_t *route, const rdmud_transfer_t *transfer);

    /* Takes the next event, if there is one. Any call but the two below may cause events, and the
     * descriptor from `arm` also shows those that `poll` would find. */
    bool (*next_event)(rdmud_rc_t *rc, rdmud_rc_event_t *event);

    /* These two may be called from any thread, during any other call but the link's `close`.
     * `pin` asks the adapter for no more than `access` needs; it returns 0 or an errno value. */
    int (*pin)(rdmud_rc_t *rc, void *base, size_t length, unsigned access, rdmud_pin_t *pin);
    void (*unpin)(rdmud_rc_t *rc, const rdmud_pin_t *pin);
} rdmud_rc_ops_t;

/* Belongs to the datagram link whose `rc` points to it, and is closed with that. */
struct rdmud_rc {
    rdmud_link_t link; /* `send_room` is never 0; `address` is the datagram link's */
    const rdmud_rc_ops_t *ops;
    bool has_events;         /* false only if `next_event` has none, to spare the call */
    uint32_t window;         /* datagrams that one connection can have on their way */
    uint32_t transfer_depth; /* at least 1 */
    uint32_t max_transfer;
};

/* Closes the link's connections, if it has any. */
static inline void rdmud_rc_detach(rdmud_link_t *link)
{
    if (NULL != link->rc) {
        link->rc->link.ops->close(&link->rc->link);
    }
}

#endif
