/* Polls the CQ that all the connections of a port share, and lends the received buffers to the
 * caller. */
#ifndef RDMUD_VERBS_RC_RECEIVE_H
#define RDMUD_VERBS_RC_RECEIVE_H

#include "link/verbs/rc/state.h"

int rdmud_rc_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals);
void rdmud_rc_release(rdmud_link_t *link, rdmud_arrival_t *arrival);

/* Empties the CQ, keeping its arrivals for the next poll. */
void rdmud_rc_drain(rdmud_rc_port_t *port);
void rdmud_rc_drop_backlog(rdmud_rc_port_t *port);

#endif
