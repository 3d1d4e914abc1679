/* What a transfer needs before its memory is pinned: a connection if it is worth one, and the
 * choice of the ports to pin on. */
#include "core/path/subflow.h"
#include "core/rc/connection.h"
#include "core/rc/heat.h"
#include "core/rc/promotion.h"

static bool will_be_connected(const rdmud_peer_t *peer)
{
    const rdmud_flow_t *flow = NULL == peer ? NULL : peer->flow;
    return NULL != flow && NULL != flow->connection && flow->connection->state <= RDMUD_STATE_OPEN;
}

rdmud_pin_advice_t rdmud_rma_announce(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                      const rdmud_region_t *region, rdmud_time_t now)
{
    rdmud_flow_t *flow = NULL == peer->rail->connected ? NULL : rdmud_flow_of(engine, peer, now);
    if (NULL != flow && NULL == flow->connection) {
        rdmud_promotion_consider(engine, flow, region->length, now);
    }
    bool is_gathered =
        0 == (region->access & RDMUD_ACCESS_LOCAL_WRITE) && region->length >= RDMUD_LEAST_GATHER;
    int count = rdmud_is_striped(peer, region->length) ? peer->paths->subflow_count : 1;
    rdmud_pin_advice_t advice = {0};
    for (int i = 0; i < count; i++) {
        const rdmud_peer_t *subflow = 0 == i ? peer : rdmud_peer_subflow(&engine->peers, peer, i);
        const rdmud_rail_t *rail =
            0 == i ? peer->rail : &engine->rails[peer->paths->entries[i].rail];
        /* A further rail asks for its connection only once it is given part of the transfer. */
        if (NULL != rail->link->rdma
            || (NULL != rail->connected
                && (will_be_connected(peer) || will_be_connected(subflow)))) {
            advice.for_rdma |= 1U << rail->port;
        } else if (is_gathered && NULL != rail->link->ops->pin) {
            advice.for_gather |= 1U << rail->port;
        }
        if (0 != (region->access & RDMUD_ACCESS_REMOTE_READ) && will_be_connected(subflow)) {
            (void) rdmud_heat_count_bytes(engine, subflow->flow, region->length / (unsigned) count);
        }
    }
    return advice;
}
