/* The connections of a port. verbs_rc_plan.c sizes them, verbs_rc_port.c makes what they share, and
 * verbs_rc_pool.c keeps receive buffers. verbs_rc_ep.c opens and closes one end, which a joiner
 * ties to the other. verbs_rc_send.c and verbs_rc_receive.c move data. What is shared exists only
 * while some end does.
 *
 * Whatever can block is a task, and verbs_rc_tasks.c runs one at a time as a job. Only a task's
 * `finish` changes `eps` and `ep_count`, so its `work` may read them. Other code reaches an end's
 * queues and buffers only while it is in `eps`, and what is shared only while `ep_count` is not
 * 0.
 *
 * Every datagram uses up one receive. With an SRQ, a sender that finds none waits and retries.
 * Otherwise it is held to credits, since on iWARP a missing receive is fatal. A datagram sent by
 * RDMA write lands in a ring, which takes credits too, and is copied into the buffer of the receive
 * that it used up, so that no loan can block the ring.
 *
 * Credits return by an RDMA write to the sender's mailbox, which needs neither a receive nor a
 * header. It writes one byte, a total modulo 256, because a wider value could be seen in part. */
#ifndef RDMUD_VERBS_RC_STATE_H
#define RDMUD_VERBS_RC_STATE_H

#include "link/job.h"
#include "link/rc.h"
#include "link/verbs/queue.h"

enum {
    RDMUD_RC_TRANSFERS = 16, /* unfinished on one connection, at most; a power of two */
    RDMUD_RC_MAX_CREDITS = UINT8_MAX,
};

/* The contents of a token. */
typedef struct rdmud_rc_ep_address {
    rdmud_address_t address; /* `port` is the joiner's; `qkey` is random, and new for each end */
    uint64_t mailbox;
    uint64_t ring; /* 0 unless this end wants datagrams written */
    uint32_t mailbox_key;
    uint32_t ring_key;
    uint16_t index;  /* of the end within its port */
    uint8_t credits; /* to begin with; also the number of cells in the ring */
    uint8_t reads;   /* that may be under way, in each direction */
    uint8_t has_srq;
    uint8_t unused[3];
} rdmud_rc_ep_address_t;

typedef struct rdmud_rc_mailbox {
    _Alignas(RDMUD_BUFFER_ALIGNMENT) volatile uint8_t credits; /* returned by the other end */
    uint8_t returned;                                          /* by this end */
    uint8_t scratch; /* source and sink of the read that confirms a write */
} rdmud_rc_mailbox_t;

/* What a call on iWARP carries. Anyone can call, so it proves that the caller has seen the end's
 * card. */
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
} rdmud_rc_slot_t;

/* The buffers of one receive queue. They outlive it until the last loan is back. */
typedef struct rdmud_rc_pool {
    struct ibv_recv_wr *idle;
    uint32_t idle_count;
    uint32_t posted_count;
    uint32_t watermark;
    uint32_t depth;
    bool awaits_greeting; /* the next arrival is not a datagram */
    bool is_retired;
    struct rdmud_rc_ep *ep; /* NULL for the SRQ's */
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
    bool is_urgent; /* it goes ahead of all that are not */
} rdmud_rc_task_t;

/* A datagram owns a place in the send queue, and the cell of `send_buffers` that it was copied to,
 * until a completion for it or a later datagram is polled. Transfers and credits have places apart.
 */
typedef struct rdmud_rc_ep {
    struct ibv_qp *qp;
    uint32_t sent;
    uint32_t room;       /* in the send queue; 0 unless up */
    uint32_t send_index; /* the next in `send_buffers` */
    uint32_t inline_size;
    uint32_t mtu; /* the smaller of the two ends' */
    bool needs_credit;
    bool writes; /* both ways */
    bool is_returning_credits;
    rdmud_rc_ep_state_t state;
    uint32_t own_ring_index;
    uint32_t peer_ring_index;
    uint32_t credits_owed;
    rdmud_rc_mailbox_t *mailbox;
    struct ibv_mr *send_buffers;
    struct ibv_mr *ring;
    rdmud_rc_pool_t *pool; /* NULL with an SRQ */

    uint32_t transfers_started;
    uint32_t transfers_done;
    uint32_t transfers_reported;
    void *cookies[RDMUD_RC_TRANSFERS];

    bool must_report_opened;
    bool must_report_up;
    bool must_report_broken;
    bool has_events; /* and so is in the port's list */
    struct rdmud_rc_ep *next_with_events;
    void *owner;
    rdmud_rc_token_t *token; /* the owner's */
    int error;               /* that broke it */

    const rdmud_rc_task_t *task; /* that waits for its turn, or NULL */
    struct rdmud_rc_ep *next_with_task;
    uint32_t qp_num; /* of the queue pair while it may be used, or else 0 */
    bool is_listed;  /* in the port's `eps` */
    bool is_closing;
    bool was_last; /* to leave `eps` */
    bool is_gone;  /* but for this record */
    bool is_forgotten;

    atomic_bool is_flushed; /* it has failed, and holds no buffer of the SRQ */
    bool leads;
    bool was_greeted;
    struct rdma_cm_id *id;   /* iWARP only, */
    uint8_t initiator_depth; /* as is this */
    rdmud_rc_ep_address_t own;
    rdmud_rc_ep_address_t peer;
} rdmud_rc_ep_t;

/* How two ends are tied together. An `int` result is 0 or an errno value. `start_connect` and
 * `progress` must not block, and assign tasks for that. The others are part of a task's work. */
typedef struct rdmud_rc_cm {
    /* Readies a new queue pair for receives, and says in `own.address` where to find it. */
    int (*prepare)(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);
    int (*start_connect)(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);

    /* The rest are NULL where joining takes no time. */
    void (*progress)(rdmud_rc_port_t *port);
    void (*disconnect)(rdmud_rc_ep_t *ep);
    void (*stop)(rdmud_rc_port_t *port); /* after the last end has gone */
} rdmud_rc_cm_t;

struct rdmud_rc_port {
    rdmud_rc_t rc;
    rdmud_completions_t completions;
    bool has_deferred_work; /* a backlog, a task, or work for the joiner */
    uint32_t send_depth;
    uint32_t signal_mask;
    uint32_t buffer_size;
    struct ibv_srq *srq;
    rdmud_rc_pool_t *pool; /* the SRQ's */
    struct ibv_mr *mailboxes;
    rdmud_rc_ep_t **eps; /* by index */
    uint32_t ep_count;
    rdmud_rc_ep_t *with_events;
    struct ibv_recv_wr *backlog; /* arrivals that closing an end took off the CQ, oldest first */
    struct ibv_recv_wr **backlog_end;

    bool uses_threads;
    rdmud_job_t job;
    const rdmud_rc_task_t *task; /* that the job runs, or NULL */
    rdmud_rc_ep_t *task_ep;
    int task_error;
    rdmud_rc_ep_t *with_tasks; /* that wait, the next first */

    uint32_t max_eps;
    uint32_t srq_depth; /* 0: there is to be none */
    uint32_t credits;
    uint8_t reads;
    int wanted_inline;
    bool wants_writes;
    bool uses_odp;
    bool is_iwarp;
    bool raises_sigpipe; /* see sigpipe.h */
    unsigned qp_faults_seen;
    unsigned shared_faults_seen;
    int descriptor; /* an epoll set of all that can wake a sleeper */
    const rdmud_rc_cm_t *cm;
    struct rdma_cm_id *listener; /* iWARP only, */
    int interface;               /* as is this index */
    rdmud_device_t device;       /* on iWARP our own, else a copy of the UD link's */
};

static inline rdmud_rc_port_t *rdmud_rc_port_of(const rdmud_link_t *link)
{
    return RDMUD_CONTAINER_OF(link, rdmud_rc_port_t, rc.link);
}

/* A route holds the address of its end. */
static inline rdmud_rc_ep_t *rdmud_rc_ep_of(const rdmud_route_t *route)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a route is made of integers */
    return (rdmud_rc_ep_t *) (uintptr_t) route->opaque[0];
}

static inline rdmud_route_t rdmud_rc_route_to(const rdmud_rc_ep_t *ep)
{
    return (rdmud_route_t){{(uintptr_t) ep}};
}

/* A confirmed write takes two places, and the return of credits one. */
static inline uint32_t rdmud_rc_max_send_wr(const rdmud_rc_port_t *port)
{
    return port->send_depth + 2 * port->rc.transfer_depth + 1;
}

#endif
