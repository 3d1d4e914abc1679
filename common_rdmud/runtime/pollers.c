#include "common_rdmud/runtime/pollers.h"

enum {
    /* A thread checks the heartbeats of the other contexts once in this many polls. */
    POLLS_PER_ROUND = 128
};

/* The address of this variable identifies the thread. */
static _Thread_local struct {
    unsigned polls;
    unsigned heartbeats[RDMUD_MAX_CONTEXTS]; /* of each context, as this thread last saw them */
} self;

/* This is not an atomic increment, which would cost a locked instruction. A lost count does no
 * harm, because readers only look for a change. */
static void beat(rdmud_context_t *context)
{
    unsigned heartbeat = atomic_load_explicit(&context->heartbeat, memory_order_relaxed);
    atomic_store_explicit(&context->heartbeat, heartbeat + 1, memory_order_relaxed);
}

static bool is_ours(const rdmud_context_t *context)
{
    return &self == atomic_load_explicit(&context->poller, memory_order_relaxed);
}

rdmud_context_t *rdmud_claim_among_several(uint32_t communicator)
{
    rdmud_context_t *context =
        &rdmud_transport.contexts[communicator % (uint32_t) rdmud_transport.context_count];
    if (!is_ours(context)) {
        atomic_store_explicit(&context->poller, &self, memory_order_relaxed);
    }
    beat(context);
    return context;
}

static void claim_if_unpolled(rdmud_context_t *context)
{
    unsigned heartbeat = atomic_load_explicit(&context->heartbeat, memory_order_relaxed);
    if (heartbeat == self.heartbeats[context->index]) {
        atomic_store_explicit(&context->poller, &self, memory_order_relaxed);
    }
    self.heartbeats[context->index] = heartbeat;
}

int rdmud_poll_among_several(rdmud_poll_t poll)
{
    bool ends_round = 0 == ++self.polls % POLLS_PER_ROUND;
    int count = 0;
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        rdmud_context_t *context = &rdmud_transport.contexts[i];
        if (is_ours(context)) {
            beat(context);
            count += poll(context);
        } else if (ends_round) {
            claim_if_unpolled(context);
        }
    }
    return count;
}
