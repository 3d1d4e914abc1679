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
    if (end->must_report_up) {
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
        port->rc.link.last_error = error;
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
            if (NULL != port->ends[i] && has_failed(port->ends[i])) {
                rdmud_rc_break(port, port->ends[i], EIO);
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

/* Returns 0 or an errno value. Either way, destroy_end undoes it. */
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

/* Some devices erase the completions of a queue pair that is destroyed, which would lose buffers of
 * the SRQ; others leave them, to be mistaken for those of its successor. So the CQ is emptied both
 * before and after, once a receive that was under way has been flushed into it. */
static void destroy_queue_pair(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    struct ibv_qp_attr failed = {.qp_state = IBV_QPS_ERR};
    if (0 == ibv_modify_qp(end->qp, &failed, IBV_QP_STATE) && NULL != port->srq
        && port->end_count > 1) {
        rdmud_adapter_await_flush(port->device.adapter, &end->is_flushed);
    }
    if (NULL != port->joiner->part) {
        port->joiner->part(end);
    }
    rdmud_rc_drain(port);
    ibv_destroy_qp(end->qp);
    end->qp = NULL;
    rdmud_rc_drain(port);
}

static void destroy_end(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    silence(end);
    forget_news(port, end);
    if (NULL != end->qp) {
        destroy_queue_pair(port, end);
    }
    if (NULL != end->pool) {
        rdmud_rc_pool_retire(port, end->pool);
    }
    rdmud_device_free_buffers(end->outbox);
    rdmud_device_free_buffers(end->ring);
    port->ends[end->own.index] = NULL;
    free(end);
    if (0 == --port->end_count) {
        rdmud_rc_unshare(port);
    }
}

int rdmud_rc_open(rdmud_rc_port_t *port, void *owner, rdmud_route_t *route, rdmud_rc_token_t *token)
{
    if (port->end_count == port->most_ends) {
        return ENOSPC;
    }
    rdmud_rc_end_t *end = calloc(1, sizeof(*end));
    if (NULL == end) {
        return ENOMEM;
    }
    while (NULL != port->ends[end->own.index]) {
        end->own.index++;
    }
    port->ends[end->own.index] = end;
    port->end_count++;
    end->owner = owner;
    int error = build_end(port, end);
    if (0 != error) {
        destroy_end(port, end);
        return error;
    }
    *route = (rdmud_route_t){{end->own.index}};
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
    rdmud_rc_end_t *end = rdmud_rc_end_of(port, route);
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
    if (0 != error) {
        silence(end);
        forget_news(port, end);
    }
    return error;
}

void rdmud_rc_close(rdmud_rc_t *rc, const rdmud_route_t *route)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    destroy_end(port, rdmud_rc_end_of(port, route));
}
