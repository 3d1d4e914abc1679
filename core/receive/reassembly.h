/* Reassembly of messages from their fragments, which come here in order. Each lane of a flow has
 * at most one message under way. */
#ifndef RDMUD_REASSEMBLY_H
#define RDMUD_REASSEMBLY_H

#include "core/flow.h"
#include "core/receive/packet.h"

/* Copies the next fragment of its lane into the reassembly buffer, or hands it to placement.h.
 * `arrival` holds the fragment, or is NULL if the engine's own memory does. A first fragment that
 * finds no room may make the flow wait for a grant. Apart from that, nothing changes unless the
 * fragment is accepted. */
rdmud_verdict_t rdmud_reassembly_add_message(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             rdmud_arrival_t *arrival,
                                             const rdmud_payload_t *payload);

/* Does the same for a control message. Only its head is kept, and the data of a put or a reply
 * goes straight to its destination. */
rdmud_verdict_t rdmud_reassembly_add_control(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             const rdmud_payload_t *payload);

/* Ends the placements of a flow whose peer has left. */
void rdmud_reassembly_cut(rdmud_engine_t *engine, rdmud_flow_t *flow);

static inline rdmud_verdict_t rdmud_reassembly_add_borrowed(rdmud_engine_t *engine,
                                                            rdmud_flow_t *flow,
                                                            rdmud_arrival_t *arrival,
                                                            const rdmud_payload_t *payload)
{
    return payload->is_control ? rdmud_reassembly_add_control(engine, flow, payload)
                               : rdmud_reassembly_add_message(engine, flow, arrival, payload);
}

static inline rdmud_verdict_t rdmud_reassembly_add(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                   const rdmud_payload_t *payload)
{
    return rdmud_reassembly_add_borrowed(engine, flow, NULL, payload);
}

#endif
