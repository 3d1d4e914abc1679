#include "mtl_rdmud/mtl_rdmud_budget.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/ompi/params.h"
#include "mtl_rdmud/mtl_rdmud_deferred.h"
#include "mtl_rdmud/mtl_rdmud_path.h"

/* A longer gap between two polls means that the program was outside MPI, which does not count as
 * waiting. */
#define LONGEST_POLL_GAP (100 * RDMUD_MILLISECOND)

static void set_spent(mtl_context_t *context, bool is_spent)
{
    if (is_spent != context->budget.is_spent && context->base->has_shm) {
        rdmud_shm_set_notice(&context->base->shm, is_spent);
    }
    context->budget.is_spent = is_spent;
}

static void tell(mtl_peer_t *peer, mtl_kind_t kind)
{
    rdmud_name_t name = rdmud_name_of(OPAL_PROC_MY_NAME);
    peer->is_throttled = MTL_THROTTLE == kind;
    mtl_path_send(peer, &(mtl_message_t){.kind = kind, .header = {&name, sizeof(name)}}, NULL);
}

void mtl_budget_throttle(mtl_context_t *context, const rdmud_peer_t *sender)
{
    if (context->is_helper_inside) {
        return;
    }
    set_spent(context, true);
    mtl_ask_for_attention(context);
    mtl_peer_t *peer = NULL == sender ? NULL : mtl_peer_named(context, rdmud_peer_name(sender));
    if (NULL != peer && !peer->is_throttled) {
        peer->next_throttled = context->budget.throttled;
        context->budget.throttled = peer;
        tell(peer, MTL_THROTTLE);
    }
}

void mtl_budget_resume(mtl_context_t *context)
{
    set_spent(context, false);
    for (; NULL != context->budget.throttled;
         context->budget.throttled = context->budget.throttled->next_throttled) {
        tell(context->budget.throttled, MTL_RESUME);
    }
}

void mtl_budget_watch(mtl_context_t *context)
{
    mtl_budget_t *budget = &context->budget;
    rdmud_time_t patience = rdmud_params.silence_warning * RDMUD_SECOND;
    rdmud_time_t now = rdmud_now();
    bool was_within = budget->stuck_for < patience;
    budget->stuck_for += RDMUD_MIN(now - budget->watched_at, LONGEST_POLL_GAP);
    budget->watched_at = now;
    if (was_within && budget->stuck_for >= patience) {
        RDMUD_HELP("mtl-budget-spent", OPAL_PROC_MY_NAME.vpid, (unsigned long) budget->bytes,
                   rdmud_params.silence_warning);
    }
}

static void obey(void *context, mtl_kind_t kind, mtl_data_t message)
{
    rdmud_name_t receiver = 0;
    mtl_take_header(kind, &message, &receiver, sizeof(receiver));
    mtl_peer_named(context, receiver)->throttles_us = MTL_THROTTLE == kind;
}

/* Only the program writes `throttles_us`, so that the fast path can read it without the lock. */
void mtl_budget_obey(mtl_context_t *context, mtl_kind_t kind, mtl_data_t message)
{
    mtl_run_or_defer(context, obey, context, kind, message);
}
