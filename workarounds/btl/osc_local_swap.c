#include "workarounds/btl/osc_local_swap.h"

#include <stdatomic.h>
#include <string.h>

void mca_btl_rdmud_swap_locally(const rdmud_rma_t *rma)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address of this process */
    void *word = (void *) (uintptr_t) rma->remote;
    uint64_t wide = rma->compare;
    uint32_t narrow = (uint32_t) rma->compare;
    if (sizeof(wide) == rma->length) {
        atomic_compare_exchange_strong((_Atomic uint64_t *) word, &wide, rma->operand);
    } else {
        atomic_compare_exchange_strong((_Atomic uint32_t *) word, &narrow, (uint32_t) rma->operand);
    }
    memcpy(rma->local, sizeof(wide) == rma->length ? (void *) &wide : &narrow, rma->length);
}
