#include "core/path/shard.h"

#include "core/send/send_queue.h"
#include "core/send/span.h"
#include "link/datagram.h"

/* Shards begin and end at multiples of a unit, so that those of two attempts complement each
 * other. */
enum {
    OVERHEAD = sizeof(rdmud_header_t) + sizeof(rdmud_shard_t),
    UNIT = RDMUD_MIN_MTU - OVERHEAD,
    MAX_UNITS = RDMUD_MAX_MTU / UNIT + 1,
};

typedef struct rdmud_shards {
    uint32_t seq;
    uint16_t total;
    uint16_t missing; /* how many units have not arrived */
    bool has[MAX_UNITS];
    uint8_t bytes[];
} rdmud_shards_t;

static uint32_t count_units(uint32_t bytes)
{
    return (bytes + UNIT - 1) / UNIT;
}

/* Each probe begins at another unit. Otherwise a queue that is too short for all the shards
 * would drop the same last ones every time. */
static uint32_t first_unit(const rdmud_flow_t *flow, uint32_t units)
{
    uint64_t noise = flow->recovery.probe_at * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return 0 == flow->recovery.backoff ? 0 : (uint32_t) noise % units;
}

/* Returns false if the link has not taken them all; the next call goes on from there. */
static bool send_in_shards(rdmud_flow_t *flow, const rdmud_datagram_t *packet)
{
    const rdmud_peer_t *peer = flow->peer;
    rdmud_link_t *link = peer->rail->link;
    uint8_t bytes[RDMUD_MAX_MTU];
    (void) rdmud_datagram_flatten(packet, bytes);
    rdmud_header_t header;
    memcpy(&header, bytes, sizeof(header));
    rdmud_shard_t shard = {.total = (uint16_t) (packet->length - sizeof(header)),
                           .kind = header.kind};
    header.kind = RDMUD_PACKET_SHARD;
    header.flags &= (uint8_t) ~RDMUD_FLAG_ACK_NOW; /* a completed packet is acknowledged at once */
    uint32_t units = count_units(shard.total);
    uint32_t taken = header.seq == flow->shard.seq ? flow->shard.offset / UNIT : 0;
    flow->shard.seq = header.seq;
    while (taken < units) {
        shard.offset = (uint16_t) ((first_unit(flow, units) + taken) % units * UNIT);
        uint32_t most = RDMUD_MIN((uint32_t) (peer->mtu - OVERHEAD) / UNIT, units - taken) * UNIT;
        uint32_t length = RDMUD_MIN(most, (uint32_t) (shard.total - shard.offset));
        rdmud_datagram_t datagram = {.length = OVERHEAD + length,
                                     .piece_count = 3,
                                     .pieces = {{&header, sizeof(header)},
                                                {&shard, sizeof(shard)},
                                                {bytes + sizeof(header) + shard.offset, length}}};
        if (0 == link->send_room || 1 != link->ops->send(link, &peer->route, &datagram, 1)) {
            flow->shard.offset = (uint16_t) (taken * UNIT);
            return false;
        }
        taken += count_units(length);
    }
    flow->shard.offset = 0;
    return true;
}

uint32_t rdmud_shards_send(rdmud_flow_t *flow, const rdmud_datagram_t *datagrams, uint32_t count)
{
    const rdmud_peer_t *peer = flow->peer;
    rdmud_link_t *link = peer->rail->link;
    uint32_t taken = 0;
    while (taken < count && 0 != link->send_room) {
        const rdmud_datagram_t *datagram = &datagrams[taken];
        if (datagram->length > peer->mtu ? !send_in_shards(flow, datagram)
                                         : 1 != link->ops->send(link, &peer->route, datagram, 1)) {
            break;
        }
        taken++;
    }
    return taken;
}

bool rdmud_shard_fits(const rdmud_payload_t *payload)
{
    rdmud_shard_t shard;
    if (payload->length <= sizeof(shard)) {
        return false;
    }
    memcpy(&shard, payload->data, sizeof(shard));
    uint32_t end = shard.offset + payload->length - (uint32_t) sizeof(shard);
    return shard.kind >= RDMUD_PACKET_WHOLE && shard.kind <= RDMUD_PACKET_BULK
           && shard.total <= RDMUD_MAX_MTU && 0 == shard.offset % UNIT
           && (end == shard.total || (end < shard.total && 0 == end % UNIT));
}

void rdmud_shards_discard(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    if (NULL != flow->shard.partial) {
        rdmud_pool_put(&engine->pool, flow->shard.partial,
                       sizeof(rdmud_shards_t) + flow->shard.partial->total);
        flow->shard.partial = NULL;
    }
}

static bool is_stale(const rdmud_flow_t *flow)
{
    return rdmud_seq_before(flow->shard.partial->seq, flow->peer->expected);
}

bool rdmud_shards_add(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t seq,
                      rdmud_payload_t *payload)
{
    rdmud_shard_t shard;
    memcpy(&shard, payload->data, sizeof(shard));
    /* The oldest packet takes precedence, since it is the one that probes repeat. */
    if (NULL != flow->shard.partial
        && (is_stale(flow) || rdmud_seq_before(seq, flow->shard.partial->seq))) {
        rdmud_shards_discard(engine, flow);
    }
    rdmud_shards_t *shards = flow->shard.partial;
    if (NULL == shards) {
        shards = flow->shard.partial = rdmud_pool_get(&engine->pool, sizeof(*shards) + shard.total);
        if (NULL == shards) {
            return false;
        }
        *shards = (rdmud_shards_t){
            .seq = seq, .total = shard.total, .missing = (uint16_t) count_units(shard.total)};
    }
    if (seq != shards->seq || shard.total != shards->total) {
        return false;
    }
    uint32_t length = payload->length - (uint32_t) sizeof(shard);
    memcpy(shards->bytes + shard.offset, payload->data + sizeof(shard), length);
    for (uint32_t unit = shard.offset / UNIT; unit * UNIT < shard.offset + length; unit++) {
        shards->missing -= shards->has[unit] ? 0 : 1;
        shards->has[unit] = true;
    }
    if (0 != shards->missing) {
        return false;
    }
    *payload =
        (rdmud_payload_t){shards->bytes, shards->total, (uint8_t) shard.kind, payload->is_control};
    return true;
}

static bool holds_oversized(const rdmud_flow_t *flow)
{
    uint32_t room = flow->peer->mtu - (uint32_t) sizeof(rdmud_header_t);
    for (const rdmud_span_t *span = flow->sent.spans; NULL != span; span = span->next) {
        bool is_whole = RDMUD_PACKET_WHOLE == span->send->kind;
        if (span->stride + (is_whole ? 0 : sizeof(rdmud_fragment_t)) > room) {
            return true;
        }
    }
    for (const rdmud_send_t *send = flow->send.queues[RDMUD_LANE_ORDERED].head; NULL != send;
         send = send->next) {
        if (send->copied && RDMUD_CONTAINER_OF(send, rdmud_copy_t, send)->capacity > room) {
            return true;
        }
    }
    return false;
}

void rdmud_shards_tidy(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    flow->shard.has_oversized = flow->shard.has_oversized && holds_oversized(flow);
    if (NULL != flow->shard.partial && is_stale(flow)) {
        rdmud_shards_discard(engine, flow);
    }
}
