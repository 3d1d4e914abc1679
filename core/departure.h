/* Peers that finalize while this engine goes on. One of our own job stays in the table, which that
 * job's size bounds. One of another job is reported, so that the engine's user can remove it. */
#ifndef RDMUD_DEPARTURE_H
#define RDMUD_DEPARTURE_H

#include "core/state.h"

/* The peer has said that it will not answer again. */
void rdmud_departure_take_fin(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now);

#endif
