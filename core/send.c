#include "core/send.h"

#include "core/lone.h"
#include "core/origin.h"
#include "core/strand.h"
#include "core/target.h"
#include "core/transmit.h"

#include <string.h>

enum {
    BURST_PACKETS = 16, /* are held back at most, so that they can leave in one call */
};
#define NOTE_ROOM (sizeof(rdmud_record_t) + sizeof(rdmud_offer_t))

static inline void enqueue(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_send_t *send)
{
    send->queued = true;
    send->cursor = 0;
    send->unacked = 0;
    RDMUD_QUEUE_PUSH(&flow->queues[send->lane], send);
    engine->unfinished_sends++;
}

static inline size_t copy_size(size_t room)
{
    return rdmud_pool_block_size(sizeof(rdmud_copy_t) + room);
}

/* Makes a block from the pool a packet that has `room` bytes for records, and none yet. */
static inline void begin_packet(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_copy_t *copy,
                                size_t room, bool is_control)
{
    copy->block_size = (uint32_t) copy_size(room);
    copy->capacity = (uint32_t) room;
    copy->send.copied = true;
    copy->send.is_control = is_control;
    copy->send.lane = RDMUD_LANE_ORDERED;
    copy->send.kind = RDMUD_PACKET_WHOLE;
    copy->send.length = 0;
    engine->copied_bytes += copy->block_size;
    flow->copied_bytes += copy->block_size;
}

rdmud_copy_t *rdmud_send_new_packet(rdmud_engine_t *engine, rdmud_flow_t *flow, size_t room,
                                    bool is_control)
{
    if (RDMUD_UNLIKELY(!is_control && !rdmud_may_copy(engine, flow, copy_size(room)))) {
        return NULL;
    }
    rdmud_copy_t *copy = rdmud_pool_get(&engine->pool, copy_size(room));
    if (RDMUD_LIKELY(NULL != copy)) {
        begin_packet(engine, flow, copy, room, is_control);
    }
    return copy;
}

static inline rdmud_copy_t *enqueue_copy(rdmud_engine_t *engine, rdmud_flow_t *flow, size_t room,
                                         bool is_control)
{
    rdmud_copy_t *copy = rdmud_send_new_packet(engine, flow, room, is_control);
    if (RDMUD_LIKELY(NULL != copy)) {
        enqueue(engine, flow, &copy->send);
    }
    return copy;
}

/* Returns where the message's bytes go. */
static inline uint8_t *append_record(rdmud_copy_t *copy, uint16_t tag, size_t length)
{
    rdmud_record_t record = {.length = (uint16_t) length, .tag = tag};
    uint8_t *place = copy->bytes + copy->send.length;
    memcpy(place, &record, sizeof(record));
    copy->send.length += (uint32_t) (sizeof(record) + length);
    return place + sizeof(record);
}

/* The last queued packet, if another record of this sort fits it. */
static inline rdmud_copy_t *open_packet(const rdmud_flow_t *flow, size_t length, bool is_control)
{
    const rdmud_send_queue_t *queue = &flow->queues[RDMUD_LANE_ORDERED];
    if (NULL == queue->head || !queue->tail->copied || is_control != queue->tail->is_control) {
        return NULL;
    }
    rdmud_copy_t *last = RDMUD_CONTAINER_OF(queue->tail, rdmud_copy_t, send);
    return last->send.length + sizeof(rdmud_record_t) + length <= last->capacity ? last : NULL;
}

/* The room for records in a new packet that begins with a message of `length` bytes. */
static inline size_t room_for(const rdmud_peer_t *peer, size_t length, bool more_may_follow)
{
    size_t needed = sizeof(rdmud_record_t) + RDMUD_MAX(length, RDMUD_LONE_LENGTH);
    size_t most = peer->mtu - sizeof(rdmud_header_t);
    return more_may_follow && 2 * needed <= most ? most : needed;
}

static void *reserve_large(rdmud_engine_t *engine, rdmud_flow_t *flow, uint16_t tag, size_t length)
{
    rdmud_copy_t *copy =
        length > RDMUD_MAX_MESSAGE ? NULL : enqueue_copy(engine, flow, length, false);
    if (NULL == copy) {
        return NULL;
    }
    copy->capacity = 0;
    copy->send.kind = RDMUD_PACKET_ORDERED;
    copy->send.tag = tag;
    copy->send.length = (uint32_t) length;
    copy->send.pieces[0] = (rdmud_piece_t){copy->bytes, length};
    copy->send.pieces[1] = (rdmud_piece_t){NULL, 0};
    /* In a burst it may wait until half a batch can leave with it. */
    flow->burst_packets += flow->is_packing ? (uint32_t) length / flow->peer->mtu + 1 : 0;
    if (2 * flow->burst_packets >= flow->peer->rail->link->batch) {
        flow->burst_packets = 0;
        flow->is_packing = false;
    }
    return copy->bytes;
}

static void *reserve_small(rdmud_engine_t *engine, rdmud_flow_t *flow, uint16_t tag, size_t length,
                           rdmud_time_t now)
{
    const rdmud_send_queue_t *queue = &flow->queues[RDMUD_LANE_ORDERED];
    rdmud_copy_t *copy = open_packet(flow, length, false);
    if (NULL == copy) {
        size_t room = room_for(flow->peer, length, flow->is_packing || NULL != queue->head);
        if (NULL != queue->head && ++flow->burst_packets >= BURST_PACKETS) {
            flow->burst_packets = 0;
            rdmud_transmit(engine, flow, now);
            flow->is_packing &= NULL == queue->head; /* or the commit reports a closed window */
        }
        copy = enqueue_copy(engine, flow, room, false);
    }
    return RDMUD_LIKELY(NULL != copy) ? append_record(copy, tag, length) : NULL;
}

void *rdmud_send_reserve(rdmud_engine_t *engine, rdmud_peer_t *peer, uint16_t tag, size_t length,
                         rdmud_time_t now)
{
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, now);
    if (RDMUD_UNLIKELY(NULL == flow)) {
        return NULL;
    }
    void *place = rdmud_lone_reserve(engine, flow, tag, length, now);
    flow->is_lone = NULL != place;
    if (flow->is_lone) {
        return place;
    }
    flow->is_packing = rdmud_send_continues_burst(engine, flow, now);
    place = RDMUD_LIKELY(rdmud_fits_one_packet(peer, length))
                ? reserve_small(engine, flow, tag, length, now)
                : reserve_large(engine, flow, tag, length);
    if (RDMUD_LIKELY(NULL != place)) {
        engine->counters.sent_messages++;
        engine->counters.sent_bytes += length;
    }
    return place;
}

static RDMUD_OUT_OF_LINE bool commit_queued(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                            rdmud_time_t now)
{
    const rdmud_send_queue_t *queue = &flow->queues[RDMUD_LANE_ORDERED];
    rdmud_transmit(engine, flow, now);
    return NULL == queue->head
           || (queue->head == queue->tail && RDMUD_PACKET_WHOLE == queue->head->kind);
}

bool rdmud_send_packet(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_copy_t *copy,
                       rdmud_time_t now)
{
    enqueue(engine, flow, &copy->send);
    return commit_queued(engine, flow, now);
}

static RDMUD_OUT_OF_LINE bool commit_lone(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                          rdmud_time_t now)
{
    return rdmud_lone_commit(engine, flow, now);
}

bool rdmud_send_commit(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    rdmud_flow_t *flow = peer->flow;
    if (flow->is_lone) {
        return commit_lone(engine, flow, now);
    }
    if (flow->is_packing) {
        rdmud_flow_make_ready(engine, flow);
        return true;
    }
    return commit_queued(engine, flow, now);
}

static void enqueue_posted(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_send_t *send,
                           bool is_control)
{
    send->kind = (uint8_t) (RDMUD_PACKET_ORDERED + send->lane);
    send->copied = false;
    send->is_control = is_control;
    send->length = (uint32_t) (send->pieces[0].length + send->pieces[1].length);
    enqueue(engine, flow, send);
}

bool rdmud_send_post(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_send_t *send,
                     rdmud_time_t now)
{
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, now);
    if (RDMUD_UNLIKELY(NULL == flow)) {
        return false;
    }
    if (send->may_stripe) {
        size_t length = send->pieces[0].length + send->pieces[1].length;
        flow = rdmud_is_striped(peer, length) ? rdmud_strands_choose(engine, flow, now) : flow;
        flow->load += length;
        engine->counters.striped_bytes += peer == flow->peer ? 0 : length;
    }
    enqueue_posted(engine, flow, send, false);
    engine->counters.sent_messages++;
    engine->counters.sent_bytes += send->length;
    rdmud_transmit(engine, flow, now);
    return true;
}

uint8_t *rdmud_send_reserve_control(rdmud_engine_t *engine, rdmud_flow_t *flow, uint16_t tag,
                                    size_t length)
{
    rdmud_copy_t *copy = open_packet(flow, length, true);
    if (NULL == copy) {
        bool more_may_follow = NULL != flow->queues[RDMUD_LANE_ORDERED].head;
        copy = enqueue_copy(engine, flow, room_for(flow->peer, length, more_may_follow), true);
    }
    return NULL == copy ? NULL : append_record(copy, tag, length);
}

void rdmud_send_queue_control(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_send_t *send)
{
    enqueue_posted(engine, flow, send, true);
}

void rdmud_send_finish_control(rdmud_engine_t *engine, rdmud_send_t *send)
{
    if (RDMUD_CONTROL_REPLY == send->tag) {
        rdmud_target_reply_sent(engine, send);
    } else {
        rdmud_origin_request_sent(send);
    }
}

uint64_t rdmud_send_count_messages(const rdmud_send_t *send)
{
    if (send->is_control) {
        return 0;
    }
    if (RDMUD_PACKET_WHOLE != send->kind) {
        return 1;
    }
    const uint8_t *records = RDMUD_CONTAINER_OF(send, rdmud_copy_t, send)->bytes;
    uint64_t count = 0;
    for (size_t offset = 0; offset < send->length; count++) {
        rdmud_record_t record;
        memcpy(&record, records + offset, sizeof(record));
        offset += sizeof(record) + record.length;
    }
    return count;
}

rdmud_copy_t *rdmud_note_create(rdmud_engine_t *engine)
{
    return rdmud_pool_get(&engine->pool, copy_size(NOTE_ROOM));
}

void rdmud_note_free(rdmud_engine_t *engine, rdmud_copy_t *note)
{
    rdmud_pool_put(&engine->pool, note, copy_size(NOTE_ROOM));
}

void rdmud_send_note(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_copy_t *note, uint16_t tag,
                     rdmud_piece_t text)
{
    begin_packet(engine, flow, note, NOTE_ROOM, true);
    enqueue(engine, flow, &note->send);
    memcpy(append_record(note, tag, text.length), text.base, text.length);
}
