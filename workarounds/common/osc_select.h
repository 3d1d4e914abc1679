/* Steps in when Open MPI chooses the one-sided component for a new window. There is no hook for
 * that, so rdmud replaces osc/rdma's select function, and adds a component of its own to the osc
 * framework's list.
 *
 * Fault in releases 4.1.1 to 4.1.4: an MPI_Get_accumulate that osc/rdma does by atomics returns
 * wrong values in a derived type. rdmud makes osc/rdma use a get and a put under the target's
 * lock, and makes compare-and-swap take that lock too.
 *
 * Fault in all releases: a window that no BTL can serve fails with a text that names no cause, or
 * from 5.0 on crashes. rdmud refuses such a window, and tells the user what to change.
 *
 * osc_failures.h has a third fault. */
#ifndef RDMUD_OSC_SELECT_H
#define RDMUD_OSC_SELECT_H

#include <stdbool.h>

/* Call this after the osc framework has been opened. `has_btl` says that rdmud's BTL is running in
 * this process. */
void rdmud_osc_prepare(bool has_btl);

#endif
