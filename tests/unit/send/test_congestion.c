/* The congestion window takes a fair share of a bottleneck, and is not fooled by what only looks
 * like congestion. Rank 0 receives, behind the bottleneck. Times are virtual. */
#include "tests/sim/cubic.h"
#include "tests/unit/scenario.h"

enum {
    MESSAGE = 20 * FRAGMENT,
    ENDLESS = 1 << 30,
};

typedef struct path {
    uint32_t megabits;
    uint32_t queue_kb;
    uint32_t rtt_us; /* with an empty queue */
    uint32_t marking_kb;
} path_t;

static sim_world_t *behind_bottleneck(path_t path, uint32_t senders, sim_node_config_t config)
{
    config.link.gigabits = RDMUD_MAX(10, 4 * path.megabits / 1000);
    sim_world_t *world = sim_traffic_create(senders + 1, &config);
    world->network.bottleneck = (sim_bottleneck_t){.gigabits = path.megabits / 1000.0,
                                                   .queue_bytes = 1000 * path.queue_kb,
                                                   .marking_bytes = 1000 * path.marking_kb};
    world->nodes[0]->link.port.behind_bottleneck = true;
    world->network.conditions.delay = path.rtt_us * US / 2;
    /* With less than a packet's time, the order of arrival at a full queue would never change. */
    world->network.conditions.jitter = sim_wire_time(1500, world->network.bottleneck.gigabits);
    return world;
}

static void start_senders(sim_world_t *world)
{
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        sim_stream_t stream = bulk_stream(ENDLESS, MESSAGE);
        stream.max_posted = 64;
        sim_start_stream(sim_flow(world, rank, 0), stream);
    }
}

static void finish(sim_world_t *world)
{
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        sim_flow(world, rank, 0)->stream.count = 0;
    }
    sim_traffic_finish(world, PATIENCE);
}

/* Runs for as long as the bottleneck needs for so many packets, and returns that time. */
static rdmud_time_t run_for_packets(sim_world_t *world, uint64_t packets)
{
    rdmud_time_t time = sim_wire_time(1472 * packets, world->network.bottleneck.gigabits);
    sim_world_run(world, time);
    return time;
}

/* Returns the percentage of the bottleneck's rate that the senders get meanwhile. */
static uint64_t measure_goodput(sim_world_t *world, uint64_t packets)
{
    uint64_t bytes = 0;
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        bytes -= delivered_bytes(sim_flow(world, rank, 0));
    }
    rdmud_time_t time = run_for_packets(world, packets);
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        bytes += delivered_bytes(sim_flow(world, rank, 0));
    }
    return percent_of_rate(bytes, time, world->network.bottleneck.gigabits);
}

static double percent_resent(const sim_world_t *world)
{
    uint64_t sent = 0, resent = 0;
    for (uint32_t rank = 1; rank < world->node_count; rank++) {
        sent += COUNTER(world, rank, sent_packets);
        resent += COUNTER(world, rank, retransmits);
    }
    return 100 * (double) resent / (double) sent;
}

/* On odd seeds the TCP flow comes first, so that rdmud never sees the queue empty. */
static void check_share(path_t path)
{
    sim_world_t *world = behind_bottleneck(path, 1, sim_default_node());
    /* A window takes as many round trips to recover as it has packets. */
    uint64_t held = (path.megabits * (uint64_t) path.rtt_us / 8 + 1000 * path.queue_kb) / 1472;
    uint64_t packets = 20000 + 2 * held * held;
    sim_cubic_t tcp;
    if (1 == sim_seed() % 2) {
        sim_cubic_start(&tcp, &world->network);
        run_for_packets(world, packets / 8);
        start_senders(world);
    } else {
        start_senders(world);
        run_for_packets(world, packets / 8);
        sim_cubic_start(&tcp, &world->network);
    }
    run_for_packets(world, packets / 2);

    tcp.delivered_bytes = 0;
    uint64_t ours = measure_goodput(world, packets);
    uint64_t theirs = 100 * tcp.delivered_bytes / 1472 / packets;
    sim_report("%5u Mb/s, %3u kB, %5u us%s: rdmud %" PRIu64 "%%, CUBIC %" PRIu64
               "%%, %.2f%% resent",
               path.megabits, path.queue_kb, path.rtt_us, 0 == path.marking_kb ? "" : ", ECN", ours,
               theirs, percent_resent(world));
    assert_in_range(ours, 30, 100);
    assert_in_range(theirs, 30, 100);
    sim_cubic_stop(&tcp);
    finish(world);
}

static void share__beside_cubic(void)
{
    static const path_t paths[] = {
        {10, 32, 20, 0},     {100, 32, 20, 0},     {100, 128, 20, 0},    {100, 256, 20, 0},
        {100, 128, 2000, 0}, {100, 32, 10000, 0},  {100, 128, 10000, 0}, {30, 64, 40000, 0},
        {1000, 128, 20, 0},  {1000, 128, 1000, 0}, {10000, 128, 20, 0},  {10000, 128, 100, 0},
    };
    for (size_t i = 0; i < SIM_COUNT(paths); i++) {
        check_share(paths[i]);
    }
}

/* The last queue is too short to be seen in the round trip. */
static void share__beside_cubic_by_ecn(void)
{
    static const path_t paths[] = {
        {100, 128, 2000, 32}, {10000, 128, 20, 64}, {100000, 128, 4, 64}};
    for (size_t i = 0; i < SIM_COUNT(paths); i++) {
        check_share(paths[i]);
    }
}

static void incast__7_to_1_resends_little(void)
{
    static const path_t paths[] = {
        {100, 128, 20, 0}, {1000, 128, 20, 0}, {10000, 128, 20, 0}, {10000, 256, 20, 64}};
    for (size_t i = 0; i < SIM_COUNT(paths); i++) {
        sim_world_t *world = behind_bottleneck(paths[i], 7, sim_default_node());
        start_senders(world);
        uint64_t goodput = measure_goodput(world, 60000);
        sim_report("%5u Mb/s%s: goodput %" PRIu64 "%%, %.2f%% resent", paths[i].megabits,
                   0 == paths[i].marking_kb ? "" : ", ECN", goodput, percent_resent(world));
        assert_in_range(goodput, 93, 100);
        assert_true(percent_resent(world) <= 2);
        finish(world);
    }
}

static void random_loss__leaves_the_window_open(void)
{
    static const path_t paths[] = {
        {100, 128, 20, 0}, {100, 128, 10000, 0}, {1000, 128, 2000, 0}, {10000, 128, 20, 0}};
    for (size_t i = 0; i < SIM_COUNT(paths); i++) {
        sim_world_t *world = behind_bottleneck(paths[i], 1, sim_default_node());
        world->network.conditions.loss = 0.01;
        start_senders(world);
        run_for_packets(world, 10000);
        uint64_t goodput = measure_goodput(world, 30000);
        sim_report("%5u Mb/s, %5u us: goodput %" PRIu64 "%%", paths[i].megabits, paths[i].rtt_us,
                   goodput);
        assert_in_range(goodput, 78, 100); /* 97 without loss */
        finish(world);
    }
}

/* Its socket fills, and the round trip with it, but the network has no queue. */
static void random_loss__before_a_slow_receiver_is_no_congestion(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    world->nodes[0]->config.packet_cost = 4 * US;
    world->nodes[0]->link.config.train = 8;
    world->nodes[1]->link.config.gigabits = 1000;
    world->network.conditions.loss = 0.01;
    sim_start_stream(sim_flow(world, 1, 0), bulk_stream(16, 1 << 20));
    sim_deliver_all(world, PATIENCE);
    assert_in_range(sim_flow(world, 1, 0)->peer->rtt.mean, 10 * ROUND_TRIP, SECOND);
    assert_in_range(COUNTER(world, 1, retransmits), 50, 1000);
    assert_int_equal(0, COUNTER(world, 1, backoffs));
    sim_traffic_finish(world, PATIENCE);
}

/* Leaves one sender with a standing queue that never overflows. */
static sim_world_t *with_standing_queue(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.window = 100;
    sim_world_t *world = behind_bottleneck((path_t){1000, 1000, 20, 0}, 1, config);
    start_senders(world);
    run_for_packets(world, 2000);
    assert_int_equal(100, sim_flow(world, 1, 0)->peer->cwnd.packets);
    return world;
}

/* Returns the window just after that. */
static uint32_t run_until_counted(sim_world_t *world, const uint64_t *counter)
{
    rdmud_time_t limit = world->clock.now + 10 * MS;
    while (0 == *counter) {
        assert_true(sim_world_step(world, limit));
    }
    return sim_flow(world, 1, 0)->peer->cwnd.packets;
}

static void backoff__comes_once_for_the_losses_of_a_round_trip(void)
{
    sim_world_t *world = with_standing_queue();
    sim_trap_t trap = {.from = 1, .kinds = SIM_DATA, .drop = 5, .gap = 10};
    sim_set_trap(world, &trap);
    assert_int_equal(70, run_until_counted(world, &COUNTER(world, 1, backoffs)));
    run_for_packets(world, 500);
    assert_int_equal(5, COUNTER(world, 1, retransmits));
    assert_int_equal(1, COUNTER(world, 1, backoffs));
    assert_int_equal(0, COUNTER(world, 1, undone_backoffs));
    assert_in_range(sim_flow(world, 1, 0)->peer->cwnd.packets, 70, 74);
    finish(world);
}

static void backoff__comes_once_for_the_marks_of_a_round_trip(void)
{
    sim_world_t *world = with_standing_queue();
    world->network.conditions.marking = 1;
    run_for_packets(world, 50);
    world->network.conditions.marking = 0;
    assert_int_equal(70, run_until_counted(world, &COUNTER(world, 1, backoffs)));
    run_for_packets(world, 500);
    assert_in_range(COUNTER(world, 0, marked_packets), 16, 70);
    assert_int_equal(1, COUNTER(world, 1, backoffs));
    assert_int_equal(0, COUNTER(world, 1, retransmits));
    finish(world);
}

/* The reply's own header could acknowledge the marked packet, but has no room to tell of the mark.
 */
static void mark__is_reported_although_a_reply_follows_at_once(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    world->network.conditions.marking = 1;
    sim_start_ping_pong(sim_flow(world, 1, 0), 8, 1);
    sim_deliver_all(world, PATIENCE);
    sim_world_run(world, ROUND_TRIP);
    assert_int_equal(1, COUNTER(world, 1, backoffs));
    sim_traffic_finish(world, PATIENCE);
}

/* A filter that lets one data packet come late by the time that `context` points to. */
static bool hold_one_back(void *context, const sim_packet_t *packet)
{
    rdmud_time_t *lateness = context;
    sim_network_t *network = packet->to->network;
    network->conditions.delay = 10 * US;
    if (packet->to->behind_bottleneck) {
        network->conditions.delay += *lateness;
        *lateness = 0;
    }
    return false;
}

/* The round trip is 1.2 ms, so the packet is declared lost but comes before its repair. */
static void backoff__is_undone_if_the_packet_was_only_late(void)
{
    sim_world_t *world = with_standing_queue();
    rdmud_time_t lateness = 0 == sim_seed() % 2 ? 500 * US : 1200 * US;
    world->network.filter = hold_one_back;
    world->network.filter_context = &lateness;
    assert_int_equal(70, run_until_counted(world, &COUNTER(world, 1, backoffs)));
    assert_int_equal(100, run_until_counted(world, &COUNTER(world, 1, undone_backoffs)));
    finish(world);
}

static void backoff__stays_if_another_packet_was_lost(void)
{
    rdmud_cwnd_t cwnd = {.packets = 100};
    rdmud_congestion_t congestion = {.delayed_samples = UINT8_MAX};
    const rdmud_loss_t loss = {.packets = 2, .runs = 2, .last_seq = 10};
    assert_true(rdmud_congestion_take_loss(&congestion, &cwnd, &loss, 1000, 100));
    assert_false(rdmud_congestion_take_spurious(&congestion, &cwnd));
    assert_int_equal(70, cwnd.packets);
}

static void own_host__keeps_a_short_queue(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.gigabits = 0.1;
    config.link.send_depth = 1000;
    sim_world_t *world = sim_traffic_create(2, &config);
    const sim_flow_t *flow = sim_flow(world, 1, 0);
    start_senders(world);
    sim_world_run(world, SECOND);
    assert_in_range(percent_of_rate(delivered_bytes(flow), SECOND, 0.1), 95, 100);
    assert_in_range(flow->from->link.taken - flow->from->link.departed, 20, 70);
    finish(world);
}

/* The queue holds an eighth of what the wire does. */
static void pacing__lets_a_large_window_pass_a_short_queue(void)
{
    sim_world_t *world = behind_bottleneck((path_t){1000, 128, 8000, 0}, 1, sim_default_node());
    for (int i = 0; i < 20; i++) {
        sim_send(sim_flow(world, 1, 0), SIM_BULK, 400 * FRAGMENT);
        sim_deliver_all(world, PATIENCE);
    }
    uint64_t dropped = world->network.bottleneck.dropped;
    sim_send(sim_flow(world, 1, 0), SIM_BULK, 300 * FRAGMENT);
    assert_in_range(sim_deliver(sim_flow(world, 1, 0), PATIENCE), 4 * MS, 11 * MS);
    assert_int_equal(dropped, world->network.bottleneck.dropped);
    sim_traffic_finish(world, PATIENCE);
}

/* On the shorter path, all that one poll has sent is acknowledged before the next. */
static void pacing__lets_a_sender_that_polls_seldom_catch_up(void)
{
    path_t path =
        0 == sim_seed() % 2 ? (path_t){1000, 2000, 8000, 0} : (path_t){2000, 2000, 600, 0};
    sim_world_t *world = behind_bottleneck(path, 1, sim_default_node());
    start_senders(world);
    run_for_packets(world, 10000);
    world->nodes[1]->config.turn = 900 * US;
    assert_in_range(measure_goodput(world, 20000), 80, 100);
    finish(world);
}

static void pacing__holds_no_eager_message_back(void)
{
    sim_world_t *world = behind_bottleneck((path_t){1000, 1000, 8000, 0}, 1, sim_default_node());
    sim_send(sim_flow(world, 1, 0), SIM_BULK, 1 << 20);
    sim_deliver_all(world, PATIENCE);
    uint64_t taken = world->nodes[1]->link.taken;
    sim_send(sim_flow(world, 1, 0), SIM_COPIED, 45 * FRAGMENT);
    assert_int_equal(45, world->nodes[1]->link.taken - taken);
    sim_traffic_finish(world, PATIENCE);
}

/* Linux's usual socket buffer holds 138 packets, which in 10 ms are 16% of this rate. */
static sim_world_t *with_usual_socket_buffer(uint32_t rtt_us, uint32_t senders)
{
    sim_node_config_t config = sim_default_node();
    config.link.receive_room = 138;
    sim_world_t *world = behind_bottleneck((path_t){1000, 2000, rtt_us, 0}, senders, config);
    start_senders(world);
    return world;
}

static void credit__is_stretched_over_a_long_round_trip(void)
{
    sim_world_t *world = with_usual_socket_buffer(10000, 0 == sim_seed() % 2 ? 1 : 4);
    world->nodes[0]->config.turn = 200 * US;
    run_for_packets(world, 10000);
    assert_in_range(measure_goodput(world, 20000), 65, 100);
    assert_int_equal(0, world->nodes[0]->link.overruns);
    finish(world);
}

static void credit__is_not_stretched_for_a_receiver_that_looks_seldom(void)
{
    sim_world_t *world = with_usual_socket_buffer(20, 1);
    world->nodes[0]->config.turn = 5 * MS;
    run_for_packets(world, 50000);
    assert_int_equal(0, world->nodes[0]->link.overruns);
    finish(world);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(share__beside_cubic, 2),
        SIM_TEST(share__beside_cubic_by_ecn, 1),
        SIM_TEST(incast__7_to_1_resends_little, 1),
        SIM_TEST(random_loss__leaves_the_window_open, 1),
        SIM_TEST(random_loss__before_a_slow_receiver_is_no_congestion, 1),
        SIM_TEST(backoff__comes_once_for_the_losses_of_a_round_trip, 2),
        SIM_TEST(backoff__comes_once_for_the_marks_of_a_round_trip, 2),
        SIM_TEST(mark__is_reported_although_a_reply_follows_at_once, 1),
        SIM_TEST(backoff__is_undone_if_the_packet_was_only_late, 2),
        SIM_TEST(backoff__stays_if_another_packet_was_lost, 1),
        SIM_TEST(own_host__keeps_a_short_queue, 1),
        SIM_TEST(pacing__lets_a_large_window_pass_a_short_queue, 1),
        SIM_TEST(pacing__lets_a_sender_that_polls_seldom_catch_up, 2),
        SIM_TEST(pacing__holds_no_eager_message_back, 1),
        SIM_TEST(credit__is_stretched_over_a_long_round_trip, 2),
        SIM_TEST(credit__is_not_stretched_for_a_receiver_that_looks_seldom, 1),
    };
    return sim_run_tests("congestion", tests, SIM_COUNT(tests));
}
