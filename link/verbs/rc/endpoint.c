#include "link/verbs/rc/endpoint.h"

#include "link/verbs/rc/events.h"
#include "link/verbs/rc/pool.h"
#include "link/verbs/rc/receive.h"
#include "link/verbs/rc/resources.h"
#include "link/verbs/rc/send.h"
#include "link/verbs/rc/tasks.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(rdmud_rc_ep_address_t) == sizeof(rdmud_rc_token_t),
               "a token holds an endpoint's address");

static void rehash(rdmud_rc_port_t *port)
{
    memset(port->buckets, 0, sizeof(port->buckets));
    for (uint32_t i = 0; i < port->max_eps; i++) {
        rdmud_rc_ep_t *ep = port->eps[i];
        if (NULL != ep && RDMUD_EP_BROKEN != ep->state) {
            rdmud_rc_ep_t **bucket = rdmud_rc_bucket(port, ep->qp_num);
            ep->next_in_bucket = *bucket;
            *bucket = ep;
        }
    }
}

/* The endpoint's receives are posted only once it is in `eps`, because a poll could see their
 * completions at any time afterwards. */
static void after_build(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error)
{
    if (0 == error) {
        port->eps[ep->own.index] = ep;
        port->ep_count++;
        port->has_deferred_work |= NULL != port->cm->progress;
        ep->is_listed = true;
        ep->qp_num = ep->qp->qp_num;
        rehash(port);
        error = NULL == ep->pool ? 0 : rdmud_rc_pool_post(port, ep->pool);
    }
    if (0 != error) {
        rdmud_rc_break(port, ep, error);
    } else if (RDMUD_EP_OPENING == ep->state) {
        ep->state = RDMUD_EP_OPENED;
        ep->must_report_opened = true;
        rdmud_rc_queue_events(port, ep);
    }
}

int rdmud_rc_open(rdmud_rc_t *rc, void *owner, rdmud_route_t *route, rdmud_rc_token_t *token)
{
    static const rdmud_rc_task_t building = {rdmud_rc_build, after_build, false};
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_ep_t *ep = calloc(1, sizeof(*ep));
    if (NULL == ep) {
        return ENOMEM;
    }
    ep->owner = owner;
    ep->token = token;
    *route = rdmud_rc_route_to(ep);
    rdmud_rc_assign(port, ep, &building);
    rdmud_rc_advance(port);
    if (RDMUD_EP_OPENING == ep->state) {
        return EINPROGRESS;
    }
    int error = ep->error;
    if (0 != error) {
        rdmud_rc_forget(rc, route);
        return error;
    }
    ep->must_report_opened = false;
    rdmud_rc_unqueue_events(port, ep);
    memcpy(token, &ep->own, sizeof(*token));
    return 0;
}

/* Checks the fields of the peer's address that we rely on. If any other is wrong, the device fails
 * the connection. */
static bool is_plausible(const rdmud_rc_port_t *port, const rdmud_rc_ep_address_t *ep_address)
{
    return rdmud_address_affinity(&port->rc.link.address, &ep_address->address, true) > 0
           && ep_address->address.mtu >= RDMUD_MIN_MTU && ep_address->address.mtu <= RDMUD_MAX_MTU
           && ep_address->max_message >= ep_address->address.mtu && 0 != ep_address->credits
           && 0 != ep_address->reads
           && ep_address->has_srq <= (!port->is_iwarp && 0 == ep_address->buffers);
}

int rdmud_rc_connect(rdmud_rc_t *rc, const rdmud_route_t *route, const rdmud_rc_token_t *token,
                     bool leads)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_ep_t *ep = rdmud_rc_ep_of(route);
    memcpy(&ep->peer, token, sizeof(ep->peer));
    int error = EINVAL;
    if (RDMUD_EP_OPENED == ep->state && is_plausible(port, &ep->peer)) {
        ep->state = RDMUD_EP_CONNECTING;
        ep->leads = leads;
        ep->max_message = RDMUD_MIN(ep->own.max_message, ep->peer.max_message);
        ep->inline_size = RDMUD_MIN(ep->inline_size, ep->max_message);
        ep->writes = 0 != ep->own.buffers && 0 != ep->peer.buffers;
        ep->needs_credit = !ep->peer.has_srq;
        error = port->cm->start_connect(port, ep);
    }
    if (0 == error) {
        rdmud_rc_advance(port);
        error = ep->error;
    }
    if (0 != error) {
        rdmud_rc_mark_broken(ep);
        rdmud_rc_unqueue_events(port, ep);
    }
    return error;
}

/* Closing takes three tasks: flush the QP, destroy it, and release its buffers. They appear below
 * in reverse order. All are urgent, so no endpoint is built in between.
 *
 * When a QP is destroyed, some devices erase its completions, which would lose buffers of the SRQ.
 * Others leave them, and they could be mistaken for those of the next endpoint with that index or
 * QP number. So the CQ is drained both before and after the QP is destroyed, once any receive that
 * was under way has been flushed. */

static int release(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    rdmud_rc_free_buffers(ep);
    if (ep->was_last) {
        rdmud_rc_destroy_shared(port);
    }
    return 0;
}

static void after_release(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error)
{
    (void) error;
    ep->is_gone = true;
    if (ep->is_forgotten) {
        free(ep);
    } else {
        rdmud_rc_queue_events(port, ep);
    }
}

static int destroy(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    (void) port;
    rdmud_rc_destroy_qp(ep);
    return 0;
}

static void after_destroy(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error)
{
    static const rdmud_rc_task_t releasing = {release, after_release, true};
    (void) error;
    rdmud_rc_drain(port);
    port->eps[ep->own.index] = NULL;
    rehash(port);
    ep->is_listed = false;
    rdmud_rc_free_long(port, ep, ep->held_buffers);
    ep->was_last = 0 == --port->ep_count;
    if (ep->was_last) {
        rdmud_rc_pool_retire(&port->pool);
    }
    rdmud_rc_pool_retire(&ep->pool);
    rdmud_rc_assign(port, ep, &releasing);
}

static int flush(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    struct ibv_qp_attr failed = {.qp_state = IBV_QPS_ERR};
    if (ep->is_listed && 0 == ibv_modify_qp(ep->qp, &failed, IBV_QP_STATE) && NULL != port->srq
        && port->ep_count > 1) {
        rdmud_adapter_await_flush(port->device.adapter, &ep->is_flushed);
    }
    if (NULL != port->cm->disconnect) {
        port->cm->disconnect(ep);
    }
    return 0;
}

static void after_flush(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error)
{
    static const rdmud_rc_task_t destroying = {destroy, after_destroy, true};
    if (!ep->is_listed) { /* it was closed during a build that then failed */
        after_release(port, ep, error);
        return;
    }
    rdmud_rc_drain(port);
    rdmud_rc_assign(port, ep, &destroying);
}

static void begin_closing(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    static const rdmud_rc_task_t flushing = {flush, after_flush, true};
    ep->is_closing = true;
    ep->is_gone = !ep->is_listed && ep != port->task_ep;
    rdmud_rc_mark_broken(ep);
    rdmud_rc_drop_backlog(port, ep);
    rdmud_rc_unqueue_events(port, ep);
    rdmud_rc_assign(port, ep, ep->is_gone ? NULL : &flushing);
    rdmud_rc_advance(port);
}

static bool free_if_gone(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    bool is_gone = ep->is_gone;
    if (is_gone) {
        rdmud_rc_unqueue_events(port, ep);
        free(ep);
    }
    return is_gone;
}

int rdmud_rc_close(rdmud_rc_t *rc, const rdmud_route_t *route)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_ep_t *ep = rdmud_rc_ep_of(route);
    begin_closing(port, ep);
    return free_if_gone(port, ep) ? 0 : EINPROGRESS;
}

void rdmud_rc_forget(rdmud_rc_t *rc, const rdmud_route_t *route)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_ep_t *ep = rdmud_rc_ep_of(route);
    if (!ep->is_closing) {
        begin_closing(port, ep);
    }
    while (ep->is_listed && ep->transfers_started != ep->transfers_done) {
        (void) rdmud_rc_await_task(port);
    }
    if (!free_if_gone(port, ep)) {
        ep->is_forgotten = true;
    }
}
