#include "core/flow.h"

#include "core/ack.h"
#include "core/connection.h"
#include "core/early.h"
#include "core/inbox.h"
#include "core/lone.h"
#include "core/origin.h"
#include "core/path.h"
#include "core/promotion.h"
#include "core/recovery.h"
#include "core/shard.h"
#include "core/transmit.h"

rdmud_flow_t *rdmud_flow_create(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    rdmud_flow_t *flow = rdmud_pool_get(&engine->pool, sizeof(*flow));
    if (NULL == flow) {
        return NULL;
    }
    *flow = (rdmud_flow_t){.peer = peer,
                           .ack_at = RDMUD_NEVER,
                           .probe_at = RDMUD_NEVER,
                           .loss_at = RDMUD_NEVER,
                           .spans_end = &flow->spans};
    if (!rdmud_timers_add(&engine->timers, &flow->timer, now + engine->config.min_timeout)) {
        rdmud_pool_note_shortage(&engine->pool);
        rdmud_pool_put(&engine->pool, flow, sizeof(*flow));
        return NULL;
    }
    peer->flow = flow;
    return flow;
}

void rdmud_flow_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_recovery_abandon(engine, flow);
    if (NULL != flow->connection) {
        rdmud_connection_forget(engine, flow->connection);
    }
    rdmud_origin_abandon(engine, flow);
}

void rdmud_flow_destroy(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_flow_abandon(engine, flow);
    rdmud_lone_free_spare(engine, flow);
    rdmud_early_discard(engine, flow);
    rdmud_shards_discard(engine, flow);
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        if (NULL != flow->assemblies[lane]) {
            rdmud_parcel_leave_account(flow->assemblies[lane]);
            rdmud_parcel_free(engine, flow->assemblies[lane]);
        }
    }
    rdmud_timers_remove(&engine->timers, &flow->timer);
    flow->peer->flow = NULL;
    rdmud_pool_put(&engine->pool, flow, sizeof(*flow));
}

static bool is_idle(const rdmud_flow_t *flow)
{
    return RDMUD_NEVER == rdmud_flow_next_due(flow) && !flow->is_listed && !flow->is_choked
           && !flow->is_in_line && NULL == flow->spans && !rdmud_flow_has_unsent(flow)
           && NULL == flow->early && NULL == flow->assemblies[RDMUD_LANE_ORDERED]
           && NULL == flow->assemblies[RDMUD_LANE_BULK] && NULL == flow->connection
           && NULL == flow->shards && 0 == flow->segment_count && !rdmud_origin_has_waiting(flow);
}

static RDMUD_OUT_OF_LINE void act_on_times(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           rdmud_time_t now)
{
    if (flow->ack_at <= now) {
        flow->ack_at = RDMUD_NEVER;
        rdmud_ack_soon(engine, flow);
        if (!rdmud_early_release(engine, flow) && !flow->is_in_line) {
            flow->ack_at = now + engine->config.min_timeout;
        }
    }
    if (flow->loss_at <= now) {
        rdmud_recovery_find_losses(engine, flow, now);
    }
    if (flow->probe_at <= now) {
        rdmud_recovery_probe(engine, flow, now);
    }
    if (0 != flow->segment_count && RDMUD_NEVER == flow->probe_at) {
        rdmud_origin_keep_watch(engine, flow, now);
    }
    if (RDMUD_UNLIKELY(flow->peer->is_away)) {
        rdmud_path_review(engine, flow->peer, now);
    }
    rdmud_shards_tidy(engine, flow);
    rdmud_lone_free_spare(engine, flow);
    if (is_idle(flow)) {
        rdmud_flow_destroy(engine, flow);
    } else {
        rdmud_timers_move(&engine->timers, &flow->timer, rdmud_flow_next_due(flow));
    }
}

void rdmud_flow_expire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    /* However long delivery took, the user has had no chance yet to send what carries the ack. */
    if (RDMUD_UNLIKELY(flow->ack_at <= now) && flow->owed_since + 1 == engine->flushes) {
        flow->ack_at = now + engine->ack_delay;
    }
    if (!rdmud_flow_put_off(engine, flow, now)) {
        act_on_times(engine, flow, now);
    }
}

void rdmud_flow_serve(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    if (rdmud_origin_has_waiting(flow) && !rdmud_origin_advance(engine, flow, now)) {
        rdmud_flow_stall(engine, flow, now);
    }
    if (rdmud_promotion_is_due(engine, flow->peer)) {
        rdmud_promotion_review(engine, flow, now);
    }
    /* Data carries the ack, unless there are gaps to report; then the ack goes first. */
    if (rdmud_flow_has_unsent(flow) && NULL == flow->early) {
        rdmud_transmit(engine, flow, now);
    }
    if (flow->must_ack && !rdmud_ack_send(engine, flow, now)) {
        rdmud_flow_stall(engine, flow, now);
    }
    if (rdmud_flow_has_unsent(flow) && NULL != flow->early) {
        rdmud_transmit(engine, flow, now);
    }
    if (is_idle(flow)) {
        rdmud_flow_wake_by(engine, flow, now + engine->config.min_timeout);
    }
}
