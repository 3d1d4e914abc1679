/* Carries out the parameter helper_binding. The ranks of a host tell each other where they run, and
 * each binds its helper threads to a core or hardware thread that none of them uses. By default
 * both functions do nothing. */
#ifndef RDMUD_HELPER_BINDING_H
#define RDMUD_HELPER_BINDING_H

#include "common_rdmud/runtime/context.h"

/* Call this before the modex is committed. */
void rdmud_helper_binding_publish(void);

/* The helpers must be running. If they cannot be bound, this warns and leaves them where they are.
 */
void rdmud_helpers_bind(const rdmud_context_t *contexts, int count);

#endif
