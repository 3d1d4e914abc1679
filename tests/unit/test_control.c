/* Control messages that no engine would send are counted and dropped, and traffic goes on. They
 * travel like true ones, from rank 0 to rank 1. */
#include "core/send/send_queue.h"
#include "tests/unit/scenario.h"

static rdmud_flow_t *sending_flow(sim_world_t *world)
{
    sim_flow_t *flow = sim_flow(world, 0, 1);
    rdmud_flow_t *inner = rdmud_flow_of(flow->from->engine, flow->peer, world->clock.now);
    rdmud_flow_make_ready(flow->from->engine, inner);
    return inner;
}

static void send_whole(sim_world_t *world, uint16_t tag, const void *bytes, size_t length)
{
    sim_node_t *sender = world->nodes[0];
    memcpy(rdmud_send_reserve_control(sender->engine, sending_flow(world), tag, length), bytes,
           length);
    sim_node_reschedule(sender);
    sim_world_run(world, 4 * ROUND_TRIP);
}

static void expect_malformed(sim_world_t *world, uint16_t tag, const void *bytes, size_t length)
{
    send_whole(world, tag, bytes, length);
    assert_int_equal(++world->nodes[1]->forged_malformed, COUNTER(world, 1, malformed_packets));
}

static void finish_with_traffic(sim_world_t *world)
{
    sim_start_stream(sim_flow(world, 0, 1), mixed_stream(30));
    sim_start_accesses(world->nodes[0], world->nodes[1],
                       (sim_plan_t){.count = 30, .max_length = 5000, .depth = 2, .pinning = 1});
    sim_traffic_finish(world, PATIENCE);
}

static const uint8_t zeros[128];

static const size_t head_sizes[RDMUD_CONTROL_COUNT + 1] = {
    [RDMUD_CONTROL_PUT] = sizeof(rdmud_request_t),
    [RDMUD_CONTROL_GET] = sizeof(rdmud_get_request_t),
    [RDMUD_CONTROL_ATOMIC] = sizeof(rdmud_atomic_request_t),
    [RDMUD_CONTROL_REPLY] = sizeof(rdmud_answer_t),
    [RDMUD_CONTROL_TRAFFIC] = sizeof(uint32_t),
    [RDMUD_CONTROL_OFFER] = sizeof(rdmud_offer_t)};

static void control__wrong_tag_or_length(void)
{
    sim_world_t *world = connected_pair(NULL);
    expect_malformed(world, RDMUD_CONTROL_COUNT, zeros, 0);
    expect_malformed(world, UINT16_MAX, zeros, 0);
    for (uint16_t tag = 0; tag < RDMUD_CONTROL_COUNT; tag++) {
        if (0 != head_sizes[tag]) {
            expect_malformed(world, tag, zeros, head_sizes[tag] - 1);
        }
        if (RDMUD_CONTROL_PUT != tag) {
            expect_malformed(world, tag, zeros, head_sizes[tag] + 1);
        }
    }
    assert_true(are_connected(world, 0, 1));
    finish_with_traffic(world);
}

/* These use up no sequence number, so they are forged in place of rank 0's next packet. */
static void expect_bad_fragment(sim_world_t *world, rdmud_fragment_t fragment, size_t length)
{
    const rdmud_peer_t *peer = sim_flow(world, 0, 1)->peer;
    struct {
        rdmud_fragment_header_t head;
        uint8_t bytes[sizeof(zeros)];
    } packet = {.head = {{.key = peer->key,
                          .seq = peer->next_seq,
                          .sender = world->nodes[0]->config.engine.name,
                          .ack = peer->expected,
                          .credit = 64,
                          .kind = RDMUD_PACKET_ORDERED + length % 2,
                          .flags = RDMUD_FLAG_CONTROL},
                         fragment}};
    sim_link_inject(&world->nodes[0]->link, &world->nodes[1]->link, &packet,
                    sizeof(packet.head) + length);
    sim_world_settle(world, SECOND);
    assert_int_equal(++world->nodes[1]->forged_malformed, COUNTER(world, 1, malformed_packets));
}

static void control__impossible_first_fragment(void)
{
    sim_world_t *world = connected_pair(NULL);
    for (uint16_t tag = 0; tag <= RDMUD_CONTROL_COUNT; tag++) {
        uint32_t size = head_sizes[tag];
        expect_bad_fragment(world, rdmud_fragment(1, size + 1, tag), size);
        if (0 != size) {
            expect_bad_fragment(world, rdmud_fragment(0, size, tag), size - 1);
        }
        if (RDMUD_CONTROL_PUT != tag && RDMUD_CONTROL_REPLY != tag) {
            expect_bad_fragment(world, rdmud_fragment(0, 5000, tag), sizeof(zeros));
        }
    }
    finish_with_traffic(world);
}

static void control__note_out_of_turn(void)
{
    sim_node_config_t config = node_with_connections(1);
    sim_world_t *world = acquainted_pair(&config);
    for (uint16_t tag = RDMUD_CONTROL_READY; tag <= RDMUD_CONTROL_ABORT; tag++) {
        expect_malformed(world, tag, zeros, 0);
    }
    earn_connection(world, 0, 1);
    expect_malformed(world, RDMUD_CONTROL_READY, zeros, 0);
    expect_malformed(world, RDMUD_CONTROL_OFFER, zeros, sizeof(rdmud_offer_t));
    assert_true(are_connected(world, 0, 1));
    finish_with_traffic(world);
}

static void offer__with_a_bad_token_is_given_up(void)
{
    sim_node_config_t config = node_with_connections(1);
    sim_world_t *world = acquainted_pair(&config);
    rdmud_flow_t *flow = sending_flow(world);
    rdmud_connection_offer(world->nodes[0]->engine, flow, world->clock.now);
    rdmud_copy_t *note = RDMUD_CONTAINER_OF(flow->send.queues[0].head, rdmud_copy_t, send);
    memset(note->bytes + sizeof(rdmud_record_t), 0xff, sizeof(rdmud_offer_t));
    sim_node_reschedule(world->nodes[0]);
    sim_world_settle(world, SECOND);
    assert_int_equal(1, COUNTER(world, 1, rc_failures));
    assert_null(connection_of(world, 0, 1));
    finish_with_traffic(world);
}

/* Rank 1 has a get under way, which rank 0 has not heard of yet. */
static void reply__of_wrong_id_or_length_touches_nothing(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_window_t *window = sim_window_create(world->nodes[0], 16, SIM_ALL_RIGHTS);
    sim_access_t *get = sim_access_create(world->nodes[1], window, RDMUD_RMA_GET, 0, 16, false);
    world->nodes[0]->link.port.deaf = true;
    sim_access_start(get);
    uint32_t id = world->nodes[1]->engine->request_id;
    const struct {
        rdmud_answer_t answer;
        size_t length;
    } replies[] = {{{id + 1, 0}, 16}, {{id, 0}, 0}, {{id, 0}, 15}, {{id, 0}, 17}, {{id, 1}, 16}};
    for (size_t i = 0; i < SIM_COUNT(replies); i++) {
        uint8_t bytes[sizeof(zeros)] = {0};
        memcpy(bytes, &replies[i].answer, sizeof(rdmud_answer_t));
        expect_malformed(world, RDMUD_CONTROL_REPLY, bytes,
                         sizeof(rdmud_answer_t) + replies[i].length);
    }
    assert_true(get->is_running);
    assert_memory_equal(get->local.shadow, get->local.bytes, 16);
    world->nodes[0]->link.port.deaf = false;
    finish_with_traffic(world);
}

/* The engine still reads the put's memory, so must not hand it back. */
static void reply__before_its_request_has_arrived(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_window_t *window = sim_window_create(world->nodes[0], 5000, SIM_ALL_RIGHTS);
    world->nodes[0]->link.port.deaf = true;
    sim_access_start(sim_access_create(world->nodes[1], window, RDMUD_RMA_PUT, 0, 5000, false));
    rdmud_answer_t answer = {.id = world->nodes[1]->engine->request_id};
    expect_malformed(world, RDMUD_CONTROL_REPLY, &answer, sizeof(answer));
    world->nodes[0]->link.port.deaf = false;
    finish_with_traffic(world);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(control__wrong_tag_or_length, 1),
        SIM_TEST(control__impossible_first_fragment, 1),
        SIM_TEST(control__note_out_of_turn, 1),
        SIM_TEST(offer__with_a_bad_token_is_given_up, 1),
        SIM_TEST(reply__of_wrong_id_or_length_touches_nothing, 1),
        SIM_TEST(reply__before_its_request_has_arrived, 1),
    };
    return sim_run_tests("control", tests, SIM_COUNT(tests));
}
