#include "btl_rdmud/btl_rdmud_device.h"

static rdmud_lock_t lock;
static size_t copied_bytes;

/* An ordered fragment may not wait for its copy, since later ones would pass it. */
rdmud_bounce_t *mca_btl_rdmud_bounce_for(const rdmud_peer_t *peer,
                                         const opal_convertor_t *convertor, uint32_t flags)
{
    bool is_bulk = 0 == (flags & MCA_BTL_DES_FLAGS_PRIORITY);
    return is_bulk && NULL != rdmud_convertor_device_bytes(convertor) ? rdmud_bounce_take(peer)
                                                                      : NULL;
}

size_t mca_btl_rdmud_attach_bounce(mca_btl_rdmud_frag_t *frag, rdmud_bounce_t *bounce,
                                   opal_convertor_t *convertor, size_t wanted)
{
    size_t start = convertor->bConverted;
    size_t length = RDMUD_MIN(RDMUD_MIN(wanted, RDMUD_BOUNCE_SIZE), convertor->local_size - start);
    size_t end = start + length;
    (void) opal_convertor_set_position(convertor, &end);
    frag->segments[1] = (mca_btl_base_segment_t){
        .seg_addr.pval = rdmud_convertor_device_bytes(convertor) + start, .seg_len = length};
    frag->base.des_segment_count = 2;
    frag->base.des_flags |= MCA_BTL_RDMUD_BOUNCES | MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
    frag->bounce = bounce;
    return length;
}

/* ob1 packs an eager message before the BTL sees it, and the BTL may not refuse it. But ob1 reads
 * the eager limit for each send, and its RTS for a GPU's data carries none of it. So the limit is
 * at its least while the budget is spent. */
static void change_copied_bytes(size_t added, size_t removed)
{
    rdmud_lock(&lock);
    copied_bytes += added - removed;
    size_t limit = copied_bytes >= (size_t) rdmud_params.buffer_size
                       ? MCA_BTL_RDMUD_SMALL_SIZE
                       : (size_t) mca_btl_rdmud_params.eager_limit;
    for (int i = 0; i < RDMUD_MAX_LINKS; i++) {
        mca_btl_rdmud_modules[i].btl_eager_limit = limit;
    }
    rdmud_unlock(&lock);
}

void mca_btl_rdmud_count_copy(mca_btl_rdmud_frag_t *frag, const opal_convertor_t *convertor)
{
    if (rdmud_convertor_is_on_device(convertor)
        && 0 != (frag->base.des_flags & MCA_BTL_DES_FLAGS_PRIORITY)) {
        frag->base.des_flags |= MCA_BTL_RDMUD_IS_COUNTED;
        frag->counted_bytes = frag->segments[0].seg_len;
        change_copied_bytes(frag->counted_bytes, 0);
    }
}

void mca_btl_rdmud_release_device_data(mca_btl_rdmud_frag_t *frag)
{
    if (mca_btl_rdmud_has_flag(frag, MCA_BTL_RDMUD_BOUNCES)) {
        rdmud_bounce_give_back(frag->bounce);
    } else {
        change_copied_bytes(0, frag->counted_bytes);
    }
}
