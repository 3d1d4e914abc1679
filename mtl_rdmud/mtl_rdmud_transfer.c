#include "mtl_rdmud/mtl_rdmud_transfer.h"

static void complete(mca_mtl_request_t *finished)
{
    mtl_request_t *request = (mtl_request_t *) finished;
    mtl_transfer_t *transfer = request->transfer;
    rdmud_memory_deregister(&transfer->memory);
    finished->completion_callback = transfer->completion_callback;
    request->transfer = transfer->earlier;
    free(transfer);
    finished->completion_callback(finished);
}

/* A request's `transfer` is uninitialised unless its callback is the one above. */
static mtl_transfer_t *transfer_of(const mtl_request_t *request)
{
    return complete == request->super.completion_callback ? request->transfer : NULL;
}

static mtl_transfer_t *begin(mtl_request_t *request, mtl_peer_t *peer, size_t length,
                             unsigned access)
{
    mtl_transfer_t *transfer = mtl_allocate(sizeof(*transfer));
    uint8_t *device = mtl_data_device_bytes(&request->data);
    rdmud_piece_t range = {NULL != device ? device : request->data.bytes, length};
    if (!(NULL != device ? rdmud_memory_register_device : rdmud_memory_register)(
            &transfer->memory, request->context->base, mtl_peer_network(peer), range, access)) {
        mtl_out_of_memory(sizeof(*transfer));
    }
    transfer->request = request;
    transfer->peer = peer;
    transfer->completion_callback = request->super.completion_callback;
    transfer->earlier = transfer_of(request);
    request->super.completion_callback = complete;
    request->transfer = transfer;
    return transfer;
}

mtl_transfer_t *mtl_transfer_for_send(mtl_request_t *send)
{
    return begin(send, send->peer, send->data.length, RDMUD_ACCESS_REMOTE_READ);
}

static mtl_pinned_range_t *recent_slot(const mtl_request_t *receive)
{
    uint64_t hash = (uintptr_t) receive->data.bytes * UINT64_C(0x9e3779b97f4a7c15);
    return &receive->context->recently_pinned[hash >> (64 - MTL_RECENT_BITS)];
}

mtl_transfer_t *mtl_transfer_for_receive(mtl_request_t *receive)
{
    mtl_transfer_t *transfer = transfer_of(receive);
    if (NULL != transfer && receive->peer == transfer->peer
        && receive->wanted <= transfer->memory.region.length
        && rdmud_memory_is_pinned(&transfer->memory)) {
        return transfer;
    }
    transfer = begin(receive, receive->peer, receive->wanted, RDMUD_ACCESS_LOCAL_WRITE);
    /* Even if pinning failed, since the program can make room in the cache and the helper cannot.
     */
    if (receive->context->is_helper_inside && transfer->memory.is_worth_pinning) {
        *recent_slot(receive) = (mtl_pinned_range_t){{receive->data.bytes, receive->wanted},
                                                     rdmud_peer_name(receive->peer->network)};
    }
    return transfer;
}

void mtl_transfer_prepare(mtl_request_t *receive)
{
    const mtl_pinned_range_t *recent = recent_slot(receive);
    if (NULL == receive->data.bytes || receive->data.bytes != recent->range.base
        || receive->data.length < recent->range.length || 0 == rdmud_params.rcache) {
        return;
    }
    mtl_peer_t *peer = mtl_peer_find(receive->context, recent->sender);
    if (NULL != peer) {
        (void) begin(receive, peer, recent->range.length, RDMUD_ACCESS_LOCAL_WRITE);
    }
}
