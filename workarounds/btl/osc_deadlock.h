/* Gets osc/rdma out of a deadlock with itself.
 *
 * Fault: the first access to another process's dynamic window hangs. osc/rdma takes the lock of the
 * list of regions exclusively, and then waits to take the same lock shared.
 *
 * Releases: 4.1.1 to 4.1.4.
 *
 * Remedy: the BTL recognises the deadlock by these operations, which one thread starts in a row. No
 * program can produce the same sequence, because a program's own atomics always fetch. The thread
 *   1. swaps the exclusive bit into the lock;
 *   2. gets the number of regions, two words on;
 *   3. adds 1, finds that bit, and takes the 1 back without fetching;
 *   4. adds 1 again.
 * The BTL clears the exclusive bit in the answer to step 4, so osc/rdma goes on. It later releases
 * both of its holds on the lock as usual. */
#ifndef RDMUD_OSC_DEADLOCK_H
#define RDMUD_OSC_DEADLOCK_H

#include "workarounds/common/osc_locks.h"

/* Call this for each operation that the calling thread starts. It returns true for step 4. */
bool mca_btl_rdmud_waits_for_itself(const rdmud_operation_t *operation);

#endif
