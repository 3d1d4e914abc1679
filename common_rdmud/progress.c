#include "common_rdmud/progress.h"

#include "common_rdmud/explain.h"
#include "common_rdmud/usage.h"

/* An engine that has been idle this long is left to the helper, but for one call in so many:
 * Open MPI calls here in its innermost loop, also while it waits on shared memory. */
#define QUIET_AFTER (20 * RDMUD_MILLISECOND)
enum {
    QUIET_POLL_PERIOD = 4096
};

static inline bool may_skip(rdmud_context_t *context)
{
    if (!atomic_load_explicit(&context->is_quiet, memory_order_relaxed)) {
        return false;
    }
    /* Threads may lose each other's counts, which does no harm and spares a locked instruction. */
    unsigned skipped = atomic_load_explicit(&context->skipped_polls, memory_order_relaxed) + 1;
    atomic_store_explicit(&context->skipped_polls, skipped, memory_order_relaxed);
    return 0 != skipped % QUIET_POLL_PERIOD;
}

bool rdmud_operate(rdmud_operation_t *operation)
{
    rdmud_context_t *context = operation->context;
    rdmud_rma_kind_t kind = operation->rma.kind;
    rdmud_protocol_t transfer = RDMUD_RMA_PUT == kind ? RDMUD_PROTOCOL_PUT : RDMUD_PROTOCOL_GET;
    rdmud_usage_note(context, operation->peer, false,
                     kind < RDMUD_RMA_ADD ? transfer : RDMUD_PROTOCOL_ATOMIC,
                     operation->rma.length);
    rdmud_lock(&context->lock);
    rdmud_time_t now = rdmud_now();
    bool started = rdmud_rma_start(context->engine, operation->peer, &operation->rma, now);
    rdmud_leave_busy(context, now);
    return started;
}

static RDMUD_OUT_OF_LINE void finish_operation(rdmud_rma_t *rma)
{
    rdmud_operation_t *operation = RDMUD_CONTAINER_OF(rma, rdmud_operation_t, rma);
    if (RDMUD_UNLIKELY(RDMUD_RMA_DONE != rma->status)) {
        rdmud_explain_rma(operation->context, operation->peer, rma);
    }
    operation->on_done(operation);
}

static RDMUD_IN_LINE int deliver(rdmud_context_t *context)
{
    rdmud_event_t event;
    if (!rdmud_engine_next_event(context->engine, &event)) {
        return 0;
    }
    int count = 0;
    context->delivery_depth++;
    context->deliverer = pthread_self();
    do {
        rdmud_unlock(&context->lock);
        if (RDMUD_LIKELY(RDMUD_EVENT_MESSAGE == event.kind)) {
            rdmud_client_for(event.tag)->on_message(context, &event);
        } else if (RDMUD_EVENT_SENT == event.kind) {
            rdmud_client_for(event.send->tag)->on_sent(event.send);
        } else if (RDMUD_EVENT_RMA == event.kind) {
            finish_operation(event.rma);
        } else {
            rdmud_explain_event(context, &event);
        }
        rdmud_lock(&context->lock);
        rdmud_engine_finish_event(context->engine, &event);
        count++;
    } while (rdmud_engine_next_event(context->engine, &event));
    context->delivery_depth--;
    return count;
}

static RDMUD_OUT_OF_LINE int make_progress(rdmud_context_t *context)
{
    rdmud_lock(&context->lock);
    rdmud_engine_t *engine = context->engine;
    /* One thread at a time delivers, so that messages reach the client in order. */
    if (RDMUD_UNLIKELY(NULL == engine
                       || (0 != context->delivery_depth
                           && !pthread_equal(context->deliverer, pthread_self())))) {
        rdmud_unlock(&context->lock);
        return 0;
    }
    rdmud_time_t now = rdmud_now();
    atomic_store_explicit(&context->polled_at, now, memory_order_relaxed);
    int count = rdmud_engine_poll(engine, false, now);
    rdmud_time_t lap =
        rdmud_lap(&context->stopwatch, 0 == count ? RDMUD_STEP_poll_empty : RDMUD_STEP_poll, now);
    count += deliver(context);
    lap = 0 == count ? lap : rdmud_lap(&context->stopwatch, RDMUD_STEP_deliver, lap);
    rdmud_time_t deadline = rdmud_engine_deadline(engine);
    if (deadline <= now && 0 != count) {
        now = rdmud_now(); /* packets must bear the time they leave, and delivery can be long */
        atomic_store_explicit(&context->polled_at, now, memory_order_relaxed);
    }
    rdmud_engine_flush(engine, now);
    if (deadline <= now) {
        (void) rdmud_lap(&context->stopwatch, RDMUD_STEP_flush, lap);
    }

    if (0 != count || RDMUD_NEVER != deadline) {
        rdmud_leave_busy(context, now);
        return count;
    }
    if (now - context->busy_at > QUIET_AFTER && RDMUD_PROGRESS_AUTO == rdmud_params.progress) {
        atomic_store_explicit(&context->is_quiet, true, memory_order_relaxed);
    }
    rdmud_unlock(&context->lock);
    return 0;
}

int rdmud_context_progress(rdmud_context_t *context)
{
    return may_skip(context) ? 0 : make_progress(context);
}

int rdmud_progress(void)
{
    return rdmud_poll_attended(rdmud_context_progress);
}
