/* Waits for the traffic to end, and checks that it left the nodes idle. */
#include "tests/sim/traffic.h"

#include <inttypes.h>

#include "core/rc/connection.h"
#include "tests/sim/access.h"
#include "tests/sim/check.h"
#include "tests/sim/user.h"

bool sim_flow_delivered(const sim_flow_t *flow)
{
    return 0 == flow->stream.count && 0 == flow->replies && 0 == flow->owed
           && flow->lanes[RDMUD_LANE_ORDERED].sent == flow->lanes[RDMUD_LANE_ORDERED].delivered
           && flow->lanes[RDMUD_LANE_BULK].sent == flow->lanes[RDMUD_LANE_BULK].delivered;
}

static void await_flow(sim_flow_t *flow, bool with_postings, rdmud_time_t limit)
{
    sim_world_t *world = flow->from->world;
    const sim_lane_t *lanes = flow->lanes;
    while (!sim_flow_delivered(flow)
           || (with_postings && 0 != flow->posted && SIM_GONE != flow->from->activity)) {
        SIM_CHECK(sim_world_step(world, limit),
                  "%u to %u is %s: delivered %" PRIu64 "/%" PRIu64 " ordered and %" PRIu64
                  "/%" PRIu64 " bulk, with %u posted and %" PRIu64 " unsent",
                  flow->from->rank, flow->to->rank, 0 == world->clock.count ? "stuck" : "too slow",
                  lanes[0].delivered, lanes[0].sent, lanes[1].delivered, lanes[1].sent,
                  flow->posted, flow->stream.count);
    }
}

rdmud_time_t sim_deliver(sim_flow_t *flow, rdmud_time_t patience)
{
    rdmud_time_t start = flow->from->world->clock.now;
    await_flow(flow, false, start + patience);
    return flow->from->world->clock.now - start;
}

rdmud_time_t sim_deliver_all(sim_world_t *world, rdmud_time_t patience)
{
    rdmud_time_t start = world->clock.now;
    /* Twice, because a later flow's last message may draw a reply on an earlier one. */
    for (uint32_t i = 0; i < 2 * world->node_count; i++) {
        sim_user_t *user = user_of(world->nodes[i % world->node_count]);
        for (uint32_t rank = 0; rank < user->flow_slots; rank++) {
            if (NULL != user->flows[rank]) {
                await_flow(user->flows[rank], true, start + patience);
            }
        }
    }
    return world->clock.now - start;
}

static void check_idle_node(sim_node_t *node)
{
    const rdmud_counters_t *counters = sim_node_counters(node);
    const rdmud_counters_t *expected = &user_of(node)->expected;
    assert_int_equal(expected->sent_messages, counters->sent_messages);
    assert_int_equal(expected->received_messages, counters->received_messages);
    if (NULL == node->world->accessor) {
        assert_int_equal(expected->sent_bytes, counters->sent_bytes);
        assert_int_equal(expected->received_bytes, counters->received_bytes);
    }
    assert_int_equal(node->forged_malformed, counters->malformed_packets);
    assert_int_equal(node->forged_stray, counters->stray_packets);
    assert_int_equal(0, SIM_SUM(node, links, on_loan) + SIM_SUM(node, rcs, on_loan));
    if (SIM_GONE == node->activity) {
        return;
    }
    assert_true(rdmud_engine_drained(node->engine));
    assert_int_equal(0, node->engine->copied_bytes);
    assert_int_equal(0, node->engine->reorder_bytes);
    assert_int_equal(0, node->engine->unread_bytes);
    assert_int_equal(0, node->engine->incast.bytes + node->engine->incast.small_bytes);
    assert_int_equal(SIM_SUM(node, rcs, open_qps),
                     node->engine->timers.count); /* one for each flow */
    for (const rdmud_connection_t *connection = node->engine->connections.head; NULL != connection;
         connection = connection->next) {
        assert_int_equal(RDMUD_STATE_OPEN, connection->state);
    }
}

void sim_traffic_rest(sim_world_t *world, rdmud_time_t patience)
{
    sim_deliver_all(world, patience);
    sim_await_accesses(world, patience);
    sim_world_settle(world, patience);
    sim_check_windows(world);
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        check_idle_node(world->nodes[rank]);
    }
}

void sim_traffic_finish(sim_world_t *world, rdmud_time_t patience)
{
    sim_traffic_rest(world, patience);
    sim_traffic_destroy(world);
}
