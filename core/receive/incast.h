/* Bounds the memory of partly arrived messages, however many peers send at once.
 *
 * A message's first fragment gets a parcel for all of it only while such parcels are within the
 * budget and nobody is waiting. Otherwise its flow joins a line, where it is granted no credit and
 * its packets are refused. At its turn the parcel is made, and fresh credit invites the sender.
 * Senders that know of the crowd knock: they send a few bytes of a large message, and the rest once
 * those are taken. Small messages have an account of their own, so that they seldom stand behind
 * large ones. */
#ifndef RDMUD_INCAST_H
#define RDMUD_INCAST_H

#include "core/flow.h"

/* Makes the flow's assembly for a message of the user's. Returns false if the flow must wait, or
 * memory has run out. */
bool rdmud_incast_request(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                          uint32_t length);

/* While `is_active`, which only this ends: tells the flow's peer so in a header. */
void rdmud_incast_announce(rdmud_engine_t *engine, const rdmud_flow_t *flow, rdmud_header_t *header,
                           rdmud_time_t now);

/* While flows wait: the time at which one of the next two functions has work. */
rdmud_time_t rdmud_incast_due(const rdmud_engine_t *engine);

/* Takes the budget back from senders that have stopped in mid-message. */
void rdmud_incast_review(rdmud_engine_t *engine, rdmud_time_t now);

/* Takes the first flow out of the line if there is room for its message, or else returns NULL. If
 * memory runs out, the flow asks again, at its sender's next packet or by its ack timer. */
rdmud_flow_t *rdmud_incast_next(rdmud_engine_t *engine, bool *has_new_buffer);

#endif
