/* Does a compare-and-swap on memory that this process can address.
 *
 * Fault: in a window whose ranks share one host, osc/rdma has no registration handle for such
 * memory, and yet passes its compare-and-swap to the BTL. If the BTL refused it, osc/rdma's
 * fallback would not be atomic against the processor atomics of the other ranks.
 *
 * Releases: 4.1. The missing handle shows the fault, so no release number is tested. */
#ifndef RDMUD_OSC_LOCAL_SWAP_H
#define RDMUD_OSC_LOCAL_SWAP_H

#include "core/engine.h"

static inline bool mca_btl_rdmud_is_local_swap(const rdmud_rma_t *rma, const void *remote_handle)
{
    return NULL == remote_handle && RDMUD_RMA_COMPARE_SWAP == rma->kind && NULL != rma->local;
}

/* Swaps the word at `rma->remote`, and stores its old value at `rma->local`. */
void mca_btl_rdmud_swap_locally(const rdmud_rma_t *rma);

#endif
