/* Receives and probes, and the messages that they are matched with. */
#ifndef MTL_RDMUD_RECEIVE_H
#define MTL_RDMUD_RECEIVE_H

#include "mtl_rdmud/mtl_rdmud.h"
#include "mtl_rdmud/mtl_rdmud_cid.h"

#include "ompi/communicator/communicator.h"

/* Matches an MTL_EAGER or MTL_RTS, or keeps a copy of it. `body` is what follows the envelope,
 * and `sender` is NULL unless it came over the network. */
void mtl_receive_arrival(mtl_context_t *context, mtl_kind_t kind, rdmud_envelope_t envelope,
                         mtl_data_t body, const rdmud_peer_t *sender);

/* Acts on an event of an MTL_EAGER of several packets. An offer is matched if its receive is posted
 * and contiguous in host memory. Otherwise the message counts as arriving once it is whole. */
void mtl_receive_placement(mtl_context_t *context, rdmud_placement_t *placement);

/* Drops the unexpected messages of all communicators that have been freed. */
void mtl_receive_drop_stale(mtl_context_t *context);

/* Forgets all that is unmatched, at finalize. */
void mtl_receive_discard(mtl_context_t *context);

/* Cancels a receive that is still posted. Any other request, and so every send, is left to finish.
 * It takes the lock itself, and does not use `mtl`. */
int mtl_receive_cancel(mca_mtl_base_module_t *mtl, mca_mtl_request_t *request, int flag);

/* Adds the receiving functions to the module. */
void mtl_receive_offer(mca_mtl_base_module_t *module);

static inline void mtl_set_status(mtl_request_t *receive, rdmud_envelope_t envelope, size_t length)
{
    ompi_status_public_t *status = &receive->super.ompi_req->req_status;
    status->MPI_SOURCE = envelope.source;
    status->MPI_TAG = envelope.tag;
    status->MPI_ERROR = length > receive->data.length ? MPI_ERR_TRUNCATE : MPI_SUCCESS;
    status->_ucount = RDMUD_MIN(length, receive->data.length);
}

/* The fast path for an arriving eager message, while mtl_fast_path_is_open. It completes the oldest
 * posted receive if the message matches that and fits. Otherwise it returns false, with nothing
 * changed. It needs no lock, because the helper stays away while the program delivers an event. */
static RDMUD_IN_LINE bool mtl_receive_fast(const uint8_t *message, size_t length)
{
    rdmud_matcher_t *matcher = &mtl_contexts->matcher;
    rdmud_match_entry_t *oldest = matcher->posted.head;
    rdmud_envelope_t envelope;
    if (NULL == oldest || length < sizeof(envelope) || 0 != matcher->posted.indexed) {
        return false;
    }
    memcpy(&envelope, message, sizeof(envelope));
    length -= sizeof(envelope);
    mtl_request_t *receive = RDMUD_CONTAINER_OF(oldest, mtl_request_t, posted.entry);
    if (!rdmud_matches(oldest->envelope, envelope) || length > receive->data.length
        || NULL != receive->data.convertor) {
        return false;
    }
    (void) rdmud_match_list_unlink(&matcher->posted, oldest);
    mtl_set_status(receive, envelope, length);
    rdmud_copy_bytes(receive->data.bytes, message + sizeof(envelope), length);
    receive->super.completion_callback(&receive->super);
    return true;
}

/* Matches a receive with an unexpected message, or else posts it. Its data, context and references
 * must be set. This takes the lock itself. */
void mtl_receive_start(mtl_request_t *receive, ompi_communicator_t *comm, rdmud_envelope_t pattern);

/* The same while mtl_fast_path_is_open. A receive that its caller is about to wait for needs no
 * help from the helper. */
static RDMUD_IN_LINE void mtl_receive_start_fast(mtl_request_t *receive, ompi_communicator_t *comm,
                                                 rdmud_envelope_t pattern, bool is_blocking)
{
    rdmud_matcher_t *matcher = &mtl_contexts->matcher;
    rdmud_lock(&mtl_contexts->lock);
    if (RDMUD_LIKELY(NULL == matcher->unexpected.head
                     && (is_blocking || receive->data.length <= mtl_least_eager_limit))) {
        rdmud_match_add_posted(matcher, &receive->posted, pattern);
        rdmud_unlock(&mtl_contexts->lock);
    } else {
        rdmud_unlock(&mtl_contexts->lock);
        mtl_receive_start(receive, comm, pattern);
    }
}

static inline rdmud_envelope_t mtl_pattern_of(const ompi_communicator_t *comm, int source, int tag)
{
    return (rdmud_envelope_t){.cid = mtl_cid_of(comm), .source = source, .tag = tag};
}

#endif
