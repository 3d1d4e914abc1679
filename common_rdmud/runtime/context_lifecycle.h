/* Starting one context, draining it at finalize, and freeing it. */
#ifndef RDMUD_CONTEXT_LIFECYCLE_H
#define RDMUD_CONTEXT_LIFECYCLE_H

#include "common_rdmud/runtime/context.h"

/* Creates the engine and starts the links, or ends the job. It does not start the helper thread. */
void rdmud_context_start(rdmud_context_t *context, uint32_t key);

/* Stops the helper thread, and waits until what was sent has arrived. No component is called. */
void rdmud_context_drain(rdmud_context_t *context);

/* Frees the engine, the links and the ring. */
void rdmud_context_close(rdmud_context_t *context);

#endif
