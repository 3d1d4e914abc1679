/* The parts of a packet that has arrived, and what became of it. */
#ifndef RDMUD_PACKET_H
#define RDMUD_PACKET_H

#include "core/engine.h"
#include "core/wire.h"

typedef enum rdmud_verdict {
    RDMUD_ACCEPTED,
    RDMUD_DUPLICATE,
    RDMUD_NO_ROOM,
    RDMUD_MALFORMED,
} rdmud_verdict_t;

/* The payload of a data packet, checked as far as it can be on its own. */
typedef struct rdmud_payload {
    const uint8_t *data;
    uint32_t length;
    uint8_t kind;
    bool is_control;
} rdmud_payload_t;

/* The payload of a fragment, taken apart. */
typedef struct rdmud_part {
    const uint8_t *data;
    uint32_t length;
    uint32_t offset;
    uint32_t total;
    uint16_t tag;
} rdmud_part_t;

static inline rdmud_part_t rdmud_part_of(const rdmud_payload_t *payload)
{
    rdmud_fragment_t fragment = 0;
    memcpy(&fragment, payload->data, sizeof(fragment));
    return (rdmud_part_t){.data = payload->data + sizeof(fragment),
                          .length = payload->length - (uint32_t) sizeof(fragment),
                          .offset = rdmud_fragment_offset(fragment),
                          .total = rdmud_fragment_total(fragment),
                          .tag = rdmud_fragment_tag(fragment)};
}

static inline rdmud_lane_t rdmud_lane_of(const rdmud_payload_t *fragment)
{
    return (rdmud_lane_t) (fragment->kind - RDMUD_PACKET_ORDERED);
}

typedef struct rdmud_small_packet {
    rdmud_header_t header;
    rdmud_record_t record;
} rdmud_small_packet_t;

typedef struct rdmud_short_packet {
    rdmud_short_header_t header;
    rdmud_record_t record;
} rdmud_short_packet_t;

enum {
    RDMUD_FAST_HEADS = sizeof(rdmud_header_t) + sizeof(rdmud_record_t)
};

#endif
