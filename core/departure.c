#include "core/departure.h"

#include "core/control.h"
#include "core/origin.h"

static void give_up_on(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    rdmud_control_run(engine, now); /* its last replies may still be waiting */
    peer->rc_after = RDMUD_NEVER;
    if (NULL != peer->flow) {
        rdmud_flow_abandon(engine, peer->flow);
        rdmud_flow_wake_by(engine, peer->flow, now);
    }
}

void rdmud_departure_take_farewell(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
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
        rdmud_peer_t *strand = rdmud_peer_strand(&engine->peers, peer, index);
        if (NULL != strand) {
            give_up_on(engine, strand, now);
        }
    }
    engine->counters.abandoned_messages = abandoned_before;
}

static bool holds_parcel_of(const rdmud_parcel_queue_t *queue, const rdmud_peer_t *peer)
{
    const rdmud_parcel_t *parcel = queue->head;
    while (NULL != parcel && peer != parcel->peer->main) {
        parcel = parcel->next;
    }
    return NULL != parcel;
}

/* What has only partly arrived does not count, since the rest will never come. */
static bool is_busy(const rdmud_flow_t *flow)
{
    return NULL != flow
           && (flow->is_listed || flow->is_in_line || NULL != flow->spans
               || rdmud_flow_has_unsent(flow) || NULL != flow->connection
               || 0 != flow->segment_count || rdmud_origin_has_waiting(flow));
}

bool rdmud_engine_may_remove(const rdmud_engine_t *engine, rdmud_name_t name)
{
    const rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, name);
    if (NULL == peer) {
        return true;
    }
    for (int index = 0; index < RDMUD_MAX_PATHS; index++) {
        const rdmud_peer_t *strand = rdmud_peer_strand(&engine->peers, peer, index);
        if (NULL != strand && is_busy(strand->flow)) {
            return false;
        }
    }
    return NULL == engine->sent.head && NULL == engine->finished.head
           && (NULL == engine->lone || peer != engine->lone_sender)
           && !holds_parcel_of(&engine->control, peer) && !holds_parcel_of(&engine->shelf, peer)
           && !holds_parcel_of(&engine->fresh, peer);
}

void rdmud_engine_remove(rdmud_engine_t *engine, rdmud_name_t name)
{
    const rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, name);
    /* The peer itself is strand 0, and so goes last. */
    for (int index = RDMUD_MAX_PATHS - 1; NULL != peer && index >= 0; index--) {
        rdmud_peer_t *strand = rdmud_peer_strand(&engine->peers, peer, index);
        if (NULL == strand) {
            continue;
        }
        if (NULL != strand->flow) {
            rdmud_flow_destroy(engine, strand->flow);
        }
        rdmud_peer_table_remove(&engine->peers, strand);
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
