/* pml/cm marks a send complete before it has finished with the request. A thread that restarts or
 * frees it just then can send the wrong length, or free it twice. So both are made to wait, and a
 * completion waits for a free that has begun. */
#ifndef RDMUD_REQUEST_GUARD_H
#define RDMUD_REQUEST_GUARD_H

#include "mtl_rdmud/mtl_rdmud.h"

/* For a send of Open MPI's that another thread may complete. Needs no lock. */
void mtl_guard_completion(mtl_request_t *send);

#endif
