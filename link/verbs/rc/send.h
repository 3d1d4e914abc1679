/* Posts datagrams, RDMA transfers and credits to the send queue of a connection, and handles
 * their completions. */
#ifndef RDMUD_VERBS_RC_SEND_H
#define RDMUD_VERBS_RC_SEND_H

#include "link/verbs/rc/state.h"

/* Opens a connecting endpoint for sending, and reports RDMUD_RC_UP. In any other state it does
 * nothing. */
void rdmud_rc_come_up(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);

/* These three are the operations of the same names in link.h and rc.h. */
int rdmud_rc_send(rdmud_link_t *link, const rdmud_route_t *route, const rdmud_datagram_t *datagrams,
                  int count);
rdmud_send_one_t rdmud_rc_send_one;
bool rdmud_rc_transfer(rdmud_rc_t *rc, const rdmud_route_t *route,
                       const rdmud_transfer_t *transfer);

/* Writes the total of returned credits to the peer's mailbox. No such write may be in flight. */
void rdmud_rc_return_credits(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);

/* True if some connection has used up its credits. Sending the last one causes a completion. */
bool rdmud_rc_lacks_credits(const rdmud_rc_port_t *port);

/* Gives back long send buffers, which are bits of the endpoint's `held_buffers`. */
static inline void rdmud_rc_free_long(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, uint64_t buffers)
{
    ep->held_buffers &= ~buffers;
    port->free_buffers |= buffers & ~(UINT64_C(1) << RDMUD_RC_OWN_BUFFER);
}

/* Handles the completion of any request that is not a receive. */
void rdmud_rc_finish_send(rdmud_rc_port_t *port, const struct ibv_wc *completion);

/* The kind of a work request, held in the low bits of its wr_id. The wr_id of a receive is the
 * address of its slot, whose low bits are 0. */
typedef enum rdmud_rc_work {
    RDMUD_WORK_RECEIVE,
    RDMUD_WORK_DATAGRAM,
    RDMUD_WORK_TRANSFER,
    RDMUD_WORK_CREDITS,
    RDMUD_WORK_MASK = 3,
} rdmud_rc_work_t;

#endif
