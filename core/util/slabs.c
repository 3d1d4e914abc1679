#include "core/util/slabs.h"

enum {
    LARGEST_PAGE = 64 << 10 /* a slab shares no page, since pinning hides pages from a fork */
};

typedef struct rdmud_slab {
    rdmud_region_t region;
    rdmud_block_t *free_blocks;
    uint32_t block_size;
    uint32_t used;  /* blocks */
    uint32_t cut;   /* bytes that have been made into blocks of this size */
    uint32_t tried; /* a bit for each port on which pinning has been tried */
    rdmud_link_t *links[RDMUD_MAX_LINKS];
    rdmud_pin_t pins[RDMUD_MAX_LINKS];
} rdmud_slab_t;

void rdmud_slabs_init(rdmud_slabs_t *slabs, size_t budget)
{
    *slabs =
        (rdmud_slabs_t){.most = (uint32_t) RDMUD_MIN(budget / RDMUD_SLAB_SIZE, RDMUD_MAX_SLABS)};
}

void rdmud_slabs_destroy(rdmud_slabs_t *slabs)
{
    for (uint32_t i = 0; i < slabs->count; i++) {
        rdmud_slab_t *slab = slabs->slabs[i];
        for (int port = 0; port < RDMUD_MAX_LINKS; port++) {
            if (NULL != slab->links[port]) {
                slab->links[port]->ops->unpin(slab->links[port], &slab->pins[port]);
            }
        }
        free(slab->region.base);
        free(slab);
    }
}

static rdmud_slab_t *add_slab(rdmud_slabs_t *slabs)
{
    rdmud_slab_t *slab = calloc(1, sizeof(*slab));
    void *memory = NULL == slab ? NULL : aligned_alloc(LARGEST_PAGE, RDMUD_SLAB_SIZE);
    if (NULL == memory) {
        free(slab);
        return NULL;
    }
    slab->region = (rdmud_region_t){.base = memory, .length = RDMUD_SLAB_SIZE};
    return slabs->slabs[slabs->count++] = slab;
}

/* Returns a slab that has a block of this size to give, or NULL. */
static rdmud_slab_t *find_slab(rdmud_slabs_t *slabs, size_t size)
{
    rdmud_slab_t *unused = NULL;
    for (uint32_t i = 0; i < slabs->count; i++) {
        rdmud_slab_t *slab = slabs->slabs[i];
        if (size == slab->block_size
            && (NULL != slab->free_blocks || RDMUD_SLAB_SIZE != slab->cut)) {
            return slab;
        }
        unused = 0 == slab->used ? slab : unused;
    }
    if (NULL == unused && slabs->count < slabs->most) {
        unused = add_slab(slabs);
    }
    if (NULL != unused) {
        unused->block_size = (uint32_t) size;
        unused->free_blocks = NULL;
        unused->cut = 0;
    }
    return unused;
}

/* A slab that cannot be pinned still serves, as ordinary memory from which the link copies. */
static void pin(rdmud_slabs_t *slabs, rdmud_slab_t *slab, rdmud_link_t *link, int port)
{
    slab->tried |= 1U << port;
    if (0 != link->ops->pin(link, slab->region.base, RDMUD_SLAB_SIZE, 0, &slab->pins[port])) {
        slabs->most = slabs->count;
        return;
    }
    slab->links[port] = link;
    slab->region.handle.pinned |= 1U << port;
    slab->region.local_keys[port] = slab->pins[port].local_key;
}

void *rdmud_slabs_get(rdmud_slabs_t *slabs, size_t size, rdmud_link_t *link, int port,
                      const rdmud_region_t **region)
{
    rdmud_slab_t *slab = size > RDMUD_SLAB_SIZE ? NULL : find_slab(slabs, size);
    if (NULL == slab) {
        return NULL;
    }
    if (RDMUD_UNLIKELY(0 == (slab->tried >> port & 1))) {
        pin(slabs, slab, link, port);
    }
    rdmud_block_t *block = slab->free_blocks;
    if (NULL != block) {
        slab->free_blocks = block->next;
    } else {
        block = (void *) ((uint8_t *) slab->region.base + slab->cut);
        slab->cut += slab->block_size;
    }
    slab->used++;
    *region = &slab->region;
    return block;
}

void rdmud_slabs_put(const rdmud_region_t *region, void *block)
{
    rdmud_slab_t *slab = RDMUD_CONTAINER_OF(region, rdmud_slab_t, region);
    ((rdmud_block_t *) block)->next = slab->free_blocks;
    slab->free_blocks = block;
    slab->used--;
}
