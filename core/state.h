/* The engine's own state, shared by the files of the core. */
#ifndef RDMUD_STATE_H
#define RDMUD_STATE_H

#include "core/peer.h"
#include "core/rma/region.h"
#include "core/util/pool.h"
#include "core/util/queue.h"
#include "core/util/slabs.h"
#include "core/util/timers.h"

/* A rail is a link as the engine uses it. Each port has a rail for its datagrams, and may have a
 * second one for its connections. */
typedef struct rdmud_rail {
    rdmud_link_t *link;
    rdmud_send_one_t *send_one;   /* the link's function, or one that sends a batch of one */
    struct rdmud_rail *connected; /* on a datagram rail: the port's RC rail, or NULL */
    rdmud_rc_t *rc;               /* on an RC rail: its connections; otherwise NULL */
    rdmud_time_t active_at;       /* the latest send or arrival */
    rdmud_time_t polled_at;
    rdmud_time_t drained_at; /* whatever the link holds has arrived since then */
    rdmud_time_t batch_at;   /* the stamp of a batch that no poll has followed yet, or 0 */
    rdmud_time_t batch_time; /* from the latest batch's stamp until the poll that followed it */
    rdmud_time_t tended_at;
    rdmud_time_t lost_at; /* a reliable link has lost nothing that was sent after this */
    uint64_t errors_seen; /* the link's `errors` at that time */
    uint32_t room;        /* packets that all senders together may have in flight to it */
    uint32_t budget_room; /* the same, if its link had buffers without end */
    uint16_t credit;      /* one sender's share of that room */
    uint8_t port;         /* the index of its datagram link, in the order added */
    bool is_used;         /* it has been some peer's path */
} rdmud_rail_t;

typedef RDMUD_QUEUE(rdmud_send_t) rdmud_send_queue_t;
typedef RDMUD_QUEUE(rdmud_rma_t) rdmud_rma_queue_t;
typedef RDMUD_QUEUE(struct rdmud_flow) rdmud_flow_queue_t;
typedef RDMUD_QUEUE(struct rdmud_buffer) rdmud_buffer_queue_t;

/* A census counts the peers that are filling their windows, so that the receive room can be
 * shared among them. */
typedef struct rdmud_census {
    uint32_t senders;
    uint32_t previous_senders;
    uint16_t number;
} rdmud_census_t;

/* A flow's entry in the queue for grants (see receive/incast.h), and the message that it wants
 * to send. */
typedef struct rdmud_waiter {
    struct rdmud_waiter *next;
    uint32_t length;
    rdmud_lane_t lane;
} rdmud_waiter_t;

typedef struct rdmud_incast {
    RDMUD_QUEUE(rdmud_waiter_t) waiters;
    size_t bytes;       /* in granted reassembly buffers; limited by `buffer_budget` */
    size_t small_bytes; /* in those of small messages; limited by half of that */
    rdmud_time_t reviewed_at;
    rdmud_time_t waiter_seen_at;
    bool is_active; /* flows are waiting for grants, or were lately */
} rdmud_incast_t;

/* The bet that send/packing.h describes. */
typedef struct rdmud_packing {
    rdmud_time_t balance;
    rdmud_time_t send_time;  /* of a message that leaves alone */
    rdmud_time_t left_at;    /* when the user last got control back from a packable send */
    uint64_t packets_then;   /* the engine's count of sent packets at that time */
    rdmud_time_t held_since; /* valid while `is_holding` */
    bool is_winning;
    bool is_open; /* a packable message has been accepted since the last flush */
    bool is_holding;
    bool must_time; /* the next packable message leaves at once, to be timed */
    bool awaits_return;
} rdmud_packing_t;

typedef struct rdmud_fragment_header {
    rdmud_header_t header;
    rdmud_fragment_t fragment;
} rdmud_fragment_header_t;

/* The packets of one call on a link, while they are put together. */
typedef struct rdmud_batch {
    uint32_t count;
    uint32_t span_count;
    const struct rdmud_connection *connection; /* that it is for, or NULL */
    uint32_t mtu;                              /* at which new packets are cut */
    uint8_t port;                              /* of the rail that it is for */
    uint32_t staged;                           /* bytes of `stage` in use */
    rdmud_header_t header;                     /* what the packets have in common */
    struct rdmud_span *spans[RDMUD_MAX_BATCH];
    rdmud_datagram_t datagrams[RDMUD_MAX_BATCH];
    rdmud_fragment_header_t headers[RDMUD_MAX_BATCH];
    uint8_t *stage; /* see send/stage.h; NULL unless the batch needs it */
} rdmud_batch_t;

struct rdmud_engine {
    rdmud_engine_config_t config;
    rdmud_time_t ack_delay;
    rdmud_peer_table_t peers;
    rdmud_timers_t timers; /* holds every flow */

    /* These belong to flow, except that round counts the flushes. */
    rdmud_flow_queue_t ready;   /* flows with something to send at the next flush */
    rdmud_flow_queue_t stalled; /* flows that found a link full or memory short */
    rdmud_time_t retry_at;      /* when those flows, and `control`, are tried again */
    rdmud_time_t stuck_since;   /* the first failure since a link last took a packet */
    uint64_t packets_when_stuck;
    uint32_t flushes;

    /* These belong to receive/inbox. Messages are delivered from `fast_message` first, then from
     * `shelf`, and then from `fresh`. */
    rdmud_send_queue_t finished_sends;
    rdmud_rma_queue_t finished_rmas; /* waiting to be returned in RDMUD_EVENT_RMA */
    rdmud_buffer_queue_t control;    /* messages for the engine itself */
    rdmud_arrival_t *fast_message;   /* a message of the fast path, or NULL */
    const rdmud_record_t *fast_record;
    rdmud_peer_t *fast_sender;
    rdmud_buffer_queue_t shelf; /* messages that are in our own memory */
    rdmud_buffer_queue_t fresh; /* later messages, which may be in a link's buffers */

    /* `buffer_budget` limits each of the three counts of bytes. */
    size_t unfinished_sends; /* send/send_queue */
    size_t copied_bytes;     /* send/send_queue */
    size_t reorder_bytes;    /* receive/reorder */
    size_t unread_bytes;     /* receive/inbox */
    bool choking;            /* receive/ack: some peer has no credit because messages lie unread */
    bool closing;            /* shutdown */
    bool is_patient;         /* shutdown */
    rdmud_packing_t packing; /* send/packing */
    rdmud_census_t census;   /* receive/ack */
    rdmud_incast_t incast;   /* receive/incast */

    /* The first four belong to rc/lifecycle, and the others to rc/heat. */
    RDMUD_QUEUE(struct rdmud_connection) connections;
    uint32_t qp_count; /* limited by `rc_max` */
    int draining_connections;
    rdmud_time_t connections_changed_at; /* the latest `changed_at` of any */
    uint32_t review_traffic;             /* a peer's heat is reviewed after this many packets */
    rdmud_time_t reviewed_at;
    rdmud_time_t active_time; /* the clock by which heat decays */

    rdmud_region_table_t regions;
    uint32_t window_accesses; /* rma/target */
    uint32_t request_id;      /* of the latest segment that rma/segment has made */

    int rail_count;
    rdmud_rail_t *busy_rail; /* it had the latest arrival, and is polled first; NULL once quiet */
    uint32_t single_polls;   /* that found just one packet on a connection */
    rdmud_time_t others_due; /* until then, a message on the fast path ends the poll */
    rdmud_rail_t rails[2 * RDMUD_MAX_LINKS];
    rdmud_counters_t counters;
    rdmud_pool_t pool;
    rdmud_slabs_t slabs;
    rdmud_arrival_t *arrivals[RDMUD_MAX_POLL]; /* what the latest poll of a link has given */
    rdmud_batch_t batch;
};

#endif
