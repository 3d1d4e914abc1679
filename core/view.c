/* Read-only summaries of a peer's state, for reports and error messages. */
#include "core/rc/connection.h"
#include "core/send/send_queue.h"
#include "core/send/span.h"

static void add_send(rdmud_peer_view_t *view, const rdmud_send_t *send)
{
    view->waiting_messages += rdmud_send_count_messages(send);
    view->waiting_bytes += send->length;
}

/* Counts each send once. Within a lane, the spans of one send follow each other. */
static void add_flow(rdmud_peer_view_t *view, const rdmud_flow_t *flow)
{
    const rdmud_send_t *latest[RDMUD_LANE_COUNT] = {NULL};
    for (const rdmud_span_t *span = flow->sent.spans; NULL != span; span = span->next) {
        if (!span->send->queued && span->send != latest[span->send->lane]) {
            add_send(view, latest[span->send->lane] = span->send);
        }
    }
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        for (const rdmud_send_t *send = flow->send.queues[lane].head; NULL != send;
             send = send->next) {
            add_send(view, send);
        }
    }
    view->waiting_accesses += flow->rma.segment_count;
}

rdmud_peer_way_t rdmud_peer_way(const rdmud_peer_t *peer)
{
    return (rdmud_peer_way_t){peer->rail->link, peer->path, peer->mtu,
                              NULL != peer->flow && NULL != rdmud_connection_if_open(peer->flow)};
}

rdmud_peer_view_t rdmud_peer_view(const rdmud_engine_t *engine, const rdmud_peer_t *peer)
{
    rdmud_peer_view_t view = {.name = peer->name,
                              .way = rdmud_peer_way(peer),
                              .has_answered = peer->has_answered,
                              .has_carried = 0 != peer->data_at,
                              .has_used_rc = peer->has_used_rc};
    for (int index = 0; index < RDMUD_MAX_PATHS; index++) {
        const rdmud_peer_t *subflow = rdmud_peer_subflow(&engine->peers, peer, index);
        if (NULL == subflow) {
            continue;
        }
        view.rails += 0 == index || (0 != subflow->data_at && peer->rail != subflow->rail) ? 1 : 0;
        if (NULL != subflow->flow) {
            add_flow(&view, subflow->flow);
        }
    }
    return view;
}

const rdmud_peer_t *rdmud_engine_next_peer(const rdmud_engine_t *engine, const rdmud_peer_t *peer)
{
    do {
        peer = rdmud_peer_table_next(&engine->peers, peer);
    } while (NULL != peer && peer != peer->main);
    return peer;
}
