/* Registers the program's memory for puts, gets and atomics. Any thread may call these functions,
 * and must not hold the context's lock. */
#ifndef RDMUD_MEMORY_H
#define RDMUD_MEMORY_H

#include "common_rdmud/runtime/context.h"
#include "common_rdmud/runtime/pins.h"

typedef struct rdmud_memory {
    rdmud_region_t region; /* first, so that the struct begins with the handle for peers */
    rdmud_hold_t hold;
    const rdmud_hold_t *device_hold; /* in place of `hold`, for a GPU's memory; or NULL */
    rdmud_context_t *context;
    bool is_worth_pinning; /* for RDMA, whether or not that succeeded */
} rdmud_memory_t;

/* Registers a range for a transfer with one peer, which may earn that peer a connection, or for any
 * peer if `peer` is NULL. The range is pinned where that is possible and would spare a copy.
 * Returns false only when out of memory. The struct must not move until it is deregistered. */
bool rdmud_memory_register(rdmud_memory_t *memory, rdmud_context_t *context, rdmud_peer_t *peer,
                           rdmud_piece_t range, unsigned access);

/* The same for a GPU's memory, which `peer` may at most read. It is pinned only with `gpu_direct`.
 * Only the program's threads may register and deregister it. */
bool rdmud_memory_register_device(rdmud_memory_t *memory, rdmud_context_t *context,
                                  rdmud_peer_t *peer, rdmud_piece_t range, unsigned access);

void rdmud_memory_deregister(rdmud_memory_t *memory);

static inline bool rdmud_memory_is_pinned(const rdmud_memory_t *memory)
{
    return 0 != memory->region.handle.pinned;
}

#endif
