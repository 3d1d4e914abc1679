/* Every cell of the connection's state table. Real traffic brings rank 0 to each state, and then
 * each event is applied to it. */
#include "core/send.h"
#include "tests/unit/scenario.h"

#define OFFER (1U << RDMUD_CONTROL_OFFER)
#define READY (1U << RDMUD_CONTROL_READY)
#define CLOSE (1U << RDMUD_CONTROL_CLOSE)
#define ABORT (1U << RDMUD_CONTROL_ABORT)

typedef struct outcome {
    bool is_possible;
    rdmud_connection_state_t state;
    unsigned notes; /* that are sent */
    uint32_t ends;  /* that are left */
} outcome_t;

#define CELL(state, event, next, notes, ends) \
    [RDMUD_STATE_##state][RDMUD_ON_##event] = {true, RDMUD_STATE_##next, notes, ends}
#define STAYS(state, event, ends) CELL(state, event, state, 0, ends)
#define BREAKS(state) CELL(state, FAILED, ABORTING, 0, 0), CELL(state, GOT_ABORT, YIELDING, 0, 0)
#define UNFINISHED(state) CELL(state, RETIRE, ABORTING, 0, 0), BREAKS(state)
#define DEAF(state)                                                                     \
    STAYS(state, GOT_OFFER, 0), STAYS(state, GOT_READY, 0), STAYS(state, GOT_CLOSE, 0), \
        STAYS(state, RETIRE, 0), STAYS(state, FAILED, 0)

/* Rank 0's link takes its time over every end, so that no event follows at once from another. */
static const outcome_t outcomes[RDMUD_STATE_COUNT][RDMUD_ON_COUNT] = {
    CELL(NONE, EARNED, OPENING, 0, 1),
    CELL(NONE, GOT_OFFER, ANSWERING, 0, 1),
    CELL(OPENING, OPENED, OFFERED, OFFER, 1),
    CELL(OPENING, GOT_OFFER, ANSWERING, 0, 1),
    CELL(OPENING, RETIRE, NONE, 0, 0),
    CELL(OPENING, FAILED, NONE, 0, 0),
    UNFINISHED(OFFERED),
    CELL(OFFERED, GOT_OFFER, JOINING, 0, 1),
    UNFINISHED(ANSWERING),
    CELL(ANSWERING, OPENED, JOINING, OFFER, 1),
    UNFINISHED(JOINING),
    CELL(JOINING, UP, WAITING, READY, 1),
    CELL(JOINING, GOT_READY, AWAITED, 0, 1),
    UNFINISHED(AWAITED),
    CELL(AWAITED, UP, OPEN, READY, 1),
    UNFINISHED(WAITING),
    CELL(WAITING, GOT_READY, OPEN, 0, 1),
    BREAKS(OPEN),
    CELL(OPEN, RETIRE, DRAINING, 0, 1),
    CELL(OPEN, GOT_CLOSE, FINISHING, 0, 1),
    BREAKS(DRAINING),
    CELL(DRAINING, DRAINED, CLOSING, CLOSE, 1),
    CELL(DRAINING, GOT_CLOSE, FINISHING, 0, 1),
    STAYS(DRAINING, RETIRE, 1),
    CELL(FINISHING, DRAINED, NONE, CLOSE, 0),
    CELL(FINISHING, FAILED, ABORTING, 0, 0),
    STAYS(FINISHING, RETIRE, 1),
    CELL(CLOSING, GOT_CLOSE, NONE, 0, 0),
    CELL(CLOSING, GOT_ABORT, YIELDING, 0, 0),
    STAYS(CLOSING, FAILED, 0),
    STAYS(CLOSING, DESTROYED, 1),
    STAYS(CLOSING, RETIRE, 1),
    DEAF(ABORTING),
    CELL(ABORTING, DESTROYED, ABORTED, ABORT, 0),
    CELL(ABORTING, GOT_ABORT, YIELDING, 0, 0),
    CELL(YIELDING, DESTROYED, NONE, ABORT, 0),
    STAYS(YIELDING, RETIRE, 0),
    STAYS(YIELDING, FAILED, 0),
    DEAF(ABORTED),
    CELL(ABORTED, GOT_ABORT, NONE, 0, 0),
};

static bool step(sim_world_t *world, uint32_t rank, rdmud_connection_event_t event)
{
    sim_node_t *node = world->nodes[rank];
    bool is_possible = rdmud_connection_step(node->engine, connection_of(world, rank, 1 - rank),
                                             event, world->clock.now);
    sim_node_reschedule(node);
    return is_possible;
}

static bool is_in_state(const sim_world_t *world, rdmud_connection_state_t state)
{
    return state == state_of(world, 0, 1)
           && (RDMUD_STATE_OPEN != state
               || (are_connected(world, 0, 1) && 0 != connection_of(world, 0, 1)->transfers));
}

static bool run_to(sim_world_t *world, rdmud_connection_state_t state)
{
    while (!is_in_state(world, state) && sim_world_step(world, RDMUD_NEVER)) {
    }
    return is_in_state(world, state);
}

/* Chance decides which states of the set-up a connection passes through, so this may try again. */
static sim_world_t *world_in_state(rdmud_connection_state_t state)
{
    sim_node_config_t config = node_with_connections(2);
    config.engine.rc_threshold = 16;
    config.rc.lag = 100 * US;
    for (uint64_t attempt = 0; attempt < 200; attempt++) {
        sim_world_t *world = sim_traffic_create(2, &config);
        world->random.state += attempt << 32;
        world->nodes[0]->rc.config.deferral = 1;
        for (uint32_t rank = 0; rank < 2; rank++) {
            sim_stream_t stream = mixed_stream(100);
            stream.max_burst = 4;
            stream.max_pause = 50 * US;
            sim_start_stream(sim_flow(world, rank, 1 - rank), stream);
            sim_start_accesses(
                world->nodes[rank], world->nodes[1 - rank],
                (sim_plan_t){.count = 60, .max_length = 20000, .depth = 3, .pinning = 1});
        }
        if (state > RDMUD_STATE_OPEN && run_to(world, RDMUD_STATE_OPEN)) {
            bool peer_begins = RDMUD_STATE_FINISHING == state || RDMUD_STATE_YIELDING == state;
            step(world, peer_begins ? 1 : 0,
                 state > RDMUD_STATE_CLOSING ? RDMUD_ON_FAILED : RDMUD_ON_RETIRE);
        }
        if (run_to(world, state)) {
            return world;
        }
        sim_traffic_finish(world, SECOND);
    }
    sim_fail(__FILE__, __LINE__, "state %d is never reached", state);
}

/* The notes that wait in the ordered lane behind `last`. */
static unsigned notes_after(const rdmud_flow_t *flow, const rdmud_send_t *last)
{
    unsigned notes = 0;
    for (const rdmud_send_t *send = NULL == last ? flow->queues[0].head : last->next; NULL != send;
         send = send->next) {
        if (send->copied && send->is_control) {
            rdmud_record_t record;
            memcpy(&record, RDMUD_CONTAINER_OF(send, rdmud_copy_t, send)->bytes, sizeof(record));
            notes += record.tag >= RDMUD_CONTROL_OFFER ? 1U << record.tag : 0;
        }
    }
    return notes;
}

/* An offer of a spare end of rank 1's. */
static bool give_offer(sim_world_t *world, rdmud_flow_t *flow)
{
    rdmud_rc_t *rc = &world->nodes[1]->rc.base;
    rdmud_route_t route;
    rdmud_offer_t offer = {0};
    assert_int_equal(0, rc->ops->open(rc, NULL, &route, &offer.token));
    rdmud_verdict_t verdict =
        rdmud_connection_take_offer(world->nodes[0]->engine, flow, &offer, world->clock.now);
    rc->ops->forget(rc, &route);
    return RDMUD_ACCEPTED == verdict;
}

static bool apply(sim_world_t *world, rdmud_flow_t *flow, rdmud_connection_event_t event)
{
    rdmud_engine_t *engine = world->nodes[0]->engine;
    if (RDMUD_ON_GOT_OFFER == event) {
        return give_offer(world, flow);
    }
    if (RDMUD_ON_OPENED == event && RDMUD_STATE_ANSWERING == state_of(world, 0, 1)) {
        sim_rc_hasten(&world->nodes[0]->rc, &flow->connection->route);
    }
    if (NULL != flow->connection) {
        return step(world, 0, event);
    }
    if (RDMUD_ON_EARNED == event) {
        rdmud_connection_offer(engine, flow, world->clock.now);
        return true;
    }
    return rdmud_connection_step(engine, &(rdmud_connection_t){.flow = flow}, event,
                                 world->clock.now);
}

static void check_cell(rdmud_connection_state_t state, rdmud_connection_event_t event)
{
    sim_world_t *world = world_in_state(state);
    sim_node_t *node = world->nodes[0];
    rdmud_flow_t *flow =
        rdmud_peer_table_find(&node->engine->peers, world->nodes[1]->config.engine.name)->flow;
    const rdmud_send_t *last = NULL == flow->queues[0].head ? NULL : flow->queues[0].tail;
    outcome_t expected = outcomes[state][event];
    if (!expected.is_possible) {
        expected = (outcome_t){.state = state, .ends = node->rc.open_ends};
    }

    bool is_possible = apply(world, flow, event);
    SIM_CHECK(expected.is_possible == is_possible && expected.state == state_of(world, 0, 1)
                  && expected.notes == notes_after(flow, last)
                  && expected.ends == node->rc.open_ends,
              "event %d in state %d: possible %d, state %d, notes %#x, ends %u", event, state,
              is_possible, state_of(world, 0, 1), notes_after(flow, last), node->rc.open_ends);

    /* The other events were lies, which the peer or the link would not bear out. */
    if (!is_possible || RDMUD_ON_RETIRE == event || RDMUD_ON_FAILED == event
        || RDMUD_ON_EARNED == event) {
        sim_node_reschedule(node);
        sim_traffic_finish(world, SECOND);
    } else {
        sim_traffic_destroy(world);
    }
}

static void connection_step__every_cell(void)
{
    for (int state = 0; state < RDMUD_STATE_COUNT; state++) {
        for (int event = 0; event < RDMUD_ON_COUNT; event++) {
            check_cell(state, event);
        }
    }
}

static void close__in_every_state(void)
{
    for (int state = RDMUD_STATE_OPENING; state < RDMUD_STATE_COUNT; state++) {
        sim_world_t *world = world_in_state(state);
        rdmud_engine_begin_close(world->nodes[0]->engine, world->clock.now);
        sim_node_reschedule(world->nodes[0]);
        sim_world_settle(world, SECOND);
        assert_int_equal(0, world->nodes[0]->rc.open_ends + world->nodes[1]->rc.open_ends);
        sim_traffic_finish(world, SECOND);
    }
}

int main(void)
{
    static const sim_test_t tests[] = {
        SIM_TEST(connection_step__every_cell, 2),
        SIM_TEST(close__in_every_state, 4),
    };
    return sim_run_tests("states", tests, SIM_COUNT(tests));
}
