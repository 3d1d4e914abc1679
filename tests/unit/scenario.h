/* What the tests that run in the simulator have in common. */
#ifndef TESTS_SCENARIO_H
#define TESTS_SCENARIO_H

#include <inttypes.h>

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
