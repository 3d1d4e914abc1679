#include "common_rdmud/progress.h"

#include "common_rdmud/params.h"

/* An engine that has been idle this long is left to the helper, but for one call in so many:
 * Open MPI calls here in its innermost loop, also while it waits on shared memory. */
#define QUIET_AFTER (20 * RDMUD_MILLISECOND)
enum {
    QUIET_POLL_PERIOD = 256
};

static inline bool may_skip(rdmud_transport_t *transport)
{
    if (!atomic_load_explicit(&transport->is_quiet, memory_order_relaxed)) {
        return false;
    }
    /* Threads may lose each other's counts, which does no harm and spares a locked instruction. */
    unsigned skipped = atomic_load_explicit(&transport->skipped_polls, memory_order_relaxed) + 1;
    atomic_store_explicit(&transport->skipped_polls, skipped, memory_order_relaxed);
    return 0 != skipped % QUIET_POLL_PERIOD;
}

bool rdmud_operate(rdmud_operation_t *operation)
{
    rdmud_transport_t *transport = &rdmud_transport;
    rdmud_lock(&transport->lock);
    rdmud_time_t now = rdmud_now();
    bool started = rdmud_rma_start(transport->engine, operation->peer, &operation->rma, now);
    rdmud_leave_busy(transport, now);
    return started;
}

static void finish_operation(rdmud_rma_t *rma)
{
    rdmud_operation_t *operation = RDMUD_CONTAINER_OF(rma, rdmud_operation_t, rma);
    if (RDMUD_UNLIKELY(RDMUD_RMA_DONE != rma->status)) {
        rdmud_transport_explain_rma(operation->peer, rma);
    }
    operation->on_done(operation);
}

static inline int deliver(rdmud_transport_t *transport)
{
    rdmud_event_t event;
    if (!rdmud_engine_next_event(transport->engine, &event)) {
        return 0;
    }
    int count = 0;
    transport->delivery_depth++;
    transport->deliverer = pthread_self();
    do {
        rdmud_unlock(&transport->lock);
        if (RDMUD_LIKELY(RDMUD_EVENT_MESSAGE == event.kind)) {
            rdmud_client_for(event.tag)->on_message(&event);
        } else if (RDMUD_EVENT_SENT == event.kind) {
            rdmud_client_for(event.send->tag)->on_sent(event.send);
        } else if (RDMUD_EVENT_RMA == event.kind) {
            finish_operation(event.rma);
        } else {
            rdmud_transport_explain(&event);
        }
        rdmud_lock(&transport->lock);
        rdmud_engine_finish_event(transport->engine, &event);
        count++;
    } while (rdmud_engine_next_event(transport->engine, &event));
    transport->delivery_depth--;
    return count;
}

int rdmud_progress(void)
{
    rdmud_transport_t *transport = &rdmud_transport;
    if (may_skip(transport)) {
        return 0;
    }
    rdmud_lock(&transport->lock);
    rdmud_engine_t *engine = transport->engine;
    /* One thread at a time delivers, so that messages reach the client in order. */
    if (RDMUD_UNLIKELY(NULL == engine
                       || (0 != transport->delivery_depth
                           && !pthread_equal(transport->deliverer, pthread_self())))) {
        rdmud_unlock(&transport->lock);
        return 0;
    }
    rdmud_time_t now = rdmud_now();
    atomic_store_explicit(&transport->polled_at, now, memory_order_relaxed);
    int count = rdmud_engine_poll(engine, false, now);
    count += deliver(transport);
    rdmud_time_t deadline = rdmud_engine_deadline(engine);
    if (deadline <= now && 0 != count) {
        now = rdmud_now(); /* packets must bear the time they leave, and delivery can be long */
    }
    rdmud_engine_flush(engine, now);

    if (0 != count || RDMUD_NEVER != deadline) {
        rdmud_leave_busy(transport, now);
        return count;
    }
    if (now - transport->busy_at > QUIET_AFTER && RDMUD_PROGRESS_AUTO == rdmud_params.progress) {
        atomic_store_explicit(&transport->is_quiet, true, memory_order_relaxed);
    }
    rdmud_unlock(&transport->lock);
    return 0;
}
