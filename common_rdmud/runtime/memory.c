#include "common_rdmud/runtime/memory.h"

#include "common_rdmud/runtime/device_pins.h"
#include "common_rdmud/runtime/progress.h"

enum {
    LEAST_DIRECT = 16 << 10 /* bytes; many short ranges would only churn the cache */
};

static bool is_for_peers(const rdmud_region_t *region)
{
    return 0 != (region->access & ~(unsigned) RDMUD_ACCESS_LOCAL_WRITE);
}

/* Exposes the region if it is for peers, and fills in what to pin. Returns false when out of
 * memory. */
static RDMUD_IN_LINE bool announce(rdmud_memory_t *memory, rdmud_peer_t *peer,
                                   rdmud_pin_request_t *request)
{
    rdmud_context_t *context = memory->context;
    rdmud_region_t *region = &memory->region;
    rdmud_lock(&context->lock);
    *request = (rdmud_pin_request_t){.base = region->base,
                                     .length = region->length,
                                     .access = region->access,
                                     .advice.for_rdma = ~0U,
                                     .is_lasting = NULL == peer};
    if (NULL != peer) { /* The caller sees to a flush, by a message or through the helper. */
        request->advice = rdmud_rma_announce(context->engine, peer, region, rdmud_now());
    }
    memory->is_worth_pinning = 0 != request->advice.for_rdma;
    bool is_exposed = !is_for_peers(region) || rdmud_region_expose(context->engine, region);
    rdmud_unlock(&context->lock);
    return is_exposed;
}

static void set_keys(rdmud_region_t *region, const rdmud_pins_t *pins)
{
    region->handle.pinned = pins->ports;
    for (int port = 0; 0 != pins->ports >> port; port++) {
        region->handle.remote_keys[port] = pins->of_port[port].remote_key;
        region->local_keys[port] = pins->of_port[port].local_key;
    }
}

bool rdmud_memory_register(rdmud_memory_t *memory, rdmud_context_t *context, rdmud_peer_t *peer,
                           rdmud_piece_t range, unsigned access)
{
    memory->context = context;
    memory->device_hold = NULL;
    memory->region =
        (rdmud_region_t){.base = (void *) range.base, .length = range.length, .access = access};
    rdmud_pin_request_t request;
    if (!announce(memory, peer, &request)) {
        return false;
    }
    rdmud_pins_take(&request, &memory->hold);
    set_keys(&memory->region, &memory->hold.pins);
    return true;
}

bool rdmud_memory_register_device(rdmud_memory_t *memory, rdmud_context_t *context,
                                  rdmud_peer_t *peer, rdmud_piece_t range, unsigned access)
{
    *memory = (rdmud_memory_t){
        .region = {.base = (void *) range.base, .length = range.length, .is_on_device = true},
        .context = context};
    /* On-demand paging would accept the range, and then fault on it. */
    if (0 == rdmud_params.gpu_direct || 0 != rdmud_params.odp || range.length < LEAST_DIRECT) {
        return true;
    }
    memory->region.access = access;
    rdmud_pin_request_t request;
    if (!announce(memory, peer, &request)) {
        return false;
    }
    memory->device_hold = rdmud_device_pins_take(&request);
    if (NULL != memory->device_hold) {
        set_keys(&memory->region, &memory->device_hold->pins);
    }
    return true;
}

void rdmud_memory_deregister(rdmud_memory_t *memory)
{
    rdmud_context_t *context = memory->context;
    bool is_withdrawn = !is_for_peers(&memory->region);
    while (!is_withdrawn) {
        rdmud_lock(&context->lock);
        is_withdrawn =
            NULL == context->engine || rdmud_region_withdraw(context->engine, &memory->region);
        /* Withdrawing failed for lack of memory to copy unacknowledged data. Once the ack arrives,
         * no copy is needed. */
        if (!is_withdrawn) {
            (void) rdmud_progress_without_delivery(context);
        }
        rdmud_unlock(&context->lock);
    }
    if (NULL != memory->device_hold) {
        rdmud_device_pins_drop(memory->device_hold);
    } else {
        rdmud_pins_drop(&memory->hold);
    }
}
