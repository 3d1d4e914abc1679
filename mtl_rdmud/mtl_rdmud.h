/* The MTL: MPI's point-to-point rules, on top of the engine's messages and gets, and of shared
 * memory. This is what its files share.
 *
 * It has its own state, and a lock for that, in each context of the transport. A function here or
 * in another of its headers needs that lock held, unless Open MPI or the transport calls it. */
#ifndef MTL_RDMUD_H
#define MTL_RDMUD_H

#include "ompi_config.h"

#include "common_rdmud/ompi/component_params.h"
#include "common_rdmud/runtime/progress.h"
#include "core/util/queue.h"
#include "mtl_rdmud/mtl_rdmud_data.h"
#include "mtl_rdmud/mtl_rdmud_wire.h"

#include "ompi/mca/mtl/mtl.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/request/request.h"
#include "opal/class/opal_hash_table.h"

typedef struct mtl_params {
    MTL_PARAMS(RDMUD_PARAM_FIELD)
} mtl_params_t;

/* A send or a receive. Open MPI allocates it, and does not clear it. */
typedef struct mtl_request {
    mca_mtl_request_t super;
    rdmud_posted_t posted;
    mtl_data_t data;
    struct mtl_request *next; /* among the finished, or among its peer's streams */
    struct mtl_context *context;
    uint32_t references; /* it is finished when the last is let go */

    /* For a rendezvous */
    struct mtl_peer *peer;
    uint64_t id;
    uint64_t remote_id;
    size_t offset;
    size_t wanted; /* bytes that the receiver has room for */
    struct mtl_transfer *transfer;
} mtl_request_t;

typedef RDMUD_QUEUE(mtl_request_t) mtl_request_queue_t;

typedef struct mtl_budget {
    size_t bytes;
    size_t limit;
    atomic_bool is_spent; /* from passing the limit until half of it is free again */
    struct mtl_peer *throttled;
    rdmud_time_t stuck_for; /* while it is spent: time in MPI since a message was last taken */
    rdmud_time_t watched_at;
} mtl_budget_t;

typedef struct mtl_context {
    _Alignas(RDMUD_FALSE_SHARING_SIZE) rdmud_lock_t lock;
    rdmud_context_t *base;
    mtl_request_queue_t finished;
    RDMUD_QUEUE(struct mtl_neighbour) blocked; /* whose rings were full */
    size_t bytes_since_poll;
    size_t packed_bytes; /* in chunks that are not yet acknowledged */
    size_t queued_sends; /* in backlogs and streams */
    mtl_budget_t budget; /* of unexpected messages */
    rdmud_matcher_t matcher;
    struct mtl_slab *slabs;  /* of peers, which outlive their ompi_proc_t, since messages may */
    struct mtl_peer *vacant; /* places in those, of peers that were removed */
    opal_hash_table_t local; /* by name, those that are not reached through the engine */
    opal_hash_table_t by_id; /* requests that a peer's message may name, by id */
    uint64_t last_serial;
} mtl_context_t;

/* Hidden, so that they are reached without an indirection. */
#pragma GCC visibility push(hidden)
extern mtl_params_t mtl_params;
extern mtl_context_t mtl_contexts[RDMUD_MAX_CONTEXTS];
extern int mtl_context_count;
extern bool mtl_settings_allow_fast_path; /* one context, and no sizes to report */
extern mca_pml_base_module_t mtl_pml;     /* as it was before we took over some of its calls */
#pragma GCC visibility pop

/* Each ends the job. */
__attribute__((noreturn)) void mtl_reject(mtl_kind_t kind);
__attribute__((noreturn)) void mtl_out_of_memory(size_t bytes);

static inline void *mtl_allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    if (RDMUD_UNLIKELY(NULL == memory)) {
        mtl_out_of_memory(bytes);
    }
    return memory;
}

/* Whether the shortest paths may be taken. A later session can bring threads. */
static inline bool mtl_fast_path_is_open(void)
{
    return mtl_settings_allow_fast_path && !opal_using_threads();
}

/* The context of a communicator, by its id. Needs no lock. */
static inline mtl_context_t *mtl_claim_context(uint32_t communicator)
{
    return &mtl_contexts[rdmud_claim_context(communicator)->index];
}

/* The helper thread never comes here, so a program with one thread in MPI needs no lock. */
static inline void mtl_lock(mtl_context_t *context)
{
    if (opal_using_threads()) {
        rdmud_lock(&context->lock);
    }
}

/* Also completes the finished requests, whose callbacks may call the MTL again. */
static inline void mtl_unlock(mtl_context_t *context)
{
    mtl_request_t *request = context->finished.head;
    context->finished.head = NULL;
    if (opal_using_threads()) {
        rdmud_unlock(&context->lock);
    }
    while (NULL != request) {
        mtl_request_t *next = request->next;
        request->super.completion_callback(&request->super);
        request = next;
    }
}

/* A request starts with one hold. */
static inline void mtl_request_release(mtl_request_t *request)
{
    if (0 == --request->references) {
        RDMUD_QUEUE_PUSH(&request->context->finished, request);
    }
}

/* Takes a head off the front of a message from a peer. */
static inline void mtl_take_header(mtl_kind_t kind, mtl_data_t *message, void *header, size_t size)
{
    if (RDMUD_UNLIKELY(message->length < size)) {
        mtl_reject(kind);
    }
    memcpy(header, message->bytes, size);
    *message = mtl_data_after(message, size);
}

#endif
