/* A put, a get or an atomic, as a component hands it to rdmud_operate. */
#ifndef RDMUD_OPERATION_H
#define RDMUD_OPERATION_H

#include "common_rdmud/runtime/context.h"
#include "core/engine.h"

/* `on_done` is called under the same rules as a component's callbacks (see transport.h). An
 * operation that fails ends the job and `on_done` is not called, unless rdmud_has_failed is true
 * of its peer. */
typedef struct rdmud_operation {
    rdmud_rma_t rma; /* RDMUD_RMA_NEEDS_ADAPTER is no failure: `on_done` finds another way */
    rdmud_context_t *context;
    rdmud_peer_t *peer;
    size_t moved_before; /* bytes of the same message that came another way, for the report */
    void (*on_done)(struct rdmud_operation *operation);
} rdmud_operation_t;

#endif
