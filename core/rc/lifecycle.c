#include "core/rc/lifecycle.h"

#include "core/path/shard.h"
#include "core/rc/promotion.h"
#include "core/receive/ack.h"
#include "core/rma/segment.h"
#include "core/send/recovery.h"
#include "core/send/send_queue.h"

#include <errno.h>

#define NO_EVENT RDMUD_ON_COUNT

static bool is_draining(rdmud_connection_state_t state)
{
    return RDMUD_STATE_DRAINING == state || RDMUD_STATE_FINISHING == state;
}

static bool has_drained(const rdmud_connection_t *connection)
{
    const rdmud_flow_t *flow = connection->flow;
    return 0 == connection->transfers
           && (NULL == flow->sent.spans
               || !rdmud_seq_before(flow->peer->acked, connection->end_seq));
}

static void send_note(rdmud_engine_t *engine, rdmud_connection_t *connection,
                      rdmud_control_tag_t tag)
{
    int index = 0;
    while (NULL == connection->notes[index]) {
        index++;
    }
    rdmud_piece_t text = {&connection->local,
                          RDMUD_CONTROL_OFFER == tag ? sizeof(connection->local) : 0};
    rdmud_note_send(engine, connection->flow, connection->notes[index], tag, text);
    connection->notes[index] = NULL;
    rdmud_flow_make_ready(engine, connection->flow);
}

/* Returns the event that follows. */
static rdmud_connection_event_t destroy_qp(rdmud_engine_t *engine, rdmud_connection_t *connection)
{
    if (connection->has_qp) {
        rdmud_rc_t *rc = connection->rail->rc;
        connection->qp_lingers = EINPROGRESS == rc->ops->close(rc, &connection->route);
        connection->has_qp = false;
        engine->qp_count--;
    }
    return connection->qp_lingers ? NO_EVENT : RDMUD_ON_DESTROYED;
}

/* The actions. Each runs with the next state already set, and returns the event that follows. */

static rdmud_connection_event_t do_nothing(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                           rdmud_time_t now)
{
    (void) engine;
    (void) connection;
    (void) now;
    return NO_EVENT;
}

static rdmud_connection_event_t do_open(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                        rdmud_time_t now)
{
    rdmud_peer_t *peer = connection->flow->peer;
    rdmud_rail_t *rail = peer->rail->connected;
    int error =
        rail->rc->ops->open(rail->rc, connection, &connection->route, &connection->local.token);
    if (0 != error && EINPROGRESS != error) {
        engine->counters.rc_failures++;
        rdmud_promotion_hold_off(peer, now);
        return RDMUD_ON_FAILED;
    }
    connection->rail = rail;
    connection->local.port = rail->port;
    connection->local.max_message = (uint16_t) rail->rc->max_message;
    connection->has_qp = true;
    engine->qp_count++;
    return 0 == error ? RDMUD_ON_OPENED : NO_EVENT;
}

static rdmud_connection_event_t do_consider(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                            rdmud_time_t now)
{
    return rdmud_promotion_admits(engine, connection->flow->peer, now)
               ? do_open(engine, connection, now)
               : RDMUD_ON_FAILED;
}

static rdmud_connection_event_t do_offer(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                         rdmud_time_t now)
{
    (void) now;
    send_note(engine, connection, RDMUD_CONTROL_OFFER);
    return NO_EVENT;
}

static rdmud_connection_event_t do_join(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                        rdmud_time_t now)
{
    (void) now;
    rdmud_rc_t *rc = connection->rail->rc;
    bool leads = engine->config.name < connection->flow->peer->main->name;
    return 0 == rc->ops->connect(rc, &connection->route, &connection->remote.token, leads)
               ? NO_EVENT
               : RDMUD_ON_FAILED;
}

static rdmud_connection_event_t do_answer(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                          rdmud_time_t now)
{
    send_note(engine, connection, RDMUD_CONTROL_OFFER);
    return do_join(engine, connection, now);
}

static rdmud_connection_event_t do_start(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                         rdmud_time_t now)
{
    (void) now;
    engine->counters.rc_opened++;
    connection->mtu = RDMUD_MIN(connection->local.max_message, connection->remote.max_message);
    rdmud_flow_make_ready(engine, connection->flow);
    return NO_EVENT;
}

static rdmud_connection_event_t do_ready(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                         rdmud_time_t now)
{
    send_note(engine, connection, RDMUD_CONTROL_READY);
    return RDMUD_STATE_OPEN == connection->state ? do_start(engine, connection, now) : NO_EVENT;
}

static rdmud_connection_event_t do_drain(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                         rdmud_time_t now)
{
    connection->end_seq = connection->flow->peer->next_seq;
    if (0 != connection->flow->sent.trusted) {
        (void) rdmud_ack_ask(engine, connection->flow, NULL, now);
    }
    /* Whatever was waiting for the connection now goes by messages. */
    rdmud_flow_make_ready(engine, connection->flow);
    return has_drained(connection) ? RDMUD_ON_DRAINED : NO_EVENT;
}

static rdmud_connection_event_t do_close(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                         rdmud_time_t now)
{
    engine->counters.rc_closed++;
    rdmud_promotion_forget_failures(connection->flow->peer);
    rdmud_promotion_hold_off(connection->flow->peer, now);
    send_note(engine, connection, RDMUD_CONTROL_CLOSE);
    return NO_EVENT;
}

static rdmud_connection_event_t do_destroy(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                           rdmud_time_t now)
{
    (void) now;
    return destroy_qp(engine, connection);
}

static rdmud_connection_event_t do_quit(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                        rdmud_time_t now)
{
    if (connection->has_qp) {
        rdmud_promotion_hold_off(connection->flow->peer, now);
    }
    rdmud_recovery_replay(engine, connection->flow, now);
    /* Until we have sent our offer the peer knows of no QP, so nobody need wait until it is
     * gone. */
    return RDMUD_STATE_NONE == connection->state ? NO_EVENT : destroy_qp(engine, connection);
}

static rdmud_connection_event_t do_fail(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                        rdmud_time_t now)
{
    engine->counters.rc_failures += connection->has_qp ? 1 : 0;
    return do_quit(engine, connection, now);
}

static rdmud_connection_event_t do_take_refusal(rdmud_engine_t *engine,
                                                rdmud_connection_t *connection, rdmud_time_t now)
{
    engine->counters.rc_refusals++;
    return do_quit(engine, connection, now);
}

static rdmud_connection_event_t do_abort(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                         rdmud_time_t now)
{
    (void) now;
    send_note(engine, connection, RDMUD_CONTROL_ABORT);
    return NO_EVENT;
}

/* Both QPs are gone, so no stale write or read can land after an operation is reported as done. */
static rdmud_connection_event_t do_repeat(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                          rdmud_time_t now)
{
    (void) now;
    rdmud_segments_repeat_transfers(engine, connection->flow);
    return NO_EVENT;
}

static rdmud_connection_event_t do_yield(rdmud_engine_t *engine, rdmud_connection_t *connection,
                                         rdmud_time_t now)
{
    (void) do_abort(engine, connection, now);
    return do_repeat(engine, connection, now);
}

typedef struct step {
    rdmud_connection_event_t (*action)(rdmud_engine_t *, rdmud_connection_t *, rdmud_time_t);
    rdmud_connection_state_t next;
} step_t;

/* An empty cell cannot happen. Reaching NONE destroys our QP and frees the connection. */
#define CELL(state, event, action, next) \
    [RDMUD_STATE_##state][RDMUD_ON_##event] = {do_##action, RDMUD_STATE_##next}
/* clang-format off */
static const step_t steps[RDMUD_STATE_COUNT][RDMUD_ON_COUNT] = {
    CELL(NONE,      EARNED,    open,         OPENING),
    CELL(NONE,      GOT_OFFER, consider,     ANSWERING),

    CELL(OPENING,   OPENED,    offer,        OFFERED),
    CELL(OPENING,   GOT_OFFER, nothing,      ANSWERING),
    CELL(OPENING,   RETIRE,    quit,         NONE),
    CELL(OPENING,   FAILED,    fail,         NONE),

    CELL(OFFERED,   GOT_OFFER, join,         JOINING),
    CELL(OFFERED,   RETIRE,    quit,         ABORTING),
    CELL(OFFERED,   FAILED,    fail,         ABORTING),
    CELL(OFFERED,   GOT_ABORT, take_refusal, YIELDING),

    CELL(ANSWERING, OPENED,    answer,       JOINING),
    CELL(ANSWERING, RETIRE,    quit,         ABORTING),
    CELL(ANSWERING, FAILED,    fail,         ABORTING),
    CELL(ANSWERING, GOT_ABORT, quit,         YIELDING),

    CELL(JOINING,   UP,        ready,        WAITING),
    CELL(JOINING,   GOT_READY, nothing,      AWAITED),
    CELL(JOINING,   RETIRE,    quit,         ABORTING),
    CELL(JOINING,   FAILED,    fail,         ABORTING),
    CELL(JOINING,   GOT_ABORT, quit,         YIELDING),

    CELL(AWAITED,   UP,        ready,        OPEN),
    CELL(AWAITED,   RETIRE,    quit,         ABORTING),
    CELL(AWAITED,   FAILED,    fail,         ABORTING),
    CELL(AWAITED,   GOT_ABORT, quit,         YIELDING),

    CELL(WAITING,   GOT_READY, start,        OPEN),
    CELL(WAITING,   RETIRE,    quit,         ABORTING),
    CELL(WAITING,   FAILED,    fail,         ABORTING),
    CELL(WAITING,   GOT_ABORT, quit,         YIELDING),

    CELL(OPEN,      RETIRE,    drain,        DRAINING),
    CELL(OPEN,      GOT_CLOSE, drain,        FINISHING),
    CELL(OPEN,      FAILED,    fail,         ABORTING),
    CELL(OPEN,      GOT_ABORT, quit,         YIELDING),

    CELL(DRAINING,  DRAINED,   close,        CLOSING),
    CELL(DRAINING,  GOT_CLOSE, nothing,      FINISHING),
    CELL(DRAINING,  RETIRE,    nothing,      DRAINING),
    CELL(DRAINING,  FAILED,    fail,         ABORTING),
    CELL(DRAINING,  GOT_ABORT, quit,         YIELDING),

    CELL(FINISHING, DRAINED,   close,        NONE),
    CELL(FINISHING, RETIRE,    nothing,      FINISHING),
    CELL(FINISHING, FAILED,    fail,         ABORTING),

    /* After a CLOSE our QP stays, for the peer's last transfers. */
    CELL(CLOSING,   GOT_CLOSE, nothing,      NONE),
    CELL(CLOSING,   GOT_ABORT, destroy,      YIELDING),
    CELL(CLOSING,   FAILED,    destroy,      CLOSING),
    CELL(CLOSING,   DESTROYED, nothing,      CLOSING),
    CELL(CLOSING,   RETIRE,    nothing,      CLOSING),

    CELL(ABORTING,  DESTROYED, abort,        ABORTED),
    CELL(ABORTING,  GOT_ABORT, nothing,      YIELDING),
    CELL(ABORTING,  GOT_OFFER, nothing,      ABORTING),
    CELL(ABORTING,  GOT_READY, nothing,      ABORTING),
    CELL(ABORTING,  GOT_CLOSE, nothing,      ABORTING),
    CELL(ABORTING,  RETIRE,    nothing,      ABORTING),
    CELL(ABORTING,  FAILED,    nothing,      ABORTING),

    CELL(YIELDING,  DESTROYED, yield,        NONE),
    CELL(YIELDING,  RETIRE,    nothing,      YIELDING),
    CELL(YIELDING,  FAILED,    nothing,      YIELDING),

    CELL(ABORTED,   GOT_ABORT, repeat,       NONE),
    CELL(ABORTED,   GOT_OFFER, nothing,      ABORTED),
    CELL(ABORTED,   GOT_READY, nothing,      ABORTED),
    CELL(ABORTED,   GOT_CLOSE, nothing,      ABORTED),
    CELL(ABORTED,   RETIRE,    nothing,      ABORTED),
    CELL(ABORTED,   FAILED,    nothing,      ABORTED),
};
/* clang-format on */

static void set_state(rdmud_engine_t *engine, rdmud_connection_t *connection,
                      rdmud_connection_state_t state)
{
    engine->draining_connections += is_draining(state) - is_draining(connection->state);
    if (RDMUD_STATE_OPEN == connection->state && RDMUD_STATE_OPEN != state) {
        rdmud_shards_expect(connection->flow);
    }
    connection->state = state;
}

void rdmud_connection_forget(rdmud_engine_t *engine, rdmud_connection_t *connection)
{
    set_state(engine, connection, RDMUD_STATE_NONE);
    if (connection->has_qp || connection->qp_lingers) {
        connection->rail->rc->ops->forget(connection->rail->rc, &connection->route);
        engine->qp_count -= connection->has_qp ? 1 : 0;
    }
    for (int i = 0; i < RDMUD_CONNECTION_NOTES; i++) {
        if (NULL != connection->notes[i]) {
            rdmud_note_free(engine, connection->notes[i]);
        }
    }
    RDMUD_QUEUE_REMOVE(&engine->connections, connection);
    connection->flow->connection = NULL;
    rdmud_pool_put(&engine->pool, connection, sizeof(*connection));
}

bool rdmud_connection_step(rdmud_engine_t *engine, rdmud_connection_t *connection,
                           rdmud_connection_event_t event, rdmud_time_t now)
{
    if (NULL == steps[connection->state][event].action) {
        return false;
    }
    while (NO_EVENT != event) {
        const step_t *step = &steps[connection->state][event];
        if (step->next != connection->state) {
            connection->changed_at = engine->connections_changed_at = now;
        }
        set_state(engine, connection, step->next);
        event = step->action(engine, connection, now);
    }
    rdmud_segments_offer_room(engine, connection->flow);
    if (RDMUD_STATE_NONE == connection->state) {
        rdmud_flow_make_ready(engine, connection->flow); /* so that it is freed once idle */
        rdmud_connection_forget(engine, connection);
    }
    return true;
}

/* Returns NULL when out of memory. */
static rdmud_connection_t *create(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_connection_t *connection = rdmud_pool_get(&engine->pool, sizeof(*connection));
    if (NULL == connection) {
        return NULL;
    }
    *connection = (rdmud_connection_t){.flow = flow};
    flow->connection = connection;
    RDMUD_QUEUE_PUSH(&engine->connections, connection);
    for (int i = 0; i < RDMUD_CONNECTION_NOTES; i++) {
        connection->notes[i] = rdmud_note_create(engine);
        if (NULL == connection->notes[i]) {
            rdmud_connection_forget(engine, connection);
            return NULL;
        }
    }
    return connection;
}

void rdmud_connection_offer(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_connection_t *connection = create(engine, flow);
    if (NULL != connection) {
        (void) rdmud_connection_step(engine, connection, RDMUD_ON_EARNED, now);
    }
}

rdmud_verdict_t rdmud_connection_take_note(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           rdmud_connection_event_t event, rdmud_time_t now)
{
    return NULL != flow->connection && rdmud_connection_step(engine, flow->connection, event, now)
               ? RDMUD_ACCEPTED
               : RDMUD_MALFORMED;
}

rdmud_verdict_t rdmud_connection_take_offer(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                            const rdmud_offer_t *offer, rdmud_time_t now)
{
    if (NULL == flow->connection && NULL == create(engine, flow)) {
        return RDMUD_NO_ROOM;
    }
    if (flow->connection->state <= RDMUD_STATE_OFFERED) {
        flow->connection->remote = *offer;
    }
    return rdmud_connection_take_note(engine, flow, RDMUD_ON_GOT_OFFER, now);
}

static int take_events(rdmud_engine_t *engine, rdmud_rc_t *rc, rdmud_time_t now)
{
    static const rdmud_connection_event_t meanings[] = {[RDMUD_RC_OPENED] = RDMUD_ON_OPENED,
                                                        [RDMUD_RC_CLOSED] = RDMUD_ON_DESTROYED,
                                                        [RDMUD_RC_UP] = RDMUD_ON_UP,
                                                        [RDMUD_RC_BROKEN] = RDMUD_ON_FAILED};
    int count = 0;
    for (rdmud_rc_event_t event; rc->has_events && rc->ops->next_event(rc, &event); count++) {
        rdmud_connection_t *connection = event.owner;
        if (RDMUD_RC_DONE == event.kind) {
            rdmud_segment_transfer_done(engine, connection->flow, event.cookie);
        } else {
            connection->qp_lingers &= RDMUD_RC_CLOSED != event.kind;
            (void) rdmud_connection_step(engine, connection, meanings[event.kind], now);
        }
    }
    return count;
}

int rdmud_connections_progress(rdmud_engine_t *engine, rdmud_time_t now)
{
    int count = 0;
    for (int i = 0; i < engine->rail_count; i++) {
        if (NULL != engine->rails[i].rc) {
            count += take_events(engine, engine->rails[i].rc, now);
        }
    }
    rdmud_connection_t *next = NULL;
    for (rdmud_connection_t *connection = engine->connections.head;
         0 != engine->draining_connections && NULL != connection; connection = next) {
        next = connection->next;
        if (is_draining(connection->state) && has_drained(connection)) {
            (void) rdmud_connection_step(engine, connection, RDMUD_ON_DRAINED, now);
        }
    }
    return count;
}

void rdmud_connections_retire_all(rdmud_engine_t *engine, rdmud_time_t now)
{
    for (rdmud_connection_t *connection = engine->connections.head, *next = NULL;
         NULL != connection; connection = next) {
        next = connection->next;
        (void) rdmud_connection_step(engine, connection, RDMUD_ON_RETIRE, now);
    }
}

bool rdmud_connections_are_busy(const rdmud_engine_t *engine)
{
    const rdmud_connection_t *connection = engine->connections.head;
    while (NULL != connection && !is_draining(connection->state) && 0 == connection->transfers) {
        connection = connection->next;
    }
    return NULL != connection;
}
