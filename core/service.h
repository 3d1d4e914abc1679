/* What is done for a flow when its timer expires or it has something to send, and how it ends.
 * This module asks each of the flow's parts in turn, so none of them has to know the others. */
#ifndef RDMUD_SERVICE_H
#define RDMUD_SERVICE_H

#include "core/flow.h"

/* Frees the flow with whatever it still holds. It must not be in the ready or the stalled queue. */
void rdmud_flow_destroy(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Ends every send, every one-sided operation and the connection, because the peer has left. */
void rdmud_flow_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Acts on the deadlines that have passed, and then rearms the timer or destroys the idle flow. */
void rdmud_flow_expire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Sends what a flow that was just taken off the ready queue has to send. */
void rdmud_flow_serve(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

#endif
