/* How a peer comes to exist: from the contact that it published, or from its first packet. */
#ifndef RDMUD_CONTACT_H
#define RDMUD_CONTACT_H

#include "core/state.h"

/* It has no path yet. NULL when out of memory. */
rdmud_peer_t *rdmud_peer_add_subflow(rdmud_engine_t *engine, rdmud_peer_t *main, int index);

/* Adds a peer or strand that is known only from its packet. NULL if there is no route or no memory.
 */
rdmud_peer_t *rdmud_peer_add_stranger(rdmud_engine_t *engine, struct rdmud_rail *rail,
                                      const rdmud_arrival_t *arrival, rdmud_name_t name);

#endif
