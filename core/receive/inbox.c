#include "core/receive/inbox.h"

#include "core/receive/placement.h"

rdmud_buffer_t *rdmud_buffer_create(rdmud_engine_t *engine, rdmud_peer_t *peer, uint8_t kind,
                                    uint32_t length)
{
    size_t size = sizeof(rdmud_buffer_t) + length;
    rdmud_buffer_t *buffer = rdmud_pool_get(&engine->pool, size);
    if (NULL != buffer) {
        *buffer = (rdmud_buffer_t){.peer = peer,
                                   .data = buffer->storage,
                                   .length = length,
                                   .block_size = (uint32_t) rdmud_pool_block_size(size),
                                   .holders = 1,
                                   .kind = kind};
    }
    return buffer;
}

rdmud_buffer_t *rdmud_buffer_copy(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                  const rdmud_payload_t *payload)
{
    rdmud_buffer_t *buffer = rdmud_buffer_create(engine, peer, payload->kind, payload->length);
    if (NULL != buffer) {
        memcpy(buffer->storage, payload->data, payload->length);
        buffer->is_control = payload->is_control;
    }
    return buffer;
}

void rdmud_inbox_add(rdmud_engine_t *engine, rdmud_buffer_t *buffer)
{
    if (buffer->is_control) {
        RDMUD_QUEUE_PUSH(&engine->control, buffer);
        return;
    }
    engine->unread_bytes += buffer->block_size;
    if (RDMUD_BUFFER_OFFERED != buffer->kind) {
        RDMUD_QUEUE_PUSH(&engine->fresh, buffer);
    }
}

bool rdmud_inbox_add_notice(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_event_kind_t kind)
{
    rdmud_buffer_t *buffer = rdmud_buffer_create(engine, peer, RDMUD_BUFFER_NOTICE, 0);
    if (NULL != buffer) {
        buffer->tag = kind;
        rdmud_inbox_add(engine, buffer);
    }
    return NULL != buffer;
}

static bool shelve_fast(rdmud_engine_t *engine)
{
    rdmud_arrival_t *arrival = engine->fast_message;
    rdmud_payload_t payload = {(const uint8_t *) engine->fast_record,
                               sizeof(rdmud_record_t) + engine->fast_record->length,
                               RDMUD_PACKET_WHOLE, false};
    rdmud_buffer_t *kept = rdmud_buffer_copy(engine, engine->fast_sender, &payload);
    if (NULL == kept) {
        return false;
    }
    engine->unread_bytes += kept->block_size;
    RDMUD_QUEUE_PUSH(&engine->shelf, kept);
    engine->fast_message = NULL;
    rdmud_arrival_release(arrival);
    return true;
}

void rdmud_engine_shelve(rdmud_engine_t *engine)
{
    if (NULL != engine->fast_message && !shelve_fast(engine)) {
        return;
    }
    while (NULL != engine->fresh.head) {
        rdmud_buffer_t *buffer = engine->fresh.head;
        if (RDMUD_BUFFER_OFFERED == buffer->kind) {
            if (buffer->is_open) {
                return;
            }
            rdmud_placement_settle(engine);
            continue;
        }
        rdmud_buffer_t *kept = buffer;
        if (NULL != buffer->arrival) {
            rdmud_payload_t rest = rdmud_payload_in(buffer);
            kept = rdmud_buffer_copy(engine, buffer->peer, &rest);
            if (NULL == kept) {
                return;
            }
            engine->unread_bytes += kept->block_size;
        }
        RDMUD_QUEUE_POP(&engine->fresh);
        RDMUD_QUEUE_PUSH(&engine->shelf, kept);
        if (kept != buffer) {
            rdmud_buffer_let_go(engine, buffer);
        }
    }
}

/* Takes the event of a buffer that is no packet. An offer keeps its place in the queue. */
static RDMUD_OUT_OF_LINE bool take_other(rdmud_engine_t *engine, rdmud_buffer_queue_t *queue,
                                         rdmud_event_t *event)
{
    rdmud_buffer_t *buffer = queue->head;
    bool has_data = RDMUD_BUFFER_MESSAGE == buffer->kind;
    event->tag = buffer->tag;
    event->length = has_data ? buffer->length : 0;
    event->data = has_data ? buffer->data : NULL;
    event->placement = &rdmud_placement_state_of(buffer)->placement;
    if (RDMUD_BUFFER_OFFERED == buffer->kind) {
        bool was_open = buffer->is_open;
        buffer->is_open = true;
        event->buffer = NULL;
        event->arrival = NULL;
        return !was_open;
    }
    RDMUD_QUEUE_POP(queue);
    if (RDMUD_BUFFER_NOTICE == buffer->kind) {
        event->kind = buffer->tag;
        return true;
    }
    if (buffer->is_cut) {
        event->placement->stage = RDMUD_PLACEMENT_CUT;
        return true;
    }
    if (!has_data) {
        event->placement->stage = RDMUD_PLACEMENT_DONE;
    }
    engine->counters.received_messages++;
    engine->counters.received_bytes += buffer->length;
    return true;
}

static RDMUD_IN_LINE bool next_message(rdmud_engine_t *engine, rdmud_event_t *event)
{
    if (NULL != engine->fast_message) {
        rdmud_inbox_take_fast(engine, event);
        return true;
    }
    rdmud_buffer_queue_t *queue = NULL != engine->shelf.head ? &engine->shelf : &engine->fresh;
    rdmud_buffer_t *buffer = queue->head;
    if (NULL == buffer) {
        return false;
    }
    event->kind = RDMUD_EVENT_MESSAGE;
    event->peer = buffer->peer->main;
    event->buffer = buffer;
    if (RDMUD_UNLIKELY(RDMUD_PACKET_WHOLE != buffer->kind)) {
        return take_other(engine, queue, event);
    }
    rdmud_record_t record = rdmud_record_at(buffer->data);
    event->tag = record.tag;
    event->length = record.length;
    event->data = buffer->data + sizeof(record);
    rdmud_buffer_skip_record(buffer, record);
    if (0 == buffer->length) {
        RDMUD_QUEUE_POP(queue);
    } else {
        buffer->holders++;
    }
    engine->counters.received_messages++;
    engine->counters.received_bytes += event->length;
    return true;
}

bool rdmud_engine_next_event(rdmud_engine_t *engine, rdmud_event_t *event)
{
    if (NULL != engine->finished_sends.head) {
        *event = (rdmud_event_t){.kind = RDMUD_EVENT_SENT, .send = engine->finished_sends.head};
        RDMUD_QUEUE_POP(&engine->finished_sends);
        return true;
    }
    if (NULL != engine->finished_rmas.head) {
        *event = (rdmud_event_t){.kind = RDMUD_EVENT_RMA, .rma = engine->finished_rmas.head};
        RDMUD_QUEUE_POP(&engine->finished_rmas);
        return true;
    }
    return next_message(engine, event);
}

static bool has_tagged_message(const rdmud_engine_t *engine, uint16_t least_tag)
{
    if (NULL != engine->fast_message) {
        return engine->fast_record->tag >= least_tag;
    }
    const rdmud_buffer_t *buffer =
        NULL != engine->shelf.head ? engine->shelf.head : engine->fresh.head;
    if (NULL == buffer || RDMUD_BUFFER_NOTICE == buffer->kind) {
        return false;
    }
    return (RDMUD_PACKET_WHOLE == buffer->kind ? rdmud_record_at(buffer->data).tag : buffer->tag)
           >= least_tag;
}

static rdmud_send_t *tagged_send(const rdmud_engine_t *engine, uint16_t least_tag)
{
    rdmud_send_t *send = engine->finished_sends.head;
    while (NULL != send && send->tag < least_tag) {
        send = send->next;
    }
    return send;
}

static rdmud_rma_t *tagged_rma(const rdmud_engine_t *engine, uint16_t least_tag)
{
    rdmud_rma_t *rma = engine->finished_rmas.head;
    while (NULL != rma && (rma->tag < least_tag || RDMUD_RMA_DONE != rma->status)) {
        rma = rma->next;
    }
    return rma;
}

bool rdmud_engine_has_tagged(const rdmud_engine_t *engine, uint16_t least_tag)
{
    return has_tagged_message(engine, least_tag) || NULL != tagged_send(engine, least_tag)
           || NULL != tagged_rma(engine, least_tag);
}

/* Messages come first, so that the other queues are not searched for each of them. */
bool rdmud_engine_next_tagged(rdmud_engine_t *engine, uint16_t least_tag, bool with_messages,
                              rdmud_event_t *event)
{
    if (with_messages && has_tagged_message(engine, least_tag) && next_message(engine, event)) {
        return true;
    }
    rdmud_send_t *send = tagged_send(engine, least_tag);
    if (NULL != send) {
        RDMUD_QUEUE_REMOVE(&engine->finished_sends, send);
        *event = (rdmud_event_t){.kind = RDMUD_EVENT_SENT, .send = send};
        return true;
    }
    rdmud_rma_t *rma = tagged_rma(engine, least_tag);
    if (NULL != rma) {
        RDMUD_QUEUE_REMOVE(&engine->finished_rmas, rma);
        *event = (rdmud_event_t){.kind = RDMUD_EVENT_RMA, .rma = rma};
    }
    return NULL != rma;
}

void rdmud_engine_finish_event(rdmud_engine_t *engine, const rdmud_event_t *event)
{
    if (NULL != event->buffer) {
        rdmud_buffer_let_go(engine, event->buffer);
    } else if (NULL != event->arrival) {
        rdmud_arrival_release(event->arrival);
    } else if (RDMUD_EVENT_MESSAGE == event->kind) {
        rdmud_placement_settle(engine);
    }
}

static void drop_first(rdmud_engine_t *engine, rdmud_buffer_queue_t *queue)
{
    rdmud_buffer_t *buffer = queue->head;
    RDMUD_QUEUE_POP(queue);
    rdmud_buffer_let_go(engine, buffer);
}

void rdmud_inbox_drop_control(rdmud_engine_t *engine)
{
    drop_first(engine, &engine->control);
}

static void discard_queue(rdmud_engine_t *engine, rdmud_buffer_queue_t *queue)
{
    while (NULL != queue->head) {
        drop_first(engine, queue);
    }
}

void rdmud_inbox_discard(rdmud_engine_t *engine)
{
    if (NULL != engine->fast_message) {
        rdmud_arrival_release(engine->fast_message);
    }
    discard_queue(engine, &engine->control);
    discard_queue(engine, &engine->shelf);
    while (NULL != engine->fresh.head) {
        if (RDMUD_BUFFER_OFFERED == engine->fresh.head->kind) {
            engine->fresh.head->is_cut = true; /* its flow is gone */
            rdmud_placement_settle(engine);
        } else {
            drop_first(engine, &engine->fresh);
        }
    }
}
