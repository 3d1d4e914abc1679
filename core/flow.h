/* What a peer needs only while traffic moves. It is borrowed from the pool at the first packet
 * either way, and returned when a timer finds nothing left to do. */
#ifndef RDMUD_FLOW_H
#define RDMUD_FLOW_H

#include "core/state.h"

/* What the pings of a silent flow have found. The last entry is for RDMUD_UNKNOWN_PATH. */
typedef struct rdmud_search {
    uint8_t small[RDMUD_MAX_PATHS + 1]; /* rounds in which a small ping was answered */
    uint8_t full[RDMUD_MAX_PATHS + 1];  /* and one of the path's MTU */
    uint16_t heard_small;               /* a bit for each path, in this round */
    uint16_t heard_full;
    uint16_t widest; /* the largest ping that the present path has carried */
    uint8_t round;
} rdmud_search_t;

typedef struct rdmud_flow {
    rdmud_peer_t *peer;
    struct rdmud_flow *next; /* in the engine's ready or stalled queue */
    bool is_listed;          /* in one of the two */
    /* Due no later than any time below. Putting one of those off leaves the heap alone. */
    rdmud_timer_t timer;
    rdmud_time_t ack_at;
    rdmud_time_t probe_at;
    rdmud_time_t loss_at;

    /* Sending */
    rdmud_send_queue_t queues[RDMUD_LANE_COUNT]; /* not yet fully numbered */
    struct rdmud_span *spans;                    /* numbered and unacknowledged, in order */
    struct rdmud_span **spans_end;
    size_t copied_bytes;   /* its part of the engine's */
    uint32_t in_flight;    /* packets of those spans that are thought to be on their way */
    uint32_t waiting;      /* and the others, which wait to be sent or sent again */
    uint32_t since_demand; /* packets sent since the last that demanded an ack */
    uint32_t rts_seq;      /* see incast.h: nothing new is sent until this packet is taken */
    uint8_t rts_lane;
    bool awaits_cts;
    uint8_t batches;
    bool is_packing;
    bool is_fast;             /* the reserved message lies in the spare */
    struct rdmud_span *spare; /* with its copy, ready for the next lone message */
    uint32_t burst_flushes;   /* the engine's count when the burst began */
    uint32_t burst_messages;
    uint32_t burst_packets; /* held back */
    rdmud_time_t burst_began;

    /* Finding losses */
    rdmud_time_t newest_sent_at; /* of the most recently sent packet known to have arrived */
    rdmud_time_t newest_rtt;
    rdmud_time_t outlier_at; /* when a round trip was last beyond any network's */
    uint32_t newest_seq;
    uint32_t reported_end; /* the latest ack told the fate of every packet below this */
    rdmud_time_t probe_interval;
    rdmud_time_t silence; /* the sum of the intervals that have passed without an answer */
    uint8_t backoff;
    bool must_probe;
    uint8_t reordering; /* doublings of the time that a packet may lag its successors */
    uint8_t losses_since_spurious;

    /* Changing the path */
    rdmud_search_t search;
    bool has_oversized;    /* packets that were cut for a wider one */
    uint16_t shard_offset; /* where the link stopped taking the packet `shard_seq` */
    uint32_t shard_seq;
    struct rdmud_shards *shards; /* of a packet from the peer */

    /* One-sided operations, and the connection */
    rdmud_rma_queue_t operations[RDMUD_LANE_COUNT]; /* small and large ones, not yet fully cut up */
    RDMUD_QUEUE(struct rdmud_segment) segments;
    uint32_t segment_count;
    size_t requested_bytes; /* of the segments that go by messages */
    size_t load;            /* bytes of all its segments, and of its sends that may be striped */
    struct rdmud_connection *connection;

    /* Receiving */
    struct rdmud_run *out_of_order;
    struct rdmud_buffer *assemblies[RDMUD_LANE_COUNT];
    rdmud_waiter_t waiter; /* while `awaits_grant` */
    uint32_t echo;
    uint32_t owed_since;    /* the engine's count of flushes when the ack became due */
    uint8_t ack_flags;      /* for the next packet that acknowledges */
    bool must_ack;          /* at the next flush */
    uint8_t silent_reviews; /* of incast.h, in a row */
    bool awaits_grant;
    bool is_choked; /* its last grant was 0, because of unread messages */
} rdmud_flow_t;

rdmud_flow_t *rdmud_flow_create(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

/* Sets `retry_at` after a link or memory has failed. The longer nothing leaves, the later it is. */
void rdmud_engine_plan_retry(rdmud_engine_t *engine, rdmud_time_t now);

/* Returns NULL when out of memory. */
static inline rdmud_flow_t *rdmud_flow_of(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                          rdmud_time_t now)
{
    return RDMUD_LIKELY(NULL != peer->flow) ? peer->flow : rdmud_flow_create(engine, peer, now);
}

/* For visiting every flow, with `index` below engine->timers.count. Moving a timer reorders them.
 */
static inline rdmud_flow_t *rdmud_flow_at(const rdmud_engine_t *engine, uint32_t index)
{
    return RDMUD_CONTAINER_OF(engine->timers.heap[index], rdmud_flow_t, timer);
}

static inline void rdmud_flow_wake_by(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t due)
{
    if (due < flow->timer.due) {
        rdmud_timers_move(&engine->timers, &flow->timer, due);
    }
}

static inline rdmud_time_t rdmud_flow_next_due(const rdmud_flow_t *flow)
{
    rdmud_time_t sending = RDMUD_MIN(flow->probe_at, flow->loss_at);
    return RDMUD_MIN(flow->ack_at, sending);
}

/* Sets a timer that has run out again, if the times that it stood for were only put off. */
static inline bool rdmud_flow_put_off(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_time_t due = rdmud_flow_next_due(flow);
    if (due <= now || RDMUD_NEVER == due || flow->peer->is_away || flow->has_oversized
        || NULL != flow->shards || (0 != flow->segment_count && RDMUD_NEVER == flow->probe_at)) {
        return false;
    }
    rdmud_timers_move(&engine->timers, &flow->timer, due);
    return true;
}

static inline void rdmud_flow_make_ready(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    if (!flow->is_listed) {
        flow->is_listed = true;
        RDMUD_QUEUE_PUSH(&engine->ready, flow);
    }
}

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
    return NULL != flow->queues[RDMUD_LANE_ORDERED].head
           || NULL != flow->queues[RDMUD_LANE_BULK].head || 0 != flow->waiting;
}

/* Whether a put, get or atomic still has bytes that are in no segment. */
static inline bool rdmud_flow_has_operations(const rdmud_flow_t *flow)
{
    return NULL != flow->operations[RDMUD_LANE_ORDERED].head
           || NULL != flow->operations[RDMUD_LANE_BULK].head;
}

#endif
