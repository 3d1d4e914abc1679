/* The BTL's descriptors, kept on OPAL free lists whose sizes double.
 *
 * A descriptor with MCA_BTL_DES_FLAGS_PRIORITY is never refused. ob1 would set that send aside and
 * let later ones pass it, and after 65,536 of those the receiver would match the wrong message.
 * Bulk fragments carry their offsets, so they can be refused and sent later. */
#ifndef BTL_RDMUD_FRAG_H
#define BTL_RDMUD_FRAG_H

#include "btl_rdmud/btl_rdmud.h"

#include "opal/class/opal_free_list.h"

/* Flags of our own in a descriptor whose data comes from a GPU. See btl_rdmud_device.h. */
enum {
    MCA_BTL_RDMUD_BOUNCES = 1 << 16,
    MCA_BTL_RDMUD_IS_COUNTED = 1 << 17,
};

typedef struct mca_btl_rdmud_frag {
    mca_btl_base_descriptor_t base;
    mca_btl_base_segment_t segments[2]; /* `bytes`, then maybe the user's own memory */
    opal_free_list_t *list;             /* NULL if it came from the heap */
    mca_btl_base_module_t *btl;
    struct mca_btl_base_endpoint_t *endpoint;
    union {
        struct rdmud_bounce *bounce; /* with MCA_BTL_RDMUD_BOUNCES */
        size_t counted_bytes;        /* with MCA_BTL_RDMUD_IS_COUNTED */
    };
    rdmud_send_t send;
    _Alignas(16) uint8_t bytes[];
} mca_btl_rdmud_frag_t;

/* On Open MPI 4.1, which has no GPUs, this costs nothing. */
static inline bool mca_btl_rdmud_has_flag(const mca_btl_rdmud_frag_t *frag, uint32_t flags)
{
    return OPAL_MAJOR_VERSION >= 5 && 0 != (frag->base.des_flags & flags);
}

/* Makes the lists, unless that is done. Returns an OPAL code. */
int mca_btl_rdmud_frags_start(void);
void mca_btl_rdmud_frags_stop(void);

/* Ends the job because `size` bytes could not be allocated. */
__attribute__((noreturn)) void mca_btl_rdmud_out_of_memory(size_t size);

mca_btl_base_descriptor_t *mca_btl_rdmud_alloc(mca_btl_base_module_t *btl,
                                               struct mca_btl_base_endpoint_t *endpoint,
                                               uint8_t order, size_t size, uint32_t flags);
mca_btl_base_descriptor_t *mca_btl_rdmud_prepare_src(mca_btl_base_module_t *btl,
                                                     struct mca_btl_base_endpoint_t *endpoint,
                                                     opal_convertor_t *convertor, uint8_t order,
                                                     size_t reserve, size_t *size, uint32_t flags);
int mca_btl_rdmud_free(mca_btl_base_module_t *btl, mca_btl_base_descriptor_t *descriptor);

#endif
