#include "mtl_rdmud/mtl_rdmud_deferred.h"

typedef struct mtl_deferred {
    struct mtl_deferred *next;
    mtl_step_t step;
    void *subject;
    mtl_kind_t kind;
    uint32_t length;
    uint8_t message[];
} mtl_deferred_t;

void mtl_defer(mtl_context_t *context, mtl_step_t step, void *subject, mtl_kind_t kind,
               mtl_data_t message)
{
    mtl_deferred_t *deferred = mtl_allocate(sizeof(*deferred) + message.length);
    *deferred = (mtl_deferred_t){
        .step = step, .subject = subject, .kind = kind, .length = (uint32_t) message.length};
    rdmud_copy_bytes(deferred->message, message.bytes, message.length);
    RDMUD_QUEUE_PUSH(&context->leftovers.steps, deferred);
    context->leftovers.bytes += sizeof(*deferred) + message.length;
}

bool mtl_deferred_has_room(const mtl_context_t *context)
{
    return context->leftovers.bytes <= (size_t) rdmud_params.buffer_size / 2;
}

static void move_all(mtl_request_queue_t *to, mtl_request_queue_t *from)
{
    if (NULL != from->head) {
        *(NULL == to->head ? &to->head : &to->tail->next) = from->head;
        to->tail = from->tail;
        from->head = NULL;
    }
}

/* They wait for a poll, because Open MPI does not expect callbacks from within every call. */
void mtl_deferred_keep_finished(mtl_context_t *context)
{
    move_all(&context->leftovers.finished, &context->finished);
}

void mtl_deferred_run(mtl_context_t *context)
{
    mtl_leftovers_t *leftovers = &context->leftovers;
    if (leftovers->has_fault && 0 != leftovers->lacking_bytes) {
        mtl_out_of_memory(leftovers->lacking_bytes);
    }
    if (leftovers->has_fault) {
        mtl_reject(leftovers->bad_kind);
    }
    move_all(&context->finished, &leftovers->finished);
    while (NULL != leftovers->steps.head) {
        mtl_deferred_t *deferred = leftovers->steps.head;
        RDMUD_QUEUE_POP(&leftovers->steps);
        deferred->step(deferred->subject, deferred->kind,
                       mtl_data_at(deferred->message, deferred->length));
        free(deferred);
    }
    leftovers->bytes = 0;
}

void mtl_deferred_discard(mtl_context_t *context)
{
    while (NULL != context->leftovers.steps.head) {
        mtl_deferred_t *deferred = context->leftovers.steps.head;
        RDMUD_QUEUE_POP(&context->leftovers.steps);
        free(deferred);
    }
}
