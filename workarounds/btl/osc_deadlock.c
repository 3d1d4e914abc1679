#include "workarounds/btl/osc_deadlock.h"

#include "workarounds/common/release.h"

typedef enum step {
    UNRELATED,
    LOCKED,
    COUNTED,
    TRIED,
    BACKED_OFF,
    TRIED_AGAIN
} step_t;

static _Thread_local struct {
    step_t step;
    const rdmud_peer_t *peer;
    uint64_t key; /* of the window's state */
    uint64_t lock;
} seen;

static bool adds_to_lock(const rdmud_rma_t *rma, int64_t operand, bool fetches)
{
    return RDMUD_RMA_ADD == rma->kind && seen.lock == rma->remote
           && (uint64_t) operand == rma->operand && fetches == (NULL != rma->local);
}

static bool is_next_step(const rdmud_rma_t *rma)
{
    switch (seen.step) {
    case LOCKED:
        return RDMUD_RMA_GET == rma->kind && seen.lock + 2 * sizeof(uint64_t) == rma->remote;
    case COUNTED:
    case BACKED_OFF:
        return adds_to_lock(rma, 1, true);
    case TRIED:
        return adds_to_lock(rma, -1, false);
    default:
        return false;
    }
}

bool mca_btl_rdmud_waits_for_itself(const rdmud_operation_t *operation)
{
    if (!rdmud_release_has_fault(RDMUD_RELEASE(4, 1, 1), RDMUD_RELEASE(4, 1, 5))) {
        return false;
    }
    const rdmud_rma_t *rma = &operation->rma;
    if (RDMUD_RMA_COMPARE_SWAP == rma->kind && 0 == rma->compare
        && RDMUD_OSC_EXCLUSIVE == rma->operand) {
        seen.step = LOCKED;
        seen.peer = operation->peer;
        seen.lock = rma->remote;
        seen.key = rma->handle.key;
    } else if (seen.peer != operation->peer || seen.key != rma->handle.key) {
        return false; /* a callback has started it, while this thread was waiting */
    } else if (sizeof(uint64_t) == rma->length && is_next_step(rma)) {
        seen.step++;
    } else if (RDMUD_RMA_ADD != rma->kind || NULL != rma->local || seen.lock == rma->remote) {
        seen.step = UNRELATED;
    } /* else a completion has released another lock, while this thread was waiting */
    return TRIED_AGAIN == seen.step && NULL != rma->local;
}
