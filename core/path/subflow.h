/* Striping over several rails. For each further rail a peer has a subflow, which is an
 * rdmud_peer_t with its own sequence, window, path and connection, so that rails never reorder
 * each other's packets. Subflows get only large work that needs no order, and only while they
 * are on their own rails. */
#ifndef RDMUD_SUBFLOW_H
#define RDMUD_SUBFLOW_H

#include "core/flow.h"

enum {
    RDMUD_LEAST_STRIPE = 32 << 10 /* bytes */
};

/* Lists the flows that can take large work for a peer, its own first, and returns their number. */
int rdmud_subflows_list(rdmud_engine_t *engine, rdmud_flow_t *own,
                        rdmud_flow_t *flows[RDMUD_MAX_PATHS], rdmud_time_t now);

/* Returns the least loaded of those flows. */
rdmud_flow_t *rdmud_subflows_choose(rdmud_engine_t *engine, rdmud_flow_t *own, rdmud_time_t now);

static inline bool rdmud_is_striped(const rdmud_peer_t *peer, uint64_t length)
{
    return NULL != peer->paths && peer->paths->subflow_count > 1 && length >= RDMUD_LEAST_STRIPE;
}

#endif
