/* The cache of address handles (AHs). There is one AH for each destination port, however many ranks
 * are behind it. On RoCE, creating an AH resolves the neighbour, which can take seconds, so it runs
 * as a job.
 *
 * An AH names our own GID by its index, so all of them must be created again when that index
 * changes. Routes therefore hold a reference to the cache's pointer to the AH. That pointer is NULL
 * while there is no AH. */
#ifndef RDMUD_VERBS_UD_AH_CACHE_H
#define RDMUD_VERBS_UD_AH_CACHE_H

#include "link/verbs/device.h"

typedef struct ibv_ah **rdmud_ah_ref_t;

/* An empty cache has its first two fields set and the rest zero. */
typedef struct rdmud_ah_cache {
    const rdmud_device_t *device;
    bool uses_threads;

    struct rdmud_ah_entry **buckets;
    uint32_t capacity; /* 0 or a power of two */
    uint32_t count;

    struct rdmud_ah_entry *first_waiting; /* entries that wait for a job to become free */
    struct rdmud_ah_entry *last_waiting;
    struct rdmud_resolution *resolutions; /* the jobs under way */
    uint32_t resolution_count;
    struct rdmud_ah_record *unused;
} rdmud_ah_cache_t;

/* Finds the reference for a published address. Returns 0 if it has an AH, EINPROGRESS while one is
 * being created, or the errno value of the failure. */
int rdmud_ah_for_address(rdmud_ah_cache_t *cache, const rdmud_address_t *address,
                         rdmud_ah_ref_t *ref);

/* The same for the source of a datagram, except that it also returns 0 while the AH is being
 * created. `preamble` is the datagram's GRH, followed by the source GID if the port sends one. */
int rdmud_ah_for_source(rdmud_ah_cache_t *cache, const struct ibv_wc *completion,
                        const void *preamble, rdmud_ah_ref_t *ref);

/* Tries to create the AH for a reference that has none. Returns what rdmud_ah_for_address would. */
int rdmud_ah_resolve(rdmud_ah_cache_t *cache, rdmud_ah_ref_t ref);

/* Retires every AH, because our GID entry has changed. `sent` is the number of sends that the link
 * has posted so far. */
void rdmud_ah_cache_invalidate(rdmud_ah_cache_t *cache, uint64_t sent);

/* Pruning frees the entries that were not kept since the previous pruning. An entry whose AH is
 * being created stays until the next one. */
void rdmud_ah_keep(rdmud_ah_ref_t ref);
void rdmud_ah_cache_prune(rdmud_ah_cache_t *cache, uint64_t sent);

/* Destroys the retired AHs whose sends have all completed. An AH must outlive every send that uses
 * it. */
void rdmud_ah_cache_sweep(rdmud_ah_cache_t *cache, uint64_t retired_sends);

/* Waits for the jobs under way, and starts no thread again. */
void rdmud_ah_cache_stop_threads(rdmud_ah_cache_t *cache);

/* The threads must have been stopped. */
void rdmud_ah_cache_destroy(rdmud_ah_cache_t *cache);

#endif
