/* Connections under the timing of tests/sim/adapter.h. On that lossless fabric nothing may be sent
 * twice, no connection may be given up, and a stream of 16 KiB or more must fill the link. */
#include <stdio.h>

#include "tests/unit/scenario.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    MAX_RANKS = 128, /* on a port */
    DEPTH = 16,      /* unfinished puts or gets of one rank */
    MAX_POSTED = 64, /* and unfinished messages */
    STREAM_BYTES = 8 * MIB,
    LEAST_PERMILLE = 900, /* of the link's rate, which the payload must fill */
};

#define LONG_WAIT (200 * MS)

typedef enum way {
    COPIED,
    POSTED,
    PUT,
    GET,
    WAY_COUNT
} way_t;

static const char *const way_names[WAY_COUNT] = {"copied", "posted", "put", "get"};
static const uint16_t mtus[] = {1024, 4096};

/* What one rank moves to another. */
typedef struct stream {
    sim_node_t *from;
    sim_node_t *to;
    way_t way;
    uint32_t length;
    uint32_t unstarted; /* puts or gets */
    sim_window_t *window;
    sim_access_t *accesses[DEPTH];
} stream_t;

typedef struct fabric {
    sim_world_t *world;
    sim_node_config_t ports[3];
    stream_t streams[2 * MAX_RANKS];
    uint32_t stream_count;
    uint64_t bytes;
    /* Called every microsecond with the time since the start. It may be NULL. */
    void (*disturb)(rdmud_time_t elapsed);
    rdmud_time_t paused; /* for so long, the link could carry nothing */
} fabric_t;

static fabric_t fabric;

static void begin(uint16_t mtu)
{
    fabric = (fabric_t){.world = sim_traffic_create(0, NULL)};
    for (size_t i = 0; i < SIM_COUNT(fabric.ports); i++) {
        fabric.ports[i] = sim_world_add_adapter(fabric.world, mtu);
    }
}

static sim_adapter_t *adapter(int port)
{
    return fabric.ports[port].link.adapter;
}

static sim_node_t *add_rank(int port)
{
    return sim_world_add_node(fabric.world, &fabric.ports[port]);
}

/* The two ranks earn their connection at once, and the stream starts in `run`. */
static void add_stream(sim_node_t *from, sim_node_t *to, way_t way, uint32_t length, uint32_t bytes)
{
    if (!are_connected(fabric.world, from->rank, to->rank)) {
        earn_connection(fabric.world, from->rank, to->rank);
    }
    uint32_t count = RDMUD_MAX(bytes / length, 2U);
    stream_t *stream = &fabric.streams[fabric.stream_count++];
    *stream = (stream_t){.from = from, .to = to, .way = way, .length = length, .unstarted = count};
    if (way >= PUT) {
        size_t room = (size_t) RDMUD_MIN(count, (uint32_t) DEPTH) * length;
        stream->window = sim_window_create(PUT == way ? to : from, room, SIM_ALL_RIGHTS);
    }
    fabric.bytes += (uint64_t) count * length;
}

/* Each of these returns whether the stream is still running. */
static bool continue_messages(stream_t *stream)
{
    sim_flow_t *flow = sim_flow(fabric.world, stream->from->rank, stream->to->rank);
    if (0 != stream->unstarted) {
        sim_start_stream(flow, (sim_stream_t){.count = stream->unstarted,
                                              .min_length = stream->length,
                                              .share = {[SIM_POSTED] = POSTED == stream->way},
                                              .max_posted = MAX_POSTED});
        stream->unstarted = 0;
    }
    return !sim_flow_delivered(flow);
}

static bool continue_accesses(stream_t *stream)
{
    bool is_put = PUT == stream->way;
    bool is_running = false;
    for (size_t i = 0; i < DEPTH; i++) {
        sim_access_t **access = &stream->accesses[i];
        if (NULL != *access && !(*access)->is_running) {
            assert_int_equal(RDMUD_RMA_DONE, (*access)->rma.status);
            *access = NULL;
        }
        if (NULL == *access && 0 != stream->unstarted) {
            *access = sim_access_create(is_put ? stream->from : stream->to, stream->window,
                                        is_put ? RDMUD_RMA_PUT : RDMUD_RMA_GET, i * stream->length,
                                        stream->length, true);
            sim_access_start(*access);
            stream->unstarted--;
        }
        is_running |= NULL != *access;
    }
    return is_running;
}

static bool continue_streams(void)
{
    bool is_running = false;
    for (uint32_t i = 0; i < fabric.stream_count; i++) {
        stream_t *stream = &fabric.streams[i];
        is_running |= stream->way >= PUT ? continue_accesses(stream) : continue_messages(stream);
    }
    return is_running;
}

typedef struct faults {
    uint64_t resent;
    uint64_t datagrams; /* data packets that did not take a connection */
    uint64_t lost_connections;
} faults_t;

static faults_t count_faults(void)
{
    faults_t faults = {0};
    for (uint32_t rank = 0; rank < fabric.world->node_count; rank++) {
        const rdmud_counters_t *counters = sim_node_counters(fabric.world->nodes[rank]);
        faults.resent += counters->retransmits + counters->duplicates;
        faults.datagrams += counters->sent_packets - counters->rc_packets;
        faults.lost_connections +=
            counters->rc_failures + counters->rc_closed + fabric.world->nodes[rank]->rc.breaks;
    }
    return faults;
}

/* Runs the streams, and returns the thousandths of one link's rate that their payload filled. */
static uint64_t run(const char *what)
{
    sim_world_t *world = fabric.world;
    faults_t before = count_faults();
    rdmud_time_t start = world->clock.now;
    while (continue_streams()) {
        SIM_CHECK(world->clock.now - start < SECOND, "%s: the streams never end", what);
        if (NULL != fabric.disturb) {
            fabric.disturb(world->clock.now - start);
        }
        sim_world_run(world, US);
    }
    rdmud_time_t time = world->clock.now - start - fabric.paused;
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        sim_node_heal(world->nodes[rank]);
    }
    sim_traffic_rest(world, SECOND);

    faults_t after = count_faults();
    SIM_CHECK(before.resent == after.resent && before.datagrams == after.datagrams
                  && 0 == after.lost_connections,
              "%s at MTU %u: %" PRIu64 " retransmits and duplicates, %" PRIu64
              " packets as datagrams, %" PRIu64 " connections lost",
              what, fabric.ports[0].link.mtu, after.resent - before.resent,
              after.datagrams - before.datagrams, after.lost_connections);
    return 1000 * sim_wire_time(fabric.bytes, adapter(0)->config.gigabits) / time;
}

static void expect_full_link(const char *what)
{
    uint64_t permille = run(what);
    uint16_t mtu = fabric.ports[0].link.mtu;
    sim_report("%s at MTU %u: %.1f%% of the link, %" PRIu64 " RNR waits, %" PRIu64 " PFC pauses",
               what, mtu, (double) permille / 10, adapter(0)->rnr_waits + adapter(1)->rnr_waits,
               adapter(0)->pauses + adapter(1)->pauses);
    SIM_CHECK(permille >= LEAST_PERMILLE, "%s at MTU %u fills too little of the link", what, mtu);
}

static void end(void)
{
    sim_traffic_destroy(fabric.world);
}

static const char *describe(const char *who, way_t way, uint32_t length)
{
    static char text[100];
    snprintf(text, sizeof(text), "%s, %u B %s", who, length, way_names[way]);
    return text;
}

static void run_one_stream(way_t way, const uint32_t *lengths, size_t count)
{
    for (size_t i = 0; i < SIM_COUNT(mtus) * count; i++) {
        uint32_t length = lengths[i % count];
        begin(mtus[i / count]);
        sim_node_t *from = add_rank(0);
        add_stream(from, add_rank(1), way, length, STREAM_BYTES);
        expect_full_link(describe("one stream", way, length));
        end();
    }
}

static const uint32_t eager_lengths[] = {16 * KIB, 17 * KIB + 1, 32 * KIB, 64 * KIB};
static const uint32_t large_lengths[] = {16 * KIB, 64 * KIB + 1, MIB, 4 * MIB};

static void copied_messages__fill_the_link(void)
{
    run_one_stream(COPIED, eager_lengths, SIM_COUNT(eager_lengths));
}

static void posted_messages__fill_the_link(void)
{
    run_one_stream(POSTED, eager_lengths, SIM_COUNT(eager_lengths));
}

static void puts__fill_the_link(void)
{
    run_one_stream(PUT, large_lengths, SIM_COUNT(large_lengths));
}

static void gets__fill_the_link(void)
{
    run_one_stream(GET, large_lengths, SIM_COUNT(large_lengths));
}

/* Each rank waits for its turn on the port, so a round trip takes a hundred times the usual. */
static void many_ranks_on_a_port__fill_the_link(void)
{
    for (size_t i = 0; i < SIM_COUNT(mtus) * WAY_COUNT; i++) {
        way_t way = i % WAY_COUNT;
        uint32_t length = way >= PUT ? 64 * KIB : 16 * KIB;
        begin(mtus[i / WAY_COUNT]);
        for (int pair = 0; pair < MAX_RANKS; pair++) {
            sim_node_t *from = add_rank(0);
            add_stream(from, add_rank(1), way, length, 256 * KIB);
        }
        expect_full_link(describe("128 ranks", way, length));
        end();
    }
}

static void two_ports_sending_to_one__are_paused_and_fill_the_link(void)
{
    for (size_t i = 0; i < SIM_COUNT(mtus); i++) {
        begin(mtus[i]);
        sim_node_t *receiver = add_rank(2);
        for (int sender = 0; sender < 16; sender++) {
            add_stream(add_rank(sender % 2), receiver, COPIED, 32 * KIB, MIB);
        }
        expect_full_link(describe("16 ranks to one", COPIED, 32 * KIB));
        assert_true(0 != adapter(0)->pauses && 0 != adapter(1)->pauses);
        end();
    }
}

/* Each pause is twenty times the least PTO. */
static void pause_twice(rdmud_time_t elapsed)
{
    if (100 * US == elapsed || 2200 * US == elapsed) {
        sim_adapter_pause(adapter(0), 2 * MS);
        fabric.paused += 2 * MS;
    }
}

static void pfc_pauses__cost_only_their_own_time(void)
{
    for (size_t i = 0; i < SIM_COUNT(mtus) * WAY_COUNT; i++) {
        way_t way = i % WAY_COUNT;
        begin(mtus[i / WAY_COUNT]);
        sim_node_t *from = add_rank(0);
        add_stream(from, add_rank(1), way, 64 * KIB, STREAM_BYTES);
        fabric.disturb = pause_twice;
        expect_full_link(describe("between pauses", way, 64 * KIB));
        end();
    }
}

/* The first rank loses its processor for 500 us, and its SRQ runs dry. */
static void stall_first_rank(rdmud_time_t elapsed)
{
    if (20 * US == elapsed || 520 * US == elapsed) {
        sim_node_set_activity(fabric.world->nodes[0],
                              20 * US == elapsed ? SIM_STALLED : SIM_RUNNING);
    }
}

static void rnr_waits__leave_the_link_to_other_ranks(void)
{
    for (size_t i = 0; i < SIM_COUNT(mtus); i++) {
        begin(mtus[i]);
        sim_node_t *receiver = add_rank(1);
        for (int sender = 0; sender < 16; sender++) {
            add_stream(add_rank(0), receiver, COPIED, 16 * KIB, MIB);
        }
        sim_node_t *from = add_rank(0);
        add_stream(from, add_rank(1), COPIED, 16 * KIB, 4 * STREAM_BYTES);
        fabric.disturb = stall_first_rank;
        expect_full_link(describe("beside a stalled receiver", COPIED, 16 * KIB));
        assert_int_not_equal(0, adapter(0)->rnr_waits);
        end();
    }
}

static void send_small_message(rdmud_time_t elapsed)
{
    if (10 * US == elapsed) {
        assert_true(sim_send(sim_flow(fabric.world, 0, 1), SIM_COPIED, 8));
    }
}

static void send_behind_large_writes__waits_and_is_not_resent(void)
{
    for (size_t i = 0; i < SIM_COUNT(mtus); i++) {
        begin(mtus[i]);
        sim_node_t *from = add_rank(0);
        add_stream(from, add_rank(1), PUT, MIB, DEPTH * MIB);
        fabric.disturb = send_small_message;
        expect_full_link(describe("with a send behind", PUT, MIB));
        rdmud_time_t wait = sim_flow(fabric.world, 0, 1)->lanes[RDMUD_LANE_ORDERED].last_latency;
        sim_report("the send took %" PRIu64 " us", wait / US);
        assert_true(wait > fabric.ports[0].engine.min_timeout);
        end();
    }
}

static void stream_of_any_size__fills_the_link(void)
{
    begin(mtus[sim_seed() % SIM_COUNT(mtus)]);
    way_t way = sim_between(&fabric.world->random, COPIED, GET);
    uint32_t length =
        sim_any_scale(&fabric.world->random, 16 * KIB, COPIED == way ? 64 * KIB : MIB);
    sim_node_t *from = add_rank(0);
    add_stream(from, add_rank(1), way, length, STREAM_BYTES);
    expect_full_link(describe("one stream", way, length));
    end();
}

/* These waits outlast every timer of a connection's watch. */
static void pause_for_long(rdmud_time_t elapsed)
{
    if (50 * US == elapsed) {
        sim_adapter_pause(adapter(0), LONG_WAIT);
        sim_world_run(fabric.world, LONG_WAIT);
    }
}

static void stall_for_long(rdmud_time_t elapsed)
{
    if (50 * US == elapsed) {
        sim_node_set_activity(fabric.world->nodes[0], SIM_STALLED);
        sim_world_run(fabric.world, LONG_WAIT);
        sim_node_set_activity(fabric.world->nodes[0], SIM_RUNNING);
    }
}

static void outlast(const char *what, void (*disturb)(rdmud_time_t elapsed))
{
    begin(4096);
    sim_node_t *receiver = add_rank(1);
    for (int sender = 0; sender < 8; sender++) {
        add_stream(add_rank(0), receiver, sender % 2 ? COPIED : POSTED, 16 * KIB, MIB);
    }
    fabric.disturb = disturb;
    (void) run(what);
}

static void long_pfc_pause__costs_no_connection(void)
{
    outlast("a long pause", pause_for_long);
    end();
}

static void long_rnr_wait__costs_no_connection(void)
{
    outlast("a long RNR wait", stall_for_long);
    assert_int_not_equal(0, adapter(0)->rnr_waits);
    end();
}

/* A QP that shares its port with a thousand busy ones gets this rate. Its acks then wait for longer
 * than the watch does, behind its own messages and writes. */
static void crowded_port__costs_no_connection(void)
{
    for (way_t way = 0; way < WAY_COUNT; way++) {
        begin(4096);
        sim_node_t *near = add_rank(0);
        sim_node_t *far = add_rank(1);
        add_stream(near, far, way, way >= PUT ? MIB : 64 * KIB, 4 * MIB);
        add_stream(far, near, COPIED, 16 * KIB, 2 * MIB);
        adapter(0)->config.gigabits = adapter(1)->config.gigabits = 0.2;
        (void) run(describe("a crowded port", way, fabric.streams[0].length));
        end();
    }
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(copied_messages__fill_the_link, 1),
        SIM_TEST(posted_messages__fill_the_link, 1),
        SIM_TEST(puts__fill_the_link, 1),
        SIM_TEST(gets__fill_the_link, 1),
        SIM_TEST(many_ranks_on_a_port__fill_the_link, 1),
        SIM_TEST(two_ports_sending_to_one__are_paused_and_fill_the_link, 1),
        SIM_TEST(pfc_pauses__cost_only_their_own_time, 1),
        SIM_TEST(rnr_waits__leave_the_link_to_other_ranks, 1),
        SIM_TEST(send_behind_large_writes__waits_and_is_not_resent, 1),
        SIM_TEST(stream_of_any_size__fills_the_link, 20),
        SIM_TEST(long_pfc_pause__costs_no_connection, 3),
        SIM_TEST(long_rnr_wait__costs_no_connection, 3),
        SIM_TEST(crowded_port__costs_no_connection, 1),
    };
    return sim_run_tests("adapter", tests, SIM_COUNT(tests));
}
