/* An open verbs port: what all the queue pairs and registrations on it share. */
#ifndef RDMUD_VERBS_DEVICE_H
#define RDMUD_VERBS_DEVICE_H

#include "link/verbs/efa.h"

#include <time.h>

typedef struct rdmud_device {
    rdmud_adapter_t *adapter;
    struct ibv_context *context; /* these three are the adapter's */
    struct ibv_pd *pd;
    const struct ibv_device_attr *limits;

    /* A queue that is created in `unlocked_pd` takes none of the provider's locks, which is safe
     * because the port's two links are called one at a time. Both are NULL if there is none. */
    struct ibv_td *td;
    struct ibv_pd *unlocked_pd;

    bool may_connect; /* the settings and the transport allow connections */
    bool uses_odp;    /* the user's memory is paged on demand, and not pinned */
    bool relaxes_order;
    bool ud_gathers; /* a UD send can take a second SGE from the user's memory */
    int comp_vector;
    rdmud_srd_abilities_t srd; /* as far as they are used */

    uint16_t pkey_index;
    bool has_lids;
    struct ibv_ah_attr path; /* the local half of every path; is_global if all need a GRH */

    rdmud_address_t address; /* holds the GID and P_Key that the indexes must select */
    char interface[RDMUD_PORT_NAME_SIZE];
    unsigned changes_seen;
    bool must_look;     /* query the port even without an event */
    int64_t look_after; /* but not before this time, in milliseconds */
    bool lacks_gid;
    int outage; /* why the port carries nothing now, as an errno value; or 0 */
} rdmud_device_t;

static inline int64_t rdmud_milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* On failure fills `why_not`. Call rdmud_device_close afterwards, whether or not this succeeds. */
bool rdmud_device_open(rdmud_device_t *device, const rdmud_port_t *port,
                       const rdmud_link_settings_t *settings, char *why_not);

/* Everything that was created on the device must already be destroyed. */
void rdmud_device_close(rdmud_device_t *device);

/* Appends what was chosen for the device, as rdmud_link_describe does. */
void rdmud_device_describe(const rdmud_device_t *device, char *text);

/* Registers memory, or returns NULL and sets errno. Unless peers may write it, the adapter's writes
 * may land in any order, so it may be read only after their completion and never polled. */
struct ibv_mr *rdmud_device_register(const rdmud_device_t *device, void *memory, size_t bytes,
                                     unsigned rights);

/* Maps and registers memory that the device may write, with any further `rights`.
 * Returns NULL and sets errno on failure. */
struct ibv_mr *rdmud_device_pin_buffers(const rdmud_device_t *device, size_t bytes,
                                        unsigned rights);
void rdmud_device_free_buffers(struct ibv_mr *region); /* accepts NULL */

#endif
