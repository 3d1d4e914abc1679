#include "mtl_rdmud/mtl_rdmud_receive.h"

#include "mtl_rdmud/mtl_rdmud_budget.h"
#include "mtl_rdmud/mtl_rdmud_deferred.h"
#include "mtl_rdmud/mtl_rdmud_rendezvous.h"
#include "mtl_rdmud/mtl_rdmud_transfer.h"

#include "ompi/message/message.h"

_Static_assert(RDMUD_ANY_SOURCE == MPI_ANY_SOURCE && RDMUD_ANY_TAG == MPI_ANY_TAG,
               "wildcards pass unchanged to the matcher");
_Static_assert((int) RDMUD_PLACEABLE_TAG == (int) MTL_EAGER
                   && sizeof(rdmud_envelope_t) <= RDMUD_HEAD_SIZE,
               "the engine offers eager messages, and shows their envelopes");

typedef struct unexpected {
    rdmud_unexpected_t node;
    mtl_kind_t kind;
    uint32_t length;
    uint8_t body[];
} unexpected_t;

static inline void deliver(mtl_request_t *receive, mtl_kind_t kind, rdmud_envelope_t envelope,
                           mtl_data_t body)
{
    if (RDMUD_LIKELY(MTL_EAGER == kind)) {
        mtl_set_status(receive, envelope, body.length);
        mtl_data_copy(&receive->data, &body);
        mtl_request_release(receive);
        return;
    }
    mtl_rts_t rts;
    mtl_take_header(kind, &body, &rts, sizeof(rts));
    mtl_set_status(receive, envelope, rts.length);
    mtl_rendezvous_fetch(receive, &rts, body);
}

static void deliver_later(void *subject, mtl_kind_t kind, mtl_data_t body)
{
    mtl_request_t *receive = subject;
    deliver(receive, kind, receive->posted.entry.envelope, body);
}

static RDMUD_OUT_OF_LINE void deliver_as_helper(mtl_request_t *receive, mtl_kind_t kind,
                                                rdmud_envelope_t envelope, mtl_data_t body)
{
    mtl_context_t *context = receive->context;
    context->base->tally.helper_matches++;
    if (NULL == receive->data.convertor
        && (MTL_EAGER == kind || mtl_rendezvous_knows_sender(context, body))) {
        deliver(receive, kind, envelope, body);
    } else {
        receive->posted.entry.envelope = envelope;
        mtl_defer(context, deliver_later, receive, kind, body);
    }
}

static RDMUD_OUT_OF_LINE void keep_unexpected(mtl_context_t *context, mtl_kind_t kind,
                                              rdmud_envelope_t envelope, mtl_data_t body,
                                              const rdmud_peer_t *sender)
{
    unexpected_t *message = mtl_allocate(sizeof(*message) + body.length);
    message->kind = kind;
    message->length = (uint32_t) mtl_data_read(&body, 0, message->body, body.length);
    rdmud_match_add_unexpected(&context->matcher, &message->node, envelope);
    size_t bytes = sizeof(*message) + message->length;
    context->leftovers.bytes += context->is_helper_inside ? bytes : 0;
    mtl_budget_charge(context, bytes, sender);
}

void mtl_receive_arrival(mtl_context_t *context, mtl_kind_t kind, rdmud_envelope_t envelope,
                         mtl_data_t body, const rdmud_peer_t *sender)
{
    rdmud_posted_t *posted = rdmud_match_take_posted(&context->matcher, envelope);
    if (RDMUD_UNLIKELY(NULL == posted)) {
        keep_unexpected(context, kind, envelope, body, sender);
    } else if (RDMUD_UNLIKELY(context->is_helper_inside)) {
        deliver_as_helper(RDMUD_CONTAINER_OF(posted, mtl_request_t, posted), kind, envelope, body);
    } else {
        deliver(RDMUD_CONTAINER_OF(posted, mtl_request_t, posted), kind, envelope, body);
    }
}

static void answer_offer(mtl_context_t *context, rdmud_placement_t *placement)
{
    rdmud_envelope_t envelope;
    memcpy(&envelope, placement->head, sizeof(envelope));
    rdmud_posted_t *posted = rdmud_match_find_posted(&context->matcher, envelope);
    mtl_request_t *receive =
        NULL == posted ? NULL : RDMUD_CONTAINER_OF(posted, mtl_request_t, posted);
    /* Without a helper, the sender may keep the rest while it computes. The receive must then
     * stay free for another sender's message, and for MPI_Cancel. */
    if (NULL == receive || NULL != receive->data.convertor
        || RDMUD_PROGRESS_MANUAL == rdmud_params.progress) {
        return;
    }
    size_t length = placement->length - sizeof(envelope);
    rdmud_match_remove_posted(&context->matcher, posted);
    mtl_set_status(receive, envelope, length);
    context->base->tally.helper_matches += context->is_helper_inside ? 1 : 0;
    placement->cookie = receive;
    placement->place = receive->data.bytes;
    placement->skip = sizeof(envelope);
    placement->room = (uint32_t) RDMUD_MIN(length, receive->data.length);
}

void mtl_receive_placement(mtl_context_t *context, rdmud_placement_t *placement)
{
    if (RDMUD_PLACEMENT_OFFERED == placement->stage) {
        answer_offer(context, placement);
        return;
    }
    mtl_request_t *receive = placement->cookie;
    if (RDMUD_PLACEMENT_CUT == placement->stage) {
        receive->super.ompi_req->req_status.MPI_ERROR = MPI_ERR_OTHER;
        receive->super.ompi_req->req_status._ucount = 0;
    }
    mtl_request_release(receive);
}

static inline void free_unexpected(mtl_context_t *context, unexpected_t *message)
{
    mtl_budget_refund(context, sizeof(*message) + message->length);
    free(message);
}

static inline void deliver_unexpected(mtl_request_t *receive, unexpected_t *message)
{
    rdmud_match_mark_unposted(&receive->posted);
    deliver(receive, message->kind, message->node.entry.envelope,
            mtl_data_at(message->body, message->length));
    free_unexpected(receive->context, message);
}

static RDMUD_IN_LINE mtl_request_t *begin(mtl_context_t *context, mca_mtl_request_t *request,
                                          opal_convertor_t *convertor)
{
    mtl_request_t *receive = (mtl_request_t *) request;
    receive->data = mtl_data_of(convertor);
    receive->context = context;
    receive->references = 1;
    return receive;
}

/* Asks Open MPI now for what the helper would need in order to fetch a large message. */
static RDMUD_OUT_OF_LINE void prepare_for_helper(mtl_request_t *receive, ompi_communicator_t *comm,
                                                 rdmud_envelope_t pattern)
{
    if (NULL != receive->data.convertor || RDMUD_PROGRESS_MANUAL == rdmud_params.progress
        || NULL != rdmud_match_find_unexpected(&receive->context->matcher, pattern)) {
        return;
    }
    if (MPI_ANY_SOURCE != pattern.source) {
        mtl_peer_add_if_reachable(receive->context, ompi_comm_peer_lookup(comm, pattern.source));
    }
    mtl_transfer_prepare(receive);
    rdmud_context_expect_work(receive->context->base);
}

void mtl_receive_start(mtl_request_t *receive, ompi_communicator_t *comm, rdmud_envelope_t pattern)
{
    mtl_context_t *context = receive->context;
    mtl_lock(context);
    if (receive->data.length > mtl_least_eager_limit) {
        prepare_for_helper(receive, comm, pattern);
    }
    rdmud_unexpected_t *message = rdmud_match_take_unexpected(&context->matcher, pattern);
    if (NULL == message) {
        rdmud_match_add_posted(&context->matcher, &receive->posted, pattern);
    } else {
        deliver_unexpected(receive, (unexpected_t *) message);
    }
    mtl_unlock(context);
}

static int irecv(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int source, int tag,
                 opal_convertor_t *convertor, mca_mtl_request_t *request)
{
    (void) mtl;
    rdmud_envelope_t pattern = mtl_pattern_of(comm, source, tag);
    mtl_receive_start(begin(mtl_claim_context(pattern.cid), request, convertor), comm, pattern);
    return OMPI_SUCCESS;
}

int mtl_receive_cancel(mca_mtl_base_module_t *mtl, mca_mtl_request_t *request, int flag)
{
    (void) mtl;
    (void) flag;
    mtl_request_t *receive = (mtl_request_t *) request;
    /* A persistent request that was never started counts as complete, and the MTL's part of it is
     * uninitialised. */
    if (REQUEST_COMPLETE(request->ompi_req)) {
        return OMPI_SUCCESS;
    }
    mtl_context_t *context = receive->context;
    mtl_lock(context);
    if (rdmud_match_is_posted(&receive->posted)) {
        rdmud_match_remove_posted(&context->matcher, &receive->posted);
        mtl_set_status(receive, (rdmud_envelope_t){.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG},
                       0);
        request->ompi_req->req_status._cancelled = true;
        mtl_request_release(receive);
    }
    mtl_unlock(context);
    return OMPI_SUCCESS;
}

static size_t message_length(const unexpected_t *message)
{
    if (MTL_EAGER == message->kind) {
        return message->length;
    }
    mtl_data_t body = mtl_data_at(message->body, message->length);
    mtl_rts_t rts;
    mtl_take_header(message->kind, &body, &rts, sizeof(rts));
    return rts.length;
}

/* Fills in the status of the earliest match, and removes that if there is a `handle` for it. */
static bool look(rdmud_envelope_t pattern, ompi_status_public_t *status, ompi_message_t *handle)
{
    mtl_context_t *context = mtl_claim_context(pattern.cid);
    mtl_lock(context);
    rdmud_unexpected_t *node = rdmud_match_find_unexpected(&context->matcher, pattern);
    if (NULL != node && MPI_STATUS_IGNORE != status) {
        status->MPI_SOURCE = node->entry.envelope.source;
        status->MPI_TAG = node->entry.envelope.tag;
        status->_cancelled = false;
        status->_ucount = message_length((unexpected_t *) node);
    }
    if (NULL != node && NULL != handle) {
        handle->peer = node->entry.envelope.source;
        handle->count = message_length((unexpected_t *) node);
        handle->req_ptr = rdmud_match_remove_unexpected(&context->matcher, node);
    }
    mtl_unlock(context);
    return NULL != node;
}

/* Open MPI makes no progress of its own in a probe. */
static bool probe(rdmud_envelope_t pattern, ompi_status_public_t *status, ompi_message_t *handle)
{
    if (look(pattern, status, handle)) {
        return true;
    }
    opal_progress();
    return look(pattern, status, handle);
}

static int iprobe(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int source, int tag,
                  int *matched, ompi_status_public_t *status)
{
    (void) mtl;
    *matched = probe(mtl_pattern_of(comm, source, tag), status, NULL);
    return OMPI_SUCCESS;
}

static int improbe(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int source, int tag,
                   int *matched, ompi_message_t **handle, ompi_status_public_t *status)
{
    (void) mtl;
    *handle = ompi_message_alloc();
    if (NULL == *handle) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    *matched = probe(mtl_pattern_of(comm, source, tag), status, *handle);
    if (0 == *matched) {
        ompi_message_return(*handle);
        *handle = MPI_MESSAGE_NULL;
    } else {
        OBJ_RETAIN(comm); /* the program may free it before it receives the message */
        (*handle)->comm = comm;
    }
    return OMPI_SUCCESS;
}

static int imrecv(mca_mtl_base_module_t *mtl, opal_convertor_t *convertor, ompi_message_t **handle,
                  mca_mtl_request_t *request)
{
    (void) mtl;
    unexpected_t *message = (*handle)->req_ptr;
    mtl_context_t *context = mtl_claim_context(message->node.entry.envelope.cid);
    OBJ_RELEASE((*handle)->comm); /* the request holds it now */
    ompi_message_return(*handle);
    *handle = MPI_MESSAGE_NULL;
    mtl_lock(context);
    deliver_unexpected(begin(context, request, convertor), message);
    mtl_unlock(context);
    return OMPI_SUCCESS;
}

void mtl_receive_drop_stale(mtl_context_t *context)
{
    rdmud_match_entry_t *next = NULL;
    for (rdmud_match_entry_t *entry = context->matcher.unexpected.head; NULL != entry;
         entry = next) {
        next = entry->next;
        if (mtl_cid_is_released(entry->envelope.cid)) {
            unexpected_t *message = (unexpected_t *) entry;
            (void) rdmud_match_remove_unexpected(&context->matcher, &message->node);
            free_unexpected(context, message);
        }
    }
}

void mtl_receive_discard(mtl_context_t *context)
{
    rdmud_matcher_t *matcher = &context->matcher;
    for (rdmud_unexpected_t *message = rdmud_match_take_any_unexpected(matcher); NULL != message;
         message = rdmud_match_take_any_unexpected(matcher)) {
        free(message);
    }
    while (NULL != rdmud_match_take_any_posted(matcher)) {
    }
}

void mtl_receive_offer(mca_mtl_base_module_t *module)
{
    module->mtl_irecv = irecv;
    module->mtl_iprobe = iprobe;
    module->mtl_improbe = improbe;
    module->mtl_imrecv = imrecv;
    module->mtl_cancel = mtl_receive_cancel;
}
