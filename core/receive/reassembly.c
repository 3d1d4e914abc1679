#include "core/receive/reassembly.h"

#include "core/receive/control_head.h"
#include "core/receive/inbox.h"
#include "core/receive/incast.h"

/* Where the message that a fragment belongs to is put together. */
static inline rdmud_parcel_t **assembly_of(rdmud_flow_t *flow, const rdmud_payload_t *payload)
{
    return &flow->assemblies[rdmud_lane_of(payload)];
}

/* Counts `length` more bytes of it, and passes it on if that makes it whole. */
static inline void advance_assembly(rdmud_engine_t *engine, rdmud_parcel_t **assembly,
                                    uint32_t length)
{
    rdmud_parcel_t *parcel = *assembly;
    parcel->filled += length;
    if (parcel->filled == parcel->length) {
        *assembly = NULL;
        rdmud_parcel_leave_account(parcel);
        rdmud_inbox_add(engine, parcel);
    }
}

rdmud_verdict_t rdmud_reassembly_add_message(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             const rdmud_payload_t *payload)
{
    rdmud_part_t part = rdmud_part_of(payload);
    rdmud_parcel_t **assembly = assembly_of(flow, payload);
    if (NULL == *assembly) {
        if (0 != part.offset) {
            return RDMUD_MALFORMED;
        }
        if (!rdmud_admission_request(engine, flow, rdmud_lane_of(payload), part.total)) {
            return RDMUD_NO_ROOM;
        }
    }
    rdmud_parcel_t *parcel = *assembly;
    if (RDMUD_UNLIKELY(parcel->is_control || part.offset != parcel->filled
                       || part.total != parcel->length)) {
        return RDMUD_MALFORMED;
    }
    parcel->tag = part.tag;
    memcpy(parcel->storage + part.offset, part.data, part.length);
    advance_assembly(engine, assembly, part.length);
    return RDMUD_ACCEPTED;
}

rdmud_verdict_t rdmud_reassembly_add_control(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                             const rdmud_payload_t *payload)
{
    rdmud_part_t part = rdmud_part_of(payload);
    rdmud_parcel_t **assembly = assembly_of(flow, payload);
    if (NULL == *assembly) {
        if (0 != part.offset || !rdmud_control_has_possible_length(part.tag, part.total)
            || part.length < rdmud_control_head_sizes[part.tag]) {
            return RDMUD_MALFORMED;
        }
        *assembly = rdmud_parcel_create(engine, flow->peer, RDMUD_PARCEL_MESSAGE,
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
    rdmud_parcel_t *parcel = *assembly;
    if (!parcel->is_control || part.offset != parcel->filled || part.total != parcel->length) {
        return RDMUD_MALFORMED;
    }
    uint32_t head_size = rdmud_control_head_sizes[parcel->tag];
    parcel->was_denied |= !rdmud_control_place(
        engine, flow->peer, parcel->tag, (const rdmud_control_head_t *) parcel->storage,
        part.total - head_size, part.offset - head_size, (rdmud_piece_t){part.data, part.length});
    advance_assembly(engine, assembly, part.length);
    return RDMUD_ACCEPTED;
}
