/* Keeps the holder of an osc/rdma lock from starving those who wait for it.
 *
 * Fault: osc/rdma's locks have no queue, and a holder does not wait for its release to finish
 * before it asks for the lock again. The target then gets the release and the new request in one
 * batch, so a waiter may never find the lock free.
 *
 * Releases: all.
 *
 * Remedy: every few turns the holder waits for its release, which leaves the lock open for a
 * round trip. This relies on the value with which osc/rdma marks a lock as taken. */
#ifndef RDMUD_OSC_LOCKS_H
#define RDMUD_OSC_LOCKS_H

#include "common_rdmud/runtime/operation.h"

/* osc/rdma takes a lock by swapping this into a word of 0, and releases it by adding it. */
#define RDMUD_OSC_EXCLUSIVE (UINT64_C(1) << 63)

/* Call these around each operation for which rdmud_osc_is_lock_operation is true. Call the first
 * before the operation starts; it may make progress. Call the second when the operation is done or
 * could not start. */
void rdmud_osc_before_lock_operation(const rdmud_operation_t *operation);
void rdmud_osc_after_lock_operation(const rdmud_operation_t *operation);

static inline bool rdmud_osc_is_lock_operation(const rdmud_rma_t *rma)
{
    return rma->kind >= RDMUD_RMA_ADD && RDMUD_OSC_EXCLUSIVE == rma->operand;
}

/* Forgets a release that an earlier MPI session may have abandoned. */
void rdmud_osc_locks_reset(void);

#endif
