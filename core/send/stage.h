/* Repeating packets whose bytes are the user's. Once a message has arrived, its sender may learn so
 * from a third process and unmap it while the ack is still missing: MPI_Request_free allows that.
 * So a repetition is made from a copy that cannot fault. If there is nothing to copy, an empty
 * packet with an old number goes instead, which draws the missing ack. */
#ifndef RDMUD_STAGE_H
#define RDMUD_STAGE_H

#include "core/send/span.h"

enum {
    RDMUD_STAGE_SIZE = 64 << 10
};

/* Whether the span's packets are to be staged. Makes the stage, or does without. */
bool rdmud_stage_prepare(rdmud_engine_t *engine, const rdmud_flow_t *flow,
                         const rdmud_span_t *span);

/* The span's packets that the batch can still hold. */
static inline uint32_t rdmud_stage_room(const rdmud_batch_t *batch, const rdmud_span_t *span)
{
    return (RDMUD_STAGE_SIZE - batch->staged) / span->stride;
}

static inline bool rdmud_stage_is_full(const rdmud_batch_t *batch)
{
    return RDMUD_STAGE_SIZE - batch->staged < RDMUD_MAX_MTU;
}

/* The span's packets are the last of the batch. Makes them independent of the user's memory. */
void rdmud_stage(rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_span_t *span,
                 rdmud_time_t now);

/* Once the batch has been sent. */
static inline void rdmud_stage_discard(rdmud_batch_t *batch)
{
    if (RDMUD_UNLIKELY(NULL != batch->stage)) {
        free(batch->stage);
        batch->stage = NULL;
        batch->staged = 0;
    }
}

#endif
