/* The program's memory, made ready for puts, gets and atomics. Any thread may call these, without
 * the context's lock. */
#ifndef RDMUD_MEMORY_H
#define RDMUD_MEMORY_H

#include "common_rdmud/runtime/context.h"
#include "common_rdmud/runtime/pins.h"

typedef struct rdmud_memory {
    rdmud_region_t region; /* first, so that the struct begins with the handle for peers */
    rdmud_hold_t hold;
    rdmud_context_t *context;
} rdmud_memory_t;

/* For transfers with one peer, or with any if `peer` is NULL. The memory is pinned where that is
 * possible and a connection might use it; all else works by messages. Returns false only when out
 * of memory. The struct must stay in place. */
bool rdmud_memory_register(rdmud_memory_t *memory, rdmud_context_t *context, rdmud_peer_t *peer,
                           rdmud_piece_t range, unsigned access);

void rdmud_memory_deregister(rdmud_memory_t *memory);

static inline bool rdmud_memory_is_pinned(const rdmud_memory_t *memory)
{
    return 0 != memory->region.handle.pinned;
}

#endif
