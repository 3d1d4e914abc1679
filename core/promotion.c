#include "core/promotion.h"

#include "core/connection.h"
#include "core/send.h"

#include <string.h>

enum {
    STEPS_PER_HALF_LIFE = 4,
    EVICTION_RATIO = 4,
    LOSS_PENALTY = 64, /* packets of heat: above 1.6% of loss a peer never warms up */
    MAX_HOLD_OFF_DOUBLINGS = 10,
};
#define LONGEST_ACTIVE_GAP (10 * RDMUD_MILLISECOND) /* a longer one counts as this much */
#define FIRST_HOLD_OFF (100 * RDMUD_MILLISECOND)
#define RECHECK_AFTER (20 * RDMUD_MILLISECOND)    /* when no place was free */
#define RETIREMENT_TIME (250 * RDMUD_MILLISECOND) /* that a place is counted on to come free */
#define TELLING_PERIOD RDMUD_MILLISECOND

static uint32_t heat_of(const rdmud_engine_t *engine, rdmud_peer_t *peer)
{
    static const uint64_t fractions[STEPS_PER_HALF_LIFE] = {256, 215, 181, 152};
    uint32_t step =
        (uint32_t) (engine->active_time * STEPS_PER_HALF_LIFE / engine->config.rc_half_life);
    uint32_t steps = step - peer->heat_step;
    uint64_t heat = peer->heat * fractions[steps % STEPS_PER_HALF_LIFE] / 256;
    heat >>= RDMUD_MIN(steps / STEPS_PER_HALF_LIFE, 32);
    peer->heat = (uint32_t) RDMUD_MIN(heat + peer->traffic, RDMUD_MAX_HEAT);
    peer->heat_step = step;
    peer->traffic = 0;
    return peer->heat;
}

/* Retires the coldest connection, if the challenger is far hotter and none is on its way out. */
static void make_room(rdmud_engine_t *engine, rdmud_peer_t *challenger, rdmud_time_t now)
{
    rdmud_connection_t *coldest = NULL;
    uint64_t least = UINT32_MAX;
    for (rdmud_connection_t *connection = engine->connections.head; NULL != connection;
         connection = connection->next) {
        if (!connection->has_end) {
            continue;
        }
        if (connection->state > RDMUD_STATE_OPEN) {
            if (now - connection->changed_at < RETIREMENT_TIME) {
                return;
            }
        } else if (heat_of(engine, connection->flow->peer) < least) {
            least = connection->flow->peer->heat;
            coldest = connection;
        }
    }
    if (NULL != coldest
        && heat_of(engine, challenger) >= EVICTION_RATIO * least + engine->config.rc_threshold) {
        (void) rdmud_connection_step(engine, coldest, RDMUD_ON_RETIRE, now);
    }
}

bool rdmud_promotion_admits(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    if (NULL == peer->rail->connected || peer->is_narrowed || engine->closing
        || peer->main->name == engine->config.name) {
        return false;
    }
    if (engine->connection_ends >= engine->config.rc_max) {
        make_room(engine, peer, now);
    }
    return engine->connection_ends < engine->config.rc_max;
}

void rdmud_promotion_review(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    engine->active_time += RDMUD_MIN(now - engine->reviewed_at, LONGEST_ACTIVE_GAP);
    engine->reviewed_at = now;
    if (heat_of(engine, peer) < engine->config.rc_threshold || NULL != flow->connection
        || now < peer->rc_after) {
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

void rdmud_promotion_count_transfer(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t length,
                                    rdmud_time_t now)
{
    rdmud_connection_t *connection = flow->connection;
    uint32_t packets = 1 + length / flow->peer->mtu;
    rdmud_promotion_count(engine, flow, packets);
    connection->untold_packets += packets;
    if (connection->untold_packets < engine->review_traffic
        || now - connection->told_at < TELLING_PERIOD) {
        return;
    }
    uint8_t *bytes =
        rdmud_send_reserve_control(engine, flow, RDMUD_CONTROL_TRAFFIC, sizeof(uint32_t));
    if (NULL != bytes) {
        memcpy(bytes, &connection->untold_packets, sizeof(uint32_t));
        connection->untold_packets = 0;
        connection->told_at = now;
    }
}

void rdmud_promotion_count_loss(const rdmud_flow_t *flow, uint32_t packets)
{
    if (NULL == flow->connection) {
        rdmud_peer_t *peer = flow->peer;
        peer->heat -= RDMUD_MIN(peer->heat, packets * LOSS_PENALTY);
    }
}
