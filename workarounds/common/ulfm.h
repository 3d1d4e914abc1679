/* Tells rdmud of the processes that have failed, in a job under `mpirun --with-ft ulfm`.
 *
 * Fault: Open MPI tells a BTL nothing when it learns of a failure. Yet ob1 then ends the requests
 * that involve the process, so the program may free buffers which the BTL is still using.
 *
 * Releases: from 5.0 on. Earlier ones have no fault tolerance.
 *
 * Remedy: rdmud joins the chain of callbacks by which Open MPI tells its agreement protocol. They
 * run before any waiting request is woken. */
#ifndef RDMUD_ULFM_H
#define RDMUD_ULFM_H

#include "link/link.h"

#include <stdatomic.h>

/* Whether the job is meant to outlive its failed processes. */
bool rdmud_ulfm_is_on(void);

/* From now on, `on_failure` is called at least once for each failed process. Call this before the
 * first communicator is made. */
void rdmud_ulfm_watch(void (*on_failure)(rdmud_name_t name));

/* It grows with each failure, and is 0 before the first. */
extern atomic_uint rdmud_ulfm_failures;

/* Asks Open MPI, so the helper thread may not call it. */
bool rdmud_ulfm_has_failed(rdmud_name_t name);

#endif
