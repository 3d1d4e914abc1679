/* Checking what comes off the wire, and putting data packets in order. */
#ifndef RDMUD_RECEIVE_H
#define RDMUD_RECEIVE_H

#include "core/state.h"

/* Takes over an arrival, whatever it holds. */
void rdmud_receive(rdmud_engine_t *engine, rdmud_rail_t *rail, rdmud_arrival_t *arrival,
                   rdmud_time_t now);

#endif
