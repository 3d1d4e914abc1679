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

rdmud_verdict_t rdmud_early_keep(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t seq,
                                 const rdmud_payload_t *payload)
{
    rdmud_run_t **place = &flow->early;
    while (NULL != *place && rdmud_seq_before((*place)->end, seq)) {
        place = &(*place)->next;
    }
    rdmud_run_t *run = *place;
    if (NULL != run && seq != run->end && !rdmud_seq_before(seq, run->start)) {
        return RDMUD_DUPLICATE;
    }
    /* A packet from shards passes through here even when it is the one that frees the others. */
    if (engine->early_bytes > engine->config.buffer_budget && seq != flow->peer->expected) {
        return RDMUD_NO_ROOM;
    }
    rdmud_parcel_t *parcel = rdmud_parcel_copy(engine, flow->peer, payload);
    if (NULL == parcel) {
        return RDMUD_NO_ROOM;
    }
    if (NULL == run || seq != run->end) {
        run = rdmud_pool_get(&engine->pool, sizeof(*run));
        if (NULL == run) {
            rdmud_parcel_free(engine, parcel);
            return RDMUD_NO_ROOM;
        }
        *run = (rdmud_run_t){.next = *place, .start = seq, .end = seq};
        *place = run;
    }
    RDMUD_QUEUE_PUSH(&run->packets, parcel);
    run->end++;
    join_if_touching(engine, run);
    engine->early_bytes += parcel->block_size;
    engine->counters.early_packets++;
    return RDMUD_ACCEPTED;
}

static rdmud_parcel_t *take_first(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    rdmud_run_t *run = flow->early;
    rdmud_parcel_t *parcel = run->packets.head;
    RDMUD_QUEUE_POP(&run->packets);
    if (++run->start == run->end) {
        flow->early = run->next;
        rdmud_pool_put(&engine->pool, run, sizeof(*run));
    }
    engine->early_bytes -= parcel->block_size;
    return parcel;
}

bool rdmud_early_release(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    while (rdmud_early_is_due(flow)) {
        const rdmud_parcel_t *first = flow->early->packets.head;
        if (RDMUD_PACKET_WHOLE == first->kind) {
            rdmud_inbox_add(engine, take_first(engine, flow));
            flow->peer->expected++;
            continue;
        }
        rdmud_payload_t payload = rdmud_payload_in(first);
        rdmud_verdict_t verdict = rdmud_reassembly_add(engine, flow, &payload);
        if (RDMUD_NO_ROOM == verdict) {
            return false;
        }
        rdmud_parcel_free(engine, take_first(engine, flow));
        if (RDMUD_ACCEPTED == verdict) {
            flow->peer->expected++;
        } else {
            engine->counters.malformed_packets++;
        }
    }
    return true;
}

size_t rdmud_early_ranges(const rdmud_flow_t *flow, rdmud_range_t ranges[RDMUD_MAX_RANGES])
{
    uint32_t base = flow->peer->expected;
    size_t count = 0;
    for (const rdmud_run_t *run = flow->early; NULL != run && count < RDMUD_MAX_RANGES;
         run = run->next) {
        ranges[count++] =
            (rdmud_range_t){(uint16_t) (run->start - base), (uint16_t) (run->end - base)};
    }
    return count;
}

void rdmud_early_discard(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    while (NULL != flow->early) {
        rdmud_parcel_free(engine, take_first(engine, flow));
    }
}
