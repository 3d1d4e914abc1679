/* Starting one context, draining it at finalize, and freeing it. */
#ifndef RDMUD_CONTEXT_LIFECYCLE_H
#define RDMUD_CONTEXT_LIFECYCLE_H

#include "common_rdmud/runtime/context.h"

/* Creates the engine and starts the links, or ends the job. It does not start the helper thread. */
void rdmud_context_start(rdmud_context_t *context, uint32_t key);

/* Stops the helpers and lets what was sent arrive, without calling a component. No context sends
 * its FINs before all have drained, because a peer then removes this process from all of its own.
 * Returns whether some peer has been silent for `silence_timeout`. */
bool rdmud_contexts_drain(rdmud_context_t *contexts, int count);

/* Frees the engine, the links and the ring. */
void rdmud_context_close(rdmud_context_t *context);

#endif
