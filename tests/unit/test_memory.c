/* What the engine allocates, and how it does without. */
#include "tests/unit/scenario.h"

static size_t bytes_for_each_idle_peer(sim_node_config_t config)
{
    /* Just past a power of two, where the tables are emptiest. */
    enum {
        PEERS = 2049,
        MALLOC_OVERHEAD = 16
    };
    config.engine.buffer_budget = 16 << 10; /* what the shared pool keeps is no peer's cost */
    config.link.send_depth = config.link.buffers = 16;
    sim_world_t *world = sim_traffic_create(1 + PEERS, &config);
    for (uint32_t rank = 1; rank <= PEERS; rank++) {
        sim_start_ping_pong(sim_flow(world, rank, 0), 3000, 2);
    }
    sim_deliver_all(world, PATIENCE);
    sim_world_settle(world, PATIENCE);
    assert_int_equal(PEERS, COUNTER(world, 0, peers));
    for (uint32_t rank = 1; rank <= PEERS; rank++) {
        sim_node_kill(world->nodes[rank]);
    }

    size_t each = (sim_heap.bytes + MALLOC_OVERHEAD * sim_heap.blocks) / PEERS;
    sim_report("%zu bytes for each of %d peers, the engine itself included", each, PEERS);
    sim_traffic_finish(world, SECOND);
    return each;
}

static void peer__idle_costs_at_most_256_bytes(void)
{
    assert_in_range(bytes_for_each_idle_peer(sim_default_node()), 32, 256);
}

static void peer__a_second_path_costs_at_most_128_more(void)
{
    sim_node_config_t config = sim_default_node();
    size_t with_one = bytes_for_each_idle_peer(config);
    config.further_mtus[0] = config.link.mtu;
    config.has_last_resort = true;
    assert_in_range(bytes_for_each_idle_peer(config) - with_one, 1, 128);
}

static void ping_pong__allocates_nothing(void)
{
#ifdef __SANITIZE_ADDRESS__
    const uint64_t per_message = 4; /* the pool keeps nothing, so that ASan sees stale use */
#else
    const uint64_t per_message = 0;
#endif
    sim_world_t *world = acquainted_pair(NULL);
    uint64_t requests = sim_heap.requests;
    sim_start_ping_pong(sim_flow(world, 0, 1), 8, 1000);
    sim_deliver_all(world, SECOND);
    assert_in_range(sim_heap.requests - requests, 0, 2000 * per_message);
    sim_traffic_finish(world, SECOND);
}

static void send_reserve__refuses_beyond_its_budget_until_acked(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.buffer_budget = 64 << 10;
    sim_world_t *world = acquainted_pair(&config);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    for (int round = 0; round < 3; round++) {
        flow->copies_refused = 0;
        for (int i = 0; i < 100; i++) {
            sim_send(flow, SIM_COPIED, 1800);
        }
        assert_in_range(100 - flow->copies_refused, 16, config.engine.buffer_budget / 1800);
        sim_deliver_all(world, SECOND);
    }
    assert_null(rdmud_send_reserve(flow->from->engine, flow->peer, 0, SIZE_MAX, world->clock.now));
    sim_traffic_finish(world, SECOND);
}

static void send_reserve__silent_peers_leave_room_for_the_others(void)
{
    enum {
        SILENT = 3
    };
    sim_node_config_t config = sim_default_node();
    config.engine.buffer_budget = 256 << 10;
    sim_world_t *world = sim_traffic_create(2 + SILENT, &config);
    for (uint32_t rank = 2; rank < world->node_count; rank++) {
        sim_node_set_activity(world->nodes[rank], SIM_STALLED);
        while (0 == sim_flow(world, 0, rank)->copies_refused) {
            sim_send(sim_flow(world, 0, rank), SIM_COPIED, 1000);
        }
    }
    sim_start_ping_pong(sim_flow(world, 0, 1), 1000, 100);
    sim_deliver(sim_flow(world, 1, 0), SECOND);
    assert_int_equal(0, sim_flow(world, 0, 1)->copies_refused);
    for (uint32_t rank = 2; rank < world->node_count; rank++) {
        sim_node_set_activity(world->nodes[rank], SIM_RUNNING);
    }
    sim_traffic_finish(world, PATIENCE);
}

static void reorder_buffer__one_sender_runs_only_so_far_past_a_gap(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.receive_room = 128;
    sim_world_t *world = sim_traffic_create(2, &config);
    world->network.filter = drop_first_packets;
    sim_send(sim_flow(world, 1, 0), SIM_BULK, 2 << 20);
    sim_world_run(world, SECOND);
    assert_in_range(COUNTER(world, 0, early_packets), 128, 3 * 128);
    world->network.filter = NULL;
    sim_traffic_finish(world, PATIENCE);
}

static void reorder_buffer__stays_within_its_budget(void)
{
    enum {
        SENDERS = 16,
        BUDGET = 256 << 10
    };
    sim_node_config_t config = sim_default_node();
    config.engine.buffer_budget = BUDGET;
    config.engine.copy_safely = NULL; /* a sender's stage would count as the receiver's */
    sim_world_t *world = sim_traffic_create(1 + SENDERS, &config);
    size_t engines = sim_heap.bytes;
    world->network.filter = drop_first_packets;
    for (uint32_t rank = 1; rank <= SENDERS; rank++) {
        sim_send(sim_flow(world, rank, 0), SIM_BULK, 200000);
    }
    sim_world_run(world, SECOND);
    assert_true(COUNTER(world, 0, refused_packets) > 0);
    assert_in_range(sim_heap.peak_bytes - engines, BUDGET, BUDGET + BUDGET / 4);
    world->network.filter = NULL;
    sim_traffic_finish(world, PATIENCE);
}

/* Touches every allocation: strangers, copies, splits, reorder buffers, shelves, notices, and
 * tables that grow. Returns how many requests were made to fail. */
static uint64_t run_with_failures(uint64_t first, uint64_t count, uint32_t node_count)
{
    sim_heap = (sim_heap_t){.fail_from = first, .fail_count = count};
    sim_node_config_t config = sim_default_node();
    config.engine.buffer_budget = 32 << 10;
    config.engine.silence_warning = 2 * MS;
    config.engine.contact_timeout = 0;
    config.link.balk = 0.2;
    sim_world_t *world = sim_traffic_create(node_count, &config);
    world->network.conditions.loss = 0.15;
    sim_stream_t stream = {.count = 60 / node_count, .max_length = 20000, .share = {2, 1, 1}};
    for (uint32_t rank = 1; rank < node_count; rank++) {
        sim_start_stream(sim_flow(world, rank, 0), stream);
        sim_start_stream(sim_flow(world, 0, rank), stream);
    }
    const sim_activity_t activities[] = {SIM_STALLED, SIM_COMPUTING, SIM_RUNNING};
    for (size_t i = 0; i < SIM_COUNT(activities); i++) {
        sim_node_set_activity(world->nodes[1], activities[i]);
        sim_world_run(world, 20 * MS);
    }
    assert_int_not_equal(0, world->nodes[0]->silent_events + sim_heap.failures);
    sim_traffic_finish(world, PATIENCE);
    SIM_CHECK(0 == sim_heap.blocks, "a leak after request %" PRIu64 " failed", first);
    return sim_heap.failures;
}

/* And the rest: regions, segments, replies, and connections that open, break and close. */
static uint64_t access_with_failures(uint64_t first, uint64_t count, uint32_t node_count)
{
    sim_heap = (sim_heap_t){.fail_from = first, .fail_count = count};
    sim_node_config_t config = node_with_connections(1);
    config.engine.buffer_budget = 32 << 10;
    config.engine.segment_size = 4000;
    config.engine.rc_threshold = 4;
    config.engine.rc_half_life = 100 * US;
    config.rc.lag = 20 * US;
    config.rc.breakage = 0.01;
    sim_world_t *world = sim_traffic_create(node_count, &config);
    world->network.conditions.loss = 0.02;
    sim_plan_t plan = {
        .count = 20, .max_length = 10000, .depth = 4, .atomics = 0.2, .pinning = 0.5};
    for (uint32_t rank = 1; rank < node_count; rank++) {
        sim_start_accesses(world->nodes[rank], world->nodes[0], plan);
        sim_start_accesses(world->nodes[0], world->nodes[rank], plan);
        sim_await_accesses(world, PATIENCE);
    }
    assert_int_not_equal(0, COUNTER(world, 0, rdma_bytes) + sim_heap.failures);
    sim_traffic_finish(world, PATIENCE);
    SIM_CHECK(0 == sim_heap.blocks, "a leak after request %" PRIu64 " failed", first);
    return sim_heap.failures;
}

static void fail_each_in_turn(uint64_t (*run)(uint64_t, uint64_t, uint32_t), uint64_t count,
                              uint32_t node_count)
{
    uint64_t first = 1;
    while (0 != run(first, count, node_count)) {
        first++;
    }
    sim_report("%" PRIu64 " allocations", first - 1);
    assert_true(first > 30);
}

static void allocation__each_fails_in_turn(void)
{
    fail_each_in_turn(run_with_failures, 1, 2);
}

static void allocation__each_starts_a_run_of_failures(void)
{
    fail_each_in_turn(run_with_failures, 25, 2);
}

static void allocation__each_fails_in_turn_among_many_peers(void)
{
    fail_each_in_turn(run_with_failures, 1, 20);
}

static void allocation__each_fails_in_turn_among_accesses(void)
{
    fail_each_in_turn(access_with_failures, 1, 3);
    fail_each_in_turn(access_with_failures, 25, 3);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(peer__idle_costs_at_most_256_bytes, 1),
        SIM_TEST(peer__a_second_path_costs_at_most_128_more, 1),
        SIM_TEST(ping_pong__allocates_nothing, 1),
        SIM_TEST(send_reserve__refuses_beyond_its_budget_until_acked, 1),
        SIM_TEST(send_reserve__silent_peers_leave_room_for_the_others, 1),
        SIM_TEST(reorder_buffer__one_sender_runs_only_so_far_past_a_gap, 2),
        SIM_TEST(reorder_buffer__stays_within_its_budget, 2),
        SIM_TEST(allocation__each_fails_in_turn, 5),
        SIM_TEST(allocation__each_starts_a_run_of_failures, 5),
        SIM_TEST(allocation__each_fails_in_turn_among_many_peers, 1),
        SIM_TEST(allocation__each_fails_in_turn_among_accesses, 1),
    };
    return sim_run_tests("memory", tests, SIM_COUNT(tests));
}
