#include "link/verbs/rc/endpoint.h"

#include "link/verbs/rc/events.h"
#include "link/verbs/rc/pool.h"
#include "link/verbs/rc/receive.h"
#include "link/verbs/rc/resources.h"
#include "link/verbs/rc/tasks.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(rdmud_rc_card_t) == sizeof(rdmud_rc_token_t), "a token is a card");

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
    static const rdmud_rc_task_t building = {rdmud_rc_build, after_build, false};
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
    rdmud_rc_forget_news(port, end);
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
        rdmud_rc_silence(end);
        rdmud_rc_forget_news(port, end);
    }
    return error;
}

/* Closing is three urgent tasks, so no end is built in between. Some devices erase the completions
 * of a queue pair that is destroyed, which would lose buffers of the SRQ; others leave them, to be
 * mistaken for those of its successor. So the CQ is emptied both before and after, once a receive
 * that was under way has been flushed into it. */

static int release(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    rdmud_rc_free_buffers(end);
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
    rdmud_rc_destroy_qp(end);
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
    rdmud_rc_silence(end);
    rdmud_rc_forget_news(port, end);
    rdmud_rc_assign(port, end, end->is_gone ? NULL : &flushing);
    rdmud_rc_advance(port);
}

static bool free_if_gone(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    bool is_gone = end->is_gone;
    if (is_gone) {
        rdmud_rc_forget_news(port, end);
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
