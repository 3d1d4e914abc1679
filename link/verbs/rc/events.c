#include "link/verbs/rc/events.h"

#include <stdlib.h>
#include <string.h>

void rdmud_rc_queue_events(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    if (!ep->has_events) {
        ep->has_events = true;
        ep->next_with_events = port->with_events;
        port->with_events = ep;
        port->rc.has_events = true;
    }
}

void rdmud_rc_unqueue_events(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    for (rdmud_rc_ep_t **place = &port->with_events; NULL != *place;
         place = &(*place)->next_with_events) {
        if (ep == *place) {
            *place = ep->next_with_events;
            break;
        }
    }
    ep->has_events = false;
    port->rc.has_events = NULL != port->with_events;
}

bool rdmud_rc_next_event(rdmud_rc_t *rc, rdmud_rc_event_t *event)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_ep_t *ep = port->with_events;
    if (NULL == ep) {
        return false;
    }
    *event = (rdmud_rc_event_t){.owner = ep->owner};
    if (ep->is_gone) {
        event->kind = RDMUD_RC_CLOSED;
        rdmud_rc_unqueue_events(port, ep);
        free(ep);
        return true;
    }
    if (ep->must_report_opened) {
        ep->must_report_opened = false;
        event->kind = RDMUD_RC_OPENED;
        memcpy(ep->token, &ep->own, sizeof(*ep->token));
    } else if (ep->must_report_up) {
        ep->must_report_up = false;
        event->kind = RDMUD_RC_UP;
    } else if (ep->transfers_reported != ep->transfers_done) {
        event->kind = RDMUD_RC_DONE;
        event->cookie = ep->cookies[ep->transfers_reported++ % RDMUD_RC_TRANSFERS];
    } else {
        ep->must_report_broken = false;
        event->kind = RDMUD_RC_BROKEN;
    }
    if (ep->transfers_reported == ep->transfers_done && !ep->must_report_broken) {
        rdmud_rc_unqueue_events(port, ep);
    }
    return true;
}

void rdmud_rc_mark_broken(rdmud_rc_ep_t *ep)
{
    ep->state = RDMUD_EP_BROKEN;
    ep->fast_limit = ep->sent;
    ep->qp_num = RDMUD_RC_NO_QP;
}

void rdmud_rc_break(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error)
{
    if (RDMUD_EP_BROKEN != ep->state) {
        rdmud_rc_mark_broken(ep);
        ep->must_report_broken = true;
        port->rc.link.last_error = ep->error = error;
        rdmud_rc_queue_events(port, ep);
    }
}

void rdmud_rc_break_all(rdmud_rc_port_t *port, int error)
{
    for (uint32_t i = 0; i < port->max_eps; i++) {
        if (NULL != port->eps[i]) {
            rdmud_rc_break(port, port->eps[i], error);
        }
    }
}

static bool has_failed(const rdmud_rc_ep_t *ep)
{
    struct ibv_qp_attr now;
    struct ibv_qp_init_attr unused;
    return 0 != ibv_query_qp(ep->qp, &now, IBV_QP_STATE, &unused) || IBV_QPS_ERR == now.qp_state;
}

/* Looks for failures that only asynchronous events reveal. An idle QP on an SRQ fails without a
 * completion, and so does every QP on a CQ that has failed. A CQ fails so rarely that we break all
 * connections without asking whose CQ it was. */
void rdmud_rc_tend(rdmud_link_t *link)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    rdmud_adapter_t *adapter = port->device.adapter;
    if (0 == port->ep_count) {
        return;
    }
    rdmud_adapter_count_events(adapter);
    if (rdmud_count_has_moved(&adapter->shared_faults, &port->shared_faults_seen)) {
        rdmud_rc_break_all(port, EIO);
    }
    if (rdmud_count_has_moved(&adapter->qp_faults, &port->qp_faults_seen)) {
        for (uint32_t i = 0; i < port->max_eps; i++) {
            rdmud_rc_ep_t *ep = port->eps[i];
            if (NULL != ep && !ep->is_closing && ep != port->task_ep && has_failed(ep)) {
                rdmud_rc_break(port, ep, EIO);
            }
        }
    }
}
