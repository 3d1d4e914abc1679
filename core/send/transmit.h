/* Cutting sends into packets and handing those to a link, as far as the windows allow. */
#ifndef RDMUD_TRANSMIT_H
#define RDMUD_TRANSMIT_H

#include "core/flow.h"

/* Sends repairs, then the ordered lane, then bulk. What a window holds back leaves after an ack;
 * if the link is full or memory is short, the flow is stalled for a later flush. */
void rdmud_transmit(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

#endif
