/* Peers that finalize while this engine goes on. A peer of our own job stays in the table, since
 * the size of the job bounds their number. A peer of another job is reported, so that the
 * engine's user can remove it. */
#ifndef RDMUD_DEPARTURE_H
#define RDMUD_DEPARTURE_H

#include "core/state.h"

/* Acts on a FIN, by which the peer says that it will not answer again. */
void rdmud_departure_take_fin(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

#endif
