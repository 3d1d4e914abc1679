#include "core/receive/reorder.h"

#include "core/receive/inbox.h"
#include "core/receive/reassembly.h"

static void join_if_touching(rdmud_engine_t *engine, rdmud_run_t *run)
{
    rdmud_run_t *next = run->next;
    if (NULL != next && next->start == run->end) {
        run->packets.tail->next = next->packets.head;
        run->packets.tail = next->packets.tail;
        run->end = next->end;
        run->next = next->next;
        rdmud_pool_put(&engine->pool, next, sizeof(*next));
    }
}

rdmud_verdict_t rdmud_reorder_keep(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t seq,
                                   const rdmud_payload_t *payload)
{
    rdmud_run_t **place = &flow->out_of_order;
    while (NULL != *place && rdmud_seq_before((*place)->end, seq)) {
        place = &(*place)->next;
    }
    rdmud_run_t *run = *place;
    if (NULL != run && seq != run->end && !rdmud_seq_before(seq, run->start)) {
        return RDMUD_DUPLICATE;
    }
    /* The expected packet is kept even beyond the budget, because it frees the others. It comes
     * here if it was reassembled from shards. */
    if (engine->reorder_bytes > engine->config.buffer_budget && seq != flow->peer->expected) {
        return RDMUD_NO_ROOM;
    }
    rdmud_buffer_t *buffer = rdmud_buffer_copy(engine, flow->peer, payload);
    if (NULL == buffer) {
        return RDMUD_NO_ROOM;
    }
    if (NULL == run || seq != run->end) {
        run = rdmud_pool_get(&engine->pool, sizeof(*run));
        if (NULL == run) {
            rdmud_buffer_free(engine, buffer);
            return RDMUD_NO_ROOM;
        }
        *run = (rdmud_run_t){.next = *place, .start = seq, .end = seq};
        *place = run;
    }
    RDMUD_QUEUE_PUSH(&run->packets, buffer);
    run->end++;
    join_if_touching(engine, run);
    engine->reorder_bytes += buffer->block_size;
    engine->counters.early_packets++;
    return RDMUD_ACCEPTED;
}

static rdmud_buffer_t *take_first(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_run_t *run = flow->out_of_order;
    rdmud_buffer_t *buffer = run->packets.head;
    RDMUD_QUEUE_POP(&run->packets);
    if (++run->start == run->end) {
        flow->out_of_order = run->next;
        rdmud_pool_put(&engine->pool, run, sizeof(*run));
    }
    engine->reorder_bytes -= buffer->block_size;
    return buffer;
}

bool rdmud_reorder_release(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    while (rdmud_reorder_has_expected(flow)) {
        const rdmud_buffer_t *first = flow->out_of_order->packets.head;
        if (RDMUD_PACKET_WHOLE == first->kind) {
            rdmud_inbox_add(engine, take_first(engine, flow));
            rdmud_reorder_advance(flow->peer);
            continue;
        }
        rdmud_payload_t payload = rdmud_payload_in(first);
        rdmud_verdict_t verdict = rdmud_reassembly_add(engine, flow, &payload);
        if (RDMUD_NO_ROOM == verdict) {
            return false;
        }
        rdmud_buffer_free(engine, take_first(engine, flow));
        if (RDMUD_ACCEPTED == verdict) {
            rdmud_reorder_advance(flow->peer);
        } else {
            engine->counters.malformed_packets++;
        }
    }
    return true;
}

size_t rdmud_reorder_ranges(const rdmud_flow_t *flow, rdmud_range_t ranges[RDMUD_MAX_RANGES])
{
    uint32_t base = flow->peer->expected;
    size_t count = 0;
    for (const rdmud_run_t *run = flow->out_of_order; NULL != run && count < RDMUD_MAX_RANGES;
         run = run->next) {
        ranges[count++] =
            (rdmud_range_t){(uint16_t) (run->start - base), (uint16_t) (run->end - base)};
    }
    return count;
}

bool rdmud_reorder_has_seen(const rdmud_peer_t *peer, uint32_t seq)
{
    const rdmud_run_t *run = NULL == peer->flow ? NULL : peer->flow->out_of_order;
    while (NULL != run && seq - run->start >= run->end - run->start) {
        run = run->next;
    }
    return NULL != run || rdmud_seq_before(seq, peer->expected);
}

void rdmud_reorder_discard(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    while (NULL != flow->out_of_order) {
        rdmud_buffer_free(engine, take_first(engine, flow));
    }
}
