/* A put, a get or an atomic, as a component hands it to rdmud_operate. */
#ifndef RDMUD_OPERATION_H
#define RDMUD_OPERATION_H

#include "common_rdmud/runtime/context.h"
#include "core/rma.h"

/* A put, get or atomic. `on_done` is called as a client is; a failure ends the job instead. */
typedef struct rdmud_operation {
    rdmud_rma_t rma;
    rdmud_context_t *context;
    rdmud_peer_t *peer;
    void (*on_done)(struct rdmud_operation *operation);
} rdmud_operation_t;

#endif
