/* Puts, gets and atomics. Rank 0 is the origin, and rank 1 the target. */
#include "tests/unit/scenario.h"

#include "core/rma/segment.h"

enum {
    SEGMENT = 20000,
    WINDOW = 3 * SEGMENT + 8,
};

typedef enum path {
    BY_MESSAGES,
    BY_ADAPTER,
    PATH_COUNT
} path_t;

static sim_world_t *create_pair(path_t path)
{
    sim_node_config_t config = node_with_connections(BY_ADAPTER == path);
    config.engine.segment_size = SEGMENT;
    config.rc.transfer_depth = 2;
    return BY_ADAPTER == path ? connected_pair(&config) : acquainted_pair(&config);
}

static sim_access_t *prepare(sim_window_t *window, rdmud_rma_kind_t kind, size_t offset,
                             size_t length)
{
    return sim_access_create(window->memory.owner->world->nodes[0], window, kind, offset, length,
                             true);
}

static void expect(sim_access_t *access, rdmud_rma_status_t status)
{
    sim_access_start(access);
    assert_int_equal(status, sim_access_await(access));
    sim_check_windows(access->local.owner->world);
}

/* Returns the bytes that were moved. */
static uint64_t put_and_get_near_every_limit(sim_node_t *target)
{
    static const size_t limits[] = {4, FRAGMENT - 20, FRAGMENT - 4, SEGMENT, 3 * SEGMENT};
    sim_window_t *window = sim_window_create(target, WINDOW, SIM_ALL_RIGHTS);
    uint64_t bytes = 0;
    for (size_t i = 0; i < SIM_COUNT(limits); i++) {
        for (size_t length = limits[i] - 4; length <= limits[i] + 4; length++) {
            expect(prepare(window, RDMUD_RMA_PUT, WINDOW - length, length), RDMUD_RMA_DONE);
            expect(prepare(window, RDMUD_RMA_GET, length % 4, length), RDMUD_RMA_DONE);
            bytes += 2 * length;
        }
    }
    return bytes;
}

static void put_and_get__near_every_limit(void)
{
    for (path_t path = 0; path < PATH_COUNT; path++) {
        sim_world_t *world = create_pair(path);
        world->network.conditions.loss = 0 == sim_seed() % 2 ? 0.2 : 0;
        uint64_t bytes = put_and_get_near_every_limit(world->nodes[1]);
        put_and_get_near_every_limit(world->nodes[0]);
        assert_int_equal(BY_ADAPTER == path ? bytes : 0, COUNTER(world, 0, rdma_bytes));
        sim_traffic_finish(world, PATIENCE);
    }
}

static void put_and_get__longer_than_any_message_or_transfer(void)
{
    sim_node_config_t config = node_with_connections(1);
    config.engine.segment_size = RDMUD_MAX_SEGMENT;
    config.rc.max_transfer = 1 << 20;
    config.link.mtu = 9000;
    sim_world_t *world = connected_pair(&config);
    size_t length = RDMUD_MAX_MESSAGE + 1;
    sim_window_t *window = sim_window_create(world->nodes[1], length, SIM_ALL_RIGHTS);
    for (int i = 0; i < 4; i++) {
        expect(sim_access_create(world->nodes[0], window, i % 2, 0, length, i / 2), RDMUD_RMA_DONE);
    }
    assert_int_equal(2 * length, COUNTER(world, 0, rdma_bytes));
    sim_traffic_finish(world, SECOND);
}

static void operations__many_at_once_in_bad_weather_on_a_target_that_computes(void)
{
    sim_world_t *world = create_pair(sim_seed() % PATH_COUNT);
    world->network.conditions = (sim_conditions_t){
        .delay = 10 * US, .loss = 0.1, .duplication = 0.2, .reordering = 0.2, .lateness = MS};
    sim_node_set_activity(world->nodes[1], SIM_COMPUTING);
    sim_start_accesses(
        world->nodes[0], world->nodes[1],
        (sim_plan_t){
            .count = 1500, .max_length = 5000, .depth = 400, .atomics = 0.5, .pinning = 0.5});
    sim_traffic_finish(world, PATIENCE);
}

static void break__in_mid_transfer_is_repeated_and_leaves_no_stale_write(void)
{
    sim_world_t *world = create_pair(BY_ADAPTER);
    world->nodes[0]->rc.config.lag = world->nodes[1]->rc.config.lag = MS;
    world->network.conditions.loss = 0.1;
    sim_start_accesses(
        world->nodes[0], world->nodes[1],
        (sim_plan_t){.count = 40, .min_length = 1, .max_length = WINDOW, .depth = 4, .pinning = 1});
    sim_world_run(world, sim_between(&world->random, 0, 9 * US));
    sim_rc_break(&world->nodes[sim_seed() % 2]->rc);
    sim_await_accesses(world, PATIENCE);
    sim_world_settle(world, PATIENCE);
    assert_true(world->nodes[0]->rc.cut_transfers > 0);
    sim_traffic_finish(world, SECOND);
}

static bool drop_aborts(void *context, const sim_packet_t *packet)
{
    (void) context;
    struct {
        rdmud_header_t header;
        rdmud_record_t record;
    } front = {0};
    memcpy(&front, packet->data, RDMUD_MIN(sizeof(front), packet->length));
    return RDMUD_PACKET_WHOLE == front.header.kind && 0 != (front.header.flags & RDMUD_FLAG_CONTROL)
           && RDMUD_CONTROL_ABORT == front.record.tag;
}

/* Until the target hears of the break, a write may still land there. */
static void break__unknown_to_the_target_holds_up_the_repeat(void)
{
    sim_world_t *world = create_pair(BY_ADAPTER);
    world->nodes[0]->rc.config.lag = MS;
    world->nodes[1]->rc.config.lag = 100 * SECOND;
    world->network.filter = drop_aborts;
    sim_start_accesses(
        world->nodes[0], world->nodes[1],
        (sim_plan_t){.count = 2, .min_length = 2000, .max_length = 5000, .depth = 2, .pinning = 1});
    sim_rc_break(&world->nodes[0]->rc);
    sim_world_run(world, 10 * MS);
    world->network.filter = NULL;
    sim_traffic_finish(world, PATIENCE);
}

static void atomic__is_not_held_up_by_a_large_put(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_window_t *window = sim_window_create(world->nodes[1], 8 + (4 << 20), SIM_ALL_RIGHTS);
    sim_access_start(prepare(window, RDMUD_RMA_PUT, 8, 4 << 20));
    sim_world_run(world, MS);
    sim_access_t *lock = prepare(window, RDMUD_RMA_SWAP, 0, 8);
    sim_access_start(lock);
    sim_world_run(world, 500 * US);
    assert_false(lock->is_running || sim_accesses_done(world));
    sim_traffic_finish(world, SECOND);
}

/* Each adds 1, so the old values must be each number once. */
static void atomic__totals_are_exact_among_many_peers_and_the_owner(void)
{
    enum {
        RANKS = 8,
        ADDS = 60 * RANKS
    };
    sim_node_config_t config = node_with_connections(2);
    config.engine.rc_threshold = 16;
    config.rc.breakage = 0.02;
    sim_world_t *world = sim_traffic_create(RANKS, &config);
    world->network.conditions.loss = world->network.conditions.duplication = 0.2;
    size_t size = 0 == sim_seed() % 2 ? 4 : 8;
    sim_window_t *window = sim_window_create(world->nodes[0], size, SIM_ALL_RIGHTS);
    memset(window->memory.bytes, 0, size);
    sim_access_t *adds[ADDS];
    for (int i = 0; i < ADDS; i++) {
        adds[i] = sim_access_create(world->nodes[i % RANKS], window, RDMUD_RMA_ADD, 0, size, true);
        adds[i]->rma.operand = 1;
        adds[i]->is_unchecked = true;
        sim_access_start(adds[i]);
        sim_world_run(world, sim_any_scale(&world->random, 0, 20 * US));
    }
    bool was_seen[ADDS] = {false};
    for (int i = 0; i < ADDS; i++) {
        assert_int_equal(RDMUD_RMA_DONE, sim_access_await(adds[i]));
        uint64_t old = 0;
        memcpy(&old, adds[i]->local.bytes, size);
        assert_true(old < ADDS && !was_seen[old]);
        was_seen[old] = true;
    }
    assert_true(COUNTER(world, 0, duplicates) > 0);
    memcpy(window->memory.shadow, &(uint64_t){ADDS}, size);
    sim_traffic_finish(world, PATIENCE);
}

static void check_denials(sim_window_t *window, rdmud_rma_kind_t kind, size_t length)
{
    uintptr_t base = (uintptr_t) window->memory.bytes;
    const uint64_t addresses[] = {base - 8, base + WINDOW - length + 8, base + WINDOW,
                                  0,        base + (1ULL << 32),        -(uint64_t) length};
    for (size_t i = 0; i < SIM_COUNT(addresses); i++) {
        sim_access_t *access = prepare(window, kind, 0, length);
        access->rma.remote = addresses[i];
        expect(access, RDMUD_RMA_DENIED);
    }
    for (int bit = 0; bit < 64; bit += 9) {
        sim_access_t *access = prepare(window, kind, 0, length);
        access->rma.handle.key ^= 1ULL << bit;
        access->rma.handle.remote_keys[0] ^= 1U << 23;
        expect(access, RDMUD_RMA_DENIED);
    }
}

static void denied__wrong_key_or_range(void)
{
    for (int i = 0; i < 5 * PATH_COUNT; i++) {
        sim_world_t *world = create_pair(i / 5);
        sim_window_t *window = sim_window_create(world->nodes[1], WINDOW, SIM_ALL_RIGHTS);
        static const size_t lengths[] = {8, 8, 8, SEGMENT, SEGMENT};
        check_denials(window, i % 5 % 3, lengths[i % 5]);
        assert_int_equal(14, COUNTER(world, 1, denied_accesses));
        sim_traffic_finish(world, SECOND);
    }
}

static void denied__without_the_one_right_that_it_needs(void)
{
    static const unsigned rights[] = {[RDMUD_RMA_PUT] = RDMUD_ACCESS_REMOTE_WRITE,
                                      [RDMUD_RMA_GET] = RDMUD_ACCESS_REMOTE_READ,
                                      [RDMUD_RMA_ADD] = RDMUD_ACCESS_REMOTE_ATOMIC};
    for (int i = 0; i < 3 * PATH_COUNT; i++) {
        sim_world_t *world = create_pair(i / 3);
        rdmud_rma_kind_t kind = i % 3;
        sim_node_t *target = world->nodes[1];
        expect(prepare(sim_window_create(target, 8, rights[kind]), kind, 0, 8), RDMUD_RMA_DONE);
        expect(prepare(sim_window_create(target, 8, SIM_ALL_RIGHTS & ~rights[kind]), kind, 0, 8),
               RDMUD_RMA_DENIED);
        sim_traffic_finish(world, SECOND);
    }
}

static void denied__atomic_of_wrong_alignment_size_or_kind(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.segment_size = 8; /* where a longer atomic must not become several */
    sim_world_t *world = acquainted_pair(&config);
    sim_window_t *window = sim_window_create(world->nodes[1], 64, SIM_ALL_RIGHTS);
    for (size_t length = 0; length <= 16; length++) {
        for (size_t offset = 0; offset <= 8; offset++) {
            bool is_word = (4 == length || 8 == length) && 0 == offset % length;
            expect(prepare(window, RDMUD_RMA_XOR, offset, length),
                   is_word ? RDMUD_RMA_DONE : RDMUD_RMA_DENIED);
        }
    }
    expect(prepare(window, RDMUD_RMA_COMPARE_SWAP + 1, 0, 8), RDMUD_RMA_DENIED);
    sim_traffic_finish(world, SECOND);
}

static void denied__the_rest_of_the_operation_is_dropped(void)
{
    sim_world_t *world = create_pair(BY_MESSAGES);
    sim_access_t *get = prepare(sim_window_create(world->nodes[1], 8, 0), RDMUD_RMA_GET, 0, 8);
    get->rma.length = 1ULL << 32;
    expect(get, RDMUD_RMA_DENIED);
    assert_in_range(COUNTER(world, 1, denied_accesses), 1, 256);
    sim_traffic_finish(world, SECOND);
}

static void put_and_get__of_no_bytes_need_no_region(void)
{
    sim_world_t *world = create_pair(BY_ADAPTER);
    sim_window_t *window = sim_window_create(world->nodes[1], 0, 0);
    for (rdmud_rma_kind_t kind = RDMUD_RMA_PUT; kind <= RDMUD_RMA_GET; kind++) {
        sim_access_t *access = prepare(window, kind, 0, 0);
        access->rma = (rdmud_rma_t){.kind = kind};
        expect(access, RDMUD_RMA_DONE);
    }
    sim_traffic_finish(world, SECOND);
}

static void withdraw__denies_the_key_even_when_its_slot_is_reused(void)
{
    sim_world_t *world = create_pair(sim_seed() % PATH_COUNT);
    sim_window_t *old = sim_window_create(world->nodes[1], 8, SIM_ALL_RIGHTS);
    sim_window_withdraw(old);
    expect(prepare(old, RDMUD_RMA_GET, 0, 8), RDMUD_RMA_DENIED);
    sim_access_t *put =
        prepare(sim_window_create(world->nodes[1], 8, SIM_ALL_RIGHTS), RDMUD_RMA_PUT, 0, 8);
    put->rma.handle = old->memory.region.handle;
    expect(put, RDMUD_RMA_DENIED);
    sim_traffic_finish(world, SECOND);
}

static void withdraw__stops_a_put_in_mid_message(void)
{
    sim_world_t *world = create_pair(BY_MESSAGES);
    sim_window_t *window = sim_window_create(world->nodes[1], SEGMENT, SIM_ALL_RIGHTS);
    sim_access_t *put = prepare(window, RDMUD_RMA_PUT, 0, SEGMENT);
    sim_access_start(put);
    sim_world_run(world, ONE_WAY + 5 * US);
    assert_memory_equal(put->local.bytes, window->memory.bytes, 1000);
    sim_window_withdraw(window);
    assert_int_equal(RDMUD_RMA_DENIED, sim_access_await(put));
    sim_traffic_finish(world, SECOND);
}

static void withdraw__lets_lost_replies_be_repeated_from_copies(void)
{
    sim_world_t *world = create_pair(BY_MESSAGES);
    sim_window_t *window = sim_window_create(world->nodes[1], WINDOW, SIM_ALL_RIGHTS);
    sim_access_t *get = prepare(window, RDMUD_RMA_GET, 0, WINDOW);
    get->is_unchecked = true;
    memcpy(get->local.shadow, window->memory.bytes, WINDOW);
    world->nodes[1]->link.port.mute = true;
    sim_access_start(get);
    sim_world_run(world, MS);
    sim_heap.fail_from = sim_heap.requests + sim_seed();
    sim_heap.fail_count = 1;
    sim_window_withdraw(window);
    assert_int_equal(1, sim_heap.failures);
    world->nodes[1]->link.port.mute = false;
    assert_int_equal(RDMUD_RMA_DONE, sim_access_await(get));
    assert_memory_equal(get->local.shadow, get->local.bytes, WINDOW);
    sim_traffic_finish(world, SECOND);
}

static void withdraw__does_without_memory_that_has_arrived_and_gone(void)
{
    sim_world_t *world = create_pair(BY_MESSAGES);
    sim_window_t *window = sim_window_create(world->nodes[1], 5000, SIM_ALL_RIGHTS);
    sim_trap_t acks = {.kinds = SIM_ACKS, .drop = SIM_ALL};
    sim_set_trap(world, &acks);
    expect(prepare(window, RDMUD_RMA_GET, 0, 5000), RDMUD_RMA_DONE);
    sim_copier.period = 1;
    sim_window_withdraw(window);
    assert_int_equal(1, sim_copier.refusals);
    sim_set_trap(world, NULL);
    sim_traffic_finish(world, SECOND);
}

static void fin__abandons_operations(void)
{
    sim_world_t *world = create_pair(sim_seed() % PATH_COUNT);
    sim_window_t *window = sim_window_create(world->nodes[1], 4 << 20, SIM_ALL_RIGHTS);
    sim_access_t *put = prepare(window, RDMUD_RMA_PUT, 0, 4 << 20);
    put->is_unchecked = true;
    sim_access_start(put);
    sim_node_close(world->nodes[1]);
    assert_int_equal(RDMUD_RMA_ABANDONED, sim_access_await(put));
    sim_world_settle(world, SECOND);
    assert_int_equal(0, world->nodes[0]->engine->timers.count);
    sim_traffic_destroy(world);
}

static void *held_cookie;
static int link_transfers;

static bool hold_transfer(rdmud_link_t *link, const rdmud_route_t *route,
                          const rdmud_transfer_t *transfer)
{
    (void) link, (void) route;
    held_cookie = transfer->cookie;
    link_transfers++;
    return true;
}

static unsigned first_link(const rdmud_route_t *route)
{
    (void) route;
    return 0;
}

/* Starts a get on a link with RDMA of its own, which keeps the transfer until the test fails it. */
static sim_access_t *start_held_get(void)
{
    static rdmud_rdma_t rdma = {hold_transfer, first_link, .room = 1, .max_read = WINDOW};
    sim_node_config_t config = sim_default_node();
    config.link.can_pin = true;
    sim_world_t *world = acquainted_pair(&config);
    world->nodes[0]->link.base.rdma = &rdma;
    link_transfers = 0;
    sim_window_t *window = sim_window_create(world->nodes[1], WINDOW, SIM_ALL_RIGHTS);
    sim_access_t *get = prepare(window, RDMUD_RMA_GET, 0, WINDOW);
    sim_access_start(get);
    return get;
}

static void fail_held_transfer(sim_node_t *origin)
{
    rdmud_segment_end_link_transfer(origin->engine,
                                    &(rdmud_arrival_t){.owner = held_cookie, .has_failed = true});
    sim_node_wake(origin);
}

static void link_transfer__that_fails_is_repeated_as_a_message(void)
{
    sim_access_t *get = start_held_get();
    sim_world_t *world = get->local.owner->world;
    assert_false(rdmud_engine_drained(world->nodes[0]->engine));
    fail_held_transfer(world->nodes[0]);
    assert_int_equal(RDMUD_RMA_DONE, sim_access_await(get));
    assert_int_equal(0, COUNTER(world, 0, rdma_bytes));
    sim_traffic_finish(world, SECOND);
}

static void link_transfer__keeps_an_abandoned_operation_until_it_ends(void)
{
    sim_access_t *get = start_held_get();
    sim_world_t *world = get->local.owner->world;
    sim_node_close(world->nodes[1]);
    sim_world_run(world, SECOND);
    assert_true(get->is_running);
    assert_true(rdmud_engine_drained(world->nodes[0]->engine));
    fail_held_transfer(world->nodes[0]);
    assert_int_equal(RDMUD_RMA_ABANDONED, sim_access_await(get));
    sim_world_settle(world, SECOND);
    assert_int_equal(0, world->nodes[0]->engine->timers.count);
    sim_traffic_destroy(world);
}

static void link_transfer__is_reported_after_abandoning_and_none_follows(void)
{
    sim_access_t *get = start_held_get();
    sim_world_t *world = get->local.owner->world;
    rdmud_engine_t *engine = world->nodes[0]->engine;
    rdmud_name_t name = world->nodes[1]->config.engine.name;
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    rdmud_engine_abandon(engine, name, world->clock.now);
    assert_true(rdmud_engine_has_link_transfers(engine, name));
    fail_held_transfer(world->nodes[0]);
    assert_false(rdmud_engine_has_link_transfers(engine, name));
    assert_int_equal(RDMUD_RMA_ABANDONED, sim_access_await(get));

    sim_access_start(prepare(get->window, RDMUD_RMA_GET, 0, WINDOW));
    assert_int_equal(1, link_transfers);
    rdmud_engine_abandon(engine, name, world->clock.now);
    sim_world_run(world, SECOND);
    sim_traffic_destroy(world);
}

static void link_transfer__is_not_tried_after_three_failures_until_the_peer_was_idle(void)
{
    sim_access_t *get = start_held_get();
    sim_window_t *window = get->window;
    sim_world_t *world = window->memory.owner->world;
    for (int failures = 1; failures <= 3; failures++) {
        assert_int_equal(failures, link_transfers);
        fail_held_transfer(world->nodes[0]);
        get = prepare(window, RDMUD_RMA_GET, 0, WINDOW);
        sim_access_start(get);
    }
    assert_int_equal(3, link_transfers);
    assert_int_equal(RDMUD_RMA_DONE, sim_access_await(get));

    sim_world_settle(world, SECOND);
    sim_access_start(prepare(window, RDMUD_RMA_GET, 0, WINDOW));
    assert_int_equal(4, link_transfers);
    fail_held_transfer(world->nodes[0]);
    sim_traffic_finish(world, SECOND);
}

/* The target has not been told the origin's address, and so not its MTU. */
static void get__from_a_stranger_is_answered_in_full_packets(void)
{
    sim_world_t *world = sim_traffic_create(1, NULL);
    sim_node_config_t config = sim_default_node();
    config.link.mtu = 9000;
    sim_window_t *window =
        sim_window_create(sim_world_add_node(world, &config), WINDOW, SIM_ALL_RIGHTS);
    sim_trap_t replies = {.from = 1, .kinds = SIM_DATA};
    sim_set_trap(world, &replies);
    expect(prepare(window, RDMUD_RMA_GET, 0, WINDOW), RDMUD_RMA_DONE);
    assert_int_equal(world->nodes[0]->config.link.mtu, replies.longest);

    /* Packets of that size may be waiting, so a narrower path must not replace this one. */
    rdmud_contact_t contact = sim_node_contact(world->nodes[1], world->nodes[0]);
    contact.paths[0].address.mtu = RDMUD_MIN_MTU;
    rdmud_peer_t *origin = NULL;
    assert_int_equal(0, rdmud_engine_connect(world->nodes[1]->engine, &contact, &origin));
    assert_int_equal(replies.longest, origin->mtu);
    sim_traffic_finish(world, SECOND);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(put_and_get__near_every_limit, 2),
        SIM_TEST(put_and_get__longer_than_any_message_or_transfer, 1),
        SIM_TEST(put_and_get__of_no_bytes_need_no_region, 1),
        SIM_TEST(get__from_a_stranger_is_answered_in_full_packets, 1),
        SIM_TEST(operations__many_at_once_in_bad_weather_on_a_target_that_computes, 6),
        SIM_TEST(break__in_mid_transfer_is_repeated_and_leaves_no_stale_write, 60),
        SIM_TEST(break__unknown_to_the_target_holds_up_the_repeat, 20),
        SIM_TEST(atomic__is_not_held_up_by_a_large_put, 1),
        SIM_TEST(atomic__totals_are_exact_among_many_peers_and_the_owner, 10),
        SIM_TEST(denied__wrong_key_or_range, 1),
        SIM_TEST(denied__without_the_one_right_that_it_needs, 1),
        SIM_TEST(denied__atomic_of_wrong_alignment_size_or_kind, 1),
        SIM_TEST(denied__the_rest_of_the_operation_is_dropped, 1),
        SIM_TEST(withdraw__denies_the_key_even_when_its_slot_is_reused, 2),
        SIM_TEST(withdraw__stops_a_put_in_mid_message, 1),
        SIM_TEST(withdraw__does_without_memory_that_has_arrived_and_gone, 1),
        SIM_TEST(withdraw__lets_lost_replies_be_repeated_from_copies, 3),
        SIM_TEST(fin__abandons_operations, 2),
        SIM_TEST(link_transfer__that_fails_is_repeated_as_a_message, 1),
        SIM_TEST(link_transfer__keeps_an_abandoned_operation_until_it_ends, 1),
        SIM_TEST(link_transfer__is_reported_after_abandoning_and_none_follows, 1),
        SIM_TEST(link_transfer__is_not_tried_after_three_failures_until_the_peer_was_idle, 1),
    };
    return sim_run_tests("rma", tests, SIM_COUNT(tests));
}
