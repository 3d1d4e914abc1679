/* Packets and control messages, against live engines in the simulator. The input is a script: it
 * sets up three nodes, then mixes honest traffic, mishaps and bad packets.
 *
 * While no bad packet has had a right key, each must be counted as a stray, and all traffic must
 * arrive. After that the engines must still respect memory, windows, links and deadlines. */
#include "tests/fuzz/forgery.h"

#include "core/send/send_queue.h"
#include "tests/unit/scenario.h"

enum {
    NODES = 3,
    MAX_COMMANDS = 64,
    MAX_STEPS = 400, /* of the simulator, for one command */
    RECORDED = 8,
    WINDOW_BYTES = 3000,
    LARGEST_BLOCK = 256 << 10, /* a forged length may ask for megabytes, which are slow to fill */
};

typedef struct recording {
    sim_port_t *from;
    sim_port_t *to;
    uint32_t length;
    uint8_t data[1472];
} recording_t;

typedef struct scene {
    fuzz_input_t *input;
    sim_world_t *world;
    sim_window_t *windows[NODES][2]; /* one with all rights, and one that can only be read */

    /* Of the present command */
    sim_node_t *from;
    sim_node_t *to;
    int rail;

    recording_t recordings[RECORDED];
    unsigned recorded;
    unsigned to_drop; /* a bit for each of the next packets */
} scene_t;

static bool record_or_drop(void *context, const sim_packet_t *packet)
{
    scene_t *scene = context;
    recording_t *recording = &scene->recordings[scene->recorded++ % RECORDED];
    recording->from = packet->from;
    recording->to = packet->to;
    recording->length = packet->length;
    memcpy(recording->data, packet->data, packet->length);
    bool must_drop = 0 != (scene->to_drop & 1);
    scene->to_drop >>= 1;
    return must_drop;
}

static void run_for(sim_world_t *world, rdmud_time_t duration)
{
    rdmud_time_t end = world->clock.now + duration;
    for (int step = 0; step < MAX_STEPS; step++) {
        if (!sim_world_step(world, end)) {
            world->clock.now = end;
            return;
        }
    }
}

static sim_node_config_t draw_config(uint8_t bits)
{
    sim_node_config_t config = node_with_connections(0 != (bits & 3));
    config.engine.rc_threshold = 4;
    config.engine.rc_half_life = MS;
    config.engine.segment_size = 8192;
    config.engine.min_timeout = 0 != (bits & 4) ? 100 * US : 5 * MS;
    config.engine.buffer_budget = 0 != (bits & 8) ? 16 << 10 : 1 << 20;
    config.link.mtu = 0 != (bits & 16) ? 600 : 1472;
    config.link.train = 0 != (bits & 32) ? 8 : 1;
    config.link.balk = config.link.route_failure = 0 != (bits & 128) ? 0.1 : 0;
    config.link.buffers = 16;
    config.link.send_depth = 64;
    config.further_mtus[0] = 0 != (bits & 64) ? 1000 : 0;
    config.stripes = true;
    config.rc.lag = 20 * US;
    return config;
}

/* Ranks 0 and 1 may begin with a connection; rank 2 is a stranger to both. */
static void set_up(scene_t *scene)
{
    uint8_t bits = fuzz_byte(scene->input);
    sim_node_config_t config = draw_config(bits);
    sim_set_seed(fuzz_byte(scene->input));
    sim_heap = (sim_heap_t){.largest = LARGEST_BLOCK};
    sim_world_t *world = scene->world = sim_traffic_create(NODES, &config);
    for (int rank = 0; rank < NODES; rank++) {
        sim_node_t *node = world->nodes[rank];
        scene->windows[rank][0] = sim_window_create(node, WINDOW_BYTES, SIM_ALL_RIGHTS);
        scene->windows[rank][1] = sim_window_create(node, WINDOW_BYTES, RDMUD_ACCESS_REMOTE_READ);
    }
    world->network.filter = record_or_drop;
    world->network.filter_context = scene;
    if (0 != (bits & 2)) {
        sim_start_ping_pong(sim_flow(world, 0, 1), 8, 6);
        sim_world_run(world, 300 * US);
        FUZZ_CHECK(0 != config.link.balk || are_connected(world, 0, 1));
    }
}

static bool has_some_key(const sim_world_t *world, const uint8_t *packet, uint32_t length)
{
    bool has_key = false;
    for (int rank = 0; rank < NODES && length >= sizeof(rdmud_header_t); rank++) {
        has_key |= 0 == memcmp(packet, &world->nodes[rank]->config.engine.key, sizeof(uint32_t));
    }
    return has_key;
}

/* Perhaps cuts it short or changes its length a little. */
static void inject(scene_t *scene, sim_link_t *from, sim_link_t *to, forgery_t *forgery)
{
    sim_node_t *victim = to->owner;
    uint8_t how = fuzz_byte(scene->input);
    uint32_t length = forgery->length;
    if (how % 8 >= 6) {
        memset(forgery->bytes + length, 0, 8);
        length = 6 == how % 8 ? fuzz_byte(scene->input) % (length + 1) : length + how / 32;
    }
    scene->world->network.has_lies |= has_some_key(scene->world, forgery->bytes, length);
    uint64_t overruns = to->overruns;
    if (0 != (how & 24)
        || !sim_rc_inject(&victim->rcs[to - victim->links], forgery->bytes, length)) {
        sim_link_inject(from, to, forgery->bytes, length);
    } else {
        scene->world->network.has_lies = true; /* a connection's packets have no key */
    }
    victim->forged_stray += overruns == to->overruns;
    run_for(scene->world, 0 != (how & 32) ? 2 * US : 0);
}

static void begin_forgery(scene_t *scene, forgery_t *forgery)
{
    uint8_t bits = fuzz_byte(scene->input);
    forgery->sender = scene->from->config.engine.name;
    forgery->victim = scene->to;
    forgery->window = scene->windows[scene->to->rank][0 == bits % 4];
    forgery->length = 0;
    forgery->sender |= (rdmud_name_t) (bits >= 192) << RDMUD_SUBFLOW_SHIFT;
}

static void inject_from_peer(scene_t *scene, forgery_t *forgery)
{
    inject(scene, &scene->from->links[scene->rail], &scene->to->links[scene->rail], forgery);
}

static void do_forge(scene_t *scene)
{
    forgery_t forgery;
    begin_forgery(scene, &forgery);
    forge_packet(&forgery, scene->input);
    if (0 == fuzz_below(scene->input, 4)) {
        fuzz_spoil(scene->input, forgery.bytes + sizeof(rdmud_header_t),
                   forgery.length - sizeof(rdmud_header_t));
    }
    inject_from_peer(scene, &forgery);
}

/* The input's own bytes, perhaps behind a forged header. */
static void do_raw(scene_t *scene)
{
    forgery_t forgery;
    begin_forgery(scene, &forgery);
    if (0 != fuzz_below(scene->input, 2)) {
        forge_packet(&forgery, scene->input);
        forgery.length = sizeof(rdmud_header_t);
    }
    uint32_t length = fuzz_scaled(scene->input, 7);
    fuzz_take(scene->input, forgery.bytes + forgery.length, length);
    forgery.length += length;
    inject_from_peer(scene, &forgery);
}

static void do_replay(scene_t *scene)
{
    const recording_t *recording = &scene->recordings[fuzz_below(scene->input, RECORDED)];
    if (NULL == recording->from) {
        return;
    }
    forgery_t forgery;
    forgery.length = recording->length;
    memcpy(forgery.bytes, recording->data, recording->length);
    fuzz_spoil(scene->input, forgery.bytes, RDMUD_MIN(forgery.length, 96));
    inject(scene, RDMUD_CONTAINER_OF(recording->from, sim_link_t, port),
           RDMUD_CONTAINER_OF(recording->to, sim_link_t, port), &forgery);
}

/* The sender's own engine carries this one, so that their conversation can go on after it. */
static void do_control(scene_t *scene)
{
    forgery_t forgery;
    begin_forgery(scene, &forgery);
    uint16_t tag = forge_control(&forgery, scene->input);
    rdmud_engine_t *engine = scene->from->engine;
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, scene->to->config.engine.name);
    if (NULL == peer || !rdmud_fits_one_packet(peer, forgery.length)) {
        return;
    }
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, scene->world->clock.now);
    uint8_t *bytes =
        NULL == flow ? NULL : rdmud_send_reserve_control(engine, flow, tag, forgery.length);
    if (NULL != bytes) {
        memcpy(bytes, forgery.bytes, forgery.length);
        scene->world->network.has_lies = true;
    }
    if (NULL != flow) {
        rdmud_flow_make_ready(engine, flow);
        sim_node_reschedule(scene->from);
    }
}

static void do_send(scene_t *scene)
{
    sim_flow_t *flow = sim_flow(scene->world, scene->from->rank, scene->to->rank);
    flow->may_stripe = true;
    sim_way_t way = fuzz_below(scene->input, SIM_WAY_COUNT);
    uint32_t length = fuzz_scaled(scene->input, SIM_BULK == way ? 16 : 12);
    for (uint64_t left = 1 + fuzz_scaled(scene->input, length < 1000 ? 4 : 0); 0 != left; left--) {
        (void) sim_send(flow, way, length);
    }
}

static void do_access(scene_t *scene)
{
    uint8_t bits = fuzz_byte(scene->input);
    uint32_t length = 8 + fuzz_scaled(scene->input, 0 == bits % 16 ? 16 : 12);
    sim_start_accesses(scene->from, scene->to,
                       (sim_plan_t){.count = 1 + bits % 2,
                                    .depth = 1 + bits % 2,
                                    .min_length = length,
                                    .max_length = length,
                                    .atomics = bits >= 192,
                                    .pinning = 0 != (bits & 16)});
}

static void do_run(scene_t *scene)
{
    uint8_t bits = fuzz_byte(scene->input);
    run_for(scene->world, bits < 224 ? bits * US / 2 : fuzz_scaled(scene->input, 33));
}

static void do_mishap(scene_t *scene)
{
    sim_node_t *node = scene->to;
    sim_port_t *port = &node->links[scene->rail].port;
    uint8_t amount = fuzz_byte(scene->input);
    sim_window_t *window = scene->windows[node->rank][amount % 2];
    switch (fuzz_below(scene->input, 9)) {
    case 0:
        port->deaf = !port->deaf;
        break;
    case 1:
        port->largest = RDMUD_MIN_MTU + 4 * amount;
        break;
    case 2:
        sim_rc_break(&node->rcs[scene->rail]);
        break;
    case 3:
        sim_node_set_activity(node, amount % (SIM_STALLED + 1));
        break;
    case 4:
        sim_heap.fail_from = sim_heap.requests + 1 + amount % 16;
        sim_heap.fail_count = 1 + amount / 64;
        break;
    case 5:
        if (amount < 64 && !node->closing) {
            scene->world->network.has_lies = true; /* it has not received all, as it claims */
            sim_node_close(node);
        }
        break;
    case 6:
        if (0 != window->memory.region.access) {
            sim_window_withdraw(window);
            window->memory.region.access = 0;
        }
        break;
    default:
        scene->to_drop = amount;
    }
}

static void play(scene_t *scene)
{
    static void (*const commands[])(scene_t *) = {
        do_run,   do_run,   do_run,   do_send, do_send,   do_access,  do_mishap,
        do_forge, do_forge, do_forge, do_raw,  do_replay, do_control,
    };
    static const uint8_t pairs[][2] = {{0, 1}, {0, 1}, {0, 1}, {1, 0},
                                       {1, 0}, {2, 1}, {1, 2}, {1, 1}};
    unsigned command = fuzz_below(scene->input, SIM_COUNT(commands));
    uint8_t bits = fuzz_byte(scene->input);
    scene->from = scene->world->nodes[pairs[bits % SIM_COUNT(pairs)][0]];
    scene->to = scene->world->nodes[pairs[bits % SIM_COUNT(pairs)][1]];
    scene->rail = bits >= 192 ? scene->to->rail_count - 1 : 0;
    if (scene->from->closing || SIM_GONE == scene->to->activity) {
        do_run(scene);
    } else {
        commands[command](scene);
    }
}

void fuzz_one(fuzz_input_t *input)
{
    static scene_t scene;
    scene = (scene_t){.input = input};
    set_up(&scene);
    sim_world_t *world = scene.world;
    for (int i = 0; i < MAX_COMMANDS && 0 != input->size; i++) {
        play(&scene);
    }
    if (world->network.has_lies) {
        run_for(world, 300 * US);
        sim_check_windows(world);
        sim_traffic_destroy(world);
    } else {
        for (int rank = 0; rank < NODES; rank++) {
            sim_node_heal(world->nodes[rank]);
        }
        sim_traffic_finish(world, PATIENCE);
    }
    FUZZ_CHECK(0 == sim_heap.blocks);
}

void fuzz_make_seeds(void)
{
    fuzz_add_random_seeds(300, 500);
}
