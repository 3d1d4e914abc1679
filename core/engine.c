/* The engine's life, and its round of progress. */
#include "core/ack.h"
#include "core/admission.h"
#include "core/connection.h"
#include "core/control.h"
#include "core/receive.h"
#include "core/recovery.h"
#include "core/round.h"
#include "link/datagram.h"

enum {
    REVIEW_TRAFFIC = 32,
    FAREWELLS = 3,          /* copies: a peer that gets none must wait out its finalize timeout */
    PATIENT_FAREWELLS = 12, /* and a patient one waits far longer, and then warns */
};
#define QUIET_POLL_PERIOD (20 * RDMUD_MICROSECOND)

rdmud_engine_t *rdmud_engine_create(const rdmud_engine_config_t *config)
{
    rdmud_engine_t *engine = calloc(1, sizeof(*engine));
    if (NULL == engine) {
        return NULL;
    }
    if (!rdmud_peer_table_init(&engine->peers)) {
        free(engine);
        return NULL;
    }
    engine->config = *config;
    engine->ack_delay = config->min_timeout / 4;
    engine->review_traffic = RDMUD_MIN(REVIEW_TRAFFIC, config->rc_threshold);
    engine->regions.serial = config->key;
    rdmud_pool_init(&engine->pool, config->buffer_budget);
    engine->pool.on_shortage = config->on_shortage;
    return engine;
}

void rdmud_engine_destroy(rdmud_engine_t *engine)
{
    engine->sent.head = NULL;
    engine->finished.head = NULL;
    while (0 != engine->timers.count) {
        rdmud_flow_destroy(engine, rdmud_flow_at(engine, engine->timers.count - 1));
    }
    rdmud_inbox_discard(engine);
    rdmud_timers_destroy(&engine->timers);
    rdmud_peer_table_destroy(&engine->peers);
    rdmud_region_table_destroy(&engine->regions);
    rdmud_pool_empty(&engine->pool);
    free(engine);
}

static rdmud_rail_t *add_rail(rdmud_engine_t *engine, rdmud_link_t *link, uint8_t port)
{
    rdmud_rail_t *rail = &engine->rails[engine->rail_count++];
    *rail = (rdmud_rail_t){.link = link,
                           .send_one = NULL == link->ops->send_one ? rdmud_send_as_batch
                                                                   : link->ops->send_one,
                           .port = port};
    return rail;
}

void rdmud_engine_add_link(rdmud_engine_t *engine, rdmud_link_t *link)
{
    /* A quarter of the link's room is left for acks and for first packets. The budget must hold
     * what is in flight when a packet is lost, or when the user stops taking messages. */
    size_t room = link->receive_room - link->receive_room / 4;
    room = RDMUD_MIN(room, engine->config.buffer_budget / 2 / link->address.mtu);
    room = RDMUD_MIN(room, RDMUD_MAX_WINDOW);
    uint8_t port = 0 == engine->rail_count ? 0 : engine->rails[engine->rail_count - 1].port + 1;
    rdmud_rail_t *rail = add_rail(engine, link, port);
    rail->room = (uint32_t) RDMUD_MAX(room, 1);
    if (NULL != link->rc && 0 != engine->config.rc_max) {
        rail->connected = add_rail(engine, &link->rc->link, port);
        rail->connected->rc = link->rc;
    }
    rdmud_credit_share(engine);
}

const rdmud_rail_t *rdmud_rail_of(const rdmud_engine_t *engine, const rdmud_link_t *link)
{
    for (int i = 0; i < engine->rail_count; i++) {
        if (link == engine->rails[i].link) {
            return &engine->rails[i];
        }
    }
    return NULL;
}

bool rdmud_engine_uses_link(const rdmud_engine_t *engine, const rdmud_link_t *link)
{
    return rdmud_rail_of(engine, link)->is_used;
}

static inline bool is_spare(const rdmud_rail_t *rail)
{
    return !rail->is_used && NULL == rail->rc && RDMUD_FABRIC_UDP == rail->link->address.fabric;
}

bool rdmud_engine_spares_link(const rdmud_engine_t *engine, const rdmud_link_t *link)
{
    return is_spare(rdmud_rail_of(engine, link));
}

/* The latest time for the next poll of a rail. */
static inline rdmud_time_t poll_due(const rdmud_engine_t *engine, const rdmud_rail_t *rail,
                                    bool is_quiet)
{
    bool is_watched = is_quiet && engine->config.watches_spare_links && is_spare(rail);
    return is_watched ? RDMUD_NEVER : rail->polled_at + QUIET_POLL_PERIOD;
}

/* Acts on what has come for the engine itself. Returns the number of the connections' events. */
static inline int do_own_business(rdmud_engine_t *engine, rdmud_time_t now)
{
    if (NULL != engine->control.head) {
        rdmud_control_run(engine, now);
    }
    return NULL != engine->connections.head && rdmud_connections_have_work(engine)
               ? rdmud_connections_progress(engine, now)
               : 0;
}

static RDMUD_OUT_OF_LINE bool receive_lone(rdmud_engine_t *engine, const rdmud_rail_t *rail,
                                           rdmud_arrival_t *arrival, rdmud_time_t now)
{
    return rdmud_lone_receive(engine, rail, arrival, now);
}

/* The last may well be a lone message behind an ack that its sender's helper did not hold back. */
void rdmud_round_receive(rdmud_engine_t *engine, rdmud_rail_t *rail, int count, rdmud_time_t now)
{
    for (int i = 0; i < count; i++) {
        rdmud_arrival_t *arrival = engine->arrivals[i];
        if (!rdmud_lone_receive_ack(engine, arrival, now)
            && !(i + 1 == count && receive_lone(engine, rail, arrival, now))) {
            rdmud_receive(engine, rail, arrival, now);
        }
    }
}

int rdmud_round_poll_rest(rdmud_engine_t *engine, const rdmud_rail_t *polled, bool every_link,
                          rdmud_time_t now)
{
    int total = 0;
    rdmud_time_t due = RDMUD_NEVER;
    const rdmud_rail_t *end = engine->rails + engine->rail_count;
    for (rdmud_rail_t *rail = engine->rails; rail < end; rail++) {
        if (rail == polled) {
            continue;
        }
        bool is_quiet = now - rail->active_at > RDMUD_QUIET_AFTER;
        if (!is_quiet || every_link || now >= poll_due(engine, rail, true)) {
            int count = rdmud_round_poll_link(engine, rail, now);
            if (0 != count) {
                rdmud_round_receive(engine, rail, count, now);
                engine->busy_rail = rail;
                total += count;
            }
        }
        due = RDMUD_MIN(due, poll_due(engine, rail, is_quiet));
    }
    engine->others_due = 0 == total ? due : 0;
    return total + do_own_business(engine, now);
}

int rdmud_engine_poll(rdmud_engine_t *engine, bool every_link, rdmud_time_t now)
{
    return every_link ? rdmud_round_poll_rest(engine, NULL, true, now)
                      : rdmud_round_poll(engine, now);
}

void rdmud_engine_plan_retry(rdmud_engine_t *engine, rdmud_time_t now)
{
    uint64_t packets = engine->counters.sent_packets + engine->counters.acks;
    if (packets != engine->packets_when_stuck || 0 == engine->stuck_since) {
        engine->packets_when_stuck = packets;
        engine->stuck_since = now;
    }
    rdmud_time_t delay = engine->ack_delay + (now - engine->stuck_since) / 4;
    engine->retry_at = now + RDMUD_MIN(delay, engine->config.max_timeout);
}

/* They go first, but take turns at the front, so that none can keep a small link to itself. */
static void retry_stalled(rdmud_engine_t *engine)
{
    rdmud_flow_queue_t *stalled = &engine->stalled;
    rdmud_flow_t *first = stalled->head;
    RDMUD_QUEUE_POP(stalled);
    RDMUD_QUEUE_PUSH(stalled, first);
    if (NULL != engine->ready.head) {
        stalled->tail->next = engine->ready.head;
        stalled->tail = engine->ready.tail;
    }
    engine->ready = *stalled;
    stalled->head = NULL;
}

static void serve_ready(rdmud_engine_t *engine, rdmud_time_t now)
{
    while (NULL != engine->ready.head) {
        rdmud_flow_t *flow = engine->ready.head;
        RDMUD_QUEUE_POP(&engine->ready);
        flow->is_listed = false;
        rdmud_flow_serve(engine, flow, now);
    }
}

static RDMUD_OUT_OF_LINE void serve_all(rdmud_engine_t *engine, rdmud_time_t now)
{
    (void) do_own_business(engine, now);
    if (RDMUD_UNLIKELY(engine->choking)) {
        rdmud_credit_reopen(engine);
    }
    if (RDMUD_UNLIKELY(NULL != engine->stalled.head)) {
        retry_stalled(engine);
    }
    serve_ready(engine, now);
    /* Only now, since a sender knows an invitation by the refusal that came before it. */
    if (RDMUD_UNLIKELY(NULL != engine->admission.line.head)) {
        rdmud_admission_advance(engine, now);
        serve_ready(engine, now);
    }
}

void rdmud_engine_flush(rdmud_engine_t *engine, rdmud_time_t now)
{
    engine->flushes++;
    while (rdmud_timers_next_due(&engine->timers) <= now) {
        rdmud_flow_expire(engine, rdmud_flow_at(engine, 0), now);
    }
    if (rdmud_round_has_chores(engine)) {
        serve_all(engine, now);
    }
}

rdmud_time_t rdmud_engine_deadline(const rdmud_engine_t *engine)
{
    if (RDMUD_LIKELY(!rdmud_round_has_chores(engine))) {
        return rdmud_timers_next_due(&engine->timers);
    }
    if (NULL != engine->ready.head
        || (NULL != engine->connections.head && rdmud_connections_have_events(engine))
        || (engine->choking && engine->unread_bytes <= engine->config.buffer_budget / 4)) {
        return 0;
    }
    rdmud_time_t due = rdmud_timers_next_due(&engine->timers);
    if (NULL != engine->admission.line.head) {
        due = RDMUD_MIN(due, rdmud_admission_due(engine));
    }
    bool must_retry = NULL != engine->stalled.head || NULL != engine->control.head;
    return must_retry ? RDMUD_MIN(due, engine->retry_at) : due;
}

void rdmud_engine_be_patient(rdmud_engine_t *engine)
{
    engine->is_patient = true;
}

void rdmud_engine_begin_close(rdmud_engine_t *engine, rdmud_time_t now)
{
    engine->closing = true;
    rdmud_connections_retire_all(engine, now);
    for (const rdmud_peer_t *peer = rdmud_peer_table_next(&engine->peers, NULL); NULL != peer;
         peer = rdmud_peer_table_next(&engine->peers, peer)) {
        rdmud_flow_t *flow = peer->flow;
        if (NULL != flow && RDMUD_NEVER != flow->ack_at) {
            rdmud_ack_soon(engine, flow);
        }
        if (NULL != flow && RDMUD_NEVER != flow->probe_at) {
            flow->silence = 0;
            flow->backoff = 0;
            rdmud_recovery_arm_probe(engine, flow, now);
        }
    }
}

/* A link takes nothing for a stranger until it has found the way back, and that goes for a farewell
 * too. The wait ends once no link has taken anything for `finalize_timeout`. */
static bool has_stalled_ack(const rdmud_engine_t *engine)
{
    const rdmud_flow_t *flow = engine->stalled.head;
    while (NULL != flow && !flow->must_ack) {
        flow = flow->next;
    }
    return NULL != flow && engine->retry_at - engine->stuck_since < engine->config.finalize_timeout;
}

bool rdmud_engine_drained(const rdmud_engine_t *engine)
{
    return 0 == engine->unfinished_sends && !rdmud_connections_are_busy(engine)
           && !has_stalled_ack(engine);
}

void rdmud_engine_leave(rdmud_engine_t *engine, rdmud_time_t now)
{
    /* A peer that still waited for an ack would have probed in this time. One that has only
     * received may be about to offer a connection, and then wait for the ack of that. */
    rdmud_time_t lately = 8 * engine->config.max_timeout;
    for (int copy = 0; copy < (engine->is_patient ? PATIENT_FAREWELLS : FAREWELLS); copy++) {
        for (const rdmud_peer_t *peer = rdmud_peer_table_next(&engine->peers, NULL); NULL != peer;
             peer = rdmud_peer_table_next(&engine->peers, peer)) {
            if (!rdmud_is_same_job(peer->name, engine->config.name)
                || (0 != peer->data_at && now - peer->data_at <= lately)
                || (NULL != peer->flow && NULL != peer->flow->connection)) {
                if (0 == peer->rail->link->send_room) {
                    (void) rdmud_engine_poll(engine, true, now);
                }
                rdmud_ack_send_farewell(engine, peer);
            }
        }
    }
}

const rdmud_counters_t *rdmud_engine_counters(const rdmud_engine_t *engine)
{
    return &engine->counters;
}
