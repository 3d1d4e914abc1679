#include "common_rdmud/runtime/context_lifecycle.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/helper.h"
#include "link/discovery/locality.h"
#include "link/trouble.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    PINNING_SHARE = 16 /* copies may take one part in this many of the memlock limit */
};

static size_t pinning_budget(const rdmud_open_ports_t *open)
{
    for (int i = 0; i < open->count; i++) {
        if (NULL != rdmud_pinning_link(open->links[i])) {
            size_t share = rdmud_pin_allowance() / PINNING_SHARE / (size_t) rdmud_params.contexts;
            return RDMUD_MIN(share, (size_t) rdmud_params.buffer_size);
        }
    }
    return 0;
}

static void on_shortage(void)
{
    rdmud_trouble(RDMUD_TROUBLE_MEMORY, ENOMEM);
}

/* Copies through the kernel, so that a bad address gives false and not a crash. Where a sandbox
 * forbids that system call, this is an ordinary copy. */
static bool copy_safely(void *to, const void *from, size_t length)
{
    const struct iovec sink = {to, length};
    const struct iovec source = {(void *) from, length};
    ssize_t copied = process_vm_readv(getpid(), &sink, 1, &source, 1, 0);
    if (copied < 0 && EFAULT != errno) {
        memcpy(to, from, length);
        return true;
    }
    return (size_t) copied == length;
}

void rdmud_context_start(rdmud_context_t *context, uint32_t key)
{
    const rdmud_params_t *params = &rdmud_params;
    bool has_helper = RDMUD_PROGRESS_AUTO == params->progress;
    rdmud_engine_t *engine = rdmud_engine_create(&(rdmud_engine_config_t){
        .name = rdmud_name_of(OPAL_PROC_MY_NAME),
        .key = key,
        .window = (uint32_t) params->window,
        .buffer_budget = (size_t) params->buffer_size,
        .pinning_budget = pinning_budget(&context->open),
        /* Without the helper, the end of a burst could wait until the next MPI call. */
        .pack_bursts = has_helper,
        .watches_spare_links = has_helper,
        .min_timeout = params->min_timeout * RDMUD_MICROSECOND,
        .max_timeout = params->max_timeout * RDMUD_MILLISECOND,
        .contact_timeout = params->contact_timeout * RDMUD_SECOND,
        .silence_warning = params->silence_warning * RDMUD_SECOND,
        .silence_timeout = params->silence_timeout * RDMUD_SECOND,
        .finalize_timeout = params->finalize_timeout * RDMUD_MILLISECOND,
        .segment_size = (uint32_t) params->segment_size,
        .rc_max = (uint32_t) params->rc_max,
        .rc_threshold = (uint32_t) params->rc_threshold,
        .rc_half_life = params->rc_half_life * RDMUD_MILLISECOND,
        .on_shortage = on_shortage,
        .copy_safely = copy_safely});
    if (NULL == engine) {
        RDMUD_FATAL("cannot-start", "creating its engine", strerror(ENOMEM));
    }
    for (int i = 0; i < context->open.count; i++) {
        char text[RDMUD_TEXT_SIZE];
        if (!rdmud_link_start_nearby(context->open.links[i], &context->open.ports[i], text)) {
            RDMUD_FATAL("cannot-start", context->open.ports[i].name, text);
        }
        rdmud_link_describe(context->open.links[i], text);
        rdmud_log(RDMUD_LOG_PORTS, "started %s: %s numa_node=%d", context->open.ports[i].name, text,
                  rdmud_params.verbose < RDMUD_LOG_PORTS
                      ? -1
                      : rdmud_locality_node(&context->open.ports[i]));
        rdmud_engine_add_link(engine, context->open.links[i]);
    }
    rdmud_lock(&context->lock);
    context->engine = engine;
    rdmud_unlock(&context->lock);
}

/* The components are gone by now, so messages that still arrive are acknowledged and dropped. */
static void begin_draining(rdmud_context_t *context)
{
    rdmud_helper_stop(context);
    if (!rdmud_finalize_had_fence()) {
        rdmud_engine_be_patient(context->engine);
    }
    rdmud_engine_begin_close(context->engine, rdmud_now());
}

/* Returns whether one of them was RDMUD_EVENT_TIMED_OUT. */
static bool drop_events(rdmud_engine_t *engine)
{
    bool has_timed_out = false;
    for (rdmud_event_t event; rdmud_engine_next_event(engine, &event);) {
        has_timed_out |= RDMUD_EVENT_TIMED_OUT == event.kind;
        rdmud_engine_finish_event(engine, &event);
    }
    return has_timed_out;
}

bool rdmud_contexts_drain(rdmud_context_t *contexts, int count)
{
    bool has_timed_out = false;
    for (int i = 0; i < count; i++) {
        begin_draining(&contexts[i]);
    }
    for (bool are_drained = false; !are_drained;) {
        int arrivals = 0;
        are_drained = true;
        for (int i = 0; i < count; i++) {
            arrivals += rdmud_progress_without_delivery(&contexts[i]);
            has_timed_out |= drop_events(contexts[i].engine);
            are_drained &= rdmud_engine_drained(contexts[i].engine);
        }
        if (0 == arrivals) {
            (void) sched_yield();
        }
    }
    for (int i = 0; i < count; i++) {
        rdmud_engine_leave(contexts[i].engine, rdmud_now());
    }
    return has_timed_out;
}

void rdmud_context_close(rdmud_context_t *context)
{
    if (NULL != context->engine) {
        rdmud_engine_destroy(context->engine);
    }
    if (context->has_shm) {
        rdmud_shm_close(&context->shm);
    }
    rdmud_ports_close(&context->open);
    memset(context, 0, sizeof(*context));
}
