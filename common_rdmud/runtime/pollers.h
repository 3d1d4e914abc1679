/* Which thread polls which context. A thread attends the contexts that it last sent or received on,
 * and leaves the others alone for as long as their own attendants are in MPI. */
#ifndef RDMUD_POLLERS_H
#define RDMUD_POLLERS_H

#include "common_rdmud/runtime/transport.h"

/* Polls one context, and returns the number of things that happened. */
typedef int (*rdmud_poll_t)(rdmud_context_t *context);

/* The halves of the two functions below that serve several contexts. */
rdmud_context_t *rdmud_claim_among_several(uint32_t communicator);
int rdmud_poll_among_several(rdmud_poll_t poll);

/* The context of a communicator, by its id. The calling thread attends it from now on. */
static inline rdmud_context_t *rdmud_claim_context(uint32_t communicator)
{
    return RDMUD_LIKELY(1 == rdmud_transport.context_count)
               ? rdmud_main_context()
               : rdmud_claim_among_several(communicator);
}

static inline int rdmud_poll_claimed(rdmud_poll_t poll)
{
    return RDMUD_LIKELY(1 == rdmud_transport.context_count) ? poll(rdmud_main_context())
                                                            : rdmud_poll_among_several(poll);
}

#endif
