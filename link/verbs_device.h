/* An open verbs port: what all the queue pairs and registrations on it share. */
#ifndef RDMUD_VERBS_DEVICE_H
#define RDMUD_VERBS_DEVICE_H

#include "link/port.h"

#include <errno.h>
#include <infiniband/verbs.h>

typedef struct rdmud_device {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;
    uint16_t pkey_index;
    bool has_lids;
    struct ibv_ah_attr path; /* our end of every path; is_global if they all need a GRH */
} rdmud_device_t;

/* The cause of a verb's NULL result. Providers do not always set errno, so clear it beforehand. */
static inline int rdmud_verb_error(void)
{
    int error = errno;
    return 0 == error ? EIO : error;
}

/* Opens and queries a device. On failure returns NULL and fills `why_not`. */
struct ibv_context *rdmud_context_open(struct ibv_device *device, struct ibv_device_attr *limits,
                                       char *why_not);

/* On failure fills `why_not`. Either way, rdmud_device_close undoes it. */
bool rdmud_device_open(rdmud_device_t *device, const rdmud_port_t *port,
                       const rdmud_link_settings_t *settings, char *why_not);

/* Whatever was made in the protection domain must be gone by now. */
void rdmud_device_close(rdmud_device_t *device);

/* Maps and registers memory that the device may write, with any further `rights`.
 * Returns NULL and sets errno on failure. */
struct ibv_mr *rdmud_device_pin_buffers(const rdmud_device_t *device, size_t bytes,
                                        unsigned rights);
void rdmud_device_free_buffers(struct ibv_mr *region); /* or NULL */

#endif
