/* Retransmitting packets whose bytes are in the user's memory. Once a message has arrived, its
 * sender may learn so from a third process and unmap it while the ack is still missing, as
 * MPI_Request_free allows. So a retransmission is staged: it is made from a copy that cannot
 * fault. If the memory is gone, an empty packet with an old sequence number is sent instead,
 * which draws the missing ack. */
#ifndef RDMUD_STAGE_H
#define RDMUD_STAGE_H

#include "core/send/span.h"

enum {
    RDMUD_STAGE_SIZE = 64 << 10
};

/* Returns whether the span's packets are to be staged, and allocates the batch's stage if so. If
 * there is no memory for that, they are sent from where they are. */
bool rdmud_stage_prepare(rdmud_engine_t *engine, const rdmud_flow_t *flow,
                         const rdmud_span_t *span);

/* Returns how many of the span's packets the stage can still hold. */
static inline uint32_t rdmud_stage_room(const rdmud_batch_t *batch, const rdmud_span_t *span)
{
    return (RDMUD_STAGE_SIZE - batch->staged) / span->stride;
}

static inline bool rdmud_stage_is_full(const rdmud_batch_t *batch)
{
    return RDMUD_STAGE_SIZE - batch->staged < RDMUD_MAX_MTU;
}

/* Makes the span's packets, which must be the last in the batch, independent of the user's
 * memory. */
void rdmud_stage(rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_span_t *span,
                 rdmud_time_t now);

/* Frees the stage once the batch has been sent. */
static inline void rdmud_stage_discard(rdmud_batch_t *batch)
{
    if (RDMUD_UNLIKELY(NULL != batch->stage)) {
        free(batch->stage);
        batch->stage = NULL;
        batch->staged = 0;
    }
}

#endif
