/* Closing an engine: it drains what it has sent, and then tells its peers that it is gone. */
#include "core/rc/lifecycle.h"
#include "core/receive/ack.h"
#include "core/rma/segment.h"
#include "core/send/recovery.h"

enum {
    FIN_COPIES = 3,          /* a peer that gets none must wait out its finalize timeout */
    PATIENT_FIN_COPIES = 12, /* a patient peer would wait far longer, and then warn */
};

void rdmud_engine_be_patient(rdmud_engine_t *engine)
{
    engine->is_patient = true;
}

void rdmud_engine_begin_close(rdmud_engine_t *engine, rdmud_time_t now)
{
    engine->closing = true;
    rdmud_connections_retire_all(engine, now);
    for (const rdmud_peer_t *peer = rdmud_peer_table_next(&engine->peers, NULL); NULL != peer;
         peer = rdmud_peer_table_next(&engine->peers, peer)) {
        rdmud_flow_t *flow = peer->flow;
        if (NULL != flow && RDMUD_NEVER != flow->ack.due_at) {
            rdmud_ack_soon(engine, flow);
        }
        if (NULL != flow && RDMUD_NEVER != flow->recovery.probe_at) {
            rdmud_recovery_forget_silence(engine, flow, now);
        }
    }
}

/* A link takes no packet for a peer that is known only from its packets until it has found the
 * route back. It would not take a FIN either, so a closing engine waits for such an ack to
 * leave. The wait ends once no link has taken anything for `finalize_timeout`. */
static bool has_stalled_ack(const rdmud_engine_t *engine)
{
    const rdmud_flow_t *flow = engine->stalled.head;
    while (NULL != flow && !flow->ack.is_urgent) {
        flow = flow->next;
    }
    return NULL != flow && engine->retry_at - engine->stuck_since < engine->config.finalize_timeout;
}

static bool has_link_transfers(const rdmud_engine_t *engine)
{
    for (uint32_t i = 0; i < engine->timers.count; i++) {
        if (rdmud_segments_await_link(rdmud_flow_at(engine, i))) {
            return true;
        }
    }
    return false;
}

bool rdmud_engine_drained(const rdmud_engine_t *engine)
{
    /* A flow that is ready may hold a put that was waiting for a connection. */
    return 0 == engine->unfinished_sends && NULL == engine->ready.head
           && !rdmud_connections_are_busy(engine) && !has_stalled_ack(engine)
           && !has_link_transfers(engine);
}

void rdmud_engine_leave(rdmud_engine_t *engine, rdmud_time_t now)
{
    /* A peer that is still waiting for an ack will have probed within this time. A peer that has
     * only received from us may be about to offer a connection, and would then wait for the ack
     * of its offer. */
    rdmud_time_t lately = 8 * engine->config.max_timeout;
    for (int copy = 0; copy < (engine->is_patient ? PATIENT_FIN_COPIES : FIN_COPIES); copy++) {
        for (const rdmud_peer_t *peer = rdmud_peer_table_next(&engine->peers, NULL); NULL != peer;
             peer = rdmud_peer_table_next(&engine->peers, peer)) {
            if (!rdmud_is_same_job(peer->name, engine->config.name)
                || (0 != peer->data_at && now - peer->data_at <= lately)
                || (NULL != peer->flow && NULL != peer->flow->connection)) {
                if (0 == peer->rail->link->send_room) {
                    (void) rdmud_engine_poll(engine, true, now);
                }
                rdmud_ack_send_fin(engine, peer);
            }
        }
    }
}
