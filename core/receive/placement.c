#include "core/receive/placement.h"

void rdmud_placement_offer(rdmud_engine_t *engine, rdmud_buffer_t *buffer, const uint8_t *head)
{
    *rdmud_placement_state_of(buffer) =
        (rdmud_placement_state_t){.placement = {.head = head, .length = buffer->length}};
    buffer->kind = RDMUD_BUFFER_OFFERED;
    RDMUD_QUEUE_PUSH(&engine->fresh, buffer);
}

static void copy_to_place(rdmud_buffer_t *buffer)
{
    const rdmud_placement_state_t *state = rdmud_placement_state_of(buffer);
    const rdmud_placement_t placement = state->placement;
    uint32_t offset = 0;
    for (const rdmud_loan_t *loan = state->loans; offset != state->lent_bytes; loan++) {
        rdmud_placement_write(&placement, offset, loan->arrival->data + loan->start, loan->length);
        offset += loan->length;
        rdmud_arrival_let_go(loan->arrival);
    }
    rdmud_placement_write(&placement, offset, buffer->storage + offset, buffer->filled - offset);
}

/* The last fragment goes first, so that each overwrites only loans that have been read. */
static void copy_to_storage(rdmud_buffer_t *buffer)
{
    const rdmud_placement_state_t *state = rdmud_placement_state_of(buffer);
    uint32_t offset = state->lent_bytes;
    for (uint32_t i = state->loan_count; i-- > 0;) {
        rdmud_loan_t loan = state->loans[i];
        offset -= loan.length;
        memcpy(buffer->storage + offset, loan.arrival->data + loan.start, loan.length);
        rdmud_arrival_let_go(loan.arrival);
    }
}

void rdmud_placement_settle(rdmud_engine_t *engine)
{
    rdmud_buffer_t *buffer = engine->fresh.head;
    const rdmud_placement_state_t *state = rdmud_placement_state_of(buffer);
    bool is_placed = NULL != state->placement.cookie;
    if (is_placed) {
        copy_to_place(buffer);
    } else {
        engine->counters.reassembled_bytes += state->lent_bytes;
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
