#include "common_rdmud/runtime/assist.h"

#include "common_rdmud/runtime/transport.h"

#define SHORTEST_PAUSE (20 * RDMUD_MICROSECOND)

static bool has_work(const rdmud_context_t *context)
{
    return NULL != context->assist.visit
           && (rdmud_engine_has_tagged(context->engine, RDMUD_FIRST_MTL_TAG)
               || (context->has_shm && !rdmud_shm_is_empty(&context->shm))
               || atomic_load_explicit(&context->assist.awaits_room, memory_order_relaxed));
}

static bool pay_visit(rdmud_context_t *context)
{
    bool (*visit)(rdmud_context_t *) = context->assist.visit;
    rdmud_unlock(&context->lock);
    bool has_moved = visit(context);
    rdmud_lock(&context->lock);
    return has_moved;
}

/* Nothing will wake the helper for work that a visit has left. It looks again soon while such work
 * has been moving, and once in each interval otherwise. */
static rdmud_time_t next_visit(const rdmud_context_t *context, rdmud_time_t now)
{
    rdmud_time_t interval = rdmud_params.progress_interval * RDMUD_MICROSECOND;
    return now + RDMUD_MIN(RDMUD_MAX(now - context->assist.moved_at, SHORTEST_PAUSE), interval);
}

rdmud_time_t rdmud_assist_round(rdmud_context_t *context)
{
    rdmud_engine_t *engine = context->engine;
    int arrivals = rdmud_engine_poll(engine, true, rdmud_now());
    bool was_woken = context->has_shm && rdmud_shm_take_wake_ups(&context->shm);
    bool has_moved = has_work(context) && pay_visit(context);
    if (context->has_shm) {
        rdmud_shm_arm_if_empty(&context->shm);
    }
    if (0 != arrivals) {
        rdmud_engine_shelve(engine);
    }
    rdmud_time_t now = rdmud_now();
    /* A program that is polling will now put off the helper, so that neighbours stop waking it. */
    if (0 != arrivals || was_woken) {
        context->busy_at = now;
        atomic_store_explicit(&context->is_quiet, false, memory_order_relaxed);
    }
    if (has_moved) {
        context->assist.moved_at = now;
    }
    rdmud_engine_flush(engine, now);
    /* More packets may be waiting behind a batch without showing on the descriptors. */
    if (0 != arrivals) {
        return 0;
    }
    rdmud_time_t deadline = rdmud_engine_deadline(engine);
    return has_work(context) ? RDMUD_MIN(deadline, next_visit(context, now)) : deadline;
}

void rdmud_assist_enable(rdmud_context_t *context, bool (*visit)(rdmud_context_t *context))
{
    rdmud_lock(&context->lock);
    context->assist.visit = visit;
    rdmud_unlock(&context->lock);
}

bool rdmud_assist_begin(rdmud_context_t *context)
{
    rdmud_lock(&context->lock);
    bool is_free = 0 == context->delivery_depth;
    if (is_free) {
        context->delivery_depth++;
        context->deliverer = rdmud_this_thread();
    }
    rdmud_unlock(&context->lock);
    return is_free;
}

void rdmud_assist_end(rdmud_context_t *context)
{
    rdmud_lock(&context->lock);
    context->delivery_depth--;
    rdmud_unlock(&context->lock);
}

bool rdmud_assist_next_event(rdmud_context_t *context, bool with_messages, rdmud_event_t *event)
{
    rdmud_lock(&context->lock);
    bool is_taken =
        rdmud_engine_next_tagged(context->engine, RDMUD_FIRST_MTL_TAG, with_messages, event);
    rdmud_unlock(&context->lock);
    return is_taken;
}

void rdmud_assist_finish_event(rdmud_context_t *context, const rdmud_event_t *event)
{
    rdmud_lock(&context->lock);
    rdmud_engine_finish_event(context->engine, event);
    rdmud_unlock(&context->lock);
}
