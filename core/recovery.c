#include "core/recovery.h"

#include "core/inbox.h"
#include "core/path.h"
#include "core/promotion.h"
#include "core/send.h"
#include "core/span.h"

#include <string.h>

enum {
    /* Doubling at every probe would let a few losses in a crowded queue bench a sender for long. */
    PROBES_PER_DOUBLING = 4,
    MAX_BACKOFF = 20 * PROBES_PER_DOUBLING,
    /* A receiver that refuses will invite, so then a probe only makes up for a lost invitation. */
    REFUSED_BACKOFF = 4 * PROBES_PER_DOUBLING,
    MAX_REORDERING = 4,
    LOSSES_TO_FORGET = 16, /* true ones in a row, before the allowance for reordering halves */
    CLOSING_PROBES = 64,   /* at least, before a closing engine gives up */
};

#define LONGEST_USUAL_RTT (20 * RDMUD_MILLISECOND)

static inline void note_arrival(rdmud_flow_t *flow, rdmud_time_t sent_at, uint32_t seq,
                                rdmud_time_t now)
{
    if (sent_at > flow->newest_sent_at
        || (sent_at == flow->newest_sent_at && rdmud_seq_before(flow->newest_seq, seq))) {
        flow->newest_sent_at = sent_at;
        flow->newest_seq = seq;
        flow->newest_rtt = now - sent_at;
    }
}

/* Removes the first `count` packets of the span at `place`, and the span if that is all of it. */
static RDMUD_IN_LINE void retire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_span_t **place,
                                 uint32_t count)
{
    rdmud_span_t *span = *place;
    rdmud_send_t *send = span->send;
    *(RDMUD_SPAN_IN_FLIGHT == span->state ? &flow->in_flight : &flow->waiting) -= count;
    if (count == span->count) {
        *place = span->next;
        if (NULL == span->next) {
            flow->spans_end = place;
        }
        rdmud_pool_put(&engine->pool, span, sizeof(*span));
    } else {
        span->seq += count;
        span->offset += count * span->stride;
        span->count = (uint16_t) (span->count - count);
    }
    send->unacked -= count;
    if (0 == send->unacked && !send->queued) {
        rdmud_send_finish(engine, flow, send);
    }
}

/* Retires the packets from the span at `place` up to `end`, and returns how many there were. */
static RDMUD_IN_LINE uint32_t acknowledge(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                          rdmud_span_t **place, uint32_t end, rdmud_time_t now)
{
    uint32_t total = 0;
    while (NULL != *place && rdmud_seq_before((*place)->seq, end)) {
        const rdmud_span_t *span = *place;
        uint32_t count = RDMUD_MIN(span->count, end - span->seq);
        if (!span->was_resent && RDMUD_SPAN_UNSENT != span->state) {
            note_arrival(flow, span->sent_at, span->seq + count - 1, now);
        }
        retire(engine, flow, place, count);
        total += count;
    }
    return total;
}

static rdmud_range_t range_at(const uint8_t *ranges, size_t offset)
{
    rdmud_range_t range;
    memcpy(&range, ranges + offset, sizeof(range));
    return range;
}

static bool ranges_are_possible(const uint8_t *ranges, size_t size, uint32_t sent)
{
    uint32_t end = 0;
    for (size_t offset = 0; offset < size; offset += sizeof(rdmud_range_t)) {
        rdmud_range_t range = range_at(ranges, offset);
        if (range.start < end || range.end <= range.start || range.end > sent) {
            return false;
        }
        end = range.end;
    }
    return true;
}

static uint32_t acknowledge_ranges(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                   const uint8_t *ranges, size_t size, rdmud_time_t now)
{
    uint32_t base = flow->peer->acked;
    uint32_t total = 0;
    rdmud_span_t **place = &flow->spans;
    for (size_t offset = 0; offset < size; offset += sizeof(rdmud_range_t)) {
        rdmud_range_t range = range_at(ranges, offset);
        uint32_t start = base + range.start;
        /* Without memory to split a span, its packets are reported again or sent again. */
        for (; NULL != *place && rdmud_seq_before((*place)->seq, start); place = &(*place)->next) {
            (void) rdmud_span_split(engine, flow, *place, start - (*place)->seq);
        }
        total += acknowledge(engine, flow, place, base + range.end, now);
        if (offset == (RDMUD_MAX_RANGES - 1) * sizeof(range)) {
            flow->reported_end = base + range.end; /* there may be more than would fit */
        }
    }
    return total;
}

static inline void take_echo(rdmud_engine_t *engine, rdmud_flow_t *flow,
                             const rdmud_header_t *header, rdmud_time_t now)
{
    rdmud_time_t ticks = now >> RDMUD_STAMP_SHIFT;
    uint32_t age = (uint32_t) ticks - header->echo;
    if (RDMUD_UNLIKELY(age > ticks)) {
        return;
    }
    rdmud_time_t sent_at = (ticks - age) << RDMUD_STAMP_SHIFT;
    /* All that waited through one pause of the peer tells of that one pause. */
    bool is_outlier = now - sent_at > LONGEST_USUAL_RTT;
    if (RDMUD_LIKELY(!is_outlier) || sent_at >= flow->outlier_at) {
        flow->outlier_at = is_outlier ? now : flow->outlier_at;
        rdmud_rtt_sample(&flow->peer->rtt, now - sent_at, engine->config.min_timeout);
    }
    note_arrival(flow, sent_at, header->ack, now);
    if (RDMUD_UNLIKELY(0 != (header->flags & RDMUD_FLAG_NEEDLESS))) {
        flow->reordering = (uint8_t) RDMUD_MIN(flow->reordering + 1, MAX_REORDERING);
        flow->losses_since_needless = 0;
    }
}

/* Packets that are still unacknowledged when credit ends, or returns, have been refused. */
static RDMUD_OUT_OF_LINE void heed_refusal(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           const rdmud_header_t *header, rdmud_time_t now)
{
    if (0 != header->credit) {
        rdmud_recovery_restart(engine, flow, now);
    } else if (flow->backoff < REFUSED_BACKOFF) {
        flow->backoff = REFUSED_BACKOFF;
        rdmud_recovery_arm_probe(engine, flow, now);
    }
}

bool rdmud_recovery_take_news(rdmud_engine_t *engine, rdmud_peer_t *peer,
                              const rdmud_header_t *header, const uint8_t *ranges,
                              size_t ranges_size, rdmud_time_t now)
{
    if (RDMUD_UNLIKELY(header->ack - peer->acked > peer->next_seq - peer->acked)) {
        return rdmud_seq_before(header->ack, peer->acked); /* overtaken by a later ack */
    }
    if (0 != ranges_size
        && !ranges_are_possible(ranges, ranges_size, peer->next_seq - header->ack)) {
        return false;
    }
    bool reopened = 0 == peer->credit && 0 != header->credit;
    peer->acked = header->ack;
    peer->credit = header->credit;
    peer->is_crowded = 0 != (header->flags & RDMUD_FLAG_CROWDED);
    rdmud_flow_t *flow = peer->flow;
    if (NULL == flow) {
        return true;
    }

    flow->is_knocking &= !reopened && !rdmud_seq_before(flow->knock, header->ack);
    bool was_pressing = 2 * flow->in_flight >= peer->cwnd.packets;
    bool has_echo = 0 != (header->flags & RDMUD_FLAG_ECHO);
    uint32_t acked = acknowledge(engine, flow, &flow->spans, header->ack, now);
    if (has_echo) {
        flow->reported_end = peer->next_seq;
        take_echo(engine, flow, header, now);
    }
    if (0 != ranges_size) {
        acked += acknowledge_ranges(engine, flow, ranges, ranges_size, now);
    }
    if (has_echo || 0 != acked || 0 == header->credit) {
        peer->has_answered = true;
        flow->silence = 0;
    }
    if (0 != acked) {
        peer->data_at = now;
    }
    if (0 != acked && was_pressing) {
        rdmud_cwnd_grow(&peer->cwnd, acked, engine->config.window);
    }

    if (0 != acked || reopened) {
        flow->backoff = 0;
        flow->probe_at = flow->loss_at = RDMUD_NEVER;
        if (NULL != flow->spans) {
            rdmud_recovery_arm_probe(engine, flow, now);
        }
    }
    if (RDMUD_UNLIKELY(reopened || 0 == header->credit) && NULL != flow->spans) {
        heed_refusal(engine, flow, header, now);
    }
    if (NULL != flow->spans) {
        rdmud_recovery_find_losses(engine, flow, now);
    }
    if (rdmud_flow_has_unsent(flow)) {
        rdmud_flow_make_ready(engine, flow);
    }
    return true;
}

static bool was_overtaken(const rdmud_flow_t *flow, const rdmud_span_t *span)
{
    return span->sent_at < flow->newest_sent_at
           || (span->sent_at == flow->newest_sent_at
               && rdmud_seq_before(span->seq, flow->newest_seq));
}

void rdmud_recovery_find_losses(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_time_t patience =
        flow->newest_rtt + ((rdmud_time_t) peer->rtt.mean << flow->reordering) / 4;
    uint32_t lost = 0;
    flow->loss_at = RDMUD_NEVER;
    for (rdmud_span_t *span = flow->spans;
         NULL != span && rdmud_seq_before(span->seq, flow->reported_end); span = span->next) {
        if (RDMUD_SPAN_IN_FLIGHT != span->state) {
            continue;
        }
        if (!was_overtaken(flow, span)) {
            if (!span->was_resent) {
                break; /* all that follow were sent later still */
            }
        } else if (span->sent_at + patience > now) {
            flow->loss_at = RDMUD_MIN(flow->loss_at, span->sent_at + patience);
        } else {
            lost += span->count;
            rdmud_span_recall(flow, span, RDMUD_SPAN_LOST);
        }
    }
    rdmud_flow_wake_by(engine, flow, flow->loss_at);
    if (0 == lost) {
        return;
    }
    rdmud_cwnd_shrink(&peer->cwnd, lost);
    rdmud_promotion_count_loss(flow, lost);
    if (0 != flow->reordering && ++flow->losses_since_needless >= LOSSES_TO_FORGET) {
        flow->reordering--;
        flow->losses_since_needless = 0;
    }
    flow->must_probe = true; /* the first repair does not wait for the smaller window */
    rdmud_flow_make_ready(engine, flow);
}

static RDMUD_OUT_OF_LINE rdmud_time_t backed_off(const rdmud_engine_t *engine,
                                                 const rdmud_flow_t *flow, rdmud_time_t timeout,
                                                 rdmud_time_t now)
{
    rdmud_time_t longest = engine->config.max_timeout;
    if (engine->closing) {
        longest = RDMUD_MIN(longest, engine->config.finalize_timeout / CLOSING_PROBES);
    }
    longest = RDMUD_MAX(longest, engine->config.min_timeout);
    timeout = RDMUD_MIN(timeout << (flow->backoff / PROBES_PER_DOUBLING), longest);
    /* Senders that lost packets in one queue at one moment must not all return together. */
    uint64_t noise = (now ^ engine->config.key) * UINT64_C(0x9e3779b97f4a7c15) >> 56;
    return timeout - timeout / 4 * noise / 256;
}

void rdmud_recovery_arm_probe(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_time_t timeout = rdmud_rtt_timeout(&flow->peer->rtt, engine->config.min_timeout);
    if (rdmud_recovery_must_back_off(engine, flow, timeout)) {
        timeout = backed_off(engine, flow, timeout, now);
    }
    rdmud_recovery_probe_after(engine, flow, timeout, now);
}

static void report_silence(rdmud_engine_t *engine, const rdmud_flow_t *flow)
{
    const rdmud_engine_config_t *config = &engine->config;
    rdmud_peer_t *peer = flow->peer;
    if (!peer->has_answered && peer->always_answers && 0 != config->contact_timeout) {
        if (!peer->reported_unreachable && flow->silence >= config->contact_timeout) {
            peer->reported_unreachable =
                rdmud_inbox_add_notice(engine, peer, RDMUD_EVENT_UNREACHABLE);
        }
    } else if (!peer->main->reported_silent && !peer->main->has_left && 0 != config->silence_warning
               && flow->silence >= config->silence_warning) {
        peer->main->reported_silent = rdmud_inbox_add_notice(engine, peer, RDMUD_EVENT_SILENT);
    }
}

/* The silence after which a closing engine gives up on a peer. */
static rdmud_time_t closing_patience(const rdmud_engine_t *engine)
{
    const rdmud_engine_config_t *config = &engine->config;
    if (!engine->is_patient) {
        return config->finalize_timeout;
    }
    return 0 == config->contact_timeout
               ? RDMUD_NEVER
               : RDMUD_MAX(config->contact_timeout, config->finalize_timeout);
}

void rdmud_recovery_probe(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_span_t *oldest = flow->spans;
    if (NULL == oldest && !rdmud_flow_has_unsent(flow)) {
        flow->probe_at = RDMUD_NEVER;
        return;
    }
    if (0 == flow->silence) {
        flow->search = (rdmud_search_t){.round = flow->search.round};
    }
    /* Time that this process spent stopped or away from the engine is not the peer's silence. */
    flow->silence += flow->probe_interval;
    if (engine->closing && flow->silence >= closing_patience(engine)) {
        rdmud_flow_abandon(engine, flow);
        return;
    }
    report_silence(engine, flow);
    rdmud_path_search(engine, flow, now);
    if (NULL != oldest && RDMUD_SPAN_IN_FLIGHT == oldest->state
        && rdmud_span_split(engine, flow, oldest, 1)) {
        rdmud_span_recall(flow, oldest, RDMUD_SPAN_PROBE);
    }
    flow->must_probe = 0 != flow->waiting;
    rdmud_flow_make_ready(engine, flow);
    flow->backoff = (uint8_t) RDMUD_MIN(flow->backoff + 1, MAX_BACKOFF);
    rdmud_recovery_arm_probe(engine, flow, now);
}

void rdmud_recovery_restart(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    for (rdmud_span_t *span = flow->spans; NULL != span; span = span->next) {
        if (RDMUD_SPAN_IN_FLIGHT == span->state) {
            rdmud_span_recall(flow, span, RDMUD_SPAN_PROBE);
        }
    }
    flow->backoff = 0;
    rdmud_recovery_arm_probe(engine, flow, now);
    rdmud_flow_make_ready(engine, flow);
}

void rdmud_recovery_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    while (NULL != flow->spans) {
        const rdmud_span_t *span = flow->spans;
        if (span->count == span->send->unacked && !span->send->queued) {
            engine->counters.abandoned_messages += rdmud_send_count_messages(span->send);
        }
        retire(engine, flow, &flow->spans, span->count);
    }
    for (int lane = 0; lane < RDMUD_LANE_COUNT; lane++) {
        while (NULL != flow->queues[lane].head) {
            rdmud_send_t *send = flow->queues[lane].head;
            RDMUD_QUEUE_POP(&flow->queues[lane]);
            engine->counters.abandoned_messages += rdmud_send_count_messages(send);
            rdmud_send_finish(engine, flow, send);
        }
    }
    flow->probe_at = flow->loss_at = RDMUD_NEVER;
}
