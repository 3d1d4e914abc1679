/* Cutting sends into packets and handing those to a link, as far as the windows allow. */
#ifndef RDMUD_TRANSMIT_H
#define RDMUD_TRANSMIT_H

#include "core/rc/connection.h"
#include "core/rc/heat.h"
#include "core/receive/ack.h"
#include "core/send/recovery.h"

/* Sends the waiting spans (lost packets, probes, and packets that the link did not take), then the
 * ordered lane, then bulk. What a window holds back leaves after an ack. If the link is full or
 * memory is short, the flow is stalled for a later flush. */
void rdmud_transmit(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Counts packets towards the next demand for an ack. */
static inline void rdmud_transmit_count(rdmud_flow_t *flow, uint32_t packets)
{
    flow->transmit.since_demand += packets;
}

/* Tells the flow's other parts that a link has taken `count` packets, which are not yet counted as
 * in flight. `acknowledges` says that they have carried the ack that was owed. */
static RDMUD_IN_LINE void rdmud_transmit_note_sent(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                   uint32_t count, bool is_connected,
                                                   bool acknowledges, rdmud_time_t now)
{
    if (RDMUD_LIKELY(acknowledges)) {
        rdmud_ack_settle(flow);
    }
    engine->counters.sent_packets += count;
    if (is_connected) {
        engine->counters.rc_packets += count;
        rdmud_connection_note_use(engine, flow->peer);
    }
    rdmud_heat_count(engine, flow, count);
    rdmud_recovery_note_sent(engine, flow, now);
}

#endif
