/* A link moves datagrams through one port, and may lose, repeat or reorder them. This is all that
 * the core knows of a network, so it names no verbs or socket type. Links take no locks, so their
 * user must make one call at a time. */
#ifndef RDMUD_LINK_H
#define RDMUD_LINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RDMUD_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RDMUD_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Keeps a rare case, and the registers that it needs, out of its caller. */
#define RDMUD_OUT_OF_LINE __attribute__((noinline))
#define RDMUD_IN_LINE inline __attribute__((always_inline))
#define RDMUD_CONTAINER_OF(pointer, type, member) \
    ((type *) (void *) ((char *) (pointer) - (offsetof(type, member))))
#define RDMUD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RDMUD_MAX(a, b) ((a) > (b) ? (a) : (b))

enum {
    RDMUD_MIN_MTU = 256,   /* every link carries datagrams of this size */
    RDMUD_MAX_MTU = 16384, /* and none claims more than this */
    RDMUD_MAX_PIECES = 3,  /* per datagram */
    RDMUD_MAX_BATCH = 128, /* datagrams per send call */
    RDMUD_MAX_POLL = 32,   /* arrivals per poll call */
};

/* The two low bits of an IP packet's traffic class. */
enum {
    RDMUD_ECN_CAPABLE = 2,
    RDMUD_ECN_CONGESTED = 3,
};

/* Names a process. The upper half is its MPI job, and the lower half is its rank. */
typedef uint64_t rdmud_name_t;

typedef enum rdmud_fabric {
    RDMUD_FABRIC_UDP = 1,
    RDMUD_FABRIC_INFINIBAND,
    RDMUD_FABRIC_ROCE_V1,
    RDMUD_FABRIC_ROCE_V2,
} rdmud_fabric_t;

/* Where a link receives. Published to other processes byte for byte. */
typedef struct rdmud_address {
    uint8_t host[16];    /* the GID, or the IP address (IPv4 as ::ffff:a.b.c.d) */
    uint32_t port;       /* the queue pair number, or the UDP port */
    uint32_t qkey;       /* verbs only */
    uint16_t lid;        /* InfiniBand only */
    uint16_t pkey;       /* verbs only */
    uint16_t mtu;        /* the largest datagram, our own header included */
    uint8_t fabric;      /* an rdmud_fabric_t */
    uint8_t prefix_bits; /* how many leading bits of `host` name its subnet */
} rdmud_address_t;

/* A destination in the form that one link sends to. A plain value: whatever it refers to belongs
 * to the link, and lasts until it is pruned or the link closes. */
typedef struct rdmud_route {
    uint64_t opaque[3];
} rdmud_route_t;

typedef struct rdmud_piece {
    const void *base;
    size_t length;
} rdmud_piece_t;

/* An outgoing datagram. No piece is empty, and `length` is their sum. */
typedef struct rdmud_datagram {
    uint32_t length;
    uint8_t piece_count;
    /* The link may pad it with zeros to the length of the datagram before it, if that is cheaper to
     * send. */
    bool may_pad;
    /* The last piece, which is not the first, is in memory that is pinned with `local_key`. The
     * link may then leave it there for the adapter, which reads it at any time until the datagram
     * has arrived or is lost. The other pieces are always copied. If the memory is unpinned sooner,
     * the link loses datagrams or the connection, and no worse. */
    bool is_pinned;
    uint32_t local_key;
    rdmud_piece_t pieces[RDMUD_MAX_PIECES];
} rdmud_datagram_t;

/* A receive buffer on loan from a link. It holds datagrams from one source, one every `stride`
 * bytes, the last possibly shorter. Its contents are untrusted and may be unaligned. */
typedef struct rdmud_arrival {
    struct rdmud_link *link;
    const uint8_t *data;
    uint32_t length;
    uint32_t stride;  /* not 0, unless `length` is */
    uint32_t holders; /* for the borrower's own use */
    bool has_failed;  /* only at the end of a transfer; see rdma.h */
    void *owner;      /* on a connection: that of the endpoint at which it arrived */
} rdmud_arrival_t;

enum {
    RDMUD_ACCESS_LOCAL_WRITE = 1 << 0, /* as the destination of a get */
    RDMUD_ACCESS_REMOTE_READ = 1 << 1,
    RDMUD_ACCESS_REMOTE_WRITE = 1 << 2,
    /* Atomics are served by messages, so adapters are never given this right. */
    RDMUD_ACCESS_REMOTE_ATOMIC = 1 << 3,
};

/* A memory region that is registered with one port's adapter. */
typedef struct rdmud_pin {
    void *region; /* private to the link */
    uint32_t local_key;
    uint32_t remote_key;
} rdmud_pin_t;

typedef struct rdmud_link rdmud_link_t;

typedef bool rdmud_send_one_t(rdmud_link_t *link, const rdmud_route_t *route, const void *bytes,
                              uint32_t length);

typedef struct rdmud_link_ops {
    /* Sends the first of `count` datagrams (1 to RDMUD_MAX_BATCH) and returns how many it took;
     * the caller offers the rest again later. A datagram that the network refuses counts as taken,
     * and lost. Never blocks, and keeps no pointer into a piece that is not pinned. */
    int (*send)(rdmud_link_t *link, const rdmud_route_t *route, const rdmud_datagram_t *datagrams,
                int count);

    /* A cheaper way to send one datagram that is in one piece. It may be called even when
     * `send_room` is 0. A link may leave it NULL. */
    rdmud_send_one_t *send_one;

    /* Lends up to RDMUD_MAX_POLL arrivals, oldest first, and returns their number.
     * Also renews `send_room`. Never blocks. */
    int (*poll)(rdmud_link_t *link, rdmud_arrival_t **arrivals);

    /* Takes back an arrival. Loans may be returned in any order. */
    void (*release)(rdmud_link_t *link, rdmud_arrival_t *arrival);

    /* May be NULL. Returns how many bytes have been taken and still wait in a queue of this host,
     * which other programs share. It may make a system call. */
    uint32_t (*backlog)(const rdmud_link_t *link);

    /* May be NULL. Whether the network has marked an arrival that is on loan with ECN's "congestion
     * experienced". */
    bool (*is_marked)(const rdmud_link_t *link, const rdmud_arrival_t *arrival);

    /* Finds the route to a published address. Returns 0 or an errno value. EINPROGRESS is no
     * failure: the link is finding out, and is to be asked again. */
    int (*route_to)(rdmud_link_t *link, const rdmud_address_t *address, rdmud_route_t *route);

    /* Finds the route to the source of an arrival whose header named `sender`. It never returns
     * EINPROGRESS. Instead it gives a route on which `send` takes nothing until the link has
     * resolved it. */
    int (*route_back)(rdmud_link_t *link, const rdmud_arrival_t *arrival, rdmud_name_t sender,
                      rdmud_route_t *route);

    /* Returns a descriptor that becomes readable once a datagram arrives after this call; poll
     * once more before sleeping on it. Clears what earlier arrivals left on the descriptor.
     * Returns -1 if it cannot promise that; the caller must then come back by itself. */
    int (*arm)(rdmud_link_t *link);

    /* May be NULL. Acts on what has happened to the device, such as a port that came back with
     * another table of addresses; routes stay valid. It may make system calls, so it is called only
     * while packets go missing, and then at most every few milliseconds. */
    void (*tend)(rdmud_link_t *link);

    /* Both may be NULL. `prune` frees what the link holds for every route that has not been shown
     * to `keep` since the previous `prune`. Such routes must not be used again. */
    void (*keep)(rdmud_link_t *link, const rdmud_route_t *route);
    void (*prune)(rdmud_link_t *link);

    /* Both are NULL on a link without an adapter. They may be called from any thread, during any
     * other call but `close`. `pin` asks the adapter for no more than the RDMUD_ACCESS_ bits need,
     * and returns 0 or an errno value. The keys are good on the port's other link too. */
    int (*pin)(rdmud_link_t *link, void *base, size_t length, unsigned access, rdmud_pin_t *pin);
    void (*unpin)(rdmud_link_t *link, const rdmud_pin_t *pin);

    /* Lets the sends that were taken leave, then frees the link. No arrival may be on loan. */
    void (*close)(rdmud_link_t *link);
} rdmud_link_ops_t;

struct rdmud_link {
    const rdmud_link_ops_t *ops;
    uint32_t send_room;    /* datagrams that `send` expects to take now */
    uint32_t batch;        /* the number of full-size datagrams per `send` that is cheapest */
    uint32_t receive_room; /* full-size datagrams that can wait to be polled without loss */
    bool may_hold_more;    /* the latest poll may have left arrivals, although it returned few */
    bool is_reliable;      /* it may reorder datagrams, but counts in `errors` each that it loses */
    int last_error;        /* errno value of the latest refused send, or 0 */
    uint64_t posts;        /* system calls or doorbells spent on sending */
    uint64_t errors;       /* datagrams refused by the network or completed in error */
    rdmud_address_t address;
    struct rdmud_rc *rc;     /* the port's connections, once started; NULL if it can have none */
    struct rdmud_rdma *rdma; /* its RDMA without connections, once started; or NULL */
};

#endif
