/* The engine's own state, shared by the files of the core. */
#ifndef RDMUD_STATE_H
#define RDMUD_STATE_H

#include "core/peer.h"
#include "core/rma/region.h"
#include "core/util/pool.h"
#include "core/util/queue.h"
#include "core/util/timers.h"

/* A link, as the engine uses it. The connections of a port are a rail of their own. */
typedef struct rdmud_rail {
    rdmud_link_t *link;
    rdmud_send_one_t *send_one;   /* the link's, or one that stands in for it */
    struct rdmud_rail *connected; /* of a datagram rail: its connections, if it may have any */
    rdmud_rc_t *rc;               /* of that other rail */
    rdmud_time_t active_at;       /* the latest send or arrival */
    rdmud_time_t polled_at;
    rdmud_time_t tended_at;
    uint32_t room;   /* packets that all senders together may have in flight to it */
    uint16_t credit; /* one sender's share of that */
    uint8_t port;    /* counts the datagram links, in the order added */
    bool is_used;    /* it has been some peer's path */
} rdmud_rail_t;

typedef RDMUD_QUEUE(rdmud_send_t) rdmud_send_queue_t;
typedef RDMUD_QUEUE(rdmud_rma_t) rdmud_rma_queue_t;
typedef RDMUD_QUEUE(struct rdmud_flow) rdmud_flow_queue_t;
typedef RDMUD_QUEUE(struct rdmud_buffer) rdmud_buffer_queue_t;

/* Counts the peers that press against their windows, to share the receive room among them. */
typedef struct rdmud_census {
    uint32_t senders;
    uint32_t previous_senders;
    uint16_t number;
} rdmud_census_t;

/* A flow's place in the line of incast.h, and the message that it would begin. */
typedef struct rdmud_waiter {
    struct rdmud_waiter *next;
    uint32_t length;
    rdmud_lane_t lane;
} rdmud_waiter_t;

typedef struct rdmud_incast {
    RDMUD_QUEUE(rdmud_waiter_t) waiters;
    size_t bytes;       /* held to `buffer_budget` */
    size_t small_bytes; /* and to half of it */
    rdmud_time_t reviewed_at;
    rdmud_time_t waiter_seen_at;
    bool is_active; /* there is a line, or was lately */
} rdmud_incast_t;

typedef struct rdmud_fragment_header {
    rdmud_header_t header;
    rdmud_fragment_t fragment;
} rdmud_fragment_header_t;

/* The packets of one call on a link, while they are put together. */
typedef struct rdmud_batch {
    uint32_t count;
    uint32_t span_count;
    uint32_t staged;       /* bytes of `stage` in use */
    rdmud_header_t header; /* what the packets have in common */
    struct rdmud_span *spans[RDMUD_MAX_BATCH];
    rdmud_datagram_t datagrams[RDMUD_MAX_BATCH];
    rdmud_fragment_header_t headers[RDMUD_MAX_BATCH];
    uint8_t *stage; /* see stage.h; NULL unless the batch needs it */
} rdmud_batch_t;

struct rdmud_engine {
    rdmud_engine_config_t config;
    rdmud_time_t ack_delay;
    rdmud_peer_table_t peers;
    rdmud_timers_t timers; /* holds every flow */

    rdmud_flow_queue_t ready;   /* flows with something to send at the next flush */
    rdmud_flow_queue_t stalled; /* the same, but a link or memory has just failed them */
    rdmud_time_t retry_at;      /* for those, and for `control` */
    rdmud_time_t stuck_since;   /* the first failure since a link last took a packet */
    uint64_t packets_when_stuck;
    uint32_t flushes;

    rdmud_send_queue_t sent;       /* for RDMUD_EVENT_SENT */
    rdmud_rma_queue_t finished;    /* for RDMUD_EVENT_RMA */
    rdmud_buffer_queue_t control;  /* messages for the engine itself */
    rdmud_arrival_t *fast_message; /* the first message to deliver, if set; see fast_send.h */
    rdmud_peer_t *fast_sender;
    rdmud_buffer_queue_t shelf; /* messages to deliver, none in a link's buffer */
    rdmud_buffer_queue_t fresh; /* and those that came after them */

    size_t unfinished_sends;
    size_t copied_bytes; /* each of these three is held to `buffer_budget` */
    size_t reorder_bytes;
    size_t unread_bytes;
    bool choking; /* some flow has been granted no credit */
    bool closing;
    bool is_patient;
    rdmud_census_t census;
    rdmud_incast_t incast;

    RDMUD_QUEUE(struct rdmud_connection) connections;
    uint32_t qp_count; /* held to rc_max */
    int draining_connections;
    uint32_t review_traffic; /* packets of a peer between two looks at its heat */
    rdmud_time_t reviewed_at;
    rdmud_time_t active_time; /* the clock by which heat cools */

    rdmud_region_table_t regions;
    uint32_t request_id;

    int rail_count;
    rdmud_rail_t *busy_rail; /* had the latest arrival, and is polled first */
    rdmud_time_t others_due; /* before this, a lone message on that rail ends a poll */
    rdmud_rail_t rails[2 * RDMUD_MAX_LINKS];
    rdmud_counters_t counters;
    rdmud_pool_t pool;
    rdmud_arrival_t *arrivals[RDMUD_MAX_POLL]; /* of one poll of a link */
    rdmud_batch_t batch;
};

#endif
