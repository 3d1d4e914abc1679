/* What a connection is spared because it is trusted, and what happens when it fails that trust. */
#include "core/send/fast_send.h"
#include "core/send/recovery.h"
#include "tests/unit/scenario.h"

enum {
    MAX_MESSAGE = 16128,
    MTL_MESSAGE = 12 + 8, /* an envelope and one double */
};

static sim_node_config_t node_with_adapter(void)
{
    sim_node_config_t config = node_with_connections(1);
    config.link.can_pin = true;
    config.rc.max_message = MAX_MESSAGE;
    return config;
}

static sim_world_t *trusting_pair(void)
{
    sim_node_config_t config = node_with_adapter();
    return connected_pair(&config);
}

/* What has been handed to the link that is spied on. */
static struct {
    rdmud_link_ops_t ops;
    const rdmud_link_ops_t *real;
    uint32_t longest;
    uint64_t packets;
    uint64_t gathered_bytes;
    uint64_t copied_bytes;
    uint64_t calls;
} spy;

static int spy_send(rdmud_link_t *link, const rdmud_route_t *route,
                    const rdmud_datagram_t *datagrams, int count)
{
    int taken = spy.real->send(link, route, datagrams, count);
    spy.calls++;
    for (const rdmud_datagram_t *datagram = datagrams; datagram < datagrams + taken; datagram++) {
        size_t gathered =
            datagram->is_pinned ? datagram->pieces[datagram->piece_count - 1].length : 0;
        spy.longest = RDMUD_MAX(spy.longest, datagram->length);
        spy.packets++;
        spy.gathered_bytes += gathered;
        spy.copied_bytes += datagram->length - gathered;
    }
    return taken;
}

static void spy_on(rdmud_link_t *link)
{
    memset(&spy, 0, sizeof(spy));
    spy.real = link->ops;
    spy.ops = *link->ops;
    spy.ops.send = spy_send;
    link->ops = &spy.ops;
}

static rdmud_flow_t *flow_of(sim_world_t *world, uint32_t from)
{
    return connection_of(world, from, 1 - from)->flow;
}

static void ping_pong__takes_32_bytes_and_no_recovery(void)
{
    sim_world_t *world = trusting_pair();
    const rdmud_flow_t *flow = flow_of(world, 0);
    const rdmud_rtt_t rtt = flow->peer->rtt;
    const uint64_t acks = COUNTER(world, 0, acks);
    spy_on(&world->nodes[0]->rc.base.link);
    sim_start_ping_pong(sim_flow(world, 0, 1), MTL_MESSAGE, 2000);
    while (spy.packets < 2000) {
        assert_true(sim_world_step(world, RDMUD_NEVER));
        assert_int_equal(RDMUD_NEVER, flow->recovery.probe_at);
        assert_true(0 == spy.packets || NULL != rdmud_fast_watched_connection(flow));
    }
    assert_int_equal(32, spy.longest);
    assert_int_equal(acks, COUNTER(world, 0, acks));
    assert_memory_equal(&rtt, &flow->peer->rtt, sizeof(rtt));
    sim_traffic_finish(world, SECOND);
}

static void lone_message__is_acknowledged_by_the_watch_which_then_stops(void)
{
    sim_world_t *world = trusting_pair();
    sim_trap_t datagrams = {.from = 0, .kinds = SIM_DATA | SIM_ACKS};
    sim_set_trap(world, &datagrams);
    const uint64_t acks = COUNTER(world, 1, acks);
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    sim_world_settle(world, 20 * MS);
    assert_int_equal(acks + 1, COUNTER(world, 1, acks));
    assert_int_equal(0, datagrams.matched);
    sim_traffic_finish(world, SECOND);
}

static void stream__ignores_the_congestion_window(void)
{
    sim_world_t *world = trusting_pair();
    rdmud_flow_t *flow = flow_of(world, 0);
    flow->peer->cwnd.packets = RDMUD_MIN_CWND;
    sim_send(sim_flow(world, 0, 1), SIM_POSTED, 20 * (MAX_MESSAGE - RDMUD_FRAGMENT_OVERHEAD));
    assert_int_equal(20, flow->sent.trusted);
    sim_traffic_finish(world, SECOND);
}

/* The copy that is kept is the only one: the link gathers from it, and begins before it is whole.
 */
static void copy__is_cut_at_the_buffer_size_and_sent_as_it_is_written(void)
{
    static const struct {
        bool is_connected;
        uint32_t length, packets, calls;
    } cases[] = {{true, 300, 1, 1},   {true, 16000, 1, 1}, {true, 65536, 5, 5},
                 {false, 1000, 1, 1}, {false, 4000, 3, 2}, {false, 65536, 46, 6}};
    for (size_t i = 0; i < SIM_COUNT(cases); i++) {
        sim_node_config_t config = node_with_adapter();
        config.engine.rc_max = cases[i].is_connected ? 1 : 0;
        sim_world_t *world =
            cases[i].is_connected ? connected_pair(&config) : acquainted_pair(&config);
        sim_node_t *node = world->nodes[0];
        spy_on(cases[i].is_connected ? &node->rc.base.link : &node->link.base);
        sim_send(sim_flow(world, 0, 1), SIM_COPIED, cases[i].length);
        assert_int_equal(cases[i].packets, spy.packets);
        /* The test's own header may have filled the first packet already. */
        assert_in_range(spy.calls, cases[i].calls - (cases[i].packets > 40), cases[i].calls);
        assert_int_equal(cases[i].length, spy.gathered_bytes);
        sim_traffic_finish(world, SECOND);
    }
}

static void copy__needs_no_pinning(void)
{
    sim_node_config_t config = node_with_adapter();
    config.link.pin_failure = 1;
    sim_world_t *world = connected_pair(&config);
    spy_on(&world->nodes[0]->rc.base.link);
    sim_start_stream(sim_flow(world, 0, 1), (sim_stream_t){.count = 200, .min_length = 40000});
    sim_deliver_all(world, SECOND);
    assert_int_equal(0, spy.gathered_bytes);
    assert_int_equal(1, world->nodes[0]->engine->slabs.count);
    sim_traffic_finish(world, SECOND);
}

static void start_both_ways(sim_world_t *world)
{
    sim_stream_t stream = {.count = 300, .max_length = 70000, .share = {2, 1, 1}};
    sim_start_stream(sim_flow(world, 0, 1), stream);
    sim_start_stream(sim_flow(world, 1, 0), stream);
}

static void assert_unharmed(sim_world_t *world)
{
    assert_true(are_connected(world, 0, 1));
    assert_int_equal(0, COUNTER(world, 0, retransmits) + COUNTER(world, 1, retransmits));
}

static void stall__that_is_brief_resends_nothing(void)
{
    sim_world_t *world = trusting_pair();
    start_both_ways(world);
    sim_world_run(world, sim_between(&world->random, US, MS));
    sim_rc_stall(&world->nodes[0]->rc, 40 * MS);
    assert_true(sim_deliver_all(world, SECOND) > 40 * MS);
    assert_unharmed(world);
    sim_traffic_finish(world, SECOND);
}

static void stall__that_lasts_is_left_for_datagrams(void)
{
    sim_world_t *world = trusting_pair();
    start_both_ways(world);
    sim_world_run(world, sim_between(&world->random, US, MS));
    sim_rc_stall(&world->nodes[0]->rc, 10 * SECOND);
    assert_in_range(sim_deliver_all(world, SECOND), 50 * MS, 100 * MS);
    assert_in_range(COUNTER(world, 0, rc_failures) + COUNTER(world, 1, rc_failures), 1, 2);
    sim_traffic_finish(world, 20 * SECOND);
}

/* The first answers are lost, so the sender is also pinging its paths when it asks again. */
static void stall__is_found_although_pings_fill_the_send_queue(void)
{
    sim_node_config_t config = node_with_adapter();
    config.link.send_depth = 1;
    sim_world_t *world = connected_pair(&config);
    sim_trap_t answers = {.from = 1, .kinds = SIM_ACKS, .drop = SIM_ALL};
    sim_set_trap(world, &answers);
    sim_rc_stall(&world->nodes[0]->rc, 100 * SECOND);
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    sim_world_run(world, SECOND);
    sim_set_trap(world, NULL);
    sim_deliver_all(world, 10 * SECOND);
    sim_traffic_finish(world, 200 * SECOND);
}

static void stall__behind_rdma_of_either_side_is_waited_out(void)
{
    for (uint32_t origin = 0; origin < 2; origin++) {
        sim_world_t *world = trusting_pair();
        sim_window_t *window = sim_window_create(world->nodes[1 - origin], 100000, SIM_ALL_RIGHTS);
        sim_rc_stall(&world->nodes[0]->rc, 300 * MS);
        sim_access_start(
            sim_access_create(world->nodes[origin], window, RDMUD_RMA_GET, 0, 100000, true));
        sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
        sim_world_settle(world, SECOND);
        assert_unharmed(world);
        sim_traffic_finish(world, SECOND);
    }
}

static void window__counts_a_short_packet_as_short(void)
{
    sim_world_t *world = trusting_pair();
    for (int i = 0; i < 100; i++) {
        sim_send(sim_flow(world, 0, 1), SIM_POSTED, 100);
    }
    assert_int_equal(100, flow_of(world, 0)->sent.trusted);
    sim_traffic_finish(world, SECOND);
}

static void rts__that_finds_the_connection_full_still_demands_its_cts(void)
{
    sim_node_config_t config = node_with_adapter();
    config.rc.window = 1;
    sim_world_t *world = connected_pair(&config);
    sim_flow_t *flow = sim_flow(world, 0, 1);
    sim_send(flow, SIM_COPIED, 8);
    flow->peer->has_incast = true;
    sim_send(flow, SIM_COPIED, 20000);
    assert_in_range(sim_deliver_all(world, SECOND), 0, MS);
    sim_traffic_finish(world, SECOND);
}

/* Grants would do for only half of the senders, which all begin at once. */
static void incast__resends_nothing(void)
{
    enum {
        SENDERS = 60,
        MESSAGES = 10,
    };
    sim_world_t *world = sim_traffic_create(0, NULL);
    sim_node_config_t receiving = sim_world_add_adapter(world, 4096);
    sim_node_config_t sending = sim_world_add_adapter(world, 4096);
    sim_world_add_node(world, &receiving);
    for (uint32_t rank = 1; rank <= SENDERS; rank++) {
        sim_world_add_node(world, &sending);
        earn_connection(world, rank, 0);
    }
    uint64_t resent = 0;
    for (uint32_t rank = 1; rank <= SENDERS; rank++) {
        resent -= COUNTER(world, rank, retransmits);
        sim_start_stream(sim_flow(world, rank, 0),
                         (sim_stream_t){.count = MESSAGES, .min_length = 65000});
    }
    sim_deliver_all(world, SECOND);
    for (uint32_t rank = 1; rank <= SENDERS; rank++) {
        resent += COUNTER(world, rank, retransmits);
        assert_true(are_connected(world, rank, 0));
    }
    assert_int_equal(0, resent);
    sim_traffic_finish(world, SECOND);
}

/* The receiver's own side of the connection is full when it gets room for what it has refused. */
static void resend__is_asked_for_on_the_connection(void)
{
    sim_world_t *world = trusting_pair();
    sim_trap_t datagrams = {.from = 1, .kinds = SIM_ACKS, .drop = SIM_ALL};
    sim_set_trap(world, &datagrams);
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 60000);
    world->nodes[1]->rc.config.window = 0;
    rdmud_pool_empty(&world->nodes[1]->engine->pool);
    sim_heap.fail_from = sim_heap.requests + 1;
    sim_heap.fail_count = 1;
    sim_world_run(world, MS);
    assert_int_equal(1, COUNTER(world, 1, refused_packets));
    world->nodes[1]->rc.config.window = 8;
    assert_in_range(sim_deliver_all(world, SECOND), 0, 2 * MS);
    sim_set_trap(world, NULL);
    sim_traffic_finish(world, SECOND);
}

/* An ack that goes by datagram may pass the request, which is made only once. */
static void resend__is_heeded_although_a_later_ack_overtook_it(void)
{
    sim_world_t *world = trusting_pair();
    rdmud_engine_t *engine = world->nodes[0]->engine;
    rdmud_peer_t *peer = rdmud_engine_find(engine, world->nodes[1]->config.engine.name);
    uint64_t before = COUNTER(world, 0, retransmits);
    sim_rc_stall(&world->nodes[0]->rc, 10 * MS);
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    sim_world_run(world, MS);
    rdmud_header_t late = {
        .kind = RDMUD_PACKET_ACK, .flags = RDMUD_FLAG_RESEND, .ack = peer->acked - 1, .credit = 1};
    assert_true(rdmud_recovery_process_ack(engine, peer, &late, NULL, 0, world->clock.now));
    rdmud_engine_flush(engine, world->clock.now);
    assert_int_equal(before + 1, COUNTER(world, 0, retransmits));
    sim_traffic_finish(world, SECOND);
}

static void peer__that_is_stopped_is_reported_and_keeps_its_connection(void)
{
    sim_node_config_t config = node_with_adapter();
    config.engine.silence_warning = 2 * SECOND;
    sim_world_t *world = connected_pair(&config);
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    sim_start_stream(sim_flow(world, 0, 1), mixed_stream(100));
    sim_world_run(world, 3 * SECOND);
    assert_int_equal(1, world->nodes[0]->silent_events);
    sim_node_heal(world->nodes[1]);
    sim_deliver_all(world, SECOND);
    assert_unharmed(world);
    sim_traffic_finish(world, SECOND);
}

/* The receiver ends up refusing a packet, and asks for it again once its messages are read. */
static void peer__that_computes_gets_again_only_what_it_refused(void)
{
    sim_world_t *world = trusting_pair();
    sim_node_set_activity(world->nodes[1], SIM_COMPUTING);
    sim_start_stream(sim_flow(world, 0, 1), (sim_stream_t){.count = 500, .min_length = 12000});
    sim_world_run(world, 2 * SECOND);
    sim_node_heal(world->nodes[1]);
    assert_in_range(sim_deliver_all(world, SECOND), 0, 10 * MS);
    assert_true(are_connected(world, 0, 1));
    assert_in_range(COUNTER(world, 1, refused_packets), 1, 2);
    assert_int_equal(COUNTER(world, 1, refused_packets), COUNTER(world, 0, retransmits));
    sim_traffic_finish(world, SECOND);
}

static void window__that_shrinks_around_undemanded_packets_is_reopened_at_once(void)
{
    sim_world_t *world = trusting_pair();
    sim_flow_t *flow = sim_flow(world, 0, 1);
    for (int i = 0; i < 20; i++) {
        sim_send(flow, SIM_COPIED, 1000);
    }
    sim_deliver_all(world, SECOND);
    flow->peer->credit = 4;
    sim_send(flow, SIM_COPIED, 1000);
    assert_in_range(sim_deliver_all(world, SECOND), ROUND_TRIP - 6 * US, 2 * ROUND_TRIP);
    sim_traffic_finish(world, SECOND);
}

/* Both sides have just used the connection, so the next small messages take the fast path. */
static sim_world_t *busy_pair(void)
{
    sim_world_t *world = trusting_pair();
    sim_start_ping_pong(sim_flow(world, 0, 1), 8, 4);
    sim_deliver_all(world, SECOND);
    return world;
}

static void message__on_the_connection_waits_for_a_lost_datagram(void)
{
    sim_world_t *world = busy_pair();
    sim_trap_t datagrams = {.from = 0, .kinds = SIM_DATA, .drop = 1};
    sim_set_trap(world, &datagrams);
    flow_of(world, 0)->shard.has_oversized = true; /* which keeps packets off the connection */
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    flow_of(world, 0)->shard.has_oversized = false;
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    assert_in_range(sim_deliver_all(world, SECOND), 0, MS);
    assert_int_equal(1, datagrams.dropped);
    assert_int_equal(1, COUNTER(world, 1, early_packets));
    sim_traffic_finish(world, SECOND);
}

static void message__that_crosses_ours_does_not_acknowledge_it(void)
{
    sim_world_t *world = busy_pair();
    sim_send(sim_flow(world, 1, 0), SIM_COPIED, 8);
    sim_world_run(world, ONE_WAY / 2);
    sim_send(sim_flow(world, 0, 1), SIM_COPIED, 8);
    sim_deliver(sim_flow(world, 1, 0), SECOND);
    sim_rc_break(&world->nodes[0]->rc);
    sim_deliver_all(world, SECOND);
    assert_true(0 != world->nodes[0]->rc.lost_datagrams);
    sim_traffic_finish(world, SECOND);
}

static void packet__that_is_malformed_is_only_counted(void)
{
    sim_world_t *world = trusting_pair();
    sim_node_t *node = world->nodes[1];
    const rdmud_peer_t *peer = flow_of(world, 1)->peer;
    static const struct {
        uint32_t length, excess_ack;
        uint16_t type;
    } cases[] = {{11, 0, 0}, /* too short */
                 {12, 0, 1}, /* a record that runs past the end */
                 {12, 1, 0}, /* an ack of what was never sent */
                 {12, 0, RDMUD_EXTENDED},
                 {12, 0, RDMUD_EXTENDED | RDMUD_PACKET_ORDERED << 8},
                 {12, 0, RDMUD_EXTENDED | RDMUD_PACKET_FIN << 8},
                 {24, 0, RDMUD_EXTENDED | RDMUD_PACKET_PING << 8},
                 {24, 0, RDMUD_EXTENDED | RDMUD_PACKET_SHARD << 8}};
    for (size_t i = 0; i < SIM_COUNT(cases); i++) {
        uint32_t packet[6] = {peer->expected, peer->acked + cases[i].excess_ack};
        memcpy(&packet[2], &cases[i].type, sizeof(cases[i].type));
        assert_true(sim_rc_inject(&node->rc, packet, cases[i].length));
        sim_world_run(world, MS);
        assert_int_equal(++node->forged_malformed, COUNTER(world, 1, malformed_packets));
    }
    start_both_ways(world);
    sim_traffic_finish(world, SECOND);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(ping_pong__takes_32_bytes_and_no_recovery, 1),
        SIM_TEST(lone_message__is_acknowledged_by_the_watch_which_then_stops, 1),
        SIM_TEST(stream__ignores_the_congestion_window, 1),
        SIM_TEST(copy__is_cut_at_the_buffer_size_and_sent_as_it_is_written, 3),
        SIM_TEST(copy__needs_no_pinning, 1),
        SIM_TEST(stall__that_is_brief_resends_nothing, 5),
        SIM_TEST(stall__that_lasts_is_left_for_datagrams, 5),
        SIM_TEST(stall__is_found_although_pings_fill_the_send_queue, 3),
        SIM_TEST(stall__behind_rdma_of_either_side_is_waited_out, 1),
        SIM_TEST(window__counts_a_short_packet_as_short, 1),
        SIM_TEST(rts__that_finds_the_connection_full_still_demands_its_cts, 1),
        SIM_TEST(incast__resends_nothing, 1),
        SIM_TEST(resend__is_asked_for_on_the_connection, 1),
        SIM_TEST(resend__is_heeded_although_a_later_ack_overtook_it, 3),
        SIM_TEST(peer__that_is_stopped_is_reported_and_keeps_its_connection, 2),
        SIM_TEST(peer__that_computes_gets_again_only_what_it_refused, 1),
        SIM_TEST(window__that_shrinks_around_undemanded_packets_is_reopened_at_once, 1),
        SIM_TEST(message__on_the_connection_waits_for_a_lost_datagram, 1),
        SIM_TEST(message__that_crosses_ours_does_not_acknowledge_it, 1),
        SIM_TEST(packet__that_is_malformed_is_only_counted, 1),
    };
    return sim_run_tests("trust", tests, SIM_COUNT(tests));
}
