#include "core/receive/ack.h"

#include "core/receive/incast.h"
#include "core/receive/reorder.h"

enum {
    /* A sender demands about four acks for each window, so a census lasts two of the fastest
     * sender's windows: long enough to meet all who compete with it, however slow the network. */
    CENSUS_DEMANDS = 8,
};

static bool send_alone(rdmud_engine_t *engine, const rdmud_rail_t *rail, const rdmud_route_t *route,
                       const void *packet, size_t length)
{
    if (!rail->send_one(rail->link, route, packet, (uint32_t) length)) {
        return false;
    }
    engine->counters.acks++;
    return true;
}

static rdmud_ack_delay_t delay_of(const rdmud_ack_state_t *ack, rdmud_time_t now)
{
    if (!ack->is_timed) {
        return (rdmud_ack_delay_t){UINT16_MAX, UINT16_MAX};
    }
    return (rdmud_ack_delay_t){rdmud_wire_microseconds((uint32_t) now - ack->found_at),
                               ack->unseen};
}

static bool send_ack(rdmud_engine_t *engine, rdmud_flow_t *flow,
                     const rdmud_connection_t *connection, uint8_t flags, rdmud_time_t now)
{
    struct {
        rdmud_header_t header;
        rdmud_range_t ranges[RDMUD_MAX_RANGES];
    } packet;
    rdmud_ack_fill(engine, flow, &packet.header, now);
    /* The request to resend is made only once, so it takes the connection if there is one. */
    bool must_ask_again = flow->ack.has_refused && 0 != packet.header.credit;
    bool asks_again = must_ask_again && connection == rdmud_connection_for_packets(flow);
    bool has_transfers = NULL != flow->connection && 0 != flow->connection->transfers;
    packet.header.kind = RDMUD_PACKET_ACK;
    packet.header.flags |= flags | flow->ack.flags | (asks_again ? RDMUD_FLAG_RESEND : 0)
                           | (has_transfers ? RDMUD_FLAG_TRANSFERS : 0)
                           | (flow->ack.is_marked ? RDMUD_FLAG_MARKED : 0);
    packet.header.delay = delay_of(&flow->ack, now);
    size_t length =
        sizeof(packet.header) + rdmud_reorder_ranges(flow, packet.ranges) * sizeof(rdmud_range_t);

    rdmud_rail_t *rail = NULL == connection ? flow->peer->rail : connection->rail;
    const rdmud_route_t *route = NULL == connection ? &flow->peer->route : &connection->route;
    size_t skipped = NULL == connection ? 0 : rdmud_header_shorten(&packet.header, true);
    rdmud_rail_note_activity(rail, now);
    if (!send_alone(engine, rail, route, (const uint8_t *) &packet + skipped, length - skipped)) {
        return false;
    }
    flow->ack.has_refused &= !asks_again;
    flow->ack.is_marked = false;
    rdmud_ack_note_told(flow);
    rdmud_ack_settle(flow);
    if (RDMUD_UNLIKELY(must_ask_again && !asks_again)) {
        flow->ack.is_urgent = true;
        rdmud_flow_stall(engine, flow, now);
    }
    /* If packets were left in the reorder buffer for lack of memory, the ack timer tries them
     * again. */
    if (rdmud_reorder_has_expected(flow) && !flow->incast.awaits_grant) {
        flow->ack.due_at = now + engine->config.min_timeout;
        rdmud_flow_wake_by(engine, flow, flow->ack.due_at);
    }
    return true;
}

/* Only a datagram can echo one. */
bool rdmud_ack_send(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    const rdmud_connection_t *connection = rdmud_connection_for_packets(flow);
    if (NULL == connection || 0 != flow->ack.flags) {
        return send_ack(engine, flow, NULL, 0, now);
    }
    return send_ack(engine, flow, connection, 0, now)
           || (!flow->ack.has_refused && send_ack(engine, flow, NULL, 0, now));
}

bool rdmud_ack_ask(rdmud_engine_t *engine, rdmud_flow_t *flow, const rdmud_connection_t *connection,
                   rdmud_time_t now)
{
    return send_ack(engine, flow, 0 == flow->ack.flags ? connection : NULL, RDMUD_FLAG_ACK_NOW,
                    now);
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
    (void) send_alone(engine, peer->rail, &peer->route, &header, sizeof(header));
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
