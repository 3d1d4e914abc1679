/* A rank that computes or stands still for minutes harms nobody, and is not taken for dead. */
#include "tests/unit/scenario.h"

#define ABSENCE (300 * SECOND)

enum {
    BUDGET = 256 << 10
};

static sim_world_t *small_world(uint32_t node_count, bool acquainted)
{
    sim_node_config_t config = sim_default_node();
    config.engine.buffer_budget = BUDGET;
    config.link.receive_room = 128;
    sim_world_t *world = sim_traffic_create(node_count, &config);
    for (uint32_t rank = 1; acquainted && rank < node_count; rank++) {
        acquaint(world, rank, 0);
    }
    return world;
}

/* About 6 MB, far more than the receiver may keep. */
static void flood(sim_flow_t *flow)
{
    sim_start_stream(flow, (sim_stream_t){.count = 3000, .max_length = 30000, .share = {4, 1, 1}});
}

/* The back-off reaches one probe in 0.75 to 1 s after about fifty. */
static void assert_few_probes(sim_world_t *world, uint32_t rank)
{
    assert_in_range(COUNTER(world, rank, probes), ABSENCE / SECOND, ABSENCE / SECOND * 4 / 3 + 50);
}

static void assert_notices(const sim_node_t *node, uint32_t silent, uint32_t unreachable)
{
    assert_int_equal(silent, node->silent_events);
    assert_int_equal(unreachable, node->unreachable_events);
}

static void check_computing_receiver(bool acquainted)
{
    sim_world_t *world = small_world(3, acquainted);
    sim_node_t *receiver = world->nodes[0];
    sim_node_set_activity(receiver, SIM_COMPUTING);
    flood(sim_flow(world, 1, 0));
    sim_world_run(world, ABSENCE);
    assert_few_probes(world, 1);
    assert_notices(world->nodes[1], 0, 0);
    assert_int_equal(0, receiver->link.on_loan);
    /* The sender's copies, the receiver's shelf, what each pool keeps, and the engines. */
    assert_in_range(sim_heap.peak_bytes, BUDGET, 4 * BUDGET + 100000);

    sim_send(sim_flow(world, 1, 2), SIM_COPIED, 8);
    assert_in_range(sim_deliver(sim_flow(world, 1, 2), SECOND), 0, ONE_WAY);

    sim_node_set_activity(receiver, SIM_RUNNING);
    assert_in_range(sim_deliver_all(world, PATIENCE), 0, 20 * MS);
    sim_traffic_finish(world, SECOND);
}

static void computing_receiver__before_first_contact(void)
{
    check_computing_receiver(false);
}

static void computing_receiver__after_first_contact(void)
{
    check_computing_receiver(true);
}

static void computing_receiver__takes_all_that_fits_its_budget(void)
{
    sim_world_t *world = small_world(2, false);
    sim_node_set_activity(world->nodes[0], SIM_COMPUTING);
    sim_start_stream(sim_flow(world, 1, 0), bulk_stream(20, 3000));
    sim_world_settle(world, MS);
    assert_true(rdmud_engine_drained(world->nodes[1]->engine));
    assert_int_equal(0, sim_flow(world, 1, 0)->stream.count);
    sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

static void computing_receiver__slows_senders_before_it_must_refuse(void)
{
    sim_world_t *world = small_world(2, true);
    sim_node_set_activity(world->nodes[0], SIM_COMPUTING);
    sim_start_stream(sim_flow(world, 1, 0), bulk_stream(1000, 4000));
    sim_world_run(world, 10 * MS);
    assert_int_equal(COUNTER(world, 0, refused_packets), COUNTER(world, 1, probes) + 1);
    sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    sim_traffic_finish(world, SECOND);
}

static void computing_receiver__refused_senders_wait_quietly_and_resume_at_once(void)
{
    sim_world_t *world = small_world(4, true);
    sim_node_set_activity(world->nodes[0], SIM_COMPUTING);
    flood(sim_flow(world, 1, 0));
    sim_world_run(world, 10 * MS);
    sim_send(sim_flow(world, 2, 0), SIM_COPIED, 8);
    for (int i = 0; i < 8; i++) {
        sim_send(sim_flow(world, 3, 0), SIM_POSTED, FRAGMENT);
        sim_world_run(world, US);
    }
    sim_world_run(world, 10 * SECOND);
    assert_int_equal(COUNTER(world, 3, probes), COUNTER(world, 3, retransmits));

    sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    assert_in_range(sim_deliver(sim_flow(world, 2, 0), PATIENCE), 0, MS);
    sim_traffic_finish(world, SECOND);
}

static void computing_receiver__lost_grant_is_made_up_by_a_probe(void)
{
    sim_world_t *world = small_world(2, true);
    sim_node_set_activity(world->nodes[0], SIM_COMPUTING);
    flood(sim_flow(world, 1, 0));
    sim_world_run(world, 10 * SECOND);
    sim_trap_t grant = {.from = 0, .kinds = SIM_ACKS, .drop = 1};
    sim_set_trap(world, &grant);
    sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    assert_in_range(sim_deliver_all(world, PATIENCE), 0, SECOND + 20 * MS);
    assert_int_equal(1, grant.dropped);
    sim_traffic_finish(world, SECOND);
}

static void computing_receiver__grant_may_overtake_first_contact(void)
{
    sim_world_t *world = small_world(3, false);
    sim_node_set_activity(world->nodes[0], SIM_COMPUTING);
    flood(sim_flow(world, 1, 0));
    sim_world_run(world, 10 * MS);
    sim_trap_t first = {.from = 0, .kinds = SIM_DATA, .drop = 1};
    sim_set_trap(world, &first);
    sim_send(sim_flow(world, 0, 2), SIM_COPIED, 8);
    sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    sim_world_run(world, ROUND_TRIP);
    assert_int_equal(0, COUNTER(world, 2, malformed_packets));
    assert_int_equal(1, COUNTER(world, 2, received_packets));
    sim_traffic_finish(world, SECOND);
}

static void computing_sender__completed_sends_still_arrive(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_flow_t *flow = sim_flow(world, 1, 0);
    world->network.conditions.loss = 0.2;
    for (uint32_t i = 0; i < 200; i++) {
        sim_send(flow, SIM_COPIED, 20 * i);
    }
    sim_node_set_activity(flow->from, SIM_COMPUTING);
    sim_deliver(flow, PATIENCE);
    assert_int_equal(0, flow->copies_refused);
    assert_true(COUNTER(world, 1, retransmits) > 0);
    sim_traffic_finish(world, PATIENCE);
}

static void check_stalled_receiver(bool acquainted)
{
    sim_world_t *world = small_world(2, acquainted);
    sim_node_t *receiver = world->nodes[0];
    sim_node_t *sender = world->nodes[1];
    receiver->config.always_answers = acquainted;
    for (uint32_t absence = 0; absence < 2; absence++) {
        sim_node_set_activity(receiver, SIM_STALLED);
        flood(sim_flow(world, 1, 0));
        sim_world_run(world, sender->config.engine.silence_warning - SECOND);
        assert_notices(sender, absence, 0);
        sim_world_run(world, ABSENCE - sender->config.engine.silence_warning + SECOND);
        assert_notices(sender, 1, 0);
        if (0 == absence) {
            assert_few_probes(world, 1);
        }
        sim_node_set_activity(receiver, SIM_RUNNING);
        assert_in_range(sim_deliver_all(world, PATIENCE), 0, 20 * MS);
    }
    assert_in_range(sim_heap.peak_bytes, BUDGET / 4, 3 * BUDGET + 100000);
    sim_traffic_finish(world, SECOND);
}

static void stalled_receiver__without_a_progress_thread_before_first_contact(void)
{
    check_stalled_receiver(false);
}

static void stalled_receiver__after_first_contact(void)
{
    check_stalled_receiver(true);
}

static void stalled_sender__does_not_blame_its_peer(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_trap_t first = {.from = 1, .kinds = SIM_DATA, .drop = 1};
    sim_set_trap(world, &first);
    sim_send(sim_flow(world, 1, 0), SIM_COPIED, 8);
    sim_node_set_activity(world->nodes[1], SIM_STALLED);
    sim_world_run(world, ABSENCE);
    sim_node_set_activity(world->nodes[1], SIM_RUNNING);
    assert_in_range(sim_deliver_all(world, PATIENCE), 0, ROUND_TRIP);
    assert_notices(world->nodes[1], 0, 0);
    sim_traffic_finish(world, SECOND);
}

static void first_contact__unanswered_is_unreachable_once(void)
{
    sim_world_t *world = sim_traffic_create(2, NULL);
    sim_node_t *sender = world->nodes[1];
    sim_port_t *port = &world->nodes[0]->link.port;
    *(0 == sim_seed() % 2 ? &port->deaf : &port->mute) = true;
    sim_send(sim_flow(world, 1, 0), SIM_POSTED, 8);
    sim_world_run(world, sender->config.engine.contact_timeout - MS);
    assert_notices(sender, 0, 0);
    sim_world_run(world, SECOND + MS);
    assert_notices(sender, 0, 1);
    sim_world_run(world, ABSENCE);
    assert_notices(sender, 0, 1);

    port->deaf = port->mute = false;
    assert_in_range(sim_deliver_all(world, PATIENCE), 0, SECOND + ROUND_TRIP);
    sim_traffic_finish(world, SECOND);
}

static void check_jammed_link(bool acquainted)
{
    sim_world_t *world = small_world(2, acquainted);
    sim_node_t *sender = world->nodes[1];
    sender->link.jammed = true;
    sender->link.base.send_room = 0;
    uint64_t polls = sender->link.polls;
    sim_send(sim_flow(world, 1, 0), SIM_COPIED, 8);
    sim_node_set_activity(sender, SIM_COMPUTING);
    sim_world_run(world, sender->config.engine.contact_timeout + SECOND);
    assert_in_range(sender->link.polls - polls, 60, 250);

    sender->link.jammed = false;
    sim_deliver_all(world, SECOND + ROUND_TRIP);
    sim_node_set_activity(sender, SIM_RUNNING);
    sim_world_run(world, MS);
    assert_notices(sender, acquainted, !acquainted);
    sim_traffic_finish(world, SECOND);
}

static void jammed_link__is_reported_and_retried_ever_less_often(void)
{
    check_jammed_link(false);
    check_jammed_link(true);
}

static void silence__short_spells_do_not_add_up(void)
{
    sim_world_t *world = acquainted_pair(NULL);
    sim_flow_t *flow = sim_flow(world, 1, 0);
    sim_start_stream(flow, bulk_stream(100, 100000));
    for (int spell = 0; spell < 5; spell++) {
        sim_node_set_activity(flow->to, SIM_STALLED);
        sim_world_run(world, 20 * SECOND);
        sim_node_set_activity(flow->to, SIM_RUNNING);
        sim_world_run(world, 4 * ROUND_TRIP);
    }
    assert_false(sim_flow_delivered(flow));
    assert_notices(flow->from, 0, 0);
    sim_traffic_finish(world, SECOND);
}

static void silence__timeouts_of_zero_never_report(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.contact_timeout = config.engine.silence_warning = 0;
    sim_world_t *world = sim_traffic_create(2, &config);
    world->nodes[0]->link.port.deaf = true;
    sim_send(sim_flow(world, 1, 0), SIM_COPIED, 8);
    sim_world_run(world, ABSENCE);
    assert_notices(world->nodes[1], 0, 0);
    assert_int_equal(0, world->nodes[1]->timeout_events);
    world->nodes[0]->link.port.deaf = false;
    sim_traffic_finish(world, PATIENCE);
}

static sim_world_t *impatient_pair(void)
{
    sim_node_config_t config = sim_default_node();
    config.engine.buffer_budget = BUDGET;
    config.engine.silence_timeout = 10 * SECOND;
    return sim_traffic_create(2, &config);
}

/* Odd seeds fall silent before first contact, and even ones after it. */
static void silence_timeout__is_reported_once_and_on_time(void)
{
    sim_world_t *world = impatient_pair();
    sim_node_t *sender = world->nodes[1];
    if (0 == sim_seed() % 2) {
        acquaint(world, 1, 0);
    }
    world->nodes[0]->link.port.deaf = true;
    sim_send(sim_flow(world, 1, 0), SIM_COPIED, 8);
    sim_world_run(world, 10 * SECOND - MS);
    assert_int_equal(0, sender->timeout_events);
    sim_world_run(world, SECOND + MS);
    assert_int_equal(1, sender->timeout_events);
    sim_world_run(world, ABSENCE);
    assert_int_equal(1, sender->timeout_events);
    world->nodes[0]->link.port.deaf = false;
    sim_traffic_finish(world, PATIENCE);
}

static void silence_timeout__spares_a_receiver_that_computes_with_full_buffers(void)
{
    sim_world_t *world = impatient_pair();
    sim_node_set_activity(world->nodes[0], SIM_COMPUTING);
    flood(sim_flow(world, 1, 0));
    sim_world_run(world, ABSENCE);
    assert_false(sim_flow_delivered(sim_flow(world, 1, 0)));
    sim_node_set_activity(world->nodes[0], SIM_RUNNING);
    sim_deliver_all(world, PATIENCE);
    assert_int_equal(0, world->nodes[1]->timeout_events);
    sim_traffic_finish(world, SECOND);
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(computing_receiver__before_first_contact, 5),
        SIM_TEST(computing_receiver__after_first_contact, 5),
        SIM_TEST(computing_receiver__takes_all_that_fits_its_budget, 1),
        SIM_TEST(computing_receiver__slows_senders_before_it_must_refuse, 1),
        SIM_TEST(computing_receiver__refused_senders_wait_quietly_and_resume_at_once, 2),
        SIM_TEST(computing_receiver__lost_grant_is_made_up_by_a_probe, 3),
        SIM_TEST(computing_receiver__grant_may_overtake_first_contact, 1),
        SIM_TEST(computing_sender__completed_sends_still_arrive, 10),
        SIM_TEST(stalled_receiver__without_a_progress_thread_before_first_contact, 3),
        SIM_TEST(stalled_receiver__after_first_contact, 3),
        SIM_TEST(stalled_sender__does_not_blame_its_peer, 1),
        SIM_TEST(first_contact__unanswered_is_unreachable_once, 4),
        SIM_TEST(jammed_link__is_reported_and_retried_ever_less_often, 1),
        SIM_TEST(silence__short_spells_do_not_add_up, 1),
        SIM_TEST(silence__timeouts_of_zero_never_report, 1),
        SIM_TEST(silence_timeout__is_reported_once_and_on_time, 4),
        SIM_TEST(silence_timeout__spares_a_receiver_that_computes_with_full_buffers, 1),
    };
    return sim_run_tests("silence", tests, SIM_COUNT(tests));
}
