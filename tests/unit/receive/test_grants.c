/* Many senders of long messages to rank 0, which has room to reassemble only a few at once. */
#include "core/receive/inbox.h"
#include "tests/unit/scenario.h"

enum {
    MESSAGE = 60000,
    BUFFER = 64 << 10,
    BUDGET = 2 << 20,
    GRANTS = BUDGET / BUFFER,
    ENDLESS = 1 << 30,
};

#define MAX_TIMEOUT (250 * MS)

static sim_world_t *create_incast(uint32_t senders, uint32_t queue_bytes)
{
    sim_node_config_t config = sim_default_node();
    config.engine.buffer_budget = BUDGET;
    config.engine.max_timeout = MAX_TIMEOUT;
    sim_world_t *world = sim_traffic_create(1 + senders, &config);
    world->network.bottleneck = (sim_bottleneck_t){.gigabits = 10, .queue_bytes = queue_bytes};
    world->network.conditions.jitter = 2 * US;
    world->nodes[0]->link.port.behind_bottleneck = true;
    return world;
}

static void start_senders(sim_world_t *world, uint32_t first, uint32_t last, uint64_t count)
{
    sim_stream_t stream = {
        .count = count, .min_length = MESSAGE, .share = {[SIM_POSTED] = 1}, .max_posted = 2};
    for (uint32_t rank = first; rank <= last; rank++) {
        sim_start_stream(sim_flow(world, rank, 0), stream);
    }
}

static void finish(sim_world_t *world)
{
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        sim_node_set_activity(world->nodes[rank], SIM_RUNNING);
        sim_flow(world, rank, 0)->stream.count = 0;
    }
    sim_traffic_finish(world, PATIENCE);
}

/* Counted from the flows, and not from the engine's accounts. */
static size_t bytes_in_assembly(const rdmud_engine_t *engine)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < engine->timers.count; i++) {
        for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
            const rdmud_buffer_t *buffer = rdmud_flow_at(engine, i)->assemblies[lane];
            bytes += NULL == buffer ? 0 : buffer->block_size;
        }
    }
    return bytes;
}

static size_t run_watching_assemblies(sim_world_t *world, rdmud_time_t duration)
{
    size_t most = 0;
    for (rdmud_time_t time = 0; time < duration; time += 50 * US) {
        sim_world_run(world, 50 * US);
        size_t bytes = bytes_in_assembly(world->nodes[0]->engine);
        most = RDMUD_MAX(most, bytes);
    }
    return most;
}

static void check_incast(uint32_t senders, uint32_t queue_bytes, double loss)
{
    const rdmud_time_t duration = 120 * MS;
    sim_world_t *world = create_incast(senders, queue_bytes);
    world->network.conditions.loss = loss;
    start_senders(world, 1, senders, ENDLESS);
    assert_int_equal(BUDGET, run_watching_assemblies(world, duration / 3));
    for (uint32_t rank = 1; rank <= senders; rank++) {
        sim_flow(world, rank, 0)->lanes[RDMUD_LANE_ORDERED].delivered_bytes = 0;
    }
    size_t most = run_watching_assemblies(world, duration);

    uint64_t total = 0;
    uint64_t least = UINT64_MAX;
    for (uint32_t rank = 1; rank <= senders; rank++) {
        uint64_t bytes = delivered_bytes(sim_flow(world, rank, 0));
        total += bytes;
        least = RDMUD_MIN(least, bytes);
    }
    uint64_t goodput = percent_of_rate(total, duration, 10);
    sim_report("%u to 1: %zu bytes in assembly, goodput %" PRIu64 "%%, least share %" PRIu64 "%%",
               senders, most, goodput, 100 * least * senders / total);
    assert_int_equal(BUDGET, most);
    assert_in_range(goodput, 90, 100);
    assert_in_range(100 * least * senders / total, 60, 100);
    finish(world);
}

static void incast__through_a_shallow_queue(void)
{
    check_incast(256, 64 << 10, 0);
}

static void incast__through_a_deep_queue(void)
{
    check_incast(256, 2 << 20, 0);
}

static void incast__just_too_many(void)
{
    check_incast(GRANTS + 8, 2 << 20, 0);
}

static void incast__with_cts_lost(void)
{
    check_incast(128, 2 << 20, 0.05);
}

static void few__never_wait(void)
{
    sim_world_t *world = create_incast(GRANTS, 2 << 20);
    start_senders(world, 1, GRANTS, 10);
    sim_deliver_all(world, SECOND);
    assert_int_equal(0, COUNTER(world, 0, deferred_messages));
    finish(world);
}

static void small_messages__need_no_grant(void)
{
    enum {
        SENDERS = 128
    };
    sim_world_t *world = create_incast(SENDERS + 1, 2 << 20);
    start_senders(world, 1, SENDERS, ENDLESS);
    sim_world_run(world, 30 * MS);
    sim_flow_t *flow = sim_flow(world, SENDERS + 1, 0);
    sim_start_ping_pong(flow, 4000, 10);
    sim_world_run(world, 30 * MS);
    assert_true(sim_flow_delivered(flow));
    /* Waiting for a grant would take 5 ms, and the network's queue takes under 2. */
    assert_in_range(flow->lanes[RDMUD_LANE_ORDERED].worst_latency, 0, 2 * MS);
    finish(world);
}

/* Some stop in the middle of a message, and the others while they wait for a grant. */
static void stopped_senders__keep_nobody_waiting(void)
{
    enum {
        STOPPED = 3 * GRANTS
    };
    sim_world_t *world = create_incast(STOPPED + 1, 2 << 20);
    start_senders(world, 1, STOPPED, ENDLESS);
    sim_world_run(world, 20 * MS);
    for (uint32_t rank = 1; rank <= STOPPED; rank++) {
        sim_node_set_activity(world->nodes[rank], SIM_STALLED);
    }
    start_senders(world, STOPPED + 1, STOPPED + 1, 100);
    sim_deliver(sim_flow(world, STOPPED + 1, 0), 5 * MAX_TIMEOUT);
    assert_in_range(bytes_in_assembly(world->nodes[0]->engine), 0, 2 * BUDGET);
    finish(world);
}

static void computing_receiver__grants_nothing_once_it_is_full(void)
{
    sim_world_t *world = create_incast(128, 2 << 20);
    sim_node_set_activity(world->nodes[0], SIM_COMPUTING);
    start_senders(world, 1, 128, 3);
    for (int i = 0; i < 100; i++) {
        sim_world_run(world, 50 * MS);
        const rdmud_engine_t *engine = world->nodes[0]->engine;
        assert_in_range(engine->unread_bytes + bytes_in_assembly(engine), BUDGET / 2, 2 * BUDGET);
    }
    sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    assert_in_range(sim_deliver_all(world, SECOND), 0, 40 * MS);
    finish(world);
}

/* Every sender that holds a grant then needs a second one. */
static void both_lanes__do_not_wait_for_each_other(void)
{
    sim_world_t *world = create_incast(2 * GRANTS, 2 << 20);
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        sim_send(sim_flow(world, rank, 0), SIM_BULK, 2 * MESSAGE);
        sim_send(sim_flow(world, rank, 0), SIM_POSTED, MESSAGE);
    }
    assert_in_range(sim_deliver_all(world, SECOND), 0, MAX_TIMEOUT / 4);
    assert_int_not_equal(0, COUNTER(world, 0, deferred_messages));
    finish(world);
}

static sim_world_t *create_with_one_grant(uint32_t senders)
{
    sim_world_t *world = create_incast(senders, 2 << 20);
    world->nodes[0]->engine->config.buffer_budget = BUFFER;
    return world;
}

static void both_lanes__wait_for_a_grant_again(void)
{
    sim_world_t *world = create_with_one_grant(2);
    sim_flow_t *busy = sim_flow(world, 1, 0);
    for (int i = 0; i < 50; i++) {
        sim_send(busy, SIM_POSTED, MESSAGE);
        sim_send(busy, SIM_BULK, MESSAGE);
    }
    sim_world_run(world, 50 * US);
    start_senders(world, 2, 2, 2);
    sim_deliver(sim_flow(world, 2, 0), SECOND);
    assert_in_range(busy->lanes[RDMUD_LANE_ORDERED].delivered, 1, 10);
    assert_in_range(busy->lanes[RDMUD_LANE_BULK].delivered, 1, 10);
    finish(world);
}

static void absent_receiver__does_not_blame_the_holders(void)
{
    sim_world_t *world = create_incast(4 * GRANTS, 2 << 20);
    start_senders(world, 1, 4 * GRANTS, ENDLESS);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(BUDGET, run_watching_assemblies(world, 10 * MS));
        sim_node_set_activity(world->nodes[0], SIM_STALLED);
        sim_world_run(world, 2 * MAX_TIMEOUT);
        sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    }
    assert_int_equal(BUDGET, run_watching_assemblies(world, 10 * MS));
    finish(world);
}

static void stop_in_mid_message(sim_world_t *world, uint32_t rank)
{
    sim_send(sim_flow(world, rank, 0), SIM_POSTED, 4 * MESSAGE);
    sim_node_set_activity(world->nodes[rank], SIM_STALLED);
    sim_world_run(world, MS);
}

/* The RTS is kept beyond a gap, so its sender has nothing left to probe with. */
static void lost_cts__after_an_acknowledged_rts(void)
{
    sim_world_t *world = create_with_one_grant(3);
    stop_in_mid_message(world, 1);
    start_senders(world, 3, 3, 1);
    sim_world_run(world, MS);
    sim_flow_t *flow = sim_flow(world, 2, 0);
    sim_send(flow, SIM_COPIED, 8); /* its ack reports the incast */
    sim_world_run(world, MS);
    sim_port_t *port = &world->nodes[2]->link.port;
    port->mute = true;
    sim_send(flow, SIM_COPIED, 8);
    sim_world_run(world, 10 * US);
    port->mute = false;
    sim_send(flow, SIM_POSTED, MESSAGE);
    sim_world_run(world, 10 * MS);
    assert_int_equal(2, COUNTER(world, 0, deferred_messages));

    port->deaf = true;
    sim_world_run(world, 4 * MAX_TIMEOUT);
    port->deaf = false;
    sim_deliver(flow, SECOND);
    finish(world);
}

/* The senders that wait for a grant have all of their message in the reorder buffer, and will
 * send no more. */
static void shortage__is_sat_out(void)
{
    sim_world_t *world = create_with_one_grant(3);
    stop_in_mid_message(world, 1);
    world->network.filter = drop_first_packets;
    for (uint32_t rank = 2; rank <= 3; rank++) {
        sim_send(sim_flow(world, rank, 0), SIM_POSTED, 8);
        sim_send(sim_flow(world, rank, 0), SIM_POSTED, 12000);
    }
    sim_world_run(world, MS);
    world->network.filter = NULL;
    sim_world_run(world, 10 * MS);
    assert_int_equal(2, COUNTER(world, 0, deferred_messages));

    sim_heap.largest = 10000;
    sim_world_run(world, 2 * MAX_TIMEOUT);
    assert_int_not_equal(0, sim_heap.failures);
    sim_heap.largest = 0;
    finish(world);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(incast__through_a_shallow_queue, 1),
        SIM_TEST(incast__through_a_deep_queue, 1),
        SIM_TEST(incast__just_too_many, 1),
        SIM_TEST(incast__with_cts_lost, 1),
        SIM_TEST(few__never_wait, 1),
        SIM_TEST(small_messages__need_no_grant, 1),
        SIM_TEST(stopped_senders__keep_nobody_waiting, 2),
        SIM_TEST(computing_receiver__grants_nothing_once_it_is_full, 2),
        SIM_TEST(both_lanes__do_not_wait_for_each_other, 2),
        SIM_TEST(both_lanes__wait_for_a_grant_again, 2),
        SIM_TEST(absent_receiver__does_not_blame_the_holders, 1),
        SIM_TEST(lost_cts__after_an_acknowledged_rts, 2),
        SIM_TEST(shortage__is_sat_out, 2),
    };
    return sim_run_tests("grants", tests, SIM_COUNT(tests));
}
