/* Which thread polls which context, when a process has several. A thread claims each context on
 * which it sends or receives, and then polls it. It leaves the other contexts alone for as long as
 * the threads that claimed them are in MPI. */
#ifndef RDMUD_POLLERS_H
#define RDMUD_POLLERS_H

#include "common_rdmud/runtime/transport.h"

/* Polls one context, and returns the number of things that happened. */
typedef int (*rdmud_poll_t)(rdmud_context_t *context);

/* The two inline functions below call these when there is more than one context. */
rdmud_context_t *rdmud_claim_among_several(uint32_t communicator);
int rdmud_poll_among_several(rdmud_poll_t poll);

/* Returns the context that carries a communicator, and makes the calling thread its poller. */
static inline rdmud_context_t *rdmud_claim_context(uint32_t communicator)
{
    return RDMUD_LIKELY(1 == rdmud_transport.context_count)
               ? rdmud_main_context()
               : rdmud_claim_among_several(communicator);
}

/* Calls `poll` for each context that the calling thread has claimed, and sums the results. */
static inline int rdmud_poll_claimed(rdmud_poll_t poll)
{
    return RDMUD_LIKELY(1 == rdmud_transport.context_count) ? poll(rdmud_main_context())
                                                            : rdmud_poll_among_several(poll);
}

#endif
