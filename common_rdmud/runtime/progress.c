#include "common_rdmud/runtime/progress.h"

#include "common_rdmud/diagnostics/explain.h"
#include "common_rdmud/diagnostics/usage.h"
#include "common_rdmud/runtime/departures.h"
#include "common_rdmud/runtime/failures.h"
#include "core/round.h"
#include "core/send/fast_send.h"
#include "core/send/packing.h"
#include "link/datagram.h"
#include "workarounds/common/osc_locks.h"

#include "opal/datatype/opal_convertor.h"

/* Open MPI calls for progress in its innermost loop, even while it waits on shared memory. So an
 * engine that has been idle for RDMUD_QUIET_AFTER is left to the helper, and only one call in this
 * many polls it. */
enum {
    QUIET_POLL_PERIOD = 4096
};

static inline bool may_skip(rdmud_context_t *context)
{
    if (!atomic_load_explicit(&context->is_quiet, memory_order_relaxed)) {
        return false;
    }
    /* This is not an atomic increment, which would cost a locked instruction. A lost count does no
     * harm. */
    unsigned skipped = atomic_load_explicit(&context->skipped_polls, memory_order_relaxed) + 1;
    atomic_store_explicit(&context->skipped_polls, skipped, memory_order_relaxed);
    return 0 != skipped % QUIET_POLL_PERIOD;
}

/* Releases the lock after a call that may have left work for later, and makes sure that the program
 * or the helper will come back to it. */
static RDMUD_IN_LINE void leave_busy(rdmud_context_t *context, rdmud_time_t now)
{
    context->busy_at = now;
    atomic_store_explicit(&context->is_quiet, false, memory_order_relaxed);
    if (RDMUD_UNLIKELY(context->helper.is_dormant)) {
        rdmud_helper_wake(context);
    }
    rdmud_unlock(&context->lock);
}

void rdmud_context_expect_work(rdmud_context_t *context)
{
    rdmud_lock(&context->lock);
    rdmud_helper_expect_work(context);
    leave_busy(context, rdmud_now());
}

/* Ends a send with the result of its commit, and releases the lock. */
static RDMUD_IN_LINE void leave_after_commit(rdmud_context_t *context, bool has_room,
                                             rdmud_time_t now, rdmud_time_t lap)
{
    (void) rdmud_lap(&context->stopwatch, RDMUD_STEP_send_transmit, lap);
    if (RDMUD_UNLIKELY(!has_room)) {
        /* A program that only sends never polls, and would never see the acks. */
        (void) rdmud_progress_without_delivery(context);
        rdmud_helper_put_off(context, now);
    }
    leave_busy(context, now);
}

/* Follows a call that may have held its message back, or would like to know how long it took. */
static inline void attend_to_packing(rdmud_context_t *context, rdmud_time_t now)
{
    rdmud_time_t held_since = rdmud_packing_held_since(context->engine);
    if (RDMUD_NEVER != held_since) {
        rdmud_helper_note_hold(context, held_since, now);
    }
    if (rdmud_packing_awaits_return(context->engine)) {
        rdmud_packing_note_return(context->engine, rdmud_now());
    }
}

/* The general path of a copied message. If there is a convertor, `data` gives only the length. The
 * caller has taken the lock, and this releases it. */
static RDMUD_OUT_OF_LINE bool copy_and_send(rdmud_context_t *context, rdmud_peer_t *peer,
                                            uint16_t tag, rdmud_piece_t header, rdmud_piece_t data,
                                            opal_convertor_t *convertor)
{
    rdmud_time_t now = rdmud_now();
    uint8_t *place =
        rdmud_send_reserve(context->engine, peer, tag, header.length + data.length, now);
    rdmud_time_t lap = rdmud_lap(&context->stopwatch, RDMUD_STEP_send_reserve, now);
    if (RDMUD_UNLIKELY(NULL == place)) {
        rdmud_helper_expect_work(context);
        leave_busy(context, now);
        return false;
    }
    rdmud_copy_bytes(place, header.base, header.length);
    if (NULL == convertor) {
        rdmud_send_write(context->engine, peer, place + header.length, data, now);
    } else {
        struct iovec piece = {.iov_base = place + header.length, .iov_len = data.length};
        uint32_t count = 1;
        (void) opal_convertor_pack(convertor, &piece, &count, &data.length);
    }
    lap = rdmud_lap(&context->stopwatch, RDMUD_STEP_send_copy, lap);
    bool has_room = rdmud_send_commit(context->engine, peer, now);
    /* What a connection has taken, the adapter delivers without the helper. */
    if (NULL == rdmud_fast_watched_connection(peer->flow) || rdmud_flow_has_unsent(peer->flow)) {
        rdmud_helper_expect_work(context);
    }
    attend_to_packing(context, now);
    leave_after_commit(context, has_room, now, lap);
    return true;
}

static RDMUD_OUT_OF_LINE void leave_fast_path(rdmud_context_t *context, rdmud_flow_t *flow,
                                              rdmud_time_t lap)
{
    rdmud_time_t now = rdmud_now();
    leave_after_commit(context, rdmud_fast_give_up(context->engine, flow, now), now, lap);
}

/* The rest of rdmud_send_copy. It is compiled once for a connection that needs no time, and once
 * for everything else. */
static RDMUD_IN_LINE bool try_fast_path(rdmud_context_t *context, rdmud_peer_t *peer, uint16_t tag,
                                        rdmud_piece_t header, rdmud_piece_t data,
                                        const rdmud_connection_t *watched)
{
    rdmud_engine_t *engine = context->engine;
    rdmud_flow_t *flow = peer->flow;
    rdmud_time_t now = NULL != watched ? context->busy_at : rdmud_now();
    uint8_t *place = rdmud_fast_reserve(engine, flow, tag, header.length + data.length, now);
    if (RDMUD_UNLIKELY(NULL == place)) {
        return copy_and_send(context, peer, tag, header, data, NULL);
    }
    rdmud_time_t lap = rdmud_lap(&context->stopwatch, RDMUD_STEP_send_reserve, now);
    rdmud_copy_bytes(place, header.base, header.length);
    rdmud_copy_bytes(place + header.length, data.base, data.length);
    lap = rdmud_lap(&context->stopwatch, RDMUD_STEP_send_copy, lap);
    if (RDMUD_LIKELY(NULL != watched ? rdmud_fast_send_connected(engine, flow, watched, now)
                                     : rdmud_fast_send(engine, flow, now))) {
        leave_after_commit(context, true, now, lap);
    } else {
        leave_fast_path(context, flow, lap);
    }
    return true;
}

bool rdmud_send_copy(rdmud_context_t *context, rdmud_peer_t *peer, uint16_t tag,
                     rdmud_piece_t header, rdmud_piece_t data)
{
    rdmud_lock(&context->lock);
    if (header.length + data.length > RDMUD_FAST_LENGTH) {
        return copy_and_send(context, peer, tag, header, data, NULL);
    }
    const rdmud_connection_t *watched =
        RDMUD_ENABLE_TIMERS ? NULL : rdmud_fast_watched_connection(peer->flow);
    return NULL != watched ? try_fast_path(context, peer, tag, header, data, watched)
                           : try_fast_path(context, peer, tag, header, data, NULL);
}

bool rdmud_send_packed(rdmud_context_t *context, rdmud_peer_t *peer, uint16_t tag,
                       rdmud_piece_t header, opal_convertor_t *convertor, size_t length)
{
    rdmud_lock(&context->lock);
    return copy_and_send(context, peer, tag, header, (rdmud_piece_t){NULL, length}, convertor);
}

bool rdmud_post(rdmud_context_t *context, rdmud_peer_t *peer, rdmud_send_t *send)
{
    rdmud_lock(&context->lock);
    rdmud_time_t now = rdmud_now();
    rdmud_helper_expect_work(context);
    bool posted = rdmud_send_post(context->engine, peer, send, now);
    (void) rdmud_lap(&context->stopwatch, RDMUD_STEP_send_post, now);
    leave_busy(context, now);
    return posted;
}

bool rdmud_operate(rdmud_operation_t *operation)
{
    rdmud_context_t *context = operation->context;
    rdmud_rma_kind_t kind = operation->rma.kind;
    rdmud_protocol_t transfer = RDMUD_RMA_PUT == kind ? RDMUD_PROTOCOL_PUT : RDMUD_PROTOCOL_GET;
    rdmud_usage_note(context, operation->peer, false,
                     kind < RDMUD_RMA_ADD ? transfer : RDMUD_PROTOCOL_ATOMIC,
                     operation->moved_before + operation->rma.length);
    rdmud_peer_t *peer = operation->peer; /* another thread may finish the operation at once */
    bool is_for_lock = rdmud_osc_is_lock_operation(&operation->rma);
    if (is_for_lock) {
        rdmud_osc_before_lock_operation(operation);
    }
    rdmud_lock(&context->lock);
    rdmud_time_t now = rdmud_now();
    rdmud_helper_expect_work(context);
    bool started = rdmud_rma_start(context->engine, peer, &operation->rma, now);
    attend_to_packing(context, now);
    leave_busy(context, now);
    rdmud_abandon_if_failed(peer);
    if (is_for_lock && !started) {
        rdmud_osc_after_lock_operation(operation);
    }
    return started;
}

static RDMUD_OUT_OF_LINE void finish_operation(rdmud_rma_t *rma)
{
    rdmud_operation_t *operation = RDMUD_CONTAINER_OF(rma, rdmud_operation_t, rma);
    if (RDMUD_UNLIKELY(RDMUD_RMA_DONE != rma->status) && RDMUD_RMA_NEEDS_ADAPTER != rma->status
        && !rdmud_has_failed(operation->peer)) {
        rdmud_explain_rma(operation->context, operation->peer, rma);
    }
    if (rdmud_osc_is_lock_operation(&operation->rma)) {
        rdmud_osc_after_lock_operation(operation);
    }
    operation->on_done(operation);
}

static RDMUD_OUT_OF_LINE int deliver_all(rdmud_context_t *context)
{
    if (!rdmud_round_is_connected(context->engine)) {
        rdmud_helper_expect_work(context); /* more datagrams are likely, and will need acks */
    }
    int count = 0;
    for (rdmud_event_t event; rdmud_engine_next_event(context->engine, &event); count++) {
        rdmud_unlock(&context->lock);
        if (RDMUD_LIKELY(RDMUD_EVENT_MESSAGE == event.kind)) {
            rdmud_client_for(event.tag)->on_message(context, &event);
        } else if (RDMUD_EVENT_SENT == event.kind) {
            rdmud_client_for(event.send->tag)->on_sent(event.send);
        } else if (RDMUD_EVENT_RMA == event.kind) {
            finish_operation(event.rma);
        } else if (RDMUD_EVENT_LEFT == event.kind) {
            rdmud_departures_add(rdmud_peer_name(event.peer));
        } else if (!rdmud_has_failed(event.peer)) {
            rdmud_explain_event(context, &event);
        }
        rdmud_lock(&context->lock);
        rdmud_engine_finish_event(context->engine, &event);
    }
    return count;
}

static RDMUD_IN_LINE void deliver_fast(rdmud_context_t *context, rdmud_engine_t *engine)
{
    rdmud_event_t event;
    rdmud_inbox_take_fast(engine, &event);
    rdmud_arrival_t *arrival = event.arrival;
    rdmud_unlock(&context->lock);
    rdmud_client_for(event.tag)->on_message(context, &event);
    rdmud_lock(&context->lock);
    rdmud_arrival_release(arrival);
}

/* Delivers the waiting events and returns their number. That leaves out a fast-path message, which
 * the poll has counted already. */
static RDMUD_IN_LINE int deliver(rdmud_context_t *context, rdmud_engine_t *engine)
{
    context->delivery_depth++;
    context->deliverer = rdmud_this_thread();
    if (NULL != engine->fast_message) {
        deliver_fast(context, engine);
    }
    int count = rdmud_round_has_events(engine) ? deliver_all(context) : 0;
    context->delivery_depth--;
    return count;
}

/* Sends what the engine has ready, and returns the current time. */
static RDMUD_OUT_OF_LINE rdmud_time_t flush(rdmud_context_t *context, bool was_busy,
                                            rdmud_time_t now, rdmud_time_t lap)
{
    if (was_busy) {
        /* Delivery can take long, and packets must be stamped with the time at which they leave. */
        now = rdmud_now();
        rdmud_helper_put_off(context, now);
    }
    const rdmud_counters_t *counters = &context->engine->counters;
    uint64_t new_packets = counters->sent_packets - counters->retransmits;
    rdmud_engine_flush(context->engine, now);
    if (new_packets != counters->sent_packets - counters->retransmits) {
        rdmud_helper_expect_work(context); /* new data left, such as replies to a peer's gets */
    }
    (void) rdmud_lap(&context->stopwatch, RDMUD_STEP_flush, lap);
    return now;
}

static RDMUD_OUT_OF_LINE void leave_idle(rdmud_context_t *context, rdmud_time_t now)
{
    if (RDMUD_NEVER != rdmud_engine_deadline(context->engine)) {
        leave_busy(context, now);
        return;
    }
    if (now - context->busy_at > RDMUD_QUIET_AFTER
        && RDMUD_PROGRESS_AUTO == rdmud_params.progress) {
        atomic_store_explicit(&context->is_quiet, true, memory_order_relaxed);
    }
    rdmud_unlock(&context->lock);
}

static RDMUD_OUT_OF_LINE int make_progress(rdmud_context_t *context)
{
    rdmud_lock(&context->lock);
    rdmud_engine_t *engine = context->engine;
    /* One thread at a time delivers, so that messages reach the client in order. */
    if (RDMUD_UNLIKELY(
            NULL == engine
            || (0 != context->delivery_depth && rdmud_this_thread() != context->deliverer))) {
        rdmud_unlock(&context->lock);
        return 0;
    }
    rdmud_helper_note_poll(context);
    rdmud_time_t began = RDMUD_ENABLE_TIMERS ? rdmud_now() : 0;
    int count = rdmud_round_begin(engine);
    /* Without the helper, nobody else would see to the timers if the program's polls are rare. */
    if (!RDMUD_ENABLE_TIMERS && context->helper.is_running
        && rdmud_round_take_timeless(engine, count)) {
        count = 1 + deliver(context, engine);
        leave_busy(context, RDMUD_LIKELY(rdmud_round_end_timeless(engine))
                                ? context->busy_at
                                : flush(context, true, 0, 0));
        return count;
    }
    rdmud_time_t now = rdmud_now();
    count = rdmud_round_go_on(engine, count, now);
    rdmud_time_t lap =
        rdmud_lap(&context->stopwatch, 0 == count ? RDMUD_STEP_poll_empty : RDMUD_STEP_poll, began);
    count += deliver(context, engine);
    lap = 0 == count ? lap : rdmud_lap(&context->stopwatch, RDMUD_STEP_deliver, lap);
    if (RDMUD_UNLIKELY(!rdmud_round_end_idly(engine, now))) {
        now = flush(context, 0 != count, now, lap);
    } else if (0 == count) {
        leave_idle(context, now);
        return 0;
    }
    leave_busy(context, now);
    return count;
}

int rdmud_context_progress(rdmud_context_t *context)
{
    return may_skip(context) ? 0 : make_progress(context);
}

int rdmud_progress(void)
{
    return rdmud_poll_claimed(rdmud_context_progress);
}
