#include "workarounds/common/memory_hooks.h"

#include "opal/mca/patcher/patcher.h"
#include "opal/mca/rcache/base/base.h"
#include "opal/memoryhooks/memory.h"
#include "opal/memoryhooks/memory_internal.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static mca_rcache_base_module_invalidate_range_fn_t invalidate_strictly;
static bool are_gone;

/* Entries start on page boundaries, so a range that starts one byte earlier invalidates the same
 * entries without the error that would end the process. */
static int invalidate(mca_rcache_base_module_t *cache, void *base, size_t length)
{
    return OPAL_SUCCESS == invalidate_strictly(cache, base, length)
               ? OPAL_SUCCESS
               : invalidate_strictly(cache, (char *) base - 1, length + 1);
}

static void *watched_mremap(void *source, size_t length, size_t new_length, int flags,
                            void *destination)
{
    OPAL_PATCHER_BEGIN;
    opal_mem_hooks_release_hook(source, length, true);
    if (0 != (flags & MREMAP_FIXED)) {
        opal_mem_hooks_release_hook(destination, new_length, true);
    } else {
        destination = NULL; /* the caller passed no such argument */
    }
    long address = syscall(SYS_mremap, source, length, new_length, flags, destination);
    OPAL_PATCHER_END;
    return (void *) address; /* NOLINT(performance-no-int-to-ptr): the kernel's answer */
}

bool rdmud_hooks_complete(mca_rcache_base_module_t *cache)
{
    invalidate_strictly = cache->rcache_invalidate_range;
    cache->rcache_invalidate_range = invalidate;
    uintptr_t replaced = 0;
    return 0 != (opal_mem_hooks_support_level() & OPAL_MEMORY_MUNMAP_SUPPORT)
           && NULL != opal_patcher && NULL != opal_patcher->patch_symbol
           && OPAL_SUCCESS
                  == opal_patcher->patch_symbol("mremap", (uintptr_t) watched_mremap, &replaced);
}

void rdmud_hooks_note_session_end(void)
{
    are_gone = 0 != mca_rcache_base_used_mem_hooks;
}

bool rdmud_hooks_are_gone(void)
{
    return are_gone;
}
