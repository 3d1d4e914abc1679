/* The thread that keeps the protocol going while the program is outside MPI. It calls nothing in
 * Open MPI: messages that it receives wait on the engine's shelf.
 *
 * While the program polls, the helper only looks at the clock, once each progress_interval or less.
 * When the program stops polling, or nothing is pending, it sleeps on the links and the engine's
 * deadline. If that is far off it is dormant, and must be told of new work. A link that cannot
 * wake it is polled once each progress_interval. */
#ifndef RDMUD_HELPER_H
#define RDMUD_HELPER_H

#include "common_rdmud/runtime/context.h"

/* Returns 0 or an errno value. */
int rdmud_helper_start(rdmud_context_t *context);

/* Does nothing if it is not running. The caller does not hold the lock. */
void rdmud_helper_stop(rdmud_context_t *context);

/* Ends its dormancy. The caller holds the lock. */
void rdmud_helper_wake(rdmud_context_t *context);

/* One round of progress that takes no events; returns the number of arrivals.
 * The caller holds the lock. */
int rdmud_progress_without_delivery(rdmud_context_t *context);

/* The slow half of the next function. */
void rdmud_helper_end_calm(rdmud_context_t *context);

/* Has the helper look in within an interval, however long it has had nothing to do. */
static inline void rdmud_helper_expect_work(rdmud_context_t *context)
{
    if (RDMUD_UNLIKELY(RDMUD_PACE_BUSY != atomic_load(&context->helper.pace))) {
        rdmud_helper_end_calm(context);
    }
}

#endif
