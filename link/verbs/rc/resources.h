/* Creates and destroys the verbs objects of connections: the QP and buffers of each, and the CQ,
 * SRQ, send buffers and mailboxes that they share. The shared objects exist only while some
 * connection does. */
#ifndef RDMUD_VERBS_RC_RESOURCES_H
#define RDMUD_VERBS_RC_RESOURCES_H

#include "link/verbs/rc/state.h"

/* Destroys whichever of the shared objects exist. Blocks. */
void rdmud_rc_destroy_shared(rdmud_rc_port_t *port);

/* Adds a descriptor to the port's epoll set, so that it wakes a thread that sleeps on the port.
 * Returns 0 or an errno value. */
int rdmud_rc_watch(const rdmud_rc_port_t *port, int descriptor);

/* Removes a descriptor from the epoll set. Closing it would not, if a child process holds a
 * copy. */
void rdmud_rc_unwatch(const rdmud_rc_port_t *port, int descriptor);

/* Creates the QP and buffers of an endpoint, and for the port's first endpoint also the shared
 * objects. Returns 0, or an errno value with nothing created. Blocks. */
int rdmud_rc_build(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep);

/* Destroys the endpoint's QP, if it has one. Blocks. */
void rdmud_rc_destroy_qp(rdmud_rc_ep_t *ep);

/* Deregisters and frees the endpoint's buffers. Its QP must be gone. Blocks. */
void rdmud_rc_free_buffers(rdmud_rc_ep_t *ep);

#endif
