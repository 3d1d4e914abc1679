/* Keeps the memory of unexpected messages within a budget. Once the budget is spent, senders are
 * throttled: they send only an RTS for each message, and wait for the match. No message is ever
 * refused, so this deadlocks only a program that would also deadlock with synchronous sends. */
#ifndef MTL_RDMUD_BUDGET_H
#define MTL_RDMUD_BUDGET_H

#include "mtl_rdmud/mtl_rdmud_peer.h"

/* The first marks the budget as spent, and throttles `sender` unless that is NULL. The second lets
 * all throttled senders go on. The helper leaves the first to the program's next charge. */
void mtl_budget_throttle(mtl_context_t *context, const rdmud_peer_t *sender);
void mtl_budget_resume(mtl_context_t *context);

/* Warns if the budget stays spent while the program waits in MPI. */
void mtl_budget_watch(mtl_context_t *context);

/* Acts on MTL_THROTTLE or MTL_RESUME. */
void mtl_budget_obey(mtl_context_t *context, mtl_kind_t kind, mtl_data_t message);

/* Counts an unexpected message against the budget. `sender` is NULL unless the message came over
 * the network. */
static inline void mtl_budget_charge(mtl_context_t *context, size_t bytes,
                                     const rdmud_peer_t *sender)
{
    context->budget.bytes += bytes;
    if (RDMUD_UNLIKELY(context->budget.bytes > context->budget.limit)) {
        mtl_budget_throttle(context, sender);
    }
}

static inline void mtl_budget_refund(mtl_context_t *context, size_t bytes)
{
    context->budget.bytes -= bytes;
    context->budget.stuck_for = 0;
    if (RDMUD_UNLIKELY(context->budget.is_spent
                       && context->budget.bytes <= context->budget.limit / 2)) {
        mtl_budget_resume(context);
    }
}

/* Whether the receiver's budget is spent, so that it must not be sent an eager message. */
static inline bool mtl_budget_holds_back(const mtl_peer_t *receiver)
{
    if (NULL != receiver->shm) {
        return 0 != rdmud_shm_notice(receiver->shm);
    }
    return NULL != receiver->network ? receiver->throttles_us : receiver->context->budget.is_spent;
}

#endif
