#include "core/inbox.h"

#include <string.h>

static rdmud_parcel_t *new_parcel(rdmud_engine_t *engine, rdmud_peer_t *peer, uint8_t kind,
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
    rdmud_parcel_t *parcel = new_parcel(engine, peer, payload->kind, payload->length);
    if (NULL != parcel) {
        memcpy(parcel->storage, payload->data, payload->length);
    }
    return parcel;
}

static inline void let_go(rdmud_engine_t *engine, rdmud_parcel_t *parcel)
{
    if (0 != --parcel->holders) {
        return;
    }
    if (RDMUD_LIKELY(NULL != parcel->arrival)) {
        rdmud_arrival_let_go(parcel->arrival);
        rdmud_pool_put(&engine->pool, parcel, sizeof(*parcel));
    } else {
        engine->unread_bytes -= parcel->block_size;
        rdmud_parcel_free(engine, parcel);
    }
}

void rdmud_inbox_add(rdmud_engine_t *engine, rdmud_parcel_t *parcel)
{
    engine->unread_bytes += parcel->block_size;
    RDMUD_QUEUE_PUSH(&engine->fresh, parcel);
}

rdmud_verdict_t rdmud_inbox_add_fragment(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                         const rdmud_payload_t *payload)
{
    rdmud_fragment_t fragment = 0;
    memcpy(&fragment, payload->data, sizeof(fragment));
    uint32_t offset = rdmud_fragment_offset(fragment);
    uint32_t total = rdmud_fragment_total(fragment);
    uint32_t length = payload->length - (uint32_t) sizeof(fragment);

    rdmud_parcel_t **assembly = &flow->assemblies[payload->kind - RDMUD_PACKET_ORDERED];
    if (NULL == *assembly) {
        if (0 != offset) {
            return RDMUD_MALFORMED;
        }
        *assembly = new_parcel(engine, flow->peer, RDMUD_PARCEL_MESSAGE, total);
        if (NULL == *assembly) {
            return RDMUD_NO_ROOM;
        }
        (*assembly)->tag = rdmud_fragment_tag(fragment);
    }
    rdmud_parcel_t *parcel = *assembly;
    if (RDMUD_UNLIKELY(offset != parcel->filled || total != parcel->length)) {
        return RDMUD_MALFORMED;
    }
    memcpy(parcel->storage + offset, payload->data + sizeof(fragment), length);
    parcel->filled += length;
    if (parcel->filled == total) {
        *assembly = NULL;
        rdmud_inbox_add(engine, parcel);
    }
    return RDMUD_ACCEPTED;
}

bool rdmud_inbox_add_notice(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_parcel_kind_t kind)
{
    rdmud_parcel_t *parcel = new_parcel(engine, peer, kind, 0);
    if (NULL != parcel) {
        rdmud_inbox_add(engine, parcel);
    }
    return NULL != parcel;
}

void rdmud_engine_shelve(rdmud_engine_t *engine)
{
    while (NULL != engine->fresh.head) {
        rdmud_parcel_t *parcel = engine->fresh.head;
        rdmud_parcel_t *kept = parcel;
        if (NULL != parcel->arrival) {
            rdmud_payload_t rest = {parcel->data, parcel->length, parcel->kind};
            kept = rdmud_parcel_copy(engine, parcel->peer, &rest);
            if (NULL == kept) {
                return;
            }
            engine->unread_bytes += kept->block_size;
        }
        RDMUD_QUEUE_POP(&engine->fresh);
        RDMUD_QUEUE_PUSH(&engine->shelf, kept);
        if (kept != parcel) {
            let_go(engine, parcel);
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
    rdmud_parcel_queue_t *queue = NULL != engine->shelf.head ? &engine->shelf : &engine->fresh;
    rdmud_parcel_t *parcel = queue->head;
    if (NULL == parcel) {
        return false;
    }
    event->kind = RDMUD_EVENT_MESSAGE;
    event->peer = parcel->peer;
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
            event->kind =
                RDMUD_PARCEL_SILENT == parcel->kind ? RDMUD_EVENT_SILENT : RDMUD_EVENT_UNREACHABLE;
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
        let_go(engine, event->parcel);
    }
}

static void discard_queue(rdmud_engine_t *engine, rdmud_parcel_queue_t *queue)
{
    while (NULL != queue->head) {
        rdmud_parcel_t *parcel = queue->head;
        RDMUD_QUEUE_POP(queue);
        let_go(engine, parcel);
    }
}

void rdmud_inbox_discard(rdmud_engine_t *engine)
{
    discard_queue(engine, &engine->shelf);
    discard_queue(engine, &engine->fresh);
}
