/* A burst is a series of sends to one peer with no flush between them. Its first messages leave
 * at once, and the later ones may wait to share packets, as packing.h decides. A pause also ends a
 * burst, so that a program which computes between its sends sees each of them leave at once. */
#ifndef RDMUD_BURST_H
#define RDMUD_BURST_H

#include "core/flow.h"

enum {
    RDMUD_UNPACKED_MESSAGES = 2 /* this many messages at the start of a burst leave at once */
};

/* Returns the number of messages in the flow's burst. Begins a new one if the last is over. */
static inline uint32_t rdmud_burst_length(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                          rdmud_time_t now)
{
    rdmud_burst_t *burst = &flow->burst;
    if (burst->flushes != engine->flushes || now - burst->seen_at > RDMUD_LONGEST_HOLD) {
        *burst = (rdmud_burst_t){.seen_at = now, .flushes = engine->flushes};
    }
    return burst->messages;
}

/* The fast path counts its messages with this, after asking for the length. */
static inline void rdmud_burst_count_message(rdmud_flow_t *flow)
{
    flow->burst.messages++;
}

/* Counts any other message towards the burst, and returns how many came before it. */
static inline uint32_t rdmud_burst_add_message(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                               rdmud_time_t now)
{
    uint32_t length = rdmud_burst_length(engine, flow, now);
    rdmud_burst_count_message(flow);
    flow->burst.seen_at = now;
    return length;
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
