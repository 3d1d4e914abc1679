/* Rank 0 is a server. Its clients belong to other jobs, and come and go. */
#include "tests/unit/scenario.h"

#define CLIENT_NAME (UINT64_C(0x51300002) << 32)

static sim_node_t *add_client(sim_world_t *world, rdmud_name_t name)
{
    sim_node_config_t config = world->nodes[0]->config;
    config.engine.name = name;
    return sim_world_add_node(world, &config);
}

static void converse(sim_world_t *world, const sim_node_t *client)
{
    sim_flow_t *flows[] = {sim_flow(world, client->rank, 0), sim_flow(world, 0, client->rank)};
    for (int i = 0; i < 2; i++) {
        flows[i]->may_stripe = true;
        sim_start_stream(flows[i], bulk_stream(20, 100000));
    }
    sim_deliver_all(world, SECOND);
}

static void finalize(sim_node_t *client)
{
    sim_node_close(client);
    sim_world_settle(client->world, PATIENCE);
    assert_int_equal(SIM_GONE, client->activity);
}

static void remove_client(const sim_node_t *server, const sim_node_t *client)
{
    assert_true(rdmud_engine_may_remove(server->engine, client->config.engine.name));
    rdmud_engine_remove(server->engine, client->config.engine.name);
    rdmud_engine_prune_routes(server->engine);
}

static size_t blocks_in_use(const sim_node_t *server)
{
    rdmud_pool_empty(&server->engine->pool);
    return sim_heap.blocks;
}

static void remove__leaves_nothing_of_a_client(void)
{
    sim_node_config_t config = node_with_connections(2);
    config.further_mtus[0] = config.link.mtu;
    config.stripes = true;
    sim_world_t *world = sim_traffic_create(1, &config);
    sim_node_t *server = world->nodes[0];
    size_t blocks = 0;
    for (uint32_t turn = 1; turn <= 20; turn++) {
        sim_node_t *client = add_client(world, CLIENT_NAME + ((rdmud_name_t) turn << 32));
        converse(world, client);
        assert_int_equal(2, server->engine->peers.count);
        finalize(client);
        assert_int_equal(turn, server->left_events);
        remove_client(server, client);
        assert_int_equal(0, server->engine->peers.count);
        blocks = 1 == turn ? blocks_in_use(server) : blocks;
        assert_int_equal(blocks, blocks_in_use(server));
    }
    assert_int_not_equal(0, COUNTER(world, 0, rc_opened));
    sim_traffic_destroy(world);
}

/* The successor has another address and key, and starts its sequence anew. */
static void remove__frees_the_name_for_a_successor(void)
{
    sim_world_t *world = sim_traffic_create(1, NULL);
    sim_node_t *first = add_client(world, CLIENT_NAME);
    sim_send(sim_flow(world, first->rank, 0), SIM_COPIED, 8);
    finalize(first);

    sim_node_t *second = add_client(world, CLIENT_NAME);
    sim_flow_t *early = sim_flow(world, second->rank, 0);
    sim_start_stream(early, bulk_stream(10, 100));
    sim_world_run(world, 100 * MS);
    assert_int_equal(0, delivered_bytes(early));

    remove_client(world->nodes[0], first);
    sim_deliver(early, SECOND);
    converse(world, second);
    sim_traffic_destroy(world);
}

static void may_remove__not_while_a_message_waits_to_be_taken(void)
{
    sim_world_t *world = sim_traffic_create(1, NULL);
    sim_node_t *server = world->nodes[0];
    sim_node_t *client = add_client(world, CLIENT_NAME);
    sim_node_set_activity(server, SIM_COMPUTING);
    sim_send(sim_flow(world, client->rank, 0), SIM_COPIED, 8);
    finalize(client);
    assert_false(rdmud_engine_may_remove(server->engine, CLIENT_NAME));
    sim_node_set_activity(server, SIM_RUNNING);
    sim_deliver_all(world, SECOND);
    remove_client(server, client);
    sim_traffic_destroy(world);
}

static void may_remove__not_while_a_send_is_unfinished(void)
{
    sim_world_t *world = sim_traffic_create(1, NULL);
    sim_node_set_activity(add_client(world, CLIENT_NAME), SIM_STALLED);
    sim_send(sim_flow(world, 0, 1), SIM_POSTED, 8);
    sim_world_run(world, 100 * MS);
    assert_false(rdmud_engine_may_remove(world->nodes[0]->engine, CLIENT_NAME));
    sim_traffic_destroy(world);
}

static void abandon__finishes_what_was_sent_after_the_client_left(void)
{
    sim_world_t *world = sim_traffic_create(1, NULL);
    sim_node_t *server = world->nodes[0];
    sim_node_t *client = add_client(world, CLIENT_NAME);
    acquaint(world, 0, client->rank);
    finalize(client);
    sim_send(sim_flow(world, 0, client->rank), SIM_COPIED, 8);
    sim_world_run(world, 100 * MS);
    assert_false(rdmud_engine_may_remove(server->engine, CLIENT_NAME));
    rdmud_engine_abandon(server->engine, CLIENT_NAME, world->clock.now);
    remove_client(server, client);
    assert_int_equal(0, COUNTER(world, 0, abandoned_messages));
    sim_traffic_destroy(world);
}

static void abandon__frees_what_a_dead_peer_had_under_way(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    const sim_node_t *survivor = world->nodes[0];
    rdmud_name_t name = world->nodes[1]->config.engine.name;
    const rdmud_peer_t *peer = NULL;
    sim_send(sim_flow(world, 1, 0), SIM_POSTED, 4 << 20);
    while (NULL == peer || NULL == peer->flow || 0 == survivor->engine->incast.bytes) {
        sim_world_run(world, RDMUD_MICROSECOND);
        peer = rdmud_peer_table_find(&survivor->engine->peers, name);
    }
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    sim_world_run(world, 100 * MS);
    assert_non_null(peer->flow);

    rdmud_engine_abandon(survivor->engine, name, world->clock.now);
    sim_world_run(world, 100 * MS);
    assert_null(peer->flow);
    assert_int_equal(0, survivor->engine->incast.bytes);
    assert_int_equal(0, survivor->engine->copied_bytes);
    sim_traffic_destroy(world);
}

static void leave__tells_other_jobs_however_long_ago_they_spoke(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_node_t *client = add_client(world, CLIENT_NAME);
    acquaint(world, 0, 1);
    acquaint(world, 0, client->rank);
    finalize(world->nodes[1]);
    assert_int_equal(0, world->nodes[0]->left_events);
    sim_world_run(world, 100 * SECOND);
    finalize(client);
    assert_int_equal(1, world->nodes[0]->left_events);
    sim_traffic_destroy(world);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(remove__leaves_nothing_of_a_client, 3),
        SIM_TEST(remove__frees_the_name_for_a_successor, 3),
        SIM_TEST(may_remove__not_while_a_message_waits_to_be_taken, 1),
        SIM_TEST(may_remove__not_while_a_send_is_unfinished, 1),
        SIM_TEST(abandon__finishes_what_was_sent_after_the_client_left, 1),
        SIM_TEST(abandon__frees_what_a_dead_peer_had_under_way, 3),
        SIM_TEST(leave__tells_other_jobs_however_long_ago_they_spoke, 1),
    };
    return sim_run_tests("departure", tests, SIM_COUNT(tests));
}
