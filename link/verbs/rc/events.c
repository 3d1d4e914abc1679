#include "link/verbs/rc/events.h"

#include <stdlib.h>
#include <string.h>

void rdmud_rc_announce(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    if (!end->has_news) {
        end->has_news = true;
        end->next_with_news = port->with_news;
        port->with_news = end;
        port->rc.has_events = true;
    }
}

void rdmud_rc_forget_news(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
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
        rdmud_rc_forget_news(port, end);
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
        rdmud_rc_forget_news(port, end);
    }
    return true;
}

void rdmud_rc_silence(rdmud_rc_end_t *end)
{
    end->state = RDMUD_END_BROKEN;
    end->room = 0;
}

void rdmud_rc_break(rdmud_rc_port_t *port, rdmud_rc_end_t *end, int error)
{
    if (RDMUD_END_BROKEN != end->state) {
        rdmud_rc_silence(end);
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
