#include "core/rc/watch.h"

#include "core/rc/connection.h"
#include "core/rc/heat.h"
#include "core/receive/ack.h"
#include "core/send/recovery.h"

#define PERIOD (4 * RDMUD_MILLISECOND)

enum {
    /* The first period may be a short one, and the peer's watch takes up to two to acknowledge. */
    PERIODS_TO_ASK = 4,
    /* This outlasts RNR waits and PFC pauses, and is well below the adapter's own timeout. */
    PERIODS_TO_STALL = 14,
    /* One answer proves little, since the peer may have polled its datagrams first. */
    ANSWERS_TO_STALL = 3,
};

void rdmud_watch_start(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    flow->watch = (rdmud_watch_t){
        .due_at = now + PERIOD, .acked = flow->peer->acked, .expected = flow->peer->expected};
    rdmud_ack_note_told(flow);
    rdmud_connection_note_use(engine, flow->peer);
    rdmud_flow_wake_by(engine, flow, flow->watch.due_at);
}

/* Counts a period in which nothing was acknowledged, and returns whether that makes a stall. A
 * peer that gives no credit may be refusing our packets. And either side's RDMA may be queued
 * before them, which can take any time on a port that many share. */
static bool finds_stall(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_watch_t *watch = &flow->watch;
    watch->fruitless_periods = (uint8_t) RDMUD_MIN(watch->fruitless_periods + 1, PERIODS_TO_STALL);
    if (watch->fruitless_periods >= PERIODS_TO_ASK) {
        rdmud_recovery_begin_asking(engine, flow, now);
    }
    if (0 == flow->peer->credit || 0 != flow->connection->transfers
        || flow->recovery.peer_has_transfers) {
        watch->fruitless_periods = RDMUD_MIN(watch->fruitless_periods, PERIODS_TO_ASK);
        watch->answers = 0;
    } else if (watch->fruitless_periods > PERIODS_TO_ASK
               && watch->echoed != (uint32_t) flow->recovery.newest_sent_at) {
        watch->answers++;
    }
    watch->echoed = (uint32_t) flow->recovery.newest_sent_at;
    return PERIODS_TO_STALL == watch->fruitless_periods && watch->answers >= ANSWERS_TO_STALL;
}

bool rdmud_watch_expire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_watch_t *watch = &flow->watch;
    bool is_waiting =
        0 != flow->sent.trusted
        || (rdmud_flow_has_unsent(flow) && NULL != rdmud_connection_for_packets(flow));
    bool has_moved = watch->acked != peer->acked || watch->expected != peer->expected;
    if (has_moved) {
        /* The fast path leaves these two to us. */
        rdmud_peer_note_data(peer, now);
        rdmud_heat_count(engine, flow,
                         (peer->acked - watch->acked) + (peer->expected - watch->expected));
    }
    if (rdmud_seq_before(flow->ack.told, watch->expected)) {
        rdmud_ack_soon(engine, flow);
    }
    bool is_stalled = false;
    if (is_waiting && watch->acked == peer->acked) {
        is_stalled = finds_stall(engine, flow, now);
    } else {
        watch->fruitless_periods = watch->answers = 0;
    }
    watch->acked = peer->acked;
    watch->expected = peer->expected;
    watch->due_at = is_waiting || has_moved ? now + PERIOD : RDMUD_NEVER;
    return !is_stalled;
}
