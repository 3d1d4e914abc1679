/* Polls the CQ that all the connections of a port share, and lends the received buffers to the
 * caller. */
#ifndef RDMUD_VERBS_RC_RECEIVE_H
#define RDMUD_VERBS_RC_RECEIVE_H

#include "link/verbs/rc/state.h"

/* These two are the operations of the same names in link.h. */
int rdmud_rc_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals);
void rdmud_rc_release(rdmud_link_t *link, rdmud_arrival_t *arrival);

/* Empties the CQ, and keeps its arrivals in the backlog for the next poll. */
void rdmud_rc_drain(rdmud_rc_port_t *port);

/* Discards the endpoint's arrivals in the backlog, and gives their buffers back. */
void rdmud_rc_drop_backlog(rdmud_rc_port_t *port, const rdmud_rc_ep_t *ep);

#endif
