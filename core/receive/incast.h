/* Incast control bounds the memory of partly arrived messages, however many peers send at once.
 *
 * A message is reassembled in a buffer of its whole length, and the right to such a buffer is a
 * grant. A first fragment gets one at once if the granted buffers are within the budget and
 * nobody is waiting. Otherwise its flow joins a queue. While it waits, it has no credit and its
 * packets are refused. At its turn the buffer is allocated, and an ack with fresh credit serves
 * as the CTS.
 *
 * Senders that have been told of the incast begin a large message with an RTS (see send/rts.h),
 * so that little is refused. Small messages have a budget of their own, so that they seldom wait
 * behind large ones. */
#ifndef RDMUD_INCAST_H
#define RDMUD_INCAST_H

#include "core/flow.h"

/* Asks for a grant for one of the user's messages, and opens the lane's reassembly buffer.
 * Returns false if the flow must wait, or memory has run out. */
bool rdmud_incast_request(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                          uint32_t length);

/* Reports the incast in a header, and gives no credit to a flow that waits. Call it while
 * `is_active` is set. It clears that flag once nobody has waited for a while. */
void rdmud_incast_announce(rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_header_t *header,
                           rdmud_time_t now);

/* Returns the time at which one of the next two functions has work. Some flow must be waiting. */
rdmud_time_t rdmud_incast_due(const rdmud_engine_t *engine);

/* Takes back the grants of senders that have stopped in the middle of a message. */
void rdmud_incast_review(rdmud_engine_t *engine, rdmud_time_t now);

/* Gives a grant to the first waiting flow and returns that flow, or returns NULL if there is no
 * room. If there is no memory for the buffer, the flow asks again at its sender's next packet or
 * when its ack timer expires. */
rdmud_flow_t *rdmud_incast_next(rdmud_engine_t *engine, bool *has_new_buffer);

#endif
