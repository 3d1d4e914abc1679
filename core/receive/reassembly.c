#include "core/receive/reassembly.h"

#include "core/receive/assembly.h"
#include "core/receive/control_head.h"
#include "core/receive/incast.h"
#include "core/receive/placement.h"

static inline void pass_on_if_whole(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                                    const rdmud_buffer_t *buffer)
{
    if (buffer->filled == buffer->length) {
        rdmud_inbox_add(engine, rdmud_assembly_take(flow, lane));
    }
}

static RDMUD_IN_LINE rdmud_verdict_t add_part(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                              rdmud_lane_t lane, rdmud_arrival_t *arrival,
                                              const rdmud_part_t *part)
{
    rdmud_buffer_t *buffer = flow->assemblies[lane];
    if (RDMUD_UNLIKELY(NULL == buffer || buffer->is_control || part->offset != buffer->filled
                       || part->total != buffer->length)) {
        return RDMUD_MALFORMED;
    }
    if (0 == part->offset) {
        buffer->tag = part->tag;
        if (rdmud_placement_pays(arrival, part)) {
            rdmud_placement_offer(engine, buffer, part->data);
        }
    }
    buffer->filled += part->length;
    if (RDMUD_BUFFER_MESSAGE == buffer->kind || !rdmud_placement_take(buffer, arrival, part)) {
        engine->counters.reassembled_bytes += part->length;
        memcpy(buffer->storage + part->offset, part->data, part->length);
    }
    pass_on_if_whole(engine, flow, lane, buffer);
    return RDMUD_ACCEPTED;
}

static RDMUD_OUT_OF_LINE rdmud_verdict_t add_first(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                   rdmud_arrival_t *arrival,
                                                   const rdmud_payload_t *payload)
{
    rdmud_part_t part = rdmud_part_of(payload);
    rdmud_lane_t lane = rdmud_lane_of(payload);
    if (NULL == flow->assemblies[lane] && !rdmud_incast_request(engine, flow, lane, part.total)) {
        return RDMUD_NO_ROOM;
    }
    return add_part(engine, flow, lane, arrival, &part);
}

rdmud_verdict_t rdmud_reassembly_add_message(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             rdmud_arrival_t *arrival,
                                             const rdmud_payload_t *payload)
{
    rdmud_part_t part = rdmud_part_of(payload);
    return 0 == part.offset ? add_first(engine, flow, arrival, payload)
                            : add_part(engine, flow, rdmud_lane_of(payload), arrival, &part);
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
    buffer->filled += part.length;
    pass_on_if_whole(engine, flow, lane, buffer);
    return RDMUD_ACCEPTED;
}

void rdmud_reassembly_cut(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        rdmud_buffer_t *buffer = flow->assemblies[lane];
        if (NULL != buffer && RDMUD_BUFFER_MESSAGE != buffer->kind) {
            buffer->is_cut = true;
            rdmud_inbox_add(engine, rdmud_assembly_take(flow, lane));
        }
    }
}
