#include "tests/fuzz/forgery.h"

#include "core/rc/connection.h"
#include "core/receive/inbox.h"

enum {
    SHARD_UNIT = RDMUD_MIN_MTU - sizeof(rdmud_header_t) - sizeof(rdmud_shard_t),
    LENGTH_BITS = 11, /* of the data in one forgery */
};

/* Returns where they are. */
static uint8_t *append_zeros(forgery_t *forgery, size_t length)
{
    uint8_t *place = forgery->bytes + forgery->length;
    forgery->length += length;
    return memset(place, 0, length);
}

static void append_spoilt(forgery_t *forgery, fuzz_input_t *input, const void *head, size_t size)
{
    fuzz_spoil(input, memcpy(append_zeros(forgery, size), head, size), size);
}

/* What the victim knows of the sender. */
static const rdmud_peer_t *sender_of(const forgery_t *forgery)
{
    static const rdmud_peer_t stranger = {.expected = RDMUD_FIRST_SEQ, .acked = RDMUD_FIRST_SEQ};
    const rdmud_peer_t *peer =
        rdmud_peer_table_find(&forgery->victim->engine->peers, forgery->sender);
    return NULL == peer ? &stranger : peer;
}

/* Near either end of the window. */
static rdmud_request_t draw_request(const forgery_t *forgery, fuzz_input_t *input, uint32_t length)
{
    const rdmud_region_t *region = &forgery->window->memory.region;
    uint64_t offset = 4 * fuzz_below(input, 4);
    offset = 0 == fuzz_below(input, 2) ? offset : region->length - length - offset + 4;
    return (rdmud_request_t){region->handle.key, (uintptr_t) region->base + offset, 1, length};
}

static rdmud_offer_t draw_offer(const forgery_t *forgery)
{
    const rdmud_flow_t *flow = sender_of(forgery)->flow;
    return NULL == flow || NULL == flow->connection ? (rdmud_offer_t){.max_message = RDMUD_MIN_MTU}
                                                    : flow->connection->remote;
}

uint16_t forge_control(forgery_t *forgery, fuzz_input_t *input)
{
    uint16_t tag = fuzz_below(input, RDMUD_CONTROL_COUNT + 1);
    uint32_t length = fuzz_scaled(input, LENGTH_BITS);
    if (RDMUD_CONTROL_PUT == tag) {
        rdmud_request_t put = draw_request(forgery, input, length);
        append_spoilt(forgery, input, &put, sizeof(put));
        memset(append_zeros(forgery, length), 0xee, length);
    } else if (RDMUD_CONTROL_GET == tag) {
        rdmud_get_request_t get = {draw_request(forgery, input, length), fuzz_scaled(input, 17)};
        append_spoilt(forgery, input, &get, sizeof(get));
    } else if (RDMUD_CONTROL_ATOMIC == tag) {
        rdmud_atomic_request_t atomic = {draw_request(forgery, input, 4 + length % 2 * 4), 1, 0,
                                         fuzz_below(input, RDMUD_RMA_COMPARE_SWAP + 2)};
        append_spoilt(forgery, input, &atomic, sizeof(atomic));
    } else if (RDMUD_CONTROL_REPLY == tag) {
        rdmud_answer_t answer = {forgery->victim->engine->request_id - fuzz_below(input, 3), 0};
        append_spoilt(forgery, input, &answer, sizeof(answer));
        append_zeros(forgery, length);
    } else if (RDMUD_CONTROL_TRAFFIC == tag) {
        append_spoilt(forgery, input, &length, sizeof(length));
    } else if (RDMUD_CONTROL_OFFER == tag) {
        rdmud_offer_t offer = draw_offer(forgery);
        append_spoilt(forgery, input, &offer, sizeof(offer));
    }
    return tag;
}

/* Returns its tag. */
static uint16_t append_message(forgery_t *forgery, fuzz_input_t *input, uint8_t flags)
{
    if (0 != (flags & RDMUD_FLAG_CONTROL)) {
        return forge_control(forgery, input);
    }
    append_zeros(forgery, fuzz_scaled(input, LENGTH_BITS));
    return 0;
}

static void append_records(forgery_t *forgery, fuzz_input_t *input, uint8_t flags)
{
    for (unsigned left = 1 + fuzz_below(input, 5) / 2; 0 != left; left--) {
        uint8_t *place = append_zeros(forgery, sizeof(rdmud_record_t));
        uint32_t start = forgery->length;
        rdmud_record_t record = {.tag = append_message(forgery, input, flags)};
        record.length = forgery->length - start;
        memcpy(place, &record, sizeof(record));
    }
}

/* The next part of the message that the victim is assembling, or else the first of a new one. */
static void append_fragment(forgery_t *forgery, fuzz_input_t *input, const rdmud_header_t *header)
{
    rdmud_flow_t *flow = sender_of(forgery)->flow;
    const rdmud_buffer_t *buffer =
        NULL == flow ? NULL
                     : flow->assemblies[rdmud_lane_of(&(rdmud_payload_t){.kind = header->kind})];
    uint8_t *place = append_zeros(forgery, sizeof(rdmud_fragment_t));
    uint32_t start = forgery->length;
    rdmud_fragment_t fragment;
    if (NULL != buffer) {
        uint32_t most = fuzz_scaled(input, LENGTH_BITS + 1);
        append_zeros(forgery, RDMUD_MIN(buffer->length - buffer->filled, most));
        fragment = rdmud_fragment(buffer->filled, buffer->length, buffer->tag);
    } else {
        uint16_t tag = append_message(forgery, input, header->flags);
        uint32_t total = forgery->length - start;
        forgery->length -= fuzz_scaled(input, LENGTH_BITS) % (total + 1);
        fragment = rdmud_fragment(0, total, tag);
    }
    fuzz_spoil(input, memcpy(place, &fragment, sizeof(fragment)), sizeof(fragment));
}

/* One unit of a packet of one message. */
static void append_shard(forgery_t *forgery, fuzz_input_t *input)
{
    unsigned units = 1 + fuzz_below(input, 3);
    rdmud_shard_t shard = {fuzz_below(input, units) * SHARD_UNIT, units * SHARD_UNIT - 1,
                           RDMUD_PACKET_WHOLE};
    append_spoilt(forgery, input, &shard, sizeof(shard));
    rdmud_record_t record = {.length = shard.total - sizeof(record)};
    memcpy(append_zeros(forgery, RDMUD_MIN(SHARD_UNIT, shard.total - shard.offset)), &record,
           sizeof(record));
}

static void append_ranges(forgery_t *forgery, fuzz_input_t *input)
{
    unsigned step = 1 + fuzz_below(input, 3);
    uint16_t start = fuzz_below(input, 4);
    for (uint64_t left = fuzz_scaled(input, 6); 0 != left; left--, start += step + 1) {
        rdmud_range_t range = {start, start + step};
        memcpy(append_zeros(forgery, sizeof(range)), &range, sizeof(range));
    }
}

static void append_ping(forgery_t *forgery, fuzz_input_t *input)
{
    const rdmud_peer_t *peer = sender_of(forgery);
    unsigned choices = fuzz_byte(input);
    rdmud_ping_t ping = {
        .size = 0 != (choices & 1) ? peer->mtu : forgery->length + sizeof(ping),
        .mtu = peer->mtu,
        .path = fuzz_below(input, SIM_MAX_RAILS),
        .round = 0 != (choices & 2) && NULL != peer->flow ? peer->flow->search.round : 0,
        .must_follow = choices & 4};
    append_spoilt(forgery, input, &ping, sizeof(ping));
    append_zeros(forgery, 0 != (choices & 8) ? fuzz_scaled(input, LENGTH_BITS) : 0);
}

static rdmud_header_t draw_header(const forgery_t *forgery, fuzz_input_t *input)
{
    const rdmud_peer_t *peer = sender_of(forgery);
    rdmud_time_t now = forgery->victim->world->clock.now;
    rdmud_header_t header = {.key = forgery->victim->config.engine.key,
                             .sender = forgery->sender,
                             .credit = peer->credit};
    header.kind = fuzz_below(input, RDMUD_PACKET_PONG + 3);
    header.kind = header.kind > RDMUD_PACKET_PONG ? RDMUD_PACKET_WHOLE : header.kind;
    header.flags = fuzz_byte(input);
    header.flags &= header.flags < 128 ? RDMUD_FLAG_CONTROL | RDMUD_FLAG_ECHO : 127;
    header.key = 0 != (header.flags & RDMUD_FLAG_OWN_KEY) ? peer->key : header.key;
    header.seq = peer->expected + fuzz_scaled(input, 3);
    header.ack = peer->acked + fuzz_scaled(input, 3);
    header.echo = (now - fuzz_scaled(input, 30)) >> RDMUD_STAMP_SHIFT;
    return header;
}

void forge_packet(forgery_t *forgery, fuzz_input_t *input)
{
    rdmud_header_t header = draw_header(forgery, input);
    append_spoilt(forgery, input, &header, sizeof(header));
    if (RDMUD_PACKET_WHOLE == header.kind) {
        append_records(forgery, input, header.flags);
    } else if (RDMUD_PACKET_ORDERED == header.kind || RDMUD_PACKET_BULK == header.kind) {
        append_fragment(forgery, input, &header);
    } else if (RDMUD_PACKET_SHARD == header.kind) {
        append_shard(forgery, input);
    } else if (RDMUD_PACKET_ACK == header.kind) {
        append_ranges(forgery, input);
    } else if (header.kind >= RDMUD_PACKET_PING) {
        append_ping(forgery, input);
    }
}
