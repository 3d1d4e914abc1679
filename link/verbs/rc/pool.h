/* The receive buffers of the SRQ, or of one QP that has its own receive queue. */
#ifndef RDMUD_VERBS_RC_POOL_H
#define RDMUD_VERBS_RC_POOL_H

#include "link/verbs/rc/state.h"

/* Makes the buffers of an end, or of the SRQ if `ep` is NULL. Returns 0 or an errno value. */
int rdmud_rc_pool_create(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, rdmud_rc_pool_t **result);
void rdmud_rc_pool_destroy(rdmud_rc_pool_t *pool); /* or NULL */

/* Posts the idle slots. Returns 0 or an errno value, which is the end of the queue. */
int rdmud_rc_pool_post(const rdmud_rc_port_t *port, rdmud_rc_pool_t *pool);

/* Posts the idle slots, or destroys a retired pool that has them all back. */
void rdmud_rc_pool_refill(rdmud_rc_port_t *port, rdmud_rc_pool_t *pool);

/* No queue pair receives into it any more, and none of its completions is left. If a slot is on
 * loan, the last to come back destroys the pool, and `*place`, which may be NULL, becomes so. */
void rdmud_rc_pool_retire(rdmud_rc_pool_t **place);

#endif
