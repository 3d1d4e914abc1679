#include "core/service.h"

#include "core/path/failover.h"
#include "core/path/shard.h"
#include "core/rc/lifecycle.h"
#include "core/rc/promotion.h"
#include "core/rc/watch.h"
#include "core/receive/assembly.h"
#include "core/receive/reorder.h"
#include "core/rma/origin.h"
#include "core/rma/segment.h"
#include "core/send/fast_send.h"
#include "core/send/pacing.h"
#include "core/send/transmit.h"

void rdmud_flow_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_recovery_abandon(engine, flow);
    if (NULL != flow->connection) {
        rdmud_connection_forget(engine, flow->connection);
    }
    rdmud_segments_abandon(engine, flow);
}

void rdmud_flow_destroy(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_flow_abandon(engine, flow);
    rdmud_segments_discard(engine, flow);
    rdmud_fast_free_spare(engine, flow);
    rdmud_reorder_discard(engine, flow);
    rdmud_shards_discard(engine, flow);
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        if (NULL != flow->assemblies[lane]) {
            rdmud_buffer_free(engine, rdmud_assembly_take(flow, lane));
        }
    }
    rdmud_flow_free(engine, flow);
}

/* Whether something has partly arrived, and the rest may still come. */
static bool awaits_rest(const rdmud_flow_t *flow)
{
    return (NULL != flow->out_of_order || NULL != flow->assemblies[RDMUD_LANE_ORDERED]
            || NULL != flow->assemblies[RDMUD_LANE_BULK] || NULL != flow->shard.partial)
           && !flow->peer->main->has_left;
}

static bool is_idle(const rdmud_flow_t *flow)
{
    return RDMUD_NEVER == rdmud_flow_next_due(flow) && !flow->is_listed && !flow->ack.is_choked
           && !flow->incast.awaits_grant && NULL == flow->sent.spans && !rdmud_flow_has_unsent(flow)
           && NULL == flow->connection && !awaits_rest(flow) && 0 == flow->rma.segment_count
           && !rdmud_flow_has_operations(flow);
}

/* Whether a peer that has not left has been silent for `limit`, where 0 means never. */
static bool has_been_silent_for(const rdmud_flow_t *flow, rdmud_time_t limit)
{
    return !flow->peer->main->has_left && 0 != limit && flow->recovery.silence >= limit;
}

static void report_silence(rdmud_engine_t *engine, const rdmud_flow_t *flow)
{
    const rdmud_engine_config_t *config = &engine->config;
    rdmud_peer_t *peer = flow->peer;
    if (!peer->has_answered && peer->always_answers && 0 != config->contact_timeout) {
        if (!peer->reported_unreachable && flow->recovery.silence >= config->contact_timeout) {
            peer->reported_unreachable =
                rdmud_inbox_add_notice(engine, peer, RDMUD_EVENT_UNREACHABLE);
        }
    } else if (!peer->main->reported_silent && has_been_silent_for(flow, config->silence_warning)) {
        peer->main->reported_silent = rdmud_inbox_add_notice(engine, peer, RDMUD_EVENT_SILENT);
    }
    if (!peer->main->reported_timeout && has_been_silent_for(flow, config->silence_timeout)) {
        peer->main->reported_timeout = rdmud_inbox_add_notice(engine, peer, RDMUD_EVENT_TIMED_OUT);
    }
}

/* Returns how long a peer may be silent before a closing engine gives up on it. */
static rdmud_time_t closing_patience(const rdmud_engine_t *engine)
{
    const rdmud_engine_config_t *config = &engine->config;
    if (!engine->is_patient) {
        return config->finalize_timeout;
    }
    rdmud_time_t limit =
        0 != config->silence_timeout ? config->silence_timeout : config->contact_timeout;
    return 0 == limit ? RDMUD_NEVER : RDMUD_MAX(limit, config->finalize_timeout);
}

static void on_probe_timeout(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    bool had_been_silent = 0 != flow->recovery.silence;
    if (!rdmud_recovery_count_silence(flow)) {
        return;
    }
    if (!had_been_silent) {
        rdmud_failover_forget_answers(flow);
    }
    report_silence(engine, flow);
    if (engine->closing && flow->recovery.silence >= closing_patience(engine)) {
        rdmud_flow_abandon(engine, flow);
        return;
    }
    /* What the connection carries is not sent again, and would not be echoed. The question is not
     * repeated before the next probe, so it goes before the pings, which may fill the send queue.
     */
    if (0 != flow->sent.trusted || NULL != rdmud_connection_for_packets(flow)) {
        (void) rdmud_ack_ask(engine, flow, NULL, now);
    }
    rdmud_failover_search(engine, flow, now);
    rdmud_recovery_probe(engine, flow, now);
}

static RDMUD_OUT_OF_LINE void act_on_times(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           rdmud_time_t now)
{
    if (flow->ack.due_at <= now) {
        rdmud_ack_expire(engine, flow, now);
    }
    if (flow->watch.due_at <= now && !rdmud_watch_expire(engine, flow, now)) {
        (void) rdmud_connection_step(engine, flow->connection, RDMUD_ON_FAILED, now);
    }
    rdmud_pacing_expire(engine, flow, now);
    if (flow->recovery.loss_at <= now) {
        rdmud_recovery_find_losses(engine, flow, now);
    }
    if (flow->recovery.probe_at <= now) {
        on_probe_timeout(engine, flow, now);
    }
    if (0 != flow->rma.segment_count && RDMUD_NEVER == flow->recovery.probe_at) {
        rdmud_segments_keep_watch(engine, flow, now);
    }
    if (RDMUD_UNLIKELY(flow->peer->is_away)) {
        rdmud_failover_review(engine, flow->peer, now);
    }
    rdmud_shards_tidy(engine, flow);
    if (!rdmud_watch_is_running(flow)) {
        rdmud_fast_free_spare(engine, flow);
    }
    if (is_idle(flow)) {
        rdmud_flow_destroy(engine, flow);
    } else {
        rdmud_timers_move(&engine->timers, &flow->timer, rdmud_flow_next_due(flow));
    }
}

void rdmud_flow_expire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_ack_allow_for_delivery(engine, flow, now);
    rdmud_segments_offer_room(engine, flow); /* the wait for a connection may be over */
    if (!rdmud_flow_put_off(engine, flow, now)) {
        act_on_times(engine, flow, now);
    }
}

void rdmud_flow_serve(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    if (rdmud_flow_has_operations(flow) && !rdmud_origin_advance(engine, flow, now)) {
        rdmud_flow_stall(engine, flow, now);
    }
    if (rdmud_heat_needs_review(engine, flow->peer)) {
        rdmud_promotion_review(engine, flow, now);
    }
    /* Data carries the ack, unless there are gaps to report; then the ack goes first. */
    if (rdmud_flow_has_unsent(flow) && NULL == flow->out_of_order) {
        rdmud_transmit(engine, flow, now);
    }
    if (flow->ack.is_urgent && !rdmud_ack_send(engine, flow, now)) {
        rdmud_flow_stall(engine, flow, now);
    }
    if (rdmud_flow_has_unsent(flow) && NULL != flow->out_of_order) {
        rdmud_transmit(engine, flow, now);
    }
    if (is_idle(flow)) {
        rdmud_flow_wake_by(engine, flow, now + engine->config.min_timeout);
    }
}
