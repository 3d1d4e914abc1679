/* Gets osc/rdma out of a deadlock with itself, which from 4.1.1 to 4.1.4 hangs the first access to
 * any other process's dynamic window: it takes the lock of the list of regions exclusively, and
 * then waits to take it shared.
 *
 * One thread then does the following in a row, and no program can make it look the same, since the
 * program's own atomics always fetch:
 *   1. swaps the exclusive bit into the lock;
 *   2. gets the number of regions, two words on;
 *   3. adds 1, finds that bit, and takes the 1 back without fetching;
 *   4. adds 1 again.
 * The answer to step 4 goes up without the bit. Both holds are later released as usual. */
#ifndef RDMUD_OSC_DEADLOCK_H
#define RDMUD_OSC_DEADLOCK_H

#include "workarounds/common/osc_select.h"

#define MCA_BTL_RDMUD_EXCLUSIVE_BIT RDMUD_OSC_EXCLUSIVE

/* Is shown each operation that the calling thread starts. True for step 4. */
bool mca_btl_rdmud_waits_for_itself(const rdmud_operation_t *operation);

#endif
