#include "btl_rdmud/btl_rdmud_frag.h"

#include "btl_rdmud/btl_rdmud_device.h"
#include "common_rdmud/diagnostics/messages.h"
#include "link/datagram.h"

enum {
    MOST_LISTS = 15,
    MOST_GROWTH = 4 * RDMUD_MAX_MESSAGE,
    RESERVE_SIZE = 120 << 10, /* Open MPI's reader of help files takes 80 KiB */
};
_Static_assert(MCA_BTL_RDMUD_SMALL_SIZE << (MOST_LISTS - 1) >= RDMUD_MAX_MESSAGE, "too few lists");

/* Each list's descriptors are twice as large as those of the list before. A program may have any
 * number of copied sends waiting, so none should take much more memory than it needs. */
static struct {
    opal_free_list_t list;
    size_t capacity;
} lists[MOST_LISTS];
static int started_lists;
static size_t largest;
/* This is freed just before running out of memory is reported, because the report itself needs
 * memory. */
static void *_Atomic reserve_for_help;

int mca_btl_rdmud_frags_start(void)
{
    const mca_btl_rdmud_params_t *params = &mca_btl_rdmud_params;
    largest = (size_t) RDMUD_MAX(params->eager_limit, params->max_send_size);
    if (0 == started_lists) {
        reserve_for_help = malloc(RESERVE_SIZE);
    }
    while (0 == started_lists || lists[started_lists - 1].capacity < largest) {
        int i = started_lists++;
        /* The list of the smallest descriptors has no limit, because each send that waits in the
         * program's buffer needs one of them. */
        int most = 0 == i || !mca_btl_rdmud_limits_lists() ? -1 : params->free_list_max;
        int first = most < 0 ? params->free_list_num : RDMUD_MIN(params->free_list_num, most);
        lists[i].capacity = RDMUD_MIN((size_t) MCA_BTL_RDMUD_SMALL_SIZE << i, largest);
        /* A list that cannot grow by a whole increment gives nothing, and ob1 waits for ever. */
        int increment = RDMUD_MIN(params->free_list_inc, (int) (MOST_GROWTH / lists[i].capacity));
        OBJ_CONSTRUCT(&lists[i].list, opal_free_list_t);
        int status =
            opal_free_list_init(&lists[i].list, sizeof(mca_btl_rdmud_frag_t) + lists[i].capacity,
                                RDMUD_CACHE_LINE, OBJ_CLASS(mca_btl_base_descriptor_t), 0, 0, first,
                                most, increment, NULL, 0, NULL, NULL, NULL);
        if (OPAL_SUCCESS != status) {
            return status;
        }
    }
    return OPAL_SUCCESS;
}

void mca_btl_rdmud_frags_stop(void)
{
    while (started_lists > 0) {
        started_lists--;
        OBJ_DESTRUCT(&lists[started_lists].list);
    }
    free(atomic_exchange(&reserve_for_help, NULL));
}

void mca_btl_rdmud_out_of_memory(size_t size)
{
    free(atomic_exchange(&reserve_for_help, NULL));
    RDMUD_FATAL("btl-out-of-memory", (unsigned long) size);
}

static RDMUD_OUT_OF_LINE mca_btl_rdmud_frag_t *from_heap(size_t size)
{
    mca_btl_rdmud_frag_t *frag = malloc(sizeof(*frag) + size);
    if (NULL == frag) {
        mca_btl_rdmud_out_of_memory(sizeof(*frag) + size);
    }
    OBJ_CONSTRUCT(&frag->base, mca_btl_base_descriptor_t);
    frag->list = NULL;
    return frag;
}

mca_btl_base_descriptor_t *mca_btl_rdmud_alloc(mca_btl_base_module_t *btl,
                                               struct mca_btl_base_endpoint_t *endpoint,
                                               uint8_t order, size_t size, uint32_t flags)
{
    (void) btl;
    (void) endpoint;
    (void) order;
    int i = 0;
    while (i < started_lists && size > lists[i].capacity) {
        i++;
    }
    if (RDMUD_UNLIKELY(started_lists == i)) {
        return NULL; /* more than the module offers */
    }
    mca_btl_rdmud_frag_t *frag = (mca_btl_rdmud_frag_t *) opal_free_list_get(&lists[i].list);
    if (RDMUD_LIKELY(NULL != frag)) {
        frag->list = &lists[i].list;
    } else if (0 != (flags & MCA_BTL_DES_FLAGS_PRIORITY)) {
        frag = from_heap(size);
    } else {
        return NULL;
    }
    frag->segments[0] = (mca_btl_base_segment_t){.seg_addr.pval = frag->bytes, .seg_len = size};
    frag->base.des_segments = frag->segments;
    frag->base.des_segment_count = 1;
    frag->base.des_cbfunc = NULL;
    frag->base.des_flags = flags;
    frag->base.order = MCA_BTL_NO_ORDER;
    return &frag->base;
}

mca_btl_base_descriptor_t *mca_btl_rdmud_prepare_src(mca_btl_base_module_t *btl,
                                                     struct mca_btl_base_endpoint_t *endpoint,
                                                     opal_convertor_t *convertor, uint8_t order,
                                                     size_t reserve, size_t *size, uint32_t flags)
{
    bool must_pack = rdmud_convertor_must_pack(convertor);
    bool is_on_device = rdmud_convertor_is_on_device(convertor);
    size_t wanted = RDMUD_MIN(*size, largest - reserve);
    rdmud_bounce_t *bounce =
        is_on_device ? mca_btl_rdmud_bounce_for(mca_btl_rdmud_peer(endpoint), convertor, flags)
                     : NULL;
    mca_btl_base_descriptor_t *descriptor = mca_btl_rdmud_alloc(
        btl, endpoint, order, reserve + (must_pack && NULL == bounce ? wanted : 0), flags);
    if (RDMUD_UNLIKELY(NULL == descriptor)) {
        if (NULL != bounce) {
            rdmud_bounce_give_back(bounce);
        }
        return NULL;
    }
    mca_btl_rdmud_frag_t *frag = (mca_btl_rdmud_frag_t *) descriptor;
    if (RDMUD_UNLIKELY(NULL != bounce)) {
        *size = mca_btl_rdmud_attach_bounce(frag, bounce, convertor, wanted);
        return descriptor;
    }

    /* Given no buffer, the convertor points at the user's memory. */
    struct iovec data = {.iov_base = must_pack ? frag->bytes + reserve : NULL, .iov_len = wanted};
    uint32_t count = 1;
    *size = wanted;
    if (0 != wanted && opal_convertor_pack(convertor, &data, &count, size) < 0) {
        (void) mca_btl_rdmud_free(btl, descriptor);
        return NULL;
    }
    if (must_pack) {
        frag->segments[0].seg_len = reserve + *size;
        mca_btl_rdmud_count_copy(frag, convertor);
    } else {
        frag->segments[1] =
            (mca_btl_base_segment_t){.seg_addr.pval = data.iov_base, .seg_len = *size};
        descriptor->des_segment_count = 2;
    }
    return descriptor;
}

int mca_btl_rdmud_free(mca_btl_base_module_t *btl, mca_btl_base_descriptor_t *descriptor)
{
    (void) btl;
    mca_btl_rdmud_frag_t *frag = (mca_btl_rdmud_frag_t *) descriptor;
    if (RDMUD_UNLIKELY(
            mca_btl_rdmud_has_flag(frag, MCA_BTL_RDMUD_BOUNCES | MCA_BTL_RDMUD_IS_COUNTED))) {
        mca_btl_rdmud_release_device_data(frag);
    }
    if (RDMUD_LIKELY(NULL != frag->list)) {
        opal_free_list_return(frag->list, &descriptor->super);
    } else {
        OBJ_DESTRUCT(descriptor);
        free(frag);
    }
    return OPAL_SUCCESS;
}
