#include "tests/unit/misfortune.h"

enum {
    MAX_NODES = 5,
    MAX_ROUNDS = 300,
    BYTES_PER_FLOW = 200000
};

static uint64_t notes_to_drop;

/* The notes of connections are few, so chance alone would seldom hold one up for long. */
static bool drop_notes(void *context, const sim_packet_t *packet)
{
    (void) context;
    struct {
        rdmud_header_t header;
        rdmud_record_t record;
    } head;
    if (0 == notes_to_drop || packet->length < sizeof(head.header) + sizeof(head.record)) {
        return false;
    }
    memcpy(&head, packet->data, sizeof(head.header) + sizeof(head.record));
    bool is_note = RDMUD_PACKET_WHOLE == head.header.kind
                   && 0 != (head.header.flags & RDMUD_FLAG_CONTROL)
                   && head.record.tag >= RDMUD_CONTROL_OFFER;
    notes_to_drop -= is_note;
    return is_note;
}

/* Often nothing, so that each feature is also tried without the others. */
static double maybe(sim_random_t *random, double most)
{
    return sim_chance(random, 0.5) ? 0 : most * (double) sim_any_scale(random, 1, 100) / 100;
}

static sim_node_config_t draw_node(sim_random_t *random)
{
    sim_node_config_t config = sim_default_node();
    config.engine.finalize_timeout = 200 * SECOND;
    if (sim_chance(random, 0.25)) {
        return config;
    }
    config.engine.window = sim_any_scale(random, 2, RDMUD_MAX_WINDOW);
    config.engine.buffer_budget = sim_any_scale(random, 64 << 10, 4 << 20);
    if (sim_chance(random, 0.3)) {
        config.engine.buffer_budget = 16 << 10; /* so that even two senders cause incast */
    }
    config.engine.pack_bursts = sim_chance(random, 0.8);
    config.send_time = sim_any_scale(random, US, MS);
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

/* Allows few connections, which are earned and lost quickly. */
static void draw_connections(sim_random_t *random, sim_node_config_t *config)
{
    config->engine.rc_max = sim_chance(random, 0.1) ? 0 : sim_between(random, 1, 3);
    config->engine.rc_threshold = sim_any_scale(random, 1, 64);
    config->engine.rc_half_life = sim_any_scale(random, 20 * US, 100 * MS);
    config->engine.segment_size = sim_any_scale(random, 500, RDMUD_MAX_SEGMENT);
    if (sim_chance(random, 0.25)) {
        return;
    }
    config->rc.window = sim_any_scale(random, 1, 256);
    config->rc.max_message = sim_between(random, 0, RDMUD_MAX_MTU);
    config->link.can_pin = sim_chance(random, 0.7);
    config->link.pin_failure = maybe(random, 0.5);
    config->engine.pinning_budget = sim_between(random, 0, 4 * RDMUD_SLAB_SIZE);
    config->rc.transfer_depth = sim_any_scale(random, 1, 32);
    config->rc.max_transfer = sim_any_scale(random, 500, 1 << 30);
}

static void draw_rails(sim_random_t *random, sim_node_config_t *config)
{
    for (uint64_t i = sim_between(random, 0, 4); i > 0; i--) {
        config->further_mtus[(i - 1) % (SIM_MAX_RAILS - 1)] =
            sim_chance(random, 0.3) ? config->link.mtu
                                    : sim_any_scale(random, RDMUD_MIN_MTU, RDMUD_MAX_MTU);
    }
    config->stripes = sim_chance(random, 0.8);
    config->has_last_resort = sim_chance(random, 0.2);
}

static void draw_breakage(sim_random_t *random, sim_node_t *node, double severity)
{
    for (int rail = 0; rail < node->rail_count; rail++) {
        sim_rc_config_t *config = &node->rcs[rail].config;
        config->lag = sim_any_scale(random, 0, 5 * MS);
        config->deferral = sim_chance(random, 0.5) ? 1 : maybe(random, 1);
        config->open_failure = maybe(random, 0.3 * severity);
        config->connect_failure = maybe(random, 0.3 * severity);
        config->breakage = maybe(random, 0.05 * severity * severity);
        config->stalling = maybe(random, 0.02 * severity);
        config->longest_stall = sim_any_scale(random, US, 300 * MS);
    }
}

static void draw_weather(sim_world_t *world)
{
    sim_random_t *random = &world->random;
    sim_conditions_t *conditions = &world->network.conditions;
    double severity = sim_chance(random, 0.5) ? 0.03 : 1; /* the shortest paths need calm */
    conditions->loss = maybe(random, 0.3 * severity);
    conditions->burst_loss = maybe(random, 0.01 * severity);
    conditions->burst_length = sim_any_scale(random, 1, 40);
    conditions->marking = maybe(random, 0.1 * severity);
    conditions->duplication = maybe(random, 0.3 * severity);
    conditions->reordering = maybe(random, 0.5 * severity);
    conditions->lateness = sim_any_scale(random, US, 20 * MS);
    conditions->delay = sim_any_scale(random, US, 500 * US);
    if (sim_chance(random, 0.05)) {
        conditions->delay *= 8; /* long enough for pacing to stretch the credit */
    }
    conditions->jitter = sim_any_scale(random, 0, 100 * US);
    sim_copier.period = sim_chance(random, 0.2) ? sim_any_scale(random, 1, 30) : 0;
    world->network.bottleneck.gigabits = (double) sim_any_scale(random, 1, 40);
    world->network.bottleneck.queue_bytes = sim_any_scale(random, 4000, 1 << 20);
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        draw_breakage(random, world->nodes[rank], severity);
    }
}

static sim_stream_t draw_stream(sim_random_t *random)
{
    sim_stream_t stream = {0};
    stream.max_length = sim_any_scale(random, 1, sim_chance(random, 0.02) ? 2 << 20 : 100000);
    if (sim_chance(random, 0.1)) {
        stream.min_length = stream.max_length = sim_between(random, 30000, 70000); /* for stripes */
    }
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
    if (sim_chance(random, 0.1)) {
        plan.min_length = plan.max_length = sim_between(random, 30000, 70000);
    }
    plan.count = sim_between(random, 1, 4 + BYTES_PER_FLOW / (plan.max_length / 2 + 1000));
    plan.depth = sim_any_scale(random, 1, 8);
    plan.atomics = maybe(random, 1);
    plan.pinning = 1 - maybe(random, 1);
    return plan;
}

static bool has_everything(void)
{
    return 0 != sim_seed() % 4;
}

static bool has_rails(void)
{
    return 0 == sim_seed() % 3;
}

/* A ping-pong, or with a second message under way an exchange. */
static void start_conversation(sim_world_t *world, uint32_t a, uint32_t b)
{
    sim_random_t *random = &world->random;
    sim_flow_t *there = sim_flow(world, a, b);
    sim_flow_t *back = sim_flow(world, b, a);
    there->max_thought = (rdmud_time_t) maybe(random, 500 * US);
    back->max_thought = (rdmud_time_t) maybe(random, 500 * US);
    uint32_t length = sim_any_scale(random, 0, sim_chance(random, 0.9) ? 200 : 5000);
    sim_start_ping_pong(there, length, sim_between(random, 1, MAX_ROUNDS));
    if (sim_chance(random, 0.3)) {
        (void) sim_send(sim_chance(random, 0.5) ? back : there, SIM_COPIED, length);
    }
}

void start_random_traffic(sim_world_t *world)
{
    sim_random_t *random = &world->random;
    double bulk = sim_chance(random, 0.3) ? 0.1 : 1;
    for (uint32_t from = 0; from < world->node_count; from++) {
        for (uint32_t to = 0; to < world->node_count; to++) {
            double share = from == to ? 0.3 : 1;
            if (sim_chance(random, 0.7 * share * bulk)) {
                sim_start_stream(sim_flow(world, from, to), draw_stream(random));
            }
            if (has_everything() && sim_chance(random, 0.5 * share * bulk)) {
                sim_start_accesses(world->nodes[from], world->nodes[to], draw_plan(random));
            }
            if (from <= to && sim_chance(random, 0.6 * share)) {
                start_conversation(world, from, to);
            }
        }
    }
    draw_weather(world);
}

sim_world_t *draw_world(void)
{
    sim_world_t *world = sim_traffic_create(0, NULL);
    sim_random_t *random = &world->random;
    world->network.filter = drop_notes;
    notes_to_drop = 0;
    uint32_t count = sim_any_scale(random, 2, MAX_NODES);
    for (uint32_t rank = 0; rank < count; rank++) {
        sim_node_config_t config = draw_node(random);
        if (has_everything()) {
            draw_connections(random, &config);
        }
        if (has_rails()) {
            draw_rails(random, &config);
        }
        sim_node_t *node = sim_world_add_node(world, &config);
        node->link.port.behind_bottleneck = sim_chance(random, 0.3);
        sim_hold_messages(node, sim_chance(random, 0.3) ? sim_between(random, 1, 3) : 0);
    }
    for (uint32_t i = 0; i < count * count; i++) {
        sim_flow(world, i / count, i % count)->may_stripe = has_rails() && sim_chance(random, 0.7);
    }
    start_random_traffic(world);
    return world;
}

/* The program comes back to MPI when messages are on the shelf, just as one more packet arrives. */
static void compute_briefly(sim_node_t *node)
{
    sim_node_set_activity(node, SIM_COMPUTING);
    for (int step = 0; step < 500 && (NULL == node->engine->shelf.head || 0 == node->link.waiting)
                       && sim_world_step(node->world, node->world->clock.now + MS);
         step++) {
    }
    sim_node_set_activity(node, SIM_RUNNING);
}

void cause_trouble(sim_world_t *world)
{
    sim_random_t *random = &world->random;
    sim_node_t *node = world->nodes[sim_random(random) % world->node_count];
    uint64_t rail = sim_random(random) % (uint64_t) node->rail_count;
    sim_link_t *link = &node->links[rail];
    switch (sim_between(random, 0, 13)) {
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
    case 8: /* healing leaves this */
        link->port.largest = sim_any_scale(random, RDMUD_MIN_MTU, RDMUD_MAX_MTU);
        break;
    case 9:
        compute_briefly(node);
        break;
    case 10:
        notes_to_drop = sim_between(random, 1, 10);
        break;
    default:
        sim_node_heal(node);
    }
}

static bool has_transfers(const sim_node_t *node)
{
    const rdmud_connection_t *connection = node->engine->connections.head;
    return NULL != connection && 0 != connection->transfers;
}

/* Transfers are brief, so a break at a random time would seldom cut one. */
static void cut_a_transfer(sim_world_t *world)
{
    for (int step = 0; step < 2000 && sim_world_step(world, RDMUD_NEVER); step++) {
        sim_node_t *node = world->nodes[sim_random(&world->random) % world->node_count];
        if (has_transfers(node)) {
            sim_rc_break(&node->rcs[node->engine->connections.head->rail->port]);
            notes_to_drop = sim_between(&world->random, 0, 10);
            for (uint32_t rank = 0; rank < world->node_count; rank++) {
                world->nodes[rank]->rc.config.lag = 5 * MS; /* the other side notices late */
            }
            return;
        }
    }
}

/* Each rail but the last fails just as the first traffic has moved to it. */
static void fail_rails_in_turn(sim_node_t *node, const sim_node_t *sender)
{
    const uint64_t *moves = &sim_node_counters(sender)->path_changes;
    for (int rail = 0; rail < node->rail_count - 1; rail++) {
        node->links[rail].port.deaf = true;
        uint64_t before = *moves;
        for (int step = 0;
             step < 20000 && before == *moves && sim_world_step(node->world, RDMUD_NEVER); step++) {
        }
    }
}

void suffer(sim_world_t *world)
{
    sim_random_t *random = &world->random;
    for (uint32_t rank = 0; rank < world->node_count && sim_chance(random, 0.5); rank++) {
        compute_briefly(world->nodes[rank]);
    }
    if (has_everything() && sim_chance(random, 0.25)) {
        cut_a_transfer(world);
    }
    if (has_rails() && sim_chance(random, 0.2)) {
        sim_node_t *node = world->nodes[sim_random(random) % world->node_count];
        fail_rails_in_turn(node, world->nodes[(node->rank + 1) % world->node_count]);
    }
    /* A failure rules a connection out for longer than most traffic lasts, so often let it begin.
     */
    uint64_t steps = sim_chance(random, 0.7) ? sim_between(random, 0, 5000) : 0;
    while (0 != steps-- && sim_world_step(world, RDMUD_NEVER)) {
    }
    for (uint64_t left = sim_between(random, 0, 24); 0 != left; left--) {
        cause_trouble(world);
        rdmud_time_t longest = sim_chance(random, 0.05) ? 20 * SECOND : 3 * MS;
        longest = has_rails() && sim_chance(random, 0.3) ? SECOND : longest;
        sim_world_run(world, sim_any_scale(random, US, longest));
    }
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        sim_node_heal(world->nodes[rank]);
    }
}

static bool has_all_its_messages(sim_world_t *world, uint32_t rank)
{
    for (uint32_t other = 0; other < world->node_count; other++) {
        const sim_flow_t *out = sim_flow(world, rank, other);
        if (!sim_flow_delivered(sim_flow(world, other, rank))
            || 0 != out->stream.count + out->replies + out->owed) {
            return false;
        }
    }
    return sim_accesses_done(world);
}

void close_all(sim_world_t *world)
{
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
}
