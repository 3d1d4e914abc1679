#include "opal_config.h"

#include "workarounds/common/osc_locks.h"

#include "opal/runtime/opal_progress.h"

enum {
    TURNS_IN_A_ROW = 8, /* the average number of times that a holder takes a lock before it waits */
};

/* The one release that a thread is to wait for, while it is under way. */
static const rdmud_operation_t *_Atomic awaited_release;

static _Thread_local struct {
    const rdmud_operation_t *release; /* may have finished, and is only compared */
    const rdmud_peer_t *peer;
    uint64_t lock;
    uint32_t dice;
} turn;

void rdmud_osc_locks_reset(void)
{
    atomic_store(&awaited_release, NULL);
}

/* The choice is random, because a counter could keep in step with a loop over several locks and
 * always miss one of them. */
static bool ends_turn(void)
{
    const uint32_t multiplier = 1664525;
    const uint32_t increment = 1013904223;
    turn.dice = turn.dice * multiplier + increment;
    return turn.dice < UINT32_MAX / TURNS_IN_A_ROW;
}

void rdmud_osc_before_lock_operation(const rdmud_operation_t *operation)
{
    const rdmud_rma_t *rma = &operation->rma;
    const rdmud_operation_t *none = NULL;
    if (RDMUD_RMA_ADD == rma->kind && NULL == rma->local && ends_turn()
        && atomic_compare_exchange_strong(&awaited_release, &none, operation)) {
        turn.release = operation;
        turn.peer = operation->peer;
        turn.lock = rma->remote;
    } else if (RDMUD_RMA_COMPARE_SWAP == rma->kind && turn.peer == operation->peer
               && turn.lock == rma->remote) {
        while (turn.release == atomic_load(&awaited_release) && turn.peer == operation->peer) {
            (void) opal_progress();
        }
        turn.peer = NULL;
    }
}

void rdmud_osc_after_lock_operation(const rdmud_operation_t *operation)
{
    (void) atomic_compare_exchange_strong(&awaited_release, &operation, NULL);
}
