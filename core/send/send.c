#include "core/send/send.h"

#include "core/path/subflow.h"
#include "core/send/fast_send.h"
#include "core/send/packing.h"
#include "core/send/transmit.h"
#include "link/datagram.h"

#include <string.h>

enum {
    BURST_PACKETS = 16, /* the most that a burst holds back, to send them in one call */
    WRITING_STEP =
        16 << 10, /* about this many bytes of a long message are copied for each doorbell */
};

static uint32_t half_a_batch(const rdmud_flow_t *flow)
{
    return (flow->peer->rail->link->batch + 1) / 2;
}

/* On a connection, a message that shares no packet gains too little by waiting for others. As
 * datagrams, it may wait until half a batch can leave with it. */
static bool is_worth_holding(const rdmud_flow_t *flow, size_t length)
{
    uint32_t mtu = flow->peer->mtu;
    if (2 * length < mtu) {
        return true;
    }
    return mtu == rdmud_flow_mtu(flow)
           && (rdmud_fits_one_packet(flow->peer, length) || length / mtu + 1 < half_a_batch(flow));
}

static void *reserve_large(rdmud_engine_t *engine, rdmud_flow_t *flow, uint16_t tag, size_t length)
{
    rdmud_copy_t *copy =
        length > RDMUD_MAX_MESSAGE ? NULL : rdmud_send_enqueue_copy(engine, flow, length, false);
    if (NULL == copy) {
        return NULL;
    }
    copy->capacity = 0;
    copy->send.kind = RDMUD_PACKET_ORDERED;
    copy->send.tag = tag;
    copy->send.length = (uint32_t) length;
    copy->send.pieces[0] = (rdmud_piece_t){NULL, 0};
    copy->send.pieces[1] = (rdmud_piece_t){copy->bytes, length};
    uint32_t held = flow->reserved.is_packing ? (uint32_t) length / flow->peer->mtu + 1 : 0;
    if (rdmud_burst_fills(flow, held, half_a_batch(flow))) {
        flow->reserved.is_packing = false;
    }
    return copy->bytes;
}

static void *reserve_small(rdmud_engine_t *engine, rdmud_flow_t *flow, uint16_t tag, size_t length,
                           rdmud_time_t now)
{
    const rdmud_send_queue_t *queue = &flow->send.queues[RDMUD_LANE_ORDERED];
    rdmud_copy_t *copy = rdmud_open_packet(flow, length, false);
    if (NULL == copy) {
        size_t room =
            rdmud_packet_room(flow->peer, length, flow->reserved.is_packing || NULL != queue->head);
        if (NULL != queue->head && rdmud_burst_fills(flow, 1, BURST_PACKETS)) {
            rdmud_transmit(engine, flow, now);
            /* If the window has held packets back, stop packing, so that the commit reports it. */
            flow->reserved.is_packing &= NULL == queue->head;
        }
        copy = rdmud_send_enqueue_copy(engine, flow, room, false);
    }
    return RDMUD_LIKELY(NULL != copy) ? rdmud_append_record(copy, tag, length) : NULL;
}

void *rdmud_send_reserve(rdmud_engine_t *engine, rdmud_peer_t *peer, uint16_t tag, size_t length,
                         rdmud_time_t now)
{
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, now);
    if (RDMUD_UNLIKELY(NULL == flow)) {
        return NULL;
    }
    void *place = rdmud_fast_reserve(engine, flow, tag, length, now);
    flow->reserved.is_fast = NULL != place;
    if (flow->reserved.is_fast) {
        return place;
    }
    flow->reserved.is_packing =
        rdmud_packing_add_message(engine, flow, is_worth_holding(flow, length), now);
    uint32_t mtu = rdmud_flow_mtu(flow);
    place = RDMUD_LIKELY(length <= mtu - sizeof(rdmud_header_t) - sizeof(rdmud_record_t))
                ? reserve_small(engine, flow, tag, length, now)
                : reserve_large(engine, flow, tag, length);
    if (RDMUD_LIKELY(NULL != place)) {
        rdmud_send_note_accepted(engine, length);
    }
    return place;
}

/* Copies whole packets at a time, and sends each lot. The first is a single packet. */
static void write_in_steps(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_send_t *send,
                           const uint8_t *from, rdmud_time_t now)
{
    uint8_t *bytes = RDMUD_CONTAINER_OF(send, rdmud_copy_t, send)->bytes;
    uint32_t stride = rdmud_flow_mtu(flow) - RDMUD_FRAGMENT_OVERHEAD;
    uint32_t written = send->length - send->unwritten;
    for (uint32_t end = (written / stride + 1) * stride; end < send->length;
         end += RDMUD_MAX(WRITING_STEP / stride, 1) * stride) {
        memcpy(bytes + written, from, end - written);
        from += end - written;
        written = end;
        send->unwritten = send->length - written;
        rdmud_transmit(engine, flow, now);
    }
    memcpy(bytes + written, from, send->unwritten);
    send->unwritten = 0;
}

void rdmud_send_write(rdmud_engine_t *engine, rdmud_peer_t *peer, uint8_t *place,
                      rdmud_piece_t rest, rdmud_time_t now)
{
    rdmud_flow_t *flow = peer->flow;
    rdmud_send_t *send = flow->send.queues[RDMUD_LANE_ORDERED].head;
    /* A socket would pay a system call for each step, and would get shorter trains. */
    if (rest.length > peer->mtu && !flow->reserved.is_packing && NULL == send->next
        && RDMUD_PACKET_WHOLE != send->kind && NULL != rdmud_flow_rail(flow)->link->ops->pin) {
        send->unwritten = (uint32_t) rest.length;
        write_in_steps(engine, flow, send, rest.base, now);
    } else {
        rdmud_copy_bytes(place, rest.base, rest.length);
    }
}

static RDMUD_OUT_OF_LINE bool commit_queued(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                            rdmud_time_t now)
{
    const rdmud_send_queue_t *queue = &flow->send.queues[RDMUD_LANE_ORDERED];
    rdmud_transmit(engine, flow, now);
    return NULL == queue->head
           || (queue->head == queue->tail && RDMUD_PACKET_WHOLE == queue->head->kind);
}

bool rdmud_send_packet(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_copy_t *copy,
                       rdmud_time_t now)
{
    rdmud_send_enqueue(engine, flow, &copy->send);
    return commit_queued(engine, flow, now);
}

static RDMUD_OUT_OF_LINE bool commit_fast(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                          rdmud_time_t now)
{
    return rdmud_fast_send(engine, flow, now) || rdmud_fast_give_up(engine, flow, now);
}

bool rdmud_send_commit(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    rdmud_flow_t *flow = peer->flow;
    if (flow->reserved.is_fast) {
        return commit_fast(engine, flow, now);
    }
    if (flow->reserved.is_packing) {
        rdmud_packing_hold(engine, now);
        return true;
    }
    return commit_queued(engine, flow, now);
}

bool rdmud_send_post(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_send_t *send,
                     rdmud_time_t now)
{
    rdmud_flow_t *flow = rdmud_flow_of(engine, peer, now);
    if (RDMUD_UNLIKELY(NULL == flow)) {
        return false;
    }
    if (send->may_stripe) {
        size_t length = send->pieces[0].length + send->pieces[1].length;
        flow = rdmud_is_striped(peer, length) ? rdmud_subflows_choose(engine, flow, now) : flow;
        engine->counters.striped_bytes += peer == flow->peer ? 0 : length;
    }
    rdmud_send_enqueue_posted(engine, flow, send, false);
    rdmud_send_note_accepted(engine, send->length);
    rdmud_transmit(engine, flow, now);
    return true;
}
