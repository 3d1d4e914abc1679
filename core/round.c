#include "core/round.h"

#include "core/control.h"
#include "core/rail.h"
#include "core/receive/incast.h"
#include "core/receive/reorder.h"
#include "core/send/packing.h"
#include "core/service.h"

#define QUIET_POLL_PERIOD (20 * RDMUD_MICROSECOND)

/* Returns the time by which a rail must be polled again. */
static inline rdmud_time_t poll_due(const rdmud_engine_t *engine, const rdmud_rail_t *rail,
                                    bool is_quiet)
{
    bool is_watched = is_quiet && engine->config.watches_spare_links && rdmud_rail_is_standby(rail);
    return is_watched ? RDMUD_NEVER : rail->polled_at + QUIET_POLL_PERIOD;
}

/* Acts on control messages and on the events of connections. Returns the number of those events. */
static inline int do_own_business(rdmud_engine_t *engine, rdmud_time_t now)
{
    if (NULL != engine->control.head) {
        rdmud_control_run(engine, now);
    }
    return NULL != engine->connections.head && rdmud_connections_have_work(engine)
               ? rdmud_connections_progress(engine, now)
               : 0;
}

int rdmud_round_poll_rest(rdmud_engine_t *engine, const rdmud_rail_t *polled, bool every_link,
                          rdmud_time_t now)
{
    int total = 0;
    rdmud_time_t due = RDMUD_NEVER;
    const rdmud_rail_t *end = engine->rails + engine->rail_count;
    for (rdmud_rail_t *rail = engine->rails; rail < end; rail++) {
        if (rail == polled) {
            continue;
        }
        bool is_quiet = now - rail->active_at > RDMUD_QUIET_AFTER;
        if (!is_quiet || every_link || now >= poll_due(engine, rail, true)) {
            rail->polled_at = now;
            int count = rail->link->ops->poll(rail->link, engine->arrivals);
            if (0 != count) {
                rdmud_rail_note_activity(rail, now);
                rdmud_receive(engine, rail, count, now);
                engine->busy_rail = rail;
                total += count;
            }
            rdmud_rail_note_poll(rail, count, now);
        }
        due = RDMUD_MIN(due, poll_due(engine, rail, is_quiet));
    }
    engine->others_due = 0 == total ? due : 0;
    return total + do_own_business(engine, now);
}

int rdmud_engine_poll(rdmud_engine_t *engine, bool every_link, rdmud_time_t now)
{
    if (every_link) {
        return rdmud_round_poll_rest(engine, NULL, true, now);
    }
    int count = rdmud_round_begin(engine);
    return rdmud_round_take_timeless(engine, count) ? 1 : rdmud_round_go_on(engine, count, now);
}

static void serve_ready(rdmud_engine_t *engine, rdmud_time_t now)
{
    while (NULL != engine->ready.head) {
        rdmud_flow_serve(engine, rdmud_flow_take_ready(engine), now);
    }
}

/* Gives grants to the flows that wait for them. The CTS is an ack with fresh credit. */
static void send_grants(rdmud_engine_t *engine, rdmud_time_t now)
{
    rdmud_incast_review(engine, now);
    bool has_new_buffer = false;
    for (rdmud_flow_t *flow; NULL != (flow = rdmud_incast_next(engine, &has_new_buffer));) {
        if (has_new_buffer) {
            (void) rdmud_reorder_release(engine, flow);
        }
        rdmud_ack_soon(engine, flow);
    }
}

static RDMUD_OUT_OF_LINE void serve_all(rdmud_engine_t *engine, rdmud_time_t now)
{
    (void) do_own_business(engine, now);
    if (RDMUD_UNLIKELY(engine->choking)) {
        rdmud_credit_reopen(engine);
    }
    if (RDMUD_UNLIKELY(NULL != engine->stalled.head)) {
        rdmud_flows_retry_stalled(engine);
    }
    serve_ready(engine, now);
    /* Grants come last, because a sender recognises a CTS by the ack without credit that came
     * before it. */
    if (RDMUD_UNLIKELY(NULL != engine->incast.waiters.head)) {
        send_grants(engine, now);
        serve_ready(engine, now);
    }
}

void rdmud_engine_flush(rdmud_engine_t *engine, rdmud_time_t now)
{
    engine->flushes++;
    rdmud_packing_settle(engine, now);
    while (rdmud_timers_next_due(&engine->timers) <= now) {
        rdmud_flow_expire(engine, rdmud_flow_at(engine, 0), now);
    }
    if (rdmud_round_has_chores(engine)) {
        serve_all(engine, now);
    }
}

rdmud_time_t rdmud_engine_deadline(const rdmud_engine_t *engine)
{
    if (RDMUD_LIKELY(!rdmud_round_has_chores(engine))) {
        return rdmud_timers_next_due(&engine->timers);
    }
    if (NULL != engine->ready.head
        || (NULL != engine->connections.head && rdmud_connections_have_events(engine))
        || (engine->choking && engine->unread_bytes <= engine->config.buffer_budget / 4)) {
        return 0;
    }
    rdmud_time_t due = rdmud_timers_next_due(&engine->timers);
    if (NULL != engine->incast.waiters.head) {
        due = RDMUD_MIN(due, rdmud_incast_due(engine));
    }
    bool must_retry = NULL != engine->stalled.head || NULL != engine->control.head;
    return must_retry ? RDMUD_MIN(due, engine->retry_at) : due;
}
