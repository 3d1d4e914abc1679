/* Steps that the helper thread leaves to the program, because they call Open MPI: running a
 * convertor, looking up a process, and completing a request.
 *
 * Matching is never among them. The helper matches every message in its turn, and defers only what
 * follows, so a message that it cannot move holds up no other. */
#ifndef MTL_RDMUD_DEFERRED_H
#define MTL_RDMUD_DEFERRED_H

#include "mtl_rdmud/mtl_rdmud.h"

typedef void (*mtl_step_t)(void *subject, mtl_kind_t kind, mtl_data_t message);

/* Has the program call `step` with these arguments. The message must be contiguous, and is
 * copied. */
void mtl_defer(mtl_context_t *context, mtl_step_t step, void *subject, mtl_kind_t kind,
               mtl_data_t message);

/* Calls the step at once, unless this is the helper. */
static inline void mtl_run_or_defer(mtl_context_t *context, mtl_step_t step, void *subject,
                                    mtl_kind_t kind, mtl_data_t message)
{
    if (context->is_helper_inside) {
        mtl_defer(context, step, subject, kind, message);
    } else {
        step(subject, kind, message);
    }
}

/* Whether the helper may take another message. It stops once it has copied half of buffer_size
 * since the program's last poll, so that the engine's credit holds the senders back. */
bool mtl_deferred_has_room(const mtl_context_t *context);

/* The helper calls this before it releases the lock, to keep the requests that it has finished. */
void mtl_deferred_keep_finished(mtl_context_t *context);

/* Runs the steps in order, and has mtl_unlock complete the requests. The program must do so before
 * it acts on a later message. If the helper has met a fault, this ends the job. */
void mtl_deferred_run(mtl_context_t *context);

/* Drops the steps, at finalize. */
void mtl_deferred_discard(mtl_context_t *context);

#endif
