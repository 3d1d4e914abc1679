/* Closing drains, keeps acknowledging, and always ends. Rank 0 sends and rank 1 receives. */
#include "tests/unit/scenario.h"

#define FINALIZE_TIMEOUT (sim_default_node().engine.finalize_timeout)

static rdmud_time_t await_departure(sim_node_t *node)
{
    sim_world_t *world = node->world;
    rdmud_time_t start = world->clock.now;
    while (SIM_GONE != node->activity) {
        SIM_CHECK(sim_world_step(world, start + PATIENCE), "rank %u never left", node->rank);
    }
    return world->clock.now - start;
}

static rdmud_time_t close_and_leave(sim_node_t *node)
{
    sim_node_close(node);
    return await_departure(node);
}

static void close__idle_engine_leaves_at_once(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    assert_in_range(close_and_leave(world->nodes[0]), 0, US);
    assert_in_range(close_and_leave(world->nodes[1]), 0, US);
    sim_traffic_finish(world, SECOND);
}

static void close__drains_through_loss(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    world->network.conditions.loss = 0.2;
    for (uint32_t i = 0; i < 100; i++) {
        sim_send(flow, i % SIM_WAY_COUNT, 100 * i);
    }
    assert_false(rdmud_engine_drained(flow->from->engine));
    close_and_leave(flow->from);
    assert_true(sim_flow_delivered(flow));
    assert_int_equal(0, flow->posted);
    assert_int_equal(0, COUNTER(world, 0, abandoned_messages));
    sim_traffic_finish(world, SECOND);
}

static void close__keeps_acknowledging_while_it_drains(void)
{
    sim_world_t *world = sim_traffic_create(3, NULL);
    sim_node_set_activity(world->nodes[2], SIM_STALLED);
    sim_send(sim_flow(world, 1, 2), SIM_COPIED, 8);
    sim_node_close(world->nodes[1]);
    sim_send(sim_flow(world, 0, 1), SIM_POSTED, 8);
    assert_in_range(close_and_leave(world->nodes[0]), 0, ROUND_TRIP);
    assert_int_equal(SIM_RUNNING, world->nodes[1]->activity);
    sim_node_set_activity(world->nodes[2], SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

static void close__waits_for_a_receiver_that_computes(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.buffer_budget = 64 << 10;
    sim_world_t *world = acquainted_pair(&config);
    sim_node_set_activity(world->nodes[1], SIM_COMPUTING);
    for (int i = 0; i < 50; i++) {
        sim_send(sim_flow(world, 0, 1), SIM_POSTED, 10000);
    }
    sim_node_close(world->nodes[0]);
    sim_world_run(world, 10 * FINALIZE_TIMEOUT);
    assert_int_equal(SIM_RUNNING, world->nodes[0]->activity);
    sim_node_set_activity(world->nodes[1], SIM_RUNNING);
    assert_in_range(await_departure(world->nodes[0]), 0, 5 * MS);
    sim_traffic_finish(world, SECOND);
}

static void close__earlier_silence_does_not_count(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    world->nodes[1]->link.port.deaf = true;
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    sim_world_run(world, 2 * FINALIZE_TIMEOUT);
    world->nodes[1]->link.port.deaf = false;
    assert_in_range(close_and_leave(world->nodes[0]), 0, MS);
    assert_int_equal(0, COUNTER(world, 0, abandoned_messages));
    sim_traffic_finish(world, SECOND);
}

/* The receiver takes the last message and leaves, while the trap holds back what it says. */
static rdmud_time_t lose_last_words(sim_world_t *world, sim_trap_t *trap)
{
    sim_set_trap(world, trap);
    sim_send(sim_flow(world, 0, 1), SIM_POSTED, 8);
    sim_deliver(sim_flow(world, 0, 1), SECOND);
    close_and_leave(world->nodes[1]);
    rdmud_time_t time = close_and_leave(world->nodes[0]);
    assert_true(0 != trap->dropped);
    assert_int_equal(0, sim_flow(world, 0, 1)->posted);
    return time;
}

static void leave__makes_up_for_a_lost_last_ack(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_trap_t trap = {.from = 1, .kinds = SIM_ACKS | SIM_FINS, .drop = 1 + sim_seed() % 3};
    assert_in_range(lose_last_words(world, &trap), 0, ROUND_TRIP);
    assert_int_equal(0, COUNTER(world, 0, abandoned_messages));
    sim_traffic_finish(world, SECOND);
}

static void leave__insists_where_its_peers_would_wait_long(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    rdmud_engine_be_patient(world->nodes[1]->engine);
    sim_trap_t trap = {.from = 1, .kinds = SIM_ACKS | SIM_FINS, .drop = 12};
    assert_in_range(lose_last_words(world, &trap), 0, ROUND_TRIP);
    assert_int_equal(0, COUNTER(world, 0, abandoned_messages));
    sim_traffic_finish(world, SECOND);
}

static void close__ends_though_every_goodbye_is_lost(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_trap_t trap = {.from = 1, .kinds = SIM_ACKS | SIM_FINS, .drop = SIM_ALL};
    assert_in_range(lose_last_words(world, &trap), FINALIZE_TIMEOUT, FINALIZE_TIMEOUT + SECOND);
    assert_int_equal(1, COUNTER(world, 0, abandoned_messages));
    assert_in_range(COUNTER(world, 0, probes), 60, 120); /* enough to be sure, at any loss rate */
    sim_traffic_finish(world, SECOND);
}

static void leave__reaches_more_peers_than_the_link_has_room_for(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.send_depth = 4;
    config.link.gigabits = 1000; /* a FIN has left by the next poll */
    sim_world_t *world = sim_traffic_create(40, &config);
    sim_trap_t acks = {.from = 0, .kinds = SIM_ACKS, .drop = SIM_ALL};
    sim_set_trap(world, &acks);
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        sim_send(sim_flow(world, rank, 0), SIM_COPIED, 8);
        sim_node_close(world->nodes[rank]);
    }
    sim_deliver_all(world, SECOND);
    close_and_leave(world->nodes[0]);
    sim_world_settle(world, MS);
    sim_traffic_finish(world, SECOND);
}

static void queue_undeliverable_messages(sim_flow_t *flow)
{
    for (int i = 0; i < 10; i++) {
        sim_send(flow, SIM_COPIED, 8);
    }
    sim_send(flow, SIM_COPIED, 5000);
    sim_send(flow, SIM_BULK, 1 << 20);
    sim_send(flow, SIM_POSTED, 1 << 20);
}

static void fin__returns_what_was_posted(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    queue_undeliverable_messages(flow);
    close_and_leave(flow->to);
    sim_world_settle(world, MS);
    assert_int_equal(0, flow->posted);
    assert_true(rdmud_engine_drained(flow->from->engine));
    assert_int_equal(13, COUNTER(world, 0, abandoned_messages));
    sim_traffic_destroy(world);
}

static void close__gives_up_on_a_dead_peer(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_node_kill(flow->to);
    queue_undeliverable_messages(flow);
    assert_in_range(close_and_leave(flow->from), FINALIZE_TIMEOUT, FINALIZE_TIMEOUT + SECOND);
    assert_int_equal(0, flow->posted);
    sim_traffic_destroy(world);
}

/* Rank 0 closes patiently, with a message for a rank that stands still. */
static sim_world_t *close_patiently(bool always_answers, rdmud_time_t contact_timeout)
{
    sim_node_config_t config = sim_default_node();
    config.always_answers = always_answers;
    config.engine.contact_timeout = contact_timeout;
    sim_world_t *world = acquainted_pair(&config);
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    rdmud_engine_be_patient(world->nodes[0]->engine);
    sim_node_close(world->nodes[0]);
    return world;
}

static void be_patient__waits_longer_for_any_peer(void)
{
    for (int always_answers = 0; always_answers < 2; always_answers++) {
        sim_world_t *world = close_patiently(always_answers, 6 * FINALIZE_TIMEOUT);
        rdmud_time_t patience = 6 * FINALIZE_TIMEOUT;
        assert_in_range(await_departure(world->nodes[0]), patience, patience + SECOND);
        sim_traffic_destroy(world);
    }
}

static void be_patient__waits_for_ever_without_a_contact_timeout(void)
{
    sim_world_t *world = close_patiently(false, 0);
    sim_world_run(world, PATIENCE);
    assert_int_equal(SIM_RUNNING, world->nodes[0]->activity);
    assert_int_equal(1, world->nodes[0]->silent_events);
    sim_node_set_activity(world->nodes[1], SIM_RUNNING);
    assert_in_range(await_departure(world->nodes[0]), 0, SECOND);
    assert_int_equal(0, COUNTER(world, 0, abandoned_messages));
    sim_traffic_finish(world, SECOND);
}

static void be_patient__waits_no_longer_than_the_silence_timeout(void)
{
    rdmud_time_t limit = 3 * FINALIZE_TIMEOUT;
    sim_node_config_t config = sim_default_node();
    config.engine.contact_timeout = 0;
    config.engine.silence_timeout = limit;
    sim_world_t *world = acquainted_pair(&config);
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    rdmud_engine_be_patient(world->nodes[0]->engine);
    assert_in_range(close_and_leave(world->nodes[0]), limit, limit + SECOND);
    assert_int_equal(1, COUNTER(world, 0, abandoned_messages));
    sim_traffic_destroy(world);
}

static void close__gives_up_on_a_link_that_takes_nothing(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.finalize_timeout = 100 * MS;
    sim_world_t *world = acquainted_pair(&config);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    flow->from->link.jammed = true;
    flow->from->link.base.send_room = 0;
    sim_send(flow, SIM_POSTED, 8);
    sim_node_close(flow->from);
    sim_world_run(world, 110 * MS);
    assert_int_equal(SIM_GONE, flow->from->activity);
    assert_int_equal(1, COUNTER(world, 0, abandoned_messages));
    sim_traffic_destroy(world);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(close__idle_engine_leaves_at_once, 1),
        SIM_TEST(close__drains_through_loss, 20),
        SIM_TEST(close__keeps_acknowledging_while_it_drains, 1),
        SIM_TEST(close__waits_for_a_receiver_that_computes, 1),
        SIM_TEST(close__earlier_silence_does_not_count, 1),
        SIM_TEST(leave__makes_up_for_a_lost_last_ack, 3),
        SIM_TEST(leave__insists_where_its_peers_would_wait_long, 1),
        SIM_TEST(close__ends_though_every_goodbye_is_lost, 2),
        SIM_TEST(leave__reaches_more_peers_than_the_link_has_room_for, 1),
        SIM_TEST(fin__returns_what_was_posted, 1),
        SIM_TEST(close__gives_up_on_a_dead_peer, 1),
        SIM_TEST(be_patient__waits_longer_for_any_peer, 1),
        SIM_TEST(be_patient__waits_for_ever_without_a_contact_timeout, 1),
        SIM_TEST(be_patient__waits_no_longer_than_the_silence_timeout, 1),
        SIM_TEST(close__gives_up_on_a_link_that_takes_nothing, 1),
    };
    return sim_run_tests("closing", tests, SIM_COUNT(tests));
}
