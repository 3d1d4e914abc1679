#include "common_rdmud/diagnostics/statistics.h"

#include "common_rdmud/runtime/pins.h"
#include "common_rdmud/runtime/transport.h"

static void add_link(rdmud_statistics_t *total, const rdmud_link_t *link)
{
    total->posts += link->posts;
    total->link_errors += link->errors;
}

static void add_context(rdmud_statistics_t *total, rdmud_context_t *context)
{
    /* The MTL counts under a lock of its own, so these may lag a little. */
#define ADD_TALLY(name, meaning) total->name += context->tally.name;
    RDMUD_TALLY(ADD_TALLY)
    rdmud_lock(&context->lock);
    if (NULL != context->engine) {
        const rdmud_counters_t *counters = rdmud_engine_counters(context->engine);
#define ADD_COUNTER(name, meaning) total->name += counters->name;
        uint64_t peers = RDMUD_MAX(total->peers, counters->peers);
        uint64_t rc_peers = RDMUD_MAX(total->rc_peers, counters->rc_peers);
        RDMUD_COUNTERS(ADD_COUNTER)
        total->peers = peers; /* the contexts meet the same processes */
        total->rc_peers = rc_peers;
    }
    for (int i = 0; i < context->open.count; i++) {
        const rdmud_link_t *link = context->open.links[i];
        add_link(total, link);
        if (NULL != link->rc) {
            add_link(total, &link->rc->link);
        }
    }
    rdmud_unlock(&context->lock);
}

rdmud_statistics_t rdmud_statistics(void)
{
    rdmud_statistics_t total = {.lock_waits = rdmud_lock_waits()};
    rdmud_pins_count(&total);
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        add_context(&total, &rdmud_transport.contexts[i]);
    }
    return total;
}

bool rdmud_has_sent_on(int port)
{
    bool found = false;
    for (int i = 0; i < rdmud_transport.context_count; i++) {
        rdmud_context_t *context = &rdmud_transport.contexts[i];
        const rdmud_link_t *link = context->open.links[port];
        rdmud_lock(&context->lock);
        found |= (0 != link->posts || (NULL != link->rc && 0 != link->rc->link.posts))
                 && rdmud_engine_uses_link(context->engine, link);
        rdmud_unlock(&context->lock);
    }
    return found;
}
