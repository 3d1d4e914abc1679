/* Holding unexpected messages to their budget. Past it, senders are throttled: they only announce
 * their messages, and wait for the match. Nothing is ever refused, so no program can deadlock that
 * would not with synchronous sends. */
#ifndef MTL_RDMUD_BUDGET_H
#define MTL_RDMUD_BUDGET_H

#include "mtl_rdmud/mtl_rdmud_peer.h"

typedef struct mtl_budget {
    size_t bytes;
    bool is_spent; /* from passing the budget until half of it is free again */
    mtl_peer_t *throttled;
} mtl_budget_t;

extern mtl_budget_t mtl_budget;

void mtl_budget_throttle(const rdmud_peer_t *sender);
void mtl_budget_resume(void);

/* Acts on MTL_THROTTLE or MTL_RESUME. */
void mtl_budget_obey(mtl_kind_t kind, mtl_data_t message);

/* `sender` is NULL unless the message came over the network. */
static inline void mtl_budget_charge(size_t bytes, const rdmud_peer_t *sender)
{
    mtl_budget.bytes += bytes;
    if (RDMUD_UNLIKELY(mtl_budget.bytes > (size_t) mtl_params.unexpected_budget)) {
        mtl_budget_throttle(sender);
    }
}

static inline void mtl_budget_refund(size_t bytes)
{
    mtl_budget.bytes -= bytes;
    if (RDMUD_UNLIKELY(mtl_budget.is_spent
                       && mtl_budget.bytes <= (size_t) mtl_params.unexpected_budget / 2)) {
        mtl_budget_resume();
    }
}

static inline bool mtl_budget_holds_back(const mtl_peer_t *receiver)
{
    if (NULL != receiver->shm) {
        return 0 != rdmud_shm_notice(receiver->shm);
    }
    return NULL != receiver->network ? receiver->throttles_us : mtl_budget.is_spent;
}

#endif
