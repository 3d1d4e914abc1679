/* A burst is a series of sends to one peer with no flush between them. Its first messages leave
 * at once, and the later ones may wait to share packets. A burst also ends by age, so that a
 * program which computes between its sends sees each of them leave at once. */
#ifndef RDMUD_BURST_H
#define RDMUD_BURST_H

#include "core/flow.h"

enum {
    RDMUD_UNPACKED_MESSAGES = 2 /* this many messages at the start of a burst leave at once */
};
#define RDMUD_BURST_TIME (200 * RDMUD_MICROSECOND)

/* Whether the next small message may wait to share a packet. Begins a new burst if the last one is
 * over. */
static inline bool rdmud_burst_may_pack(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                        rdmud_time_t now)
{
    rdmud_burst_t *burst = &flow->burst;
    if (burst->flushes != engine->flushes || now - burst->began > RDMUD_BURST_TIME) {
        *burst = (rdmud_burst_t){.began = now, .flushes = engine->flushes};
    }
    return burst->messages >= RDMUD_UNPACKED_MESSAGES && engine->config.pack_bursts;
}

static inline void rdmud_burst_count_message(rdmud_flow_t *flow)
{
    flow->burst.messages++;
}

/* Counts a message towards the burst, and returns whether it may wait to share a packet. */
static inline bool rdmud_burst_add_message(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           rdmud_time_t now)
{
    bool may_pack = rdmud_burst_may_pack(engine, flow, now);
    rdmud_burst_count_message(flow);
    return may_pack;
}

/* Counts packets that are held back. Returns true, and starts the count again, once there are
 * `enough` of them to be sent. */
static inline bool rdmud_burst_fills(rdmud_flow_t *flow, uint32_t packets, uint32_t enough)
{
    flow->burst.packets += packets;
    if (flow->burst.packets < enough) {
        return false;
    }
    flow->burst.packets = 0;
    return true;
}

#endif
