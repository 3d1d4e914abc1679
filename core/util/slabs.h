/* Pinned memory for the copies that a sender keeps, so that an adapter sends from the very bytes
 * that would be sent again. It comes in slabs, each of which is cut into blocks of one size for as
 * long as any of them is in use. A slab is allocated, and pinned for a port, at its first use. */
#ifndef RDMUD_SLABS_H
#define RDMUD_SLABS_H

#include "core/rma.h"
#include "core/util/pool.h"

enum {
    RDMUD_SLAB_SIZE = 256 << 10,
    RDMUD_MAX_SLABS = 16,
};

typedef struct rdmud_slabs {
    struct rdmud_slab *slabs[RDMUD_MAX_SLABS];
    uint32_t count;
    uint32_t most; /* lowered to `count` once pinning has failed */
} rdmud_slabs_t;

/* The slabs will take at most `budget` bytes. */
void rdmud_slabs_init(rdmud_slabs_t *slabs, size_t budget);

/* Unpins and frees every slab. The links that pinned them must still be open. */
void rdmud_slabs_destroy(rdmud_slabs_t *slabs);

/* Returns a block of `size` bytes, which is a power of two, and the region that holds it. `link`
 * belongs to `port`, and can pin. Returns NULL if there is no such block. */
void *rdmud_slabs_get(rdmud_slabs_t *slabs, size_t size, rdmud_link_t *link, int port,
                      const rdmud_region_t **region);
void rdmud_slabs_put(const rdmud_region_t *region, void *block);

#endif
