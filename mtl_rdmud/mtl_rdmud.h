/* The MTL implements MPI's point-to-point rules on top of the engine's messages and gets, and of
 * shared memory. This header has the records that all its files share.
 *
 * The MTL keeps its own state, with its own lock, for each context of the transport. A function in
 * any of the MTL's headers needs that lock held, unless it says otherwise or is called by Open MPI
 * or the transport.
 *
 * The helper thread runs the same code for arriving messages. It must not call Open MPI, so it
 * completes no request, and leaves some steps to the program: see mtl_rdmud_deferred.h. */
#ifndef MTL_RDMUD_H
#define MTL_RDMUD_H

#include "ompi_config.h"

#include "common_rdmud/ompi/component_params.h"
#include "common_rdmud/runtime/progress.h"
#include "core/engine.h"
#include "mtl_rdmud/mtl_rdmud_data.h"
#include "mtl_rdmud/mtl_rdmud_wire.h"
#include "mtl_rdmud/table.h"

#include "ompi/mca/mtl/mtl.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/request/request.h"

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
    uint32_t references; /* the request is finished when this falls to 0 */

    /* For a rendezvous */
    bool drops_prefix;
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

/* What the helper has left for the program since that last polled. */
typedef struct mtl_leftovers {
    mtl_request_queue_t finished;
    RDMUD_QUEUE(struct mtl_deferred) steps;
    size_t bytes; /* in copies of messages, unexpected ones included */
    /* A reason to end the job: a malformed message of this kind, or else a lack of these bytes. */
    bool has_fault;
    mtl_kind_t bad_kind;
    size_t lacking_bytes;
} mtl_leftovers_t;

enum {
    MTL_RECENT_BITS = 4
};

/* A receive buffer that the helper had to pin, and the sender of its message. */
typedef struct mtl_pinned_range {
    rdmud_piece_t range;
    rdmud_name_t sender;
} mtl_pinned_range_t;

/* The prefix that is on its way, of the earliest RTS that has announced one. Any other is dropped,
 * since a receiver that has several senders is not waiting for a round trip. */
typedef struct mtl_awaited_prefix {
    mtl_prefix_t header;
    uint32_t length;        /* 0 if none is awaited */
    mtl_request_t *receive; /* NULL until the RTS is matched */
} mtl_awaited_prefix_t;

typedef struct mtl_context {
    _Alignas(RDMUD_FALSE_SHARING_SIZE) rdmud_lock_t lock;
    rdmud_context_t *base;
    /* The next poll must look at `leftovers` and at the budget. It reads this without the lock. */
    atomic_bool needs_attention;
    bool is_helper_inside; /* the thread that holds the lock is the helper */
    mtl_request_queue_t finished;
    RDMUD_QUEUE(struct mtl_neighbour) blocked; /* peers whose rings were full */
    size_t bytes_since_poll;
    size_t packed_bytes; /* in unacknowledged chunks, and in waiting messages from a GPU */
    struct mtl_pending_send *packed_ahead;
    struct mtl_pending_send *spare_chunks;
    size_t spare_chunk_count;
    size_t queued_sends; /* in backlogs and streams */
    mtl_budget_t budget; /* of unexpected messages */
    rdmud_matcher_t matcher;
    /* The memory of the peers. A peer can outlive its ompi_proc_t, because its messages can. */
    struct mtl_slab *slabs;
    struct mtl_peer *vacant; /* slots in the slabs that removed peers have left */
    rdmud_table_t local;     /* the peers that are not reached through the engine, by name */
    rdmud_table_t by_id;     /* the requests that a peer's message may refer to */
    uint64_t last_serial;
    mtl_awaited_prefix_t prefix;
    mtl_leftovers_t leftovers;
    mtl_pinned_range_t recently_pinned[1 << MTL_RECENT_BITS]; /* by a hash of the address */
} mtl_context_t;

/* These are hidden, so that they are reached without going through the global offset table. */
#pragma GCC visibility push(hidden)
extern mtl_params_t mtl_params;
extern mtl_context_t mtl_contexts[RDMUD_MAX_CONTEXTS];
extern int mtl_context_count;
extern size_t mtl_least_eager_limit;      /* of any peer */
extern bool mtl_settings_allow_fast_path; /* one context, and no sizes to report */
/* The PML's table as it was before some of its functions were replaced. */
extern mca_pml_base_module_t mtl_pml;
#pragma GCC visibility pop

/* Both end the job: the first for a malformed message, the second for a failed allocation. Within
 * mtl_catch_faults they only note the fault among the context's leftovers, and leave `work`. */
void mtl_catch_faults(mtl_context_t *context, void (*work)(mtl_context_t *context));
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

/* Whether the fast path may be taken. The test for threads is made each time, because a later MPI
 * session can turn them on. */
static inline bool mtl_fast_path_is_open(void)
{
    return mtl_settings_allow_fast_path && !opal_using_threads();
}

/* Returns the context that carries a communicator, and makes the calling thread its poller. It
 * needs no lock. */
static inline mtl_context_t *mtl_claim_context(uint32_t communicator)
{
    return &mtl_contexts[rdmud_claim_context(communicator)->index];
}

/* The helper thread takes the lock too, so even a program with one thread needs it. */
static inline void mtl_lock(mtl_context_t *context)
{
    rdmud_lock(&context->lock);
}

static inline void mtl_ask_for_attention(mtl_context_t *context)
{
    atomic_store_explicit(&context->needs_attention, true, memory_order_relaxed);
}

/* Releases the lock, and then completes the finished requests. Their callbacks may call the MTL
 * again, so they cannot run under the lock. */
static inline void mtl_unlock(mtl_context_t *context)
{
    mtl_request_t *request = context->finished.head;
    context->finished.head = NULL;
    rdmud_unlock(&context->lock);
    while (NULL != request) {
        mtl_request_t *next = request->next;
        request->super.completion_callback(&request->super);
        request = next;
    }
}

/* Drops one reference. A request starts with one, and mtl_unlock completes it once none is left. */
static inline void mtl_request_release(mtl_request_t *request)
{
    if (0 == --request->references) {
        RDMUD_QUEUE_PUSH(&request->context->finished, request);
    }
}

/* Takes a header off the front of a peer's message, or ends the job if the message is too short. */
static inline void mtl_take_header(mtl_kind_t kind, mtl_data_t *message, void *header, size_t size)
{
    if (RDMUD_UNLIKELY(message->length < size)) {
        mtl_reject(kind);
    }
    memcpy(header, message->bytes, size);
    *message = mtl_data_after(message, size);
}

#endif
