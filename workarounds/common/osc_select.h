/* What must be arranged with Open MPI's one-sided components. */
#ifndef RDMUD_OSC_SELECT_H
#define RDMUD_OSC_SELECT_H

#include "common_rdmud/operation.h"

/* osc/rdma takes a lock by swapping this into a word of 0, and releases it by adding it. */
#define RDMUD_OSC_EXCLUSIVE (UINT64_C(1) << 63)

/* Call it once the osc framework is open. `has_btl`: rdmud's BTL is running in this process. */
void rdmud_osc_prepare(bool has_btl);

/* In every release, osc/rdma's locks have no queue, and a holder does not wait for its release
 * before it asks again. The target then gets both in one batch, and a waiter may never find the
 * lock free. So every few turns the holder waits for its release, which opens the lock for a round
 * trip.
 *
 * Call these around each operation that passes the test: the first, which may make progress, before
 * it starts, and the second when it is done or could not start. */
void rdmud_osc_before_lock_operation(const rdmud_operation_t *operation);
void rdmud_osc_after_lock_operation(const rdmud_operation_t *operation);

static inline bool rdmud_osc_is_lock_operation(const rdmud_rma_t *rma)
{
    return rma->kind >= RDMUD_RMA_ADD && RDMUD_OSC_EXCLUSIVE == rma->operand;
}

#endif
