#include "core/receive/placement.h"

void rdmud_placement_offer(rdmud_engine_t *engine, rdmud_buffer_t *buffer, const uint8_t *head)
{
    *rdmud_offer_of(buffer) =
        (rdmud_offer_state_t){.placement = {.head = head, .length = buffer->length}};
    buffer->kind = RDMUD_BUFFER_OFFERED;
    RDMUD_QUEUE_PUSH(&engine->fresh, buffer);
}

static void copy_to_place(rdmud_buffer_t *buffer)
{
    const rdmud_offer_state_t *offer = rdmud_offer_of(buffer);
    const rdmud_placement_t placement = offer->placement;
    uint32_t offset = 0;
    for (const rdmud_loan_t *loan = offer->loans; offset != offer->lent_bytes; loan++) {
        rdmud_placement_write(&placement, offset, loan->arrival->data + loan->start, loan->length);
        offset += loan->length;
        rdmud_arrival_let_go(loan->arrival);
    }
    rdmud_placement_write(&placement, offset, buffer->storage + offset, buffer->filled - offset);
}

/* The last fragment goes first, so that each overwrites only loans that have been read. */
static void copy_to_storage(rdmud_buffer_t *buffer)
{
    const rdmud_offer_state_t *offer = rdmud_offer_of(buffer);
    uint32_t offset = offer->lent_bytes;
    for (uint32_t i = offer->loan_count; i-- > 0;) {
        rdmud_loan_t loan = offer->loans[i];
        offset -= loan.length;
        memcpy(buffer->storage + offset, loan.arrival->data + loan.start, loan.length);
        rdmud_arrival_let_go(loan.arrival);
    }
}

void rdmud_placement_settle(rdmud_engine_t *engine)
{
    rdmud_buffer_t *buffer = engine->fresh.head;
    const rdmud_offer_state_t *offer = rdmud_offer_of(buffer);
    bool is_placed = NULL != offer->placement.cookie;
    if (is_placed) {
        copy_to_place(buffer);
    } else {
        engine->counters.reassembled_bytes += offer->lent_bytes;
        copy_to_storage(buffer);
    }
    buffer->kind = is_placed ? RDMUD_BUFFER_PLACED : RDMUD_BUFFER_MESSAGE;
    if (buffer->filled == buffer->length || (is_placed && buffer->is_cut)) {
        return;
    }
    RDMUD_QUEUE_POP(&engine->fresh);
    if (buffer->is_cut) {
        rdmud_buffer_let_go(engine, buffer);
    }
}
