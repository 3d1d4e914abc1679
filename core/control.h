/* Messages from engine to engine. They travel like the user's, in packets marked
 * RDMUD_FLAG_CONTROL, but are acted on at once by whoever polls. */
#ifndef RDMUD_CONTROL_H
#define RDMUD_CONTROL_H

#include "core/inbox.h"

/* As rdmud_inbox_add_fragment. The data of a put or a reply goes straight to its place. */
rdmud_verdict_t rdmud_control_add_fragment(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           const rdmud_payload_t *payload);

/* Acts on the messages that have arrived, in order, as far as memory allows. */
void rdmud_control_run(rdmud_engine_t *engine, rdmud_time_t now);

static inline rdmud_verdict_t rdmud_accept_fragment(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                    const rdmud_payload_t *payload)
{
    return payload->is_control ? rdmud_control_add_fragment(engine, flow, payload)
                               : rdmud_inbox_add_fragment(engine, flow, payload);
}

#endif
