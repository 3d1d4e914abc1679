/* A burst is a series of sends to one peer with no flush between them. Its first messages leave
 * at once, and the later ones may wait to share packets, as packing.h decides. That also ends a
 * burst at a pause, so that a program which computes between its sends sees each leave at once. */
#ifndef RDMUD_BURST_H
#define RDMUD_BURST_H

#include "core/flow.h"

enum {
    RDMUD_UNPACKED_MESSAGES = 2, /* this many messages at the start of a burst leave at once */
    RDMUD_LONG_BURST = 32,       /* after a burst this long, only the next one's first does */
};

static inline void rdmud_burst_begin(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                     rdmud_time_t now)
{
    flow->burst.seen_at = now;
    flow->burst.flushes = engine->flushes;
    flow->burst.messages = flow->burst.packets = 0;
}

/* Returns the next message's place in the flow's burst, counted from 0. Begins a new burst if a
 * flush has ended the last. */
static inline uint32_t rdmud_burst_next_place(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                              rdmud_time_t now)
{
    rdmud_burst_t *burst = &flow->burst;
    if (burst->flushes != engine->flushes) {
        rdmud_burst_begin(engine, flow, now);
        return 0;
    }
    return burst->messages + (0 != burst->messages && burst->was_long ? 1 : 0);
}

/* The fast path counts its messages with this, after asking for their place. */
static inline void rdmud_burst_count_message(rdmud_flow_t *flow)
{
    flow->burst.messages++;
}

/* Counts any other message towards the burst, and returns its place. */
static inline uint32_t rdmud_burst_add_message(const rdmud_engine_t *engine, rdmud_flow_t *flow,
                                               rdmud_time_t now)
{
    rdmud_burst_t *burst = &flow->burst;
    uint32_t place = rdmud_burst_next_place(engine, flow, now);
    burst->was_long = 0 == place ? burst->was_long : place >= RDMUD_LONG_BURST;
    burst->messages = place + 1;
    burst->seen_at = now;
    return place;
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
