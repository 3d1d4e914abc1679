#include "core/send/recovery.h"

#include "core/rail.h"
#include "core/rc/heat.h"
#include "core/send/pacing.h"
#include "core/send/rts.h"
#include "core/send/send_queue.h"
#include "core/send/span.h"

#include <string.h>

#define HOST_QUEUE_TIME RDMUD_MILLISECOND

enum {
    /* If the PTO doubled at every probe, a few losses in a full queue would idle a sender for
     * long. */
    PROBES_PER_DOUBLING = 4,
    MAX_BACKOFF = 20 * PROBES_PER_DOUBLING,
    /* A receiver that gives no credit will say when there is some again, so a probe then only
     * makes up for the loss of that ack. */
    REFUSED_BACKOFF = 4 * PROBES_PER_DOUBLING,
    ASKING_BACKOFF = 3 * PROBES_PER_DOUBLING, /* the watch has waited for long already */
    MAX_REORDERING = 4,
    LOSSES_TO_FORGET = 16, /* passes that find losses, none spurious, halve the window */
    CLOSING_PROBES = 64,   /* the fewest probes before a closing engine gives up */
    HOST_QUEUE_BYTES = 96 << 10,
};

/* Removes the first `count` packets of the span at `place`, and the span if that is all of it. */
static RDMUD_IN_LINE void retire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_span_t **place,
                                 uint32_t count)
{
    rdmud_span_t *span = *place;
    rdmud_send_t *send = span->send;
    if (count == span->count) {
        rdmud_span_unlink(flow, place, count, span->state);
        rdmud_pool_put(&engine->pool, span, sizeof(*span));
    } else {
        rdmud_span_trim(flow, span, count);
    }
    rdmud_send_acknowledge(engine, flow, send, count);
}

static void take_spurious(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    engine->counters.undone_backoffs +=
        rdmud_congestion_take_spurious(&flow->congestion, &flow->peer->cwnd);
}

/* Retires the packets from the span at `place` up to `end`, and returns how many there were. */
static RDMUD_IN_LINE uint32_t retire_up_to(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           rdmud_span_t **place, uint32_t end, rdmud_time_t now)
{
    uint32_t total = 0;
    while (NULL != *place && rdmud_seq_before((*place)->seq, end)) {
        const rdmud_span_t *span = *place;
        uint32_t count = RDMUD_MIN(span->count, end - span->seq);
        if (!span->was_resent && RDMUD_SPAN_UNSENT != span->state
            && RDMUD_SPAN_TRUSTED != span->state) {
            rdmud_recovery_note_delivered(flow, span->sent_at, span->seq + count - 1, now);
        }
        if (RDMUD_UNLIKELY(RDMUD_SPAN_LOST == span->state) && count == span->count) {
            take_spurious(engine, flow); /* it has arrived before its repair could leave */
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
    rdmud_span_t **place = &flow->sent.spans;
    for (size_t offset = 0; offset < size; offset += sizeof(rdmud_range_t)) {
        rdmud_range_t range = range_at(ranges, offset);
        uint32_t start = base + range.start;
        /* Without memory to split a span, its packets are reported again or sent again. */
        for (; NULL != *place && rdmud_seq_before((*place)->seq, start); place = &(*place)->next) {
            (void) rdmud_span_split(engine, flow, *place, start - (*place)->seq);
        }
        total += retire_up_to(engine, flow, place, base + range.end, now);
        if (offset == (RDMUD_MAX_RANGES - 1) * sizeof(range)) {
            flow->recovery.reported_end = base + range.end; /* there may be more than would fit */
        }
    }
    return total;
}

/* Gives the congestion window the network's part of an RTT sample. A process that is busy or
 * descheduled delays packets too, but credit keeps it from dropping them. */
static void sample_network(rdmud_flow_t *flow, rdmud_ack_delay_t delay, rdmud_time_t rtt,
                           rdmud_time_t now)
{
    rdmud_time_t held = delay.held * RDMUD_MICROSECOND;
    if (held <= rtt && UINT16_MAX != delay.held && UINT16_MAX != delay.unseen) {
        rdmud_time_t most = rtt - held;
        const rdmud_rail_t *rail = flow->peer->rail;
        rdmud_time_t unseen = delay.unseen * RDMUD_MICROSECOND + rdmud_rail_longest_wait(rail, now)
                              + rail->batch_time;
        rdmud_congestion_sample(&flow->congestion, &flow->peer->cwnd,
                                most - RDMUD_MIN(unseen, most), most);
    }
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
    rdmud_recovery_sample_rtt(engine, flow, sent_at, now);
    if (RDMUD_PACKET_ACK == header->kind) {
        sample_network(flow, header->delay, now - sent_at, now);
    }
    /* An echo names no packet. With the cumulative ack in its place, no unacknowledged packet of
     * the same send time counts as overtaken. */
    rdmud_recovery_note_delivered(flow, sent_at, header->ack, now);
    if (RDMUD_UNLIKELY(0 != (header->flags & RDMUD_FLAG_SPURIOUS))) {
        flow->recovery.reordering =
            (uint8_t) RDMUD_MIN(flow->recovery.reordering + 1, MAX_REORDERING);
        flow->recovery.losses_since_spurious = 0;
        take_spurious(engine, flow);
    }
}

/* Has every packet in this state sent again. */
static void recall(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_span_state_t state)
{
    for (rdmud_span_t *span = flow->sent.spans; NULL != span; span = span->next) {
        if (state == span->state) {
            rdmud_span_set_state(flow, span, RDMUD_SPAN_PROBE);
        }
    }
    rdmud_flow_make_ready(engine, flow);
}

/* Without credit the receiver may refuse our datagrams, so we probe less often. When credit
 * returns, all that are in flight are sent again. */
static RDMUD_OUT_OF_LINE void heed_refusal(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           const rdmud_header_t *header, rdmud_time_t now)
{
    if (0 != header->credit) {
        rdmud_recovery_restart(engine, flow, now);
    } else if (flow->recovery.backoff < REFUSED_BACKOFF) {
        flow->recovery.backoff = REFUSED_BACKOFF;
        rdmud_recovery_arm_probe(engine, flow, now);
    }
}

/* A window may have grown beyond the credit, and cutting only that excess would slow nothing. */
static uint32_t usable_window(const rdmud_peer_t *peer)
{
    return 0 == peer->credit ? peer->cwnd.packets : rdmud_pacing_credit(peer);
}

/* Linux lets a TCP flow keep only a few trains in its own host's queue, or a millisecond of data.
 * A sender that filled that queue until it overflowed would leave TCP almost nothing. */
static bool crowds_own_host(const rdmud_flow_t *flow)
{
    const rdmud_peer_t *peer = flow->peer;
    const rdmud_link_t *link = peer->rail->link;
    return peer->rtt.mean > rdmud_cwnd_min_rtt(&peer->cwnd) + HOST_QUEUE_TIME
           && rdmud_congestion_sees_queue(&flow->congestion) && NULL != link->ops->backlog
           && link->ops->backlog(link) > HOST_QUEUE_BYTES;
}

/* Of an ack that a later one has overtaken, only the request to resend still counts, since that is
 * made once. Returns false for an ack of packets that were never sent. */
static RDMUD_OUT_OF_LINE bool take_outdated(rdmud_engine_t *engine, const rdmud_peer_t *peer,
                                            const rdmud_header_t *header)
{
    bool is_possible = rdmud_seq_before(header->ack, peer->acked);
    if (is_possible && RDMUD_PACKET_ACK == header->kind && 0 != (header->flags & RDMUD_FLAG_RESEND)
        && NULL != peer->flow) {
        recall(engine, peer->flow, RDMUD_SPAN_TRUSTED);
    }
    return is_possible;
}

bool rdmud_recovery_process_ack(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                const rdmud_header_t *header, const uint8_t *ranges,
                                size_t ranges_size, rdmud_time_t now)
{
    if (RDMUD_UNLIKELY(header->ack - peer->acked > peer->next_seq - peer->acked)) {
        return take_outdated(engine, peer, header);
    }
    if (0 != ranges_size
        && !ranges_are_possible(ranges, ranges_size, peer->next_seq - header->ack)) {
        return false;
    }
    bool reopened = 0 == peer->credit && 0 != header->credit;
    rdmud_recovery_note_header(peer, header);
    rdmud_flow_t *flow = peer->flow;
    if (NULL == flow) {
        return true;
    }

    rdmud_rts_take_ack(flow, header->ack, reopened);
    bool was_pressing = 2 * flow->sent.in_flight >= peer->cwnd.packets;
    bool has_echo = 0 != (header->flags & RDMUD_FLAG_ECHO);
    uint32_t acked = retire_up_to(engine, flow, &flow->sent.spans, header->ack, now);
    if (has_echo) {
        flow->recovery.reported_end = peer->next_seq;
        take_echo(engine, flow, header, now);
    }
    if (0 != ranges_size) {
        acked += acknowledge_ranges(engine, flow, ranges, ranges_size, now);
    }
    if (has_echo || 0 != acked || 0 == header->credit) {
        rdmud_recovery_note_answer(flow);
    }
    if (0 != acked) {
        rdmud_peer_note_data(peer, now);
    }
    rdmud_congestion_take_ack(&flow->congestion, header->ack);
    if (0 != acked && was_pressing) {
        if (RDMUD_UNLIKELY(crowds_own_host(flow))) {
            rdmud_cwnd_yield(&peer->cwnd);
        } else {
            rdmud_congestion_grow(&flow->congestion, &peer->cwnd, acked, engine->config.window);
        }
    }

    if (0 != acked || reopened) {
        rdmud_recovery_note_progress(engine, flow, now);
    }
    if (RDMUD_PACKET_ACK == header->kind) {
        flow->recovery.peer_has_transfers = 0 != (header->flags & RDMUD_FLAG_TRANSFERS);
        if (RDMUD_UNLIKELY(0 != (header->flags & RDMUD_FLAG_RESEND))) {
            recall(engine, flow, RDMUD_SPAN_TRUSTED);
        }
        if (RDMUD_UNLIKELY(0 != (header->flags & RDMUD_FLAG_MARKED))) {
            engine->counters.backoffs += rdmud_congestion_take_mark(
                &flow->congestion, &peer->cwnd, usable_window(peer), peer->next_seq);
        }
    }
    if (RDMUD_UNLIKELY(reopened || 0 == header->credit) && rdmud_recovery_needs_probe(flow)) {
        heed_refusal(engine, flow, header, now);
    }
    if (0 != flow->sent.in_flight) {
        rdmud_recovery_find_losses(engine, flow, now);
    }
    if (rdmud_flow_has_unsent(flow)) {
        rdmud_flow_make_ready(engine, flow);
    }
    return true;
}

static bool was_overtaken(const rdmud_flow_t *flow, const rdmud_span_t *span)
{
    return span->sent_at < flow->recovery.newest_sent_at
           || (span->sent_at == flow->recovery.newest_sent_at
               && rdmud_seq_before(span->seq, flow->recovery.newest_seq));
}

void rdmud_recovery_find_losses(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_time_t patience = flow->recovery.newest_rtt
                            + ((rdmud_time_t) peer->rtt.mean << flow->recovery.reordering) / 4;
    rdmud_time_t lossless_since = rdmud_rail_lossless_since(peer->rail, now);
    rdmud_loss_t loss = {0};
    flow->recovery.loss_at = RDMUD_NEVER;
    for (rdmud_span_t *span = flow->sent.spans;
         NULL != span && rdmud_seq_before(span->seq, flow->recovery.reported_end);
         span = span->next) {
        if (RDMUD_SPAN_IN_FLIGHT != span->state) {
            continue;
        }
        if (!was_overtaken(flow, span)) {
            if (!span->was_resent) {
                break; /* all that follow were sent later still */
            }
            continue;
        }
        rdmud_time_t due = span->sent_at + patience;
        if (span->sent_at > lossless_since) {
            due += engine->config.max_timeout;
        }
        if (due > now) {
            flow->recovery.loss_at = RDMUD_MIN(flow->recovery.loss_at, due);
        } else {
            loss = (rdmud_loss_t){loss.packets + span->count, loss.runs + 1,
                                  span->seq + span->count - 1};
            rdmud_span_set_state(flow, span, RDMUD_SPAN_LOST);
        }
    }
    rdmud_flow_wake_by(engine, flow, flow->recovery.loss_at);
    if (0 == loss.packets) {
        return;
    }
    engine->counters.backoffs += rdmud_congestion_take_loss(&flow->congestion, &peer->cwnd, &loss,
                                                            usable_window(peer), peer->next_seq);
    rdmud_heat_count_loss(flow, loss.packets);
    if (0 != flow->recovery.reordering
        && ++flow->recovery.losses_since_spurious >= LOSSES_TO_FORGET) {
        flow->recovery.reordering--;
        flow->recovery.losses_since_spurious = 0;
    }
    flow->recovery.may_exceed_window =
        true; /* the first repair does not wait for the smaller window */
    rdmud_flow_make_ready(engine, flow);
}

rdmud_time_t rdmud_recovery_back_off(const rdmud_engine_t *engine, const rdmud_flow_t *flow,
                                     rdmud_time_t timeout, rdmud_time_t now)
{
    rdmud_time_t longest = engine->config.max_timeout;
    if (engine->closing) {
        longest = RDMUD_MIN(longest, engine->config.finalize_timeout / CLOSING_PROBES);
    }
    longest = RDMUD_MAX(longest, engine->config.min_timeout);
    timeout = RDMUD_MIN(timeout << (flow->recovery.backoff / PROBES_PER_DOUBLING), longest);
    /* Senders that lost packets in one queue at one moment must not all return together. */
    uint64_t noise = (now ^ engine->config.key) * UINT64_C(0x9e3779b97f4a7c15) >> 56;
    return timeout - timeout / 4 * noise / 256;
}

void rdmud_recovery_forget_silence(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    flow->recovery.silence = 0;
    flow->recovery.backoff = 0;
    rdmud_recovery_arm_probe(engine, flow, now);
}

bool rdmud_recovery_count_silence(rdmud_flow_t *flow)
{
    if (NULL == flow->sent.spans && !rdmud_flow_has_unsent(flow)) {
        flow->recovery.probe_at = RDMUD_NEVER;
        return false;
    }
    /* Time that this process spent stopped or away from the engine is not the peer's silence. */
    flow->recovery.silence += flow->recovery.probe_interval;
    return true;
}

void rdmud_recovery_probe(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_span_t *oldest = flow->sent.spans;
    if (NULL != oldest && RDMUD_SPAN_IN_FLIGHT == oldest->state
        && rdmud_span_split(engine, flow, oldest, 1)) {
        rdmud_span_set_state(flow, oldest, RDMUD_SPAN_PROBE);
    }
    flow->recovery.may_exceed_window = 0 != flow->sent.waiting;
    rdmud_flow_make_ready(engine, flow);
    flow->recovery.backoff = (uint8_t) RDMUD_MIN(flow->recovery.backoff + 1, MAX_BACKOFF);
    rdmud_recovery_arm_probe(engine, flow, now);
}

void rdmud_recovery_begin_asking(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    if (RDMUD_NEVER == flow->recovery.probe_at || 0 == flow->recovery.probe_interval) {
        flow->recovery.backoff = RDMUD_MAX(flow->recovery.backoff, ASKING_BACKOFF);
        rdmud_recovery_arm_probe(engine, flow, now);
    }
}

void rdmud_recovery_restart(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    recall(engine, flow, RDMUD_SPAN_IN_FLIGHT);
    flow->recovery.backoff = 0;
    rdmud_recovery_arm_probe(engine, flow, now);
}

void rdmud_recovery_replay(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    if (0 == flow->sent.trusted) {
        return;
    }
    /* A packet of the connection becomes many shards, which the window counts as one. */
    rdmud_peer_t *peer = flow->peer;
    uint32_t shards = flow->sent.trusted_bytes / flow->sent.trusted / peer->mtu + 1;
    peer->cwnd.packets = (uint16_t) RDMUD_MAX(peer->cwnd.packets / shards, RDMUD_MIN_CWND);
    recall(engine, flow, RDMUD_SPAN_TRUSTED);
    flow->recovery.backoff = 0;
    rdmud_recovery_arm_probe(engine, flow, now);
}

void rdmud_recovery_abandon(rdmud_engine_t *engine, rdmud_flow_t *flow)
{
    while (NULL != flow->sent.spans) {
        const rdmud_span_t *span = flow->sent.spans;
        if (span->count == span->send->unacked && !span->send->queued) {
            engine->counters.abandoned_messages += rdmud_send_count_messages(span->send);
        }
        retire(engine, flow, &flow->sent.spans, span->count);
    }
    rdmud_send_abandon_queued(engine, flow);
    flow->recovery.probe_at = flow->recovery.loss_at = RDMUD_NEVER;
}
