/* The packets that are not acknowledged yet. A span is a run of consecutive packets of one send
 * that share their history, so a train of packets costs one record until an ack or a loss
 * divides it. */
#ifndef RDMUD_SPAN_H
#define RDMUD_SPAN_H

#include "core/flow.h"

typedef enum rdmud_span_state {
    RDMUD_SPAN_IN_FLIGHT, /* as datagrams */
    RDMUD_SPAN_TRUSTED,   /* on the connection, which needs no loss recovery */
    /* A span in any of these states waits to be sent. */
    RDMUD_SPAN_UNSENT, /* it has its numbers, but no link has taken it */
    RDMUD_SPAN_LOST,   /* RACK has declared it lost */
    RDMUD_SPAN_PROBE,  /* after a PTO, a refusal, a break or a move; it shrinks no window */
} rdmud_span_state_t;

typedef struct rdmud_span {
    struct rdmud_span *next;
    rdmud_send_t *send;
    rdmud_time_t sent_at;       /* when it was last sent as datagrams */
    rdmud_time_t unreadable_at; /* when its memory first could not be read, or 0; see stage.h */
    uint32_t seq;
    uint32_t offset; /* where its first byte is in the send */
    uint16_t count;
    uint16_t stride; /* bytes of the send in each packet */
    uint8_t state;
    bool was_resent; /* an ack then does not tell which transmission arrived */
    bool is_fast;    /* the fast path sent it, and it has been in flight ever since */
} rdmud_span_t;

/* Leaves `count` packets in the span and puts the rest in a new one after it, if there is a rest.
 * Returns false, with nothing changed, when out of memory. */
bool rdmud_span_split(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_span_t *span,
                      uint32_t count);

static inline bool rdmud_span_is_waiting(const rdmud_span_t *span)
{
    return span->state >= RDMUD_SPAN_UNSENT;
}

/* Adds `count` packets of the span to the flow's tally for this state. `count` may be negated. */
static inline void rdmud_span_tally(rdmud_flow_t *flow, const rdmud_span_t *span, uint32_t count,
                                    rdmud_span_state_t state)
{
    if (RDMUD_SPAN_IN_FLIGHT == state) {
        flow->sent.in_flight += count;
    } else if (RDMUD_SPAN_TRUSTED == state) {
        flow->sent.trusted += count;
        flow->sent.trusted_bytes += count * span->stride;
    } else {
        flow->sent.waiting += count;
    }
}

static inline void rdmud_span_set_state(rdmud_flow_t *flow, rdmud_span_t *span,
                                        rdmud_span_state_t state)
{
    rdmud_span_tally(flow, span, -(uint32_t) span->count, span->state);
    rdmud_span_tally(flow, span, span->count, state);
    span->state = state;
    span->is_fast = false;
}

/* Gives a span the next sequence numbers and adds it to the flow. The caller passes the span's
 * `count` and `state`, here and below, so that they are constants on the fast path. */
static inline void rdmud_span_append(rdmud_flow_t *flow, rdmud_span_t *span, uint32_t count,
                                     rdmud_span_state_t state)
{
    span->next = NULL;
    span->state = state;
    span->seq = flow->peer->next_seq;
    flow->peer->next_seq += count;
    *flow->sent.spans_end = span;
    flow->sent.spans_end = &span->next;
    rdmud_span_tally(flow, span, count, state);
}

/* Takes the span that `place` points to out of the flow. The caller then owns it. */
static inline void rdmud_span_unlink(rdmud_flow_t *flow, rdmud_span_t **place, uint32_t count,
                                     rdmud_span_state_t state)
{
    rdmud_span_tally(flow, *place, -count, state);
    *place = (*place)->next;
    if (NULL == *place) {
        flow->sent.spans_end = place;
    }
}

/* Removes the first `count` packets of a span that has more than that. */
static inline void rdmud_span_trim(rdmud_flow_t *flow, rdmud_span_t *span, uint32_t count)
{
    rdmud_span_tally(flow, span, -count, span->state);
    span->seq += count;
    span->offset += count * span->stride;
    span->count = (uint16_t) (span->count - count);
}

/* Records that the link has taken all packets of a waiting span. */
static inline void rdmud_span_mark_sent(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                        rdmud_span_t *span, bool is_trusted, rdmud_time_t now)
{
    if (RDMUD_UNLIKELY(RDMUD_SPAN_UNSENT != span->state)) {
        engine->counters.retransmits += span->count;
        engine->counters.probes += RDMUD_SPAN_PROBE == span->state ? span->count : 0;
        span->was_resent = true;
    }
    span->sent_at = now;
    rdmud_span_set_state(flow, span, is_trusted ? RDMUD_SPAN_TRUSTED : RDMUD_SPAN_IN_FLIGHT);
}

#endif
