/* The reorder buffer holds packets that arrived out of order. They are copied, so that a gap
 * holds up none of the link's buffers, and once they have been reported to their sender they are
 * never dropped. */
#ifndef RDMUD_REORDER_H
#define RDMUD_REORDER_H

#include "core/flow.h"
#include "core/receive/packet.h"

/* A run is packets with consecutive sequence numbers. A flow's runs are in order, with a gap
 * between any two. */
typedef struct rdmud_run {
    struct rdmud_run *next;
    uint32_t start;
    uint32_t end; /* excluded */
    rdmud_buffer_queue_t packets;
} rdmud_run_t;

/* Keeps a packet whose number is at or after the expected one. */
rdmud_verdict_t rdmud_reorder_keep(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t seq,
                                   const rdmud_payload_t *payload);

/* Passes on the packets whose turn has come. Returns false if memory ran out first, or the flow
 * must wait for a grant. */
bool rdmud_reorder_release(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Describes the lowest runs for a selective ack, and returns how many it has described. */
size_t rdmud_reorder_ranges(const rdmud_flow_t *flow, rdmud_range_t ranges[RDMUD_MAX_RANGES]);

/* Whether the packet has been accepted already, in order or not. */
bool rdmud_reorder_has_seen(const rdmud_peer_t *peer, uint32_t seq);

void rdmud_reorder_discard(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Whether the expected packet is in the reorder buffer. */
static inline bool rdmud_reorder_has_expected(const rdmud_flow_t *flow)
{
    return NULL != flow->out_of_order && flow->out_of_order->start == flow->peer->expected;
}

/* Records that the expected packet has been accepted. */
static inline void rdmud_reorder_advance(rdmud_peer_t *peer)
{
    peer->expected++;
}

#endif
