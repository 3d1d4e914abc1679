#include "mtl_rdmud/mtl_rdmud_progress.h"

#include "common_rdmud/runtime/assist.h"
#include "mtl_rdmud/mtl_rdmud_budget.h"
#include "mtl_rdmud/mtl_rdmud_deferred.h"
#include "mtl_rdmud/mtl_rdmud_path.h"
#include "mtl_rdmud/mtl_rdmud_receive.h"
#include "mtl_rdmud/mtl_rdmud_rendezvous.h"

enum {
    RECORDS_PER_POLL = 32
};

static inline void dispatch(mtl_context_t *context, mtl_kind_t kind, mtl_data_t message,
                            const rdmud_peer_t *sender)
{
    if (RDMUD_LIKELY(MTL_EAGER == kind || MTL_RTS == kind)) {
        rdmud_envelope_t envelope;
        mtl_take_header(kind, &message, &envelope, sizeof(envelope));
        if (MTL_RTS == kind) {
            mtl_rendezvous_await_prefix(context, message);
        }
        mtl_receive_arrival(context, kind, envelope, message, sender);
    } else if (MTL_DONE == kind || MTL_DONE_WITHOUT_PREFIX == kind) {
        mtl_rendezvous_take_done(context, kind, message);
    } else if (MTL_PREFIX == kind) {
        mtl_rendezvous_take_prefix(context, message);
    } else if (MTL_CHUNK == kind) {
        mtl_rendezvous_take_chunk(context, message);
    } else if (MTL_CTS == kind) {
        mtl_rendezvous_take_cts(context, message);
    } else if (MTL_THROTTLE == kind || MTL_RESUME == kind) {
        mtl_budget_obey(context, kind, message);
    } else {
        mtl_reject(kind);
    }
}

static inline void take_message(mtl_context_t *context, const rdmud_event_t *event)
{
    if (RDMUD_LIKELY(NULL != event->data)) {
        dispatch(context, event->tag, mtl_data_at(event->data, event->length), event->peer);
    } else {
        mtl_receive_placement(context, event->placement);
    }
}

/* Returns false if the ring is empty. */
static RDMUD_IN_LINE bool take_record(mtl_context_t *context, rdmud_shm_t *shm)
{
    rdmud_shm_record_t record;
    rdmud_shm_state_t state = rdmud_shm_peek(shm, &record);
    if (RDMUD_SHM_EMPTY == state) {
        return false;
    }
    if (RDMUD_UNLIKELY(RDMUD_SHM_CORRUPT == state)) {
        mtl_reject(0);
    }
    dispatch(context, record.kind, mtl_data_at(record.data, record.length), NULL);
    rdmud_shm_consume(shm);
    return true;
}

/* The program's side */

static inline bool needs_attention(const mtl_context_t *context)
{
    return RDMUD_UNLIKELY(atomic_load_explicit(&context->needs_attention, memory_order_relaxed));
}

/* Returns 1 if that will complete a request, and otherwise 0. */
static RDMUD_OUT_OF_LINE int catch_up(mtl_context_t *context)
{
    atomic_store_explicit(&context->needs_attention, context->budget.is_spent,
                          memory_order_relaxed);
    mtl_deferred_run(context);
    if (context->budget.is_spent) {
        mtl_budget_watch(context);
    }
    return NULL != context->finished.head ? 1 : 0;
}

static inline int lock_and_catch_up(mtl_context_t *context)
{
    mtl_lock(context);
    return needs_attention(context) ? catch_up(context) : 0;
}

static RDMUD_OUT_OF_LINE int attend(mtl_context_t *context)
{
    int count = lock_and_catch_up(context);
    mtl_unlock(context);
    return count;
}

static RDMUD_OUT_OF_LINE void on_other_message(rdmud_context_t *base, const rdmud_event_t *event)
{
    mtl_context_t *context = &mtl_contexts[base->index];
    (void) lock_and_catch_up(context);
    take_message(context, event);
    mtl_unlock(context);
}

/* The event of a placement has the length 0, so the fast path declines it. */
static void on_message(rdmud_context_t *base, const rdmud_event_t *event)
{
    if (!mtl_fast_path_is_open() || MTL_EAGER != event->tag
        || !mtl_receive_fast(event->data, event->length)) {
        on_other_message(base, event);
    }
}

static void on_sent(rdmud_send_t *send)
{
    mtl_context_t *context = mtl_path_context_of(send);
    mtl_lock(context);
    mtl_path_sent(send);
    mtl_unlock(context);
}

const rdmud_client_t mtl_client = {on_message, on_sent, mtl_peers_remove};

static inline int poll_ring(mtl_context_t *context, rdmud_shm_t *shm)
{
    int count = lock_and_catch_up(context);
    while (count < RECORDS_PER_POLL && take_record(context, shm)) {
        count++;
    }
    if (RDMUD_UNLIKELY(NULL != context->blocked.head)) {
        mtl_path_retry(context);
    }
    mtl_unlock(context);
    return count;
}

int mtl_progress_network(mtl_context_t *context)
{
    int count = needs_attention(context) ? attend(context) : 0;
    return count + rdmud_context_progress(context->base);
}

static RDMUD_OUT_OF_LINE int poll_with_ring(mtl_context_t *context, rdmud_context_t *base)
{
    int count = poll_ring(context, &base->shm);
    return count + rdmud_context_progress(base);
}

static inline int poll_context(rdmud_context_t *base)
{
    mtl_context_t *context = &mtl_contexts[base->index];
    if (base->has_shm) {
        return poll_with_ring(context, base);
    }
    return needs_attention(context) ? mtl_progress_network(context) : rdmud_context_progress(base);
}

int mtl_progress(void)
{
    return rdmud_poll_claimed(poll_context);
}

/* The helper's side */

/* The helper throttles no sender, so it takes no message once the budget is spent. */
static bool may_take_message(const mtl_context_t *context)
{
    return mtl_deferred_has_room(context) && context->budget.bytes <= context->budget.limit;
}

static void take_all(mtl_context_t *context)
{
    rdmud_context_t *base = context->base;
    for (rdmud_event_t event; rdmud_assist_next_event(base, may_take_message(context), &event);
         rdmud_assist_finish_event(base, &event)) {
        if (RDMUD_EVENT_MESSAGE == event.kind) {
            take_message(context, &event);
        } else if (RDMUD_EVENT_SENT == event.kind) {
            mtl_path_sent(event.send);
        } else {
            mtl_rendezvous_take_got(event.rma);
        }
    }
    for (int i = 0; base->has_shm && i < RECORDS_PER_POLL && may_take_message(context)
                    && take_record(context, &base->shm);
         i++) {
    }
    mtl_path_retry(context);
}

/* A number that changes whenever data moves through a ring. */
static uint64_t ring_traffic(const rdmud_context_t *base)
{
    return base->shm.head + base->tally.shm_bytes;
}

/* A program that polls meanwhile is made to wait for the lock. It would otherwise spin on the core
 * that the helper needs in order to finish. */
bool mtl_progress_as_helper(rdmud_context_t *base)
{
    mtl_context_t *context = &mtl_contexts[base->index];
    if (rdmud_lock_is_held(&context->lock)) {
        return false; /* The program may be pinning or packing, and the engine must not wait. */
    }
    rdmud_lock(&context->lock);
    mtl_ask_for_attention(context);
    uint64_t before = ring_traffic(base);
    if (!context->leftovers.has_fault && rdmud_assist_begin(base)) {
        context->is_helper_inside = true;
        mtl_catch_faults(context, take_all);
        context->is_helper_inside = false;
        mtl_deferred_keep_finished(context);
        rdmud_assist_end(base);
    }
    bool has_moved = before != ring_traffic(base);
    rdmud_unlock(&context->lock);
    return has_moved;
}
