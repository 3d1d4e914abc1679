#include "core/send/transmit.h"

#include "core/path/shard.h"
#include "core/rc/watch.h"
#include "core/send/pacing.h"
#include "core/send/rts.h"
#include "core/send/send_queue.h"
#include "core/send/stage.h"

enum {
    SMALL_RESERVE = 4, /* packets of a large window that bulk leaves to the ordered lane */
    BULK_TURN = 8,     /* bulk goes first in one batch of this many, so it cannot starve */
    GAP_WINDOWS = 3,   /* sending may run ahead of a gap by this many times the credit */
};

static inline uint32_t room_below(uint32_t limit, uint32_t used)
{
    return limit > used ? limit - used : 0;
}

static inline uint32_t credit_of(const rdmud_batch_t *batch, const rdmud_peer_t *peer)
{
    return NULL == batch->connection ? rdmud_pacing_credit(peer) : peer->credit;
}

/* The window is never 0, because the one packet that is sent without credit finds out when there
 * is some again. On a connection, congestion is the adapter's business. */
static inline uint32_t window_of(const rdmud_engine_t *engine, const rdmud_peer_t *peer)
{
    uint32_t most = NULL == engine->batch.connection ? peer->cwnd.packets : engine->config.window;
    uint32_t window = RDMUD_MIN(most, credit_of(&engine->batch, peer));
    return RDMUD_MAX(window, 1);
}

/* Returns how many more packets fit a window. That counts datagrams, so the longer packets of a
 * connection are also limited to as many bytes as those would hold. */
static inline uint32_t room_in(const rdmud_batch_t *batch, const rdmud_flow_t *flow,
                               uint32_t window)
{
    if (RDMUD_LIKELY(NULL == batch->connection)) {
        return room_below(window, flow->sent.in_flight);
    }
    uint32_t packets = room_below(window, flow->sent.in_flight + flow->sent.trusted);
    uint32_t bytes = room_below(window * flow->peer->mtu, flow->sent.trusted_bytes);
    return RDMUD_MIN(packets, (bytes + batch->mtu - 1) / batch->mtu);
}

static inline rdmud_header_t *header_of(rdmud_datagram_t *datagram)
{
    return (rdmud_header_t *) datagram->pieces[0].base;
}

static inline void add_piece(rdmud_datagram_t *datagram, const void *base, size_t length)
{
    datagram->pieces[datagram->piece_count++] = (rdmud_piece_t){base, length};
    datagram->length += (uint32_t) length;
}

/* Lets the adapter read the datagram's last piece from where it lies. Only a first transmission
 * may do that, for the reason that stage.h gives. */
static inline void offer_gather(const rdmud_batch_t *batch, rdmud_datagram_t *datagram,
                                const rdmud_span_t *span)
{
    const rdmud_region_t *region = span->send->region;
    if (NULL != region && RDMUD_SPAN_UNSENT == span->state
        && 0 != (region->handle.pinned >> batch->port & 1)) {
        datagram->is_pinned = true;
        datagram->local_key = region->local_keys[batch->port];
    }
}

static void add_fragments(rdmud_batch_t *batch, const rdmud_span_t *span)
{
    const rdmud_send_t *send = span->send;
    uint32_t boundary = (uint32_t) send->pieces[0].length;
    uint32_t offset = span->offset;
    for (uint32_t i = 0; i < span->count; i++, offset += span->stride) {
        rdmud_fragment_header_t *head = &batch->headers[batch->count];
        head->header = batch->header;
        head->header.seq = span->seq + i;
        head->header.kind = send->kind;
        head->header.flags |= send->is_control ? RDMUD_FLAG_CONTROL : 0;
        head->fragment = rdmud_fragment(offset, send->length, send->tag);

        rdmud_datagram_t *datagram = &batch->datagrams[batch->count++];
        datagram->length = datagram->piece_count = 0;
        datagram->is_pinned = false;
        add_piece(datagram, head, sizeof(*head));
        uint32_t end = RDMUD_MIN(offset + span->stride, send->length);
        if (offset < boundary) {
            add_piece(datagram, (const char *) send->pieces[0].base + offset,
                      RDMUD_MIN(end, boundary) - offset);
        }
        if (end > boundary) {
            uint32_t start = RDMUD_MAX(offset, boundary);
            add_piece(datagram, (const char *) send->pieces[1].base + (start - boundary),
                      end - start);
            offer_gather(batch, datagram, span);
        }
        datagram->may_pad = end == send->length;
        /* Unless the message is a copy, its owner is waiting for the memory, so demand an ack. */
        if (datagram->may_pad) {
            head->header.flags |= RDMUD_FLAG_PADDED | (send->copied ? 0 : RDMUD_FLAG_ACK_NOW);
        }
    }
}

static inline void add_span(rdmud_batch_t *batch, rdmud_span_t *span)
{
    batch->spans[batch->span_count++] = span;
    if (RDMUD_PACKET_WHOLE != span->send->kind) {
        add_fragments(batch, span);
        return;
    }
    rdmud_copy_t *copy = RDMUD_CONTAINER_OF(span->send, rdmud_copy_t, send);
    copy->header = batch->header;
    copy->header.seq = span->seq;
    copy->header.kind = RDMUD_PACKET_WHOLE;
    copy->header.flags |= copy->send.is_control ? RDMUD_FLAG_CONTROL : 0;
    rdmud_datagram_t *datagram = &batch->datagrams[batch->count++];
    datagram->length = datagram->piece_count = 0;
    datagram->is_pinned = false;
    datagram->may_pad = false;
    if (copy->send.length > RDMUD_FAST_ROOM) {
        offer_gather(batch, datagram, span);
    }
    if (datagram->is_pinned) {
        /* The first record tells a short header's form, so it must not be read late. */
        const size_t first = sizeof(rdmud_record_t);
        add_piece(datagram, &copy->header, sizeof(copy->header) + first);
        add_piece(datagram, copy->bytes + first, copy->send.length - first);
    } else {
        add_piece(datagram, &copy->header, sizeof(copy->header) + copy->send.length);
    }
}

/* Each of the next three adds packets to the batch until it holds `most`, and returns false if
 * memory ran out first. */

static bool add_waiting(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t most, rdmud_time_t now)
{
    rdmud_batch_t *batch = &engine->batch;
    for (rdmud_span_t *span = flow->sent.spans;
         NULL != span && batch->count < RDMUD_MIN(most, flow->sent.waiting); span = span->next) {
        if (!rdmud_span_is_waiting(span)) {
            continue;
        }
        if (rdmud_stage_is_full(batch)) {
            break;
        }
        bool is_staged = rdmud_stage_prepare(engine, flow, span);
        uint32_t room = is_staged ? rdmud_stage_room(batch, span) : most;
        if (!rdmud_span_split(engine, flow, span, RDMUD_MIN(room, most - batch->count))) {
            return false;
        }
        uint32_t first = batch->count;
        add_span(batch, span);
        if (is_staged) {
            rdmud_stage(engine, flow, span, now);
        }
        /* Only the first packet is flagged, since one ack answers for the span. */
        if (RDMUD_SPAN_UNSENT != span->state || rdmud_rts_is(flow, span->seq)) {
            header_of(&batch->datagrams[first])->flags |=
                RDMUD_FLAG_ACK_NOW | (RDMUD_SPAN_LOST == span->state ? RDMUD_FLAG_REPAIR : 0);
        }
    }
    return true;
}

static inline bool add_new(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_lane_t lane,
                           uint32_t most)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_send_queue_t *queue = &flow->send.queues[lane];
    while (NULL != queue->head && engine->batch.count < most && !rdmud_rts_blocks(flow)) {
        rdmud_send_t *send = queue->head;
        bool sends_rts = rdmud_rts_is_needed(peer, send);
        if (sends_rts && rdmud_rts_must_yield(flow, lane)) {
            break;
        }
        uint32_t count = 1;
        uint32_t stride = sends_rts ? RDMUD_RTS_BYTES : send->length;
        if (RDMUD_PACKET_WHOLE != send->kind && !sends_rts) {
            stride = engine->batch.mtu - RDMUD_FRAGMENT_OVERHEAD;
            count = RDMUD_MIN(rdmud_send_packets_left(send, stride), most - engine->batch.count);
            stride = RDMUD_MIN(stride, RDMUD_MAX(send->length - send->cursor, 1));
        }
        if (0 == count) {
            break;
        }
        rdmud_span_t *span = rdmud_pool_get(&engine->pool, sizeof(*span));
        if (RDMUD_UNLIKELY(NULL == span)) {
            return false;
        }
        *span = (rdmud_span_t){.send = send,
                               .offset = send->cursor,
                               .count = (uint16_t) count,
                               .stride = (uint16_t) stride};
        rdmud_span_append(flow, span, count, RDMUD_SPAN_UNSENT);
        rdmud_send_advance(flow, send, count, stride);
        add_span(&engine->batch, span);
        if (sends_rts) {
            rdmud_rts_note_sent(flow, span->seq, lane);
            header_of(&engine->batch.datagrams[engine->batch.count - 1])->flags |=
                RDMUD_FLAG_ACK_NOW;
        }
    }
    return true;
}

static bool add_bulk(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t window, uint32_t most)
{
    uint32_t reserve =
        NULL == engine->batch.connection ? RDMUD_MIN(window / 16, SMALL_RESERVE) : window / 16;
    uint32_t room = room_in(&engine->batch, flow, window - reserve);
    uint32_t train = flow->peer->rail->link->batch;
    /* While plenty is in flight, a full train soon is worth more than a short one now. That does
     * not hold if a queue in the network would have to take the train. */
    if (room < train && flow->sent.in_flight >= 2 * train && !rdmud_pacing_applies(flow->peer)
        && !rdmud_congestion_sees_queue(&flow->congestion)) {
        return true;
    }
    return add_new(engine, flow, RDMUD_LANE_BULK, RDMUD_MIN(most, room));
}

/* Fills the batch with at most `most` packets. Returns false if memory ran out first. */
static inline bool fill_batch(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t window,
                              uint32_t most, rdmud_time_t now)
{
    const rdmud_peer_t *peer = flow->peer;
    if (RDMUD_UNLIKELY(0 != flow->sent.waiting)) {
        uint32_t room = RDMUD_MAX(room_in(&engine->batch, flow, window),
                                  flow->recovery.may_exceed_window ? 1 : 0);
        if (!add_waiting(engine, flow, RDMUD_MIN(most, room), now)) {
            return false;
        }
        if (rdmud_stage_is_full(&engine->batch)) {
            return true; /* the other repairs come before anything new */
        }
    }
    /* The receiver has to keep all that follows a gap. With nothing unacknowledged there is no gap,
     * only an ack gone missing, which one more packet will replace. */
    uint32_t reach = RDMUD_MIN(GAP_WINDOWS * credit_of(&engine->batch, peer), RDMUD_MAX_WINDOW);
    uint32_t numbers = room_below(reach, peer->next_seq - peer->acked);
    if (RDMUD_UNLIKELY(0 == numbers && NULL == flow->sent.spans)) {
        numbers = 1;
    }
    most = RDMUD_MIN(most, engine->batch.count + numbers);
    uint32_t room = room_in(&engine->batch, flow, window);
    most = RDMUD_MIN(most, room);

    if (RDMUD_LIKELY(NULL == flow->send.queues[RDMUD_LANE_BULK].head)) {
        return add_new(engine, flow, RDMUD_LANE_ORDERED, most);
    }
    if (engine->batch.count < most && 0 == ++flow->transmit.batches % BULK_TURN
        && !add_new(engine, flow, RDMUD_LANE_BULK, engine->batch.count + 1)) {
        return false;
    }
    return add_new(engine, flow, RDMUD_LANE_ORDERED, most) && add_bulk(engine, flow, window, most);
}

/* About four acks for each window keep it open. While less than a quarter of the window is in use,
 * there is no need to demand any. The three numbers count datagrams. */
static inline bool must_demand_ack(rdmud_flow_t *flow, uint32_t unacked, uint32_t more,
                                   uint32_t window)
{
    rdmud_transmit_count(flow, more);
    if (4 * (unacked + more) <= window || 4 * flow->transmit.since_demand < window) {
        return false;
    }
    flow->transmit.since_demand = 0;
    return true;
}

static bool awaits_demanded_ack(const rdmud_flow_t *flow)
{
    const rdmud_peer_t *peer = flow->peer;
    return flow->transmit.demand_seq - peer->acked - 1 < peer->next_seq - peer->acked;
}

/* Returns the number of datagrams that these packets of a connection count as. */
static uint32_t weigh(const rdmud_flow_t *flow, uint32_t packets, uint32_t bytes)
{
    return RDMUD_MAX(packets, bytes / flow->peer->mtu);
}

/* Gives the batch the headers of a connection, and returns its weight. */
static RDMUD_OUT_OF_LINE uint32_t prepare_for_connection(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                                         uint32_t window)
{
    rdmud_batch_t *batch = &engine->batch;
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < batch->count; i++) {
        bytes += batch->datagrams[i].length;
    }
    uint32_t weight = weigh(flow, batch->count, bytes);
    uint32_t unacked = weigh(flow, flow->sent.trusted, flow->sent.trusted_bytes);
    if (must_demand_ack(flow, unacked, weight, window)
        || (rdmud_transmit_wants_memory_back(engine) && !awaits_demanded_ack(flow))) {
        header_of(&batch->datagrams[batch->count - 1])->flags |= RDMUD_FLAG_ACK_NOW;
        flow->transmit.demand_seq = flow->peer->next_seq;
    }
    for (uint32_t i = 0; i < batch->count; i++) {
        rdmud_datagram_t *datagram = &batch->datagrams[i];
        rdmud_header_t *header = header_of(datagram);
        header->flags &= (uint8_t) ~RDMUD_FLAG_OWN_KEY;
        uint32_t skipped =
            rdmud_header_shorten(header, RDMUD_PACKET_WHOLE != header->kind || 0 != header->flags
                                             || 0 == header->credit || flow->ack.is_urgent);
        datagram->pieces[0].base = (const uint8_t *) header + skipped;
        datagram->pieces[0].length -= skipped;
        datagram->length -= skipped;
    }
    return weight;
}

/* Returns false if the link did not take all of the batch. */
static inline bool send_batch(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_rail_t *rail,
                              uint32_t window, rdmud_time_t now)
{
    rdmud_batch_t *batch = &engine->batch;
    bool is_connected = NULL != batch->connection;
    bool settles_ack = rdmud_ack_may_ride(flow, is_connected);
    uint32_t weight = batch->count;
    if (is_connected) {
        weight = prepare_for_connection(engine, flow, window);
    } else {
        rdmud_rail_note_batch(rail, now);
        header_of(&batch->datagrams[0])->flags |= settles_ack ? flow->ack.flags : 0;
        if (must_demand_ack(flow, flow->sent.in_flight, batch->count, window)) {
            header_of(&batch->datagrams[batch->count - 1])->flags |= RDMUD_FLAG_ACK_NOW;
        }
    }

    const rdmud_route_t *route = is_connected ? &batch->connection->route : &flow->peer->route;
    uint32_t taken = RDMUD_UNLIKELY(flow->shard.has_oversized)
                         ? rdmud_shards_send(flow, batch->datagrams, batch->count)
                         : (uint32_t) rail->link->ops->send(rail->link, route, batch->datagrams,
                                                            (int) batch->count);
    if (RDMUD_UNLIKELY(taken != batch->count)) {
        flow->transmit.demand_seq = flow->peer->acked; /* the last packet had the demand */
        weight = taken;
    }
    if (RDMUD_UNLIKELY(0 == taken)) {
        return false;
    }
    rdmud_transmit_note_sent(engine, flow, taken, weight, is_connected, settles_ack, now);
    /* A span that cannot be split keeps waiting as a whole, and its front is sent twice. */
    for (uint32_t i = 0, left = taken; 0 != left; i++) {
        rdmud_span_t *span = batch->spans[i];
        if (RDMUD_UNLIKELY(left < span->count) && !rdmud_span_split(engine, flow, span, left)) {
            break;
        }
        left -= span->count;
        rdmud_span_mark_sent(engine, flow, span, is_connected, now);
    }
    return taken == batch->count;
}

/* Sends batches until the windows are full or nothing is left. Returns false if the link is full,
 * or memory is short. */
static inline bool send_batches(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_rail_t *rail,
                                rdmud_time_t now)
{
    rdmud_batch_t *batch = &engine->batch;
    uint32_t window = window_of(engine, flow->peer);
    batch->port = rail->port;
    rdmud_ack_fill(engine, flow, &batch->header, now);
    rdmud_rail_note_activity(rail, now);
    bool is_paced = NULL == batch->connection && rdmud_pacing_applies(flow->peer);
    rdmud_time_t interval = is_paced ? rdmud_pacing_interval(flow->peer, window) : 0;
    bool all_well = true;
    do {
        uint32_t allowed =
            is_paced ? rdmud_pacing_allowance(engine, flow, interval, now) : RDMUD_MAX_BATCH;
        if (0 == allowed) {
            break;
        }
        uint32_t most = RDMUD_MIN(rail->link->batch, rail->link->send_room);
        most = RDMUD_MIN(most, allowed);
        batch->count = batch->span_count = 0;
        all_well =
            0 != most && fill_batch(engine, flow, window, RDMUD_MIN(most, RDMUD_MAX_BATCH), now);
        if (0 != batch->count) {
            all_well &= send_batch(engine, flow, rail, window, now);
        }
        if (is_paced) {
            rdmud_pacing_note_sent(flow, batch->count, interval, now);
        }
        rdmud_stage_discard(batch);
    } while (all_well && 0 != batch->count && rdmud_flow_has_unsent(flow));
    flow->pacing.is_overdue = false; /* the chance to catch up is not saved for later */
    return all_well;
}

/* An ack is demanded for each quarter of the window, so one is always on its way when the window
 * is full, unless that has shrunk since. */
static bool is_window_crowded(const rdmud_engine_t *engine, const rdmud_flow_t *flow)
{
    return 2 * weigh(flow, flow->sent.trusted, flow->sent.trusted_bytes)
           >= window_of(engine, flow->peer);
}

void rdmud_transmit(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    const rdmud_connection_t *connection = rdmud_connection_for_packets(flow);
    engine->batch.connection = connection;
    engine->batch.mtu = rdmud_flow_mtu(flow);
    if (NULL != connection) {
        rdmud_watch_keep(engine, flow, now);
    }
    if (RDMUD_UNLIKELY(!send_batches(engine, flow, rdmud_flow_rail(flow), now))) {
        rdmud_flow_stall(engine, flow, now);
        if (NULL == connection && RDMUD_NEVER == flow->recovery.probe_at) {
            rdmud_recovery_arm_probe(engine, flow, now); /* the link may never recover */
        }
    } else if (NULL != connection && rdmud_flow_has_unsent(flow) && is_window_crowded(engine, flow)
               && !awaits_demanded_ack(flow) && rdmud_ack_ask(engine, flow, connection, now)) {
        flow->transmit.demand_seq = flow->peer->next_seq;
    }
}
