/* Putting messages together from their fragments, which come here in order. Each lane of a flow
 * has at most one message under way. */
#ifndef RDMUD_REASSEMBLY_H
#define RDMUD_REASSEMBLY_H

#include "core/flow.h"
#include "core/receive/packet.h"

/* Copies the next fragment of its lane into place. A first one that finds no room may put the flow
 * in line; otherwise nothing changes unless it is accepted. */
rdmud_verdict_t rdmud_reassembly_add_message(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             const rdmud_payload_t *payload);

/* As rdmud_reassembly_add_message. The data of a put or a reply goes straight to its place. */
rdmud_verdict_t rdmud_reassembly_add_control(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             const rdmud_payload_t *payload);

static inline rdmud_verdict_t rdmud_reassembly_add(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                   const rdmud_payload_t *payload)
{
    return payload->is_control ? rdmud_reassembly_add_control(engine, flow, payload)
                               : rdmud_reassembly_add_message(engine, flow, payload);
}

#endif
