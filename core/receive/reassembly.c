#include "core/receive/reassembly.h"

#include "core/receive/control_head.h"
#include "core/receive/inbox.h"
#include "core/receive/incast.h"

/* Where the message that a fragment belongs to is put together. */
static inline rdmud_buffer_t **assembly_of(rdmud_flow_t *flow, const rdmud_payload_t *payload)
{
    return &flow->assemblies[rdmud_lane_of(payload)];
}

/* Counts `length` more bytes of it, and passes it on if that makes it whole. */
static inline void advance_assembly(rdmud_engine_t *engine, rdmud_buffer_t **assembly,
                                    uint32_t length)
{
    rdmud_buffer_t *buffer = *assembly;
    buffer->filled += length;
    if (buffer->filled == buffer->length) {
        *assembly = NULL;
        rdmud_buffer_leave_account(buffer);
        rdmud_inbox_add(engine, buffer);
    }
}

rdmud_verdict_t rdmud_reassembly_add_message(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             const rdmud_payload_t *payload)
{
    rdmud_part_t part = rdmud_part_of(payload);
    rdmud_buffer_t **assembly = assembly_of(flow, payload);
    if (NULL == *assembly) {
        if (0 != part.offset) {
            return RDMUD_MALFORMED;
        }
        if (!rdmud_incast_request(engine, flow, rdmud_lane_of(payload), part.total)) {
            return RDMUD_NO_ROOM;
        }
    }
    rdmud_buffer_t *buffer = *assembly;
    if (RDMUD_UNLIKELY(buffer->is_control || part.offset != buffer->filled
                       || part.total != buffer->length)) {
        return RDMUD_MALFORMED;
    }
    buffer->tag = part.tag;
    memcpy(buffer->storage + part.offset, part.data, part.length);
    advance_assembly(engine, assembly, part.length);
    return RDMUD_ACCEPTED;
}

rdmud_verdict_t rdmud_reassembly_add_control(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             const rdmud_payload_t *payload)
{
    rdmud_part_t part = rdmud_part_of(payload);
    rdmud_buffer_t **assembly = assembly_of(flow, payload);
    if (NULL == *assembly) {
        if (0 != part.offset || !rdmud_control_has_possible_length(part.tag, part.total)
            || part.length < rdmud_control_head_sizes[part.tag]) {
            return RDMUD_MALFORMED;
        }
        *assembly = rdmud_buffer_create(engine, flow->peer, RDMUD_BUFFER_MESSAGE,
                                        sizeof(rdmud_control_head_t));
        if (NULL == *assembly) {
            return RDMUD_NO_ROOM;
        }
        uint32_t head_size = rdmud_control_head_sizes[part.tag];
        memcpy((*assembly)->storage, part.data, head_size);
        (*assembly)->is_control = true;
        (*assembly)->tag = part.tag;
        (*assembly)->length = part.total;
        (*assembly)->filled = part.offset = head_size;
        part.data += head_size;
        part.length -= head_size;
    }
    rdmud_buffer_t *buffer = *assembly;
    if (!buffer->is_control || part.offset != buffer->filled || part.total != buffer->length) {
        return RDMUD_MALFORMED;
    }
    uint32_t head_size = rdmud_control_head_sizes[buffer->tag];
    buffer->was_denied |= !rdmud_control_place(
        engine, flow->peer, buffer->tag, (const rdmud_control_head_t *) buffer->storage,
        part.total - head_size, part.offset - head_size, (rdmud_piece_t){part.data, part.length});
    advance_assembly(engine, assembly, part.length);
    return RDMUD_ACCEPTED;
}
