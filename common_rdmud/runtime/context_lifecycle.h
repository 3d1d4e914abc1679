/* Starting one context, draining it at finalize, and freeing it. */
#ifndef RDMUD_CONTEXT_LIFECYCLE_H
#define RDMUD_CONTEXT_LIFECYCLE_H

#include "common_rdmud/runtime/context.h"

/* Makes the engine and starts the links, or ends the job. The helper is started apart. */
void rdmud_context_start(rdmud_context_t *context, uint32_t key);

/* Stops the helper and lets what was sent arrive, without calling a client. */
void rdmud_context_drain(rdmud_context_t *context);

/* Frees the engine, the links and the ring. */
void rdmud_context_close(rdmud_context_t *context);

#endif
