#include "core/control.h"

#include "core/path/path.h"
#include "core/rc/heat.h"
#include "core/rc/lifecycle.h"
#include "core/receive/control_head.h"
#include "core/receive/inbox.h"
#include "core/rma/segment.h"
#include "core/rma/target.h"

#include <string.h>

/* Acts on a message whose `data_length` bytes of data have been placed, or denied. */
static rdmud_verdict_t act(rdmud_engine_t *engine, rdmud_peer_t *peer, uint16_t tag,
                           const rdmud_control_head_t *head, uint32_t data_length, bool was_denied,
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
                          : rdmud_segment_take_answer(engine, flow, &head->answer, data_length);
    case RDMUD_CONTROL_OFFER:
        return rdmud_connection_take_offer(engine, flow, &head->offer, now);
    case RDMUD_CONTROL_TRAFFIC:
        rdmud_heat_count(engine, flow, RDMUD_MIN(head->packets, RDMUD_MAX_HEAT));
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
            act(engine, parcel->peer, parcel->tag, (const rdmud_control_head_t *) parcel->storage,
                parcel->length - rdmud_control_head_sizes[parcel->tag], parcel->was_denied, now);
        if (RDMUD_NO_ROOM != verdict) {
            parcel->length = 0;
        }
        return verdict;
    }
    rdmud_record_t record;
    memcpy(&record, parcel->data, sizeof(record));
    rdmud_verdict_t verdict = RDMUD_MALFORMED;
    if (rdmud_control_has_possible_length(record.tag, record.length)) {
        rdmud_control_head_t head;
        uint32_t head_size = rdmud_control_head_sizes[record.tag];
        memcpy(&head, parcel->data + sizeof(record), head_size);
        rdmud_piece_t data = {parcel->data + sizeof(record) + head_size, record.length - head_size};
        bool is_placed = rdmud_control_place(engine, parcel->peer, record.tag, &head,
                                             (uint32_t) data.length, 0, data);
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
