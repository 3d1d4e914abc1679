/* The head of a control message, and where the data that follows it goes. */
#ifndef RDMUD_CONTROL_HEAD_H
#define RDMUD_CONTROL_HEAD_H

#include "core/engine.h"
#include "core/wire.h"

/* A control message begins with a head whose size depends on its tag. In a put or a reply, data
 * follows. */
typedef union rdmud_control_head {
    rdmud_request_t request;
    rdmud_get_request_t get;
    rdmud_atomic_request_t atomic;
    rdmud_answer_t answer;
    rdmud_offer_t offer;
    uint32_t packets;
} rdmud_control_head_t;

extern const uint8_t rdmud_control_head_sizes[RDMUD_CONTROL_COUNT];

/* Checks a tag and a length that came off the wire. */
bool rdmud_control_has_possible_length(uint16_t tag, uint32_t length);

/* Copies one part of a message's `total` bytes of data to its destination. Returns false if it
 * may not go where the head says. That is checked for every part, since a region can be
 * withdrawn between two of them. */
bool rdmud_control_place(rdmud_engine_t *engine, const rdmud_peer_t *peer, uint16_t tag,
                         const rdmud_control_head_t *head, uint32_t total, uint32_t offset,
                         rdmud_piece_t part);

#endif
