/* Unacknowledged packets. A span is consecutive packets of one send that share their history, so a
 * train of packets costs one record until an ack or a loss divides it. */
#ifndef RDMUD_SPAN_H
#define RDMUD_SPAN_H

#include "core/flow.h"

typedef enum rdmud_span_state {
    RDMUD_SPAN_IN_FLIGHT,
    /* These wait to be sent: */
    RDMUD_SPAN_UNSENT,
    RDMUD_SPAN_LOST,
    RDMUD_SPAN_PROBE,
} rdmud_span_state_t;

typedef struct rdmud_span {
    struct rdmud_span *next;
    rdmud_send_t *send;
    rdmud_time_t sent_at;       /* the latest time */
    rdmud_time_t unreadable_at; /* the first time, or 0; see stage.h */
    uint32_t seq;
    uint32_t offset; /* of its first byte in the send */
    uint16_t count;
    uint16_t stride; /* bytes of the send in each packet */
    uint8_t state;
    bool was_resent; /* so an ack does not tell which copy arrived */
    bool is_fast;    /* made for fast_send.h, and in flight ever since it was sent */
} rdmud_span_t;

/* Leaves `count` packets in the span and puts the rest in a new one after it, if there is a rest.
 * Returns false, with nothing changed, when out of memory. */
bool rdmud_span_split(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_span_t *span,
                      uint32_t count);

/* Moves a span that is in flight to one of the waiting states. */
static inline void rdmud_span_recall(rdmud_flow_t *flow, rdmud_span_t *span,
                                     rdmud_span_state_t state)
{
    span->state = state;
    span->is_fast = false;
    flow->in_flight -= span->count;
    flow->waiting += span->count;
}

#endif
