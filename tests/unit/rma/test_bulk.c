/* What large and many operations get from an adapter: a connection from the first byte on, room on
 * it, and gathering without one. Rank 0 is the origin, and rank 1 the target. */
#include "tests/unit/scenario.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    LARGE = 16 * MIB,
    STEPS = 4, /* in the making of a connection */
};
#define PATIENCE_FOR_A_STEP (20 * MS)

static sim_access_t *prepare(sim_world_t *world, rdmud_rma_kind_t kind, size_t length)
{
    sim_window_t *window = sim_window_create(world->nodes[1], length, SIM_ALL_RIGHTS);
    return sim_access_create(world->nodes[0], window, kind, 0, length, true);
}

/* Puts or gets, by the seed. Returns how long that took. */
static rdmud_time_t transfer(sim_world_t *world, size_t length)
{
    sim_access_t *access = prepare(world, sim_seed() % 2, length);
    rdmud_time_t start = world->clock.now;
    sim_access_start(access);
    assert_int_equal(RDMUD_RMA_DONE, sim_access_await(access));
    return world->clock.now - start;
}

static rdmud_time_t time_by_messages(size_t length)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    rdmud_time_t time = transfer(world, length);
    sim_traffic_finish(world, SECOND);
    return time;
}

/* Each step in the making of a connection takes up to `lag`. */
static sim_world_t *create_strangers(uint32_t count, rdmud_time_t lag)
{
    sim_node_config_t config = node_with_connections(1);
    config.rc.deferral = 1;
    config.rc.lag = lag;
    return sim_traffic_create(count, &config);
}

static rdmud_pin_advice_t announce(sim_world_t *world, uint32_t from, uint32_t to, size_t length,
                                   unsigned access)
{
    sim_node_t *node = world->nodes[from];
    rdmud_contact_t contact = sim_node_contact(node, world->nodes[to]);
    rdmud_peer_t *peer = NULL;
    assert_int_equal(0, rdmud_engine_connect(node->engine, &contact, &peer));
    rdmud_pin_advice_t advice =
        rdmud_rma_announce(node->engine, peer,
                           &(rdmud_region_t){.length = length, .access = access}, world->clock.now);
    sim_node_reschedule(node);
    return advice;
}

static void announce__earns_a_connection_from_256_kib_at_any_mtu(void)
{
    sim_node_config_t config = node_with_connections(1);
    config.link.mtu = (uint16_t) (1024 << sim_seed() % 3);
    sim_world_t *world = sim_traffic_create(2, &config);
    assert_int_equal(0, announce(world, 0, 1, 255 * KIB, RDMUD_ACCESS_LOCAL_WRITE).for_rdma);
    assert_int_equal(1, announce(world, 0, 1, 256 * KIB, RDMUD_ACCESS_LOCAL_WRITE).for_rdma);
    sim_world_settle(world, SECOND);
    assert_true(are_connected(world, 0, 1));
    assert_int_equal(1, announce(world, 1, 0, 1, RDMUD_ACCESS_REMOTE_READ).for_rdma);
    sim_traffic_finish(world, SECOND);
}

static void announce__earns_nothing_on_a_path_that_loses_until_it_stops(void)
{
    sim_world_t *world = create_strangers(2, MS);
    world->network.conditions.loss = 0.1;
    sim_start_stream(sim_flow(world, 0, 1), bulk_stream(4, 100000));
    sim_deliver_all(world, PATIENCE);
    assert_int_equal(0, announce(world, 0, 1, LARGE, 0).for_rdma);
    assert_int_equal(0, announce(world, 1, 0, LARGE, 0).for_rdma);
    assert_int_equal(0, world->nodes[0]->rc.qp_count + world->nodes[1]->rc.qp_count);
    world->network.conditions.loss = 0;
    (void) transfer(world, LARGE);
    assert_in_range(COUNTER(world, 0, rdma_bytes), LARGE / 2, LARGE);
    sim_traffic_finish(world, SECOND);
}

static void announce__advises_gathering_only_for_a_long_source_on_an_adapter(void)
{
    for (uint32_t can_pin = 0; can_pin < 2; can_pin++) {
        sim_node_config_t config = sim_default_node();
        config.link.can_pin = can_pin;
        sim_world_t *world = sim_traffic_create(2, &config);
        rdmud_pin_advice_t advice = announce(world, 0, 1, MIB, RDMUD_ACCESS_REMOTE_READ);
        assert_int_equal(can_pin, advice.for_gather);
        assert_int_equal(0, advice.for_rdma);
        assert_int_equal(0, announce(world, 0, 1, MIB, RDMUD_ACCESS_LOCAL_WRITE).for_gather);
        assert_int_equal(0, announce(world, 0, 1, RDMUD_LEAST_GATHER - 1, 0).for_gather);
        sim_traffic_finish(world, SECOND);
    }
}

/* The target knows of the gets from its own announcements, and keeps the origin's connection. */
static void announce__stands_in_for_traffic_messages(void)
{
    sim_world_t *world = create_strangers(3, 0);
    earn_connection(world, 0, 1);
    sim_window_t *window = sim_window_create(world->nodes[1], 40 * FRAGMENT, SIM_ALL_RIGHTS);
    uint64_t packets = COUNTER(world, 0, sent_packets);
    for (int i = 0; i < 200; i++) {
        (void) announce(world, 1, 0, 40 * FRAGMENT, RDMUD_ACCESS_REMOTE_READ);
        sim_access_t *get =
            sim_access_create(world->nodes[0], window, RDMUD_RMA_GET, 0, 40 * FRAGMENT, true);
        get->rma.is_announced = true;
        sim_access_start(get);
        sim_send(sim_flow(world, 1, 2), SIM_BULK, 40 * FRAGMENT);
        sim_world_run(world, 10 * MS);
    }
    assert_int_equal(packets, COUNTER(world, 0, sent_packets));
    assert_int_equal(0, COUNTER(world, 1, rc_closed));
    sim_traffic_finish(world, SECOND);
}

static void first_transfer__waits_for_its_connection(void)
{
    sim_world_t *world = create_strangers(2, 5 * MS);
    assert_in_range(transfer(world, 256 * KIB), 0, 16 * MS);
    assert_int_equal(256 * KIB, COUNTER(world, 0, rdma_bytes));
    sim_traffic_finish(world, SECOND);
}

static void first_transfer__earns_a_connection_on_each_rail(void)
{
    sim_node_config_t config = node_with_connections(2);
    config.further_mtus[0] = config.link.mtu;
    config.stripes = true;
    config.rc.deferral = 1;
    config.rc.lag = MS;
    sim_world_t *world = sim_traffic_create(2, &config);
    assert_int_equal(3, announce(world, 0, 1, LARGE, 0).for_rdma);
    (void) transfer(world, LARGE);
    assert_int_equal(LARGE, COUNTER(world, 0, rdma_bytes));
    assert_true(COUNTER(world, 0, striped_bytes) > 0);
    sim_traffic_finish(world, SECOND);
}

static void first_transfer__is_hardly_delayed_by_a_refusal_or_failure(void)
{
    rdmud_time_t usual = time_by_messages(MIB);
    for (int mishap = 0; mishap < 6; mishap++) {
        sim_world_t *world = create_strangers(3, 100 * US);
        sim_rc_config_t *config = &world->nodes[mishap % 2]->rc.config;
        if (mishap < 4) {
            *(mishap < 2 ? &config->open_failure : &config->connect_failure) = 1;
        } else {
            earn_connection(world, mishap % 2, 2);
        }
        assert_in_range(transfer(world, MIB), 0, usual + MS);
        assert_int_equal(0, COUNTER(world, 0, rdma_bytes));
        sim_traffic_finish(world, SECOND);
    }
}

static void first_transfer__waits_only_briefly_for_a_connection_that_is_stuck(void)
{
    rdmud_time_t usual = time_by_messages(4 * MIB) * 11 / 10 + 70 * ROUND_TRIP;
    sim_world_t *world = create_strangers(2, 0);
    world->nodes[sim_seed() / 2 % 2]->rc.config.lag = 100 * SECOND;
    assert_in_range(transfer(world, 4 * MIB), 0, STEPS * PATIENCE_FOR_A_STEP + usual);
    rdmud_connection_state_t state = state_of(world, 0, 1);
    rdmud_time_t second = transfer(world, 4 * MIB);
    assert_true(second <= usual || state != state_of(world, 0, 1));
    sim_traffic_finish(world, PATIENCE);
}

/* The target looks at its links only now and then, so every step is overdue. */
static void first_transfer__leaves_most_for_the_connection_of_a_target_that_computes(void)
{
    sim_world_t *world = create_strangers(2, 10 * US);
    sim_access_t *access = prepare(world, sim_seed() % 2, 256 * KIB);
    sim_access_start(access);
    for (int i = 0; i < 10 && access->is_running; i++) {
        sim_node_set_activity(world->nodes[1], SIM_STALLED);
        sim_world_run(world, 100 * MS);
        sim_node_set_activity(world->nodes[1], SIM_RUNNING);
        sim_world_run(world, 5 * US);
    }
    assert_false(access->is_running);
    assert_in_range(COUNTER(world, 0, rdma_bytes), 256 * KIB / 100 * 95, 256 * KIB - 1);
    sim_traffic_finish(world, SECOND);
}

static void first_transfer__is_sent_by_an_origin_that_closes_meanwhile(void)
{
    sim_world_t *world = create_strangers(2, 10 * MS);
    sim_access_t *put = prepare(world, RDMUD_RMA_PUT, MIB);
    put->is_unchecked = true;
    memcpy(put->window->memory.shadow, put->local.bytes, MIB);
    sim_access_start(put);
    sim_world_run(world, sim_seed() % 2 * 5 * MS);
    rdmud_engine_begin_close(world->nodes[0]->engine, world->clock.now);
    assert_false(rdmud_engine_drained(world->nodes[0]->engine));
    sim_node_close(world->nodes[0]);
    sim_world_settle(world, SECOND);
    sim_check_windows(world);
    sim_traffic_destroy(world);
}

static void first_transfer__survives_any_misfortune(void)
{
    sim_world_t *world = create_strangers(2, 50 * MS);
    for (int rank = 0; rank < 2; rank++) {
        sim_rc_config_t *config = &world->nodes[rank]->rc.config;
        config->open_failure = config->connect_failure = 0.1;
        config->breakage = sim_chance(&world->random, 0.5) ? 0.02 : 0;
        config->lag = sim_any_scale(&world->random, US, 50 * MS);
    }
    world->network.conditions.loss = sim_chance(&world->random, 0.5) ? 0.05 : 0;
    sim_heap.fail_from = sim_heap.requests + sim_any_scale(&world->random, 0, 60);
    sim_heap.fail_count = sim_between(&world->random, 1, 3);
    for (int rank = 0; rank < 2; rank++) {
        sim_start_accesses(world->nodes[rank], world->nodes[1 - rank],
                           (sim_plan_t){.count = 4,
                                        .min_length = 256 * KIB,
                                        .max_length = 600 * KIB,
                                        .depth = 2,
                                        .atomics = 0.2,
                                        .pinning = 0.9});
    }
    sim_traffic_finish(world, PATIENCE);
}

static sim_world_t *create_gathering_pair(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.can_pin = true;
    return acquainted_pair(&config);
}

static void gather__takes_every_packet_of_a_put_or_a_reply_from_where_it_lies(void)
{
    sim_world_t *world = create_gathering_pair();
    (void) transfer(world, MIB);
    assert_in_range(world->nodes[sim_seed() % 2]->link.gathers, MIB / FRAGMENT, MIB / FRAGMENT + 8);
    world->network.conditions.loss = 0.1;
    (void) transfer(world, MIB);
    sim_traffic_finish(world, SECOND);
}

static void gather__ends_when_the_region_is_withdrawn_under_a_reply(void)
{
    sim_world_t *world = create_gathering_pair();
    sim_access_t *get = prepare(world, RDMUD_RMA_GET, 200 * KIB);
    get->is_unchecked = true;
    memcpy(get->local.shadow, get->window->memory.bytes, 200 * KIB);
    sim_access_start(get);
    sim_world_run(world, ONE_WAY + 20 * US);
    uint64_t gathers = world->nodes[1]->link.gathers;
    assert_in_range(gathers, 1, 100 * KIB / FRAGMENT);
    sim_window_withdraw(get->window);
    assert_int_equal(RDMUD_RMA_DONE, sim_access_await(get));
    assert_memory_equal(get->local.shadow, get->local.bytes, 200 * KIB);
    assert_int_equal(gathers, world->nodes[1]->link.gathers);
    sim_traffic_finish(world, SECOND);
}

static void start_burst(sim_world_t *world, uint64_t count)
{
    sim_start_accesses(
        world->nodes[0], world->nodes[1],
        (sim_plan_t){.count = count, .min_length = 8, .max_length = 8, .depth = 500, .pinning = 1});
}

static void burst__stays_on_the_adapter_and_needs_no_target(void)
{
    sim_world_t *world = connected_pair(NULL);
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    start_burst(world, 1000);
    sim_await_accesses(world, 100 * MS);
    assert_int_equal(8000, COUNTER(world, 0, rdma_bytes));
    sim_node_set_activity(world->nodes[1], SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

static void burst__goes_on_by_messages_after_a_break(void)
{
    sim_world_t *world = connected_pair(NULL);
    start_burst(world, 500);
    sim_world_run(world, sim_between(&world->random, 0, 200 * US));
    sim_rc_break(&world->nodes[sim_seed() % 2]->rc);
    sim_await_accesses(world, SECOND);
    assert_in_range(COUNTER(world, 0, rdma_bytes), 0, 8 * 499);
    sim_traffic_finish(world, SECOND);
}

static void burst__holds_up_neither_an_atomic_nor_a_large_transfer(void)
{
    sim_world_t *world = connected_pair(NULL);
    start_burst(world, 10000);
    sim_access_t *lock = prepare(world, RDMUD_RMA_SWAP, 8);
    sim_access_start(lock);
    sim_world_run(world, 2 * ROUND_TRIP);
    assert_false(lock->is_running);
    assert_in_range(transfer(world, 100 * KIB), 0, MS);
    assert_false(sim_accesses_done(world));
    sim_traffic_finish(world, SECOND);
}

static void atomic__does_not_wait_for_the_connection_of_a_large_transfer(void)
{
    sim_world_t *world = create_strangers(2, 100 * SECOND);
    sim_access_start(prepare(world, RDMUD_RMA_PUT, MIB));
    sim_access_t *lock = prepare(world, RDMUD_RMA_SWAP, 8);
    sim_access_t *small = prepare(world, RDMUD_RMA_GET, 8);
    sim_access_start(lock);
    sim_access_start(small);
    sim_world_run(world, 2 * ROUND_TRIP);
    assert_false(lock->is_running || small->is_running);
    sim_traffic_finish(world, PATIENCE);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(announce__earns_a_connection_from_256_kib_at_any_mtu, 3),
        SIM_TEST(announce__earns_nothing_on_a_path_that_loses_until_it_stops, 2),
        SIM_TEST(announce__advises_gathering_only_for_a_long_source_on_an_adapter, 1),
        SIM_TEST(announce__stands_in_for_traffic_messages, 1),
        SIM_TEST(first_transfer__waits_for_its_connection, 10),
        SIM_TEST(first_transfer__earns_a_connection_on_each_rail, 2),
        SIM_TEST(first_transfer__is_hardly_delayed_by_a_refusal_or_failure, 2),
        SIM_TEST(first_transfer__waits_only_briefly_for_a_connection_that_is_stuck, 16),
        SIM_TEST(first_transfer__leaves_most_for_the_connection_of_a_target_that_computes, 2),
        SIM_TEST(first_transfer__is_sent_by_an_origin_that_closes_meanwhile, 4),
        SIM_TEST(first_transfer__survives_any_misfortune, 30),
        SIM_TEST(gather__takes_every_packet_of_a_put_or_a_reply_from_where_it_lies, 2),
        SIM_TEST(gather__ends_when_the_region_is_withdrawn_under_a_reply, 1),
        SIM_TEST(burst__stays_on_the_adapter_and_needs_no_target, 1),
        SIM_TEST(burst__goes_on_by_messages_after_a_break, 6),
        SIM_TEST(burst__holds_up_neither_an_atomic_nor_a_large_transfer, 2),
        SIM_TEST(atomic__does_not_wait_for_the_connection_of_a_large_transfer, 1),
    };
    return sim_run_tests("bulk", tests, SIM_COUNT(tests));
}
