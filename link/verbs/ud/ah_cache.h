/* Address handles: one for each destination port, however many ranks are behind it. On RoCE making
 * one resolves the neighbour, which can take seconds, so that is a job. A handle names our own GID
 * by its index, so all must be made again when that moves. Routes therefore point to the place of a
 * handle, which holds NULL while there is none. */
#ifndef RDMUD_VERBS_UD_AH_CACHE_H
#define RDMUD_VERBS_UD_AH_CACHE_H

#include "link/verbs/device.h"

typedef struct ibv_ah **rdmud_handle_place_t;

/* All zeros, but for the first two fields, is an empty table. */
typedef struct rdmud_handles {
    const rdmud_device_t *device;
    bool uses_threads;

    struct rdmud_handle_entry **buckets;
    uint32_t capacity; /* 0 or a power of two */
    uint32_t count;

    struct rdmud_handle_entry *first_waiting; /* for a job */
    struct rdmud_handle_entry *last_waiting;
    struct rdmud_resolution *resolutions; /* the jobs under way */
    uint32_t resolution_count;
    struct rdmud_made_handle *spent;
} rdmud_handles_t;

/* Finds the place for a published address. Returns 0 if it holds a handle, EINPROGRESS until that
 * is decided, or the errno value of the failure. */
int rdmud_handle_to(rdmud_handles_t *handles, const rdmud_address_t *address,
                    rdmud_handle_place_t *place);

/* The same, for the source of a datagram, but it also returns 0 while the handle is being made.
 * `preamble` is the datagram's GRH and then any label. */
int rdmud_handle_back(rdmud_handles_t *handles, const struct ibv_wc *completion,
                      const void *preamble, rdmud_handle_place_t *place);

/* Tries to fill an empty place. Returns what rdmud_handle_to would. */
int rdmud_handle_fill(rdmud_handles_t *handles, rdmud_handle_place_t place);

/* Our end of every path has changed, after the link has posted `sent` sends. Empties every place.
 */
void rdmud_handles_make_stale(rdmud_handles_t *handles, uint64_t sent);

/* Pruning frees the places that were not kept since the previous time. One whose handle is being
 * made stays until the next. */
void rdmud_handle_keep(rdmud_handle_place_t place);
void rdmud_handles_prune(rdmud_handles_t *handles, uint64_t sent);

/* A handle must outlive every send that names it. Destroys those without a place that have. */
void rdmud_handles_sweep(rdmud_handles_t *handles, uint64_t retired_sends);

/* Waits for the jobs under way, and starts no thread again. */
void rdmud_handles_stop_threads(rdmud_handles_t *handles);

/* The threads must have been stopped. */
void rdmud_handles_destroy(rdmud_handles_t *handles);

#endif
