/* What Open MPI's memory hooks get wrong, put right for our registration cache. */
#ifndef RDMUD_MEMORY_HOOKS_H
#define RDMUD_MEMORY_HOOKS_H

#include "opal_config.h"

#include "opal/mca/rcache/rcache.h"

/* Returns false if the cache could still hand out stale pins, and so must not be used. */
bool rdmud_hooks_complete(mca_rcache_base_module_t *cache);

#endif
