#include "core/rma/origin.h"

#include "core/path/subflow.h"
#include "core/rc/connection.h"
#include "core/rma/segment.h"
#include "core/send/burst.h"
#include "core/send/send_queue.h"
#include "core/send/transmit.h"

#include <string.h>

enum {
    MAX_SEGMENTS = 256, /* unfinished ones to one peer; this bounds the replies that it holds */
    MESSAGE_SEGMENT = 256 << 10, /* about this many bytes in a segment that is a message */
    /* A subflow is given this many bytes ahead, and the rest goes to whichever rail is free
     * first. */
    SUBFLOW_LOAD = 4 << 20,
};

/* Returns the size of a segment that goes as a message. It is whole batches of the link, so that
 * no short train of packets ends each segment. */
static uint32_t message_segment(const rdmud_peer_t *peer)
{
    uint32_t batch = peer->rail->link->batch * (peer->mtu - (uint32_t) RDMUD_FRAGMENT_OVERHEAD);
    return batch * RDMUD_MAX(MESSAGE_SEGMENT / batch, 1) - (uint32_t) sizeof(rdmud_request_t);
}

static bool suits_adapter(const rdmud_flow_t *flow, const rdmud_rma_t *rma)
{
    const rdmud_connection_t *connection = rdmud_connection_if_open(flow);
    return NULL != connection && !rdmud_rma_is_atomic(rma) && 0 != rma->length
           && NULL != rma->local_region && connection->remote.port < RDMUD_MAX_LINKS
           && 0 != (rma->local_region->handle.pinned >> connection->rail->port & 1)
           && 0 != (rma->handle.pinned >> connection->remote.port & 1);
}

static bool adapter_is_busy(const rdmud_flow_t *flow)
{
    return flow->connection->transfers >= flow->connection->rail->rc->transfer_depth;
}

/* Starts at most `most` bytes of the first of the operations. Returns false when out of memory. */
static bool start_segment(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_rma_queue_t *operations,
                          rdmud_lane_t lane, uint64_t most, rdmud_time_t now)
{
    bool by_adapter = suits_adapter(flow, operations->head) && !adapter_is_busy(flow);
    uint32_t limit = RDMUD_LANE_BULK == lane ? message_segment(flow->peer) : RDMUD_MAX_MTU;
    if (by_adapter) {
        limit = RDMUD_MIN(flow->connection->rail->rc->max_transfer, RDMUD_MAX_SEGMENT);
    }
    const rdmud_rma_t *rma = operations->head;
    uint64_t start = rma->cursor;
    if (!rdmud_segment_start(engine, flow, operations, lane, RDMUD_MIN(most, limit), by_adapter,
                             now)) {
        return false;
    }
    if (flow->peer != flow->peer->main) {
        engine->counters.striped_bytes += rma->cursor - start;
        rdmud_transmit(engine, flow, now);
    }
    return true;
}

/* Returns the least loaded of the flows that have room for a large segment, or NULL. */
static rdmud_flow_t *carrier_for(const rdmud_engine_t *engine, const rdmud_rma_t *rma,
                                 rdmud_flow_t **flows, int count)
{
    rdmud_flow_t *carrier = NULL;
    bool is_striped = rdmud_is_striped(flows[0]->peer, rma->length);
    for (int i = 0; i < count; i++) {
        rdmud_flow_t *flow = flows[i];
        bool has_room = flow->rma.segment_count < MAX_SEGMENTS / 2
                        && (suits_adapter(flow, rma)
                                ? !adapter_is_busy(flow)
                                : flow->rma.requested_bytes < engine->config.buffer_budget / 4);
        /* This is tried again only when a segment ends, so a flow without segments always has
         * room, however many sends it holds. */
        has_room &=
            !is_striped || rdmud_flow_load(flow) < SUBFLOW_LOAD || 0 == flow->rma.segment_count;
        if (has_room && (NULL == carrier || rdmud_flow_load(flow) < rdmud_flow_load(carrier))) {
            carrier = flow;
        }
    }
    return carrier;
}

/* Small operations wait for nothing but a free segment, so a lock never waits behind megabytes. */
bool rdmud_origin_advance(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_rma_queue_t *small = &flow->rma.operations[RDMUD_LANE_ORDERED];
    while (NULL != small->head && flow->rma.segment_count < MAX_SEGMENTS) {
        if (!start_segment(engine, flow, small, RDMUD_LANE_ORDERED, UINT64_MAX, now)) {
            return false;
        }
    }
    rdmud_rma_queue_t *large = &flow->rma.operations[RDMUD_LANE_BULK];
    while (NULL != large->head) {
        uint64_t length = large->head->length;
        rdmud_flow_t *flows[RDMUD_MAX_PATHS] = {flow};
        int count = rdmud_is_striped(flow->peer, length)
                        ? rdmud_subflows_list(engine, flow, flows, now)
                        : 1;
        rdmud_flow_t *carrier = carrier_for(engine, large->head, flows, count);
        if (NULL == carrier) {
            break;
        }
        uint64_t share = (length / (unsigned) count / RDMUD_LEAST_STRIPE + 1) * RDMUD_LEAST_STRIPE;
        if (!start_segment(engine, carrier, large, RDMUD_LANE_BULK, share, now)) {
            return false;
        }
    }
    return true;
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
    rdmud_segments_enqueue(flow, rma, is_small ? RDMUD_LANE_ORDERED : RDMUD_LANE_BULK);
    if (!rdmud_origin_advance(engine, flow, now)) {
        rdmud_flow_stall(engine, flow, now);
    }
    if (!rdmud_flow_has_unsent(flow)) {
        return true;
    }
    if (is_small && rdmud_burst_add_message(engine, flow, now)) {
        rdmud_flow_make_ready(engine, flow);
    } else {
        rdmud_transmit(engine, flow, now);
    }
    return true;
}
