/* Bounds the memory of partly arrived messages, however many peers send at once.
 *
 * A message's first fragment gets a parcel for all of it only while such parcels are within the
 * budget and nobody is waiting. Otherwise its flow joins a line, where it is granted no credit and
 * its packets are refused. At its turn the parcel is made, and fresh credit invites the sender.
 * Senders that know of the crowd knock: they send a few bytes of a large message, and the rest once
 * those are taken. Small messages have an account of their own, so that they seldom stand behind
 * large ones. */
#ifndef RDMUD_ADMISSION_H
#define RDMUD_ADMISSION_H

#include "core/inbox.h"

/* Makes the flow's assembly for a message of the user's. Returns false if the flow must wait, or
 * memory has run out. */
bool rdmud_admission_request(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                             uint32_t length);

/* While `is_crowded`, which only this ends: tells the flow's peer so in a header. */
void rdmud_admission_announce(rdmud_engine_t *engine, const rdmud_flow_t *flow,
                              rdmud_header_t *header, rdmud_time_t now);

/* While flows wait: when rdmud_admission_advance next has work, and that work. */
rdmud_time_t rdmud_admission_due(const rdmud_engine_t *engine);
void rdmud_admission_advance(rdmud_engine_t *engine, rdmud_time_t now);

#endif
