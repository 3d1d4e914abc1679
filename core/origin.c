#include "core/origin.h"

#include "core/connection.h"
#include "core/path.h"
#include "core/promotion.h"
#include "core/send.h"
#include "core/strand.h"
#include "core/transmit.h"

#include <string.h>

enum {
    MAX_SEGMENTS = 256, /* unfinished, to one peer: this bounds the replies that it must hold */
    MESSAGE_SEGMENT = 256 << 10, /* bytes, about */
    STRAND_LOAD = 4 << 20, /* bytes dealt ahead, so that the rest goes to whichever rail is free */
};

#define WATCH_PERIOD (250 * RDMUD_MILLISECOND)

typedef struct rdmud_segment {
    struct rdmud_segment *next;
    rdmud_rma_t *rma;
    uint8_t *local;
    bool is_transfer;
    bool is_sending; /* `send` is in use */
    union {
        rdmud_request_t request; /* begins each of the others */
        rdmud_get_request_t get;
        rdmud_atomic_request_t atomic;
    } head;
    rdmud_send_t send;
} rdmud_segment_t;

static bool is_atomic(const rdmud_rma_t *rma)
{
    return rma->kind >= RDMUD_RMA_ADD;
}

/* Whole batches of the link, so that no short train ends each segment. */
static uint32_t message_segment(const rdmud_peer_t *peer)
{
    uint32_t batch = peer->rail->link->batch * (peer->mtu - (uint32_t) RDMUD_FRAGMENT_OVERHEAD);
    return batch * RDMUD_MAX(MESSAGE_SEGMENT / batch, 1) - (uint32_t) sizeof(rdmud_request_t);
}

static void describe_request(const rdmud_peer_t *peer, rdmud_segment_t *segment, rdmud_lane_t lane)
{
    const rdmud_rma_t *rma = segment->rma;
    segment->send = (rdmud_send_t){.pieces = {{&segment->head, sizeof(rdmud_request_t)}},
                                   .lane = RDMUD_LANE_ORDERED};
    if (is_atomic(rma)) {
        segment->head.atomic.operand = rma->operand;
        segment->head.atomic.compare = rma->compare;
        segment->head.atomic.kind = rma->kind;
        segment->send.tag = RDMUD_CONTROL_ATOMIC;
        segment->send.pieces[0].length = sizeof(segment->head.atomic);
    } else if (RDMUD_RMA_GET == rma->kind) {
        segment->head.get.mtu = rdmud_path_safe_mtu(peer);
        segment->send.tag = RDMUD_CONTROL_GET;
        segment->send.pieces[0].length = sizeof(segment->head.get);
    } else {
        segment->send.tag = RDMUD_CONTROL_PUT;
        segment->send.lane = lane;
        segment->send.pieces[1] = (rdmud_piece_t){segment->local, segment->head.request.length};
    }
}

static bool queue_copy(rdmud_engine_t *engine, rdmud_flow_t *flow, const rdmud_send_t *send)
{
    size_t length = send->pieces[0].length + send->pieces[1].length;
    if (!rdmud_fits_one_packet(flow->peer, length) || !rdmud_may_copy(engine, flow, length)) {
        return false;
    }
    uint8_t *bytes = rdmud_send_reserve_control(engine, flow, send->tag, length);
    if (NULL != bytes) {
        rdmud_send_gather(send, bytes);
    }
    return NULL != bytes;
}

/* Never fails. A small request is copied if it can be, so that it may share a packet. */
static void send_request(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_segment_t *segment,
                         rdmud_lane_t lane)
{
    describe_request(flow->peer, segment, lane);
    segment->is_transfer = false;
    segment->is_sending = !queue_copy(engine, flow, &segment->send);
    if (segment->is_sending) {
        rdmud_send_queue_control(engine, flow, &segment->send);
    }
    flow->requested_bytes += segment->head.request.length;
    engine->counters.sent_bytes += segment->send.pieces[1].length;
}

static bool suits_adapter(const rdmud_flow_t *flow, const rdmud_rma_t *rma)
{
    const rdmud_connection_t *connection = rdmud_connection_if_open(flow);
    return NULL != connection && !is_atomic(rma) && 0 != rma->length && NULL != rma->local_region
           && connection->remote.port < RDMUD_MAX_LINKS
           && 0 != (rma->local_region->handle.pinned >> connection->rail->port & 1)
           && 0 != (rma->handle.pinned >> connection->remote.port & 1);
}

static bool start_transfer(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_segment_t *segment,
                           rdmud_time_t now)
{
    rdmud_connection_t *connection = flow->connection;
    const rdmud_rma_t *rma = segment->rma;
    rdmud_rc_t *rc = connection->rail->rc;
    rdmud_transfer_t transfer = {.local = segment->local,
                                 .remote = segment->head.request.address,
                                 .length = segment->head.request.length,
                                 .local_key = rma->local_region->local_keys[connection->rail->port],
                                 .remote_key = rma->handle.remote_keys[connection->remote.port],
                                 .is_write = RDMUD_RMA_PUT == rma->kind,
                                 .is_aside = flow->peer != flow->peer->main,
                                 .cookie = segment};
    if (!rc->ops->transfer(rc, &connection->route, &transfer)) {
        return false;
    }
    segment->is_transfer = true;
    connection->transfers++;
    connection->rail->active_at = now;
    rdmud_connection_note_use(engine, flow->peer);
    rdmud_flow_wake_by(engine, flow, now + WATCH_PERIOD); /* to keep watch */
    rdmud_promotion_count_transfer(engine, flow, transfer.length, now);
    return true;
}

/* Cuts the next `most` bytes, or fewer, off the first of the operations. */
static rdmud_segment_t *cut_segment(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                    rdmud_rma_queue_t *operations, uint64_t most)
{
    rdmud_segment_t *segment = rdmud_pool_get(&engine->pool, sizeof(*segment));
    if (NULL == segment) {
        return NULL;
    }
    rdmud_rma_t *rma = operations->head;
    most = RDMUD_MIN(most, engine->config.segment_size);
    uint32_t length = (uint32_t) RDMUD_MIN(rma->length - rma->cursor, most);
    segment->rma = rma;
    segment->local = NULL == rma->local ? NULL : (uint8_t *) rma->local + rma->cursor;
    segment->is_sending = false;
    segment->head.request = (rdmud_request_t){.key = rma->handle.key,
                                              .address = rma->remote + rma->cursor,
                                              .id = ++engine->request_id,
                                              .length = length};
    RDMUD_QUEUE_PUSH(&flow->segments, segment);
    flow->segment_count++;
    flow->load += length;
    rma->segments++;
    rma->cursor += length;
    if (rma->cursor == rma->length) {
        rma->queued = false;
        RDMUD_QUEUE_POP(operations);
    }
    return segment;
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
    rdmud_segment_t *segment = cut_segment(engine, flow, operations, RDMUD_MIN(most, limit));
    if (NULL == segment) {
        return false;
    }
    if (!by_adapter || !start_transfer(engine, flow, segment, now)) {
        send_request(engine, flow, segment, lane);
    }
    if (flow->peer != flow->peer->main) {
        engine->counters.striped_bytes += segment->head.request.length;
        rdmud_transmit(engine, flow, now);
    }
    return true;
}

/* The least loaded of the flows that have room for a large segment, or NULL. */
static rdmud_flow_t *carrier_for(const rdmud_engine_t *engine, const rdmud_rma_t *rma,
                                 rdmud_flow_t **flows, int count)
{
    rdmud_flow_t *carrier = NULL;
    bool is_striped = rdmud_is_striped(flows[0]->peer, rma->length);
    for (int i = 0; i < count; i++) {
        rdmud_flow_t *flow = flows[i];
        bool has_room = flow->segment_count < MAX_SEGMENTS / 2
                        && (suits_adapter(flow, rma)
                                ? !adapter_is_busy(flow)
                                : flow->requested_bytes < engine->config.buffer_budget / 4);
        /* Only the end of a segment brings us here again, so sends alone must not fill a flow. */
        has_room &= !is_striped || flow->load < STRAND_LOAD || 0 == flow->segment_count;
        if (has_room && (NULL == carrier || flow->load < carrier->load)) {
            carrier = flow;
        }
    }
    return carrier;
}

/* Small operations wait for nothing but a free segment, so a lock never waits behind megabytes. */
bool rdmud_origin_advance(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_rma_queue_t *small = &flow->operations[RDMUD_LANE_ORDERED];
    while (NULL != small->head && flow->segment_count < MAX_SEGMENTS) {
        if (!start_segment(engine, flow, small, RDMUD_LANE_ORDERED, UINT64_MAX, now)) {
            return false;
        }
    }
    rdmud_rma_queue_t *large = &flow->operations[RDMUD_LANE_BULK];
    while (NULL != large->head) {
        uint64_t length = large->head->length;
        rdmud_flow_t *flows[RDMUD_MAX_PATHS] = {flow};
        int count =
            rdmud_is_striped(flow->peer, length) ? rdmud_strands_list(engine, flow, flows, now) : 1;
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

void rdmud_origin_keep_watch(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    flow->probe_interval = 0;
    flow->probe_at = now + WATCH_PERIOD;
    if (now - flow->peer->data_at < WATCH_PERIOD) {
        return;
    }
    rdmud_rail_tend(flow->peer->rail, now);
    uint8_t *packets =
        rdmud_send_reserve_control(engine, flow, RDMUD_CONTROL_TRAFFIC, sizeof(uint32_t));
    if (NULL != packets) {
        memset(packets, 0, sizeof(uint32_t));
        rdmud_flow_make_ready(engine, flow);
    }
}

bool rdmud_rma_start(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_rma_t *rma, rdmud_time_t now)
{
    if (is_atomic(rma) && rma->length > sizeof(uint64_t)) { /* its segments could pass for words */
        rma->status = RDMUD_RMA_DENIED;
        RDMUD_QUEUE_PUSH(&engine->finished, rma);
        return true;
    }
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, now);
    if (NULL == flow) {
        return false;
    }
    rma->status = RDMUD_RMA_DONE;
    rma->queued = true;
    rma->segments = 0;
    rma->cursor = 0;
    bool is_small = rdmud_fits_one_packet(peer, sizeof(rdmud_request_t) + rma->length);
    RDMUD_QUEUE_PUSH(&flow->operations[is_small ? RDMUD_LANE_ORDERED : RDMUD_LANE_BULK], rma);
    if (!rdmud_origin_advance(engine, flow, now)) {
        rdmud_flow_stall(engine, flow, now);
    }
    if (!rdmud_flow_has_unsent(flow)) {
        return true;
    }
    if (is_small && rdmud_send_continues_burst(engine, flow, now)) {
        rdmud_flow_make_ready(engine, flow);
    } else {
        rdmud_transmit(engine, flow, now);
    }
    return true;
}

static rdmud_segment_t *awaiting_reply(const rdmud_flow_t *flow, uint32_t id)
{
    rdmud_segment_t *segment = NULL == flow ? NULL : flow->segments.head;
    while (NULL != segment && id != segment->head.request.id) {
        segment = segment->next;
    }
    return NULL == segment || segment->is_transfer ? NULL : segment;
}

static uint32_t reply_length(const rdmud_segment_t *segment, const rdmud_answer_t *answer)
{
    return RDMUD_RMA_PUT == segment->rma->kind || 0 != answer->is_denied
               ? 0
               : segment->head.request.length;
}

uint8_t *rdmud_origin_destination(const rdmud_peer_t *peer, const rdmud_answer_t *answer,
                                  uint32_t length)
{
    rdmud_segment_t *segment = awaiting_reply(peer->flow, answer->id);
    if (NULL == segment || length != reply_length(segment, answer)) {
        return NULL;
    }
    /* An atomic's old value that nobody wants. */
    return NULL == segment->local ? (uint8_t *) &segment->head.atomic.compare : segment->local;
}

static void finish_if_whole(rdmud_engine_t *engine, rdmud_rma_t *rma)
{
    if (0 == rma->segments && !rma->queued) {
        RDMUD_QUEUE_PUSH(&engine->finished, rma);
    }
}

static void finish_segment(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_segment_t *segment)
{
    RDMUD_QUEUE_REMOVE(&flow->segments, segment);
    flow->segment_count--;
    flow->load -= segment->head.request.length;
    if (!segment->is_transfer) {
        flow->requested_bytes -= segment->head.request.length;
    }
    segment->rma->segments--;
    finish_if_whole(engine, segment->rma);
    rdmud_pool_put(&engine->pool, segment, sizeof(*segment));
}

/* What has not been cut off it yet is dropped. */
static void deny(rdmud_flow_t *dealer, rdmud_rma_t *rma)
{
    rma->status = RDMUD_RMA_DENIED;
    for (int lane = 0; lane < RDMUD_LANE_COUNT && rma->queued; lane++) {
        if (rma == dealer->operations[lane].head) {
            RDMUD_QUEUE_POP(&dealer->operations[lane]);
            rma->queued = false;
        }
    }
}

/* Operations wait in the flow of the peer itself, whichever strand has made room. */
static void offer_room(rdmud_engine_t *engine, const rdmud_flow_t *flow)
{
    rdmud_flow_t *dealer = flow->peer->main->flow;
    if (NULL != dealer && rdmud_origin_has_waiting(dealer)) {
        rdmud_flow_make_ready(engine, dealer);
    }
}

rdmud_verdict_t rdmud_origin_take_answer(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                         const rdmud_answer_t *answer, uint32_t length)
{
    /* The packet of a true reply acknowledges the request. */
    rdmud_segment_t *segment = awaiting_reply(flow, answer->id);
    if (NULL == segment || segment->is_sending || length != reply_length(segment, answer)) {
        return RDMUD_MALFORMED;
    }
    if (0 != answer->is_denied) {
        deny(flow->peer->main->flow, segment->rma);
    }
    finish_segment(engine, flow, segment);
    offer_room(engine, flow);
    rdmud_flow_make_ready(engine, flow);
    return RDMUD_ACCEPTED;
}

void rdmud_origin_transfer_done(rdmud_engine_t *engine, rdmud_flow_t *flow, void *cookie)
{
    rdmud_segment_t *segment = cookie;
    flow->connection->transfers--;
    engine->counters.rdma_bytes += segment->head.request.length;
    finish_segment(engine, flow, segment);
    offer_room(engine, flow);
}

void rdmud_origin_repeat_transfers(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    for (rdmud_segment_t *segment = flow->segments.head; NULL != segment; segment = segment->next) {
        if (segment->is_transfer) {
            send_request(engine, flow, segment, RDMUD_LANE_ORDERED);
        }
    }
    rdmud_flow_make_ready(engine, flow);
}

void rdmud_origin_request_sent(rdmud_send_t *send)
{
    RDMUD_CONTAINER_OF(send, rdmud_segment_t, send)->is_sending = false;
}

void rdmud_origin_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    while (NULL != flow->segments.head) {
        flow->segments.head->rma->status = RDMUD_RMA_ABANDONED;
        finish_segment(engine, flow, flow->segments.head);
    }
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        while (NULL != flow->operations[lane].head) {
            rdmud_rma_t *rma = flow->operations[lane].head;
            RDMUD_QUEUE_POP(&flow->operations[lane]);
            rma->status = RDMUD_RMA_ABANDONED;
            rma->queued = false;
            finish_if_whole(engine, rma);
        }
    }
}
