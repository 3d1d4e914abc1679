/* The state that the RC modules share. An endpoint (ep) is our side of one connection: a QP and its
 * buffers. The endpoints of a port share a CQ, perhaps an SRQ, some send buffers, and a region of
 * mailboxes.
 *
 * Anything that can block is a task, and tasks run one at a time, possibly on another thread. Only
 * a task's `finish` changes `eps` and `ep_count`, so its `work` may read them. Other code may touch
 * an endpoint's QP and buffers only while it is in `eps`, and the shared objects only while
 * `ep_count` is not 0.
 *
 * Every datagram consumes one receive. With an SRQ, a sender that finds none gets an RNR NAK and
 * retries. Without one, the sender is limited by credits, because on iWARP a missing receive is
 * fatal.
 *
 * With rc_mode=write there is no SRQ, and a datagram goes by RDMA write with immediate into the
 * buffer of the very receive that it consumes. Loans come back in any order, so the receiver tells
 * the sender, just before each return of credits, in which order it has posted its buffers.
 *
 * Credits are returned by an RDMA write to the sender's mailbox, which needs neither a receive nor
 * a header. The write is one byte, the running total modulo 256, because a wider value could be
 * read half written. */
#ifndef RDMUD_VERBS_RC_STATE_H
#define RDMUD_VERBS_RC_STATE_H

#include "link/job.h"
#include "link/rc.h"
#include "link/verbs/queue.h"

enum {
    RDMUD_RC_TRANSFERS = 64,      /* the most unfinished transfers per connection; a power of two */
    RDMUD_RC_MAX_MESSAGE = 16128, /* the core's copy of one, with its bookkeeping, fits 16 KiB */
    RDMUD_RC_SHORT_SIZE = 256,    /* of a short send buffer */
    RDMUD_RC_OWN_BUFFER = 63, /* the number of an endpoint's long buffer; the shared come first */
    RDMUD_RC_MAX_CREDITS = UINT8_MAX,
    RDMUD_RC_BUCKET_BITS = 8,
    RDMUD_RC_NO_QP = RDMUD_LAST_QP_NUMBER + 1,
};

/* The address of an endpoint. This is what an rdmud_rc_token_t holds. */
typedef struct rdmud_rc_ep_address {
    /* `port` is the QP number, or on iWARP the listener's TCP port. `qkey` is a random number, new
     * for each endpoint, which gives the first PSN or the iWARP secret. */
    rdmud_address_t address;
    uint64_t mailbox;
    uint64_t buffers; /* its receive buffers; 0 unless it wants datagrams by RDMA write */
    uint32_t mailbox_key;
    uint32_t buffers_key;
    uint16_t index; /* in its port's `eps` */
    uint16_t max_message;
    uint8_t credits; /* the initial credits */
    uint8_t reads;   /* RDMA reads that may be outstanding in each direction */
    uint8_t has_srq;
    uint8_t unused;
} rdmud_rc_ep_address_t;

typedef struct rdmud_rc_mailbox {
    /* The running totals of credits that the peer has returned, and that we have. */
    _Alignas(RDMUD_BUFFER_ALIGNMENT) volatile uint8_t credits;
    uint8_t returned;
    uint8_t scratch; /* source and sink of the read that confirms a write */

    /* Only for rc_mode=write. The nth receive, modulo 256, has the buffer with this number. */
    uint8_t peer_order[RDMUD_RC_MAX_CREDITS + 1];
    uint8_t own_order[RDMUD_RC_MAX_CREDITS + 1];
} rdmud_rc_mailbox_t;

/* The private data of an iWARP connection request. Anyone can reach the listener, so the secret
 * proves that the requester was given the endpoint's address. */
typedef struct rdmud_rc_private_data {
    uint32_t secret;
    uint16_t index;
    uint8_t reads;
    uint8_t unused;
} rdmud_rc_private_data_t;

/* A receive buffer: posted, on loan, or idle and waiting to be posted. */
typedef struct rdmud_rc_slot {
    rdmud_arrival_t arrival;
    struct rdmud_rc_pool *pool;
    struct ibv_recv_wr request; /* `next` chains the idle slots, and the backlog */
    struct ibv_sge segment;
    const struct rdmud_rc_ep *ep; /* only in the backlog: where it arrived */
} rdmud_rc_slot_t;

/* The buffers of one receive queue. They outlive the queue until the last loan is returned. */
typedef struct rdmud_rc_pool {
    struct ibv_recv_wr *idle;
    uint32_t idle_count;
    uint32_t posted_count;
    uint32_t watermark;
    uint32_t depth;
    bool is_retired;
    struct rdmud_rc_ep *ep; /* NULL if this is the SRQ's pool */
    struct ibv_mr *region;
    rdmud_rc_slot_t slots[];
} rdmud_rc_pool_t;

typedef enum rdmud_rc_ep_state {
    RDMUD_EP_OPENING,
    RDMUD_EP_OPENED,
    RDMUD_EP_CONNECTING,
    RDMUD_EP_UP,
    RDMUD_EP_BROKEN,
} rdmud_rc_ep_state_t;

typedef struct rdmud_rc_port rdmud_rc_port_t;

typedef struct rdmud_rc_task {
    /* May run on another thread. Returns 0 or an errno value, which `finish` is given. */
    int (*work)(rdmud_rc_port_t *port, struct rdmud_rc_ep *ep);
    void (*finish)(rdmud_rc_port_t *port, struct rdmud_rc_ep *ep, int error);
    bool is_urgent; /* runs before every task that is not urgent */
} rdmud_rc_task_t;

/* A datagram holds one send queue entry, and the send buffer that it was copied to, until we poll a
 * completion for it or for a later datagram. Transfers and credits have send queue entries of their
 * own.
 *
 * An endpoint has a short send buffer for each such entry, which takes a header or a short
 * datagram. For longer copies it has one long buffer, and borrows more from the port. */
typedef struct rdmud_rc_ep {
    struct ibv_qp *qp;
    struct ibv_qp_ex *extended; /* NULL if the device has no ibv_wr_send */
    uint32_t qp_num; /* RDMUD_RC_NO_QP once it is broken, so that no completion finds it */
    struct rdmud_rc_ep *next_in_bucket;
    void *owner;
    bool awaits_greeting; /* the next arrival is iWARP's greeting, not a datagram */
    uint32_t sent;
    uint32_t completed;
    uint32_t fast_limit; /* `send_one` needs no further check until `sent` reaches this */
    uint32_t inline_size;
    struct ibv_sge fast_segment;
    struct ibv_send_wr fast_request; /* for `send_one` without `extended` */
    uint32_t max_message;            /* the smaller of ours and the peer's */
    uint32_t short_index;            /* the next short buffer to use */
    uint64_t held_buffers;           /* one bit for each long buffer that it is sending from */
    bool needs_credit;
    bool writes; /* datagrams go by RDMA write, in both directions */
    bool is_returning_credits;
    rdmud_rc_ep_state_t state;
    rdmud_rc_mailbox_t *mailbox;
    struct ibv_mr *send_buffers; /* the long one, then the short ones */
    rdmud_rc_pool_t *pool;       /* NULL with an SRQ */

    uint32_t transfers_started;
    uint32_t transfers_done;
    uint32_t transfers_reported;
    void *cookies[RDMUD_RC_TRANSFERS];

    bool must_report_opened;
    bool must_report_up;
    bool must_report_broken;
    bool has_events; /* it is on the port's `with_events` list */
    struct rdmud_rc_ep *next_with_events;
    rdmud_rc_token_t *token; /* the owner's, to be filled in once it is open */
    int error;               /* the errno value that broke it */

    const rdmud_rc_task_t *task; /* the task that waits for its turn, or NULL */
    struct rdmud_rc_ep *next_with_task;
    bool is_listed; /* it is in the port's `eps` */
    bool is_closing;
    bool was_last; /* it was the last to leave `eps` */
    bool is_gone;  /* only this struct is left to free */
    bool is_forgotten;

    atomic_bool is_flushed; /* its QP is in error, and holds no buffer of the SRQ */
    bool leads;
    bool was_greeted;
    struct rdma_cm_id *id;   /* iWARP only */
    uint8_t initiator_depth; /* iWARP only: the reads that the requester asked for */
    rdmud_rc_ep_address_t own;
    rdmud_rc_ep_address_t peer;
} rdmud_rc_ep_t;

/* A connection manager (CM) connects two endpoints. An `int` result is 0 or an errno value.
 * `start_connect` and `progress` must not block, so they assign tasks for whatever can. The other
 * functions run within a task's `work`. */
typedef struct rdmud_rc_cm {
    /* Moves a new QP to INIT, and records in `own.address` how the peer can reach it. */
    int (*prepare)(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);
    int (*start_connect)(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);

    /* The remaining functions are NULL for a CM that exchanges no messages of its own. */
    void (*progress)(rdmud_rc_port_t *port);
    void (*disconnect)(rdmud_rc_ep_t *ep);
    void (*stop)(rdmud_rc_port_t *port); /* called after the last endpoint has gone */
} rdmud_rc_cm_t;

struct rdmud_rc_port {
    rdmud_rc_t rc;
    rdmud_completions_t completions;
    bool has_deferred_work; /* there is a backlog, a task, or work for the CM */
    uint32_t send_depth;
    uint32_t signal_mask;
    uint32_t buffer_size;
    struct ibv_srq *srq;
    rdmud_rc_pool_t *pool;       /* the SRQ's buffers */
    struct ibv_mr *send_buffers; /* the long ones that are shared */
    uint64_t free_buffers;       /* one bit for each of those that no endpoint holds */
    struct ibv_mr *mailboxes;
    rdmud_rc_ep_t **eps; /* indexed by `own.index` */
    uint32_t ep_count;
    rdmud_rc_ep_t *with_events;
    struct ibv_recv_wr *backlog; /* arrivals drained while closing an endpoint, oldest first */
    struct ibv_recv_wr **backlog_end;

    rdmud_job_t job;
    const rdmud_rc_task_t *task; /* the task that `job` is running, or NULL */
    rdmud_rc_ep_t *task_ep;
    rdmud_rc_ep_t *with_tasks; /* endpoints whose task is waiting, in order */
    int task_error;
    bool uses_threads;

    uint32_t max_eps;
    uint32_t srq_depth; /* 0 if no SRQ is to be used */
    uint32_t credits;
    uint8_t reads;
    int wanted_inline;
    bool wants_writes;
    bool can_gather; /* a send can have two SGEs */
    bool is_iwarp;
    bool raises_sigpipe; /* see sigpipe.h */
    unsigned qp_faults_seen;
    unsigned shared_faults_seen;
    int descriptor; /* an epoll set of everything that should wake a sleeping thread */
    int timer;
    bool is_timer_set;
    const rdmud_rc_cm_t *cm;
    struct rdma_cm_id *listener; /* iWARP only */
    int interface;               /* iWARP only: the index of the network interface */
    rdmud_device_t device;       /* our own on iWARP; otherwise a copy of the UD link's */

    rdmud_rc_ep_t *buckets[1 << RDMUD_RC_BUCKET_BITS]; /* `eps`, hashed by QP number */
};

/* The ranks of a host take QP numbers in turn, so the low bits alone would often collide. */
static inline rdmud_rc_ep_t **rdmud_rc_bucket(rdmud_rc_port_t *port, uint32_t qp_num)
{
    return &port->buckets[qp_num * UINT32_C(0x9e3779b1) >> (32 - RDMUD_RC_BUCKET_BITS)];
}

/* Returns the endpoint that a completion names, or NULL if that is broken or gone. */
static inline rdmud_rc_ep_t *rdmud_rc_ep_numbered(rdmud_rc_port_t *port, uint32_t qp_num)
{
    rdmud_rc_ep_t *ep = *rdmud_rc_bucket(port, qp_num);
    while (RDMUD_UNLIKELY(NULL != ep && qp_num != ep->qp_num)) {
        ep = ep->next_in_bucket;
    }
    return ep;
}

static inline rdmud_rc_port_t *rdmud_rc_port_of(const rdmud_link_t *link)
{
    return RDMUD_CONTAINER_OF(link, rdmud_rc_port_t, rc.link);
}

/* An RC route holds a pointer to its endpoint. */
static inline rdmud_rc_ep_t *rdmud_rc_ep_of(const rdmud_route_t *route)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a route is made of integers */
    return (rdmud_rc_ep_t *) (uintptr_t) route->opaque[0];
}

static inline rdmud_route_t rdmud_rc_route_to(const rdmud_rc_ep_t *ep)
{
    return (rdmud_route_t){{(uintptr_t) ep}};
}

/* The size of a send queue. A confirmed write takes two entries, and so may returning credits. */
static inline uint32_t rdmud_rc_max_send_wr(const rdmud_rc_port_t *port)
{
    return port->send_depth + 2 * port->rc.transfer_depth + 1 + port->wants_writes;
}

static inline uint32_t rdmud_rc_shared_buffers(const rdmud_rc_port_t *port)
{
    return RDMUD_MIN((port->send_depth + 1) / 2, (uint32_t) RDMUD_RC_OWN_BUFFER);
}

/* The size of an endpoint's `send_buffers`. */
static inline size_t rdmud_rc_own_send_bytes(const rdmud_rc_port_t *port)
{
    return port->buffer_size + (size_t) port->send_depth * RDMUD_RC_SHORT_SIZE;
}

#endif
