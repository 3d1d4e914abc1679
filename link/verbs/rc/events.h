/* Records what has happened to each connection, failures included, until the link's user collects
 * it as events. */
#ifndef RDMUD_VERBS_RC_EVENTS_H
#define RDMUD_VERBS_RC_EVENTS_H

#include "link/verbs/rc/state.h"

/* These two are the operations of the same names in rc.h and link.h. */
bool rdmud_rc_next_event(rdmud_rc_t *rc, rdmud_rc_event_t *event);
void rdmud_rc_tend(rdmud_link_t *link);

/* Puts the endpoint on the port's list of those with events to report, or takes it off. The
 * endpoint's own fields say what the events are. */
void rdmud_rc_queue_events(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);
void rdmud_rc_unqueue_events(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);

/* Marks the endpoint as broken without reporting it. From then on it accepts no work, and its
 * completions only return buffers. */
void rdmud_rc_mark_broken(rdmud_rc_ep_t *ep);

/* Marks the endpoint as broken and reports RDMUD_RC_BROKEN, unless it is broken already. `error` is
 * an errno value. */
void rdmud_rc_break(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error);
void rdmud_rc_break_all(rdmud_rc_port_t *port, int error);

#endif
