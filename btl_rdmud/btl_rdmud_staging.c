#include "btl_rdmud/btl_rdmud_staging.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/accelerator.h"
#include "common_rdmud/runtime/memory.h"
#include "core/engine.h"

enum {
    BUFFER_COUNT = 16,
    BUFFER_SIZE = 128 << 10,
    BUFFER_ALIGNMENT = 64 << 10, /* the largest page, so that pinning them pins nothing else */
};

/* The part of an operation that one buffer carries. */
typedef struct chunk {
    rdmud_operation_t operation;
    rdmud_memory_t memory;
    mca_btl_rdmud_staged_t *whole; /* NULL while the buffer is free */
    uint64_t offset;
    size_t length;
} chunk_t;

/* Being static, they cannot run out, and a program without a GPU never touches their pages. */
static _Alignas(BUFFER_ALIGNMENT) uint8_t buffers[BUFFER_COUNT][BUFFER_SIZE];
static chunk_t chunks[BUFFER_COUNT];

/* The lock guards the queue, each chunk's `whole` and each operation's counts. It is never held
 * across a copy or a callback. */
static rdmud_lock_t lock;
static struct {
    mca_btl_rdmud_staged_t *head, *tail;
} waiting;

static uint8_t *device_bytes_of(const chunk_t *chunk)
{
    return (uint8_t *) chunk->whole->operation.rma.local + chunk->offset;
}

/* Gives a free buffer to the first waiting operation, which then goes to the back so that a long
 * one holds up no other. Returns NULL if there is no buffer or no operation. */
static chunk_t *claim_chunk(void)
{
    rdmud_lock(&lock);
    mca_btl_rdmud_staged_t *whole = waiting.head;
    chunk_t *chunk = NULL;
    for (int i = 0; NULL != whole && NULL == chunk && i < BUFFER_COUNT; i++) {
        chunk = NULL == chunks[i].whole ? &chunks[i] : NULL;
    }
    if (NULL != chunk) {
        chunk->whole = whole;
        chunk->offset = whole->started;
        chunk->length = RDMUD_MIN(whole->operation.rma.length - whole->started, BUFFER_SIZE);
        whole->started += chunk->length;
        RDMUD_QUEUE_POP(&waiting);
        if (whole->started < whole->operation.rma.length) {
            RDMUD_QUEUE_PUSH(&waiting, whole);
        }
    }
    rdmud_unlock(&lock);
    return chunk;
}

static void on_chunk_done(rdmud_operation_t *operation);

/* The buffer is registered for each chunk, so that it is pinned only where there is a connection,
 * and the registration cache keeps it so in between. */
static void start_chunk(chunk_t *chunk)
{
    uint8_t *buffer = buffers[chunk - chunks];
    rdmud_operation_t *operation = &chunk->operation;
    *operation = chunk->whole->operation;
    operation->rma.local = buffer;
    operation->rma.local_region = &chunk->memory.region;
    operation->rma.remote += chunk->offset;
    operation->rma.length = chunk->length;
    operation->on_done = on_chunk_done;
    if (RDMUD_RMA_PUT == operation->rma.kind) {
        rdmud_copy_from_device(buffer, device_bytes_of(chunk), chunk->length);
    }
    if (!rdmud_memory_register(&chunk->memory, operation->context, operation->peer,
                               (rdmud_piece_t){buffer, BUFFER_SIZE}, RDMUD_ACCESS_LOCAL_WRITE)
        || !rdmud_operate(operation)) {
        RDMUD_FATAL("btl-out-of-memory", (unsigned long) chunk->length);
    }
}

static void start_chunks(void)
{
    for (chunk_t *chunk = claim_chunk(); NULL != chunk; chunk = claim_chunk()) {
        start_chunk(chunk);
    }
}

static void on_chunk_done(rdmud_operation_t *operation)
{
    chunk_t *chunk = RDMUD_CONTAINER_OF(operation, chunk_t, operation);
    mca_btl_rdmud_staged_t *whole = chunk->whole;
    if (RDMUD_RMA_GET == operation->rma.kind) {
        rdmud_copy_to_device(device_bytes_of(chunk), operation->rma.local, chunk->length);
    }
    rdmud_memory_deregister(&chunk->memory);
    rdmud_lock(&lock);
    whole->finished += chunk->length;
    bool is_last = whole->finished == whole->operation.rma.length;
    chunk->whole = NULL;
    rdmud_unlock(&lock);
    start_chunks(); /* first, since the callback may wait for other operations */
    if (is_last) {
        whole->operation.on_done(&whole->operation);
    }
}

void mca_btl_rdmud_stage(mca_btl_rdmud_staged_t *staged)
{
    staged->started = 0;
    staged->finished = 0;
    rdmud_lock(&lock);
    RDMUD_QUEUE_PUSH(&waiting, staged);
    rdmud_unlock(&lock);
    start_chunks();
}
