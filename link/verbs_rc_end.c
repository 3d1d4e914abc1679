/* The life of one end of a connection, and the events that tell of it. */
#include "link/verbs_rc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

_Static_assert(sizeof(rdmud_rc_card_t) == sizeof(rdmud_rc_token_t), "a token is a card");

void rdmud_rc_announce(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    if (!end->has_news) {
        end->has_news = true;
        end->next_with_news = port->with_news;
        port->with_news = end;
        port->rc.has_events = true;
    }
}

static void forget_news(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    for (rdmud_rc_end_t **place = &port->with_news; NULL != *place;
         place = &(*place)->next_with_news) {
        if (end == *place) {
            *place = end->next_with_news;
            break;
        }
    }
    end->has_news = false;
    port->rc.has_events = NULL != port->with_news;
}

bool rdmud_rc_next_event(rdmud_rc_t *rc, rdmud_rc_event_t *event)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_end_t *end = port->with_news;
    if (NULL == end) {
        return false;
    }
    *event = (rdmud_rc_event_t){.owner = end->owner};
    if (end->is_gone) {
        event->kind = RDMUD_RC_CLOSED;
        forget_news(port, end);
        free(end);
        return true;
    }
    if (end->must_report_opened) {
        end->must_report_opened = false;
        event->kind = RDMUD_RC_OPENED;
        memcpy(end->token, &end->own, sizeof(*end->token));
    } else if (end->must_report_up) {
        end->must_report_up = false;
        event->kind = RDMUD_RC_UP;
    } else if (end->transfers_reported != end->transfers_done) {
        event->kind = RDMUD_RC_DONE;
        event->cookie = end->cookies[end->transfers_reported++ % RDMUD_RC_TRANSFERS];
    } else {
        end->must_report_broken = false;
        event->kind = RDMUD_RC_BROKEN;
    }
    if (end->transfers_reported == end->transfers_done && !end->must_report_broken) {
        forget_news(port, end);
    }
    return true;
}

void rdmud_rc_come_up(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    if (RDMUD_END_JOINING == end->state) {
        end->state = RDMUD_END_UP;
        end->room = port->send_depth;
        end->must_report_up = true;
        rdmud_rc_announce(port, end);
        rdmud_rc_return_credits(port, end);
    }
}

/* From here on the end takes no work, and its completions only return buffers. */
static void silence(rdmud_rc_end_t *end)
{
    end->state = RDMUD_END_BROKEN;
    end->room = 0;
}

void rdmud_rc_break(rdmud_rc_port_t *port, rdmud_rc_end_t *end, int error)
{
    if (RDMUD_END_BROKEN != end->state) {
        silence(end);
        end->must_report_broken = true;
        port->rc.link.last_error = end->error = error;
        rdmud_rc_announce(port, end);
    }
}

void rdmud_rc_break_all(rdmud_rc_port_t *port, int error)
{
    for (uint32_t i = 0; i < port->most_ends; i++) {
        if (NULL != port->ends[i]) {
            rdmud_rc_break(port, port->ends[i], error);
        }
    }
}

static bool has_failed(const rdmud_rc_end_t *end)
{
    struct ibv_qp_attr now;
    struct ibv_qp_init_attr unused;
    return 0 != ibv_query_qp(end->qp, &now, IBV_QP_STATE, &unused) || IBV_QPS_ERR == now.qp_state;
}

/* An idle end on an SRQ fails with no completion to show it, and so does every end of a CQ that has
 * failed. The latter is too rare to ask whose CQ it was. */
void rdmud_rc_tend(rdmud_link_t *link)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    rdmud_adapter_t *adapter = port->device.adapter;
    if (0 == port->end_count) {
        return;
    }
    rdmud_adapter_count_events(adapter);
    if (rdmud_count_has_moved(&adapter->shared_faults, &port->shared_faults_seen)) {
        rdmud_rc_break_all(port, EIO);
    }
    if (rdmud_count_has_moved(&adapter->pair_faults, &port->pair_faults_seen)) {
        for (uint32_t i = 0; i < port->most_ends; i++) {
            rdmud_rc_end_t *end = port->ends[i];
            if (NULL != end && !end->is_closing && end != port->task_end && has_failed(end)) {
                rdmud_rc_break(port, end, EIO);
            }
        }
    }
}

static int create_queue_pair(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    struct ibv_qp_init_attr request = {
        .qp_context = &end->is_flushed,
        .qp_type = IBV_QPT_RC,
        .send_cq = port->completions.cq,
        .recv_cq = port->completions.cq,
        .srq = port->srq,
        .cap = {.max_send_wr = rdmud_rc_send_places(port),
                .max_recv_wr = NULL == port->srq ? port->credits : 0,
                .max_send_sge = 1,
                .max_recv_sge = NULL == port->srq ? 1 : 0},
    };
    end->qp = rdmud_queue_pair_create(&port->device, &request, port->wanted_inline,
                                      port->rc.link.address.mtu);
    end->inline_size = request.cap.max_inline_data;
    return NULL == end->qp ? rdmud_verb_error() : port->joiner->prepare(port, end);
}

static int create_buffers(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    size_t cell_size = port->cell_size;
    end->outbox = rdmud_device_pin_buffers(&port->device, port->send_depth * cell_size, 0);
    if (NULL == end->outbox) {
        return rdmud_verb_error();
    }
    if (port->wants_writes) {
        end->ring = rdmud_device_pin_buffers(&port->device, port->credits * cell_size,
                                             IBV_ACCESS_REMOTE_WRITE);
        if (NULL == end->ring) {
            return rdmud_verb_error();
        }
        end->own.ring = (uintptr_t) end->ring->addr;
        end->own.ring_key = end->ring->rkey;
    }
    return NULL == port->srq ? rdmud_rc_pool_create(port, end, &end->pool) : 0;
}

/* Returns 0 or an errno value. Either way, what it made is in `end`. */
static int build_end(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    end->mailbox = (rdmud_rc_mailbox_t *) port->mailboxes->addr + end->own.index;
    *end->mailbox = (rdmud_rc_mailbox_t){0};
    end->own.address = port->rc.link.address;
    end->own.mailbox = (uintptr_t) end->mailbox;
    end->own.mailbox_key = port->mailboxes->rkey;
    end->own.credits = (uint8_t) port->credits;
    end->own.reads = port->reads;
    end->own.has_srq = NULL != port->srq;
    if (getrandom(&end->own.address.qkey, sizeof(end->own.address.qkey), GRND_NONBLOCK) < 0) {
        return errno;
    }
    int error = create_queue_pair(port, end);
    return 0 == error ? create_buffers(port, end) : error;
}

static void destroy_queue_pair(rdmud_rc_end_t *end)
{
    if (NULL != end->qp) {
        ibv_destroy_qp(end->qp);
        end->qp = NULL;
    }
}

static void free_buffers(rdmud_rc_end_t *end)
{
    rdmud_rc_pool_destroy(end->pool);
    rdmud_device_free_buffers(end->outbox);
    rdmud_device_free_buffers(end->ring);
    end->pool = NULL;
    end->outbox = end->ring = NULL;
}

int rdmud_rc_build(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    if (port->end_count == port->most_ends) {
        return ENOSPC;
    }
    while (NULL != port->ends[end->own.index]) {
        end->own.index++;
    }
    int error = build_end(port, end);
    if (0 != error) {
        destroy_queue_pair(end);
        free_buffers(end);
    }
    return error;
}

static int build(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    return 0 == port->end_count ? rdmud_rc_build_first(port, end) : rdmud_rc_build(port, end);
}

/* The end's own receives are posted only now, since a poll could meet their completions. */
static void after_build(rdmud_rc_port_t *port, rdmud_rc_end_t *end, int error)
{
    if (0 == error) {
        port->ends[end->own.index] = end;
        port->end_count++;
        port->has_chores |= NULL != port->joiner->serve;
        end->is_listed = true;
        end->number = end->qp->qp_num;
        error = NULL == end->pool ? 0 : rdmud_rc_pool_post(port, end->pool);
    }
    if (0 != error) {
        rdmud_rc_break(port, end, error);
    } else if (RDMUD_END_OPENING == end->state) {
        end->state = RDMUD_END_OPENED;
        end->must_report_opened = true;
        rdmud_rc_announce(port, end);
    }
}

int rdmud_rc_open(rdmud_rc_t *rc, void *owner, rdmud_route_t *route, rdmud_rc_token_t *token)
{
    static const rdmud_rc_task_t building = {build, after_build, false};
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_end_t *end = calloc(1, sizeof(*end));
    if (NULL == end) {
        return ENOMEM;
    }
    end->owner = owner;
    end->token = token;
    *route = rdmud_rc_route_to(end);
    rdmud_rc_assign(port, end, &building);
    rdmud_rc_advance(port);
    if (RDMUD_END_OPENING == end->state) {
        return EINPROGRESS;
    }
    int error = end->error;
    if (0 != error) {
        rdmud_rc_forget(rc, route);
        return error;
    }
    end->must_report_opened = false;
    forget_news(port, end);
    memcpy(token, &end->own, sizeof(*token));
    return 0;
}

/* What is wrong in the rest of a card makes the device fail the connection. */
static bool is_plausible(const rdmud_rc_port_t *port, const rdmud_rc_card_t *card)
{
    return rdmud_address_affinity(&port->rc.link.address, &card->address, true) > 0
           && card->address.mtu >= RDMUD_MIN_MTU && card->address.mtu <= RDMUD_MAX_MTU
           && 0 != card->credits && 0 != card->reads && card->has_srq <= !port->is_iwarp;
}

int rdmud_rc_connect(rdmud_rc_t *rc, const rdmud_route_t *route, const rdmud_rc_token_t *token,
                     bool leads)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_end_t *end = rdmud_rc_end_of(route);
    memcpy(&end->peer, token, sizeof(end->peer));
    int error = EINVAL;
    if (RDMUD_END_OPENED == end->state && is_plausible(port, &end->peer)) {
        end->state = RDMUD_END_JOINING;
        end->leads = leads;
        end->mtu = RDMUD_MIN(end->own.address.mtu, end->peer.address.mtu);
        end->inline_size = RDMUD_MIN(end->inline_size, end->mtu);
        end->writes = 0 != end->own.ring && 0 != end->peer.ring;
        end->needs_credit = end->writes || !end->peer.has_srq;
        error = port->joiner->join(port, end);
    }
    if (0 == error) {
        rdmud_rc_advance(port);
        error = end->error;
    }
    if (0 != error) {
        silence(end);
        forget_news(port, end);
    }
    return error;
}

/* Closing is three urgent tasks, so no end is built in between. Some devices erase the completions
 * of a queue pair that is destroyed, which would lose buffers of the SRQ; others leave them, to be
 * mistaken for those of its successor. So the CQ is emptied both before and after, once a receive
 * that was under way has been flushed into it. */

static int release(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    free_buffers(end);
    if (end->was_last) {
        rdmud_rc_unshare(port);
    }
    return 0;
}

static void after_release(rdmud_rc_port_t *port, rdmud_rc_end_t *end, int error)
{
    (void) error;
    end->is_gone = true;
    if (end->is_forgotten) {
        free(end);
    } else {
        rdmud_rc_announce(port, end);
    }
}

static int destroy(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    (void) port;
    destroy_queue_pair(end);
    return 0;
}

static void after_destroy(rdmud_rc_port_t *port, rdmud_rc_end_t *end, int error)
{
    static const rdmud_rc_task_t releasing = {release, after_release, true};
    (void) error;
    rdmud_rc_drain(port);
    port->ends[end->own.index] = NULL;
    end->is_listed = false;
    end->was_last = 0 == --port->end_count;
    if (end->was_last) {
        rdmud_rc_drop_backlog(port);
        rdmud_rc_pool_retire(&port->pool);
    }
    rdmud_rc_pool_retire(&end->pool);
    rdmud_rc_assign(port, end, &releasing);
}

static int flush(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    struct ibv_qp_attr failed = {.qp_state = IBV_QPS_ERR};
    if (end->is_listed && 0 == ibv_modify_qp(end->qp, &failed, IBV_QP_STATE) && NULL != port->srq
        && port->end_count > 1) {
        rdmud_adapter_await_flush(port->device.adapter, &end->is_flushed);
    }
    if (NULL != port->joiner->part) {
        port->joiner->part(end);
    }
    return 0;
}

static void after_flush(rdmud_rc_port_t *port, rdmud_rc_end_t *end, int error)
{
    static const rdmud_rc_task_t destroying = {destroy, after_destroy, true};
    if (!end->is_listed) { /* it was closed during a build that then failed */
        after_release(port, end, error);
        return;
    }
    rdmud_rc_drain(port);
    end->number = 0;
    rdmud_rc_assign(port, end, &destroying);
}

static void begin_closing(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    static const rdmud_rc_task_t flushing = {flush, after_flush, true};
    end->is_closing = true;
    end->is_gone = !end->is_listed && end != port->task_end;
    silence(end);
    forget_news(port, end);
    rdmud_rc_assign(port, end, end->is_gone ? NULL : &flushing);
    rdmud_rc_advance(port);
}

static bool free_if_gone(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    bool is_gone = end->is_gone;
    if (is_gone) {
        forget_news(port, end);
        free(end);
    }
    return is_gone;
}

int rdmud_rc_close(rdmud_rc_t *rc, const rdmud_route_t *route)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_end_t *end = rdmud_rc_end_of(route);
    begin_closing(port, end);
    return free_if_gone(port, end) ? 0 : EINPROGRESS;
}

void rdmud_rc_forget(rdmud_rc_t *rc, const rdmud_route_t *route)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_end_t *end = rdmud_rc_end_of(route);
    if (!end->is_closing) {
        begin_closing(port, end);
    }
    while (end->is_listed && end->transfers_started != end->transfers_done) {
        (void) rdmud_rc_await_task(port);
    }
    if (!free_if_gone(port, end)) {
        end->is_forgotten = true;
    }
}
