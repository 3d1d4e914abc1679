#include "core/rc/heat.h"

#include "core/rc/connection.h"
#include "core/send/send_queue.h"

enum {
    STEPS_PER_HALF_LIFE = 4,
    LOSS_PENALTY = 64, /* heat taken off for each loss, so that above 1.6% of loss none builds up */
    /* What a connection saves a large transfer is copying, which does not shrink as the MTU grows.
     * So an announced length counts in packets of at most this many bytes. */
    PROMISED_PACKET = 1024,
};
#define LONGEST_ACTIVE_GAP (10 * RDMUD_MILLISECOND) /* a longer pause counts as this much */
#define TELLING_PERIOD RDMUD_MILLISECOND

uint32_t rdmud_heat_of(const rdmud_engine_t *engine, rdmud_peer_t *peer)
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
    peer->is_lossy &= peer->heat < engine->config.rc_threshold;
    return peer->heat;
}

uint64_t rdmud_heat_promised(const rdmud_peer_t *peer, uint64_t length)
{
    return peer->is_lossy ? 0 : length / RDMUD_MIN(peer->mtu, PROMISED_PACKET);
}

uint32_t rdmud_heat_count_bytes(rdmud_engine_t *engine, rdmud_flow_t *flow, uint64_t length)
{
    uint32_t packets = (uint32_t) RDMUD_MIN(1 + length / flow->peer->mtu, RDMUD_MAX_HEAT);
    rdmud_heat_count(engine, flow, packets);
    return packets;
}

void rdmud_heat_tell(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t packets, rdmud_time_t now)
{
    rdmud_connection_t *connection = flow->connection;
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

void rdmud_heat_count_loss(const rdmud_flow_t *flow, uint32_t packets)
{
    if (NULL == flow->connection) {
        rdmud_peer_t *peer = flow->peer;
        peer->heat -= RDMUD_MIN(peer->heat, packets * LOSS_PENALTY);
        peer->is_lossy |= 0 == peer->heat;
    }
}

void rdmud_heat_advance_clock(rdmud_engine_t *engine, rdmud_time_t now)
{
    engine->active_time += RDMUD_MIN(now - engine->reviewed_at, LONGEST_ACTIVE_GAP);
    engine->reviewed_at = now;
}
