#include "core/receive/receive.h"

#include "core/departure.h"
#include "core/path/contact.h"
#include "core/path/failover.h"
#include "core/path/shard.h"
#include "core/rail.h"
#include "core/rc/connection.h"
#include "core/rc/heat.h"
#include "core/rc/watch.h"
#include "core/receive/ack.h"
#include "core/receive/reassembly.h"
#include "core/receive/reorder.h"
#include "core/rma/segment.h"
#include "core/send/recovery.h"

#include <string.h>

static inline bool records_fit(const rdmud_payload_t *payload)
{
    uint32_t end = 0;
    do {
        if (end + sizeof(rdmud_record_t) > payload->length) {
            return false;
        }
        end += (uint32_t) sizeof(rdmud_record_t) + rdmud_record_at(payload->data + end).length;
    } while (end < payload->length);
    return end == payload->length;
}

static inline bool fragment_fits(const rdmud_payload_t *payload)
{
    if (payload->length < sizeof(rdmud_fragment_t)) {
        return false;
    }
    rdmud_part_t part = rdmud_part_of(payload);
    return part.total <= RDMUD_MAX_MESSAGE && part.offset + part.length <= part.total;
}

static void drop_padding(rdmud_payload_t *payload)
{
    if ((RDMUD_PACKET_ORDERED == payload->kind || RDMUD_PACKET_BULK == payload->kind)
        && payload->length >= sizeof(rdmud_fragment_t)) {
        rdmud_part_t part = rdmud_part_of(payload);
        if (part.offset <= part.total && part.length > part.total - part.offset) {
            payload->length -= part.length - (part.total - part.offset);
        }
    }
}

static inline bool is_well_formed(const rdmud_payload_t *payload)
{
    switch (payload->kind) {
    case RDMUD_PACKET_WHOLE:
        return records_fit(payload);
    case RDMUD_PACKET_ORDERED:
    case RDMUD_PACKET_BULK:
        return fragment_fits(payload);
    case RDMUD_PACKET_SHARD:
        return rdmud_shard_fits(payload);
    case RDMUD_PACKET_PING:
    case RDMUD_PACKET_PONG:
        return payload->length >= sizeof(rdmud_ping_t);
    case RDMUD_PACKET_ACK:
        return 0 == payload->length % sizeof(rdmud_range_t)
               && payload->length <= RDMUD_MAX_RANGES * sizeof(rdmud_range_t);
    case RDMUD_PACKET_FIN:
        return 0 == payload->length;
    default:
        return false;
    }
}

/* An adapter may read a packet's records after a retransmission has been acknowledged, and their
 * memory reused. Of such a late duplicate, only the header and the first record's length make
 * sense. `peer` may be NULL. */
static void count_ill_formed(rdmud_engine_t *engine, const rdmud_peer_t *peer, uint32_t seq,
                             const rdmud_payload_t *payload)
{
    bool begins_well =
        RDMUD_PACKET_WHOLE == payload->kind && payload->length >= sizeof(rdmud_record_t)
        && rdmud_record_at(payload->data).length <= payload->length - sizeof(rdmud_record_t);
    if (begins_well && NULL != peer && rdmud_reorder_has_seen(peer, seq)) {
        engine->counters.duplicates++;
    } else {
        engine->counters.malformed_packets++;
    }
}

static inline bool has_right_key(const rdmud_engine_t *engine, const rdmud_peer_t *peer,
                                 const rdmud_header_t *header)
{
    if (RDMUD_LIKELY(0 == (header->flags & RDMUD_FLAG_OWN_KEY))) {
        return header->key == engine->config.key;
    }
    if (NULL == peer) {
        peer = rdmud_peer_table_find(&engine->peers, rdmud_name_on_subflow(header->sender, 0));
    }
    return NULL != peer && 0 == (peer->wire_flags & RDMUD_FLAG_OWN_KEY) && header->key == peer->key;
}

static inline rdmud_verdict_t accept_in_order(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                              rdmud_arrival_t *arrival,
                                              const rdmud_payload_t *payload)
{
    rdmud_verdict_t verdict = RDMUD_PACKET_WHOLE == payload->kind
                                  ? rdmud_inbox_add_borrowed(engine, flow->peer, arrival, payload)
                                  : rdmud_reassembly_add_borrowed(engine, flow, arrival, payload);
    if (RDMUD_LIKELY(RDMUD_ACCEPTED == verdict)) {
        rdmud_reorder_advance(flow->peer);
    }
    return verdict;
}

/* Handles a duplicate, a packet that opens or closes a gap, a packet that there is no room for,
 * and a packet that was reassembled from shards, for which `arrival` is NULL. */
static rdmud_verdict_t accept_unusual(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t seq,
                                      rdmud_arrival_t *arrival, const rdmud_payload_t *payload)
{
    uint32_t expected = flow->peer->expected;
    if (rdmud_seq_before(seq, expected)) {
        return RDMUD_DUPLICATE;
    }
    if (seq - expected >= RDMUD_MAX_WINDOW) {
        return RDMUD_MALFORMED;
    }
    if (flow->incast.awaits_grant
        || (engine->unread_bytes > engine->config.buffer_budget && !payload->is_control)) {
        return RDMUD_NO_ROOM;
    }
    rdmud_verdict_t verdict =
        seq == expected && NULL != arrival && !rdmud_reorder_has_expected(flow)
            ? accept_in_order(engine, flow, arrival, payload)
            : rdmud_reorder_keep(engine, flow, seq, payload);
    /* If this fails, sending the ack arranges another try. */
    (void) rdmud_reorder_release(engine, flow);
    return verdict;
}

/* A packet from a connection has no stamp, and is acknowledged by other data or by the watch. */
static inline void owe_ack(rdmud_engine_t *engine, rdmud_flow_t *flow, const rdmud_header_t *header,
                           bool is_connected, rdmud_time_t now)
{
    if (!is_connected) {
        rdmud_ack_owe_timed(engine, flow, header->stamp, now);
    }
}

/* Only an accepted packet or a duplicate may be echoed, because an echo tells the sender that its
 * earlier unacknowledged packets were overtaken. */
static void answer_unusual(rdmud_engine_t *engine, rdmud_flow_t *flow, const rdmud_header_t *header,
                           rdmud_verdict_t verdict, bool is_connected, rdmud_time_t now)
{
    switch (verdict) {
    case RDMUD_ACCEPTED:
        owe_ack(engine, flow, header, is_connected, now);
        if (0 != (header->flags & RDMUD_FLAG_REPAIR)) {
            rdmud_heat_count_loss(flow, 1);
        }
        break;
    case RDMUD_DUPLICATE:
        engine->counters.duplicates++;
        rdmud_rail_tend(flow->peer->rail, now); /* our acks may not be leaving */
        owe_ack(engine, flow, header, is_connected, now);
        if (0 != (header->flags & RDMUD_FLAG_REPAIR)) {
            rdmud_ack_note_spurious(flow);
        }
        break;
    case RDMUD_NO_ROOM:
        engine->counters.refused_packets++;
        if (is_connected) {
            rdmud_ack_note_refusal(flow);
        }
        break;
    case RDMUD_MALFORMED:
        engine->counters.malformed_packets++;
        break;
    }
    rdmud_ack_soon(engine, flow);
}

static void receive_shard(rdmud_engine_t *engine, rdmud_flow_t *flow, const rdmud_header_t *header,
                          rdmud_payload_t payload, rdmud_time_t now)
{
    if (header->seq - flow->peer->expected >= RDMUD_MAX_WINDOW) {
        answer_unusual(engine, flow, header,
                       accept_unusual(engine, flow, header->seq, NULL, &payload), false, now);
    } else if (rdmud_shards_add(engine, flow, header->seq, &payload)) {
        rdmud_verdict_t verdict = is_well_formed(&payload)
                                      ? accept_unusual(engine, flow, header->seq, NULL, &payload)
                                      : RDMUD_MALFORMED;
        rdmud_shards_discard(engine, flow);
        answer_unusual(engine, flow, header, verdict, false, now);
    }
}

static RDMUD_IN_LINE void receive_data(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                       const rdmud_header_t *header, rdmud_arrival_t *arrival,
                                       const rdmud_payload_t *payload, bool is_connected,
                                       rdmud_time_t now)
{
    /* After a peer has left, its name is on late duplicates, or on the first packets of a new
     * process, which will send them again. */
    rdmud_flow_t *flow = peer->main->has_left ? NULL : rdmud_flow_of(engine, peer, now);
    if (RDMUD_UNLIKELY(NULL == flow)) {
        engine->counters.refused_packets++;
        return;
    }
    rdmud_peer_note_data(peer, now);
    /* The watch counts each packet of a connection once. A long one stands for more datagrams. */
    rdmud_heat_count(engine, flow, is_connected ? payload->length / peer->mtu : 1);
    if (0 != (header->flags & RDMUD_FLAG_ACK_NOW)) {
        rdmud_credit_count_sender(engine, peer);
        rdmud_ack_soon(engine, flow);
    }
    if (RDMUD_UNLIKELY(RDMUD_PACKET_SHARD == payload->kind)) {
        receive_shard(engine, flow, header, *payload, now);
        return;
    }
    rdmud_verdict_t verdict = RDMUD_ACCEPTED;
    if (RDMUD_LIKELY(header->seq == peer->expected && NULL == flow->out_of_order
                     && engine->unread_bytes <= engine->config.buffer_budget)) {
        verdict = accept_in_order(engine, flow, arrival, payload);
        if (RDMUD_LIKELY(RDMUD_ACCEPTED == verdict)) {
            owe_ack(engine, flow, header, is_connected, now);
            return;
        }
    } else {
        verdict = accept_unusual(engine, flow, header->seq, arrival, payload);
    }
    answer_unusual(engine, flow, header, verdict, is_connected, now);
}

/* Answers an ack that demands one. */
static void answer_ask(rdmud_engine_t *engine, rdmud_peer_t *peer, const rdmud_header_t *header,
                       bool is_connected, rdmud_time_t now)
{
    rdmud_flow_t *flow = peer->main->has_left ? NULL : rdmud_flow_of(engine, peer, now);
    if (NULL != flow) {
        owe_ack(engine, flow, header, is_connected, now);
        rdmud_ack_soon(engine, flow);
    }
}

static void receive_ping(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_rail_t *rail,
                         const rdmud_arrival_t *arrival, const rdmud_header_t *header,
                         const rdmud_payload_t *payload, rdmud_time_t now)
{
    engine->counters.received_packets++;
    if (RDMUD_PACKET_PING == header->kind) {
        rdmud_failover_take_ping(engine, peer, rail, arrival, header, payload, now);
    } else if (NULL != peer) {
        rdmud_failover_take_pong(engine, peer, payload, now);
    }
}

/* Handles a packet from a sender that is not in the peer table, and returns the new peer.
 * Returns NULL, having counted the packet, if it is to be dropped. */
static rdmud_peer_t *meet_stranger(rdmud_engine_t *engine, rdmud_rail_t *rail,
                                   const rdmud_arrival_t *arrival, const rdmud_header_t *header)
{
    bool is_data = header->kind < RDMUD_PACKET_ACK;
    /* A stranger has never heard from us. So it can only have sent its first packets, or the
     * empty one of send/stage.h, whose sequence number comes just before them. */
    if (RDMUD_FIRST_SEQ != header->ack
        || (is_data && header->seq - (RDMUD_FIRST_SEQ - 1) > RDMUD_MAX_WINDOW)) {
        engine->counters.malformed_packets++;
        return NULL;
    }
    /* This only tells of credit, and the data that follows will repeat it. */
    if (!is_data) {
        engine->counters.received_packets++;
        return NULL;
    }
    rdmud_peer_t *peer = rdmud_peer_add_stranger(engine, rail, arrival, header->sender);
    engine->counters.refused_packets += NULL == peer ? 1 : 0;
    return peer;
}

static inline void receive_packet(rdmud_engine_t *engine, rdmud_rail_t *rail,
                                  rdmud_arrival_t *arrival, const uint8_t *packet, uint32_t length,
                                  bool is_marked, rdmud_time_t now)
{
    rdmud_header_t header;
    if (RDMUD_UNLIKELY(length < sizeof(header))) {
        engine->counters.stray_packets++;
        return;
    }
    memcpy(&header, packet, sizeof(header));
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, header.sender);
    if (RDMUD_UNLIKELY(!has_right_key(engine, peer, &header))) {
        engine->counters.stray_packets++;
        return;
    }
    rdmud_payload_t payload = {packet + sizeof(header), length - (uint32_t) sizeof(header),
                               header.kind, 0 != (header.flags & RDMUD_FLAG_CONTROL)};
    if (0 != (header.flags & RDMUD_FLAG_PADDED)) {
        drop_padding(&payload);
    }
    if (RDMUD_UNLIKELY(!is_well_formed(&payload))) {
        count_ill_formed(engine, peer, header.seq, &payload);
        return;
    }
    bool is_data = header.kind < RDMUD_PACKET_ACK;
    if (RDMUD_UNLIKELY(header.kind >= RDMUD_PACKET_PING)) {
        receive_ping(engine, peer, rail, arrival, &header, &payload, now);
        return;
    }
    if (RDMUD_UNLIKELY(NULL == peer)) {
        peer = meet_stranger(engine, rail, arrival, &header);
        if (NULL == peer) {
            return;
        }
    }
    if (RDMUD_UNLIKELY(!rdmud_recovery_take_ack(engine, peer, &header, payload.data,
                                                is_data ? 0 : payload.length, now))) {
        engine->counters.malformed_packets++;
        return;
    }
    engine->counters.received_packets++;
    if (RDMUD_LIKELY(is_data)) {
        receive_data(engine, peer, &header, arrival, &payload, false, now);
        if (RDMUD_UNLIKELY(is_marked) && NULL != peer->flow) {
            rdmud_ack_note_mark(engine, peer->flow);
        }
    } else if (RDMUD_PACKET_FIN == header.kind) {
        rdmud_departure_take_fin(engine, peer, now);
    } else if (0 != (header.flags & RDMUD_FLAG_ACK_NOW)) {
        answer_ask(engine, peer, &header, false, now);
    }
}

/* Reads the header of a packet from a connection into the usual form, and finds its payload.
 * Returns false if it is malformed. */
static bool expand_header(const rdmud_peer_t *peer, const rdmud_arrival_t *arrival,
                          rdmud_header_t *header, rdmud_payload_t *payload)
{
    struct {
        rdmud_short_header_t numbers;
        rdmud_extension_t extension;
    } form;
    if (arrival->length < sizeof(form)) {
        return false;
    }
    memcpy(&form, arrival->data, sizeof(form));
    *header = (rdmud_header_t){.seq = form.numbers.seq,
                               .ack = form.numbers.ack,
                               .credit = peer->credit,
                               .kind = RDMUD_PACKET_WHOLE,
                               .flags = peer->has_incast ? RDMUD_FLAG_INCAST : 0};
    uint32_t length = sizeof(form.numbers);
    if (form.extension.type >= RDMUD_EXTENDED) {
        header->kind = (uint8_t) ((form.extension.type - RDMUD_EXTENDED) >> 8);
        header->flags = (uint8_t) (form.extension.type & ~RDMUD_FLAG_ECHO);
        header->credit = form.extension.credit;
        length = sizeof(form);
    }
    *payload = (rdmud_payload_t){arrival->data + length, arrival->length - length, header->kind,
                                 0 != (header->flags & RDMUD_FLAG_CONTROL)};
    return header->kind <= RDMUD_PACKET_ACK && RDMUD_PACKET_SHARD != header->kind
           && is_well_formed(payload);
}

static RDMUD_OUT_OF_LINE void receive_connected(rdmud_engine_t *engine, rdmud_arrival_t *arrival,
                                                rdmud_time_t now)
{
    rdmud_flow_t *flow = ((const rdmud_connection_t *) arrival->owner)->flow;
    rdmud_peer_t *peer = flow->peer;
    rdmud_header_t header = {0};
    rdmud_payload_t payload = {0};
    arrival->holders = 1;
    if (!expand_header(peer, arrival, &header, &payload)) {
        count_ill_formed(engine, peer, header.seq, &payload);
    } else if (!rdmud_recovery_take_ack(engine, peer, &header, payload.data,
                                        RDMUD_PACKET_ACK == header.kind ? payload.length : 0,
                                        now)) {
        engine->counters.malformed_packets++;
    } else {
        engine->counters.received_packets++;
        if (RDMUD_PACKET_ACK != header.kind) {
            rdmud_watch_keep(engine, flow, now);
            receive_data(engine, peer, &header, arrival, &payload, true, now);
        } else if (0 != (header.flags & RDMUD_FLAG_ACK_NOW)) {
            answer_ask(engine, peer, &header, true, now);
        }
    }
    rdmud_arrival_let_go(arrival);
}

static RDMUD_OUT_OF_LINE void receive_arrival(rdmud_engine_t *engine, rdmud_rail_t *rail,
                                              rdmud_arrival_t *arrival, rdmud_time_t now)
{
    const uint8_t *packet = arrival->data;
    uint32_t left = arrival->length;
    rdmud_link_t *link = rail->link;
    if (RDMUD_UNLIKELY(0 == left) && NULL != link->rdma && NULL != arrival->owner) {
        rdmud_segment_end_link_transfer(engine, arrival);
        link->ops->release(link, arrival);
        return;
    }
    bool is_marked = NULL != link->ops->is_marked && link->ops->is_marked(link, arrival);
    arrival->holders = 1;
    do {
        uint32_t length = RDMUD_MIN(left, arrival->stride);
        receive_packet(engine, rail, arrival, packet, length, is_marked, now);
        packet += length;
        left -= length;
    } while (0 != left);
    rdmud_arrival_let_go(arrival);
}

static RDMUD_OUT_OF_LINE bool receive_one_message(rdmud_engine_t *engine, rdmud_arrival_t *arrival,
                                                  rdmud_time_t now)
{
    return rdmud_fast_receive(engine, arrival, RDMUD_PACKET_WHOLE, now);
}

/* The inbox holds only one message of the fast path, so only the last arrival is tried as one. It
 * often follows an ack that the peer's helper thread has sent by itself. */
void rdmud_receive(rdmud_engine_t *engine, rdmud_rail_t *rail, int count, rdmud_time_t now)
{
    for (int i = 0; i < count; i++) {
        rdmud_arrival_t *arrival = engine->arrivals[i];
        if (NULL != rail->rc) {
            if (!(i + 1 == count && rdmud_fast_receive_connected(engine, arrival))) {
                receive_connected(engine, arrival, now);
            }
        } else if (!rdmud_fast_receive(engine, arrival, RDMUD_PACKET_ACK, now)
                   && !(i + 1 == count && receive_one_message(engine, arrival, now))) {
            receive_arrival(engine, rail, arrival, now);
        }
    }
}
