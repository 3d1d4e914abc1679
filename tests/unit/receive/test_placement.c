/* Messages that go from the link's buffers straight to the user's memory. */
#include "tests/unit/scenario.h"

enum {
    LONGEST = 65536,
};

static sim_flow_t *placing_flow(sim_world_t *world, uint32_t from)
{
    sim_flow_t *flow = sim_flow(world, from, 0);
    flow->always_places = true;
    return flow;
}

static void check_single_copy(sim_world_t *world)
{
    enum {
        COUNT = 40
    };
    sim_flow_t *flow = placing_flow(world, 1);
    sim_start_stream(flow, (sim_stream_t){.count = COUNT,
                                          .min_length = RDMUD_MAX_MTU,
                                          .max_length = LONGEST,
                                          .share = {1, 1, 0},
                                          .max_pause = 100 * US});
    sim_deliver_all(world, SECOND);
    assert_int_equal(COUNT, flow->placements);
    assert_int_equal(0, COUNTER(world, 0, reassembled_bytes));

    sim_send(flow, SIM_BULK, LONGEST); /* which is not placeable */
    sim_deliver_all(world, SECOND);
    assert_int_equal(LONGEST, COUNTER(world, 0, reassembled_bytes));
    sim_traffic_finish(world, SECOND);
}

/* The link has far fewer buffers than a message has packets. */
static void datagrams__are_copied_once(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.mtu = 0 == sim_seed() % 2 ? 1024 : 4096;
    config.link.buffers = 4;
    check_single_copy(acquainted_pair(&config));
}

static void trains__are_copied_once(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.train = 44;
    config.turn = 100 * US;
    check_single_copy(acquainted_pair(&config));
}

static void connection__is_copied_once(void)
{
    check_single_copy(connected_pair(NULL));
}

static void short_message__is_placed_except_on_udp(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = placing_flow(world, 1);
    sim_send(flow, SIM_COPIED, 2 * FRAGMENT);
    sim_deliver_all(world, SECOND);
    assert_int_equal(0, flow->placements);

    world->nodes[0]->link.base.address.fabric = RDMUD_FABRIC_ROCE_V2;
    for (uint32_t tail = 1; tail <= 40; tail++) {
        sim_send(flow, SIM_COPIED, 2 * FRAGMENT + tail);
    }
    sim_deliver_all(world, SECOND);
    assert_int_equal(40, flow->placements);
    sim_traffic_finish(world, SECOND);
}

static void incast__places_from_the_rts_on(void)
{
    enum {
        SENDERS = 8,
        COUNT = 20
    };
    sim_world_t *world = sim_traffic_create(1 + SENDERS, NULL);
    world->nodes[0]->engine->config.buffer_budget = 4 * (size_t) LONGEST;
    for (uint32_t rank = 1; rank <= SENDERS; rank++) {
        sim_start_stream(placing_flow(world, rank),
                         (sim_stream_t){.count = COUNT, .min_length = LONGEST, .share = {0, 1, 0}});
    }
    sim_deliver_all(world, SECOND);
    assert_in_range(COUNTER(world, 0, deferred_messages), COUNT, SENDERS * COUNT);
    for (uint32_t rank = 1; rank <= SENDERS; rank++) {
        /* A message is not offered if its first packet had to wait in the reorder buffer. */
        assert_in_range(sim_flow(world, rank, 0)->placements, COUNT * 3 / 4, COUNT);
    }
    sim_traffic_finish(world, SECOND);
}

/* Rank 1 gets only the first two packets of a long message out. */
static sim_flow_t *begin_message(sim_world_t *world, sim_trap_t *trap)
{
    *trap = (sim_trap_t){.from = 1, .kinds = SIM_DATA, .pass = 2, .drop = SIM_ALL};
    sim_set_trap(world, trap);
    sim_flow_t *flow = placing_flow(world, 1);
    sim_send(flow, SIM_POSTED, 20 * FRAGMENT);
    sim_world_run(world, 2 * ROUND_TRIP);
    return flow;
}

static void placed_message__holds_no_loan_and_goes_on_without_the_user(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_trap_t trap;
    sim_flow_t *flow = begin_message(world, &trap);
    assert_non_null(flow->placed);
    assert_int_equal(0, world->nodes[0]->link.on_loan);

    sim_node_set_activity(world->nodes[0], SIM_COMPUTING);
    sim_set_trap(world, NULL);
    sim_world_run(world, 100 * MS);
    assert_int_equal(0, flow->posted);
    sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    sim_deliver_all(world, SECOND);
    assert_int_equal(1, flow->placements);
    assert_int_equal(0, COUNTER(world, 0, reassembled_bytes));
    sim_traffic_finish(world, SECOND);
}

/* Leaves rank 0 stalled, with an offer in its inbox. */
static sim_flow_t *prepare_offer(sim_world_t *world, sim_trap_t *trap)
{
    sim_node_t *node = world->nodes[0];
    sim_node_set_activity(node, SIM_STALLED);
    sim_flow_t *flow = begin_message(world, trap);
    assert_int_equal(2, rdmud_engine_poll(node->engine, true, world->clock.now));
    assert_int_equal(2, node->link.on_loan);
    return flow;
}

static void shelve__returns_the_loans_of_an_offer(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_trap_t trap;
    sim_flow_t *flow = prepare_offer(world, &trap);
    rdmud_engine_shelve(world->nodes[0]->engine);
    assert_int_equal(0, world->nodes[0]->link.on_loan);

    sim_set_trap(world, NULL);
    sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    sim_deliver_all(world, SECOND);
    assert_int_equal(0, flow->placements);
    assert_int_equal(20 * FRAGMENT, COUNTER(world, 0, reassembled_bytes));
    sim_traffic_finish(world, SECOND);
}

/* Another thread may poll and shelve while the user looks for a receive. */
static void open_offer__is_neither_moved_nor_overtaken(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_node_t *node = world->nodes[0];
    sim_trap_t trap;
    sim_flow_t *flow = prepare_offer(world, &trap);
    rdmud_event_t offer;
    assert_true(rdmud_engine_next_event(node->engine, &offer));

    sim_set_trap(world, NULL);
    sim_send(flow, SIM_POSTED, 8);
    sim_node_set_activity(node, SIM_COMPUTING);
    sim_world_run(world, 100 * MS);
    assert_int_equal(0, flow->posted);
    rdmud_event_t later;
    assert_false(rdmud_engine_next_event(node->engine, &later));

    world->application->handle(node, &offer);
    sim_node_set_activity(node, SIM_RUNNING);
    sim_deliver_all(world, SECOND);
    assert_int_equal(1, flow->placements);
    sim_traffic_finish(world, SECOND);
}

static void lose_sender(sim_world_t *world)
{
    sim_node_t *node = world->nodes[0];
    sim_node_kill(world->nodes[1]);
    rdmud_engine_abandon(node->engine, world->nodes[1]->config.engine.name, world->clock.now);
}

static void check_cuts(sim_world_t *world, uint64_t count)
{
    sim_node_t *node = world->nodes[0];
    sim_node_set_activity(node, SIM_RUNNING);
    sim_node_wake(node);
    sim_world_settle(world, SECOND);
    assert_int_equal(count, sim_flow(world, 1, 0)->cut_placements);
    assert_int_equal(0, node->link.on_loan);
    assert_int_equal(0, node->engine->unread_bytes + node->engine->incast.bytes);
    sim_traffic_destroy(world);
}

static void departure__ends_a_placement(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_trap_t trap;
    (void) begin_message(world, &trap);
    lose_sender(world);
    check_cuts(world, 1);
}

static void departure__ends_an_offer_that_is_answered_later(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_trap_t trap;
    (void) prepare_offer(world, &trap);
    lose_sender(world);
    check_cuts(world, 1);
}

static void departure__drops_an_offer_that_is_not_answered(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_trap_t trap;
    (void) prepare_offer(world, &trap);
    lose_sender(world);
    rdmud_engine_shelve(world->nodes[0]->engine);
    check_cuts(world, 0);
}

/* Closing a simulated link fails if anything is still on loan. */
static void destroy__returns_the_loans_of_an_offer(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_trap_t trap;
    (void) prepare_offer(world, &trap);
    sim_traffic_destroy(world);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(datagrams__are_copied_once, 4),
        SIM_TEST(trains__are_copied_once, 2),
        SIM_TEST(connection__is_copied_once, 2),
        SIM_TEST(short_message__is_placed_except_on_udp, 1),
        SIM_TEST(incast__places_from_the_rts_on, 1),
        SIM_TEST(placed_message__holds_no_loan_and_goes_on_without_the_user, 2),
        SIM_TEST(shelve__returns_the_loans_of_an_offer, 1),
        SIM_TEST(open_offer__is_neither_moved_nor_overtaken, 4),
        SIM_TEST(departure__ends_a_placement, 1),
        SIM_TEST(departure__ends_an_offer_that_is_answered_later, 1),
        SIM_TEST(departure__drops_an_offer_that_is_not_answered, 1),
        SIM_TEST(destroy__returns_the_loans_of_an_offer, 1),
    };
    return sim_run_tests("placement", tests, SIM_COUNT(tests));
}
