/* The program's side of the engine: sending and making progress, from any thread. */
#ifndef RDMUD_PROGRESS_H
#define RDMUD_PROGRESS_H

#include "common_rdmud/runtime/helper.h"
#include "common_rdmud/runtime/operation.h"
#include "common_rdmud/runtime/pollers.h"
#include "core/send/fast_send.h"

/* Each returns the number of things that happened. The second is for opal_progress. */
int rdmud_context_progress(rdmud_context_t *context);
int rdmud_progress(void);

/* Releases the lock after a call that may have left work for later. */
static inline void rdmud_leave_busy(rdmud_context_t *context, rdmud_time_t now)
{
    context->busy_at = now;
    atomic_store_explicit(&context->is_quiet, false, memory_order_relaxed);
    if (RDMUD_UNLIKELY(context->helper.is_dormant)) {
        rdmud_helper_wake(context);
    }
    rdmud_unlock(&context->lock);
}

/* A copied message that is being written. */
typedef struct rdmud_reservation {
    rdmud_context_t *context;
    rdmud_peer_t *peer;
    uint8_t *bytes;
    rdmud_time_t now;
    rdmud_time_t lap;
    bool is_fast;
} rdmud_reservation_t;

/* As rdmud_send_reserve. On success the caller holds the lock until rdmud_commit. */
static RDMUD_IN_LINE bool rdmud_reserve(rdmud_reservation_t *reservation, rdmud_context_t *context,
                                        rdmud_peer_t *peer, uint16_t tag, size_t length)
{
    rdmud_lock(&context->lock);
    reservation->context = context;
    reservation->peer = peer;
    reservation->now = rdmud_now();
    reservation->bytes =
        rdmud_fast_reserve(context->engine, peer->flow, tag, length, reservation->now);
    reservation->is_fast = NULL != reservation->bytes;
    if (!reservation->is_fast) {
        rdmud_helper_expect_work(context);
        reservation->bytes =
            rdmud_send_reserve(context->engine, peer, tag, length, reservation->now);
    }
    reservation->lap = rdmud_lap(&context->stopwatch, RDMUD_STEP_send_reserve, reservation->now);
    if (RDMUD_UNLIKELY(NULL == reservation->bytes)) {
        rdmud_leave_busy(context, reservation->now);
        return false;
    }
    return true;
}

static RDMUD_IN_LINE void rdmud_commit(const rdmud_reservation_t *reservation)
{
    rdmud_context_t *context = reservation->context;
    rdmud_time_t lap = rdmud_lap(&context->stopwatch, RDMUD_STEP_send_copy, reservation->lap);
    bool has_room =
        RDMUD_LIKELY(reservation->is_fast)
            ? rdmud_fast_commit(context->engine, reservation->peer->flow, reservation->now)
            : rdmud_send_commit(context->engine, reservation->peer, reservation->now);
    (void) rdmud_lap(&context->stopwatch, RDMUD_STEP_send_transmit, lap);
    if (RDMUD_UNLIKELY(!has_room)) {
        /* A program that only sends never polls, and would never see the acks. */
        (void) rdmud_progress_without_delivery(context);
    }
    rdmud_leave_busy(context, reservation->now);
}

/* As rdmud_send_post. */
static inline bool rdmud_post(rdmud_context_t *context, rdmud_peer_t *peer, rdmud_send_t *send)
{
    rdmud_lock(&context->lock);
    rdmud_time_t now = rdmud_now();
    rdmud_helper_expect_work(context);
    bool posted = rdmud_send_post(context->engine, peer, send, now);
    (void) rdmud_lap(&context->stopwatch, RDMUD_STEP_send_post, now);
    rdmud_leave_busy(context, now);
    return posted;
}

/* As rdmud_rma_start. */
bool rdmud_operate(rdmud_operation_t *operation);

#endif
