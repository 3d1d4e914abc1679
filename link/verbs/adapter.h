/* An open verbs device with its protection domain. All the links of a process on one device share
 * it, so memory registered through one of them has keys that are valid on all. Any thread may call
 * these functions. */
#ifndef RDMUD_VERBS_ADAPTER_H
#define RDMUD_VERBS_ADAPTER_H

#include "link/port.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>

/* The device delivers each asynchronous event to only one reader. So events are counted here, and
 * each link that sees a count change checks whether it was affected. */
typedef struct rdmud_adapter {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;

    bool has_events;
    atomic_bool has_failed;
    atomic_uint qp_faults;                   /* fatal errors of QPs */
    atomic_uint shared_faults;               /* errors of CQs, SRQs and the whole device */
    atomic_uint port_changes[UINT8_MAX + 1]; /* changes of state or tables, by port */
    atomic_bool has_announced_flush;         /* it has sent LAST_WQE_REACHED at least once */
    atomic_uint omitted_flushes;

    int users;
    struct rdmud_adapter *next;
} rdmud_adapter_t;

/* Returns why a verb returned NULL. Providers do not always set errno, so clear it before the
 * verb. */
static inline int rdmud_verb_error(void)
{
    int error = errno;
    return 0 == error ? EIO : error;
}

/* Opens and queries a device without creating an adapter for it. On failure returns NULL and fills
 * `why_not`. */
struct ibv_context *rdmud_verbs_open(struct ibv_device *device, struct ibv_device_attr *limits,
                                     char *why_not);

/* Finds or opens the device of a port such as "mlx5_0:1". On failure returns NULL and fills
 * `why_not`. */
rdmud_adapter_t *rdmud_adapter_take(const char *port_name, char *why_not);

/* Drops a reference. Everything that the caller created in the protection domain must already be
 * destroyed. */
void rdmud_adapter_drop(rdmud_adapter_t *adapter);

/* Counts the events that are waiting. Costs a system call, and never blocks. */
void rdmud_adapter_count_events(rdmud_adapter_t *adapter);

/* Waits at most a few milliseconds for a QP in the error state to give back the receives that it
 * took from its SRQ. The `qp_context` of such a QP must point to `is_flushed`, which starts as
 * false. */
void rdmud_adapter_await_flush(rdmud_adapter_t *adapter, const atomic_bool *is_flushed);

/* True if the count differs from `*seen`, which is then brought up to date. */
static inline bool rdmud_count_has_moved(atomic_uint *count, unsigned *seen)
{
    unsigned before = *seen;
    *seen = *count;
    return before != *seen;
}

#endif
