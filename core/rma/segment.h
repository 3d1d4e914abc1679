/* A segment is the part of a put, get or atomic that is one RDMA transfer, or one request and its
 * reply. This module follows each from its start to its end. */
#ifndef RDMUD_SEGMENT_H
#define RDMUD_SEGMENT_H

#include "core/flow.h"
#include "core/receive/packet.h"

typedef enum rdmud_segment_method {
    RDMUD_BY_MESSAGE,
    RDMUD_BY_CONNECTION,
    RDMUD_BY_LINK, /* RDMA on the datagram link, which must have room */
} rdmud_segment_method_t;

/* Cuts at most `most` bytes off the peer's first operation of this category, and starts them on
 * `flow` as an RDMA transfer or queues their request. Returns false, with nothing changed, when out
 * of memory. */
bool rdmud_segment_start(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_rma_category_t category,
                         uint64_t most, rdmud_segment_method_t method, rdmud_time_t now);

/* Call this for a flow that waits for segments but for no ack. It sets the probe timer, and
 * sends the peer something to acknowledge if it has long been quiet. Only a sender notices
 * silence, and so finds another path. */
void rdmud_segments_keep_watch(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Returns where the `length` bytes of a reply go, or NULL if no such reply is expected. */
uint8_t *rdmud_segment_destination(const rdmud_peer_t *peer, const rdmud_answer_t *answer,
                                   uint32_t length);

/* Finishes the segment that a reply names, once its `length` bytes are in place. */
rdmud_verdict_t rdmud_segment_take_answer(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                          const rdmud_answer_t *answer, uint32_t length);

/* Finishes the segment that was an RDMA transfer's cookie. */
void rdmud_segment_transfer_done(rdmud_engine_t *engine, rdmud_flow_t *flow, void *cookie);

/* Takes the end of a transfer on a datagram link. One that failed is repeated as a message. */
void rdmud_segment_end_link_transfer(rdmud_engine_t *engine, const rdmud_arrival_t *end);

/* Whether such a transfer is under way, so that the adapter may use its memory. */
bool rdmud_segments_are_on_link(const rdmud_flow_t *flow);

/* The same, but only for operations that have not been abandoned. */
bool rdmud_segments_await_link(const rdmud_flow_t *flow);

/* Repeats a connection's unfinished transfers as messages, once both of its QPs are gone. This
 * needs no memory. Those of a region on a device end as RDMUD_RMA_NEEDS_ADAPTER. */
void rdmud_segments_repeat_transfers(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Ends every operation as abandoned. The flow must have no sends and no connection left. An
 * operation with transfers on a datagram link is returned only when those have ended, because the
 * adapter uses its memory until then. */
void rdmud_segments_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Frees the segments that abandoning has left. Their link must not be polled for the engine again.
 */
void rdmud_segments_discard(rdmud_engine_t *engine, rdmud_flow_t *flow);

static inline bool rdmud_rma_is_atomic(const rdmud_rma_t *rma)
{
    return rma->kind >= RDMUD_RMA_ADD;
}

/* Queues a new operation, from which rdmud_segment_start will cut segments. */
static inline void rdmud_segments_enqueue(rdmud_flow_t *flow, rdmud_rma_t *rma,
                                          rdmud_rma_category_t category)
{
    rma->status = RDMUD_RMA_DONE;
    rma->queued = true;
    rma->segments = 0;
    rma->cursor = 0;
    RDMUD_QUEUE_PUSH(&flow->rma.operations[category], rma);
}

/* Call this when a flow may have room for another segment. Operations wait in the peer's main
 * flow, so that is the one to serve, whichever subflow has made room. */
static inline void rdmud_segments_offer_room(rdmud_engine_t *engine, const rdmud_flow_t *flow)
{
    rdmud_flow_t *main_flow = flow->peer->main->flow;
    if (NULL != main_flow && rdmud_flow_has_operations(main_flow)) {
        rdmud_flow_make_ready(engine, main_flow);
    }
}

#endif
