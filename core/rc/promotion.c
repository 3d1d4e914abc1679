#include "core/rc/promotion.h"

#include "core/rc/heat.h"
#include "core/rc/lifecycle.h"

enum {
    EVICTION_RATIO = 4,
    MAX_HOLD_OFF_DOUBLINGS = 10,
};
#define FIRST_HOLD_OFF (100 * RDMUD_MILLISECOND)
#define RECHECK_AFTER (20 * RDMUD_MILLISECOND)    /* after a peer could not be given a connection */
#define RETIREMENT_TIME (250 * RDMUD_MILLISECOND) /* a closing QP is expected to take this long */

/* Retires the coldest connection, if the challenger is far hotter and none is on its way out. */
static void make_room(rdmud_engine_t *engine, rdmud_peer_t *challenger, rdmud_time_t now)
{
    rdmud_connection_t *coldest = NULL;
    uint64_t least = UINT32_MAX;
    for (rdmud_connection_t *connection = engine->connections.head; NULL != connection;
         connection = connection->next) {
        if (!connection->has_qp) {
            continue;
        }
        if (connection->state > RDMUD_STATE_OPEN) {
            if (now - connection->changed_at < RETIREMENT_TIME) {
                return;
            }
        } else if (rdmud_heat_of(engine, connection->flow->peer) < least) {
            least = connection->flow->peer->heat;
            coldest = connection;
        }
    }
    if (NULL != coldest
        && rdmud_heat_of(engine, challenger)
               >= EVICTION_RATIO * least + engine->config.rc_threshold) {
        (void) rdmud_connection_step(engine, coldest, RDMUD_ON_RETIRE, now);
    }
}

bool rdmud_promotion_admits(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    if (NULL == peer->rail->connected || peer->is_narrowed || engine->closing
        || peer->main->name == engine->config.name) {
        return false;
    }
    if (engine->qp_count >= engine->config.rc_max) {
        make_room(engine, peer, now);
    }
    return engine->qp_count < engine->config.rc_max;
}

void rdmud_promotion_consider(rdmud_engine_t *engine, rdmud_flow_t *flow, uint64_t length,
                              rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_heat_advance_clock(engine, now);
    uint64_t heat = rdmud_heat_of(engine, peer);
    if (NULL != flow->connection || now < peer->rc_after
        || heat + rdmud_heat_promised(peer, length) < engine->config.rc_threshold) {
        return;
    }
    if (rdmud_promotion_admits(engine, peer, now)) {
        rdmud_connection_offer(engine, flow, now);
    } else {
        peer->rc_after = now + RECHECK_AFTER;
    }
}

void rdmud_promotion_hold_off(rdmud_peer_t *peer, rdmud_time_t now)
{
    peer->rc_after = now + (FIRST_HOLD_OFF << peer->rc_failures);
    peer->rc_failures = (uint8_t) RDMUD_MIN(peer->rc_failures + 1, MAX_HOLD_OFF_DOUBLINGS);
}
