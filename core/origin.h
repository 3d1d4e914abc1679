/* Carrying out this engine's own puts, gets and atomics. An operation is cut into segments, and
 * each goes by the adapter or by messages, whichever is possible when its turn comes. */
#ifndef RDMUD_ORIGIN_H
#define RDMUD_ORIGIN_H

#include "core/inbox.h"

/* Starts as many segments as the limits allow, but transmits no message.
 * Returns false if memory ran out first. */
bool rdmud_origin_advance(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* For a flow that awaits segments, but no ack. Sets `probe_at`, and if the peer has long been quiet
 * sends it something to acknowledge: only a sender notices silence, and finds another path. */
void rdmud_origin_keep_watch(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Where the `length` bytes of a reply go, or NULL if none are expected. */
uint8_t *rdmud_origin_destination(const rdmud_peer_t *peer, const rdmud_answer_t *answer,
                                  uint32_t length);

/* Finishes the segment that a reply names, once its `length` bytes are in place. */
rdmud_verdict_t rdmud_origin_take_answer(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                         const rdmud_answer_t *answer, uint32_t length);

/* Finishes the segment that was an RDMA transfer's cookie. */
void rdmud_origin_transfer_done(rdmud_engine_t *engine, rdmud_flow_t *flow, void *cookie);

/* Both ends of the connection are gone: repeats its unfinished transfers as messages. Needs no
 * memory. */
void rdmud_origin_repeat_transfers(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* A request that was sent from its segment's memory is finished. */
void rdmud_origin_request_sent(rdmud_send_t *send);

/* Ends every operation. The flow has no sends and no connection left. */
void rdmud_origin_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow);

static inline bool rdmud_origin_has_waiting(const rdmud_flow_t *flow)
{
    return NULL != flow->operations[RDMUD_LANE_ORDERED].head
           || NULL != flow->operations[RDMUD_LANE_BULK].head;
}

#endif
