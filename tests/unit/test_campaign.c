/* Everything at once: each seed draws its own engines, links, traffic and misfortunes. */
#include "tests/unit/misfortune.h"

static void engine__random_misfortunes(void)
{
    sim_world_t *world = draw_world();
    suffer(world);
    sim_traffic_finish(world, PATIENCE);
}

static void engine__random_misfortunes_then_closing(void)
{
    sim_world_t *world = draw_world();
    suffer(world);
    close_all(world);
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
        SIM_TEST(engine__random_misfortunes, 500),
        SIM_TEST(engine__random_misfortunes_then_closing, 200),
        SIM_TEST(engine_destroy__in_any_state, 100),
        SIM_TEST(simulator__a_seed_fixes_the_run, 10),
    };
    return sim_run_tests("campaign", tests, SIM_COUNT(tests));
}
