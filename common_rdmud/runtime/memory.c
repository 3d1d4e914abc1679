#include "common_rdmud/runtime/memory.h"

#include "common_rdmud/runtime/progress.h"

static bool is_for_peers(const rdmud_region_t *region)
{
    return 0 != (region->access & ~(unsigned) RDMUD_ACCESS_LOCAL_WRITE);
}

bool rdmud_memory_register(rdmud_memory_t *memory, rdmud_context_t *context, rdmud_peer_t *peer,
                           rdmud_piece_t range, unsigned access)
{
    memory->context = context;
    rdmud_region_t *region = &memory->region;
    *region =
        (rdmud_region_t){.base = (void *) range.base, .length = range.length, .access = access};
    rdmud_lock(&context->lock);
    rdmud_pin_request_t request = {.base = region->base,
                                   .length = region->length,
                                   .access = access,
                                   .advice.for_rdma = ~0U,
                                   .is_lasting = NULL == peer};
    if (NULL != peer) { /* The caller sees to a flush, by a message or through the helper. */
        request.advice = rdmud_rma_announce(context->engine, peer, region, rdmud_now());
    }
    memory->is_worth_pinning = 0 != request.advice.for_rdma;
    bool is_exposed = !is_for_peers(region) || rdmud_region_expose(context->engine, region);
    rdmud_unlock(&context->lock);
    if (!is_exposed) {
        return false;
    }
    rdmud_pins_take(&request, &memory->hold);
    const rdmud_pins_t *pins = &memory->hold.pins;
    region->handle.pinned = pins->ports;
    for (int port = 0; 0 != pins->ports >> port; port++) {
        region->handle.remote_keys[port] = pins->of_port[port].remote_key;
        region->local_keys[port] = pins->of_port[port].local_key;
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
    rdmud_pins_drop(&memory->hold);
}
