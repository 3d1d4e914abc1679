/* The RTT estimate and the congestion window of one path. This is pure arithmetic. */
#ifndef RDMUD_CONGESTION_H
#define RDMUD_CONGESTION_H

#include "core/engine.h"

/* Both are in nanoseconds and include the peer's ack delay. They are zero until the first
 * sample. */
typedef struct rdmud_rtt {
    uint32_t mean;
    uint32_t deviation;
} rdmud_rtt_t;

#define RDMUD_UNMEASURED_RTT RDMUD_MILLISECOND

/* A process that was descheduled or away from MPI yields a sample that says nothing about the
 * path, and would slow every repair after it. So one sample can raise the estimate only so far. */
static inline void rdmud_rtt_sample(rdmud_rtt_t *rtt, rdmud_time_t sample, rdmud_time_t slack)
{
    if (RDMUD_UNLIKELY(0 == rtt->mean)) {
        rtt->mean = (uint32_t) RDMUD_MIN(sample + 1, RDMUD_UNMEASURED_RTT);
        rtt->deviation = rtt->mean / 2;
        return;
    }
    rdmud_time_t believable = RDMUD_MIN(4 * (rdmud_time_t) rtt->mean + slack, RDMUD_SECOND);
    int32_t error = (int32_t) RDMUD_MIN(sample, believable) - (int32_t) rtt->mean;
    rtt->mean += error / 8;
    rtt->deviation += ((error < 0 ? -error : error) - (int32_t) rtt->deviation) / 4;
}

/* Returns the PTO before any back-off. */
static inline rdmud_time_t rdmud_rtt_timeout(const rdmud_rtt_t *rtt, rdmud_time_t slack)
{
    rdmud_time_t mean = 0 == rtt->mean ? RDMUD_UNMEASURED_RTT : rtt->mean;
    return mean + RDMUD_MAX(4 * (rdmud_time_t) rtt->deviation, slack);
}

/* The window shrinks by one packet for each that is lost. It doubles each round trip until the
 * first loss, and then grows by one packet plus 1/RDMUD_LOSS_TOLERANCE of itself. Random loss below
 * that share therefore leaves it open, while an overflowing queue takes back exactly the excess;
 * and flows that see the same loss rate settle on the same window. */
typedef struct rdmud_cwnd {
    /* Progress towards the next packet, in units of 1/(RDMUD_LOSS_TOLERANCE * packets). */
    uint32_t growth;
    uint16_t packets;
    bool has_lost;
} rdmud_cwnd_t;

enum {
    RDMUD_LOSS_TOLERANCE = 64,
    RDMUD_MIN_CWND = 2,
};

static inline void rdmud_cwnd_grow(rdmud_cwnd_t *cwnd, uint32_t acked, uint32_t most)
{
    uint32_t more = acked;
    if (cwnd->has_lost) {
        uint32_t whole = RDMUD_LOSS_TOLERANCE * (uint32_t) cwnd->packets;
        cwnd->growth += acked * (RDMUD_LOSS_TOLERANCE + (uint32_t) cwnd->packets);
        more = cwnd->growth / whole;
        cwnd->growth %= whole;
    }
    cwnd->packets = (uint16_t) RDMUD_MIN(cwnd->packets + more, most);
}

static inline void rdmud_cwnd_shrink(rdmud_cwnd_t *cwnd, uint32_t lost)
{
    cwnd->packets = (uint16_t) (RDMUD_MAX(cwnd->packets, lost + RDMUD_MIN_CWND) - lost);
    cwnd->has_lost = true;
}

#endif
