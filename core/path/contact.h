/* How a peer comes to exist: from the contact that it published, or from its first packet. */
#ifndef RDMUD_CONTACT_H
#define RDMUD_CONTACT_H

#include "core/state.h"

/* Adds a subflow that has no path yet. Returns NULL when out of memory. */
rdmud_peer_t *rdmud_peer_add_subflow(rdmud_engine_t *engine, rdmud_peer_t *main, int index);

/* Adds a stranger: a peer or subflow that is known only from its packet. Returns NULL if there
 * is no route back or no memory. */
rdmud_peer_t *rdmud_peer_add_stranger(rdmud_engine_t *engine, struct rdmud_rail *rail,
                                      const rdmud_arrival_t *arrival, rdmud_name_t name);

#endif
