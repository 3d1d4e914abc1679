/* First contact, message sizes, lanes and events, mostly on a flawless network. */
#include <errno.h>

#include "tests/unit/scenario.h"

static void connect__sends_nothing(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_node_t *node = world->nodes[0];
    rdmud_contact_t contact = sim_node_contact(node, world->nodes[1]);
    rdmud_peer_t *first = NULL;
    rdmud_peer_t *second = NULL;
    assert_int_equal(0, rdmud_engine_connect(node->engine, &contact, &first));
    assert_int_equal(0, rdmud_engine_connect(node->engine, &contact, &second));

    assert_ptr_equal(first, second);
    assert_int_equal(contact.name, rdmud_peer_name(first));
    assert_ptr_equal(&node->link.base, first->rail->link);
    assert_int_equal(RDMUD_NEVER, rdmud_engine_deadline(node->engine));
    assert_int_equal(0, node->link.offers);
    sim_traffic_finish(world, SECOND);
}

static void connect__refuses_an_unusable_contact(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_node_t *node = world->nodes[0];
    rdmud_contact_t good = sim_node_contact(node, world->nodes[1]);
    rdmud_contact_t foreign_link = good;
    rdmud_contact_t tiny_mtu = good;
    rdmud_contact_t no_route = good;
    foreign_link.paths[0].link = &world->nodes[1]->link.base;
    tiny_mtu.paths[0].address.mtu = RDMUD_MIN_MTU - 1;
    no_route.paths[0].address.port = world->node_count;

    rdmud_peer_t *peer = NULL;
    assert_int_equal(EINVAL, rdmud_engine_connect(node->engine, &foreign_link, &peer));
    assert_int_equal(EINVAL, rdmud_engine_connect(node->engine, &tiny_mtu, &peer));
    assert_int_equal(EHOSTUNREACH, rdmud_engine_connect(node->engine, &no_route, &peer));
    assert_int_equal(0, COUNTER(world, 0, peers));
    acquaint(world, 0, 1);
    sim_traffic_finish(world, SECOND);
}

static void send__first_packet_carries_data(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_send(flow, SIM_COPIED, 8);
    assert_in_range(sim_deliver(flow, SECOND), 0, ONE_WAY);
    assert_int_equal(1, world->network.carried);
    sim_traffic_finish(world, SECOND);
}

static void receive__stranger_is_acked_and_connects_later(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_node_set_activity(world->nodes[1], SIM_COMPUTING);
    sim_send(sim_flow(world, 0, 1), SIM_POSTED, 5000);
    sim_world_run(world, 2 * ROUND_TRIP);
    assert_int_equal(0, sim_flow(world, 0, 1)->posted);

    /* The traffic checker compares the peer that this connects with the waiting message's. */
    sim_trap_t replies = {.from = 1, .kinds = SIM_DATA};
    sim_set_trap(world, &replies);
    sim_send(sim_flow(world, 1, 0), SIM_POSTED, 5000);
    sim_node_set_activity(world->nodes[1], SIM_RUNNING);
    sim_deliver_all(world, SECOND);
    assert_int_equal(1, COUNTER(world, 1, peers));
    assert_int_equal(world->nodes[0]->config.link.mtu, replies.longest);
    assert_int_equal(world->nodes[0]->config.engine.key, replies.last_header.key);
    assert_int_equal(0, COUNTER(world, 0, retransmits));
    sim_traffic_finish(world, SECOND);
}

static void send__to_a_stranger_that_connects_midway(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_node_t *node = world->nodes[1];
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    sim_deliver_all(world, SECOND);
    sim_flow_t *back = sim_flow(world, 1, 0);
    back->peer = sim_flow(world, 0, 1)->seen_as;
    world->network.conditions.loss = 0.1;
    sim_send(back, SIM_BULK, 200000);
    sim_world_run(world, 3 * ROUND_TRIP);

    rdmud_contact_t contact = sim_node_contact(node, world->nodes[0]);
    rdmud_peer_t *peer = NULL;
    assert_false(sim_flow_delivered(back));
    assert_int_equal(0, rdmud_engine_connect(node->engine, &contact, &peer));
    assert_ptr_equal(back->peer, peer);
    sim_traffic_finish(world, PATIENCE);
}

static void send__every_length_between_unequal_mtus(void)
{
    sim_world_t *world = sim_traffic_create(1, NULL);
    sim_node_config_t small = sim_default_node();
    small.link.mtu = RDMUD_MIN_MTU + sim_seed() % 64;
    sim_world_add_node(world, &small);
    sim_trap_t packets = {.from = 0, .kinds = SIM_DATA};
    sim_set_trap(world, &packets);

    for (uint32_t length = 0; length <= 3U * small.link.mtu; length++) {
        for (sim_way_t way = 0; way < SIM_WAY_COUNT; way++) {
            sim_send(sim_flow(world, 0, 1), way, length);
            sim_send(sim_flow(world, 1, 0), way, length);
        }
        sim_deliver_all(world, SECOND);
    }
    assert_int_equal(small.link.mtu, packets.longest);
    assert_int_equal(0, sim_flow(world, 0, 1)->copies_refused);
    sim_traffic_finish(world, SECOND);
}

static void send__largest_message(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.mtu = RDMUD_MAX_MTU;
    config.engine.buffer_budget = (size_t) 4 * RDMUD_MAX_MESSAGE;
    sim_world_t *world = acquainted_pair(&config);
    world->network.conditions.loss = 0.01;
    for (sim_way_t way = 0; way < SIM_WAY_COUNT; way++) {
        sim_send(sim_flow(world, 0, 1), way, RDMUD_MAX_MESSAGE);
    }
    assert_int_equal(0, sim_flow(world, 0, 1)->copies_refused);
    sim_traffic_finish(world, PATIENCE);
}

static void send__to_self(void)
{
    sim_world_t *world = sim_traffic_create(1, NULL);
    world->network.conditions.loss = 0.05;
    sim_start_stream(sim_flow(world, 0, 0),
                     (sim_stream_t){.count = 300, .max_length = 50000, .share = {1, 1, 1}});
    sim_deliver_all(world, PATIENCE);
    assert_int_equal(1, COUNTER(world, 0, peers));
    assert_int_equal(300, COUNTER(world, 0, received_messages));
    sim_traffic_finish(world, PATIENCE);
}

static void send__posted_message_is_back_after_one_round_trip(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_send(sim_flow(world, 0, 1), SIM_POSTED, 100);
    assert_in_range(sim_deliver_all(world, SECOND), 20 * US, ROUND_TRIP);
    sim_traffic_finish(world, SECOND);
}

static void send__through_a_link_with_little_or_no_room(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.send_depth = 1 + sim_seed() % 4;
    config.link.balk = 0.3;
    sim_world_t *world = sim_traffic_create(4, &config);
    world->nodes[0]->link.jammed = true;
    for (uint32_t rank = 1; rank < 4; rank++) {
        sim_start_stream(sim_flow(world, 0, rank), bulk_stream(40, 10000));
    }
    sim_world_run(world, 5 * MS);
    assert_int_equal(0, world->network.carried);

    world->nodes[0]->link.jammed = false;
    sim_deliver(sim_flow(world, 0, 1), SECOND);
    for (uint32_t rank = 2; rank < 4; rank++) {
        assert_in_range(delivered_bytes(sim_flow(world, 0, rank)), 200000, 400000);
    }
    sim_traffic_finish(world, SECOND);
}

static void sequence__wraps_with_gaps_on_both_sides(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    uint32_t before_wrap = 0 - RDMUD_FIRST_SEQ;
    sim_trap_t trap = {
        .from = 0, .kinds = SIM_DATA, .pass = before_wrap - sim_seed() % 12, .drop = 6, .gap = 2};
    sim_set_trap(world, &trap);
    sim_start_stream(sim_flow(world, 0, 1), bulk_stream(2 * before_wrap / 8, 8 * FRAGMENT));
    sim_deliver_all(world, SECOND);

    assert_in_range(trap.last_header.seq, 0, before_wrap);
    assert_int_equal(6, COUNTER(world, 0, retransmits));
    sim_traffic_finish(world, SECOND);
}

static void next_event__nested_within_open_messages(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.train = 8;
    sim_world_t *world = sim_traffic_create(2, &config);
    sim_node_t *receiver = world->nodes[1];
    sim_flow_t *flow = sim_flow(world, 0, 1);
    world->network.conditions.loss = 0.02;
    sim_hold_messages(receiver, 8);
    sim_start_stream(flow, (sim_stream_t){.count = 3000, .max_length = 3000, .max_pause = 50 * US});

    /* Shelving moves what waits behind the open messages, and must leave those where they are. */
    for (int i = 0; i < 200; i++) {
        sim_node_set_activity(receiver, 0 == i % 2 ? SIM_COMPUTING : SIM_RUNNING);
        sim_world_run(world, sim_between(&world->random, US, 10 * US));
    }
    sim_traffic_finish(world, PATIENCE);
}

static void shelve__in_the_middle_of_a_packet(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_node_t *receiver = world->nodes[1];
    earn_packing(sim_flow(world, 0, 1));
    sim_node_set_activity(receiver, SIM_STALLED);
    for (int i = 0; i < 10; i++) {
        sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    }
    sim_world_run(world, ROUND_TRIP);
    assert_int_equal(3, rdmud_engine_poll(receiver->engine, true, world->clock.now));

    for (int i = 0; i < 5; i++) {
        rdmud_event_t event;
        sim_hold_messages(receiver, 0);
        sim_hold_messages(receiver, 1);
        assert_true(rdmud_engine_next_event(receiver->engine, &event));
        world->application->handle(receiver, &event);
    }
    rdmud_engine_shelve(receiver->engine);
    assert_int_equal(1, receiver->link.on_loan);
    sim_hold_messages(receiver, 0);
    assert_int_equal(0, receiver->link.on_loan);
    sim_node_set_activity(receiver, SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

static void poll__skips_only_a_quiet_link(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_node_t *node = world->nodes[0];
    const struct {
        rdmud_time_t wait;
        bool every_link;
        uint64_t least, most;
    } cases[] = {{0, false, 1000, 1000}, {SECOND, false, 20, 100}, {0, true, 1000, 1000}};
    for (size_t i = 0; i < SIM_COUNT(cases); i++) {
        sim_world_run(world, cases[i].wait);
        node->link.polls = 0;
        for (int call = 0; call < 1000; call++) {
            rdmud_engine_poll(node->engine, cases[i].every_link, world->clock.now);
            sim_world_run(world, US);
        }
        assert_in_range(node->link.polls, cases[i].least, cases[i].most);
    }
    sim_traffic_finish(world, SECOND);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(connect__sends_nothing, 1),
        SIM_TEST(connect__refuses_an_unusable_contact, 1),
        SIM_TEST(send__first_packet_carries_data, 1),
        SIM_TEST(receive__stranger_is_acked_and_connects_later, 1),
        SIM_TEST(send__to_a_stranger_that_connects_midway, 10),
        SIM_TEST(send__every_length_between_unequal_mtus, 3),
        SIM_TEST(send__largest_message, 1),
        SIM_TEST(send__to_self, 5),
        SIM_TEST(send__posted_message_is_back_after_one_round_trip, 1),
        SIM_TEST(send__through_a_link_with_little_or_no_room, 8),
        SIM_TEST(sequence__wraps_with_gaps_on_both_sides, 12),
        SIM_TEST(next_event__nested_within_open_messages, 10),
        SIM_TEST(shelve__in_the_middle_of_a_packet, 1),
        SIM_TEST(poll__skips_only_a_quiet_link, 1),
    };
    return sim_run_tests("delivery", tests, SIM_COUNT(tests));
}
