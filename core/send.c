#include "core/send.h"

#include "core/flow.h"
#include "core/transmit.h"

#include <string.h>

enum {
    LONE_MESSAGES = 2,  /* of a burst leave at once */
    BURST_PACKETS = 16, /* are held back at most, so that they can leave in one call */
};
#define BURST_TIME (200 * RDMUD_MICROSECOND)

/* A burst is sends to one peer with no flush between them. It also ends by age, so that a program
 * which computes between its sends sees each leave at once. */
static inline bool continues_burst(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                   rdmud_time_t now)
{
    if (flow->burst_flushes != engine->flushes || now - flow->burst_began > BURST_TIME) {
        flow->burst_flushes = engine->flushes;
        flow->burst_began = now;
        flow->burst_messages = 0;
        flow->burst_packets = 0;
    }
    return ++flow->burst_messages > LONE_MESSAGES && engine->config.pack_bursts;
}

static inline void enqueue(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_send_t *send)
{
    send->queued = true;
    send->cursor = 0;
    send->unacked = 0;
    RDMUD_QUEUE_PUSH(&flow->queues[send->lane], send);
    engine->unfinished_sends++;
}

static inline rdmud_copy_t *enqueue_copy(rdmud_engine_t *engine, rdmud_flow_t *flow, size_t room)
{
    size_t block_size = rdmud_pool_block_size(sizeof(rdmud_copy_t) + room);
    if (RDMUD_UNLIKELY(engine->copied_bytes + block_size > engine->config.buffer_budget)) {
        return NULL;
    }
    rdmud_copy_t *copy = rdmud_pool_get(&engine->pool, block_size);
    if (RDMUD_UNLIKELY(NULL == copy)) {
        return NULL;
    }
    engine->copied_bytes += block_size;
    copy->block_size = (uint32_t) block_size;
    copy->send.copied = true;
    copy->send.lane = RDMUD_LANE_ORDERED;
    enqueue(engine, flow, &copy->send);
    return copy;
}

static void *reserve_large(rdmud_engine_t *engine, rdmud_flow_t *flow, uint16_t tag, size_t length)
{
    rdmud_copy_t *copy = length > RDMUD_MAX_MESSAGE ? NULL : enqueue_copy(engine, flow, length);
    if (NULL == copy) {
        return NULL;
    }
    copy->capacity = 0;
    copy->send.kind = RDMUD_PACKET_ORDERED;
    copy->send.tag = tag;
    copy->send.length = (uint32_t) length;
    copy->send.pieces[0] = (rdmud_piece_t){copy->bytes, length};
    copy->send.pieces[1] = (rdmud_piece_t){NULL, 0};
    flow->is_packing = false;
    return copy->bytes;
}

/* The queued packet that has room for another record, or else a new one. */
static inline rdmud_copy_t *packet_with_room(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             uint32_t needed, uint32_t packet_room,
                                             rdmud_time_t now)
{
    const rdmud_send_queue_t *queue = &flow->queues[RDMUD_LANE_ORDERED];
    bool more_may_follow = flow->is_packing;
    if (NULL != queue->head) {
        if (queue->tail->copied) {
            rdmud_copy_t *last = RDMUD_CONTAINER_OF(queue->tail, rdmud_copy_t, send);
            if (last->send.length + needed <= last->capacity) {
                return last;
            }
        }
        more_may_follow = true;
        if (++flow->burst_packets >= BURST_PACKETS) {
            flow->burst_packets = 0;
            rdmud_transmit(engine, flow, now);
            flow->is_packing &= NULL == queue->head; /* or the commit reports a closed window */
        }
    }
    uint32_t capacity = more_may_follow && 2 * needed <= packet_room ? packet_room : needed;
    rdmud_copy_t *copy = enqueue_copy(engine, flow, capacity);
    if (RDMUD_LIKELY(NULL != copy)) {
        copy->capacity = capacity;
        copy->send.kind = RDMUD_PACKET_WHOLE;
        copy->send.length = 0;
    }
    return copy;
}

void *rdmud_send_reserve(rdmud_engine_t *engine, rdmud_peer_t *peer, uint16_t tag, size_t length,
                         rdmud_time_t now)
{
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, now);
    if (RDMUD_UNLIKELY(NULL == flow)) {
        return NULL;
    }
    rdmud_record_t record = {.length = (uint16_t) length, .tag = tag};
    uint32_t packet_room = peer->mtu - (uint32_t) sizeof(rdmud_header_t);
    uint8_t *place = NULL;
    if (RDMUD_LIKELY(length <= packet_room - sizeof(record))) {
        uint32_t needed = (uint32_t) (sizeof(record) + length);
        flow->is_packing = continues_burst(engine, flow, now);
        rdmud_copy_t *copy = packet_with_room(engine, flow, needed, packet_room, now);
        if (RDMUD_UNLIKELY(NULL == copy)) {
            return NULL;
        }
        memcpy(copy->bytes + copy->send.length, &record, sizeof(record));
        place = copy->bytes + copy->send.length + sizeof(record);
        copy->send.length += needed;
    } else if (NULL == (place = reserve_large(engine, flow, tag, length))) {
        return NULL;
    }
    engine->counters.sent_messages++;
    engine->counters.sent_bytes += length;
    return place;
}

bool rdmud_send_commit(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    rdmud_flow_t *flow = peer->flow;
    const rdmud_send_queue_t *queue = &flow->queues[RDMUD_LANE_ORDERED];
    if (flow->is_packing) {
        rdmud_flow_make_ready(engine, flow);
        return true;
    }
    rdmud_transmit(engine, flow, now);
    return NULL == queue->head
           || (queue->head == queue->tail && RDMUD_PACKET_WHOLE == queue->head->kind);
}

bool rdmud_send_post(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_send_t *send,
                     rdmud_time_t now)
{
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, now);
    if (RDMUD_UNLIKELY(NULL == flow)) {
        return false;
    }
    send->kind = (uint8_t) (RDMUD_PACKET_ORDERED + send->lane);
    send->copied = false;
    send->length = (uint32_t) (send->pieces[0].length + send->pieces[1].length);
    enqueue(engine, flow, send);
    engine->counters.sent_messages++;
    engine->counters.sent_bytes += send->length;
    rdmud_transmit(engine, flow, now);
    return true;
}
