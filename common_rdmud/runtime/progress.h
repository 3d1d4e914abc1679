/* The program's side of the engine: sending and making progress, from any thread. */
#ifndef RDMUD_PROGRESS_H
#define RDMUD_PROGRESS_H

#include "common_rdmud/runtime/helper.h"
#include "common_rdmud/runtime/operation.h"
#include "common_rdmud/runtime/pollers.h"
#include "core/send/fast_send.h"

/* Both return the number of events that they handled. The second is the BTL's callback for
 * opal_progress. */
int rdmud_context_progress(rdmud_context_t *context);
int rdmud_progress(void);

/* Releases the lock after a call that may have left work for later, and makes sure that the program
 * or the helper will come back to it. */
static inline void rdmud_leave_busy(rdmud_context_t *context, rdmud_time_t now)
{
    context->busy_at = now;
    atomic_store_explicit(&context->is_quiet, false, memory_order_relaxed);
    if (RDMUD_UNLIKELY(context->helper.is_dormant)) {
        rdmud_helper_wake(context);
    }
    rdmud_unlock(&context->lock);
}

/* Room in the engine for one outgoing message. The caller writes the message at `bytes`. */
typedef struct rdmud_reservation {
    rdmud_context_t *context;
    rdmud_peer_t *peer;
    uint8_t *bytes;
    rdmud_time_t now;
    rdmud_time_t lap;
    bool is_fast;
} rdmud_reservation_t;

/* Reserves room for a message, on the fast path if possible. Returns false if there is none. On
 * success the context's lock stays held until rdmud_commit. */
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

/* Sends the message that was written into the reservation, and releases the lock. */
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

/* Sends a message from where it lies: calls rdmud_send_post under the context's lock. */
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

/* Starts a put, a get or an atomic: calls rdmud_rma_start under the context's lock. */
bool rdmud_operate(rdmud_operation_t *operation);

#endif
