#include "core/send/send_queue.h"

#include "core/rc/connection.h"

#define NOTE_ROOM (sizeof(rdmud_record_t) + sizeof(rdmud_offer_t))

static inline size_t copy_size(size_t room)
{
    return rdmud_pool_block_size(sizeof(rdmud_copy_t) + room);
}

/* Makes a block a packet that has `room` bytes for records, and none yet. `region` is that of its
 * slab, or NULL if it is from the pool. */
static inline void begin_packet(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_copy_t *copy,
                                const rdmud_region_t *region, size_t room, bool is_control)
{
    copy->block_size = (uint32_t) copy_size(room);
    copy->capacity = (uint32_t) room;
    copy->send.copied = true;
    copy->send.region = region;
    copy->send.is_control = is_control;
    copy->send.lane = RDMUD_LANE_ORDERED;
    copy->send.kind = RDMUD_PACKET_WHOLE;
    copy->send.length = 0;
    engine->copied_bytes += copy->block_size;
    flow->send.copied_bytes += copy->block_size;
}

rdmud_copy_t *rdmud_send_new_packet(rdmud_engine_t *engine, rdmud_flow_t *flow, size_t room,
                                    bool is_control)
{
    if (RDMUD_UNLIKELY(!is_control && !rdmud_may_copy(engine, flow, copy_size(room)))) {
        return NULL;
    }
    const rdmud_rail_t *rail = rdmud_flow_rail(flow);
    const rdmud_region_t *region = NULL;
    rdmud_copy_t *copy = NULL;
    /* The smallest copies are sent inline, if at all possible. */
    if (NULL != rail->link->ops->pin && room > RDMUD_FAST_ROOM && !is_control) {
        copy = rdmud_slabs_get(&engine->slabs, copy_size(room), rail->link, rail->port, &region);
    }
    copy = NULL == copy ? rdmud_pool_get(&engine->pool, copy_size(room)) : copy;
    if (RDMUD_LIKELY(NULL != copy)) {
        begin_packet(engine, flow, copy, region, room, is_control);
    }
    return copy;
}

void rdmud_send_enqueue_posted(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_send_t *send,
                               bool is_control)
{
    send->kind = (uint8_t) (RDMUD_PACKET_ORDERED + send->lane);
    send->copied = false;
    send->is_control = is_control;
    send->length = (uint32_t) (send->pieces[0].length + send->pieces[1].length);
    flow->send.load += send->may_stripe ? send->length : 0;
    rdmud_send_enqueue(engine, flow, send);
}

uint8_t *rdmud_send_reserve_control(rdmud_engine_t *engine, rdmud_flow_t *flow, uint16_t tag,
                                    size_t length)
{
    rdmud_copy_t *copy = rdmud_open_packet(flow, length, true);
    if (NULL == copy) {
        bool more_may_follow = NULL != flow->send.queues[RDMUD_LANE_ORDERED].head;
        copy = rdmud_send_enqueue_copy(
            engine, flow, rdmud_packet_room(flow->peer, length, more_may_follow), true);
    }
    return NULL == copy ? NULL : rdmud_append_record(copy, tag, length);
}

uint64_t rdmud_send_count_messages(const rdmud_send_t *send)
{
    if (send->is_control) {
        return 0;
    }
    if (RDMUD_PACKET_WHOLE != send->kind) {
        return 1;
    }
    const uint8_t *records = RDMUD_CONTAINER_OF(send, rdmud_copy_t, send)->bytes;
    uint64_t count = 0;
    for (size_t offset = 0; offset < send->length; count++) {
        rdmud_record_t record = rdmud_record_at(records + offset);
        offset += sizeof(record) + record.length;
    }
    return count;
}

rdmud_copy_t *rdmud_note_create(rdmud_engine_t *engine)
{
    return rdmud_pool_get(&engine->pool, copy_size(NOTE_ROOM));
}

void rdmud_note_free(rdmud_engine_t *engine, rdmud_copy_t *note)
{
    rdmud_pool_put(&engine->pool, note, copy_size(NOTE_ROOM));
}

void rdmud_note_send(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_copy_t *note, uint16_t tag,
                     rdmud_piece_t text)
{
    begin_packet(engine, flow, note, NULL, NOTE_ROOM, true);
    rdmud_send_enqueue(engine, flow, &note->send);
    memcpy(rdmud_append_record(note, tag, text.length), text.base, text.length);
}

void rdmud_send_abandon_queued(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        while (NULL != flow->send.queues[lane].head) {
            rdmud_send_t *send = flow->send.queues[lane].head;
            RDMUD_QUEUE_POP(&flow->send.queues[lane]);
            engine->counters.abandoned_messages += rdmud_send_count_messages(send);
            rdmud_send_finish(engine, flow, send);
        }
    }
}
