/* What a message costs in packets, and who waits for whom. */
#include "core/send/packing.h"
#include "tests/unit/scenario.h"

/* Sends 8-byte messages in a row, and returns how many of them did not leave at once. */
static uint64_t send_burst(sim_flow_t *flow, uint64_t count)
{
    uint64_t held = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t taken = flow->from->link.taken;
        sim_send(flow, SIM_COPIED, 8);
        held += taken == flow->from->link.taken ? 1 : 0;
    }
    return held;
}

static void compute(sim_node_t *node, rdmud_time_t time)
{
    sim_node_set_activity(node, SIM_STALLED);
    sim_world_run(node->world, time);
    sim_node_set_activity(node, SIM_RUNNING);
}

/* Each step is a burst, a computation, and a wait for the acks. Returns the messages held. */
static uint64_t run_steps(sim_flow_t *flow, int steps, uint64_t count, rdmud_time_t computation)
{
    uint64_t held = 0;
    for (int step = 0; step < steps; step++) {
        held += send_burst(flow, count);
        compute(flow->from, computation);
        sim_world_settle(flow->from->world, SECOND);
    }
    return held;
}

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
    earn_packing(flow);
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
    earn_packing(flow);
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
    earn_packing(flow);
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
    assert_int_equal(0, run_steps(flow, 50, 12, 0));
    sim_traffic_finish(world, SECOND);
}

static void packing__never_holds_bursts_before_computing(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    assert_int_equal(0, run_steps(flow, 100, 10, 3 * MS));
    assert_int_equal(0, run_steps(flow, 100, 4, 200 * US));
    assert_int_equal(0, run_steps(flow, 100, 10, 30 * US));
    sim_traffic_finish(world, SECOND);
}

static void packing__never_holds_what_would_share_nothing(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    assert_int_equal(0, run_steps(sim_flow(world, 0, 1), 300, 3, 0));
    sim_traffic_finish(world, SECOND);
}

static void packing__stops_after_two_lost_bets_and_resumes(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    for (int round = 0; round < 3; round++) {
        earn_packing(flow);
        assert_int_equal(8 + 7, run_steps(flow, 50, 10, MS));
    }
    sim_traffic_finish(world, SECOND);
}

static void packing__survives_a_rare_lost_bet(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    earn_packing(flow);
    for (int round = 0; round < 5; round++) {
        assert_int_equal(10, run_steps(flow, 1, 12, MS));
        assert_int_equal(20 * 10 - 1, run_steps(flow, 20, 12, 0));
    }
    sim_traffic_finish(world, SECOND);
}

/* The same program gains on a link whose sends are dear, and loses on one whose sends are cheap. */
static void packing__weighs_an_absence_against_the_time_of_a_send(void)
{
    sim_node_config_t config = sim_default_node();
    bool is_dear = 0 == sim_seed() % 2;
    config.send_time = is_dear ? 5 * US : US / 2;
    sim_world_t *world = acquainted_pair(&config);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    run_steps(flow, 100, 12, 12 * US);
    assert_int_equal(is_dear ? 100 * 10 : 0, run_steps(flow, 100, 12, 12 * US));
    run_steps(flow, 200, 12, 0);
    assert_int_equal(10, run_steps(flow, 1, 12, 0));
    sim_traffic_finish(world, SECOND);
}

/* In an emulator, two sends outlast the longest hold. */
static void packing__does_not_take_slow_sends_for_pauses(void)
{
    sim_node_config_t config = sim_default_node();
    config.send_time = 2 * RDMUD_LONGEST_HOLD / 3;
    sim_world_t *world = acquainted_pair(&config);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_node_set_activity(flow->from, SIM_STALLED);
    for (int i = 0; i < 60 && 0 == send_burst(flow, 1); i++) {
        sim_world_run(world, config.send_time);
    }
    assert_int_not_equal(RDMUD_NEVER, rdmud_packing_held_since(flow->from->engine));
    sim_node_set_activity(flow->from, SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

static void packing__begins_within_one_long_burst(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    int count = 0;
    for (; count < 1000 && RDMUD_NEVER == rdmud_packing_held_since(flow->from->engine); count++) {
        sim_send(flow, SIM_COPIED, 8);
    }
    assert_in_range(count, 80, 100);
    sim_traffic_finish(world, SECOND);
}

static void packing__holds_the_second_message_only_after_a_long_burst(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    earn_packing(flow);
    const uint64_t lengths_and_held[][2] = {{40, 38}, {40, 39}, {1, 0}, {2, 1}, {2, 0}, {12, 10}};
    for (size_t i = 0; i < SIM_COUNT(lengths_and_held); i++) {
        assert_int_equal(lengths_and_held[i][1], send_burst(flow, lengths_and_held[i][0]));
        rdmud_engine_flush(flow->from->engine, world->clock.now);
        sim_deliver(flow, SECOND);
    }
    sim_traffic_finish(world, SECOND);
}

static void packing__stops_for_a_trickle(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    earn_packing(flow);
    sim_node_set_activity(flow->from, SIM_STALLED);
    uint64_t held = 0;
    for (int i = 0; i < 40; i++) {
        held += send_burst(flow, 1);
        sim_world_run(world, 30 * US);
    }
    assert_in_range(held, 1, 8);
    sim_node_set_activity(flow->from, SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

/* The sender never flushes, and goes on to another peer. */
static void packing__a_sender_that_stays_sends_old_messages_itself(void)
{
    sim_world_t *world = sim_traffic_create(3, NULL);
    acquaint(world, 0, 1);
    acquaint(world, 0, 2);
    sim_flow_t *first = sim_flow(world, 0, 1);
    earn_packing(first);
    sim_node_set_activity(first->from, SIM_STALLED);
    assert_int_equal(8, send_burst(first, 10));
    assert_int_equal(world->clock.now, rdmud_packing_held_since(first->from->engine));
    for (rdmud_time_t time = 0; time < 2 * RDMUD_LONGEST_HOLD; time += US) {
        sim_send(sim_flow(world, 0, 2), SIM_COPIED, 8);
        assert_true(rdmud_packing_held_since(first->from->engine)
                    >= world->clock.now - RDMUD_LONGEST_HOLD / 2);
        sim_world_run(world, US);
    }
    assert_true(sim_flow_delivered(first));
    assert_in_range(first->lanes[RDMUD_LANE_ORDERED].last_latency, RDMUD_LONGEST_HOLD / 2,
                    RDMUD_LONGEST_HOLD / 2 + US + ONE_WAY);
    sim_node_set_activity(first->from, SIM_RUNNING);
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
    earn_packing(sim_flow(world, 0, 1));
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
        SIM_TEST(packing__never_holds_bursts_before_computing, 1),
        SIM_TEST(packing__never_holds_what_would_share_nothing, 1),
        SIM_TEST(packing__stops_after_two_lost_bets_and_resumes, 1),
        SIM_TEST(packing__survives_a_rare_lost_bet, 1),
        SIM_TEST(packing__weighs_an_absence_against_the_time_of_a_send, 2),
        SIM_TEST(packing__does_not_take_slow_sends_for_pauses, 1),
        SIM_TEST(packing__begins_within_one_long_burst, 1),
        SIM_TEST(packing__holds_the_second_message_only_after_a_long_burst, 1),
        SIM_TEST(packing__stops_for_a_trickle, 1),
        SIM_TEST(packing__a_sender_that_stays_sends_old_messages_itself, 1),
        SIM_TEST(send_commit__reports_a_closed_window, 2),
        SIM_TEST(bulk__travels_in_trains_with_few_acks, 1),
        SIM_TEST(lanes__small_messages_overtake_bulk, 1),
        SIM_TEST(lanes__small_message_passes_a_window_full_of_bulk, 2),
        SIM_TEST(lanes__bulk_is_not_starved, 1),
    };
    return sim_run_tests("packing", tests, SIM_COUNT(tests));
}
