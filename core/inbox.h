/* Turning packets that are in order into messages, and holding those until they are taken. */
#ifndef RDMUD_INBOX_H
#define RDMUD_INBOX_H

#include "core/flow.h"

typedef enum rdmud_parcel_kind {
    /* Below this: the rdmud_packet_kind_t of a packet whose payload the parcel holds. */
    RDMUD_PARCEL_MESSAGE = 16, /* one message, put together from fragments */
    RDMUD_PARCEL_SILENT,
    RDMUD_PARCEL_UNREACHABLE,
} rdmud_parcel_kind_t;

typedef struct rdmud_parcel {
    struct rdmud_parcel *next;
    rdmud_peer_t *peer;
    rdmud_arrival_t *arrival; /* where `data` points; NULL if into `storage` */
    const uint8_t *data;      /* what has not been taken yet */
    uint32_t length;
    uint32_t block_size;
    uint32_t filled;  /* while it is put together */
    uint32_t holders; /* the inbox, and each event that points into it */
    uint16_t tag;
    uint8_t kind;
    _Alignas(16) uint8_t storage[];
} rdmud_parcel_t;

typedef enum rdmud_verdict {
    RDMUD_ACCEPTED,
    RDMUD_DUPLICATE,
    RDMUD_NO_ROOM,
    RDMUD_MALFORMED,
} rdmud_verdict_t;

/* The payload of a data packet, checked as far as it can be on its own. */
typedef struct rdmud_payload {
    const uint8_t *data;
    uint32_t length;
    uint8_t kind;
} rdmud_payload_t;

/* Returns NULL when out of memory. */
rdmud_parcel_t *rdmud_parcel_copy(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                  const rdmud_payload_t *payload);

/* For a parcel that has never been in the inbox. */
static inline void rdmud_parcel_free(rdmud_engine_t *engine, rdmud_parcel_t *parcel)
{
    rdmud_pool_put(&engine->pool, parcel, parcel->block_size);
}

/* Takes over a parcel that has its own storage. */
void rdmud_inbox_add(rdmud_engine_t *engine, rdmud_parcel_t *parcel);

/* Copies the next fragment of its lane into place. Changes nothing unless it is accepted. */
rdmud_verdict_t rdmud_inbox_add_fragment(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                         const rdmud_payload_t *payload);

/* Queues RDMUD_PARCEL_SILENT or RDMUD_PARCEL_UNREACHABLE. Returns false when out of memory. */
bool rdmud_inbox_add_notice(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_parcel_kind_t kind);

void rdmud_inbox_discard(rdmud_engine_t *engine);

/* Queues whole messages where they lie, in the link's buffer. */
static inline rdmud_verdict_t rdmud_inbox_add_borrowed(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                                       rdmud_arrival_t *arrival,
                                                       const rdmud_payload_t *payload)
{
    rdmud_parcel_t *parcel = rdmud_pool_get(&engine->pool, sizeof(*parcel));
    if (RDMUD_UNLIKELY(NULL == parcel)) {
        return RDMUD_NO_ROOM;
    }
    parcel->peer = peer;
    parcel->arrival = arrival;
    parcel->data = payload->data;
    parcel->length = payload->length;
    parcel->holders = 1;
    parcel->kind = RDMUD_PACKET_WHOLE;
    arrival->holders++;
    RDMUD_QUEUE_PUSH(&engine->fresh, parcel);
    return RDMUD_ACCEPTED;
}

static inline void rdmud_arrival_let_go(rdmud_arrival_t *arrival)
{
    if (0 == --arrival->holders) {
        arrival->link->ops->release(arrival->link, arrival);
    }
}

#endif
