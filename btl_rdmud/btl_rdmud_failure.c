#include "btl_rdmud/btl_rdmud_failure.h"

#include "btl_rdmud/btl_rdmud_frag.h"
#include "common_rdmud/runtime/failures.h"

static void on_message(rdmud_context_t *context, const rdmud_event_t *event)
{
    if (!rdmud_has_failed(event->peer)) {
        mca_btl_rdmud_on_message(context, event);
    }
}

static void on_sent(rdmud_send_t *send)
{
    mca_btl_rdmud_frag_t *frag = RDMUD_CONTAINER_OF(send, mca_btl_rdmud_frag_t, send);
    if (rdmud_has_failed(mca_btl_rdmud_peer(frag->endpoint))) {
        frag->base.des_cbfunc = NULL;
    }
    mca_btl_rdmud_on_sent(send);
}

/* A fragment for a failed process is taken as if it were queued, and never completes. If it were
 * refused, ob1 would keep it and try again for ever. */
static int send_fragment(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                         mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    if (!rdmud_has_failed(mca_btl_rdmud_peer(endpoint))) {
        int result = mca_btl_rdmud_send(btl, endpoint, descriptor, tag);
        rdmud_abandon_if_failed(mca_btl_rdmud_peer(endpoint));
        return result;
    }
    if (0 != (descriptor->des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP)) {
        (void) mca_btl_rdmud_free(btl, descriptor);
    }
    return OPAL_SUCCESS;
}

/* Success would complete the request, so for a failed process the caller must turn to btl_send. */
static int send_inline(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                       opal_convertor_t *convertor, void *header, size_t header_size,
                       size_t payload_size, uint8_t order, uint32_t flags, mca_btl_base_tag_t tag,
                       mca_btl_base_descriptor_t **descriptor)
{
    if (!rdmud_has_failed(mca_btl_rdmud_peer(endpoint))) {
        int result = mca_btl_rdmud_sendi(btl, endpoint, convertor, header, header_size,
                                         payload_size, order, flags, tag, descriptor);
        rdmud_abandon_if_failed(mca_btl_rdmud_peer(endpoint));
        return result;
    }
    if (NULL != descriptor) {
        *descriptor = mca_btl_rdmud_alloc(btl, endpoint, order, header_size + payload_size, flags);
    }
    return OPAL_ERR_OUT_OF_RESOURCE;
}

void mca_btl_rdmud_make_client_fault_tolerant(rdmud_client_t *client)
{
    client->on_message = on_message;
    client->on_sent = on_sent;
}

void mca_btl_rdmud_make_module_fault_tolerant(mca_btl_base_module_t *module)
{
    module->btl_send = send_fragment;
    module->btl_sendi = send_inline;
}
