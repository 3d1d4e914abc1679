/* Pacing spreads a window over the round trip, where that is long. Sent at once, the window would
 * have to fit the bottleneck's queue and the receiver's link buffers, although most of it belongs
 * on the wire. A short round trip is not paced, since acks then clock the sender more finely than
 * a timer could. */
#ifndef RDMUD_PACING_H
#define RDMUD_PACING_H

#include "core/flow.h"

#define RDMUD_PACED_RTT (500 * RDMUD_MICROSECOND)
/* A burst holds what is due in this time. */
#define RDMUD_PACING_QUANTUM (100 * RDMUD_MICROSECOND)
/* A receiver is expected to empty its link's buffers this often, if only by its helper thread. */
#define RDMUD_DRAIN_PERIOD (1500 * RDMUD_MICROSECOND)

enum {
    RDMUD_LEAST_BURST = 2
};

static inline bool rdmud_pacing_applies(const rdmud_peer_t *peer)
{
    return RDMUD_UNLIKELY(rdmud_cwnd_min_rtt(&peer->cwnd) >= RDMUD_PACED_RTT);
}

/* Returns how many datagrams the peer's credit lets us have in flight. Those on the wire take no
 * link buffer, so a paced sender may use its credit once in each drain period. The peer's budget
 * must still hold them all, and is taken to be like ours. */
static inline uint32_t rdmud_pacing_credit(const rdmud_peer_t *peer)
{
    rdmud_time_t rtt = rdmud_cwnd_min_rtt(&peer->cwnd);
    if (RDMUD_LIKELY(rtt <= RDMUD_DRAIN_PERIOD)) {
        return peer->credit;
    }
    const rdmud_rail_t *rail = peer->rail;
    uint64_t by_link = peer->credit * rtt / RDMUD_DRAIN_PERIOD;
    uint64_t by_budget = RDMUD_MIN(peer->credit, rail->room) * rail->budget_room / rail->room;
    return (uint32_t) RDMUD_MAX(RDMUD_MIN(by_link, by_budget), peer->credit);
}

/* Returns the time from one packet to the next. The rate leaves the window room to grow. */
static inline rdmud_time_t rdmud_pacing_interval(const rdmud_peer_t *peer, uint32_t window)
{
    rdmud_time_t even = rdmud_cwnd_min_rtt(&peer->cwnd) / window;
    bool is_doubling = 0 == peer->cwnd.ceiling && window == peer->cwnd.packets;
    return RDMUD_MAX(is_doubling ? even / 2 : even * 4 / 5, 1);
}

static inline rdmud_time_t rdmud_pacing_burst(rdmud_time_t interval)
{
    return RDMUD_MAX(RDMUD_PACING_QUANTUM, RDMUD_LEAST_BURST * interval);
}

static inline void rdmud_pacing_end_wait(rdmud_pacing_t *pacing, rdmud_time_t now)
{
    pacing->is_waiting = false;
    pacing->is_overdue = now > pacing->next_at + RDMUD_PACING_QUANTUM;
}

/* Returns how many packets may leave now. If none may, it sets the flow's timer. A first window may
 * always be in flight after a pause, so that an eager message never waits for that timer. */
static inline uint32_t rdmud_pacing_allowance(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                              rdmud_time_t interval, rdmud_time_t now)
{
    rdmud_pacing_t *pacing = &flow->pacing;
    if (pacing->is_waiting) {
        rdmud_pacing_end_wait(pacing, now);
    }
    if (0 == flow->sent.in_flight) {
        pacing->unpaced = (uint8_t) RDMUD_MIN(RDMUD_FIRST_CWND, flow->peer->credit);
    }
    pacing->is_waiting = 0 == pacing->unpaced && now < pacing->next_at;
    if (pacing->is_waiting) {
        rdmud_flow_wake_by(engine, flow, pacing->next_at);
        return 0;
    }
    return RDMUD_MAX(pacing->unpaced, (uint32_t) (rdmud_pacing_burst(interval) / interval));
}

/* Records that `count` packets have left. A sender that had nothing to send, or no room in its
 * window, may catch up by one burst. One whose timer was served late may catch up by a drain
 * period, since a program that polls seldom would otherwise get only a burst out of each poll. */
static inline void rdmud_pacing_note_sent(rdmud_flow_t *flow, uint32_t count, rdmud_time_t interval,
                                          rdmud_time_t now)
{
    rdmud_pacing_t *pacing = &flow->pacing;
    uint32_t unpaced = RDMUD_MIN(count, pacing->unpaced);
    pacing->unpaced = (uint8_t) (pacing->unpaced - unpaced);
    rdmud_time_t lag =
        RDMUD_MAX(rdmud_pacing_burst(interval), pacing->is_overdue ? RDMUD_DRAIN_PERIOD : 0);
    rdmud_time_t earliest = now - RDMUD_MIN(lag, now);
    pacing->next_at = RDMUD_MAX(pacing->next_at, earliest) + (count - unpaced) * interval;
}

/* Acts on the flow's timer. */
static inline void rdmud_pacing_expire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    if (rdmud_flow_paced_until(flow) <= now) {
        rdmud_pacing_end_wait(&flow->pacing, now);
        rdmud_flow_make_ready(engine, flow);
    }
}

#endif
