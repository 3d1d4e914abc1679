/* An open device. All the links of a process on one device share it, so that memory pinned through
 * one of them has keys that hold on all. Any thread may call these. */
#ifndef RDMUD_VERBS_ADAPTER_H
#define RDMUD_VERBS_ADAPTER_H

#include "link/port.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>

/* The device gives each asynchronous event to one reader only, so events are counted here, and
 * each link looks for itself at what they may have changed. */
typedef struct rdmud_adapter {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;

    bool has_events;
    atomic_bool has_failed;
    atomic_uint qp_faults;                   /* of queue pairs */
    atomic_uint shared_faults;               /* of CQs and SRQs, and of the whole device */
    atomic_uint port_changes[UINT8_MAX + 1]; /* of state or tables, by port number */
    atomic_bool has_announced_flush;         /* of a queue pair on an SRQ, ever */
    atomic_uint omitted_flushes;

    int users;
    struct rdmud_adapter *next;
} rdmud_adapter_t;

/* The cause of a verb's NULL result. Providers do not always set errno, so clear it beforehand. */
static inline int rdmud_verb_error(void)
{
    int error = errno;
    return 0 == error ? EIO : error;
}

/* Opens and queries a device, outside any adapter. On failure returns NULL and fills `why_not`. */
struct ibv_context *rdmud_verbs_open(struct ibv_device *device, struct ibv_device_attr *limits,
                                     char *why_not);

/* Finds or opens the device of a port such as "mlx5_0:1". On failure returns NULL and fills
 * `why_not`. */
rdmud_adapter_t *rdmud_adapter_take(const char *port_name, char *why_not);

/* Whatever the caller made in the protection domain must be gone by now. */
void rdmud_adapter_drop(rdmud_adapter_t *adapter);

/* Counts the events that are waiting. Costs a system call, and never blocks. */
void rdmud_adapter_count_events(rdmud_adapter_t *adapter);

/* Waits a few milliseconds at most for a failed queue pair to give back what it took from its SRQ.
 * The `qp_context` of such a pair must point to `is_flushed`, which is false at first. */
void rdmud_adapter_await_flush(rdmud_adapter_t *adapter, const atomic_bool *is_flushed);

/* True if the count differs from `*seen`, which is then brought up to date. */
static inline bool rdmud_count_has_moved(atomic_uint *count, unsigned *seen)
{
    unsigned before = *seen;
    *seen = *count;
    return before != *seen;
}

#endif
