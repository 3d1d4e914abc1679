/* A flow's messages from the moment that they are accepted until they are acknowledged, and the
 * copies that the engine keeps of them. */
#ifndef RDMUD_SEND_QUEUE_H
#define RDMUD_SEND_QUEUE_H

#include "core/flow.h"
#include "core/receive/inbox.h"
#include "core/rma/reply.h"

/* A send whose bytes the engine holds: one large message, or records that fill one packet. */
typedef struct rdmud_copy {
    rdmud_send_t send;
    uint32_t block_size;
    uint32_t capacity;     /* the size of `bytes` if it holds records; 0 for a large message */
    rdmud_header_t header; /* next to `bytes`, so that both go out as one piece */
    uint8_t bytes[];
} rdmud_copy_t;

enum {
    RDMUD_FAST_ROOM = 256 - sizeof(rdmud_copy_t), /* bytes for records in the smallest copy */
    RDMUD_FAST_LENGTH = RDMUD_FAST_ROOM - sizeof(rdmud_record_t),
};

/* Returns an empty copy with `room` bytes for records. Returns NULL if memory has run out, or if
 * the budget has and this is not for control messages. */
rdmud_copy_t *rdmud_send_new_packet(rdmud_engine_t *engine, rdmud_flow_t *flow, size_t room,
                                    bool is_control);

/* The next functions queue control messages, and leave transmitting them to the caller. */

/* Returns where the bytes of a message that fits one packet go, or NULL when out of memory. The
 * budget does not apply: a peer may need this message before it can acknowledge any other. */
uint8_t *rdmud_send_reserve_control(rdmud_engine_t *engine, rdmud_flow_t *flow, uint16_t tag,
                                    size_t length);

/* A note is a control message that sets up or takes down a connection. Its memory is set aside
 * beforehand, so that sending it cannot fail. rdmud_note_create returns NULL when out of memory. */
rdmud_copy_t *rdmud_note_create(rdmud_engine_t *engine);
void rdmud_note_free(rdmud_engine_t *engine, rdmud_copy_t *note);
void rdmud_note_send(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_copy_t *note, uint16_t tag,
                     rdmud_piece_t text);

/* Returns how many of the user's messages the send holds. */
uint64_t rdmud_send_count_messages(const rdmud_send_t *send);

static inline bool rdmud_fits_one_packet(const rdmud_peer_t *peer, size_t length)
{
    return length <= peer->mtu - sizeof(rdmud_header_t) - sizeof(rdmud_record_t);
}

/* A flow may add to its copies only while it holds no more than is left of the budget, so that
 * peers which do not acknowledge leave room for those that do. */
static inline bool rdmud_may_copy(const rdmud_engine_t *engine, const rdmud_flow_t *flow,
                                  size_t size)
{
    return engine->copied_bytes + RDMUD_MAX(size, flow->send.copied_bytes)
           <= engine->config.buffer_budget;
}

static inline void rdmud_send_free_copy(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                        rdmud_copy_t *copy)
{
    engine->copied_bytes -= copy->block_size;
    flow->send.copied_bytes -= copy->block_size;
    if (NULL == copy->send.region) {
        rdmud_pool_put(&engine->pool, copy, copy->block_size);
    } else {
        rdmud_slabs_put(copy->send.region, copy);
    }
}

/* Frees a send, or returns it to its owner. It must be neither queued nor in any span. */
static inline void rdmud_send_finish(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_send_t *send)
{
    engine->unfinished_sends--;
    if (send->copied) {
        rdmud_send_free_copy(engine, flow, RDMUD_CONTAINER_OF(send, rdmud_copy_t, send));
    } else if (send->is_control) {
        if (RDMUD_CONTROL_REPLY == send->tag) {
            rdmud_reply_free(engine, send);
        }
    } else {
        flow->send.load -= send->may_stripe ? send->length : 0;
        rdmud_inbox_add_sent(engine, send);
    }
}

static inline void rdmud_send_enqueue(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                      rdmud_send_t *send)
{
    send->queued = true;
    send->unwritten = 0;
    send->cursor = 0;
    send->unacked = 0;
    RDMUD_QUEUE_PUSH(&flow->send.queues[send->lane], send);
    engine->unfinished_sends++;
}

/* Adds a record to a packet that has room for it, and returns where the message's bytes go. */
static inline uint8_t *rdmud_append_record(rdmud_copy_t *copy, uint16_t tag, size_t length)
{
    rdmud_record_t record = {.length = (uint16_t) length, .tag = tag};
    uint8_t *place = copy->bytes + copy->send.length;
    copy->send.length += (uint32_t) (sizeof(record) + length);
    memcpy(place, &record, sizeof(record));
    return place + sizeof(record);
}

/* Returns the last queued packet if another record fits it, or else NULL. Control messages and
 * the user's messages never share a packet. */
static inline rdmud_copy_t *rdmud_open_packet(const rdmud_flow_t *flow, size_t length,
                                              bool is_control)
{
    const rdmud_send_queue_t *queue = &flow->send.queues[RDMUD_LANE_ORDERED];
    if (NULL == queue->head || !queue->tail->copied || is_control != queue->tail->is_control) {
        return NULL;
    }
    rdmud_copy_t *last = RDMUD_CONTAINER_OF(queue->tail, rdmud_copy_t, send);
    return last->send.length + sizeof(rdmud_record_t) + length <= last->capacity ? last : NULL;
}

/* Returns the room for records to give a new packet that begins with a message of `length`
 * bytes. */
static inline size_t rdmud_packet_room(const rdmud_peer_t *peer, size_t length,
                                       bool more_may_follow)
{
    size_t needed = sizeof(rdmud_record_t) + RDMUD_MAX(length, RDMUD_FAST_LENGTH);
    size_t most = peer->mtu - sizeof(rdmud_header_t);
    return more_may_follow && 2 * needed <= most ? most : needed;
}

static inline rdmud_copy_t *rdmud_send_enqueue_copy(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                    size_t room, bool is_control)
{
    rdmud_copy_t *copy = rdmud_send_new_packet(engine, flow, room, is_control);
    if (RDMUD_LIKELY(NULL != copy)) {
        rdmud_send_enqueue(engine, flow, &copy->send);
    }
    return copy;
}

/* Queues a message that stays in the caller's memory. Once it is acknowledged, a user's message
 * is returned in an event and a reply is freed. For a request, the caller asks
 * rdmud_send_is_finished. */
void rdmud_send_enqueue_posted(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_send_t *send,
                               bool is_control);

static inline bool rdmud_send_is_finished(const rdmud_send_t *send)
{
    return !send->queued && 0 == send->unacked;
}

/* Returns how many more packets of `stride` bytes can be cut from the send now. */
static inline uint32_t rdmud_send_packets_left(const rdmud_send_t *send, uint32_t stride)
{
    uint32_t left = send->length - send->cursor;
    return 0 == send->unwritten ? (RDMUD_MAX(left, 1) + stride - 1) / stride
                                : (left - send->unwritten) / stride;
}

/* Records that `count` more packets of `stride` bytes have been cut from the send at the head of
 * its queue. The send leaves the queue with its last byte. */
static inline void rdmud_send_advance(rdmud_flow_t *flow, rdmud_send_t *send, uint32_t count,
                                      uint32_t stride)
{
    send->unacked += count;
    send->cursor += count * stride;
    if (send->cursor >= send->length) {
        send->queued = false;
        RDMUD_QUEUE_POP(&flow->send.queues[send->lane]);
    }
}

/* Records that `count` of the send's packets are acknowledged, and finishes it after the last. */
static inline void rdmud_send_acknowledge(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                          rdmud_send_t *send, uint32_t count)
{
    send->unacked -= count;
    if (rdmud_send_is_finished(send)) {
        rdmud_send_finish(engine, flow, send);
    }
}

/* The fast path keeps one packet for reuse, which never enters a queue. These two count it among
 * the unfinished sends for as long as it is in flight. */
static inline void rdmud_send_begin_unqueued(rdmud_engine_t *engine)
{
    engine->unfinished_sends++;
}

static inline void rdmud_send_end_unqueued(rdmud_engine_t *engine)
{
    engine->unfinished_sends--;
}

/* Finishes every queued send, because the peer has left. The flow must have no spans. */
void rdmud_send_abandon_queued(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Empties a packet that is used again, and appends a record to it. */
static inline uint8_t *rdmud_first_record(rdmud_copy_t *copy, uint16_t tag, size_t length)
{
    copy->send.length = 0;
    return rdmud_append_record(copy, tag, length);
}

/* Counts a message that the engine has accepted from its user. */
static inline void rdmud_send_note_accepted(rdmud_engine_t *engine, size_t length)
{
    engine->counters.sent_messages++;
    engine->counters.sent_bytes += length;
}

#endif
