/* Address handles: one for each destination port, however many ranks are behind it. A handle
 * must outlive every send that names it, so none is destroyed before the table is. */
#ifndef RDMUD_VERBS_HANDLES_H
#define RDMUD_VERBS_HANDLES_H

#include "link/verbs_device.h"

/* All zeros is an empty table. */
typedef struct rdmud_handles {
    struct rdmud_handle_entry *entries;
    uint32_t capacity; /* 0 or a power of two */
    uint32_t count;
} rdmud_handles_t;

/* Finds or makes the handle for a published address. Returns 0 or an errno value. May block. */
int rdmud_handle_to(rdmud_handles_t *handles, const rdmud_device_t *device,
                    const rdmud_address_t *address, struct ibv_ah **handle);

/* The same, for the source of a datagram. `header` is the 40 bytes before its payload. */
int rdmud_handle_back(rdmud_handles_t *handles, const rdmud_device_t *device,
                      const struct ibv_wc *completion, const void *header, struct ibv_ah **handle);

void rdmud_handles_destroy(rdmud_handles_t *handles);

#endif
