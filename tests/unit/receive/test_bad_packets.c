/* Packets that no engine of the job would send are counted and dropped, and traffic goes on.
 * They are handed to rank 1, in the name of rank 0. */
#include <string.h>

#include "tests/unit/scenario.h"

enum {
    EXCHANGED = 20,
    IN_FLIGHT = 10
};

typedef enum fate {
    STRAY,
    MALFORMED
} fate_t;

typedef struct forgery {
    rdmud_header_t header;
    union {
        uint8_t bytes[512];
        rdmud_record_t record;
        rdmud_fragment_t fragment;
        rdmud_range_t ranges[RDMUD_MAX_RANGES + 1];
    };
} forgery_t;

/* Rank 1 has packets unacknowledged, which a bad ack could make it forget: they were all lost. */
static sim_world_t *create_victim(uint32_t packets)
{
    sim_world_t *world = acquainted_pair(NULL);
    world->nodes[0]->link.port.deaf = true;
    sim_send(sim_flow(world, 1, 0), SIM_POSTED, packets * FRAGMENT);
    return world;
}

static void finish_victim(sim_world_t *world)
{
    assert_int_equal(1, COUNTER(world, 1, peers));
    world->nodes[0]->link.port.deaf = false;
    sim_start_stream(sim_flow(world, 0, 1),
                     (sim_stream_t){.count = 30, .max_length = 5000, .share = {1, 1, 1}});
    sim_traffic_finish(world, PATIENCE);
}

/* The header that rank 0's next packet would have. */
static forgery_t forge(const sim_world_t *world, rdmud_packet_kind_t kind)
{
    return (forgery_t){.header = {.key = world->nodes[1]->config.engine.key,
                                  .seq = RDMUD_FIRST_SEQ + EXCHANGED,
                                  .sender = world->nodes[0]->config.engine.name,
                                  .ack = RDMUD_FIRST_SEQ + EXCHANGED,
                                  .credit = 64,
                                  .kind = kind}};
}

static void inject(sim_world_t *world, const void *packet, size_t length)
{
    sim_link_inject(&world->nodes[0]->link, &world->nodes[1]->link, packet, (uint32_t) length);
    sim_world_run(world, 2 * US);
}

static void expect_raw(sim_world_t *world, const void *packet, size_t length, fate_t fate)
{
    sim_node_t *victim = world->nodes[1];
    inject(world, packet, length);
    victim->forged_stray += STRAY == fate;
    victim->forged_malformed += MALFORMED == fate;
    assert_int_equal(victim->forged_stray, COUNTER(world, 1, stray_packets));
    assert_int_equal(victim->forged_malformed, COUNTER(world, 1, malformed_packets));
}

static void expect(sim_world_t *world, const forgery_t *packet, size_t payload, fate_t fate)
{
    expect_raw(world, packet, sizeof(packet->header) + payload, fate);
}

/* Without this, the other tests' packets could be refused for a reason that they do not mean. */
static void forgery__unspoilt_is_accepted(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    sim_node_set_activity(world->nodes[1], SIM_COMPUTING);
    forgery_t packet = forge(world, RDMUD_PACKET_WHOLE);
    packet.record = (rdmud_record_t){.length = 8, .tag = 77};
    inject(world, &packet, sizeof(packet.header) + sizeof(packet.record) + 8);
    rdmud_event_t event;
    assert_true(rdmud_engine_next_event(world->nodes[1]->engine, &event));
    assert_int_equal(77, event.tag);
    rdmud_engine_finish_event(world->nodes[1]->engine, &event);

    packet = forge(world, RDMUD_PACKET_ACK);
    packet.ranges[0] = (rdmud_range_t){0, IN_FLIGHT};
    inject(world, &packet, sizeof(packet.header) + sizeof(rdmud_range_t));
    assert_true(rdmud_engine_drained(world->nodes[1]->engine));
    sim_traffic_destroy(world);
}

static void receive__wrong_key(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    for (int bit = 0; bit < 32; bit++) {
        forgery_t packet = forge(world, RDMUD_PACKET_WHOLE + bit % RDMUD_PACKET_FIN);
        packet.header.key ^= 1U << bit;
        packet.header.sender += bit % 2 * 1000;
        expect(world, &packet, 8, STRAY);
    }
    forgery_t packet = forge(world, RDMUD_PACKET_FIN);
    packet.header.flags = RDMUD_FLAG_OWN_KEY; /* yet the key is the receiver's */
    expect(world, &packet, 0, STRAY);
    packet.header.sender += 1000;
    expect(world, &packet, 0, STRAY);
    packet = forge(world, RDMUD_PACKET_FIN);
    packet.header.key = world->nodes[0]->config.engine.key; /* and here the flag is missing */
    expect(world, &packet, 0, STRAY);
    finish_victim(world);
}

static void receive__truncated(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    forgery_t packet = forge(world, RDMUD_PACKET_WHOLE);
    packet.record.length = 20;
    for (size_t length = 0; length < sizeof(packet.header) + sizeof(packet.record) + 20; length++) {
        expect_raw(world, &packet, length, length < sizeof(packet.header) ? STRAY : MALFORMED);
    }
    packet = forge(world, RDMUD_PACKET_BULK);
    for (size_t payload = 0; payload < sizeof(packet.fragment); payload++) {
        expect(world, &packet, payload, MALFORMED);
    }
    finish_victim(world);
}

static void receive__random_bytes(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    size_t bytes = sim_heap.bytes;
    for (int i = 0; i < 2000; i++) {
        uint64_t noise[184];
        for (size_t word = 0; word < SIM_COUNT(noise); word++) {
            noise[word] = sim_random(&world->random);
        }
        expect_raw(world, noise, sim_any_scale(&world->random, 0, sizeof(noise)), STRAY);
    }
    assert_in_range(sim_heap.bytes, 0, bytes + 1024);
    finish_victim(world);
}

static void receive__impossible_kind_or_length(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    for (unsigned kind = RDMUD_PACKET_PONG + 1; kind <= 256; kind++) {
        forgery_t packet = forge(world, kind % 256);
        expect(world, &packet, kind % 2 * 8, MALFORMED);
    }
    forgery_t packet = forge(world, RDMUD_PACKET_WHOLE);
    packet.record.length = UINT16_MAX;
    expect(world, &packet, 100, MALFORMED);
    packet.record.length = 8;
    for (size_t spare = 1; spare < sizeof(packet.record); spare++) {
        expect(world, &packet, sizeof(packet.record) + 8 + spare, MALFORMED);
    }
    packet = forge(world, RDMUD_PACKET_FIN);
    expect(world, &packet, sizeof(rdmud_range_t), MALFORMED);
    finish_victim(world);
}

static void expect_bad_fragment(sim_world_t *world, uint32_t ahead, uint32_t offset, uint32_t total)
{
    forgery_t packet = forge(world, RDMUD_PACKET_BULK);
    packet.header.seq += ahead;
    packet.fragment = rdmud_fragment(offset, total, 0);
    expect(world, &packet, sizeof(packet.fragment) + 100, MALFORMED);
}

static void receive__impossible_first_fragment(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    expect_bad_fragment(world, 0, 0, 99);
    expect_bad_fragment(world, 0, 0, RDMUD_MAX_MESSAGE + 1);
    expect_bad_fragment(world, 0, 0xffffff, 1000);
    expect_bad_fragment(world, 0, 100, 1000);
    finish_victim(world);
}

static void receive__fragment_that_does_not_continue_its_message(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    sim_trap_t trap = {.from = 0, .kinds = SIM_DATA, .pass = 1, .drop = 2};
    sim_set_trap(world, &trap);
    sim_send(sim_flow(world, 0, 1), SIM_BULK, 3 * FRAGMENT);
    sim_world_run(world, ONE_WAY);
    expect_bad_fragment(world, 1, 0, 3 * FRAGMENT);
    expect_bad_fragment(world, 1, FRAGMENT + 1, 3 * FRAGMENT);
    expect_bad_fragment(world, 1, FRAGMENT, 4 * FRAGMENT);
    expect_bad_fragment(world, 1, 3 * FRAGMENT, 4 * FRAGMENT);
    finish_victim(world);
}

static void receive__impossible_sequence_number(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    const uint32_t distances[] = {RDMUD_MAX_WINDOW, UINT16_MAX + 1, INT32_MAX};
    for (size_t i = 0; i < SIM_COUNT(distances); i++) {
        forgery_t packet = forge(world, RDMUD_PACKET_WHOLE);
        packet.header.seq += distances[i];
        expect(world, &packet, sizeof(packet.record), MALFORMED);
    }
    finish_victim(world);
}

static void receive__ack_of_what_was_never_sent(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    const uint32_t distances[] = {IN_FLIGHT + 1, RDMUD_MAX_WINDOW, INT32_MAX};
    for (size_t i = 0; i < SIM_COUNT(distances); i++) {
        for (int kind = RDMUD_PACKET_WHOLE; kind <= RDMUD_PACKET_FIN; kind++) {
            forgery_t packet = forge(world, kind);
            packet.header.ack += distances[i];
            expect(world, &packet, kind < RDMUD_PACKET_ACK ? 8 : 0, MALFORMED);
        }
    }
    finish_victim(world);
}

static void receive__impossible_ranges(void)
{
    enum {
        SENT = RDMUD_MAX_RANGES + 2
    };
    const rdmud_range_t pairs[][2] = {
        {{1, 2}, {3, 3}}, {{1, 2}, {5, 4}},        {{1, 4}, {3, 5}},
        {{5, 6}, {1, 2}}, {{1, 2}, {3, SENT + 1}}, {{1, 2}, {3, UINT16_MAX}},
    };
    sim_world_t *world = create_victim(SENT);
    forgery_t packet = forge(world, RDMUD_PACKET_ACK);
    for (size_t i = 0; i < SIM_COUNT(pairs); i++) {
        memcpy(packet.ranges, pairs[i], sizeof(pairs[i]));
        expect(world, &packet, sizeof(pairs[i]), MALFORMED);
    }
    for (size_t i = 0; i < SIM_COUNT(packet.ranges); i++) {
        packet.ranges[i] = (rdmud_range_t){i + 1, i + 2};
    }
    expect(world, &packet, sizeof(rdmud_range_t) + 1, MALFORMED);
    expect(world, &packet, sizeof(packet.ranges), MALFORMED);
    finish_victim(world);
}

static void receive__stranger_in_mid_conversation(void)
{
    sim_world_t *world = create_victim(IN_FLIGHT);
    forgery_t first = forge(world, RDMUD_PACKET_WHOLE);
    first.header.sender += 1000;
    first.header.seq = first.header.ack = RDMUD_FIRST_SEQ;

    forgery_t packet = first;
    packet.header.ack++;
    expect(world, &packet, sizeof(packet.record), MALFORMED);
    packet = first;
    packet.header.seq += RDMUD_MAX_WINDOW;
    expect(world, &packet, sizeof(packet.record), MALFORMED);
    packet = first;
    packet.header.kind = RDMUD_PACKET_ACK;
    packet.header.ack++;
    expect(world, &packet, 0, MALFORMED);
    finish_victim(world);
}

static bool add_damaged_copy(void *context, const sim_packet_t *packet)
{
    sim_world_t *world = context;
    uint8_t copy[sizeof(forgery_t)];
    if (0 != packet->from->number || packet->length > sizeof(copy)) {
        return false;
    }
    /* A key is no checksum, so these may be taken for real. Name and key stay intact. */
    memcpy(copy, packet->data, packet->length);
    size_t place = sim_any_scale(&world->random, offsetof(rdmud_header_t, ack), packet->length - 1);
    copy[place] ^= 1 << sim_between(&world->random, 0, 7);
    copy[offsetof(rdmud_header_t, seq)] += sim_between(&world->random, 0, 2);
    sim_link_inject(&world->nodes[0]->link, &world->nodes[1]->link, copy, packet->length);
    return false;
}

/* Delivery is not promised here: only that memory, loans and the link's contract are respected. */
static void receive__damaged_copies_of_real_packets(void)
{
    sim_node_config_t config = sim_default_node();
    config.link.mtu = RDMUD_MIN_MTU;
    sim_world_t *world = acquainted_pair(&config);
    world->network.has_lies = true;
    world->network.conditions.loss = 0.1;
    world->network.filter = add_damaged_copy;
    world->network.filter_context = world;
    sim_stream_t stream = {.count = 50, .max_length = 2000, .share = {1, 1, 1}, .max_posted = 50};
    sim_start_stream(sim_flow(world, 0, 1), stream);
    sim_start_stream(sim_flow(world, 1, 0), stream);
    sim_world_run(world, 10 * MS);
    assert_true(COUNTER(world, 1, received_packets) > EXCHANGED);
    sim_traffic_destroy(world);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(forgery__unspoilt_is_accepted, 1),
        SIM_TEST(receive__wrong_key, 1),
        SIM_TEST(receive__truncated, 1),
        SIM_TEST(receive__random_bytes, 3),
        SIM_TEST(receive__impossible_kind_or_length, 1),
        SIM_TEST(receive__impossible_first_fragment, 1),
        SIM_TEST(receive__fragment_that_does_not_continue_its_message, 1),
        SIM_TEST(receive__impossible_sequence_number, 1),
        SIM_TEST(receive__ack_of_what_was_never_sent, 1),
        SIM_TEST(receive__impossible_ranges, 1),
        SIM_TEST(receive__stranger_in_mid_conversation, 1),
        SIM_TEST(receive__damaged_copies_of_real_packets, 300),
    };
    return sim_run_tests("bad_packets", tests, SIM_COUNT(tests));
}
