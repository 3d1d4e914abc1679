#include "core/receive/ack.h"

#include "core/receive/incast.h"
#include "core/receive/reorder.h"

enum {
    /* A sender demands about four acks for each window, so a census lasts two of the fastest
     * sender's windows: long enough to meet all who compete with it, however slow the network. */
    CENSUS_DEMANDS = 8,
};

static bool send_alone(rdmud_engine_t *engine, const rdmud_peer_t *peer, const void *packet,
                       size_t length)
{
    if (!peer->rail->send_one(peer->rail->link, &peer->route, packet, (uint32_t) length)) {
        return false;
    }
    engine->counters.acks++;
    return true;
}

bool rdmud_ack_send(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    struct {
        rdmud_header_t header;
        rdmud_range_t ranges[RDMUD_MAX_RANGES];
    } packet;
    rdmud_ack_fill(engine, flow, &packet.header, now);
    packet.header.kind = RDMUD_PACKET_ACK;
    packet.header.flags |= flow->ack.flags;
    size_t range_count = rdmud_reorder_ranges(flow, packet.ranges);

    rdmud_rail_note_activity(flow->peer->rail, now);
    if (!send_alone(engine, flow->peer, &packet,
                    sizeof(packet.header) + range_count * sizeof(rdmud_range_t))) {
        return false;
    }
    rdmud_ack_settle(flow);
    /* If packets were left in the reorder buffer for lack of memory, the ack timer tries them
     * again. */
    if (rdmud_reorder_has_expected(flow) && !flow->incast.awaits_grant) {
        flow->ack.due_at = now + engine->config.min_timeout;
        rdmud_flow_wake_by(engine, flow, flow->ack.due_at);
    }
    return true;
}

void rdmud_ack_expire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    flow->ack.due_at = RDMUD_NEVER;
    rdmud_ack_soon(engine, flow);
    if (!rdmud_reorder_release(engine, flow) && !flow->incast.awaits_grant) {
        flow->ack.due_at = now + engine->config.min_timeout;
    }
}

void rdmud_ack_send_fin(rdmud_engine_t *engine, const rdmud_peer_t *peer)
{
    rdmud_header_t header = {.key = peer->key,
                             .sender = rdmud_name_on_subflow(engine->config.name, peer->name),
                             .ack = peer->expected,
                             .kind = RDMUD_PACKET_FIN,
                             .flags = peer->wire_flags};
    (void) send_alone(engine, peer, &header, sizeof(header));
}

void rdmud_credit_share(rdmud_engine_t *engine)
{
    uint32_t senders = RDMUD_MAX(engine->census.senders, engine->census.previous_senders);
    for (int i = 0; i < engine->rail_count; i++) {
        uint32_t share = engine->rails[i].room / RDMUD_MAX(senders, 1);
        engine->rails[i].credit = (uint16_t) RDMUD_MAX(share, 1);
    }
}

void rdmud_credit_count_sender(rdmud_engine_t *engine, rdmud_peer_t *peer)
{
    rdmud_census_t *census = &engine->census;
    if (peer->census == census->number && 0 != peer->ack_demands) {
        if (++peer->ack_demands <= CENSUS_DEMANDS) {
            return;
        }
        *census = (rdmud_census_t){.previous_senders = census->senders,
                                   .number = (uint16_t) (census->number + 1)};
    }
    peer->census = census->number;
    peer->ack_demands = 1;
    census->senders++;
    rdmud_credit_share(engine);
}

void rdmud_credit_ration(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_header_t *header,
                         rdmud_time_t now)
{
    if (rdmud_inbox_is_backed_up(engine)) {
        header->credit = 0;
        flow->ack.is_choked = engine->choking = true;
    }
    if (engine->incast.is_active) {
        rdmud_incast_announce(engine, flow, header, now);
    }
}

void rdmud_credit_reopen(rdmud_engine_t *engine)
{
    if (engine->unread_bytes > engine->config.buffer_budget / 4) {
        return;
    }
    engine->choking = false;
    for (uint32_t i = 0; i < engine->timers.count; i++) {
        rdmud_flow_t *flow = rdmud_flow_at(engine, i);
        if (flow->ack.is_choked) {
            flow->ack.is_choked = false;
            rdmud_ack_soon(engine, flow);
        }
    }
}
