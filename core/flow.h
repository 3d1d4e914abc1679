/* A flow is the state that a peer needs only while traffic moves. It is taken from the pool at
 * the first packet in either direction, and returned when a timer finds nothing left to do.
 *
 * Each part of a flow has one owner, which is named beside it. Any module may read a part, but
 * only its owner writes it. This module owns the flow's timer, and the engine's queues of flows. */
#ifndef RDMUD_FLOW_H
#define RDMUD_FLOW_H

#include "core/state.h"

/* Messages that have been accepted, and whose last packet has no sequence number yet. */
typedef struct rdmud_send_state {
    rdmud_send_queue_t queues[RDMUD_LANE_COUNT];
    size_t copied_bytes; /* this flow's share of the engine's `copied_bytes` */
    size_t load;         /* bytes of the unfinished sends that may be striped */
} rdmud_send_state_t;

/* The current burst of small messages. */
typedef struct rdmud_burst {
    rdmud_time_t seen_at; /* the time of its first message, or its latest on the general path */
    uint32_t flushes;     /* the engine's count of flushes when the burst began */
    uint32_t messages;
    uint32_t packets; /* that are being held back to leave together */
    bool was_long;    /* this burst is long, or the last was and this one has only begun */
} rdmud_burst_t;

/* What rdmud_send_reserve has decided for rdmud_send_commit. */
typedef struct rdmud_reserved_message {
    bool is_packing; /* the message waits to share a packet */
    bool is_fast;    /* the message is in the flow's spare packet */
} rdmud_reserved_message_t;

/* Packets that have a sequence number and are not acknowledged yet. */
typedef struct rdmud_sent {
    struct rdmud_span *spans; /* in the order of their sequence numbers */
    struct rdmud_span **spans_end;
    uint32_t in_flight; /* packets that are thought to be on their way as datagrams */
    uint32_t trusted;   /* packets that the connection has taken */
    uint32_t waiting;   /* the other packets, which wait to be sent or sent again */
    uint32_t trusted_bytes;
} rdmud_sent_t;

typedef struct rdmud_transmit_state {
    uint32_t since_demand; /* packets sent since the last one that demanded an ack */
    uint32_t demand_seq;   /* on a connection: the sequence number that followed that one */
    uint8_t batches;       /* counts batches, to give the bulk lane its turn */
} rdmud_transmit_state_t;

typedef struct rdmud_pacing {
    rdmud_time_t next_at; /* when the next burst may leave */
    uint8_t unpaced;      /* packets that may leave sooner, after a pause */
    bool is_waiting : 1;  /* packets wait for that time */
    bool is_overdue : 1;  /* they have waited for it, and then also for a round of progress */
} __attribute__((packed, aligned(2))) rdmud_pacing_t;

/* The latest RTS that this flow has sent. */
typedef struct rdmud_rts {
    uint32_t seq;
    uint8_t lane;
    bool awaits_cts;
} rdmud_rts_t;

/* Loss detection by RACK, and the probe timeout (PTO). */
typedef struct rdmud_recovery {
    rdmud_time_t probe_at; /* when the PTO expires */
    rdmud_time_t loss_at;  /* when an overtaken packet will be old enough to count as lost */
    /* These three describe the most recently sent packet that is known to have arrived. */
    rdmud_time_t newest_sent_at;
    rdmud_time_t newest_rtt;
    uint32_t newest_seq;
    /* RACK judges only packets below this. It is `next_seq` as of the latest echo, or the end of
     * the last range if the ack had no room for more. */
    uint32_t reported_end;
    rdmud_time_t outlier_at;     /* when an RTT sample last was too long to be the network's */
    rdmud_time_t probe_interval; /* the length of the PTO that is running */
    rdmud_time_t silence;        /* the sum of the PTOs that have expired since the last answer */
    uint8_t backoff;             /* lengthens the PTO; probes and refusals raise it */
    bool may_exceed_window;      /* one waiting packet may leave even if the window is full */
    uint8_t reordering;          /* how often RACK's reordering window has been doubled */
    uint8_t losses_since_spurious;
    bool peer_has_transfers; /* its latest ack said so */
} rdmud_recovery_t;

/* What the pings of a silent flow have found. The arrays have an entry for each path, and a last
 * one for RDMUD_UNKNOWN_PATH. */
typedef struct rdmud_search {
    uint8_t small[RDMUD_MAX_PATHS + 1]; /* rounds in which a small ping was answered */
    uint8_t full[RDMUD_MAX_PATHS + 1];  /* rounds in which a ping of the PMTU was answered */
    uint16_t heard_small;               /* a bit for each path that has answered in this round */
    uint16_t heard_full;
    uint16_t widest; /* the largest ping that the current path has carried */
    uint8_t round;
} rdmud_search_t;

/* Packets that no longer fit the PMTU, and so travel in shards. */
typedef struct rdmud_shard_state {
    struct rdmud_shards *partial; /* the peer's packet that is being reassembled */
    uint32_t seq;                 /* our packet that was last sent in shards */
    uint16_t offset;              /* how much of that packet the link has taken */
    bool has_oversized;           /* some of our packets were cut for a larger PMTU */
} rdmud_shard_state_t;

/* Operations of one category wait for room in order, and never behind those of another. */
typedef enum rdmud_rma_category {
    RDMUD_CATEGORY_ATOMIC,
    RDMUD_CATEGORY_SMALL, /* a put or get that fits one packet */
    RDMUD_CATEGORY_LARGE,
    RDMUD_CATEGORY_COUNT,
} rdmud_rma_category_t;

/* Our puts, gets and atomics on the peer. */
typedef struct rdmud_rma_state {
    rdmud_rma_queue_t operations[RDMUD_CATEGORY_COUNT]; /* those with bytes in no segment yet */
    RDMUD_QUEUE(struct rdmud_segment) segments;
    uint32_t segment_count;
    uint32_t large_count;   /* the segments of large operations */
    uint32_t link_failures; /* the transfers on a datagram link that have failed in a row */
    size_t requested_bytes; /* in the segments that go by messages */
    size_t load;            /* bytes in all of the segments */
} rdmud_rma_state_t;

/* The ack that we owe the peer. */
typedef struct rdmud_ack_state {
    rdmud_time_t due_at; /* when it leaves by itself, unless data has carried it */
    uint32_t echo;       /* the peer's timestamp that it will echo */
    uint32_t owed_since; /* the engine's count of flushes when it became owed */
    uint32_t told;       /* while the watch runs: the peer has been sent at least this ack */
    uint32_t found_at;   /* the low half of the time of the poll that found the echoed packet */
    uint16_t unseen;     /* as in rdmud_ack_delay_t */
    bool has_refused;    /* the peer must be told to repeat a packet from the connection */
    bool is_marked;      /* the peer must be told of a mark of ECN */
    uint8_t flags;       /* for the header of the next packet that acknowledges */
    bool is_urgent;      /* it leaves at the next flush */
    bool is_timed;       /* `found_at` and `unseen` are set, which the fast path does not do */
    bool is_choked;      /* the peer was last given no credit, because messages lie unread */
} rdmud_ack_state_t;

/* The peer's standing among the senders that compete for reassembly buffers. */
typedef struct rdmud_incast_state {
    rdmud_waiter_t waiter;  /* valid while `awaits_grant` */
    uint8_t silent_reviews; /* reviews in a row that found nothing new from the peer */
    bool awaits_grant;
} rdmud_incast_state_t;

/* What the watch on a connection saw when it last looked. */
typedef struct rdmud_watch {
    rdmud_time_t due_at; /* RDMUD_NEVER while no traffic moves */
    uint32_t acked;
    uint32_t expected;
    uint32_t echoed;           /* the low half of the recovery's `newest_sent_at` */
    uint8_t fruitless_periods; /* in a row, in which our packets waited and none was acknowledged */
    uint8_t answers;           /* how many of those had an answer by datagram */
} rdmud_watch_t;

typedef struct rdmud_flow {
    rdmud_peer_t *peer;
    struct rdmud_flow *next; /* in the engine's ready or stalled queue */
    /* The timer is due no later than the ack, the PTO, the loss time, the pace and the watch. It
     * may be due earlier, because postponing one of those does not touch the heap. */
    rdmud_timer_t timer;

    rdmud_send_state_t send;         /* send/send_queue */
    rdmud_burst_t burst;             /* send/burst */
    struct rdmud_span *spare;        /* send/fast_send */
    rdmud_sent_t sent;               /* send/span */
    rdmud_transmit_state_t transmit; /* send/transmit */
    rdmud_rts_t rts;                 /* send/rts */
    rdmud_congestion_t congestion;   /* send/congestion */
    rdmud_recovery_t recovery;       /* send/recovery */

    rdmud_ack_state_t ack;                             /* receive/ack */
    struct rdmud_run *out_of_order;                    /* receive/reorder */
    struct rdmud_buffer *assemblies[RDMUD_LANE_COUNT]; /* receive/assembly */
    rdmud_incast_state_t incast;                       /* receive/incast */

    rdmud_shard_state_t shard;           /* path/shard */
    rdmud_rma_state_t rma;               /* rma/segment */
    struct rdmud_connection *connection; /* rc/lifecycle */
    rdmud_watch_t watch;                 /* rc/watch */

    /* These have odd sizes, and stand together so that they need no padding. */
    rdmud_pacing_t pacing;             /* send/pacing */
    rdmud_search_t search;             /* path/failover */
    rdmud_reserved_message_t reserved; /* send/send */
    bool is_listed;                    /* it is in the ready or the stalled queue */
} rdmud_flow_t;
_Static_assert(sizeof(rdmud_flow_t) <= 512, "a larger flow takes a block of twice the size");

/* Gives an idle peer a flow. Returns NULL when out of memory. */
rdmud_flow_t *rdmud_flow_create(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* Frees a flow whose parts hold nothing any more. */
void rdmud_flow_free(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Moves the stalled flows, of which there must be one, to the front of the ready queue. They take
 * turns at being first, so that none can keep a link with little room to itself. */
void rdmud_flows_retry_stalled(rdmud_engine_t *engine);

/* Sets the engine's `retry_at` after a link has refused packets or memory has run out. The
 * longer no packet has left, the longer the wait. */
void rdmud_engine_plan_retry(rdmud_engine_t *engine, rdmud_time_t now);

/* Returns the peer's flow, which is created if need be, or NULL when out of memory. */
static inline rdmud_flow_t *rdmud_flow_of(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                          rdmud_time_t now)
{
    return RDMUD_LIKELY(NULL != peer->flow) ? peer->flow : rdmud_flow_create(engine, peer, now);
}

/* Every flow has a timer, so the indexes below engine->timers.count visit them all. Moving a
 * timer changes their order. */
static inline rdmud_flow_t *rdmud_flow_at(const rdmud_engine_t *engine, uint32_t index)
{
    return RDMUD_CONTAINER_OF(engine->timers.heap[index], rdmud_flow_t, timer);
}

/* Makes sure that the flow's timer expires no later than `due`. */
static inline void rdmud_flow_wake_by(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t due)
{
    if (due < flow->timer.due) {
        rdmud_timers_move(&engine->timers, &flow->timer, due);
    }
}

static inline rdmud_time_t rdmud_flow_paced_until(const rdmud_flow_t *flow)
{
    return RDMUD_UNLIKELY(flow->pacing.is_waiting) ? flow->pacing.next_at : RDMUD_NEVER;
}

static inline rdmud_time_t rdmud_flow_next_due(const rdmud_flow_t *flow)
{
    rdmud_time_t sending = RDMUD_MIN(flow->recovery.probe_at, flow->recovery.loss_at);
    sending = RDMUD_MIN(sending, rdmud_flow_paced_until(flow));
    rdmud_time_t others = RDMUD_MIN(flow->ack.due_at, flow->watch.due_at);
    return RDMUD_MIN(others, sending);
}

/* Rearms an expired timer and returns true, if every deadline that it stood for has been
 * postponed and the flow has no periodic work. */
static inline bool rdmud_flow_put_off(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_time_t due = rdmud_flow_next_due(flow);
    if (due <= now || RDMUD_NEVER == due || flow->peer->is_away || flow->shard.has_oversized
        || NULL != flow->shard.partial
        || (0 != flow->rma.segment_count && RDMUD_NEVER == flow->recovery.probe_at)) {
        return false;
    }
    rdmud_timers_move(&engine->timers, &flow->timer, due);
    return true;
}

/* Has the flow served at the next flush. */
static inline void rdmud_flow_make_ready(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    if (!flow->is_listed) {
        flow->is_listed = true;
        RDMUD_QUEUE_PUSH(&engine->ready, flow);
    }
}

/* Takes the first flow off the ready queue, which must not be empty. */
static inline rdmud_flow_t *rdmud_flow_take_ready(rdmud_engine_t *engine)
{
    rdmud_flow_t *flow = engine->ready.head;
    RDMUD_QUEUE_POP(&engine->ready);
    flow->is_listed = false;
    return flow;
}

/* Has the flow served again later, because its link is full or memory has run out. */
static inline void rdmud_flow_stall(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    if (!flow->is_listed) {
        if (NULL == engine->stalled.head) {
            rdmud_engine_plan_retry(engine, now);
        }
        flow->is_listed = true;
        RDMUD_QUEUE_PUSH(&engine->stalled, flow);
    }
}

static inline rdmud_lane_t rdmud_other_lane(rdmud_lane_t lane)
{
    return RDMUD_LANE_ORDERED == lane ? RDMUD_LANE_BULK : RDMUD_LANE_ORDERED;
}

static inline bool rdmud_flow_has_unsent(const rdmud_flow_t *flow)
{
    return NULL != flow->send.queues[RDMUD_LANE_ORDERED].head
           || NULL != flow->send.queues[RDMUD_LANE_BULK].head || 0 != flow->sent.waiting;
}

/* Whether a put, get or atomic still has bytes that are in no segment. */
static inline bool rdmud_flow_has_operations(const rdmud_flow_t *flow)
{
    const rdmud_rma_queue_t *queues = flow->rma.operations;
    return 0
           != ((uintptr_t) queues[RDMUD_CATEGORY_ATOMIC].head
               | (uintptr_t) queues[RDMUD_CATEGORY_SMALL].head
               | (uintptr_t) queues[RDMUD_CATEGORY_LARGE].head);
}

/* The unfinished bytes by which large work is balanced between subflows. */
static inline size_t rdmud_flow_load(const rdmud_flow_t *flow)
{
    return flow->send.load + flow->rma.load;
}

#endif
