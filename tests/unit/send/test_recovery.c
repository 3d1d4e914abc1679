/* Loss is repaired in round trips, and only what was lost is sent again. Times are virtual. */
#include "tests/unit/scenario.h"

#define MIN_TIMEOUT (sim_default_node().engine.min_timeout)

/* Sends one message of `packets` packets past the trap, and returns how long that took. */
static rdmud_time_t transfer(sim_world_t *world, sim_trap_t *trap, uint32_t packets)
{
    sim_set_trap(world, trap);
    sim_send(sim_flow(world, 0, 1), SIM_BULK, packets * FRAGMENT);
    rdmud_time_t time = sim_deliver(sim_flow(world, 0, 1), SECOND);
    sim_world_settle(world, SECOND);
    assert_int_equal(trap->drop, trap->dropped);
    return time;
}

/* With timers this slow, only the acks can have caused a prompt repair. */
static sim_world_t *pair_with_slow_timers(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.min_timeout = 50 * MS;
    config.link.gigabits = 100;
    sim_world_t *world = sim_traffic_create(2, &config);
    for (int i = 0; i < 20; i++) {
        sim_send(sim_flow(world, 0, 1), SIM_POSTED, 8);
        sim_deliver_all(world, SECOND);
    }
    return world;
}

static void repair__mid_stream_loss_within_round_trips(void)
{
    sim_world_t *world = pair_with_slow_timers();
    sim_trap_t trap = {.kinds = SIM_DATA, .pass = sim_seed() % 39, .drop = 1};
    assert_in_range(transfer(world, &trap, 40), 0, 2 * ROUND_TRIP);
    assert_int_equal(1, COUNTER(world, 0, retransmits));
    assert_int_equal(0, COUNTER(world, 0, probes));
    assert_int_equal(39 - trap.pass, COUNTER(world, 1, early_packets));
    sim_traffic_finish(world, SECOND);
}

static void repair__many_gaps_at_once(void)
{
    sim_world_t *world = pair_with_slow_timers();
    sim_trap_t trap = {.kinds = SIM_DATA, .pass = 1, .drop = 12, .gap = sim_seed() % 4};
    assert_in_range(transfer(world, &trap, 56), 0, 2 * ROUND_TRIP);
    assert_int_equal(12, COUNTER(world, 0, retransmits));
    assert_int_equal(0, COUNTER(world, 1, duplicates));
    sim_traffic_finish(world, SECOND);
}

static void repair__more_gaps_than_an_ack_can_name(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.gigabits = 100;
    config.link.send_depth = 1024;
    sim_world_t *world = sim_traffic_create(2, &config);
    world->network.conditions.delay = 200 * US;
    sim_trap_t trap = {
        .kinds = SIM_DATA, .pass = 2000, .drop = (uint64_t) 3 * RDMUD_MAX_RANGES, .gap = 1};
    transfer(world, &trap, 4000);
    assert_in_range(COUNTER(world, 0, retransmits), trap.drop, trap.drop + 2);
    sim_traffic_finish(world, SECOND);
}

static void repair__lost_repair_without_a_timeout(void)
{
    sim_world_t *world = pair_with_slow_timers();
    sim_trap_t trap = {.kinds = SIM_DATA, .pass = 5, .drop = 1};
    sim_set_trap(world, &trap);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_send(flow, SIM_BULK, 10 * FRAGMENT);
    while (0 == COUNTER(world, 0, retransmits)) {
        assert_true(sim_world_step(world, RDMUD_NEVER));
    }
    trap.drop++;
    sim_send(flow, SIM_BULK, 10 * FRAGMENT);
    assert_in_range(sim_deliver(flow, SECOND), 0, 2 * ROUND_TRIP);
    assert_int_equal(2, trap.dropped);
    assert_int_equal(2, COUNTER(world, 0, retransmits));
    sim_traffic_finish(world, SECOND);
}

static void repair__does_not_wait_for_a_full_window(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.window = 8;
    config.engine.min_timeout = 50 * MS;
    sim_world_t *world = sim_traffic_create(2, &config);
    const rdmud_time_t one_way = world->network.conditions.delay = 400 * US;
    sim_trap_t trap = {.kinds = SIM_DATA, .drop = 1};
    sim_set_trap(world, &trap);
    sim_send(sim_flow(world, 0, 1), SIM_BULK, 100 * FRAGMENT);
    sim_world_run(world, 3 * one_way);
    assert_int_equal(1, COUNTER(world, 0, retransmits));
    sim_traffic_finish(world, SECOND);
}

static void probe__repairs_a_lost_tail(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    uint64_t lost = 1 + sim_seed() % 10;
    sim_trap_t trap = {.kinds = SIM_DATA, .pass = 10 - lost, .drop = lost};
    assert_in_range(transfer(world, &trap, 10), MIN_TIMEOUT, MIN_TIMEOUT + 6 * ROUND_TRIP);
    assert_int_equal(lost, COUNTER(world, 0, retransmits));
    assert_int_equal(1, COUNTER(world, 0, probes));
    assert_int_equal(0, COUNTER(world, 1, duplicates));
    sim_traffic_finish(world, SECOND);
}

static void probe__follows_a_long_round_trip(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    world->network.conditions.delay = 5 * MS;
    world->network.conditions.jitter = 500 * US;
    sim_start_ping_pong(sim_flow(world, 0, 1), 8, 30);
    sim_deliver_all(world, PATIENCE);
    uint64_t while_learning = COUNTER(world, 0, retransmits);
    sim_start_ping_pong(sim_flow(world, 0, 1), 8, 200);
    sim_deliver_all(world, PATIENCE);
    assert_in_range(while_learning, 0, 10);
    assert_in_range(COUNTER(world, 0, retransmits) - while_learning, 0, 10);
    sim_traffic_finish(world, SECOND);
}

static void probe__is_prompt_after_a_late_ack(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    sim_world_run(world, 5 * SECOND);
    sim_node_set_activity(world->nodes[1], SIM_RUNNING);
    sim_world_settle(world, SECOND);
    sim_trap_t trap = {.kinds = SIM_DATA, .drop = 1};
    assert_in_range(transfer(world, &trap, 1), 0, 6 * MIN_TIMEOUT);
    sim_traffic_finish(world, SECOND);
}

static void ack__lost_for_two_seconds(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_trap_t acks = {.from = 1, .kinds = SIM_ACKS, .drop = SIM_ALL};
    sim_set_trap(world, &acks);
    sim_start_stream(flow, (sim_stream_t){.count = 500, .max_length = 20000, .share = {1, 1, 1}});
    sim_world_run(world, 2 * SECOND);
    assert_false(sim_flow_delivered(flow));
    assert_in_range(COUNTER(world, 0, retransmits), 10, 60);

    sim_set_trap(world, NULL);
    assert_in_range(sim_deliver_all(world, PATIENCE), 0, SECOND + 10 * MS);
    assert_int_equal(COUNTER(world, 0, probes), COUNTER(world, 0, retransmits));
    sim_traffic_finish(world, SECOND);
}

static void duplication__causes_no_resends(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    world->network.conditions.duplication = 0.3;
    world->network.conditions.lateness = 200 * US;
    sim_start_stream(sim_flow(world, 0, 1), bulk_stream(32, 100000));
    sim_deliver_all(world, SECOND);
    assert_in_range(COUNTER(world, 1, duplicates), 300, 1000);
    assert_int_equal(0, COUNTER(world, 0, retransmits));
    sim_traffic_finish(world, SECOND);
}

/* Resends per thousand packets, when a tenth of all packets come up to `lateness` late. */
static uint64_t resends_from_reordering(rdmud_time_t lateness)
{
    sim_node_config_t config = sim_default_node();
    config.engine.window = 32;
    sim_world_t *world = acquainted_pair(&config);
    world->network.conditions.reordering = 0.1;
    world->network.conditions.lateness = lateness;
    sim_start_stream(sim_flow(world, 0, 1), bulk_stream(64, 100000));
    sim_deliver_all(world, SECOND);
    uint64_t resends = 1000 * COUNTER(world, 0, retransmits) / COUNTER(world, 0, sent_packets);
    sim_report("up to %" PRIu64 " us late: %" PRIu64 " resends per 1000", lateness / US, resends);
    assert_true(COUNTER(world, 1, early_packets) > 100);
    sim_traffic_finish(world, SECOND);
    return resends;
}

static void reordering__mild_causes_few_resends(void)
{
    assert_in_range(resends_from_reordering(5 * US), 0, 2);
}

static void reordering__by_round_trips_is_learnt(void)
{
    assert_in_range(resends_from_reordering(60 * US), 0, 10);
}

/* Only probes are sent again, however late packets come. */
static void reordering__on_a_reliable_link_is_never_loss(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    world->nodes[0]->link.base.is_reliable = true;
    world->network.conditions.reordering = 0.1;
    world->network.conditions.lateness = 2 * MS;
    sim_start_stream(sim_flow(world, 0, 1), bulk_stream(64, 100000));
    sim_deliver_all(world, 10 * SECOND);
    assert_true(COUNTER(world, 1, early_packets) > 100);
    assert_int_equal(COUNTER(world, 0, probes), COUNTER(world, 0, retransmits));
    assert_int_equal(0, COUNTER(world, 0, backoffs));
    sim_traffic_finish(world, SECOND);
}

static void repair__on_a_reliable_link_follows_its_report(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    rdmud_link_t *link = &world->nodes[0]->link.base;
    link->is_reliable = true;
    world->network.conditions.loss = 1;
    sim_start_stream(sim_flow(world, 0, 1), bulk_stream(1, 8 * FRAGMENT));
    sim_world_run(world, ROUND_TRIP);
    world->network.conditions.loss = 0;
    link->errors++;
    sim_deliver_all(world, 10 * MS);
    assert_true(COUNTER(world, 0, retransmits) > COUNTER(world, 0, probes));
    sim_traffic_finish(world, SECOND);
}

static void goodput__under_random_loss(void)
{
    const struct {
        double loss;
        uint64_t least_percent; /* of the line's rate */
    } cases[] = {{0, 95}, {0.01, 85}, {0.05, 35}, {0.2, 3}};
    for (size_t i = 0; i < SIM_COUNT(cases); i++) {
        sim_world_t *world = acquainted_pair(NULL);
        sim_flow_t *flow = sim_flow(world, 0, 1);
        sim_trap_t data = {.kinds = SIM_DATA};
        sim_set_trap(world, &data);
        world->network.conditions.loss = cases[i].loss;
        sim_start_stream(flow, bulk_stream(16, 1 << 20));
        uint64_t percent = percent_of_rate(16 << 20, sim_deliver(flow, PATIENCE), 10);
        uint64_t spurious = COUNTER(world, 1, duplicates);
        sim_report("%2.0f%% loss: %" PRIu64 "%% of the line; %" PRIu64 " resends, %" PRIu64
                   " spurious",
                   100 * cases[i].loss, percent, COUNTER(world, 0, retransmits), spurious);
        assert_in_range(percent, cases[i].least_percent, 100);
        assert_in_range(spurious, 0, COUNTER(world, 0, retransmits) / 4);
        sim_traffic_finish(world, PATIENCE);
    }
}

static void latency__at_one_percent_loss(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_start_ping_pong(sim_flow(world, 0, 1), 8, 5000);
    rdmud_time_t clean = sim_deliver_all(world, PATIENCE);
    world->network.conditions.loss = 0.01;
    sim_start_ping_pong(sim_flow(world, 0, 1), 8, 5000);
    rdmud_time_t lossy = sim_deliver_all(world, PATIENCE);
    sim_report("mean latency is %.2f times that without loss", (double) lossy / (double) clean);
    assert_in_range(lossy, clean + 1, clean * 5 / 4);
    sim_traffic_finish(world, PATIENCE);
}

/* On odd seeds it is the first message of all. */
static sim_world_t *pair_with_unreadable_memory(void)
{
    sim_world_t *world =
        0 == sim_seed() % 2 ? pair_with_slow_timers() : sim_traffic_create(2, NULL);
    sim_copier.period = 1;
    return world;
}

static void unreadable__memory_that_has_arrived_is_not_read_again(void)
{
    sim_world_t *world = pair_with_unreadable_memory();
    sim_trap_t acks = {.from = 1, .kinds = SIM_ACKS, .drop = SIM_ALL};
    sim_set_trap(world, &acks);
    sim_send(sim_flow(world, 0, 1), SIM_BULK, 4 * FRAGMENT);
    sim_deliver(sim_flow(world, 0, 1), SECOND);
    sim_trap_t repeats = {.kinds = SIM_DATA, .drop = 3};
    sim_world_run(world, 10 * MS);
    sim_set_trap(world, &repeats);
    sim_deliver_all(world, 10 * SECOND);
    assert_int_equal(3, repeats.dropped);
    assert_int_equal(RDMUD_FRAGMENT_OVERHEAD, repeats.longest);
    sim_traffic_finish(world, SECOND);
}

static void unreadable__memory_that_is_still_missed_is_read_as_usual(void)
{
    sim_world_t *world = pair_with_unreadable_memory();
    sim_trap_t trap = {.kinds = SIM_DATA, .drop = 4};
    transfer(world, &trap, 4);
    assert_int_not_equal(0, sim_copier.refusals);
    sim_traffic_finish(world, SECOND);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(repair__mid_stream_loss_within_round_trips, 39),
        SIM_TEST(repair__many_gaps_at_once, 4),
        SIM_TEST(repair__more_gaps_than_an_ack_can_name, 1),
        SIM_TEST(repair__lost_repair_without_a_timeout, 1),
        SIM_TEST(repair__does_not_wait_for_a_full_window, 2),
        SIM_TEST(probe__repairs_a_lost_tail, 10),
        SIM_TEST(probe__follows_a_long_round_trip, 3),
        SIM_TEST(probe__is_prompt_after_a_late_ack, 1),
        SIM_TEST(ack__lost_for_two_seconds, 5),
        SIM_TEST(unreadable__memory_that_has_arrived_is_not_read_again, 2),
        SIM_TEST(unreadable__memory_that_is_still_missed_is_read_as_usual, 2),
        SIM_TEST(duplication__causes_no_resends, 3),
        SIM_TEST(reordering__mild_causes_few_resends, 3),
        SIM_TEST(reordering__by_round_trips_is_learnt, 3),
        SIM_TEST(reordering__on_a_reliable_link_is_never_loss, 3),
        SIM_TEST(repair__on_a_reliable_link_follows_its_report, 1),
        SIM_TEST(goodput__under_random_loss, 2),
        SIM_TEST(latency__at_one_percent_loss, 2),
    };
    return sim_run_tests("recovery", tests, SIM_COUNT(tests));
}
