#include "core/receive/reassembly.h"

#include "core/receive/assembly.h"
#include "core/receive/control_head.h"
#include "core/receive/incast.h"

/* Counts `length` more bytes of the lane's message, and passes it to the inbox once it is whole. */
static inline void advance(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                           uint32_t length)
{
    rdmud_buffer_t *buffer = flow->assemblies[lane];
    buffer->filled += length;
    if (buffer->filled == buffer->length) {
        rdmud_inbox_add(engine, rdmud_assembly_take(flow, lane));
    }
}

rdmud_verdict_t rdmud_reassembly_add_message(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             const rdmud_payload_t *payload)
{
    rdmud_part_t part = rdmud_part_of(payload);
    rdmud_lane_t lane = rdmud_lane_of(payload);
    if (NULL == flow->assemblies[lane]) {
        if (0 != part.offset) {
            return RDMUD_MALFORMED;
        }
        if (!rdmud_incast_request(engine, flow, lane, part.total)) {
            return RDMUD_NO_ROOM;
        }
    }
    rdmud_buffer_t *buffer = flow->assemblies[lane];
    if (RDMUD_UNLIKELY(buffer->is_control || part.offset != buffer->filled
                       || part.total != buffer->length)) {
        return RDMUD_MALFORMED;
    }
    buffer->tag = part.tag;
    memcpy(buffer->storage + part.offset, part.data, part.length);
    advance(engine, flow, lane, part.length);
    return RDMUD_ACCEPTED;
}

rdmud_verdict_t rdmud_reassembly_add_control(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             const rdmud_payload_t *payload)
{
    rdmud_part_t part = rdmud_part_of(payload);
    rdmud_lane_t lane = rdmud_lane_of(payload);
    if (NULL == flow->assemblies[lane]) {
        if (0 != part.offset || !rdmud_control_has_possible_length(part.tag, part.total)
            || part.length < rdmud_control_head_sizes[part.tag]) {
            return RDMUD_MALFORMED;
        }
        if (!rdmud_assembly_open(engine, flow, lane, sizeof(rdmud_control_head_t), NULL)) {
            return RDMUD_NO_ROOM;
        }
        uint32_t head_size = rdmud_control_head_sizes[part.tag];
        rdmud_buffer_t *opened = flow->assemblies[lane];
        memcpy(opened->storage, part.data, head_size);
        opened->is_control = true;
        opened->tag = part.tag;
        opened->length = part.total;
        opened->filled = part.offset = head_size;
        part.data += head_size;
        part.length -= head_size;
    }
    rdmud_buffer_t *buffer = flow->assemblies[lane];
    if (!buffer->is_control || part.offset != buffer->filled || part.total != buffer->length) {
        return RDMUD_MALFORMED;
    }
    uint32_t head_size = rdmud_control_head_sizes[buffer->tag];
    buffer->was_denied |= !rdmud_control_place(
        engine, flow->peer, buffer->tag, (const rdmud_control_head_t *) buffer->storage,
        part.total - head_size, part.offset - head_size, (rdmud_piece_t){part.data, part.length});
    advance(engine, flow, lane, part.length);
    return RDMUD_ACCEPTED;
}
