/* What a message costs in packets, and who waits for whom. */
#include "tests/unit/scenario.h"

static void ping_pong__one_packet_per_message(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_trap_t pings = {.from = 0, .kinds = SIM_DATA};
    sim_set_trap(world, &pings);
    uint64_t carried = world->network.carried;
    uint64_t acks = COUNTER(world, 0, acks) + COUNTER(world, 1, acks);
    uint64_t posts = world->nodes[0]->link.base.posts;

    sim_start_ping_pong(sim_flow(world, 0, 1), 8, 1000);
    assert_in_range(sim_deliver_all(world, SECOND), 0, 1000 * ROUND_TRIP);
    assert_int_equal(2000, world->network.carried - carried);
    assert_int_equal(1000, world->nodes[0]->link.base.posts - posts);
    assert_int_equal(acks, COUNTER(world, 0, acks) + COUNTER(world, 1, acks));
    assert_in_range(pings.longest, 8, 60 - 14); /* room for ob1's match header */
    sim_traffic_finish(world, SECOND);
}

static void send__first_two_leave_at_once(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    const sim_link_t *link = &flow->from->link;
    for (int burst = 0; burst < 3; burst++) {
        uint64_t taken = link->taken;
        for (uint64_t count = 1; count <= 5; count++) {
            sim_send(flow, SIM_COPIED, 8);
            assert_int_equal(RDMUD_MIN(count, 2), link->taken - taken);
        }
        assert_in_range(sim_deliver(flow, SECOND), 0, ONE_WAY);
        assert_int_equal(3, link->taken - taken);
    }
    sim_traffic_finish(world, SECOND);
}

static void send__between_computations_leaves_at_once(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_node_set_activity(flow->from, SIM_STALLED);
    for (int i = 0; i < 10; i++) {
        sim_send(flow, SIM_COPIED, 8);
        assert_in_range(sim_deliver(flow, SECOND), 0, ONE_WAY);
        sim_world_run(world, MS);
    }
    sim_node_set_activity(flow->from, SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

static void send__burst_shares_packets_and_posts(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    const sim_link_t *link = &flow->from->link;
    uint64_t taken = link->taken;
    uint64_t posts = link->base.posts;
    for (int i = 0; i < 3000; i++) {
        sim_send(flow, SIM_COPIED, 8);
    }
    assert_in_range(link->taken - taken, 3, 28); /* full packets did not wait for the flush */

    /* Only the progress thread is there to flush the rest. */
    sim_node_set_activity(flow->from, SIM_COMPUTING);
    sim_deliver(flow, MS);
    assert_in_range(link->taken - taken, 25, 28);
    assert_in_range(link->base.posts - posts, 3, 6);
    sim_node_set_activity(flow->from, SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

static void send__without_packing_holds_nothing_back(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.pack_bursts = false;
    sim_world_t *world = acquainted_pair(&config);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_node_set_activity(flow->from, SIM_STALLED);
    for (int i = 0; i < 20; i++) {
        sim_send(flow, SIM_COPIED, 8);
    }
    assert_in_range(sim_deliver(flow, SECOND), 0, ONE_WAY);
    sim_node_set_activity(flow->from, SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

static void send_commit__reports_a_closed_window(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.window = 4;
    config.engine.pack_bursts = 0 == sim_seed() % 2;
    sim_world_t *world = acquainted_pair(&config);
    rdmud_engine_t *engine = world->nodes[0]->engine;
    rdmud_peer_t *peer = sim_flow(world, 0, 1)->peer;
    int packets = 0;
    do {
        assert_non_null(rdmud_send_reserve(engine, peer, 0, 1000, world->clock.now));
        packets++;
    } while (rdmud_send_commit(engine, peer, world->clock.now) && packets < 1000);
    assert_in_range(packets, 5, 40);
    sim_traffic_destroy(world);
}

static void bulk__travels_in_trains_with_few_acks(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_start_stream(flow, bulk_stream(8, 1 << 20));
    sim_deliver(flow, SECOND);
    uint64_t packets = COUNTER(world, 0, sent_packets);
    sim_report("%" PRIu64 " packets, %" PRIu64 " posts, %" PRIu64 " acks", packets,
               flow->from->link.base.posts, COUNTER(world, 1, acks));
    assert_in_range(COUNTER(world, 1, acks), 1, packets / 8);
    assert_int_equal(0, COUNTER(world, 0, retransmits));
    sim_traffic_finish(world, SECOND);
}

static void lanes__small_messages_overtake_bulk(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    const sim_lane_t *ordered = &flow->lanes[RDMUD_LANE_ORDERED];
    sim_start_stream(flow, bulk_stream(64, 1 << 20));
    uint64_t count = 0;
    for (; !sim_flow_delivered(flow); count++) {
        sim_send(flow, SIM_COPIED, 8);
        sim_world_run(world, 500 * US);
        SIM_CHECK(count < 1000, "64 MiB took over 500 ms");
    }
    sim_report("8 bytes during 64 MiB: at worst %" PRIu64 " us", ordered->worst_latency / US);

    /* They wait for what the link has already taken, and for nothing else. */
    const sim_link_config_t *link = &flow->from->config.link;
    rdmud_time_t queue = sim_wire_time((uint64_t) link->send_depth * link->mtu, link->gigabits);
    assert_in_range(count, 100, 130);
    assert_in_range(ordered->worst_latency, 0, queue + 2 * ROUND_TRIP);
    sim_traffic_finish(world, SECOND);
}

static void lanes__small_message_passes_a_window_full_of_bulk(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.batch = 1;
    sim_world_t *world = acquainted_pair(&config);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_send(flow, SIM_BULK, 1 << 20);
    uint64_t taken = flow->from->link.taken;
    sim_send(flow, SIM_COPIED, 8);
    assert_int_equal(taken + 1, flow->from->link.taken);
    sim_traffic_finish(world, SECOND);
}

static void lanes__bulk_is_not_starved(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.window = 32;
    sim_world_t *world = acquainted_pair(&config);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_start_stream(flow, (sim_stream_t){.count = 100, .min_length = 100000, .share = {0, 1}});
    sim_world_run(world, 100 * US);
    sim_send(flow, SIM_BULK, 10 * FRAGMENT);
    sim_world_run(world, 3 * MS);
    assert_int_equal(1, flow->lanes[RDMUD_LANE_BULK].delivered);
    assert_false(sim_flow_delivered(flow));
    sim_traffic_finish(world, SECOND);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(ping_pong__one_packet_per_message, 2),
        SIM_TEST(send__first_two_leave_at_once, 2),
        SIM_TEST(send__between_computations_leaves_at_once, 1),
        SIM_TEST(send__burst_shares_packets_and_posts, 2),
        SIM_TEST(send__without_packing_holds_nothing_back, 1),
        SIM_TEST(send_commit__reports_a_closed_window, 2),
        SIM_TEST(bulk__travels_in_trains_with_few_acks, 1),
        SIM_TEST(lanes__small_messages_overtake_bulk, 1),
        SIM_TEST(lanes__small_message_passes_a_window_full_of_bulk, 2),
        SIM_TEST(lanes__bulk_is_not_starved, 1),
    };
    return sim_run_tests("packing", tests, SIM_COUNT(tests));
}
