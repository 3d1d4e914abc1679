/* Address handles: one for each destination port, however many ranks are behind it. On RoCE making
 * one resolves the neighbour, which can take seconds, so that is a job. A handle names our own GID
 * by its index, so all must be made again when that moves. Routes therefore point to the place of a
 * handle, which holds NULL while there is none. */
#ifndef RDMUD_VERBS_UD_AH_CACHE_H
#define RDMUD_VERBS_UD_AH_CACHE_H

#include "link/verbs/device.h"

typedef struct ibv_ah **rdmud_ah_ref_t;

/* All zeros, but for the first two fields, is an empty table. */
typedef struct rdmud_ah_cache {
    const rdmud_device_t *device;
    bool uses_threads;

    struct rdmud_ah_entry **buckets;
    uint32_t capacity; /* 0 or a power of two */
    uint32_t count;

    struct rdmud_ah_entry *first_waiting; /* for a job */
    struct rdmud_ah_entry *last_waiting;
    struct rdmud_resolution *resolutions; /* the jobs under way */
    uint32_t resolution_count;
    struct rdmud_ah_record *unused;
} rdmud_ah_cache_t;

/* Finds the place for a published address. Returns 0 if it holds a handle, EINPROGRESS until that
 * is decided, or the errno value of the failure. */
int rdmud_ah_for_address(rdmud_ah_cache_t *cache, const rdmud_address_t *address,
                         rdmud_ah_ref_t *ref);

/* The same, for the source of a datagram, but it also returns 0 while the handle is being made.
 * `preamble` is the datagram's GRH and then any label. */
int rdmud_ah_for_source(rdmud_ah_cache_t *cache, const struct ibv_wc *completion,
                        const void *preamble, rdmud_ah_ref_t *ref);

/* Tries to fill an empty place. Returns what rdmud_ah_for_address would. */
int rdmud_ah_resolve(rdmud_ah_cache_t *cache, rdmud_ah_ref_t ref);

/* Our end of every path has changed, after the link has posted `sent` sends. Empties every place.
 */
void rdmud_ah_cache_invalidate(rdmud_ah_cache_t *cache, uint64_t sent);

/* Pruning frees the places that were not kept since the previous time. One whose handle is being
 * made stays until the next. */
void rdmud_ah_keep(rdmud_ah_ref_t ref);
void rdmud_ah_cache_prune(rdmud_ah_cache_t *cache, uint64_t sent);

/* A handle must outlive every send that names it. Destroys those without a place that have. */
void rdmud_ah_cache_sweep(rdmud_ah_cache_t *cache, uint64_t retired_sends);

/* Waits for the jobs under way, and starts no thread again. */
void rdmud_ah_cache_stop_threads(rdmud_ah_cache_t *cache);

/* The threads must have been stopped. */
void rdmud_ah_cache_destroy(rdmud_ah_cache_t *cache);

#endif
