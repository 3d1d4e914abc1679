/* Free lists of memory blocks, one for each power of two, shared by all peers. */
#ifndef RDMUD_POOL_H
#define RDMUD_POOL_H

#include "link/link.h"

#include <stdlib.h>

enum {
    RDMUD_POOL_SMALLEST = 64,
    RDMUD_POOL_CLASSES = 32,
};

typedef struct rdmud_block {
    struct rdmud_block *next;
} rdmud_block_t;

typedef struct rdmud_pool {
    size_t room; /* how many more bytes may be kept for reuse */
    rdmud_block_t *free_lists[RDMUD_POOL_CLASSES];
    void (*on_shortage)(void); /* may be NULL */
} rdmud_pool_t;

/* The pool keeps at most `limit` bytes of returned blocks. */
void rdmud_pool_init(rdmud_pool_t *pool, size_t limit);

/* Gives the kept blocks back to the C library. The pool stays usable. */
void rdmud_pool_empty(rdmud_pool_t *pool);

/* Frees a block that the pool has no room to keep. */
void rdmud_pool_overflow(rdmud_pool_t *pool, void *block, size_t size);

/* Tells the engine's user that an allocation has failed. Call it wherever the work will be tried
 * again without any other report. */
__attribute__((cold)) void rdmud_pool_note_shortage(const rdmud_pool_t *pool);

static inline unsigned rdmud_pool_class(size_t size)
{
    return 64 - (unsigned) __builtin_clzll((size - 1) | (RDMUD_POOL_SMALLEST - 1));
}

/* Returns the real size of the block that serves `size` bytes. `size` must not be 0. */
static inline size_t rdmud_pool_block_size(size_t size)
{
    return (size_t) 1 << rdmud_pool_class(size);
}

/* Returns NULL when out of memory. */
static inline void *rdmud_pool_get(rdmud_pool_t *pool, size_t size)
{
    rdmud_block_t **list = &pool->free_lists[rdmud_pool_class(size)];
    rdmud_block_t *block = *list;
    if (RDMUD_UNLIKELY(NULL == block)) {
        block = malloc(rdmud_pool_block_size(size));
        if (NULL == block) {
            rdmud_pool_note_shortage(pool);
        }
        return block;
    }
    *list = block->next;
    pool->room += rdmud_pool_block_size(size);
    return block;
}

/* `size` is the size asked for, or the block's real size. */
static inline void rdmud_pool_put(rdmud_pool_t *pool, void *memory, size_t size)
{
    if (RDMUD_UNLIKELY(pool->room < rdmud_pool_block_size(size))) {
        rdmud_pool_overflow(pool, memory, size);
        return;
    }
    rdmud_block_t **list = &pool->free_lists[rdmud_pool_class(size)];
    rdmud_block_t *block = memory;
    block->next = *list;
    *list = block;
    pool->room -= rdmud_pool_block_size(size);
}

#endif
