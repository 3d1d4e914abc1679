#include "core/control.h"

#include "core/connection.h"
#include "core/origin.h"
#include "core/promotion.h"
#include "core/target.h"

#include <string.h>

/* A message is a head of its tag's size; a put and a reply go on with data. */
typedef union head {
    rdmud_request_t request;
    rdmud_get_request_t get;
    rdmud_atomic_request_t atomic;
    rdmud_answer_t answer;
    rdmud_offer_t offer;
    uint32_t packets;
} head_t;

static const uint8_t head_sizes[RDMUD_CONTROL_COUNT] = {
    [RDMUD_CONTROL_PUT] = sizeof(rdmud_request_t),
    [RDMUD_CONTROL_GET] = sizeof(rdmud_get_request_t),
    [RDMUD_CONTROL_ATOMIC] = sizeof(rdmud_atomic_request_t),
    [RDMUD_CONTROL_REPLY] = sizeof(rdmud_answer_t),
    [RDMUD_CONTROL_OFFER] = sizeof(rdmud_offer_t),
    [RDMUD_CONTROL_TRAFFIC] = sizeof(uint32_t),
};

static bool has_possible_length(uint16_t tag, uint32_t length)
{
    if (RDMUD_CONTROL_PUT == tag || RDMUD_CONTROL_REPLY == tag) {
        return length >= head_sizes[tag];
    }
    return tag < RDMUD_CONTROL_COUNT && length == head_sizes[tag];
}

/* Copies part of a message's `total` bytes of data. Returns false if it may not go where the head
 * says. That is asked for every part, since a region can be withdrawn between two. */
static bool place(rdmud_engine_t *engine, const rdmud_peer_t *peer, uint16_t tag,
                  const head_t *head, uint32_t total, uint32_t offset, rdmud_piece_t part)
{
    if (0 == part.length) {
        return true;
    }
    uint8_t *destination = RDMUD_CONTROL_PUT == tag
                               ? rdmud_target_destination(engine, &head->request, total)
                               : rdmud_origin_destination(peer, &head->answer, total);
    if (NULL == destination) {
        return false;
    }
    memcpy(destination + offset, part.base, part.length);
    engine->counters.received_bytes += part.length;
    return true;
}

rdmud_verdict_t rdmud_control_add_fragment(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           const rdmud_payload_t *payload)
{
    rdmud_part_t part = rdmud_part_of(payload);
    rdmud_parcel_t **assembly = rdmud_assembly_of(flow, payload);
    if (NULL == *assembly) {
        if (0 != part.offset || !has_possible_length(part.tag, part.total)
            || part.length < head_sizes[part.tag]) {
            return RDMUD_MALFORMED;
        }
        *assembly = rdmud_parcel_create(engine, flow->peer, RDMUD_PARCEL_MESSAGE, sizeof(head_t));
        if (NULL == *assembly) {
            return RDMUD_NO_ROOM;
        }
        uint32_t head_size = head_sizes[part.tag];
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
    uint32_t head_size = head_sizes[parcel->tag];
    parcel->was_denied |= !place(engine, flow->peer, parcel->tag, (const head_t *) parcel->storage,
                                 part.total - head_size, part.offset - head_size,
                                 (rdmud_piece_t){part.data, part.length});
    rdmud_assembly_advance(engine, assembly, part.length);
    return RDMUD_ACCEPTED;
}

/* Acts on a message whose `data_length` bytes of data have been placed, or denied. */
static rdmud_verdict_t act(rdmud_engine_t *engine, rdmud_peer_t *peer, uint16_t tag,
                           const head_t *head, uint32_t data_length, bool was_denied,
                           rdmud_time_t now)
{
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, now);
    if (NULL == flow) {
        return RDMUD_NO_ROOM;
    }
    switch (tag) {
    case RDMUD_CONTROL_PUT:
        return rdmud_target_confirm(engine, flow, &head->request, was_denied);
    case RDMUD_CONTROL_GET:
        rdmud_peer_learn_mtu(peer, head->get.mtu);
        return rdmud_target_read(engine, flow, &head->request);
    case RDMUD_CONTROL_ATOMIC:
        return rdmud_target_update(engine, flow, &head->atomic);
    case RDMUD_CONTROL_REPLY:
        return was_denied ? RDMUD_MALFORMED
                          : rdmud_origin_take_answer(engine, flow, &head->answer, data_length);
    case RDMUD_CONTROL_OFFER:
        return rdmud_connection_take_offer(engine, flow, &head->offer, now);
    case RDMUD_CONTROL_TRAFFIC:
        rdmud_promotion_count(engine, flow, RDMUD_MIN(head->packets, RDMUD_MAX_HEAT));
        return RDMUD_ACCEPTED;
    case RDMUD_CONTROL_READY:
        return rdmud_connection_take_note(engine, flow, RDMUD_ON_GOT_READY, now);
    case RDMUD_CONTROL_CLOSE:
        return rdmud_connection_take_note(engine, flow, RDMUD_ON_GOT_CLOSE, now);
    default:
        return rdmud_connection_take_note(engine, flow, RDMUD_ON_GOT_ABORT, now);
    }
}

/* Acts on the first message of a parcel and, unless memory ran out, removes it. */
static rdmud_verdict_t run_first(rdmud_engine_t *engine, rdmud_parcel_t *parcel, rdmud_time_t now)
{
    if (RDMUD_PARCEL_MESSAGE == parcel->kind) {
        rdmud_verdict_t verdict =
            act(engine, parcel->peer, parcel->tag, (const head_t *) parcel->storage,
                parcel->length - head_sizes[parcel->tag], parcel->was_denied, now);
        if (RDMUD_NO_ROOM != verdict) {
            parcel->length = 0;
        }
        return verdict;
    }
    rdmud_record_t record;
    memcpy(&record, parcel->data, sizeof(record));
    rdmud_verdict_t verdict = RDMUD_MALFORMED;
    if (has_possible_length(record.tag, record.length)) {
        head_t head;
        uint32_t head_size = head_sizes[record.tag];
        memcpy(&head, parcel->data + sizeof(record), head_size);
        rdmud_piece_t data = {parcel->data + sizeof(record) + head_size, record.length - head_size};
        bool is_placed =
            place(engine, parcel->peer, record.tag, &head, (uint32_t) data.length, 0, data);
        verdict =
            act(engine, parcel->peer, record.tag, &head, (uint32_t) data.length, !is_placed, now);
    }
    if (RDMUD_NO_ROOM != verdict) {
        parcel->data += sizeof(record) + record.length;
        parcel->length -= (uint32_t) sizeof(record) + record.length;
    }
    return verdict;
}

void rdmud_control_run(rdmud_engine_t *engine, rdmud_time_t now)
{
    while (NULL != engine->control.head) {
        rdmud_parcel_t *parcel = engine->control.head;
        rdmud_verdict_t verdict = run_first(engine, parcel, now);
        if (RDMUD_NO_ROOM == verdict) {
            rdmud_engine_plan_retry(engine, now);
            return;
        }
        engine->counters.malformed_packets += RDMUD_MALFORMED == verdict ? 1 : 0;
        if (0 == parcel->length) {
            RDMUD_QUEUE_POP(&engine->control);
            rdmud_parcel_let_go(engine, parcel);
        }
    }
}
