/* What the tests that run in the simulator have in common. */
#ifndef TESTS_SCENARIO_H
#define TESTS_SCENARIO_H

#include <inttypes.h>

#include "core/rc/lifecycle.h"
#include "tests/sim/access.h"
#include "tests/sim/check.h"
#include "tests/sim/heap.h"
#include "tests/sim/traffic.h"
#include "tests/sim/trap.h"

#define US RDMUD_MICROSECOND
#define MS RDMUD_MILLISECOND
#define SECOND RDMUD_SECOND
#define PATIENCE (600 * SECOND)

/* Of default nodes on the default network. */
#define ONE_WAY (13 * US) /* from a send to its delivery, at most */
#define ROUND_TRIP (2 * ONE_WAY)
enum {
    FRAGMENT = 1472 - RDMUD_FRAGMENT_OVERHEAD, /* message bytes in a full packet */
};

#define COUNTER(world, rank, name) (sim_node_counters((world)->nodes[rank])->name)

/* Leaves the two ranks idle, each knowing the other and the round trip. */
static inline void acquaint(sim_world_t *world, uint32_t a, uint32_t b)
{
    sim_start_ping_pong(sim_flow(world, a, b), 8, 20);
    sim_deliver_all(world, SECOND);
    sim_world_settle(world, SECOND);
}

/* NULL gives default nodes. */
static inline sim_world_t *acquainted_pair(const sim_node_config_t *config)
{
    sim_world_t *world = sim_traffic_create(2, config);
    acquaint(world, 0, 1);
    return world;
}

/* Leaves the flow idle, after so many won bets that its sender holds the next burst back. */
static inline void earn_packing(sim_flow_t *flow)
{
    for (int burst = 0; burst < 13; burst++) {
        for (int i = 0; i < 12; i++) {
            sim_send(flow, SIM_COPIED, 8);
        }
        sim_world_settle(flow->from->world, SECOND);
    }
}

static inline sim_node_config_t node_with_connections(uint32_t rc_max)
{
    sim_node_config_t config = sim_default_node();
    config.engine.rc_max = rc_max;
    return config;
}

/* NULL if the first rank has made no attempt with the second, or that has ended. */
static inline rdmud_connection_t *connection_of(const sim_world_t *world, uint32_t from,
                                                uint32_t to)
{
    const rdmud_peer_t *peer = rdmud_peer_table_find(&world->nodes[from]->engine->peers,
                                                     world->nodes[to]->config.engine.name);
    return NULL == peer || NULL == peer->flow ? NULL : peer->flow->connection;
}

static inline rdmud_connection_state_t state_of(const sim_world_t *world, uint32_t from,
                                                uint32_t to)
{
    const rdmud_connection_t *connection = connection_of(world, from, to);
    return NULL == connection ? RDMUD_STATE_NONE : connection->state;
}

static inline bool are_connected(const sim_world_t *world, uint32_t a, uint32_t b)
{
    return RDMUD_STATE_OPEN == state_of(world, a, b) && RDMUD_STATE_OPEN == state_of(world, b, a);
}

/* Leaves the two ranks idle, with a connection that they have earned. */
static inline void earn_connection(sim_world_t *world, uint32_t a, uint32_t b)
{
    sim_start_ping_pong(sim_flow(world, a, b), 8, 200);
    sim_deliver_all(world, SECOND);
    sim_world_settle(world, SECOND);
    assert_true(are_connected(world, a, b));
}

static inline sim_world_t *connected_pair(const sim_node_config_t *config)
{
    sim_node_config_t usual = node_with_connections(1);
    sim_world_t *world = sim_traffic_create(2, NULL == config ? &usual : config);
    earn_connection(world, 0, 1);
    return world;
}

/* A filter: everything but each sender's first packet gets through. */
static inline bool drop_first_packets(void *context, const sim_packet_t *packet)
{
    (void) context;
    rdmud_header_t header;
    memcpy(&header, packet->data, sizeof(header));
    return header.kind < RDMUD_PACKET_ACK && RDMUD_FIRST_SEQ == header.seq;
}

static inline sim_stream_t mixed_stream(uint64_t count)
{
    return (sim_stream_t){.count = count, .max_length = 10000, .share = {2, 1, 1}};
}

static inline sim_stream_t bulk_stream(uint64_t count, uint32_t length)
{
    return (sim_stream_t){.count = count, .min_length = length, .share = {[SIM_BULK] = 1}};
}

static inline uint64_t delivered_bytes(const sim_flow_t *flow)
{
    return flow->lanes[RDMUD_LANE_ORDERED].delivered_bytes
           + flow->lanes[RDMUD_LANE_BULK].delivered_bytes;
}

/* What part of a rate those bytes in that time are. */
static inline uint64_t percent_of_rate(uint64_t bytes, rdmud_time_t time, double gigabits)
{
    return 100 * sim_wire_time(bytes, gigabits) / time;
}

#endif
