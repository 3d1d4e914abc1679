/* The lives of the simulated QPs: how they open, connect, break and close. */
#include "tests/sim/rc_parts.h"

#include <errno.h>
#include <string.h>

#include "tests/sim/check.h"
#include "tests/sim/heap.h"

#define TOKEN_MARK UINT32_C(0x70c3a11e)

typedef struct token {
    uint32_t mark;
    uint32_t port;
    uint32_t index;
} token_t;

static sim_qp_t *qp_at(sim_rc_t *rc, const rdmud_route_t *route)
{
    SIM_CHECK((uintptr_t) rc == route->opaque[1] && route->opaque[0] < rc->qp_count,
              "a connection that this link never made");
    return rc->qps[route->opaque[0]];
}

sim_qp_t *sim_qp_follow(sim_rc_t *rc, const rdmud_route_t *route)
{
    sim_qp_t *qp = qp_at(rc, route);
    SIM_CHECK(!qp->is_closing, "a closed connection is used");
    return qp;
}

sim_job_t *sim_job_create(sim_qp_t *qp, size_t length, void (*ring)(sim_alarm_t *))
{
    sim_job_t *job = sim_allocate_dirty(sizeof(*job) + length);
    *job = (sim_job_t){.alarm.ring = ring, .qp = qp};
    return job;
}

void sim_job_ring_after(sim_job_t *job, rdmud_time_t delay)
{
    sim_clock_t *clock = network_of(job->qp->rc)->clock;
    sim_clock_set(clock, &job->alarm, clock->now + delay);
}

void sim_rc_complete(sim_rc_t *rc, sim_job_t *job)
{
    RDMUD_QUEUE_PUSH(&rc->completions, job);
    rc->waiting++;
    rc->link->wake(rc->link);
}

void sim_job_raise_event(sim_alarm_t *alarm)
{
    sim_job_t *job = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    if (job->qp->is_closed || (job->qp->is_dead && RDMUD_RC_BROKEN != job->event)) {
        sim_free(job);
    } else {
        sim_rc_complete(job->qp->rc, job);
    }
}

static void announce(sim_qp_t *qp, rdmud_rc_event_kind_t event)
{
    sim_job_t *job = sim_job_create(qp, 0, sim_job_raise_event);
    job->event = event;
    sim_job_ring_after(job, sim_any_scale(network_of(qp->rc)->random, 0, qp->rc->config.lag));
}

void sim_qp_break(sim_qp_t *qp)
{
    if (qp->is_dead) {
        return;
    }
    qp->is_dead = true;
    qp->rc->breaks += !qp->is_closing;
    announce(qp, RDMUD_RC_BROKEN);
    if (NULL != qp->remote && sim_chance(network_of(qp->rc)->random, 0.5)) {
        sim_qp_break(qp->remote);
    }
}

void sim_rc_break(sim_rc_t *rc)
{
    for (uint32_t i = 0; i < rc->qp_count; i++) {
        sim_qp_break(rc->qps[i]);
    }
}

static int link_route_back(rdmud_link_t *base, const rdmud_arrival_t *arrival, rdmud_name_t sender,
                           rdmud_route_t *route)
{
    (void) base;
    (void) arrival;
    (void) sender;
    (void) route;
    sim_fail(__FILE__, __LINE__, "a stranger came by a connection");
}

static void fill_token(sim_qp_t *qp)
{
    memcpy(qp->token, &(token_t){TOKEN_MARK, qp->rc->link->port.number, qp->index},
           sizeof(token_t));
    qp->is_opening = false;
}

void sim_rc_hasten(sim_rc_t *rc, const rdmud_route_t *route)
{
    fill_token(sim_qp_follow(rc, route));
}

static int rc_open(rdmud_rc_t *base, void *owner, rdmud_route_t *route, rdmud_rc_token_t *token)
{
    sim_rc_t *rc = rc_of(base);
    SIM_CHECK(rc->open_qps < rc->most_qps, "more than %u connections", rc->most_qps);
    bool fails = sim_chance(network_of(rc)->random, rc->config.open_failure);
    bool is_deferred = sim_chance(network_of(rc)->random, rc->config.deferral);
    if (fails && !is_deferred) {
        return ENOMEM;
    }
    sim_qp_t *qp = sim_allocate(sizeof(*qp));
    *qp = (sim_qp_t){
        .rc = rc, .owner = owner, .is_opening = is_deferred, .token = token, .index = rc->qp_count};
    *route = (rdmud_route_t){{rc->qp_count, (uintptr_t) rc}};
    rc->qps = sim_resize(rc->qps, (rc->qp_count + 1) * sizeof(sim_qp_t *));
    rc->qps[rc->qp_count++] = qp;
    rc->open_qps++;
    if (fails) {
        sim_qp_break(qp);
    } else if (is_deferred) {
        announce(qp, RDMUD_RC_OPENED);
    } else {
        fill_token(qp);
    }
    return is_deferred ? EINPROGRESS : 0;
}

static void rise(sim_qp_t *qp)
{
    if (!qp->is_rising) {
        qp->is_rising = true;
        announce(qp, RDMUD_RC_UP);
    }
}

/* NULL if the token names no QP. */
static sim_qp_t *qp_named(const sim_network_t *network, const rdmud_rc_token_t *opaque)
{
    token_t token;
    memcpy(&token, opaque, sizeof(token));
    if (TOKEN_MARK != token.mark || token.port >= network->port_count) {
        return NULL;
    }
    rdmud_rc_t *base = RDMUD_CONTAINER_OF(network->ports[token.port], sim_link_t, port)->base.rc;
    return NULL == base || token.index >= rc_of(base)->qp_count ? NULL
                                                                : rc_of(base)->qps[token.index];
}

static bool can_join(const sim_qp_t *qp, const sim_qp_t *remote, bool leads)
{
    return qp != remote
           && (NULL == remote->remote || (qp == remote->remote && leads != remote->leads));
}

static int rc_connect(rdmud_rc_t *base, const rdmud_route_t *route, const rdmud_rc_token_t *opaque,
                      bool leads)
{
    sim_rc_t *rc = rc_of(base);
    sim_network_t *network = network_of(rc);
    sim_qp_t *qp = sim_qp_follow(rc, route);
    SIM_CHECK(NULL == qp->remote && !qp->is_useless && !qp->is_opening,
              "a QP is connected twice, too late or too early");
    sim_qp_t *remote = qp_named(network, opaque);
    bool is_wrong = NULL != remote && !can_join(qp, remote, leads);
    SIM_CHECK(!is_wrong || network->has_lies, "QPs of two attempts are joined, or both lead");
    if (NULL == remote || is_wrong || sim_chance(network->random, rc->config.connect_failure)) {
        qp->is_useless = true;
        return EINVAL;
    }
    qp->remote = remote;
    qp->leads = leads;
    if (NULL != remote->remote) {
        rise(remote);
    }
    /* Plain verbs need not wait for the other QP; a connection manager does. */
    if (NULL != remote->remote || sim_chance(network->random, 0.5)) {
        rise(qp);
    }
    return 0;
}

static void destroy(sim_qp_t *qp)
{
    if (qp->is_closed) {
        return;
    }
    for (sim_job_t *job; NULL != (job = qp->stale_writes);) {
        qp->stale_writes = job->next;
        sim_job_land_stale_write(&job->alarm);
    }
    qp->is_closed = qp->is_dead = true;
    if (NULL != qp->remote && sim_chance(network_of(qp->rc)->random, 0.5)) {
        sim_qp_break(qp->remote);
    }
}

static void destroy_late(sim_alarm_t *alarm)
{
    sim_job_t *job = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    destroy(job->qp);
    if (job->qp->is_forgotten) {
        sim_free(job);
    } else {
        sim_rc_complete(job->qp->rc, job);
    }
}

static int rc_close(rdmud_rc_t *base, const rdmud_route_t *route)
{
    sim_rc_t *rc = rc_of(base);
    sim_qp_t *qp = sim_qp_follow(rc, route);
    qp->is_closing = true;
    rc->open_qps--;
    if (!sim_chance(network_of(rc)->random, rc->config.deferral)) {
        qp->is_forgotten = true;
        destroy(qp);
        return 0;
    }
    sim_job_t *job = sim_job_create(qp, 0, destroy_late);
    job->event = RDMUD_RC_CLOSED;
    sim_job_ring_after(job, sim_any_scale(network_of(rc)->random, 0, rc->config.lag));
    return EINPROGRESS;
}

static void rc_forget(rdmud_rc_t *base, const rdmud_route_t *route)
{
    sim_qp_t *qp = qp_at(rc_of(base), route);
    SIM_CHECK(!qp->is_forgotten, "a QP that is gone is forgotten");
    if (!qp->is_closing) {
        (void) rc_close(base, route);
    }
    qp->is_forgotten = true;
    if (0 != qp->transfers) {
        destroy(qp);
    }
}

static bool rc_next_event(rdmud_rc_t *base, rdmud_rc_event_t *event)
{
    sim_rc_t *rc = rc_of(base);
    bool is_found = false;
    while (!is_found && NULL != rc->events.head) {
        sim_job_t *job = rc->events.head;
        sim_qp_t *qp = job->qp;
        RDMUD_QUEUE_POP(&rc->events);
        is_found =
            RDMUD_RC_CLOSED == job->event ? !qp->is_forgotten : !qp->is_closing && !qp->is_useless;
        if (is_found && RDMUD_RC_OPENED == job->event) {
            fill_token(qp);
        }
        qp->is_forgotten |= RDMUD_RC_CLOSED == job->event;
        *event = (rdmud_rc_event_t){job->event, qp->owner, job->transfer.cookie};
        qp->is_up |= is_found && RDMUD_RC_UP == job->event;
        qp->is_useless |= RDMUD_RC_BROKEN == job->event;
        qp->transfers -= RDMUD_RC_DONE == job->event;
        sim_free(job);
    }
    base->has_events = NULL != rc->events.head;
    return is_found;
}

static int link_pin(rdmud_link_t *base, void *memory, size_t length, unsigned access,
                    rdmud_pin_t *out)
{
    return sim_link_pin(rc_at(base)->link, memory, length, access, out);
}

static void link_unpin(rdmud_link_t *base, const rdmud_pin_t *pin)
{
    sim_pins_remove(&rc_at(base)->link->pins, pin);
}

void sim_rc_attach(sim_rc_t *rc, sim_link_t *link, const sim_rc_config_t *config, uint32_t most_qps)
{
    static const rdmud_link_ops_t link_ops = {.send = sim_rc_send,
                                              .poll = sim_rc_poll,
                                              .release = sim_rc_release,
                                              .route_back = link_route_back,
                                              .pin = link_pin,
                                              .unpin = link_unpin};
    static const rdmud_rc_ops_t ops = {rc_open,   rc_connect,      rc_close,
                                       rc_forget, sim_rc_transfer, rc_next_event};
    *rc = (sim_rc_t){.base = {.link = link->base,
                              .ops = &ops,
                              .window = config->window,
                              .max_message = RDMUD_MAX(config->max_message, link->config.mtu),
                              .transfer_depth = config->transfer_depth,
                              .max_transfer = config->max_transfer},
                     .link = link,
                     .config = *config,
                     .most_qps = most_qps,
                     .receives = config->srq_depth};
    if (NULL != adapter_of(rc)) {
        rc->base.link.receive_room = config->srq_depth - config->srq_depth / 4;
    }
    rc->base.link.ops = &link_ops;
    link->base.rc = &rc->base;
}

static void free_jobs(sim_job_t *job)
{
    for (sim_job_t *next; NULL != job; job = next) {
        next = job->next;
        sim_free(job);
    }
}

void sim_rc_destroy(sim_rc_t *rc)
{
    SIM_CHECK(0 == rc->open_qps && 0 == rc->on_loan, "QPs or arrivals were never returned");
    free_jobs(rc->completions.head);
    free_jobs(rc->events.head);
    for (uint32_t i = 0; i < rc->qp_count; i++) {
        free_jobs(rc->qps[i]->stale_writes);
        free_jobs(rc->qps[i]->held.head);
        free_jobs(rc->qps[i]->acked.head);
        sim_free(rc->qps[i]);
    }
    sim_free(rc->qps);
}
