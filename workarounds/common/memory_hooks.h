/* Mends the hooks by which Open MPI tells its registration cache that memory was unmapped. rdmud
 * applies all three remedies on every release.
 *
 * Fault 1: Open MPI's replacement for mremap overlooks the pages that MREMAP_FIXED moves onto, so
 * the cache would hand out stale pins. rdmud patches in a replacement of its own.
 *
 * Fault 2: Open MPI ends the process when an unmapped range starts where a cache entry in use
 * starts, even if the message in flight lies elsewhere in that entry. rdmud wraps the cache's
 * invalidation.
 *
 * Fault 3, which needs the sessions of 5.0 or later: Open MPI removes the hooks with the last
 * cache, and in a later session claims to have them without putting them back. rdmud then uses no
 * cache. */
#ifndef RDMUD_MEMORY_HOOKS_H
#define RDMUD_MEMORY_HOOKS_H

#include "opal_config.h"

#include "opal/mca/rcache/rcache.h"

/* Applies the first two remedies. Returns false if the cache could still hand out stale pins, and
 * so must not be used. */
bool rdmud_hooks_complete(mca_rcache_base_module_t *cache);

/* Call the first when the transport closes. The second then tells a later session whether Open MPI
 * has removed its hooks, in which case no cache may be made. */
void rdmud_hooks_note_session_end(void);
bool rdmud_hooks_are_gone(void);

#endif
