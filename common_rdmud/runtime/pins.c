#include "common_rdmud/runtime/pins.h"

#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/lock.h"
#include "workarounds/common/memory_hooks.h"

#include "opal/mca/rcache/base/base.h"

#include <errno.h>

_Static_assert((int) RDMUD_ACCESS_LOCAL_WRITE == (int) MCA_RCACHE_ACCESS_LOCAL_WRITE
                   && (int) RDMUD_ACCESS_REMOTE_READ == (int) MCA_RCACHE_ACCESS_REMOTE_READ
                   && (int) RDMUD_ACCESS_REMOTE_WRITE == (int) MCA_RCACHE_ACCESS_REMOTE_WRITE
                   && (int) RDMUD_ACCESS_REMOTE_ATOMIC == (int) MCA_RCACHE_ACCESS_REMOTE_ATOMIC,
               "access bits pass unchanged between Open MPI and the links");

typedef struct cached {
    mca_rcache_base_registration_t base;
    rdmud_pins_t pins;
} cached_t;

static struct {
    rdmud_lock_t lock;
    rdmud_link_t *adapters[RDMUD_MAX_LINKS];
    uint32_t ports;      /* a bit for each port that has an adapter */
    uint32_t rdma_ports; /* those that can do RDMA; no peer gets rights on the others */
    mca_rcache_base_module_t *cache;
    size_t cached_bytes;
    size_t pinned_bytes;
    size_t peak_bytes;
    uint64_t failures;
    uint32_t wanted_ports; /* of the request that the cache is serving */
} state;

/* Adds the wanted ports that are missing. Returns 0, or the errno value of a failure. */
static int pin(rdmud_pins_t *pins, void *base, unsigned access, uint32_t wanted)
{
    int failure = 0;
    for (int port = 0; port < RDMUD_MAX_LINKS; port++) {
        if (0 == ((wanted & ~pins->ports) >> port & 1)) {
            continue;
        }
        rdmud_link_t *link = state.adapters[port];
        unsigned rights =
            0 != (state.rdma_ports >> port & 1) ? access : access & RDMUD_ACCESS_LOCAL_WRITE;
        int error = link->ops->pin(link, base, pins->length, rights, &pins->of_port[port]);
        if (0 != error) {
            failure = error;
            continue;
        }
        pins->ports |= 1U << port;
        state.pinned_bytes += pins->length;
    }
    state.peak_bytes = RDMUD_MAX(state.peak_bytes, state.pinned_bytes);
    return failure;
}

static void unpin(rdmud_pins_t *pins)
{
    for (int port = 0; port < RDMUD_MAX_LINKS; port++) {
        rdmud_link_t *link = state.adapters[port];
        if (0 != (pins->ports >> port & 1) && NULL != link) {
            link->ops->unpin(link, &pins->of_port[port]);
            state.pinned_bytes -= pins->length;
        }
    }
    pins->ports = 0;
}

static bool is_shortage(int error)
{
    return ENOMEM == error || EAGAIN == error || EPERM == error;
}

static bool fits_cache(size_t bytes)
{
    return 0 == rdmud_params.rcache_size || bytes <= (size_t) rdmud_params.rcache_size;
}

/* The cache calls this to pin a new entry. If it returns OPAL_ERR_OUT_OF_RESOURCE, the cache evicts
 * its oldest idle entry and calls again. */
static int fill_entry(void *unused, void *base, size_t length,
                      mca_rcache_base_registration_t *entry)
{
    (void) unused;
    if (!fits_cache(state.cached_bytes + length)) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    rdmud_pins_t *pins = &((cached_t *) entry)->pins;
    *pins = (rdmud_pins_t){.length = length};
    int error = pin(pins, base, (unsigned) entry->access_flags, state.wanted_ports);
    if (0 == pins->ports) {
        return is_shortage(error) ? OPAL_ERR_OUT_OF_RESOURCE : OPAL_ERROR;
    }
    state.cached_bytes += length;
    return OPAL_SUCCESS;
}

static int empty_entry(void *unused, mca_rcache_base_registration_t *entry)
{
    (void) unused;
    rdmud_pins_t *pins = &((cached_t *) entry)->pins;
    state.cached_bytes -= pins->length;
    unpin(pins);
    return OPAL_SUCCESS;
}

void rdmud_pins_start(const rdmud_open_ports_t *open)
{
    for (int port = 0; port < open->count; port++) {
        state.adapters[port] = rdmud_pinning_link(open->links[port]);
        state.ports |= NULL == state.adapters[port] ? 0 : 1U << port;
        state.rdma_ports |=
            NULL == open->links[port]->rc && NULL == open->links[port]->rdma ? 0 : 1U << port;
    }
    /* Our own reference keeps the framework open until rdmud_pins_stop. Open MPI 5.0 would
     * otherwise close it earlier. */
    if (0 == state.ports || 0 == rdmud_params.rcache || rdmud_hooks_are_gone()
        || OPAL_SUCCESS != mca_base_framework_open(&opal_rcache_base_framework, 0)) {
        return;
    }
    mca_rcache_base_resources_t resources = {.cache_name = "rdmud",
                                             .sizeof_reg = sizeof(cached_t),
                                             .register_mem = fill_entry,
                                             .deregister_mem = empty_entry};
    state.cache = mca_rcache_base_module_create("grdma", NULL, &resources);
    if (NULL != state.cache && !rdmud_hooks_complete(state.cache)) {
        (void) mca_rcache_base_module_destroy(state.cache);
        state.cache = NULL;
    }
    if (NULL == state.cache) {
        (void) mca_base_framework_close(&opal_rcache_base_framework);
    }
}

void rdmud_pins_stop(void)
{
    if (NULL != state.cache) {
        (void) mca_rcache_base_module_destroy(state.cache);
        (void) mca_base_framework_close(&opal_rcache_base_framework);
    }
    rdmud_hooks_note_session_end();
    memset(&state, 0, sizeof(state));
}

/* The cache is Open MPI's, so the helper pins for one use at a time. */
static bool may_use_cache(void)
{
    return NULL != state.cache && !rdmud_is_helper();
}

static bool suits_cache(const rdmud_pin_request_t *request)
{
    return may_use_cache() && !request->is_lasting && fits_cache(request->length);
}

static bool take_cached(const rdmud_pin_request_t *request, uint32_t wanted, rdmud_hold_t *hold)
{
    mca_rcache_base_registration_t *entry = NULL;
    state.wanted_ports = wanted;
    if (!suits_cache(request)
        || OPAL_SUCCESS
               != state.cache->rcache_register(state.cache, request->base, request->length, 0,
                                               (int32_t) request->access, &entry)) {
        return false;
    }
    rdmud_pins_t *pins = &((cached_t *) entry)->pins;
    (void) pin(pins, entry->base, (unsigned) entry->access_flags, wanted);
    hold->pins = *pins;
    hold->cached = entry;
    return true;
}

void rdmud_pins_take(const rdmud_pin_request_t *request, rdmud_hold_t *hold)
{
    *hold = (rdmud_hold_t){.pins.length = request->length};
    uint32_t needed = request->advice.for_rdma & state.rdma_ports;
    /* rc_max=0 is the user's way to keep the adapter off the program's memory altogether. */
    bool may_gather = suits_cache(request) && 0 != rdmud_params.rc_max;
    uint32_t wanted = needed | (may_gather ? request->advice.for_gather & state.ports : 0);
    if (0 == wanted || 0 == request->length) {
        return;
    }
    rdmud_lock(&state.lock);
    if (!take_cached(request, wanted, hold)) {
        while (is_shortage(pin(&hold->pins, request->base, request->access, needed))
               && may_use_cache() && state.cache->rcache_evict(state.cache)) {
        }
    }
    state.failures += 0 != (wanted & ~hold->pins.ports) ? 1 : 0;
    rdmud_unlock(&state.lock);
}

void rdmud_pins_count(rdmud_statistics_t *statistics)
{
    rdmud_lock(&state.lock);
    statistics->pinned_bytes = state.peak_bytes;
    statistics->pin_failures = state.failures;
    rdmud_unlock(&state.lock);
}

void rdmud_pins_drop(rdmud_hold_t *hold)
{
    if (0 == hold->pins.ports) {
        return;
    }
    rdmud_lock(&state.lock);
    if (NULL == hold->cached) {
        unpin(&hold->pins);
    } else if (NULL != state.cache) {
        (void) state.cache->rcache_deregister(state.cache, hold->cached);
    }
    rdmud_unlock(&state.lock);
}
