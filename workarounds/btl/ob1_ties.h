/* Keeps rdmud from being tied with another BTL under ob1.
 *
 * Fault: ob1 deals the fragments that it must match out among BTLs of equal exclusivity and
 * latency. One of those BTLs can fall behind by more than ob1's 16-bit sequence numbers span, and
 * the receiver then matches the wrong message.
 *
 * Releases: all.
 *
 * Remedy: rdmud reads the BTL framework's list of modules, and raises its own latency until it
 * differs, so that the other BTL carries all such fragments. */
#ifndef RDMUD_OB1_TIES_H
#define RDMUD_OB1_TIES_H

#include "opal_config.h"

#include "opal/mca/btl/btl.h"

/* Call this from add_procs: ob1 ranks the BTLs only after it has offered them a peer. */
void mca_btl_rdmud_give_way_in_ties(mca_btl_base_module_t *btl);

#endif
