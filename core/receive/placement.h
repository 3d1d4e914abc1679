/* Placement takes the fragments of a message straight from the link's buffers to the user's memory.
 * engine.h has the user's side of it.
 *
 * Such a message has a reassembly buffer and a grant like any other, but the buffer holds only
 * bookkeeping. From its first fragment it is RDMUD_BUFFER_OFFERED: it has its place in the inbox,
 * and its fragments stay on loan. The user's answer makes it RDMUD_BUFFER_PLACED or an ordinary
 * message, and so ends the loans. They thus last no longer than those of whole packets, whatever
 * the sender does. */
#ifndef RDMUD_PLACEMENT_H
#define RDMUD_PLACEMENT_H

#include "core/receive/inbox.h"

/* On UDP, a short message in small packets takes fewer instructions to copy than to offer. The
 * connections of iWARP have a UDP address too, but their packets are larger. */
enum {
    RDMUD_SHORT_UDP_MESSAGE = 6000,
    RDMUD_SMALL_UDP_PACKET = 2048,
};

typedef struct rdmud_loan {
    rdmud_arrival_t *arrival;
    uint32_t start; /* of the fragment's data in the arrival */
    uint32_t length;
} rdmud_loan_t;

/* This lies in the buffer's storage, in the room of the bytes that are on loan. */
typedef struct rdmud_placement_state {
    rdmud_placement_t placement;
    uint32_t lent_bytes; /* the message's first bytes; any others are in the storage */
    uint32_t loan_count;
    rdmud_loan_t loans[];
} rdmud_placement_state_t;
_Static_assert(sizeof(rdmud_placement_state_t) + sizeof(rdmud_loan_t) <= RDMUD_HEAD_SIZE,
               "a first fragment makes room for its own loan");

static inline rdmud_placement_state_t *rdmud_placement_state_of(rdmud_buffer_t *buffer)
{
    return (rdmud_placement_state_t *) buffer->storage;
}

/* Whether to offer the message that begins with this fragment. `arrival` may be NULL. */
static inline bool rdmud_placement_pays(const rdmud_arrival_t *arrival, const rdmud_part_t *first)
{
    return RDMUD_PLACEABLE_TAG == first->tag && NULL != arrival && first->length >= RDMUD_HEAD_SIZE
           && (first->total > RDMUD_SHORT_UDP_MESSAGE || first->length > RDMUD_SMALL_UDP_PACKET
               || RDMUD_FABRIC_UDP != arrival->link->address.fabric);
}

/* Turns an empty reassembly buffer into an offer, whose first fragment begins with `head`. */
void rdmud_placement_offer(rdmud_engine_t *engine, rdmud_buffer_t *buffer, const uint8_t *head);

/* Copies the part of these bytes of the message that the user has room for. */
static inline void rdmud_placement_write(const rdmud_placement_t *placement, uint32_t offset,
                                         const uint8_t *data, uint32_t length)
{
    uint32_t from = RDMUD_MAX(offset, placement->skip);
    uint32_t to = RDMUD_MIN(offset + length, placement->skip + placement->room);
    if (from < to) {
        memcpy((uint8_t *) placement->place + (from - placement->skip), data + (from - offset),
               to - from);
    }
}

/* Takes the next fragment of an offered or placed message, or returns false if it has to be copied
 * into the storage. `arrival` holds it, and may be NULL. */
static inline bool rdmud_placement_take(rdmud_buffer_t *buffer, rdmud_arrival_t *arrival,
                                        const rdmud_part_t *part)
{
    rdmud_placement_state_t *state = rdmud_placement_state_of(buffer);
    if (RDMUD_BUFFER_PLACED == buffer->kind) {
        rdmud_placement_write(&state->placement, part->offset, part->data, part->length);
        return true;
    }
    if (NULL == arrival || part->offset != state->lent_bytes
        || part->length < sizeof(rdmud_loan_t)) {
        return false;
    }
    state->loans[state->loan_count++] =
        (rdmud_loan_t){arrival, (uint32_t) (part->data - arrival->data), part->length};
    state->lent_bytes += part->length;
    arrival->holders++;
    return true;
}

/* Acts on the answer to the offer that is first in `fresh`, or on the lack of one. The buffer stays
 * there only if the user has a further event to take from it now. */
void rdmud_placement_settle(rdmud_engine_t *engine);

#endif
