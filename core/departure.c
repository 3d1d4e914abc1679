#include "core/departure.h"

#include "core/control.h"
#include "core/rc/promotion.h"
#include "core/receive/inbox.h"
#include "core/receive/reassembly.h"
#include "core/rma/segment.h"
#include "core/service.h"

static void give_up_on(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    rdmud_control_run(engine, now); /* its last replies may still be waiting */
    rdmud_promotion_rule_out(peer);
    if (NULL != peer->flow) {
        rdmud_flow_abandon(engine, peer->flow);
        rdmud_reassembly_cut(engine, peer->flow);
        rdmud_flow_wake_by(engine, peer->flow, now);
    }
}

void rdmud_departure_take_fin(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    give_up_on(engine, peer, now);
    if (peer == peer->main && !peer->has_left
        && !rdmud_is_same_job(peer->name, engine->config.name)) {
        peer->has_left = rdmud_inbox_add_notice(engine, peer, RDMUD_EVENT_LEFT);
    }
}

void rdmud_engine_abandon(rdmud_engine_t *engine, rdmud_name_t name, rdmud_time_t now)
{
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, name);
    if (NULL == peer) {
        return;
    }
    const uint64_t abandoned_before = engine->counters.abandoned_messages;
    peer->has_left = true;
    for (int index = 0; index < RDMUD_MAX_PATHS; index++) {
        rdmud_peer_t *subflow = rdmud_peer_subflow(&engine->peers, peer, index);
        if (NULL != subflow) {
            give_up_on(engine, subflow, now);
        }
    }
    engine->counters.abandoned_messages = abandoned_before;
}

bool rdmud_engine_has_link_transfers(const rdmud_engine_t *engine, rdmud_name_t name)
{
    const rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, name);
    for (int index = 0; NULL != peer && index < RDMUD_MAX_PATHS; index++) {
        const rdmud_peer_t *subflow = rdmud_peer_subflow(&engine->peers, peer, index);
        if (NULL != subflow && NULL != subflow->flow && rdmud_segments_are_on_link(subflow->flow)) {
            return true;
        }
    }
    return false;
}

static bool holds_buffer_of(const rdmud_buffer_queue_t *queue, const rdmud_peer_t *peer)
{
    const rdmud_buffer_t *buffer = queue->head;
    while (NULL != buffer && peer != buffer->peer->main) {
        buffer = buffer->next;
    }
    return NULL != buffer;
}

/* A message that has only partly arrived does not count, since the rest will never come. */
static bool is_busy(const rdmud_flow_t *flow)
{
    return NULL != flow
           && (flow->is_listed || flow->incast.awaits_grant || NULL != flow->sent.spans
               || rdmud_flow_has_unsent(flow) || NULL != flow->connection
               || 0 != flow->rma.segment_count || rdmud_flow_has_operations(flow));
}

bool rdmud_engine_may_remove(const rdmud_engine_t *engine, rdmud_name_t name)
{
    const rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, name);
    if (NULL == peer) {
        return true;
    }
    for (int index = 0; index < RDMUD_MAX_PATHS; index++) {
        const rdmud_peer_t *subflow = rdmud_peer_subflow(&engine->peers, peer, index);
        if (NULL != subflow && is_busy(subflow->flow)) {
            return false;
        }
    }
    return NULL == engine->finished_sends.head && NULL == engine->finished_rmas.head
           && (NULL == engine->fast_message || peer != engine->fast_sender)
           && !holds_buffer_of(&engine->control, peer) && !holds_buffer_of(&engine->shelf, peer)
           && !holds_buffer_of(&engine->fresh, peer);
}

void rdmud_engine_remove(rdmud_engine_t *engine, rdmud_name_t name)
{
    const rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, name);
    /* The peer itself is subflow 0, and so goes last. */
    for (int index = RDMUD_MAX_PATHS - 1; NULL != peer && index >= 0; index--) {
        rdmud_peer_t *subflow = rdmud_peer_subflow(&engine->peers, peer, index);
        if (NULL == subflow) {
            continue;
        }
        if (NULL != subflow->flow) {
            rdmud_flow_destroy(engine, subflow->flow);
        }
        rdmud_peer_table_remove(&engine->peers, subflow);
    }
}

void rdmud_engine_prune_routes(rdmud_engine_t *engine)
{
    for (const rdmud_peer_t *peer = rdmud_peer_table_next(&engine->peers, NULL); NULL != peer;
         peer = rdmud_peer_table_next(&engine->peers, peer)) {
        rdmud_link_t *link = peer->rail->link;
        if (NULL != link->ops->keep) {
            link->ops->keep(link, &peer->route);
        }
    }
    for (int i = 0; i < engine->rail_count; i++) {
        rdmud_link_t *link = engine->rails[i].link;
        if (NULL != link->ops->prune) {
            link->ops->prune(link);
        }
    }
}
