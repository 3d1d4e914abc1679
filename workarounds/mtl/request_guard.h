/* Keeps a thread from restarting or freeing a send that pml/cm is still completing.
 *
 * Fault: pml/cm marks a send complete before it has finished with the request. A thread that
 * restarts or frees the request just then can send the wrong length, or free it twice.
 *
 * Releases: rdmud does this on all of them, whenever Open MPI is using threads.
 *
 * Remedy: the request's start, free and completion functions are wrapped. A start or a free waits
 * for a completion that has begun, and a completion waits for a free that has begun. */
#ifndef RDMUD_REQUEST_GUARD_H
#define RDMUD_REQUEST_GUARD_H

#include "mtl_rdmud/mtl_rdmud.h"

/* Guards a send of pml/cm that another thread may complete. It needs no lock. */
void mtl_guard_completion(mtl_request_t *send);

#endif
