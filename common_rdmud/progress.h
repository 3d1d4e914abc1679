/* The program's side of the engine: sending and making progress, from any thread. */
#ifndef RDMUD_PROGRESS_H
#define RDMUD_PROGRESS_H

#include "common_rdmud/helper.h"
#include "core/rma.h"

/* For opal_progress. Returns the number of things that happened. */
int rdmud_progress(void);

/* Releases the lock after a call that may have left work for later. */
static inline void rdmud_leave_busy(rdmud_transport_t *transport, rdmud_time_t now)
{
    transport->busy_at = now;
    atomic_store_explicit(&transport->is_quiet, false, memory_order_relaxed);
    if (RDMUD_UNLIKELY(transport->helper_is_dormant)) {
        rdmud_helper_rouse();
    }
    rdmud_unlock(&transport->lock);
}

/* A copied message that is being written. */
typedef struct rdmud_draft {
    rdmud_peer_t *peer;
    uint8_t *bytes;
    rdmud_time_t now;
} rdmud_draft_t;

/* As rdmud_send_reserve. On success the caller holds the lock until rdmud_draft_send. */
static inline bool rdmud_draft_begin(rdmud_draft_t *draft, rdmud_peer_t *peer, uint16_t tag,
                                     size_t length)
{
    rdmud_transport_t *transport = &rdmud_transport;
    rdmud_lock(&transport->lock);
    draft->peer = peer;
    draft->now = rdmud_now();
    draft->bytes = rdmud_send_reserve(transport->engine, peer, tag, length, draft->now);
    if (RDMUD_UNLIKELY(NULL == draft->bytes)) {
        rdmud_leave_busy(transport, draft->now);
        return false;
    }
    return true;
}

static inline void rdmud_draft_send(const rdmud_draft_t *draft)
{
    rdmud_transport_t *transport = &rdmud_transport;
    if (RDMUD_UNLIKELY(!rdmud_send_commit(transport->engine, draft->peer, draft->now))) {
        /* A program that only sends never polls, and would never see the acks. */
        (void) rdmud_progress_unseen(transport);
    }
    rdmud_leave_busy(transport, draft->now);
}

/* As rdmud_send_post. */
static inline bool rdmud_post(rdmud_peer_t *peer, rdmud_send_t *send)
{
    rdmud_transport_t *transport = &rdmud_transport;
    rdmud_lock(&transport->lock);
    rdmud_time_t now = rdmud_now();
    bool posted = rdmud_send_post(transport->engine, peer, send, now);
    rdmud_leave_busy(transport, now);
    return posted;
}

/* A put, get or atomic. `on_done` is called as a client is; a failure ends the job instead. */
typedef struct rdmud_operation {
    rdmud_rma_t rma;
    rdmud_peer_t *peer;
    void (*on_done)(struct rdmud_operation *operation);
} rdmud_operation_t;

/* As rdmud_rma_start. */
bool rdmud_operate(rdmud_operation_t *operation);

#endif
