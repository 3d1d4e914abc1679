#include "core/control.h"

#include "core/path/path.h"
#include "core/rc/heat.h"
#include "core/rc/lifecycle.h"
#include "core/receive/control_head.h"
#include "core/receive/inbox.h"
#include "core/rma/segment.h"
#include "core/rma/target.h"

#include <string.h>

/* Acts on one message. Its `data_length` bytes of data have already been copied to their
 * destination, unless that was denied. */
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

/* Acts on the first message in a buffer and, unless memory ran out, removes it. */
static rdmud_verdict_t run_first(rdmud_engine_t *engine, rdmud_buffer_t *buffer, rdmud_time_t now)
{
    if (RDMUD_BUFFER_MESSAGE == buffer->kind) {
        rdmud_verdict_t verdict =
            act(engine, buffer->peer, buffer->tag, (const rdmud_control_head_t *) buffer->storage,
                buffer->length - rdmud_control_head_sizes[buffer->tag], buffer->was_denied, now);
        if (RDMUD_NO_ROOM != verdict) {
            buffer->length = 0;
        }
        return verdict;
    }
    rdmud_record_t record = rdmud_record_at(buffer->data);
    rdmud_verdict_t verdict = RDMUD_MALFORMED;
    if (rdmud_control_has_possible_length(record.tag, record.length)) {
        rdmud_control_head_t head;
        uint32_t head_size = rdmud_control_head_sizes[record.tag];
        memcpy(&head, buffer->data + sizeof(record), head_size);
        rdmud_piece_t data = {buffer->data + sizeof(record) + head_size, record.length - head_size};
        bool is_placed = rdmud_control_place(engine, buffer->peer, record.tag, &head,
                                             (uint32_t) data.length, 0, data);
        verdict =
            act(engine, buffer->peer, record.tag, &head, (uint32_t) data.length, !is_placed, now);
    }
    if (RDMUD_NO_ROOM != verdict) {
        rdmud_buffer_skip_record(buffer, record);
    }
    return verdict;
}

void rdmud_control_run(rdmud_engine_t *engine, rdmud_time_t now)
{
    while (NULL != engine->control.head) {
        rdmud_buffer_t *buffer = engine->control.head;
        rdmud_verdict_t verdict = run_first(engine, buffer, now);
        if (RDMUD_NO_ROOM == verdict) {
            rdmud_engine_plan_retry(engine, now);
            return;
        }
        engine->counters.malformed_packets += RDMUD_MALFORMED == verdict ? 1 : 0;
        if (0 == buffer->length) {
            rdmud_inbox_drop_control(engine);
        }
    }
}
