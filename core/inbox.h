/* Turning packets that are in order into messages, and holding those until they are taken. */
#ifndef RDMUD_INBOX_H
#define RDMUD_INBOX_H

#include "core/flow.h"

#include <string.h>

typedef enum rdmud_parcel_kind {
    /* Below this: the rdmud_packet_kind_t of a packet whose payload the parcel holds. */
    RDMUD_PARCEL_MESSAGE = 16, /* one message, put together from fragments */
    RDMUD_PARCEL_NOTICE,       /* its tag is an rdmud_event_kind_t */
} rdmud_parcel_kind_t;

typedef struct rdmud_parcel {
    struct rdmud_parcel *next;
    rdmud_peer_t *peer;
    rdmud_arrival_t *arrival; /* where `data` points; NULL if into `storage` */
    const uint8_t *data;      /* what has not been taken yet */
    size_t *account;          /* of admission.h, that it is charged to while it is put together */
    uint32_t length;
    uint32_t block_size;
    uint32_t filled;  /* while it is put together */
    uint32_t holders; /* the inbox, and each event that points into it */
    uint16_t tag;
    uint8_t kind;
    bool is_control;
    bool was_denied; /* a control message whose data had no place to go */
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
    bool is_control;
} rdmud_payload_t;

/* The payload of a fragment, taken apart. */
typedef struct rdmud_part {
    const uint8_t *data;
    uint32_t length;
    uint32_t offset;
    uint32_t total;
    uint16_t tag;
} rdmud_part_t;

static inline rdmud_part_t rdmud_part_of(const rdmud_payload_t *payload)
{
    rdmud_fragment_t fragment = 0;
    memcpy(&fragment, payload->data, sizeof(fragment));
    return (rdmud_part_t){.data = payload->data + sizeof(fragment),
                          .length = payload->length - (uint32_t) sizeof(fragment),
                          .offset = rdmud_fragment_offset(fragment),
                          .total = rdmud_fragment_total(fragment),
                          .tag = rdmud_fragment_tag(fragment)};
}

static inline rdmud_payload_t rdmud_payload_in(const rdmud_parcel_t *parcel)
{
    return (rdmud_payload_t){parcel->data, parcel->length, parcel->kind, parcel->is_control};
}

/* Has storage for `length` bytes. Returns NULL when out of memory. */
rdmud_parcel_t *rdmud_parcel_create(rdmud_engine_t *engine, rdmud_peer_t *peer, uint8_t kind,
                                    uint32_t length);

/* Returns NULL when out of memory. */
rdmud_parcel_t *rdmud_parcel_copy(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                  const rdmud_payload_t *payload);

/* For a parcel that has never been in the inbox. */
static inline void rdmud_parcel_free(rdmud_engine_t *engine, rdmud_parcel_t *parcel)
{
    rdmud_pool_put(&engine->pool, parcel, parcel->block_size);
}

static inline void rdmud_parcel_leave_account(rdmud_parcel_t *parcel)
{
    if (NULL != parcel->account) {
        *parcel->account -= parcel->block_size;
        parcel->account = NULL;
    }
}

/* Takes over a parcel that has its own storage. */
void rdmud_inbox_add(rdmud_engine_t *engine, rdmud_parcel_t *parcel);

static inline rdmud_lane_t rdmud_lane_of(const rdmud_payload_t *fragment)
{
    return (rdmud_lane_t) (fragment->kind - RDMUD_PACKET_ORDERED);
}

/* Where the message that a fragment belongs to is put together. */
static inline rdmud_parcel_t **rdmud_assembly_of(rdmud_flow_t *flow, const rdmud_payload_t *payload)
{
    return &flow->assemblies[rdmud_lane_of(payload)];
}

/* Counts `length` more bytes of it, and passes it on if that makes it whole. */
static inline void rdmud_assembly_advance(rdmud_engine_t *engine, rdmud_parcel_t **assembly,
                                          uint32_t length)
{
    rdmud_parcel_t *parcel = *assembly;
    parcel->filled += length;
    if (parcel->filled == parcel->length) {
        *assembly = NULL;
        rdmud_parcel_leave_account(parcel);
        rdmud_inbox_add(engine, parcel);
    }
}

/* Copies the next fragment of its lane into place. A first one that finds no room may put the flow
 * in line; otherwise nothing changes unless it is accepted. */
rdmud_verdict_t rdmud_inbox_add_fragment(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                         const rdmud_payload_t *payload);

/* Queues an event that only names a peer. Returns false when out of memory. */
bool rdmud_inbox_add_notice(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_event_kind_t kind);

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
    parcel->is_control = payload->is_control;
    arrival->holders++;
    RDMUD_QUEUE_PUSH(payload->is_control ? &engine->control : &engine->fresh, parcel);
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

/* For a parcel that has been in the inbox. */
static inline void rdmud_parcel_let_go(rdmud_engine_t *engine, rdmud_parcel_t *parcel)
{
    if (0 != --parcel->holders) {
        return;
    }
    if (RDMUD_LIKELY(NULL != parcel->arrival)) {
        rdmud_arrival_let_go(parcel->arrival);
        rdmud_pool_put(&engine->pool, parcel, sizeof(*parcel));
    } else {
        engine->unread_bytes -= parcel->is_control ? 0 : parcel->block_size;
        rdmud_parcel_free(engine, parcel);
    }
}

#endif
