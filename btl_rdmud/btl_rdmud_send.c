/* Fragments going out and coming in. */
#include "btl_rdmud/btl_rdmud_frag.h"

#include "common_rdmud/messages.h"

#include <string.h>

enum {
    SEND_IS_QUEUED = 0, /* what btl_send returns */
    SEND_IS_DONE = 1,
};

int mca_btl_rdmud_sendi(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                        opal_convertor_t *convertor, void *header, size_t header_size,
                        size_t payload_size, uint8_t order, uint32_t flags, mca_btl_base_tag_t tag,
                        mca_btl_base_descriptor_t **descriptor)
{
    size_t size = header_size + payload_size;
    rdmud_draft_t draft;
    if (RDMUD_UNLIKELY(!rdmud_draft_begin(&draft, mca_btl_rdmud_peer(endpoint), tag, size))) {
        /* Sent from a descriptor it completes only when acknowledged, which slows the sender. */
        if (NULL != descriptor) {
            *descriptor = mca_btl_rdmud_alloc(btl, endpoint, order, size, flags);
        }
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    memcpy(draft.bytes, header, header_size);
    if (0 != payload_size) {
        struct iovec data = {.iov_base = draft.bytes + header_size, .iov_len = payload_size};
        uint32_t count = 1;
        (void) opal_convertor_pack(convertor, &data, &count, &payload_size);
    }
    rdmud_draft_send(&draft);
    return OPAL_SUCCESS;
}

static bool send_copy(rdmud_peer_t *peer, const rdmud_send_t *send)
{
    const rdmud_piece_t *pieces = send->pieces;
    size_t size = pieces[0].length + pieces[1].length;
    rdmud_draft_t draft;
    if (size > MCA_BTL_RDMUD_SMALL_SIZE || !rdmud_draft_begin(&draft, peer, send->tag, size)) {
        return false;
    }
    rdmud_send_gather(send, draft.bytes);
    rdmud_draft_send(&draft);
    return true;
}

int mca_btl_rdmud_send(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                       mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    mca_btl_rdmud_frag_t *frag = (mca_btl_rdmud_frag_t *) descriptor;
    rdmud_send_t *send = &frag->send;
    uint32_t flags = descriptor->des_flags;
    send->tag = tag;
    send->lane = 0 != (flags & MCA_BTL_DES_FLAGS_PRIORITY) ? RDMUD_LANE_ORDERED : RDMUD_LANE_BULK;
    send->pieces[1] = (rdmud_piece_t){NULL, 0};
    for (size_t i = 0; i < descriptor->des_segment_count; i++) {
        send->pieces[i] =
            (rdmud_piece_t){frag->segments[i].seg_addr.pval, frag->segments[i].seg_len};
    }

    rdmud_peer_t *peer = mca_btl_rdmud_peer(endpoint);
    if (0 == (flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) && send_copy(peer, send)) {
        if (0 != (flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP)) {
            (void) mca_btl_rdmud_free(btl, descriptor);
        }
        return SEND_IS_DONE;
    }
    frag->btl = btl;
    frag->endpoint = endpoint;
    return rdmud_post(peer, send) ? SEND_IS_QUEUED : OPAL_ERR_OUT_OF_RESOURCE;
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

void mca_btl_rdmud_on_message(const rdmud_event_t *event)
{
    if (RDMUD_UNLIKELY(event->tag >= MCA_BTL_TAG_MAX
                       || NULL == mca_btl_base_active_message_trigger[event->tag].cbfunc)) {
        RDMUD_FATAL("unknown-tag", event->tag, (uint32_t) rdmud_peer_name(event->peer));
    }
    mca_btl_base_segment_t segment = {.seg_addr.pval = (void *) event->data,
                                      .seg_len = event->length};
    rdmud_btl_upcall(&mca_btl_base_active_message_trigger[event->tag], &mca_btl_rdmud_modules[0],
                     mca_btl_rdmud_endpoint(event->peer), (mca_btl_base_tag_t) event->tag,
                     &segment);
}
