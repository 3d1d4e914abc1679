/* The RTT estimate and the congestion window of one path. This is pure arithmetic. */
#ifndef RDMUD_CONGESTION_H
#define RDMUD_CONGESTION_H

#include "core/engine.h"
#include "core/wire.h"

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

/* The window answers congestion as TCP's does, and stays open under random loss. A loss is
 * congestion if the round trip shows a queue, and so is a mark of ECN.
 *
 * Congestion takes three tenths off the window, once in a round trip. Below its former size, or
 * while there is a queue, the window then grows as slowly as CUBIC's does on a short path.
 *
 * Otherwise it grows each round trip by one packet plus 1/RDMUD_LOSS_TOLERANCE of itself, and
 * shrinks by one for each packet that is lost. Random loss below that share therefore leaves it
 * open, while a queue that is too short to be seen still takes back the excess. */
typedef struct rdmud_cwnd {
    uint16_t packets;
    uint16_t fraction; /* of a further packet, in units of 2^-16 */
    uint16_t ceiling;  /* what the path held at the latest loss or mark; 0 during slow start */
    uint16_t min_rtt;  /* the least RTT of the network alone, in microseconds; 0 until measured */
} rdmud_cwnd_t;

/* The part of the window's state that an idle peer does not need. */
typedef struct rdmud_congestion {
    uint32_t recovery_end; /* the first sequence number that was sent after the latest back-off */
    /* The window before that back-off. `prior_packets` is 0 if there is nothing to undo. */
    uint16_t prior_packets;
    uint16_t prior_ceiling;
    uint16_t repairs;        /* runs that were declared lost since then, and not proved spurious */
    uint8_t delayed_samples; /* a bit for each of the latest RTT samples, set if it shows a queue */
    bool is_recovering;      /* packets from before the back-off are unacknowledged */
} rdmud_congestion_t;

/* What one pass of RACK has declared lost. */
typedef struct rdmud_loss {
    uint32_t packets;
    uint32_t runs; /* of consecutive packets; each is repaired, or found spurious, as one */
    uint32_t last_seq;
} rdmud_loss_t;

enum {
    RDMUD_LOSS_TOLERANCE = 64,
    RDMUD_QUEUE_SAMPLES = 5, /* so many of the latest eight must show a queue */
    RDMUD_MIN_CWND = 2,
    RDMUD_FIRST_CWND = 64, /* enough for an eager message to leave without an ack */
};

static inline rdmud_time_t rdmud_cwnd_min_rtt(const rdmud_cwnd_t *cwnd)
{
    return cwnd->min_rtt * RDMUD_MICROSECOND;
}

/* Call this when the packets move to a path whose RTT may differ. */
static inline void rdmud_cwnd_forget_path(rdmud_cwnd_t *cwnd)
{
    cwnd->min_rtt = 0;
}

/* Takes an RTT sample, of which between `least` and `most` was spent in the network. */
void rdmud_congestion_sample(rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd, rdmud_time_t least,
                             rdmud_time_t most);

static inline bool rdmud_congestion_sees_queue(const rdmud_congestion_t *congestion)
{
    return 0 != congestion->delayed_samples
           && __builtin_popcount(congestion->delayed_samples) >= RDMUD_QUEUE_SAMPLES;
}

/* Ends the recovery once the cumulative ack covers a packet that was sent after the back-off. */
static inline void rdmud_congestion_take_ack(rdmud_congestion_t *congestion, uint32_t ack)
{
    congestion->is_recovering &= !rdmud_seq_before(congestion->recovery_end, ack);
}

/* Grows the window for `acked` packets, up to `most`. */
void rdmud_congestion_grow(const rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd, uint32_t acked,
                           uint32_t most);

/* Takes one packet off the window, which also ends slow start. */
void rdmud_cwnd_yield(rdmud_cwnd_t *cwnd);

/* Each of these two returns whether it backed off. `usable` is as much of a window as the receiver
 * allows, and `next_seq` is the number of the next new packet. */
bool rdmud_congestion_take_loss(rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd,
                                const rdmud_loss_t *loss, uint32_t usable, uint32_t next_seq);
bool rdmud_congestion_take_mark(rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd, uint32_t usable,
                                uint32_t next_seq);

/* Records that a run which was declared lost had arrived. If all since the latest back-off had,
 * this undoes that, and returns true. */
bool rdmud_congestion_take_spurious(rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd);

#endif
