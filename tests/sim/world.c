#include "tests/sim/world.h"

#include <inttypes.h>

#include "core/round.h"
#include "core/send/packing.h"
#include "tests/sim/check.h"
#include "tests/sim/heap.h"

#define JOB (UINT64_C(0x51300001) << 32)

#define MAX_POLL_GAP (50 * RDMUD_MICROSECOND)

enum {
    MAX_EMPTY_ROUNDS = 16
};

sim_copier_t sim_copier;

static bool copy_safely(void *to, const void *from, size_t length)
{
    if (0 != sim_copier.period && 0 == ++sim_copier.copies % sim_copier.period) {
        sim_copier.refusals++;
        return false;
    }
    memcpy(to, from, length);
    return true;
}

sim_node_config_t sim_default_node(void)
{
    return (sim_node_config_t){.engine = {.window = 1024,
                                          .buffer_budget = 4 << 20,
                                          .pack_bursts = true,
                                          .min_timeout = 100 * RDMUD_MICROSECOND,
                                          .max_timeout = RDMUD_SECOND,
                                          .contact_timeout = 60 * RDMUD_SECOND,
                                          .silence_warning = 30 * RDMUD_SECOND,
                                          .finalize_timeout = 10 * RDMUD_SECOND,
                                          .segment_size = 1 << 20,
                                          .pinning_budget = 2 << 20,
                                          .rc_threshold = 256,
                                          .rc_half_life = RDMUD_SECOND,
                                          .copy_safely = copy_safely},
                               .link = {.mtu = 1472,
                                        .gigabits = 10,
                                        .send_depth = 256,
                                        .batch = 16,
                                        .receive_room = 1024,
                                        .buffers = 128,
                                        .train = 1},
                               .rc = {.window = 128,
                                      .transfer_depth = 16,
                                      .max_transfer = 1 << 30,
                                      .lag = 200 * RDMUD_MICROSECOND,
                                      .longest_stall = 500 * RDMUD_MILLISECOND},
                               .turn = RDMUD_MICROSECOND,
                               .send_time = 5 * RDMUD_MICROSECOND,
                               .always_answers = true};
}

/* The depths and limits are the defaults of the parameters, and what link/verbs derives from them.
 */
sim_node_config_t sim_world_add_adapter(sim_world_t *world, uint16_t mtu)
{
    sim_adapter_t *adapter = sim_adapter_create(
        &world->clock, &(sim_adapter_config_t){.gigabits = 200,
                                               .mtu = mtu,
                                               .latency = RDMUD_MICROSECOND,
                                               .rnr_wait = 160 * RDMUD_MICROSECOND,
                                               .switch_buffer = 256 << 10});
    adapter->next = world->adapters;
    world->adapters = adapter;
    world->network.conditions.delay = 0;

    sim_node_config_t config = sim_default_node();
    config.engine.buffer_budget = 2 << 20;
    config.engine.max_timeout = 250 * RDMUD_MILLISECOND;
    config.engine.rc_max = 64;
    config.link = (sim_link_config_t){.mtu = mtu,
                                      .send_depth = 128,
                                      .batch = 32,
                                      .receive_room = 512 - 31,
                                      .buffers = 512,
                                      .train = 1,
                                      .can_pin = true,
                                      .adapter = adapter};
    config.rc.window = 64 - 15;
    config.rc.max_message = 16128;
    config.rc.srq_depth = 256;
    config.turn = 300;
    config.packet_cost = 100;
    config.pinning = 1;
    return config;
}

static void wake_by(sim_node_t *node, rdmud_time_t time)
{
    sim_clock_t *clock = &node->world->clock;
    time = RDMUD_MAX(time, RDMUD_MAX(clock->now, node->busy_until) + node->config.turn);
    if (node->activity <= SIM_COMPUTING && (0 == node->alarm.slot || time < node->alarm.time)) {
        sim_clock_set(clock, &node->alarm, time);
    }
}

static bool has_arrivals(const sim_node_t *node)
{
    return 0 != SIM_SUM(node, links, waiting) + SIM_SUM(node, rcs, waiting);
}

void sim_node_reschedule(sim_node_t *node)
{
    node->last_call = node->world->clock.now;
    rdmud_time_t time = rdmud_engine_deadline(node->engine);
    rdmud_time_t room_time = RDMUD_NEVER;
    for (int i = 0; i < node->rail_count; i++) {
        room_time = RDMUD_MIN(room_time, sim_link_room_time(&node->links[i]));
    }
    time = RDMUD_MAX(time, room_time);
    if (SIM_RUNNING == node->activity) {
        time = RDMUD_MIN(time, node->next_work);
    }
    wake_by(node, has_arrivals(node) ? 0 : time);
}

void sim_node_wake(sim_node_t *node)
{
    node->next_work = 0;
    wake_by(node, 0);
}

/* Inside MPI a process spins, so it has found its link empty until now. Those polls are not played,
 * but the engine must know of them, to tell the network's delays from its own. */
static void on_arrival(sim_link_t *link)
{
    sim_node_t *node = link->owner;
    rdmud_time_t now = node->world->clock.now;
    bool is_spinning = SIM_RUNNING == node->activity && node->config.turn <= RDMUD_MICROSECOND;
    if (is_spinning && 1 == link->waiting && node->busy_until <= now) {
        for (int i = 0; i < node->engine->rail_count; i++) {
            if (&link->base == node->engine->rails[i].link) {
                rdmud_rail_note_poll(&node->engine->rails[i], 0, now);
            }
        }
    }
    wake_by(node, 0);
}

static uint64_t count_setbacks(const sim_node_t *node)
{
    return SIM_SUM(node, links, refusals) + sim_heap.failures;
}

/* Has something been denied the engine since its last round began? Any flush may try again. */
static bool is_hindered(const sim_node_t *node)
{
    for (int i = 0; i < node->rail_count; i++) {
        if (0 == node->links[i].base.send_room) {
            return true;
        }
    }
    /* An ack that left as a datagram could not carry a request to resend, which waits likewise. */
    for (const rdmud_flow_t *flow = node->engine->stalled.head; NULL != flow; flow = flow->next) {
        if (flow->ack.has_refused) {
            return true;
        }
    }
    return node->setbacks != count_setbacks(node);
}

/* Just before its deadline, an engine must have nothing to send. */
static void audit_deadline(sim_node_t *node, rdmud_time_t now)
{
    rdmud_time_t deadline = rdmud_engine_deadline(node->engine);
    if (deadline <= node->last_call || is_hindered(node)
        || !sim_chance(&node->world->random, 0.25)) {
        return;
    }
    uint64_t offers = SIM_SUM(node, links, offers);
    rdmud_engine_flush(node->engine, RDMUD_MIN(now, deadline - 1));
    SIM_CHECK(offers == SIM_SUM(node, links, offers), "rank %u had work before its deadline",
              node->rank);
}

/* Inside MPI a process spins: if the engine skips a quiet link, the next round is a turn away. */
static int poll_while_spinning(sim_node_t *node, rdmud_time_t now)
{
    int arrivals = rdmud_engine_poll(node->engine, false, now);
    bool is_late = now - node->link.polled_at > MAX_POLL_GAP;
    node->late_polls = is_late ? node->late_polls + 1 : 0;
    /* A few single messages from a connection may be taken without a look at the time. */
    SIM_CHECK(!is_late
                  || (1 == arrivals && NULL != node->engine->busy_rail->rc
                      && node->late_polls < RDMUD_TIMELESS_ROUNDS),
              "rank %u neglects its link", node->rank);
    return arrivals;
}

static int take_events(sim_node_t *node)
{
    int count = 0;
    rdmud_event_t event;
    for (; SIM_RUNNING == node->activity && rdmud_engine_next_event(node->engine, &event);
         count++) {
        if (RDMUD_EVENT_MESSAGE == event.kind || RDMUD_EVENT_SENT == event.kind) {
            node->world->application->handle(node, &event);
            continue;
        }
        if (RDMUD_EVENT_RMA == event.kind) {
            node->world->handle_access(node, &event);
            continue;
        }
        node->silent_events += RDMUD_EVENT_SILENT == event.kind;
        node->unreachable_events += RDMUD_EVENT_UNREACHABLE == event.kind;
        node->timeout_events += RDMUD_EVENT_TIMED_OUT == event.kind;
        node->moved_events += RDMUD_EVENT_MOVED == event.kind;
        node->narrowed_events += RDMUD_EVENT_NARROWED == event.kind;
        node->left_events += RDMUD_EVENT_LEFT == event.kind;
        if (!node->world->network.has_lies) {
            (void) sim_node_of_peer(node->world, event.peer);
        }
        rdmud_engine_finish_event(node->engine, &event);
    }
    return count;
}

/* Returns how many arrivals and events there were. */
static int make_progress(sim_node_t *node, rdmud_time_t now)
{
    int count;
    if (SIM_RUNNING == node->activity) {
        count = poll_while_spinning(node, now);
        count += take_events(node);
        node->next_work = node->world->application->work(node);
    } else {
        count = rdmud_engine_poll(node->engine, true, now);
        rdmud_engine_shelve(node->engine);
    }
    rdmud_engine_flush(node->engine, now);

    /* A flush raises events of its own, which the next turn of a spinning process would take. */
    int late_events = take_events(node);
    if (0 != late_events) {
        node->next_work = 0;
    }
    return count + late_events;
}

static bool has_polled_all(const sim_node_t *node, rdmud_time_t now)
{
    return SIM_SUM(node, links, polled_at) == now * (rdmud_time_t) node->rail_count;
}

static uint64_t count_packets(const sim_node_t *node)
{
    const rdmud_counters_t *counters = sim_node_counters(node);
    return counters->sent_packets + counters->acks + counters->received_packets;
}

static void play_round(sim_alarm_t *alarm)
{
    sim_node_t *node = RDMUD_CONTAINER_OF(alarm, sim_node_t, alarm);
    rdmud_time_t now = node->world->clock.now;
    audit_deadline(node, now);

    uint64_t offers = SIM_SUM(node, links, offers);
    uint64_t packets = count_packets(node);
    node->setbacks = count_setbacks(node);
    bool empty = 0 == make_progress(node, now) && offers == SIM_SUM(node, links, offers)
                 && !is_hindered(node) && has_polled_all(node, now)
                 && 0 == SIM_SUM(node, rcs, waiting);
    node->busy_until = now + (count_packets(node) - packets) * node->config.packet_cost;
    /* The poll that follows at once is not played either. It shows when the sending ended. */
    for (int i = 0; i < node->engine->rail_count; i++) {
        rdmud_rail_note_poll(&node->engine->rails[i], RDMUD_MAX_POLL, node->busy_until);
    }
    bool restless = rdmud_engine_deadline(node->engine) <= now || has_arrivals(node);
    node->empty_rounds = empty && restless ? node->empty_rounds + 1 : 0;
    SIM_CHECK(node->empty_rounds < MAX_EMPTY_ROUNDS, "rank %u spins and does nothing", node->rank);

    if (node->closing && SIM_RUNNING == node->activity && rdmud_engine_drained(node->engine)) {
        rdmud_engine_leave(node->engine, now);
        sim_node_kill(node);
    } else {
        sim_node_reschedule(node);
    }
}

void sim_node_time_send(sim_node_t *node)
{
    if (rdmud_packing_awaits_return(node->engine)) {
        rdmud_packing_note_return(node->engine, node->world->clock.now + node->config.send_time);
    }
}

void sim_node_set_activity(sim_node_t *node, sim_activity_t activity)
{
    SIM_CHECK(SIM_GONE != node->activity, "rank %u is gone", node->rank);
    node->stalls +=
        SIM_STALLED == node->activity && SIM_STALLED != activity
        && (has_arrivals(node) || rdmud_engine_deadline(node->engine) < node->world->clock.now);
    node->activity = activity;
    sim_clock_set(&node->world->clock, &node->alarm, RDMUD_NEVER);
    if (SIM_COMPUTING == activity) {
        rdmud_engine_shelve(node->engine);
    }
    if (SIM_RUNNING == activity) {
        sim_node_wake(node);
    }
    sim_node_reschedule(node);
}

void sim_node_heal(sim_node_t *node)
{
    for (int i = 0; i < node->rail_count; i++) {
        node->links[i].port.mute = false;
        node->links[i].port.deaf = false;
    }
    sim_node_set_activity(node, SIM_RUNNING);
}

void sim_node_close(sim_node_t *node)
{
    node->closing = true;
    rdmud_engine_begin_close(node->engine, node->world->clock.now);
    sim_node_set_activity(node, SIM_RUNNING);
}

void sim_node_kill(sim_node_t *node)
{
    if (SIM_GONE == node->activity) {
        return;
    }
    node->activity = SIM_GONE;
    node->last_counters = *rdmud_engine_counters(node->engine);
    sim_clock_set(&node->world->clock, &node->alarm, RDMUD_NEVER);
    rdmud_engine_destroy(node->engine);
    node->engine = NULL;
    for (int i = 0; i < node->rail_count; i++) {
        node->links[i].base.ops->close(&node->links[i].base);
    }
}

rdmud_contact_t sim_node_contact(sim_node_t *node, const sim_node_t *target)
{
    int count = RDMUD_MIN(node->rail_count, target->rail_count);
    bool has_last_resort = count > 1 && node->config.has_last_resort;
    rdmud_contact_t contact = {.name = target->config.engine.name,
                               .key = target->config.engine.key,
                               .always_answers = target->config.always_answers,
                               .path_count = count,
                               .rail_count = node->config.stripes ? count - has_last_resort : 1};
    for (int i = 0; i < count; i++) {
        contact.paths[i] = (rdmud_candidate_t){&node->links[i].base, target->links[i].base.address,
                                               has_last_resort && count - 1 == i};
    }
    return contact;
}

sim_node_t *sim_node_of_peer(const sim_world_t *world, const rdmud_peer_t *peer)
{
    rdmud_name_t name = rdmud_peer_name(peer);
    if (name - JOB < world->node_count) {
        return world->nodes[name - JOB];
    }
    /* A process of another job may have the name of an earlier one. */
    for (uint32_t rank = world->node_count; rank-- > 0;) {
        if (name == world->nodes[rank]->config.engine.name) {
            return world->nodes[rank];
        }
    }
    sim_fail(__FILE__, __LINE__, "no process is named %" PRIx64, name);
}

const rdmud_counters_t *sim_node_counters(const sim_node_t *node)
{
    return NULL == node->engine ? &node->last_counters : rdmud_engine_counters(node->engine);
}

static void add_rail(sim_node_t *node, uint16_t mtu)
{
    const sim_node_config_t *config = &node->config;
    sim_link_config_t link_config = config->link;
    link_config.mtu = mtu;
    sim_link_t *link = &node->links[node->rail_count];
    sim_link_open(link, &node->world->network, &link_config, on_arrival);
    link->owner = node;
    if (0 != config->engine.rc_max) {
        sim_rc_attach(&node->rcs[node->rail_count], link, &config->rc, config->engine.rc_max);
    }
    node->rail_count++;
    rdmud_engine_add_link(node->engine, &link->base);
}

sim_node_t *sim_world_add_node(sim_world_t *world, const sim_node_config_t *config)
{
    sim_node_t *node = sim_allocate(sizeof(*node));
    *node = (sim_node_t){.world = world,
                         .rank = world->node_count++,
                         .config = *config,
                         .alarm = {.ring = play_round},
                         .last_call = world->clock.now,
                         .next_work = RDMUD_NEVER};
    world->nodes = sim_resize(world->nodes, world->node_count * sizeof(sim_node_t *));
    world->nodes[node->rank] = node;

    node->config.engine.name = 0 == config->engine.name ? JOB + node->rank : config->engine.name;
    node->config.engine.key = (uint32_t) sim_random(&world->random);
    while (NULL == node->engine) {
        uint64_t failures = sim_heap.failures;
        node->engine = rdmud_engine_create(&node->config.engine);
        SIM_CHECK(NULL != node->engine || failures != sim_heap.failures, "no engine");
    }
    add_rail(node, config->link.mtu);
    for (int i = 0; i < SIM_MAX_RAILS - 1 && 0 != config->further_mtus[i]; i++) {
        add_rail(node, config->further_mtus[i]);
    }
    return node;
}

sim_world_t *sim_world_create(const sim_application_t *application)
{
    sim_copier = (sim_copier_t){0};
    sim_world_t *world = sim_allocate(sizeof(*world));
    world->random.state = sim_seed();
    world->application = application;
    world->network = (sim_network_t){.clock = &world->clock,
                                     .random = &world->random,
                                     .conditions = {.delay = 10 * RDMUD_MICROSECOND}};
    /* Nothing may depend on how long the host has been up. */
    world->clock.now = sim_any_scale(&world->random, RDMUD_SECOND, 10000000 * RDMUD_SECOND);
    return world;
}

void sim_world_destroy(sim_world_t *world)
{
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        sim_node_kill(world->nodes[rank]);
    }
    for (sim_adapter_t *adapter; NULL != (adapter = world->adapters);
         sim_adapter_destroy(adapter)) {
        world->adapters = adapter->next;
    }
    if (NULL != world->accessor) {
        world->destroy_accessor(world);
    }
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        for (int i = 0; i < world->nodes[rank]->rail_count; i++) {
            SIM_CHECK(NULL == world->nodes[rank]->links[i].pins.first, "pins were never returned");
            sim_rc_destroy(&world->nodes[rank]->rcs[i]);
        }
        sim_free(world->nodes[rank]);
    }
    sim_network_destroy(&world->network);
    sim_clock_destroy(&world->clock);
    sim_free(world->nodes);
    sim_free(world);
}

bool sim_world_step(sim_world_t *world, rdmud_time_t limit)
{
    return sim_clock_advance(&world->clock, limit);
}

void sim_world_run(sim_world_t *world, rdmud_time_t duration)
{
    rdmud_time_t end = world->clock.now + duration;
    while (sim_world_step(world, end)) {
    }
    world->clock.now = end;
}

void sim_world_settle(sim_world_t *world, rdmud_time_t patience)
{
    rdmud_time_t end = world->clock.now + patience;
    while (sim_world_step(world, end)) {
    }
    SIM_CHECK(0 == world->clock.count, "still busy after %" PRIu64 " ns", patience);
}
