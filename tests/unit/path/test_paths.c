/* Several paths to a peer: finding one that works, moving and returning, narrowing and striping. */
#include "core/engine.h"
#include "tests/unit/scenario.h"

#include <errno.h>

enum {
    MTU = 1472,
    JUMBO = 8972,
    MIB = 1 << 20,
};

static sim_node_config_t two_rails(uint32_t rc_max)
{
    sim_node_config_t config = node_with_connections(rc_max);
    config.engine.max_timeout = 250 * MS;
    config.further_mtus[0] = MTU;
    return config;
}

static void set_cut(sim_world_t *world, int rail, bool is_cut)
{
    world->nodes[1]->links[rail].port.mute = world->nodes[1]->links[rail].port.deaf = is_cut;
}

static rdmud_peer_view_t view_from(const sim_world_t *world, uint32_t rank)
{
    const rdmud_engine_t *engine = world->nodes[rank]->engine;
    return rdmud_peer_view(
        engine, rdmud_peer_table_find(&engine->peers, world->nodes[1 - rank]->config.engine.name));
}

static void expect_rail(const sim_world_t *world, int rail)
{
    assert_ptr_equal(&world->nodes[0]->links[rail].base, view_from(world, 0).way.link);
    assert_ptr_equal(&world->nodes[1]->links[rail].base, view_from(world, 1).way.link);
}

static void trickle(sim_world_t *world, rdmud_time_t duration)
{
    for (rdmud_time_t time = 0; time < duration; time += 10 * MS) {
        assert_true(sim_send(sim_flow(world, 0, 1), SIM_COPIED, 3000));
        sim_world_run(world, 10 * MS);
    }
}

static void contact__passes_over_a_dead_first_path(void)
{
    sim_node_config_t config = two_rails(0);
    sim_world_t *world = sim_traffic_create(2, &config);
    set_cut(world, 0, true);
    sim_start_stream(sim_flow(world, 0, 1), mixed_stream(100));
    assert_in_range(sim_deliver_all(world, SECOND), 20 * MS, 100 * MS);
    expect_rail(world, 1);
    assert_int_equal(1, world->nodes[0]->moved_events);
    sim_traffic_finish(world, PATIENCE);
}

static void contact__waits_until_the_best_path_is_resolved(void)
{
    sim_node_config_t config = two_rails(0);
    sim_world_t *world = sim_traffic_create(2, &config);
    sim_node_t *node = world->nodes[0];
    rdmud_contact_t contact = sim_node_contact(node, world->nodes[1]);
    rdmud_peer_t *peer = NULL;
    node->link.resolved_at = world->clock.now + MS;
    assert_int_equal(EINPROGRESS, rdmud_engine_connect(node->engine, &contact, &peer));
    sim_world_run(world, MS);
    assert_int_equal(0, rdmud_engine_connect(node->engine, &contact, &peer));
    assert_ptr_equal(&node->link.base, rdmud_peer_way(peer).link);
    sim_traffic_finish(world, PATIENCE);
}

/* Without its ack or a FIN, the sender would probe for ever. */
static void close__waits_for_the_way_back_to_a_stranger(void)
{
    sim_node_config_t config = sim_default_node();
    sim_world_t *world = sim_traffic_create(2, &config);
    world->nodes[1]->link.resolved_at = world->clock.now + config.engine.finalize_timeout / 4;
    sim_flow_t *flow = sim_flow(world, 0, 1);
    assert_true(sim_send(flow, SIM_COPIED, 8));
    while (!sim_flow_delivered(flow)) {
        assert_true(sim_world_step(world, RDMUD_NEVER));
    }
    sim_node_close(world->nodes[1]);
    sim_world_settle(world, PATIENCE);
    assert_int_equal(0, COUNTER(world, 0, abandoned_messages));
    sim_traffic_finish(world, PATIENCE);
}

static void close__gives_up_on_a_way_back_that_is_never_found(void)
{
    sim_node_config_t config = sim_default_node();
    sim_world_t *world = sim_traffic_create(2, &config);
    world->nodes[1]->link.resolved_at = RDMUD_NEVER;
    assert_true(sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8));
    sim_world_run(world, MS);
    sim_node_close(world->nodes[1]);
    sim_world_run(world, 2 * config.engine.finalize_timeout);
    assert_int_equal(SIM_GONE, world->nodes[1]->activity);
    sim_traffic_destroy(world);
}

static void striping__starts_soon_after_either_side_has_resolved_its_rail(void)
{
    sim_node_config_t config = two_rails(0);
    config.stripes = true;
    sim_world_t *world = acquainted_pair(&config);
    world->nodes[sim_seed() % 2]->links[1].resolved_at = world->clock.now + 2 * MS;
    sim_flow(world, 0, 1)->may_stripe = true;
    sim_stream_t stream = bulk_stream(20, MIB);
    stream.max_posted = 2;
    sim_start_stream(sim_flow(world, 0, 1), stream);
    sim_world_run(world, 10 * MS);
    assert_true(COUNTER(world, 0, striped_bytes) > 0);
    sim_traffic_finish(world, PATIENCE);
}

static void failure__moves_traffic_and_it_returns(void)
{
    sim_node_config_t config = two_rails(sim_seed() % 2);
    config.link.mtu = 0 == sim_seed() % 3 ? JUMBO : MTU;
    sim_world_t *world = acquainted_pair(&config);
    sim_start_stream(sim_flow(world, 0, 1), mixed_stream(3000));
    sim_start_stream(sim_flow(world, 1, 0), mixed_stream(3000));
    sim_world_run(world, sim_between(&world->random, 100 * US, MS));
    set_cut(world, 0, true);
    sim_deliver_all(world, 200 * MS);
    expect_rail(world, 1);
    assert_int_equal(MTU, view_from(world, 0).way.mtu);

    trickle(world, SECOND);
    expect_rail(world, 1);
    set_cut(world, 0, false);
    trickle(world, 600 * MS);
    expect_rail(world, 0);
    assert_int_equal(config.link.mtu, view_from(world, 0).way.mtu);
    assert_int_equal(0, COUNTER(world, 0, mtu_reductions));
    sim_traffic_finish(world, PATIENCE);
}

static void failure__of_the_way_back_alone_moves_the_acks(void)
{
    sim_node_config_t config = two_rails(0);
    sim_world_t *world = acquainted_pair(&config);
    world->nodes[1]->link.port.mute = true;
    sim_start_stream(sim_flow(world, 0, 1), bulk_stream(10, MIB));
    sim_deliver_all(world, 200 * MS);
    expect_rail(world, 1);
    sim_traffic_finish(world, PATIENCE);
}

/* The target knows no other path, and the origin has nothing unacknowledged. */
static void failure__during_a_get_from_a_stranger(void)
{
    sim_node_config_t config = two_rails(0);
    sim_world_t *world = sim_traffic_create(2, &config);
    sim_window_t *window = sim_window_create(world->nodes[1], MIB / 2, SIM_ALL_RIGHTS);
    sim_node_set_activity(world->nodes[1], SIM_COMPUTING);
    sim_access_t *get =
        sim_access_create(world->nodes[0], window, RDMUD_RMA_GET, 0, MIB / 2, false);
    sim_access_start(get);
    sim_world_run(world, 150 * US);
    assert_null(rdmud_peer_table_next(&world->nodes[0]->engine->peers, NULL)->flow->sent.spans);
    set_cut(world, 0, true);
    sim_world_run(world, SECOND);
    assert_false(get->is_running);
    sim_node_set_activity(world->nodes[1], SIM_RUNNING);
    sim_traffic_finish(world, PATIENCE);
}

static void last_resort__waits_out_a_short_outage_only(void)
{
    sim_node_config_t config = two_rails(0);
    config.has_last_resort = true;
    sim_world_t *world = acquainted_pair(&config);
    set_cut(world, 0, true);
    trickle(world, 1500 * MS);
    set_cut(world, 0, false);
    sim_deliver_all(world, SECOND);
    assert_int_equal(0, COUNTER(world, 0, path_changes));

    set_cut(world, 0, true);
    trickle(world, 3 * SECOND);
    sim_deliver_all(world, MS);
    expect_rail(world, 1);
    sim_traffic_finish(world, PATIENCE);
}

static void search__changes_nothing_for_loss_or_a_stopped_peer(void)
{
    sim_node_config_t config = two_rails(0);
    sim_world_t *world = acquainted_pair(&config);
    world->network.conditions.loss = 0.2;
    sim_start_stream(sim_flow(world, 0, 1), mixed_stream(2000));
    sim_world_run(world, MS);
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    sim_world_run(world, 20 * SECOND);
    assert_in_range(COUNTER(world, 0, pings), 100, 400);
    sim_node_set_activity(world->nodes[1], SIM_RUNNING);
    sim_deliver_all(world, PATIENCE);
    assert_int_equal(0, COUNTER(world, 0, mtu_reductions) + COUNTER(world, 0, path_changes));
    sim_traffic_finish(world, PATIENCE);
}

static void black_hole__narrows_to_the_widest_usual_size(void)
{
    static const uint32_t holes[][2] = {{1472, 1472}, {1422, 1400}, {5000, 4096}, {300, 256}};
    const uint32_t *hole = holes[sim_seed() % SIM_COUNT(holes)];
    sim_node_config_t config = sim_default_node();
    config.link.mtu = JUMBO;
    config.link.send_depth = 0 == sim_seed() % 3 ? 2 : 256;
    sim_world_t *world = sim_traffic_create(2, &config);
    world->nodes[1]->link.port.largest = hole[0];
    world->network.conditions.loss = 0.05;
    sim_start_stream(sim_flow(world, 0, 1), mixed_stream(500));
    sim_start_stream(sim_flow(world, 1, 0), mixed_stream(500));
    sim_deliver_all(world, 5 * SECOND);
    assert_int_equal(hole[1], view_from(world, 0).way.mtu);
    assert_int_equal(JUMBO, view_from(world, 1).way.mtu);
    assert_int_equal(1, world->nodes[0]->narrowed_events);
    sim_traffic_finish(world, PATIENCE);
}

static void black_hole__yields_to_a_path_without_one(void)
{
    sim_node_config_t config = two_rails(0);
    sim_world_t *world = sim_traffic_create(2, &config);
    world->nodes[1]->link.port.largest = 1000;
    trickle(world, 2 * SECOND);
    expect_rail(world, 1);
    assert_int_equal(1, COUNTER(world, 0, path_changes));
    assert_int_equal(0, COUNTER(world, 0, mtu_reductions));
    sim_traffic_finish(world, PATIENCE);
}

static void black_hole__in_one_direction_causes_no_flapping(void)
{
    sim_node_config_t config = two_rails(0);
    sim_world_t *world = acquainted_pair(&config);
    world->nodes[0]->link.port.largest = 1000;
    for (int i = 0; i < 30; i++) {
        assert_true(sim_send(sim_flow(world, 1, 0), SIM_COPIED, 3000));
        trickle(world, 100 * MS);
    }
    assert_int_equal(1, COUNTER(world, 0, path_changes));
    sim_traffic_finish(world, PATIENCE);
}

static bool drop_first_packet_on_first_rail(void *context, const sim_packet_t *packet)
{
    const sim_node_t *sender = context;
    rdmud_header_t header;
    memcpy(&header, packet->data, sizeof(header));
    return &sender->link.port == packet->from && header.kind < RDMUD_PACKET_ACK
           && RDMUD_FIRST_SEQ == header.seq;
}

static void shards__pass_a_queue_that_is_too_short_for_them_all(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.mtu = JUMBO;
    config.link.receive_room = 4;
    config.turn = 50 * US;
    sim_world_t *world = sim_traffic_create(2, &config);
    world->nodes[1]->link.port.largest = RDMUD_MIN_MTU;
    assert_true(sim_send(sim_flow(world, 0, 1), SIM_COPIED, JUMBO - 100));
    sim_traffic_finish(world, PATIENCE);
}

static void shards__fill_a_gap_behind_a_full_store(void)
{
    sim_node_config_t config = two_rails(0);
    config.link.mtu = 4200;
    config.engine.buffer_budget = 64 << 10;
    sim_world_t *world = sim_traffic_create(2, &config);
    world->network.filter = drop_first_packet_on_first_rail;
    world->network.filter_context = world->nodes[0];
    assert_true(sim_send(sim_flow(world, 0, 1), SIM_BULK, MIB));
    sim_world_run(world, MS);
    assert_true(world->nodes[1]->engine->reorder_bytes > config.engine.buffer_budget);
    set_cut(world, 0, true);
    sim_traffic_finish(world, SECOND);
}

static rdmud_time_t time_to_move(sim_world_t *world, bool by_access)
{
    rdmud_time_t start = world->clock.now;
    if (by_access) {
        sim_window_t *window = sim_window_create(world->nodes[1], 16 * MIB, SIM_ALL_RIGHTS);
        rdmud_rma_kind_t kind = 0 == sim_seed() % 2 ? RDMUD_RMA_GET : RDMUD_RMA_PUT;
        sim_access_t *access = sim_access_create(world->nodes[0], window, kind, 0, 16 * MIB, true);
        sim_access_start(access);
        assert_int_equal(RDMUD_RMA_DONE, sim_access_await(access));
    } else {
        sim_flow(world, 0, 1)->may_stripe = true;
        sim_start_stream(sim_flow(world, 0, 1), bulk_stream(128, MIB / 8));
        sim_deliver_all(world, SECOND);
    }
    return world->clock.now - start;
}

static void striping__nearly_doubles_the_rate(void)
{
    for (int way = 0; way < 3; way++) {
        sim_node_config_t config = two_rails(2 == way ? 2 : 0);
        config.stripes = true;
        sim_world_t *world = sim_traffic_create(2, &config);
        rdmud_time_t time = time_to_move(world, 0 != way);
        assert_in_range(percent_of_rate(16 * MIB, time, config.link.gigabits), 170, 250);
        assert_in_range(COUNTER(world, 0, striped_bytes), 6 * MIB, 9 * MIB);
        if (2 != way) { /* the switch to a connection does reorder */
            assert_int_equal(0,
                             COUNTER(world, 0, early_packets) + COUNTER(world, 1, early_packets));
        }
        assert_int_equal(2, view_from(world, 0).rails);
        assert_int_equal(1, COUNTER(world, 1, peers));
        assert_int_equal(2 == way ? 2 : 0, COUNTER(world, 0, rc_opened));
        for (int rail = 0; 2 == way && rail < 2;
             rail++) { /* only the second rail is a further subflow's */
            assert_int_not_equal(0, world->nodes[0]->rcs[rail].transfers[rail]);
            assert_int_equal(0, world->nodes[0]->rcs[rail].transfers[1 - rail]);
        }
        sim_traffic_finish(world, PATIENCE);
    }
}

static void striping__leaves_out_a_dead_rail_until_it_returns(void)
{
    sim_node_config_t config = two_rails(sim_seed() % 4 / 2 * 2);
    config.stripes = true;
    sim_world_t *world = sim_traffic_create(2, &config);
    set_cut(world, 1, true);
    /* This outlasts the pings of a new subflow's trial. */
    for (int i = 0; i < 6; i++) {
        sim_world_run(world, 300 * MS);
        assert_in_range(time_to_move(world, true), 1, 16 * MS);
    }
    assert_int_equal(0, COUNTER(world, 0, striped_bytes));

    set_cut(world, 1, false);
    for (int i = 0; i < 2; i++) {
        sim_world_run(world, 300 * MS);
        (void) time_to_move(world, true);
    }
    assert_in_range(COUNTER(world, 0, striped_bytes), 6 * MIB, 9 * MIB);
    sim_traffic_finish(world, PATIENCE);
}

static void striping__survives_the_loss_of_either_rail(void)
{
    sim_node_config_t config = two_rails(sim_seed() % 4 / 2 * 2);
    config.stripes = true;
    sim_world_t *world = acquainted_pair(&config);
    sim_flow(world, 1, 0)->may_stripe = true;
    sim_start_stream(sim_flow(world, 1, 0), bulk_stream(60, 100000));
    sim_start_accesses(world->nodes[0], world->nodes[1],
                       (sim_plan_t){30, 100000, 300000, .depth = 4, .pinning = 1});
    sim_world_run(world, sim_between(&world->random, MS, 2 * MS));
    assert_int_not_equal(0, COUNTER(world, 0, striped_bytes));
    set_cut(world, (int) (sim_seed() % 2), true);
    sim_traffic_finish(world, 2 * SECOND);
}

static void striping__an_access_behind_sends_alone_is_started(void)
{
    sim_node_config_t config = two_rails(0);
    config.stripes = true;
    sim_world_t *world = acquainted_pair(&config);
    (void) time_to_move(world, false);
    sim_window_t *window = sim_window_create(world->nodes[1], MIB, SIM_ALL_RIGHTS);
    assert_true(sim_send(sim_flow(world, 0, 1), SIM_BULK, 5 * MIB));
    assert_true(sim_send(sim_flow(world, 0, 1), SIM_BULK, 5 * MIB));
    sim_access_t *get = sim_access_create(world->nodes[0], window, RDMUD_RMA_GET, 0, MIB, false);
    sim_access_start(get);
    assert_int_not_equal(0, get->rma.segments);
    sim_traffic_finish(world, SECOND);
}

static void view__counts_what_waits(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    assert_true(sim_send(sim_flow(world, 0, 1), SIM_POSTED, 5000));
    assert_true(sim_send(sim_flow(world, 0, 1), SIM_BULK, MIB));
    sim_world_run(world, SECOND);
    assert_int_equal(2, view_from(world, 0).waiting_messages);
    assert_int_equal(MIB + 5000, view_from(world, 0).waiting_bytes);
    sim_node_set_activity(world->nodes[1], SIM_RUNNING);
    sim_traffic_finish(world, PATIENCE);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(contact__passes_over_a_dead_first_path, 4),
        SIM_TEST(contact__waits_until_the_best_path_is_resolved, 1),
        SIM_TEST(close__waits_for_the_way_back_to_a_stranger, 1),
        SIM_TEST(close__gives_up_on_a_way_back_that_is_never_found, 1),
        SIM_TEST(striping__starts_soon_after_either_side_has_resolved_its_rail, 2),
        SIM_TEST(failure__moves_traffic_and_it_returns, 12),
        SIM_TEST(failure__of_the_way_back_alone_moves_the_acks, 2),
        SIM_TEST(failure__during_a_get_from_a_stranger, 2),
        SIM_TEST(last_resort__waits_out_a_short_outage_only, 2),
        SIM_TEST(search__changes_nothing_for_loss_or_a_stopped_peer, 8),
        SIM_TEST(black_hole__narrows_to_the_widest_usual_size, 12),
        SIM_TEST(black_hole__yields_to_a_path_without_one, 2),
        SIM_TEST(striping__nearly_doubles_the_rate, 2),
        SIM_TEST(striping__leaves_out_a_dead_rail_until_it_returns, 4),
        SIM_TEST(striping__survives_the_loss_of_either_rail, 16),
        SIM_TEST(black_hole__in_one_direction_causes_no_flapping, 2),
        SIM_TEST(shards__pass_a_queue_that_is_too_short_for_them_all, 4),
        SIM_TEST(shards__fill_a_gap_behind_a_full_store, 2),
        SIM_TEST(striping__an_access_behind_sends_alone_is_started, 1),
        SIM_TEST(view__counts_what_waits, 1),
    };
    return sim_run_tests("paths", tests, SIM_COUNT(tests));
}
