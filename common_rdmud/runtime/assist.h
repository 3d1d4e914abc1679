/* The helper's round of progress, in which the MTL matches and moves messages while the program is
 * outside MPI.
 *
 * Whenever something waits for the MTL, the helper releases the context's lock and calls the MTL's
 * `visit`. That takes the MTL's own lock, and then the events, with the functions below. It returns
 * whether it achieved anything. The BTL's events wait for the program, because acting on them means
 * calling Open MPI. */
#ifndef RDMUD_ASSIST_H
#define RDMUD_ASSIST_H

#include "common_rdmud/runtime/context.h"
#include "core/engine.h"

/* Runs one round, and returns the time by which the next is due unless a link or the ring wakes the
 * helper first. The caller holds the context's lock, which this may release for a while. */
rdmud_time_t rdmud_assist_round(rdmud_context_t *context);

/* The remaining functions take the context's lock themselves. */

/* `visit` may be called from now until the transport closes. */
void rdmud_assist_enable(rdmud_context_t *context, bool (*visit)(rdmud_context_t *context));

/* Keeps the program's threads from delivering events until rdmud_assist_end. Returns false, with
 * nothing changed, if one of them is delivering now. */
bool rdmud_assist_begin(rdmud_context_t *context);
void rdmud_assist_end(rdmud_context_t *context);

/* Take and finish one of the MTL's events, as rdmud_engine_next_tagged describes. */
bool rdmud_assist_next_event(rdmud_context_t *context, bool with_messages, rdmud_event_t *event);
void rdmud_assist_finish_event(rdmud_context_t *context, const rdmud_event_t *event);

#endif
