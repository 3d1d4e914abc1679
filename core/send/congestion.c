#include "core/send/congestion.h"

enum {
    /* An RTT sample shows a queue if it exceeds the least RTT by both of these. */
    QUEUE_MICROSECONDS = 20,
    QUEUE_DIVISOR = 16,
    SHARP_MICROSECONDS = 100,

    /* Reno's rate, with CUBIC's gentler reduction (RFC 9438): 0.7 and 0.53. */
    KEPT_PERCENT = 70,
    ONE_PACKET = 1 << 16,
    FRIENDLY_GROWTH = ONE_PACKET * 3 * (100 - KEPT_PERCENT) / (100 + KEPT_PERCENT),
    /* A smaller window grows more slowly. It means that many senders share one queue, and each of
     * them would otherwise overfill that every few round trips. */
    SMALL_CWND = 24,
};

static uint16_t less_by(uint32_t packets, uint32_t count)
{
    return (uint16_t) (RDMUD_MAX(packets, count + RDMUD_MIN_CWND) - count);
}

void rdmud_congestion_sample(rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd, rdmud_time_t least,
                             rdmud_time_t most)
{
    /* A peer that looks at its link only seldom must not pass for one that is far away. */
    bool is_sharp = most - least <= RDMUD_MAX(most / 4, SHARP_MICROSECONDS * RDMUD_MICROSECOND);
    uint16_t microseconds = rdmud_wire_microseconds(most + RDMUD_MICROSECOND);
    if (0 == cwnd->min_rtt ? is_sharp : microseconds < cwnd->min_rtt) {
        cwnd->min_rtt = microseconds;
    }
    rdmud_time_t limit =
        cwnd->min_rtt + RDMUD_MAX(cwnd->min_rtt / QUEUE_DIVISOR, QUEUE_MICROSECONDS);
    bool is_delayed = 0 != cwnd->min_rtt && least > limit * RDMUD_MICROSECOND;
    congestion->delayed_samples = (uint8_t) (congestion->delayed_samples << 1 | is_delayed);
}

/* Returns what the window gains in a round trip, in units of 1/ONE_PACKET. */
static uint64_t growth_of(const rdmud_congestion_t *congestion, const rdmud_cwnd_t *cwnd)
{
    uint64_t window = (uint64_t) cwnd->packets * ONE_PACKET;
    if (0 == cwnd->ceiling) {
        return rdmud_congestion_sees_queue(congestion) ? window / 4 : window;
    }
    if (rdmud_congestion_sees_queue(congestion)) {
        return FRIENDLY_GROWTH * RDMUD_MIN(cwnd->packets, SMALL_CWND) / SMALL_CWND;
    }
    if (cwnd->packets < cwnd->ceiling) {
        return FRIENDLY_GROWTH;
    }
    return ONE_PACKET + window / RDMUD_LOSS_TOLERANCE;
}

void rdmud_congestion_grow(const rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd, uint32_t acked,
                           uint32_t most)
{
    if (!congestion->is_recovering) {
        uint64_t growth = cwnd->fraction + acked * growth_of(congestion, cwnd) / cwnd->packets;
        cwnd->packets = (uint16_t) RDMUD_MIN(cwnd->packets + growth / ONE_PACKET, most);
        cwnd->fraction = (uint16_t) (growth % ONE_PACKET);
    }
}

void rdmud_cwnd_yield(rdmud_cwnd_t *cwnd)
{
    cwnd->packets = less_by(cwnd->packets, 1);
    cwnd->ceiling = RDMUD_MAX(cwnd->ceiling, cwnd->packets);
}

static void back_off(rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd, uint32_t usable,
                     uint32_t next_seq)
{
    *congestion = (rdmud_congestion_t){.recovery_end = next_seq,
                                       .prior_packets = cwnd->packets,
                                       .prior_ceiling = cwnd->ceiling,
                                       .delayed_samples = congestion->delayed_samples,
                                       .is_recovering = true};
    cwnd->ceiling = less_by(RDMUD_MIN(cwnd->packets, usable), 0);
    cwnd->packets = less_by((cwnd->ceiling * KEPT_PERCENT + 50U) / 100, 0);
}

bool rdmud_congestion_take_loss(rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd,
                                const rdmud_loss_t *loss, uint32_t usable, uint32_t next_seq)
{
    bool is_answered =
        congestion->is_recovering && rdmud_seq_before(loss->last_seq, congestion->recovery_end);
    bool backs_off = !is_answered && rdmud_congestion_sees_queue(congestion);
    if (backs_off) {
        back_off(congestion, cwnd, usable, next_seq);
    }
    if (backs_off || is_answered) {
        /* The path held no more than what arrived, which after slow start is only half. */
        cwnd->ceiling = less_by(cwnd->ceiling, loss->packets);
    } else {
        cwnd->ceiling = less_by(RDMUD_MAX(cwnd->ceiling, cwnd->packets), loss->packets);
    }
    cwnd->packets = RDMUD_MIN(cwnd->packets, cwnd->ceiling);
    congestion->repairs = (uint16_t) RDMUD_MIN(congestion->repairs + loss->runs, UINT16_MAX);
    return backs_off;
}

bool rdmud_congestion_take_mark(rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd, uint32_t usable,
                                uint32_t next_seq)
{
    bool backs_off = !congestion->is_recovering;
    if (backs_off) {
        back_off(congestion, cwnd, usable, next_seq);
    }
    congestion->prior_packets = 0; /* a mark is never spurious */
    return backs_off;
}

bool rdmud_congestion_take_spurious(rdmud_congestion_t *congestion, rdmud_cwnd_t *cwnd)
{
    if (0 == congestion->prior_packets || 0 != --congestion->repairs) {
        return false;
    }
    cwnd->packets = RDMUD_MAX(cwnd->packets, congestion->prior_packets);
    cwnd->ceiling = congestion->prior_ceiling;
    congestion->prior_packets = 0;
    congestion->is_recovering = false;
    return true;
}
