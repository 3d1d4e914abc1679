#include "common_rdmud/runtime/failures.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/bounce.h"
#include "common_rdmud/runtime/helper.h"
#include "common_rdmud/runtime/transport.h"

#include <sched.h>

/* Returns false while an adapter still has transfers with the process. */
static bool try_to_abandon(rdmud_context_t *context, rdmud_name_t name)
{
    bool has_transfers = false;
    rdmud_lock(&context->lock);
    if (NULL != context->engine) {
        rdmud_engine_abandon(context->engine, name, rdmud_now());
        atomic_store_explicit(&context->is_quiet, false, memory_order_relaxed);
        has_transfers = rdmud_engine_has_link_transfers(context->engine, name);
    }
    if (has_transfers) {
        (void) rdmud_progress_without_delivery(context);
    }
    rdmud_unlock(&context->lock);
    return !has_transfers;
}

static bool try_everywhere(rdmud_name_t name)
{
    bool is_done = true;
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        is_done &= try_to_abandon(&rdmud_transport.contexts[i], name);
    }
    return is_done;
}

/* The wait has no limit, because the program may free its buffers as soon as it ends. */
void rdmud_failures_abandon_in_engines(rdmud_name_t name)
{
    const int patience = rdmud_params.silence_warning;
    rdmud_time_t warn_at = 0 == patience ? RDMUD_NEVER : rdmud_now() + patience * RDMUD_SECOND;
    while (!try_everywhere(name)) {
        if (rdmud_now() >= warn_at) {
            warn_at = RDMUD_NEVER;
            RDMUD_HELP("transfers-to-failed-rank", (uint32_t) name, patience);
        }
        (void) sched_yield();
    }
}

void rdmud_failures_abandon(rdmud_name_t name)
{
    rdmud_failures_abandon_in_engines(name);
    rdmud_bounces_await(name);
}
