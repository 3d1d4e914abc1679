/* Who gets a connection, and that no mishap with one harms a message. The simulated adapter fails
 * any test that opens more than rc_max. */
#include "tests/unit/scenario.h"

static sim_world_t *create_world(uint32_t node_count, uint32_t rc_max)
{
    sim_node_config_t config = node_with_connections(rc_max);
    return sim_traffic_create(node_count, &config);
}

static void start_both_ways(sim_world_t *world, uint32_t a, uint32_t b, uint64_t count)
{
    sim_start_stream(sim_flow(world, a, b), mixed_stream(count));
    sim_start_stream(sim_flow(world, b, a), mixed_stream(count));
}

static void quieten(sim_world_t *world)
{
    sim_deliver_all(world, PATIENCE);
    sim_world_settle(world, PATIENCE);
}

static void finish_on_datagrams(sim_world_t *world)
{
    quieten(world);
    assert_null(connection_of(world, 0, 1));
    assert_null(connection_of(world, 1, 0));
    sim_traffic_finish(world, SECOND);
}

static void promotion__is_earned_and_then_carries_the_data(void)
{
    sim_world_t *world = create_world(2, 1);
    acquaint(world, 0, 1);
    assert_int_equal(0, world->nodes[0]->rc.qp_count + world->nodes[1]->rc.qp_count);
    earn_connection(world, 0, 1);

    sim_trap_t datagrams = {.from = 0, .kinds = SIM_DATA};
    sim_set_trap(world, &datagrams);
    start_both_ways(world, 0, 1, 500);
    quieten(world);
    assert_int_equal(0, datagrams.matched);
    assert_true(COUNTER(world, 0, rc_packets) > 500);
    assert_int_equal(1, COUNTER(world, 0, rc_peers));
    assert_int_equal(1, COUNTER(world, 1, rc_peers));
    sim_traffic_finish(world, SECOND);
}

static void promotion__spares_self_and_lossy_paths(void)
{
    sim_world_t *world = create_world(2, 1);
    sim_start_stream(sim_flow(world, 0, 0), mixed_stream(1000));
    quieten(world);
    assert_int_equal(0, world->nodes[0]->rc.qp_count);

    world->network.conditions.loss = 0.1;
    sim_start_stream(sim_flow(world, 0, 1), bulk_stream(40, 100000));
    finish_on_datagrams(world);
}

static void offer__crossed_makes_one_connection(void)
{
    sim_world_t *world = create_world(2, 1);
    acquaint(world, 0, 1);
    world->network.conditions.loss = 0.1;
    start_both_ways(world, 0, 1, 100);
    for (uint32_t rank = 0; rank < 2; rank++) {
        sim_flow_t *flow = sim_flow(world, rank, 1 - rank);
        sim_send(flow, SIM_COPIED, 8);
        rdmud_connection_offer(flow->from->engine, flow->peer->flow, world->clock.now);
        assert_int_equal(RDMUD_STATE_OFFERED, state_of(world, rank, 1 - rank));
    }
    quieten(world);
    assert_true(are_connected(world, 0, 1));
    assert_int_equal(2, world->nodes[0]->rc.qp_count + world->nodes[1]->rc.qp_count);
    sim_traffic_finish(world, SECOND);
}

static void offer__refused_is_repeated_ever_less_often(void)
{
    sim_world_t *world = create_world(1, 1);
    sim_node_config_t plain = sim_default_node();
    sim_world_add_node(world, &plain);
    sim_stream_t stream = mixed_stream(5000);
    stream.max_burst = 8;
    stream.max_pause = 20 * MS;
    sim_start_stream(sim_flow(world, 0, 1), stream);
    assert_in_range(sim_deliver_all(world, PATIENCE), 400 * MS, 3 * SECOND);
    assert_in_range(COUNTER(world, 0, rc_refusals), 2, 5);
    finish_on_datagrams(world);
}

static void offer__fails_to_open_or_connect_on_either_side(void)
{
    for (int failure = 0; failure < 4; failure++) {
        sim_world_t *world = create_world(2, 1);
        sim_node_t *failing = world->nodes[failure % 2];
        sim_rc_config_t *config = &failing->rc.config;
        *(failure < 2 ? &config->open_failure : &config->connect_failure) = 1;
        start_both_ways(world, 0, 1, 500);
        quieten(world);
        assert_in_range(sim_node_counters(failing)->rc_failures, 1, 2);
        assert_int_equal(0, COUNTER(world, 0, rc_packets) + COUNTER(world, 1, rc_packets));
        finish_on_datagrams(world);
    }
}

static void break__in_mid_message_loses_nothing_and_is_not_for_ever(void)
{
    sim_world_t *world = connected_pair(NULL);
    start_both_ways(world, 0, 1, 200);
    sim_send(sim_flow(world, 0, 1), SIM_POSTED, 1 << 20);
    sim_world_run(world, sim_between(&world->random, 5 * US, 500 * US));
    sim_rc_break(&world->nodes[sim_seed() % 2]->rc);
    quieten(world);
    assert_true(world->nodes[0]->rc.lost_datagrams > 0);
    assert_int_equal(0, world->nodes[0]->rc.open_qps + world->nodes[1]->rc.open_qps);

    sim_world_run(world, SECOND);
    earn_connection(world, 0, 1);
    sim_traffic_finish(world, SECOND);
}

static void break__that_nobody_reports_only_slows(void)
{
    sim_world_t *world = connected_pair(NULL);
    world->nodes[0]->rc.config.lag = world->nodes[1]->rc.config.lag = 500 * SECOND;
    sim_rc_break(&world->nodes[0]->rc);
    start_both_ways(world, 0, 1, 300);
    assert_in_range(sim_deliver_all(world, PATIENCE), 0, 60 * MS);
    finish_on_datagrams(world);
}

static void talk_to(sim_world_t *world, uint32_t first, uint32_t count, rdmud_time_t duration)
{
    for (rdmud_time_t end = world->clock.now + duration; world->clock.now < end;) {
        for (uint32_t rank = first; rank < first + count; rank++) {
            sim_send(sim_flow(world, 0, rank), SIM_BULK, 40 * FRAGMENT);
        }
        sim_world_run(world, 10 * MS);
    }
}

static void busy_set__is_followed_when_it_changes(void)
{
    enum {
        PLACES = 3
    };
    sim_world_t *world = create_world(1 + 3 * PLACES, PLACES);
    static const uint32_t firsts[] = {1, 1 + PLACES, 1 + 2 * PLACES, 1};
    for (size_t i = 0; i < SIM_COUNT(firsts); i++) {
        talk_to(world, firsts[i], PLACES, 3 * SECOND);
        for (uint32_t rank = firsts[i]; rank < firsts[i] + PLACES; rank++) {
            assert_true(are_connected(world, 0, rank));
        }
        assert_int_equal(i * PLACES, COUNTER(world, 0, rc_closed));
    }
    assert_int_equal(0, COUNTER(world, 0, rc_failures));
    sim_traffic_finish(world, SECOND);
}

static void busy_set__keeps_a_peer_that_is_only_somewhat_less_busy(void)
{
    sim_world_t *world = create_world(3, 1);
    earn_connection(world, 0, 1);
    for (int i = 0; i < 100; i++) {
        talk_to(world, 1, 2, 10 * MS);
        talk_to(world, 2, 1, 10 * MS);
    }
    assert_true(are_connected(world, 0, 1));
    assert_int_equal(0, COUNTER(world, 0, rc_closed));
    sim_traffic_finish(world, SECOND);
}

/* The target's processor sees no transfer, and yet must not take the origin for idle. */
static void busy_set__includes_a_peer_that_uses_only_the_adapter(void)
{
    sim_world_t *world = create_world(3, 1);
    earn_connection(world, 0, 1);
    sim_window_t *window = sim_window_create(world->nodes[0], 40 * FRAGMENT, SIM_ALL_RIGHTS);
    sim_access_t *put =
        sim_access_create(world->nodes[1], window, RDMUD_RMA_PUT, 0, 40 * FRAGMENT, false);
    put->rma.local_region = &sim_window_create(world->nodes[1], 40 * FRAGMENT, 0)->memory.region;
    put->rma.local = put->rma.local_region->base;
    put->is_unchecked = true;
    memcpy(window->memory.shadow, put->rma.local, put->rma.length);
    for (int i = 0; i < 200; i++) {
        sim_access_start(put);
        talk_to(world, 2, 1, 10 * MS);
    }
    assert_int_equal(200 * put->rma.length, COUNTER(world, 1, rdma_bytes));
    assert_int_equal(0, COUNTER(world, 0, rc_closed));
    sim_traffic_finish(world, SECOND);
}

enum {
    RANKS = 8,
    FEW_PLACES = 2,
};

/* Every rank has sent to every other. In phases, each talks to one partner at a time. */
static void all_to_all(sim_world_t *world, uint32_t packets, bool in_phases)
{
    for (uint32_t phase = 1; phase < RANKS; phase++) {
        for (uint32_t rank = 0; rank < RANKS; rank++) {
            uint32_t partner = 0 == sim_seed() % 2 ? rank ^ phase : (rank + phase) % RANKS;
            sim_send(sim_flow(world, rank, partner), SIM_BULK, packets * 200);
        }
        if (in_phases) {
            sim_deliver_all(world, SECOND);
        }
    }
    sim_deliver_all(world, SECOND);
}

static void check_all_to_all(uint32_t packets, int rounds, bool in_phases)
{
    sim_node_config_t config = node_with_connections(FEW_PLACES);
    config.link.mtu = RDMUD_MIN_MTU;
    config.engine.rc_half_life = 50 * MS;
    sim_world_t *world = sim_traffic_create(RANKS, &config);
    for (int round = 0; round < rounds; round++) {
        all_to_all(world, packets, in_phases);
        sim_world_run(world, 20 * SECOND); /* computing */
    }
    uint64_t opened = 0;
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        assert_int_equal(0, COUNTER(world, rank, rc_closed));
        assert_in_range(COUNTER(world, rank, rc_opened), 0, FEW_PLACES);
        opened += COUNTER(world, rank, rc_opened);
    }
    assert_true(opened >= RANKS);
    sim_traffic_finish(world, SECOND);
}

static void all_to_all__at_once_causes_no_churn(void)
{
    check_all_to_all(50, 30, false);
}

static void all_to_all__in_phases_causes_no_churn(void)
{
    check_all_to_all(50, 30, true);
    check_all_to_all(400, 5, true);
}

static void close__drains_the_connection_first(void)
{
    sim_world_t *world = connected_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    world->network.conditions.loss = 0.1;
    for (uint32_t i = 0; i < 100; i++) {
        sim_send(flow, i % SIM_WAY_COUNT, 100 * i);
    }
    sim_window_t *window = sim_window_create(flow->to, 4 << 20, SIM_ALL_RIGHTS);
    sim_access_t *put = sim_access_create(flow->from, window, RDMUD_RMA_PUT, 0, 4 << 20, true);
    sim_access_start(put);
    sim_node_close(flow->from);
    sim_world_settle(world, SECOND);
    assert_int_equal(SIM_GONE, flow->from->activity);
    assert_int_equal(4 << 20, COUNTER(world, 0, rdma_bytes));
    assert_int_equal(1, COUNTER(world, 0, rc_closed));
    assert_int_equal(0, COUNTER(world, 0, abandoned_messages) + COUNTER(world, 0, rc_failures));
    assert_int_equal(0, flow->to->rc.open_qps);
    sim_traffic_finish(world, SECOND);
}

static void close__repeats_the_transfers_of_a_connection_that_breaks(void)
{
    sim_world_t *world = connected_pair(NULL);
    for (uint32_t rank = 0; rank < 2; rank++) {
        world->nodes[rank]->rc.config.deferral = 1;
        world->nodes[rank]->rc.config.lag = MS;
    }
    sim_window_t *window = sim_window_create(world->nodes[1], 100000, SIM_ALL_RIGHTS);
    sim_access_start(sim_access_create(world->nodes[0], window, RDMUD_RMA_PUT, 0, 100000, true));
    sim_rc_break(&world->nodes[0]->rc);
    sim_node_close(world->nodes[0]);
    sim_world_settle(world, SECOND);
    assert_int_equal(0, COUNTER(world, 0, rdma_bytes));
    assert_true(COUNTER(world, 1, received_bytes) >= 100000);
    assert_memory_equal(window->memory.shadow, window->memory.bytes, 100000);
    sim_traffic_finish(world, SECOND);
}

static void move_keys(rdmud_region_t *region, int port)
{
    region->handle.pinned = UINT64_C(1) << port;
    region->handle.remote_keys[port] = region->handle.remote_keys[0];
    region->local_keys[port] = region->local_keys[0];
    region->handle.remote_keys[0] = region->local_keys[0] = 0;
}

/* The nodes have few links, so each one's first is given a later number. */
static void transfer__uses_any_port(void)
{
    for (int port = 1; port < RDMUD_MAX_LINKS; port++) {
        sim_world_t *world = create_world(2, 1);
        for (uint32_t rank = 0; rank < 2; rank++) {
            world->nodes[rank]->engine->rails[0].connected->port = (uint8_t) port;
        }
        earn_connection(world, 0, 1);
        sim_window_t *window = sim_window_create(world->nodes[1], 100000, SIM_ALL_RIGHTS);
        move_keys(&window->memory.region, port);
        sim_access_t *put =
            sim_access_create(world->nodes[0], window, RDMUD_RMA_PUT, 0, 100000, true);
        move_keys((rdmud_region_t *) put->rma.local_region, port);
        sim_access_start(put);
        sim_world_settle(world, SECOND);
        assert_int_equal(100000, COUNTER(world, 0, rdma_bytes));
        sim_traffic_finish(world, SECOND);
    }
}

/* The sender has had no data from the receiver, whose offer is on its way as the sender leaves. */
static void leave__releases_a_peer_whose_offer_comes_too_late(void)
{
    sim_world_t *world = create_world(1, 0);
    sim_node_config_t config = node_with_connections(1);
    sim_world_add_node(world, &config);
    sim_trap_t offers = {.from = 1, .kinds = SIM_DATA, .drop = SIM_ALL};
    sim_set_trap(world, &offers);
    sim_send(sim_flow(world, 0, 1), SIM_BULK, 1 << 20);
    sim_node_close(world->nodes[0]);
    sim_world_settle(world, SECOND);
    assert_true(0 != offers.dropped);
    sim_traffic_finish(world, SECOND);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(promotion__is_earned_and_then_carries_the_data, 3),
        SIM_TEST(promotion__spares_self_and_lossy_paths, 2),
        SIM_TEST(offer__crossed_makes_one_connection, 20),
        SIM_TEST(offer__refused_is_repeated_ever_less_often, 1),
        SIM_TEST(offer__fails_to_open_or_connect_on_either_side, 3),
        SIM_TEST(break__in_mid_message_loses_nothing_and_is_not_for_ever, 20),
        SIM_TEST(break__that_nobody_reports_only_slows, 5),
        SIM_TEST(busy_set__is_followed_when_it_changes, 1),
        SIM_TEST(busy_set__keeps_a_peer_that_is_only_somewhat_less_busy, 1),
        SIM_TEST(busy_set__includes_a_peer_that_uses_only_the_adapter, 1),
        SIM_TEST(all_to_all__at_once_causes_no_churn, 2),
        SIM_TEST(all_to_all__in_phases_causes_no_churn, 2),
        SIM_TEST(close__drains_the_connection_first, 3),
        SIM_TEST(close__repeats_the_transfers_of_a_connection_that_breaks, 8),
        SIM_TEST(transfer__uses_any_port, 1),
        SIM_TEST(leave__releases_a_peer_whose_offer_comes_too_late, 1),
    };
    return sim_run_tests("connections", tests, SIM_COUNT(tests));
}
