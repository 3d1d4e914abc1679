/* One world for each seed, through episode after episode of traffic and trouble, so that each
 * begins in whatever state the last one left. A seed ends with a line of what happened in it, which
 * scripts/campaign adds up. */
#include "tests/unit/misfortune.h"

enum {
    PACKETS_PER_SEED = 100000, /* at least */
};

#define HALF_WAY (UINT32_C(1) << 31)

typedef struct life {
    sim_world_t *world;
    uint64_t crossings[2]; /* of a sequence over its wrap, and over the sign bit */
} life_t;

#define SUM_OF(world, name) sum_of(world, offsetof(rdmud_counters_t, name))

static uint64_t sum_of(const sim_world_t *world, size_t offset)
{
    uint64_t sum = 0;
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        sum += *(const uint64_t *) ((const char *) sim_node_counters(world->nodes[rank]) + offset);
    }
    return sum;
}

static uint64_t count_packets(const sim_world_t *world)
{
    return world->network.carried + SUM_OF(world, rc_packets);
}

/* If the sequence to this idle peer has crossed an edge, moves it at both ends to just before
 * another, as if billions of packets had passed. */
static void skip_ahead(life_t *life, const sim_node_t *node, rdmud_peer_t *peer)
{
    sim_random_t *random = &life->world->random;
    rdmud_peer_t *other_side =
        rdmud_peer_table_find(&sim_node_of_peer(life->world, peer->main)->engine->peers,
                              rdmud_name_on_subflow(node->config.engine.name, peer->name));
    if (peer->next_seq % HALF_WAY > HALF_WAY / 2 || NULL != peer->flow
        || NULL != other_side->flow) {
        return;
    }
    life->crossings[peer->next_seq / HALF_WAY]++;
    uint32_t edge = sim_chance(random, 0.7) ? 0 : HALF_WAY;
    uint32_t distance = edge - (uint32_t) sim_between(random, 1, 1000) - peer->next_seq;
    peer->next_seq += distance;
    peer->acked += distance;
    other_side->expected += distance;
}

static void let_ages_pass(life_t *life)
{
    sim_world_t *world = life->world;
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        sim_node_t *node = world->nodes[rank];
        const rdmud_peer_table_t *peers = &node->engine->peers;
        for (rdmud_peer_t *peer = NULL; NULL != (peer = rdmud_peer_table_next(peers, peer));) {
            skip_ahead(life, node, peer);
        }
        for (int rail = 0; rail < node->rail_count; rail++) {
            node->links[rail].port.largest = 0;
        }
    }
    /* Long enough for stamps to wrap, and for failed connections to be forgiven. */
    rdmud_time_t longest = sim_chance(&world->random, 0.7) ? 600 * SECOND : MS;
    sim_world_run(world, sim_between(&world->random, 0, longest));
}

/* In perfect weather, so that the next episode has connections from its start. */
static void warm_up(sim_world_t *world)
{
    world->network.conditions = (sim_conditions_t){.delay = 10 * US};
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        uint32_t partner = sim_random(&world->random) % rank;
        sim_start_ping_pong(sim_flow(world, rank, partner), 8, 100);
    }
    sim_deliver_all(world, PATIENCE);
}

static void print_totals(const life_t *life)
{
    sim_world_t *world = life->world;
    uint64_t stalls = 0;
    uint64_t cut_transfers = 0;
    uint64_t single_replies[2] = {0, 0};
    for (uint32_t from = 0; from < world->node_count; from++) {
        stalls += world->nodes[from]->stalls;
        cut_transfers += SIM_SUM(world->nodes[from], rcs, cut_transfers);
        for (uint32_t to = 0; to < world->node_count; to++) {
            single_replies[0] += sim_flow(world, from, to)->single_replies[0];
            single_replies[1] += sim_flow(world, from, to)->single_replies[1];
        }
    }
    const struct {
        const char *name;
        uint64_t count;
    } totals[] = {
        {"seeds", 1},
        {"packets", count_packets(world)},
        {"packets_on_rc", SUM_OF(world, rc_packets)},
        {"messages", SUM_OF(world, received_messages)},
        {"ping_pong_datagrams", single_replies[0]},
        {"ping_pong_on_rc", single_replies[1]},
        {"atomics", SUM_OF(world, atomics)},
        {"rdma_bytes", SUM_OF(world, rdma_bytes)},
        {"striped_bytes", SUM_OF(world, striped_bytes)},
        {"packets_lost", world->network.lost},
        {"packets_duplicated", world->network.duplicated},
        {"packets_reordered", world->network.reordered},
        {"stalls", stalls},
        {"deferred_messages", SUM_OF(world, deferred_messages)},
        {"sequence_wraps", life->crossings[0]},
        {"sequence_sign_changes", life->crossings[1]},
        {"rc_opened", SUM_OF(world, rc_opened)},
        {"rc_closed", SUM_OF(world, rc_closed)},
        {"rc_refusals", SUM_OF(world, rc_refusals)},
        {"rc_failures", SUM_OF(world, rc_failures)},
        {"transfers_cut", cut_transfers},
        {"packets_on_dead_rails", world->network.cut_off},
        {"path_changes", SUM_OF(world, path_changes)},
        {"mtu_reductions", SUM_OF(world, mtu_reductions)},
        {"unreadable_repeats", sim_copier.refusals},
        {"failed_allocations", sim_heap.failures},
    };
    print_message("totals:");
    for (size_t i = 0; i < SIM_COUNT(totals); i++) {
        print_message(" %s=%" PRIu64, totals[i].name, totals[i].count);
    }
    print_message("\n");
}

static void engine__long_life(void)
{
    life_t life = {.world = draw_world()};
    sim_world_t *world = life.world;
    for (suffer(world); count_packets(world) < PACKETS_PER_SEED; suffer(world)) {
        sim_deliver_all(world, PATIENCE);
        if (sim_chance(&world->random, 0.6)) {
            sim_traffic_rest(world, PATIENCE);
            let_ages_pass(&life);
        }
        if (0 != world->nodes[0]->config.engine.rc_max && sim_chance(&world->random, 0.6)) {
            warm_up(world);
        }
        start_random_traffic(world);
    }
    close_all(world);
    sim_traffic_rest(world, PATIENCE);
    print_totals(&life);
    sim_traffic_destroy(world);
}

int main(void)
{
    static const sim_test_t tests[] = {SIM_TEST(engine__long_life, 6)};
    return sim_run_tests("long_life", tests, SIM_COUNT(tests));
}
