#include "core/rma/origin.h"

#include "core/path/subflow.h"
#include "core/rc/connection.h"
#include "core/rc/promotion.h"
#include "core/rma/segment.h"
#include "core/send/packing.h"
#include "core/send/send_queue.h"
#include "core/send/transmit.h"

#include <string.h>

enum {
    MAX_SEGMENTS = 256, /* unfinished ones to one peer; this bounds the replies that it holds */
    MESSAGE_SEGMENT = 256 << 10, /* about this many bytes in a segment that is a message */
    /* A subflow is given this many bytes ahead, and the rest goes to whichever rail is free
     * first. */
    SUBFLOW_LOAD = 4 << 20,
    LINK_DEPTH = 16, /* unfinished segments to one peer, beyond which a link's RDMA waits */
    MAX_LINK_FAILURES = 3,
    FIRST_DETOUR = 256, /* bytes */
    DETOUR_GROWTH = 8,
};

/* A large operation waits this long for each step in the making of a connection, and half as long
 * for each attempt with that peer that has failed. A step takes a round trip, or some commands to
 * an adapter's firmware, which queue behind those of every other connection of the host. */
#define STEP_PATIENCE (20 * RDMUD_MILLISECOND)

/* Returns the size of a segment that goes as a message. It is whole batches of the link, so that
 * no short train of packets ends each segment. */
static uint32_t message_segment(const rdmud_peer_t *peer)
{
    uint32_t batch = peer->rail->link->batch * (peer->mtu - (uint32_t) RDMUD_FRAGMENT_OVERHEAD);
    return batch * RDMUD_MAX(MESSAGE_SEGMENT / batch, 1) - (uint32_t) sizeof(rdmud_request_t);
}

/* Whether a connection of this flow could carry the operation, as far as we can tell without one.
 */
static bool is_pinned(const rdmud_flow_t *flow, const rdmud_rma_t *rma)
{
    return NULL != rma->local_region && 0 != rma->handle.pinned
           && 0 != (rma->local_region->handle.pinned >> flow->peer->rail->port & 1);
}

static bool awaits_connection(const rdmud_flow_t *flow, const rdmud_rma_t *rma)
{
    return NULL != flow->connection && flow->connection->state < RDMUD_STATE_OPEN
           && is_pinned(flow, rma);
}

/* Returns how many bytes may go by messages in one round trip while a connection is overdue. This
 * starts small, grows by an eighth each time, and starts again whenever any of our connections
 * makes a step. So if a process is slow, or the port is busy with other connections, nearly all is
 * left for the connection. If that is stuck, messages reach their full rate in some sixty round
 * trips. */
static uint64_t detour_size(const rdmud_engine_t *engine, rdmud_connection_t *connection)
{
    if (connection->detoured_at < engine->connections_changed_at) {
        connection->detoured_bytes = 0;
    }
    return FIRST_DETOUR + connection->detoured_bytes / DETOUR_GROWTH;
}

static bool suits_adapter(const rdmud_flow_t *flow, const rdmud_rma_t *rma)
{
    const rdmud_connection_t *connection = rdmud_connection_if_open(flow);
    return NULL != connection && !rdmud_rma_is_atomic(rma) && 0 != rma->length
           && NULL != rma->local_region && connection->remote.port < RDMUD_MAX_LINKS
           && 0 != (rma->local_region->handle.pinned >> connection->rail->port & 1)
           && 0 != (rma->handle.pinned >> connection->remote.port & 1);
}

/* A link's transfer to a peer that has left could not be recalled. Failures are forgotten with the
 * flow, so they cost a peer its RDMA only until it has been idle. */
static bool is_worth_a_transfer(const rdmud_flow_t *flow)
{
    return !flow->peer->main->has_left && flow->rma.link_failures < MAX_LINK_FAILURES;
}

/* Returns the longest transfer by which the flow's datagram link can carry the operation, or 0.
 * A write on a further rail would not be ordered before the message that tells of it. */
static inline uint32_t link_limit(const rdmud_flow_t *flow, const rdmud_rma_t *rma)
{
    const rdmud_peer_t *peer = flow->peer;
    const rdmud_rdma_t *rdma = peer->rail->link->rdma;
    if (RDMUD_LIKELY(NULL == rdma) || rdmud_rma_is_atomic(rma) || 0 == rma->length
        || !is_pinned(flow, rma) || !is_worth_a_transfer(flow)) {
        return 0;
    }
    unsigned remote = rdma->remote_link(&peer->route);
    if (remote >= RDMUD_MAX_LINKS || 0 == (rma->handle.pinned >> remote & 1)) {
        return 0;
    }
    return RDMUD_RMA_GET == rma->kind ? rdma->max_read : peer == peer->main ? rdma->max_write : 0;
}

/* The link's RDMA needs room, and the peer needs a route to us, which it has once data has passed.
 * Until then a large operation sends one short segment at a time as a message. That gives the peer
 * its route, and the reply is the occasion to look again. */
static bool link_is_ready(const rdmud_peer_t *peer)
{
    return 0 != peer->data_at && 0 != peer->rail->link->rdma->room;
}

static bool adapter_is_busy(const rdmud_flow_t *flow)
{
    return flow->connection->transfers >= flow->connection->rail->rc->transfer_depth;
}

/* Starts at most `most` bytes of the first operation of the category, for which the flow must have
 * room. Returns false when out of memory. */
static bool start_segment(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_rma_category_t category,
                          uint64_t most, rdmud_time_t now)
{
    const rdmud_rma_t *rma = flow->peer->main->flow->rma.operations[category].head;
    rdmud_segment_method_t method = RDMUD_BY_MESSAGE;
    uint32_t limit = RDMUD_CATEGORY_LARGE == category ? message_segment(flow->peer) : RDMUD_MAX_MTU;
    if (suits_adapter(flow, rma)) {
        method = RDMUD_BY_CONNECTION;
        limit = RDMUD_MIN(flow->connection->rail->rc->max_transfer, RDMUD_MAX_SEGMENT);
    } else if (0 != link_limit(flow, rma)) {
        if (link_is_ready(flow->peer)) {
            method = RDMUD_BY_LINK;
            limit = RDMUD_MIN(link_limit(flow, rma), RDMUD_MAX_SEGMENT);
        } else if (RDMUD_CATEGORY_LARGE == category) {
            limit = FIRST_DETOUR;
        }
    }
    bool is_detour = RDMUD_CATEGORY_LARGE == category && awaits_connection(flow, rma);
    most = is_detour ? RDMUD_MIN(most, detour_size(engine, flow->connection)) : most;
    uint64_t start = rma->cursor;
    if (!rdmud_segment_start(engine, flow, category, RDMUD_MIN(most, limit), method, now)) {
        return false;
    }
    if (is_detour) {
        flow->connection->detoured_bytes += rma->cursor - start;
        flow->connection->detoured_at = now;
    }
    if (flow->peer != flow->peer->main) {
        engine->counters.striped_bytes += rma->cursor - start;
        rdmud_transmit(engine, flow, now);
    }
    return true;
}

/* Whether the flow can take a segment of a large operation now. If it is only waiting for a
 * connection, this sets the timer for the end of that wait. */
static bool has_room(rdmud_engine_t *engine, rdmud_flow_t *flow, const rdmud_rma_t *rma,
                     rdmud_time_t now)
{
    rdmud_connection_t *connection = flow->connection;
    if (flow->rma.large_count >= MAX_SEGMENTS / 2 || flow->rma.segment_count >= MAX_SEGMENTS) {
        return false;
    }
    if (suits_adapter(flow, rma)) {
        return !adapter_is_busy(flow);
    }
    if (0 != link_limit(flow, rma)) {
        return flow->rma.segment_count < (link_is_ready(flow->peer) ? LINK_DEPTH : 1);
    }
    size_t most = engine->config.buffer_budget / 4;
    if (awaits_connection(flow, rma)) {
        rdmud_time_t due = connection->changed_at + (STEP_PATIENCE >> flow->peer->rc_failures);
        if (now < due) {
            rdmud_flow_wake_by(engine, flow->peer->main->flow, due);
            return false;
        }
        most = RDMUD_MIN(most, detour_size(engine, connection) / 2);
    }
    return flow->rma.requested_bytes < most;
}

/* Returns the least loaded of the flows that have room for a large segment, or NULL. */
static rdmud_flow_t *carrier_for(rdmud_engine_t *engine, const rdmud_rma_t *rma,
                                 rdmud_flow_t **flows, int count, rdmud_time_t now)
{
    rdmud_flow_t *carrier = NULL;
    bool is_striped = rdmud_is_striped(flows[0]->peer, rma->length);
    for (int i = 0; i < count; i++) {
        rdmud_flow_t *flow = flows[i];
        if (NULL == flow->connection && NULL != flow->peer->rail->connected
            && is_pinned(flow, rma)) {
            rdmud_promotion_consider(engine, flow, (rma->length - rma->cursor) / (unsigned) count,
                                     now);
        }
        /* This is tried again only when a segment ends, so the load never holds back a flow without
         * segments, however many sends it holds. */
        bool is_loaded =
            is_striped && rdmud_flow_load(flow) >= SUBFLOW_LOAD && 0 != flow->rma.segment_count;
        if (!is_loaded && has_room(engine, flow, rma, now)
            && (NULL == carrier || rdmud_flow_load(flow) < rdmud_flow_load(carrier))) {
            carrier = flow;
        }
    }
    return carrier;
}

/* Starts large segments until the main flow has `most` of them. */
static bool advance_large(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t most,
                          rdmud_time_t now)
{
    const rdmud_rma_queue_t *large = &flow->rma.operations[RDMUD_CATEGORY_LARGE];
    while (NULL != large->head && flow->rma.large_count < most) {
        uint64_t length = large->head->length;
        rdmud_flow_t *flows[RDMUD_MAX_PATHS] = {flow};
        int count = rdmud_is_striped(flow->peer, length)
                        ? rdmud_subflows_list(engine, flow, flows, now)
                        : 1;
        rdmud_flow_t *carrier = carrier_for(engine, large->head, flows, count, now);
        if (NULL == carrier) {
            break;
        }
        uint64_t share = (length / (unsigned) count / RDMUD_LEAST_STRIPE + 1) * RDMUD_LEAST_STRIPE;
        if (!start_segment(engine, carrier, RDMUD_CATEGORY_LARGE, share, now)) {
            return false;
        }
    }
    return true;
}

static bool advance_small(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_rma_category_t category,
                          rdmud_time_t now)
{
    const rdmud_rma_queue_t *small = &flow->rma.operations[category];
    while (NULL != small->head && flow->rma.segment_count < MAX_SEGMENTS
           && !(suits_adapter(flow, small->head) && adapter_is_busy(flow))
           && !(flow->rma.segment_count >= LINK_DEPTH && 0 != link_limit(flow, small->head))) {
        if (!start_segment(engine, flow, category, UINT64_MAX, now)) {
            return false;
        }
    }
    return true;
}

/* Atomics wait for nothing but a free segment, so a lock never waits behind megabytes. Small puts
 * and gets have the first claim on the adapter, except that large ones keep one segment going. */
bool rdmud_origin_advance(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    bool has_small = NULL != flow->rma.operations[RDMUD_CATEGORY_SMALL].head;
    return advance_small(engine, flow, RDMUD_CATEGORY_ATOMIC, now)
           && (!has_small || advance_large(engine, flow, 1, now))
           && advance_small(engine, flow, RDMUD_CATEGORY_SMALL, now)
           && advance_large(engine, flow, UINT32_MAX, now);
}

bool rdmud_rma_start(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_rma_t *rma, rdmud_time_t now)
{
    /* An atomic this long is invalid, but the target might take its segments for valid ones. */
    if (rdmud_rma_is_atomic(rma) && rma->length > sizeof(uint64_t)) {
        rma->status = RDMUD_RMA_DENIED;
        rdmud_inbox_add_finished(engine, rma);
        return true;
    }
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, now);
    if (NULL == flow) {
        return false;
    }
    bool is_small = rdmud_fits_one_packet(peer, sizeof(rdmud_request_t) + rma->length);
    rdmud_rma_category_t category = is_small ? RDMUD_CATEGORY_SMALL : RDMUD_CATEGORY_LARGE;
    rdmud_segments_enqueue(flow, rma, rdmud_rma_is_atomic(rma) ? RDMUD_CATEGORY_ATOMIC : category);
    if (!rdmud_origin_advance(engine, flow, now)) {
        rdmud_flow_stall(engine, flow, now);
    }
    if (!rdmud_flow_has_unsent(flow)) {
        return true;
    }
    if (is_small && rdmud_packing_add_message(engine, flow, true, now)) {
        rdmud_packing_hold(engine, now);
    } else {
        rdmud_transmit(engine, flow, now);
    }
    return true;
}
