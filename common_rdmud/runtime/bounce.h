/* Bounce buffers: host memory through which a GPU's data passes. They are filled and drained by
 * asynchronous copies, so the network moves one buffer's data while the GPU copies another's.
 * Only the program's threads may call these functions, and opal_progress runs the callbacks. */
#ifndef RDMUD_BOUNCE_H
#define RDMUD_BOUNCE_H

#include "common_rdmud/ompi/accelerator.h"
#include "core/engine.h"

enum {
    RDMUD_BOUNCE_SIZE = 128 << 10
};

struct rdmud_bounce;
typedef void (*rdmud_bounce_callback_t)(struct rdmud_bounce *bounce);

typedef struct rdmud_bounce {
    uint8_t *bytes; /* RDMUD_BOUNCE_SIZE of them */
    void *owner;    /* as given with the latest copy */

    /* Only bounce.c uses the fields below. */
    struct rdmud_bounce *next;
    const rdmud_peer_t *peer;
    bool is_copying;
    rdmud_device_copy_t copy;
    rdmud_device_event_t *event;
    rdmud_bounce_callback_t on_copied;
} rdmud_bounce_t;

/* Returns NULL if all are in use. A stalled peer can keep them so, so the caller must not wait for
 * one unless it holds another. Once `peer` has failed, the buffer's copies are skipped, but their
 * callbacks still run. `peer` may be NULL if the job cannot outlive it. */
rdmud_bounce_t *rdmud_bounce_take(const rdmud_peer_t *peer);

/* The helper thread may call this one too. */
void rdmud_bounce_give_back(rdmud_bounce_t *bounce);

/* Starts a copy from the device into the buffer. The callbacks of such copies run one at a time, in
 * the order of the copies. They may send, but may not start a copy or call opal_progress. */
void rdmud_bounce_fill(rdmud_bounce_t *bounce, const void *device, size_t length,
                       rdmud_bounce_callback_t on_copied, void *owner);

/* Starts a copy from the buffer to the device. Its callback runs with no lock held. */
void rdmud_bounce_drain(rdmud_bounce_t *bounce, void *device, size_t length,
                        rdmud_bounce_callback_t on_copied, void *owner);

/* For a caller that found no buffer free. As rdmud_device_copy, unless the peer has failed. */
void rdmud_copy_without_bounce(const rdmud_device_copy_t *copy, const rdmud_peer_t *peer);

/* Waits for the copies that were started for a process before it failed, since an accelerator
 * cannot cancel them. Their callbacks run later as usual. No callback of a fill may call this. */
void rdmud_bounces_await(rdmud_name_t name);

/* At finalize, waits for the copies that are under way, and drops their callbacks. */
void rdmud_bounces_stop(void);

#endif
