/* Keeps ob1's get within the receive buffer.
 *
 * Fault: ob1 fetches the sender's whole length, even into a receive that is too short for it. It
 * reports MPI_ERR_TRUNCATE afterwards, but has overrun the buffer by then.
 *
 * Releases: 4.1 and 5.0.
 *
 * Remedy: the remote handle that ob1 passes is the last field of its private record of the get, and
 * the fields before it lead to the receive. rdmud fetches only what fits. */
#ifndef RDMUD_OB1_TRUNCATION_H
#define RDMUD_OB1_TRUNCATION_H

#include "core/engine.h"

/* Shortens a get to what its receive can hold. `fragment` is the argument of the get's callback.
 * Nothing changes unless the fields are found to describe this very get. */
void mca_btl_rdmud_fit_get_to_receive(rdmud_rma_t *get, const void *fragment,
                                      const void *remote_handle);

#endif
