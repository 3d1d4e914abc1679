/* Reassembly buffers. Each lane of a flow has at most one, which holds the message that is
 * arriving in that lane. incast.h decides when one is opened for a user's message, and
 * reassembly.h fills it. */
#ifndef RDMUD_ASSEMBLY_H
#define RDMUD_ASSEMBLY_H

#include "core/flow.h"
#include "core/receive/inbox.h"

/* Opens a buffer of `length` bytes, and charges it to `account` unless that is NULL. Returns false
 * when out of memory. */
static inline bool rdmud_assembly_open(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                       rdmud_lane_t lane, uint32_t length, size_t *account)
{
    rdmud_buffer_t *buffer = rdmud_buffer_create(engine, flow->peer, RDMUD_BUFFER_MESSAGE, length);
    if (NULL != buffer && NULL != account) {
        buffer->account = account;
        *account += buffer->block_size;
    }
    flow->assemblies[lane] = buffer;
    return NULL != buffer;
}

/* Stops charging a buffer to its account. */
static inline void rdmud_assembly_uncharge(rdmud_buffer_t *buffer)
{
    if (NULL != buffer->account) {
        *buffer->account -= buffer->block_size;
        buffer->account = NULL;
    }
}

/* Takes the lane's buffer, which must be open, out of the flow. The caller then owns it. */
static inline rdmud_buffer_t *rdmud_assembly_take(rdmud_flow_t *flow, rdmud_lane_t lane)
{
    rdmud_buffer_t *buffer = flow->assemblies[lane];
    flow->assemblies[lane] = NULL;
    rdmud_assembly_uncharge(buffer);
    return buffer;
}

#endif
