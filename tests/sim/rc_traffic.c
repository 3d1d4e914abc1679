/* What the simulated QPs carry: datagrams and RDMA, with their stalls and their completions. */
#include "tests/sim/rc_parts.h"

#include <string.h>

#include "link/datagram.h"
#include "tests/sim/check.h"
#include "tests/sim/heap.h"

enum {
    SRQ_WATERMARK = 16 /* as in link/verbs/rc/pool.c */
};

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
        sim_job_ring_after(sim_job_create(qp, 0, end_stall),
                           qp->stalled_until - network->clock->now);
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
        sim_qp_break(qp);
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
            sim_job_raise_event(&job->alarm);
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
        sim_qp_break(qp);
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
        sim_qp_break(job->qp);
    }
    if (!gets_through(job->qp)) {
        job->qp->rc->lost_datagrams++;
        repost_receive(job->qp->remote->rc);
        sim_free(job);
        return;
    }
    if (NULL != adapter_of(job->qp->rc)) {
        sim_job_t *ack = sim_job_create(job->qp, 0, NULL);
        ack->reads_before = job->reads_before;
        acknowledge(ack);
    }
    sim_rc_complete(job->qp->remote->rc, job);
}

int sim_rc_send(rdmud_link_t *base, const rdmud_route_t *route, const rdmud_datagram_t *datagrams,
                int count)
{
    sim_rc_t *rc = rc_at(base);
    sim_qp_t *qp = sim_qp_follow(rc, route);
    SIM_CHECK(NULL != qp->remote, "traffic before the QP is connected");
    const sim_rc_t *remote = network_of(rc)->has_lies ? rc : qp->remote->rc;
    sim_link_check_batch(RDMUD_MIN(rc->base.max_message, remote->base.max_message), datagrams,
                         count);
    rc->link->offers++;
    int taken = 0;
    for (; taken < count && qp->datagrams < rc->config.window; taken++, qp->datagrams++) {
        uint32_t length = datagrams[taken].length;
        sim_job_t *job = sim_job_create(qp, length, land_datagram);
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
            sim_job_t *job = sim_job_create(qp->remote, length, NULL);
            job->arrival = (rdmud_arrival_t){
                &to->base.link, memcpy(job->data, data, length), length, length, 9, false,
                qp->owner};
            job->receiver = qp;
            qp->remote->datagrams++;
            sim_rc_complete(to, job);
            return true;
        }
    }
    return false;
}

int sim_rc_poll(rdmud_link_t *base, rdmud_arrival_t **arrivals)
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

void sim_rc_release(rdmud_link_t *base, rdmud_arrival_t *arrival)
{
    SIM_CHECK(base == arrival->link, "an arrival of another link");
    rc_at(base)->on_loan--;
    repost_receive(rc_at(base));
    sim_scrap(RDMUD_CONTAINER_OF(arrival, sim_job_t, arrival), sizeof(sim_job_t) + arrival->length);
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

void sim_job_land_stale_write(sim_alarm_t *alarm)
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
        job->alarm.ring = sim_job_land_stale_write;
        sim_job_ring_after(job, sim_between(random, 0, 4 * job->qp->rc->config.lag));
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
    sim_job_raise_event(&job->alarm);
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
        sim_qp_break(qp);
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
        job->alarm.ring = sim_job_raise_event;
    }
    sim_job_ring_after(job, network->conditions.delay);
}

bool sim_rc_transfer(rdmud_rc_t *base, const rdmud_route_t *route, const rdmud_transfer_t *transfer)
{
    sim_rc_t *rc = rc_of(base);
    sim_qp_t *qp = sim_qp_follow(rc, route);
    SIM_CHECK(0 != transfer->length && transfer->length <= base->max_transfer,
              "a transfer of %u bytes", transfer->length);
    SIM_CHECK(qp->transfers < base->transfer_depth, "too many transfers");
    check_local_memory(qp, transfer);
    rc->link->offers++;
    if (qp->is_dead && sim_chance(network_of(rc)->random, 0.5)) {
        return false;
    }
    size_t written = transfer->is_write ? transfer->length : 0;
    sim_job_t *job = sim_job_create(qp, written, land_transfer);
    memcpy(job->data, transfer->local, written);
    job->transfer = *transfer;
    job->event = RDMUD_RC_DONE;
    qp->transfers++;
    rc->transfers[transfer->is_aside]++;
    dispatch(job, transfer->length);
    return true;
}
