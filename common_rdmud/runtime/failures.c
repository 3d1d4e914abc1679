#include "common_rdmud/runtime/failures.h"

#include "common_rdmud/runtime/helper.h"
#include "common_rdmud/runtime/transport.h"

void rdmud_failures_abandon(rdmud_name_t name)
{
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        rdmud_context_t *context = &rdmud_transport.contexts[i];
        rdmud_lock(&context->lock);
        if (NULL != context->engine) {
            rdmud_engine_abandon(context->engine, name, rdmud_now());
            atomic_store_explicit(&context->is_quiet, false, memory_order_relaxed);
        }
        rdmud_unlock(&context->lock);
    }
}
