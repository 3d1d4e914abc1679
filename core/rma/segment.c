#include "core/rma/segment.h"

#include "core/path/path.h"
#include "core/rail.h"
#include "core/rc/connection.h"
#include "core/rc/heat.h"
#include "core/send/recovery.h"
#include "core/send/send_queue.h"

#define WATCH_PERIOD (250 * RDMUD_MILLISECOND)

typedef struct rdmud_segment {
    struct rdmud_segment *next;
    rdmud_rma_t *rma;
    uint8_t *local;
    rdmud_flow_t *flow;
    rdmud_segment_method_t method;
    bool is_large; /* its operation is */
    union {
        rdmud_request_t request; /* each of the others begins with this */
        rdmud_get_request_t get;
        rdmud_atomic_request_t atomic;
    } head;
    rdmud_send_t send;
} rdmud_segment_t;

static void describe_request(const rdmud_peer_t *peer, rdmud_segment_t *segment, rdmud_lane_t lane)
{
    const rdmud_rma_t *rma = segment->rma;
    segment->send = (rdmud_send_t){.pieces = {{&segment->head, sizeof(rdmud_request_t)}},
                                   .lane = RDMUD_LANE_ORDERED};
    if (rdmud_rma_is_atomic(rma)) {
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
        segment->send.region = rma->local_region;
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

/* This never fails. A small request is copied if it can be, so that it may share a packet. */
static void send_request(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_segment_t *segment,
                         rdmud_lane_t lane)
{
    describe_request(flow->peer, segment, lane);
    if (!queue_copy(engine, flow, &segment->send)) {
        rdmud_send_enqueue_posted(engine, flow, &segment->send, true);
    }
    engine->counters.sent_bytes += segment->send.pieces[1].length;
}

static rdmud_transfer_t describe_transfer(const rdmud_flow_t *flow, rdmud_segment_t *segment,
                                          unsigned local_link, unsigned remote_link)
{
    const rdmud_rma_t *rma = segment->rma;
    return (rdmud_transfer_t){.local = segment->local,
                              .remote = segment->head.request.address,
                              .length = segment->head.request.length,
                              .local_key = rma->local_region->local_keys[local_link],
                              .remote_key = rma->handle.remote_keys[remote_link],
                              .is_write = RDMUD_RMA_PUT == rma->kind,
                              .is_aside = flow->peer != flow->peer->main,
                              .cookie = segment};
}

static bool start_on_link(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_segment_t *segment,
                          rdmud_time_t now)
{
    const rdmud_peer_t *peer = flow->peer;
    rdmud_link_t *link = peer->rail->link;
    rdmud_transfer_t transfer =
        describe_transfer(flow, segment, peer->rail->port, link->rdma->remote_link(&peer->route));
    if (!link->rdma->transfer(link, &peer->route, &transfer)) {
        return false;
    }
    segment->method = RDMUD_BY_LINK;
    segment->flow = flow;
    rdmud_rail_note_activity(peer->rail, now);
    rdmud_flow_wake_by(engine, flow, now + WATCH_PERIOD);
    return true;
}

static bool start_on_connection(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                rdmud_segment_t *segment, rdmud_time_t now)
{
    rdmud_connection_t *connection = flow->connection;
    const rdmud_rma_t *rma = segment->rma;
    rdmud_rc_t *rc = connection->rail->rc;
    rdmud_transfer_t transfer =
        describe_transfer(flow, segment, connection->rail->port, connection->remote.port);
    if (!rc->ops->transfer(rc, &connection->route, &transfer)) {
        return false;
    }
    segment->method = RDMUD_BY_CONNECTION;
    connection->transfers++;
    rdmud_rail_note_activity(connection->rail, now);
    rdmud_connection_note_use(engine, flow->peer);
    /* The timer leads to rdmud_segments_keep_watch. */
    rdmud_flow_wake_by(engine, flow, now + WATCH_PERIOD);
    uint32_t packets = rdmud_heat_count_bytes(engine, flow, transfer.length);
    if (!rma->is_announced) {
        rdmud_heat_tell(engine, flow, packets, now);
    }
    return true;
}

/* Cuts the next `most` bytes, or fewer, off the first operation of the category. */
static rdmud_segment_t *cut_segment(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                    rdmud_rma_category_t category, uint64_t most)
{
    rdmud_rma_queue_t *operations = &flow->peer->main->flow->rma.operations[category];
    rdmud_segment_t *segment = rdmud_pool_get(&engine->pool, sizeof(*segment));
    if (NULL == segment) {
        return NULL;
    }
    rdmud_rma_t *rma = operations->head;
    most = RDMUD_MIN(most, engine->config.segment_size);
    uint32_t length = (uint32_t) RDMUD_MIN(rma->length - rma->cursor, most);
    segment->rma = rma;
    segment->is_large = RDMUD_CATEGORY_LARGE == category;
    segment->local = NULL == rma->local ? NULL : (uint8_t *) rma->local + rma->cursor;
    segment->head.request = (rdmud_request_t){.key = rma->handle.key,
                                              .address = rma->remote + rma->cursor,
                                              .id = ++engine->request_id,
                                              .length = length};
    RDMUD_QUEUE_PUSH(&flow->rma.segments, segment);
    flow->rma.segment_count++;
    flow->rma.large_count += segment->is_large ? 1 : 0;
    flow->rma.load += length;
    rma->segments++;
    rma->cursor += length;
    if (rma->cursor == rma->length) {
        rma->queued = false;
        RDMUD_QUEUE_POP(operations);
    }
    return segment;
}

void rdmud_segments_keep_watch(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_recovery_idle_until(flow, now + WATCH_PERIOD);
    if (now - flow->peer->data_at < WATCH_PERIOD
        || RDMUD_RMA_ABANDONED == flow->rma.segments.head->rma->status) {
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

static rdmud_segment_t *awaiting_reply(const rdmud_flow_t *flow, uint32_t id)
{
    rdmud_segment_t *segment = NULL == flow ? NULL : flow->rma.segments.head;
    while (NULL != segment && id != segment->head.request.id) {
        segment = segment->next;
    }
    return NULL == segment || RDMUD_BY_MESSAGE != segment->method ? NULL : segment;
}

static uint32_t reply_length(const rdmud_segment_t *segment, const rdmud_answer_t *answer)
{
    return RDMUD_RMA_PUT == segment->rma->kind || RDMUD_ANSWER_DONE != answer->status
               ? 0
               : segment->head.request.length;
}

uint8_t *rdmud_segment_destination(const rdmud_peer_t *peer, const rdmud_answer_t *answer,
                                   uint32_t length)
{
    rdmud_segment_t *segment = awaiting_reply(peer->flow, answer->id);
    if (NULL == segment || length != reply_length(segment, answer)) {
        return NULL;
    }
    /* If the caller does not want an atomic's old value, it goes to a field that is no longer
     * needed. */
    return NULL == segment->local ? (uint8_t *) &segment->head.atomic.compare : segment->local;
}

static void finish_if_whole(rdmud_engine_t *engine, rdmud_rma_t *rma)
{
    if (0 == rma->segments && !rma->queued) {
        rdmud_inbox_add_finished(engine, rma);
    }
}

static void finish_segment(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_segment_t *segment)
{
    RDMUD_QUEUE_REMOVE(&flow->rma.segments, segment);
    flow->rma.segment_count--;
    flow->rma.large_count -= segment->is_large ? 1 : 0;
    flow->rma.load -= segment->head.request.length;
    if (RDMUD_BY_MESSAGE == segment->method) {
        flow->rma.requested_bytes -= segment->head.request.length;
    }
    segment->rma->segments--;
    finish_if_whole(engine, segment->rma);
    rdmud_pool_put(&engine->pool, segment, sizeof(*segment));
}

/* Marks an operation as failed, and drops the part of it that is in no segment yet. */
static void stop(rdmud_flow_t *main_flow, rdmud_rma_t *rma, rdmud_rma_status_t status)
{
    rma->status = status;
    for (int category = 0; category < RDMUD_CATEGORY_COUNT && rma->queued; category++) {
        if (rma == main_flow->rma.operations[category].head) {
            RDMUD_QUEUE_POP(&main_flow->rma.operations[category]);
            rma->queued = false;
        }
    }
}

static rdmud_lane_t lane_of(const rdmud_segment_t *segment)
{
    return segment->is_large ? RDMUD_LANE_BULK : RDMUD_LANE_ORDERED;
}

/* A request would have the processor read or write the local memory, which a device's forbids. */
static void send_or_refuse(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_segment_t *segment,
                           rdmud_lane_t lane)
{
    segment->method = RDMUD_BY_MESSAGE;
    flow->rma.requested_bytes += segment->head.request.length;
    const rdmud_region_t *region = segment->rma->local_region;
    if (NULL == region || !region->is_on_device) {
        send_request(engine, flow, segment, lane);
        return;
    }
    stop(flow->peer->main->flow, segment->rma, RDMUD_RMA_NEEDS_ADAPTER);
    finish_segment(engine, flow, segment);
    rdmud_segments_offer_room(engine, flow);
}

bool rdmud_segment_start(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_rma_category_t category,
                         uint64_t most, rdmud_segment_method_t method, rdmud_time_t now)
{
    rdmud_segment_t *segment = cut_segment(engine, flow, category, most);
    if (NULL == segment) {
        return false;
    }
    if (RDMUD_BY_MESSAGE == method
        || !(RDMUD_BY_LINK == method ? start_on_link(engine, flow, segment, now)
                                     : start_on_connection(engine, flow, segment, now))) {
        send_or_refuse(engine, flow, segment, lane_of(segment));
    }
    return true;
}

rdmud_verdict_t rdmud_segment_take_answer(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                          const rdmud_answer_t *answer, uint32_t length)
{
    /* The packet that carries a genuine reply also acknowledges the request. */
    rdmud_segment_t *segment = awaiting_reply(flow, answer->id);
    if (NULL == segment || !rdmud_send_is_finished(&segment->send)
        || length != reply_length(segment, answer)) {
        return RDMUD_MALFORMED;
    }
    if (RDMUD_ANSWER_DONE != answer->status) {
        stop(flow->peer->main->flow, segment->rma,
             RDMUD_ANSWER_ON_DEVICE == answer->status ? RDMUD_RMA_NEEDS_ADAPTER : RDMUD_RMA_DENIED);
    }
    finish_segment(engine, flow, segment);
    rdmud_segments_offer_room(engine, flow);
    rdmud_flow_make_ready(engine, flow);
    return RDMUD_ACCEPTED;
}

void rdmud_segment_transfer_done(rdmud_engine_t *engine, rdmud_flow_t *flow, void *cookie)
{
    rdmud_segment_t *segment = cookie;
    flow->connection->transfers--;
    engine->counters.rdma_bytes += segment->head.request.length;
    finish_segment(engine, flow, segment);
    rdmud_segments_offer_room(engine, flow);
}

void rdmud_segment_end_link_transfer(rdmud_engine_t *engine, const rdmud_arrival_t *end)
{
    rdmud_segment_t *segment = end->owner;
    rdmud_flow_t *flow = segment->flow;
    flow->rma.link_failures = end->has_failed ? flow->rma.link_failures + 1 : 0;
    if (end->has_failed && RDMUD_RMA_ABANDONED != segment->rma->status) {
        send_or_refuse(engine, flow, segment, lane_of(segment));
    } else {
        engine->counters.rdma_bytes += end->has_failed ? 0 : segment->head.request.length;
        finish_segment(engine, flow, segment);
        rdmud_segments_offer_room(engine, flow);
    }
    rdmud_flow_make_ready(engine, flow);
}

void rdmud_segments_repeat_transfers(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_segment_t *next = NULL;
    for (rdmud_segment_t *segment = flow->rma.segments.head; NULL != segment; segment = next) {
        next = segment->next;
        if (RDMUD_BY_CONNECTION == segment->method) {
            send_or_refuse(engine, flow, segment, RDMUD_LANE_ORDERED);
        }
    }
    flow->connection->transfers = 0;
    rdmud_flow_make_ready(engine, flow);
}

bool rdmud_segments_are_on_link(const rdmud_flow_t *flow)
{
    const rdmud_segment_t *segment = flow->rma.segments.head;
    while (NULL != segment && RDMUD_BY_LINK != segment->method) {
        segment = segment->next;
    }
    return NULL != segment;
}

bool rdmud_segments_await_link(const rdmud_flow_t *flow)
{
    const rdmud_segment_t *segment = flow->rma.segments.head;
    while (NULL != segment
           && (RDMUD_BY_LINK != segment->method || RDMUD_RMA_ABANDONED == segment->rma->status)) {
        segment = segment->next;
    }
    return NULL != segment;
}

void rdmud_segments_discard(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    while (NULL != flow->rma.segments.head) {
        finish_segment(engine, flow, flow->rma.segments.head);
    }
}

void rdmud_segments_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_segment_t *next = NULL;
    for (rdmud_segment_t *segment = flow->rma.segments.head; NULL != segment; segment = next) {
        next = segment->next;
        segment->rma->status = RDMUD_RMA_ABANDONED;
        if (RDMUD_BY_LINK != segment->method) {
            finish_segment(engine, flow, segment);
        }
    }
    for (int category = 0; category < RDMUD_CATEGORY_COUNT; category++) {
        while (NULL != flow->rma.operations[category].head) {
            rdmud_rma_t *rma = flow->rma.operations[category].head;
            RDMUD_QUEUE_POP(&flow->rma.operations[category]);
            rma->status = RDMUD_RMA_ABANDONED;
            rma->queued = false;
            finish_if_whole(engine, rma);
        }
    }
}
