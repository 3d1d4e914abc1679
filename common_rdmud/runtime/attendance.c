#include "common_rdmud/runtime/attendance.h"

enum {
    POLLS_PER_ROUND = 128 /* between two looks at the pulses of other threads' contexts */
};

/* Its address tells this thread from the others. */
static _Thread_local struct {
    unsigned polls;
    unsigned pulses[RDMUD_MAX_CONTEXTS]; /* as last seen */
} self;

/* Threads may lose each other's counts, which does no harm and spares a locked instruction. */
static void beat(rdmud_context_t *context)
{
    unsigned pulse = atomic_load_explicit(&context->pulse, memory_order_relaxed);
    atomic_store_explicit(&context->pulse, pulse + 1, memory_order_relaxed);
}

static bool is_ours(const rdmud_context_t *context)
{
    return &self == atomic_load_explicit(&context->attendant, memory_order_relaxed);
}

rdmud_context_t *rdmud_attend_among_several(uint32_t communicator)
{
    rdmud_context_t *context =
        &rdmud_transport.contexts[communicator % (uint32_t) rdmud_transport.context_count];
    if (!is_ours(context)) {
        atomic_store_explicit(&context->attendant, &self, memory_order_relaxed);
    }
    beat(context);
    return context;
}

static void take_over_if_deserted(rdmud_context_t *context)
{
    unsigned pulse = atomic_load_explicit(&context->pulse, memory_order_relaxed);
    if (pulse == self.pulses[context->index]) {
        atomic_store_explicit(&context->attendant, &self, memory_order_relaxed);
    }
    self.pulses[context->index] = pulse;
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
            take_over_if_deserted(context);
        }
    }
    return count;
}
