/* Many senders to rank 0: the congestion window shares a queue, and credit shares receive room. */
#include "tests/unit/scenario.h"

enum {
    MESSAGE = 4 * FRAGMENT,
    ENDLESS = 1 << 30
};

typedef struct shares {
    uint64_t total; /* bytes */
    uint64_t least; /* percent of the mean */
    uint64_t most;
} shares_t;

static void start_senders(sim_world_t *world)
{
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        sim_stream_t stream = bulk_stream(ENDLESS, MESSAGE);
        stream.max_posted = RDMUD_MAX(1024 / world->node_count, 16);
        sim_start_stream(sim_flow(world, rank, 0), stream);
    }
}

static void stop_senders(sim_world_t *world)
{
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        sim_flow(world, rank, 0)->stream.count = 0;
    }
}

static shares_t measure_shares(sim_world_t *world, rdmud_time_t duration)
{
    uint32_t senders = world->node_count - 1;
    for (uint32_t rank = 1; rank <= senders; rank++) {
        sim_flow(world, rank, 0)->lanes[RDMUD_LANE_BULK].delivered_bytes = 0;
    }
    sim_world_run(world, duration);
    shares_t shares = {.least = UINT64_MAX};
    for (uint32_t rank = 1; rank <= senders; rank++) {
        uint64_t bytes = delivered_bytes(sim_flow(world, rank, 0));
        shares.total += bytes;
        shares.least = RDMUD_MIN(shares.least, bytes);
        shares.most = RDMUD_MAX(shares.most, bytes);
    }
    SIM_CHECK(0 != shares.total, "nothing was delivered");
    shares.least = shares.least * 100 * senders / shares.total;
    shares.most = shares.most * 100 * senders / shares.total;
    return shares;
}

static void check_incast(uint32_t senders, rdmud_time_t duration, uint64_t least_share,
                         uint64_t most_dropped)
{
    sim_world_t *world = sim_traffic_create(senders + 1, NULL);
    sim_bottleneck_t *bottleneck = &world->network.bottleneck;
    *bottleneck = (sim_bottleneck_t){.gigabits = 10, .queue_bytes = 64 << 10};
    world->nodes[0]->link.port.behind_bottleneck = true;
    /* With none, a sender at exactly the queue's rate takes every place as it comes free. */
    world->network.conditions.jitter = 2 * US;
    start_senders(world);
    sim_world_run(world, duration / 4);

    bottleneck->passed = bottleneck->dropped = 0;
    shares_t shares = measure_shares(world, duration);
    uint64_t goodput = percent_of_rate(shares.total, duration, bottleneck->gigabits);
    uint64_t dropped = 100 * bottleneck->dropped / (bottleneck->dropped + bottleneck->passed);
    sim_report("%u to 1: goodput %" PRIu64 "%%, %" PRIu64 "%% dropped, shares %" PRIu64
               "%% to %" PRIu64 "%% of the mean",
               senders, goodput, dropped, shares.least, shares.most);
    assert_in_range(goodput, 90, 101);
    assert_in_range(shares.least, least_share, 100);
    assert_in_range(dropped, 0, most_dropped);
    stop_senders(world);
    sim_traffic_finish(world, PATIENCE);
}

static void incast__4_to_1_through_a_shallow_queue(void)
{
    check_incast(4, 20 * MS, 60, 10);
}

static void incast__32_to_1_through_a_shallow_queue(void)
{
    check_incast(32, 40 * MS, 50, 35);
}

static void incast__256_to_1_through_a_shallow_queue(void)
{
    check_incast(256, 200 * MS, 10, 70);
}

/* The receiver looks only every 200 us, long enough for the senders to overfill its room. */
static void cwnd__does_not_grow_while_unused(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    const sim_link_t *link = &world->nodes[1]->link;
    sim_start_ping_pong(sim_flow(world, 1, 0), 8, 500);
    sim_deliver_all(world, SECOND);
    uint64_t taken = link->taken;
    sim_send(sim_flow(world, 1, 0), SIM_POSTED, 1 << 20);
    assert_in_range(link->taken - taken, 32, 64);
    sim_traffic_finish(world, SECOND);
}

static void credit__established_senders_do_not_overrun(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.receive_room = 128;
    config.engine.min_timeout = 5 * MS;
    sim_world_t *world = sim_traffic_create(2 + sim_seed() % 4 * 5, &config);
    sim_node_t *receiver = world->nodes[0];
    receiver->config.turn = 200 * US;
    start_senders(world);
    sim_world_run(world, 100 * MS);

    receiver->link.overruns = 0;
    shares_t shares = measure_shares(world, 200 * MS);
    uint64_t capacity = 200 * MS / receiver->config.turn * RDMUD_MAX_POLL * FRAGMENT;
    assert_int_equal(0, receiver->link.overruns);
    assert_in_range(100 * shares.total / capacity, 90, 101);
    assert_in_range(shares.least, 70, 100);
    stop_senders(world);
    sim_traffic_finish(world, PATIENCE);
}

static void credit__returns_to_the_sender_that_remains(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.receive_room = 128;
    sim_world_t *world = sim_traffic_create(17, &config);
    start_senders(world);
    sim_world_run(world, 2 * MS);
    stop_senders(world);
    sim_deliver_all(world, PATIENCE);

    sim_start_stream(sim_flow(world, 1, 0), bulk_stream(8, 1 << 20));
    rdmud_time_t time = sim_deliver_all(world, PATIENCE);
    assert_in_range(percent_of_rate(8 << 20, time, 10), 80, 100);
    sim_traffic_finish(world, PATIENCE);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(incast__4_to_1_through_a_shallow_queue, 2),
        SIM_TEST(incast__32_to_1_through_a_shallow_queue, 2),
        SIM_TEST(incast__256_to_1_through_a_shallow_queue, 1),
        SIM_TEST(cwnd__does_not_grow_while_unused, 2),
        SIM_TEST(credit__established_senders_do_not_overrun, 4),
        SIM_TEST(credit__returns_to_the_sender_that_remains, 2),
    };
    return sim_run_tests("incast", tests, SIM_COUNT(tests));
}
