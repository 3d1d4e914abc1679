/* Everything at once: each seed draws its own engines, links, traffic and misfortunes. */
#include "tests/unit/scenario.h"

enum {
    MAX_NODES = 5,
    BYTES_PER_FLOW = 200000
};

/* Often nothing, so that each feature is also tried without the others. */
static double maybe(sim_random_t *random, double most)
{
    return sim_chance(random, 0.5) ? 0 : most * (double) sim_any_scale(random, 1, 100) / 100;
}

static sim_node_config_t draw_node(sim_random_t *random)
{
    sim_node_config_t config = sim_default_node();
    config.engine.window = sim_any_scale(random, 2, RDMUD_MAX_WINDOW);
    config.engine.buffer_budget = sim_any_scale(random, 64 << 10, 4 << 20);
    config.engine.pack_bursts = sim_chance(random, 0.8);
    config.engine.min_timeout = sim_any_scale(random, 20 * US, MS);
    config.engine.max_timeout = sim_any_scale(random, 10 * MS, SECOND);
    config.engine.finalize_timeout = 100 * config.engine.max_timeout + 60 * SECOND;
    config.link.mtu = sim_any_scale(random, RDMUD_MIN_MTU, RDMUD_MAX_MTU);
    config.link.gigabits = (double) sim_any_scale(random, 1, 100);
    config.link.send_depth = sim_any_scale(random, 1, 512);
    config.link.batch = sim_any_scale(random, 1, RDMUD_MAX_BATCH);
    config.link.receive_room = sim_any_scale(random, 4, 2048);
    config.link.buffers = sim_any_scale(random, 4, 128);
    config.link.train = sim_any_scale(random, 1, 64);
    config.link.balk = maybe(random, 0.5);
    config.link.route_failure = maybe(random, 0.5);
    config.turn = sim_any_scale(random, US, 50 * US);
    config.always_answers = sim_chance(random, 0.5);
    return config;
}

/* Few places, earned and lost quickly. */
static void draw_connections(sim_random_t *random, sim_node_config_t *config)
{
    config->engine.rc_max = sim_chance(random, 0.1) ? 0 : sim_any_scale(random, 1, 3);
    config->engine.rc_threshold = sim_any_scale(random, 1, 64);
    config->engine.rc_half_life = sim_any_scale(random, 20 * US, 10 * MS);
    config->engine.segment_size = sim_any_scale(random, 500, RDMUD_MAX_SEGMENT);
    config->rc.window = sim_any_scale(random, 1, 256);
    config->rc.transfer_depth = sim_any_scale(random, 1, 32);
    config->rc.max_transfer = sim_any_scale(random, 500, 1 << 30);
    config->rc.lag = sim_any_scale(random, 0, 5 * MS);
    config->rc.open_failure = maybe(random, 0.3);
    config->rc.connect_failure = maybe(random, 0.3);
    config->rc.breakage = maybe(random, 0.05);
}

static void draw_rails(sim_random_t *random, sim_node_config_t *config)
{
    for (uint64_t i = sim_between(random, 0, 4); i > 0; i--) {
        config->further_mtus[(i - 1) % (SIM_MAX_RAILS - 1)] =
            sim_chance(random, 0.5) ? config->link.mtu
                                    : sim_any_scale(random, RDMUD_MIN_MTU, RDMUD_MAX_MTU);
    }
    config->stripes = sim_chance(random, 0.8);
    config->has_last_resort = sim_chance(random, 0.2);
}

static void draw_weather(sim_world_t *world)
{
    sim_random_t *random = &world->random;
    sim_conditions_t *conditions = &world->network.conditions;
    conditions->loss = maybe(random, 0.3);
    conditions->burst_loss = maybe(random, 0.01);
    conditions->burst_length = sim_any_scale(random, 1, 40);
    conditions->duplication = maybe(random, 0.3);
    conditions->reordering = maybe(random, 0.5);
    conditions->lateness = sim_any_scale(random, US, 20 * MS);
    conditions->delay = sim_any_scale(random, US, 500 * US);
    conditions->jitter = sim_any_scale(random, 0, 100 * US);
    world->network.bottleneck.gigabits = (double) sim_any_scale(random, 1, 40);
    world->network.bottleneck.queue_bytes = sim_any_scale(random, 4000, 1 << 20);
}

static sim_stream_t draw_stream(sim_random_t *random)
{
    sim_stream_t stream = {0};
    stream.max_length = sim_any_scale(random, 1, sim_chance(random, 0.02) ? 2 << 20 : 100000);
    stream.count = sim_between(random, 1, 4 + BYTES_PER_FLOW / (stream.max_length / 4 + 400));
    for (int way = 0; way < SIM_WAY_COUNT; way++) {
        stream.share[way] = sim_between(random, 0, 3);
    }
    stream.max_posted = sim_any_scale(random, 1, 64);
    stream.max_burst = sim_any_scale(random, 1, 200);
    stream.max_pause = sim_any_scale(random, 0, 3 * MS);
    return stream;
}

static sim_plan_t draw_plan(sim_random_t *random)
{
    sim_plan_t plan = {0};
    plan.max_length = sim_any_scale(random, 8, 100000);
    plan.count = sim_between(random, 1, 4 + BYTES_PER_FLOW / (plan.max_length / 2 + 2000));
    plan.depth = sim_any_scale(random, 1, 8);
    plan.atomics = maybe(random, 1);
    plan.pinning = 1 - maybe(random, 1);
    return plan;
}

/* Every other seed has connections and one-sided operations too, and every third has rails. */
static sim_world_t *draw_world(void)
{
    bool has_everything = 0 == sim_seed() % 2;
    sim_world_t *world = sim_traffic_create(0, NULL);
    sim_random_t *random = &world->random;
    uint32_t count = sim_any_scale(random, 2, MAX_NODES);
    for (uint32_t rank = 0; rank < count; rank++) {
        sim_node_config_t config = draw_node(random);
        if (has_everything) {
            draw_connections(random, &config);
        }
        if (0 == sim_seed() % 3) {
            draw_rails(random, &config);
        }
        sim_node_t *node = sim_world_add_node(world, &config);
        node->link.port.behind_bottleneck = sim_chance(random, 0.3);
        sim_hold_messages(node, sim_chance(random, 0.3) ? sim_between(random, 1, 3) : 0);
    }
    for (uint32_t from = 0; from < count; from++) {
        for (uint32_t to = 0; to < count; to++) {
            if (sim_chance(random, from == to ? 0.2 : 0.7)) {
                sim_flow(world, from, to)->may_stripe =
                    0 == sim_seed() % 3 && sim_chance(random, 0.7);
                sim_start_stream(sim_flow(world, from, to), draw_stream(random));
            }
            if (has_everything && sim_chance(random, from == to ? 0.2 : 0.5)) {
                sim_start_accesses(world->nodes[from], world->nodes[to], draw_plan(random));
            }
        }
    }
    draw_weather(world);
    return world;
}

static void heal(sim_node_t *node)
{
    for (int i = 0; i < node->rail_count; i++) {
        node->links[i].port.mute = false;
        node->links[i].port.deaf = false;
    }
    sim_node_set_activity(node, SIM_RUNNING);
}

static void cause_trouble(sim_world_t *world)
{
    sim_random_t *random = &world->random;
    sim_node_t *node = world->nodes[sim_random(random) % world->node_count];
    uint64_t rail = sim_random(random) % (uint64_t) node->rail_count;
    sim_link_t *link = &node->links[rail];
    switch (sim_between(random, 0, 11)) {
    case 0:
        sim_node_set_activity(node, SIM_COMPUTING);
        break;
    case 1:
        sim_node_set_activity(node, SIM_STALLED);
        break;
    case 2:
        link->port.mute = true;
        break;
    case 3:
        link->port.deaf = true;
        break;
    case 4:
        link->jammed = true;
        sim_world_run(world, sim_any_scale(random, US, 5 * MS));
        link->jammed = false;
        break;
    case 5:
        draw_weather(world);
        break;
    case 6:
        sim_heap.fail_from = sim_heap.requests + 1;
        sim_heap.fail_count = sim_any_scale(random, 1, 20);
        break;
    case 7:
        sim_rc_break(&node->rcs[rail]);
        break;
    case 8: /* for good */
        link->port.largest = sim_any_scale(random, RDMUD_MIN_MTU, RDMUD_MAX_MTU);
        break;
    default:
        heal(node);
    }
}

static void suffer(sim_world_t *world)
{
    sim_random_t *random = &world->random;
    for (uint64_t left = sim_between(random, 0, 24); 0 != left; left--) {
        cause_trouble(world);
        rdmud_time_t longest = sim_chance(random, 0.05) ? 20 * SECOND : 3 * MS;
        longest = 0 == sim_seed() % 3 && sim_chance(random, 0.3) ? SECOND : longest;
        sim_world_run(world, sim_any_scale(random, US, longest));
    }
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        heal(world->nodes[rank]);
    }
}

static void engine__random_misfortunes(void)
{
    sim_world_t *world = draw_world();
    suffer(world);
    sim_traffic_finish(world, PATIENCE);
}

static bool has_all_its_messages(sim_world_t *world, uint32_t rank)
{
    for (uint32_t other = 0; other < world->node_count; other++) {
        if (!sim_flow_delivered(sim_flow(world, other, rank))
            || 0 != sim_flow(world, rank, other)->stream.count) {
            return false;
        }
    }
    return sim_accesses_done(world);
}

/* As in MPI_Finalize: a rank closes once it has received everything, with sends still under way. */
static void engine__random_misfortunes_then_closing(void)
{
    sim_world_t *world = draw_world();
    suffer(world);
    rdmud_time_t limit = world->clock.now + PATIENCE;
    for (uint32_t closing = 0; closing < world->node_count;) {
        bool stepped = sim_world_step(world, limit);
        uint32_t before = closing;
        for (uint32_t rank = 0; rank < world->node_count; rank++) {
            if (!world->nodes[rank]->closing && has_all_its_messages(world, rank)) {
                sim_hold_messages(world->nodes[rank], 0);
                sim_node_close(world->nodes[rank]);
                closing++;
            }
        }
        SIM_CHECK(stepped || closing != before, "stuck before closing");
    }
    sim_world_settle(world, PATIENCE);
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        assert_int_equal(SIM_GONE, world->nodes[rank]->activity);
    }
    sim_traffic_finish(world, PATIENCE);
}

/* The leak and loan checks are the assertions here. */
static void engine_destroy__in_any_state(void)
{
    sim_world_t *world = draw_world();
    for (int i = 0; i < 4; i++) {
        cause_trouble(world);
        sim_world_run(world, sim_any_scale(&world->random, US, MS));
    }
    sim_traffic_destroy(world);
    assert_int_equal(0, sim_heap.bytes);
}

static uint64_t fingerprint_of_a_run(void)
{
    sim_heap = (sim_heap_t){0};
    sim_world_t *world = draw_world();
    suffer(world);
    sim_deliver_all(world, PATIENCE);
    uint64_t fingerprint = world->clock.now ^ world->random.state ^ world->network.carried;
    sim_traffic_finish(world, PATIENCE);
    return fingerprint;
}

static void simulator__a_seed_fixes_the_run(void)
{
    uint64_t first = fingerprint_of_a_run();
    assert_int_equal(first, fingerprint_of_a_run());
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(engine__random_misfortunes, 750),
        SIM_TEST(engine__random_misfortunes_then_closing, 250),
        SIM_TEST(engine_destroy__in_any_state, 100),
        SIM_TEST(simulator__a_seed_fixes_the_run, 10),
    };
    return sim_run_tests("campaign", tests, SIM_COUNT(tests));
}
