#include "core/receive/inbox.h"

rdmud_parcel_t *rdmud_parcel_create(rdmud_engine_t *engine, rdmud_peer_t *peer, uint8_t kind,
                                    uint32_t length)
{
    size_t size = sizeof(rdmud_parcel_t) + length;
    rdmud_parcel_t *parcel = rdmud_pool_get(&engine->pool, size);
    if (NULL != parcel) {
        *parcel = (rdmud_parcel_t){.peer = peer,
                                   .data = parcel->storage,
                                   .length = length,
                                   .block_size = (uint32_t) rdmud_pool_block_size(size),
                                   .holders = 1,
                                   .kind = kind};
    }
    return parcel;
}

rdmud_parcel_t *rdmud_parcel_copy(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                  const rdmud_payload_t *payload)
{
    rdmud_parcel_t *parcel = rdmud_parcel_create(engine, peer, payload->kind, payload->length);
    if (NULL != parcel) {
        memcpy(parcel->storage, payload->data, payload->length);
        parcel->is_control = payload->is_control;
    }
    return parcel;
}

void rdmud_inbox_add(rdmud_engine_t *engine, rdmud_parcel_t *parcel)
{
    if (parcel->is_control) {
        RDMUD_QUEUE_PUSH(&engine->control, parcel);
        return;
    }
    engine->unread_bytes += parcel->block_size;
    RDMUD_QUEUE_PUSH(&engine->fresh, parcel);
}

bool rdmud_inbox_add_notice(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_event_kind_t kind)
{
    rdmud_parcel_t *parcel = rdmud_parcel_create(engine, peer, RDMUD_PARCEL_NOTICE, 0);
    if (NULL != parcel) {
        parcel->tag = kind;
        rdmud_inbox_add(engine, parcel);
    }
    return NULL != parcel;
}

static bool shelve_lone(rdmud_engine_t *engine)
{
    rdmud_arrival_t *arrival = engine->lone;
    rdmud_payload_t payload = {arrival->data + sizeof(rdmud_header_t),
                               arrival->length - (uint32_t) sizeof(rdmud_header_t),
                               RDMUD_PACKET_WHOLE, false};
    rdmud_parcel_t *kept = rdmud_parcel_copy(engine, engine->lone_sender, &payload);
    if (NULL == kept) {
        return false;
    }
    engine->unread_bytes += kept->block_size;
    RDMUD_QUEUE_PUSH(&engine->shelf, kept);
    engine->lone = NULL;
    rdmud_arrival_release(arrival);
    return true;
}

void rdmud_engine_shelve(rdmud_engine_t *engine)
{
    if (NULL != engine->lone && !shelve_lone(engine)) {
        return;
    }
    while (NULL != engine->fresh.head) {
        rdmud_parcel_t *parcel = engine->fresh.head;
        rdmud_parcel_t *kept = parcel;
        if (NULL != parcel->arrival) {
            rdmud_payload_t rest = rdmud_payload_in(parcel);
            kept = rdmud_parcel_copy(engine, parcel->peer, &rest);
            if (NULL == kept) {
                return;
            }
            engine->unread_bytes += kept->block_size;
        }
        RDMUD_QUEUE_POP(&engine->fresh);
        RDMUD_QUEUE_PUSH(&engine->shelf, kept);
        if (kept != parcel) {
            rdmud_parcel_let_go(engine, parcel);
        }
    }
}

bool rdmud_engine_next_event(rdmud_engine_t *engine, rdmud_event_t *event)
{
    if (NULL != engine->sent.head) {
        *event = (rdmud_event_t){.kind = RDMUD_EVENT_SENT, .send = engine->sent.head};
        RDMUD_QUEUE_POP(&engine->sent);
        return true;
    }
    if (NULL != engine->finished.head) {
        *event = (rdmud_event_t){.kind = RDMUD_EVENT_RMA, .rma = engine->finished.head};
        RDMUD_QUEUE_POP(&engine->finished);
        return true;
    }
    if (NULL != engine->lone) {
        rdmud_lone_take(engine, event);
        return true;
    }
    rdmud_parcel_queue_t *queue = NULL != engine->shelf.head ? &engine->shelf : &engine->fresh;
    rdmud_parcel_t *parcel = queue->head;
    if (NULL == parcel) {
        return false;
    }
    event->kind = RDMUD_EVENT_MESSAGE;
    event->peer = parcel->peer->main;
    event->parcel = parcel;
    if (RDMUD_LIKELY(RDMUD_PACKET_WHOLE == parcel->kind)) {
        rdmud_record_t record;
        memcpy(&record, parcel->data, sizeof(record));
        event->tag = record.tag;
        event->length = record.length;
        event->data = parcel->data + sizeof(record);
        parcel->data += sizeof(record) + record.length;
        parcel->length -= (uint32_t) sizeof(record) + record.length;
        if (0 == parcel->length) {
            RDMUD_QUEUE_POP(queue);
        } else {
            parcel->holders++;
        }
    } else {
        RDMUD_QUEUE_POP(queue);
        if (RDMUD_PARCEL_MESSAGE != parcel->kind) {
            event->kind = parcel->tag;
            return true;
        }
        event->tag = parcel->tag;
        event->length = parcel->length;
        event->data = parcel->data;
    }
    engine->counters.received_messages++;
    engine->counters.received_bytes += event->length;
    return true;
}

void rdmud_engine_finish_event(rdmud_engine_t *engine, const rdmud_event_t *event)
{
    if (NULL != event->parcel) {
        rdmud_parcel_let_go(engine, event->parcel);
    } else if (NULL != event->arrival) {
        rdmud_arrival_release(event->arrival);
    }
}

static void discard_queue(rdmud_engine_t *engine, rdmud_parcel_queue_t *queue)
{
    while (NULL != queue->head) {
        rdmud_parcel_t *parcel = queue->head;
        RDMUD_QUEUE_POP(queue);
        rdmud_parcel_let_go(engine, parcel);
    }
}

void rdmud_inbox_discard(rdmud_engine_t *engine)
{
    if (NULL != engine->lone) {
        rdmud_arrival_release(engine->lone);
    }
    discard_queue(engine, &engine->control);
    discard_queue(engine, &engine->shelf);
    discard_queue(engine, &engine->fresh);
}
