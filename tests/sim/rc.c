#include "tests/sim/rc.h"

#include <errno.h>
#include <string.h>

#include "link/datagram.h"
#include "tests/sim/check.h"
#include "tests/sim/heap.h"

#define TOKEN_MARK UINT32_C(0x70c3a11e)

enum {
    SRQ_WATERMARK = 16 /* as in link/verbs/rc/pool.c */
};

struct sim_qp {
    sim_rc_t *rc;
    uint32_t index;
    void *owner;
    sim_qp_t *remote; /* once connected */
    bool leads;
    bool is_rising; /* RDMUD_RC_UP is on its way, or has been taken */
    bool is_up;
    bool is_dead;    /* it carries nothing more */
    bool is_useless; /* its user knows that only `close` may follow */
    bool is_opening;
    bool is_closing;   /* its user has closed it, but it works on */
    bool is_closed;    /* it is gone */
    bool is_forgotten; /* no event names it again */
    rdmud_rc_token_t *token;
    uint32_t datagrams; /* taken, and not yet polled at the other QP or, on an adapter, completed */
    uint32_t transfers;
    rdmud_time_t last_due;
    rdmud_time_t stalled_until;
    RDMUD_QUEUE(struct sim_job) held; /* what it sent and a stall keeps back */
    struct sim_job *stale_writes;     /* that land here at the last moment, as it closes */

    /* The rest is used only on an adapter. */
    sim_fifo_t requests;
    sim_fifo_t responses; /* to the other QP's reads */
    uint64_t reads_started;
    uint64_t reads_finished;
    RDMUD_QUEUE(struct sim_job) acked; /* requests that complete only after an earlier read */
};

typedef struct token {
    uint32_t mark;
    uint32_t port;
    uint32_t index;
} token_t;

/* A datagram, a transfer or an event, from its start until its user has it. */
typedef struct sim_job {
    sim_alarm_t alarm;
    struct sim_job *next;
    sim_qp_t *qp;
    rdmud_arrival_t arrival;  /* of a datagram; else `link` is NULL */
    const sim_qp_t *receiver; /* of a datagram */
    sim_gather_t gather;      /* of a datagram */
    rdmud_rc_event_kind_t event;
    rdmud_transfer_t transfer;
    uint32_t moved;        /* bytes of it */
    uint64_t reads_before; /* that its QP started */
    bool is_released;      /* from a stall, just now */
    _Alignas(uint64_t) uint8_t data[];
} sim_job_t;

static sim_rc_t *rc_of(rdmud_rc_t *base)
{
    return RDMUD_CONTAINER_OF(base, sim_rc_t, base);
}

static sim_rc_t *rc_at(rdmud_link_t *link)
{
    return rc_of(RDMUD_CONTAINER_OF(link, rdmud_rc_t, link));
}

static sim_network_t *network_of(const sim_rc_t *rc)
{
    return rc->link->port.network;
}

/* NULL unless the port's timing is an adapter's. */
static sim_adapter_t *adapter_of(const sim_rc_t *rc)
{
    return rc->link->config.adapter;
}

static sim_qp_t *qp_at(sim_rc_t *rc, const rdmud_route_t *route)
{
    SIM_CHECK((uintptr_t) rc == route->opaque[1] && route->opaque[0] < rc->qp_count,
              "a connection that this link never made");
    return rc->qps[route->opaque[0]];
}

static sim_qp_t *follow_route(sim_rc_t *rc, const rdmud_route_t *route)
{
    sim_qp_t *qp = qp_at(rc, route);
    SIM_CHECK(!qp->is_closing, "a closed connection is used");
    return qp;
}

static sim_job_t *create_job(sim_qp_t *qp, size_t length, void (*ring)(sim_alarm_t *))
{
    sim_job_t *job = sim_allocate_dirty(sizeof(*job) + length);
    *job = (sim_job_t){.alarm.ring = ring, .qp = qp};
    return job;
}

static void ring_after(sim_job_t *job, rdmud_time_t delay)
{
    sim_clock_t *clock = network_of(job->qp->rc)->clock;
    sim_clock_set(clock, &job->alarm, clock->now + delay);
}

static void complete(sim_rc_t *rc, sim_job_t *job)
{
    RDMUD_QUEUE_PUSH(&rc->completions, job);
    rc->waiting++;
    rc->link->wake(rc->link);
}

static void raise_event(sim_alarm_t *alarm)
{
    sim_job_t *job = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    if (job->qp->is_closed || (job->qp->is_dead && RDMUD_RC_BROKEN != job->event)) {
        sim_free(job);
    } else {
        complete(job->qp->rc, job);
    }
}

static void announce(sim_qp_t *qp, rdmud_rc_event_kind_t event)
{
    sim_job_t *job = create_job(qp, 0, raise_event);
    job->event = event;
    ring_after(job, sim_any_scale(network_of(qp->rc)->random, 0, qp->rc->config.lag));
}

static void break_qp(sim_qp_t *qp)
{
    if (qp->is_dead) {
        return;
    }
    qp->is_dead = true;
    qp->rc->breaks += !qp->is_closing;
    announce(qp, RDMUD_RC_BROKEN);
    if (NULL != qp->remote && sim_chance(network_of(qp->rc)->random, 0.5)) {
        break_qp(qp->remote);
    }
}

void sim_rc_break(sim_rc_t *rc)
{
    for (uint32_t i = 0; i < rc->qp_count; i++) {
        break_qp(rc->qps[i]);
    }
}

static void stall_qp(sim_qp_t *qp, rdmud_time_t duration)
{
    qp->stalled_until = RDMUD_MAX(qp->stalled_until, network_of(qp->rc)->clock->now + duration);
}

void sim_rc_stall(sim_rc_t *rc, rdmud_time_t duration)
{
    for (uint32_t i = 0; i < rc->qp_count; i++) {
        if (NULL != rc->qps[i]->remote) {
            stall_qp(rc->qps[i], duration);
            stall_qp(rc->qps[i]->remote, duration);
        }
    }
}

static void end_stall(sim_alarm_t *alarm)
{
    sim_job_t *timer = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    sim_qp_t *qp = timer->qp;
    sim_clock_t *clock = network_of(qp->rc)->clock;
    if (clock->now < qp->stalled_until) {
        sim_clock_set(clock, alarm, qp->stalled_until);
        return;
    }
    sim_free(timer);
    for (sim_job_t *job; NULL != (job = qp->held.head);) {
        RDMUD_QUEUE_POP(&qp->held);
        job->is_released = true;
        job->alarm.ring(&job->alarm);
    }
}

/* Whether a stall takes over a job that was about to land. Its alarm rings again afterwards. */
static bool is_held_up(sim_job_t *job)
{
    sim_qp_t *qp = job->qp;
    const sim_rc_config_t *config = &qp->rc->config;
    sim_network_t *network = network_of(qp->rc);
    if (job->is_released) {
        job->is_released = false;
        return false;
    }
    if (NULL == qp->held.head) {
        if (sim_chance(network->random, config->stalling)) {
            rdmud_time_t duration = sim_any_scale(network->random, 0, config->longest_stall);
            stall_qp(qp, duration);
            stall_qp(sim_chance(network->random, 0.5) ? qp : qp->remote, duration);
        }
        if (network->clock->now >= qp->stalled_until) {
            return false;
        }
        qp->rc->stalls++;
        ring_after(create_job(qp, 0, end_stall), qp->stalled_until - network->clock->now);
    }
    RDMUD_QUEUE_PUSH(&qp->held, job);
    return true;
}

/* Whether something that this QP sent gets through now. If not, the QP breaks. */
static bool gets_through(sim_qp_t *qp)
{
    sim_rc_t *rc = qp->rc;
    if (qp->remote->is_dead || rc->link->port.mute || qp->remote->rc->link->port.deaf
        || sim_chance(network_of(rc)->random, rc->config.breakage)) {
        break_qp(qp);
    }
    return !qp->is_dead;
}

/* A completion wakes a sender that may have been waiting for room. */
static void retire_datagram(sim_qp_t *qp)
{
    if (qp->datagrams-- == qp->rc->config.window) {
        qp->rc->link->wake(qp->rc->link);
    }
}

/* A QP's requests complete in the order in which they were posted. */
static void complete_acked(sim_qp_t *qp)
{
    for (sim_job_t *job;
         NULL != (job = qp->acked.head) && job->reads_before <= qp->reads_finished;) {
        RDMUD_QUEUE_POP(&qp->acked);
        if (RDMUD_RC_DONE == job->event) {
            raise_event(&job->alarm);
        } else {
            retire_datagram(qp);
            sim_free(job);
        }
    }
}

static void land_ack(sim_alarm_t *alarm)
{
    sim_job_t *job = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    RDMUD_QUEUE_PUSH(&job->qp->acked, job);
    complete_acked(job->qp);
}

/* The receiving adapter answers a send or a write. */
static void acknowledge(sim_job_t *job)
{
    sim_adapter_t *remote = adapter_of(job->qp->remote->rc);
    job->alarm.ring = land_ack;
    sim_adapter_post(remote, &remote->acks,
                     (sim_request_t){adapter_of(job->qp->rc), 0, SIM_AETH, NULL, &job->alarm});
}

static void land_transfer(sim_alarm_t *alarm);

static void answer_read(sim_alarm_t *alarm)
{
    sim_job_t *job = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    sim_qp_t *remote = job->qp->remote;
    alarm->ring = land_transfer;
    sim_adapter_post(
        adapter_of(remote->rc), &remote->responses,
        (sim_request_t){adapter_of(job->qp->rc), job->transfer.length, 2 * SIM_AETH, NULL, alarm});
}

static void post_to_adapter(sim_job_t *job, uint32_t length)
{
    sim_qp_t *qp = job->qp;
    sim_request_t request = {adapter_of(qp->remote->rc), length, SIM_RETH, NULL, &job->alarm};
    job->reads_before = qp->reads_started;
    if (NULL != job->arrival.link) {
        request.header = 0;
        request.receives = &qp->remote->rc->receives;
    } else if (!job->transfer.is_write) {
        request.length = 0;
        job->alarm.ring = answer_read;
        qp->reads_started++;
    }
    sim_adapter_post(adapter_of(qp->rc), &qp->requests, request);
}

static void dispatch(sim_job_t *job, uint32_t length)
{
    sim_qp_t *qp = job->qp;
    sim_link_t *link = qp->rc->link;
    const sim_network_t *network = link->port.network;
    SIM_CHECK(qp->is_up && (qp->remote->is_up || network->has_lies),
              "traffic before both QPs are up");
    if (!qp->remote->is_up) {
        break_qp(qp);
    }
    SIM_CHECK(!qp->is_useless, "traffic on a QP that is known to be broken");
    if (NULL != adapter_of(qp->rc)) {
        post_to_adapter(job, length);
        return;
    }
    qp->last_due = RDMUD_MAX(qp->last_due, network->clock->now + network->conditions.delay)
                   + sim_wire_time(length, link->config.gigabits);
    sim_clock_set(network->clock, &job->alarm, qp->last_due);
}

static void repost_receive(sim_rc_t *rc)
{
    if (NULL != adapter_of(rc)
        && (++rc->idle_receives >= SRQ_WATERMARK || rc->idle_receives > rc->receives)) {
        rc->receives += rc->idle_receives;
        rc->idle_receives = 0;
    }
}

static void land_datagram(sim_alarm_t *alarm)
{
    sim_job_t *job = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    if (is_held_up(job)) {
        return;
    }
    if (!job->qp->is_dead && !sim_gather_finish(&job->gather, job->data)) {
        break_qp(job->qp);
    }
    if (!gets_through(job->qp)) {
        job->qp->rc->lost_datagrams++;
        repost_receive(job->qp->remote->rc);
        sim_free(job);
        return;
    }
    if (NULL != adapter_of(job->qp->rc)) {
        sim_job_t *ack = create_job(job->qp, 0, NULL);
        ack->reads_before = job->reads_before;
        acknowledge(ack);
    }
    complete(job->qp->remote->rc, job);
}

static int link_send(rdmud_link_t *base, const rdmud_route_t *route,
                     const rdmud_datagram_t *datagrams, int count)
{
    sim_rc_t *rc = rc_at(base);
    sim_qp_t *qp = follow_route(rc, route);
    SIM_CHECK(NULL != qp->remote, "traffic before the QP is connected");
    const sim_rc_t *remote = network_of(rc)->has_lies ? rc : qp->remote->rc;
    sim_link_check_batch(RDMUD_MIN(rc->base.max_message, remote->base.max_message), datagrams,
                         count);
    rc->link->offers++;
    int taken = 0;
    for (; taken < count && qp->datagrams < rc->config.window; taken++, qp->datagrams++) {
        uint32_t length = datagrams[taken].length;
        sim_job_t *job = create_job(qp, length, land_datagram);
        job->gather = sim_gather_begin(&rc->link->pins, &datagrams[taken]);
        rc->link->gathers += datagrams[taken].is_pinned;
        rdmud_datagram_flatten(&datagrams[taken], job->data);
        job->arrival = (rdmud_arrival_t){
            &qp->remote->rc->base.link, job->data, length, length, 9, false, qp->remote->owner};
        job->receiver = qp->remote;
        dispatch(job, length);
    }
    rc->link->refusals += taken != count;
    return taken;
}

bool sim_rc_inject(sim_rc_t *to, const void *data, uint32_t length)
{
    for (uint32_t i = 0; i < to->qp_count; i++) {
        const sim_qp_t *qp = to->qps[i];
        if (qp->is_up && !qp->is_dead && !qp->is_closing) {
            sim_job_t *job = create_job(qp->remote, length, NULL);
            job->arrival = (rdmud_arrival_t){
                &to->base.link, memcpy(job->data, data, length), length, length, 9, false,
                qp->owner};
            job->receiver = qp;
            qp->remote->datagrams++;
            complete(to, job);
            return true;
        }
    }
    return false;
}

static int link_poll(rdmud_link_t *base, rdmud_arrival_t **arrivals)
{
    sim_rc_t *rc = rc_at(base);
    rc->polled_at = network_of(rc)->clock->now;
    int count = 0;
    for (; count < RDMUD_MAX_POLL && 0 != rc->waiting; rc->waiting--) {
        sim_job_t *job = rc->completions.head;
        RDMUD_QUEUE_POP(&rc->completions);
        if (NULL != job->arrival.link && NULL == adapter_of(rc)) {
            retire_datagram(job->qp);
        }
        if (NULL != job->arrival.link && job->receiver->is_closing) {
            job->qp->rc->lost_datagrams++;
            repost_receive(rc);
            sim_free(job);
        } else if (NULL != job->arrival.link) {
            rc->on_loan++;
            arrivals[count++] = &job->arrival;
        } else {
            RDMUD_QUEUE_PUSH(&rc->events, job);
            rc->base.has_events = true;
        }
    }
    return count;
}

static void link_release(rdmud_link_t *base, rdmud_arrival_t *arrival)
{
    SIM_CHECK(base == arrival->link, "an arrival of another link");
    rc_at(base)->on_loan--;
    repost_receive(rc_at(base));
    sim_scrap(RDMUD_CONTAINER_OF(arrival, sim_job_t, arrival), sizeof(sim_job_t) + arrival->length);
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
    fill_token(follow_route(rc, route));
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
        break_qp(qp);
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
    sim_qp_t *qp = follow_route(rc, route);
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

static void land_stale_write(sim_alarm_t *alarm);

static void destroy(sim_qp_t *qp)
{
    if (qp->is_closed) {
        return;
    }
    for (sim_job_t *job; NULL != (job = qp->stale_writes);) {
        qp->stale_writes = job->next;
        land_stale_write(&job->alarm);
    }
    qp->is_closed = qp->is_dead = true;
    if (NULL != qp->remote && sim_chance(network_of(qp->rc)->random, 0.5)) {
        break_qp(qp->remote);
    }
}

static void destroy_late(sim_alarm_t *alarm)
{
    sim_job_t *job = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    destroy(job->qp);
    if (job->qp->is_forgotten) {
        sim_free(job);
    } else {
        complete(job->qp->rc, job);
    }
}

static int rc_close(rdmud_rc_t *base, const rdmud_route_t *route)
{
    sim_rc_t *rc = rc_of(base);
    sim_qp_t *qp = follow_route(rc, route);
    qp->is_closing = true;
    rc->open_qps--;
    if (!sim_chance(network_of(rc)->random, rc->config.deferral)) {
        qp->is_forgotten = true;
        destroy(qp);
        return 0;
    }
    sim_job_t *job = create_job(qp, 0, destroy_late);
    job->event = RDMUD_RC_CLOSED;
    ring_after(job, sim_any_scale(network_of(rc)->random, 0, rc->config.lag));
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

static void check_local_memory(const sim_qp_t *qp, const rdmud_transfer_t *transfer)
{
    SIM_CHECK(sim_pins_cover(&qp->rc->link->pins, transfer->local_key, (uintptr_t) transfer->local,
                             transfer->length, transfer->is_write ? 0 : RDMUD_ACCESS_LOCAL_WRITE),
              "a transfer's own memory is not pinned for it");
}

static bool may_reach(const sim_qp_t *qp, const rdmud_transfer_t *transfer)
{
    return sim_pins_cover(
        &qp->remote->rc->link->pins, ~transfer->remote_key, transfer->remote, transfer->length,
        transfer->is_write ? RDMUD_ACCESS_REMOTE_WRITE : RDMUD_ACCESS_REMOTE_READ);
}

static void move_bytes(sim_job_t *job, uint32_t length)
{
    uint8_t *remote = (uint8_t *) (uintptr_t) job->transfer.remote + job->moved;
    if (job->transfer.is_write) {
        memcpy(remote, job->data + job->moved, length);
    } else {
        memcpy((uint8_t *) job->transfer.local + job->moved, remote, length);
    }
    job->moved += length;
}

static void land_stale_write(sim_alarm_t *alarm)
{
    sim_job_t *job = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    if (job->transfer.is_write && !job->qp->remote->is_closed
        && may_reach(job->qp, &job->transfer)) {
        move_bytes(job, job->transfer.length - job->moved);
    }
    sim_free(job);
}

static void make_stale(sim_job_t *job)
{
    sim_qp_t *remote = job->qp->remote;
    sim_random_t *random = network_of(job->qp->rc)->random;
    if (!remote->is_closed && sim_chance(random, 0.7)) {
        job->next = remote->stale_writes;
        remote->stale_writes = job;
    } else {
        job->alarm.ring = land_stale_write;
        ring_after(job, sim_between(random, 0, 4 * job->qp->rc->config.lag));
    }
}

/* The adapter has timed the whole transfer, so it lands in one part. */
static void land_on_adapter(sim_job_t *job)
{
    sim_qp_t *qp = job->qp;
    move_bytes(job, job->transfer.length);
    if (job->transfer.is_write) {
        acknowledge(job);
        return;
    }
    raise_event(&job->alarm);
    qp->reads_finished++;
    complete_acked(qp);
}

static void land_transfer(sim_alarm_t *alarm)
{
    sim_job_t *job = RDMUD_CONTAINER_OF(alarm, sim_job_t, alarm);
    sim_qp_t *qp = job->qp;
    sim_network_t *network = network_of(qp->rc);
    if (is_held_up(job)) {
        return;
    }
    if (!qp->is_closed) {
        check_local_memory(qp, &job->transfer);
    }
    if (!may_reach(qp, &job->transfer)) {
        break_qp(qp);
    }
    if (!gets_through(qp)) {
        qp->rc->cut_transfers++;
        make_stale(job);
        return;
    }
    if (NULL != adapter_of(qp->rc)) {
        land_on_adapter(job);
        return;
    }
    uint32_t left = job->transfer.length - job->moved;
    move_bytes(job, 0 == job->moved ? (uint32_t) sim_between(network->random, 1, left) : left);
    if (job->moved == job->transfer.length) {
        job->alarm.ring = raise_event;
    }
    ring_after(job, network->conditions.delay);
}

static bool rc_transfer(rdmud_rc_t *base, const rdmud_route_t *route,
                        const rdmud_transfer_t *transfer)
{
    sim_rc_t *rc = rc_of(base);
    sim_qp_t *qp = follow_route(rc, route);
    SIM_CHECK(0 != transfer->length && transfer->length <= base->max_transfer,
              "a transfer of %u bytes", transfer->length);
    SIM_CHECK(qp->transfers < base->transfer_depth, "too many transfers");
    check_local_memory(qp, transfer);
    rc->link->offers++;
    if (qp->is_dead && sim_chance(network_of(rc)->random, 0.5)) {
        return false;
    }
    size_t written = transfer->is_write ? transfer->length : 0;
    sim_job_t *job = create_job(qp, written, land_transfer);
    memcpy(job->data, transfer->local, written);
    job->transfer = *transfer;
    job->event = RDMUD_RC_DONE;
    qp->transfers++;
    rc->transfers[transfer->is_aside]++;
    dispatch(job, transfer->length);
    return true;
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
    static const rdmud_link_ops_t link_ops = {.send = link_send,
                                              .poll = link_poll,
                                              .release = link_release,
                                              .route_back = link_route_back,
                                              .pin = link_pin,
                                              .unpin = link_unpin};
    static const rdmud_rc_ops_t ops = {rc_open,   rc_connect,  rc_close,
                                       rc_forget, rc_transfer, rc_next_event};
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
