/* The inbox holds whole messages, notices and completions until the engine's user takes them as
 * events. */
#ifndef RDMUD_INBOX_H
#define RDMUD_INBOX_H

#include "core/receive/packet.h"
#include "core/state.h"

#include <string.h>

typedef enum rdmud_buffer_kind {
    /* A lower value is the rdmud_packet_kind_t of a packet whose payload the buffer holds. */
    RDMUD_BUFFER_MESSAGE = 16, /* one message, reassembled from fragments */
    RDMUD_BUFFER_OFFERED,      /* one message that may yet be placed; see placement.h */
    RDMUD_BUFFER_PLACED,
    RDMUD_BUFFER_NOTICE, /* its tag is an rdmud_event_kind_t */
} rdmud_buffer_kind_t;

typedef struct rdmud_buffer {
    struct rdmud_buffer *next;
    rdmud_peer_t *peer;
    rdmud_arrival_t *arrival; /* holds `data`; NULL if `storage` does */
    const uint8_t *data;      /* what has not been taken yet */
    size_t *account;          /* what it is charged to during reassembly, or NULL */
    uint32_t length;
    uint32_t block_size;
    uint32_t filled;  /* bytes that have been reassembled */
    uint32_t holders; /* the inbox, and each event that points into it */
    uint16_t tag;
    uint8_t kind;
    bool is_control;
    bool was_denied; /* a control message whose data had no place to go */
    bool is_open;    /* an offer that the user has taken, and has not finished */
    bool is_cut;     /* an offered or placed message whose sender has left */
    _Alignas(16) uint8_t storage[];
} rdmud_buffer_t;

static inline rdmud_payload_t rdmud_payload_in(const rdmud_buffer_t *buffer)
{
    return (rdmud_payload_t){buffer->data, buffer->length, buffer->kind, buffer->is_control};
}

/* Returns a buffer with storage for `length` bytes, or NULL when out of memory. */
rdmud_buffer_t *rdmud_buffer_create(rdmud_engine_t *engine, rdmud_peer_t *peer, uint8_t kind,
                                    uint32_t length);

/* Returns a buffer with a copy of the payload, or NULL when out of memory. */
rdmud_buffer_t *rdmud_buffer_copy(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                  const rdmud_payload_t *payload);

/* Frees a buffer that is not in the inbox. An offer is in the inbox even while it is in a flow, so
 * it is left for rdmud_inbox_discard. */
static inline void rdmud_buffer_free(rdmud_engine_t *engine, rdmud_buffer_t *buffer)
{
    if (RDMUD_BUFFER_OFFERED != buffer->kind) {
        rdmud_pool_put(&engine->pool, buffer, buffer->block_size);
    }
}

/* Takes over a buffer that has its own storage. An offer keeps the place that it has already. */
void rdmud_inbox_add(rdmud_engine_t *engine, rdmud_buffer_t *buffer);

/* Queues an event that only names a peer. Returns false when out of memory. */
bool rdmud_inbox_add_notice(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_event_kind_t kind);

/* Queues an RDMUD_EVENT_SENT. */
static inline void rdmud_inbox_add_sent(rdmud_engine_t *engine, rdmud_send_t *send)
{
    RDMUD_QUEUE_PUSH(&engine->finished_sends, send);
}

/* Queues an RDMUD_EVENT_RMA. */
static inline void rdmud_inbox_add_finished(rdmud_engine_t *engine, rdmud_rma_t *rma)
{
    RDMUD_QUEUE_PUSH(&engine->finished_rmas, rma);
}

/* Takes over an arrival that ends with its only record. No other message may be waiting. */
static inline void rdmud_inbox_add_fast(rdmud_engine_t *engine, const rdmud_peer_t *peer,
                                        rdmud_arrival_t *arrival, const rdmud_record_t *record)
{
    engine->fast_message = arrival;
    engine->fast_record = record;
    engine->fast_sender = peer->main;
}

/* Removes the first buffer of control messages, once all of them have been acted on. */
void rdmud_inbox_drop_control(rdmud_engine_t *engine);

/* Frees every message that is still waiting. */
void rdmud_inbox_discard(rdmud_engine_t *engine);

/* Queues whole messages where they lie, in the link's buffer. */
static inline rdmud_verdict_t rdmud_inbox_add_borrowed(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                                       rdmud_arrival_t *arrival,
                                                       const rdmud_payload_t *payload)
{
    rdmud_buffer_t *buffer = rdmud_pool_get(&engine->pool, sizeof(*buffer));
    if (RDMUD_UNLIKELY(NULL == buffer)) {
        return RDMUD_NO_ROOM;
    }
    buffer->peer = peer;
    buffer->arrival = arrival;
    buffer->data = payload->data;
    buffer->length = payload->length;
    buffer->holders = 1;
    buffer->kind = RDMUD_PACKET_WHOLE;
    buffer->is_control = payload->is_control;
    arrival->holders++;
    RDMUD_QUEUE_PUSH(payload->is_control ? &engine->control : &engine->fresh, buffer);
    return RDMUD_ACCEPTED;
}

static inline void rdmud_arrival_release(rdmud_arrival_t *arrival)
{
    arrival->link->ops->release(arrival->link, arrival);
}

static inline void rdmud_arrival_let_go(rdmud_arrival_t *arrival)
{
    if (0 == --arrival->holders) {
        rdmud_arrival_release(arrival);
    }
}

/* Drops one hold on a buffer that has been in the inbox, and frees it after the last. */
static inline void rdmud_buffer_let_go(rdmud_engine_t *engine, rdmud_buffer_t *buffer)
{
    if (0 != --buffer->holders) {
        return;
    }
    if (RDMUD_LIKELY(NULL != buffer->arrival)) {
        rdmud_arrival_let_go(buffer->arrival);
        rdmud_pool_put(&engine->pool, buffer, sizeof(*buffer));
    } else {
        engine->unread_bytes -= buffer->is_control ? 0 : buffer->block_size;
        rdmud_pool_put(&engine->pool, buffer, buffer->block_size);
    }
}

/* Stands in for rdmud_engine_next_event while `engine->fast_message` is set. */
static inline void rdmud_inbox_take_fast(rdmud_engine_t *engine, rdmud_event_t *event)
{
    rdmud_arrival_t *arrival = engine->fast_message;
    const rdmud_record_t *record = engine->fast_record;
    engine->fast_message = NULL;
    event->kind = RDMUD_EVENT_MESSAGE;
    event->tag = record->tag;
    event->length = record->length;
    event->data = record + 1;
    event->peer = engine->fast_sender;
    event->buffer = NULL;
    event->arrival = arrival;
    engine->counters.received_messages++;
    engine->counters.received_bytes += event->length;
}

/* Whether so many messages are unread that senders get no credit. */
static inline bool rdmud_inbox_is_backed_up(const rdmud_engine_t *engine)
{
    return engine->unread_bytes > engine->config.buffer_budget / 2;
}

/* Whether a message or a notice waits for the user. With no byte unread, the shelf is empty too. */
static inline bool rdmud_inbox_has_messages(const rdmud_engine_t *engine)
{
    return 0
           != ((uintptr_t) engine->fast_message | (uintptr_t) engine->fresh.head
               | engine->unread_bytes);
}

/* Steps over the first record of a buffer, and its message. */
static inline void rdmud_buffer_skip_record(rdmud_buffer_t *buffer, rdmud_record_t record)
{
    buffer->data += sizeof(record) + record.length;
    buffer->length -= (uint32_t) sizeof(record) + record.length;
}

#endif
