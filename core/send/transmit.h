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

/* Whether the next ack should not wait for the peer's watch, because copies are getting scarce. */
static inline bool rdmud_transmit_wants_memory_back(const rdmud_engine_t *engine)
{
    return engine->copied_bytes > engine->config.buffer_budget / 4;
}

/* Tells the flow's other parts that a link has taken `count` packets, which are not yet counted as
 * in flight. `weight` is the number of datagrams that they would have made, and `acknowledges` says
 * that they have carried the ack that was owed. */
static RDMUD_IN_LINE void rdmud_transmit_note_sent(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                   uint32_t count, uint32_t weight,
                                                   bool is_connected, bool acknowledges,
                                                   rdmud_time_t now)
{
    if (RDMUD_LIKELY(acknowledges)) {
        rdmud_ack_settle(flow);
    }
    engine->counters.sent_packets += count;
    if (!is_connected || weight != count) {
        rdmud_heat_count(engine, flow,
                         is_connected ? weight - count : count); /* the watch adds the rest */
    }
    if (is_connected) {
        engine->counters.rc_packets += count;
        rdmud_ack_note_told(flow);
    } else {
        rdmud_recovery_note_sent(engine, flow, now);
    }
}

#endif
