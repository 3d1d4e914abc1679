#include "core/util/pool.h"

void rdmud_pool_init(rdmud_pool_t *pool, size_t limit)
{
    *pool = (rdmud_pool_t){.room = limit};
#ifdef __SANITIZE_ADDRESS__
    pool->room = 0; /* reuse would hide stale pointers from the sanitizer */
#endif
}

void rdmud_pool_empty(rdmud_pool_t *pool)
{
    for (unsigned size_class = 0; size_class < RDMUD_POOL_CLASSES; size_class++) {
        while (NULL != pool->free_lists[size_class]) {
            free(rdmud_pool_get(pool, (size_t) 1 << size_class));
        }
    }
}

void rdmud_pool_overflow(rdmud_pool_t *pool, void *block, size_t size)
{
    free(block);
    /* Blocks of sizes that were in demand earlier must not keep out for good the size that is in
     * demand now. */
    if (NULL == pool->free_lists[rdmud_pool_class(size)]) {
        rdmud_pool_empty(pool);
    }
}

void rdmud_pool_note_shortage(const rdmud_pool_t *pool)
{
    if (NULL != pool->on_shortage) {
        pool->on_shortage();
    }
}
