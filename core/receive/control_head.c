#include "core/receive/control_head.h"

#include "core/rma/segment.h"
#include "core/rma/target.h"
#include "link/datagram.h"

const uint8_t rdmud_control_head_sizes[RDMUD_CONTROL_COUNT] = {
    [RDMUD_CONTROL_PUT] = sizeof(rdmud_request_t),
    [RDMUD_CONTROL_GET] = sizeof(rdmud_get_request_t),
    [RDMUD_CONTROL_ATOMIC] = sizeof(rdmud_atomic_request_t),
    [RDMUD_CONTROL_REPLY] = sizeof(rdmud_answer_t),
    [RDMUD_CONTROL_OFFER] = sizeof(rdmud_offer_t),
    [RDMUD_CONTROL_TRAFFIC] = sizeof(uint32_t),
};

bool rdmud_control_has_possible_length(uint16_t tag, uint32_t length)
{
    if (RDMUD_CONTROL_PUT == tag || RDMUD_CONTROL_REPLY == tag) {
        return length >= rdmud_control_head_sizes[tag];
    }
    return tag < RDMUD_CONTROL_COUNT && length == rdmud_control_head_sizes[tag];
}

bool rdmud_control_place(rdmud_engine_t *engine, const rdmud_peer_t *peer, uint16_t tag,
                         const rdmud_control_head_t *head, uint32_t total, uint32_t offset,
                         rdmud_piece_t part)
{
    if (0 == part.length) {
        return true;
    }
    uint8_t *destination = RDMUD_CONTROL_PUT == tag
                               ? rdmud_target_destination(engine, &head->request, total)
                               : rdmud_segment_destination(peer, &head->answer, total);
    if (NULL == destination) {
        return false;
    }
    size_t end = offset + part.length;
    rdmud_prefetch(destination + end, RDMUD_MIN(part.length, total - end));
    memcpy(destination + offset, part.base, part.length);
    engine->counters.received_bytes += part.length;
    return true;
}
