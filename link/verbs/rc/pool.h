/* The receive buffers of the SRQ, or of one QP that has its own receive queue. */
#ifndef RDMUD_VERBS_RC_POOL_H
#define RDMUD_VERBS_RC_POOL_H

#include "link/verbs/rc/state.h"

/* Creates the receive buffers of an endpoint, or of the SRQ if `ep` is NULL. Returns 0 or an errno
 * value. */
int rdmud_rc_pool_create(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, rdmud_rc_pool_t **result);
void rdmud_rc_pool_destroy(rdmud_rc_pool_t *pool); /* accepts NULL */

/* Posts the idle slots. Returns 0, or an errno value after which the queue cannot be used. */
int rdmud_rc_pool_post(const rdmud_rc_port_t *port, rdmud_rc_pool_t *pool);

/* True if more buffers are idle than posted. They are then reposted without waiting for the
 * watermark. */
static inline bool rdmud_rc_pool_is_starving(const rdmud_rc_pool_t *pool)
{
    return pool->idle_count > pool->posted_count;
}

static inline bool rdmud_rc_pool_is_due(const rdmud_rc_pool_t *pool)
{
    return pool->idle_count >= pool->watermark || rdmud_rc_pool_is_starving(pool);
}

/* Posts the idle slots and returns credits for them, unless the endpoint cannot return credits just
 * now. A retired pool is instead destroyed, once all its slots are back. */
void rdmud_rc_pool_refill(rdmud_rc_port_t *port, rdmud_rc_pool_t *pool);

/* Call this once no QP receives into the pool and none of its completions is left. If some slot is
 * still on loan, `*place` becomes NULL and returning the last loan destroys the pool. Otherwise the
 * caller keeps the pool and must destroy it. `*place` may be NULL already. */
void rdmud_rc_pool_retire(rdmud_rc_pool_t **place);

#endif
