#include "mtl_rdmud/mtl_rdmud_send.h"

#include "mtl_rdmud/mtl_rdmud_budget.h"
#include "mtl_rdmud/mtl_rdmud_path.h"
#include "mtl_rdmud/mtl_rdmud_progress.h"
#include "mtl_rdmud/mtl_rdmud_receive.h"
#include "mtl_rdmud/mtl_rdmud_rendezvous.h"
#include "workarounds/mtl/buffered_send.h"
#include "workarounds/mtl/request_guard.h"

typedef struct outgoing {
    mtl_context_t *context;
    ompi_communicator_t *comm;
    int destination;
    mca_pml_base_send_mode_t mode;
    rdmud_envelope_t envelope;
    mtl_data_t data;
} outgoing_t;

static inline outgoing_t describe(ompi_communicator_t *comm, int destination, int tag,
                                  opal_convertor_t *convertor, mca_pml_base_send_mode_t mode)
{
    return (outgoing_t){
        .context = mtl_claim_context(mtl_cid_of(comm)),
        .comm = comm,
        .destination = destination,
        .mode = mode,
        .envelope = {.cid = mtl_cid_of(comm), .source = comm->c_my_rank, .tag = tag},
        .data = mtl_data_of(convertor)};
}

static inline mtl_message_t eager_message(const outgoing_t *out)
{
    return (mtl_message_t){MTL_EAGER, {&out->envelope, sizeof(out->envelope)}, out->data};
}

/* Returns false, with nothing sent, if the send needs a request. */
static bool send_at_once(const outgoing_t *out)
{
    mtl_context_t *context = out->context;
    bool is_sent = false;
    bool must_poll = false;
    mtl_lock(context);
    mtl_peer_t *peer = mtl_peer_of(context, out->comm, out->destination);
    if (RDMUD_LIKELY(out->data.length <= peer->eager_limit
                     && MCA_PML_BASE_SEND_SYNCHRONOUS != out->mode
                     && !mtl_budget_holds_back(peer))) {
        mtl_message_t message = eager_message(out);
        if (RDMUD_UNLIKELY(mtl_peer_is_self(peer))) {
            mtl_receive_arrival(context, MTL_EAGER, out->envelope, out->data, NULL);
            is_sent = true;
        } else {
            is_sent = mtl_path_try(peer, &message);
        }
        if (is_sent) {
            mtl_note_usage(peer, RDMUD_PROTOCOL_EAGER, out->data.length);
        }
        if (NULL == peer->shm) {
            context->bytes_since_poll += MTL_BYTES_PER_ENVELOPE + out->data.length;
            must_poll = context->bytes_since_poll > MTL_BYTES_BETWEEN_POLLS;
            context->bytes_since_poll = must_poll ? 0 : context->bytes_since_poll;
        }
    }
    mtl_unlock(context);
    if (RDMUD_UNLIKELY(must_poll)) {
        (void) mtl_progress_network(context);
    }
    return is_sent;
}

/* An eager send from a GPU that has to wait holds a copy in host memory. Once the copies have used
 * up their budget, the data stays where it is until the receiver asks for it. */
static bool must_stay_on_device(const outgoing_t *out)
{
    return mtl_data_is_on_device(&out->data)
           && out->context->packed_bytes >= (size_t) rdmud_params.buffer_size;
}

static void send_by_request(const outgoing_t *out, mtl_request_t *send)
{
    mtl_context_t *context = send->context = out->context;
    send->data = out->data;
    send->references = 1;
    mtl_lock(context);
    mtl_peer_t *peer = mtl_peer_of(context, out->comm, out->destination);
    bool is_small = out->data.length <= peer->eager_limit;
    bool is_held_back = is_small && (mtl_budget_holds_back(peer) || must_stay_on_device(out));
    context->base->tally.envelope_sends += is_held_back ? 1 : 0;
    if (!is_small || is_held_back || MCA_PML_BASE_SEND_SYNCHRONOUS == out->mode
        || mtl_peer_is_self(peer)) {
        mtl_rendezvous_send_rts(peer, out->envelope, send, is_small && !is_held_back);
    } else {
        mtl_message_t message = eager_message(out);
        mtl_note_usage(peer, RDMUD_PROTOCOL_EAGER, out->data.length);
        mtl_path_send(peer, &message, send);
        mtl_request_release(send);
    }
    mtl_unlock(context);
}

static int send_buffered(outgoing_t *out, mca_mtl_request_t *request)
{
    mtl_request_t *copy = mtl_buffered_copy(out->comm, &out->data);
    if (NULL == copy) {
        return MPI_ERR_BUFFER;
    }
    out->data = copy->data;
    send_by_request(out, copy);
    request->completion_callback(request);
    return OMPI_SUCCESS;
}

static int isend(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int destination, int tag,
                 opal_convertor_t *convertor, mca_pml_base_send_mode_t mode, bool blocking,
                 mca_mtl_request_t *request)
{
    (void) mtl;
    (void) blocking;
    request->ompi_req->req_status.MPI_ERROR = MPI_SUCCESS;
    outgoing_t out = describe(comm, destination, tag, convertor, mode);
    ((mtl_request_t *) request)->context = out.context;
    rdmud_match_mark_unposted(&((mtl_request_t *) request)->posted);
    bool is_short = out.data.length < MTL_LEAST_IN_PLACE || MCA_PML_BASE_SEND_BUFFERED == mode
                    || MTL_SEND_PERSISTENT_BUFFERED == mode;
    if (is_short && send_at_once(&out)) {
        request->completion_callback(request);
    } else if (MTL_SEND_PERSISTENT_BUFFERED == mode) {
        return send_buffered(&out, request);
    } else {
        if (opal_using_threads()) {
            mtl_guard_completion((mtl_request_t *) request);
        }
        send_by_request(&out, (mtl_request_t *) request);
    }
    return OMPI_SUCCESS;
}

typedef struct blocking_send {
    mtl_request_t request;
    atomic_bool is_done;
} blocking_send_t;

static void note_done(mca_mtl_request_t *request)
{
    atomic_store_explicit(&((blocking_send_t *) request)->is_done, true, memory_order_release);
}

static int send_blocking(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int destination,
                         int tag, opal_convertor_t *convertor, mca_pml_base_send_mode_t mode)
{
    (void) mtl;
    outgoing_t out = describe(comm, destination, tag, convertor, mode);
    if (send_at_once(&out)) {
        return OMPI_SUCCESS;
    }
    blocking_send_t blocking = {.request.super.completion_callback = note_done};
    send_by_request(&out, &blocking.request);
    while (!atomic_load_explicit(&blocking.is_done, memory_order_acquire)) {
        opal_progress();
    }
    return OMPI_SUCCESS;
}

void mtl_send_offer(mca_mtl_base_module_t *module)
{
    module->mtl_send = send_blocking;
    module->mtl_isend = isend;
}
