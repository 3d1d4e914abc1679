/* Carrying out this engine's own puts, gets and atomics. An operation is cut into segments, and
 * each goes by the adapter or by messages, whichever is possible when its turn comes. */
#ifndef RDMUD_ORIGIN_H
#define RDMUD_ORIGIN_H

#include "core/flow.h"

/* Starts as many segments as the limits allow. The caller must transmit the requests that this
 * queues on `flow`. Returns false if memory ran out first. */
bool rdmud_origin_advance(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

#endif
