#include "common_rdmud/runtime/staging.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/runtime/bounce.h"
#include "common_rdmud/runtime/failures.h"
#include "common_rdmud/runtime/memory.h"
#include "common_rdmud/runtime/progress.h"

enum {
    MOST_CHUNKS = 16
};

/* The part of an operation that one buffer carries. */
typedef struct chunk {
    rdmud_operation_t operation;
    rdmud_memory_t memory;
    rdmud_staged_t *whole;  /* NULL while the chunk is free */
    rdmud_bounce_t *bounce; /* NULL if none was free; the chunk then has a buffer on the heap */
    rdmud_device_copy_t copy;
} chunk_t;

static chunk_t chunks[MOST_CHUNKS];

/* The lock guards the queue, each chunk's `whole`, and each operation's counts and status. It is
 * never held across a copy or a callback. */
static rdmud_lock_t lock;
static RDMUD_QUEUE(rdmud_staged_t) waiting;

static void operate(rdmud_operation_t *operation)
{
    if (!rdmud_operate(operation)) {
        RDMUD_FATAL("device-out-of-memory", (unsigned long) operation->rma.length);
    }
}

static void on_moved(rdmud_operation_t *operation);

static void cut_chunk(chunk_t *chunk, rdmud_staged_t *whole)
{
    const rdmud_rma_t *rma = &whole->operation.rma;
    chunk->whole = whole;
    chunk->copy =
        (rdmud_device_copy_t){.device = (uint8_t *) rma->local + whole->started,
                              .length = RDMUD_MIN(rma->length - whole->started, RDMUD_BOUNCE_SIZE),
                              .is_to_device = RDMUD_RMA_GET == rma->kind};
    chunk->operation = whole->operation;
    chunk->operation.rma.local_region = &chunk->memory.region;
    chunk->operation.rma.remote += whole->started;
    chunk->operation.rma.length = chunk->copy.length;
    chunk->operation.on_done = on_moved;
    whole->started += chunk->copy.length;
}

/* Gives a free chunk to the first waiting operation, which then goes to the back so that a long one
 * holds up no other. Returns NULL if there is no chunk or no operation. */
static chunk_t *claim_chunk(void)
{
    rdmud_lock(&lock);
    rdmud_staged_t *whole = waiting.head;
    chunk_t *chunk = NULL;
    for (int i = 0; NULL != whole && NULL == chunk && i < MOST_CHUNKS; i++) {
        chunk = NULL == chunks[i].whole ? &chunks[i] : NULL;
    }
    if (NULL != chunk) {
        cut_chunk(chunk, whole);
        RDMUD_QUEUE_POP(&waiting);
        if (whole->started < whole->operation.rma.length) {
            RDMUD_QUEUE_PUSH(&waiting, whole);
        }
    }
    rdmud_unlock(&lock);
    return chunk;
}

/* Nothing was copied for a failed peer, which may yet be running. So it is sent no bytes. */
static void put_chunk(chunk_t *chunk)
{
    if (rdmud_has_failed(chunk->operation.peer)) {
        chunk->operation.rma.length = 0;
    }
    operate(&chunk->operation);
}

static void on_filled(rdmud_bounce_t *bounce)
{
    put_chunk(bounce->owner);
}

/* The buffer is registered for each chunk, so that it is pinned only where there is a connection,
 * and the registration cache keeps it so in between. */
static void start_chunk(chunk_t *chunk)
{
    rdmud_operation_t *operation = &chunk->operation;
    rdmud_device_copy_t *copy = &chunk->copy;
    chunk->bounce = rdmud_bounce_take(operation->peer);
    copy->host = NULL != chunk->bounce ? chunk->bounce->bytes : malloc(RDMUD_BOUNCE_SIZE);
    operation->rma.local = copy->host;
    if (NULL == copy->host
        || !rdmud_memory_register(&chunk->memory, operation->context, operation->peer,
                                  (rdmud_piece_t){copy->host, RDMUD_BOUNCE_SIZE},
                                  RDMUD_ACCESS_LOCAL_WRITE)) {
        RDMUD_FATAL("device-out-of-memory", (unsigned long) copy->length);
    }
    if (copy->is_to_device) {
        operate(operation);
    } else if (NULL != chunk->bounce) {
        rdmud_bounce_fill(chunk->bounce, copy->device, copy->length, on_filled, chunk);
    } else {
        rdmud_copy_without_bounce(copy, operation->peer);
        put_chunk(chunk);
    }
}

static void start_chunks(void)
{
    for (chunk_t *chunk = claim_chunk(); NULL != chunk; chunk = claim_chunk()) {
        start_chunk(chunk);
    }
}

static void finish_chunk(chunk_t *chunk)
{
    rdmud_staged_t *whole = chunk->whole;
    rdmud_memory_deregister(&chunk->memory);
    if (NULL != chunk->bounce) {
        rdmud_bounce_give_back(chunk->bounce);
    } else {
        free(chunk->copy.host);
    }
    rdmud_lock(&lock);
    if (RDMUD_RMA_DONE != chunk->operation.rma.status) {
        whole->operation.rma.status = chunk->operation.rma.status;
    }
    whole->finished += chunk->copy.length;
    bool is_last = whole->finished == whole->operation.rma.length;
    chunk->whole = NULL;
    rdmud_unlock(&lock);
    start_chunks(); /* first, since the callback may wait for other operations */
    if (is_last) {
        whole->on_done(&whole->operation);
    }
}

static void on_drained(rdmud_bounce_t *bounce)
{
    finish_chunk(bounce->owner);
}

static void on_moved(rdmud_operation_t *operation)
{
    chunk_t *chunk = RDMUD_CONTAINER_OF(operation, chunk_t, operation);
    const rdmud_device_copy_t *copy = &chunk->copy;
    if (!copy->is_to_device || RDMUD_RMA_DONE != operation->rma.status) {
        finish_chunk(chunk);
    } else if (NULL != chunk->bounce) {
        rdmud_bounce_drain(chunk->bounce, copy->device, copy->length, on_drained, chunk);
    } else {
        rdmud_copy_without_bounce(copy, operation->peer);
        finish_chunk(chunk);
    }
}

static void stage(rdmud_staged_t *staged)
{
    staged->operation.rma.status = RDMUD_RMA_DONE;
    staged->started = 0;
    staged->finished = 0;
    rdmud_lock(&lock);
    RDMUD_QUEUE_PUSH(&waiting, staged);
    rdmud_unlock(&lock);
    start_chunks();
}

/* Repeating the parts that the adapter did move is harmless, since the operation is unfinished. */
static void on_tried_directly(rdmud_operation_t *operation)
{
    rdmud_staged_t *staged = RDMUD_CONTAINER_OF(operation, rdmud_staged_t, operation);
    if (RDMUD_RMA_NEEDS_ADAPTER == operation->rma.status) {
        stage(staged);
    } else {
        staged->on_done(operation);
    }
}

void rdmud_operate_on_device(rdmud_staged_t *staged)
{
    rdmud_operation_t *operation = &staged->operation;
    const rdmud_region_t *region = operation->rma.local_region;
    staged->on_done = operation->on_done;
    operation->rma.tag = 0; /* so that the helper does not take it */
    if (NULL != region && 0 != region->handle.pinned) {
        operation->on_done = on_tried_directly;
        operate(operation);
    } else {
        stage(staged);
    }
}
