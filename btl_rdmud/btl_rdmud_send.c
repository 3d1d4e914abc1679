/* Fragments going out. */
#include "btl_rdmud/btl_rdmud_device.h"

#include "common_rdmud/diagnostics/usage.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/runtime/failures.h"
#include "common_rdmud/runtime/lifecycle.h"
#include "workarounds/btl/ob1_header.h"

#include <string.h>

enum {
    SEND_IS_QUEUED = 0, /* what btl_send returns */
    SEND_IS_DONE = 1,
};

#define WAIT_FOR_MEMORY RDMUD_SECOND

typedef struct destination {
    rdmud_context_t *context;
    rdmud_peer_t *peer;
} destination_t;

/* Chooses the context for a fragment that ob1 will match. Any context could deliver it, but all
 * fragments for one peer and communicator must take the same one to stay in order. */
static destination_t destination_in_context(destination_t usual, const void *header)
{
    uint16_t communicator = rdmud_ob1_index(header);
    rdmud_name_t name = rdmud_peer_name(usual.peer);
    rdmud_context_t *context =
        rdmud_claim_context(rdmud_ob1_is_kept_on_main(name, communicator) ? 0 : communicator);
    if (usual.context == context) {
        return usual;
    }
    rdmud_lock(&context->lock);
    rdmud_peer_t *peer = rdmud_engine_find(context->engine, name);
    rdmud_unlock(&context->lock);
    if (NULL == peer) {
        peer = rdmud_transport_connect(context, rdmud_proc_of(name));
    }
    if (NULL == peer) {
        rdmud_ob1_keep_on_main(name, communicator);
        return usual;
    }
    return (destination_t){context, peer};
}

static inline destination_t destination_of(struct mca_btl_base_endpoint_t *endpoint,
                                           mca_btl_base_tag_t tag, const void *header)
{
    destination_t usual = {rdmud_main_context(), mca_btl_rdmud_peer(endpoint)};
    if (RDMUD_UNLIKELY(1 != rdmud_transport.context_count && rdmud_ob1_has_index(tag))) {
        return destination_in_context(usual, header);
    }
    return usual;
}

/* Sends a copy of the header and of `size` bytes of the convertor's data. The convertor's position
 * may be left as it was, because its owner does not use it again. */
static RDMUD_IN_LINE bool send_with_data(destination_t to, uint16_t tag, rdmud_piece_t header,
                                         opal_convertor_t *convertor, size_t size)
{
    rdmud_piece_t data = {NULL, size};
    if (0 != size) {
        if (RDMUD_UNLIKELY(size != convertor->local_size || rdmud_convertor_must_pack(convertor))) {
            return rdmud_send_packed(to.context, to.peer, tag, header, convertor, size);
        }
        data.base = convertor->pBaseBuf + convertor->pDesc->true_lb;
    }
    return rdmud_send_copy(to.context, to.peer, tag, header, data);
}

int mca_btl_rdmud_sendi(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                        opal_convertor_t *convertor, void *header, size_t header_size,
                        size_t payload_size, uint8_t order, uint32_t flags, mca_btl_base_tag_t tag,
                        mca_btl_base_descriptor_t **descriptor)
{
    size_t size = header_size + payload_size;
    destination_t to = destination_of(endpoint, tag, header);
    rdmud_piece_t head = {header, header_size};
    if (RDMUD_UNLIKELY(!send_with_data(to, tag, head, convertor, payload_size))) {
        /* The caller will send from a descriptor instead. That send completes only when it is
         * acknowledged, which slows the sender down. */
        if (NULL != descriptor) {
            *descriptor = mca_btl_rdmud_alloc(btl, endpoint, order, size, flags);
            if (NULL != *descriptor && 0 != payload_size) {
                mca_btl_rdmud_count_copy((mca_btl_rdmud_frag_t *) *descriptor, convertor);
            }
        }
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    rdmud_usage_note(to.context, to.peer, false, RDMUD_PROTOCOL_COPIED_FRAGMENT, size);
    return OPAL_SUCCESS;
}

static bool send_copy(destination_t to, const rdmud_send_t *send)
{
    const rdmud_piece_t *pieces = send->pieces;
    size_t size = pieces[0].length + pieces[1].length;
    /* With MCA_BTL_FLAGS_SEND_INPLACE, ob1 passes to btl_send the eager messages that it would
     * otherwise offer to btl_sendi. */
    bool is_eager = RDMUD_OB1_MATCH == send->tag && mca_btl_rdmud_limits_lists();
    if ((size > MCA_BTL_RDMUD_SMALL_SIZE && !is_eager)
        || !rdmud_send_copy(to.context, to.peer, send->tag, pieces[0], pieces[1])) {
        return false;
    }
    rdmud_usage_note(to.context, to.peer, false, RDMUD_PROTOCOL_COPIED_FRAGMENT, size);
    return true;
}

/* An ordered send may not be refused, for the reason that btl_rdmud_frag.h gives. So this waits for
 * acks, which free memory, and ends the job if none is freed in time. */
static RDMUD_OUT_OF_LINE void post_once_memory_is_free(destination_t to, rdmud_send_t *send)
{
    rdmud_time_t deadline = rdmud_now() + WAIT_FOR_MEMORY;
    for (bool is_last = false; !is_last;) {
        is_last = rdmud_now() > deadline;
        rdmud_lock(&to.context->lock);
        (void) rdmud_progress_without_delivery(to.context);
        rdmud_unlock(&to.context->lock);
        if (rdmud_post(to.context, to.peer, send)) {
            return;
        }
    }
    mca_btl_rdmud_out_of_memory(send->pieces[0].length + send->pieces[1].length);
}

/* ob1 has long been told that the fragment is queued, so it cannot be refused either. */
static void post_from_bounce(rdmud_bounce_t *bounce)
{
    mca_btl_rdmud_frag_t *frag = bounce->owner;
    destination_t to = destination_of(frag->endpoint, frag->send.tag, frag->send.pieces[0].base);
    if (rdmud_has_failed(to.peer)) {
        frag->send.pieces[1].length = 0; /* nothing was copied, and the peer may yet be running */
    }
    if (!rdmud_post(to.context, to.peer, &frag->send)) {
        post_once_memory_is_free(to, &frag->send);
    }
    rdmud_abandon_if_failed(to.peer); /* it may have failed during the copy */
}

int mca_btl_rdmud_send(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                       mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    mca_btl_rdmud_frag_t *frag = (mca_btl_rdmud_frag_t *) descriptor;
    rdmud_send_t *send = &frag->send;
    uint32_t flags = descriptor->des_flags;
    send->tag = tag;
    send->region = NULL;
    send->lane = 0 != (flags & MCA_BTL_DES_FLAGS_PRIORITY) ? RDMUD_LANE_ORDERED : RDMUD_LANE_BULK;
    send->may_stripe = RDMUD_LANE_BULK == send->lane;
    send->pieces[1] = (rdmud_piece_t){NULL, 0};
    for (size_t i = 0; i < descriptor->des_segment_count; i++) {
        send->pieces[i] =
            (rdmud_piece_t){frag->segments[i].seg_addr.pval, frag->segments[i].seg_len};
    }

    destination_t to = destination_of(endpoint, tag, send->pieces[0].base);
    if (0 == (flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) && send_copy(to, send)) {
        if (0 != (flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP)) {
            (void) mca_btl_rdmud_free(btl, descriptor);
        }
        return SEND_IS_DONE;
    }
    rdmud_usage_note(to.context, to.peer, false, RDMUD_PROTOCOL_FRAGMENT,
                     send->pieces[0].length + send->pieces[1].length);
    frag->btl = btl;
    frag->endpoint = endpoint;
    if (RDMUD_UNLIKELY(mca_btl_rdmud_has_flag(frag, MCA_BTL_RDMUD_BOUNCES))) {
        rdmud_piece_t device = send->pieces[1];
        send->pieces[1].base = frag->bounce->bytes;
        rdmud_bounce_fill(frag->bounce, device.base, device.length, post_from_bounce, frag);
    } else if (RDMUD_UNLIKELY(!rdmud_post(to.context, to.peer, send))) {
        if (RDMUD_LANE_BULK == send->lane) {
            return OPAL_ERR_OUT_OF_RESOURCE;
        }
        post_once_memory_is_free(to, send);
    }
    return SEND_IS_QUEUED;
}

void mca_btl_rdmud_on_sent(rdmud_send_t *send)
{
    mca_btl_rdmud_frag_t *frag = RDMUD_CONTAINER_OF(send, mca_btl_rdmud_frag_t, send);
    bool is_ours = 0 != (frag->base.des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP);
    if (NULL != frag->base.des_cbfunc) {
        frag->base.des_cbfunc(frag->btl, frag->endpoint, &frag->base, OPAL_SUCCESS);
    }
    if (is_ours) {
        (void) mca_btl_rdmud_free(frag->btl, &frag->base);
    }
}
