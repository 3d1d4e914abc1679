/* Address handles: one for each destination port, however many ranks are behind it. A handle names
 * our own GID by its index, so all must be made again when that moves; routes therefore point to
 * the place of a handle, which lasts as long as the table. */
#ifndef RDMUD_VERBS_HANDLES_H
#define RDMUD_VERBS_HANDLES_H

#include "link/verbs_device.h"

typedef struct ibv_ah *const *rdmud_handle_place_t;

/* All zeros is an empty table. */
typedef struct rdmud_handles {
    struct rdmud_handle_entry **entries;
    uint32_t capacity; /* 0 or a power of two */
    uint32_t count;

    uint32_t stale_count;
    uint32_t next_to_renew;
    int64_t renew_after; /* in milliseconds */
    struct rdmud_spent_handle *spent;
} rdmud_handles_t;

/* Finds or makes the handle for a published address. Returns 0 or an errno value. May block. */
int rdmud_handle_to(rdmud_handles_t *handles, const rdmud_device_t *device,
                    const rdmud_address_t *address, rdmud_handle_place_t *place);

/* The same, for the source of a datagram. `preamble` is its GRH and then any label. */
int rdmud_handle_back(rdmud_handles_t *handles, const rdmud_device_t *device,
                      const struct ibv_wc *completion, const void *preamble,
                      rdmud_handle_place_t *place);

/* Our end of every path has changed. The handles stay in place until they are renewed. */
void rdmud_handles_make_stale(rdmud_handles_t *handles);

/* Replaces stale handles, as many as it can for now, after the link has posted `sent` sends.
 * Returns 0, or the errno value of a failure. May block. */
int rdmud_handles_renew(rdmud_handles_t *handles, const rdmud_device_t *device, uint64_t sent);

/* A handle must outlive every send that names it. Destroys the replaced ones that have. */
void rdmud_handles_sweep(rdmud_handles_t *handles, uint64_t retired_sends);

void rdmud_handles_destroy(rdmud_handles_t *handles);

#endif
