/* Records what has happened to each connection, failures included, until the link's user collects
 * it as events. */
#ifndef RDMUD_VERBS_RC_EVENTS_H
#define RDMUD_VERBS_RC_EVENTS_H

#include "link/verbs/rc/state.h"

bool rdmud_rc_next_event(rdmud_rc_t *rc, rdmud_rc_event_t *event);
void rdmud_rc_queue_events(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);
void rdmud_rc_break(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error);
void rdmud_rc_break_all(rdmud_rc_port_t *port, int error);
void rdmud_rc_tend(rdmud_link_t *link);

/* Takes the endpoint off the port's list of those with events to report. */
void rdmud_rc_unqueue_events(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);

/* From here on the end takes no work, and its completions only return buffers. */
void rdmud_rc_mark_broken(rdmud_rc_ep_t *ep);

#endif
