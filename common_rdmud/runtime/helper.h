/* The helper thread keeps the protocol going while the program is outside MPI. It calls nothing in
 * Open MPI, so the messages that it receives wait in the engine until the program returns.
 *
 * While the program is polling, the helper wakes at most once in each progress_interval, and only
 * checks that this is still so. When the program stops polling, or nothing is pending, the helper
 * takes over: it sleeps until a packet arrives or the engine's deadline comes. If that deadline is
 * far off, the helper is dormant and must be told of new work. A link that cannot wake the helper
 * is polled once in each progress_interval. */
#ifndef RDMUD_HELPER_H
#define RDMUD_HELPER_H

#include "common_rdmud/runtime/context.h"

/* Returns 0 or an errno value. */
int rdmud_helper_start(rdmud_context_t *context);

/* Does nothing if it is not running. The caller does not hold the lock. */
void rdmud_helper_stop(rdmud_context_t *context);

/* Makes a dormant helper wake after one interval. The caller holds the lock. */
void rdmud_helper_wake(rdmud_context_t *context);

/* Runs one round of progress but delivers no events, which wait for a later round. Returns the
 * number of arrivals. The caller holds the lock. */
int rdmud_progress_without_delivery(rdmud_context_t *context);

/* The out-of-line part of rdmud_helper_expect_work. */
void rdmud_helper_end_calm(rdmud_context_t *context);

/* Makes sure that the helper wakes within one interval, even if it had lengthened its pauses. */
static inline void rdmud_helper_expect_work(rdmud_context_t *context)
{
    if (RDMUD_UNLIKELY(RDMUD_PACE_BUSY != atomic_load(&context->helper.pace))) {
        rdmud_helper_end_calm(context);
    }
}

#endif
