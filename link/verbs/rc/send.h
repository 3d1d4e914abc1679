/* Posts datagrams, RDMA transfers and credits to the send queue of a connection, and handles
 * their completions. */
#ifndef RDMUD_VERBS_RC_SEND_H
#define RDMUD_VERBS_RC_SEND_H

#include "link/verbs/rc/state.h"

void rdmud_rc_come_up(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep); /* if it is joining */

int rdmud_rc_send(rdmud_link_t *link, const rdmud_route_t *route, const rdmud_datagram_t *datagrams,
                  int count);
rdmud_send_one_t rdmud_rc_send_one;
bool rdmud_rc_transfer(rdmud_rc_t *rc, const rdmud_route_t *route,
                       const rdmud_transfer_t *transfer);
void rdmud_rc_return_credits(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep); /* if any are owed */
void rdmud_rc_finish_send(rdmud_rc_port_t *port, const struct ibv_wc *completion);

/* The low bits of a wr_id. A receive's is the address of its slot. */
typedef enum rdmud_rc_work {
    RDMUD_WORK_RECEIVE,
    RDMUD_WORK_DATAGRAM,
    RDMUD_WORK_TRANSFER,
    RDMUD_WORK_CREDITS,
    RDMUD_WORK_MASK = 3,
} rdmud_rc_work_t;

#endif
